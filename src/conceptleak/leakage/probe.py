"""The models of q(label | true concepts, scores), as logits to add to the baseline's."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.budget import fits_curves
from conceptleak.leakage.features import Block, Features
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.sample import Sample
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.network import Classes, Network
from conceptleak.stats.residuals import standardise
from conceptleak.stats.softmax import of_labels

Inputs: TypeAlias = Literal["concepts", "residuals", "scores"]

# Held-out rows judge every probe, so these decide only how much of a leak it finds.
_FEWEST_FOR_NETWORK = 1000
_VALIDATION_PARTS = 8
_NETWORK_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_CLEAR_ERRORS = 2.0
_MOST_TO_WHITEN = 128
_WHITENING_RIDGE = 0.01
# This much of the reference is mixed into a probe, which bounds what one row can cost.
_SMOOTHING = 1e-3


class NetworkProbe:
    """A small network on the true concepts and the scores' residuals, fitted on `training`.

    Args:
        offset: the baseline's logits, (classes, all rows).
        reads: `concepts` makes the control, which shows what they alone give a network. `scores`
            adds the whitened scores to the residuals, which pays on many rows.

    Attributes:
        inner, validation: the training rows that it learnt from, and those that stopped it.
    """

    def __init__(
        self,
        sample: Sample,
        features: Features,
        offset: Floats,
        training: Ints,
        rng: np.random.Generator,
        *,
        reads: Inputs = "residuals",
    ) -> None:
        groups = sample.groups.take(training)
        parts = assign_folds(sample.labels[training], groups, _VALIDATION_PARTS, rng)
        self.inner, self.validation = training[parts > 0], training[parts == 0]
        residuals = features.values[(features.blocks <= Block.UNIQUE) & (reads != "concepts")]
        if reads == "scores" and len(sample.values) <= _MOST_TO_WHITEN:
            residuals = np.vstack([residuals, _whitened(sample.values)])
        self._n_residuals = len(residuals)
        self._inputs = np.ascontiguousarray(np.vstack([residuals, 2 * features.span.centred]).T)
        self._network = Network(self._inputs.shape[1], len(offset), rng)
        target = Classes(offset, sample.labels)
        self._network.fit(self._inputs, target, self.inner, self.validation, rng)

    @staticmethod
    def suits(sample: Sample, features: Features, training: Ints) -> bool:
        """Whether there is anything to learn from, enough of it, and the time."""
        return (
            len(training) >= _FEWEST_FOR_NETWORK
            and fits_curves(sample)
            and bool(np.ptp(sample.groups.ids[training]))
            and bool((features.blocks <= Block.UNIQUE).any())
        )

    def logits(self, rows: Ints) -> Floats:
        """What the network adds to the offset, (classes, rows)."""
        return self._network(self._inputs[rows])

    def scrambled_logits(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """The same with each row given another's residuals.

        A network that does no worse for it has gained only by knowing the concepts better.
        """
        inputs = self._inputs[rows]
        inputs[:, : self._n_residuals] = inputs[rng.permutation(len(rows)), : self._n_residuals]
        return self._network(inputs)


def _whitened(values: Floats) -> Floats:
    """ZCA whitening, which lifts the faint directions of correlated (columns, rows) values."""
    values = standardise(values - values.mean(axis=1, keepdims=True))
    variances, directions = np.linalg.eigh((values @ values.T).astype(np.float64) / values.shape[1])
    scaled = directions / np.sqrt(np.maximum(variances, 0.0) + _WHITENING_RIDGE)
    return np.asarray((scaled @ directions.T).astype(np.float32) @ values)


def critic_logits(
    sample: Sample,
    features: Features,
    terms: Floats,
    offset: Floats,
    training: Ints,
    held_out: Ints,
    rng: np.random.Generator,
) -> Floats:
    """What to add to the offset of `held_out`, chosen on the labels of `training` alone."""
    if NetworkProbe.suits(sample, features, training):
        network = NetworkProbe(sample, features, offset, training, rng)
        rows, target = network.validation, Classes(offset, sample.labels)
        curved = network.logits(rows)
        gains = target.losses(network.scrambled_logits(rows, rng), rows)
        if is_clear_gain(gains - target.losses(curved, rows), sample.groups.ids[rows]):
            linear = LinearProbe(sample, features, terms, offset, network.inner)
            straight = linear.logits(rows)
            share = min(
                _NETWORK_SHARES,
                key=lambda share: target.losses(straight + share * (curved - straight), rows).sum(),
            )
            return share * network.logits(held_out) + (1 - share) * linear.logits(held_out)
    return LinearProbe(sample, features, terms, offset, training).logits(held_out)


def is_clear_gain(gains: Floats, groups: Ints) -> bool:
    """Whether the rows' mean gain is two standard errors above 0, clustered by `groups`."""
    totals = np.bincount(groups, gains - gains.mean())
    return bool(gains.sum() > _CLEAR_ERRORS * np.sqrt(totals @ totals))


def smoothed(probe: Floats, reference: Floats) -> Floats:
    return probe + _SMOOTHING * (reference - probe)


def gains_in_bits(probe: Floats, reference: Floats, labels: Ints) -> Floats:
    """How much shorter each row's label is to code with the probe, once that is `smoothed`."""
    with_scores, without = (
        of_labels(probabilities, labels).astype(np.float64) for probabilities in (probe, reference)
    )
    return np.log2(smoothed(with_scores, without) / without)
