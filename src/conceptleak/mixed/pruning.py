"""The most useful leaky splits within a budget of tree gain: a knapsack over the sub-trees."""

from __future__ import annotations

import heapq
import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.mixed.model import HARD, MixedTree

# The table has a cell for each split and each amount of worth. Whole rows are the unit of worth
# while they fit; weighted rows and larger forests are rounded to the finest unit that does.
_MOST_CELLS = 400_000_000
_FINEST_WEIGHTED_STEPS = 200_000


class Pruner:
    """Solves every budget at once. A split's worth is the weight of training rows it sets right."""

    def __init__(self, model: MixedTree) -> None:
        forest = model.forest
        self._model = model
        self._splits = np.flatnonzero(model.in_use & ~forest.is_leaf)
        self._costs = model.share_bits(forest)[self._splits]
        # Skipping a split skips all that lie below it.
        self._after = np.searchsorted(self._splits, forest.end[self._splits])
        right = model.weighted(forest.counts).max(axis=1)
        worth = np.maximum(forest.sum_of_children(right) - right, 0)[self._splits]
        self._worth = _in_steps(worth, whole=model.class_weights is None)
        self._least_cost, self._taken = self._solve()

    def _solve(self) -> tuple[Floats, list[Array]]:
        """The least cost of each exact worth, working back from the last split."""
        n_splits = len(self._splits)
        nothing = np.full(self._worth.sum() + 1, np.inf)
        nothing[0] = 0.0
        tables = {n_splits: nothing}
        readers = np.bincount(self._after, minlength=n_splits + 1) + 1
        taken = []
        for index in reversed(range(n_splits)):
            worth, after = int(self._worth[index]), int(self._after[index])
            taking = np.full(len(nothing), np.inf)
            taking[worth:] = tables[index + 1][: len(nothing) - worth] + self._costs[index]
            taken.append(np.packbits(taking < tables[after], bitorder="little"))
            tables[index] = np.minimum(taking, tables[after])
            for read in (index + 1, after):
                readers[read] -= 1
                if not readers[read]:
                    del tables[read]
        return tables[0], taken[::-1]

    def _choice(self, worth: int) -> Bools:
        chosen = np.zeros(len(self._splits), dtype=np.bool_)
        index = 0
        while index < len(chosen):
            if self._taken[index][worth >> 3] >> (worth & 7) & 1:
                chosen[index] = True
                worth -= int(self._worth[index])
                index += 1
            else:
                index = int(self._after[index])
        return chosen

    def _worths_on_frontier(self) -> Ints:
        cheapest_beyond = np.minimum.accumulate(self._least_cost[::-1])[::-1]
        return np.flatnonzero(self._least_cost < np.append(cheapest_beyond[1:], np.inf))

    def budgets(self, most: int) -> list[float]:
        """The budgets at which more rows come right, thinned to `most`; from 0 to all the gain."""
        worths = self._worths_on_frontier()
        if len(worths) >= most:
            marks = np.linspace(0, self._least_cost[worths[-1]], most - 1)
            worths = worths[np.searchsorted(self._least_cost[worths], marks, side="right") - 1]
        costs = {math.fsum(self._costs[self._choice(worth)]) for worth in set(worths.tolist())}
        return sorted({0.0, *costs, self._model.tree_gain})

    def shortest_budget(self, budget: float) -> float:
        """The number with the fewest digits, but at least two, that prunes as `budget` does."""
        wanted = self._kept(budget)
        for digits in range(2, 17):
            rounded = float(Context(digits, ROUND_CEILING).plus(Decimal(budget)))
            if np.array_equal(self._kept(rounded), wanted):
                return rounded
        return budget

    def prune(self, budget: float) -> MixedTree:
        keep = ~self._model.in_use
        keep[self._splits[self._kept(budget)]] = True
        return self._model.cut(keep) if budget else without_subtrees(self._model)

    def _kept(self, budget: float) -> Bools:
        if budget >= self._model.tree_gain:
            return np.ones(len(self._splits), dtype=np.bool_)
        # The table's sums are rounded: look slightly past the budget, and check with exact sums.
        for worth in np.flatnonzero(self._least_cost <= budget * (1 + 1e-9))[::-1].tolist():
            chosen = self._choice(worth)
            if math.fsum(self._costs[chosen]) <= budget:
                break
        self._spend_rest(chosen, budget)
        return chosen

    def _spend_rest(self, chosen: Bools, budget: float) -> None:
        """Add splits that move risk without changing a class, most informative first."""
        forest = self._model.forest
        offered: list[tuple[float, int]] = []

        def offer(start: int, stop: int) -> None:
            while start < stop:
                if not chosen[start]:
                    heapq.heappush(offered, (-forest.gain_bits[self._splits[start]], start))
                start = start + 1 if chosen[start] else int(self._after[start])

        offer(0, len(chosen))
        spent = math.fsum(self._costs[chosen])
        while offered:
            index = heapq.heappop(offered)[1]
            if spent + self._costs[index] < budget * (1 - 1e-9):
                chosen[index] = True
                spent += self._costs[index]
                offer(index + 1, int(self._after[index]))


def _in_steps(worth: Floats, *, whole: bool) -> Ints:
    total, room = float(worth.sum()), _MOST_CELLS // max(len(worth), 1)
    if not whole or total > room:
        worth = worth * min(room, _FINEST_WEIGHTED_STEPS) / max(total, 1e-9)
    return np.rint(worth).astype(np.intp)


def without_subtrees(model: MixedTree) -> MixedTree:
    """A budget of 0. It also takes the class that a path owes to the encoder's mistakes."""
    return replace(model.cut(~model.in_use), uses=np.where(model.is_recounted, HARD, model.uses))
