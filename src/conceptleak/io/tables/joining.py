"""Which row of another file belongs to each row of scores.

Files are joined by id. They are joined by position only where one has no ids, and the lengths
agree. Where only their values suggest that two columns are the ids, the user is asked.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Ints
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, PATIENT_WORDS, ROW_NUMBER, loose
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import shown, texts_of, to_numbers
from conceptleak.io.tables.ids import check_ids, holds_text, is_named_id, match_ids, may_be_ids

_COLUMNS_TO_SEARCH = 50
_READERS = ("reader", "reading", "annotator", "rater", "worker", "labeller", "labeler", "observer")


def find_keys(
    ids: Field | None,
    numbers: Field,
    others: Iterable[Field],
    theirs: list[Field],
    stated: str,
    last: int,
) -> tuple[Field, Field] | None:
    """The column of the scores and that of another file by which the two are joined, if any.

    Args:
        ids, numbers, others: the scores' ids, the numbers of their rows, and their other fields.
        theirs: the other file's fields.
        stated: the value of `--id`.
        last: the highest number that a row has.
    """
    by_name = {loose(field.name): field for field in theirs if field.is_column}
    if ids:
        names = [stated.partition("=")[2], ids.name]
        # Numbers under two names may count different things. Texts that agree cannot.
        if stated or loose(ids.name) in ID_NAMES[:2] or holds_text(ids):
            names += ID_NAMES[:2]
        if key := next(filter(None, map(by_name.get, map(loose, filter(None, names)))), None):
            return ids, key
        for key in filter(is_named_id, by_name.values() if holds_text(ids) else ()):
            if match_ids(key.coded[0], ids.coded[0]).min() >= 0:
                return ids, key
    if key := by_name.get(ROW_NUMBER):
        values = to_numbers(key.load())
        if (odd := (values < 1) | (values > last) | (values % 1 > 0)).any():
            raise InputError(
                f"{key.place(int(odd.argmax()))}: found {shown(values[odd][0])}, but the rows of "
                f"the scores count from 1 to {last:,}.\nGive the files that these were counted in."
            )
        return numbers, key
    for field in others:
        key = by_name.get(loose(field.name))
        is_key = key and not key.name.startswith(NAMELESS) and (is_named_id(key) or holds_text(key))
        if key and is_key and may_be_ids(key) and may_be_ids(field):
            return field, key
    return None


def link(ours: Field, theirs: Field, rows: Ints, *, may_repeat: bool) -> Ints:
    """(readings, our rows): which of their `rows` have each of our ids, or -1.

    With `may_repeat`, an id has one row for each annotator who read it.
    """
    texts, codes = theirs.coded
    rows = rows[codes[rows] != texts.index("")] if "" in texts else rows
    readers = _readers(theirs, rows) if may_repeat else np.zeros(len(rows), np.intp)
    remedy = 'For several annotators, add a column "annotator".' if may_repeat else ""
    found = np.full((readers.max(initial=0) + 1, len(texts) + 1), -1)  # the last is for no match
    for reader, places in enumerate(found):
        check_ids(theirs, rows[readers == reader], remedy)
        places[codes[rows[readers == reader]]] = rows[readers == reader]
    return found[:, match_ids(ours.coded[0], texts)[ours.coded[1]]]


def _readers(key: Field, rows: Ints) -> Ints:
    """For each row, which reading of its id it is, from 0."""
    codes = key.coded[1][rows]
    counts = np.bincount(codes, minlength=1)
    named = next(filter(names_reader, key.source.fields.values()), None)
    file = np.repeat(range(len(key.source.parts)), [length for _, length in key.source.parts])
    stated = named.coded[1][rows] if named else file[rows] if len(file) else None
    if stated is not None:
        readers: Ints = np.unique(stated, return_inverse=True)[1]
        if len(np.unique(codes * (readers.max(initial=0) + 1) + readers)) < len(rows):
            return readers if named else np.zeros(len(rows), np.intp)  # refused as repeats
        if counts.max() > 1 and readers.max() < 2 * counts.max():
            return readers
    elif 2 * np.count_nonzero(counts > 1) < np.count_nonzero(counts):
        return np.zeros(len(rows), np.intp)  # A few repeats are slips.
    # A crowd of workers, or readers with no names: the first reading of each id, the second, …
    order = np.argsort(codes, kind="stable")
    turns = np.empty(len(rows), np.intp)
    turns[order] = np.arange(len(rows)) - (np.cumsum(counts) - counts)[codes[order]]
    return turns


def names_reader(field: Field) -> bool:
    return field.is_column and loose(field.name).removesuffix("_id") in _READERS


def check_no_ids(ours: list[Field], theirs: list[Field], ids: Field | None) -> None:
    """Refuse two files that `find_keys` cannot join, if both seem to have ids all the same."""
    mine, other = (
        [field for field in fields[:_COLUMNS_TO_SEARCH] if field is ids or may_be_ids(field)]
        for fields in (ours, theirs)
    )
    rivals = []
    for field in mine:
        for key in other:
            share = np.mean(match_ids(key.coded[0], field.coded[0]) >= 0)
            are_named = [own is ids or is_named_id(own) or holds_text(own) for own in (field, key)]
            has_index = any(_counts_rows(own) for own in (field, key))
            if (share > 0.5 and any(are_named)) or (all(are_named) and not has_index):
                if np.array_equal(texts_of(key.load()), texts_of(field.load())):
                    return
                rivals.append((share, field, key))
    if rivals:
        share, field, key = max(rivals, key=lambda rival: rival[0])
        if not (share > 0.5 and _counts_rows(key) and not field.name.startswith(NAMELESS)):
            raise OptionError(
                f"The {field} and the {key} both seem to be ids: one has "
                f"{quoted(field.coded[0][:2])}, and the other {quoted(key.coded[0][:2])}.",
                "Join them with --id OURS=THEIRS. If the rows are in one order, --ignore either.",
                id=f"{field.name}={key.name}" if share > 0.5 else None,
            )
    for key in theirs:
        twin = ours[0].source.find(key.name) if ours else None
        is_named = is_named_id(key) or loose(key.name) in PATIENT_WORDS
        if not (twin and twin in ours and is_named and key.shape == twin.shape[:1]):
            continue
        differs = texts_of(twin.per_row()) != texts_of(key.load())
        if differs.any() and not _counts_rows(key):
            raise InputError(
                f"{key.place(int(differs.argmax()))} differs from the same row of "
                f"{twin.source.name}, so the files are in different orders.\nGive both ids."
            )


def _counts_rows(field: Field) -> bool:
    """Whether a column is the index that pandas numbers rows with, which is no id."""
    is_nameless = field.name.startswith(NAMELESS) and field.is_column
    return is_nameless and np.array_equal(to_numbers(field.load()), np.arange(field.shape[0]))


def unequal(field: Field, scores: Source, n_rows: int) -> InputError:
    remedy = "Give both files a column of ids, named alike or by --id OURS=THEIRS."
    if n_rows in field.shape[1:]:
        remedy = "One of them is transposed: save one row for each case."
    elif field.source.noun != "column":
        remedy = "Give one row for each row of the scores, in the same order."
    return InputError(
        f"The {field} has shape {field.shape}, but the scores in {scores.name} have "
        f"{n_rows:,} rows.\n{remedy}"
    )
