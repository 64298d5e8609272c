"""The layer of "Concept Whitening for Interpretable Image Recognition" (Chen, Bei and Rudin)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import torch
from torch import Tensor, nn

from conceptleak.data.errors import InputError
from conceptleak.data.modules import evaluating, like
from conceptleak.nn.schedule import check_count
from conceptleak.nn.whitening_rotation import rotate_towards

Activation: TypeAlias = Literal["pool_max", "mean", "max", "pos_mean"]

_WINDOW = 3
_RIDGE = 1e-5
_STEPS_PER_ALIGNMENT = 2


class ConceptWhitening(nn.Module):
    """Replaces batch normalisation: decorrelates the channels, and turns the first to concepts.

    Train as usual, and call `align` every 20 to 30 batches. Channel j then follows concept j; the
    other channels stay free. Inputs are (rows, channels) or (rows, channels, height, width).

    Args:
        channels: How many the input has.
        activation: How a channel's map becomes one number per image: the mean of the maxima of
            3 × 3 windows (`pool_max`), its `mean`, its `max`, or the mean of its positive
            entries (`pos_mean`). A vector's entries are their own activations.
        iterations: Steps of iterative normalisation. Ten whiten weak directions only in part.
        momentum: The weight of the newest batch in the running statistics and alignment gradient.

    Example:
        >>> import torch, conceptleak as cl
        >>> layer = cl.nn.ConceptWhitening(4)
        >>> layer.align(layer, [torch.randn(32, 4) + 1])
    """

    running_mean: Tensor
    running_whitening: Tensor
    rotation: Tensor
    running_directions: Tensor

    def __init__(
        self,
        channels: int,
        *,
        activation: Activation = "pool_max",
        iterations: int = 10,
        momentum: float = 0.05,
    ) -> None:
        super().__init__()
        check_activation(activation)
        check_count("channels", channels, 1)
        check_count("iterations", iterations, 1)
        if not 0 < momentum <= 1:
            raise InputError(f"momentum is {momentum}. Give a share above 0 and at most 1.")
        self.channels = channels
        self.activation = activation
        self.iterations = iterations
        self.momentum = momentum
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_whitening", torch.eye(channels))
        self.register_buffer("rotation", torch.eye(channels))
        self.register_buffer("running_directions", torch.zeros(channels, channels))

    def extra_repr(self) -> str:
        return f"{self.channels}, activation={self.activation!r}"

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.ndim not in (2, 4) or inputs.shape[1] != self.channels:
            raise InputError(
                f"ConceptWhitening({self.channels}) was given shape {tuple(inputs.shape)}. Pass "
                f"(rows, {self.channels}) or (rows, {self.channels}, height, width)."
            )
        # Half precision is too coarse for an inverse square root.
        with torch.autocast(inputs.device.type, enabled=False):
            vectors = inputs.movedim(1, -1).to(self.rotation.dtype)
            mean, whitening = self.running_mean, self.running_whitening
            if self.training:
                mean, whitening = self._learn_statistics(vectors.reshape(-1, self.channels))
            # A copy, so that aligning before `backward` cannot change a saved tensor.
            outputs = (vectors - mean) @ (self.rotation.clone() @ whitening).T
        return outputs.movedim(-1, 1).contiguous().to(inputs.dtype)

    def _learn_statistics(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        if len(vectors) < 2:
            raise InputError(
                "ConceptWhitening cannot train on a batch of one value per channel. "
                "Use larger batches, or drop the last (drop_last=True)."
            )
        mean = vectors.mean(dim=0)
        centred = vectors - mean
        whitening = _inverse_root(centred.T @ centred / len(vectors), self.iterations)
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_whitening.lerp_(whitening, self.momentum)
        return mean, whitening

    def align(self, model: nn.Module, examples: Sequence[Any]) -> None:
        """Turn the axes so that channel j is more active on `examples[j]`.

        A rotation changes what the next layer reads, so finish training with ordinary batches.

        Args:
            model: The network that holds this layer. It runs in evaluation mode.
            examples: For each concept, in order, a batch of the model's inputs that show it.
        """
        if not 0 < len(examples) <= self.channels:
            raise InputError(
                f"There are examples of {len(examples)} concepts for {self.channels} channels. "
                "Pass a list with one batch per concept, and at most one concept per channel."
            )
        directions = torch.zeros_like(self.rotation)
        for concept, batch in enumerate(examples):
            if not len(batch):
                raise InputError(f"examples[{concept}] is empty. Pass rows that show the concept.")
            directions[concept] = self._direction(tap(model, self, batch)[0], concept)
        if not directions.isfinite().all():
            raise InputError(
                "The examples reach ConceptWhitening as NaN or infinity. "
                "Check them, and whether training has diverged."
            )
        self.running_directions.lerp_(directions, self.momentum)
        rotation = self.rotation.cpu().double()
        for _ in range(_STEPS_PER_ALIGNMENT):
            rotation = rotate_towards(rotation, self.running_directions.cpu().double())
        self.rotation.copy_(rotation)

    def _direction(self, inputs: Tensor, concept: int) -> Tensor:
        """The gradient of the concept's mean activation with respect to its axis."""
        vectors = inputs.movedim(1, -1).to(self.rotation.dtype)
        whitened = (vectors - self.running_mean) @ self.running_whitening.T
        with torch.enable_grad():
            axis = self.rotation[concept].clone().requires_grad_()
            activation = summarise((whitened @ axis).unsqueeze(1), self.activation).mean()
            return torch.autograd.grad(activation, axis)[0]


def _inverse_root(covariance: Tensor, iterations: int) -> Tensor:
    """Newton and Schulz's iteration in its coupled form; the plain one overflows in float32."""
    identity = torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)
    covariance = covariance + _RIDGE * identity
    trace = covariance.diagonal().sum()
    root, inverse_root = covariance / trace, identity
    for _ in range(iterations):
        correction = (3 * identity - inverse_root @ root) / 2
        root, inverse_root = root @ correction, correction @ inverse_root
    return inverse_root / trace.sqrt()


def check_activation(activation: str) -> None:
    if activation not in get_args(Activation):
        raise InputError(
            f'There is no activation "{activation}". Use {", ".join(get_args(Activation))}.'
        )


def summarise(maps: Tensor, activation: Activation) -> Tensor:
    """One number per row and channel."""
    if maps.ndim == 2:
        return maps
    if activation == "pool_max":
        if min(maps.shape[2:]) < _WINDOW:
            raise InputError(
                f"The maps are {maps.shape[2]} × {maps.shape[3]}, and pool_max needs at least "
                f'{_WINDOW} × {_WINDOW}. Use activation="mean" or "max".'
            )
        maps = nn.functional.max_pool2d(maps, _WINDOW)
    values = maps.flatten(2)
    if activation == "max":
        return values.amax(dim=2)
    if activation == "pos_mean":
        return values.relu().sum(dim=2) / (values > 0).sum(dim=2).clamp(min=1)
    return values.mean(dim=2)


def tap(model: nn.Module, layer: nn.Module, batch: Any) -> tuple[Tensor, Tensor]:
    """What enters and leaves `layer` when `model` runs on `batch` in evaluation mode."""
    seen: list[tuple[Tensor, Tensor]] = []
    # Copies, as an in-place ReLU often follows the layer.
    hook = layer.register_forward_hook(
        lambda _, inputs, output: seen.append((inputs[0].clone(), output.clone()))
    )
    batch, own = torch.as_tensor(batch), like(model)
    batch = batch.to(own.device, own.dtype if batch.is_floating_point() else None)
    try:
        with evaluating(model):
            model(batch)
    finally:
        hook.remove()
    if len(seen) != 1:
        raise InputError(
            f"The model ran the layer {len(seen)} times. Pass a model that runs it once."
        )
    return seen[0]
