"""How much: the cross-fitted log-loss of the baseline, less that of the probe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.baseline import Terms, fit_baseline
from conceptleak.leakage.budget import is_closed_form
from conceptleak.leakage.classifier_probe import classifier_logits
from conceptleak.leakage.detection import entropy_bits
from conceptleak.leakage.features import Features, build_features, fit_regressors
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.prefitted import Prefitted, as_probes
from conceptleak.leakage.probe import Probes, gains_in_bits, network_logits, suits_network
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.stacking import discriminant_probe, stack
from conceptleak.stats.blending import blend, blend_weights
from conceptleak.stats.folds import assign_folds, cross_fitted, in_row_order, sides
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.residuals import Regressors
from conceptleak.stats.softmax import logits_of, of_labels, softmax

# These decide only the accuracy of the estimates.
N_FOLDS = 5
_LEAST_BITS_FROM_NETWORK = 0.005


@dataclass(frozen=True, eq=False)
class CrossFit:
    """Each row's fold, and the baseline's (classes, rows) logits from the other folds.

    Probes learn on these logits too: a baseline's fit to its own rows would hide the leak.
    `terms` are the inputs of each fold's regression, if there was one.
    """

    folds: Ints
    offset: Floats
    terms: Sequence[Terms]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A blend of probes against the reference, which is the baseline with its controls.

    Attributes:
        gains: each row's log-loss under the reference less that under the blend, in bits.
        reference_losses: the first of those.
        ceiling_bits: the conditional entropy, H(label | concepts).
        logits: what the blend adds to the baseline's, (classes, rows).
    """

    gains: Floats
    reference_losses: Floats
    ceiling_bits: float
    probes: Probes
    logits: Floats

    @property
    def bits(self) -> float:
        return float(self.gains.mean())

    def standard_error(self, groups: Ints) -> float:
        """Of `bits`, clustered by each row's group (Liang and Zeger)."""
        totals = np.bincount(groups, self.gains - self.bits)
        return float(np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)) / len(groups))


@dataclass(frozen=True, eq=False)
class Fit:
    """An estimate, and what it was made from. `linear` has each fold's probe, if there are any."""

    features: Features
    cross_fit: CrossFit
    estimate: Estimate
    linear: Sequence[LinearProbe]
    classifiers: Sequence[Any]


def fit_estimate(
    sample: Sample, rng: np.random.Generator, n_jobs: int | None, probes: Sequence[Any] = ()
) -> Fit:
    """Estimate I(labels; values | concepts) from one split of nothing but the sample.

    `probes` are scikit-learn classifiers, which are stacked with the audit's own.
    """
    for_regressors, for_folds, for_network = rng.spawn(3)
    features = build_features(sample, fit_regressors(sample, for_regressors))
    cross_fit = best_baseline(sample, features.regressors, for_folds, n_jobs)
    linear, by_fold = _fit_linear(sample, features, cross_fit, n_jobs)
    found = _with_network(sample, features, cross_fit, linear, for_network, n_jobs)
    for classifier in probes:
        task = partial(classifier_logits, classifier, sample, cross_fit.offset)
        scores = np.vstack([sample.values, features.linear])
        member, control = (
            cross_fitted(partial(task, each), cross_fit.folds, rng, "Fitting classifiers", n_jobs)
            for each in (scores, scores[:0])
        )
        found += Probes([member], [control])
    return Fit(features, cross_fit, weigh(sample, cross_fit.offset, found), by_fold, probes)


def estimate_leakage(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    rng: np.random.Generator | None,
    n_jobs: int | None,
) -> Estimate:
    """The same for other features, on a baseline that exists. Without `rng` there is no network."""
    linear = _fit_linear(sample, features, cross_fit, n_jobs)[0]
    if rng is None:
        return weigh(sample, cross_fit.offset, Probes([linear]))
    probes = _with_network(sample, features, cross_fit, linear, rng, n_jobs)
    return weigh(sample, cross_fit.offset, probes)


def with_prefitted(sample: Sample, fit: Fit, prefitted: Sequence[Prefitted]) -> Estimate:
    offset, plain = fit.cross_fit.offset, fit.estimate
    return (
        weigh(sample, offset, plain.probes + as_probes(prefitted, offset)) if prefitted else plain
    )


def best_baseline(
    sample: Sample, regressors: Regressors, rng: np.random.Generator, n_jobs: int | None
) -> CrossFit:
    """The regression on new folds, stacked with other models where strata do not repeat."""
    folds = assign_folds(sample.labels, sample.groups, N_FOLDS, rng)
    if is_closed_form(sample):
        offset, terms = sample.log_shares, ()
    else:
        tasks = [
            partial(_baseline_fold, sample, regressors, *sides(folds, k)) for k in range(N_FOLDS)
        ]
        logits, terms = zip(*run_tasks(tasks, "Fitting baselines", n_jobs), strict=True)
        offset = in_row_order(logits, folds)
    if not sample.is_exact:
        offset = stack(sample, regressors.factors, offset, folds, rng, n_jobs)
    return CrossFit(folds, offset, terms)


def _baseline_fold(
    sample: Sample, regressors: Regressors, training: Ints, held: Ints
) -> tuple[Floats, Terms]:
    baseline = fit_baseline(sample, regressors, training)
    return logits_of(baseline.probabilities[:, held]), baseline.terms


def weigh(sample: Sample, offset: Floats, probes: Probes) -> Estimate:
    """Stack the probes.

    The weights are fitted on the rows that they are judged on. So each that is used pays
    Akaike's price, one nat in all, and where no probe pays its way every gain is 0.
    """
    labels, controls = sample.labels, probes.controls
    control_weights = blend_weights(controls, offset, labels)
    reference = softmax(blend(controls, control_weights, offset))
    losses = -np.log2(of_labels(reference, labels).astype(np.float64))
    everything = [*probes.members, *controls]
    weights = blend_weights(everything, offset, labels)
    logits = blend(everything, weights, np.zeros_like(offset))
    gains = gains_in_bits(softmax(offset + logits), reference, labels)
    n_weights = np.count_nonzero(weights) - np.count_nonzero(control_weights)
    gains -= max(1, n_weights) / (len(sample.units) * np.log(2))
    if gains.sum() <= 0 or not weights[: len(probes.members)].any():
        gains[:] = 0.0
    # Knowing the concepts cannot add entropy, though a baseline fitted on few rows can add loss.
    return Estimate(gains, losses, min(float(losses.mean()), entropy_bits(labels)), probes, logits)


def _fit_linear(
    sample: Sample, features: Features, cross_fit: CrossFit, n_jobs: int | None
) -> tuple[Floats, list[LinearProbe]]:
    """Held-out logits, and each fold's probe. Under `model_based` a discriminant is blended in."""
    offset, folds = cross_fit.offset, cross_fit.folds
    tasks = [
        partial(LinearProbe, sample, features, terms, offset, sides(folds, fold)[0])
        for fold, terms in enumerate(cross_fit.terms)
    ]
    probes = run_tasks(tasks, "Fitting probes", n_jobs)
    by_fold = [probe.logits(sides(folds, fold)[1]) for fold, probe in enumerate(probes)]
    members = [in_row_order(by_fold, folds)] if probes else []
    if sample.is_exact:
        return members[0], probes
    members.append(discriminant_probe(sample, features, offset, folds))
    weights = blend_weights(members, offset, sample.labels)
    return blend(members, weights, np.zeros_like(offset)), probes


def _with_network(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    linear: Floats,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Probes:
    """The linear probe, joined by a network if that adds to it in the first fold."""
    offset, folds = cross_fit.offset, cross_fit.folds
    if not suits_network(sample, features, len(sample) - np.bincount(folds).max()):
        return Probes([linear])
    task = partial(network_logits, sample, features, offset, features.residuals)
    tasks = [partial(task, *sides(folds, k), seed) for k, seed in enumerate(rng.spawn(N_FOLDS))]
    first, held = tasks[0](), np.flatnonzero(folds == 0)
    without, with_it = (
        weigh(sample.take(held), offset[:, held], Probes(members, [first[1]])).bits
        for members in ([linear[:, held]], [linear[:, held], first[0]])
    )
    if with_it - without < _LEAST_BITS_FROM_NETWORK:
        return Probes([linear])
    by_fold = [first, *run_tasks(tasks[1:], "Fitting networks", n_jobs)]
    network, control = in_row_order(by_fold, folds)
    return Probes([linear, network], [control])
