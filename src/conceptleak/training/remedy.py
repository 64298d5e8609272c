"""Train a model against a penalty, as strongly as its concept accuracy allows."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import replace

from conceptleak import nn
from conceptleak.data.errors import ConceptLeakWarning
from conceptleak.nn import processes
from conceptleak.nn.metrics import concept_accuracy
from conceptleak.nn.tensor_files import snapshot
from conceptleak.training.networks import Networks, Stage
from conceptleak.training.plain import finish_run, start_encoder, train_jointly, train_plain
from conceptleak.training.trained import TrainingRun, Trial

ALLOWED_LOSS = 0.01
_STRENGTHS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_FIRST = _STRENGTHS.index(3.0)


def train_with_remedy(networks: Networks) -> TrainingRun:
    """Train plainly, and then again with each strength that has to be tried."""
    settings = networks.settings
    before = train_plain(networks)
    # A penalty can keep a leak out, but once joint training has put one in, it may even grow: the
    # encoder then only dodges the adversary. So the penalised stage takes the joint one's place.
    encoder, stage, history = start_encoder(networks, on_concepts=True)
    start = snapshot(stage.module.state_dict())
    trained, trials = {}, []

    def accuracy_at(strength: float) -> float:
        stage.module.load_state_dict(start)
        head, losses = _train_on(networks, stage, strength)
        trained[strength] = snapshot(stage.module.state_dict()), head, losses
        logits = processes.run_module(stage.module, stage.rows["validation"]).numpy()
        accuracy = concept_accuracy(networks.as_data("validation", logits)) or 0.0
        trials.append(Trial(strength, accuracy))
        processes.tell(f"Strength {strength:g}: validation concept accuracy {accuracy:.1%}.")
        return accuracy

    floor = (before.metrics["validation"].concept_accuracy or 0.0) - ALLOWED_LOSS
    strength = settings.strength
    if strength is None:
        strength = strongest_allowed(lambda tried: accuracy_at(tried) >= floor)
    else:
        accuracy_at(strength)
    weights, head, losses = trained[strength]
    stage.module.load_state_dict(weights)
    run = finish_run(networks, encoder, stage, head, history | {"remedy": losses})
    return replace(run, settings=replace(settings, strength=strength), before=before, trials=trials)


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


def _train_on(
    networks: Networks, stage: Stage, strength: float
) -> tuple[nn.Head | None, nn.History]:
    settings, rows = networks.settings, stage.train
    penalty: nn.Penalty
    if settings.remedy == "leakage":
        penalty = nn.LeakagePenalty(rows, strength, seed=settings.seed)
    else:
        spare = settings.extra_units or 0
        penalty = nn.MutualInformationPenalty(
            rows, strength, n_unsupervised=spare, seed=settings.seed
        )
    # No validation rows: stopping early would pick the epoch in which the adversary was weakest.
    epochs = settings.joint_epochs or math.ceil(settings.epochs / 2)
    schedule = replace(stage.schedule, epochs=epochs, patience=None)
    arguments, checkpoints = (stage.module, rows, None, schedule), networks.checkpoints
    if settings.mode != "joint":
        return None, nn.train_encoder(*arguments, penalty=penalty, checkpoints=checkpoints)
    head = train_jointly(networks, arguments, fine_tune=True, penalty=penalty)
    assert head.history is not None
    return head, head.history
