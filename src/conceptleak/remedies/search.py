"""Turns a candidate into a rule on half of the rows, and tests the rule on the other half."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from conceptleak.data.derived import meets
from conceptleak.data.progress import track
from conceptleak.data.types import Bools, Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.tree import HardCondition
from conceptleak.remedies.cuts import FEWEST_PER_SIDE, Cut, best_levels, best_threshold
from conceptleak.sources.candidates import Candidate
from conceptleak.sources.ranking import Search
from conceptleak.sources.residuals import Residuals
from conceptleak.stats.fdr import q_values
from conceptleak.stats.influence import Estimate
from conceptleak.trees.hard import grow_hard_tree
from conceptleak.trees.leaf_size import coarse_leaf_size

# A condition stays only if the gain without it is under this share. Decides only a rule's length.
_WORTH_A_CONDITION = 0.8

Path = tuple[HardCondition, ...]


@dataclass(frozen=True, eq=False)
class Rule:
    """A cut of one candidate, where the true concepts meet `conditions`."""

    candidate: Candidate
    conditions: Path
    cut: Cut
    q_value: float = 1.0

    @property
    def worth(self) -> tuple[float, int]:
        """Of equal rules, the one with the shorter text is better."""
        length = sum(len(condition.text) for condition in self.conditions)
        return self.cut.gain * _WORTH_A_CONDITION ** len(self.conditions), -length


class RuleSearch:
    """On the halves of `search` as they are now, with whatever it has taken out of them."""

    def __init__(self, search: Search, leaf_size: int | None) -> None:
        self._search, self._choosing, self._testing = search, search.choosing, search.testing
        target, rows = search.design.target, search.choosing.rows
        assert target.data.concepts is not None
        self._schema, self._concepts = target.data.schema, target.data.concepts
        tree = grow_hard_tree(
            self._concepts[rows],
            target.codes[rows],
            len(target.classes),
            self._schema,
            min_samples_leaf=leaf_size or coarse_leaf_size(len(rows), len(target.classes)),
        )
        self._paths = [tuple(tree.conditions(path)) for path in range(tree.n_paths)]
        self._conditions = {one.text: one for path in self._paths for one in path}.values()

    def inside(self, conditions: Path, rows: Ints) -> Bools:
        levels = {condition.concept: condition.levels for condition in conditions}
        return meets(levels, self._schema, self._concepts[rows])

    def _best(self, candidates: Sequence[Candidate], paths: Sequence[Path]) -> Rule | None:
        half, rules = self._choosing, []
        for path in paths:
            inside = self.inside(path, half.rows)
            rows, residuals = half.rows[inside], half.labels.T[inside]
            for candidate in candidates:
                divide = best_threshold if candidate.levels is None else best_levels
                if (cut := divide(candidate.at(rows), residuals)) and cut.gain > 0:
                    rules.append(Rule(candidate, path, cut))
        return max(rules, key=lambda rule: rule.worth, default=None)

    def leading(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Those that best divide the labels of some path."""
        best = (self._best(candidates, [path]) for path in track(self._paths, "Searching paths"))
        return list(dict.fromkeys(rule.candidate for rule in best if rule))

    def rule(self, candidate: Candidate) -> Rule | None:
        """From its best path, add or drop one condition at a time while the rule gains by it."""
        best = self._best([candidate], [(), *self._paths])
        while best is not None:
            now = best.conditions
            asked = {condition.concept for condition in now}
            nearby = [now[:at] + now[at + 1 :] for at in range(len(now))]
            nearby += [(*now, one) for one in self._conditions if one.concept not in asked]
            other = self._best([candidate], nearby)
            if other is None or other.worth <= best.worth:
                break
            best = other
        return best

    def effect(self, rule: Rule, half: Residuals) -> Estimate:
        """The covariance of the rule and the labels, in the direction that was found."""
        passes = rule.cut.passes(rule.candidate.at(half.rows))
        holds = half.of_values((passes & self.inside(rule.conditions, half.rows))[None])
        return half.mean(rule.cut.shift @ half.labels * holds)

    def held_out(self, rule: Rule) -> Ints:
        """The rows of the second half that meet its conditions."""
        return self._testing.rows[self.inside(rule.conditions, self._testing.rows)]

    def p_value(self, rule: Rule) -> float:
        rows = self.held_out(rule)
        n_passing = int(rule.cut.passes(rule.candidate.at(rows)).sum())
        if min(n_passing, len(rows) - n_passing) < FEWEST_PER_SIDE:
            return 1.0
        if not self._search.keeps_its_size(partial(self.effect, rule)):
            return 1.0
        return self.effect(rule, self._testing).p_value(two_sided=False)

    def holding(self, candidates: Sequence[Candidate]) -> list[Rule]:
        """Each one's rule, where it holds at a false discovery rate of 5 %."""
        rules = list(filter(None, map(self.rule, track(candidates, "Finding rules"))))
        found = q_values(np.array([self.p_value(rule) for rule in rules])).tolist()
        tested = (replace(rule, q_value=q) for rule, q in zip(rules, found, strict=True))
        return [rule for rule in tested if rule.q_value <= LEVEL]
