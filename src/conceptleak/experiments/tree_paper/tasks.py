"""The paper's three tasks, with the settings of its Table 4."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conceptleak import datasets, nn
from conceptleak.data.errors import InputError
from conceptleak.datasets import Dataset
from conceptleak.experiments.context import Context
from conceptleak.experiments.tree_paper.encoders import (
    Recipe,
    Scores,
    joint_encoders,
    sequential_encoders,
)
from conceptleak.nn.backbone import RESNET_18

BACKBONE = RESNET_18
_N_SPECIES = 200


@dataclass(frozen=True)
class Task:
    """A data set, and how its encoders and trees are fitted.

    Attributes:
        label_schedule: For training that sees the labels: the joint stage, and the black box.
        is_papers: Whether this is the paper's own task, so that the figures can be compared.
        about: The set-up, for the reader of the results.
    """

    title: str
    dataset: Dataset
    recipe: Recipe
    label_schedule: nn.Schedule
    leaf_size: int
    algorithm: str
    is_papers: bool
    about: str

    @property
    def note(self) -> str:
        dataset = self.dataset
        sizes = " / ".join(f"{len(split):,}" for split in dataset.splits.values())
        sentences = [
            f"**{self.title}:** {sizes} training, validation and test rows, "
            f"{len(dataset.classes)} classes.",
            self.about,
            *(notice.message for notice in dataset.notices),
        ]
        if not self.is_papers:
            sentences.append("This is not the paper's set-up, so its figures are not quoted.")
        return " ".join(sentences)

    def encode(self, context: Context, concept_weight: float | None = None) -> list[Scores]:
        """For each seed, the sequential encoder's scores, or the joint one's at this λ."""
        if concept_weight is None:
            trained = sequential_encoders(context, self.recipe)
        else:
            trained = joint_encoders(context, self.recipe, self.label_schedule, concept_weight)
        splits, classes = self.dataset.splits, np.array(self.dataset.classes)
        concepts = {name: split.concepts for name, split in splits.items()}
        labels = {name: classes[split.labels] for name, split in splits.items()}
        is_joint = concept_weight is not None
        names = self.dataset.names
        return [Scores(names, one["logits"], concepts, labels, is_joint) for one in trained]


def load_task(context: Context, name: str, **options: Any) -> Task:
    """`options` are the data set's own."""
    if name == "morpho-mnist":
        return _digits(context, options)
    return _birds(context, options) if name == "cub" else _icu(context, name)


def _digits(context: Context, options: dict[str, Any]) -> Task:
    max_rows = context.size(None, quick=1200)
    dataset = datasets.load("morpho-mnist", context.data, max_rows=max_rows, **options)
    schedule = nn.Schedule(epochs=context.size(20, quick=6), weight_decay=1e-5)
    joint = replace(schedule, epochs=context.size(6, quick=2), patience=None)
    return Task(
        title="Morpho-MNIST",
        dataset=dataset,
        recipe=Recipe(dataset, "lenet", schedule),
        label_schedule=joint,
        leaf_size=context.size(150, quick=20),
        algorithm="chaid",
        is_papers=not context.quick,
        about=f"A LeNet, {_epochs(schedule, joint)}.",
    )


def _birds(context: Context, options: dict[str, Any]) -> Task:
    small = context.size({}, quick={"classes": 12, "max_rows": 60})
    dataset = datasets.load("cub", context.data, **{"concepts": 45, **small, **options})
    schedule = nn.Schedule(
        epochs=context.size(100, quick=20), weight_decay=1e-5, anneal=True, patience=20
    )
    if context.fine_tune:
        epochs = context.size(100, quick=1)
        schedule = replace(schedule, epochs=epochs, learning_rate=1e-4, batch_size=32)
    joint = replace(schedule, epochs=max(1, schedule.epochs // 2))
    if context.fine_tune:
        checkpoints = None if context.fresh else context.cache / "checkpoints"
        recipe = Recipe(dataset, "backbone", schedule, BACKBONE, checkpoints)
    else:
        recipe = Recipe(_frozen_features(dataset), "top", schedule)
    state = "fine-tuned" if context.fine_tune else "frozen"
    network = "A ResNet-18" if context.fine_tune else "One hidden layer on a frozen ResNet-18"
    return Task(
        title=f"CUB ({len(dataset.classes)} species, {state} backbone)",
        dataset=dataset,
        recipe=recipe,
        label_schedule=joint,
        leaf_size=1,
        algorithm="cart",
        is_papers=context.fine_tune and len(dataset.classes) == _N_SPECIES,
        about=f"{network} (`{BACKBONE}`), {_epochs(schedule, joint)}.",
    )


def _frozen_features(birds: Dataset) -> Dataset:
    backbone = nn.Backbone(1, BACKBONE)
    train, validation, test = (
        replace(split, inputs=backbone.features(split.inputs)) for split in birds.splits.values()
    )
    return replace(birds, kind="table", train=train, validation=validation, test=test)


def _icu(context: Context, name: str) -> Task:
    dataset = datasets.load(name, context.data, max_rows=context.size(None, quick=800))
    if any(len(set(split.labels)) < 2 for split in dataset.splits.values()):
        raise InputError(
            f"This {name} cohort is too small: a split lacks deaths or survivors. The open demo "
            "can only test the loader.\nName the full data with --data, or use physionet-2012."
        )
    schedule = nn.Schedule(epochs=context.size(50, quick=8), learning_rate=0.01, patience=10)
    is_mimic = name == "mimic-iv"
    is_small = any(notice.code == "small_cohort" for notice in dataset.notices)
    return Task(
        title="MIMIC-IV" if is_mimic else "PhysioNet 2012",
        dataset=dataset,
        recipe=Recipe(dataset, "mlp", schedule),
        label_schedule=schedule,
        leaf_size=30,
        algorithm="chaid",
        is_papers=is_mimic and not is_small and not context.quick,
        about=f"An MLP on the worst values that SOFA reads, {_epochs(schedule, schedule)}.",
    )


def _epochs(schedule: nn.Schedule, joint: nn.Schedule) -> str:
    return (
        f"trained for up to {schedule.epochs} epochs on the concepts; the joint stage after that, "
        f"and the black box, get up to {joint.epochs}"
    )
