"""A small early-stopped network that corrects a simpler model.

scikit-learn's cannot start from another model's logits, and is several times slower.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.stats.softmax import errors_of, normalise, of_labels

# A network is judged on rows that it has not seen, so these decide only power.
_HIDDEN = (96, 64)
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.1
_AVERAGING = 0.02
_STEPS_PER_CHECK = 40
_PATIENCE = 3
_MOST_CHECKS = 80


class Target(Protocol):
    """What (outputs, rows) values on the given rows are trained towards."""

    def losses(self, outputs: Floats, rows: Ints) -> Floats:
        """One for each row."""

    def errors(self, outputs: Floats, rows: Ints) -> Floats:
        """Minus the gradient of each row's loss."""


@dataclass(frozen=True, eq=False)
class Classes:
    """Log-loss, with the outputs added to (classes, rows) logits."""

    offset: Floats
    labels: Ints

    def losses(self, outputs: Floats, rows: Ints) -> Floats:
        logits = outputs + self.offset.take(rows, axis=1)
        label_logits = of_labels(logits, self.labels[rows])
        return normalise(logits) - label_logits

    def errors(self, outputs: Floats, rows: Ints) -> Floats:
        logits = outputs + self.offset.take(rows, axis=1)
        normalise(logits)
        return errors_of(logits, self.labels[rows])


@dataclass(frozen=True, eq=False)
class Values:
    """Half the squared distance to (outputs, rows) values."""

    values: Floats

    def losses(self, outputs: Floats, rows: Ints) -> Floats:
        return np.asarray(np.square(self.errors(outputs, rows)).sum(axis=0) / 2)

    def errors(self, outputs: Floats, rows: Ints) -> Floats:
        return self.values.take(rows, axis=1) - outputs


class Network:
    """From float32 (rows, columns) inputs to (outputs, rows)."""

    def __init__(self, n_inputs: int, n_outputs: int, rng: np.random.Generator) -> None:
        self._shapes = [
            (before + 1, after) for before, after in pairwise((n_inputs, *_HIDDEN, n_outputs))
        ]
        self._parameters: Floats = np.zeros(sum(a * b for a, b in self._shapes), dtype=np.float32)
        # The last layer stays zero, so that an untrained network adds nothing.
        for layer in self._layers(self._parameters)[:-1]:
            layer[:-1] = rng.normal(0.0, 1.0 / np.sqrt(len(layer)), layer[:-1].shape)

    def _layers(self, flat: Floats) -> list[Floats]:
        """Views of each layer's weights, with its biases as the last row."""
        ends = np.cumsum([a * b for a, b in self._shapes])
        return [
            part.reshape(shape)
            for part, shape in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)
        ]

    def __call__(self, inputs: Floats) -> Floats:
        return _forward(self._layers(self._parameters), inputs)[1]

    def fit(
        self,
        inputs: Floats,
        target: Target,
        training: Ints,
        validation: Ints,
        rng: np.random.Generator,
    ) -> None:
        """AdamW. Keeps the running average of the weights that validates best."""
        live, average = self._parameters.copy(), self._parameters.copy()
        gradient, first_moment, second_moment = np.zeros((3, len(live)), dtype=np.float32)
        layers, gradients = self._layers(live), self._layers(gradient)
        held = inputs[validation]

        def validation_loss() -> float:
            return float(target.losses(_forward(self._layers(average), held)[1], validation).mean())

        batch_size = int(np.clip(len(training) // _STEPS_PER_CHECK, 64, 512))
        best_loss, waited, step = validation_loss(), 0, 0
        for _ in range(_MOST_CHECKS):
            needed = _STEPS_PER_CHECK * batch_size
            for batch in np.resize(rng.permutation(training), needed).reshape(-1, batch_size):
                activations, outputs = _forward(layers, inputs[batch])
                _backward(layers, gradients, activations, target.errors(outputs, batch))
                step += 1
                _adam_step(live, gradient, first_moment, second_moment, step)
                average += _AVERAGING * (live - average)
            loss = validation_loss()
            waited = 0 if loss < best_loss - 1e-3 else waited + 1
            if loss < best_loss:
                best_loss, self._parameters = loss, average.copy()
            if waited == _PATIENCE:
                return


def _forward(layers: list[Floats], inputs: Floats) -> tuple[list[Floats], Floats]:
    activations = [inputs]
    for layer in layers[:-1]:
        hidden = activations[-1] @ layer[:-1]
        hidden += layer[-1]
        # NumPy vectorises the maximum of two arrays, and not that of an array and a number.
        activations.append(np.maximum(hidden, np.zeros_like(hidden), out=hidden))
    return activations, layers[-1][:-1].T @ activations[-1].T + layers[-1][-1][:, None]


def _backward(
    layers: list[Floats], gradients: list[Floats], activations: list[Floats], errors: Floats
) -> None:
    """Write the gradient of the mean loss into `gradients`."""
    delta = np.multiply(errors.T, np.float32(-1 / errors.shape[1]), order="C")
    ones = np.ones(len(delta), dtype=np.float32)
    for depth in reversed(range(len(layers))):
        np.matmul(activations[depth].T, delta, out=gradients[depth][:-1])
        np.matmul(ones, delta, out=gradients[depth][-1])
        if depth:
            delta = delta @ layers[depth][:-1].T
            delta *= activations[depth] > 0


def _adam_step(
    live: Floats, gradient: Floats, first_moment: Floats, second_moment: Floats, step: int
) -> None:
    """In place. The moments are sums with forgetting, so their scales are part of the rate."""
    # The tiny term keeps the moments of dead neurons from decaying into slow denormals.
    gradient += 1e-12
    first_moment *= 0.9
    first_moment += gradient
    second_moment *= 0.99
    second_moment += np.square(gradient, out=gradient)
    change = first_moment / np.sqrt(second_moment + 1e-10)
    change *= _LEARNING_RATE * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
    live *= 1 - _LEARNING_RATE * _WEIGHT_DECAY
    live -= change
