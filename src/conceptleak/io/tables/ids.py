"""The ids that name rows, and the groups that tie rows together."""

from __future__ import annotations

import re

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array, Ints
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, ROW_NUMBER, key_role, loose, words_of
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import is_number, shown, typed
from conceptleak.io.tables.open_files import OpenFiles

# Ids may have a few repeats, which are then padding or an error.
_LEAST_SHARE_DISTINCT = 0.9


def find_id(files: OpenFiles) -> Field | None:
    """The column of `--id`, or "id", or else one with a usual name that tells the rows apart."""
    if stated := files.options.id:
        ours = stated if files.main.find(stated) else stated.partition("=")[0]
        return files.claim_one("id", ours, [files.main])
    named = [field for field in files.free(files.main) if field.is_column and is_named_id(field)]
    order = {name: place for place, name in enumerate(ID_NAMES)}
    for field in sorted(named, key=lambda field: order.get(loose(field.name), len(order))):
        is_index = field.name.startswith(NAMELESS) and not holds_text(field)
        if loose(field.name) in ID_NAMES[:2] or (may_be_ids(field) and not is_index):
            files.used.add(field)
            return field
    return None


def is_named_id(field: Field) -> bool:
    is_usual = loose(field.name) in (*ID_NAMES, ROW_NUMBER, "case", "sample")
    return is_usual or words_of(field.name)[-1:] == ("id",) or field.name == f"{NAMELESS}0"


def may_be_ids(field: Field) -> bool:
    if not field.is_column or key_role(field.name) == "label" or field.has_fractions:
        return False
    return len(field.coded[0]) > max(2, _LEAST_SHARE_DISTINCT * field.shape[0])


def holds_text(field: Field) -> bool:
    return not all(is_number(text) for text in field.coded[0][:100] if text)


def find_group(files: OpenFiles) -> Field | None:
    """The column of `--group`, the part of one that a pattern picks, or the column "groups"."""
    if not (stated := files.options.group):
        found = [field for field in files.free(*files.sources) if loose(field.name) == "groups"]
        files.used.update(found[:1])
        return next(iter(found), None)
    name, _, pattern = stated.partition("=")
    whole = files.claim_one("group", name if "*" in pattern else stated, files.sources)
    return part_of(whole, pattern) if whole and "*" in pattern else whole


def part_of(field: Field, pattern: str) -> Field:
    """Of each cell, what the braces of `pattern` enclose, or else what its first `*` stands for."""
    if not re.fullmatch(r"[^{}]*\{[^{}]+\}[^{}]*", pattern):
        pattern = re.sub("[{}]", "", pattern).replace("*", "{*}", 1)
    marks = {"*": ".+?", "{": "(", "}": ")"}
    compiled = re.compile("".join(marks.get(mark) or re.escape(mark) for mark in pattern))
    texts, codes = field.coded
    matches = list(map(compiled.fullmatch, texts))
    if None in matches:
        code = matches.index(None)
        raise InputError(
            f"{field.place(int(np.argmax(codes == code)))}: {shown(texts[code])} does not match "
            f'"{pattern}".\nIn --group COLUMN=PATTERN, * is any text, and braces enclose the group.'
        )
    parts = np.array([match[1] for match in matches if match], dtype=object)[codes]
    return Field(field.source, f"{field.name}={pattern}", parts.shape, lambda: parts)


def check_ids(field: Field, rows: Ints, remedy: str = "", **likely: str) -> None:
    """Refuse ids that are missing or repeated among `rows`."""
    texts, codes = field.coded
    check_filled(field, rows, "id")
    counts = np.bincount(codes[rows])
    if counts.max(initial=0) > 1:
        code = codes[rows][np.argmax(counts[codes[rows]] > 1)]
        first, second = rows[codes[rows] == code][:2]
        raise OptionError(
            f'{field.place(int(second))}: the id "{texts[code]}" is repeated, from '
            f"{field.source.place(int(first))}. Repeated ids: {np.count_nonzero(counts > 1):,}.",
            f"Give each row its own id, or pick rows with --where. {remedy}",
            "group",
            **likely,
        )


def check_filled(field: Field, rows: Ints, role: str) -> None:
    texts, codes = field.coded
    if "" in texts and len(missing := rows[codes[rows] == texts.index("")]):
        raise OptionError(
            f"{field.place(int(missing[0]))}: the {role} is missing ({len(missing):,} in all).",
            "Fill it in, or leave those rows out with --where.",
            where=f"{field.name}!=",
        )


def match_ids(wanted: list[str], held: list[str]) -> Ints:
    """Where each wanted id is among the distinct ids `held`, or -1. A blank matches nothing.

    007 matches 7 and 7.0 where that confuses nothing, as spreadsheets change them so.
    """

    def plain(text: str) -> str:
        whole = text.removesuffix(".0")
        return whole.lstrip("0") or "0" if whole.isdigit() else text

    plain_wanted, plain_held = list(map(plain, wanted)), list(map(plain, held))
    if len(set(plain_wanted)) == len(set(wanted)) and len(set(plain_held)) == len(held):
        wanted, held = plain_wanted, plain_held
    position = {text: index for index, text in enumerate(held) if text}
    return np.array([position.get(text, -1) for text in wanted], dtype=np.intp)


def read_names(field: Field, rows: Ints | None, needed_as: str | None) -> Array:
    """Ids or groups: integers if all are, else text. If `needed_as` a role, none may be empty."""
    rows = np.arange(field.shape[0]) if rows is None else rows
    if (values := field.per_row()).dtype.kind == "i":
        return values[rows].astype(np.int64)
    if needed_as:
        check_filled(field, rows, needed_as)
    seen, codes = np.unique(field.coded[1][rows], return_inverse=True)
    names: Array = typed([field.coded[0][code] for code in seen], fractions=False)[codes]
    return names
