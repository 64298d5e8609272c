"""True concepts of any kind, checked: yes or no, levels, grades, measurements, and unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.annotators import majority
from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.known import KnownBlock, known_extent
from conceptleak.data.scales import Scale
from conceptleak.data.schema import ConceptKind, ConceptSchema, level_families
from conceptleak.data.truth_table import Layout, Placed
from conceptleak.data.types import Array, Floats

# Rows that repeat another's class. With fewer, one vector for each class may be chance.
_FEWEST_REPEATS = 30


@dataclass(frozen=True, eq=False)
class Truth:
    """`ConceptData.concepts` and `readings`, with the schema that they show and the doubts."""

    values: Array | None
    schema: ConceptSchema
    notices: list[Notice]
    readings: Floats | None = None


def read_truth(
    tables: Mapping[str, Any],
    scores: Floats,
    scale: Scale,
    layout: Layout,
    kinds: str | Mapping[str, str] | None,
) -> Truth:
    """Place each annotator's table beside the scores. Their values show each concept's kind."""
    names, notices = layout.names, list[Notice]()
    stated = _stated_kinds(kinds, names)
    placed = {role: layout.place(table, role, notices) for role, table in tables.items()}
    table, rows, columns = _stacked(placed, names)
    annotators = np.repeat(np.arange(len(placed)), [len(part[1]) for part in placed.values()])
    whole = table if table.shape == scores.shape else None
    if table.size:
        has_row, has_column = known_extent(table)
        if not (has_row.all() and has_column.all()):
            table = table[np.ix_(has_row, has_column)]
            rows, columns, annotators = rows[has_row], columns[has_column], annotators[has_row]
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
            "The two may be swapped.\nIf they are not, pass "
            'concept_kinds="continuous" (--concept-kinds continuous).'
        )
        notices.append(Notice("truth_looks_predicted", message, refuses=True))
    stems = _categorical_stems(block, scores, scale, names, stated, notices)
    schema = ConceptSchema.joining(names, stems)
    schema = replace(schema, concepts=tuple(graded.get(c.name, c) for c in schema.concepts))
    if not table.size:
        return Truth(None, schema, notices)
    if len(placed) > 1:
        readings = np.full((len(placed), *scores.shape), np.nan, np.result_type(table, np.float32))
        readings[annotators[:, None], rows[:, None], columns] = block.values
        return Truth(compact(majority(readings, schema), schema), schema, notices, readings)
    if whole is None or block.values is not table or (graded and whole.dtype.kind != "f"):
        whole = block.spread(scores.shape)
    return Truth(compact(whole, schema), schema, notices)


def _stacked(placed: Mapping[str, Placed], names: Sequence[str]) -> Placed:
    """The annotators' tables, one below the other."""
    if len(placed) < 2:
        return next(iter(placed.values()), (np.empty((0, 0)), np.arange(0), np.arange(0)))
    tables, rows, columns = zip(*placed.values(), strict=True)
    every = np.unique(np.concatenate(columns))
    for role, own in zip(placed, columns, strict=True):
        if len(lacking := np.setdiff1d(every, own)):
            raise InputError(
                f"{role} lacks {quoted(names[j] for j in lacking)}, which another annotator has.\n"
                "Give every annotator the same concepts, with blanks for what one did not read."
            )
    return np.vstack(tables), np.concatenate(rows), every


def compact(truth: Array, schema: ConceptSchema) -> Array:
    """Known zeros and ones as uint8, and any other truth as it is."""
    if schema.columns_of_kind("ordinal", "continuous") or np.isnan(truth.min()):
        return truth
    return arrays.check_truth(truth, schema.names)


def read_second_look(table: Any, layout: Layout, schema: ConceptSchema, first: Array) -> Floats:
    """(rows, columns), with NaN for blanks. It may hold only the states that `first` does."""
    values, rows, columns = replace(layout, labels=None).place(table, "rechecked", [])
    second = np.full(first.shape, np.nan, np.result_type(first, np.float32))
    second[np.ix_(rows, columns)] = values
    for concept in schema.concepts:
        cells = second[:, list(concept.columns)]
        if concept.kind == "categorical":
            is_chosen = (cells == 1).sum(axis=1, keepdims=True) == 1
            second[:, list(concept.columns)] = np.where(is_chosen, cells == 1, np.nan)
        grades = np.unique(first[:, concept.columns[0]]) if concept.kind == "ordinal" else (0, 1)
        odd = np.isinf(cells) if concept.kind == "continuous" else ~np.isin(cells, grades)
        if len(faults := np.argwhere(odd & ~np.isnan(cells))):
            row, level = faults[0]
            where = arrays.place("rechecked", row, concept.columns[level], schema.names)
            allowed = quoted(concept.levels, most=16) if concept.kind == "ordinal" else "0 or 1"
            raise InputError(
                f"{where}: found {cells[row, level]:g}, which is no level of that concept.\n"
                f"Write {allowed}, or leave the cell blank."
            )
    if np.isnan(second).all():
        raise InputError("The second look (--rechecked) is blank. Fill it in, or leave it out.")
    return second


def is_by_class(truth: Array | None, labels: Array | None) -> bool:
    """Whether all the rows of a class have one vector: a definition, and nobody's reading."""
    if truth is None or labels is None or np.isnan(truth[0]).any():
        return False
    codes = arrays.encode(labels)[1]
    firsts = np.unique(codes, return_index=True)[1]
    if len(firsts) < 2 or len(codes) - len(firsts) < _FEWEST_REPEATS:
        return False
    parts = (slice(start, start + 10_000) for start in range(0, len(codes), 10_000))
    return all(np.array_equal(truth[part], truth[firsts[codes[part]]]) for part in parts)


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
