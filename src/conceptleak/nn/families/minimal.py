"""The minimal CBM of Almudévar et al. (arXiv 2506.04877).

Training adds unit normal noise to each logit u, and pulls u to ±3 by its concept. That bounds what
else u can carry. Here u is the concept's logit itself, with no layer between them.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from conceptleak.data.schema import ConceptSchema
from conceptleak.nn.bottleneck import Bottleneck
from conceptleak.nn.examples import Batch
from conceptleak.nn.families.base import Family
from conceptleak.nn.heads import task_loss

_TARGET = 3.0
# The weight of Σ_j (u_j − target_j)²: the authors' 0.2 × γ, with γ = 1. They use 1 to 5 on
# Shapes3D, and 0.05 to 0.5 on CUB and CIFAR.
_PULL = 0.2


class Minimal(Family):
    """A correction sets a logit to its target."""

    name = "minimal"
    is_head_linear = True

    def __init__(self, schema: ConceptSchema, n_classes: int) -> None:
        super().__init__(schema, n_classes)
        self.bottleneck = Bottleneck(schema)
        self.head = nn.Linear(self.n_columns, n_classes)

    def losses(self, features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        noisy = features + torch.randn_like(features) if self.training else features
        distance = (features - _targets(batch.concepts)).square().sum(dim=1).mean()
        task = task_loss(self.head, self.head(noisy), batch.labels)
        return task + _PULL * distance, self.bottleneck.loss(noisy, batch.concepts)

    def predict(self, features: Tensor, truth: Tensor, corrected: Tensor) -> Tensor:
        outputs: Tensor = self.head(torch.where(corrected, _targets(truth), features))
        return outputs.softmax(dim=1)


def _targets(concepts: Tensor) -> Tensor:
    return _TARGET * (2 * concepts - 1)
