"""A model's head, in whatever form the user has it, as a function of a `ConceptData`."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from conceptleak.data import arrays, modules, pytorch_concepts
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.predictions import named_columns
from conceptleak.data.scales import to_logits, to_probabilities
from conceptleak.data.schema import UNKNOWN_SUFFIX
from conceptleak.data.types import Array, Bools, Floats

Reading: TypeAlias = Literal["scores", "probabilities", "logits"]
# Which of a row's values a head takes: its scores, its extras side by side, or one after the other.
Parts: TypeAlias = Literal["scores", "extra", "both"]

_BATCH_CELLS = 2**23


@dataclass(frozen=True, eq=False, repr=False)
class LinearHead:
    """The head `inputs @ weight.T + bias`.

    Its inputs are the scores. A weight as wide as the data's `extra` reads that, flattened, and
    one as wide as both reads the scores and then `extra`.

    Attributes:
        weight: (classes, columns), with the classes in sorted order. One row serves for the second
            of two classes, or for a numeric target.
        bias: one for each row of `weight`; by default, zeros.
        reads: the `scores` as they are, or turned into `probabilities` or `logits`.

    Example:
        >>> import conceptleak as cl
        >>> cl.LinearHead([[2.0, -1.0]], bias=[0.5], reads="probabilities")
        LinearHead(weight of shape (1, 2), reads='probabilities')
    """

    weight: Any
    bias: Any = None
    reads: Reading = "scores"

    def __post_init__(self) -> None:
        weight = np.atleast_2d(_numbers(self.weight, "weight"))
        if weight.ndim != 2 or not weight.size:
            raise InputError(
                f"The head's weight has shape {weight.shape}. Pass (classes, columns)."
            )
        bias = np.zeros(len(weight)) if self.bias is None else _numbers(self.bias, "bias").ravel()
        if len(bias) != len(weight):
            remedy = "Transpose it" if len(bias) == weight.shape[1] else "Pass one for each class"
            raise InputError(
                f"The head has {len(bias):,} biases, and its weight has shape {weight.shape}.\n"
                f"{remedy}: the weight is (classes, columns)."
            )
        if self.reads not in get_args(Reading):
            raise InputError(
                f'A head cannot read "{self.reads}". Use scores, probabilities or logits.'
            )
        object.__setattr__(self, "weight", weight)
        object.__setattr__(self, "bias", bias.astype(weight.dtype))

    def __repr__(self) -> str:
        return f"LinearHead(weight of shape {self.weight.shape}, reads={self.reads!r})"


def _numbers(values: Any, role: str) -> Floats:
    array = arrays.to_numpy(values)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise InputError(f"The head's {role} must hold finite numbers only.")
    return array if array.dtype == np.float32 else array.astype(np.float64)


@dataclass(frozen=True, eq=False)
class AdaptedHead:
    """Any head, as a function from a `ConceptData` to one output or one row of them for each row.

    Attributes:
        forward: from `inputs`, and the rows that they came from, to the outputs.
        weight: (outputs, inputs), if the head is known to be linear.
        classes: those of the outputs' columns, if the head names them.
        decide: as `forward`, to the decisions of a head that has a rule of its own for them.
        linear: the whole head, if it is known to be this one.
    """

    forward: Callable[[Floats, ConceptData], Any]
    parts: Parts = "scores"
    reads: Reading = "scores"
    weight: Floats | None = None
    classes: Array | None = None
    decide: Callable[[Floats, ConceptData], Any] | None = None
    linear: LinearHead | None = None

    def inputs(self, data: ConceptData, corrected: Bools | None = None) -> Floats:
        """The (rows, inputs) matrix that the head is given.

        A head that reads probabilities gets the truth, 0 or 1, in the (rows, columns) cells that
        are `corrected`. A logit has no true value: the caller puts a confident one in `data`.
        """
        scores = data.scores
        if self.reads == "probabilities":
            scores = to_probabilities(scores, data.scale, data.schema)
            if corrected is not None and data.concepts is not None:
                scores = np.where(corrected, data.concepts, scores).astype(scores.dtype)
        elif (self.reads == "logits" and data.scale == "probability") or np.isinf(scores).any():
            scores = to_logits(scores, data.scale, data.schema)
        if self.parts == "scores":
            return scores
        return np.hstack([*([scores] if self.parts == "both" else []), *data.extra.values()])

    def __call__(self, data: ConceptData, corrected: Bools | None = None) -> Any:
        """An array, or a table if the head names its columns."""
        return as_outputs(self.forward(self.inputs(data, corrected), data))

    def decisions(self, data: ConceptData, corrected: Bools | None = None) -> Array | None:
        """An estimator's own `predict`, which need not be the arg-max of its probabilities.

        None for a head whose outputs are all that it says.
        """
        if self.decide is None:
            return None
        decided = arrays.to_numpy(self.decide(self.inputs(data, corrected), data))
        return decided[:, 0] if decided.shape[1:] == (1,) else decided

    def for_target(self, index: int, target_names: Sequence[str]) -> AdaptedHead:
        """The part of a multi-label head that answers for one target."""

        def column(answer: Any, inputs: Floats, data: ConceptData) -> Array:
            outputs = as_outputs(answer(inputs, data))
            order = named_columns(arrays.column_names(outputs), target_names)
            return arrays.to_numpy(outputs)[:, [index if order is None else order[index]]]

        weight = None if self.weight is None else self.weight[[index]]
        decide = None if self.decide is None else partial(column, self.decide)
        forward = partial(column, self.forward)
        return AdaptedHead(forward, self.parts, self.reads, weight, decide=decide)


def as_outputs(returned: Any) -> Any:
    if isinstance(returned, tuple | dict):
        raise InputError(
            f"The head returned a {type(returned).__name__}. Wrap it in a function that returns "
            "only its predictions of the label."
        )
    return returned if arrays.column_names(returned) else arrays.to_numpy(returned)


def adapt_head(head: Any, data: ConceptData) -> AdaptedHead:
    """Adapt a head to rows like these.

    It is a `LinearHead`, a fitted estimator, a torch module, a whole pytorch-concepts model or a
    function. A function is given a copy of the scores, and `data.extra` too if it needs two
    arguments.
    """
    if isinstance(head, AdaptedHead):
        return head
    if hasattr(head, "adapted"):
        adapted: AdaptedHead = head.adapted(data)
        return adapted
    if isinstance(head, LinearHead):
        head = _blind_to_markers(head, data)
        parts = _parts(head.weight.shape[1], data, head.weight.shape[0])
        return AdaptedHead(partial(_run_linear, head), parts, head.reads, head.weight, linear=head)
    if pytorch_concepts.is_model(head):
        return _adapt_pytorch_concepts(head, data)
    if modules.is_module(head):
        return _adapt_module(head, data)
    if hasattr(head, "predict") and not isinstance(head, type):
        return _adapt_estimator(head, None, data)
    if hasattr(getattr(head, "__self__", None), "n_features_in_"):  # One method of an estimator.
        return _adapt_estimator(head.__self__, head, data)
    if callable(head) and not isinstance(head, type):
        if _needs_two_arguments(head):
            return AdaptedHead(
                lambda inputs, rows: head(
                    inputs.copy(), {name: part.copy() for name, part in rows.extra.items()}
                )
            )
        classes = _classes_of(getattr(head, "__self__", None))
        return AdaptedHead(lambda inputs, _: head(inputs.copy()), classes=classes)
    raise InputError(
        f"The head is of type {type(head).__name__}. Pass a conceptleak.LinearHead(weight, bias), "
        "a fitted scikit-learn estimator, a torch module, or a function of the scores."
    )


def _blind_to_markers(head: LinearHead, data: ConceptData) -> LinearHead:
    """With weights of 0 for the columns that a reader added to mark unknown truth."""
    markers = np.flatnonzero([name.endswith(UNKNOWN_SUFFIX) for name in data.names])
    n_extra = sum(part.shape[1] for part in data.extra.values())
    n_beyond = head.weight.shape[1] + len(markers) - len(data.names)
    if not len(markers) or n_beyond not in (0, n_extra):
        return head
    weight = np.insert(head.weight, markers - np.arange(len(markers)), 0, axis=1)
    return replace(head, weight=weight)


def _parts(width: int, data: ConceptData, n_outputs: int | None = None) -> Parts:
    n_scores, n_extra = data.scores.shape[1], sum(part.shape[1] for part in data.extra.values())
    widths: dict[int, Parts] = {n_scores + n_extra: "both", n_extra: "extra", n_scores: "scores"}
    if width in widths:
        return widths[width]
    if n_outputs and n_outputs in widths:
        remedy = "Transpose the weight: it is (classes, columns)."
    elif width > n_scores:
        remedy = "Give all its concepts' scores, and any embeddings or side channel as extra."
    else:
        remedy = "Leave out the columns that it does not read."
    extra = f" and {n_extra:,} extra columns" if n_extra else ""
    raise InputError(
        f"The head reads {width:,} columns, but the rows have {n_scores:,} scores{extra}.\n{remedy}"
    )


def _run_linear(head: LinearHead, inputs: Floats, _: ConceptData) -> Floats:
    outputs: Floats = inputs @ head.weight.T.astype(inputs.dtype, copy=False)
    outputs += head.bias
    return outputs


def _needs_two_arguments(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # A built-in function may have no signature.
        return False
    named = (one for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD)
    return sum(one.default is one.empty for one in named) == 2


def _classes_of(estimator: Any) -> Array | None:
    classes = getattr(estimator, "classes_", None)
    return classes if isinstance(classes, np.ndarray) else None


def _adapt_estimator(estimator: Any, method: Any, data: ConceptData) -> AdaptedHead:
    """Without a `method`, its probabilities if it has any, beside its own decisions."""
    if hasattr(estimator, "__sklearn_tags__"):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(estimator)
        except NotFittedError:
            raise InputError("The head is not fitted. Pass the one that the model uses.") from None
    parts = _parts(getattr(estimator, "n_features_in_", None) or len(data.names), data)
    names = list(getattr(estimator, "feature_names_in_", ()))
    by_name = parts == "scores" and set(names) == set(data.names)
    position = {name: column for column, name in enumerate(data.names)}
    order = [position[name] for name in names] if by_name else slice(None)

    def run(method: Any, inputs: Any, _: ConceptData) -> Any:
        inputs = inputs[:, order].copy()
        # An estimator that learnt from a pandas table may pick its columns by name.
        if by_name and (pandas := sys.modules.get("pandas")) is not None:
            inputs = pandas.DataFrame(inputs, columns=names)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            outputs = method(inputs)
        if isinstance(outputs, list):  # One array of probabilities for each target.
            return np.column_stack([target[:, -1] for target in outputs])
        return outputs

    weight = None
    if hasattr(estimator, "coef_") and not hasattr(estimator, "support_"):
        weight = np.atleast_2d(_numbers(estimator.coef_, "weight"))
        weight = weight[:, np.argsort(order)] if isinstance(order, list) else weight
    decides = not method and hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")
    forward = partial(run, method or getattr(estimator, "predict_proba", estimator.predict))
    decide = partial(run, estimator.predict) if decides else None
    return AdaptedHead(forward, parts, "scores", weight, _classes_of(estimator), decide)


def _adapt_module(module: Any, data: ConceptData) -> AdaptedHead:
    nn = sys.modules["torch"].nn
    layers = [layer for layer in module.modules() if not list(layer.children())]
    linear = next((layer for layer in layers if isinstance(layer, nn.Linear)), None)
    if linear is not None and layers == [linear] and type(module) in (nn.Linear, nn.Sequential):
        return adapt_head(LinearHead(linear.weight, linear.bias), data)
    parts = _parts(linear.in_features, data) if linear is not None and data.extra else "scores"
    return AdaptedHead(partial(_run_module, module), parts)


def _run_module(module: Any, inputs: Floats, _: ConceptData) -> Array:
    like = modules.like(module)
    batches = np.array_split(inputs, 1 + inputs.size // _BATCH_CELLS)
    with modules.evaluating(module):
        try:
            outputs = [module(like.new_tensor(batch)) for batch in batches]
        except (RuntimeError, TypeError) as error:
            raise InputError(
                f"The head, a {type(module).__name__}, cannot read {inputs.shape[1]:,} columns "
                f"({error}).\nPass the part of the model that maps the scores to the label."
            ) from error
    return np.concatenate([as_outputs(output) for output in outputs])


def _adapt_pytorch_concepts(model: Any, data: ConceptData) -> AdaptedHead:
    head = pytorch_concepts.TaskHead.of(model, data)
    if not pytorch_concepts.embeddings_of(model):
        # Without embeddings the package's own head is linear, so unit rows show its weights.
        units = np.eye(len(data.names) + 1, len(data.names), k=-1)
        outputs, between = head(units, data), head(np.full_like(units[:1], 0.3), data)
        linear = LinearHead((outputs[1:] - outputs[0]).T, outputs[0], "probabilities")
        if np.allclose(between, 0.3 * linear.weight.sum(axis=1) + linear.bias, atol=1e-3):
            return adapt_head(linear, data)

    def forward(inputs: Floats, rows: ConceptData) -> Floats:
        logits = head(inputs, rows)
        return np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits

    return AdaptedHead(forward, "both" if data.extra else "scores", "probabilities")
