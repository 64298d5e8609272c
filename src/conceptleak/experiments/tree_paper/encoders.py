"""The networks that the experiments share. Each is a step, so it is trained once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch

from conceptleak import nn
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Array, Json
from conceptleak.datasets import Dataset
from conceptleak.experiments.context import Context


@dataclass(frozen=True)
class Recipe:
    """How to train on a data set.

    Attributes:
        network: `top` is the layers above a frozen backbone, whose features are the inputs.
        checkpoints: Where a long training keeps its epochs.
    """

    dataset: Dataset
    network: Literal["lenet", "mlp", "top", "backbone"]
    schedule: nn.Schedule
    backbone: str = ""
    checkpoints: Path | None = None

    def build(self, n_outputs: int, seed: int) -> torch.nn.Module:
        inputs = self.dataset.train.inputs
        if self.network == "lenet":
            return nn.LeNet(n_outputs, seed=seed)
        if self.network == "backbone":
            return nn.Backbone(n_outputs, self.backbone, seed=seed)
        if self.network == "mlp":
            return nn.MLP(inputs.shape[1], n_outputs, hidden=(128, 64), seed=seed)
        top = nn.MLP(inputs.shape[1], n_outputs, hidden=(512,), dropout=0.5, seed=seed)
        return top.standardise(inputs)

    def rows(self, network: Any, name: str, *, augment: bool = False) -> nn.Examples:
        """A split as the network reads it."""
        split = self.dataset.splits[name]
        files = (
            network.images(split.inputs, augment=augment) if self.network == "backbone" else None
        )
        return nn.Examples.from_split(split, self.dataset.names, files)

    def lessons(self, network: Any) -> tuple[nn.Examples, nn.Examples]:
        """The rows to learn from, and those that say when to stop."""
        return self.rows(network, "train", augment=True), self.rows(network, "validation")


@dataclass(frozen=True)
class Scores:
    """One encoder's logits beside the truth. Each mapping goes by the name of a split."""

    names: tuple[str, ...]
    logits: dict[str, Array]
    concepts: dict[str, Array]
    labels: dict[str, Array]
    is_joint: bool

    def __getitem__(self, split: str) -> ConceptData:
        return ConceptData.from_arrays(
            self.logits[split],
            self.labels[split],
            concepts=self.concepts[split],
            names=self.names,
            scale="logit",
        )


def sequential_encoders(context: Context, recipe: Recipe) -> list[Json]:
    """For each seed, the `weights` and each split's `logits` after training on the concepts."""
    return context.map(_train_encoder, [{"seed": s} for s in context.seeds()], recipe=recipe)


def joint_encoders(
    context: Context, recipe: Recipe, schedule: nn.Schedule, concept_weight: float
) -> list[Json]:
    """For each seed, the `logits` after the sequential encoder is trained on at this λ."""
    trained = sequential_encoders(context, recipe)
    starts = [{"seed": seed, "weights": one["weights"]} for seed, one in enumerate(trained)]
    return context.map(
        _train_jointly, starts, recipe=recipe, schedule=schedule, concept_weight=concept_weight
    )


def black_boxes(context: Context, recipe: Recipe, schedule: nn.Schedule) -> list[Json]:
    """For each seed, the test metrics of the same network trained on the labels alone."""
    seeds = [{"seed": seed} for seed in context.seeds()]
    return context.map(_train_black_box, seeds, recipe=recipe, schedule=schedule)


def _train_encoder(recipe: Recipe, seed: int) -> Json:
    encoder = recipe.build(len(recipe.dataset.names), seed)
    schedule = replace(recipe.schedule, seed=seed)
    nn.train_encoder(encoder, *recipe.lessons(encoder), schedule, checkpoints=recipe.checkpoints)
    weights = {name: tensor.cpu().numpy() for name, tensor in encoder.state_dict().items()}
    return {"weights": weights, "logits": _logits(recipe, encoder)}


def _train_jointly(
    recipe: Recipe,
    seed: int,
    weights: dict[str, Array],
    schedule: nn.Schedule,
    concept_weight: float,
) -> Json:
    encoder = recipe.build(len(recipe.dataset.names), seed)
    encoder.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    train, validation = recipe.lessons(encoder)
    nn.train_joint(
        encoder,
        train,
        None if schedule.patience is None else validation,
        replace(schedule, seed=seed),
        concept_weight=concept_weight,
        fine_tune=True,
        checkpoints=recipe.checkpoints,
    )
    return {"logits": _logits(recipe, encoder)}


def _train_black_box(recipe: Recipe, seed: int, schedule: nn.Schedule) -> Json:
    network = recipe.build(len(recipe.dataset.classes), seed)
    train, validation = recipe.lessons(network)
    box = nn.train_black_box(
        network,
        train,
        None if schedule.patience is None else validation,
        replace(schedule, seed=seed),
        checkpoints=recipe.checkpoints,
    )
    return box.evaluate(recipe.rows(network, "test")).to_dict()


def _logits(recipe: Recipe, encoder: torch.nn.Module) -> dict[str, Array]:
    return {
        name: nn.collect_scores(encoder, recipe.rows(encoder, name)).scores
        for name in recipe.dataset.splits
    }
