"""The order of a model's classes: stated by the user, or guessed and then checked on the labels."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.commands import arguments, suggestion
from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.scales import standardised
from conceptleak.data.types import Array, Floats, Ints

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

# These decide validity. Another order fits far better if it gains this much balanced accuracy, and
# this many standard errors. Numbers have an order of their own, so those must gain more.
_CLEAR_GAIN_FOR_TEXT, _CLEAR_GAIN_FOR_NUMBERS, _CLEAR_ERRORS = 0.2, 0.4, 3.0
# These decide only time and words.
_MOST_CELLS = 5_000_000
_MOST_CLASSES_SPELT = 20


def stated_order(stated: Any, labels: Array | None) -> Array:
    """The user's list of classes, spelt as the labels are. A command gives 3 as "3"."""
    given = [stated] if isinstance(stated, str) else list(stated)
    present = [] if labels is None else arrays.encode(labels)[0].tolist()
    spelt = {f"{one:g}": one for one in present if isinstance(one, float)}
    spelt |= {str(one): one for one in present}
    order = [spelt.get(str(one), one) for one in map(arrays.plain, given)]
    lacking = [one for one in present if one not in order]
    if lacking or len(set(order)) < max(len(order), 2):
        fault = f"lacks {quoted(lacking)}" if lacking else f"is {quoted(order)}"
        raise InputError(
            f"classes (--classes) {fault}.\nName each class once, in the order of the model's "
            "outputs."
        )
    return np.array(order, dtype=None if len(set(map(type, order))) == 1 else object)


def first_class_number(classes: Array, count: int) -> int | None:
    """0 or 1, if the classes are some of `count` whole numbers that start there."""
    numbers = arrays.numbers_in(classes)
    if numbers is None or (numbers % 1).any() or numbers[0] < 0:
        return None
    first = int(numbers[0] > 0 and (numbers[0] == 1 or numbers[-1] == count))
    return first if numbers[-1] < first + count else None


def checked_order(outputs: Floats, codes: Ints, classes: Array, role: str) -> list[Notice]:
    """Refuse (rows, classes) outputs whose columns fit the classes far better in another order."""
    better = _better_order(outputs, codes, classes)
    if better is None:
        return []
    if len(classes) > _MOST_CLASSES_SPELT:
        found, remedy = "another order", "classes=[...] (--classes)"
    else:
        names = [arrays.plain(one) for one in classes[better]]
        found = f"the order {quoted(names, _MOST_CLASSES_SPELT)}"
        remedy = f"classes={names} ({arguments('--classes', ','.join(map(str, names)))})"
    message = (
        f"The classes of {role} were taken in sorted order ({quoted(classes, 3)}), but {found} "
        f"fits the labels far better.\nState the model's own order: {remedy}."
    )
    if len(classes) == 2:
        message += " A single column is for the second."
    if len(classes) <= _MOST_CLASSES_SPELT:
        message += suggestion(classes=",".join(map(str, classes[better])))
    return [Notice("class_order", message, refuses=True)]


def checked_truth_order(data: ConceptData) -> ConceptData:
    """Refuse the guessed order of a (classes, concepts) matrix, if another fits far better."""
    guesses = [notice for notice in data.notices if notice.code == "truth_by_class"]
    if not guesses or data.concepts is None or data.labels is None:
        return data
    classes, codes = arrays.encode(data.labels)
    vectors = standardised(data.concepts[np.unique(codes, return_index=True)[1]])
    nearness = standardised(data.scores.clip(-1e30, 1e30)) @ vectors.T - (vectors**2).sum(1) / 2
    if _better_order(nearness, codes, classes) is None:
        return data
    message = f"{guesses[0].message}\nAnother order fits the scores far better, so it is needed."
    others = (notice for notice in data.notices if notice not in guesses)
    return replace(data, notices=(*others, Notice("truth_by_class", message, refuses=True)))


def _better_order(outputs: Floats, codes: Ints, classes: Array) -> Ints | None:
    """For each column of (rows, classes) outputs, the class that it fits far better, if any does.

    Half of each class's rows choose the order, and the others judge it, since some order always
    gains by chance. Centring the columns keeps a rare class from never being picked.
    """
    from scipy.optimize import linear_sum_assignment

    width = len(classes)
    rows = np.argsort(codes, kind="stable")[:: 1 + outputs.size // _MOST_CELLS]
    if len(rows) < 2 or width**2 > 4 * _MOST_CELLS:
        return None
    outputs, codes = np.clip(outputs[rows], -1e30, 1e30), codes[rows]
    picked = (outputs - outputs.mean(axis=0, dtype=np.float64)).argmax(axis=1)
    weights = 1 / np.bincount(codes)[codes]
    recalls = 1e-9 * np.eye(width)
    np.add.at(recalls, (picked[::2], codes[::2]), weights[::2])
    order: Ints = linear_sum_assignment(recalls, maximize=True)[1]

    picked, codes, weights = picked[1::2], codes[1::2], weights[1::2]
    gains = weights * ((order[picked] == codes) * 1.0 - (picked == codes))
    least = _CLEAR_GAIN_FOR_TEXT if arrays.numbers_in(classes) is None else _CLEAR_GAIN_FOR_NUMBERS
    needed = max(
        least * weights[order[codes] != codes].sum(), _CLEAR_ERRORS * np.linalg.norm(gains)
    )
    return order if gains.sum() > needed else None
