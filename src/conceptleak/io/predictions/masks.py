"""Masks and tables of certainty, which say where the truth beside them was really annotated."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Array, Ints
from conceptleak.io.formats.fields import Field
from conceptleak.io.formats.opener import names_a_file
from conceptleak.io.name_roles import names_mask, words_of
from conceptleak.io.predictions.concepts import Truths
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import truth_values
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import Rows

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


def apply_mask(table: Array, stated: Mask | None, truths: Truths, at: Ints, rows: Rows) -> Array:
    """`table`, whose rows are `at` those of the truth's file, with NaN where a mask hides it.

    A mask that no option names must be named as one, and hide nothing but a filler.
    """
    files, truth = rows.files, next(iter(truths.values())).field
    beside = [own for own in files.free(truth.source) if own.shape[0] == truth.shape[0]]
    named = {own: own.name for own in beside if names_mask(own.name)}
    mask = stated or Mask({} if files.options.is_for_model else named)
    if not (places := _places(mask, truths)):
        if stated:
            raise InputError(
                f'--mask "{files.options.mask}" fits none of the concepts.\nGive an array of shape '
                f"(rows, {len(truths)}), or columns named as the concepts."
            )
        return table
    values, covered = np.full(table.shape, np.nan, np.float32), np.zeros(table.shape, np.bool_)
    for field, (columns, own) in places.items():
        positions = at if field.source is truth.source else rows.of(field)
        cells = truth_values(field.load()).reshape(field.shape[0], -1)[:, own][positions]
        values[:, columns] = np.where(positions[:, None] < 0, np.nan, cells)
        covered[:, columns] = True
    # 0 marks unknown cells; or 1 does, among grades of certainty from 1 on, as in CUB.
    are_grades = (values > 1).any() and not (values < 1).any()
    sign, threshold = mask.rule or (">", float(are_grades))
    hidden = covered & ~_COMPARISONS.get(sign, operator.eq)(values, threshold)
    if not _is_filler(table[hidden]):
        if not stated:
            files.log.tell(f'"{field.name}" was not used as a mask: the truth under it varies.')
            return table
        if not mask.rule and _is_filler(table[covered & ~hidden]):
            raise OptionError(
                f'The truth varies only where --mask "{files.options.mask}" is 0.',
                "Say which cells are known, by adding =0 or =1.",
                mask=f"{files.options.mask}=0",
            )
    files.log.tell(f'Mask: the truth is known where "{field.name}" is {sign} {threshold:g}.')
    return np.where(hidden, np.float32(np.nan), table)


def _is_filler(cells: Array) -> bool:
    commonest = max(np.count_nonzero(cells == filler) for filler in (0, -1))
    return bool(commonest >= _FILLER_SHARE * np.count_nonzero(cells == cells))


def _places(mask: Mask, truths: Truths) -> dict[Field, tuple[list[int], list[int]]]:
    """For each field of a mask, the columns of the truth that it covers, and its own for them."""

    def key(name: str) -> tuple[str, ...]:
        return tuple(word for word in words_of(name) if not names_mask(word))

    columns, every = list(truths.values()), list(range(len(truths)))
    for field in mask.fields:
        if columns[0].index is not None and field.shape[1:] == columns[0].field.shape[1:]:
            return {field: (every, [column.index or 0 for column in columns])}
        if field.shape[1:] == (len(columns),):
            return {field: (every, every)}
    by_name = {key(stem): field for field, stem in mask.fields.items() if field.is_column}
    places: dict[Field, tuple[list[int], list[int]]] = {}
    for index, (name, column) in enumerate(truths.items() if by_name else ()):
        # A column that is named for no concept speaks for all.
        names = (name, column.field.name, name.partition(LEVEL_SEPARATOR)[0], "")
        if found := next(filter(None, (by_name.get(key(own)) for own in names)), None):
            places.setdefault(found, ([], [0]))[0].append(index)
    return places
