"""Synthetic concept scores whose leakage is known, for testing any measure of it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import entr, logit, softmax

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.types import Floats, Ints

# Two ways to halve four classes. A leak moves a score one way for each half.
_FIRST_HALVING = np.array([1.0, 1.0, -1.0, -1.0])
_SECOND_HALVING = np.array([1.0, -1.0, 1.0, -1.0])
_TRUTH_DRAWS = 200_000
_TWIN_PAIRS = 100
_STUDENT_DEGREES = 3
_CORRELATION = 0.6
_TRAITS = 4


@dataclass(frozen=True)
class World:
    """A sample from a world, and I(label; scores | concepts) of that world in bits.

    Examples:
        >>> import conceptleak as cl
        >>> cl.datasets.make_world("null").leakage_bits
        0.0
    """

    name: str
    data: ConceptData
    leakage_bits: float


@dataclass(frozen=True)
class _Recipe:
    n_concepts: int = 12
    n_rows: int = 2000
    task: Literal["four", "binary", "constant", "twins"] = "four"
    leak: Literal["on", "off", "local", "spread", "correlation", "own"] | None = None
    shift: float = 0.0
    entangled: bool = False
    parity_in_scores: bool = False
    parity_order: int = 2
    heavy_tails: bool = False
    hidden_traits: bool = False
    skewed: bool = False
    grouping: Literal["patients", "visits"] | None = None


_RECIPES = {
    "null": _Recipe(),
    "ent": _Recipe(entangled=True),
    "entx": _Recipe(entangled=True, parity_in_scores=True),
    "entp": _Recipe(entangled=True, parity_in_scores=True, parity_order=3),
    "on": _Recipe(leak="on", shift=0.5),
    "weak": _Recipe(leak="on", shift=0.15),
    "off": _Recipe(leak="off", shift=0.75),
    "local": _Recipe(leak="local", shift=0.75),
    "var": _Recipe(leak="spread"),
    "xor": _Recipe(leak="correlation"),
    "heavy": _Recipe(leak="off", shift=0.75, heavy_tails=True),
    "entleak": _Recipe(entangled=True, leak="on", shift=0.5),
    "skewed": _Recipe(leak="on", shift=0.5, skewed=True),
    "deep": _Recipe(hidden_traits=True),
    "const": _Recipe(n_concepts=2, task="constant", leak="own", shift=1.0),
    "twins": _Recipe(n_concepts=45, n_rows=6000, task="twins", leak="own", shift=1.0),
    "patients": _Recipe(grouping="patients"),
    "patients-leak": _Recipe(grouping="patients", leak="on", shift=0.5),
    "visits": _Recipe(grouping="visits"),
    "small": _Recipe(n_concepts=7, n_rows=650, task="binary"),
    "small-leak": _Recipe(n_concepts=7, n_rows=650, task="binary", leak="own", shift=0.5),
}
WORLD_NAMES = tuple(_RECIPES)


def make_world(name: str, n_rows: int | None = None, *, random_state: int | None = 0) -> World:
    """Draw concept logits, true concepts and labels from a world with known leakage.

    Args:
        name: one of `WORLD_NAMES`. A suffix sets the number of concepts, as in `entleak-45`.
        n_rows: by default 2,000; 650 for `small` and 6,000 for `twins`.
        random_state: seeds the sample. The world and its leakage do not depend on it.

    Examples:
        >>> import conceptleak as cl
        >>> cl.datasets.make_world("on-5", n_rows=100).data.scores.shape
        (100, 5)
    """
    recipe = _find_recipe(name)
    n_rows = recipe.n_rows if n_rows is None else n_rows
    if n_rows < 1:
        raise InputError(f"n_rows is {n_rows}. Ask for at least one row.")
    rng = np.random.default_rng(random_state)
    concepts, labels = _draw_cases(recipe, n_rows, rng)
    noise = _draw_noise(recipe, concepts.shape, rng)
    groups = None
    if recipe.grouping is not None:
        groups, sources = _draw_groups(recipe, labels, rng)
        concepts, labels = concepts[sources], labels[sources]
        noise = (noise + _draw_noise(recipe, concepts.shape, rng)[groups]) / np.sqrt(2)
    signal = _plant_leak(recipe, concepts, labels, noise)
    data = ConceptData.from_arrays(
        _encode(recipe, concepts, signal),
        labels,
        concepts=concepts,
        groups=groups,
        scale="logit",
        exact_truth=True,
    )
    return World(name, data, _true_leakage(recipe))


def _find_recipe(name: str) -> _Recipe:
    sized = re.fullmatch(r"(.+)-(\d+)", name)
    stem = sized[1] if sized else name
    if stem not in _RECIPES:
        raise InputError(f'There is no world "{name}". Use one of {", ".join(WORLD_NAMES)}.')
    recipe = replace(_RECIPES[stem], n_concepts=int(sized[2])) if sized else _RECIPES[stem]
    fewest = {"constant": 1, "twins": 30}.get(recipe.task, 5)
    if recipe.n_concepts < fewest:
        raise InputError(f'The world "{stem}" needs at least {fewest} concepts: "{stem}-{fewest}".')
    return recipe


def _prevalences(recipe: _Recipe) -> Floats:
    if recipe.task == "twins":
        return np.full(recipe.n_concepts, 0.2)
    return np.linspace(0.5, 0.05, recipe.n_concepts)


def _parity(recipe: _Recipe, concepts: Ints) -> Ints:
    parity: Ints = concepts[:, : recipe.parity_order].sum(axis=1) % 2
    return parity


def _traits(recipe: _Recipe, concepts: Ints) -> Floats:
    """Saturating functions of all the concepts, which no few products of them describe."""
    k = recipe.n_concepts
    weights = np.random.default_rng(k).normal(0.0, 6 / np.sqrt(k), (k, _TRAITS))
    return np.asarray(np.tanh((concepts - _prevalences(recipe)) @ weights))


def _class_probabilities(recipe: _Recipe, concepts: Ints) -> Floats:
    """p(label | concepts). For `twins` it is over the two classes that share the row's code."""
    n_rows, k = concepts.shape
    if recipe.task in ("constant", "twins"):
        return np.full((n_rows, 2), 0.5)
    centred = (concepts - _prevalences(recipe))[:, : k - 1]
    if recipe.task == "binary":
        # The intercept gives a quarter of positives.
        logits = np.stack([np.zeros(n_rows), np.sqrt(7 / k) * centred.sum(axis=1) - 1.37], axis=1)
    elif recipe.hidden_traits:
        logits = 1.5 * _traits(recipe, concepts)
    else:
        sums = np.stack([centred[:, label::4].sum(axis=1) for label in range(4)], axis=1)
        logits = 1.5 * np.sqrt(12 / k) * sums
        logits[:, 0] += 1.5 * _parity(recipe, concepts)
        logits[:, 1] += 1.5 * concepts[:, 2] * concepts[:, 3]
    probabilities: Floats = softmax(logits, axis=1)
    return probabilities


def _twin_codes(recipe: _Recipe) -> Ints:
    """A code for each pair of classes. Two pairs with one code would leak more than is stated."""
    rng = np.random.default_rng(recipe.n_concepts)
    while True:
        codes = rng.random((_TWIN_PAIRS, recipe.n_concepts)) < _prevalences(recipe)
        if len(np.unique(codes, axis=0)) == _TWIN_PAIRS:
            return codes.astype(np.int8)


def _draw_cases(recipe: _Recipe, n_rows: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    k = recipe.n_concepts
    if recipe.task == "twins":
        labels = rng.permutation(np.resize(rng.permutation(2 * _TWIN_PAIRS), n_rows))
        return _twin_codes(recipe)[labels // 2], labels
    shares = 0.0 if recipe.task == "constant" else _prevalences(recipe)
    concepts = (rng.random((n_rows, k)) < shares).astype(np.int8)
    cumulative = _class_probabilities(recipe, concepts).cumsum(axis=1)[:, :-1]
    return concepts, (rng.random((n_rows, 1)) > cumulative).sum(axis=1)


def _draw_noise(recipe: _Recipe, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    return rng.standard_t(_STUDENT_DEGREES, shape) if recipe.heavy_tails else rng.normal(size=shape)


def _draw_groups(recipe: _Recipe, labels: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Each row's group, and the drawn case whose concepts and label the row takes."""
    rows = np.arange(len(labels))
    if recipe.grouping == "patients":
        return rows // 4, rows // 4
    visits = 1 + rng.poisson(np.where(labels == 0, 5.0, 1.5))
    groups = np.repeat(rows, visits)[: len(rows)]
    # On a fifth of visits the patient has changed. Cases from the end are otherwise unused.
    return groups, np.where(rng.random(len(rows)) < 0.2, rows[::-1], groups)


def _shifts(recipe: _Recipe, concepts: Ints, labels: Ints) -> Floats:
    """How far the label moves each score."""
    shifts = np.zeros(concepts.shape)
    if recipe.leak == "on":
        shifts[:, 0], shifts[:, 1] = _FIRST_HALVING[labels], _SECOND_HALVING[labels]
    elif recipe.leak == "off":
        shifts[:, -1] = _FIRST_HALVING[labels]
    elif recipe.leak == "local":
        shifts[:, 2] = _FIRST_HALVING[labels] * concepts[:, 2]
    elif recipe.leak == "own":
        shifts[np.arange(len(labels)), labels // 2 % recipe.n_concepts] = 2 * (labels % 2) - 1
    return recipe.shift * shifts


def _plant_leak(recipe: _Recipe, concepts: Ints, labels: Ints, noise: Floats) -> Floats:
    """The part of the scores that the concepts do not explain."""
    signal = noise + _shifts(recipe, concepts, labels)
    if recipe.leak == "spread":
        signal[:, :2] *= np.where(_SECOND_HALVING[labels] > 0, 2.0, 1.0)[:, None]
    elif recipe.leak == "correlation":
        correlation = _CORRELATION * _SECOND_HALVING[labels]
        signal[:, 1] = correlation * noise[:, 0] + np.sqrt(1 - correlation**2) * noise[:, 1]
    return signal


def _log_likelihood(recipe: _Recipe, concepts: Ints, label: int, signal: Floats) -> Floats:
    """log p(signal | concepts, label), up to a term that is the same for every label."""
    noise = signal - _shifts(recipe, concepts, np.full(len(signal), label))
    if recipe.leak == "spread":
        spread = 2.0 if _SECOND_HALVING[label] > 0 else 1.0
        terms = -0.5 * (noise[:, :2] / spread) ** 2 - np.log(spread)
    elif recipe.leak == "correlation":
        correlation = _CORRELATION * _SECOND_HALVING[label]
        terms = noise[:, :1] * noise[:, 1:2] * correlation / (1 - correlation**2)
    elif recipe.heavy_tails:
        terms = -(_STUDENT_DEGREES + 1) / 2 * np.log1p(noise**2 / _STUDENT_DEGREES)
    else:
        terms = -0.5 * noise**2
    return np.asarray(terms.sum(axis=1))


def _encode(recipe: _Recipe, concepts: Ints, signal: Floats) -> Floats:
    """Concept logits. Given the concepts, the signal can be read back from them."""
    if recipe.task == "constant":
        return signal - 6.0
    k = recipe.n_concepts
    prevalences = _prevalences(recipe)
    scores = 1.5 * (2.0 * concepts - 1.0)
    if recipe.entangled:
        residues = np.arange(k) % 4
        related = (residues[:, None] == residues) & ~np.eye(k, dtype=bool)
        scores += np.sqrt(12 / k) * (concepts - prevalences) @ related
    if recipe.hidden_traits:
        scores += _traits(recipe, concepts)[:, np.arange(k) % _TRAITS]
    if recipe.skewed:
        return np.expm1(scores + signal)
    if recipe.parity_in_scores:
        scores[:, ::4] += _parity(recipe, concepts)[:, None]
        signal = signal * (1.0 + np.roll(concepts, -4, axis=1))
    return np.asarray(3.0 * (scores + signal) + logit(prevalences))


@cache
def _true_leakage(recipe: _Recipe) -> float:
    """H(y | c) − H(y | c, scores) under the exact posterior, by Monte Carlo to about 0.001 bits."""
    if recipe.leak is None:
        return 0.0
    if recipe.task == "twins":  # Given its code, each pair of twins is the constant world.
        recipe = replace(recipe, task="constant", n_concepts=1)
    rng = np.random.default_rng(0)
    batches, nats = 20, 0.0
    for _ in range(batches):
        concepts, labels = _draw_cases(recipe, _TRUTH_DRAWS // batches, rng)
        signal = _plant_leak(recipe, concepts, labels, _draw_noise(recipe, concepts.shape, rng))
        prior = _class_probabilities(recipe, concepts)
        evidence = [_log_likelihood(recipe, concepts, y, signal) for y in range(prior.shape[1])]
        posterior = softmax(np.log(prior) + np.stack(evidence, axis=1), axis=1)
        nats += (entr(prior) - entr(posterior)).sum(axis=1).mean() / batches
    return float(nats / np.log(2))
