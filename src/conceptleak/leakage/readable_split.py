"""One threshold on a carrier's score that shows a path's leak to a reader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, expit, logit

from conceptleak.data.arrays import plain
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.scales import to_probabilities
from conceptleak.data.types import Floats, Ints, Json
from conceptleak.leakage.quality import schema_of

_QUANTILES = np.linspace(0.1, 0.9, 33)
_MOST_EXTRA_COLUMNS = 8
_EXAMPLES = 5
_HISTOGRAM_BINS = 24
_HISTOGRAM_CLASSES = 4
# Probabilities nearer than this to 0 or 1 are easier to read as the scores themselves.
_UNREADABLE = 1e-5


@dataclass(frozen=True, eq=False)
class _Score:
    concept: str
    column: str
    name: str
    values: Floats
    is_probability: bool


def readable_split(
    data: ConceptData, codes: Ints, classes: Sequence[Any], rows: Ints, carrier: int
) -> Json | None:
    """The round threshold that best divides the classes of `rows`, if any divides the rows."""
    labels = codes[rows]
    options = [
        (*_best_threshold(score, labels), score) for score in _scores(data, rows, labels, carrier)
    ]
    gain, threshold, score = max(options, key=lambda option: option[0])
    if gain <= 0:
        return None
    is_above = score.values > threshold
    above, below = (np.bincount(labels[is_above == s], minlength=len(classes)) for s in (1, 0))
    shares = above / above.sum(), below / below.sum()
    telling = int(np.argmax(np.round(shares[0] - shares[1], 9)))

    def side(counts: Ints, is_up: bool) -> Json:
        own = np.flatnonzero(is_above == is_up)
        # Its most extreme rows, of the class that sets it apart, show best what it has in common.
        typical = np.argmax(shares[not is_up] - shares[is_up])
        extremity = -score.values[own] if is_up else score.values[own]
        examples = rows[own[np.lexsort((extremity, labels[own] != typical))[:_EXAMPLES]]]
        return {
            "n_rows": len(own),
            "class_counts": counts.tolist(),
            "example_ids": [plain(row if data.ids is None else data.ids[row]) for row in examples],
        }

    return {
        "concept": score.concept,
        "column": score.column,
        "score_name": score.name,
        "threshold": threshold,
        "text": (
            f"where {score.name} > {threshold:.10g}, {100 * shares[0][telling]:.0f} % are class "
            f"{classes[telling]}; elsewhere {100 * shares[1][telling]:.0f} %"
        ),
        "above": side(above, True),
        "below": side(below, False),
        "histogram": _histogram(score, threshold, labels),
    }


def _scores(data: ConceptData, rows: Ints, labels: Ints, carrier: int) -> Iterator[_Score]:
    schema = data.schema
    if carrier >= len(schema.concepts):
        name, extra = list(data.extra.items())[carrier - len(schema.concepts)]
        values = extra[rows].astype(np.float64)
        for column in np.argsort(-_separation(values, labels))[:_MOST_EXTRA_COLUMNS]:
            label = name if extra.shape[1] == 1 else f"{name}[{column}]"
            yield _Score(name, label, label, values[:, column], False)
        return
    concept = schema.concepts[carrier]
    given = data.scores[np.ix_(rows, concept.columns)].astype(np.float64)
    probabilities = to_probabilities(given, data.scale, schema_of(schema, concept))
    for level, column in enumerate(concept.columns):
        values = probabilities[:, level]
        readable = data.scale == "probability" or (
            data.scale == "logit" and _UNREADABLE < np.median(values) < 1 - _UNREADABLE
        )
        if not readable:
            reach = np.abs(given[np.isfinite(given)]).max(initial=0.0) + 1
            values = np.clip(given[:, level], -reach, reach)
        name = schema.score_name(column, probability=readable)
        yield _Score(concept.name, schema.names[column], name, values, readable)


def _separation(values: Floats, labels: Ints) -> Floats:
    """The share of each column's variance that lies between the classes."""
    centred = values - values.mean(axis=0)
    between = sum(
        centred[labels == c].sum(axis=0) ** 2 / (labels == c).sum() for c in set(labels.tolist())
    )
    return np.asarray(between / (np.square(centred).sum(axis=0) + 1e-300))


def _best_threshold(score: _Score, labels: Ints) -> tuple[float, float]:
    """The information gain, in nats times rows, and the threshold."""
    quantiles = np.quantile(score.values, _QUANTILES)
    spread = float(quantiles[-1] - quantiles[0])
    # Hard scores have no quantile between their two values.
    middle = float(score.values.min() + score.values.max()) / 2
    candidates = quantiles.tolist() if len(np.unique(quantiles)) > 2 else [middle]
    thresholds = np.unique([_rounded(value, spread, score.is_probability) for value in candidates])
    n_classes = int(labels.max()) + 1
    cells = np.searchsorted(thresholds, score.values) * n_classes + labels
    counts = np.bincount(cells, minlength=(len(thresholds) + 1) * n_classes)
    cumulative = counts.reshape(-1, n_classes).cumsum(axis=0)
    below, everything = cumulative[:-1], cumulative[-1:]
    gains = _doubt(everything) - _doubt(below) - _doubt(everything - below)
    best = int(np.argmax(gains))
    return round(float(gains[best]), 6), float(thresholds[best])


def _doubt(counts: Ints) -> Floats:
    return np.asarray(entr(counts).sum(axis=1) - entr(counts.sum(axis=1)))


def _rounded(value: float, spread: float, is_probability: bool) -> float:
    """To two digits of the scores' spread, or of a probability's distance from 0 or 1."""
    sizes = [spread, min(value, 1 - value) if is_probability else 0.0]
    size = min((size for size in sizes if size > 0), default=abs(value) or 1.0)
    return round(value, 1 - int(np.floor(np.log10(size))))


def _histogram(score: _Score, threshold: float, labels: Ints) -> Json:
    """Over the central 99 % of the rows, with the rest in the end bins.

    Bins are even in logits: even in probability, nearly every row would be in the outer two.
    """
    ends = np.quantile(score.values, [0.005, 0.995])
    ends = np.array([min(ends[0], threshold), max(ends[1], threshold)])
    if score.is_probability:
        edges = expit(np.linspace(*logit(np.clip(ends, 1e-9, 1 - 1e-9)), _HISTOGRAM_BINS + 1))
    else:
        edges = np.linspace(*ends, _HISTOGRAM_BINS + 1)
    values = np.clip(score.values, edges[0], edges[-1])
    counts = np.bincount(labels)
    commonest = [c for c in np.argsort(-counts, kind="stable")[:_HISTOGRAM_CLASSES] if counts[c]]
    return {
        "edges": edges.tolist(),
        "classes": [int(label) for label in commonest],
        "counts": [np.histogram(values[labels == c], edges)[0].tolist() for c in commonest],
    }
