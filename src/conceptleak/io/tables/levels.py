"""True values that are levels, and how they map onto the levels that the model has."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from conceptleak.data.errors import quoted
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Array
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import loose
from conceptleak.io.tables.cells import distinct_texts, number_of, spelling_key
from conceptleak.io.tables.truth_cells import (
    ABSENT,
    BLANK,
    NUMBER,
    PRESENT,
    UNREADABLE,
    code_of_text,
    means_unknown,
)

_MOST_FINER_LEVELS = 12
# A word in fewer cells than this is rather a slip of the hand than a level.
_FEWEST_CELLS = 3


def level_key(text: str) -> str:
    return text if number_of(text) is not None else loose(text)


def remap(values: Array, name: str, mapping: Mapping[str | None, Mapping[str, str]]) -> Array:
    """The cells of one concept, with those that `--levels` names replaced."""
    stems = loose(name.partition(LEVEL_SEPARATOR)[0]), loose(name)
    replacements = {old: new for key in (None, *stems) for old, new in mapping.get(key, {}).items()}
    if not replacements:
        return values
    texts, codes = distinct_texts(values)
    keys = (spelling_key(text).removesuffix(".0") for text in texts)
    mapped = [replacements.get(key, text) for key, text in zip(keys, texts, strict=True)]
    cells: Array = np.array(mapped, dtype=object)[codes]
    return cells


def level_codes(values: Array, level: str, levels: list[str]) -> Array:
    """Whether each cell holds `level`, which is one of the `levels` that have scores."""

    def code_of(text: str) -> int:
        key = level_key(text.removesuffix(".") if text[:1].isalpha() else text)
        if key in levels or level_key(text) in levels:
            return PRESENT if level in (key, level_key(text)) else ABSENT
        if means_unknown(text) or text == "-1":
            return BLANK
        return ABSENT if len(levels) == 1 else UNREADABLE

    texts, indices = distinct_texts(values)
    codes: Array = np.array([code_of(text) for text in texts], dtype=np.uint8)[indices]
    return codes


def merge_finer_levels(values: Array, codes: Array, name: str, log: ReadLog) -> Array:
    """For a yes-or-no score, "few" and "many" beside "absent" both mean present."""
    texts, indices = distinct_texts(values)
    meanings = np.array([code_of_text("no" if text.lower() == "none" else text) for text in texts])
    finer = np.flatnonzero(meanings == UNREADABLE)
    if (
        ABSENT not in meanings
        or {PRESENT, NUMBER} & {*meanings.tolist()}
        or len(finer) > _MOST_FINER_LEVELS
        or np.bincount(indices)[finer].max() < _FEWEST_CELLS
    ):
        return codes
    levels = [texts[index] for index in finer]
    log.warn(
        "levels_merged",
        f'"{name}" has one score, so its levels {quoted(levels, most=len(levels))} were read as '
        f'present. To read one otherwise, give --levels "{name}:{levels[0]}=absent", or =unknown, '
        "or a grade.",
    )
    meanings[finer] = PRESENT
    merged: Array = meanings.astype(np.uint8)[indices]
    return merged
