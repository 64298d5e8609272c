"""What a head decides on altered scores: made pure, corrected, or cut down to what is shown."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from conceptleak.data.annotated import owner_of
from conceptleak.data.annotators import states_of
from conceptleak.data.arrays import known_extent
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells
from conceptleak.data.head import AdaptedHead
from conceptleak.data.rows import subset
from conceptleak.data.scales import binarize, to_logits
from conceptleak.data.schema import Concept
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.design import Design
from conceptleak.findings.head import MetricName
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.running import affordable_rows, run
from conceptleak.reliance.swaps import means_by

# The rows that are shuffled in all, and in at most how many repeats. These decide only precision.
_ROWS_TO_SHUFFLE = 10_000
_MOST_REPEATS = 10
# No two measurements are equal, so this many neighbours in their order count as one state.
_NEIGHBOURS = 4


def editable(data: ConceptData) -> ConceptData:
    """A copy whose scores are finite, and whose scores and extras may be overwritten."""
    scores = data.scores
    scores = to_logits(scores, data.scale, data.schema) if np.isinf(scores).any() else scores.copy()
    return replace(data, scores=scores, extra={name: x.copy() for name, x in data.extra.items()})


def embeddings_of(data: ConceptData) -> dict[str, int]:
    """The concept that each embedding belongs to, by name. The other extras are side channels."""
    columns = {name: owner_of(name, data.schema) for name in data.extra}
    owners = data.schema.concept_of_column
    return {name: int(owners[column]) for name, column in columns.items() if column is not None}


def if_pure(
    head: AdaptedHead, data: ConceptData, rng: np.random.Generator
) -> tuple[dict[MetricName, float], dict[MetricName, float], int]:
    """Shuffle each concept's scores, on their own, among the rows with its true state.

    A concept keeps its accuracy, AUC and calibration, and loses all else. Its embedding goes with
    it. A score whose truth is unknown stays. A side channel has no concept, so it is shuffled
    among all rows. Returns each metric, its change, and how many concepts were shuffled.
    """
    assert data.concepts is not None
    has_truth = known_extent(data.concepts)[1]
    states = {
        index: _true_states(data.concepts, concept)
        for index, concept in enumerate(data.schema.concepts)
        if has_truth[concept.columns[0]]
    }
    before, owners = run(head, data), embeddings_of(data)
    repeats = []
    for _ in range(int(np.clip(_ROWS_TO_SHUFFLE // len(data), 1, _MOST_REPEATS))):
        pure = editable(data)
        sources = {index: _partners(state, rng) for index, state in states.items()}
        for index, source in sources.items():
            columns = list(data.schema.concepts[index].columns)
            pure.scores[:, columns] = pure.scores[:, columns][source]
        for name, values in pure.extra.items():
            if name not in owners:
                values[:] = rng.permutation(values)
            elif owners[name] in sources:
                values[:] = values[sources[owners[name]]]
        after = run(head, pure)
        repeats.append([after.value(metric) for metric in before.metrics])
    means = dict(zip(before.metrics, np.mean(repeats, axis=0).tolist(), strict=True))
    changes = {metric: value - before.value(metric) for metric, value in means.items()}
    return means, changes, len(states)


def _true_states(truth: Array, concept: Concept) -> Ints:
    """Rows that may exchange this concept's scores share a number. An unknown has its own."""
    values, states = states_of(truth, concept), -1 - np.arange(len(truth))
    known = np.flatnonzero(~np.isnan(values))
    if concept.kind == "continuous":
        states[known[np.argsort(values[known])]] = np.arange(len(known)) // _NEIGHBOURS
    else:
        states[known] = np.unique(values[known], return_inverse=True)[1]
    return states


def _partners(states: Ints, rng: np.random.Generator) -> Ints:
    """For each row, another of its state if there is one: the next in a random circle."""
    order = np.lexsort((rng.random(len(states)), states))
    starts = np.flatnonzero(np.diff(states[order], prepend=states.min() - 1))
    following = np.arange(1, len(order) + 1)
    following[np.append(starts[1:], len(order)) - 1] = starts
    partners = np.empty_like(order)
    partners[order] = order[following]
    return partners


def share_as_shown(head: AdaptedHead, data: ConceptData) -> float | None:
    """The decisions that stay when each score is the mean of those with its predicted state.

    That state is all that a reader of "wing is black" is told. An embedding is averaged in the
    same way, and a side channel over all rows. A measurement is shown as a number, so it stays.
    """
    states = dict(_shown_states(data))
    if data.label_kind == "numeric" or not (states or data.extra):
        return None
    shown, owners = editable(data), embeddings_of(data)
    by_column = np.ascontiguousarray(shown.scores.T)
    for index, state in states.items():
        for column in data.schema.concepts[index].columns:
            by_column[column] = means_by(by_column[column], state)
    for name, values in shown.extra.items():
        state = states.get(owners.get(name, -1), np.zeros(len(data), dtype=np.intp))
        for column_values in values.T:
            column_values[:] = means_by(column_values, state)
    before, after = run(head, data), run(head, replace(shown, scores=by_column.T))
    return float(np.mean(before.decided_labels == after.decided_labels))


def _shown_states(data: ConceptData) -> Iterator[tuple[int, Ints]]:
    hard = np.ascontiguousarray(binarize(data.scores, data.scale, data.schema).T)
    for index, concept in enumerate(data.schema.concepts):
        first = concept.columns[0]
        if concept.kind == "binary":
            yield index, hard[first]
        elif concept.kind == "categorical":
            yield index, hard[list(concept.columns)].argmax(axis=0)
        elif concept.kind == "ordinal" and data.concepts is not None:
            # The score may be on any scale, so grades are shown as often as they are true.
            grades, scores = data.concepts[:, first], data.scores[:, first]
            counts = np.unique(grades[~np.isnan(grades)], return_counts=True)[1]
            cuts = np.quantile(scores, np.cumsum(counts)[:-1] / max(counts.sum(), 1))
            yield index, np.searchsorted(cuts, scores)


def after_corrections(design: Design, head: AdaptedHead) -> dict[MetricName, float]:
    """Each metric once every wrong concept has the mean score of its true state.

    Right concepts are left alone, as an expert would leave them. An embedding goes with its
    concept. The design must have truth.
    """
    whole, rng = design.target.data, design.rng("corrections")
    data = subset(whole, affordable_rows(whole, design.rows, rng))
    corrected = editable(replace(data, exact_truth=False, readings=None, rechecked=None))
    was_wrong = disputed_cells(corrected)
    _correct(corrected, was_wrong, np.ones_like(was_wrong))
    # A state that the model mostly misses has a wrong mean. The rows that it got right serve then.
    _correct(corrected, disputed_cells(corrected), ~was_wrong)
    before, after, everyone = run(head, data), run(head, corrected), Outcomes.of(whole)
    return {
        metric: everyone.value(metric) + after.value(metric) - before.value(metric)
        for metric in after.metrics
        if metric in everyone.metrics
    }


def _correct(data: ConceptData, wrong: Bools, is_reference: Bools) -> None:
    """Give wrong cells the mean of their true state, in place. Both masks are (rows, columns)."""
    assert data.concepts is not None
    measured = data.schema.columns_of_kind("continuous")
    parts: list[tuple[int | None, Floats]] = [*enumerate(data.scores.T)]
    parts += [(owner_of(name, data.schema), values) for name, values in data.extra.items()]
    for column, values in parts:
        if column is None:
            continue
        truth = data.concepts[:, column].astype(np.float64)
        if column in measured:
            # No measurement is quite right, so each gets the score that its true value leads to.
            known = ~np.isnan(truth)
            line = np.column_stack([np.ones(known.sum()), truth[known]])
            values[known] = line @ np.linalg.lstsq(line, values[known], rcond=None)[0]
            continue
        for state in np.unique(truth[wrong[:, column]]):
            if (reference := (truth == state) & is_reference[:, column]).any():
                values[(truth == state) & wrong[:, column]] = values[reference].mean(axis=0)
