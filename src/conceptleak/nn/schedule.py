"""How long and how fast a network trains."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from conceptleak.data.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Settings for Adam, and for when to stop.

    Attributes:
        batch_size: The most rows per step, over all processes together.
        anneal: Lower the learning rate to 0 along a half cosine over `epochs`.
        patience: Stop after this many epochs without a better validation loss, and return to
            the best weights. With None, or without validation rows, every epoch runs and the
            last weights stay.
        seed: Decides the order of the rows, dropout and augmentation.

    Example:
        >>> import conceptleak as cl
        >>> cl.nn.Schedule(learning_rate=0.01, anneal=True).rate_at(0.5)
        0.005
    """

    epochs: int = 20
    batch_size: int = 128
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    anneal: bool = False
    patience: int | None = 5
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size"):
            check_count(name, getattr(self, name), 1)
        check_seed(self.seed)
        if self.patience is not None:
            check_count("patience", self.patience, 1)
        check_amount("learning_rate", self.learning_rate)
        check_amount("weight_decay", self.weight_decay)
        if self.learning_rate == 0:
            raise InputError("learning_rate is 0, so nothing would be learnt. Try 0.001.")

    def stops(self, epoch: int, validation_loss: Sequence[float]) -> bool:
        """Whether training ends after this epoch, from 1."""
        if self.patience is None or not validation_loss:
            return epoch == self.epochs
        waited = epoch - 1 - int(np.argmin(validation_loss[:epoch]))
        return epoch == self.epochs or waited >= self.patience

    def rate_at(self, progress: float) -> float:
        """The learning rate once this share of the steps is done."""
        return self.learning_rate * ((1 + math.cos(math.pi * progress)) / 2 if self.anneal else 1)


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")


def check_seed(seed: int) -> None:
    check_count("seed", seed, 0)
    if seed >= 2**32:
        raise InputError(f"seed is {seed}. Give a whole number below {2**32:,}.")


def check_amount(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} is {value!r}. Give a number that is not negative.")
