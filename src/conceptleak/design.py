"""The rows, strata, groups, folds and baseline that every measure of one target shares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from conceptleak.data.annotated import Annotated, annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells
from conceptleak.data.rows import at_most, subset
from conceptleak.data.scales import harden
from conceptleak.data.targets import Target
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.leakage.estimate import Fit, fit_estimate
from conceptleak.leakage.sample import Sample
from conceptleak.stats.blending import blend

DEFAULT_MAX_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Design:
    """Whatever is costly is made on first use, once.

    Attributes:
        known: the part of the target's data that has truth; all of it if none has.
        data: the rows of `known` that count.
        rows: their positions among all the target's rows.
    """

    target: Target
    known: Annotated
    data: ConceptData
    rows: Ints
    seed: int = 0
    n_jobs: int | None = -1

    @classmethod
    def of(
        cls,
        target: Target,
        seed: int = 0,
        max_rows: int | None = DEFAULT_MAX_ROWS,
        n_jobs: int | None = -1,
    ) -> Design:
        known = annotated(target.data)
        every = np.arange(len(known.data))
        kept = at_most(max_rows or len(every), every, np.random.default_rng(seed))
        return cls(target, known, subset(known.data, kept), known.rows[kept], seed, n_jobs)

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that no figure depends on which others were asked for."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def take(self, kept: Ints) -> Design:
        return replace(self, data=subset(self.data, kept), rows=self.rows[kept])

    @cached_property
    def disputed(self) -> Bools:
        """(rows, columns) of `data`."""
        return disputed_cells(self.data)

    @cached_property
    def undisputed(self) -> Design:
        """The rows without a disputed cell. This very design, if that is all of them."""
        kept = np.flatnonzero(~self.disputed.any(axis=1))
        return self if len(kept) == len(self.rows) else self.take(kept)

    @property
    def codes(self) -> Ints:
        """Each row's index among the target's classes."""
        return self.target.codes[self.rows]

    @cached_property
    def truth(self) -> Array:
        """Without true concepts, the thresholded scores stand in."""
        data = self.data
        return (
            harden(data.scores, data.scale, data.schema) if data.concepts is None else data.concepts
        )

    @cached_property
    def sample(self) -> Sample:
        """The strata, the groups, and whether a test within strata is exact."""
        return Sample.of(self.data, self.truth, self.codes, self.rng("sample"))

    @cached_property
    def fit(self) -> Fit:
        """The folds, the baseline and the probes."""
        return fit_estimate(self.sample, self.rng("fit"), self.n_jobs)

    @property
    def concept_probabilities(self) -> Floats:
        """P(label | true concepts) from other folds: (the target's classes, rows)."""
        return self._by_class(self.fit.cross_fit.offset)

    @property
    def probe_probabilities(self) -> Floats:
        """P(label | true concepts, scores), likewise."""
        estimate = self.fit.estimate
        members, offset = estimate.probes.members, self.fit.cross_fit.offset
        return self._by_class(blend(members, estimate.weights, offset))

    def _by_class(self, logits: Floats) -> Floats:
        present, first_rows = np.unique(self.codes, return_index=True)
        probabilities = np.zeros((len(self.target.classes), len(self.rows)), dtype=logits.dtype)
        probabilities[present] = softmax(logits, axis=0)[self.sample.labels[first_rows]]
        return probabilities
