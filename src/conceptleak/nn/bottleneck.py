"""The bottleneck's units: their loss, and the probabilities that a label head reads."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from conceptleak.data.errors import InputError
from conceptleak.data.schema import ConceptSchema

# The key in `ConceptData.extra` of the units that come after the concepts' own.
UNSUPERVISED = "unsupervised"


class Bottleneck(nn.Module):
    """Reads (rows, units) logits whose first columns are the schema's, in order.

    Any further units are unsupervised: they have no loss, and pass through a sigmoid.
    """

    binary: Tensor
    categorical: Tensor
    order: Tensor

    def __init__(self, schema: ConceptSchema) -> None:
        super().__init__()
        self.n_columns = len(schema.names)
        # Concepts with equally many levels share one softmax call.
        blocks: dict[int, list[int]] = defaultdict(list)
        for concept in schema.categorical:
            blocks[len(concept.columns)] += concept.columns
        self.levels = list(blocks)
        self.widths = [len(columns) for columns in blocks.values()]
        binary = [concept.columns[0] for concept in schema.concepts if concept.is_binary]
        categorical = [column for columns in blocks.values() for column in columns]
        order = np.argsort(binary + categorical).tolist()
        for name, columns in (("binary", binary), ("categorical", categorical), ("order", order)):
            self.register_buffer(name, torch.tensor(columns, dtype=torch.long), persistent=False)

    def forward(self, units: Tensor) -> Tensor:
        """A sigmoid for each binary concept, and a softmax within each categorical one."""
        check_units(units, self.n_columns)
        if not self.levels:
            return units.sigmoid()
        parts = [units.index_select(1, self.binary).sigmoid(), self._log_softmax(units).exp()]
        concepts = torch.cat(parts, dim=1).index_select(1, self.order)
        return torch.cat([concepts, units[:, self.n_columns :].sigmoid()], dim=1)

    def loss(self, units: Tensor, concepts: Tensor) -> Tensor:
        """Eq. 1: each concept's cross-entropy, summed over concepts and averaged over rows."""
        check_units(units, self.n_columns)
        total = units.new_zeros(())
        if len(self.binary):
            total = total + functional.binary_cross_entropy_with_logits(
                units.index_select(1, self.binary),
                concepts.index_select(1, self.binary),
                reduction="sum",
            )
        if self.levels:
            truth = concepts.index_select(1, self.categorical)
            total = total - (self._log_softmax(units) * truth).sum()
        return total / len(units)

    def _log_softmax(self, units: Tensor) -> Tensor:
        blocks = units.index_select(1, self.categorical).split(self.widths, dim=1)
        parts = [
            block.unflatten(1, (-1, levels)).log_softmax(dim=2).flatten(1)
            for block, levels in zip(blocks, self.levels, strict=True)
        ]
        return torch.cat(parts, dim=1)


def check_units(units: object, n_columns: int) -> None:
    if not isinstance(units, Tensor) or units.ndim != 2 or units.shape[1] < n_columns:
        found = tuple(units.shape) if isinstance(units, Tensor) else type(units).__name__
        raise InputError(
            f"The encoder returned {found}, but there are {n_columns} concept columns.\n"
            "Return one tensor of logits, (rows, columns), with any unsupervised units last."
        )
