"""Today's objects, from the versioned parts that pickles hold. Each function reads one kind."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from conceptleak.data.errors import InputError, Notice
from conceptleak.data.pickling import FORMAT_VERSION
from conceptleak.data.types import Json
from conceptleak.findings import codec

RESULTS = {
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


def restored(format_version: int, kind: str, parts: Json) -> Any:
    if format_version > FORMAT_VERSION or kind not in _READERS:
        raise InputError("This pickle is from a newer conceptleak. Upgrade it to open the file.")
    return _READERS[kind](**parts)


def ours(name: str) -> Any:
    """A class by name, as most of them lie in higher layers, and some need torch."""
    return resolve_name(f"conceptleak.{name}")


def known_fields(kind: Any, values: Json) -> Json:
    return {part.name: values[part.name] for part in fields(kind) if part.name in values}


def result(content: Json, file: str | None = None) -> Any:
    is_target = content["kind"] == "audit" and "name" in content
    name = "TargetAudit" if is_target else RESULTS[content["kind"]]
    return ours(f"report.results:{name}").from_dict(content, file)


def data(schema: Json, notices: list[Json], derived: list[Json], **plain: Any) -> Any:
    """A `ConceptData`, from its fields."""
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.data.derived import DerivedConcept
    from conceptleak.data.schema import ConceptSchema

    return ConceptData(
        schema=codec.decode(codec.encode(schema), ConceptSchema),
        notices=codec.decode(notices, tuple[Notice, ...]),
        derived=codec.decode(codec.encode(derived), tuple[DerivedConcept, ...]),
        **known_fields(ConceptData, plain),
    )


def estimator(
    attributes: Json,
    subclass: Any = None,
    model: Json | None = None,
    classes: Any = None,
    head: Any = None,
) -> Any:
    """A `MixedTreeClassifier`.

    Args:
        attributes: its parameters as they were given, and what else was set on it.
        subclass: the user's own, if it is one.
        model: if it is fitted, its file's content, with numbers in place of its `classes`.
        head: the one that it admitted, if that file cannot hold it.
    """
    from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree

    plain = MixedTreeClassifier()
    if model is not None:
        plain = MixedTreeClassifier._from_stored(model)
        tree = replace(fitted_tree(plain), classes=classes)
        if tree.head and head is not None:
            tree = replace(tree, head=replace(tree.head, function=head))
        plain._adopt(tree)
    classifier = object.__new__(subclass or MixedTreeClassifier)
    classifier.__dict__ = vars(plain) | attributes
    return classifier


def encoder(file: bytes, path: str, reading: Json) -> Any:
    """A `TrainedEncoder`, from the content of its file, which may no longer be at `path`."""
    module = ours("training.trained_encoder")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "encoder.safetensors")
        copy.write_bytes(file)
        trained = module.TrainedEncoder(copy, module.Reading(**reading))
    trained.path = Path(path)
    return trained


def whole(encoder: Any, joint_encoder: Any, tree: Any) -> Any:
    """A `MixedCBM`."""
    model = object.__new__(ours("training.raw_inputs:MixedCBM"))
    model.encoder, model.joint_encoder, model.tree = encoder, joint_encoder, tree
    return model


def rendering(shown: Any, images: str | None = None, shell: bool = False) -> Any:
    """What `render` gave. The folder of images may have gone meanwhile."""
    images = images if images and Path(images).is_dir() else None
    return ours("report.rendering:Rendering")(shown, images, shell=shell)


_READERS: dict[str, Callable[..., Any]] = {
    reader.__name__: reader for reader in (result, data, estimator, encoder, whole, rendering)
}
