"""The 112 of CUB's 312 attributes that "Concept Bottleneck Models" (Koh et al., 2020) keeps."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import resources

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR

N_ATTRIBUTES = 312

# A fixed list, as Koh et al.'s own vote had no seed. Its lines are those of CUB's attributes.txt.
_KEPT = resources.files("conceptleak.datasets").joinpath("cub_attributes.txt").read_text().split()
IDS, NAMES = tuple(map(int, _KEPT[::2])), tuple(_KEPT[1::2])


def choose(concepts: int | Sequence[str]) -> list[int]:
    """Positions among the 112: the first so many, or those of the named groups and concepts."""
    if isinstance(concepts, int | np.integer):
        if not 1 <= concepts <= len(NAMES):
            raise InputError(f"concepts is {concepts}. Pass 1 to {len(NAMES)}, or a list of names.")
        return list(range(concepts))
    wanted = {concepts} if isinstance(concepts, str) else set(concepts)
    groups = [name.partition(LEVEL_SEPARATOR)[0] for name in NAMES]
    unknown = sorted(wanted - {*groups, *NAMES}, key=str)
    if unknown or not wanted:
        raise InputError(
            f"CUB has no concept or group {quoted(unknown or [''])}. "
            f"Its groups are {quoted(dict.fromkeys(groups), most=len(groups))}."
        )
    return [j for j, name in enumerate(NAMES) if name in wanted or groups[j] in wanted]
