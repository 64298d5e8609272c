"""The rows that an audit studies, in the form that its statistics read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conceptleak.data.annotated import owner_of
from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.conditioning import Conditions, conditions_of
from conceptleak.data.cutoffs import undisguised
from conceptleak.data.scales import Scale, binarize, to_logits
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.stats.folds import pick_units
from conceptleak.stats.metrics import mid_ranks
from conceptleak.stats.strata import Strata

# Grades and measurements get the spread of a fair coin, so that one ridge suits all conditions.
_SPREAD = 0.5
# Validity: a bend in a measurement that the curves cannot follow, and that both a score and the
# label do, can pass for a leak.
_MOST_CURVES = 8
_UNITS_PER_CURVE = 20
# Power only: extra carriers wider than this in all are cut to their principal components.
_MOST_EXTRA_CELLS = 40_000_000
_MOST_EXTRA_COLUMNS = 2048


@dataclass(frozen=True, eq=False)
class Sample:
    """Neither the order of the columns nor the spelling of names and labels shows in a sample.

    Attributes:
        values: float32 (columns, rows): the logits, then the columns of the extra carriers.
        carriers: for each column, the index of its concept; extra carriers follow the concepts.
        concepts: (rows, conditions), all that is held fixed, as terms to regress on. Column j is
            score j's own truth. After the scores' come indicators of grades, unknown cells and
            discrete `given`; the measurements in `given`; and curves of every measurement. It is
            uint8 if it can be.
        labels: class indices, from 0 and without gaps.
        units: one row of each group.
        n_scores: how many of the first `values` are scores.
        n_curves: how many of the last conditions are curves.
        has_measurements: whether some condition is continuous, so that no test can be exact (Shah
            and Peters, "The Hardness of Conditional Independence Testing", 2020).
        known: (rows, carriers), false where one is hidden because its truth is unknown.
    """

    values: Floats
    carriers: Ints
    concepts: Array
    labels: Ints
    n_classes: int
    groups: Strata
    units: Ints
    n_scores: int
    n_curves: int = 0
    has_measurements: bool = False
    known: Bools | None = None

    @classmethod
    def of(cls, data: ConceptData, truth: Array, codes: Ints, rng: np.random.Generator) -> Sample:
        """The problem I(codes; scores and extra | truth and given). `truth` may be of any kind."""
        conditions = conditions_of(data, truth)
        order = _column_order(conditions.scores, conditions.paired)
        scores, scale = undisguised(conditions.scores, data.scale, data.cutoff_rule)
        logits = to_logits(_unsaturated(scores, scale), scale, data.schema)
        values = [_rescaled(logits.T[order], keep_logits=True)]
        carriers = [data.schema.concept_of_column[order]]
        width = _extra_width([extra.shape[1] for extra in data.extra.values()], len(data))
        for carrier, extra in enumerate(conditions.extra.values(), start=len(data.schema.concepts)):
            values.append(_principal_components(_rescaled(extra.T), width))
            carriers.append(np.full(len(values[-1]), carrier))
        classes = Strata.from_keys(codes)
        groups = Strata.from_keys(
            np.arange(len(data)) if data.groups is None else encode(data.groups)[1]
        )
        terms, n_curves = _terms(conditions, order, data.schema, len(groups))
        return cls(
            values=np.vstack(values),
            carriers=np.concatenate(carriers),
            concepts=terms,
            labels=classes.ids,
            n_classes=len(classes),
            groups=groups,
            units=pick_units(groups.ids, rng),
            n_scores=len(order),
            n_curves=n_curves,
            has_measurements=conditions.measurements.shape[1] > 0,
            known=None if conditions.known is None else _known_carriers(data, conditions.known),
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def curves(self) -> Bools:
        """Which conditions are curves. They only bend another, and need no products."""
        return np.arange(self.concepts.shape[1])[::-1] < self.n_curves

    @property
    def n_carriers(self) -> int:
        return int(self.carriers.max()) + 1

    @property
    def is_grouped(self) -> bool:
        return len(self.units) < len(self)

    @property
    def log_shares(self) -> Floats:
        """The (classes, rows) logits of a model that knows only how common each class is."""
        shares = np.bincount(self.labels).astype(np.float32) / len(self)
        return np.repeat(np.log(shares)[:, None], len(self), axis=1)

    @cached_property
    def strata(self) -> Strata:
        """The rows that are equal in every condition."""
        terms = self.concepts
        if terms.dtype.kind != "f":
            return Strata.of(terms)
        return Strata.from_keys(terms.view(f"V{terms.shape[1] * terms.itemsize}")[:, 0])

    @cached_property
    def within_degrees(self) -> int:
        """Within-stratum degrees of freedom: units less strata."""
        return self.strata.take(self.units).within_degrees

    @cached_property
    def is_exact(self) -> bool:
        """Whether true concept vectors repeat often enough for shuffling within them to tell."""
        return not (self.has_measurements or self.strata.take(self.units).is_sparse)

    def take(self, rows: Ints) -> Sample:
        """Some rows, with the classes numbered as they are. A group keeps its unit if it can."""
        groups = self.groups.take(rows)
        by_rank = np.argsort(~np.isin(rows, self.units), kind="stable")
        return replace(
            self,
            values=self.values.take(rows, axis=1),
            concepts=self.concepts[rows],
            labels=self.labels[rows],
            known=None if self.known is None else self.known[rows],
            groups=groups,
            units=np.sort(by_rank[np.unique(groups.ids[by_rank], return_index=True)[1]]),
        )

    def only_units(self) -> Sample:
        return self.take(self.units) if self.is_grouped else self

    def thresholded(self, data: ConceptData, truth: Array) -> Sample:
        """The same rows as a hard model sees them: zeros and ones, and no extra carrier."""
        conditions = conditions_of(data, truth)
        order = _column_order(conditions.scores, conditions.paired)
        hard = binarize(conditions.scores, data.scale, data.schema).T[order]
        values = np.ascontiguousarray(hard, dtype=np.float32)
        return replace(self, values=values, carriers=self.carriers[: self.n_scores])


def _known_carriers(data: ConceptData, known: Bools) -> Bools:
    """An extra carrier is hidden with its concept, or with any concept if it belongs to none."""
    by_concept = [known[:, concept.columns[0]] for concept in data.schema.concepts]
    owners = [owner_of(name, data.schema) for name in data.extra]
    by_extra = [known.all(axis=1) if owner is None else known[:, owner] for owner in owners]
    return np.column_stack([*by_concept, *by_extra])


def _column_order(scores: Array, truth: Array) -> Ints:
    """An order that depends only on what the columns hold."""
    positions = np.arange(min(len(truth), 4096))
    head, states = scores[: len(positions)], truth > 0
    rises = positions[1:] @ (head[1:] > head[:-1])
    return np.lexsort((rises, positions @ states[: len(positions)], states.sum(axis=0)))


def _terms(
    conditions: Conditions, order: Ints, schema: ConceptSchema, n_units: int
) -> tuple[Array, int]:
    """`Sample.concepts`, and how many of its last columns are curves."""
    paired, indicators = conditions.paired[:, order], conditions.indicators
    indicators = indicators[:, _column_order(indicators, indicators)]
    if paired.dtype.kind != "f" and not conditions.given.size:
        return np.ascontiguousarray(np.hstack([paired, indicators])), 0
    paired = paired.astype(np.float32)
    paired[:, np.isin(order, schema.columns_of_kind("ordinal", "continuous"))] *= _SPREAD
    given = _SPREAD * conditions.given
    measured = np.hstack([paired[:, np.isin(order, schema.columns_of_kind("continuous"))], given])
    curves = _curves(measured, n_units)
    terms = np.hstack([paired, indicators, given, curves])
    # Adding 0 turns -0.0 into 0.0, so that equal rows have equal bytes.
    return np.ascontiguousarray(terms + 0.0, dtype=np.float32), curves.shape[1]


def _curves(measured: Floats, n_units: int) -> Floats:
    """Smooth functions of each (rows, columns) measurement: its square, and a cosine series.

    The series is cos(πku) ÷ √k for k = 1, 2…, on the ranks u in (0, 1). No skew or outlier bends
    ranks, and under one ridge the falling scale prefers the smoother functions.
    """
    n_rows, n_measured = measured.shape
    count = min(_MOST_CURVES, n_units // (_UNITS_PER_CURVE * max(1, n_measured)))
    curves: list[Array] = [np.empty((n_rows, 0))]
    for values in measured.T if count else ():
        square = np.square(values.astype(np.float64))
        curves.append(_SPREAD * square[:, None] / max(2 * square.std(), 1e-6))
        frequencies = np.arange(1, count)
        waves = np.cos(np.pi * np.outer(mid_ranks(values) / n_rows, frequencies))
        curves.append(_SPREAD * waves / np.sqrt(frequencies))
    return np.hstack(curves)


def without_infinities(scores: Floats) -> Floats:
    """Infinite scores moved to just past the finite ones."""
    finite = np.isfinite(scores)
    if finite.all():
        return scores
    reach = np.abs(scores[finite]).max(initial=0.0) + 1.0
    return np.asarray(np.clip(scores, -reach, reach))


def _unsaturated(scores: Floats, scale: Scale) -> Floats:
    """Saturated scores moved to just past the others, where they are not wild outliers."""
    if scale != "probability":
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
