"""Opening what the package saved."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json
from conceptleak.io.atomic import PathLike

if TYPE_CHECKING:
    from conceptleak.mixed.classifier import MixedTreeClassifier


def load(path: PathLike) -> Any:
    """Open a saved `MixedTreeClassifier` or `AuditResult`. The file is JSON, and runs no code."""
    stored = _read(path)
    if stored["kind"] == "model":
        return _restore_model(stored, path)
    from conceptleak.findings.audit import AuditResult

    try:
        return AuditResult.from_dict(stored)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def load_model(path: PathLike) -> MixedTreeClassifier:
    stored = _read(path)
    if stored["kind"] != "model":
        raise InputError(f"{path} is an audit, not a model. Make a model with conceptleak fit.")
    return _restore_model(stored, path)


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
    if not isinstance(stored, dict) or stored.get("kind") not in ("model", "audit"):
        raise InputError(f"{path} is JSON, but not a model or an audit that conceptleak saved.")
    return stored


def _restore_model(stored: Json, path: PathLike) -> MixedTreeClassifier:
    from conceptleak.mixed.classifier import MixedTreeClassifier

    return MixedTreeClassifier._from_stored(stored, str(path))
