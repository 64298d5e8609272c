"""Find, measure and control leakage in concept bottleneck models."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from conceptleak.data.version import __version__

# Names load on first use, so that importing the package does not import scikit-learn or numba.
_HOMES = {
    "AuditResult": "workflows.audit_result",
    "ConceptData": "data.concept_data",
    "ConceptLeakWarning": "data.errors",
    "InputError": "data.errors",
    "MixedCBM": "workflows.raw_inputs",
    "MixedTreeClassifier": "mixed.classifier",
    "audit": "workflows.audit",
    "compare": "workflows.render",
    "frontier": "workflows.frontier",
    "intervention_curves": "workflows.interventions",
    "load": "workflows.load",
    "read": "io.read",
    "render": "workflows.render",
    "sweep_leaf_size": "workflows.sweep",
    "train": "workflows.train",
    "with_joint": "mixed.joint",
}
_SUBPACKAGES = ("datasets", "leakage", "nn")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBPACKAGES, "__version__"])
