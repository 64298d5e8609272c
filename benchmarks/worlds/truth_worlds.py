"""Worlds with known leakage, one for each kind of truth and target beyond zeros, ones and classes.

In each, the first score's noise is shifted by the label, just enough to leak the bits asked for.
With no shift nothing leaks, though each world tempts an audit that conditions on too little.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import Any, Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, expit, softmax

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.datasets.worlds import World

_CALIBRATION_ROWS = 40_000
_ROWS_PER_ANNOTATED = 10


@dataclass(frozen=True, eq=False)
class _Cases:
    """Rows before any label or noise is drawn.

    Attributes:
        means, spreads: of the scores, given everything but the label.
        chances: of each class, given everything.
        prior: of each class, given only what the audit is told; if that is less.
    """

    truth: Floats
    means: Floats
    chances: Floats
    spreads: Floats | float = 1.0
    prior: Floats | None = None
    given: dict[str, Any] = field(default_factory=dict)
    scale: Literal["logit", "probability"] = "logit"


def _three_classes(first: Floats, second: Floats) -> Floats:
    return np.asarray(softmax(np.stack([np.zeros(len(first)), first, second], axis=1), axis=1))


def _correlated_normals(n_rows: int, k: int, rng: np.random.Generator) -> Floats:
    return np.asarray(0.5 * rng.normal(size=(n_rows, 1)) + 0.75**0.5 * rng.normal(size=(n_rows, k)))


def _binary(n_rows: int, known: Bools, rng: np.random.Generator) -> _Cases:
    """Correlated concepts with pure scores. The unknown ones drive the label as much as any."""
    k = known.shape[1]
    states = np.array(list(product((0.0, 1.0), repeat=k)))
    weights = np.exp(0.8 / k * (states.sum(axis=1) - k / 2) ** 2)
    signs = 2 * states - 1
    chances = _three_classes(
        0.6 * signs[:, ::2].sum(axis=1),
        0.6 * signs[:, 1::2].sum(axis=1) + signs[:, 0] * signs[:, 1],
    )
    drawn = rng.choice(len(states), n_rows, p=weights / weights.sum())
    fits = (signs[drawn] * known) @ signs.T == known.sum(axis=1, keepdims=True)
    prior = (fits * weights) @ chances / (fits @ weights)[:, None]
    truth = np.where(known, states[drawn], np.nan)
    return _Cases(truth, 1.5 * signs[drawn], chances[drawn], prior=prior)


def _blanks(n_rows: int, rng: np.random.Generator) -> _Cases:
    return _binary(n_rows, rng.random((n_rows, 5)) > 0.25, rng)


def _some_concepts(n_rows: int, rng: np.random.Generator) -> _Cases:
    return _binary(n_rows, np.tile(np.arange(8) < 4, (n_rows, 1)), rng)


def _all_known(n_rows: int, rng: np.random.Generator) -> _Cases:
    return _binary(n_rows, np.ones((n_rows, 4), dtype=np.bool_), rng)


def _grades(n_rows: int, rng: np.random.Generator) -> _Cases:
    """Each score bends with its grade, follows the next concept's, and is noisier when high."""
    grades = np.digitize(_correlated_normals(n_rows, 4, rng), [0.0, 0.7, 1.3]).astype(np.float64)
    means = 2 * np.sqrt(grades) + 0.5 * (np.roll(grades, 1, axis=1) == 2)
    chances = _three_classes(
        0.7 * (grades[:, 0] - grades[:, 1]), 1.5 * (grades[:, 2] == 2) + 0.5 * grades[:, 3] - 0.7
    )
    return _Cases(grades, means, chances, 0.4 + 0.15 * grades)


def _measurements(n_rows: int, rng: np.random.Generator) -> _Cases:
    """Two are skewed. The scores and the label share a saturation, a bend and a product."""
    z = _correlated_normals(n_rows, 4, rng)
    truth = np.column_stack([z[:, :2], np.exp(z[:, 2]), 70 + 12 * np.sinh(z[:, 3])])
    saturated, bent, crossed = np.tanh(2 * z[:, 0]), np.abs(z[:, 1]), z[:, 0] * z[:, 3]
    means = np.column_stack([saturated, z[:, 1] + bent, z[:, 2], z[:, 3] + 0.4 * crossed])
    chances = _three_classes(1.2 * saturated + 0.7 * z[:, 2], 1.5 * bent - 1.2 + 0.6 * crossed)
    return _Cases(truth, means, chances, 0.4 + 0.2 * np.abs(z))


def _soft(n_rows: int, rng: np.random.Generator) -> _Cases:
    """Shares of votes. The scores are probabilities, and bolder than the votes."""
    truth = expit(2.5 * _correlated_normals(n_rows, 4, rng)).round(2).clip(0.01, 0.99)
    chances = _three_classes(
        3 * (truth[:, 0] - truth[:, 1]), 2 * (truth[:, 2] > 0.5) + 2 * truth[:, 3] - 2
    )
    return _Cases(truth, 1.5 * np.log(truth / (1 - truth)), chances, scale="probability")


def _given(n_rows: int, rng: np.random.Generator) -> _Cases:
    """Concepts cut from measurements, whose degree both the scores and the label follow."""
    z = _correlated_normals(n_rows, 4, rng)
    chances = _three_classes(z[:, 0] - z[:, 1], 1.5 * np.tanh(z[:, 2]) + 0.5 * z[:, 3] ** 2 - 0.5)
    given = {f"measure {j}": np.exp(0.5 * column) for j, column in enumerate(z.T)}
    return _Cases((z > 0.3) * 1.0, 4 * np.tanh(z - 0.3), chances, given=given)


def _sites(n_rows: int, rng: np.random.Generator) -> _Cases:
    """Thirty numbered sites, each with its own offset in the scores and its own mix of classes."""
    cases, sites = _all_known(n_rows, rng), rng.integers(30, size=n_rows)
    effects = np.random.default_rng(30).normal(size=(30, 4))[sites]
    chances = softmax(np.log(cases.chances) + 0.8 * effects[:, :3], axis=1)
    return _Cases(cases.truth, cases.means + effects, chances, given={"site": 101 + sites})


def _first_target(n_rows: int, rng: np.random.Generator) -> _Cases:
    cases = _all_known(n_rows, rng)
    present = expit(1.5 * (cases.truth[:, 0] - cases.truth[:, 1]))
    return _Cases(cases.truth, cases.means, np.column_stack([1 - present, present]))


_DRAWS: dict[str, Callable[[int, np.random.Generator], _Cases]] = {
    "blanks": _blanks,
    "some-concepts": _some_concepts,
    "some-rows": _all_known,
    "grades": _grades,
    "measurements": _measurements,
    "soft": _soft,
    "given": _given,
    "sites": _sites,
    "numeric": _all_known,
    "multi-label": _first_target,
}
TRUTH_WORLD_NAMES = tuple(_DRAWS)


def make_truth_world(
    name: str, n_rows: int = 2000, *, bits: float = 0.0, random_state: int | None = 0
) -> World:
    """Draw from a world of `TRUTH_WORLD_NAMES` that leaks `bits`, to about 0.003.

    `some-rows` has nine more rows without truth for each of the `n_rows`. In `multi-label`, the
    first of three targets leaks.
    """
    if name not in _DRAWS:
        raise InputError(f'There is no world "{name}". Use one of {", ".join(_DRAWS)}.')
    rng = np.random.default_rng(random_state)
    n_drawn = n_rows * (_ROWS_PER_ANNOTATED if name == "some-rows" else 1)
    cases = _DRAWS[name](n_drawn, rng)
    labels, noise = _draw_labels(cases.chances, rng), rng.normal(size=cases.means.shape)
    if name == "numeric":
        # A Gaussian channel with a signal-to-noise ratio of a² carries ½·log₂(1 + a²) bits.
        unexplained = rng.normal(size=n_drawn)
        labels = np.rint(45 + 6 * cases.truth.sum(axis=1) + 9 * unexplained).astype(np.intp)
        noise[:, 0] += np.sqrt(4**bits - 1) * unexplained
    else:
        noise[:, 0] += _shift(name, bits) * labels
    if name == "multi-label":
        others = rng.random((n_drawn, 2)) < expit(2 * cases.truth[:, 2:] - 1.5)
        labels = np.column_stack([labels, others])
    scores, truth = cases.means + cases.spreads * noise, cases.truth
    if name == "some-rows":  # The rows annotated are those where the last score is least sure.
        truth[np.argsort(np.abs(scores[:, -1]))[n_rows:]] = np.nan
    data = ConceptData.from_arrays(
        expit(scores) if cases.scale == "probability" else scores,
        labels,
        concepts=truth,
        given=cases.given,
        exact_truth=True,
    )
    return World(name, data, bits)


def _draw_labels(chances: Floats, rng: np.random.Generator) -> Ints:
    return np.asarray((rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1))


@cache
def _shift(name: str, bits: float) -> float:
    """By Monte Carlo, the shift where H(y | conditions) − H(y | conditions, scores) = `bits`."""
    if not bits:
        return 0.0
    rng = np.random.default_rng(0)
    cases = _DRAWS[name](_CALIBRATION_ROWS, rng)
    prior = cases.chances if cases.prior is None else cases.prior
    labels, noise = _draw_labels(cases.chances, rng), rng.normal(size=len(prior))
    is_seen = ~np.isnan(cases.truth[:, 0])

    def excess(shift: float) -> float:
        distances = (noise + shift * labels)[:, None] - shift * np.arange(prior.shape[1])
        posterior = softmax(np.log(prior) - 0.5 * distances**2, axis=1)
        nats = (entr(prior) - entr(posterior)).sum(axis=1)
        return float((nats * is_seen).mean() / np.log(2) - bits)

    if bits < 0 or excess(20.0) < 0:
        raise InputError(f'The world "{name}" can leak from 0 to {excess(20.0) + bits:.2f} bits.')
    return float(brentq(excess, 0.0, 20.0, xtol=1e-4))
