"""The user's own head, as a model runs it on the rows of its admitted paths."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import expit, softmax

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.head import LinearHead, adapt_head
from conceptleak.data.labels import class_codes
from conceptleak.data.predictions import named_columns
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.findings.codec import Count
from conceptleak.findings.evaluation import FrontierRecord

# What one column of outputs holds, where a single row could not show it.
Form: TypeAlias = Literal["logits", "indices"] | None
_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnHead:
    """A head, and how it did on the rows that it was judged on.

    Attributes:
        function: as the user gave it, or as a `LinearHead`. Without one, rows bring predictions.
        columns: the scores that it reads, in its order; `extra` has the width of each other input.
        order: for each of the model's classes, its place among the function's outputs.
        reads_scores: false of a head that reads its `extra` alone.
        typical: (2, the tree's columns), the mean score of a column that reads absent and present.
        n_rows: (paths,), as are its `gains` over the rule there, by which paths are ranked.
        hits: (2, paths), the rows that the rule and the head get right.
        frontier: on those rows.
    """

    function: Any
    columns: tuple[str, ...]
    extra: dict[str, Count]
    order: Ints
    reads_scores: bool
    form: Form
    typical: Floats
    n_rows: Ints
    gains: Floats
    hits: Ints
    frontier: FrontierRecord | None = None

    @property
    def linear(self) -> LinearHead | None:
        """The function, if a model file and ONNX can hold it."""
        return self.function if isinstance(self.function, LinearHead) else None

    def answers(self, rows: ConceptData, classes: Array) -> tuple[Floats, Ints]:
        """(rows, classes) probabilities, and the index of each row's class."""
        if self.function is not None:
            head = adapt_head(self.function, rows)
            stated = classes[np.argsort(self.order)] if head.classes is None else head.classes
            probabilities, codes = _read(head(rows), stated, classes, self.form)
            # An estimator's own decisions stand, whatever its probabilities.
            if (decided := head.decisions(rows)) is not None:
                codes = np.argsort(order_of(stated, classes))[class_codes(decided, stated)]
            return probabilities, codes
        if rows.predictions is None:
            raise InputError(
                "Some rows are on admitted paths, but the model holds no head to run on them.\n"
                "Give the head's predictions with the rows (predictions=, or --predictions), or "
                "give the model its head again: "
                "model.admit(data, head=head, paths=model.admitted_paths_)."
            )
        return _read(rows.predictions, rows.prediction_classes, classes, self.form)


def form_of(outputs: Any, classes: Array, codes: Ints, order: Ints) -> Form:
    """From the outputs for many rows, whose labels have these `codes`."""
    values = arrays.to_numpy(outputs)
    if values.size > len(values) or values.dtype.kind not in "iuf":
        return None
    values = values.ravel()
    if np.isin(values, np.arange(len(classes))).all():
        as_labels = class_codes(values, classes, unseen=len(classes))
        is_foreign = (as_labels == len(classes)).any()
        is_better = (values == order.take(codes, mode="clip")).sum() > (as_labels == codes).sum()
        return "indices" if is_foreign or is_better else None
    return None if np.isin(values, classes).all() or _are_shares(values) else "logits"


def as_linear(own: OwnHead, rows: ConceptData, classes: Array) -> OwnHead:
    """The same head as plain weights, if there are such: a logistic regression has them.

    They are in the model's order of classes and in float64, so that live, saved and exported agree.
    """
    head = adapt_head(own.function, rows)
    if (linear := head.linear) is None:
        if head.weight is None or not hasattr(own.function, "intercept_"):
            return own
        linear = LinearHead(head.weight, np.broadcast_to(own.function.intercept_, len(head.weight)))
    # This also refuses weights that lack an output for each class.
    shares, codes = replace(own, function=linear, form="logits").answers(rows, classes)
    if head.linear is None:
        own_shares, own_codes = own.answers(rows, classes)
        has_same_shares = head.decide is None or np.allclose(own_shares, shares, atol=_ROUNDING)
        if not (has_same_shares and np.array_equal(codes, own_codes)):
            return own
    weight, bias = linear.weight.astype(np.float64), linear.bias.astype(np.float64)
    if len(weight) == 1:  # It is the second class's.
        weight, bias = np.vstack([0 * weight, weight]), np.append(0.0, bias)
    stored = LinearHead(weight[own.order], bias[own.order], linear.reads)
    extra = {} if head.parts == "scores" else own.extra
    return replace(own, function=stored, form=None, order=np.sort(own.order), extra=extra)


def _read(outputs: Any, stated: Array | None, classes: Array, form: Form) -> tuple[Floats, Ints]:
    values, n_classes = arrays.to_numpy(outputs), len(classes)
    values = values.reshape(len(values), -1)
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InputError("The head gives NaN for some rows. Check that it can read them.")
    if values.shape[1] == 1:
        column = values[:, 0]
        codes = class_codes(column, np.arange(n_classes) if form == "indices" else classes, -1)
        if form != "logits" and (codes >= 0).all():
            codes = np.argsort(order_of(stated, classes))[codes] if form == "indices" else codes
            return np.eye(n_classes)[codes], codes
        if n_classes != 2 or column.dtype.kind != "f":
            raise InputError(
                f"The head gives {quoted(column[:50].tolist(), most=3)}, but the model's classes "
                f"are {quoted(classes)}.\nPass a head for those classes."
            )
        second = column if form != "logits" and _are_shares(column) else expit(column)
        values = np.column_stack([1 - second.astype(np.float64), second])
    if values.shape[1] != n_classes:
        raise InputError(
            f"The head has {values.shape[1]:,} outputs, but the model has {n_classes:,} classes: "
            f"{quoted(classes)}.\nPass a head for those classes, in that order."
        )
    order = named_columns(arrays.column_names(outputs), classes.tolist())
    values = values[:, order or order_of(stated, classes)].astype(np.float64)
    are_probabilities = _are_shares(values) and np.allclose(values.sum(axis=1), 1, atol=0.01)
    probabilities = values if are_probabilities else softmax(np.nan_to_num(values), axis=1)
    return probabilities, values.argmax(axis=1)


def _are_shares(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def order_of(stated: Array | None, classes: Array) -> Ints:
    """For each of the model's classes, the head's output. A head may have learnt class indices."""
    every = np.arange(len(classes))
    if stated is None:
        return every
    for names in (classes, every):
        if len(stated) == len(names) and (order := class_codes(names, stated, -1)).min() >= 0:
            return order
    raise InputError(
        f"The head's classes are {quoted(stated)}, but the model's are {quoted(classes)}.\n"
        "Pass a head for the model's classes."
    )
