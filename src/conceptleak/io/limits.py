"""How much a file may hold. Sizes are checked from headers, before anything is allocated."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

from conceptleak.data.errors import InputError

MAX_ROWS = 50_000_000
MAX_CONCEPTS = 20_000
MAX_CLASSES = 50_000
MAX_COLUMNS = 200_000
MAX_VALUES = 4_000_000_000
MAX_SHEET_CELLS = 100_000_000
MAX_LINE_BYTES = 2**26
MAX_UNPACKED_BYTES = 2**35
# Real predictions pack by a factor of 2 to 20. Small files may pack as well as they like.
MAX_PACKING_RATIO = 200
SMALL_UNPACKED_BYTES = 2**28


def check_count(count: int, limit: int, things: str, where: str) -> None:
    if count > limit:
        raise InputError(
            f"{where} has {count:,} {things}, and the limit is {limit:,}.\n"
            "Check that this is the right file, or save a part of it."
        )


def check_shape(shape: Sequence[int], where: str, item_bytes: int = 1) -> None:
    """Refuse an array that is past the limits, or larger than this machine's memory."""
    check_count(shape[0] if shape else 1, MAX_ROWS, "rows", where)
    check_count(math.prod(shape), MAX_VALUES, "values", where)
    needed = math.prod(shape) * item_bytes
    if needed > _memory_bytes():
        raise InputError(
            f"{where} needs {_size(needed)} of memory, and this machine has "
            f"{_size(_memory_bytes())}.\nSave a sample of the rows, or use a larger machine."
        )


def check_unpacked(unpacked: int, packed: int, where: str) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(SMALL_UNPACKED_BYTES, MAX_PACKING_RATIO * packed))
    if unpacked > limit:
        raise InputError(
            f"{where} unpacks to more than {_size(limit)}, the limit for a compressed file of "
            f"{_size(packed)}.\nIf you trust the file, save it without compression."
        )


def _memory_bytes() -> float:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):  # Windows has no sysconf
        return math.inf


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:,.1f} MiB"
