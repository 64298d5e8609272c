"""A mixed tree's printed rules, run as logic formulas and without the tree."""

from __future__ import annotations

import numpy as np

from conceptleak import MixedTreeClassifier
from conceptleak.data.scales import binarize, to_probabilities
from conceptleak.data.types import Floats, Json
from conceptleak.experiments.networks import Run
from conceptleak.experiments.tree_paper.models import allowing_constant_concepts
from conceptleak.mixed.calibration import fit_calibration
from conceptleak.nn.formulas import Formula, Literal


def calibrated(scores: Run) -> Floats:
    """The probabilities that MCBM-Seq's leaky rules speak of, for the test rows."""
    rows, test = scores["validation"], scores["test"]
    assert rows.concepts is not None
    with allowing_constant_concepts():
        fitted = fit_calibration("auto", rows.scores, rows.concepts, rows.scale, test.schema)
    logits = fitted.slope * test.scores / fitted.temperature + fitted.intercept
    return to_probabilities(logits, "logit", test.schema)


def rule_inputs(scores: Run, *, true_concepts: bool = False) -> Floats:
    """What `formulas` read of the test rows: hard values, then calibrated probabilities."""
    test = scores["test"]
    hard = test.concepts if true_concepts else binarize(test.scores, "logit", test.schema)
    return np.hstack([np.asarray(hard), calibrated(scores)])


def formulas(model: MixedTreeClassifier) -> list[Formula]:
    """For each class, the OR of the conditions that lead to its leaves."""
    terms: dict[int | None, frozenset[Literal]] = {None: frozenset()}
    by_class: list[list[frozenset[Literal]]] = [[] for _ in model.classes_]
    for node in model.describe()["nodes"]:
        terms[node["id"]] = terms[node["parent"]].union(_literals(model, node["condition"]))
        if node["kind"] == "leaf":
            by_class[node["prediction"]].append(terms[node["id"]])
    return [tuple(rules) for rules in by_class]


def _literals(model: MixedTreeClassifier, condition: Json | None) -> list[Literal]:
    schema = model.schema_
    if condition is None:
        return []
    if condition["kind"] == "leaky":
        column = len(schema.names) + schema.names.index(condition["column"])
        return [Literal(column, condition["operator"] == ">", condition["threshold"])]
    concept = schema.concepts[schema.index(condition["concept"])]
    if concept.is_binary:
        return [Literal(concept.columns[0], condition["levels"] == ["present"])]
    levels = zip(concept.columns, concept.levels, strict=True)
    return [Literal(column, False) for column, level in levels if level not in condition["levels"]]
