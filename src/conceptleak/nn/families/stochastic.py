"""The stochastic CBM, with one covariance for all rows.

From "Stochastic Concept Bottleneck Models" (Vandenhirtz, Laguna, Marcinkevičs and Vogt, 2024).
The concept logits are jointly normal, η ~ N(μ(x), Σ), and the head reads concepts drawn from them.
"""

from __future__ import annotations

import math

import torch
from scipy.stats import chi2
from torch import Tensor, nn
from torch.nn import functional

from conceptleak.data.schema import ConceptSchema
from conceptleak.nn.examples import Batch
from conceptleak.nn.families.base import N_DRAWS, Family, Levels, gumbel_noise, winners
from conceptleak.nn.heads import task_loss

_TRAINING_DRAWS = 16
# The head reads a bit as ± this. Adam moves a weight slowly, so ±1 would leave it underfitted.
_REACH = 3.0
# Of the straight-through Gumbel softmax: the middle of the paper's fall from 1 to 0.5.
_TEMPERATURE = 0.75
# Corrected logits move to the edge of the region that holds this much of their distribution.
_CONFIDENCE = 0.99


class Stochastic(Family):
    """A correction moves its logits, and the others follow through Σ. Its scores are μ."""

    name = "stochastic"
    normal_noise: Tensor
    level_noise: Tensor

    def __init__(self, schema: ConceptSchema, n_classes: int) -> None:
        super().__init__(schema, n_classes)
        self.levels = Levels(schema)
        self.triangle = nn.Parameter(torch.zeros(self.n_columns, self.n_columns))
        self.head = nn.Linear(self.n_columns, n_classes)
        self.register_buffer("normal_noise", torch.randn(N_DRAWS, self.n_columns))
        self.register_buffer("level_noise", gumbel_noise(N_DRAWS, *self.levels.shape))

    def factor(self) -> Tensor:
        """L in Σ = L Lᵀ: lower triangular, with a positive diagonal."""
        diagonal = functional.softplus(self.triangle.diagonal()) + 1e-6
        return self.triangle.tril(-1) + diagonal.diag()

    def losses(self, features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        normal, gumbel = self.normal_noise, self.level_noise
        if self.training:
            shape, device = (len(features), _TRAINING_DRAWS), features.device
            normal = torch.randn(*shape, self.n_columns, device=device)
            gumbel = gumbel_noise(*shape, *self.levels.shape, device=device)
        factor = self.factor()
        by_level = self.levels.log_probabilities(features[:, None] + normal @ factor.T)
        # The product over concepts stands inside the mean over draws: that is what teaches Σ.
        by_draw = (by_level * self.levels.one_hot(batch.concepts)[:, None]).sum(dim=(2, 3))
        concept_loss = (math.log(by_draw.shape[1]) - by_draw.logsumexp(dim=1)).mean()

        noisy = by_level + gumbel
        soft = (noisy / _TEMPERATURE).softmax(dim=2)
        draws = self.levels.columns(winners(noisy, dim=2) + soft - soft.detach())
        logits = self.head(_REACH * (2 * draws - 1)).log_softmax(dim=2).logsumexp(dim=1)
        return task_loss(self.head, logits, batch.labels) + self._dependence(factor), concept_loss

    def _dependence(self, factor: Tensor) -> Tensor:
        """The mean absolute entry of Σ⁻¹ off its diagonal.

        The authors penalise that only where Σ depends on the row. Here a global Σ pays it too.
        """
        identity = torch.eye(self.n_columns, device=factor.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        total: Tensor = (inverse.T @ inverse).tril(-1).abs().sum()
        return 2 * total / max(1, self.n_columns * (self.n_columns - 1))

    def predict(self, features: Tensor, truth: Tensor, corrected: Tensor) -> Tensor:
        noisy = self.levels.log_probabilities(self.logits(features, truth, corrected))
        draws = self.levels.columns(winners(noisy + self.level_noise, dim=2))
        draws = torch.where(corrected[:, None], truth[:, None], draws)
        probabilities: Tensor = self.head(_REACH * (2 * draws - 1)).softmax(dim=2).mean(dim=1)
        return probabilities

    def logits(self, features: Tensor, truth: Tensor, corrected: Tensor) -> Tensor:
        """(rows, draws, columns) draws of η, given that of the corrected columns S.

        η_S = μ_S + t·d, where d is ±1 by the truth, and t² = χ²_|S|(0.99) / (dᵀ Σ_SS⁻¹ d). The
        paper's solver starts there. Each draw e of η − μ then gains Σ_·S Σ_SS⁻¹ (t·d − e_S).
        """
        factor = self.factor()
        deviations = self.normal_noise @ factor.T
        if not corrected.any():
            return features[:, None] + deviations
        mask, covariance = corrected.to(features.dtype), factor @ factor.T
        # Σ_SS for each row, with the identity outside S, so that all rows have one shape.
        blocks = covariance * mask[:, None] * mask[:, :, None] + (1 - mask).diag_embed()
        precision = torch.linalg.inv(blocks) * mask[:, None]
        direction = ((2 * truth - 1) * mask)[:, None]
        quantile = chi2.ppf(_CONFIDENCE, mask.sum(dim=1).clamp(min=1).cpu().numpy())
        length = (direction @ precision * direction).sum(dim=2, keepdim=True).clamp(min=1e-12)
        step = (features.new_tensor(quantile)[:, None, None] / length).sqrt() * direction
        shift: Tensor = (step - deviations) @ precision @ covariance
        return features[:, None] + deviations + shift
