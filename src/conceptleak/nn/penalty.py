"""Terms of a loss that train their own parameters, so that any loop can use them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from conceptleak.data.errors import InputError
from conceptleak.nn import processes
from conceptleak.nn.examples import Batch

OWN_MOMENTS = "own_optimiser."


def moments_of(optimiser: Optimizer) -> dict[str, Tensor]:
    """An optimiser's state, flat, as a file holds it."""
    state = optimiser.state_dict()["state"]
    return {f"{at}.{name}": state[at][name] for at in sorted(state) for name in sorted(state[at])}


def load_moments(optimiser: Optimizer, moments: Mapping[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in moments.items():
        index, _, name = key.partition(".")
        state[int(index)][name] = tensor
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


class SelfTrained(nn.Module):
    """A module with an Adam of its own, whose moments are part of its state dictionary."""

    own_steps: int = 1
    own_learning_rate: float = 1e-3
    _moments: Mapping[str, Tensor] = {}

    @contextmanager
    def _trained(
        self, own_loss: Callable[[], Tensor], parameters: Sequence[Tensor]
    ) -> Iterator[None]:
        """In training, learn first. The block then has the parameters as constants."""
        with ExitStack() as undo:
            for parameter in parameters:
                undo.callback(parameter.requires_grad_, parameter.requires_grad)
            if parameters and self.training and torch.is_grad_enabled():
                self._learn(own_loss, [parameter.requires_grad_() for parameter in parameters])
            for parameter in parameters:
                parameter.requires_grad_(False)
            yield

    def _learn(self, own_loss: Callable[[], Tensor], parameters: Sequence[Tensor]) -> None:
        """Take `own_steps` steps. No `.grad` is set, so no other optimiser sees any of this."""
        weights, device = [own.data for own in parameters], parameters[0].device.type
        adam = torch.optim.Adam(weights, self.own_learning_rate, fused=device in ("cpu", "cuda"))
        load_moments(adam, self._moments)
        for _ in range(self.own_steps):
            # Autocast would keep its copy of the weights from one step to the next.
            with torch.autocast(device, enabled=False):
                gradients = torch.autograd.grad(own_loss(), parameters, materialize_grads=True)
            # One batch that overflows must not spoil the weights for good.
            flat = processes.mean(nn.utils.parameters_to_vector(gradients).nan_to_num(0, 0, 0))
            for own, part in zip(weights, flat.split([w.numel() for w in weights]), strict=True):
                own.grad = part.view_as(own)
            adam.step()
        self._moments = moments_of(adam)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + OWN_MOMENTS + key: m for key, m in self._moments.items()})

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        start = prefix + OWN_MOMENTS
        keys = [key for key in state_dict if key.startswith(start)]
        self._moments = {key.removeprefix(start): state_dict.pop(key).clone() for key in keys}
        super()._load_from_state_dict(state_dict, prefix, *others)


class Penalty(SelfTrained):
    """A further term of the loss on the bottleneck's units, for `train_encoder` or `train_joint`.

    Override `forward`, and `own_loss` if there are parameters, such as an adversary's. Those
    never learn from `forward`: each call in training first takes `own_steps` steps of their own
    Adam on `own_loss`. Keep settings as plain attributes, so that checkpoints tell them apart.

    Example:
        >>> import conceptleak as cl
        >>> class Small(cl.nn.Penalty):
        ...     def forward(self, units, batch, progress):
        ...         return progress * units.square().mean()
    """

    def __call__(self, units: Tensor, batch: Batch, progress: float = 1.0) -> Tensor:
        if isinstance(batch, Tensor):
            raise InputError(
                "A Penalty is for train_encoder and train_joint. In a loop of your own, use "
                "LeakageLoss(n_columns, n_classes), and call it as loss(logits, concepts, labels)."
            )
        own = [parameter for parameter in self.parameters() if parameter.requires_grad]
        with self._trained(lambda: self.own_loss(units.detach().to(own[0]), batch), own):
            term: Tensor = super().__call__(units, batch, progress)
        return term

    def forward(self, units: Tensor, batch: Batch, progress: float) -> Tensor:
        """The term to add, given the logits. `progress` runs from 0 to 1 over the schedule."""
        raise NotImplementedError

    def own_loss(self, units: Tensor, batch: Batch) -> Tensor:
        """What the penalty's own parameters minimise. `units` are detached."""
        raise NotImplementedError
