"""A lower bound that holds however wrong the probe is: conditional InfoNCE on held-out halves."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.baseline import fit_baseline
from conceptleak.leakage.estimate import logits_of
from conceptleak.leakage.features import Features
from conceptleak.leakage.probe import predict_held_out
from conceptleak.leakage.sample import Sample
from conceptleak.stats.folds import stratified_split
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.score_tests import N_PERMUTATIONS, batch_sizes
from conceptleak.stats.softmax import of_labels
from conceptleak.stats.strata import Strata

# These two decide validity.
CONFIDENCE = 0.95
# 1.645·√2: each half's critic learned from the other half, so the two are not independent.
MARGIN_ERRORS = 2.33
_SHUFFLES_AT_ONCE = 21


@dataclass(frozen=True)
class Bound:
    """The bound with its margin taken off, and the smaller of the critics' two p-values."""

    bits: float
    p_value: float


def bound_leakage(
    units: Sample, features: Features, rng: np.random.Generator, n_jobs: int | None
) -> Bound:
    halves = stratified_split(units.strata.ids, 2, rng)
    tasks = [
        partial(_judge_half, units, features, halves == half, seed)
        for half, seed in enumerate(rng.spawn(2))
    ]
    results = run_tasks(tasks, "Fitting critics", n_jobs)
    terms = np.concatenate([terms for terms, _ in results])
    margin = MARGIN_ERRORS * terms.std(ddof=1) / np.sqrt(len(terms))
    return Bound(float(terms.mean() - margin), min(p_value for _, p_value in results))


def contrast(critic: Floats, labels: Ints, strata: Strata) -> Floats:
    """log₂ of how much better each row's scores suit its label than its stratum's scores do.

    `critic` is any positive (classes, rows) array that was fitted on other rows. The mean is
    the InfoNCE bound of van den Oord, Li and Vinyals, with a stratum as the batch.
    """
    typical = strata.means(critic)[labels, strata.ids]
    return np.log2(of_labels(critic, labels).astype(np.float64) / typical)


def _judge_half(
    units: Sample, features: Features, is_held: Bools, rng: np.random.Generator
) -> tuple[Floats, float]:
    training, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    baseline = fit_baseline(units, features.span, training)
    terms = baseline.terms.take(units.strata.ids, axis=1)
    offset = logits_of(baseline.probabilities)
    critic = predict_held_out(units, features, terms, offset, training, held, rng).probe
    labels, strata = units.labels[held], units.strata.take(held)
    return contrast(critic, labels, strata), _p_value(np.log(critic), labels, strata, rng)


def _p_value(log_critic: Floats, labels: Ints, strata: Strata, rng: np.random.Generator) -> float:
    rows = np.arange(len(labels))
    observed = of_labels(log_critic, labels)
    exceedances = 0
    for count in batch_sizes(N_PERMUTATIONS, _SHUFFLES_AT_ONCE):
        changes = log_critic[strata.shuffle(labels, count, rng), rows] - observed
        # A shuffle that ties within rounding counts against the critic.
        exceedances += int((changes.sum(axis=1, dtype=np.float64) >= -1e-3).sum())
    return (1 + exceedances) / (1 + N_PERMUTATIONS)
