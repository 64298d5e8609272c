"""A candidate as a few columns to regress on, so that any shape of link can be found."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.sources.candidates import Candidate

# These decide only power: each further term must be learnt from the rows that choose.
_MOST_LEVELS, _ROWS_PER_LEVEL, _FEWEST_IN_LEVEL = 50, 30, 5
_MOST_PIECES, _ROWS_PER_PIECE = 4, 300
_TRIMMED = 0.01


@dataclass(frozen=True, eq=False)
class Terms:
    """Indicators of the commoner levels, or the pieces of a broken line; and one for gaps.

    Attributes:
        points: the levels; or if `is_line`, the rising ends of the pieces.
    """

    candidate: Candidate
    points: Floats
    is_line: bool
    has_gaps: bool

    @classmethod
    def fit(cls, candidate: Candidate, rows: Ints) -> Terms:
        values = candidate.at(rows)
        known = np.sort(values[np.isfinite(values)])
        distinct, counts = np.unique(known, return_counts=True)
        has_gaps = len(values) - len(known) >= _FEWEST_IN_LEVEL
        most = int(np.clip(len(rows) // _ROWS_PER_LEVEL, 3, _MOST_LEVELS))
        # A few whole numbers may be codes, such as those of sites, whose order means nothing.
        if candidate.levels is not None or len(distinct) <= (2 if (distinct % 1).any() else most):
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            levels = np.sort(distinct[commonest[counts[commonest] >= _FEWEST_IN_LEVEL]])
            return cls(candidate, levels, False, has_gaps)
        n_pieces = int(np.clip(len(known) // _ROWS_PER_PIECE, 1, _MOST_PIECES))
        places = np.linspace(_TRIMMED, 1 - _TRIMMED, n_pieces + 1) * (len(known) - 1)
        return cls(candidate, np.unique(known[places.round().astype(np.intp)]), True, has_gaps)

    def at(self, rows: Ints) -> Floats:
        """Float32 (terms, rows), each between 0 and 1."""
        values, points = self.candidate.at(rows), self.points[:, None]
        gaps = ~np.isfinite(values)
        if self.is_line:
            filled = np.where(gaps, np.median(points), values)
            terms = np.clip((filled - points[:-1]) / np.diff(points, axis=0), 0, 1)
        else:
            terms = values == points
        return np.vstack([terms, gaps] if self.has_gaps else [terms], dtype=np.float32)
