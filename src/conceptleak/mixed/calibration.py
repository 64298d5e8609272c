"""Platt scaling for binary concepts and temperature scaling for categorical ones."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logsumexp

from conceptleak.data.errors import ConceptLeakWarning, quoted
from conceptleak.data.scales import Scale, to_logits
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Floats, Ints

# Past a factor of e^7 either way, a temperature says only that the rows are separable or useless.
_LOG_TEMPERATURE_LIMIT = 7.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each column: P = sigmoid(slope · z + intercept), with a positive slope.

    z is a binary concept's logit, or a level's log-odds under softmax(logits / temperature).
    """

    slope: Floats
    intercept: Floats
    temperature: Floats


def fit_calibration(
    method: str, scores: Floats, concepts: Array, scale: Scale, schema: ConceptSchema
) -> Calibration:
    """Fit `platt` or `temperature` to every concept; `auto` picks by the concept's kind."""
    width = len(schema.names)
    fitted = Calibration(np.ones(width), np.zeros(width), np.ones(width))
    unfit = []
    for concept in schema.concepts:
        columns = list(concept.columns)
        logits = to_logits(scores[:, columns], scale, schema.only(concept))
        truth = concepts[:, columns]
        if method == "platt" or (method == "auto" and concept.is_binary):
            for index, column in enumerate(columns):
                line = fit_platt(_log_odds(logits, index), truth[:, index] == 1)
                if line is None:
                    unfit.append(schema.names[column])
                else:
                    fitted.slope[column], fitted.intercept[column] = line
            continue
        if concept.is_binary:
            logits, truth = np.hstack([0 * logits, logits]), np.hstack([1 - truth, truth])
        temperature = fit_temperature(logits, truth.argmax(axis=1))
        if temperature is None:
            unfit.append(concept.name)
        elif concept.is_binary:
            fitted.slope[columns] = 1 / temperature
        else:
            fitted.temperature[columns] = temperature
    if unfit:
        warnings.warn(
            f"{quoted(unfit)} stayed uncalibrated: on the calibration rows the truth is constant, "
            "or the scores are never wrong, constant or inverted.",
            ConceptLeakWarning,
            stacklevel=4,
        )
    return fitted


def _log_odds(logits: Floats, index: int) -> Floats:
    if logits.shape[1] == 1:
        return logits[:, 0]
    odds: Floats = logits[:, index] - logsumexp(np.delete(logits, index, axis=1), axis=1)
    return odds


def fit_platt(logits: Floats, present: Array) -> tuple[float, float] | None:
    """Slope and intercept, of least log-loss on Platt's smoothed targets.

    None where no rising line fits: a falling or flat one would invert or erase the scores.
    """
    n_present = int(present.sum())
    n_absent = len(present) - n_present
    if not n_present or not n_absent or logits.min() == logits.max():
        return None
    targets = np.where(present, (n_present + 1) / (n_present + 2), 1 / (n_absent + 2))
    centre, spread = logits.mean(), logits.std()
    design = np.stack([(logits - centre) / spread, np.ones(len(logits))])

    def loss(line: Floats) -> tuple[float, Floats]:
        margins = line @ design
        gradient = design @ (expit(margins) - targets) / len(targets)
        return float(np.mean(np.logaddexp(0, margins) - targets * margins)), gradient

    def curvature(line: Floats) -> Floats:
        predicted = expit(line @ design)
        return np.asarray((design * (predicted * (1 - predicted))) @ design.T / len(targets))

    line = minimize(loss, np.zeros(2), method="trust-exact", jac=True, hess=curvature, tol=1e-10).x
    slope = line[0] / spread
    return (_stable(slope), _stable(line[1] - slope * centre)) if line[0] > 1e-9 else None


def fit_temperature(logits: Floats, levels: Ints) -> float | None:
    """The temperature of least log-loss, or None where the loss has no minimum."""
    # With a row's largest logit at 0, no exponential can overflow.
    gaps = np.ascontiguousarray((logits - logits.max(axis=1, keepdims=True)).T)
    spread = float(np.sqrt(np.mean(gaps**2)))
    true_gap = gaps[levels, np.arange(len(levels))].mean()
    if spread == 0 or true_gap == 0:
        return None

    def loss_slope(log_sharpness: float) -> float:
        weights = np.exp(gaps * (np.exp(log_sharpness) / spread))
        return float(((weights * gaps).sum(axis=0) / weights.sum(axis=0)).mean() - true_gap)

    limits = (-_LOG_TEMPERATURE_LIMIT, _LOG_TEMPERATURE_LIMIT)
    if not loss_slope(limits[0]) < 0 < loss_slope(limits[1]):
        return None
    return _stable(spread / np.exp(brentq(loss_slope, *limits, xtol=1e-12)))


def _stable(value: float) -> float:
    """Drop the digits that depend on the order in which rows were added up."""
    return float(f"{value:.7g}")
