"""Columns of any kind, and tables of more of them for rows that are already read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.text import counted
from conceptleak.data.types import Array, Ints
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import open_table
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import METADATA_PREFIX, NAMELESS, ROW_NUMBER, naming_columns
from conceptleak.io.tables.cells import (
    MISSING_WORDS,
    distinct_texts,
    is_yes_or_no,
    shown,
    spelling_key,
    texts_of,
    to_numbers,
    truth_values,
)
from conceptleak.io.tables.joining import check_no_ids, find_keys, link, unequal
from conceptleak.io.tables.open_files import is_key

_DATE = re.compile(r"\d{4}-[01]\d-[0-3]\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_WITH_UNIT = re.compile(r"[$€£¥]\s?[\d.,-]+|[\d.,-]+\s?[$€£¥]|[\d.,-]+ \D{1,8}")
# Among more different numbers than this, a word is a slip and not one more kind.
_MOST_KINDS = 20


def read_column(field: Field, positions: Ints, is_strict: bool = False) -> Array:
    """Some rows of a field, with -1 for none: numbers with NaN, dates, or else text with None.

    A word among measurements, such as #DIV/0!, is refused if `is_strict`, and else is a gap.
    """
    values, lacking = field.load()[positions], positions < 0
    if values.dtype.kind in "biufM" and not lacking.any():
        return values
    texts, codes = distinct_texts(values)
    cells, codes[lacking] = np.array([*texts, ""], dtype=object), -1
    is_gap, numbers = np.array([own.lower() in MISSING_WORDS for own in cells]), to_numbers(cells)
    is_word = np.isnan(numbers) & ~is_gap
    are_errors = (
        all(word.startswith("#") for word in cells[is_word]) and not np.isnan(numbers).all()
    )
    # "$12.50" and "3.2 mg" would pass for as many kinds.
    has_units = sum(bool(_WITH_UNIT.fullmatch(word)) for word in cells[is_word]) > _MOST_KINDS
    if (
        not is_word.any()
        or are_errors
        or (is_strict and has_units)
        or np.isfinite(numbers).sum() > _MOST_KINDS * is_word.sum()
    ):
        if is_strict and len(faults := np.argwhere(is_word[codes])):
            raise InputError(
                f"{field.place(int(positions[faults[0, 0]]))}: found "
                f"{shown(cells[codes[tuple(faults[0])]])}, where a number belongs.\nMend it."
            )
        cells = numbers
    elif all(map(_DATE.fullmatch, cells[~is_gap])):
        cells = np.where(is_gap, "NaT", cells).astype("datetime64[s]")
    else:
        spelt: dict[str, str | None] = {"": None}  # "North" and "north" are one site.
        cells = np.array(
            [spelt.setdefault(spelling_key(own) if len(own) > 2 else own, own) for own in cells],
            object,
        )
    column: Array = cells[codes]
    return column


def match_rows(
    data: ConceptData, theirs: list[Field], id_option: str | None
) -> tuple[Ints, Field | None]:
    """Where each row of `data` is among the fields of another file, or -1; and their ids."""
    scores, length = Source("the scores", "column"), max(field.shape[0] for field in theirs)
    numbers = np.arange(1, len(data) + 1) if data.row_numbers is None else data.row_numbers
    name = data.source.get("id") or "id"
    for heading, values in {**data.metadata, name: data.ids, "": numbers}.items():
        if values is not None:
            scores.hold(heading, values)
    ids, ours = scores.fields.get(name), [own for own in scores.fields.values() if own.name]
    theirs = [field for field in theirs if field.shape[0] == length]
    last = max(numbers.max(), data.source.get("n_rows_in_files", 0))
    if keys := find_keys(ids, scores.fields[""], ours, theirs, id_option or "", last):
        return link(*keys, np.arange(length), may_repeat=False)[0], keys[1]
    check_no_ids(ours, theirs, ids)
    # After --where, the table may have the rows that were kept, or all of the file's.
    if length not in (len(data), last):
        raise unequal(theirs[0], scores, len(data))
    return np.arange(length) if length == len(data) else numbers - 1, None


@contextmanager
def _opened(
    path: PathLike, data: ConceptData, id_option: str | None
) -> Iterator[tuple[list[Field], Ints, Field | None]]:
    """A table's fields but for its ids, and what `match_rows` gives."""
    stated = data.source.get("keywords", {})
    keeps_text = naming_columns([id_option, data.source.get("id")])
    with open_table([path], ReadLog(), keeps_text, None, stated.get("encoding")) as table:
        fields = [own for own in table.fields.values() if own.shape and own is not table.headings]
        fields = [own for own in fields if own.name not in stated.get("ignore", ())]
        rows, key = match_rows(data, fields, id_option)
        length = max(field.shape[0] for field in fields)
        yield [own for own in fields if own is not key and own.shape[0] == length], rows, key


def as_feature(values: Array) -> Array:
    """Numbers, and yes or no, as floats."""
    if values.dtype.kind in "biuf" or (values.dtype == object and is_yes_or_no(values)):
        return truth_values(values).astype(np.float64)
    return values


def read_features_table(
    path: PathLike, data: ConceptData, id_option: str | None = None, *, needs_ids: bool = False
) -> tuple[dict[str, Array], str]:
    """By name, what `read_column` gives for the rows of `data`; and a line on the join."""
    columns: dict[str, Array] = {}
    with _opened(path, data, id_option) as (fields, rows, key):
        if needs_ids and (key is None or key.name == ROW_NUMBER):
            raise InputError(
                f"{path} goes by the order of its rows, so it cannot serve the rows of --train "
                "too.\nGive it and the scores a column of ids, and a row for every case of both."
            )
        if rows.min() < 0:
            ids = data.ids if data.ids is not None else data.row_numbers
            raise InputError(
                f"The {key} lacks {quoted([] if ids is None else ids[rows < 0], most=3)}.\n"
                "Give a row for each scored case, or leave cases out with --where."
            )
        for field in [own for own in fields if not (is_key(own) or own.name.lower() == "index")]:
            values = as_feature(read_column(field, rows, is_strict=True))
            block, headings = values.reshape(len(rows), -1).T, field.source.headings
            names = (
                [f"{field.name} {j}" for j in range(len(block))]
                if field.is_matrix
                else [field.name.removeprefix(METADATA_PREFIX)]
            )
            if headings and headings.shape == field.shape[1:]:
                names = list(texts_of(headings.load()))
            columns |= dict(zip(names, block, strict=True))
    how = f'by "{key.name}"' if key else "row by row"
    return columns, f"Features: {counted(len(columns), 'column')} of {path}, matched {how}."


def read_corrections_table(
    path: PathLike, data: ConceptData, schema: ConceptSchema, id_option: str | None
) -> dict[str, Array]:
    """By concept or column, a text for each row of `data`; empty where nothing is corrected."""
    if data.ids is None:  # predict then numbers the rows from 0, in a column "id"
        data = data.with_inputs(ids=np.arange(len(data)))
    known = list(dict.fromkeys([*(concept.name for concept in schema.concepts), *schema.names]))
    with _opened(path, data, id_option) as (fields, rows, key):
        found = {
            name: own
            for name in known
            if fields and (own := fields[0].source.find(name)) and own.is_column
        }
        others = [
            own.name
            for own in fields
            if own not in found.values() and not own.name.startswith(NAMELESS)
        ]
        # Skipping a misspelt concept or id would lose a person's correction without a word.
        if others or not found:
            raise InputError(
                f"{path} has the column {quoted(others) or 'of ids alone'}, but the concepts are "
                f"{quoted(known)}.\nKeep one id column, and a column for each corrected concept."
            )
        if key and len(strays := np.setdiff1d(np.arange(key.shape[0]), rows)):
            raise InputError(
                f"The {key} has {quoted(texts_of(key.load()[strays]))}, which the scores lack."
            )
        return {
            name: np.where(rows < 0, "", texts_of(own.load())[rows]) for name, own in found.items()
        }
