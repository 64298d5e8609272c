"""What every family does: all that lies between a network's features and the label."""

from __future__ import annotations

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from conceptleak.data.head import LinearHead
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array
from conceptleak.nn.examples import Batch

# A prediction is the mean over this many draws of the concepts. It decides only Monte Carlo error.
N_DRAWS = 50
# The logit of a level that a concept does not have. It is finite, so that 0 times it is 0.
_IMPOSSIBLE = -1e4


class Family(nn.Module):
    """A bottleneck and its label head, on top of a network with `n_features` outputs.

    In evaluation mode, a row's results depend on that row alone: draws reuse stored noise.
    """

    name: ClassVar[str]
    is_head_linear: ClassVar[bool] = False
    head: nn.Module

    def __init__(self, schema: ConceptSchema, n_classes: int) -> None:
        super().__init__()
        self.n_columns, self.n_classes = len(schema.names), n_classes
        self.n_features = self.n_columns

    def start_at(self, shares: Array) -> Array:
        """Start each concept at its share of the rows. Returns where the features should start."""
        return shares

    def forward(self, features: Tensor) -> Tensor:
        """The concept logits, (rows, columns)."""
        return features

    def extra(self, features: Tensor) -> dict[str, Tensor]:
        """What the head reads beside the concepts, by kind: each is (rows, columns, width)."""
        return {}

    def losses(self, features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The task's loss with any regulariser, and the concepts' loss, summed over concepts."""
        raise NotImplementedError

    def predict(self, features: Tensor, truth: Tensor, corrected: Tensor) -> Tensor:
        """Class probabilities, once a person has given `truth` in the `corrected` cells.

        Both are (rows, columns). A categorical concept's columns are corrected together.
        """
        raise NotImplementedError

    def linear_head(self) -> LinearHead | None:
        """The head, if it is a linear function of the logits or of `extra`."""
        weights = (own.detach().cpu().numpy() for own in self.head.parameters())
        return LinearHead(next(weights), next(weights)) if self.is_head_linear else None


class FamilyEncoder(nn.Module):
    """A network with its family: from raw inputs to concept logits, like any other encoder."""

    def __init__(self, network: nn.Module, family: Family) -> None:
        super().__init__()
        self.network, self.family = network, family

    def forward(self, inputs: Any) -> Tensor:
        logits: Tensor = self.family(self.network(inputs))
        return logits


class Levels(nn.Module):
    """Treats every concept as a softmax: (..., columns) becomes (..., levels, concepts), and back.

    A binary concept has the logits 0 and its own.
    """

    logit_places: Tensor
    truth_places: Tensor
    column_places: Tensor

    def __init__(self, schema: ConceptSchema) -> None:
        super().__init__()
        n_columns, n_concepts = len(schema.names), len(schema.concepts)
        self.shape = (max(len(concept.levels) for concept in schema.concepts), n_concepts)
        logits = torch.full(self.shape, n_columns + 1)
        truth = torch.full(self.shape, 2 * n_columns)
        levels, owners = (
            torch.tensor(schema.level_of_column),
            torch.tensor(schema.concept_of_column),
        )
        logits[levels, owners] = truth[levels, owners] = torch.arange(n_columns)
        for index, concept in enumerate(schema.concepts):
            if concept.is_binary:
                logits[0, index], truth[0, index] = n_columns, n_columns + concept.columns[0]
        self.register_buffer("logit_places", logits.flatten(), persistent=False)
        self.register_buffer("truth_places", truth.flatten(), persistent=False)
        self.register_buffer("column_places", levels * n_concepts + owners, persistent=False)

    def log_probabilities(self, logits: Tensor) -> Tensor:
        zeros = torch.zeros_like(logits[..., :1])
        padded = torch.cat([logits, zeros, zeros + _IMPOSSIBLE], dim=-1)
        return self._by_level(padded, self.logit_places).log_softmax(-2)

    def one_hot(self, concepts: Tensor) -> Tensor:
        padded = torch.cat([concepts, 1 - concepts, torch.zeros_like(concepts[..., :1])], dim=-1)
        return self._by_level(padded, self.truth_places)

    def _by_level(self, padded: Tensor, places: Tensor) -> Tensor:
        return torch.unflatten(padded.index_select(-1, places), -1, self.shape)

    def columns(self, by_level: Tensor) -> Tensor:
        return by_level.flatten(-2).index_select(-1, self.column_places)


def gumbel_noise(*shape: int, device: torch.device | None = None) -> Tensor:
    """Added to log-probabilities, it makes their arg-max a draw from them."""
    return -(-torch.rand(shape, device=device).clamp(min=1e-12).log()).log()


def winners(values: Tensor, dim: int) -> Tensor:
    """1 at the arg-max along `dim`, and 0 elsewhere."""
    return (values == values.amax(dim=dim, keepdim=True)).to(values.dtype)
