"""Training from raw inputs: the encoder alone (Eq. 1), with its head (Eq. 3), or a black box."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.labels import class_codes
from conceptleak.data.types import Array, Floats
from conceptleak.io.atomic import PathLike
from conceptleak.nn.bottleneck import Bottleneck
from conceptleak.nn.checkpoints import History
from conceptleak.nn.collecting import collect_scores
from conceptleak.nn.entropy_net import EntropyNet
from conceptleak.nn.examples import UNSEEN, Batch, Examples
from conceptleak.nn.heads import Form, Head, build_head, check_logits, fit_head, task_loss
from conceptleak.nn.loop import fit_module
from conceptleak.nn.metrics import TaskMetrics, task_metrics
from conceptleak.nn.penalty import Penalty
from conceptleak.nn.processes import device, run_module
from conceptleak.nn.schedule import Schedule, check_amount
from conceptleak.nn.seeding import seeded


def train_encoder(
    encoder: nn.Module,
    train: Examples | Dataset[Any],
    validation: Examples | Dataset[Any] | None = None,
    schedule: Schedule | None = None,
    *,
    penalty: Penalty | None = None,
    checkpoints: PathLike | None = None,
) -> History:
    """Train an encoder in place on the concepts alone, for a hard, independent or sequential CBM.

    Args:
        encoder: Maps a batch of inputs to (rows, concept columns) logits.
        train: `Examples`, or a torch data set that `Examples.from_dataset` can read.
        penalty: A further term of the loss.
        checkpoints: A folder, which runs may share. Given the same model, rows and settings
            again, a killed run goes on from there and a finished one loads at once.

    Example:
        >>> import conceptleak as cl
        >>> rows = cl.nn.Examples([[0.0], [1.0]], ["well", "ill"], concepts=[[0], [1]])
        >>> cl.nn.train_encoder(cl.nn.MLP(1, 1), rows, None, cl.nn.Schedule(epochs=3)).kept_epoch
        3
    """
    train, validation = _splits(train, validation)
    bottleneck = Bottleneck(train.schema).to(device(encoder))
    return fit_module(
        encoder,
        lambda units, batch: bottleneck.loss(units, batch.concepts),
        train,
        validation,
        schedule or Schedule(),
        penalty=penalty,
        checkpoints=checkpoints,
        title="Encoder",
    )


def train_joint(
    encoder: nn.Module,
    train: Examples | Dataset[Any],
    validation: Examples | Dataset[Any] | None = None,
    schedule: Schedule | None = None,
    *,
    concept_weight: float = 1.0,
    head: str | nn.Module = "linear",
    reads: Form = "soft",
    fine_tune: bool = False,
    penalty: Penalty | None = None,
    checkpoints: PathLike | None = None,
) -> Head:
    """Train an encoder in place together with a label head, and return the head.

    Args:
        encoder: Outputs past the concept columns are unsupervised units, which the head reads too.
        concept_weight: λ in task loss + λ × concept loss, the latter summed over the concepts.
        head: `linear`, `mlp`, `entropy`, or a module from units to class logits.
        reads: Whether the head is given probabilities (`soft`) or `logit`s.
        fine_tune: The encoder is trained already. The head is then fitted on its scores first,
            so that joint training starts from a sequential CBM.

    Example:
        >>> import conceptleak as cl
        >>> rows = cl.nn.Examples([[0.0], [1.0]], ["well", "ill"], concepts=[[0], [1]])
        >>> cl.nn.train_joint(cl.nn.MLP(1, 1), rows, concept_weight=0.1).reads
        'soft'
    """
    check_amount("concept_weight", concept_weight)
    if reads not in ("soft", "logit"):
        raise InputError(f'No gradient passes through "{reads}" concepts. Use soft or logit.')
    schedule = schedule or Schedule()
    train, validation = _splits(train, validation)

    def scores() -> tuple[ConceptData, ConceptData | None]:
        with seeded(schedule.seed):  # The rows may be augmented at random.
            fresh = None if validation is None else collect_scores(encoder, validation)
            return collect_scores(encoder, train), fresh

    n_units = run_module(encoder, train.first_row()).shape[-1]
    module = build_head(head, n_units, len(train.classes), schedule.seed)
    check_logits(module, Examples(torch.zeros(1, n_units)), len(train.classes))
    if fine_tune:
        fit_head(module, *scores(), fit_on=reads, seed=schedule.seed, checkpoints=checkpoints)
    model = _JointModel(encoder, Bottleneck(train.schema), module, reads, concept_weight)
    history = fit_module(
        model,
        model.loss,
        train,
        validation,
        schedule,
        penalty=penalty,
        checkpoints=checkpoints,
        title="Joint model",
    )
    n_unsupervised = n_units - len(train.schema.names)
    fitted = Head(module, train.classes, train.schema, reads, n_unsupervised, history=history)
    return fitted.with_formulas(*scores()) if isinstance(module, EntropyNet) else fitted


class _JointModel(nn.Module):
    def __init__(
        self,
        encoder: nn.Module,
        bottleneck: Bottleneck,
        head: nn.Module,
        reads: Form,
        concept_weight: float,
    ) -> None:
        super().__init__()
        self.encoder, self.bottleneck, self.head = encoder, bottleneck, head
        self.reads, self.concept_weight = reads, float(concept_weight)

    def forward(self, inputs: Any) -> tuple[Tensor, Tensor]:
        units = self.encoder(inputs)
        return units, self.head(self.bottleneck(units) if self.reads == "soft" else units)

    def loss(self, outputs: tuple[Tensor, Tensor], batch: Batch) -> Tensor:
        units, logits = outputs
        concept_loss = self.bottleneck.loss(units, batch.concepts)
        return task_loss(self.head, logits, batch.labels) + self.concept_weight * concept_loss


@dataclass(frozen=True, eq=False)
class BlackBox:
    """A network that predicts the label straight from the inputs."""

    model: nn.Module
    classes: Array
    history: History

    def predict_proba(self, rows: Examples) -> Floats:
        return run_module(self.model, rows)[:, : len(self.classes)].softmax(dim=1).numpy()

    def predict(self, rows: Examples) -> Array:
        labels: Array = self.classes[self.predict_proba(rows).argmax(axis=1)]
        return labels

    def evaluate(self, rows: Examples) -> TaskMetrics:
        if rows.labels is None:
            raise InputError("These rows have no labels to score the predictions against.")
        predicted = self.predict_proba(rows).argmax(axis=1)
        return task_metrics(predicted, class_codes(rows.labels, self.classes, UNSEEN))


def train_black_box(
    model: nn.Module,
    train: Examples | Dataset[Any],
    validation: Examples | Dataset[Any] | None = None,
    schedule: Schedule | None = None,
    *,
    checkpoints: PathLike | None = None,
) -> BlackBox:
    """Train a network with one output per class on the labels alone, in place.

    Example:
        >>> import conceptleak as cl
        >>> rows = cl.nn.Examples([[0.0], [1.0]], ["well", "ill"])
        >>> cl.nn.train_black_box(cl.nn.MLP(1, 2), rows).predict(rows).tolist()
        ['well', 'ill']
    """
    train, validation = _splits(train, validation)
    classes = train.classes
    check_logits(model, train.first_row(), len(classes))
    history = fit_module(
        model,
        lambda logits, batch: task_loss(model, logits, batch.labels),
        train,
        validation,
        schedule or Schedule(),
        checkpoints=checkpoints,
        title="Black box",
    )
    return BlackBox(model, classes, history)


def _splits(train: Any, validation: Any) -> tuple[Examples, Examples | None]:
    def read(rows: Any) -> Examples:
        return rows if isinstance(rows, Examples) else Examples.from_dataset(rows)

    return read(train), None if validation is None else read(validation)
