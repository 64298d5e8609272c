"""Findings as a pandas table. pandas is slow to import, so it loads on first use."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from conceptleak.findings import codec

if TYPE_CHECKING:
    import pandas as pd


def frame_of(rows: Iterable[object]) -> pd.DataFrame:
    """A row for each finding or dict, and a column for each of their fields."""
    import pandas as pd

    return pd.DataFrame([codec.encode(row) for row in rows])
