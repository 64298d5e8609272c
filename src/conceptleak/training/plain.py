"""A plain concept bottleneck model in each mode, and the black box that it is compared with."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from conceptleak import nn
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Bools, Floats
from conceptleak.nn.encoders import add_units
from conceptleak.nn.heads import Form
from conceptleak.nn.metrics import TaskMetrics
from conceptleak.nn.processes import run_module
from conceptleak.training.encoder_file import Network
from conceptleak.training.networks import Networks, Stage
from conceptleak.training.trained import HELD_OUT, TrainingRun

# What the label head is fitted on, and what it reads when it predicts.
_MODES: dict[str, tuple[Form, Form]] = {
    "hard": ("true", "hard"),
    "independent": ("true", "soft"),
    "sequential": ("soft", "soft"),
    "joint": ("soft", "soft"),
}


def train_plain(networks: Networks) -> TrainingRun:
    settings = networks.settings
    encoder, stage, history = start_encoder(networks, on_concepts=not settings.from_scratch)
    head = None
    if settings.mode == "joint":
        epochs = settings.joint_epochs or settings.epochs
        timed = replace(stage, schedule=replace(stage.schedule, epochs=epochs))
        head = train_jointly(networks, timed.arguments, fine_tune=not settings.from_scratch)
        history["joint"] = head.history or nn.History()
    return finish_run(networks, encoder, stage, head, history)


def start_encoder(
    networks: Networks, *, on_concepts: bool
) -> tuple[Network, Stage, dict[str, nn.History]]:
    """A new encoder, trained on the concepts alone if so asked; its last stage; and its losses."""
    settings, history = networks.settings, {}
    encoder, stages = networks.build(networks.dataset.train.concepts.mean(axis=0))
    if on_concepts:
        for name, stage in zip(("concepts", "fine_tuning"), stages, strict=False):
            history[name] = nn.train_encoder(*stage.arguments, checkpoints=networks.checkpoints)
    if settings.extra_units:
        last_layers = encoder.top if isinstance(encoder, nn.Backbone) else encoder
        add_units(last_layers, settings.extra_units, seed=settings.seed)
    return encoder, stages[-1], history


def train_jointly(
    networks: Networks, arguments: Any, *, fine_tune: bool, penalty: nn.Penalty | None = None
) -> nn.Head:
    """`arguments` are the encoder, its training and validation rows, and the schedule."""
    settings = networks.settings
    return nn.train_joint(
        *arguments,
        concept_weight=settings.concept_weight,
        # As in the tree paper, a tree is grown on an encoder that learnt with a linear head.
        head="linear" if settings.head == "tree" else _head(networks),
        fine_tune=fine_tune,
        penalty=penalty,
        checkpoints=networks.checkpoints,
    )


def finish_run(
    networks: Networks,
    encoder: torch.nn.Module,
    stage: Stage,
    joint_head: nn.Head | None,
    history: dict[str, nn.History],
) -> TrainingRun:
    """Score a trained encoder, and fit its head unless that was trained with it."""
    settings = networks.settings
    scores = {
        name: networks.as_data(name, run_module(stage.module, rows).numpy())
        for name, rows in stage.rows.items()
    }
    if joint_head is not None and settings.head != "tree":
        head = joint_head
    else:
        fit_on, reads = _MODES[settings.mode]
        head = nn.fit_head(
            _head(networks),
            scores["train"],
            scores["validation"],
            fit_on=fit_on,
            reads=reads,
            min_samples_leaf=settings.min_samples_leaf,
            seed=settings.seed,
            checkpoints=networks.checkpoints,
        )
    return TrainingRun(
        dataset=networks.dataset.name,
        settings=settings,
        encoder=encoder,
        head=head,
        scores=scores,
        history=history,
        predict_corrected=partial(_predict, head, scores),
    ).with_predictions(head.classes)


def _head(networks: Networks) -> str | torch.nn.Module:
    settings = networks.settings
    if settings.head_hidden is None:
        return str(settings.head)
    n_units = len(networks.schema.names) + (settings.extra_units or 0)
    n_classes = len(np.unique(networks.dataset.train.labels))
    return nn.MLP(n_units, n_classes, hidden=settings.head_hidden, seed=settings.seed)


def _predict(head: nn.Head, scores: dict[str, ConceptData], split: str, corrected: Bools) -> Floats:
    return head.predict_proba(scores[split], corrected)


def train_black_box(networks: Networks) -> dict[str, TaskMetrics]:
    _, counts = np.unique(networks.classes[networks.dataset.train.labels], return_counts=True)
    # Odds in this proportion make the softmax start at the classes' shares.
    _, stages = networks.build(counts / (counts + counts.sum()))
    for stage in stages:
        baseline = nn.train_black_box(*stage.arguments, checkpoints=networks.checkpoints)
    return {name: baseline.evaluate(stages[-1].rows[name]) for name in HELD_OUT}
