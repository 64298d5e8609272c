"""Where a run stands, kept on disk so that a killed run can go on to the same result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer

from conceptleak.nn.examples import Feed
from conceptleak.nn.seeding import seeded
from conceptleak.nn.tensor_files import opened_tensors, write_tensors

_PROBED_ROWS = 16


@dataclass
class History:
    """The mean loss of each epoch that ran, and the epoch (from 1) whose weights were kept."""

    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    kept_epoch: int = 0


@dataclass(frozen=True)
class _Progress:
    history: History
    finished: bool


@dataclass
class RunState:
    """All that the next epoch depends on. Random state is no part: each epoch seeds itself."""

    modules: nn.Module
    optimisers: Sequence[Optimizer]
    history: History = field(default_factory=History)
    best: dict[str, Tensor] = field(default_factory=dict)
    finished: bool = False

    def save(self, path: Path) -> None:
        parts: dict[str, Mapping[str, Tensor]] = {"weights": self.modules.state_dict()}
        if not self.finished:
            parts["best"] = self.best
            for index, optimiser in enumerate(self.optimisers):
                parts[f"optimiser{index}"] = {
                    f"{parameter}.{name}": value
                    for parameter, moments in optimiser.state_dict()["state"].items()
                    for name, value in moments.items()
                }
        tensors = {f"{part}/{name}": named[name] for part, named in parts.items() for name in named}
        write_tensors(path, "checkpoint", tensors, _Progress(self.history, self.finished))

    def restore(self, path: Path) -> None:
        with opened_tensors(path, "checkpoint", _Progress) as (tensors, progress):
            self.history, self.finished = progress.history, progress.finished
            self._load(tensors)

    def _load(self, tensors: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        self.modules.load_state_dict(parts["weights"])
        self.best = parts["best"]
        for index, optimiser in enumerate(self.optimisers):
            moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in parts[f"optimiser{index}"].items():
                parameter, _, name = key.partition(".")
                moments[int(parameter)][name] = tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})


def identify_modules(modules: nn.Module) -> Iterator[object]:
    """What tells one model from another: its parts, their plain settings, and its weights."""
    for name, module in modules.named_modules():
        yield name, type(module).__qualname__
        for setting, value in sorted(vars(module).items()):
            if setting != "training" and not setting.startswith("_") and _is_plain(value):
                yield setting, value
    yield from modules.state_dict().values()
    yield from modules.buffers()


def identify_rows(feed: Feed) -> Iterator[object]:
    """What tells one data set from another. A torch data set's inputs are only sampled."""
    yield from (feed.concepts, feed.labels)
    inputs = feed.examples.inputs
    if isinstance(inputs, Tensor):
        yield inputs
        return
    rows = np.unique(np.linspace(0, len(feed) - 1, _PROBED_ROWS, dtype=np.int64))
    with seeded(0):
        sample = list(feed.examples.input_batches([rows]))
    yield from _leaves(sample)


def _leaves(value: Any) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(part)
    else:
        yield value


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.number)
