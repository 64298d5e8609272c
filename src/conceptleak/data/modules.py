"""Running a user's torch module, and leaving it as it was. Whoever holds one has imported torch."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any


def is_module(model: Any) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def like(model: Any) -> Any:
    """A tensor with the device and the precision that the model computes in."""
    held = list(chain(model.parameters(), model.buffers())) if is_module(model) else []
    floats = (tensor for tensor in held if tensor.is_floating_point())
    return next(floats, sys.modules["torch"].zeros(0, device=held[0].device if held else None))


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Turn off gradients and dropout for a block, then put each part back in its own mode."""
    modes = {part: part.training for part in model.modules()} if is_module(model) else {}
    try:
        if modes:
            model.eval()
        with sys.modules["torch"].no_grad():
            yield
    finally:
        for part, mode in modes.items():
            part.training = mode
