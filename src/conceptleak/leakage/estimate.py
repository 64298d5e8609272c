"""How much: the cross-fitted log-loss of the baseline, less that of the probe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.baseline import fit_baseline
from conceptleak.leakage.budget import refits_carriers
from conceptleak.leakage.classifier_probe import classifier_logits
from conceptleak.leakage.detection import entropy_bits
from conceptleak.leakage.features import Block, Features, build_features, fit_span
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.probe import Inputs, NetworkProbe, gains_in_bits, is_clear_gain
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.stacking import discriminant_probe, stack
from conceptleak.stats.blending import blend, blend_weights
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.residuals import ConceptSpan
from conceptleak.stats.softmax import logits_of, of_labels, softmax

# These decide only the accuracy of the estimates.
N_FOLDS = 5
_MOST_CARRIER_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class CrossFit:
    """Each row's fold, and the baseline's (classes, rows) logits from the other folds.

    Probes learn on these logits too: a baseline's fit to its own rows would hide the leak.
    """

    folds: Ints
    offset: Floats
    terms: list[Floats]


@dataclass(frozen=True, eq=False)
class Probes:
    """What each model adds to the baseline's logits, for rows that it did not learn from.

    Attributes:
        linear, network: (classes, rows). There is no network unless it gains by the scores.
        carrier_bits: each carrier's mean gain alone, by the linear probe.
        controls: the logits of models that read the concepts alone.
        classifiers: the same as `linear` of each of the user's classifiers.
    """

    linear: Floats
    network: Floats | None
    carrier_bits: Floats
    controls: tuple[Floats, ...] = ()
    classifiers: tuple[Floats, ...] = ()

    @property
    def members(self) -> list[Floats]:
        return [each for each in (self.linear, self.network, *self.classifiers) if each is not None]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A blend of probes against the reference, which is the baseline with its controls.

    Attributes:
        gains: each row's log-loss under the reference less that under the blend, in bits.
        reference_losses: the first of those.
        ceiling_bits: H(label | concepts).
        weights: of `probes.members` in the blend.
    """

    gains: Floats
    reference_losses: Floats
    ceiling_bits: float
    probes: Probes
    weights: Floats

    @property
    def bits(self) -> float:
        return float(self.gains.mean())

    @property
    def carrier_bits(self) -> Floats:
        return self.probes.carrier_bits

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
    classifiers: tuple[Any, ...] = ()


def fit_estimate(
    sample: Sample, rng: np.random.Generator, n_jobs: int | None, probes: Sequence[Any] = ()
) -> Fit:
    """Estimate I(labels; values | concepts) from one split of nothing but the sample.

    `probes` are scikit-learn classifiers, which are stacked with the audit's own.
    """
    for_span, for_folds, for_probes = rng.spawn(3)
    features = build_features(sample, fit_span(sample, for_span))
    cross_fit = best_baseline(sample, features.span, for_folds, n_jobs)
    estimate = estimate_leakage(sample, features, cross_fit, for_probes, n_jobs)
    if probes:
        fit_all = partial(_fit_classifiers, probes, sample, cross_fit, rng, n_jobs)
        scores = [sample.values, features.values[features.blocks == Block.LINEAR]]
        controls = (*estimate.probes.controls, *fit_all([]))
        stacked = replace(estimate.probes, controls=controls, classifiers=fit_all(scores))
        estimate = weigh(sample, cross_fit.offset, stacked)
    return Fit(features, cross_fit, estimate, tuple(probes))


def _fit_classifiers(
    classifiers: Sequence[Any],
    sample: Sample,
    cross_fit: CrossFit,
    rng: np.random.Generator,
    n_jobs: int | None,
    scores: Sequence[Floats],
) -> tuple[Floats, ...]:
    def cross_fitted(classifier: Any) -> Floats:
        task = partial(classifier_logits, classifier, sample, cross_fit.offset, scores)
        seeds = enumerate(rng.spawn(N_FOLDS))
        tasks = [partial(task, _sides(cross_fit, fold), seed) for fold, seed in seeds]
        label = f"Fitting {type(classifier).__name__}"
        return in_row_order(run_tasks(tasks, label, n_jobs), cross_fit.folds)

    return tuple(map(cross_fitted, classifiers))


def best_baseline(
    sample: Sample, span: ConceptSpan, rng: np.random.Generator, n_jobs: int | None
) -> CrossFit:
    """`cross_fit_baseline` on new folds, stacked with other models where strata do not repeat."""
    folds = assign_folds(sample.labels, sample.groups, N_FOLDS, rng)
    cross_fit = cross_fit_baseline(sample, span, folds, n_jobs)
    if sample.is_exact:
        return cross_fit
    offset = stack(sample, span.factors, cross_fit.offset, folds, rng, n_jobs)
    return replace(cross_fit, offset=offset)


def cross_fit_baseline(
    sample: Sample, span: ConceptSpan, folds: Ints, n_jobs: int | None
) -> CrossFit:
    tasks = [partial(_baseline_fold, sample, span, folds == fold) for fold in range(N_FOLDS)]
    terms, logits = zip(*run_tasks(tasks, "Fitting baselines", n_jobs), strict=True)
    return CrossFit(folds, in_row_order(logits, folds), list(terms))


def _baseline_fold(sample: Sample, span: ConceptSpan, held: Bools) -> tuple[Floats, Floats]:
    baseline = fit_baseline(sample, span, np.flatnonzero(~held))
    return baseline.terms, logits_of(baseline.probabilities[:, held])


def in_row_order(by_fold: Sequence[Floats], folds: Ints) -> Floats:
    """Join each fold's (classes, its rows) logits."""
    return np.hstack(by_fold).take(np.argsort(np.argsort(folds, kind="stable")), axis=1)


def estimate_leakage(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    rng: np.random.Generator | None,
    n_jobs: int | None,
) -> Estimate:
    """Without `rng` this is the quick estimate: no network, and no figure for each carrier."""
    offset, groups = cross_fit.offset, sample.groups.ids
    probes = fit_linear(sample, features, cross_fit, n_jobs, by_carrier=rng is not None)
    straight = weigh(sample, offset, probes)
    trainings = (_sides(cross_fit, fold)[0] for fold in range(N_FOLDS))
    if rng is None or not all(NetworkProbe.suits(sample, features, rows) for rows in trainings):
        return straight
    network, scrambled = fit_networks(sample, features, cross_fit, rng, n_jobs)
    gains = gains_in_bits(softmax(offset + network), softmax(offset + scrambled), sample.labels)
    if not is_clear_gain(gains, groups):
        return straight
    probes = replace(probes, network=network)
    curved = weigh(sample, offset, probes)
    # A control can take no more from the estimate than the network gave, so it is seldom needed.
    if not is_clear_gain(curved.gains - straight.gains, groups):
        return curved
    control = fit_networks(sample, features, cross_fit, rng, n_jobs, reads="concepts")[0]
    return weigh(sample, offset, replace(probes, controls=(control,)))


def weigh(
    sample: Sample, offset: Floats, probes: Probes, experts: Sequence[Floats] = ()
) -> Estimate:
    """Stack the probes and `experts`, which are further logits to add to `offset`.

    The weights are fitted on the rows that they are judged on. So each that is used pays
    Akaike's price, one nat in all, and where no probe pays its way every gain is 0.
    """
    labels, controls = sample.labels, list(probes.controls)
    control_weights = blend_weights(controls, offset, labels)
    reference = softmax(blend(controls, control_weights, offset))
    losses = -np.log2(of_labels(reference, labels).astype(np.float64))
    members = [*probes.members, *experts]
    weights = blend_weights([*members, *controls], offset, labels)
    gains: Floats = np.zeros(len(sample))
    if weights[: len(members)].any():
        n_weights = np.count_nonzero(weights) - np.count_nonzero(control_weights)
        probe = softmax(blend([*members, *controls], weights, offset))
        gains = gains_in_bits(probe, reference, labels)
        gains -= max(1, n_weights) / (len(sample.units) * np.log(2))
        if gains.sum() <= 0:
            gains[:] = 0.0
    # Knowing the concepts cannot add entropy, though a baseline fitted on few rows can add loss.
    ceiling = min(float(losses.mean()), entropy_bits(labels))
    return Estimate(gains, losses, ceiling, probes, weights[: len(probes.members)])


def fit_linear(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    n_jobs: int | None,
    *,
    by_carrier: bool = False,
) -> Probes:
    """The linear probe's logits for each fold, from the other folds.

    Where strata do not repeat, a discriminant analysis is blended in.
    """
    task = partial(_linear_fold, sample, features, cross_fit, by_carrier)
    tasks = [partial(task, fold) for fold in range(N_FOLDS)]
    logits, gains = zip(*run_tasks(tasks, "Fitting probes", n_jobs), strict=True)
    linear, offset = in_row_order(logits, cross_fit.folds), cross_fit.offset
    if not sample.is_exact:
        both = [linear, discriminant_probe(sample, features, offset, cross_fit.folds)]
        linear = blend(both, blend_weights(both, offset, sample.labels), np.zeros_like(offset))
    return Probes(linear, None, np.sum(gains, 0) / len(sample))


def fit_networks(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    reads: Inputs = "residuals",
) -> tuple[Floats, Floats]:
    """The same of a network, and then its logits with the scores scrambled."""
    task = partial(_network_fold, sample, features, cross_fit, reads)
    tasks = [partial(task, fold, seed) for fold, seed in enumerate(rng.spawn(N_FOLDS))]
    logits, scrambled = zip(*run_tasks(tasks, "Fitting networks", n_jobs), strict=True)
    return in_row_order(logits, cross_fit.folds), in_row_order(scrambled, cross_fit.folds)


def _sides(cross_fit: CrossFit, fold: int) -> tuple[Ints, Ints]:
    return np.flatnonzero(cross_fit.folds != fold), np.flatnonzero(cross_fit.folds == fold)


def _linear_fold(
    sample: Sample, features: Features, cross_fit: CrossFit, by_carrier: bool, fold: int
) -> tuple[Floats, Floats]:
    """The held-out rows' logits, and their summed gain from each carrier alone."""
    training, held = _sides(cross_fit, fold)
    terms = cross_fit.terms[fold].take(sample.strata.ids, axis=1)
    probe = LinearProbe(sample, features, terms, cross_fit.offset, training)
    alone = np.zeros(sample.n_carriers)
    if by_carrier and not probe.is_empty:
        refit, rows = refits_carriers(sample), held
        if not refit:
            rows = held[:: -(-len(held) * sample.n_classes * len(alone) // _MOST_CARRIER_CELLS)]
        offset, labels = cross_fit.offset.take(rows, axis=1), sample.labels[rows]
        baseline = softmax(offset)
        for carrier in range(sample.n_carriers):
            if (logits := probe.logits_from(carrier, rows, refit=refit)) is not None:
                gains = gains_in_bits(softmax(offset + logits), baseline, labels)
                alone[carrier] = gains.mean() * len(held)
    return probe.logits(held), alone


def _network_fold(
    sample: Sample,
    features: Features,
    cross_fit: CrossFit,
    reads: Inputs,
    fold: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    training, held = _sides(cross_fit, fold)
    offset = cross_fit.offset
    network = NetworkProbe(sample, features, offset, training, rng, reads=reads)
    return network.logits(held), network.scrambled_logits(held, rng)
