"""Which rows are read."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import SPLIT_WORDS, words_of
from conceptleak.io.options import RowFilter
from conceptleak.io.tables.cells import distinct_texts, number_of, spelling_key, text_of
from conceptleak.io.tables.ids import per_row
from conceptleak.io.tables.open_files import OpenFiles


@dataclass
class KeptRows:
    """The rows that are kept. Other files follow the scores row by row, unless they are joined.

    Attributes:
        joined: for a source's fields of some length, where each row of `scores` is, or -1.
    """

    scores: Field
    kept: Ints | None = None
    joined: dict[tuple[Source, int], Ints] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return self.scores.shape[0] if self.kept is None else len(self.kept)

    @property
    def positions(self) -> Ints:
        return np.arange(len(self)) if self.kept is None else self.kept

    def of(self, field: Field) -> Ints | None:
        """The kept rows, as positions in a field. None stands for all of them, in order."""
        if not self.reaches(field):
            raise _unequal(field, self.scores)
        positions = self.joined.get((field.source, field.shape[0]))
        if positions is None:
            return self.kept
        return positions if self.kept is None else positions[self.kept]

    def reaches(self, field: Field) -> bool:
        """Whether it is known which of a field's rows belongs to each row of scores."""
        length = field.shape[0] if field.shape else -1
        return length == self.scores.shape[0] or (field.source, length) in self.joined

    def fits(self, field: Field) -> bool:
        """Whether a field has one value for each row of its file."""
        return field.is_column and self.reaches(field)

    def unmatched(self, field: Field) -> Bools:
        """Which kept rows the field's file lacks. `take` gives them an arbitrary value."""
        positions = self.of(field)
        return np.zeros(len(self), dtype=np.bool_) if positions is None else positions < 0

    def take(self, field: Field, values: Array) -> Array:
        positions = self.of(field)
        return values if positions is None else values[positions]

    def position(self, field: Field, row: int) -> int:
        positions = self.of(field)
        return row if positions is None else int(positions[row])

    def keep(self, mask: Bools) -> None:
        if not mask.all():
            self.kept = np.flatnonzero(mask) if self.kept is None else self.kept[mask]


def _unequal(field: Field, reference: Field) -> InputError:
    if reference.shape[0] in field.shape[1:] or {*field.shape[:1]} & {*reference.shape[1:]}:
        remedy = "One of them is transposed: save one row per case."
    elif field.source is not reference.source and field.source.noun == "column":
        remedy = "Name the column that joins the two files with --id."
    else:
        remedy = "Give one row for each row of the scores, in the same order."
    return InputError(
        f"The shapes do not agree: {field.shape} in {field}, but {reference.shape} in "
        f"{reference}.\n{remedy}"
    )


def narrow(rows: KeptRows, condition: RowFilter, field: Field, log: ReadLog) -> None:
    """Keep the rows that satisfy one `--where`."""
    texts, codes = distinct_texts(per_row(field))
    codes = rows.take(field, codes)
    mask = _satisfies(texts, condition)[codes]
    others = sorted(texts[code] for code in np.unique(codes[~mask]))
    if not mask.any():
        raise InputError(
            f"--where {condition} leaves no rows. The {field} holds {quoted(others, most=12)}."
        )
    log.tell(
        f"Kept {np.count_nonzero(mask):,} of {len(mask):,} rows, where {condition}"
        + (f"; the others hold {quoted(others)}." if others else ".")
    )
    rows.keep(mask)


def _satisfies(texts: list[str], condition: RowFilter) -> Bools:
    whole = text_of(condition.values)
    wanted = [whole] if whole in texts else [text_of(value) for value in whole.split(",")]
    keys = set(map(spelling_key, wanted))
    numbers = {number_of(value) for value in wanted if value not in texts} - {None}
    matches = [spelling_key(text) in keys or number_of(text) in numbers for text in texts]
    satisfied: Bools = np.array(matches) != condition.negated
    return satisfied


def warn_of_mixed_splits(files: OpenFiles, rows: KeptRows, concepts: set[Field]) -> None:
    """`concepts` are passed over, as one of them may be a "train"."""
    for source in files.truth_first:
        for field in source.fields.values():
            words = set(words_of(field.name))
            is_flag = bool(words & {"train", "training"}) and (len(words) == 1 or "is" in words)
            if field in concepts or not rows.fits(field) or not (is_flag or words & {*SPLIT_WORDS}):
                continue
            texts = distinct_texts(rows.take(field, field.load())[~rows.unmatched(field)])[0]
            marks = ("1", "true", "yes") if is_flag else ("train", "trn")
            held_out = [text for text in texts if not text.lower().startswith(marks)]
            if 0 < len(held_out) < len(texts):
                best = next((text for text in held_out if "test" in text.lower()), held_out[0])
                files.log.warn(
                    "training_rows",
                    f'The {source.noun} "{field.name}" mixes training rows with held-out ones '
                    f"({quoted(sorted(texts))}). On the encoder's own training rows, scores can "
                    f"seem to leak when they do not. Pick rows with --where {field.name}={best}.",
                )
