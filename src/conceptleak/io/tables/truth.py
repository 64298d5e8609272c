"""The true concepts of the scored rows: yes or no, levels, grades, measurements, or unknown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Array, Bools
from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.predictions.columns.pairing import Pair
from conceptleak.io.tables.cells import shown, to_numbers
from conceptleak.io.tables.levels import level_codes, level_key, merge_finer_levels, remap
from conceptleak.io.tables.masks import MaskSource, hidden_cells
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows
from conceptleak.io.tables.truth_cells import (
    ABSENT,
    BLANK,
    MINUS,
    NUMBER,
    PRESENT,
    UNREADABLE,
    UNSURE,
    truth_codes,
)
from conceptleak.io.tables.unknown import apply_policy

_POLICIES = "Choose what to do with it: --unknown drop | absent | present | state | hide"
# From this many cells on, a table of zeros, ones and NaN is kept in half precision.
_MANY_CELLS = 4_000_000


@dataclass
class TruthMatrix:
    """The truth of every pair, and of the concepts that `--unknown state` adds.

    Attributes:
        values: (rows, pairs); uint8 if all are known zeros and ones, and else floats with NaN.
        graded: the columns that hold other numbers too.
    """

    values: Array
    graded: list[int]
    states: dict[str, Bools]


@dataclass
class _Cells:
    """The kept rows of the pairs that have truth. `numbers` has the graded columns' values."""

    pairs: list[Pair]
    columns: list[FieldColumn]
    codes: Array
    numbers: dict[int, Array]
    # For ABSENT, MINUS and BLANK, the columns that hold one in any row of the file, kept or not.
    holds: dict[int, Bools]


def read_truth(
    pairs: Sequence[Pair],
    rows: KeptRows,
    files: OpenFiles,
    mask: MaskSource | None,
    kinds: Mapping[str, str],
    *,
    has_states: bool = False,
) -> TruthMatrix:
    """The truth of the kept rows. The policy `drop` takes rows out of `rows`.

    `has_states` says that the model for which these are read was fitted with `--unknown state`.
    """
    policy = files.options.unknown or ("state" if has_states else None)
    places = [index for index, pair in enumerate(pairs) if pair.truth]
    cells = _gather([pairs[index] for index in places], rows, files, kinds)
    codes = cells.codes
    if (hidden := hidden_cells(mask, cells.pairs, codes, rows, files)) is not None:
        codes = cells.codes = np.where(hidden, np.uint8(BLANK), codes)
        cells.holds = _holding(codes)
    if len(places) == len(pairs) and codes.max() <= PRESENT:
        return TruthMatrix(codes, [], {})

    if policy is not None:
        _read_third_value_as_unknown(cells, files, kinds)
    _read_minus_one(cells, files)
    worst = codes.max(axis=0)
    is_graded = np.isin(np.arange(len(worst)), list(cells.numbers))
    is_refused = worst == UNREADABLE
    if policy is None and not is_refused.any():
        is_refused = (codes == MINUS).any(axis=0) & ~is_graded
    if files.options.is_for_model and not is_refused.any():
        is_refused = is_graded | ((worst > PRESENT) & (policy in (None, "hide")))
    if is_refused.any():
        raise _refusal(cells, int(is_refused.argmax()), rows)

    is_large = len(rows) * len(pairs) > _MANY_CELLS and len(places) < len(pairs)
    dtype = np.float64 if cells.numbers else np.float16 if is_large else np.float32
    values = np.array([0, 1, *[np.nan] * UNREADABLE], dtype=dtype)[codes]
    for column, numbers in cells.numbers.items():
        is_number = np.isin(codes[:, column], (MINUS, NUMBER))
        values[is_number, column] = numbers[is_number]
    states: dict[str, Bools] = {}
    if policy not in (None, "hide") and np.isnan(values).any():
        known, states = apply_policy(policy, [pair.name for pair in cells.pairs], values, files.log)
        if known is not None:
            rows.keep(known)
            values = values[known]
    if len(places) < len(pairs):
        annotated, values = values, np.full((len(rows), len(pairs)), np.nan, dtype=dtype)
        values[:, places] = annotated
    return TruthMatrix(values, [places[column] for column in cells.numbers], states)


def _gather(
    pairs: list[Pair], rows: KeptRows, files: OpenFiles, kinds: Mapping[str, str]
) -> _Cells:
    columns = [pair.truth.column for pair in pairs if pair.truth]
    first, mapping = columns[0].field, files.options.level_map
    rows.of(first)
    matrices = {
        field: field.load_matrix(_second_of_one_hot)
        for field in {column.field for column in columns if column.index is not None}
    }
    is_whole = columns == [FieldColumn(first, j, column.name) for j, column in enumerate(columns)]
    if (
        is_whole
        and len(columns) == first.width
        and not (mapping or kinds or any(pair.level for pair in pairs))
    ):
        # A wide matrix is slow to go through by column, and nearly always needs no more than this.
        codes = truth_codes(matrices[first])
        is_plain = codes.max() <= PRESENT
        if (is_plain or not np.isin(codes, (NUMBER, UNREADABLE)).any()) and not rows.unmatched(
            first
        ).any():
            return _Cells(
                pairs,
                columns,
                rows.take(first, codes),
                {},
                _holding(codes[: 0 if is_plain else None]),
            )

    levels = defaultdict(list)
    for pair, column in zip(pairs, columns, strict=True):
        if pair.level:
            levels[column].append(level_key(pair.level))
    codes = np.empty((len(pairs), len(rows)), dtype=np.uint8)
    holds = {code: np.zeros(len(pairs), dtype=bool) for code in (ABSENT, MINUS, BLANK)}
    numbers = {}
    for index, (pair, column) in enumerate(zip(pairs, columns, strict=True)):
        field = column.field
        values = field.load() if column.index is None else matrices[field][:, column.index]
        values = remap(values, pair.name, mapping)
        if pair.level:
            in_file = level_codes(values, level_key(pair.level), levels[column])
        else:
            in_file = truth_codes(values)
            if in_file.max() == UNREADABLE and pair.score.meaning.scale in ("logit", "probability"):
                in_file = merge_finer_levels(values, in_file, pair.name, files.log)
            if NUMBER in in_file or kinds.get(pair.name) in ("ordinal", "continuous"):
                numbers[index] = rows.take(field, to_numbers(values))
            else:
                for code, flags in holds.items():
                    flags[index] = code in in_file
        codes[index] = rows.take(field, in_file)
        codes[index, rows.unmatched(field)] = BLANK
    return _Cells(pairs, columns, np.ascontiguousarray(codes.T), numbers, holds)


def _holding(codes: Array) -> dict[int, Bools]:
    return {code: (codes == code).any(axis=0) for code in (ABSENT, MINUS, BLANK)}


def _second_of_one_hot(values: Array) -> Array:
    """Of (absent, present), the second. A pair that does not add up to 1 is not known."""
    absent, present = to_numbers(values[..., 0]), to_numbers(values[..., 1])
    agree = np.isclose(absent + present, 1)
    return present if agree.all() else np.where(agree, present, np.nan)


def _read_third_value_as_unknown(cells: _Cells, files: OpenFiles, kinds: Mapping[str, str]) -> None:
    """Someone who names a policy means it for a lone 0.5 or 9 beside 0 and 1, which is no grade."""
    others = {
        column: np.unique(numbers[cells.codes[:, column] == NUMBER]).tolist()
        for column, numbers in cells.numbers.items()
        if cells.pairs[column].name not in kinds
    }
    values = {value for found in others.values() for value in found}
    has_scale = values and any(MINUS in cells.codes[:, column] for column in others)
    if len(values) <= 1 and others and not has_scale:
        for column in others:
            cells.codes[cells.codes[:, column] == NUMBER, column] = UNSURE
            del cells.numbers[column]
        for value in values:
            files.log.tell(
                f"In the true concepts, {value:g} was read as unknown. For a grade, give "
                "--concept-kinds ordinal."
            )


def _read_minus_one(cells: _Cells, files: OpenFiles) -> None:
    """CheXpert's -1 means uncertain, and CelebA's means absent. Only CheXpert also has zeros."""
    is_binary = ~np.isin(np.arange(len(cells.pairs)), list(cells.numbers))
    minus, zero, blank = (cells.holds[code] & is_binary for code in (MINUS, ABSENT, BLANK))
    if not minus.any() or (minus & zero).any() or ((minus & blank).any() and zero.any()):
        return
    for column in np.flatnonzero(minus).tolist():
        cells.codes[cells.codes[:, column] == MINUS, column] = ABSENT
    if zero.any() or (minus & blank).any():
        names = quoted(cells.pairs[column].name for column in np.flatnonzero(minus))
        files.log.warn(
            "minus_one_as_absent",
            f"In {names}, which hold no 0, -1 was read as absent. If it means uncertain, give "
            "--levels=-1=unknown.",
        )
    else:
        files.log.tell("In the true concepts, -1 was read as absent and +1 as present.")


def _refusal(cells: _Cells, index: int, rows: KeptRows) -> InputError:
    pair, column, codes = cells.pairs[index], cells.columns[index], cells.codes[:, index]
    code = next(
        code
        for code in (UNREADABLE, NUMBER, MINUS, UNSURE, BLANK, PRESENT, ABSENT)
        if code in codes
    )
    row = rows.position(column.field, int(np.argmax(codes == code)))
    value = shown(column.load()[row])
    found, concept = f"{column.place(row)}: found {value}", pair.name.partition(LEVEL_SEPARATOR)[0]
    mapping = f'--levels "{concept}:{value.strip(chr(34))}='
    if code == UNREADABLE and pair.level:
        return InputError(
            f'{found}, a level of "{concept}" that has no score column.\nMend its spelling, add '
            f'its scores, read it as another with {mapping}{pair.level}", or give '
            f'--ignore "{concept}".'
        )
    if code == UNREADABLE:
        return InputError(
            f"{found}, which means neither present nor absent.\nWrite 1 and 0, or yes and no; or "
            f'say what it means, with {mapping}present" or a grade. If it is a level, give each '
            f'level a column such as "{pair.name}::LEVEL_logit".'
        )
    if index in cells.numbers:
        return InputError(
            f"{found}, but a fitted model needs zeros and ones.\nMap it with --levels."
        )
    cause = "The concept's true value is not known there."
    if code == MINUS:
        cause = (
            'The true concepts also hold 0 and 1, so -1 probably means "uncertain". If it is a '
            "grade, give --concept-kinds ordinal."
        )
    return InputError(f"{found}.\n{cause}\n{_POLICIES}")
