"""Task accuracy as a person corrects more and more concepts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.labels import class_codes
from conceptleak.data.progress import track
from conceptleak.data.scales import to_logits
from conceptleak.data.schema import JOINT_PREFIX, ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.findings.interventions import InterventionCurves
from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree
from conceptleak.mixed.inputs import labels_of, model_scores, model_truth
from conceptleak.mixed.soft_tree import SoftTree
from conceptleak.trees.routing import levels_of
from conceptleak.trees.tree import NONE

# From which concepts are corrected in each row, (rows, concepts), to accuracies by curve.
_Scorer: TypeAlias = Callable[[Bools], dict[str, float]]


def intervention_curves(
    data: ConceptData,
    *,
    model: MixedTreeClassifier | None = None,
    heads: Mapping[str, Callable[[Floats], Any]] | Callable[[Floats], Any] | None = None,
    train: ConceptData | None = None,
    order: str = "random",
    n_repeats: int = 3,
    random_state: int | None = 0,
) -> InterventionCurves:
    """Replace 0, 1, ... concepts of held-out rows by the truth, and score each predictor.

    Args:
        model: gives the curves `hard` and `mixed`, and with `train` also `soft`.
        heads: functions by name, from scores like those of `data` to labels, or to a score for
            each class in sorted order. A corrected probability is 0 or 1; a corrected logit or
            raw score is its column's 5th or 95th percentile in `train`, or else in `data`.
        order: `random`, drawn for each row `n_repeats` times, or `uncertain` first.
    """
    labels = labels_of(data, "data")
    functions = {"head": heads} if callable(heads) else dict(heads or {})
    _check(data, model, functions, order, n_repeats)
    schema, truth = data.schema, data.concepts
    scorers: list[_Scorer] = []
    if model is not None:
        schema, truth = model.schema_, model_truth(None, data, fitted_tree(model), len(data))
    assert truth is not None
    if model is not None:
        scorers.append(_tree_scorer(model, data, truth, train))
    if functions:
        scorers.append(_head_scorer(functions, data, schema, truth, train))

    rng = np.random.default_rng(random_state)
    shape = (len(labels), len(schema.concepts))
    priorities = (
        [rng.random(shape) for _ in range(n_repeats)]
        if order == "random"
        else [_margins(data, schema)]
    )
    turns = [draw.argsort(axis=1, kind="stable").argsort(axis=1) for draw in priorities]
    n_corrected = list(range(len(schema.concepts) + 1))
    curves: dict[str, list[float]] = {}
    for count in track(n_corrected, "Correcting concepts"):
        for scorer in scorers:
            repeats = [scorer(turn < count) for turn in turns]
            for name in repeats[0]:
                curves.setdefault(name, []).append(float(np.mean([run[name] for run in repeats])))
    return InterventionCurves(order=order, n_corrected=n_corrected, accuracy=curves)


def _check(
    data: ConceptData, model: Any, functions: Mapping[str, Any], order: str, n_repeats: int
) -> None:
    if data.concepts is None:
        raise InputError("Corrections need the true concepts, and these rows have none.")
    if model is None and not functions:
        raise InputError("There is nothing to correct. Pass model=, heads= or both.")
    if model is not None and (taken := {"hard", "mixed", "soft"} & set(functions)):
        raise InputError(f"The model's own curves are named {quoted(taken)}. Rename that head.")
    if order not in ("random", "uncertain"):
        raise InputError(f'There is no order "{order}". Use random or uncertain.')
    if n_repeats < 1:
        raise InputError(f"n_repeats cannot be {n_repeats}. Use 1 or more.")


def _margins(data: ConceptData, schema: ConceptSchema) -> Floats:
    """(rows, concepts): the log-odds of the likeliest level against the next."""
    scores = data.scores
    if set(schema.names) <= set(data.names):
        scores = arrays.select_columns(scores, data.names, schema.names, "data")
    logits = to_logits(scores, data.scale, schema)

    def margin(columns: tuple[int, ...]) -> Floats:
        ranked = np.sort(logits[:, list(columns)], axis=1)
        return np.abs(ranked[:, 0]) if len(columns) == 1 else ranked[:, -1] - ranked[:, -2]

    return np.column_stack([margin(concept.columns) for concept in schema.concepts])


def _certain_scores(reference: Floats, scale: str, truth: Array) -> Floats:
    """The scores that stand for a person's answers."""
    if scale == "probability":
        return truth.astype(np.float64)
    low, high = np.percentile(reference, [5, 95], axis=0, method="nearest")
    certain: Floats = np.where(truth == 1, high, low)
    return certain


def _tree_scorer(
    model: MixedTreeClassifier, data: ConceptData, truth: Array, train: ConceptData | None
) -> _Scorer:
    tree = fitted_tree(model)
    scores, codes = model_scores(data, tree), class_codes(labels_of(data, "data"), tree.classes)
    levels = levels_of(truth, tree.schema).astype(np.int32)
    soft = None if train is None else SoftTree(tree, train, model.criterion)
    reference = scores if train is None else model_scores(train, tree)
    certain = np.hstack(
        [
            _certain_scores(tree.scores_of(reference, index), encoder.scale, truth)
            for index, encoder in enumerate(tree.encoders)
        ]
    )
    owners = np.tile(tree.schema.concept_of_column, len(tree.encoders))

    def score(corrected: Bools) -> dict[str, float]:
        nodes = tree.apply(scores, np.where(corrected, levels, NONE))
        predicted = {
            "hard": tree.predictions[tree.path_nodes[tree.path_of_node[nodes]]],
            "mixed": tree.predictions[nodes],
        }
        if soft is not None:
            ends = soft.apply(np.where(corrected[:, owners], certain, scores))
            predicted["soft"] = soft.probabilities.argmax(axis=1)[ends]
        return {name: float(np.mean(guess == codes)) for name, guess in predicted.items()}

    return score


def _head_scorer(
    functions: Mapping[str, Callable[[Floats], Any]],
    data: ConceptData,
    schema: ConceptSchema,
    truth: Array,
    train: ConceptData | None,
) -> _Scorer:
    labels = labels_of(data, "data")
    source = data if train is None else train
    classes = arrays.encode(np.concatenate([labels, labels_of(source, "train")]))[0]
    reference = arrays.select_columns(source.scores, source.names, data.names, "train")
    if source.scale != data.scale:
        raise InputError(f"train has {source.scale} scores and data {data.scale}: use one scale.")
    columns = _schema_columns(data.names, schema)
    certain = _certain_scores(reference, data.scale, truth[:, columns]).astype(data.scores.dtype)
    owners = schema.concept_of_column[columns]

    def score(corrected: Bools) -> dict[str, float]:
        given = replace(data, scores=np.where(corrected[:, owners], certain, data.scores))
        return {
            name: float(np.mean(_head_labels(name, head, given, classes) == labels))
            for name, head in functions.items()
        }

    return score


def _schema_columns(names: list[str], schema: ConceptSchema) -> Ints:
    """For each column of the data, the schema's column for the same concept."""
    position = {JOINT_PREFIX + name: index for index, name in enumerate(schema.names)}
    position |= {name: index for index, name in enumerate(schema.names)}
    if unknown := [name for name in names if name not in position]:
        raise InputError(f"The model has no {quoted(unknown)}. Score the heads without model=.")
    return np.array([position[name] for name in names])


def _head_labels(
    name: str, head: Callable[[Floats], Any], data: ConceptData, classes: Array
) -> Array:
    answer = arrays.to_numpy(head(data.scores.copy()))
    if answer.shape == (len(data), len(classes)):
        return np.asarray(classes[answer.argmax(axis=1)])
    if answer.shape == (len(data),) and set(answer.tolist()) & set(classes.tolist()):
        return answer
    raise InputError(
        f'The head "{name}" returned shape {answer.shape}. Return one of the labels for each of '
        f"the {len(data):,} rows, or a score for each of the {len(classes)} classes."
    )
