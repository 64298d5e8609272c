"""Two columns for one role, where nothing but the order of preference chose between them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conceptleak.io.predictions.columns.candidates import Side
from conceptleak.io.predictions.columns.pairing import Candidate, Pair, has_fractions
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.tables.cells import to_numbers
from conceptleak.io.tables.truth import truth_codes
from conceptleak.io.words import loose


def warn_of_rivals(inputs: Inputs, scores: Side, truth: Side, pairs: Sequence[Pair]) -> None:
    """Warn once for the scores and once for the truth, if a column that was passed over differs."""
    read = {own.column for pair in pairs for own in (pair.score, pair.truth) if own}
    for side, chosen, option in (
        (scores, [pair.score for pair in pairs], "--scores"),
        (truth, [pair.truth for pair in pairs if pair.truth], "--concepts"),
    ):
        by_stem = {loose(own.stem): own for own in chosen}
        for rival in side.candidates:
            own = by_stem.get(loose(rival.stem))
            if own and rival.column not in read and _conflict(own, rival):
                name, other = own.column.field.name, rival.column.field.name
                pattern = other.replace(rival.stem, "*", 1)
                inputs.account.warn(
                    "rival_columns",
                    f'"{name}" was read, but "{other}" could be meant too, and its values differ. '
                    f'Choose with a pattern, such as {option} "{pattern}".',
                )
                break


def _conflict(own: Candidate, rival: Candidate) -> bool:
    ours, theirs = own.column.field, rival.column.field
    if ours is theirs or ours.source is not theirs.source:
        return False
    if not own.is_score:
        return rival.meaning.is_plain_truth and not np.array_equal(
            truth_codes(ours.load()), truth_codes(theirs.load())
        )
    # Logits are meant to differ from probabilities, and scores from their thresholded copy.
    if own.meaning.scale != rival.meaning.scale or not has_fractions(theirs):
        return False
    return not np.array_equal(to_numbers(ours.load()), to_numbers(theirs.load()), equal_nan=True)
