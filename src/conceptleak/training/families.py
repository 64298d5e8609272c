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
    concepts = torch.tensor(truth[split], dtype=torch.float32)
    blocks = _blocks(family, features[split], concepts, torch.from_numpy(corrected))
    return torch.cat([family.predict(*block).cpu() for block in blocks]).double().numpy()


@torch.no_grad()
def _scores(networks: Networks, split: str, family: Family, features: Tensor) -> ConceptData:
    logits, extras = [], []
    for (block,) in _blocks(family, features):
        logits.append(family(block).cpu())
        extras.append({kind: values.cpu() for kind, values in family.extra(block).items()})
    joined = {kind: torch.cat([extra[kind] for extra in extras]).numpy() for kind in extras[0]}
    data = networks.as_data(split, torch.cat(logits).numpy())
    by_column = {
        f"{name} {kind}": values[:, column]
        for kind, values in joined.items()
        for column, name in enumerate(data.names)
    }
    return replace(data, extra=by_column)


def _blocks(family: Family, *tensors: Tensor) -> Any:
    """The tensors' rows in blocks on the family's device: its draws take much memory."""
    device = next(family.parameters()).device
    for block in zip(*(tensor.split(_ROWS_AT_ONCE) for tensor in tensors), strict=True):
        yield [part.to(device) for part in block]
