"""Masks and tables of certainty, which say where the truth beside them was really annotated."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.text import counted
from conceptleak.data.types import Array, Ints
from conceptleak.io.formats.fields import Field
from conceptleak.io.formats.opener import names_a_file
from conceptleak.io.name_roles import MASK_WORDS, words_of
from conceptleak.io.predictions.pairing import Truths
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import Rows
from conceptleak.io.tables.truth_cells import truth_values

_RULE = re.compile(r"(.+?)\s*(>=|<=|>|<|==?)\s*(-?\d+(?:\.\d+)?)")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# Under a true mask, nearly every cell holds one filler. CUB's workers ticked a few that they
# could not see.
_FILLER_SHARE = 0.98


@dataclass
class Mask:
    """Its fields, each with its concept; and the comparison that known cells meet, if stated."""

    fields: dict[Field, str]
    rule: tuple[str, float] | None = None


def find_mask(files: OpenFiles) -> Mask | None:
    if not (reference := files.options.mask):
        return None
    parts = None if names_a_file(reference) else _RULE.fullmatch(reference)
    fields = files.claim("mask", parts[1] if parts else reference, files.sources[::-1])
    return Mask(fields, (parts[2], float(parts[3])) if parts else None)


def apply_mask(
    table: Array, stated: Mask | None, truths: Truths, positions: Ints, rows: Rows
) -> Array:
    """`table` with NaN where a mask hides it. Its rows are the `positions` of the truth's file.

    A mask that no option names must be named as one, and hide nothing but a filler.
    """
    files, source = rows.files, next(iter(truths.values())).field.source
    named = {own: own.name for own in files.free(source) if {*words_of(own.name)} & {*MASK_WORDS}}
    mask = stated or Mask({} if files.options.is_for_model else named)
    values, fields = _values(mask, truths, positions, rows)
    if values is None:
        if stated:
            raise InputError(
                f'--mask "{files.options.mask}" fits none of the concepts.\nGive an array of shape '
                f"(rows, {len(truths)}), or columns named as the concepts."
            )
        return table
    covered = ~np.isposinf(values)
    # 0 marks unknown cells; or 1 does, among grades of certainty from 1 on, as in CUB.
    grades = values[np.isfinite(values)]
    sign, threshold = mask.rule or (
        ">",
        float(grades.min(initial=2) >= 1 and grades.max(initial=0) > 1),
    )
    hidden = covered & ~_COMPARISONS.get(sign, operator.eq)(values, threshold)
    if not _is_filler(table[hidden]):
        if not stated:
            files.log.tell(f'"{fields[0].name}" was not used as a mask: the truth under it varies.')
            return table
        if not mask.rule and _is_filler(table[covered & ~hidden]):
            raise OptionError(
                f'The truth varies only where --mask "{files.options.mask}" is 0.',
                "Say which cells are known, by adding =0 or =1.",
                mask=f"{files.options.mask}=0",
            )
    count = counted(int(hidden.sum()), "true value")
    files.log.tell(f"Mask: {count} unknown, where the {fields[0]} is not {sign} {threshold:g}.")
    return np.where(hidden, np.float32(np.nan), table) if hidden.any() else table


def _is_filler(cells: Array) -> bool:
    commonest = max(np.count_nonzero(cells == filler) for filler in (0, -1))
    return bool(commonest >= _FILLER_SHARE * np.count_nonzero(cells == cells))


def _values(
    mask: Mask, truths: Truths, positions: Ints, rows: Rows
) -> tuple[Array | None, list[Field]]:
    """(rows, concepts) numbers, infinite for a concept that has no mask; and the fields used."""
    columns = list(truths.values())
    first = columns[0].field

    def numbers(field: Field) -> Array:
        is_beside = (field.source, field.shape[0]) == (first.source, first.shape[0])
        at = positions if is_beside else rows.of(field)
        values = truth_values(field.load())[at].astype(np.float32)
        values[at < 0] = np.nan
        return values

    def key(name: str) -> tuple[str, ...]:
        return tuple(word for word in words_of(name) if word not in MASK_WORDS)

    fields = {
        own: stem
        for own, stem in mask.fields.items()
        if own.shape[0] == first.shape[0] or rows.reaches(own)
    }
    for field in fields:
        if columns[0].index is not None and field.shape[1:] == (first.width,):
            return numbers(field)[:, [column.index or 0 for column in columns]], [field]
        if field.shape[1:] == (len(columns),):
            return numbers(field), [field]
    by_name = {key(stem): field for field, stem in fields.items() if field.is_column}
    used = {}
    for index, (name, column) in enumerate(truths.items() if by_name else ()):
        options = (name, column.field.name, name.partition(LEVEL_SEPARATOR)[0])
        found = next(filter(None, map(by_name.get, map(key, options))), None)
        if found := found or (
            next(iter(fields))
            if len(fields) == 1 and rows.files.options.mask and "*" not in rows.files.options.mask
            else None
        ):
            used[index] = found
    if not used:
        return None, []
    values = np.full((len(rows), len(columns)), np.inf, dtype=np.float32)
    for index, field in used.items():
        values[:, index] = numbers(field)
    return values, list(used.values())
