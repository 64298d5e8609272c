"""A user's own torch module, as the encoder of a mixed tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from conceptleak import nn
from conceptleak.data import arrays, modules, pytorch_concepts
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.mixed.checks import check_encoders
from conceptleak.mixed.model import MixedTree
from conceptleak.nn.pytorch_concepts import ConceptLogits
from conceptleak.training.encoder_file import encoder_digest

_ROWS_AT_ONCE = 256


class OwnEncoder:
    """Stands in for `TrainedEncoder`. A module names no columns or scale, so the tree's hold."""

    def __init__(self, module: Any, tree: MixedTree, index: int) -> None:
        if not isinstance(module, torch.nn.Module):
            raise InputError(
                f"The encoder is a {type(module).__name__}. Call MixedCBM(encoder, tree) with a "
                "torch module, or with the folder that conceptleak train wrote."
            )
        if tree.encoders[index].digest:
            check_encoders(tree, [""] * index + [encoder_digest(module)])
        self.module = ConceptLogits(module) if pytorch_concepts.is_model(module) else module
        self.schema = tree.schema.select(tree.schema.concepts[: -len(tree.derived) or None])[0]
        self.scale = tree.encoders[index].scale

    def read(self, inputs: Any, kept: Sequence[str] = ()) -> tuple[ConceptData, dict[str, Any]]:
        """The scores, and a frame's numbers in those of the `kept` columns that it has."""
        batches = inputs
        if not isinstance(inputs, DataLoader | Dataset):
            batches = as_batch(inputs, self.module).split(_ROWS_AT_ONCE)
        data = nn.collect_scores(self.module, batches, names=self.schema.names, scale=self.scale)
        if data.extra:
            raise InputError(
                f"The module returns more than the tree's {len(data.names)} scores. Pass the "
                "concept encoder alone, not the whole model."
            )
        present = set(kept) & set(arrays.column_names(inputs) or ())
        columns = {name: arrays.to_numpy(inputs[name]) for name in present}
        return replace(data, source={"summary": []}), columns


def as_batch(inputs: Any, module: torch.nn.Module) -> torch.Tensor:
    """An array, frame or tensor on the CPU, with its floats in the module's precision."""
    values: Any = nn.Examples(inputs).inputs
    return torch.as_tensor(
        values, dtype=modules.like(module).dtype if values.is_floating_point() else None
    )
