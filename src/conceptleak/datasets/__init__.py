"""The data sets of the papers, and worlds with known leakage."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from conceptleak.datasets.catalogue import NAMES, load
from conceptleak.datasets.dataset import Dataset, Split

if TYPE_CHECKING:
    from conceptleak.datasets.morphometry import morphometrics
    from conceptleak.datasets.worlds import WORLD_NAMES, World, make_world

__all__ = [
    "NAMES",
    "WORLD_NAMES",
    "Dataset",
    "Split",
    "World",
    "load",
    "make_world",
    "morphometrics",
]

# These load on first use, as they bring numba, SciPy or pandas with them.
_HOMES = {
    "WORLD_NAMES": "worlds",
    "World": "worlds",
    "make_world": "worlds",
    "morphometrics": "morphometry",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
