"""How much: the cross-fitted log-loss of the baseline, less that of the probe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.baseline import fit_baseline
from conceptleak.leakage.budget import is_closed_form, is_very_large
from conceptleak.leakage.classifier_probe import classifier_logits
from conceptleak.leakage.detection import entropy_bits
from conceptleak.leakage.features import Block, Features, build_features, fit_regressors
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.prefitted import Prefitted, as_probes
from conceptleak.leakage.probe import Probes, gains_in_bits, network_logits, suits_network
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.stacking import discriminant_probe, stack
from conceptleak.stats.blending import blend, blend_weights
from conceptleak.stats.folds import assign_folds, cross_fitted, in_row_order, sides
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.residuals import Regressors
from conceptleak.stats.score_tests import SignFlipTest
from conceptleak.stats.softmax import logits_of, of_labels, softmax

# These decide only the accuracy of the estimates.
N_FOLDS = 5
_LEAST_BITS_FROM_NETWORK = 0.005


@dataclass(frozen=True, eq=False)
class CrossFit:
    """Each row's fold, and the baseline's (classes, rows) logits from the other folds.

    Probes learn on these logits too: a baseline's fit to its own rows would hide the leak.
    `terms` are the (terms, strata) inputs of each fold's regression, if there was one.
    """

    folds: Ints
    offset: Floats
    terms: Sequence[Floats]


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
    """An estimate, what it was made from, and each carrier's gain alone by the linear probe."""

    features: Features
    cross_fit: CrossFit
    estimate: Estimate
    carrier_bits: Floats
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
    linear, carrier_bits = _fit_linear(sample, features, cross_fit, n_jobs, by_carrier=True)
    found = _with_network(sample, features, cross_fit, linear, for_network, n_jobs)
    for classifier in probes:
        task = partial(classifier_logits, classifier, sample, cross_fit.offset)
        scores = np.vstack([sample.values, features.linear])
        member, control = (
            cross_fitted(partial(task, each), cross_fit.folds, rng, "Fitting classifiers", n_jobs)
            for each in (scores, scores[:0])
        )
        found += Probes([member], [control])
    return Fit(features, cross_fit, weigh(sample, cross_fit.offset, found), carrier_bits, probes)


def estimate_leakage(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    rng: np.random.Generator | None,
    n_jobs: int | None,
) -> Estimate:
    """The same for other features, on a baseline that exists. Without `rng` there is no network."""
    linear = _fit_linear(sample, features, cross_fit, n_jobs, by_carrier=False)[0]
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
) -> tuple[Floats, Floats]:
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
    sample: Sample, features: Features, cross_fit: CrossFit, n_jobs: int | None, *, by_carrier: bool
) -> tuple[Floats, Floats]:
    """The linear probe's logits, and each carrier's bits.

    Where strata do not repeat, a discriminant analysis is blended in.
    """
    offset, folds, members = cross_fit.offset, cross_fit.folds, []
    refits, carrier_bits = by_carrier and not is_very_large(sample), np.zeros(sample.n_carriers)
    if cross_fit.terms:
        task = partial(_linear_fold, sample, features, cross_fit, refits)
        tasks = [partial(task, fold) for fold in range(N_FOLDS)]
        logits, gains = zip(*run_tasks(tasks, "Fitting probes", n_jobs), strict=True)
        members, carrier_bits = [in_row_order(logits, folds)], np.sum(gains, 0) / len(sample)
    if by_carrier and not refits:
        carrier_bits = _rough_carrier_bits(sample, features, offset)
    if sample.is_exact:
        return members[0], carrier_bits
    members.append(discriminant_probe(sample, features, offset, folds))
    weights = blend_weights(members, offset, sample.labels)
    return blend(members, weights, np.zeros_like(offset)), carrier_bits


def _linear_fold(
    sample: Sample, features: Features, cross_fit: CrossFit, by_carrier: bool, fold: int
) -> tuple[Floats, Floats]:
    """The held-out rows' logits, and their summed gain from each carrier alone."""
    training, held = sides(cross_fit.folds, fold)
    terms = cross_fit.terms[fold].take(sample.strata.ids, axis=1)
    probe = LinearProbe(sample, features, terms, cross_fit.offset, training)
    offset, alone = cross_fit.offset.take(held, axis=1), np.zeros(sample.n_carriers)
    baseline = softmax(offset)
    for carrier in range(sample.n_carriers if by_carrier else 0):
        if (logits := probe.logits_from(carrier, held)) is not None:
            gains = gains_in_bits(softmax(offset + logits), baseline, sample.labels[held])
            alone[carrier] = gains.sum()
    return probe.logits(held), alone


def _rough_carrier_bits(sample: Sample, features: Features, offset: Floats) -> Floats:
    """A normal channel's −½·log₂(1 − r²), with each residual's r² read off its score test."""
    is_linear, units = features.blocks == Block.LINEAR, sample.units
    test = SignFlipTest(features.linear[:, units], sample.labels[units], softmax(offset[:, units]))
    explained = np.minimum((test.observed - test.expected) / len(units), 0.99)
    owners = features.carriers[is_linear, 0]
    return np.bincount(owners, -np.log2(1 - explained) / 2, minlength=sample.n_carriers)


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
