"""Label heads: linear, MLP, decision tree and Entropy-Net, on true, hard or soft concepts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.head import AdaptedHead, LinearHead, Parts, Reading, adapt_head
from conceptleak.data.kinds import require_plain
from conceptleak.data.labels import class_codes
from conceptleak.data.scales import binarize, to_logits, to_probabilities
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.io.atomic import PathLike
from conceptleak.nn import metrics
from conceptleak.nn.bottleneck import UNSUPERVISED
from conceptleak.nn.checkpoints import History
from conceptleak.nn.encoders import MLP
from conceptleak.nn.entropy_net import EntropyNet
from conceptleak.nn.examples import UNSEEN, Examples
from conceptleak.nn.formulas import Formula, spell, tree_formulas
from conceptleak.nn.loop import fit_module
from conceptleak.nn.processes import run_module
from conceptleak.nn.schedule import Schedule, check_count, check_seed
from conceptleak.trees.leaf_size import default_leaf_size

Form: TypeAlias = Literal["true", "hard", "soft", "logit"]
HEADS = ("linear", "mlp", "tree", "entropy")

_STEPS = 3000
_STEPS_PER_EPOCH = 25


@dataclass(frozen=True, eq=False)
class Head:
    """A fitted label head. It predicts from the `ConceptData` that an encoder gave.

    Attributes:
        model: A torch module that returns class logits, or a scikit-learn tree.
        reads: What it is given: `true` concepts, thresholded (`hard`) scores, probabilities
            (`soft`) or `logit`s.
        n_unsupervised: The bottleneck units that it reads after the concepts.
        formulas: For a tree or an Entropy-Net, one per class. `rules` spells them out.

    Example:
        >>> import conceptleak as cl
        >>> data = cl.ConceptData.from_arrays([[-2.0], [2.0]], ["well", "ill"], concepts=[[0], [1]])
        >>> cl.nn.fit_head("tree", data, fit_on="hard", min_samples_leaf=1).rules()
        {'ill': 'c0', 'well': 'not c0'}
    """

    model: Any
    classes: Array
    schema: ConceptSchema
    reads: Form
    n_unsupervised: int = 0
    formulas: Sequence[Formula] | None = field(default=None, repr=False)
    history: History | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.reads not in get_args(Form):
            raise InputError(f'A head cannot read "{self.reads}". Use true, hard, soft or logit.')

    def reading(self, form: Form) -> Head:
        """The same head, given another form of the concepts."""
        return replace(self, reads=form)

    def predict_proba(self, data: ConceptData, corrected: Bools | None = None) -> Floats:
        """(rows, classes), in the order of `classes`.

        Args:
            corrected: (rows, concept columns): the cells in which it reads the truth instead.
        """
        values = self.inputs(data)
        if corrected is not None and (corrected := arrays.to_numpy(corrected)).any():
            if self.reads == "logit":
                raise InputError("A logit has no true value. Use conceptleak.intervention_curves.")
            truth = replace(self, reads="true", n_unsupervised=0).inputs(data)
            np.copyto(values[:, : truth.shape[1]], truth, where=corrected)
        return self._probabilities(values)

    def linear(self) -> LinearHead | None:
        """The head as a weight matrix, if it is a linear map of probabilities or of logits."""
        model = self.model
        is_linear = isinstance(model, MLP) and not len(model.body) and not self.n_unsupervised
        if not is_linear or self.reads not in ("soft", "logit"):
            return None
        weight = (model.output.weight / model.spread).detach()
        bias = model.output.bias.detach() - weight @ model.centre
        reads: Reading = "probabilities" if self.reads == "soft" else "logits"
        return LinearHead(weight.cpu().numpy(), bias.cpu().numpy(), reads)

    def adapted(self, data: ConceptData) -> AdaptedHead:
        """What lets `audit` and `intervention_curves` take it as a head."""
        linear = self.linear()
        if linear is not None and data.names == list(self.schema.names):
            return replace(adapt_head(linear, data), classes=self.classes)
        parts: Parts = "both" if self.n_unsupervised else "scores"
        return AdaptedHead(lambda _, rows: self.predict_proba(rows), parts, classes=self.classes)

    def predict(self, data: ConceptData) -> Array:
        labels: Array = self.classes[self.predict_proba(data).argmax(axis=1)]
        return labels

    def evaluate(self, data: ConceptData) -> metrics.TaskMetrics:
        """Task, concept and explanation accuracy, and fidelity."""
        values, codes = self.inputs(data), self._codes(data)
        predicted = self._probabilities(values).argmax(axis=1)
        if self.formulas is None:
            found = metrics.task_metrics(predicted, codes)
        else:
            found = metrics.explanation_metrics(self.formulas, values, predicted, codes)
        return replace(found, concept_accuracy=metrics.concept_accuracy(data))

    def rules(self) -> dict[Any, str]:
        """Each class's formula as text. A linear or MLP head has none."""
        if self.formulas is None:
            return {}
        units = [f"{UNSUPERVISED} {unit}" for unit in range(self.n_unsupervised)]
        texts = (spell(formula, [*self.schema.names, *units]) for formula in self.formulas)
        return dict(zip(self.classes.tolist(), texts, strict=True))

    def inputs(self, data: ConceptData) -> Floats:
        """What the model is given for these rows, as float32 (rows, units)."""
        if self.reads == "true" and data.concepts is None:
            raise InputError("These rows have no true concepts for the head to read.")
        source = data.concepts if self.reads == "true" else data.scores
        assert source is not None
        values = arrays.select_columns(source, data.names, self.schema.names, "The head's input")
        if self.reads == "hard":
            values = binarize(values, data.scale, self.schema)
        elif self.reads == "soft":
            values = to_probabilities(values, data.scale, self.schema)
        elif self.reads == "logit" and (data.scale == "probability" or np.isinf(values).any()):
            values = to_logits(values, data.scale, self.schema)
        if self.n_unsupervised:
            if count_unsupervised(data) != self.n_unsupervised:
                raise InputError(
                    f"The head reads {self.n_unsupervised} unsupervised units, but these rows "
                    f"have {count_unsupervised(data)}. Collect them with the head's own encoder."
                )
            units = data.extra[UNSUPERVISED]
            values = np.hstack([values, units if self.reads == "logit" else expit(units)])
        return values.astype(np.float32)

    def with_formulas(self, train: ConceptData, validation: ConceptData | None) -> Head:
        """The same head, with the formulas of its Entropy-Net as these rows show them."""
        if not isinstance(self.model, EntropyNet):
            return self
        if self.reads == "logit":
            raise InputError("An Entropy-Net reads values from 0 to 1, not logits. Use soft.")
        known = (self.inputs(train), self._codes(train))
        fresh = known if validation is None else (self.inputs(validation), self._codes(validation))
        predicted = self._probabilities(known[0]).argmax(axis=1)
        return replace(self, formulas=self.model.formulas(known, predicted, fresh))

    def _probabilities(self, values: Floats) -> Floats:
        if isinstance(self.model, nn.Module):
            return run_module(self.model, Examples(values)).double().softmax(dim=1).numpy()
        return np.asarray(self.model.predict_proba(values))

    def _codes(self, data: ConceptData) -> Ints:
        return class_codes(_labels(data), self.classes, UNSEEN)


def fit_head(
    head: str | nn.Module,
    train: ConceptData,
    validation: ConceptData | None = None,
    *,
    fit_on: Form = "soft",
    reads: Form | None = None,
    schedule: Schedule | None = None,
    min_samples_leaf: int | None = None,
    seed: int = 0,
    checkpoints: PathLike | None = None,
) -> Head:
    """Fit a label head on an encoder's scores, or on the true concepts beside them.

    A hard CBM is `fit_on="true", reads="hard"`, an independent one `fit_on="true",
    reads="soft"`, and a sequential one the default.

    Args:
        head: `linear`, `mlp`, `tree`, `entropy`, or a module from units to class logits.
        reads: What it is given when it predicts. By default, what it was fitted on.
        schedule: By default, Adam at 0.01 for about 3,000 steps, stopped early.
        min_samples_leaf: For a tree. By default a fortieth of the rows, at most 150, and small
            enough for every class to have leaves of its own.

    Example:
        >>> import conceptleak as cl
        >>> data = cl.ConceptData.from_arrays([[-2.0], [2.0]], ["well", "ill"], concepts=[[0], [1]])
        >>> cl.nn.fit_head("tree", data, min_samples_leaf=1).predict(data).tolist()
        ['well', 'ill']
    """
    check_seed(seed)
    require_plain(train, "A label head", truth=fit_on == "true")
    classes = arrays.encode(_labels(train))[0]
    n_unsupervised = count_unsupervised(train) if fit_on in ("soft", "logit") else 0
    fitted = Head(None, classes, train.schema, fit_on, n_unsupervised)
    wanted = fitted.reading(reads or fit_on).reads
    values = fitted.inputs(train)
    if head == "tree":
        from sklearn.tree import DecisionTreeClassifier

        leaf = min_samples_leaf
        leaf = default_leaf_size(len(train), len(classes)) if leaf is None else leaf
        check_count("min_samples_leaf", leaf, 1)
        tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=leaf, random_state=seed)
        tree.fit(values, fitted._codes(train))
        return replace(fitted, model=tree, formulas=tree_formulas(tree, len(classes)), reads=wanted)

    model = build_head(head, values.shape[1], len(classes), seed)
    if fit_on == "logit" and isinstance(head, str) and isinstance(model, MLP):
        model.standardise(values)
    check_logits(model, Examples(values[:1]), len(classes))
    history = fit_module(
        model,
        lambda logits, batch: task_loss(model, logits, batch.labels),
        Examples(values, train.labels),
        None if validation is None else Examples(fitted.inputs(validation), _labels(validation)),
        schedule or _head_schedule(len(train), seed),
        checkpoints=checkpoints,
        title="Label head",
    )
    fitted = replace(fitted, model=model, history=history)
    return fitted.with_formulas(train, validation).reading(wanted)


def build_head(head: str | nn.Module, n_units: int, n_classes: int, seed: int) -> nn.Module:
    if isinstance(head, nn.Module):
        return head
    if head == "entropy":
        return EntropyNet(n_units, n_classes, seed=seed)
    if head in ("linear", "mlp"):
        return MLP(n_units, n_classes, hidden=(128,) if head == "mlp" else (), seed=seed)
    if head == "tree":
        raise InputError(
            "A tree has no gradient, so it cannot be trained jointly. Train with a linear head, "
            "then fit the tree on that encoder's scores."
        )
    raise InputError(f'There is no head "{head}". Use {", ".join(HEADS)} or a torch module.')


def task_loss(head: nn.Module, logits: Tensor, codes: Tensor) -> Tensor:
    """Eq. 2's cross-entropy, with an Entropy-Net's own term."""
    # The sum is 0, where the mean would be NaN, if training saw none of a batch's classes.
    loss = functional.cross_entropy(logits, codes, reduction="sum") / len(codes)
    return loss + head.entropy_weight * head.entropy() if isinstance(head, EntropyNet) else loss


def check_logits(model: nn.Module, row: Examples, n_classes: int) -> None:
    """Refuse too few outputs before training: on a GPU, the loss would abort or be wrong."""
    if (width := run_module(model, row).shape[-1]) < n_classes:
        raise InputError(
            f"The network returns {width} logits, fewer than there are classes. "
            "Return one per class, even for two."
        )


def count_unsupervised(data: ConceptData) -> int:
    return int(data.extra[UNSUPERVISED].shape[1]) if UNSUPERVISED in data.extra else 0


def _labels(data: ConceptData) -> Array:
    if data.labels is None:
        raise InputError("These rows have no labels, which a head needs to be fitted or scored.")
    return data.labels


def _head_schedule(n_rows: int, seed: int) -> Schedule:
    batch_size = int(np.clip(math.ceil(n_rows / _STEPS_PER_EPOCH), 32, 512))
    epochs = max(5, _STEPS // math.ceil(n_rows / batch_size))
    return Schedule(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=0.01,
        patience=max(5, epochs // 10),
        seed=seed,
    )
