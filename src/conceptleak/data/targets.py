"""Any labels as one or more tasks with a class for each row, which is what the statistics read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from conceptleak.data.arrays import encode, plain
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.labels import class_codes, encode_classes
from conceptleak.data.types import Floats, Ints

# Power only: binning can only lose information, so the test and the bound hold for any bins. Five
# keep 90 % of a normal target's variance, and eight 95 %, but the probe must fit weights for each.
_BINS_FROM_ROWS = {0: 3, 300: 5, 2000: 8}


@dataclass(frozen=True, eq=False)
class Target:
    """One task with classes.

    Attributes:
        name: of a multi-label task's target; else None.
        data: with this target's labels and predictions alone. A numeric target's stay numbers.
        classes: in sorted order, as JSON values; or the bins, rising, in words.
        codes: each row's index among `classes`.
        edges: the upper end of each bin but the last, for a numeric target.
    """

    name: str | None
    data: ConceptData
    classes: list[Any]
    codes: Ints
    edges: Floats | None = None

    def codes_of(self, other: ConceptData) -> Ints:
        """The same coding of other rows, such as training rows. A class not seen here is -1."""
        labels = other.labels
        if labels is None or (self.name is not None and self.name not in other.target_names):
            raise InputError("The other rows need the same labels as the audited ones.")
        if self.name is not None:
            labels = labels[:, other.target_names.index(self.name)]
        if self.edges is not None:
            return np.searchsorted(self.edges, labels.astype(np.float64))
        assert self.data.labels is not None
        return class_codes(labels, encode(self.data.labels)[0], unseen=-1)


def check_classes(data: ConceptData) -> None:
    """Refuse ids and measurements in place of classes. `data` is all that the user gave."""
    if data.labels is not None and data.label_kind == "classes":
        remedy = 'Pass the task\'s classes. For a measurement, pass label_kind="numeric".'
        encode_classes(data.labels, remedy=remedy)


def single_targets(data: ConceptData) -> list[Target]:
    """Classes as they are, a numeric target in quantile bins, or each of several targets.

    `data` may be a few of the rows, which can each have a class of their own.
    """
    if data.labels is None:
        raise InputError("This needs the task's labels: pass labels too.")
    if data.label_kind == "numeric":
        values = data.labels.astype(np.float64)
        edges = _quantile_edges(values)
        return [Target(None, data, _bin_names(edges), np.searchsorted(edges, values), edges)]
    if data.label_kind == "classes":
        return [_with_classes(None, data)]
    predictions = data.predictions
    return [
        _with_classes(
            name,
            replace(
                data,
                labels=data.labels[:, column],
                label_kind="classes",
                target_names=(),
                predictions=None if predictions is None else predictions[:, [column]],
                decisions=None if data.decisions is None else data.decisions[:, column],
                prediction_classes=None if predictions is None else np.arange(2),
            ),
        )
        for column, name in enumerate(data.target_names)
    ]


def _with_classes(name: str | None, data: ConceptData) -> Target:
    assert data.labels is not None
    classes, codes = encode(data.labels)
    return Target(name, data, [plain(label) for label in classes], codes.astype(np.intp))


def _quantile_edges(values: Floats) -> Floats:
    """Each bin takes its share of the rows that are left, so a heap of zeros costs only one."""
    n_bins = max(count for rows, count in _BINS_FROM_ROWS.items() if len(values) >= rows)
    left, edges = np.sort(values), []
    for n_left in range(n_bins, 1, -1):
        lower = left[left < left[-1]]
        if not len(lower):
            break
        edges.append(min(left[(len(left) - 1) // n_left], lower[-1]))
        left = left[left > edges[-1]]
    return np.array(edges)


def _bin_names(edges: Floats) -> list[str]:
    if not len(edges):
        return ["one value"]
    for digits in range(3, 18):
        texts = [np.format_float_positional(e, digits, fractional=False, trim="-") for e in edges]
        is_whole = not (edges % 1).any()
        if len(set(texts)) == len(texts) and (
            not is_whole or (np.array(texts, float) == edges).all()
        ):
            break
    inner = [f"over {low} to {high}" for low, high in pairwise(texts)]
    return [f"up to {texts[0]}", *inner, f"over {texts[-1]}"]
