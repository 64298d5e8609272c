"""What training made: in memory, and as run.json."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from conceptleak import nn
from conceptleak.data.arrays import to_numpy
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.head import LinearHead
from conceptleak.data.labels import class_codes
from conceptleak.data.types import Array, Bools, Floats, Json
from conceptleak.data.version import __version__
from conceptleak.findings import codec, versions
from conceptleak.nn.checkpoints import History
from conceptleak.nn.examples import UNSEEN
from conceptleak.nn.metrics import TaskMetrics, concept_accuracy, task_metrics
from conceptleak.training.encoder_file import encoder_digest
from conceptleak.training.settings import TrainingSettings

RECORD_FILE = "run.json"
HELD_OUT = ("validation", "test")


@dataclass(frozen=True)
class Trial:
    """One strength of a remedy, and the concept accuracy that it left on the validation rows."""

    strength: float
    concept_accuracy: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainingRun:
    """What `train` made.

    Attributes:
        settings: Every setting that applied, the defaults included.
        encoder: From inputs to concept logits.
        head: What `audit` takes as `head`. None for a family whose head reads random draws.
        scores: By split: the encoder's logits, the head's predictions, and the truth.
        metrics: The head's metrics on the validation and the test rows.
        black_box: The baseline's, if one was trained.
        history: The losses of each stage of training.
        before: With a remedy, the run that it started from. `trials` are the strengths tried.
    """

    dataset: str
    settings: TrainingSettings
    encoder: torch.nn.Module
    head: nn.Head | LinearHead | None
    scores: dict[str, ConceptData]
    history: dict[str, History]
    predict_corrected: Callable[[str, Bools], Floats]
    metrics: dict[str, TaskMetrics] = field(default_factory=dict)
    black_box: dict[str, TaskMetrics] = field(default_factory=dict)
    before: TrainingRun | None = None
    trials: list[Trial] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"TrainingRun({self.dataset}, {self.settings.recipe_name}, {self.settings.encoder})"

    def intervene(self, corrected: Any, split: str = "test") -> Floats:
        """Class probabilities once a person has corrected some cells, in the model's own way.

        Args:
            corrected: Booleans that broadcast to the split's (rows, concept columns).
        """
        cells = np.broadcast_to(to_numpy(corrected), self.scores[split].scores.shape)
        return self.predict_corrected(split, cells.astype(bool, order="C"))

    def with_predictions(self, classes: Array) -> TrainingRun:
        """The same run, with each split's predictions among these classes, and their metrics."""
        # Scores name their encoder, so that a tree fitted on them can tell it from another.
        marked = partial(replace, encoder_digests=(encoder_digest(self.encoder),))
        scores = {
            name: marked(data, predictions=self.intervene(False, name), prediction_classes=classes)
            for name, data in self.scores.items()
        }
        metrics = {name: self._evaluate(name, scores[name], classes) for name in HELD_OUT}
        return replace(self, scores=scores, metrics=metrics)

    def _evaluate(self, split: str, data: ConceptData, classes: Array) -> TaskMetrics:
        assert data.labels is not None and data.predictions is not None
        codes = class_codes(data.labels, classes, UNSEEN)
        if isinstance(self.head, nn.Head):
            found = self.head.evaluate(data)
        else:
            found = task_metrics(data.predictions.argmax(axis=1), codes)
        corrected = task_metrics(self.intervene(True, split).argmax(axis=1), codes).task_accuracy
        return replace(found, concept_accuracy=concept_accuracy(data), corrected_accuracy=corrected)

    def to_dict(self) -> Json:
        """What run.json holds."""
        rules = self.head.rules() if isinstance(self.head, nn.Head) else {}
        record = {
            "format_version": versions.current_version("run"),
            "kind": "training",
            "package_version": __version__,
            "dataset": self.dataset,
            "settings": self.settings.given(),
            "n_rows": {name: len(scores) for name, scores in self.scores.items()},
            "metrics": self.metrics,
            "black_box": self.black_box or None,
            "rules": {str(label): rule for label, rule in rules.items()} or None,
            "history": self.history,
            "before": self.before.metrics if self.before else None,
            "trials": self.trials,
        }
        return dict(codec.encode(record))
