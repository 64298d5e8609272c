"""The model file: versioned JSON, checked in full before any kernel follows its indices."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.scales import Scale
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Array, Json
from conceptleak.data.version import __version__
from conceptleak.mixed.calibration import Calibration
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.model import ENCODERS, HARD, MixedTree
from conceptleak.mixed.settings import Settings
from conceptleak.trees.hard import HardTree
from conceptleak.trees.storage import demand, read_array, restore_tree, store_tree

FORMAT_VERSION = 1


def store(model: MixedTree, parameters: Json) -> Json:
    schema = model.schema
    return {
        "format_version": FORMAT_VERSION,
        "kind": "model",
        "package_version": __version__,
        "parameters": store_parameters(parameters),
        "names": list(schema.names),
        "concepts": [
            {"name": concept.name, "columns": list(concept.columns), "levels": list(concept.levels)}
            for concept in schema.concepts
        ],
        "classes": [_store_label(label) for label in model.classes.tolist()],
        "class_type": "str" if model.classes.dtype.kind == "U" else model.classes.dtype.name,
        "class_weights": None if model.class_weights is None else model.class_weights.tolist(),
        "encoders": [_store_encoder(encoder) for encoder in model.encoders],
        "router": model.router,
        "leaf_size": model.leaf_size,
        "saw_true_concepts": model.saw_true_concepts,
        "vetoes": list(model.vetoes),
        "input_columns": model.input_columns,
        "uses": model.uses.tolist(),
        "hard_tree": store_tree(model.hard.tree),
        "subtrees": store_tree(model.forest),
    }


def store_parameters(parameters: Json) -> Json:
    stored = {name: _plain(value) for name, value in parameters.items()}
    if isinstance(weights := parameters["class_weight"], Mapping):
        # JSON's keys are text, and classes need not be.
        stored["class_weight"] = [[_store_label(c), float(w)] for c, w in weights.items()]
    if stored["max_tree_gain"] == np.inf:
        stored["max_tree_gain"] = None
    return stored


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(own) for key, own in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    # What remains is a sequence, None, or a generator, whose state is not kept.
    return [_plain(own) for own in value] if hasattr(value, "__iter__") else None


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


def _store_encoder(encoder: Encoder) -> Json:
    calibration = encoder.calibration
    return {
        "scale": encoder.scale,
        "cutoffs": encoder.cutoffs.tolist(),
        "unit_share": encoder.unit_share,
        "calibration": calibration
        and {part.name: getattr(calibration, part.name).tolist() for part in fields(calibration)},
    }


def restore(stored: Json) -> tuple[MixedTree, Json]:
    """The model and its classifier's parameters. A damaged file raises an InputError."""
    try:
        return _restore_model(stored), _restore_parameters(stored["parameters"])
    except KeyError as error:
        raise InputError(f"the field {error} is missing") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(str(error)) from error


def _restore_parameters(stored: Json) -> Json:
    parameters = dict(stored)
    if isinstance(pairs := parameters["class_weight"], list):
        parameters["class_weight"] = {_restore_label(label): weight for label, weight in pairs}
    Settings(**parameters)
    return parameters


def _restore_model(stored: Json) -> MixedTree:
    schema = _restore_schema(stored)
    classes = _restore_classes(stored)
    encoders = tuple(_restore_encoder(own, schema) for own in stored["encoders"])
    demand(1 <= len(encoders) <= len(ENCODERS), "the encoders are missing")
    hard = HardTree(restore_tree(stored["hard_tree"], schema, len(classes), 0), schema)
    forest = restore_tree(stored["subtrees"], schema, len(classes), len(encoders))
    demand(len(hard.tree.roots) == 1, "the hard tree has several roots")
    at_paths = np.tile(hard.tree.counts[hard.path_nodes], (len(encoders), 1))
    demand(np.array_equal(forest.counts[forest.roots], at_paths), "sub-trees and paths differ")

    uses = read_array(stored, "uses", int, (hard.n_paths,))
    demand(((uses >= HARD) & (uses < len(encoders))).all(), "a path uses no known encoder")
    weights = None
    if stored["class_weights"] is not None:
        weights = read_array(stored, "class_weights", float, (len(classes),))
        demand((weights > 0).all(), "a class weight is not positive")
    router = int(read_array(stored, "router", int, ()))
    demand(0 <= router < len(encoders), "no known encoder routes")
    model = MixedTree(
        hard=hard,
        forest=forest,
        uses=uses,
        encoders=encoders,
        router=router,
        classes=classes,
        class_weights=weights,
        leaf_size=int(read_array(stored, "leaf_size", int, ())),
        saw_true_concepts=bool(stored["saw_true_concepts"]),
        vetoes=tuple(_texts(stored["vetoes"])),
    )
    order = _texts(stored["input_columns"])
    demand(sorted(order) == sorted(model.columns), "the input columns are not the model's")
    return model.with_input_order(order)


def _texts(stored: Any) -> list[str]:
    demand(isinstance(stored, list) and all(isinstance(own, str) for own in stored), "a bad name")
    return list(stored)


def _restore_schema(stored: Json) -> ConceptSchema:
    names = _texts(stored["names"])
    concepts = tuple(
        Concept(
            _texts([own["name"]])[0],
            tuple(read_array(own, "columns", int, (len(own["columns"]),)).tolist()),
            tuple(_texts(own["levels"])),
        )
        for own in stored["concepts"]
    )
    columns = [column for concept in concepts for column in concept.columns]
    firsts = [concept.columns[0] for concept in concepts]
    whole = sorted(columns) == list(range(len(set(names)))) and len(columns) == len(names) > 0
    demand(whole and firsts == sorted(firsts), "the concepts do not match the columns")
    levelled = all(len(concept.levels) == max(2, len(concept.columns)) for concept in concepts)
    demand(levelled, "a concept's levels do not match its columns")
    return ConceptSchema(tuple(names), concepts)


def _restore_classes(stored: Json) -> Array:
    labels = [_restore_label(label) for label in stored["classes"]]
    demand(len(set(labels)) == len(labels) > 0, "the classes are missing or repeated")
    name = stored["class_type"]
    demand(isinstance(name, str) and name.isalnum(), "the classes have no known type")
    if name == "object":
        return np.fromiter(labels, dtype=object, count=len(labels))
    demand(name == "str" or np.dtype(name).kind in "biuf", "the classes have no known type")
    classes = np.array(labels, dtype=name)
    demand(classes.tolist() == labels, "the classes do not match their type")
    return classes


def _restore_encoder(stored: Json, schema: ConceptSchema) -> Encoder:
    shape = (len(schema.names),)
    demand(stored["scale"] in get_args(Scale), "an encoder has no known scale")
    calibration = None
    if (own := stored["calibration"]) is not None:
        parts = (read_array(own, part.name, float, shape) for part in fields(Calibration))
        calibration = Calibration(*parts)
        rising = (calibration.slope > 0).all() and (calibration.temperature > 0).all()
        demand(rising, "a calibration does not rise with its score")
    unit_share = float(read_array(stored, "unit_share", float, ()))
    demand(0 <= unit_share <= 1, "unit_share is not a share")
    cutoffs = read_array(stored, "cutoffs", float, shape)
    return Encoder(schema, stored["scale"], cutoffs, calibration, unit_share)
