"""A plain concept bottleneck model in each mode, and the black box that it is compared with."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from conceptleak import nn
from conceptleak.nn.encoders import add_units
from conceptleak.nn.heads import Form
from conceptleak.nn.metrics import TaskMetrics
from conceptleak.nn.processes import run_module
from conceptleak.training.networks import Networks, Stage
from conceptleak.training.trained import HELD_OUT, TrainingRun

# What the label head is fitted on, and what it reads when it predicts.
_MODES: dict[str, tuple[Form, Form]] = {
    "hard": ("true", "hard"),
    "independent": ("true", "soft"),
    "sequential": ("soft", "soft"),
    "joint": ("soft", "soft"),
}


def train_plain(networks: Networks) -> tuple[TrainingRun, Stage, nn.Head | None]:
    """The run, its last stage, and the head that the encoder learnt with, if there was one."""
    settings, checkpoints = networks.settings, networks.checkpoints
    encoder, stages = networks.build(networks.dataset.train.concepts.mean(axis=0))
    history, stage, head = {}, stages[-1], None
    if not settings.from_scratch:
        for name, alone in zip(("concepts", "fine_tuning"), stages, strict=False):
            history[name] = nn.train_encoder(*alone.arguments, checkpoints=checkpoints)
    if settings.mode == "joint":
        if settings.extra_units:
            last_layers = encoder.top if isinstance(encoder, nn.Backbone) else encoder
            add_units(last_layers, settings.extra_units, seed=settings.seed)
        schedule = replace(stage.schedule, epochs=settings.joint_epochs or settings.epochs)
        head = nn.train_joint(
            *replace(stage, schedule=schedule).arguments,
            concept_weight=settings.concept_weight,
            # As in the tree paper, a tree is grown on an encoder that learnt with a linear head.
            head="linear" if settings.head == "tree" else settings.head,
            fine_tune=not settings.from_scratch,
            checkpoints=checkpoints,
        )
        assert head.history is not None
        history["joint"] = head.history
    return finish_run(networks, encoder, stage, head, history), stage, head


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
            settings.head,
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
        predict_corrected=lambda split, corrected: head.predict_proba(scores[split], corrected),
    ).with_predictions(head.classes)


def train_black_box(networks: Networks) -> dict[str, TaskMetrics]:
    _, counts = np.unique(networks.classes[networks.dataset.train.labels], return_counts=True)
    # Odds in this proportion make the softmax start at the classes' shares.
    _, stages = networks.build(counts / (counts + counts.sum()))
    for stage in stages:
        baseline = nn.train_black_box(*stage.arguments, checkpoints=networks.checkpoints)
    return {name: baseline.evaluate(stages[-1].rows[name]) for name in HELD_OUT}
