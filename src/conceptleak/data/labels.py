"""The one rule for whether labels are classes, and their indices among a model's classes."""

from __future__ import annotations

import warnings

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.types import Array, Ints

# Half-star ratings and doses are fractions, yet classes. Nobody names more than this many so.
_FEW_VALUES = 20
# Past this many values per row, most rows have no other of their class.
_MOST_CLASSES_PER_ROW = 0.75


def are_classes(distinct: Array, n_rows: int) -> bool:
    """Whether labels that take these `distinct` values are classes, not ids or measurements."""
    if distinct.dtype.kind in "fO" and any(_is_fraction(value) for value in distinct):
        return len(distinct) <= min(_FEW_VALUES, _MOST_CLASSES_PER_ROW * n_rows)
    return len(distinct) <= max(_FEW_VALUES, _MOST_CLASSES_PER_ROW * n_rows)


def _is_fraction(value: object) -> bool:
    return isinstance(value, float | np.floating) and not float(value).is_integer()


def encode_classes(
    labels: Array,
    where: str = "The labels",
    remedy: str = "Pass the task's classes; cut a measurement into bins.",
) -> tuple[Array, Ints]:
    """The classes in sorted order, and each row's index among them. One class alone passes.

    Raises:
        InputError: for ids and measurements. It begins with `where` and ends with `remedy`.
    """
    classes, codes = encode(labels)
    if not are_classes(classes, len(labels)):
        raise InputError(
            f"{where} take {len(classes):,} different values in {len(labels):,} rows, so they "
            f"look like ids or measurements (a continuous target).\n{remedy}"
        )
    return classes, codes.astype(np.intp, copy=False)


def class_codes(labels: Array, classes: Array, unseen: int | None = None) -> Ints:
    """Each label's index in a model's `classes`.

    Labels that the model never saw all get the code `unseen`. Without one, each gets an index of
    its own past the classes, with a warning, and it is an error if no label is known.
    """
    distinct, codes = encode(labels)
    position = {label: index for index, label in enumerate(classes.tolist())}
    unknown = [label for label in distinct.tolist() if label not in position]
    if unknown and unseen is None:
        if len(unknown) == len(distinct):
            raise InputError(
                f"None of the labels ({', '.join(map(repr, unknown[:4]))}) is among the model's "
                f"classes ({', '.join(map(repr, classes.tolist()[:4]))}).\n"
                "Use the label column, and the spelling, that the model was fitted on."
            )
        message = f"The model has no class {quoted(unknown)}: such rows count as wrong."
        warnings.warn(message, ConceptLeakWarning, stacklevel=3)
        position |= {label: index for index, label in enumerate(unknown, start=len(classes))}
    return np.array([position.get(label, unseen) for label in distinct.tolist()], np.int64)[codes]
