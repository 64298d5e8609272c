"""What a model output for the label, in any usual form, checked against the labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.class_order import checked_order, first_class_number, stated_order
from conceptleak.data.errors import InputError, Notice, quoted, without
from conceptleak.data.labels import LabelKind, are_classes, class_codes, read_labels
from conceptleak.data.scales import SATURATED_LOGIT, are_probabilities, stray_probability
from conceptleak.data.types import Array, Floats, Ints

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

_DOUBTS = ("class_order", "prediction_order", "stray_prediction")
_Read: TypeAlias = tuple[Array, Array | None, list[Notice]]


def with_task(
    data: ConceptData, labels: Any, predictions: Any, kind: str, names: Any, classes: Any
) -> ConceptData:
    """With these arguments of `from_arrays`, where given. Predictions go with their labels."""
    if kind == "auto" and all(one is None for one in (labels, predictions, names, classes)):
        return data
    are_read = predictions is None and data.predictions is not None
    if are_read and classes is not None:
        raise InputError(
            "These rows' predictions have been read already, so classes comes too late.\n"
            "Give it to conceptleak.read or from_arrays, or pass the predictions too."
        )
    if are_read and (data.labels is None or kind != "auto"):
        predictions = data.predictions
    if labels is not None or kind != "auto":
        data = replace(data, notices=without(data.notices, "numeric_labels"))
    if labels is None:
        labels, kind = data.labels, data.label_kind if kind == "auto" else kind
        names = (data.target_names or None) if names is None else names
        classes = data.class_order if classes is None else classes
    elif kind == "auto":
        kind = _label_kind_shown_by(predictions, labels) if classes is None else "classes"

    before = data.labels
    if labels is not None:
        task = read_labels(labels, data.scores, kind, names, data.groups)
        names, targets = task.names, task.names if task.kind == "multi_label" else ()
        data = replace(data, labels=task.values, label_kind=task.kind, target_names=targets)
        data = replace(data, notices=data.notices + task.notices)
    if classes is not None and data.label_kind != "classes":
        raise InputError(f"classes (--classes) was given, but the labels are {data.label_kind}.")
    order = None if classes is None else stated_order(classes, data.labels)
    data = replace(data, class_order=order)
    if predictions is None and np.array_equal(data.labels, before):  # type: ignore[arg-type]
        return data

    if are_read and order is not None:
        order = arrays.encode(order)[0]  # Reading has put them in sorted order.
    found: tuple[Array | None, Array | None, list[Notice]] = None, None, []
    if predictions is not None:
        found = read_predictions(
            predictions, data.labels, data.label_kind, names, classes=order, n_rows=len(data)
        )
    notices = (*without(data.notices, *_DOUBTS), *found[2])
    return replace(
        data, predictions=found[0], prediction_classes=found[1], decisions=None, notices=notices
    )


def _label_kind_shown_by(predictions: Any, labels: Any) -> str:
    """A column for each class shows classes, and numbers between the labels show a measurement."""
    if predictions is None:
        return "auto"
    try:
        outputs, values = arrays.to_numpy(predictions), arrays.to_numpy(labels)
    except ValueError:
        return "auto"
    if values.ndim != 1 or not outputs.size or outputs.dtype.kind != "f":
        return "auto"
    if outputs.ndim == 2 and outputs.shape[1] > 1:
        return "classes" if are_classes(arrays.encode(values)[0], len(values)) else "auto"
    if values.dtype.kind not in "iuf" or len(np.unique(values)) < 3 or np.isinf(outputs).any():
        return "auto"
    # A class's probability or logit would not be centred where the labels are.
    is_between = (outputs % 1).any() and outputs.max() > 1
    return (
        "numeric" if is_between and abs(outputs.mean() - values.mean()) < values.std() else "auto"
    )


def read_predictions(
    values: Any,
    labels: Array | None,
    label_kind: LabelKind,
    target_names: Sequence[str] = (),
    *,
    classes: Array | None = None,
    n_rows: int | None = None,
    role: str = "predictions",
) -> _Read:
    """`ConceptData.predictions`, the classes of its columns if it has any, and what was guessed.

    Args:
        target_names: of a multi-label task's targets, or of the columns of one-hot labels.
        classes: the model's own, in the order of its outputs, where it or the user states them.
            Otherwise a guessed order is checked on the labels.
        n_rows: needed only without labels.
        role: what errors call the values.
    """
    n_rows = n_rows if labels is None else len(labels)
    try:
        table = arrays.to_numpy(values)
    except ValueError as error:
        raise InputError(f"The rows of {role} differ in length. Pass a full table.") from error
    if table.ndim not in (1, 2) or len(table) != n_rows:
        raise InputError(
            f"{role} has shape {table.shape}, but the scores have {n_rows:,} rows.\n"
            "Pass a class or a number for each row, or (rows, classes) probabilities or logits."
        )
    names, notices = arrays.column_names(values), []
    if table.dtype.kind == "f" and table.size and label_kind != "numeric" and labels is not None:
        if are_probabilities(table):
            table = np.clip(table, 0, 1)
        elif stray := stray_probability(table.reshape(len(table), -1), role, names):
            notices = [Notice("stray_prediction", f"{stray}\nMend it, or pass logits.", True)]
    if table.ndim == 1 or table.shape[1] == 1:
        if label_kind == "multi_label":
            raise InputError(f"{role} has one column. Pass one for each of the targets.")
        if table.dtype.kind == "f" and label_kind == "classes":  # A logit may saturate.
            table = np.where(np.isinf(table), np.sign(table) * SATURATED_LOGIT, table)
        vector = arrays.as_vector(table, role, len(table))
        found = _one_column(vector, labels, label_kind, classes, role)
    else:
        matrix = arrays.check_scores(arrays.as_matrix(table, role), names, role)
        found = _columns(matrix, names, labels, label_kind, target_names, classes, role)
    return found[0], found[1], notices or found[2]


def _columns(
    matrix: Floats,
    names: Sequence[str] | None,
    labels: Array | None,
    label_kind: LabelKind,
    target_names: Sequence[str],
    classes: Array | None,
    role: str,
) -> _Read:
    if classes is not None and label_kind == "classes":
        if len(classes) != matrix.shape[1]:
            raise InputError(
                f"{role} has {matrix.shape[1]} columns, for {len(classes)} classes: "
                f"{quoted(classes)}.\nName a class for each column, in their order."
            )
        classes, places = arrays.encode(np.asarray(classes))
        return matrix[:, named_columns(names, classes.tolist()) or np.argsort(places)], classes, []
    if labels is None:
        return matrix, None, []
    if label_kind == "numeric":
        raise InputError(
            f"{role} has {matrix.shape[1]} columns, but the labels were read as a measurement.\n"
            'Pass one number per row, or label_kind="classes".'
        )
    if label_kind == "multi_label":
        order = named_columns(names, target_names)
        if order is None and matrix.shape[1] != len(target_names):
            raise InputError(
                f"{role} has {matrix.shape[1]} columns, for {len(target_names)} targets.\n"
                f"Pass one for each of {quoted(target_names)}."
            )
        return matrix if order is None else matrix[:, order], None, []
    if names is None and len(target_names) == matrix.shape[1]:
        names = list(target_names)
    return _class_columns(matrix, names, *arrays.encode(labels), role)


def named_columns(names: Sequence[str] | None, wanted: Sequence[Any]) -> list[int] | None:
    """The column of each wanted name: its own, or the one that adds what all add (`p_benign`)."""
    if names is None:
        return None
    texts = [(f"{name:g}" if isinstance(name, float) else str(name)).lower() for name in wanted]
    lowered = [name.lower() for name in names]
    position = {name: column for column, name in enumerate(lowered)}
    affixes = [
        (name[: found.start()], name[found.end() :])
        for name in lowered
        for found in re.finditer(re.escape(texts[0]), name)
    ]
    for before, after in sorted(affixes, key=lambda pair: len("".join(pair))):
        columns = [position.get(before + text + after, -1) for text in texts]
        if min(columns) >= 0 and len(set(columns)) == len(columns):
            return columns
    return None


def _class_columns(
    matrix: Floats, names: Sequence[str] | None, classes: Array, codes: Ints, role: str
) -> _Read:
    width = matrix.shape[1]
    if (order := named_columns(names, classes.tolist())) is not None:
        assert names is not None
        if len(order) == width:
            return matrix[:, order], classes, []
        if classes.dtype.kind in "OU":  # The model knows classes that these rows lack.
            others = [column for column in range(width) if column not in order]
            first = names[order[0]]
            start = first.lower().find(str(classes[0]).lower())
            before, after = first[:start], first[start + len(str(classes[0])) :]
            more = [names[column].removeprefix(before).removesuffix(after) for column in others]
            every, places = arrays.encode(np.array([*classes.tolist(), *more], dtype=object))
            return matrix[:, np.array(order + others)[np.argsort(places)]], every, []
    if width == len(classes):
        return matrix, classes, checked_order(matrix, codes, classes, role)
    if (lowest := first_class_number(classes, width)) is not None:
        message = (
            f"{role} has {width} columns and the labels have {len(classes)} classes, so the "
            f"columns were taken for the classes {lowest} to {lowest + width - 1}."
        )
        every, codes = np.arange(lowest, lowest + width), classes.astype(np.intp)[codes] - lowest
        notices = checked_order(matrix, codes, every, role)
        return matrix, every, notices or [Notice("prediction_order", message)]
    raise InputError(
        f"{role} has {width} columns, but the labels have {len(classes)} classes: "
        f"{quoted(classes)}.\nPass a column for each in that order, or name the columns after them."
    )


def _one_column(
    vector: Array, labels: Array | None, label_kind: LabelKind, stated: Array | None, role: str
) -> _Read:
    if labels is None:
        return vector, None, []
    numbers = arrays.numbers_in(vector)
    if label_kind == "numeric":
        if numbers is None:
            raise InputError(f"{role} holds text, but the labels are numbers. Pass numbers.")
        return numbers, None, []
    classes, codes = arrays.encode(labels)
    if stated is not None and set(classes.tolist()) < set(stated.tolist()):
        every = arrays.encode(stated)[0]
        classes, codes = every, class_codes(labels, every)
    distinct, predicted = arrays.encode(vector)
    # By text too, since a file may give one side 3 and the other "3".
    position = {str(label): index for index, label in enumerate(classes.tolist())}
    position |= {label: index for index, label in enumerate(classes.tolist())}
    found = np.array([position.get(v, position.get(str(v), -1)) for v in distinct.tolist()])
    as_labels = found[predicted]

    if numbers is not None and np.isin(numbers, np.arange(len(classes))).all():
        is_stated = stated is not None and len(stated) == len(classes)
        indices: Ints = numbers.astype(np.intp)
        if is_stated:
            indices = arrays.encode(np.asarray(stated))[1][indices]
        n_right, margin = (as_labels == codes).sum(), 2 * np.sqrt(len(codes))
        n_as_indices = (indices == codes).sum()
        if found.max() < 0 or n_as_indices > n_right + (margin if found.min() >= 0 else 0):
            if is_stated:
                return classes[indices], None, []
            message = (
                f"{role} was read as positions among the classes in sorted order: 0 is "
                f'"{classes[0]}". If that is wrong, state the order (classes, --classes).'
            )
            notices = checked_order(
                indices[:, None] == np.arange(len(classes)), codes, classes, role
            )
            return classes[indices], None, notices or [Notice("prediction_order", message)]
    if found.min() >= 0:
        return classes[as_labels], None, []
    is_score = numbers is not None and bool((numbers % 1).any() or np.mean(as_labels < 0) > 0.5)
    if numbers is not None and is_score and len(classes) == 2:
        if stated is None:
            both = np.column_stack([-numbers, numbers])
            return numbers[:, None], classes, checked_order(both, codes, classes, role)
        if stated[-1] != classes[-1]:
            numbers = 1 - numbers if are_probabilities(numbers) else -numbers
        return numbers[:, None], classes, []
    if not is_score and np.mean(as_labels < 0) <= 0.5:
        # A model may predict a class that these rows lack.
        if vector.dtype.kind != classes.dtype.kind:
            vector = np.where(
                as_labels < 0, vector.astype(object), classes.astype(object)[as_labels]
            )
        return vector, None, []
    raise InputError(
        f"{role} holds {quoted(distinct[found < 0][:50], most=3)}, but the classes are "
        f"{quoted(classes)}.\nPass a class for each row, or a column for each class. For a "
        'regression, pass label_kind="numeric".'
    )
