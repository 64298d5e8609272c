"""The scores as one matrix, and the scale that they are on."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale, resolve_scale, to_logits
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Bools, Floats
from conceptleak.io import limits
from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import key_role
from conceptleak.io.predictions.columns.pairing import Pair
from conceptleak.io.tables.cells import shown, to_numbers
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows

SCALE_NAMES = {"logit": "logits", "probability": "probabilities", "raw": "raw scores"}

_COLUMNS_AT_ONCE = 8
_FEWEST_ROWS_TO_JUDGE = 20
_ROWS_TO_COMPARE = 2000
_MOST_GRADES = 20
_EITHER_MARK = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def read_numbers(columns: Sequence[FieldColumn], rows: KeptRows, log: ReadLog) -> Floats:
    """The kept rows of some columns, as float32 or float64 with no NaN."""
    first = columns[0].field
    limits.check_shape((len(rows), len(columns)), first.source.name, item_bytes=4)
    if columns[0].index is None:
        matrix = _from_columns(columns, rows)
    else:
        rows.of(first)
        matrix = to_numbers(first.load_matrix(lambda values: _from_two(values, log)))
        indices = [column.index or 0 for column in columns]
        matrix = rows.take(
            first, matrix if indices == list(range(first.width)) else matrix[:, indices]
        )
        matrix = np.require(matrix, _float_type(matrix), "W")
    if np.isnan(matrix.min()):
        missing = np.isnan(matrix)
        row, index = np.unravel_index(missing.argmax(), matrix.shape)
        column = columns[int(index)]
        position = rows.position(column.field, int(row))
        raise InputError(
            f"{column.place(position)}: found {shown(column.load()[position])}, which is not a "
            f"number ({np.count_nonzero(missing):,} in all).\n"
            "Remove those rows, or compute their scores again."
        )
    return matrix


def _float_type(values: Array) -> type[np.floating]:
    return np.float32 if values.dtype.kind == "f" and values.itemsize <= 4 else np.float64


def _from_columns(columns: Sequence[FieldColumn], rows: KeptRows) -> Floats:
    matrix: Floats = np.empty((len(rows), len(columns)), dtype=np.float32)
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        block = [_column(column, rows) for column in columns[start : start + _COLUMNS_AT_ONCE]]
        if matrix.dtype == np.float32 and any(
            _float_type(values) is np.float64 for values in block
        ):
            narrow, matrix = matrix[:, :start], np.empty(matrix.shape)
            matrix[:, :start] = narrow
            del narrow
        # Several at a time, since writing one column of a wide matrix misses the cache on each row.
        matrix[:, start : start + len(block)] = np.array(block).T
    return matrix


def _column(column: FieldColumn, rows: KeptRows) -> Array:
    values = rows.take(column.field, column.field.load())
    if values.dtype == object:
        _check_decimal_marks(values, column, rows)
    return to_numbers(values)


def _check_decimal_marks(values: Array, column: FieldColumn, rows: KeptRows) -> None:
    """Beside 0.5, the cell 1,234 could be a thousand or one; so could 1.234 beside 0,5."""
    texts = {row: cell.strip() for row, cell in enumerate(values) if isinstance(cell, str)}
    commas = [row for row, text in texts.items() if "," in text and "." not in text]
    points = [row for row, text in texts.items() if "." in text]
    for row in min(commas, points, key=len):
        if _EITHER_MARK.fullmatch(texts[row]):
            raise InputError(
                f"{column.place(rows.position(column.field, row))}: found {texts[row]}, but the "
                "column mixes decimal points and commas, so this could be a thousand times "
                "larger.\nSave the file again with one kind of decimal mark."
            )


def _from_two(values: Array, log: ReadLog) -> Array:
    """One score from a pair for (absent, present)."""
    values = to_numbers(values)
    absent, present = values[..., 0], values[..., 1]
    with np.errstate(invalid="ignore"):
        if np.nanmin(values) >= 0 and not (np.abs(absent + present - 1) > 0.02).any():
            log.tell("Of the two probabilities per concept, the second was read as present.")
            return present
        log.tell("Of the two logits per concept, the second minus the first was read.")
        difference: Array = np.subtract(present, absent, dtype=_float_type(values))
    return difference


def settle_scale(
    scores: Floats,
    pairs: Sequence[Pair],
    truth: Array | None,
    stated: Scale | None,
    log: ReadLog,
    *,
    is_for_model: bool,
    are_graded: bool,
) -> tuple[Scale, str]:
    """The scale, and what gave it: `option`, `names` or `values`. Mixed columns become logits."""
    named = [pair.score.meaning.scale for pair in pairs]
    lows, highs = scores.min(axis=0), scores.max(axis=0)
    is_bounded = (lows >= -1e-6) & (highs <= 1 + 1e-6)
    if stated is None:
        for index in np.flatnonzero(~is_bounded).tolist():
            if named[index] == "probability":
                raise InputError(
                    f"The {pairs[index].score.column.field} is named as probabilities, but runs "
                    f"from {lows[index]:.4g} to {highs[index]:.4g}.\nState the scale with "
                    "--scale logit or --scale raw, or divide percentages by 100."
                )
    kinds = set(named)
    if len(kinds) > 1 and stated in (None, "logit") and ("logit" in kinds or not is_bounded.all()):
        convert = [
            j for j, scale in enumerate(named) if is_bounded[j] and scale in (None, "probability")
        ]
        if convert and "raw" not in kinds:
            names = [pairs[j].name for j in convert]
            schema = ConceptSchema.infer(names, None if truth is None else truth[:, convert])
            scores[:, convert] = to_logits(scores[:, convert], "probability", schema)
            log.warn(
                "mixed_scales",
                f"The scores of {quoted(names)} were read as probabilities and turned into logits, "
                "as the other concepts' are. Save every score on one scale, as logits if you can.",
            )
            return "logit", "option" if stated else "names"
    if stated:
        return resolve_scale(stated, scores), "option"
    by_name = next(
        (scale for scale in ("raw", "logit") if scale in kinds),
        named[0] if len(kinds) == 1 else None,
    )
    if by_name is None and not is_bounded.all():
        if are_graded:  # what predicts a grade or a measurement is no logit
            return "raw", "values"
        _warn_unless_logits(scores, pairs, is_bounded & (lows < highs), log)
    if by_name == "logit" and is_bounded.all() and len(scores) >= _FEWEST_ROWS_TO_JUDGE:
        if is_for_model:  # which knows whether its own logits were ever so small
            return "probability", "values"
        log.warn(
            "logits_look_like_probabilities",
            "The scores are named as logits, but all lie between 0 and 1. If they are "
            "probabilities, give --scale probability.",
        )
    return resolve_scale(by_name or "auto", scores), "names" if by_name else "values"


def _warn_unless_logits(
    scores: Floats, pairs: Sequence[Pair], is_bounded: Bools, log: ReadLog
) -> None:
    """Warn where scores are taken for logits only because they are not probabilities."""
    if len(scores) < _FEWEST_ROWS_TO_JUDGE:
        return
    sample = scores[:: 1 + len(scores) // 10_000]
    if np.mean((sample >= 0) & (sample <= 1)) > 0.95:
        column = int(np.argmax((scores.min(axis=0) < 0) | (scores.max(axis=0) > 1)))
        stray = scores[np.abs(scores[:, column] - 0.5).argmax(), column]
        evidence = (
            f'nearly all lie between 0 and 1, while "{pairs[column].name}" holds {stray:g}. If '
            "they are probabilities, mend such values"
        )
    elif is_bounded.any():
        names = quoted(
            pair.name for pair, bounded in zip(pairs, is_bounded, strict=True) if bounded
        )
        evidence = f"those of {names} lie between 0 and 1. Save every score on one scale"
    else:
        return
    log.warn(
        "scale_guessed",
        f"The scores were read as logits, but {evidence}; or else give --scale logit or "
        "--scale raw.",
    )


def check_truth_is_no_copy(
    scores: Floats, truth: Array, graded: list[int], pairs: Sequence[Pair]
) -> None:
    """Scores would pass for measured truth, and nothing could then seem to leak."""
    for column in graded:
        known = np.flatnonzero(~np.isnan(truth[:, column]))[:_ROWS_TO_COMPARE]
        values = truth[known, column][np.lexsort((truth[known, column], scores[known, column]))]
        found = pairs[column].truth
        if found and len(np.unique(values)) > _MOST_GRADES and (np.diff(values) >= 0).all():
            field = found.column.field
            raise InputError(
                f'The {field} rises exactly with the scores of "{pairs[column].name}", so it holds '
                "those scores again, and not their truth.\nName the truth with --truth or "
                f'--concepts, or give --ignore "{field.name}".'
            )


def check_are_scores(scores: Array, first: Pair, files: OpenFiles) -> None:
    field = first.score.column.field
    if files.options.scores or first.score.column.index is None or key_role(field.name) != "truth":
        return
    if np.isin(scores[:1000], (-1, 0, 1)).all():
        raise InputError(
            f"The {field} holds only zeros and ones, so it is probably the truth, and no scores "
            "were found.\nGive the file of predictions first, and this one with --truth. If these "
            f"are the scores, say so with --scores {field.name}."
        )
