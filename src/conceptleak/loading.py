"""Opening what the package saved."""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json
from conceptleak.io.atomic import PathLike

if TYPE_CHECKING:
    from conceptleak.mixed.classifier import MixedTreeClassifier


# The class for each kind. They load on first use.
_RESULTS = {
    "audit": "AuditResult",
    "comparison": "Comparison",
    "control": "ControlResult",
    "evaluation": "Evaluation",
    "frontier": "Frontier",
    "interventions": "InterventionCurves",
    "model": "ModelDescription",
    "refinement": "Refinement",
    "sweep": "Sweep",
}


def load(path: PathLike) -> Any:
    """Open a saved `MixedTreeClassifier`, or an audit or another result. No code is run."""
    stored = _read(path)
    if _is_model(stored):
        return _restore_model(stored, path)
    result_type = getattr(import_module("conceptleak.report.results"), _RESULTS[stored["kind"]])
    try:
        return result_type.from_dict(stored)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def load_model(path: PathLike) -> MixedTreeClassifier:
    stored = _read(path)
    if _is_model(stored):
        return _restore_model(stored, path)
    if stored["kind"] == "model":
        raise InputError(
            f"{path} describes a model, but cannot predict. Use the file that conceptleak fit or "
            "model.save wrote."
        )
    found = "an audit" if stored["kind"] == "audit" else f"a result ({stored['kind']})"
    raise InputError(f"{path} is {found}, not a model. Make a model with conceptleak fit.")


def _is_model(stored: Json) -> bool:
    """A model's description has the same kind, and lists its nodes."""
    return stored["kind"] == "model" and "nodes" not in stored


def _read(path: PathLike) -> Json:
    try:
        stored = json.loads(Path(path).read_bytes())
    except OSError as error:
        reason = "it is a folder" if Path(path).is_dir() else error.strerror
        raise InputError(f"Cannot read {path}: {reason}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a saved model or audit: it is not whole JSON.\n"
            "Name a .json file that conceptleak wrote, or write it again."
        ) from error
    if not isinstance(stored, dict) or stored.get("kind") not in list(_RESULTS):
        raise InputError(f"{path} is JSON, but not a model or an audit that conceptleak saved.")
    return stored


def _restore_model(stored: Json, path: PathLike) -> MixedTreeClassifier:
    from conceptleak.mixed.classifier import MixedTreeClassifier

    return MixedTreeClassifier._from_stored(stored, str(path))
