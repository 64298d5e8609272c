"""The data sets of the papers, and worlds with known leakage."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conceptleak.data.lazy import lazy_getattr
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


__getattr__ = lazy_getattr(__name__, _HOMES)


def __dir__() -> list[str]:
    return list(__all__)
