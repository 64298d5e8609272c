"""Lets `pickle` find classes under the module paths that old pickles name."""

from __future__ import annotations

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_PACKAGE = "conceptleak.workflows"
# By former module and name, where each class is now. None loads before a pickle asks for it.
_HOMES = {
    "audit_result": {"AuditResult": "findings.audit:AuditResult"},
    "control": {
        "Comparison": "findings.control:AgainstRandom",
        "ControlResult": "findings.control:ControlResult",
    },
    "frontier": {
        "Frontier": "findings.evaluation:Frontier",
        "FrontierPoint": "findings.evaluation:FrontierPoint",
    },
    "interventions": {"InterventionCurves": "findings.interventions:InterventionCurves"},
    "proposal": {"Proposal": "findings.refinement:Proposal"},
    "raw_inputs": {
        "MixedCBM": "training.raw_inputs:MixedCBM",
        "Reading": "training.trained_encoder:Reading",
        "TrainedEncoder": "training.trained_encoder:TrainedEncoder",
    },
    "refinement": {"Refinement": "findings.refinement:Refinement"},
}


def _find(homes: dict[str, str], name: str) -> Any:
    if name not in homes:
        raise AttributeError(name)
    return resolve_name(f"conceptleak.{homes[name]}")


def register() -> None:
    sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
    for name, homes in _HOMES.items():
        module = ModuleType(f"{_PACKAGE}.{name}")
        vars(module).update(__getattr__=partial(_find, homes), Record=dict)
        sys.modules.setdefault(module.__name__, module)
