"""The networks that the experiments share, trained by `conceptleak.train` as a user's are."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from conceptleak import ConceptData, ConceptLeakWarning, train
from conceptleak.data.types import Array, Json
from conceptleak.datasets import Dataset


@dataclass(frozen=True)
class Run:
    """What is kept of one training. `run[split]` is its encoder's logits beside the truth.

    Attributes:
        report: what run.json holds.
        test_outputs: the test rows' `predictions` and `extra`.
        weights: the encoder's, if it is a LeNet.
    """

    scores: dict[str, ConceptData]
    report: Json
    test_outputs: Json
    weights: dict[str, Array]

    def __getitem__(self, split: str) -> ConceptData:
        return self.scores[split]

    @property
    def is_joint(self) -> bool:
        return bool(self.report["settings"]["mode"] == "joint")


def train_network(dataset: Dataset, out: Path, seed: int, settings: Json) -> Run:
    with warnings.catch_warnings():
        # The results' notes give the data set's notices, and the folder is meant to be reused.
        warnings.simplefilter("ignore", ConceptLeakWarning)
        run = train(dataset, out, seed=seed, **settings)
    scores = {
        name: ConceptData.from_arrays(
            run.scores[name].scores,
            np.array(dataset.classes)[split.labels],
            concepts=split.concepts,
            names=dataset.names,
            scale="logit",
            exact_truth=dataset.exact_truth,
        )
        for name, split in dataset.splits.items()
    }
    test = run.scores["test"]
    outputs = {"predictions": test.predictions, "extra": dict(test.extra) or None}
    state = run.encoder.state_dict() if run.settings.encoder == "lenet" else {}
    return Run(scores, run.to_dict(), outputs, {k: v.cpu().numpy() for k, v in state.items()})
