"""q(label | true concepts, scores): the linear probe, blended with a network where that helps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.features import Block, Features
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.sample import Sample
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.network import Classes, Network
from conceptleak.stats.softmax import of_labels, softmax

# Held-out rows judge the probe, so these decide only how much of a leak it finds.
_FEWEST_FOR_NETWORK = 1000
_VALIDATION_PARTS = 8
_BLENDS = (0.25, 0.5, 0.75, 1.0)
# This much of the reference is mixed into a probe, which bounds what one row can cost.
_SMOOTHING = 1e-3


@dataclass(frozen=True, eq=False)
class Prediction:
    """Probabilities for held-out rows, (classes, rows), with the scores and without them."""

    probe: Floats
    reference: Floats
    linear: LinearProbe


def predict_held_out(
    sample: Sample,
    features: Features,
    terms: Floats,
    offset: Floats,
    training: Ints,
    held_out: Ints,
    rng: np.random.Generator | None,
) -> Prediction:
    """Learn from the labels of `training` alone. Without `rng`, the probe stays linear."""
    blend = None
    if rng is not None and len(training) >= _FEWEST_FOR_NETWORK:
        blend = _blend(sample, features, terms, offset, training, held_out, rng)
    if blend is None:
        linear = LinearProbe(sample, features, terms, offset, training)
        blend = linear, linear.logits(held_out), np.zeros((1, 1), dtype=np.float32)
    linear, added, control = blend
    baseline_logits = offset.take(held_out, axis=1)
    reference = softmax(baseline_logits + control)
    return Prediction(smoothed(softmax(baseline_logits + added), reference), reference, linear)


def smoothed(probe: Floats, reference: Floats) -> Floats:
    return probe + _SMOOTHING * (reference - probe)


def gains_in_bits(probe: Floats, reference: Floats, labels: Ints) -> Floats:
    """How much shorter each row's label is to code with the probe."""
    return np.log2(of_labels(probe, labels).astype(np.float64) / of_labels(reference, labels))


def _blend(
    sample: Sample,
    features: Features,
    terms: Floats,
    offset: Floats,
    training: Ints,
    held_out: Ints,
    rng: np.random.Generator,
) -> tuple[LinearProbe, Floats, Floats] | None:
    """The linear part, the blend's logits and its control's, if a network earns its place."""
    labels = sample.labels
    parts = assign_folds(labels[training], sample.groups.take(training), _VALIDATION_PARTS, rng)
    inner, validation = training[parts > 0], training[parts == 0]
    residuals = features.values[features.blocks <= Block.UNIQUE]
    if not (len(inner) and len(residuals)):
        return None
    target = Classes(offset, labels)
    groups = sample.groups.take(validation).ids

    def improves(logits: Floats, rival: Floats, errors: float) -> bool:
        gains = np.bincount(
            groups, target.losses(rival, validation) - target.losses(logits, validation)
        )
        return bool(gains.sum() > errors * gains.std() * np.sqrt(len(gains)))

    def trained(inputs: Floats) -> Network:
        network = Network(inputs.shape[1], len(offset), rng)
        network.fit(inputs, target, inner, validation, rng)
        return network

    concepts = np.ascontiguousarray(2 * features.span.centred.T)
    inputs = np.hstack([residuals.T, concepts])
    network = trained(inputs)
    curved = network(inputs[validation])
    # A network can also gain by knowing the concepts better than the baseline does.
    scrambled = np.hstack([residuals.T[rng.permutation(validation)], concepts[validation]])
    if not (improves(curved, 0 * curved, 1.0) and improves(curved, network(scrambled), 2.0)):
        return None
    linear = LinearProbe(sample, features, terms, offset, inner)
    straight = linear.logits(validation)
    blends = {share: share * curved + (1 - share) * straight for share in _BLENDS}
    share = min(blends, key=lambda share: target.losses(blends[share], validation).sum())
    if not improves(blends[share], straight, 1.0):
        return None

    added = share * network(inputs[held_out]) + (1 - share) * linear.logits(held_out)
    control = trained(concepts)
    if not improves(share * control(concepts[validation]), 0 * curved, 1.0):
        return linear, added, np.zeros_like(added)
    return linear, added, share * control(concepts[held_out])
