"""Whether a head is the one behind the predictions, and is given what it was trained on."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Notice
from conceptleak.data.head import AdaptedHead
from conceptleak.data.rows import at_most
from conceptleak.data.scales import binarize, to_logits, to_probabilities
from conceptleak.data.types import Floats
from conceptleak.design import Design
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.running import run
from conceptleak.stats.metrics import auc, mid_ranks

_ROWS = 2000
# Below the first, rounding no longer explains the difference; below the second, the head says
# too little about the model for its figures to be given.
_SAME_MODEL, _LIKE_MODEL = 0.98, 0.9
# What another reading must gain, in the leading metric and in standard errors, to be named.
_CLEAR_GAIN, _CLEAR_ERRORS = 0.03, 3.0
_OTHER_CAUSES = (
    "Check that the head is from the same training run, that its bias is given, and that the "
    "scores are in the order of its columns."
)
_CLASS_ORDER = "Its classes seem to be in another order: put them in the labels' sorted order."


def check_head(
    head: AdaptedHead, design: Design, *, is_run_by_head: bool
) -> tuple[bool, list[Notice]]:
    """Whether the head can stand for the model that made the predictions, and what is amiss.

    Predictions that the user gave are the model's own, however badly they do.
    """
    data = design.target.data
    data = data.take(at_most(_ROWS, np.arange(len(data)), design.rng("head check")))
    given, found = Outcomes.of(data), run(head, data)
    agreement = partial(_agreement, given)
    if (share := agreement(found)) >= _SAME_MODEL:
        return True, list(_bad_fit(head, data, found)) if is_run_by_head else []
    best, cause = max(
        ((agreement(other), cause) for cause, other in _other_readings(head, data, found, given)),
        default=(0.0, ""),
    )
    if _is_another_cutoff(given, found):
        cause = "They seem to be cut at another threshold: move the head's bias to match."
    elif best < max(_LIKE_MODEL, (1 + share) / 2):
        cause = _OTHER_CAUSES
    message = f"The head does not give the predictions: they agree to {max(share, 0):.0%}. {cause}"
    if share < _LIKE_MODEL:
        message += " Reliance is that of the predictions; what needs the head is left out."
    return share >= _LIKE_MODEL, [Notice("head_disagrees", message)]


def _agreement(given: Outcomes, found: Outcomes) -> float:
    """The share of equal decisions, or R² for numbers. With a rare outcome decisions always agree,
    so there the scores' rank correlation counts too."""
    if given.classes is None:
        error = np.mean((given.decisions - found.decisions) ** 2)
        return float(1 - error / max(given.decisions.var(), 1e-30))
    share = float(np.mean(given.decided_labels == found.decided_labels))
    scores = [*given.scores.values(), *found.scores.values()]
    if len(given.scores) == len(found.scores) == 1 and all(map(np.ptp, scores)):
        return min(share, float(np.min(np.corrcoef([mid_ranks(one) for one in scores]))))
    return share


def _is_another_cutoff(given: Outcomes, found: Outcomes) -> bool:
    if given.scores or len(found.scores) != 1:
        return False
    ((code, scores),) = found.scores.items()
    return (auc(scores, given.decisions == code) or 0.0) > 0.999


def _bad_fit(head: AdaptedHead, data: ConceptData, found: Outcomes) -> Iterator[Notice]:
    metric = found.leading_metric
    if metric not in found.metrics or len(np.unique(found.labels)) < 2:
        return
    value, by_labels = found.value(metric), replace(found, decisions=found.labels)
    margin = max(_CLEAR_GAIN, _CLEAR_ERRORS * 0.5 / found.effective_rows**0.5)
    causes = [
        (other.value(metric), cause)
        for cause, other in _other_readings(head, data, found, by_labels)
        if metric in other.metrics
        and other.value(metric) > other.chance(metric) + margin
        and (other.value(metric) > value + margin or _cures_overconfidence(found, other, margin))
    ]
    if causes:
        yield Notice(
            "head_fits_badly",
            f"The head fits these scores badly. {max(causes)[1]} If it is run rightly as it is, "
            "give its --predictions too.",
            leaves_open=("reliance",),
        )


def _cures_overconfidence(found: Outcomes, other: Outcomes, margin: float) -> bool:
    """A head for probabilities that is given logits can decide well, yet be far too sure."""
    metric = found.leading_metric
    if (
        not (found.scores and other.scores)
        or other.value(metric) < found.value(metric) - margin / _CLEAR_ERRORS
    ):
        return False
    shares = found.class_counts[found.class_counts > 0] / len(found)
    entropy = float(-shares @ np.log(shares))
    return _log_loss(found) > 1.5 * entropy and _log_loss(other) < 0.95 * entropy


def _log_loss(outcomes: Outcomes) -> float:
    logs = outcomes.log_probabilities[outcomes.labels, np.arange(len(outcomes))]
    return float(-np.maximum(logs, -30).mean())


def _other_readings(
    head: AdaptedHead, data: ConceptData, found: Outcomes, wanted: Outcomes
) -> list[tuple[str, Outcomes]]:
    """Each likely mistake's remedy, and what the head gives once that is applied."""
    readings = []
    with warnings.catch_warnings(action="ignore"):
        for remedy, scores in _conversions(head, data) if head.parts != "extra" else ():
            # A user's function may refuse values that it was never meant to read.
            with suppress(Exception):
                other = run(replace(head, reads="scores"), replace(data, scores=scores))
                readings.append((remedy, other))
    if found.classes is not None:
        readings.append((_CLASS_ORDER, _reordered(found, wanted)))
    return readings


def _conversions(head: AdaptedHead, data: ConceptData) -> Iterator[tuple[str, Floats]]:
    scores, arguments = data.scores, (data.scores, data.scale, data.schema)
    if head.reads == "scores":  # What the user stated is not doubted.
        given, other, convert = "logits", "probabilities", to_probabilities
        if data.scale == "probability":
            given, other, convert = "probabilities", "logits", to_logits
        yield (
            f"It seems to read {other}, and is given {given}: make a LinearHead with "
            f'reads="{other}" (--head-reads {other}), or convert them in a function.',
            convert(*arguments),
        )
    remedy = "It seems to read {}: give it those, or convert them in a function."
    standardised = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-12)
    yield remedy.format("thresholded scores"), binarize(*arguments).astype(np.float32)
    yield remedy.format("standardised scores"), standardised
    yield remedy.format("standardised scores after a ReLU"), np.maximum(standardised, 0)


def _reordered(found: Outcomes, wanted: Outcomes) -> Outcomes:
    """The decisions under the best renaming of classes, which each half learns for the other."""
    size = max(len(found.classes or []), len(wanted.classes or []))
    is_even, decisions = np.arange(len(found)) % 2 == 0, found.decisions.copy()
    scores = {code: values.copy() for code, values in found.scores.items()}
    for half in (is_even, ~is_even):
        counts = np.eye(size) / 2
        np.add.at(counts, (found.decisions[half], wanted.decisions[half]), 1)
        renamed = linear_sum_assignment(counts, maximize=True)[1]
        decisions[~half] = renamed[found.decisions[~half]]
        for code, values in found.scores.items():
            if len(scores) == 1:
                scores[code][~half] *= 1 if renamed[code] == code else -1
            elif renamed[code] in scores:
                scores[renamed[code]][~half] = values[~half]
    classes = max(found.classes or [], wanted.classes or [], key=len)
    return replace(found, decisions=decisions, scores=scores, classes=classes)
