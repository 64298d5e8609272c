"""The models of q(label | true concepts, scores), as logits to add to the baseline's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.baseline import Terms
from conceptleak.leakage.budget import is_very_large
from conceptleak.leakage.classifier_probe import classifier_logits
from conceptleak.leakage.features import Block, Features
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.sample import Sample
from conceptleak.stats.blending import blend, blend_weights
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.network import Classes, Network
from conceptleak.stats.softmax import of_labels

# Held-out rows judge every probe, so these decide only how much of a leak it finds.
_FEWEST_FOR_NETWORK = 1000
_VALIDATION_PARTS = 8
# This much of the reference is mixed into a probe, which bounds what one row can cost.
_SMOOTHING = 1e-3


@dataclass(frozen=True, eq=False)
class Probes:
    """What each model adds to the baseline's (classes, rows) logits, on rows that it has not seen.

    Attributes:
        members: the models that read the scores.
        controls: those that read the concepts alone. What they gain is no leak.
    """

    members: Sequence[Floats]
    controls: Sequence[Floats] = ()

    def __add__(self, other: Probes) -> Probes:
        return Probes([*self.members, *other.members], [*self.controls, *other.controls])


def suits_network(sample: Sample, features: Features, n_training: int) -> bool:
    """Whether there is anything to learn from, enough of it, and the time."""
    has_rows = n_training >= _FEWEST_FOR_NETWORK and len(sample.units) > 2 * _VALIDATION_PARTS
    return has_rows and not is_very_large(sample) and Block.LINEAR in features.blocks


def network_logits(
    sample: Sample,
    features: Features,
    offset: Floats,
    scores: Floats,
    training: Ints,
    held: Ints,
    rng: np.random.Generator,
) -> Floats:
    """What a small network on the true concepts and centred `scores` adds to `offset`.

    Returns:
        (2, classes, held rows): its logits, and then its control, which is the same network with
        every score at its mean.
    """
    inputs = np.ascontiguousarray(np.vstack([scores, 2 * features.regressors.centred]).T)
    network = Network(inputs.shape[1], len(offset), rng)
    network.fit(inputs, Classes(offset, sample.labels), *_hold_out(sample, training, rng), rng)
    blind = inputs[held]
    blind[:, : len(scores)] = 0.0
    return np.stack([network(inputs[held]), network(blind)])


def _hold_out(sample: Sample, rows: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The rows to learn from, and a few to validate on. One group alone has to serve as both."""
    parts = assign_folds(sample.labels[rows], sample.groups.take(rows), _VALIDATION_PARTS, rng)
    return rows[parts > 0] if parts.any() else rows, rows[parts == 0]


def critic_logits(
    sample: Sample,
    features: Features,
    classifiers: Sequence[Any],
    terms: Terms,
    offset: Floats,
    training: Ints,
    held: Ints,
    rng: np.random.Generator,
) -> Floats:
    """What to add to the offset of `held`, chosen on the labels of `training` alone.

    It is the linear probe, moved towards the others as far as some of the training rows advise.
    """
    has_network = suits_network(sample, features, len(training))
    if not (has_network or classifiers):
        return LinearProbe(sample, features, terms, offset, training).logits(held)
    inner, validation = _hold_out(sample, training, rng)
    rows, n = np.append(validation, held), len(validation)
    linear = LinearProbe(sample, features, terms, offset, inner).logits(rows)
    scores = np.vstack([sample.values, features.linear])
    others = [classifier_logits(c, sample, offset, scores, inner, rows, rng) for c in classifiers]
    if has_network:
        scores = features.residuals
        others.append(network_logits(sample, features, offset, scores, inner, rows, rng)[0])
    steps = [other - linear for other in others]
    start = offset[:, validation] + linear[:, :n]
    weights = blend_weights([step[:, :n] for step in steps], start, sample.labels[validation])
    return blend(steps, weights / max(1.0, weights.sum()), linear)[:, n:]


def smoothed(probe: Floats, reference: Floats) -> Floats:
    return probe + _SMOOTHING * (reference - probe)


def gains_in_bits(probe: Floats, reference: Floats, labels: Ints) -> Floats:
    """How much shorter each row's label is to code with the probe, once that is `smoothed`."""
    with_scores, without = (
        of_labels(probabilities, labels).astype(np.float64) for probabilities in (probe, reference)
    )
    return np.log2(smoothed(with_scores, without) / without)
