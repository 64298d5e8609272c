"""Opening what the package saved."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conceptleak.data.errors import InputError
from conceptleak.io.atomic import PathLike
from conceptleak.loading import restoring, unpickling

if TYPE_CHECKING:
    from conceptleak.mixed.classifier import MixedTreeClassifier


def load(path: PathLike, *, trusted: bool = False) -> Any:
    """Open a model, an audit or another result that any release saved. No code is run.

    Args:
        path: A JSON file; or a file from `pickle` or `joblib.dump`, which may also hold a
            `ConceptData` or a `MixedCBM`, or several things in lists and dictionaries.
        trusted: Also build other libraries' objects in a pickle, such as a `Pipeline` around a
            tree. That runs whatever the file says, as `pickle.load` does.

    Raises:
        InputError: The file is damaged, of a newer format, or not one of ours.

    Examples:
        >>> import conceptleak as cl
        >>> cl.MixedTreeClassifier().fit(cl.datasets.make_world("on-5", 200).data).save("m.json")
        >>> cl.load("m.json").classes_.tolist()
        [0, 1, 2, 3]
    """
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        reason = "it is a folder" if Path(path).is_dir() else error.strerror
        raise InputError(f"Cannot read {path}: {reason}.") from error
    if unpickling.is_pickle(content):
        return unpickling.unpickled(content, str(path), trusted=trusted)
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"Damaged file {path}, or not a saved model or audit: it is not whole JSON.\n"
            "Name a .json file that conceptleak wrote, or write it again."
        ) from error
    if not isinstance(stored, dict) or stored.get("kind") not in list(restoring.RESULTS):
        raise InputError(f"{path} is JSON, but not a model or an audit that conceptleak saved.")
    # A model's description has the same kind, and lists its nodes.
    if stored["kind"] == "model" and "nodes" not in stored:
        from conceptleak.mixed.classifier import MixedTreeClassifier

        return MixedTreeClassifier._from_stored(stored, str(path))
    return restoring.result(stored, str(path))


def load_model(path: PathLike) -> MixedTreeClassifier:
    from conceptleak.mixed.classifier import MixedTreeClassifier

    if isinstance(found := load(path), MixedTreeClassifier):
        return found
    kind = getattr(found, "kind", type(found).__name__)
    if kind == "model":
        raise InputError(
            f"{path} describes a model, but cannot predict. Use the file that conceptleak fit or "
            "model.save wrote."
        )
    named = "an audit" if kind == "audit" else f"a result ({kind})"
    raise InputError(f"{path} is {named}, not a model. Make a model with conceptleak fit.")
