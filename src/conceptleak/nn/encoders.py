"""Small encoders. Each maps raw inputs to one logit per bottleneck unit."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from conceptleak.data import arrays
from conceptleak.data.errors import InputError
from conceptleak.nn.schedule import check_amount, check_count
from conceptleak.nn.seeding import seeded

_SMALLEST_LENET_SIDE = 12


class MLP(nn.Module):
    """Linear layers with ReLU between them. With `hidden=()` it is one linear map.

    Inputs are flattened, and bytes are read as pixels from 0 to 255.

    Example:
        >>> import torch, conceptleak as cl
        >>> cl.nn.MLP(4, 2, hidden=[16])(torch.zeros(8, 4)).shape
        torch.Size([8, 2])
    """

    centre: Tensor
    spread: Tensor

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        *,
        hidden: Sequence[int] = (128, 64),
        dropout: float = 0.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        for width in hidden:
            check_count("The width of a hidden layer", width, 1)
        check_amount("dropout", dropout)
        if dropout >= 1:
            raise InputError(f"dropout is {dropout}. Give a share from 0 to below 1.")
        widths = [n_inputs, *hidden]
        self.register_buffer("centre", torch.zeros(n_inputs))
        self.register_buffer("spread", torch.ones(n_inputs))
        self.body = nn.Sequential()
        with seeded(seed):
            for before, after in pairwise(widths):
                self.body.extend([nn.Linear(before, after), nn.ReLU()])
                if dropout:
                    self.body.append(nn.Dropout(dropout))
            self.output = nn.Linear(widths[-1], n_outputs)

    def standardise(self, inputs: Any) -> Self:
        """From now on, centre and scale each input column as it is in these rows."""
        values = _as_floats(torch.tensor(arrays.to_numpy(inputs))).flatten(1)
        spread = values.std(dim=0, correction=0)
        self.centre.copy_(values.mean(dim=0))
        self.spread.copy_(torch.where(spread > 1e-6, spread, 1.0))
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        values = _as_floats(inputs).reshape(inputs.shape[0], -1)
        if values.shape[1] != len(self.centre):
            raise InputError(
                f"A row holds {values.shape[1]:,} numbers, but this MLP reads {len(self.centre):,}."
            )
        logits: Tensor = self.output(self.body((values - self.centre) / self.spread))
        return logits


class LeNet(nn.Module):
    """LeNet-5 with ReLU and max pooling, for square images `size` pixels wide.

    Inputs are (rows, size, size) or (rows, channels, size, size): bytes, or floats from 0 to 1.

    Example:
        >>> import torch, conceptleak as cl
        >>> cl.nn.LeNet(6)(torch.zeros(8, 28, 28)).shape
        torch.Size([8, 6])
    """

    def __init__(self, n_outputs: int, *, channels: int = 1, size: int = 28, seed: int = 0) -> None:
        super().__init__()
        check_count("The image size for LeNet", size, _SMALLEST_LENET_SIDE)
        self.shape = (channels, size, size)
        side = (size // 2 - 4) // 2
        with seeded(seed):
            # Pooling before ReLU gives the same numbers from a quarter of the work.
            self.body = nn.Sequential(
                *(nn.Conv2d(channels, 6, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
                *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
                nn.Flatten(),
                *(nn.Linear(16 * side * side, 120), nn.ReLU()),
                *(nn.Linear(120, 84), nn.ReLU()),
            )
            self.output = nn.Linear(84, n_outputs)

    def forward(self, images: Tensor) -> Tensor:
        pixels = _as_floats(images[:, None] if images.ndim == 3 else images)
        if pixels.shape[1:] != self.shape:
            raise InputError(
                f"An image has shape {tuple(images.shape[1:])}, but this LeNet reads "
                f"{self.shape} (channels, height, width). Set its channels= and size=."
            )
        # Convolution and pooling are much quicker on a CPU in this layout.
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            pixels = torch.empty_like(pixels, memory_format=torch.channels_last).copy_(pixels)
        logits: Tensor = self.output(self.body(pixels))
        return logits


def add_units(encoder: MLP | LeNet, n_units: int, *, seed: int = 0) -> None:
    """Give a trained encoder unsupervised units after those that it has, in place."""
    old = encoder.output
    with seeded(seed), torch.no_grad():
        encoder.output = nn.Linear(old.in_features, old.out_features + n_units)
        encoder.output.to(old.weight.device)
        encoder.output.weight[: old.out_features] = old.weight
        encoder.output.bias[: old.out_features] = old.bias


def _as_floats(values: Tensor) -> Tensor:
    return values / 255 if values.dtype == torch.uint8 else values.float()
