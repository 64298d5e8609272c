"""How much: the cross-fitted log-loss of the baseline, less that of the probe."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.baseline import fit_baseline
from conceptleak.leakage.features import Features, build_features, fit_span
from conceptleak.leakage.probe import gains_in_bits, predict_held_out, smoothed
from conceptleak.leakage.sample import Sample
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.residuals import ConceptSpan
from conceptleak.stats.softmax import of_labels, softmax

# These decide only the accuracy of the estimate.
N_FOLDS = 5
_LOWEST_PROBABILITY = 1e-7


@dataclass(frozen=True, eq=False)
class CrossFit:
    """Each row's fold, and the baseline's (classes, rows) logits from the other folds.

    Probes learn on these logits too: a baseline's fit to its own rows would hide the leak.
    """

    folds: Ints
    offset: Floats
    terms: list[Floats]

    def log_loss_bits(self, labels: Ints) -> float:
        return float(-of_labels(self.offset, labels).mean(dtype=np.float64) / np.log(2))


@dataclass(frozen=True, eq=False)
class Estimate:
    """All in bits: each row's gain, each carrier's mean gain alone, and H(label | concepts)."""

    gains: Floats
    carrier_bits: Floats
    ceiling_bits: float

    @property
    def bits(self) -> float:
        return float(self.gains.mean())

    def standard_error(self, groups: Ints) -> float:
        """Of `bits`, clustered by each row's group (Liang and Zeger)."""
        totals = np.bincount(groups, self.gains - self.bits)
        return float(np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)) / len(groups))


@dataclass(frozen=True, eq=False)
class Fit:
    """An estimate, with the features and the baseline that it was made from."""

    features: Features
    cross_fit: CrossFit
    estimate: Estimate


def fit_estimate(sample: Sample, rng: np.random.Generator, n_jobs: int | None) -> Fit:
    """Estimate I(labels; values | concepts) from nothing but the sample."""
    for_span, for_folds, for_probes = rng.spawn(3)
    features = build_features(sample, fit_span(sample, for_span))
    folds = assign_folds(sample.labels, sample.groups, N_FOLDS, for_folds)
    cross_fit = cross_fit_baseline(sample, features.span, folds, n_jobs)
    estimate = estimate_leakage(sample, features, cross_fit, for_probes, n_jobs)
    return Fit(features, cross_fit, estimate)


def cross_fit_baseline(
    sample: Sample, span: ConceptSpan, folds: Ints, n_jobs: int | None
) -> CrossFit:
    tasks = [partial(_baseline_fold, sample, span, folds == fold) for fold in range(N_FOLDS)]
    offset = np.empty((sample.n_classes, len(sample)), dtype=np.float32)
    terms = []
    for fold, (fold_terms, logits) in enumerate(run_tasks(tasks, "Fitting baselines", n_jobs)):
        offset[:, folds == fold] = logits
        terms.append(fold_terms)
    return CrossFit(folds, offset, terms)


def _baseline_fold(sample: Sample, span: ConceptSpan, held: Bools) -> tuple[Floats, Floats]:
    baseline = fit_baseline(sample, span, np.flatnonzero(~held))
    return baseline.terms, logits_of(baseline.probabilities[:, held])


def logits_of(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, _LOWEST_PROBABILITY))


def estimate_leakage(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    rng: np.random.Generator | None,
    n_jobs: int | None,
) -> Estimate:
    """Without `rng` this is the quick estimate: no network, and no figure for each carrier."""
    seeds = [None] * N_FOLDS if rng is None else rng.spawn(N_FOLDS)
    tasks = [
        partial(_probe_fold, sample, features, cross_fit, fold, seed)
        for fold, seed in enumerate(seeds)
    ]
    gains, losses = np.empty((2, len(sample)))
    carrier_bits = np.zeros(sample.n_carriers)
    for fold, result in enumerate(run_tasks(tasks, "Fitting probes", n_jobs)):
        held = cross_fit.folds == fold
        gains[held], losses[held] = result[:2]
        carrier_bits += result[2] / len(sample)
    # Knowing the concepts cannot add entropy, though a baseline fitted on few rows can add loss.
    shares = np.bincount(sample.labels) / len(sample)
    return Estimate(gains, carrier_bits, float(min(losses.mean(), -shares @ np.log2(shares))))


def _probe_fold(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    fold: int,
    rng: np.random.Generator | None,
) -> tuple[Floats, Floats, Floats]:
    """The held-out rows' gains and baseline log-losses, and each carrier's summed gain alone."""
    training, held = (np.flatnonzero((cross_fit.folds == fold) == side) for side in (False, True))
    terms = cross_fit.terms[fold].take(sample.strata.ids, axis=1)
    prediction = predict_held_out(sample, features, terms, cross_fit.offset, training, held, rng)
    labels, offset = sample.labels[held], cross_fit.offset.take(held, axis=1)

    alone = np.zeros(sample.n_carriers)
    if rng is not None and not prediction.linear.is_empty:
        baseline = softmax(offset)
        for carrier in range(sample.n_carriers):
            if (logits := prediction.linear.logits_from(carrier, held)) is not None:
                probe = smoothed(softmax(offset + logits), baseline)
                alone[carrier] = gains_in_bits(probe, baseline, labels).sum()
    gains = gains_in_bits(prediction.probe, prediction.reference, labels)
    return gains, -np.log2(of_labels(prediction.reference, labels)), alone
