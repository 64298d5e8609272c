"""The autoregressive hard CBM, without its side channel.

From "Addressing Leakage in Concept Bottleneck Models" (Havasi, Parbhoo and Doshi-Velez, 2022).
p(c | x) = Π_j p(c_j | x, c_1 … c_{j−1}), and the head only ever reads zeros and ones.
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
from conceptleak.nn.families.base import N_DRAWS, Family, gumbel_noise, winners
from conceptleak.nn.heads import task_loss

# The paper's sizes: of the features, of each concept's hidden layer, and of the head's.
_N_FEATURES, _WIDTH, _HEAD_WIDTH = 50, 50, 200


class Autoregressive(Family):
    """A correction reaches later concepts as their input, and earlier ones by weighing the draws.

    Its scores are each concept's probability given the earlier ones, averaged over the draws.
    """

    name = "autoregressive"
    owners: Tensor
    is_earlier: Tensor
    noise: Tensor

    def __init__(self, schema: ConceptSchema, n_classes: int) -> None:
        super().__init__(schema, n_classes)
        self.n_features = _N_FEATURES
        self.columns = [list(concept.columns) for concept in schema.concepts]
        self.order = np.argsort(np.concatenate(self.columns)).tolist()
        n_concepts, owners = len(self.columns), torch.tensor(schema.concept_of_column)
        is_earlier = (owners < torch.arange(n_concepts)[:, None]).repeat_interleave(_WIDTH, dim=0)
        n_levels = max(len(concept.levels) for concept in schema.concepts)
        self.register_buffer("owners", owners, persistent=False)
        self.register_buffer("is_earlier", is_earlier, persistent=False)
        self.register_buffer("noise", gumbel_noise(n_concepts, N_DRAWS, n_levels))
        self.bottleneck = Bottleneck(schema)
        self.from_features = nn.Linear(_N_FEATURES, n_concepts * _WIDTH)
        self.from_earlier = nn.Linear(self.n_columns, n_concepts * _WIDTH, bias=False)
        self.output = nn.Linear(_WIDTH, self.n_columns)
        self.head = nn.Sequential(
            nn.Linear(self.n_columns, _HEAD_WIDTH), nn.ReLU(), nn.Linear(_HEAD_WIDTH, n_classes)
        )

    def start_at(self, shares: Array) -> Array:
        self.output.bias.data = torch.tensor(shares, dtype=torch.float32).logit(eps=1e-3)
        return np.full(self.n_features, 0.5)

    def conditional_logits(self, features: Tensor, concepts: Tensor) -> Tensor:
        """Every concept's logits at once, each given the values of those before it."""
        earlier = functional.linear(concepts, self.from_earlier.weight * self.is_earlier)
        hidden = (self.from_features(features) + earlier).relu().unflatten(1, (-1, _WIDTH))
        by_column = hidden.index_select(1, self.owners)
        logits: Tensor = (by_column * self.output.weight).sum(dim=2) + self.output.bias
        return logits

    def losses(self, features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self.conditional_logits(features, batch.concepts)
        task = task_loss(self.head, self.head(batch.concepts - 0.5), batch.labels)
        return task, self.bottleneck.loss(logits, batch.concepts)

    def forward(self, features: Tensor) -> Tensor:
        means = [by_draw.logsumexp(dim=1) for by_draw in self._draw(features)[1]]
        logits = [
            mean[:, 1:] - mean[:, :1] if len(columns) == 1 else mean.log_softmax(dim=1)
            for mean, columns in zip(means, self.columns, strict=True)
        ]
        return torch.cat(logits, dim=1)[:, self.order]

    def predict(self, features: Tensor, truth: Tensor, corrected: Tensor) -> Tensor:
        draws, conditionals = self._draw(features, truth, corrected)
        # A draw's weight is the probability that it gave to the corrections.
        log_weights = features.new_zeros(draws.shape[:2])
        for log_probabilities, columns in zip(conditionals, self.columns, strict=True):
            given = _levels(truth[:, columns]) * corrected[:, columns[:1]]
            log_weights += (log_probabilities * given[:, None]).sum(dim=2)
        by_draw: Tensor = self.head(draws - 0.5).softmax(dim=2)
        return (log_weights.softmax(dim=1)[:, :, None] * by_draw).sum(dim=1)

    def _draw(
        self, features: Tensor, truth: Tensor | None = None, corrected: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """(rows, draws, columns) bits, and each concept's (rows, draws, levels) log-probability."""
        from_features = self.from_features(features).split(_WIDTH, dim=1)
        from_earlier = self.from_earlier.weight.split(_WIDTH)
        draws: list[Tensor] = []
        drawn: list[int] = []
        conditionals = []
        for index, columns in enumerate(self.columns):
            hidden = from_features[index][:, None].expand(-1, len(self.noise[index]), -1)
            if draws:
                hidden = hidden + torch.cat(draws, dim=2) @ from_earlier[index][:, drawn].T
            logits = hidden.relu() @ self.output.weight[columns].T + self.output.bias[columns]
            if len(columns) == 1:
                logits = torch.cat([torch.zeros_like(logits), logits], dim=2)
            conditionals.append(logits.log_softmax(dim=2))
            noisy = logits + self.noise[index, :, : max(2, len(columns))]
            bits = winners(noisy, dim=2)[:, :, -len(columns) :]
            if truth is not None and corrected is not None:
                bits = torch.where(corrected[:, None, columns], truth[:, None, columns], bits)
            draws.append(bits)
            drawn += columns
        return torch.cat(draws, dim=2)[:, :, self.order], conditionals


def _levels(columns: Tensor) -> Tensor:
    """One concept's true columns, with one for "absent" if it is binary."""
    return torch.cat([1 - columns, columns], dim=1) if columns.shape[1] == 1 else columns
