"""Where a run stands, kept on disk so that a killed run can go on to the same result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from conceptleak.data.errors import InputError
from conceptleak.nn.examples import Feed
from conceptleak.nn.penalty import OWN_MOMENTS, load_moments, moments_of
from conceptleak.nn.schedule import Schedule
from conceptleak.nn.seeding import seeded
from conceptleak.nn.tensor_files import digest, opened_tensors, write_tensors

_PROBED_ROWS = 16
# Weights, inputs and losses that differ by less than these shares differ by rounding alone.
_SAME_START, _SAME_LOSS = 1e-4, 2e-5
# A learning rate's decay first shows in the second epoch's losses.
_TELLING_EPOCHS = 2


@dataclass
class History:
    """The mean loss of each epoch that ran, and the epoch (from 1) whose weights were kept.

    Example:
        >>> import conceptleak as cl
        >>> history = cl.nn.History([0.9, 0.5, 0.4], [0.8, 0.6, 0.7], kept_epoch=2)
    """

    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    kept_epoch: int = 0


@dataclass(frozen=True)
class _Progress:
    history: History
    finished: bool
    settings: str | None = None


@dataclass
class RunState:
    """All that the next epoch depends on. Random state is no part: each epoch seeds itself."""

    modules: nn.Module
    optimiser: Optimizer
    history: History = field(default_factory=History)
    best: dict[str, Tensor] = field(default_factory=dict)
    finished: bool = False


class Checkpoint:
    """One run's file, in a folder that runs may share.

    A run is known by its settings, seed and truth, exactly, and by its first weights and its inputs
    up to rounding, since their last bits differ between processors.

    Args:
        parts: All that the run's result depends on.
    """

    def __init__(self, folder: Path, parts: list[object]) -> None:
        self.path = folder / f"{digest(parts)}.safetensors"
        self._settings = digest(part.shape if _is_inexact(part) else part for part in parts)  # type: ignore[attr-defined]
        self._start, tolerance = torch.cat([*map(_sketch, filter(_is_inexact, parts))], dim=1)
        self._unmarked: dict[Path, _Progress] = {}
        self.has_twin = False
        for path in [] if self.path.exists() else sorted(folder.glob("*.safetensors")):
            with (
                suppress(InputError),
                opened_tensors(path, "checkpoint", _Progress, "start") as got,
            ):
                tensors, progress = got
                if progress.settings is None:
                    self._unmarked[path] = progress
                elif progress.settings == self._settings:
                    self.has_twin = True
                    if ((tensors["start"] - self._start).abs() <= tolerance).all():
                        self.path = path

    def unmarked_match(self, history: History, schedule: Schedule) -> Path | None:
        """A file that does not say which run it is of, but whose first losses are this run's."""
        done = len(history.train_loss)
        for path, stored in self._unmarked.items() if done == _TELLING_EPOCHS else ():
            then, n_epochs = stored.history, len(stored.history.train_loss)
            ours = history.train_loss + history.validation_loss
            theirs = then.train_loss[:done] + then.validation_loss[:done]
            stops = [n for n in range(1, n_epochs + 1) if schedule.stops(n, then.validation_loss)]
            if (
                stops == [n_epochs] * stored.finished
                and len(ours) == len(theirs)
                and np.allclose(ours, theirs, rtol=_SAME_LOSS, atol=0)
            ):
                return path
        return None

    def save(self, state: RunState) -> None:
        parts: dict[str, Mapping[str, Tensor]] = {"weights": state.modules.state_dict()}
        if not state.finished:
            parts["best"] = state.best
            parts["optimiser0"] = moments_of(state.optimiser)
        tensors = {f"{part}/{name}": named[name] for part, named in parts.items() for name in named}
        progress = _Progress(state.history, state.finished, self._settings)
        write_tensors(self.path, "checkpoint", tensors | {"start": self._start}, progress)


def restore(state: RunState, path: Path) -> None:
    with opened_tensors(path, "checkpoint", _Progress) as (tensors, progress):
        state.history, state.finished = progress.history, progress.finished
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            # The first releases kept a penalty's moments apart from its weights.
            part, _, name = key.replace("optimiser1/", f"weights/1.{OWN_MOMENTS}").partition("/")
            parts[part][name] = tensor
        state.modules.load_state_dict(parts["weights"])
        state.best = parts["best"]
        load_moments(state.optimiser, parts["optimiser0"])


def _is_inexact(part: object) -> bool:
    return isinstance(part, Tensor) and part.is_floating_point() and part.numel() > 0


def _sketch(tensor: Any) -> Tensor:
    """(2, rows): a fixed random projection of each row, and how far rounding could move it."""
    rows = torch.atleast_1d(tensor.detach())
    # Integers are drawn alike on every processor.
    sizes, signs = np.random.RandomState(0).randint(500, 1000, (2, rows[0].numel()))
    direction = torch.from_numpy(sizes / 750 * (-1) ** signs).float()
    # The arcsinh keeps a column of huge numbers from hiding a change in the others.
    blocks = (block.cpu().float().asinh().reshape(len(block), -1) for block in rows.split(1024))
    found = torch.cat([torch.stack([own @ direction, own.norm(dim=1)]) for own in blocks], dim=1)
    return torch.stack([found[0], _SAME_START * (found[1] + found[1].median())])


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
