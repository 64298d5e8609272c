"""The rows, strata, groups, folds and baseline that every measure of one target shares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from conceptleak.data.annotated import Annotated, annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.conditioning import conditions_of
from conceptleak.data.disputes import disputed_cells
from conceptleak.data.rows import at_most, group_codes, subset
from conceptleak.data.scales import binarize
from conceptleak.data.targets import Target
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.leakage.estimate import Estimate, Fit, fit_estimate
from conceptleak.leakage.sample import Sample
from conceptleak.stats.folds import pick_units
from conceptleak.stats.strata import Strata

DEFAULT_MAX_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Fitted:
    """The baseline's held-out logits, what probes add, and the functions of the true concepts."""

    offset: Floats
    estimate: Estimate
    basis: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """Whatever is costly is made on first use, once.

    Attributes:
        known: the part of the target's data that has truth; all of it if none has.
        data: the rows of `known` that count, and `kept` their positions in it.
        disputed: the (rows, columns) cells of `data` that score or annotators dispute.
        probes: the user's classifiers, beside the audit's own.
    """

    target: Target
    known: Annotated
    data: ConceptData
    kept: Ints
    disputed: Bools
    seed: int = 0
    n_jobs: int | None = -1
    probes: tuple[Any, ...] = ()

    @classmethod
    def of(
        cls,
        target: Target,
        seed: int = 0,
        max_rows: int | None = DEFAULT_MAX_ROWS,
        n_jobs: int | None = -1,
        probes: tuple[Any, ...] = (),
    ) -> Design:
        known = annotated(target.data)
        every = np.arange(len(known.data))
        kept = at_most(max_rows or len(every), every, np.random.default_rng(seed))
        data = subset(known.data, kept)
        return cls(target, known, data, kept, disputed_cells(data), seed, n_jobs, probes)

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that no figure depends on which others were asked for."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def take(self, kept: Ints) -> Design:
        """The rows at these rising positions."""
        if len(kept) == len(self.rows):
            return self
        return replace(
            self, data=self.data.take(kept), kept=self.kept[kept], disputed=self.disputed[kept]
        )

    def under(self, truth: Array) -> Design:
        """The same rows with other true values, none of them disputed."""
        data = replace(self.data, concepts=truth)
        return replace(self, data=data, disputed=np.zeros_like(self.disputed))

    @cached_property
    def rows(self) -> Ints:
        """The positions of `data` among all the target's rows."""
        return self.known.rows[self.kept]

    @cached_property
    def whole(self) -> ConceptData:
        """The same rows with every score, as a head reads them."""
        return subset(self.target.data, self.rows)

    @cached_property
    def undisputed(self) -> Design:
        """The rows without a disputed cell. This very design, if that is all of them."""
        return self.take(np.flatnonzero(~self.disputed.any(axis=1)))

    @property
    def codes(self) -> Ints:
        """Each row's index among the target's classes."""
        return self.target.codes[self.rows]

    @cached_property
    def truth(self) -> Array:
        """Without true concepts, the thresholded scores stand in."""
        data = self.data
        return (
            binarize(data.scores, data.scale, data.schema)
            if data.concepts is None
            else data.concepts
        )

    @cached_property
    def groups(self) -> Ints:
        """Each row's group, numbered as among all the target's rows."""
        return group_codes(self.target.data)[self.rows]

    @cached_property
    def units(self) -> Ints:
        """Independent observations: one random row of each group. `sample` picks the same."""
        return pick_units(self.groups, self.rng("units"))

    @cached_property
    def strata(self) -> Strata:
        """The rows that are equal in all that is held fixed."""
        conditions = conditions_of(self.data, self.truth)
        strata = Strata.of(conditions.states)
        if not conditions.measurements.shape[1]:
            return strata
        keys = np.column_stack([strata.ids, conditions.measurements])
        return Strata.from_keys(np.unique(keys, axis=0, return_inverse=True)[1].ravel())

    @cached_property
    def sample(self) -> Sample:
        """The rows in the form that probes and tests read."""
        return Sample.of(self.data, self.truth, self.codes, self.rng("units"))

    @cached_property
    def fit(self) -> Fit:
        """The folds, the baseline and the probes."""
        return fit_estimate(self.sample, self.rng("fit"), self.n_jobs, probes=self.probes)

    @cached_property
    def fitted(self) -> Fitted:
        """The small part of `fit` that other measures than leakage read."""
        fit = self.fit
        return Fitted(fit.cross_fit.offset, fit.estimate, fit.features.regressors.basis)

    def forget_probes(self) -> None:
        """Keep `fitted` alone. Features and probes are most of a large audit's memory."""
        vars(self).update(fitted=self.fitted)
        vars(self).pop("fit", None)

    @property
    def concept_probabilities(self) -> Floats:
        """P(label | true concepts) from other folds: (the target's classes, rows)."""
        return self._by_class(self.fitted.offset)

    @property
    def probe_probabilities(self) -> Floats:
        """P(label | true concepts, scores), likewise."""
        return self._by_class(self.fitted.offset + self.fitted.estimate.logits)

    def _by_class(self, logits: Floats) -> Floats:
        present, first_rows = np.unique(self.codes, return_index=True)
        probabilities = np.zeros((len(self.target.classes), len(self.rows)), dtype=logits.dtype)
        probabilities[present] = softmax(logits, axis=0)[self.sample.labels[first_rows]]
        return probabilities
