"""One threshold on a carrier's score that shows a path's leak to a reader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, expit, logit

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.scales import to_probabilities
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.findings.examples import examples_at
from conceptleak.findings.tree import (
    Histogram,
    ScoreSplit,
    Side,
    inequality_text,
    telling_class,
    threshold_text,
)
from conceptleak.leakage.sample import without_infinities

_QUANTILES = np.linspace(0.1, 0.9, 33)
_MOST_CARRIERS = 3
_MOST_EXTRA_COLUMNS = 8
_EXAMPLES = 5
_DEGREES = ("ordinal", "continuous")
_ROWS_PER_DEGREE = 15
_HISTOGRAM_BINS = 24
_HISTOGRAM_CLASSES = 4
# A probability nearer than this to 0 or 1 makes no readable threshold. The logit then serves, if
# it does much better than a probability does.
_UNREADABLE = 1e-5
_WORTH_OF_A_LOGIT = 0.7


@dataclass(frozen=True, eq=False)
class _Score:
    """One column on the rows of a path. `states` is the true level of its concept."""

    concept: str
    column: str
    name: str
    values: Floats
    states: Ints
    is_probability: bool = False
    worth: float = 1.0


def readable_split(
    data: ConceptData, codes: Ints, classes: Sequence[Any], rows: Ints, carriers: Sequence[int]
) -> ScoreSplit | None:
    """The round threshold that best divides the classes of `rows`, if any divides them."""
    labels = codes[rows]
    present = np.unique(labels, return_inverse=True)[1]
    options = [
        (*_best_threshold(score, present), score)
        for carrier in carriers[:_MOST_CARRIERS]
        for score in _scores(data, rows, present, carrier)
    ]
    gain, threshold, score = max(options, key=lambda option: option[0])
    if gain <= 0:
        return None
    above, below, histogram = describe_sides(
        score.values,
        threshold,
        data,
        rows,
        codes,
        len(classes),
        is_probability=score.is_probability,
    )
    telling = telling_class(above.class_counts, below.class_counts)
    up, down = (side.class_counts[telling] / side.n_rows for side in (above, below))
    condition = inequality_text(score.name, True, threshold_text(threshold))
    return ScoreSplit(
        concept=score.concept,
        column=score.column,
        score_name=score.name,
        threshold=threshold,
        text=f"where {condition}, {up:.0%} are class {classes[telling]}; elsewhere {down:.0%}",
        above=above,
        below=below,
        histogram=histogram,
    )


def describe_sides(
    values: Floats,
    threshold: float,
    data: ConceptData,
    rows: Ints,
    codes: Ints,
    n_classes: int,
    *,
    is_probability: bool,
    telling: int | None = None,
) -> tuple[Side, Side, Histogram]:
    """The rows above and below a threshold, and their histogram. One side may be empty.

    Args:
        values: one for each of `rows`, which are positions in `data`.
        codes: the class of every row of `data`.
        telling: the class to draw first, if other rows have chosen it.
    """
    labels, is_above = codes[rows], values > threshold
    above, below = (np.bincount(labels[is_above == s], minlength=n_classes) for s in (1, 0))
    rise = above / max(1, above.sum()) - below / max(1, below.sum())

    def side(members: Bools, counts: Ints, sign: int) -> Side:
        """Its examples are its most extreme rows of the class that sets it apart."""
        order = np.lexsort((-sign * values[members], labels[members] != np.argmax(sign * rise)))
        examples = examples_at(data, rows[members][order[:_EXAMPLES]], codes)
        return Side(
            n_rows=int(counts.sum()),
            class_counts=counts.tolist(),
            example_ids=[example.reference for example in examples],
            examples=examples,
        )

    if telling is None:
        telling = telling_class(above.tolist(), below.tolist())
    counts = above + below
    by_worth = [telling, int(rise.argmax()), int(rise.argmin())]
    by_worth += np.argsort(-counts, kind="stable").tolist()
    drawn = [label for label in dict.fromkeys(by_worth) if counts[label]][:_HISTOGRAM_CLASSES]
    histogram = _histogram(without_infinities(values), threshold, labels, drawn, is_probability)
    return side(is_above, above, 1), side(~is_above, below, -1), histogram


def _scores(data: ConceptData, rows: Ints, labels: Ints, carrier: int) -> Iterator[_Score]:
    schema = data.schema
    if carrier >= len(schema.concepts) or data.concepts is None:
        name, extra = list(data.extra.items())[carrier - len(schema.concepts)]
        values = extra[rows].astype(np.float64)
        for column in np.argsort(-_separation(values, labels))[:_MOST_EXTRA_COLUMNS]:
            label = name if extra.shape[1] == 1 else f"{name}[{column}]"
            yield _Score(name, label, label, values[:, column], np.zeros_like(labels))
        return
    concept = schema.concepts[carrier]
    if concept.kind in _DEGREES and not data.is_plain_truth:
        column = concept.columns[0]
        name = f"residual of {schema.score_name(column, probability=False)}"
        residuals = _residuals(data, rows, column)
        yield _Score(concept.name, schema.names[column], name, residuals, np.zeros_like(labels))
        return
    cells = np.ix_(rows, np.array(concept.columns))
    given, states = (
        data.scores[cells],
        (data.concepts[cells] == 1) @ np.arange(1, len(concept.columns) + 1),
    )
    probabilities = to_probabilities(given, data.scale, schema.only(concept))
    for level, column in enumerate(concept.columns):
        names = concept.name, schema.names[column]
        if data.scale != "raw":
            yield _Score(*names, schema.score_name(column), probabilities[:, level], states, True)
        if data.scale != "probability":
            name = schema.score_name(column, probability=False)
            values = without_infinities(given[:, level]).astype(np.float64)
            worth = _WORTH_OF_A_LOGIT if data.scale == "logit" else 1.0
            yield _Score(*names, name, values, states, worth=worth)


def _residuals(data: ConceptData, rows: Ints, column: int) -> Floats:
    """A score less its least-squares fit on cubics of every true grade and measurement.

    A path fixes only their ranges, so a threshold on the score itself would mostly read the truth.
    """
    assert data.concepts is not None
    columns = [c.columns[0] for c in data.schema.concepts if c.kind in _DEGREES]
    # With few rows to a term, the fit would take the leak away too.
    columns = columns if len(rows) >= _ROWS_PER_DEGREE * len(columns) else [column]
    truth = np.ma.masked_invalid(data.concepts[np.ix_(rows, np.array(columns))].astype(np.float64))
    truth = ((truth - truth.mean(axis=0)) / truth.std(axis=0)).filled(0.0)
    terms = np.column_stack([np.ones(len(rows)), truth, truth**2, truth**3])
    scores = without_infinities(data.scores[rows, column]).astype(np.float64)
    return np.asarray(scores - terms @ np.linalg.lstsq(terms, scores, rcond=None)[0])


def _separation(values: Floats, labels: Ints) -> Floats:
    """The share of each column's variance that lies between the classes."""
    centred = values - values.mean(axis=0)
    sums = np.stack([centred[labels == label].sum(axis=0) for label in range(labels.max() + 1)])
    between = (1 / np.bincount(labels)) @ np.square(sums)
    return np.asarray(between / (np.square(centred).sum(axis=0) + 1e-300))


def _best_threshold(score: _Score, labels: Ints) -> tuple[float, float]:
    """The best threshold's worth, and the threshold.

    A threshold that only reads off the score's own concept shows no leak. So its worth is the
    smaller of its information gains on all rows, and among rows with the same true level.
    """
    quantiles = np.quantile(score.values, _QUANTILES)
    spread = float(quantiles[-1] - quantiles[0])
    # Hard scores have no quantile between their two values.
    middle = float(score.values.min() + score.values.max()) / 2
    candidates = np.append(quantiles if len(np.unique(quantiles)) > 2 else [], middle)
    if score.is_probability:
        candidates = np.clip(candidates, _UNREADABLE, 1 - _UNREADABLE)
    thresholds = np.unique([_rounded(c, spread, score.is_probability) for c in candidates.tolist()])
    shape = (len(thresholds) + 1, int(score.states.max()) + 1, int(labels.max()) + 1)
    bins = np.searchsorted(thresholds, score.values)
    cells = np.ravel_multi_index((bins, score.states, labels), shape)
    below = np.bincount(cells, minlength=np.prod(shape)).reshape(shape).cumsum(axis=0)
    gains = np.minimum(_gains(below.sum(axis=1)), _gains(below).sum(axis=1))
    best = int(np.argmax(gains))
    return round(score.worth * float(gains[best]), 6), float(thresholds[best])


def _gains(cumulative: Array) -> Floats:
    """Nats times rows, from class counts (the last axis) up to each threshold and then in all."""

    def total_entropy(counts: Array) -> Floats:
        return np.asarray(entr(counts).sum(axis=-1) - entr(counts.sum(axis=-1)))

    below, everything = cumulative[:-1], cumulative[-1:]
    return total_entropy(everything) - total_entropy(below) - total_entropy(everything - below)


def _rounded(value: float, spread: float, is_probability: bool) -> float:
    """To two digits of the scores' spread, or of a probability's distance from 0 or 1."""
    size = min(value, 1 - value) if is_probability else 0.0
    size = min((size for size in (size, spread) if size > 1e-7 * abs(value)), default=1.0)
    return round(value, 1 - int(np.floor(np.log10(size))))


def _histogram(
    values: Floats, threshold: float, labels: Ints, drawn: list[int], is_probability: bool
) -> Histogram:
    """Over the central 99 % of the rows, with the rest in the end bins.

    Bins are even in logits: even in probability, nearly every row would be in the outer two.
    """
    low, high = np.quantile(values, [0.005, 0.995])
    low, high = min(low, threshold), max(high, threshold)
    if low == high:
        high = values.max()
    if is_probability:
        low, high = logit(np.clip([low, high], 1e-9, 1 - 1e-9))
        edges = expit(np.linspace(low, high, _HISTOGRAM_BINS + 1))
    else:
        edges = np.linspace(low, high, _HISTOGRAM_BINS + 1)
    values = np.clip(values, edges[0], edges[-1])
    counts = [np.histogram(values[labels == label], edges)[0].tolist() for label in drawn]
    return Histogram(edges=edges.tolist(), classes=drawn, counts=counts)
