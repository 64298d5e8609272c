"""Random ways in which many correlated concepts lead to a label, each with its exact posterior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri, softmax

from conceptleak.data.types import Floats

_REFERENCE_ROWS = 2000

Function: TypeAlias = Callable[[Floats], Floats]
Draw: TypeAlias = Callable[[int, np.random.Generator], Floats]


@dataclass(frozen=True)
class LabelRule:
    """All arrays have a row for each case.

    Attributes:
        draw: gives so many rows of concepts, as zeros and ones.
        posterior: p(label | concepts).
        parts: the functions of the concepts that the rule is made of, for scores to follow.
    """

    draw: Draw
    posterior: Function
    parts: Function


def make_rule(name: str, n_concepts: int, n_classes: int, noise: float, seed: int) -> LabelRule:
    """`noise`, from 0 to 1, is how open the concepts leave the label. It changes nothing else."""
    rng = np.random.default_rng(seed)
    if name in ("prototypes", "subtypes"):
        return _mixture(n_concepts, n_classes, 1 if name == "prototypes" else 3, noise, rng)
    draw = _correlated_concepts(n_concepts, rng)
    reference = draw(_REFERENCE_ROWS, rng)
    if name in _GRADED_RULES:
        parts = _GRADED_RULES[name](reference, rng)
        logits = _standardised(_random_layer(parts, reference, n_classes, rng), reference)
        return LabelRule(draw, lambda c: softmax(logits(c) * (1 - noise) / noise, axis=1), parts)

    parts = _SHARP_RULES[name](reference, n_classes, rng)
    # Each pattern of parts leads to one class, and a share `noise` of labels is drawn anew.
    powers = 2 ** np.arange(parts(reference).shape[1])
    patterns, counts = np.unique(parts(reference) @ powers, return_counts=True)
    classes = np.empty(len(patterns), dtype=np.intp)
    classes[np.argsort(-counts)] = np.arange(len(patterns)) % n_classes
    table = (1 - noise) * np.eye(n_classes)[classes] + noise / n_classes

    def posterior(concepts: Floats) -> Floats:
        return np.asarray(table[np.searchsorted(patterns[:-1], parts(concepts) @ powers)])

    return LabelRule(draw, posterior, parts)


def _correlated_concepts(n_concepts: int, rng: np.random.Generator) -> Draw:
    """Thresholded normals that share a few factors."""
    loadings = rng.normal(size=(rng.integers(2, 9), n_concepts))
    shared = rng.uniform(0.1, 0.5)
    loadings *= np.sqrt(shared) / np.linalg.norm(loadings, axis=0)
    cuts = ndtri(rng.uniform(0.2, 0.6, n_concepts))

    def draw(n_rows: int, rng: np.random.Generator) -> Floats:
        latent = rng.normal(size=(n_rows, len(loadings))) @ loadings
        latent += np.sqrt(1 - shared) * rng.normal(size=latent.shape)
        return np.asarray(latent < cuts, dtype=np.float64)

    return draw


def _mixture(
    n_concepts: int, n_classes: int, per_class: int, noise: float, rng: np.random.Generator
) -> LabelRule:
    """Each class has prototypes, whose concepts are flipped at random."""
    prototypes = (rng.random((n_classes * per_class, n_concepts)) < 0.35).astype(np.float64)
    # More concepts take more flips to leave the label as open.
    flip = 0.5 - min(0.42, (1 - noise) * np.sqrt(2 + np.log(len(prototypes))) / n_concepts**0.5)

    def draw(n_rows: int, rng: np.random.Generator) -> Floats:
        chosen = prototypes[rng.integers(len(prototypes), size=n_rows)]
        return np.asarray(np.abs(chosen - (rng.random(chosen.shape) < flip)))

    def parts(concepts: Floats) -> Floats:
        matches = (2 * concepts - 1) @ prototypes.T
        return np.asarray(softmax(np.log((1 - flip) / flip) * matches, axis=1))

    return LabelRule(draw, lambda c: parts(c).reshape(len(c), n_classes, -1).sum(axis=2), parts)


def _standardised(function: Function, reference: Floats) -> Function:
    values = function(reference)
    mean, spread = values.mean(axis=0), values.std(axis=0) + 1e-9
    return lambda concepts: (function(concepts) - mean) / spread


def _random_layer(
    inputs: Function, reference: Floats, width: int, rng: np.random.Generator, density: float = 1.0
) -> Function:
    weights = rng.normal(size=(inputs(reference).shape[1], width))
    weights *= rng.random(weights.shape) < density
    return _standardised(lambda concepts: inputs(concepts) @ weights, reference)


def _network(reference: Floats, rng: np.random.Generator) -> Function:
    width = int(rng.integers(3, 11))
    hidden = _random_layer(np.asarray, reference, width, rng, rng.uniform(0.2, 1.0))
    slope, biases = rng.uniform(1.5, 3.0), rng.normal(0.0, 0.5, width)
    return lambda concepts: np.tanh(slope * (hidden(concepts) + biases))


def _deep_network(reference: Floats, rng: np.random.Generator) -> Function:
    first = _random_layer(np.asarray, reference, 12, rng, rng.uniform(0.15, 0.6))
    second = _random_layer(lambda concepts: np.maximum(first(concepts), 0), reference, 6, rng)
    return lambda concepts: np.maximum(second(concepts), 0)


def _exemplars(reference: Floats, rng: np.random.Generator) -> Function:
    """Likeness to a few remembered cases, on the concepts that are attended to."""
    n_concepts = reference.shape[1]
    attended = rng.permutation(n_concepts) < rng.integers(10, 21)
    cases = (2 * reference[: rng.integers(6, 20)] - 1) * attended
    return lambda concepts: softmax((2 * concepts - 1) @ cases.T / 2, axis=1)


def _n_bits(n_classes: int) -> int:
    return int(np.ceil(np.log2(n_classes)))


def _at_least(reference: Floats, weights: Floats, share: float) -> Function:
    """Whether weighted sums of the concepts reach what about `share` of the rows reach."""
    sums = reference @ weights
    cuts = np.minimum(np.quantile(sums, 1 - share, axis=0), sums.max(axis=0) - 0.5)
    return lambda concepts: (concepts @ weights > cuts).astype(np.float64)


def _items(n_concepts: int, n_lists: int, sizes: range, rng: np.random.Generator) -> Floats:
    """(concepts, lists): 1 where a concept is on a list."""
    lists = [rng.permutation(n_concepts) < rng.choice(sizes) for _ in range(n_lists)]
    return np.array(lists, dtype=np.float64).T


def _checklist(reference: Floats, n_classes: int, rng: np.random.Generator) -> Function:
    """Each part needs enough items of two lists, or nearly all of a third."""
    first, second, third = (
        _at_least(
            reference, _items(reference.shape[1], _n_bits(n_classes), range(4, 8), rng), share
        )
        for share in (0.75, 0.75, 0.2)
    )
    return lambda concepts: np.maximum(first(concepts) * second(concepts), third(concepts))


def _tree(reference: Floats, n_classes: int, rng: np.random.Generator) -> Function:
    """The parts are the turns that a row takes down a full tree."""
    depth = max(int(rng.integers(3, 6)), _n_bits(n_classes))
    asked = rng.integers(reference.shape[1], size=2**depth)

    def parts(concepts: Floats) -> Floats:
        nodes, turns = np.ones(len(concepts), dtype=np.intp), []
        for _ in range(depth):
            turns.append(concepts[np.arange(len(concepts)), asked[nodes]])
            nodes = 2 * nodes + turns[-1].astype(np.intp)
        return np.stack(turns, axis=1)

    return parts


def _conjunctions(n_concepts: int, count: int, rng: np.random.Generator) -> Function:
    signs = _items(n_concepts, count, range(2, 5), rng)
    signs *= rng.choice([-1, 1], signs.shape, p=[0.35, 0.65])
    return lambda concepts: (concepts @ signs == (signs > 0).sum(axis=0)).astype(np.float64)


def _clauses(reference: Floats, n_classes: int, rng: np.random.Generator) -> Function:
    """Each part holds if any of five conjunctions does."""
    holds = _conjunctions(reference.shape[1], 5 * _n_bits(n_classes), rng)
    return lambda concepts: holds(concepts).reshape(len(concepts), -1, 5).max(axis=2)


def _decision_list(reference: Floats, n_classes: int, rng: np.random.Generator) -> Function:
    """The first conjunction that holds decides."""
    count = max(n_classes - 1, int(rng.integers(5, 12)))
    holds = _conjunctions(reference.shape[1], count, rng)
    return lambda concepts: (hits := holds(concepts)) * (hits.cumsum(axis=1) == 1)


def _points(reference: Floats, n_classes: int, rng: np.random.Generator) -> Function:
    """Risk scores: items are worth 1 to 3 points, and each total is cut at its median."""
    items = _items(reference.shape[1], _n_bits(n_classes), range(6, 16), rng)
    return _at_least(reference, items * rng.integers(1, 4, items.shape), 0.5)


_GRADED_RULES = {"network": _network, "deep_network": _deep_network, "exemplars": _exemplars}
_SHARP_RULES = {
    "checklist": _checklist,
    "tree": _tree,
    "clauses": _clauses,
    "decision_list": _decision_list,
    "points": _points,
}
