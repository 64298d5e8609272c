"""True concepts of any kind, checked: yes or no, levels, grades, measurements, and unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from conceptleak.data import arrays, truth_table
from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.known import KnownBlock, known_extent
from conceptleak.data.scales import Scale
from conceptleak.data.schema import ConceptKind, ConceptSchema, level_families
from conceptleak.data.types import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Truth:
    """`ConceptData.concepts`, with the schema that it shows and what was guessed."""

    values: Array | None
    schema: ConceptSchema
    notices: list[Notice]


def read_truth(
    concepts: Any,
    scores: Floats,
    scale: Scale,
    names: Sequence[str],
    *,
    aliases: Sequence[str] | None,
    labels: Array | None,
    row_ids: Any,
    kinds: str | Mapping[str, str] | None,
) -> Truth:
    """Place `concepts` beside the scores, and find each concept's kind unless `kinds` says.

    Args:
        aliases: the scores' column names, if they came in a frame.
        labels: by which a (classes, concepts) matrix is looked up.
        row_ids: among which the index of a shorter frame names the annotated rows.
    """
    stated = _stated_kinds(kinds, names)
    notices: list[Notice] = []
    table: Array = np.empty((0, 0))
    rows: Ints = np.arange(0)
    columns = rows
    if concepts is not None:
        table, columns = truth_table.match_columns(concepts, names, aliases)
        fits = len(columns) == len(names) or truth_table.is_named(concepts, names, aliases)
        rows = np.arange(len(scores))
        if fits and len(table) != len(scores):
            by_class = None
            if labels is not None and labels.ndim == 1:
                by_class = truth_table.rows_of_classes(concepts, len(table), labels)
            if by_class is not None:
                table, notices = table[by_class[0]], by_class[1]
            elif (named := truth_table.annotated_rows(concepts, row_ids)) is not None:
                rows = named
        if not fits or len(table) != len(rows):
            raise InputError(_misfit(table.shape, scores.shape))

    whole = table if table.shape == scores.shape else None
    if table.size:
        has_row, has_column = known_extent(table)
        if not (has_row.all() and has_column.all()):
            table = table[np.ix_(has_row, has_column)]
            rows, columns = rows[has_row], columns[has_column]
    block = KnownBlock(
        table, rows, {column: index for index, column in enumerate(columns.tolist())}
    )
    graded = block.find_grades(names, stated, notices)
    is_all_measured = len(graded) == len(names) and all(
        c.kind == "continuous" for c in graded.values()
    )
    if is_all_measured and not stated and np.isin(scores, (0, 1)).all():
        message = (
            "The scores are all 0 or 1, and the true concepts were read as measurements. "
            "Check that the two are not swapped."
        )
        notices.append(Notice("truth_looks_predicted", message))
    stems = _categorical_stems(block, scores, scale, names, stated, notices)
    schema = ConceptSchema.joining(names, stems)
    schema = replace(schema, concepts=tuple(graded.get(c.name, c) for c in schema.concepts))
    if not table.size:
        return Truth(None, schema, notices)
    if block.values.shape == scores.shape and not graded and not np.isnan(block.values.min()):
        return Truth(arrays.check_truth(block.values, names), schema, notices)
    if whole is not None and block.values is table and whole.dtype.kind == "f":
        return Truth(whole, schema, notices)
    return Truth(block.spread(scores.shape), schema, notices)


def _misfit(found: tuple[int, ...], expected: tuple[int, ...]) -> str:
    remedy = (
        "One of them is transposed: pass one row per case."
        if found == expected[::-1]
        else "Pass the true value of each score for the same rows, with NaN for unknown; a frame "
        "whose columns and index name some of them; or one row per class."
    )
    return f"concepts has shape {found}, but the scores have shape {expected}.\n{remedy}"


def _stated_kinds(kinds: str | Mapping[str, str] | None, names: Sequence[str]) -> dict[str, str]:
    """By column name, and by the stem of `stem::level` columns."""
    families = level_families(names)
    if isinstance(kinds, str):
        kinds = dict.fromkeys(families if kinds == "categorical" else names, kinds)
    stated = dict(kinds or {})
    if strays := sorted(stated.keys() - {*names, *families}):
        raise InputError(f"concept_kinds names {quoted(strays)}. Use any of {quoted(names)}.")
    for name, kind in list(stated.items()):
        if kind not in get_args(ConceptKind) or (kind == "categorical" and name not in families):
            raise InputError(
                f'concept_kinds: "{name}" cannot be {kind!r}. Use binary, ordinal or continuous; '
                "or categorical, for scores named concept::level."
            )
        if name in families and kind != "categorical":
            stated |= {names[column]: kind for column in families[name]}
    return stated


def _categorical_stems(
    block: KnownBlock,
    scores: Floats,
    scale: Scale,
    names: Sequence[str],
    stated: Mapping[str, str],
    notices: list[Notice],
) -> list[str]:
    """The `stem::level` families whose levels exclude each other: by their truth, if any."""
    shown: list[str] = []
    unseen: list[str] = []
    is_refuted = False
    for stem, columns in level_families(names).items():
        is_stated = stated.get(stem) == "categorical"
        if any(names[column] in stated for column in columns):
            continue
        if not any(column in block.position for column in columns):
            is_softmax = scale == "probability" and np.allclose(
                scores[:, columns].sum(axis=1), 1.0, atol=0.02
            )
            (shown if is_stated or is_softmax else unseen).append(stem)
        elif block.complete_one_hot(columns, is_stated):
            shown.append(stem)
        elif is_stated:
            raise InputError(f'concepts: "{stem}" is categorical, so it needs one 1 in each row.')
        else:
            is_refuted = True
    # Nothing in logits tells a softmax from sigmoids, since a softmax ignores any added constant.
    if scale != "logit" or is_refuted or not unseen:
        return shown
    message = (
        f"Without true values, the logits of {quoted(unseen, most=3)} were each read as a softmax "
        'over their levels. If several levels can hold at once, pass concept_kinds="binary" '
        "(--concept-kinds binary)."
    )
    notices.append(Notice("levels_assumed", message))
    return shown + unseen
