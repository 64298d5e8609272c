"""The one rule for what labels are, and their indices among a model's classes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.arrays import encode
from conceptleak.data.errors import ConceptLeakWarning, InputError, Notice, quoted
from conceptleak.data.ordering import lie_on_a_scale
from conceptleak.data.schema import check_unique
from conceptleak.data.types import Array, Floats, Ints

LabelKind: TypeAlias = Literal["classes", "numeric", "multi_label"]

# Half-star ratings and doses are fractions, yet classes. Nobody names more than this many so.
_FEW_VALUES = 20
# Past this many values per row, most rows have no other of their class.
_MOST_CLASSES_PER_ROW = 0.75


@dataclass(frozen=True, eq=False)
class Labels:
    """Checked labels.

    Attributes:
        values: one per row, or uint8 (rows, targets) for `multi_label`.
        names: of the targets; or of the columns that one-hot classes came in.
    """

    values: Array
    kind: LabelKind
    names: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()


def read_labels(
    labels: Any,
    scores: Floats,
    kind: str = "auto",
    names: Sequence[str] | None = None,
    groups: Array | None = None,
) -> Labels:
    """Decide what `labels` are, unless `kind` says. The scores are evidence on whole numbers."""
    if kind not in ("auto", *get_args(LabelKind)):
        raise InputError(f"label_kind is {kind!r}. Use auto, {', '.join(get_args(LabelKind))}.")
    # In a list, tuples are labels, and lists are rows.
    if not isinstance(labels, list | tuple) or isinstance(next(iter(labels), 0), list | np.ndarray):
        try:
            table = arrays.to_numpy(labels)
        except ValueError as error:
            raise InputError(
                "The rows of labels differ in length.\nFor several labels a row, pass a table of "
                "zeros and ones with a column for each, as MultiLabelBinarizer makes."
            ) from error
        if table.ndim == 2 and len(table) == len(scores) and table.shape[1] > 1:
            names = arrays.column_names(labels) if names is None else names
            return _from_table(table, kind, names)
    if kind == "multi_label":
        raise InputError('label_kind is "multi_label", so pass labels of shape (rows, targets).')
    values = arrays.as_vector(labels, "labels", len(scores))
    # A categorical column says that its numbers are names.
    is_categorical = str(getattr(labels, "dtype", "")).lower().startswith(("categor", "enum"))
    if kind == "classes" or (kind == "auto" and is_categorical):
        return Labels(values, "classes")
    numbers = arrays.numbers_in(values)
    if kind == "numeric" and numbers is None:
        raise InputError('label_kind is "numeric", but the labels hold text. Pass numbers.')
    if numbers is None or (kind == "auto" and not is_measurement(numbers, scores, groups)):
        return Labels(values, "classes")
    notice = Notice(
        "numeric_labels",
        f"The labels are whole numbers from {numbers.min():g} to {numbers.max():g}, and were read "
        "as a measurement, since nothing sets one value apart from the next. If they number "
        'classes, pass label_kind="classes" (--label-kind classes).',
    )
    is_guess = kind == "auto" and not (numbers % 1).any()
    return Labels(
        numbers if values.dtype == object else values, "numeric", (), (notice,) * is_guess
    )


def _from_table(table: Array, kind: str, names: Sequence[str] | None) -> Labels:
    """Classes where each row has one 1, and else several targets."""
    table = arrays.as_matrix(table, "labels")
    if names is not None and len(names) != table.shape[1]:
        raise InputError(f"There are {len(names)} target_names for {table.shape[1]} label columns.")
    texts = () if names is None else tuple(map(str, names))
    if (odd := (table != 0) & (table != 1)).any():
        row, column = np.argwhere(odd)[0]
        raise InputError(
            f"{arrays.place('labels', row, column, texts)}: found {table[row, column]:g}, but a "
            "table of labels holds zeros and ones.\nPass one column at a time, with the rows where "
            "it is known. If these are the model's outputs, pass them as predictions."
        )
    if kind in ("auto", "classes") and (table.sum(axis=1) == 1).all():
        codes = table.argmax(axis=1)
        return Labels(np.array(texts)[codes] if texts else codes, "classes", texts)
    if kind not in ("auto", "multi_label"):
        raise InputError(
            f"label_kind is {kind!r}, but the labels are a table that is not one-hot.\n"
            "Pass one value per row, or leave label_kind out to audit each column as a target."
        )
    texts = texts or tuple(f"target {column}" for column in range(table.shape[1]))
    check_unique(texts)
    return Labels(table.astype(np.uint8), "multi_label", texts)


def is_measurement(numbers: Floats, scores: Floats, groups: Array | None = None) -> bool:
    """Whether a number per row measures something, rather than naming a class, a site or a row."""
    distinct = np.unique(numbers)
    if (distinct % 1).any():
        return not are_classes(distinct, len(numbers))
    is_row_number = len(distinct) == len(numbers) > np.ptp(distinct) / 2
    if len(distinct) <= _FEW_VALUES or is_row_number:
        return False
    if len(distinct) > _MOST_CLASSES_PER_ROW * len(numbers):
        return True
    # One patient's rows share an age and much else, which would set that age apart from the next.
    rows = slice(None) if groups is None else np.unique(encode(groups)[1], return_index=True)[1]
    return lie_on_a_scale(numbers, scores, np.arange(len(numbers))[rows])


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
