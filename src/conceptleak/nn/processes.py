"""The device and the processes that a launcher gave us, and each one's share of the rows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object, parse_flag_from_env, recursively_apply, send_to_device
from torch import Tensor, nn

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.progress import say, track
from conceptleak.data.types import Ints
from conceptleak.nn.examples import Examples
from conceptleak.nn.seeding import has_gpu

_Value = TypeVar("_Value")

# Stored tensors are scored in large batches. A data set's items may be large images.
_TENSOR_BATCH = 512
_DATASET_BATCH = 32


_chosen_device: ContextVar[torch.device | None] = ContextVar("device", default=None)


def current() -> Any:
    """Accelerate's `PartialState`: our index and the number of processes."""
    chosen = _chosen_device.get()
    wants_cpu = (
        parse_flag_from_env("ACCELERATE_USE_CPU") if chosen is None else chosen.type == "cpu"
    )
    # Unless it is told that there is no GPU, accelerate ignores the other processes.
    return PartialState(cpu=wants_cpu or not has_gpu())


def device() -> torch.device:
    """Where networks run: the device that `on_device` names, or else the launcher's choice."""
    state, chosen = current(), _chosen_device.get()
    found: torch.device = state.device if chosen is None or state.num_processes > 1 else chosen
    return found


@contextmanager
def on_device(name: str | None) -> Iterator[Any]:
    """Run a block's networks on this device, or on the usual one. Yields `current()`."""
    chosen = None if name in (None, "auto") else _usable(str(name))
    token = _chosen_device.set(chosen)
    try:
        state = current()
        if state.num_processes > 1 and chosen and str(chosen) != state.device.type:
            raise InputError(
                f'device is "{name}", but the launcher gave each process a device of its own '
                f"({state.device}). Leave device out."
            )
        yield state
    finally:
        _chosen_device.reset(token)


def _usable(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        backends = {"cuda": torch.cuda, "mps": torch.mps, "xpu": torch.xpu}
        here = ["cpu", *(kind for kind, backend in backends.items() if backend.is_available())]
        raise InputError(
            f'device is "{name}", which this machine\'s PyTorch cannot use. It has {quoted(here)}.'
        ) from error
    return torch.device(name)


def tell(message: str) -> None:
    """Say something once, however many processes there are."""
    if current().is_main_process:
        say(message)


def counted(items: Iterable[_Value], label: str, total: int) -> Iterable[_Value]:
    """Show progress once, however many processes there are."""
    return track(items, label, total) if current().is_main_process else items


def from_everyone(value: _Value) -> list[_Value]:
    """Each process's value, in order of process."""
    return list(gather_object([value]))


def local_batches(n_rows: int, batch_size: int) -> list[Ints]:
    """This process's stretch of the rows, in batches. The stretches follow one another."""
    state = current()
    rows = np.array_split(np.arange(n_rows), state.num_processes)[state.process_index]
    return np.array_split(rows, math.ceil(len(rows) / batch_size)) if len(rows) else []


def scoring_batch_size(examples: Examples) -> int:
    return _TENSOR_BATCH if isinstance(examples.inputs, Tensor) else _DATASET_BATCH


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Turn off gradients and dropout for a block, then put each part back in its own mode."""
    parts = list(model.modules()) if isinstance(model, nn.Module) else []
    modes = [part.training for part in parts]
    try:
        if parts:
            model.eval()
        with torch.no_grad():
            yield
    finally:
        for part, mode in zip(parts, modes, strict=True):
            part.training = mode


def to_device(batch: Any, target: torch.device) -> Any:
    """A batch on a device. Apple's GPU has no float64, so there such tensors become float32."""
    if target.type == "mps":
        batch = recursively_apply(lambda t: t.float() if t.dtype == torch.float64 else t, batch)
    return send_to_device(batch, target)


def run_module(module: nn.Module, examples: Examples, *, quiet: bool = False) -> Tensor:
    """The module's output for every row, once each and in order, on every process."""
    target = device()
    module.to(target)
    plan = local_batches(len(examples), scoring_batch_size(examples))
    outputs = []
    with evaluating(module):
        batches = examples.input_batches(plan)
        for inputs in batches if quiet else counted(batches, "Scoring batches", len(plan)):
            output = module(to_device(inputs, target))
            if not isinstance(output, Tensor):
                raise InputError(
                    f"The network returned a {type(output).__name__}. Return one tensor of logits."
                )
            outputs.append(output.float().cpu())
    return torch.cat([batch for stretch in from_everyone(outputs) for batch in stretch])
