"""The network that suits a data set and some settings, the rows that it reads, and its pace."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from conceptleak import nn
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.datasets.dataset import Dataset
from conceptleak.io.tables.cells import typed
from conceptleak.nn.backbone import RESNET_18
from conceptleak.nn.bottleneck import UNSUPERVISED
from conceptleak.nn.images import ImageFiles
from conceptleak.nn.processes import counted
from conceptleak.training.encoder_file import Network
from conceptleak.training.settings import TrainingSettings

_USUAL_ENCODER = {"images": "lenet", "image_paths": "backbone", "table": "mlp"}
_DEFAULTS = {
    "lenet": TrainingSettings(learning_rate=2e-3, batch_size=128),
    "mlp": TrainingSettings(learning_rate=1e-2, batch_size=128, hidden=[128, 64], dropout=0.0),
    "backbone": TrainingSettings(
        learning_rate=1e-3, batch_size=128, hidden=[512], dropout=0.5, backbone=RESNET_18
    ),
}
_FINE_TUNING = TrainingSettings(learning_rate=1e-4, batch_size=32, epochs=20, augment=False)
_COMMON = TrainingSettings(mode="sequential", head="linear", weight_decay=1e-5, workers=0, seed=0)
_SMALL_IMAGE_SIDE = 28
# Unless told, training takes about this many steps, within these bounds on the epochs.
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 5000, 10, 100


def complete(settings: TrainingSettings, dataset: Dataset) -> TrainingSettings:
    """The settings, with a value for each one that applies to this data set."""
    name = settings.encoder or ("backbone" if settings.backbone else _USUAL_ENCODER[dataset.kind])
    has_files = dataset.kind == "image_paths"
    if (name == "backbone" and not has_files) or (name == "lenet" and dataset.kind == "table"):
        needed = "image files" if name == "backbone" else "images"
        raise InputError(
            f"The encoder {name} reads {needed}, which {dataset.name} does not give. "
            f"Use {_USUAL_ENCODER[dataset.kind]}."
        )
    settings.refuse_unless(name == "backbone", ("backbone", "fine_tune"), 'encoder is "backbone"')
    settings.refuse_unless(name != "lenet", ("hidden", "dropout"), 'encoder is not "lenet"')
    settings.refuse_unless(bool(settings.fine_tune), ("augment",), "fine_tune is on")
    settings.refuse_unless(has_files, ("image_size",), "the inputs are image files")
    if settings.fine_tune:
        # A bird in a mirror keeps its concepts. A user's images may not.
        settings = settings.over(replace(_FINE_TUNING, augment=dataset.name == "cub"))
    if settings.has_family:
        settings = settings.over(settings.of_family())
    settings = settings.over(_DEFAULTS[name].over(_COMMON)).over(TrainingSettings(encoder=name))  # type: ignore[arg-type]
    epochs = settings.epochs or _usual_epochs(len(dataset.train), settings.batch_size or 1)
    implied = TrainingSettings(
        epochs=epochs, patience=max(5, epochs // 4), exact_truth=dataset.exact_truth
    )
    if has_files and name != "backbone":
        implied = replace(implied, image_size=_SMALL_IMAGE_SIDE)
    if settings.mode == "joint" and not settings.has_family:
        joint_epochs = None if settings.from_scratch else math.ceil(epochs / 2)
        implied = replace(implied, concept_weight=1.0, joint_epochs=joint_epochs)
    return settings.over(implied)


def _usual_epochs(n_rows: int, batch_size: int) -> int:
    return int(np.clip(_STEPS // math.ceil(n_rows / batch_size), _FEWEST_EPOCHS, _MOST_EPOCHS))


@dataclass(frozen=True)
class Stage:
    """One module's training: `train` may be augmented, while `rows` by split never are."""

    module: torch.nn.Module
    train: nn.Examples
    rows: dict[str, nn.Examples]
    schedule: nn.Schedule

    @property
    def arguments(self) -> tuple[torch.nn.Module, nn.Examples, nn.Examples, nn.Schedule]:
        return self.module, self.train, self.rows["validation"], self.schedule


class Networks:
    """Builds networks of one kind for one data set, whose inputs it prepares only once."""

    def __init__(self, dataset: Dataset, settings: TrainingSettings, checkpoints: Path) -> None:
        self.dataset, self.checkpoints, self.schema = dataset, checkpoints, dataset.schema
        self.classes = typed(list(dataset.classes), fractions=True)
        self.settings: Any = settings
        self.inputs = {name: split.inputs for name, split in dataset.splits.items()}
        if settings.encoder == "backbone":
            assert settings.backbone is not None
            self.backbone = nn.Backbone(1, settings.backbone, size=settings.image_size)
            self.inputs = {
                name: self.backbone.features(paths) for name, paths in self.inputs.items()
            }
        elif dataset.kind == "image_paths":
            self.inputs = {name: self._pixels(paths) for name, paths in self.inputs.items()}

    def _pixels(self, paths: Array) -> Array:
        files = ImageFiles(paths, self.settings.image_size)
        rows = counted(range(len(files)), "Reading images", len(files))
        return np.stack([files[row].numpy() for row in rows])

    def build(self, shares: Array) -> tuple[Network, list[Stage]]:
        """A new network whose outputs start near these shares, and the stages of its training.

        A backbone's new layers always learn from frozen features first: their early gradients
        would otherwise spoil the pretrained weights.
        """
        settings, sample = self.settings, self.inputs["train"]
        first: nn.MLP | nn.LeNet
        if settings.encoder == "lenet":
            channels = sample.shape[1] if sample.ndim == 4 else 1
            size = sample.shape[-1]
            first = nn.LeNet(len(shares), channels=channels, size=size, seed=settings.seed)
        else:
            layers = {"hidden": settings.hidden, "dropout": settings.dropout, "seed": settings.seed}
            first = nn.MLP(sample[0].size, len(shares), **layers)
        # Adam moves a bias so slowly that a rare concept would take most of the run to find it.
        first.output.bias.data = torch.tensor(shares, dtype=torch.float32).logit(eps=1e-3)
        rows = {name: self.examples(name, inputs) for name, inputs in self.inputs.items()}
        schedule = self._schedule(settings)
        if settings.encoder != "backbone":
            return first, [Stage(first, rows["train"], rows, schedule)]

        assert isinstance(first, nn.MLP)
        whole = copy.deepcopy(self.backbone)
        whole.top = first.standardise(sample)
        if not settings.fine_tune:
            return whole, [Stage(first, rows["train"], rows, schedule)]
        frozen = complete(TrainingSettings(encoder="backbone", seed=settings.seed), self.dataset)
        images = {
            name: self.examples(name, whole.images(split.inputs))
            for name, split in self.dataset.splits.items()
        }
        varied = whole.images(self.dataset.train.inputs, augment=settings.augment)
        return whole, [
            Stage(first, rows["train"], rows, self._schedule(frozen)),
            Stage(whole, self.examples("train", varied), images, schedule),
        ]

    def examples(self, name: str, inputs: Any) -> nn.Examples:
        split = self.dataset.splits[name]
        return nn.Examples(
            inputs,
            self.classes[split.labels],
            concepts=split.concepts,
            names=self.dataset.names,
            ids=split.ids,
            groups=split.groups,
            workers=self.settings.workers,
        )

    def as_data(self, name: str, units: Array) -> ConceptData:
        """A split's bottleneck logits beside its truth. Nothing about them has to be guessed."""
        split, n_columns = self.dataset.splits[name], len(self.schema.names)
        return ConceptData(
            scores=np.ascontiguousarray(units[:, :n_columns]),
            concepts=split.concepts.astype(np.uint8),
            labels=self.classes[split.labels],
            schema=self.schema,
            scale="logit",
            is_scale_stated=True,
            exact_truth=self.settings.exact_truth,
            groups=split.groups,
            ids=split.ids,
            row_numbers=split.ids + 1 if self.dataset.details.get("ids_are_positions") else None,
            extra={UNSUPERVISED: units[:, n_columns:]} if units.shape[1] > n_columns else {},
        )

    @staticmethod
    def _schedule(settings: TrainingSettings) -> nn.Schedule:
        given = settings.given()
        names = ("epochs", "batch_size", "learning_rate", "weight_decay", "patience", "seed")
        return nn.Schedule(
            anneal=settings.anneal is not False, **{name: given[name] for name in names}
        )
