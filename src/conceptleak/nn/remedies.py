"""Terms of the loss that train leakage and entanglement out of a bottleneck.

Each is an adversary beside a baseline that has the true concepts alone. The encoder pays the
log-loss that the adversary saves. With a trained adversary that has the gradient of the
conditional mutual information; the adversary's entropy, which Klys et al. use, does not, and
leaves far more behind. An encoder can fool its own adversary, so judge it by a fresh audit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from conceptleak.data.arrays import unwrapped
from conceptleak.data.errors import InputError
from conceptleak.data.schema import Concept, ConceptSchema, default_names, level_families
from conceptleak.nn.bottleneck import Bottleneck, check_units
from conceptleak.nn.encoders import MLP
from conceptleak.nn.examples import UNSEEN, Batch, Examples
from conceptleak.nn.heads import task_loss
from conceptleak.nn.penalty import Penalty, SelfTrained
from conceptleak.nn.schedule import check_amount, check_count
from conceptleak.nn.seeding import seeded

# The strength rises from 0 over this share of training, while the adversary learns.
_RAMP = 0.2
_ROWS_PER_MOMENT_COLUMN = 4
_RIDGE = 2e-4
_TINY = 1e-8


class _Adversary(SelfTrained):
    own_steps = 3
    own_learning_rate = 3e-3

    def _gain(self, units: Tensor, batch: Batch) -> Tensor:
        remember = self.training and torch.is_grad_enabled()
        without, informed = self._losses(units, batch, remember=remember)
        # Misleading the adversary earns nothing.
        return (without.detach() - informed).relu()

    def own_loss(self, units: Tensor, batch: Batch) -> Tensor:
        without, informed = self._losses(units, batch, remember=False)
        return without + informed

    def _losses(self, units: Tensor, batch: Batch, *, remember: bool) -> tuple[Tensor, Tensor]:
        """The baseline's log-loss and the adversary's, in nats."""
        raise NotImplementedError


class LeakageLoss(_Adversary):
    """The leakage of a batch, I(y; logits | c) in nats, as a term of your own loss.

    Each call in training first trains its own adversary on the batch, in float32 and on the
    logits' device. In evaluation mode or without gradients it only measures. Its parameters never
    get a gradient, so it does no harm to give them to your optimiser. Under `torch.distributed`,
    every process must make the same calls.

    Args:
        n_columns: The concept columns. Logits past them are unsupervised, and left alone.
        n_classes: The classes of the label.
        exact_truth: The concepts are free of error. Otherwise the cells where score and annotation
            differ are hidden: a score that is right where the annotator is wrong is no leak.
        names: The columns', if some are the levels of one softmax, named `concept::level`.

    Example:
        >>> import torch, conceptleak as cl
        >>> leakage_loss = cl.nn.LeakageLoss(n_columns=2, n_classes=3)
        >>> logits = torch.randn(128, 2, requires_grad=True)
        >>> leakage_loss(logits, logits > 0, torch.randint(3, (128,))).backward()
    """

    def __init__(
        self,
        n_columns: int,
        n_classes: int,
        *,
        exact_truth: bool = False,
        names: Sequence[str] | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_count("n_columns", n_columns, 1)
        check_count("n_classes", n_classes, 2)
        if names is not None and len(names) != n_columns:
            raise InputError(f"There are {len(names)} names for {n_columns} concept columns.")
        self.n_columns, self.exact_truth = n_columns, exact_truth
        names = default_names(n_columns) if names is None else list(names)
        self._read_as(ConceptSchema.joining(names, level_families(names)))
        self.baseline = MLP(n_columns, n_classes, hidden=(64,), seed=seed)
        self.adversary = MLP(2 * n_columns, n_classes, hidden=(128, 64), seed=seed + 1)
        self.requires_grad_(False)

    def _read_as(self, schema: ConceptSchema) -> None:
        self.residuals, self.bottleneck = _Residuals(schema), Bottleneck(schema)

    def forward(self, logits: Tensor, concepts: Any, labels: Any) -> Tensor:
        """(rows, columns) logits and true concepts, and a class index for each row."""
        logits, concepts, labels = map(unwrapped, (logits, concepts, labels))
        batch = self._checked(logits, concepts, labels)
        with torch.inference_mode(False):  # or the moved weights could never learn
            self.to(logits.device, torch.float32)
        with self._trained(lambda: self.own_loss(logits.detach(), batch), list(self.parameters())):
            return self._gain(logits, batch)

    def _checked(self, logits: Tensor, concepts: Any, labels: Any) -> Batch:
        check_units(logits, self.n_columns)
        concepts, labels = (
            torch.as_tensor(own, device=logits.device) for own in (concepts, labels)
        )
        n_rows, n_classes = len(logits), self.baseline.output.out_features
        if concepts.shape != (n_rows, self.n_columns) or labels.numel() != n_rows:
            raise InputError(
                f"The concepts have shape {tuple(concepts.shape)} and the labels "
                f"{tuple(labels.shape)}.\nCall loss(logits, concepts, labels) with "
                f"({n_rows}, {self.n_columns}) true concepts, and a class index for each row."
            )
        if not (
            concepts.isfinite() if self.exact_truth else (concepts >= 0) & (concepts <= 1)
        ).all():
            raise InputError(
                "Some concepts are NaN, or not from 0 to 1. Pass the rows whose concepts are all "
                "known. Measured concepts need exact_truth=True."
            )
        codes = labels.reshape(n_rows).long()
        is_class = (codes == labels.reshape(n_rows)) & (codes >= 0) & (codes < n_classes)
        if not (is_class | (codes == UNSEEN)).all():
            raise InputError(f"The labels must be class indices, from 0 to {n_classes - 1}.")
        return Batch(None, concepts.float(), codes)

    def _losses(self, units: Tensor, batch: Batch, *, remember: bool) -> tuple[Tensor, Tensor]:
        check_units(units, self.n_columns)
        # Half precision is too coarse for a Cholesky factor.
        with torch.autocast(units.device.type, enabled=False):
            logits, concepts = units[:, : self.n_columns].float(), batch.concepts
            if not self.exact_truth:
                # Cells, not rows: an encoder would escape by disputing one cell of every row.
                agrees = (self.bottleneck(logits.detach()) - concepts).abs() < 0.5
                logits, concepts = (
                    logits @ self.residuals.centring * agrees,
                    concepts.where(agrees, 0.5),
                )
            residuals = self.residuals(logits, concepts, remember=remember)
            baseline = self.baseline(concepts)
            shift = self.adversary(torch.cat([residuals, concepts], dim=1))
        return (
            task_loss(self.baseline, baseline, batch.labels),
            task_loss(self.adversary, baseline.detach() + shift, batch.labels),
        )


class _Ramped(_Adversary, Penalty):
    strength: float

    def forward(self, units: Tensor, batch: Batch, progress: float) -> Tensor:
        return self.strength * min(1.0, progress / _RAMP) * self._gain(units, batch)


class LeakagePenalty(_Ramped, LeakageLoss):
    """`LeakageLoss` as the `penalty=` of `train_encoder` or `train_joint`.

    Args:
        train: The training rows, with concepts and labels.
        strength: The weight of a nat of leakage beside the concept loss, which is summed over
            the concepts. It is reached after a fifth of training. Choose it on validation rows.
        exact_truth: As for `LeakageLoss`.

    Example:
        >>> import conceptleak as cl
        >>> rows = cl.nn.Examples([[0.0], [1.0]], ["well", "ill"], concepts=[[0], [1]])
        >>> penalty = cl.nn.LeakagePenalty(rows, strength=2)
        >>> history = cl.nn.train_encoder(cl.nn.MLP(1, 1), rows, penalty=penalty)
    """

    def __init__(
        self, train: Examples, strength: float = 1.0, *, exact_truth: bool = False, seed: int = 0
    ) -> None:
        schema = _schema_of(train, strength)
        super().__init__(len(schema.names), len(train.classes), exact_truth=exact_truth, seed=seed)
        self._read_as(schema)
        self.strength = float(strength)
        self.requires_grad_(True)


class MutualInformationPenalty(_Ramped):
    """Penalises what the other units tell of each concept, after Klys, Snell and Zemel.

    Pass it as `penalty=` to `train_encoder` or `train_joint`. Each concept has an adversary that
    reads every unit but its own. Only its gain over the other true concepts counts, so concepts
    may be correlated. An unsupervised unit counts as a concept whose value is its own sigmoid.
    Labels play no part: this makes units purer, and need not lower leakage.

    Args:
        train: The training rows, with concepts.
        strength: The weight of a nat of mutual information, summed over the concepts like the
            concept loss. Choose it on validation rows.
        n_unsupervised: The encoder's outputs past the concept columns.

    Example:
        >>> import conceptleak as cl
        >>> rows = cl.nn.Examples([[0.0], [1.0]], concepts=[[0], [1]])
        >>> penalty = cl.nn.MutualInformationPenalty(rows, n_unsupervised=1)
        >>> history = cl.nn.train_encoder(cl.nn.MLP(1, 2), rows, penalty=penalty)
    """

    centring: Tensor

    def __init__(
        self, train: Examples, strength: float = 1.0, *, n_unsupervised: int = 0, seed: int = 0
    ) -> None:
        super().__init__()
        check_count("n_unsupervised", n_unsupervised, 0)
        schema = _with_units(_schema_of(train, strength), n_unsupervised)
        self.strength = float(strength)
        self.n_columns, self.n_unsupervised = len(train.schema.names), n_unsupervised
        owners = torch.tensor(schema.concept_of_column)
        if len(schema.concepts) < 2:
            raise InputError(
                "The bottleneck holds one concept, so there is nothing to disentangle it from. "
                "Use LeakagePenalty instead."
            )
        self.bottleneck = Bottleneck(schema)
        self.register_buffer("centring", _centring(schema), persistent=False)
        with seeded(seed):
            self.baseline = _FromTheOthers(owners[: self.n_columns], owners)
            self.adversary = _FromTheOthers(torch.cat([owners, owners[: self.n_columns]]), owners)

    def _losses(self, units: Tensor, batch: Batch, *, remember: bool) -> tuple[Tensor, Tensor]:
        check_units(units, self.n_columns)
        if (n_spare := units.shape[1] - self.n_columns) != self.n_unsupervised:
            raise InputError(
                f"The encoder has {units.shape[1]} outputs for {self.n_columns} concept columns. "
                f"Give the penalty n_unsupervised={n_spare}."
            )
        baseline = self.baseline(batch.concepts)
        inputs = _standardise(units @ self.centring)
        shift = self.adversary(torch.cat([inputs, batch.concepts], dim=1))
        targets = torch.cat([batch.concepts, units[:, self.n_columns :].detach().sigmoid()], dim=1)
        return (
            self.bottleneck.loss(baseline, targets),
            self.bottleneck.loss(baseline.detach() + shift, targets),
        )


class _FromTheOthers(nn.Module):
    """One small network per concept, blind to that concept's own inputs. All run at once."""

    visible: Tensor
    owners: Tensor

    def __init__(self, input_owners: Tensor, output_owners: Tensor, width: int = 32) -> None:
        super().__init__()
        n_concepts = int(output_owners.max()) + 1
        others = torch.arange(n_concepts)[:, None] != input_owners
        self.register_buffer("visible", others.repeat_interleave(width, dim=0), persistent=False)
        self.register_buffer("owners", output_owners, persistent=False)
        self.hidden = nn.Linear(len(input_owners), n_concepts * width)
        self.output = nn.Linear(width, len(output_owners))

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = functional.linear(inputs, self.hidden.weight * self.visible, self.hidden.bias)
        by_concept = hidden.relu().unflatten(1, (-1, self.output.in_features))
        by_output = by_concept.index_select(1, self.owners)
        logits: Tensor = (by_output * self.output.weight).sum(dim=2) + self.output.bias
        return logits


class _Residuals(nn.Module):
    """The logits less their regression on the true concepts, whitened.

    Leakage hides in weak directions of the scores, which an adversary is slow to find unaided.
    Gradients pass through the batch's own moments, so shrinking a direction gains nothing. A
    batch too small to estimate them alone borrows from the batches before it.
    """

    centring: Tensor
    mean: Tensor
    covariance: Tensor

    def __init__(self, schema: ConceptSchema) -> None:
        super().__init__()
        n_columns = len(schema.names)
        self.register_buffer("centring", _centring(schema), persistent=False)
        self.register_buffer("mean", torch.zeros(2 * n_columns))
        self.register_buffer("covariance", torch.eye(2 * n_columns))

    def forward(self, logits: Tensor, concepts: Tensor, *, remember: bool) -> Tensor:
        values = torch.cat([concepts, logits @ self.centring], dim=1)
        trust = min(1.0, len(values) / (_ROWS_PER_MOMENT_COLUMN * values.shape[1]))
        mean = (1 - trust) * self.mean + trust * values.mean(dim=0)
        centred = values - mean
        covariance = (1 - trust) * self.covariance + trust * centred.T @ centred / len(values)
        if remember:
            is_finite = covariance.isfinite().all()
            self.mean.copy_(mean.detach().where(is_finite, self.mean))
            self.covariance.copy_(covariance.detach().where(is_finite, self.covariance))
        ridge = torch.diag(_RIDGE * covariance.diagonal() + _TINY)
        # If the scores are not finite, neither is the loss, and the loop explains that. Apple's GPU
        # lacks this factorisation before torch 2.7.
        place = "cpu" if values.device.type == "mps" else values.device
        factor = torch.linalg.cholesky_ex((covariance + ridge).to(place)).L.to(values.device)
        # The factor is triangular and the concepts come first, so the rest are residuals on them.
        whitened: Tensor = torch.linalg.solve_triangular(factor, centred.T, upper=False).T
        return whitened[:, concepts.shape[1] :]


def _schema_of(train: Examples, strength: float) -> ConceptSchema:
    if not isinstance(train, Examples):
        raise InputError(
            f"A penalty takes the training rows as Examples, not a {type(train).__name__}: pass "
            "Examples.from_dataset(dataset). In a loop of your own, use "
            "LeakageLoss(n_columns, n_classes)."
        )
    check_amount("strength", strength)
    return train.schema


def _centring(schema: ConceptSchema) -> Tensor:
    """Takes out the shift of a categorical concept's logits, which changes no probability."""
    centring = torch.eye(len(schema.names))
    for concept in schema.categorical:
        columns = torch.tensor(concept.columns)
        centring[columns[:, None], columns] -= 1 / len(columns)
    return centring


def _standardise(units: Tensor) -> Tensor:
    """Within the batch, so that shrinking a unit hides nothing."""
    centred = units - units.mean(dim=0)
    return centred * (centred.square().mean(dim=0) + _TINY).rsqrt()


def _with_units(schema: ConceptSchema, n_units: int) -> ConceptSchema:
    """The schema with a binary concept for each unsupervised unit."""
    columns = range(len(schema.names), len(schema.names) + n_units)
    units = tuple(Concept(f"unit {column}", (column,)) for column in columns)
    return ConceptSchema((*schema.names, *(u.name for u in units)), schema.concepts + units)
