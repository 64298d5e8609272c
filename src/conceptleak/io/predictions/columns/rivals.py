"""Two columns for one role, where nothing but the order of preference chose between them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conceptleak.io.name_roles import loose
from conceptleak.io.predictions.columns.candidates import CandidateSet
from conceptleak.io.predictions.columns.pairing import Candidate, Pair, has_fractions
from conceptleak.io.tables.cells import to_numbers
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.truth_cells import truth_codes


def warn_of_rivals(
    files: OpenFiles, scores: CandidateSet, truth: CandidateSet, pairs: Sequence[Pair]
) -> None:
    """Warn once for the scores and once for the truth, if a column that was passed over differs."""
    read = {
        candidate.column for pair in pairs for candidate in (pair.score, pair.truth) if candidate
    }
    for side, chosen, option in (
        (scores, [pair.score for pair in pairs], "--scores"),
        (truth, [pair.truth for pair in pairs if pair.truth], "--concepts"),
    ):
        by_stem = {loose(candidate.stem): candidate for candidate in chosen}
        for rival in side.candidates:
            taken = by_stem.get(loose(rival.stem))
            if taken and rival.column not in read and _conflict(taken, rival):
                name, other = taken.column.field.name, rival.column.field.name
                files.log.warn(
                    "rival_columns",
                    f'"{name}" was read, but "{other}" could be meant too, and its values differ. '
                    f'Choose with a pattern, such as {option} "{rival.affix}".',
                )
                break


def _conflict(taken: Candidate, rival: Candidate) -> bool:
    ours, theirs = taken.column.field, rival.column.field
    if ours is theirs or ours.source is not theirs.source:
        return False
    if not taken.is_score:
        return rival.meaning.is_plain_truth and not np.array_equal(
            truth_codes(ours.load()), truth_codes(theirs.load())
        )
    # Logits are meant to differ from probabilities, and scores from their thresholded copy.
    if taken.meaning.scale != rival.meaning.scale or not has_fractions(theirs):
        return False
    return not np.array_equal(to_numbers(ours.load()), to_numbers(theirs.load()), equal_nan=True)
