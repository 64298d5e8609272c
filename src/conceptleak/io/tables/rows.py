"""Which rows are read."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.io.account import Account
from conceptleak.io.formats.source import Field, Source
from conceptleak.io.options import Condition
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.tables.cells import distinct_texts, number_of, spelling_key, text_of
from conceptleak.io.tables.identity import per_row
from conceptleak.io.words import words_of

_SPLIT_WORDS = {"split", "set", "subset", "partition", "phase", "fold", "dataset", "stage", "mode"}


@dataclass
class Rows:
    """The rows that are kept. Other files follow the scores row by row, unless they are joined."""

    scores: Field
    kept: Ints | None = None
    joined: dict[Source, tuple[Field, Ints]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.scores.shape[0] if self.kept is None else len(self.kept)

    def of(self, own: Field) -> Ints | None:
        """The kept rows, as positions in a field. None stands for all of them, in order."""
        reference, positions = self.joined.get(own.source, (self.scores, None))
        if own.shape[:1] != reference.shape[:1]:
            raise _unequal(own, reference)
        if positions is None:
            return self.kept
        return positions if self.kept is None else positions[self.kept]

    def fits(self, own: Field) -> bool:
        """Whether a field has one value for each row of its file."""
        return own.shape == self.joined.get(own.source, (self.scores,))[0].shape[:1]

    def take(self, own: Field, values: Array) -> Array:
        positions = self.of(own)
        return values if positions is None else values[positions]

    def position(self, own: Field, row: int) -> int:
        positions = self.of(own)
        return row if positions is None else int(positions[row])

    def keep(self, mask: Bools) -> None:
        if not mask.all():
            self.kept = np.flatnonzero(mask) if self.kept is None else self.kept[mask]


def _unequal(own: Field, reference: Field) -> InputError:
    if reference.shape[0] in own.shape[1:] or own.shape[0] in reference.shape[1:]:
        remedy = "One of them is transposed: save one row per case."
    elif own.source is not reference.source and own.source.noun == "column":
        remedy = "Name the column that joins the two files with --id."
    else:
        remedy = "Give one row for each row of the scores, in the same order."
    return InputError(
        f"The shapes do not agree: {own.shape} in {own}, but {reference.shape} in {reference}.\n"
        f"{remedy}"
    )


def narrow(rows: Rows, condition: Condition, own: Field, account: Account) -> None:
    """Keep the rows that satisfy one `--where`."""
    texts, codes = distinct_texts(per_row(own))
    codes = rows.take(own, codes)
    mask = _satisfies(texts, condition)[codes]
    others = sorted(texts[code] for code in np.unique(codes[~mask]))
    if not mask.any():
        raise InputError(
            f"--where {condition} leaves no rows. The {own} holds {quoted(others, most=12)}."
        )
    account.tell(
        f"Kept {np.count_nonzero(mask):,} of {len(mask):,} rows, where {condition}"
        + (f"; the others hold {quoted(others)}." if others else ".")
    )
    rows.keep(mask)


def _satisfies(texts: list[str], condition: Condition) -> Bools:
    whole = text_of(condition.values)
    wanted = [whole] if whole in texts else [text_of(value) for value in whole.split(",")]
    keys = set(map(spelling_key, wanted))
    numbers = {number_of(value) for value in wanted if value not in texts} - {None}
    matches = [spelling_key(text) in keys or number_of(text) in numbers for text in texts]
    satisfied: Bools = np.array(matches) != condition.negated
    return satisfied


def warn_of_mixed_splits(inputs: Inputs, rows: Rows) -> None:
    for source in inputs.truth_first:
        for own in source.fields.values():
            words = set(words_of(own.name))
            is_flag = bool(words & {"train", "training"}) and (len(words) == 1 or "is" in words)
            if not rows.fits(own) or not (is_flag or words & _SPLIT_WORDS):
                continue
            texts = distinct_texts(rows.take(own, own.load()))[0]
            marks = ("1", "true", "yes") if is_flag else ("train", "trn")
            held_out = [text for text in texts if not text.lower().startswith(marks)]
            if 0 < len(held_out) < len(texts):
                best = next((text for text in held_out if "test" in text.lower()), held_out[0])
                inputs.account.warn(
                    "training_rows",
                    f'The {source.noun} "{own.name}" mixes training rows with held-out ones '
                    f"({quoted(sorted(texts))}). On the encoder's own training rows, scores can "
                    f"seem to leak when they do not. Pick rows with --where {own.name}={best}.",
                )
