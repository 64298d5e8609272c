"""The true concepts of the scored rows, and the policy for those that are not known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.text import counted
from conceptleak.data.types import Array, Bools
from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.log import ReadLog
from conceptleak.io.options import UnknownPolicy
from conceptleak.io.predictions.columns.pairing import Pair, level_key
from conceptleak.io.tables.cells import distinct_texts, shown
from conceptleak.io.tables.rows import KeptRows
from conceptleak.io.tables.truth_cells import (
    ABSENT,
    BLANK,
    MINUS,
    PRESENT,
    UNREADABLE,
    UNSURE,
    code_of_text,
    means_unknown,
    truth_codes,
)

UNKNOWN_SUFFIX = " unknown"

_POLICIES = "Choose what to do with it: --unknown drop | absent | present | state"


@dataclass
class TruthMatrix:
    """`values` is (rows, pairs) uint8. `unknown` marks rows for each concept with a third state."""

    values: Array
    unknown: dict[str, Bools] = field(default_factory=dict)


def read_truth(
    pairs: Sequence[Pair], rows: KeptRows, policy: UnknownPolicy | None, log: ReadLog
) -> TruthMatrix:
    """The truth of the kept rows. The policy `drop` takes rows out of `rows`."""
    columns = [pair.truth.column for pair in pairs if pair.truth]
    codes, holds = _gather(pairs, columns, rows)
    if codes.max() <= PRESENT:
        return TruthMatrix(codes)

    # CheXpert's -1 means uncertain, and CelebA's means absent. Only CheXpert also has zeros.
    minus, zero, blank = holds[MINUS], holds[ABSENT], holds[BLANK]
    is_uncertain = bool((minus & zero).any() or ((minus & blank).any() and zero.any()))
    if minus.any() and not is_uncertain:
        for column in np.flatnonzero(minus).tolist():
            codes[codes[:, column] == MINUS, column] = ABSENT
        names = quoted(pair.name for pair, has_minus in zip(pairs, minus, strict=True) if has_minus)
        if zero.any() or (minus & blank).any():
            log.warn(
                "minus_one_as_absent",
                f"In {names}, which hold no 0, -1 was read as absent. If it means uncertain, "
                "blank those cells and choose a policy with --unknown.",
            )
        else:
            log.tell("In the true concepts, -1 was read as absent and +1 as present.")

    worst = codes.max(axis=0)
    if worst.max() <= PRESENT:
        return TruthMatrix(codes)
    if worst.max() == UNREADABLE or policy is None:
        column = int(
            np.argmax(worst == UNREADABLE if worst.max() == UNREADABLE else worst > PRESENT)
        )
        raise _refusal(pairs[column], columns[column], codes[:, column], rows)
    return _apply(policy, pairs, codes, rows, log)


def _gather(
    pairs: Sequence[Pair], columns: list[FieldColumn], rows: KeptRows
) -> tuple[Array, dict[int, Bools]]:
    """The kept rows' codes, and for three codes, which columns hold them in any row at all."""
    first = columns[0].field
    rows.of(first)
    is_whole = [column.index for column in columns] == list(range(first.width))
    if is_whole and not any(pair.level for pair in pairs):
        codes = truth_codes(first.load_matrix(_second_of_one_hot))
        is_plain = codes.max() <= PRESENT
        holds = (
            {}
            if is_plain
            else {code: (codes == code).any(axis=0) for code in (ABSENT, MINUS, BLANK)}
        )
        return rows.take(first, codes), holds

    levels = defaultdict(list)
    for pair, column in zip(pairs, columns, strict=True):
        if pair.level:
            levels[column].append(level_key(pair.level))
    matrix = first.load_matrix(_second_of_one_hot) if columns[0].index is not None else None
    codes = np.empty((len(rows), len(pairs)), dtype=np.uint8)
    holds = {code: np.zeros(len(pairs), dtype=bool) for code in (ABSENT, MINUS, BLANK)}
    for index, (pair, column) in enumerate(zip(pairs, columns, strict=True)):
        values = column.field.load() if matrix is None else matrix[:, column.index]
        if pair.level:
            column_codes = _level_codes(values, level_key(pair.level), levels[column])
        else:
            column_codes = truth_codes(values)
            for code, flags in holds.items():
                flags[index] = (column_codes == code).any()
        codes[:, index] = rows.take(column.field, column_codes)
    return codes, holds


def _second_of_one_hot(values: Array) -> Array:
    """Of (absent, present), the second. A pair that is not one-hot is not known."""
    absent, present = values[..., 0], values[..., 1]
    agree = absent + present == 1
    return present if agree.all() else np.where(agree, present, np.nan)


def _level_codes(values: Array, level: str, levels: list[str]) -> Array:
    def code_of(text: str) -> int:
        key = level_key(text.removesuffix(".") if text[:1].isalpha() else text)
        if key in levels or level_key(text) in levels:
            return PRESENT if level in (key, level_key(text)) else ABSENT
        if means_unknown(text) or text == "-1":
            return BLANK
        return ABSENT if len(levels) == 1 else UNREADABLE

    texts, indices = distinct_texts(values)
    codes: Array = np.array([code_of(text) for text in texts], dtype=np.uint8)[indices]
    return codes


def _refusal(pair: Pair, column: FieldColumn, codes: Array, rows: KeptRows) -> InputError:
    code = UNREADABLE if UNREADABLE in codes else codes[np.argmax(codes > PRESENT)]
    row = rows.position(column.field, int(np.argmax(codes == code)))
    values = column.load()
    found = f"{column.place(row)}: found {shown(values[row])}"
    concept = pair.name.partition(LEVEL_SEPARATOR)[0]
    if code == UNREADABLE and pair.level:
        return InputError(
            f'{found}, a level of "{concept}" that has no score column.\n'
            f'Mend its spelling, add its scores, or give --ignore "{concept}".'
        )
    if code == UNREADABLE:
        return InputError(
            f"{found}, which means neither present nor absent.\nWrite 1 and 0, or yes and no. "
            f'If it is a level, give each level a column such as "{pair.name}::LEVEL_logit".'
        )
    if code == UNSURE and len(distinct_texts(values[:1000])[0]) > max(
        12, min(len(values), 1000) // 2
    ):
        cause = (
            "Nearly every value differs, so these may be scores or measurements: check --truth and "
            f'--concepts, or use --ignore "{pair.name}". Graded truth counts as unknown.'
        )
    elif code == MINUS:
        cause = 'The true concepts also hold 0 and 1, so -1 probably means "uncertain".'
    elif code == BLANK:
        cause = "The concept's true value is not known there."
    else:
        cause = "A true concept is 0 or 1, so this is graded, uncertain, or one of several levels."
    return InputError(f"{found}.\n{cause}\n{_POLICIES}")


def _apply(
    policy: UnknownPolicy, pairs: Sequence[Pair], codes: Array, rows: KeptRows, log: ReadLog
) -> TruthMatrix:
    concepts = _uncertain_concepts(pairs, codes)
    masks = {name: codes[:, columns[0]] > PRESENT for name, columns in concepts.items()}
    count = counted(sum(map(np.count_nonzero, masks.values())), "unknown value")
    told = f"{count} in {quoted(concepts)}"
    if policy == "drop":
        known = codes.max(axis=1) <= PRESENT
        if not known.any():
            raise InputError(
                f"Every row has an unknown value ({told}), so --unknown drop leaves none.\n"
                "Choose another policy, or leave concepts out with --ignore."
            )
        log.tell(f"Dropped {(~known).sum():,} of {len(known):,} rows for {told} (--unknown drop).")
        rows.keep(known)
        return TruthMatrix(codes[known])

    for name, columns in concepts.items():
        marked = columns if policy == "present" else []
        if len(columns) > 1:
            marked = [_level_for(policy, name, {pairs[j].name: j for j in columns})]
        for column in columns:
            codes[masks[name], column] = column in marked
    if policy != "state":
        log.tell(f"Read {told} as {policy} (--unknown {policy}).")
        return TruthMatrix(codes)
    added = {name + UNKNOWN_SUFFIX: mask for name, mask in masks.items()}
    log.tell(
        f"Kept {told} as a state of its own (--unknown state): added {quoted(added)}, "
        "with constant scores."
    )
    return TruthMatrix(codes, added)


def _uncertain_concepts(pairs: Sequence[Pair], codes: Array) -> dict[str, list[int]]:
    """The concepts with unknown values, and their columns: several for a categorical one."""
    families = defaultdict(list)
    for column in np.flatnonzero(codes.max(axis=0) > PRESENT).tolist():
        families[pairs[column].name.partition(LEVEL_SEPARATOR)[0]].append(column)
    concepts = {}
    for name, columns in families.items():
        block = codes[:, columns]
        is_categorical = ((block > PRESENT).all(axis=1) | (block.sum(axis=1) == 1)).all()
        if len(columns) > 1 and is_categorical:
            concepts[name] = columns
        else:
            concepts |= {pairs[column].name: [column] for column in columns}
    return concepts


def _level_for(policy: UnknownPolicy, concept: str, columns: dict[str, int]) -> int:
    """The level that a categorical concept takes where it is not known."""
    meaning = PRESENT if policy == "present" else ABSENT
    for name, column in columns.items():
        level = name.partition(LEVEL_SEPARATOR)[2].casefold()
        if code_of_text("absent" if level == "none" else level) == meaning:
            return column
    if policy == "state":  # any level will do, as the added concept tells these rows apart
        return columns[min(columns)]
    raise InputError(
        f'--unknown {policy} does not apply to "{concept}", which has no such level: '
        f"{quoted(columns)}.\nUse --unknown drop or --unknown state."
    )
