"""A plain concept bottleneck model in each mode, with any remedy, and a black box beside it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from conceptleak import nn
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning
from conceptleak.data.types import Bools, Floats
from conceptleak.nn.encoders import add_units
from conceptleak.nn.heads import Form
from conceptleak.nn.metrics import TaskMetrics
from conceptleak.nn.processes import run_module, tell
from conceptleak.training.networks import Networks, Stage
from conceptleak.training.trained import HELD_OUT, TrainingRun, Trial

# What the label head is fitted on, and what it reads when it predicts.
_MODES: dict[str, tuple[Form, Form]] = {
    "hard": ("true", "hard"),
    "independent": ("true", "soft"),
    "sequential": ("soft", "soft"),
    "joint": ("soft", "soft"),
}
_ALLOWED_LOSS = 0.01
_STRENGTHS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_FIRST = _STRENGTHS.index(3.0)


def train_plain(networks: Networks) -> TrainingRun:
    """Train plainly, and then against any remedy, as strongly as the concept accuracy allows."""
    before = _train(networks, None)
    if not networks.settings.remedy:
        return before
    train_at, trials = cache(partial(_train, networks)), []
    least = (before.metrics["validation"].concept_accuracy or 0.0) - _ALLOWED_LOSS

    def is_allowed(strength: float) -> bool:
        accuracy = train_at(strength).metrics["validation"].concept_accuracy or 0.0
        trials.append(Trial(strength, accuracy))
        tell(f"Strength {strength:g}: validation concept accuracy {accuracy:.1%}.")
        return accuracy >= least

    given = networks.settings.strength
    strength = given or strongest_allowed(is_allowed)
    if given:
        is_allowed(given)
    return replace(train_at(strength), before=before, trials=trials)


def strongest_allowed(is_allowed: Callable[[float], bool]) -> float:
    """Go up from strength 3 while the next is allowed, or else down until one is."""
    if is_allowed(_STRENGTHS[_FIRST]):
        index = _FIRST
        while index + 1 < len(_STRENGTHS) and is_allowed(_STRENGTHS[index + 1]):
            index += 1
        return _STRENGTHS[index]
    for strength in reversed(_STRENGTHS[:_FIRST]):
        if is_allowed(strength):
            return strength
    warnings.warn(
        f"Even strength {_STRENGTHS[0]} costs more than a point of concept accuracy on the "
        "validation rows. It is kept; give a smaller strength, or more validation rows.",
        ConceptLeakWarning,
        stacklevel=4,
    )
    return _STRENGTHS[0]


def _train(networks: Networks, strength: float | None) -> TrainingRun:
    """Train on the concepts alone; then jointly, or against the remedy at this strength, or both.

    Runs that differ only in their second stage load the first from its checkpoint.
    """
    settings, history = networks.settings, {}
    encoder, stages = networks.build(networks.dataset.train.concepts.mean(axis=0))
    if strength or not settings.from_scratch:
        for name, stage in zip(("concepts", "fine_tuning"), stages, strict=False):
            history[name] = nn.train_encoder(*stage.arguments, checkpoints=networks.checkpoints)
    if settings.extra_units:
        last_layers = encoder.top if isinstance(encoder, nn.Backbone) else encoder
        add_units(last_layers, settings.extra_units, seed=settings.seed)
    head, last = None, stages[-1]
    if strength or settings.mode == "joint":
        head, history["remedy" if strength else "joint"] = _second_stage(networks, last, strength)
    scores = {
        name: networks.as_data(name, run_module(last.module, rows).numpy())
        for name, rows in last.rows.items()
    }
    if head is None or settings.head == "tree":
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
        settings=replace(settings, strength=strength),
        encoder=encoder,
        head=head,
        scores=scores,
        history=history,
        predict_corrected=partial(_predict, head, scores),
    ).with_predictions(head.classes)


def _second_stage(
    networks: Networks, stage: Stage, strength: float | None
) -> tuple[nn.Head | None, nn.History]:
    """A penalty takes part in the joint stage: after it, the encoder would only dodge it."""
    settings, folder = networks.settings, networks.checkpoints
    epochs = settings.joint_epochs or math.ceil(settings.epochs / (2 if strength else 1))
    schedule, penalty = replace(stage.schedule, epochs=epochs), None
    validation: nn.Examples | None = stage.rows["validation"]
    if strength:
        # Stopping early would pick the epoch in which the adversary was weakest.
        schedule, validation = replace(schedule, patience=None), None
        penalty = _penalty(settings, stage.train, strength)
    arguments = stage.module, stage.train, validation, schedule
    if settings.mode != "joint":
        return None, nn.train_encoder(*arguments, penalty=penalty, checkpoints=folder)
    head = nn.train_joint(
        *arguments,
        concept_weight=settings.concept_weight,
        # As in the tree paper, a tree is grown on an encoder that learnt with a linear head.
        head="linear" if settings.head == "tree" else _head(networks),
        fine_tune=bool(strength) or not settings.from_scratch,
        penalty=penalty,
        checkpoints=folder,
    )
    return head, head.history or nn.History()


def _penalty(settings: Any, rows: nn.Examples, strength: float) -> nn.Penalty:
    if settings.remedy == "leakage":
        return nn.LeakagePenalty(
            rows, strength, exact_truth=settings.exact_truth, seed=settings.seed
        )
    spare = settings.extra_units or 0
    return nn.MutualInformationPenalty(rows, strength, n_unsupervised=spare, seed=settings.seed)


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
