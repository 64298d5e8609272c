"""How a model reads one encoder's scores: thresholded for hard splits, whole for leaky ones."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from conceptleak.data.compiled import kernel
from conceptleak.data.cutoffs import CutoffRule
from conceptleak.data.scales import Scale
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.findings.tree import probability_text, threshold_text
from conceptleak.mixed.calibration import Calibration
from conceptleak.trees.routing import columns_by_name, levels_of

LARGEST_LOGIT = 1e30
LEAST_PROBABILITY = 1e-300
# Log-odds are rounded to this grid and to float32, so that exp and log, which differ in their
# last digit between machines and runtimes, cannot move a row across a threshold.
LOG_ODDS_STEP = 2.0**-20


@dataclass(frozen=True, eq=False)
class Encoder:
    """What a model knows about the scores that it was fitted on.

    Attributes:
        cutoffs: for each binary column, the score above which its concept counts as present.
        unit_share: the share of training scores within [0, 1], which tells logits from
            probabilities later.
        cutoff_rule: what moved the cutoffs from 0 or 0.5, if anything did.
        ranges: (2, columns), the least and greatest training score. Older models have none.
        digest: of the encoder's weights, where its scores came with one.
    """

    schema: ConceptSchema
    scale: Scale
    cutoffs: Floats
    calibration: Calibration | None
    unit_share: float
    cutoff_rule: CutoffRule | None = None
    ranges: Floats | None = None
    digest: str | None = None

    @cached_property
    def level_columns(self) -> list[Ints]:
        """Each categorical concept's columns, in order of name."""
        return [columns_by_name(concept, self.schema) for concept in self.schema.categorical]

    @property
    def cut_schema(self) -> ConceptSchema:
        """The schema, with this encoder's own cutoffs."""
        return replace(self.schema, cutoffs=tuple(self.cutoffs.tolist()))

    @property
    def uses_softmax(self) -> bool:
        return self.scale == "logit" or self.calibration is not None

    def temperature(self, column: int) -> float:
        return 1.0 if self.calibration is None else float(self.calibration.temperature[column])

    def levels(self, scores: Floats) -> Array:
        """(rows, concepts): the level of each concept that the scores, as given, predict."""
        return levels_of((scores > self.cutoffs).view(np.uint8), self.schema, scores)

    def confidences(self, scores: Floats) -> Floats:
        """What leaky splits compare with their thresholds; each rises with the calibrated score.

        Calibrating a binary concept keeps its rows in order, so its scores are split as given.
        A categorical concept's become log-odds, which do not saturate as probabilities do.
        """
        if not (self.schema.categorical and self.uses_softmax):
            return scores
        confidences = scores.copy()
        for columns in self.level_columns:
            temperature = self.temperature(columns[0])
            _to_log_odds(confidences, columns, temperature, self.scale == "probability")
        return confidences

    def confidence_scale(self, column: int) -> Scale:
        is_binary = self.schema.concepts[self.schema.concept_of_column[column]].is_binary
        return "logit" if self.uses_softmax and not is_binary else self.scale

    def word(self, column: int, confidence: float) -> tuple[str, float, str]:
        """A confidence for people: the score's name, its calibrated value, and that as text."""
        scale = self.confidence_scale(column)
        is_moved = self.cutoff_rule is not None and scale == self.scale == "logit"
        if self.calibration is None and (scale == "raw" or is_moved):
            name = self.schema.score_name(column, probability=False)
            return name, confidence, threshold_text(confidence, digits=4)
        log_odds = float(logit(np.clip(confidence, 0, 1))) if scale == "probability" else confidence
        if self.calibration is not None:
            log_odds = self.calibration.slope[column] * log_odds
            log_odds += self.calibration.intercept[column]
        probability = float(expit(log_odds))
        return self.schema.score_name(column), probability, probability_text(log_odds)


@kernel
def _to_log_odds(scores: Floats, columns: Ints, temperature: float, take_log: bool) -> None:
    """Replace each level's score by its log-odds against the other levels."""
    logits = np.empty(len(columns))
    shares = np.empty(len(columns))
    for row in range(len(scores)):
        top, first, second = 0, -np.inf, -np.inf
        for index in range(len(columns)):
            score = float(scores[row, columns[index]])
            if take_log:
                score = math.log(max(score, LEAST_PROBABILITY))
            logits[index] = tempered = min(max(score, -LARGEST_LOGIT), LARGEST_LOGIT) / temperature
            if tempered > first:
                top, first, second = index, tempered, first
            elif tempered > second:
                second = tempered
        # Measured against the runner-up, the others' total cannot underflow.
        others = 0.0
        for index in range(len(columns)):
            if index != top:
                shares[index] = 1.0 if logits[index] == second else math.exp(logits[index] - second)
                others += shares[index]
        runner_up = math.exp(second - first)
        for index in range(len(columns)):
            if index == top:
                odds = first - second - math.log(others)
            else:
                odds = logits[index] - first - math.log(1 + (others - shares[index]) * runner_up)
            scores[row, columns[index]] = np.float32(np.rint(odds / LOG_ODDS_STEP) * LOG_ODDS_STEP)
