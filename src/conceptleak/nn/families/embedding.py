"""The concept embedding model.

From "Concept Embedding Models: Beyond the Accuracy-Explainability Trade-Off" (Espinosa Zarlenga et
al., 2022). Each column has two vectors, u⁺(x) and u⁻(x), and the head reads p·u⁺ + (1 − p)·u⁻.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array
from conceptleak.nn.bottleneck import Bottleneck
from conceptleak.nn.examples import Batch
from conceptleak.nn.families.base import Family
from conceptleak.nn.heads import task_loss

_WIDTH = 16
# The paper's RandInt: the share of concepts that a training row is given the truth of. Each row
# draws its own, where the authors' code draws one mask for a batch.
_CORRECTED_IN_TRAINING = 0.25


class Embedding(Family):
    """A correction sets p to 0 or 1. Both vectors still depend on x, so this family leaks."""

    name = "embedding"
    is_head_linear = True
    owners: Tensor

    def __init__(self, schema: ConceptSchema, n_classes: int) -> None:
        super().__init__(schema, n_classes)
        self.n_features = 2 * _WIDTH * self.n_columns
        self.register_buffer("owners", torch.tensor(schema.concept_of_column), persistent=False)
        self.bottleneck = Bottleneck(schema)
        self.scorer = nn.Linear(2 * _WIDTH, 1)
        self.head = nn.Linear(_WIDTH * self.n_columns, n_classes)

    def start_at(self, shares: Array) -> Array:
        return np.full(self.n_features, 0.5)

    def _vectors(self, features: Tensor) -> Tensor:
        return functional.leaky_relu(features).reshape(-1, self.n_columns, 2 * _WIDTH)

    def _mixed(self, features: Tensor, probabilities: Tensor) -> Tensor:
        present, absent = self._vectors(features).chunk(2, dim=2)
        return absent + probabilities[:, :, None] * (present - absent)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.scorer(self._vectors(features))[:, :, 0]
        return logits

    def extra(self, features: Tensor) -> dict[str, Tensor]:
        return {"embedding": self._mixed(features, self.bottleneck(self(features)))}

    def losses(self, features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self(features)
        probabilities = self.bottleneck(logits)
        if self.training:
            chances = torch.rand_like(logits).index_select(1, self.owners)
            probabilities = probabilities.where(chances >= _CORRECTED_IN_TRAINING, batch.concepts)
        outputs = self.head(self._mixed(features, probabilities).flatten(1))
        task = task_loss(self.head, outputs, batch.labels)
        return task, self.bottleneck.loss(logits, batch.concepts)

    def predict(self, features: Tensor, truth: Tensor, corrected: Tensor) -> Tensor:
        probabilities = torch.where(corrected, truth, self.bottleneck(self(features)))
        outputs: Tensor = self.head(self._mixed(features, probabilities).flatten(1))
        return outputs.softmax(dim=1)
