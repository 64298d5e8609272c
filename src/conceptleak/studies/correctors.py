"""How each kind of predictor takes corrected concepts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError, Notice, quoted
from conceptleak.data.head import AdaptedHead, adapt_head, as_outputs
from conceptleak.data.labels import class_codes
from conceptleak.data.scales import Scale, cutoffs_of
from conceptleak.data.schema import JOINT_PREFIX, ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree
from conceptleak.mixed.decisions import decide
from conceptleak.mixed.inputs import labels_of, model_scores, model_truth
from conceptleak.mixed.soft_tree import SoftTree
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.running import with_outputs
from conceptleak.trees.routing import levels_of
from conceptleak.trees.tree import NONE

# From the concepts that are corrected, (rows, concepts), to the rows that each curve gets right.
Corrector: TypeAlias = Callable[[Bools], dict[str, Bools]]
# For a concept that half the rows have, these are near the 5th and 95th percentiles of all rows,
# which Koh et al. ("Concept Bottleneck Models") use. Those fail for a rare or a common concept.
_ABSENT_PERCENTILE, _PRESENT_PERCENTILE = 10, 90


def certain_scores(scores: Floats, truth: Array, scale: Scale, schema: ConceptSchema) -> Floats:
    """(2, columns): the score for "absent" and for "present", from rows with that true state.

    A probability is 0 or 1. Where a state has no rows, or its value lies on the wrong side of the
    cutoff, it is the other state's value mirrored there.
    """
    values = np.repeat([[0.0], [1.0]], scores.shape[1], axis=1)
    if scale == "probability":
        return values
    binary = set(schema.columns_of_kind("binary"))
    for column, cutoff in enumerate(cutoffs_of(scale, schema)):
        low, high = (
            np.percentile(seen, percentile, method="nearest") if len(seen) else np.nan
            for state, percentile in enumerate((_ABSENT_PERCENTILE, _PRESENT_PERCENTILE))
            for seen in [scores[truth[:, column] == state, column]]
        )
        if column not in binary:
            cutoff = np.nanmean([low, high]) if low < high else np.median(scores[:, column])
        reach = np.nanmax(np.abs([low - cutoff, high - cutoff, 1e-6]))
        values[0, column] = low if low <= cutoff else cutoff - reach
        values[1, column] = high if high > cutoff else cutoff + reach
    return values


def tree_corrector(
    model: MixedTreeClassifier, data: ConceptData, train: ConceptData | None
) -> Corrector:
    tree = fitted_tree(model)
    scores, codes = model_scores(data, tree), class_codes(labels_of(data, "data"), tree.classes)
    soft = None if train is None else SoftTree(tree, train, model.criterion)
    source = _reference_rows(data, train)
    truth, known = (model_truth(None, rows, tree, len(rows))[0] for rows in (data, source))
    assert truth is not None and known is not None
    levels, reference = levels_of(truth, tree.schema).astype(np.int32), model_scores(source, tree)
    ends = (
        certain_scores(tree.scores_of(reference, index), known, encoder.scale, tree.schema)
        for index, encoder in enumerate(tree.encoders)
    )
    certain = np.hstack([np.where(truth == 1, high, low) for low, high in ends])
    owners = np.tile(tree.schema.concept_of_column, len(tree.encoders))

    def correct(corrected: Bools) -> dict[str, Bools]:
        decisions = decide(tree, data, scores, np.where(corrected, levels, NONE))
        predicted = {"hard": decisions.by_rule(tree).codes, "mixed": decisions.codes}
        if soft is not None:
            predicted["soft"] = soft.decide(np.where(corrected[:, owners], certain, scores)).codes
        return {name: guess == codes for name, guess in predicted.items()}

    return correct


def _reference_rows(data: ConceptData, train: ConceptData | None) -> ConceptData:
    return data if train is None or train.concepts is None else train


def head_corrector(
    heads: Mapping[str, Any],
    callbacks: Mapping[str, Callable[[Bools], Any]],
    data: ConceptData,
    schema: ConceptSchema,
    train: ConceptData | None,
) -> Corrector:
    """Heads are given corrected scores. Callbacks are told which cells are corrected."""
    adapted = {name: adapt_head(head, data) for name, head in heads.items()}
    if blind := [name for name, head in adapted.items() if head.parts == "extra"]:
        raise InputError(
            f"The head {quoted(blind)} reads only embeddings, which a corrected score does not "
            "change.\nPass intervene=, a function that corrects them as the model does."
        )
    source = _reference_rows(data, train)
    if train is not None and train.scale != data.scale:
        raise InputError(f"train has {train.scale} scores and data {data.scale}: use one scale.")
    assert source.concepts is not None and data.concepts is not None
    scores, truth = (
        arrays.select_columns(values, source.names, data.names, "train")
        for values in (source.scores, source.concepts)
    )
    low, high = certain_scores(scores, truth, data.scale, data.schema)
    certain = np.where(data.concepts == 1, high, low).astype(data.scores.dtype)
    owners = schema.concept_of_column[_schema_columns(data.names, schema)]
    is_known = ~np.isnan(data.concepts)
    labels = np.concatenate([labels_of(data, "data"), labels_of(train or data, "train")])
    rows = replace(data, predictions=None, prediction_classes=arrays.encode(labels)[0], notices=())
    said: set[Notice] = set()

    def is_right(name: str, outputs: Any, head: AdaptedHead | None = None) -> Bools:
        outputs = as_outputs(outputs)
        try:
            predicted = with_outputs(rows, outputs, head)
        except InputError as error:
            raise InputError(f'The head "{name}" returned shape {outputs.shape}. {error}') from None
        for notice in set(predicted.notices) - said:
            warnings.warn(f"{name}: {notice.message}", ConceptLeakWarning, stacklevel=4)
            said.add(notice)
        outcomes = Outcomes.of(predicted)
        return np.asarray(outcomes.labels == outcomes.decisions)

    def correct(corrected: Bools) -> dict[str, Bools]:
        cells = corrected[:, owners] & is_known
        given = replace(data, scores=np.where(cells, certain, data.scores))
        found = {}
        for name, head in adapted.items():
            decided = head.decisions(given, cells)
            found[name] = is_right(name, head(given, cells) if decided is None else decided, head)
        for name, callback in callbacks.items():
            found[name] = is_right(name, callback(cells.copy()))
        return found

    return correct


def _schema_columns(names: list[str], schema: ConceptSchema) -> Ints:
    """For each column of the data, the schema's column for the same concept."""
    position = {JOINT_PREFIX + name: index for index, name in enumerate(schema.names)}
    position |= {name: index for index, name in enumerate(schema.names)}
    if unknown := [name for name in names if name not in position]:
        raise InputError(f"The model has no {quoted(unknown)}. Score the heads without model=.")
    return np.array([position[name] for name in names])
