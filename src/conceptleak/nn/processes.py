"""The device and the processes that a launcher gave us, and each one's share of the rows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate.state import AcceleratorState, GradientState, PartialState
from accelerate.utils import parse_flag_from_env, recursively_apply, send_to_device
from torch import Tensor, nn

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.modules import evaluating, like
from conceptleak.data.progress import say, track
from conceptleak.data.types import Ints
from conceptleak.nn.examples import Examples

_Value = TypeVar("_Value")

# Stored tensors are scored in large batches. A data set's items may be large images.
_TENSOR_BATCH = 512
_DATASET_BATCH = 32
_GPUS = ("cuda", "mps", "xpu")

_chosen_device: ContextVar[torch.device | None] = ContextVar("device", default=None)


@dataclass(frozen=True)
class Process:
    """This process, among those that a launcher started."""

    index: int
    count: int
    device: torch.device

    @property
    def is_main(self) -> bool:
        return self.index == 0


@contextmanager
def accelerate_restored() -> Iterator[None]:
    """Accelerate's first user sets its state for the whole process, so we take ours back."""
    states = [kind._shared_state for kind in (PartialState, AcceleratorState, GradientState)]
    before = [dict(state) for state in states]
    try:
        yield
    finally:
        for state, content in zip(states, before, strict=True):
            state.clear()
            state.update(content)


def current() -> Process:
    chosen = _chosen_device.get()
    wants_cpu = chosen.type == "cpu" if chosen else parse_flag_from_env("ACCELERATE_USE_CPU")
    with accelerate_restored():
        # Unless it is told that there is no GPU, accelerate ignores the other processes.
        state = PartialState(cpu=wants_cpu or not _gpus())
        return Process(state.process_index, state.num_processes, state.device)


def _gpus() -> list[str]:
    return [kind for kind in _GPUS if getattr(torch, kind).is_available()]


def device(module: nn.Module | None = None) -> torch.device:
    """Where a network runs: where `on_device` says, on the GPU that it is on, or as launched."""
    process, home = current(), like(module).device
    if process.count > 1:
        return process.device
    return _chosen_device.get() or (process.device if home.type == "cpu" else home)


@contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Run a block's networks on this device, or on the usual one."""
    chosen = None if name in (None, "auto") else _usable(str(name))
    token = _chosen_device.set(chosen)
    try:
        process = current()
        if process.count > 1 and chosen and str(chosen) != process.device.type:
            raise InputError(
                f'device is "{name}", but the launcher gave each process a device of its own '
                f"({process.device}). Leave device out."
            )
        yield
    finally:
        _chosen_device.reset(token)


@contextmanager
def moved(module: nn.Module, target: torch.device) -> Iterator[None]:
    """Put a module on a device for a block, and then each of its parts back where it was."""
    homes = {part: like(part).device for part in module.modules()}
    module.to(target)
    try:
        yield
    finally:
        for part, home in homes.items():
            part.to(home)


def _usable(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f'device is "{name}", which this machine\'s PyTorch cannot use. '
            f"It has {quoted(['cpu', *_gpus()])}."
        ) from error
    return torch.device(name)


def tell(message: str) -> None:
    """Say something once, however many processes there are."""
    if current().is_main:
        say(message)


def counted(items: Iterable[_Value], label: str, total: int) -> Iterable[_Value]:
    """Show progress once, however many processes there are."""
    return track(items, label, total) if current().is_main else items


def from_everyone(value: _Value) -> list[_Value]:
    """Each process's value, in order of process. It waits for them all."""
    values = [value] * current().count
    if len(values) > 1:
        torch.distributed.all_gather_object(values, value)
    return values


@contextmanager
def main_first() -> Iterator[None]:
    """The other processes enter the block once the first has left it."""
    if not current().is_main:
        from_everyone(None)
    yield
    if current().is_main:
        from_everyone(None)


def mean(tensor: Tensor) -> Tensor:
    """Over the processes of torch's own group, if the user's launcher or ours has made one."""
    if not _has_group():
        return tensor
    torch.distributed.all_reduce(tensor)
    return tensor / torch.distributed.get_world_size()


def disband() -> None:
    if _has_group():
        torch.distributed.destroy_process_group()


def _has_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def local_batches(examples: Examples) -> list[Ints]:
    """This process's stretch of the rows, in batches. The stretches follow one another."""
    process = current()
    batch_size = _TENSOR_BATCH if isinstance(examples.inputs, Tensor) else _DATASET_BATCH
    rows = np.array_split(np.arange(len(examples)), process.count)[process.index]
    return np.array_split(rows, math.ceil(len(rows) / batch_size)) if len(rows) else []


def to_device(batch: Any, target: torch.device) -> Any:
    """A batch on a device. Apple's GPU has no float64, so there such tensors become float32."""
    if target.type == "mps":
        batch = recursively_apply(lambda t: t.float() if t.dtype == torch.float64 else t, batch)
    return send_to_device(batch, target)


def run_module(module: nn.Module, examples: Examples) -> Tensor:
    """The module's output for every row, once each and in order, on every process."""
    target = device(module)
    plan = local_batches(examples)
    outputs = []
    with moved(module, target), evaluating(module):
        for inputs in counted(examples.input_batches(plan), "Scoring batches", len(plan)):
            output = module(to_device(inputs, target))
            if not isinstance(output, Tensor):
                raise InputError(
                    f"The network returned a {type(output).__name__}. Return one tensor of logits."
                )
            outputs.append(output.float().cpu())
    return torch.cat([batch for stretch in from_everyone(outputs) for batch in stretch])
