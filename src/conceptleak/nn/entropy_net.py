"""Entropy-Net and its logic formulas.

From "Entropy-Based Logic Explanations of Neural Networks" (Barbiero et al., 2022).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from conceptleak.data.errors import InputError
from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.nn.formulas import Conjunction, Formula, Literal, holds, simplify, two_sided_f1
from conceptleak.nn.schedule import check_amount, check_count
from conceptleak.nn.seeding import seeded

_LEAST_EVIDENCE = 2


class EntropyNet(nn.Module):
    """A label head in which each class gates the concepts, and is pushed to use few.

    Args:
        hidden: Units per class. Further widths add layers that the classes share.
        temperature: τ. A small one selects few concepts; a large one opens every gate.
        entropy_weight: The weight in the loss of the gates' entropies, summed over classes.
        max_conjunctions: The most that a class's formula may join.

    Example:
        >>> import conceptleak as cl
        >>> cl.nn.EntropyNet(n_inputs=6, n_classes=2).gates().shape
        torch.Size([2, 6])
    """

    def __init__(
        self,
        n_inputs: int,
        n_classes: int,
        *,
        hidden: int | Sequence[int] = 10,
        temperature: float = 0.7,
        entropy_weight: float = 1e-4,
        max_conjunctions: int = 10,
        seed: int = 0,
    ) -> None:
        super().__init__()
        widths = list(hidden) if isinstance(hidden, Sequence) else [hidden]
        for width in widths or [0]:
            check_count("hidden", width, 1)
        check_count("max_conjunctions", max_conjunctions, 1)
        check_amount("entropy_weight", entropy_weight)
        if not temperature > 0:
            raise InputError(f"temperature is {temperature!r}. Give a number above 0.")
        self.temperature, self.entropy_weight = temperature, entropy_weight
        self.max_conjunctions = max_conjunctions
        reach = 1 / math.sqrt(widths[0] * n_inputs)
        with seeded(seed):
            self.weight = nn.Parameter(torch.empty(n_classes, widths[0], n_inputs))
            self.bias = nn.Parameter(torch.empty(n_classes, widths[0]))
            nn.init.uniform_(self.weight, -reach, reach)
            nn.init.uniform_(self.bias, -reach, reach)
            self.output: nn.Module = nn.Linear(widths[-1], 1)
            for before, after in reversed(list(pairwise(widths))):
                self.output = nn.Sequential(nn.Linear(before, after), nn.LeakyReLU(), self.output)

    def _relevance(self) -> Tensor:
        return self.weight.abs().sum(dim=1) / self.temperature

    def gates(self) -> Tensor:
        """(classes, concepts), from 0 to 1. A class selects the concepts above one half."""
        relevance = self._relevance()
        return (relevance - relevance.amax(dim=1, keepdim=True)).exp()

    def entropy(self) -> Tensor:
        log_shares = self._relevance().log_softmax(dim=1)
        return -(log_shares.exp() * log_shares).sum()

    def forward(self, concepts: Tensor) -> Tensor:
        gated = self.weight * self.gates()[:, None]
        hidden = functional.linear(concepts, gated.flatten(0, 1), self.bias.flatten())
        logits: Tensor = self.output(functional.leaky_relu(hidden).unflatten(1, self.bias.shape))
        return logits[:, :, 0]

    def formulas(
        self, train: tuple[Floats, Ints], predicted: Ints, validation: tuple[Floats, Ints]
    ) -> list[Formula]:
        """One formula per class, read off the training rows on which the network is right.

        `train` and `validation` are the head's inputs and the true class indices; `predicted`
        is the network's arg-max on `train`. A class that has too little evidence gets none.
        """
        values, codes = train
        held_out = np.asfortranarray(validation[0])
        formulas: list[Formula] = []
        for code, gates in enumerate(self.gates().detach().cpu().numpy()):
            right = (predicted == code) == (codes == code)
            wanted = codes[right] == code
            if min(wanted.sum(), (~wanted).sum()) < _LEAST_EVIDENCE:
                formulas.append(())
                continue
            evidence = np.asfortranarray(values[right])
            least_relevant_first = [int(j) for j in np.argsort(gates) if gates[j] > 0.5]
            candidates = _conjunctions(evidence[wanted], least_relevant_first)
            is_class = validation[1] == code
            candidates.sort(key=lambda term: -two_sided_f1(holds(term, held_out), is_class))
            best = candidates[: self.max_conjunctions]
            shortened = [_shorten(term, evidence, wanted) for term in best]
            formula = simplify(_best_prefix(shortened, held_out, is_class))
            formulas.append(formula if all(formula) else ())
        return formulas


def _conjunctions(positives: Floats, columns: list[int]) -> list[list[Literal]]:
    patterns = np.unique(positives[:, columns] > 0.5, axis=0).tolist()
    return [list(map(Literal, columns, pattern)) for pattern in patterns]


def _shorten(literals: list[Literal], evidence: Floats, wanted: Bools) -> Conjunction:
    """Drop each literal in turn, unless the conjunction would then detect its class worse."""
    kept = literals
    score = two_sided_f1(holds(kept, evidence), wanted)
    for literal in literals:
        rest = [other for other in kept if other != literal]
        if rest and (without := two_sided_f1(holds(rest, evidence), wanted)) >= score:
            kept, score = rest, without
    return frozenset(kept)


def _best_prefix(terms: list[Conjunction], values: Floats, wanted: Bools) -> Formula:
    fired = np.logical_or.accumulate([holds(term, values) for term in terms])
    return tuple(terms[: int(np.argmax([two_sided_f1(prefix, wanted) for prefix in fired])) + 1])
