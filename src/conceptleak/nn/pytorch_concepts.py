"""Scores and embeddings from a pytorch-concepts model. That package is never imported."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from conceptleak.data.arrays import unwrapped
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.pytorch_concepts import columns_of, embeddings_of, named
from conceptleak.nn.collecting import collect_batches, to_model
from conceptleak.nn.examples import split_item


def collect_pytorch_concepts(
    model: Any, loader: Iterable[Any], *, task: str | None = None
) -> ConceptData:
    """The concept logits of a pytorch-concepts CBM or CEM beside the truth, ready for `audit`.

    The model's own predictions are kept, and a data module's input scaler is applied. A concept
    embedding model's head reads the embeddings too, so they go to `extra`. With these rows, the
    model itself is a `head` for `audit`, `admit` and `intervention_curves`.

    Args:
        loader: The package's own batches, or `(inputs, concepts, labels)`. A categorical concept
            is one column of level indices, or one-hot columns.
        task: The task whose labels to take, if the model has several.

    Example:
        >>> import torch, torch_concepts as pyc, conceptleak as cl
        >>> known, x = pyc.Annotations(["hot", "ill"], cardinalities=[1, 1]), torch.randn(64, 3)
        >>> model = pyc.nn.ConceptBottleneckModel(3, known, "ill")
        >>> cl.nn.collect_pytorch_concepts(model, [(x, x[:, :1] > 0, x[:, 2] > 0)]).names
        ['hot']
    """
    columns = [column for own in columns_of(model).values() for column in own]
    tasks = list(model.task_names)
    if task is None and len(tasks) == 1:
        task = tasks[0]
    if task is None or task not in tasks:
        raise InputError(f"The model's tasks are {quoted(tasks)}. Choose one with task=.")
    return collect_batches(model, loader, _Reader(model, task).step, columns, "logit")


class ConceptLogits(torch.nn.Module):
    """The model as an encoder: from its inputs to one tensor of concept logits."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.names = model, list(columns_of(model))

    def forward(self, inputs: Tensor) -> Tensor:
        logits = self.model(query=self.names, input=inputs).logits
        return torch.cat([named(logits, name) for name in self.names], dim=1)


class _Reader:
    def __init__(self, model: Any, task: str) -> None:
        self.task = task
        self.annotations = model.concept_annotations
        self.names = list(model.intermediate_concept_names)
        self.concepts = [self.annotations.concept(name) for name in self.names]
        self.embedded = embeddings_of(model)

    def step(self, model: Any, batch: Any) -> dict[str, Any]:
        inputs, concepts, labels = self._split(batch)
        output = model(
            query=[*self.names, self.task, *self.embedded], input=to_model(inputs, model)
        )
        found = {
            "scores": torch.cat([named(output.logits, name) for name in self.names], dim=1),
            "concepts": None if concepts is None else self._one_hot(concepts),
            "labels": labels,
        }
        if self.task in output.logits.annotations.concept_slices:
            logits = named(output.logits, self.task)
            found["predictions"] = logits.sigmoid() if logits.shape[1] == 1 else logits
        embeddings: dict[str, Tensor] = {}
        for variable, members in self.embedded.items():
            parts = named(output.value, variable).chunk(len(members), dim=1)
            embeddings |= dict(zip(members, parts, strict=True))
        return found | {f"{name} embedding": embeddings[name] for name in self.names if embeddings}

    def _split(self, batch: Any) -> tuple[Any, Tensor | None, Any]:
        if not (isinstance(batch, Mapping) and isinstance(batch.get("inputs"), Mapping)):
            inputs, concepts, labels = split_item(batch)
            return inputs, unwrapped(concepts), labels
        # The package's own layout: one column per concept or task, which it may have named.
        truth = batch["concepts"]["c"]
        known = list(getattr(truth, "annotations", self.annotations).labels)
        table = unwrapped(truth)
        if table is None or table.shape[1] != len(known) or {*self.names, self.task} - set(known):
            raise InputError(
                f"The batches lack a column for each of {quoted([*self.names, self.task])}.\n"
                "Pass the loader that the model was trained with, or one of "
                "(inputs, concepts, labels)."
            )
        concepts = table[:, [known.index(name) for name in self.names]]
        # A data module ships its fitted scaler beside the unscaled inputs.
        inputs, scaler = batch["inputs"]["x"], (batch.get("scalers") or {}).get("input")
        inputs = inputs if scaler is None else scaler.transform(inputs)
        return inputs, concepts, table[:, known.index(self.task)].long()

    def _one_hot(self, truth: Tensor) -> Tensor:
        if truth.ndim != 2 or truth.shape[1] != len(self.concepts):
            return truth
        columns = []
        for values, concept in zip(truth.T, self.concepts, strict=True):
            if concept.cardinality == 1:
                columns.append(values[:, None].float())
                continue
            if not torch.isin(
                values, torch.arange(concept.cardinality, device=values.device)
            ).all():
                raise InputError(
                    f'The concept "{concept.name}" has {concept.cardinality} levels, but its true '
                    "values are not all indices of those, from 0. Check the column order."
                )
            columns.append(functional.one_hot(values.long(), concept.cardinality).float())
        return torch.cat(columns, dim=1)
