"""The kind of concept that its true values show, and refusing those that a tree cannot take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias, get_args

import numpy as np

from conceptleak.data.arrays import known_extent, place
from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.schema import Concept, ConceptKind, ConceptSchema, level_families
from conceptleak.data.types import Array, Floats, Ints

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

Kinds: TypeAlias = str | Mapping[str, str] | None

DOUBTS_ABOUT_KINDS = ("levels_assumed", "odd_grade", "truth_looks_predicted")
# Enough for a score from 0 to 10, or the Glasgow Coma Scale. Grades are strata, which is exact, and
# measurements are regressed on, so this decides the basis and the power.
_MOST_GRADES = 16
_FEWEST_ROWS_TO_SHOW_ONE_HOT = 5


def find_kinds(
    truth: Mapping[str, Array], rows: Ints, data: ConceptData, kinds: Kinds, notices: list[Notice]
) -> ConceptSchema:
    """`truth` holds the annotated columns, of these `rows`. Float ones are tidied in place."""
    names = data.names
    stated = _stated_kinds(kinds, names)
    found = (
        _graded(truth[name], stated.get(name), rows, column, names, notices)
        for column, name in enumerate(names)
        if name in truth and (name in stated or truth[name].dtype != np.uint8)
    )
    graded = {concept.name: concept for concept in found if concept}
    n_measured = sum(concept.kind == "continuous" for concept in graded.values())
    if n_measured == len(names) and not stated and np.isin(data.scores, (0, 1)).all():
        message = (
            "The scores are all 0 or 1, and the true concepts were read as measurements. "
            "The two may be swapped.\nIf they are not, pass "
            'concept_kinds="continuous" (--concept-kinds continuous).'
        )
        notices.append(Notice("truth_looks_predicted", message, refuses=True))
    schema = ConceptSchema.joining(names, _categorical_stems(truth, data, stated, notices))
    return replace(schema, concepts=tuple(graded.get(c.name, c) for c in schema.concepts))


def _graded(
    cells: Array,
    kind: str | None,
    rows: Ints,
    column: int,
    names: Sequence[str],
    notices: list[Notice],
) -> Concept | None:
    """The grade or measurement that a column holds, if any. One of -1 and +1 becomes binary."""
    known = cells[~np.isnan(cells)]
    if kind in (None, "binary") and ((known == 0) | (known == 1)).all():
        return None
    distinct = np.unique(known).astype(np.float64)
    if kind in (None, "binary") and set(distinct) <= {-1, 1}:
        np.maximum(cells, 0, out=cells)
        return None
    if fault := _fault(distinct, kind):
        where = place("concepts", rows[np.argmax(cells == fault[0])], column, names)
        raise InputError(f"{where}: found {fault[0]:g}, {fault[1]}")
    name, is_whole = names[column], not (distinct % 1).any()
    most = _MOST_GRADES if is_whole else min(_MOST_GRADES, len(known) / 3)
    if kind == "continuous" or (kind is None and len(distinct) > most):
        return Concept(name, (column,), (), "continuous")
    if kind is None and is_whole and (code := _missing_code(distinct)) is not None:
        message = (
            f'The true values of "{name}" were read as grades, {code:g} among them. If that stands '
            f"for unknown, set those cells to NaN (--levels {code:g}=unknown): as a grade, it can "
            'pass for a leak.\nElse pass concept_kinds="ordinal" (--concept-kinds ordinal).'
        )
        notices.append(Notice("odd_grade", message, refuses=True))
    return Concept(name, (column,), tuple(f"{grade:g}" for grade in distinct), "ordinal")


def _fault(distinct: Floats, kind: str | None) -> tuple[float, str] | None:
    """A value that cannot be read, and why."""
    if np.isinf(distinct).any():
        return distinct[np.isinf(distinct)][0], "which no true value is.\nUse NaN for unknown."
    if kind == "binary":
        return np.setdiff1d(distinct, [0, 1])[0], "but a binary concept is 0, 1 or NaN."
    if kind is None and set(distinct) <= {-1, 0, 1}:
        return -1, (
            "beside 0, so it probably means uncertain.\nSet such cells to NaN. If it is a grade, "
            'pass concept_kinds="ordinal", or a mapping from names to kinds.'
        )
    return None


def _missing_code(grades: Floats) -> float | None:
    """A grade such as -1, 9 or 99 that stands apart from the others."""
    if len(grades) > 2 and grades[-1] - grades[-2] > max(2, 2 * np.diff(grades[:-1]).max()):
        return float(grades[-1])
    is_lone_negative = len(grades) > 2 and grades[0] < 0 <= grades[1]
    return float(grades[0]) if is_lone_negative else None


def _stated_kinds(kinds: Kinds, names: Sequence[str]) -> dict[str, str]:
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
    truth: Mapping[str, Array], data: ConceptData, stated: Mapping[str, str], notices: list[Notice]
) -> list[str]:
    """The `stem::level` families whose levels exclude each other: by their truth, if any."""
    shown: list[str] = []
    unseen: list[str] = []
    names, scores, scale, is_refuted = data.names, data.scores, data.scale, False
    for stem, columns in level_families(names).items():
        is_stated = stated.get(stem) == "categorical"
        if any(names[column] in stated for column in columns):
            continue
        if not (levels := [truth[names[j]] for j in columns if names[j] in truth]):
            is_softmax = scale == "probability" and np.allclose(
                scores[:, columns].sum(axis=1), 1.0, atol=0.02
            )
            (shown if is_stated or is_softmax else unseen).append(stem)
        elif len(levels) == len(columns) and _complete_one_hot(levels, is_stated):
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


def _complete_one_hot(levels: list[Array], is_stated: bool) -> bool:
    """Whether the columns are one-hot. If so, each row becomes wholly known or unknown."""
    cells = np.column_stack(levels)
    unknown, n_ones = np.isnan(cells), (cells == 1).sum(axis=1)
    is_full = ~unknown.any(axis=1)
    if (n_ones[is_full] != 1).any() or ((cells != 0) & ~unknown).sum() > (n_ones > 0).sum():
        return False
    if (is_full | unknown.all(axis=1)).all():
        return True
    if is_full.sum() < _FEWEST_ROWS_TO_SHOW_ONE_HOT and not is_stated:
        return False
    for level in levels:
        level[:] = np.where(n_ones == 1, level == 1, np.nan)
    return True


def require_plain(
    data: ConceptData, purpose: str, *, labels: bool = True, truth: bool = True
) -> None:
    """Refuse all but one class per row and fully known yes-or-no or one-hot concepts.

    Labels or truth that are absent pass. `purpose` is the subject of the sentence, such as "fit".
    """
    fault = _label_fault(data) if labels else None
    fault = fault or (_truth_fault(data) if truth else None)
    if fault:
        raise InputError(f"{purpose} {fault} An audit takes the data as it is.")


def _label_fault(data: ConceptData) -> str | None:
    if data.labels is None or data.label_kind == "classes":
        return None
    if data.label_kind == "multi_label":
        return (
            f"needs one class per row, but the labels are {len(data.target_names)} targets "
            f"({quoted(data.target_names)}).\nPass one of those columns at a time."
        )
    return (
        f"needs classes, but the labels are continuous, from {data.labels.min():g} to "
        f"{data.labels.max():g}.\nCut them into a few classes, as pandas.qcut does. If they number "
        'classes, pass them as text, or give label_kind="classes" (--label-kind classes).'
    )


def _truth_fault(data: ConceptData) -> str | None:
    if data.concepts is None or data.is_plain_truth:
        return None
    for kind, noun, remedy in (
        ("continuous", "measurements", "Cut each at a threshold into 0 and 1"),
        ("ordinal", "grades", "Cut each into 0 and 1, or give each grade a column concept::grade"),
    ):
        if names := [concept.name for concept in data.schema.concepts if concept.kind == kind]:
            return (
                f"needs true concepts that are 0 or 1, but those of {quoted(names)} are {noun}.\n"
                f"{remedy}. If they are predictions, pass them as the scores."
            )
    rows, columns = known_extent(data.concepts)
    if not columns.all():
        return (
            f"needs the truth of every concept, but {quoted(np.array(data.names)[~columns])} has "
            "none.\nKeep only the scores that have truth, or leave the truth out."
        )
    n_whole = int((~np.isnan(data.concepts[rows]).any(axis=1)).sum())
    return (
        f"needs true concepts in every row, but some are unknown (NaN) in {len(data) - n_whole:,} "
        f"of {len(data):,} rows.\nKeep only the rows where all are known (--unknown drop), or fill "
        "them in (--unknown absent, present or state)."
    )
