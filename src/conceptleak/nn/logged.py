"""`conceptleak.metrics` as a torchmetrics `Metric`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from conceptleak.data.arrays import unwrapped
from conceptleak.data.errors import InputError, require
from conceptleak.quick import metrics

if not TYPE_CHECKING:
    require("torchmetrics", extra="metrics", purpose="LeakageMetrics")

from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

_ROLES = ("scores", "labels", "concepts", "predictions", "groups")


class LeakageMetrics(Metric):
    """Gathers an epoch's batches from every process, and gives `conceptleak.metrics` of them.

    Call `update` with each batch of held-out rows. At the epoch's end, log `compute()`, a
    dictionary of tensors, and call `reset`.

    Args:
        exact_truth, names, scale: As for `audit`. Names tell which columns are one concept.
        **options: Those of any `torchmetrics.Metric`.

    Example:
        >>> import torch, conceptleak as cl
        >>> concepts = torch.arange(400).reshape(200, 2) % 3 == 0
        >>> metric = cl.nn.LeakageMetrics()
        >>> metric.update(4.0 * concepts - 2, torch.arange(200) % 2, concepts=concepts)
        >>> metric.compute()["concept_accuracy"]
        tensor(1.)
    """

    is_differentiable = False
    full_state_update = False

    def __init__(
        self, *, exact_truth: bool = False, names: Any = None, scale: str = "auto", **options: Any
    ) -> None:
        super().__init__(**options)
        self.reading: dict[str, Any] = {"exact_truth": exact_truth, "names": names, "scale": scale}
        for role in _ROLES:
            self.add_state(role, default=[], dist_reduce_fx="cat")

    def update(
        self, scores: Any, labels: Any, concepts: Any, predictions: Any = None, groups: Any = None
    ) -> None:
        """Keep one batch. The arguments are those of `conceptleak.metrics`, as numbers."""
        for role, values in zip(
            _ROLES, (scores, labels, concepts, predictions, groups), strict=True
        ):
            if values is not None:
                tensor = torch.as_tensor(unwrapped(values), device=self.device)
                getattr(self, role).append(tensor.detach().clone())

    def compute(self) -> dict[str, Tensor]:
        """The figures of all rows since the last `reset`."""
        found: dict[str, Any] = {
            role: dim_zero_cat(kept) for role in _ROLES if len(kept := getattr(self, role))
        }
        if not found:
            raise InputError("LeakageMetrics has seen no rows. Call update before compute.")
        figures = metrics(**found, **self.reading)
        return {name: torch.tensor(value, device=self.device) for name, value in figures.items()}
