"""Find, measure and control leakage in concept bottleneck models."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from conceptleak.data.lazy import lazy_getattr
from conceptleak.data.version import __version__ as __version__
from conceptleak.findings import former_modules

if TYPE_CHECKING:
    from conceptleak import datasets as datasets
    from conceptleak import leakage as leakage
    from conceptleak import nn as nn
    from conceptleak.auditing.audit import audit as audit
    from conceptleak.auditing.compare import compare as compare
    from conceptleak.auditing.sheet import annotate as annotate
    from conceptleak.data.concept_data import ConceptData as ConceptData
    from conceptleak.data.errors import ConceptLeakWarning as ConceptLeakWarning
    from conceptleak.data.errors import InputError as InputError
    from conceptleak.data.head import LinearHead as LinearHead
    from conceptleak.io.read import read as read
    from conceptleak.loading import load as load
    from conceptleak.mixed.classifier import MixedTreeClassifier as MixedTreeClassifier
    from conceptleak.mixed.joint import with_joint as with_joint
    from conceptleak.remedies.random_concepts import (
        random_concept_control as random_concept_control,
    )
    from conceptleak.remedies.refinement import refine as refine
    from conceptleak.report.rendering import render as render
    from conceptleak.report.results import AuditResult as AuditResult
    from conceptleak.studies.frontier import frontier as frontier
    from conceptleak.studies.interventions import intervention_curves as intervention_curves
    from conceptleak.studies.sweep import sweep_leaf_size as sweep_leaf_size
    from conceptleak.training.raw_inputs import MixedCBM as MixedCBM
    from conceptleak.training.run import train as train

# Names load on first use, so that importing the package does not import scikit-learn or numba.
_HOMES = {
    "AuditResult": "report.results",
    "ConceptData": "data.concept_data",
    "ConceptLeakWarning": "data.errors",
    "InputError": "data.errors",
    "LinearHead": "data.head",
    "MixedCBM": "training.raw_inputs",
    "MixedTreeClassifier": "mixed.classifier",
    "annotate": "auditing.sheet",
    "audit": "auditing.audit",
    "compare": "auditing.compare",
    "frontier": "studies.frontier",
    "intervention_curves": "studies.interventions",
    "load": "loading",
    "random_concept_control": "remedies.random_concepts",
    "read": "io.read",
    "refine": "remedies.refinement",
    "render": "report.rendering",
    "sweep_leaf_size": "studies.sweep",
    "train": "training.run",
    "with_joint": "mixed.joint",
}
_SUBPACKAGES = ("datasets", "leakage", "nn")
_NEED_TORCH = ("MixedCBM", "nn", "train")

former_modules.register()


__getattr__ = lazy_getattr(__name__, _HOMES, _SUBPACKAGES)


def __dir__() -> list[str]:
    # help() and editors load every name that is listed.
    hidden = () if all(map(find_spec, ("torch", "accelerate", "safetensors"))) else _NEED_TORCH
    return sorted({*_HOMES, *_SUBPACKAGES, "__version__"}.difference(hidden))
