"""The networks that the experiments share, trained by `conceptleak.train` as a user's are."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from conceptleak import ConceptData, ConceptLeakWarning, train
from conceptleak.data.types import Array, Json
from conceptleak.datasets import Dataset
from conceptleak.experiments.context import Context
from conceptleak.experiments.steps import trains_only


@dataclass(frozen=True)
class Scores:
    """One encoder's logits beside the truth. Each mapping goes by the name of a split."""

    names: tuple[str, ...]
    logits: dict[str, Array]
    concepts: dict[str, Array]
    labels: dict[str, Array]
    is_joint: bool
    exact_truth: bool = True

    @classmethod
    def of(cls, dataset: Dataset, run: Json) -> Scores:
        """`run` is one of those that `train_networks` gave for this data set."""
        splits, classes = dataset.splits, np.array(dataset.classes)
        concepts = {name: split.concepts for name, split in splits.items()}
        labels = {name: classes[split.labels] for name, split in splits.items()}
        is_joint = run["settings"]["mode"] == "joint"
        return cls(dataset.names, run["logits"], concepts, labels, is_joint, dataset.exact_truth)

    def __getitem__(self, split: str) -> ConceptData:
        return ConceptData.from_arrays(
            self.logits[split],
            self.labels[split],
            concepts=self.concepts[split],
            names=self.names,
            scale="logit",
            exact_truth=self.exact_truth,
        )


def train_networks(context: Context, dataset: Dataset, **settings: Any) -> list[Json]:
    """For each seed, what run.json holds, each split's `logits`, and a LeNet's `weights`.

    Under `test` are those rows' `predictions` and `extra`. A seed's runs share a folder, so one
    that starts as another did reuses its checkpoints.
    """
    cases = [
        {"seed": seed, "out": context.runs / f"{dataset.name}-{seed}"} for seed in context.seeds()
    ]
    return context.map(_train, cases, dataset=dataset, settings=settings)


@trains_only
def _train(dataset: Dataset, out: Path, seed: int, settings: Json) -> Json:
    with warnings.catch_warnings():
        # The results' notes give the data set's notices, and the folder is meant to be reused.
        warnings.simplefilter("ignore", ConceptLeakWarning)
        run = train(dataset, out, seed=seed, **settings)
    found = run.to_dict() | {"logits": {name: data.scores for name, data in run.scores.items()}}
    test = run.scores["test"]
    found["test"] = {"predictions": test.predictions, "extra": dict(test.extra)}
    if run.settings.encoder == "lenet":
        weights = run.encoder.state_dict()
        found["weights"] = {name: tensor.cpu().numpy() for name, tensor in weights.items()}
    return found
