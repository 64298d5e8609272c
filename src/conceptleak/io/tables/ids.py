"""The ids that name rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array, Ints
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, ROW_NUMBER, loose, words_of
from conceptleak.io.options import OptionError
from conceptleak.io.tables.cells import count_distinct, distinct_texts, text_of, typed
from conceptleak.io.tables.open_files import OpenFiles


@dataclass
class IdFields:
    """`their_id` is the id's name in the other files, where `--id A=B` gave one."""

    id: Field | None
    id_stated: bool
    their_id: str | None
    group: Field | None = None

    def is_also_group(self, field: Field) -> bool:
        """Whether the ids are the groups too, and so may repeat."""
        return self.group is not None and loose(self.group.name) == loose(field.name)


def find_id_fields(files: OpenFiles) -> IdFields:
    our_id, their_id = files.options.id, None
    if our_id and "=" in our_id and not files.main.find(our_id):
        our_id, _, their_id = our_id.partition("=")
    ids = files.one_field(our_id, [files.main], "--id") if our_id else _guess_id(files)
    files.used.update([ids] if ids else [])
    return IdFields(ids, bool(our_id), their_id)


def _guess_id(files: OpenFiles) -> Field | None:
    """A column called "id", or else the one with a usual name whose values repeat the least."""
    free = set(files.free(files.main))
    best, most = None, 0
    for name in (*ID_NAMES, f"{NAMELESS}0"):
        field = files.main.find(name)
        if field is None or field not in free or not field.is_column:
            continue
        if name in ID_NAMES[:2]:
            return field
        values = field.load()
        if name.startswith(NAMELESS) and all(text_of(cell).isdigit() for cell in values[:100]):
            continue
        count = count_distinct(values)
        if count == len(values):
            return field
        if count > max(most, 0.4 * len(values)):
            best, most = field, count
    return best or next(filter(_names_each_row, files.free(files.main)), None)


def _names_each_row(field: Field) -> bool:
    """Whether a column such as "study_id" or "case" has a different value in every row."""
    words = words_of(field.name)
    is_named = words[-1:] in (["id"], ["uuid"]) or words in (
        ["case"],
        ["sample"],
        ["name"],
        [ROW_NUMBER],
    )
    return is_named and field.is_column and count_distinct(field.load()) == field.shape[0]


def per_row(field: Field) -> Array:
    """A field's one value for each row."""
    if not field.shape or any(length != 1 for length in field.shape[1:]):
        raise InputError(f"The {field} has shape {field.shape}, but one value per row is needed.")
    return field.load().reshape(-1)


def check_ids(field: Field, rows: Ints | None) -> None:
    """Refuse ids that are missing or repeated among `rows`."""
    texts, codes = distinct_texts(per_row(field))
    rows = np.arange(len(codes)) if rows is None else rows
    codes = codes[rows]
    check_filled(field, texts, codes, rows, "id")
    counts = np.bincount(codes)
    if counts.max(initial=0) > 1:
        code = codes[np.argmax(counts[codes] > 1)]
        first, second = rows[codes == code][:2]
        raise OptionError(
            f'{field.place(int(second))}: the id "{texts[code]}" is repeated, from '
            f"{field.source.place(int(first))}. Repeated ids: {np.count_nonzero(counts > 1):,}.",
            "Each row needs its own id. Remove the repeats, or pick rows with --where. If the "
            "column names a patient, give it as --group.",
            "group",
        )


def check_filled(field: Field, texts: list[str], codes: Ints, rows: Ints | None, role: str) -> None:
    """Refuse an empty cell. `codes` index `texts`, and stand for `rows` of the field."""
    if "" in texts and (missing := codes == texts.index("")).any():
        row = int(missing.argmax())
        raise OptionError(
            f"{field.place(row if rows is None else int(rows[row]))}: the {role} is missing "
            f"({np.count_nonzero(missing):,} in all).",
            f'Fill it in, or leave those rows out with --where "{field.name}!=".',
            "where",
        )


def match_ids(wanted: list[str], held: list[str]) -> Ints:
    """Where each wanted id is among the distinct ids `held`, or -1.

    007 matches 7 and 7.0 where that confuses nothing, as spreadsheets change them so.
    """

    def plain(texts: list[str]) -> list[str]:
        wholes = (text.removesuffix(".0") for text in texts)
        return [
            whole.lstrip("0") or "0" if whole.isdigit() else text
            for whole, text in zip(wholes, texts, strict=True)
        ]

    plain_wanted, plain_held = plain(wanted), plain(held)
    if len(set(plain_wanted)) == len(set(wanted)) and len(set(plain_held)) == len(held):
        wanted, held = plain_wanted, plain_held
    position = {text: index for index, text in enumerate(held)}
    return np.array([position.get(text, -1) for text in wanted], dtype=np.intp)


def read_ids(id_fields: IdFields, field: Field, rows: Ints | None, files: OpenFiles) -> Array:
    ids = read_names(field, rows, "id" if id_fields.id_stated else None)
    filled = ids if ids.dtype.kind == "i" else ids[ids != ""]
    if not id_fields.is_also_group(field) and (n_ids := len(np.unique(filled))) < len(filled):
        if id_fields.id_stated:
            check_ids(field, rows)
        files.log.warn(
            "repeated_ids",
            f'"{field.name}" has {n_ids:,} different values in {len(filled):,} rows. If rows are '
            f"repeated, remove them; if they belong together, give --group {field.name}.",
        )
    return ids


def read_names(field: Field, rows: Ints | None, needed_as: str | None) -> Array:
    """Ids or groups: integers if all are, else text. If `needed_as` a role, none may be empty."""
    values = per_row(field) if rows is None else per_row(field)[rows]
    if values.dtype.kind == "i":
        return values.astype(np.int64)
    texts, codes = distinct_texts(values)
    if needed_as:
        check_filled(field, texts, codes, rows, needed_as)
    names: Array = typed(texts, fractions=False)[codes]
    return names
