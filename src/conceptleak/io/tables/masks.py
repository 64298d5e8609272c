"""Masks and tables of certainty, which say where the truth beside them was really annotated."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.text import counted
from conceptleak.data.types import Array, Bools
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import names_a_file
from conceptleak.io.name_roles import loose, words_of
from conceptleak.io.predictions.columns.pairing import Pair
from conceptleak.io.tables.cells import shown, to_numbers
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows
from conceptleak.io.tables.truth_cells import (
    ABSENT,
    MINUS,
    NUMBER,
    PRESENT,
    UNREADABLE,
    truth_codes,
)

_WORDS = {"mask", "masks", "known", "annotated", "observed", "visible", "certainty", "certainties"}
_RULE = re.compile(r"(.+?)\s*(>=|<=|>|<|==?)\s*(-?\d+(?:\.\d+)?)")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# Under a true mask, nearly every cell holds one filler. CUB's workers ticked a few that they
# could not see.
_FILLER_SHARE = 0.98


@dataclass
class MaskSource:
    """The fields of a mask, each with the concept that it is named for.

    `rule` is the comparison that known cells meet, such as `(">=", 3.0)`.
    """

    fields: dict[Field, str]
    rule: tuple[str, float] | None = None


def find_stated_mask(files: OpenFiles) -> MaskSource | None:
    reference, sources, rule = files.options.mask, files.truth_first, None
    if not reference:
        return None
    if (parts := _RULE.fullmatch(reference)) and not names_a_file(reference):
        reference, rule = parts[1], (parts[2], float(parts[3]))
    if "*" in reference:
        return MaskSource(files.claim(reference, sources, "--mask"), rule)
    named = files.named(reference, sources, "--mask")
    if isinstance(named, Source):
        fields = list(files.free(named))
        return MaskSource(_named_as_masks(fields) or {field: field.name for field in fields}, rule)
    files.used.add(named)
    return MaskSource({named: ""}, rule)


def is_mask_name(name: str) -> bool:
    return not _WORDS.isdisjoint(words_of(name))


def _named_as_masks(fields: Iterable[Field]) -> dict[Field, str]:
    return {
        field: "_".join(word for word in words_of(field.name) if word not in _WORDS)
        for field in fields
        if is_mask_name(field.name)
    }


def hidden_cells(
    stated: MaskSource | None, pairs: Sequence[Pair], codes: Array, rows: KeptRows, files: OpenFiles
) -> Bools | None:
    """Which of the (rows, pairs) `codes` a mask hides.

    A mask that no option names is used only if the truth under it is a filler.
    """
    if stated is None and files.options.is_for_model:
        return None
    beside = {pair.truth.column.field.source for pair in pairs if pair.truth}
    free = (
        field for source in files.truth_first if source in beside for field in files.free(source)
    )
    mask = stated or MaskSource(_named_as_masks(filter(rows.reaches, free)))
    values, fields = _mask_values(mask, pairs, rows, is_stated=stated is not None)
    if values is None:
        if stated is None:
            return None
        names = quoted(pair.name for pair in pairs)
        raise InputError(
            f'--mask "{files.options.mask}" fits none of the concepts {names}.\nGive an array of '
            f"shape (rows, {len(pairs)}), or columns named as the concepts. "
            f"{next(iter(mask.fields)).source.contents()}"
        )
    covered = ~np.isposinf(values)
    sign, threshold = mask.rule or (">", _lowest_grade(values[covered]))
    hidden = covered & ~_COMPARISONS.get(sign, operator.eq)(values, threshold)
    is_filler = _is_filler(codes[hidden])
    if stated is None and hidden.any() and not is_filler:
        files.log.tell(
            f'"{fields[0].name}" was not used as a mask, since the truth under it varies. To use '
            f"it, give --mask."
        )
        return None
    if (
        stated
        and not mask.rule
        and hidden.any()
        and not is_filler
        and _is_filler(codes[covered & ~hidden])
    ):
        raise InputError(
            f'The truth varies only where --mask "{files.options.mask}" is 0, so there 1 may mean '
            f'unknown.\nSay which cells are known: --mask "{files.options.mask}=0", or =1.'
        )
    files.used.update(fields)
    where = str(fields[0]) if len(fields) == 1 else f"the mask in {fields[0].source.name}"
    files.log.tell(
        f"Mask: {counted(int(hidden.sum()), 'true value')} read as unknown; known are those where "
        f"{where} is {sign} {threshold:g}."
    )
    is_yes_or_no = any(np.isin(codes, (no, PRESENT)).all() for no in (ABSENT, MINUS))
    if stated is None and hidden.any() and is_yes_or_no:
        files.log.warn(
            "mask_guessed",
            f"Going by its name, {where} marks which true values are known. Say so with --mask, "
            "or leave it out with --ignore.",
        )
    return hidden if hidden.any() else None


def _lowest_grade(values: Array) -> float:
    """0 marks unknown cells; or 1 does, among grades of certainty from 1 on, as in CUB."""
    known = values[~np.isnan(values)]
    return float(len(known) > 0 and known.min() >= 1 and known.max() > 1)


def _is_filler(codes: Array) -> bool:
    filled = codes[codes <= NUMBER]
    commonest = max(np.count_nonzero(filled == code) for code in (ABSENT, MINUS))
    return bool(commonest >= _FILLER_SHARE * len(filled))


def _mask_values(
    mask: MaskSource, pairs: Sequence[Pair], rows: KeptRows, *, is_stated: bool
) -> tuple[Array | None, list[Field]]:
    """(rows, pairs) numbers, infinite for a concept that has no mask; and the fields used."""

    def numbers(field: Field) -> Array:
        cells = rows.take(field, field.load())
        values = to_numbers(cells).astype(np.float32)
        if cells.dtype.kind not in "biuf":
            spelt = truth_codes(cells)
            values[spelt <= PRESENT] = spelt[spelt <= PRESENT]
            if is_stated and (odd := np.argwhere(spelt == UNREADABLE)).size:
                raise InputError(
                    f"{field.place(rows.position(field, int(odd[0, 0])))}: found "
                    f"{shown(cells[tuple(odd[0])])}.\nA mask holds 1 and 0, yes and no, or grades."
                )
        values[rows.unmatched(field)] = np.nan
        return values

    columns = [pair.truth.column for pair in pairs if pair.truth]
    for field, stem in mask.fields.items():
        if len(field.shape) == 2 and columns[0].index is not None:
            if field.width == columns[0].field.width:
                return numbers(field)[:, [column.index or 0 for column in columns]], [field]
        elif field.shape[1:] == (len(pairs),):
            return numbers(field), [field]
        elif field.is_column and not stem and is_stated:
            return np.repeat(numbers(field)[:, None], len(pairs), axis=1), [field]

    def key(name: str) -> str:
        return loose("_".join(words_of(name)))

    by_name = {key(stem): field for field, stem in mask.fields.items() if field.is_column}
    if not by_name:
        return None, []
    values, used = np.full((len(rows), len(pairs)), np.inf, dtype=np.float32), []
    for index, (pair, column) in enumerate(zip(pairs, columns, strict=True)):
        names = pair.name, column.field.name, pair.name.partition(LEVEL_SEPARATOR)[0]
        if found := next(filter(None, (by_name.get(key(name)) for name in names)), None):
            values[:, index] = numbers(found)
            used.append(found)
    return values if used else None, used
