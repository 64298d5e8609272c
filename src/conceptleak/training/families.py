"""Train one of the families in `nn.families` on any of our networks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from conceptleak import nn
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Array, Bools, Floats
from conceptleak.nn import processes
from conceptleak.nn.families import FAMILIES
from conceptleak.nn.families.base import Family, FamilyEncoder
from conceptleak.nn.loop import fit_module
from conceptleak.nn.seeding import seeded
from conceptleak.training.networks import Networks
from conceptleak.training.trained import TrainingRun

# A family's draws take much memory.
_ROWS_AT_ONCE = 256


class _Trainable(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, family: Family, concept_weight: float) -> None:
        super().__init__()
        self.network, self.family, self.concept_weight = network, family, float(concept_weight)

    def forward(self, inputs: Any) -> Tensor:
        features: Tensor = self.network(inputs)
        return features

    def loss(self, features: Tensor, batch: nn.Batch) -> Tensor:
        task_loss, concept_loss = self.family.losses(features, batch)
        return task_loss + self.concept_weight * concept_loss


def train_family(networks: Networks) -> TrainingRun:
    settings, dataset = networks.settings, networks.dataset
    classes = networks.examples("train", networks.inputs["train"]).classes
    with seeded(settings.seed):
        family = FAMILIES[settings.family](networks.schema, len(classes))
    network, stages = networks.build(family.start_at(dataset.train.concepts.mean(axis=0)))
    history = {}
    for name, stage in zip(("joint", "fine_tuning"), stages, strict=False):
        model = _Trainable(stage.module, family, settings.concept_weight)
        history[name] = fit_module(
            model,
            model.loss,
            *stage.arguments[1:],
            checkpoints=networks.checkpoints,
            title=f"{family.name.capitalize()} model",
        )
    last = stages[-1]
    features = {name: processes.run_module(last.module, rows) for name, rows in last.rows.items()}
    truth = {name: split.concepts for name, split in dataset.splits.items()}
    return TrainingRun(
        dataset=dataset.name,
        settings=settings,
        encoder=FamilyEncoder(network, family).eval(),
        head=family.linear_head(),
        scores={name: _scores(networks, name, family, rows) for name, rows in features.items()},
        history=history,
        predict_corrected=partial(_predict, family, features, truth),
    ).with_predictions(classes)


@torch.no_grad()
def _predict(
    family: Family,
    features: dict[str, Tensor],
    truth: dict[str, Array],
    split: str,
    corrected: Bools,
) -> Floats:
    parts = features[split], torch.tensor(truth[split]).float(), torch.from_numpy(corrected)
    blocks = zip(*(part.split(_ROWS_AT_ONCE) for part in parts), strict=True)
    return torch.cat([family.predict(*block) for block in blocks]).double().numpy()


@torch.no_grad()
def _scores(networks: Networks, split: str, family: Family, features: Tensor) -> ConceptData:
    logits = torch.cat([family(block) for block in features.split(_ROWS_AT_ONCE)])
    data = networks.as_data(split, logits.numpy())
    by_column = {
        f"{name} {kind}": values[:, column].numpy()
        for kind, values in family.extra(features).items()
        for column, name in enumerate(data.names)
    }
    return replace(data, extra=by_column)
