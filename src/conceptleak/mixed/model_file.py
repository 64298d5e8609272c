"""The model file: versioned JSON, checked in full before any kernel follows its indices."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from conceptleak.data.derived import DerivedConcept, are_last
from conceptleak.data.errors import InputError
from conceptleak.data.head import LinearHead, Reading
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Array, Floats, Ints, Json
from conceptleak.data.version import __version__
from conceptleak.findings import codec, versions
from conceptleak.findings.codec import Count
from conceptleak.findings.model import Revision
from conceptleak.findings.versions import demand
from conceptleak.io.atomic import PathLike
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.head import OwnHead
from conceptleak.mixed.model import ENCODERS, HARD, HEAD, MixedTree
from conceptleak.mixed.settings import TreeSettings, check_settings
from conceptleak.trees.hard import HardTree
from conceptleak.trees.storage import check_tree
from conceptleak.trees.tree import Tree

_EXPORTS = (".html", ".htm", ".md", ".svg", ".pdf", ".png", ".dot", ".onnx")
_CLASS_TYPES = re.compile(r"str|bool|(u?int|float)\d+")


@dataclass(frozen=True)
class _StoredWeights:
    weight: Floats
    bias: Floats
    reads: Reading


@dataclass(frozen=True, kw_only=True)
class _ModelFile:
    """docs/mixed-tree.md describes each field."""

    format_version: int
    kind: Literal["model"] = "model"
    package_version: str = __version__
    parameters: Json
    names: tuple[str, ...]
    concepts: tuple[Concept, ...]
    classes: list[Any]
    class_type: str
    class_weights: Floats | None
    encoders: list[Json]
    router: Count
    leaf_size: Count
    saw_true_concepts: bool
    vetoes: tuple[str, ...]
    input_columns: list[str]
    uses: Ints
    hard_tree: Tree
    subtrees: Tree
    revisions: tuple[Revision, ...] = ()
    derived: tuple[DerivedConcept, ...] = ()
    rows_digest: str | None = None
    reading: dict[str, str] | None = None
    given_columns: tuple[str, ...] | None = None
    head: OwnHead | None = None


_STORED_AS_THEY_ARE = {part.name for part in fields(MixedTree)}.intersection(
    part.name for part in fields(_ModelFile)
) - {"classes", "encoders", "head"}


def check_name(path: PathLike) -> None:
    """Refuse a name that promises a page, a drawing or a graph."""
    if (suffix := Path(path).suffix.lower()) in _EXPORTS:
        method = "model.export_onnx" if suffix == ".onnx" else "conceptleak.render(model).save"
        raise InputError(
            f"A model is saved as JSON, not as {suffix}. End the name in .json.\nThen make "
            f"{Path(path).name} with conceptleak export, or in Python with {method}."
        )


def store(model: MixedTree, parameters: Json) -> Json:
    stored = _ModelFile(
        format_version=versions.current_version("model"),
        parameters=_store_parameters(parameters),
        names=model.schema.names,
        concepts=model.schema.concepts,
        classes=[_store_label(label) for label in model.classes.tolist()],
        class_type="str" if model.classes.dtype.kind == "U" else model.classes.dtype.name,
        encoders=[_store_encoder(encoder) for encoder in model.encoders],
        hard_tree=model.hard.tree,
        subtrees=model.forest,
        head=model.head and replace(model.head, function=model.head.linear),
        **{name: getattr(model, name) for name in _STORED_AS_THEY_ARE},
    )
    content: Json = codec.encode(stored)
    return content


def _store_encoder(encoder: Encoder) -> Json:
    """Without its schema, which is the model's."""
    return {key: part for key, part in codec.stored_values(encoder).items() if key != "schema"}


def _store_parameters(parameters: Json) -> Json:
    stored = {name: _plain(value) for name, value in parameters.items()}
    if isinstance(weights := parameters["class_weight"], Mapping):
        # JSON's keys are text, and classes need not be.
        stored["class_weight"] = [[_store_label(c), float(w)] for c, w in weights.items()]
    if stored["max_tree_gain"] == np.inf:
        stored["max_tree_gain"] = None
    return stored


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    # What remains is a sequence, None, or a generator, whose state is not kept.
    return [_plain(item) for item in value] if hasattr(value, "__iter__") else None


def _store_label(label: Any) -> Any:
    if isinstance(label, tuple):
        return [_store_label(part) for part in label]
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) not in (str, int, float, bool):
        raise InputError(
            f"The class {label!r} is a {type(label).__name__}, which JSON cannot hold.\n"
            "Fit with classes that are text, numbers or tuples of those."
        )
    return label


def _restore_label(stored: Any) -> Any:
    demand(isinstance(stored, str | int | float | list), "a class is neither text nor a number")
    return tuple(map(_restore_label, stored)) if isinstance(stored, list) else stored


def restore(content: Json, subject: str | None) -> tuple[MixedTree, Json]:
    """The model and its classifier's parameters. `subject` names the file in an `InputError`."""
    with versions.opened(content, "model", subject) as current:
        stored = codec.decode(current, _ModelFile)
        return _restore_model(stored), _restore_parameters(stored.parameters)


def _restore_parameters(stored: Json) -> Json:
    parameters = dict(stored)
    if isinstance(parameters.get("class_weight"), list):
        pairs = codec.decode(parameters["class_weight"], list[tuple[Any, float]], "class_weight")
        parameters["class_weight"] = {_restore_label(label): weight for label, weight in pairs}
    names = [part.name for part in fields(TreeSettings)]
    demand(parameters.keys() >= set(names), "a parameter is missing")
    parameters = {name: parameters[name] for name in names}
    check_settings(TreeSettings(**parameters))
    codec.decode(parameters["thresholds"] or {}, dict[str, float], "thresholds")
    codec.decode(parameters["ordinal"] or {}, dict[str, list[Any]], "ordinal")
    return parameters


def _restore_model(stored: _ModelFile) -> MixedTree:
    schema, classes = _restore_schema(stored), _restore_classes(stored)
    encoders = tuple(_restore_encoder(encoder, schema) for encoder in stored.encoders)
    demand(1 <= len(encoders) <= len(ENCODERS), "the encoders are missing")
    demand(stored.router < len(encoders), "no known encoder routes")
    hard, forest = HardTree(stored.hard_tree, schema), stored.subtrees
    check_tree(hard.tree, schema, len(classes), 0)
    check_tree(forest, schema, len(classes), len(encoders))
    demand(len(hard.tree.roots) == 1, "the hard tree has several roots")
    demand(len(forest.roots) == hard.n_paths * len(encoders), "sub-trees and paths differ")
    if stored.parameters.get("subtree_rows") != "predicted":
        at_paths = np.tile(hard.tree.counts[hard.path_nodes], (len(encoders), 1))
        demand(np.array_equal(forest.counts[forest.roots], at_paths), "sub-trees and paths differ")
    uses, weights = stored.uses, stored.class_weights
    demand(
        uses.shape == (hard.n_paths,)
        and np.isin(uses, range(HEAD if stored.head else HARD, len(encoders))).all(),
        "a path uses no known encoder",
    )
    demand(
        weights is None
        or (weights.shape == classes.shape and ((weights > 0) & (weights < 1e200)).all()),
        "a class has no positive weight",
    )
    model = MixedTree(
        hard=hard,
        forest=forest,
        encoders=encoders,
        classes=classes,
        head=stored.head and _restore_head(stored.head, hard, len(classes)),
        **{name: getattr(stored, name) for name in _STORED_AS_THEY_ARE},
    )
    demand(are_last(stored.derived, schema), "a derived concept's rule reads no known concept")
    order = stored.input_columns
    demand(sorted(order) == sorted(model.columns), "the input columns are not the model's")
    demand(set(order) <= set(stored.given_columns or order), "a given column is missing")
    return model


def _restore_head(stored: OwnHead, hard: HardTree, n_classes: int) -> OwnHead:
    shapes = [part.shape for part in (stored.n_rows, stored.gains, stored.hits, stored.typical)]
    expected = [(hard.n_paths,)] * 2 + [(2, hard.n_paths), (2, len(hard.schema.names))]
    demand(shapes == expected, "the head does not match the tree")
    counted = stored.n_rows.any() and ((stored.hits >= 0) & (stored.hits <= stored.n_rows)).all()
    demand(counted, "the head's counts do not add up")
    demand(sorted(stored.order.tolist()) == [*range(n_classes)], "the head's classes are not these")
    linear = None
    if stored.function is not None:
        linear = LinearHead(**vars(codec.decode(stored.function, _StoredWeights, "head.function")))
        n_extra, (n_outputs, n_inputs) = sum(stored.extra.values()), linear.weight.shape
        fits = n_inputs - n_extra in (0, len(stored.columns)) and n_outputs == n_classes
        demand(fits, "the head's weights do not match its columns and the classes")
    return replace(stored, function=linear)


def _restore_schema(stored: _ModelFile) -> ConceptSchema:
    names, concepts = stored.names, stored.concepts
    columns = [column for concept in concepts for column in concept.columns]
    firsts = [concept.columns[:1] for concept in concepts]
    whole = sorted(columns) == list(range(len(set(names)))) and len(columns) == len(names) > 0
    demand(
        whole and all(firsts) and firsts == sorted(firsts), "the concepts do not match the columns"
    )
    levelled = all(len(concept.levels) == max(2, len(concept.columns)) for concept in concepts)
    levelled &= all((one.kind == "categorical") == (len(one.columns) > 1) for one in concepts)
    demand(levelled, "a concept's levels do not match its columns")
    return ConceptSchema(names, concepts)


def _restore_classes(stored: _ModelFile) -> Array:
    labels = [_restore_label(label) for label in stored.classes]
    demand(len(set(labels)) == len(labels) > 0, "the classes are missing or repeated")
    if stored.class_type == "object":
        return np.fromiter(labels, dtype=object, count=len(labels))
    demand(_CLASS_TYPES.fullmatch(stored.class_type), "the classes have no known type")
    try:
        classes = np.array(labels, dtype=stored.class_type)
    except (TypeError, ValueError, OverflowError):
        classes = np.empty(0)
    demand(classes.tolist() == labels, "the classes do not match their type")
    return classes


def _restore_encoder(content: Json, schema: ConceptSchema) -> Encoder:
    stored = codec.decode(content | {"schema": schema}, Encoder, "encoders")
    calibration, per_column = stored.calibration, [stored.cutoffs]
    if calibration is not None:
        per_column += vars(calibration).values()
        rising = (calibration.slope > 0).all() and (calibration.temperature > 0).all()
        demand(rising, "a calibration does not rise with its score")
    if stored.ranges is not None:
        demand(stored.ranges.shape == (2, len(schema.names)), "an encoder's ranges are not pairs")
    shapes = {part.shape for part in per_column}
    demand(shapes == {(len(schema.names),)}, "an encoder does not match the columns")
    demand(0 <= stored.unit_share <= 1, "unit_share is not a share")
    return stored
