"""What might be the leak, and which of the user's columns cannot be."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.features import days_of
from conceptleak.data.rows import group_codes
from conceptleak.data.scales import binarize, to_logits, to_probabilities
from conceptleak.data.targets import single_targets
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.findings.sources import CandidateKind
from conceptleak.meaning.known import standardised_rows
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.sources.residuals import class_probabilities

_INDEX_NAME = re.compile(r"(Unnamed: \d+(\.\d+)?|index|level_0|__index_level_\d+__|)")
# A column that correlates this well with an answer, in values or in ranks, is a copy of it.
_COPY_CORRELATION = 0.999
_ROWS_TO_COMPARE = 2000
# Whole numbers that would repeat this often by chance, and never do, count the rows.
_EXPECTED_REPEATS = 10
# Fewer different dates than this are kinds, as any text is.
_FEWEST_DATES = 12
# Rarer kinds may each have one label by chance.
_UNITS_PER_KIND = 10


@dataclass(frozen=True, eq=False)
class Candidate:
    """A value for each row, with NaN for a gap.

    Attributes:
        values: numbers; indices into `levels` for text; days since 1970 for dates.
    """

    name: str
    kind: CandidateKind
    values: Array
    levels: list[str] | None = None
    is_date: bool = False

    @classmethod
    def of_column(cls, name: str, cells: Array) -> Candidate:
        if cells.dtype.kind in "biuf":
            return cls(name, "column", cells.view(np.uint8) if cells.dtype == bool else cells)
        if cells.dtype.kind == "m":
            return cls(name, "column", cells / np.timedelta64(1, "D"))
        codes, distinct = pd.factorize(cells)
        if (numbers := _as_numbers(distinct)) is not None:
            return cls(name, "column", np.append(numbers, np.nan)[codes])
        if len(distinct) >= _FEWEST_DATES and (days := _as_days(distinct)) is not None:
            return cls(name, "column", np.append(days, np.nan)[codes], is_date=True)
        texts, indices = np.unique([str(value) for value in distinct], return_inverse=True)
        values = np.append(indices, np.nan).astype(np.float32)[codes]
        return cls(name, "column", values, texts.tolist())

    def at(self, rows: Ints) -> Floats:
        return self.values[rows].astype(np.float64, copy=False)

    def spell(self, value: float) -> str:
        if self.levels is not None:
            return self.levels[int(value)]
        if self.is_date:
            return f"{pd.Timestamp(value, unit='D'):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return f"{value:.0f}" if value % 1 == 0 or abs(value) > 100 else f"{value:.3g}"


def _as_numbers(distinct: Array) -> Floats | None:
    if distinct.dtype.kind == "M":
        return None
    numbers = pd.to_numeric(distinct.astype(object), errors="coerce").astype(np.float64)
    return numbers if np.isfinite(numbers).all() else None


def _as_days(distinct: Array) -> Floats | None:
    """Dates that all read in one format. With a dozen or more, the wrong one seldom fits all."""
    ways: list[dict[str, Any]] = [{"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True}]
    for way in ways:
        try:
            with warnings.catch_warnings(action="ignore"):
                return days_of(pd.to_datetime(distinct, utc=True, **way))
        except (ValueError, TypeError, OverflowError):
            continue
    return None


def column_candidates(
    data: ConceptData, columns: Mapping[str, Array], *, may_decide_label: bool = False
) -> tuple[list[Candidate], list[str]]:
    """The candidates among `columns`, and the names of those that are ids or copy an answer.

    A column that decides the label, such as where a patient was discharged to, explains all of any
    leak, whatever the model saw. It may still be the concept that the label is defined by.
    """
    if not columns:
        return [], []
    rows = np.sort(np.random.default_rng(0).permutation(len(data))[:_ROWS_TO_COMPARE])
    answers = _Answers(data.take(rows))
    kept, left_out = [], []
    for name, cells in columns.items():
        candidate = Candidate.of_column(name, cells)
        values = candidate.at(rows)
        if (
            _is_id(candidate)
            or answers.copied_by(values)
            or answers.decided_by(np.isnan(values), are_kinds=True)
            or (
                not may_decide_label
                and answers.decided_by(values, are_kinds=bool(candidate.levels))
            )
        ):
            left_out.append(name)
        else:
            kept.append(candidate)
    return kept, left_out


def _is_id(candidate: Candidate) -> bool:
    values = candidate.values
    if _INDEX_NAME.fullmatch(candidate.name):
        return True
    if candidate.is_date or (values[:100] % 1).any():
        return False
    if any(len(np.unique(part)) < len(part) for part in (values[:_ROWS_TO_COMPARE], values)):
        return False
    return bool(len(values) ** 2 / 2 > _EXPECTED_REPEATS * np.ptp(values.astype(np.float64)))


class _Answers:
    """The labels, concepts and outputs of some rows, in each form that a table may hold them in.

    A column copies a discrete answer if it is a function of it: that covers any recoding, and
    whether the model was right. It copies a continuous one if it rises or falls with it.
    """

    def __init__(self, data: ConceptData) -> None:
        hard = binarize(data.scores, data.scale, data.schema)
        states = [hard] if data.concepts is None else [hard, np.nan_to_num(data.concepts, nan=-1)]
        discrete = [
            part[:, list(concept.columns)] @ np.arange(1, len(concept.columns) + 1)
            for part in states
            for concept in data.schema.concepts
            if concept.kind != "continuous"
        ]
        numbers = [*to_logits(data.scores, data.scale, data.schema).T, *states[-1].T]
        numbers += [*to_probabilities(data.scores, data.scale, data.schema).T]
        numbers += [encode(data.ids)[1]] if data.ids is not None else []
        targets = single_targets(data)
        self._labels = [target.codes for target in targets if np.ptp(target.codes)]
        self._most_kinds = len(np.unique(group_codes(data))) // _UNITS_PER_KIND
        for target in targets:
            discrete.append(target.codes)
            if data.predictions is not None:
                numbers += _outputs(outcomes := Outcomes.of(target.data))
                if outcomes.classes is not None:
                    discrete.append(outcomes.labels * len(outcomes.classes) + outcomes.decisions)
            elif target.edges is not None:
                numbers.append(np.asarray(target.data.labels))
        codes = np.array([encode(values)[1] for values in discrete])
        self._cells = codes + len(data) * np.arange(len(codes))[:, None]
        values = np.array(numbers, dtype=np.float64)
        self._forms = standardised_rows(values), standardised_rows(rankdata(values, axis=1))

    def copied_by(self, values: Floats) -> bool:
        known = np.isfinite(values)
        if not known.any() or not np.ptp(values[known]):
            # All that such a column can tell is where it is blank.
            return bool(0 < known.sum() < len(known)) and self.copied_by(known.astype(np.float64))
        cells, forms = self._cells, self._forms
        if not known.all():
            values, cells = values[known], cells[:, known]
            forms = standardised_rows(forms[0][:, known]), standardised_rows(forms[1][:, known])
        table = np.empty(self._cells.size)
        table[cells] = values
        own = standardised_rows(np.array([values, rankdata(values)]))
        closest = max(np.abs(form @ row).max() for form, row in zip(forms, own, strict=True))
        is_function = (table[cells] == values).all(axis=1).any()
        return bool(closest / len(values) > _COPY_CORRELATION or is_function)

    def decided_by(self, values: Array, *, are_kinds: bool) -> bool:
        """Whether each kind has one label, or each label one range of the numbers."""
        distinct, codes = np.unique(values, return_inverse=True)
        for labels in self._labels:
            of_value = np.empty(len(distinct), dtype=np.intp)
            of_value[codes] = labels
            if (of_value[codes] == labels).all() and (
                len(distinct) <= self._most_kinds
                if are_kinds
                else np.count_nonzero(np.diff(of_value)) < len(np.unique(labels))
            ):
                return True
        return False


def _outputs(outcomes: Outcomes) -> Iterable[Floats]:
    """The predictions, and what is computed from them: confidence, loss and error."""
    if outcomes.classes is None:
        errors = outcomes.decisions - outcomes.labels
        return [outcomes.labels, outcomes.decisions, errors, np.abs(errors)]
    probabilities = class_probabilities(outcomes)
    of_label = probabilities[outcomes.labels, np.arange(len(outcomes))]
    entropy = (probabilities * np.log(probabilities + 1e-300)).sum(axis=0)
    second, first = np.sort(np.vstack([0 * of_label, probabilities]), axis=0)[-2:]
    return [*probabilities, *outcomes.scores.values(), of_label, entropy, first, first - second]
