"""Train a model against a penalty, as strongly as its concept accuracy allows."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from conceptleak.data.errors import ConceptLeakWarning
from conceptleak.nn import processes
from conceptleak.training.networks import Networks
from conceptleak.training.plain import train_plain
from conceptleak.training.trained import TrainingRun, Trial

_ALLOWED_LOSS = 0.01
_STRENGTHS = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_FIRST = _STRENGTHS.index(3.0)


def train_with_remedy(networks: Networks) -> TrainingRun:
    """Train plainly, and then again with each strength that has to be tried."""
    before, train_at, trials = train_plain(networks), cache(partial(train_plain, networks)), []

    def is_allowed(strength: float) -> bool:
        accuracy = _concept_accuracy(train_at(strength))
        trials.append(Trial(strength, accuracy))
        processes.tell(f"Strength {strength:g}: validation concept accuracy {accuracy:.1%}.")
        return accuracy >= _concept_accuracy(before) - _ALLOWED_LOSS

    strength = networks.settings.strength or strongest_allowed(is_allowed)
    if not trials:
        is_allowed(strength)
    return replace(train_at(strength), before=before, trials=trials)


def _concept_accuracy(run: TrainingRun) -> float:
    return run.metrics["validation"].concept_accuracy or 0.0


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
