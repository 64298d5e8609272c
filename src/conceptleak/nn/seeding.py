"""Seeded work that leaves the caller's random state as it was."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch


@cache
def has_gpu() -> bool:
    return torch.cuda.is_available() or torch.mps.is_available() or torch.xpu.is_available()


@contextmanager
def seeded(*seeds: int) -> Iterator[None]:
    """Seed torch, NumPy and `random` for a block: a user's data set may draw from any of them."""
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=devices):
            random.seed(seed)
            np.random.seed(seed)
            # Seeding every kind of device takes longer than a small model's whole epoch.
            (torch if has_gpu() else torch.default_generator).manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
