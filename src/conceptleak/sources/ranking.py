"""Chooses candidates on one half of the rows, and tests them on the other.

With the one-hot label y, the predicted probabilities p and a candidate z all centred given the true
concepts, z explains Σₖ Cov(yₖ, z) Cov(pₖ, z) ÷ Var(z) of the leak Σₖ Cov(yₖ, pₖ). The tests are
generalised covariance measures (Shah and Peters, 2020), in a fixed sequence that ends at the first
failure. So the chance of any wrong name is at most the level of one test.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from conceptleak.data.progress import track
from conceptleak.data.rows import at_most
from conceptleak.data.types import Floats
from conceptleak.design import Design
from conceptleak.findings.audit import LEVEL
from conceptleak.sources.candidates import Candidate
from conceptleak.sources.residuals import Residuals
from conceptleak.sources.terms import Terms
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.influence import Estimate

# One-sided, and once each for sources and for dormant candidates. Decides validity.
_LEVEL = LEVEL / 2
# With fewer independent rows no test can be trusted. Decides validity.
FEWEST_UNITS = 60
# Cells that score and annotation both get wrong leave under this share of a finding on all rows.
_TRACE = 0.25
# What annotations miss of a concept has up to this many times the variance of what they catch:
# that is an annotator who is wrong in one cell in five. Both decide validity.
_MISSED_VARIANCE = 2.0
# These decide only power, and how long the lists grow.
_FEWEST_UNDISPUTED, _MOST_ROWS_TO_CHOOSE = 200, 8000
_SCREEN_LEVEL, _LEAST_SHARE, _MOST_NAMES = 0.1, 0.01, 10


@dataclass(frozen=True, eq=False)
class Link:
    """A candidate that passed its test. `share` is of the leak; a dormant one has none."""

    terms: Terms
    p_value: float
    share: Estimate | None = None


class Search:
    """One target's rows in two halves. What is found is taken out of both.

    The undisputed rows are searched, unless they are few: there a candidate that tells a true
    concept better than the annotator does cannot pass for a source.
    """

    def __init__(self, design: Design, candidates: Sequence[Candidate], *, by_probe: bool) -> None:
        self.design = design.undisputed
        if len(self.design.rows) < min(_FEWEST_UNDISPUTED, len(design.rows) / 2):
            self.design = design
        self.by_probe, self._has_disputes = by_probe, design.undisputed is not design
        self.is_mostly_disputed = self._has_disputes and self.design is design
        self.searched = Residuals.of(
            self.design, np.arange(len(self.design.rows)), by_probe=by_probe
        )
        self._annotated = None
        if self.design is not design:
            self._annotated = Residuals.of(design, np.arange(len(design.rows)), by_probe=by_probe)

        rng, groups = design.rng("sources"), self.design.sample.groups
        halves = assign_folds(self.design.codes, groups, 2, rng)
        if len(halves) > 2 * _MOST_ROWS_TO_CHOOSE:
            places = rng.random(len(groups))[groups.ids] * len(halves)
            halves = (places > _MOST_ROWS_TO_CHOOSE).astype(np.intp)
        first = at_most(_MOST_ROWS_TO_CHOOSE, np.flatnonzero(halves == 0), rng)
        self.choosing = Residuals.of(self.design, first, by_probe=by_probe)
        self.testing = Residuals.of(self.design, np.flatnonzero(halves), by_probe=by_probe)
        self._pool = [
            Terms.fit(one, self.choosing.rows) for one in track(candidates, "Reading candidates")
        ]
        self._leak = self.searched.leak
        self.is_leaking = self._leak.p_value(two_sided=True) <= LEVEL
        self._sign = -1.0 if self.is_leaking and self._leak.value < 0 else 1.0

    def sources(self) -> list[Link]:
        """Each explains most of what those before it leave."""
        leak, found = self.testing.leak, list[tuple[Terms, float, Estimate]]()
        while self.is_leaking and len(found) < _MOST_NAMES and (terms := self._best(True)):
            p_value = max(self._p_values(terms)[:2])
            part = self.testing.through(terms.at(self.testing.rows), self.testing.labels)
            if p_value > _LEVEL or part.value / self._leak.value < _LEAST_SHARE:
                break
            if self._exceeds_error(terms, "labels"):
                found.append((terms, p_value, part))
                self._take_out(terms)
            self._pool.remove(terms)
        # By chance the parts may exceed the whole.
        whole = max(self._sign * leak.value, self._sign * sum(part.value for *_, part in found))
        return [
            Link(terms, p_value, _ratio(part, replace(leak, value=self._sign * whole)))
            for terms, p_value, part in found
        ]

    def dormant(self) -> Iterator[Link]:
        """Call it after `sources`. A probe that finds no leak follows nothing but noise."""
        variance = self.searched.mean(self.searched.predictions**2).value
        for _ in range(_MOST_NAMES if self.is_leaking or not self.by_probe else 0):
            if (terms := self._best(False)) is None:
                return
            p_value = self._p_values(terms)[2]
            part = self.testing.through(terms.at(self.testing.rows), self.testing.predictions)
            if p_value > _LEVEL or part.value < _LEAST_SHARE * variance:
                return
            if not self._tells_the_label(terms) and self._exceeds_error(terms, "predictions"):
                yield Link(terms, p_value)
            self._take_out(terms)
            self._pool.remove(terms)

    def _tells_the_label(self, terms: Terms) -> bool:
        """On both halves, so that a source which narrowly failed its test is not called dormant."""
        first, second = (
            half.through(terms.at(half.rows), half.labels) for half in (self.choosing, self.testing)
        )
        both = Estimate(first.value + second.value, np.append(first.influence, second.influence))
        return both.p_value(two_sided=True) <= LEVEL

    def _take_out(self, terms: Terms) -> None:
        self.choosing = self.choosing.without(terms.at(self.choosing.rows))
        self.testing = self.testing.without(terms.at(self.testing.rows))

    def _best(self, with_label: bool) -> Terms | None:
        """What explains most of the leak, or of the predictions, among those with a sign of it."""
        half, best, most = self.choosing, None, 0.0
        sides = [half.labels, half.predictions] if with_label else [half.predictions]
        covariances = [(side @ side.T).astype(np.float64) / half.degrees for side in sides]
        by_chance = float(np.vdot(sides[0], sides[-1])) / half.degrees
        for terms in track(self._pool, "Ranking candidates"):
            basis = half.whitened(terms.at(half.rows))[0]
            slopes = [basis @ side.T for side in sides]
            explained = float(np.vdot(slopes[0], slopes[-1])) - len(basis) * by_chance
            explained *= self._sign if with_label else 1
            if explained > most and all(map(_shows_a_link, slopes, covariances)):
                best, most = terms, explained
        return best

    def _p_values(self, terms: Terms) -> list[float]:
        """That the label follows what the predictions followed in the first half; the reverse; and
        that the predictions follow what they themselves did."""
        first, second = self.choosing, self.testing
        basis, mixing = first.whitened(terms.at(first.rows))
        held = mixing @ second.of_values(terms.at(second.rows))
        pairs = [
            (second.labels, self._sign * first.predictions),
            (second.predictions, self._sign * first.labels),
            (second.predictions, first.predictions),
        ]
        return [
            second.mean(tested * ((taught @ basis.T) @ held)).p_value(two_sided=False)
            for tested, taught in pairs
        ]

    def _exceeds_error(self, terms: Terms, side: str) -> bool:
        """Whether it explains more than wrong annotations could lend it.

        They lend it no more than the share of its variance that lies in what they miss of the
        concepts, which is small if it hardly follows the annotations. Failing that, a real link
        keeps its size on the undisputed rows.
        """
        if not self._has_disputes:
            return True
        rows, values = self.searched, terms.at(self.searched.rows)
        found = rows.through(values, getattr(rows, side)).value
        basis, mixing = rows.whitened(values)
        followed = (rows.predictions @ basis.T) @ mixing @ values
        left = rows.mean(rows.of_values(followed) ** 2).value
        in_concepts = followed.var(axis=1, ddof=1).sum() / left - 1
        whole = rows.mean(getattr(rows, side) * rows.predictions).value
        if found / whole > _MISSED_VARIANCE * in_concepts:
            return True
        return not self.is_mostly_disputed and self.keeps_its_size(
            lambda part: part.through(terms.at(part.rows), getattr(part, side))
        )

    def keeps_its_size(self, effect: Callable[[Residuals], Estimate]) -> bool:
        """Whether what is left of an effect on the undisputed rows is more than error leaves."""
        if self._annotated is None:
            return True
        annotated, undisputed = effect(self._annotated).value, effect(self.searched).value
        return annotated * undisputed > 0 and abs(undisputed) > _TRACE * abs(annotated)


def _shows_a_link(slopes: Floats, covariance: Floats) -> bool:
    """A rough chi-square test of (terms, classes) slopes, by Satterthwaite's approximation."""
    scale = np.square(covariance).sum() / np.trace(covariance)
    degrees = len(slopes) * np.trace(covariance) / scale
    return bool(chdtrc(degrees, np.square(slopes).sum() / scale) <= _SCREEN_LEVEL)


def _ratio(part: Estimate, whole: Estimate) -> Estimate:
    """By the delta method."""
    share = part.value / whole.value
    return Estimate(share, (part.influence - share * whole.influence) / whole.value)
