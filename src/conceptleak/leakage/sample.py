"""The rows that an audit studies, in the form that its statistics read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.scales import harden, to_logits
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.stats.folds import pick_units
from conceptleak.stats.strata import AMPLE_SPARE_SHARE as AMPLE_SPARE_SHARE
from conceptleak.stats.strata import Strata

# Power only: extra carriers wider than this in all are cut to their principal components.
_MOST_EXTRA_CELLS = 40_000_000
_MOST_EXTRA_COLUMNS = 2048


@dataclass(frozen=True, eq=False)
class Sample:
    """Neither the order of the columns nor the spelling of names and labels shows in a sample.

    Attributes:
        values: float32 (columns, rows): the logits, then the columns of the extra carriers.
        carriers: for each column, the index of its concept; extra carriers follow the concepts.
        concepts: the true values, (rows, columns of logits).
        labels: class indices, from 0 and without gaps.
        units: one row of each group.
    """

    values: Floats
    carriers: Ints
    concepts: Array
    labels: Ints
    n_classes: int
    groups: Strata
    units: Ints

    @classmethod
    def of(cls, data: ConceptData, truth: Array, codes: Ints, rng: np.random.Generator) -> Sample:
        order = _column_order(data, truth)
        logits = to_logits(_unsaturated(data), data.scale, data.schema)
        values = [_rescaled(logits.T[order], keep_logits=True)]
        carriers = [data.schema.concept_of_column[order]]
        width = _extra_width([extra.shape[1] for extra in data.extra.values()], len(data))
        for carrier, extra in enumerate(data.extra.values(), start=len(data.schema.concepts)):
            values.append(_principal_components(_rescaled(extra.T), width))
            carriers.append(np.full(len(values[-1]), carrier))
        classes = Strata.from_keys(codes)
        groups = Strata.from_keys(
            np.arange(len(data)) if data.groups is None else encode(data.groups)[1]
        )
        return cls(
            values=np.vstack(values),
            carriers=np.concatenate(carriers),
            concepts=np.ascontiguousarray(truth[:, order]),
            labels=classes.ids,
            n_classes=len(classes),
            groups=groups,
            units=pick_units(groups.ids, rng),
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_scores(self) -> int:
        return int(self.concepts.shape[1])

    @property
    def n_carriers(self) -> int:
        return int(self.carriers.max()) + 1

    @property
    def is_grouped(self) -> bool:
        return len(self.units) < len(self)

    @cached_property
    def strata(self) -> Strata:
        return Strata.of(self.concepts)

    @cached_property
    def spare_units(self) -> int:
        """Units less strata: how many comparisons of like with like the rows allow."""
        return self.strata.take(self.units).n_spare

    @cached_property
    def is_exact(self) -> bool:
        """Whether true concept vectors repeat often enough for shuffling within them to tell."""
        return not self.strata.take(self.units).is_sparse

    def only_units(self) -> Sample:
        if not self.is_grouped:
            return self
        rows = np.arange(len(self.units))
        return replace(
            self,
            values=self.values.take(self.units, axis=1),
            concepts=self.concepts[self.units],
            labels=self.labels[self.units],
            groups=Strata(rows),
            units=rows,
        )

    def thresholded(self, data: ConceptData, truth: Array) -> Sample:
        """The same rows as a hard model sees them: zeros and ones, and no extra carrier."""
        hard = harden(data.scores, data.scale, data.schema).T[_column_order(data, truth)]
        values = np.ascontiguousarray(hard, dtype=np.float32)
        return replace(self, values=values, carriers=self.carriers[: self.n_scores])


def _column_order(data: ConceptData, truth: Array) -> Ints:
    """An order that depends only on what the columns hold."""
    positions = np.arange(min(len(truth), 4096))
    head = data.scores[: len(positions)]
    rises = positions[1:] @ (head[1:] > head[:-1])
    return np.lexsort((rises, positions @ truth[: len(positions)], truth.sum(axis=0)))


def without_infinities(scores: Floats) -> Floats:
    """Infinite scores moved to just past the finite ones."""
    finite = np.isfinite(scores)
    if finite.all():
        return scores
    reach = np.abs(scores[finite]).max(initial=0.0) + 1.0
    return np.asarray(np.clip(scores, -reach, reach))


def _unsaturated(data: ConceptData) -> Floats:
    """Saturated scores moved to just past the others, where they are not wild outliers."""
    scores = data.scores
    if data.scale != "probability":
        return without_infinities(scores)
    low = float(scores.min(initial=0.01, where=scores > 0))
    high = float(scores.max(initial=0.99, where=scores < 1))
    return np.clip(scores.astype(np.float64), low / 2, (1 + high) / 2)


def _rescaled(values: Floats, *, keep_logits: bool = False) -> Floats:
    """Float32 (columns, rows), safe to square and to regress: of moderate size, with no wild value.

    Values more than one spread outside the trimmed range are squashed by arcsinh twice, which keeps
    their order, so the constants here cost only power. With `keep_logits`, columns that could
    be logits keep their zero and their scale.
    """
    rescaled = np.empty(values.shape, dtype=np.float32)
    n_rows = values.shape[1]
    trimmed = min(2 + n_rows // 500, (n_rows - 1) // 2)
    for column, given in zip(rescaled, values, strict=True):
        raw = np.clip(given.astype(np.float64), -1e300, 1e300)
        low, high = np.sort(raw)[[trimmed, -1 - trimmed]]
        spread = (high - low) or np.ptp(raw) or 1.0
        inner = np.clip(raw, low - spread, high + spread)
        squashed = inner + spread * np.arcsinh(np.arcsinh((raw - inner) / spread))
        is_moderate = keep_logits and 0.1 < spread < 1e3 and abs(low) < 1e3
        column[:] = squashed if is_moderate else (squashed - low) / spread - 0.5
    return rescaled


def _extra_width(widths: list[int], n_rows: int) -> int:
    """The most columns that one extra carrier may keep."""
    budget = min(_MOST_EXTRA_COLUMNS, max(64, _MOST_EXTRA_CELLS // n_rows))
    width = min(max(widths, default=1), budget)
    while width > 1 and np.minimum(widths, width).sum() > budget:
        width -= 1
    return width


def _principal_components(values: Floats, width: int) -> Floats:
    """At most `width` columns, by the smaller of the covariance and the Gram matrix."""
    if len(values) <= width:
        return values
    centred = values - values.mean(axis=1, keepdims=True)
    if len(centred) > centred.shape[1]:
        eigenvalues, components = np.linalg.eigh(centred.T @ centred)
        return np.asarray((components * np.sqrt(np.maximum(eigenvalues, 0))).T[::-1][:width])
    return np.asarray(np.linalg.eigh(centred @ centred.T)[1].T[::-1][:width] @ centred)
