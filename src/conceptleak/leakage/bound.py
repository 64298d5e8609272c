"""Lower bounds that hold however wrong the probes are, where true concepts repeat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import digamma, ndtri

from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.baseline import fit_baseline
from conceptleak.leakage.estimate import N_FOLDS
from conceptleak.leakage.features import Features
from conceptleak.leakage.prefitted import Prefitted, as_probes
from conceptleak.leakage.probe import critic_logits, smoothed
from conceptleak.leakage.sample import Sample
from conceptleak.stats.blending import blend, blend_weights
from conceptleak.stats.folds import sides, stratified_split
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.softmax import logits_of, of_labels, softmax
from conceptleak.stats.strata import Strata

# These decide validity.
CONFIDENCE = 0.95
# Under cross-fitting, a row both judges a model and teaches the one that judges others,
# which can double the variance of a mean.
MARGIN_ERRORS = float(np.sqrt(2) * ndtri(CONFIDENCE))
# The chance of error is divided between two bounds, of which the larger is reported.
_ENTROPY_ALPHA = 0.015
_ENTROPY_ERRORS = -ndtri(_ENTROPY_ALPHA)
_CONTRAST_ERRORS = -np.sqrt(2) * ndtri(1 - CONFIDENCE - _ENTROPY_ALPHA)
# These two decide only how tight the bound is.
_LARGEST_KEPT_WHOLE = 32
_SMALLEST_FOR_ENTROPY = 4


@dataclass(frozen=True, eq=False)
class Half:
    """Held-out units, and their (classes, rows) probabilities from a critic fitted on the rest."""

    rows: Ints
    critic: Floats


def fit_critics(
    units: Sample,
    features: Features,
    prefitted: Sequence[Prefitted],
    classifiers: Sequence[Any],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> list[Half]:
    """Two halves, which cover every unit that shares its stratum.

    Each has a baseline of its own: the shared one has seen the held-out labels.
    """
    halves = _halve(units.strata, rng)
    task = partial(_fit_critic, units, features, prefitted, classifiers)
    seeds = enumerate(rng.spawn(2))
    tasks = [partial(task, *sides(halves, half), seed) for half, seed in seeds if half in halves]
    return run_tasks(tasks, "Fitting critics", n_jobs)


def _halve(strata: Strata, rng: np.random.Generator) -> Ints:
    """Each row's half, or -1 for one alone in its stratum, which can only teach.

    A contrast needs rows of one stratum, so small strata go whole to one half.
    """
    largest_whole = min(_LARGEST_KEPT_WHOLE, len(strata.ids) // 8)
    sizes = strata.sizes[strata.ids]
    whole = stratified_split(strata.sizes, 2, rng)[strata.ids]
    halves = np.where(sizes > largest_whole, stratified_split(strata.ids, 2, rng), whole)
    return np.where(sizes > 1, halves, -1)


def _fit_critic(
    units: Sample,
    features: Features,
    prefitted: Sequence[Prefitted],
    classifiers: Sequence[Any],
    training: Ints,
    held: Ints,
    rng: np.random.Generator,
) -> Half:
    """Prefitted predictors go first, as far as `training` bears them out. Probes learn the rest."""
    baseline = fit_baseline(units, features.regressors, training)
    offset = logits_of(baseline.probabilities)
    known = as_probes(prefitted, offset)
    members = [*known.members, *known.controls]
    seen = [member[:, training] for member in members]
    offset = blend(
        members, blend_weights(seen, offset[:, training], units.labels[training]), offset
    )
    terms = baseline.terms
    logits = critic_logits(units, features, classifiers, terms, offset, training, held, rng)
    return Half(held, smoothed(softmax(offset[:, held] + logits), baseline.probabilities[:, held]))


def lower_bound(units: Sample, halves: Sequence[Half], losses: Floats, ceiling: float) -> float:
    """In bits, with the margin taken off, so it may be negative.

    Contrasts suit a weak leak, since what the concepts tell cancels in them. But n rows can show
    no more than log n bits, so in strata of several rows a strong leak is better bounded by
    H(label | concepts) less a probe's log-loss (Barber and Agakov).

    Args:
        losses: each unit's log-loss in bits, under a probe that did not learn from it.
        ceiling: another estimate of H(label | concepts), used where it is the smaller.
    """
    contrasts, repetition = np.zeros(len(units)), np.ones(len(units))
    for half in halves:
        strata = units.strata.take(half.rows)
        contrasts[half.rows] = contrast(half.critic, units.labels[half.rows], strata)
        # The m contrasts of a stratum have m − 1 degrees of freedom.
        repetition[half.rows] = (strata.sizes / np.maximum(strata.sizes - 1, 1))[strata.ids]

    def error(terms: Floats, more_squares: float = 0.0) -> float:
        squares = repetition @ np.square(terms - terms.mean()) + more_squares
        return float(np.sqrt(squares)) / (len(terms) - 1)

    by_contrasts = contrasts.mean() - _CONTRAST_ERRORS * error(contrasts)
    entropies = surprisals(units.labels, units.strata)
    entropies -= max(0.0, entropies.mean() - ceiling)
    is_large = units.strata.sizes[units.strata.ids] >= _SMALLEST_FOR_ENTROPY
    terms = np.where(is_large, entropies - losses, contrasts)
    # Beside its rows' own variance, an entropy has half a chi-square's for each free cell.
    counts = units.strata.class_counts(units.labels, units.n_classes)
    n_free = (np.count_nonzero(counts, axis=0) - 1)[units.strata.sizes >= _SMALLEST_FOR_ENTROPY]
    margin = _ENTROPY_ERRORS * error(terms, n_free.sum() / 2 / np.log(2) ** 2)
    # However the folds depend on each other, probes beat the true posterior by more than
    # folds × ln(1/α) nats in all with a chance of at most α (Markov's and Hölder's inequalities).
    margin += N_FOLDS * np.log2(1 / _ENTROPY_ALPHA) / len(units)
    return float(max(by_contrasts, terms.mean() - margin))


def contrast(critic: Floats, labels: Ints, strata: Strata) -> Floats:
    """log₂ of how much better each row's scores suit its label than its stratum's scores do.

    `critic` is any positive (classes, rows) array that was fitted on other rows. The mean is
    the InfoNCE bound of van den Oord, Li and Vinyals, with a stratum as the batch.
    """
    typical = strata.means(critic)[labels, strata.ids]
    return np.log2(of_labels(critic, labels).astype(np.float64) / typical)


def surprisals(labels: Ints, strata: Strata) -> Floats:
    """Terms whose mean estimates H(label | stratum) in bits, and never too high on average.

    This is Grassberger's estimator (2003). For a row whose label has n of its stratum's N rows it
    is ψ(N) − ψ(n) − (−1)ⁿ·b(n), with b(n) = ∫₀¹ xⁿ⁻¹/(1 + x) dx. Its bias is
    −Σₖ pₖ ∫ tᴺ⁻¹/(1 − t) dt, from 0 to 1 − 2pₖ (Schürmann 2004). That is positive only for odd N,
    and then at most b(N), which is taken off.
    """
    cells = Strata.from_keys(strata.ids * (labels.max() + 1) + labels)
    total, count = strata.sizes[strata.ids], cells.sizes[cells.ids]

    def b(n: Ints) -> Floats:
        return np.asarray((digamma((n + 1) / 2) - digamma(n / 2)) / 2)

    nats = digamma(total) - digamma(count) - (-1.0) ** count * b(count) - total % 2 * b(total)
    return np.asarray(nats / np.log(2))
