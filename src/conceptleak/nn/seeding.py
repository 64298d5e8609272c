"""Seeded work that leaves the caller's random state as it was."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


@contextmanager
def seeded(*seeds: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch, NumPy and `random` for a block: a user's data set may draw from any of them.

    Of the GPUs, only `device`, or else torch's default device, is touched.
    """
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    device = device or torch.get_default_device()
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if device.type in ("cuda", "mps", "xpu"):
            backend = getattr(torch, device.type)
            undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield
