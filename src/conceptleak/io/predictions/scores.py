"""The scores as one matrix, and the scale that they are on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import to_logits
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Floats
from conceptleak.io import limits
from conceptleak.io.formats.fields import with_block
from conceptleak.io.predictions.columns import Column
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import shown, to_numbers
from conceptleak.io.tables.rows import Rows

SCALE_NAMES = {"logit": "logits", "probability": "probabilities", "raw": "raw scores"}
_COLUMNS_AT_ONCE = 8
# So many logits in a row do not all fall between 0 and 1.
_FEWEST_ROWS_TO_JUDGE = 20


def read_numbers(columns: Sequence[Column], rows: Rows) -> Floats:
    """The kept rows of some columns, as float32 or float64 with no NaN."""
    first = columns[0].field
    limits.check_shape((len(rows), len(columns)), first.source.name, item_bytes=4)
    if columns[0].index is None:
        # Several at a time, since writing one column of a wide matrix misses the cache on each row.
        matrix = np.empty((len(rows), len(columns)), np.float32)
        block: Array = np.empty((_COLUMNS_AT_ONCE, len(rows)), np.float32)
        for at, column in enumerate(columns):
            values, place = to_numbers(rows.take(column.field, column.load())), at % len(block)
            block = with_block(block, place, values.astype(_float_type(values), copy=False)[None])
            if place == len(block) - 1 or at == len(columns) - 1:
                matrix = with_block(matrix.T, at - place, block[: place + 1]).T
    else:
        rows.of(first)
        matrix, indices = to_numbers(first.load()), [column.index or 0 for column in columns]
        matrix = rows.take(
            first, matrix if indices == [*range(first.width)] else matrix[:, indices]
        )
        matrix = np.require(matrix, _float_type(matrix), "W")
    if np.isnan(matrix.min()):
        missing = np.argwhere(np.isnan(matrix))
        column = columns[missing[0, 1]]
        position = int(rows.of(column.field)[missing[0, 0]])
        raise InputError(
            f"{column.place(position)}: found {shown(column.load()[position])}, where a number "
            f"belongs ({len(missing):,} in all).\nMend or remove those rows."
        )
    return matrix


def _float_type(values: Array) -> type[np.floating]:
    return np.float32 if values.dtype.kind == "f" and values.itemsize <= 4 else np.float64


def settle_scale(scores: Floats, columns: dict[str, Column], stated: str, rows: Rows) -> str:
    """The scale that an option or the names state, and else `auto`.

    Columns that are named as probabilities, beside logits, are turned into logits.
    """
    names, named = list(columns), [column.scale for column in columns.values()]
    options, first = rows.files.options, columns[names[0]].field
    judged = scores if "probability" in named else scores[:1000]
    lows, highs = judged.min(axis=0), judged.max(axis=0)
    is_bounded = (lows >= -1e-6) & (highs <= 1 + 1e-6)
    is_judged = len(scores) >= _FEWEST_ROWS_TO_JUDGE
    if is_judged and stated != "raw":
        _check_folds(scores, rows)
    for j in np.flatnonzero(~is_bounded).tolist() if stated == "auto" else ():
        if named[j] == "probability":
            raise OptionError(
                f"The {columns[names[j]].field} is named as probabilities, but runs from "
                f"{lows[j]:.4g} to {highs[j]:.4g}.",
                "State the scale with --scale logit or raw, or divide percentages by 100.",
                scale="logit" if lows[j] < 0 else "raw",
            )
    if {*named} == {"logit", "probability"} and stated in ("auto", "logit"):
        mixed = [j for j, scale in enumerate(named) if scale == "probability" and is_bounded[j]]
        schema = ConceptSchema.infer([names[j] for j in mixed], None)
        scores[:, mixed] = to_logits(scores[:, mixed], "probability", schema)
        rows.files.log.tell(f"Turned the probabilities of {quoted(schema.names)} into logits.")
        return "logit"
    if stated != "auto" or len({*named}) > 1 or not named[0]:
        return stated
    if named[0] != "logit" or not (is_judged and is_bounded.all()):
        return named[0]
    if options.is_for_model:  # which knows whether its own logits were ever so small
        return "auto"
    raise OptionError(
        f"The {first} is named as logits, but all scores lie between 0 and 1.",
        "State the scale with --scale probability or logit.",
        scale="probability",
    )


def check_one_scale(data: ConceptData) -> None:
    """Refuse scores that were taken for logits, if some concepts' look like probabilities."""
    columns = data.schema.columns_of_kind("binary")
    if data.is_scale_stated or data.scale != "logit" or len(data) < _FEWEST_ROWS_TO_JUDGE:
        return
    lows, highs = data.scores.min(axis=0)[columns], data.scores.max(axis=0)[columns]
    is_bounded = (lows >= 0) & (highs <= 1) & (lows < 0.5) & (highs > 0.5)
    if is_bounded.any() and np.mean(np.abs(data.scores[:1000, columns] - 0.5) > 0.5) > 0.1:
        raise InputError(
            f"The scores of {quoted(np.array(data.names)[columns][is_bounded])} lie between 0 and "
            "1, as probabilities do, but the others do not.\nSave all on one scale, or state it "
            "with --scale logit or raw."
        )


def _check_folds(scores: Floats, rows: Rows) -> None:
    parts = rows.files.main.parts
    edges = np.searchsorted(rows.kept, np.cumsum([length for _, length in parts]))
    is_bounded = {
        bool(block.min() >= -1e-6 and block.max() <= 1 + 1e-6): name
        for (name, _), block in zip(parts, np.split(scores, edges), strict=False)
        if block.size >= _FEWEST_ROWS_TO_JUDGE
    }
    if len(is_bounded) > 1:
        raise InputError(
            f"The folds' scales differ: the scores in {is_bounded[True]} lie between 0 and 1, as "
            f"probabilities do, and those in {is_bounded[False]} do not.\nSave all as logits."
        )
