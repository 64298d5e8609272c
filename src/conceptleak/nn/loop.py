"""The one training loop: seeded, stopped early, resumable, on any number of processes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from conceptleak.data.errors import InputError
from conceptleak.data.modules import evaluating
from conceptleak.data.types import Ints
from conceptleak.io.atomic import PathLike
from conceptleak.nn import processes
from conceptleak.nn.checkpoints import (
    Checkpoint,
    History,
    RunState,
    identify_modules,
    identify_rows,
    restore,
)
from conceptleak.nn.examples import Batch, Examples, Feed
from conceptleak.nn.penalty import Penalty
from conceptleak.nn.schedule import Schedule
from conceptleak.nn.seeding import seeded
from conceptleak.nn.tensor_files import snapshot

Loss: TypeAlias = Callable[[Any, Batch], Tensor]

# Quick epochs are saved only this often.
_SAVE_SECONDS = 1.0


def fit_module(
    model: nn.Module,
    loss: Loss,
    train: Examples,
    validation: Examples | None,
    schedule: Schedule,
    *,
    penalty: Penalty | None = None,
    checkpoints: PathLike | None = None,
    after_step: Callable[[int], None] | None = None,
    title: str = "Training",
) -> History:
    """Train `model` in place on the mean loss `loss(model(batch.inputs), batch)`.

    Afterwards the model is in evaluation mode, on the device that it came from.

    Args:
        penalty: Reads the model's output, or its first part if that is a tuple.
        checkpoints: A folder. A run's file there is known by its model, rows, schedule and
            `title`, so a killed run goes on and a finished one loads at once. The loss has no
            part in that: give different losses different titles.
        after_step: Called with the number of steps done so far.
    """
    if penalty is not None and not isinstance(penalty, Penalty):
        raise InputError(
            f"penalty is a {type(penalty).__name__}. Pass a Penalty, such as "
            "LeakagePenalty(train). LeakageLoss is for a loop of your own."
        )
    modules = nn.ModuleList([model] if penalty is None else [model, penalty])
    device = processes.device(model)
    feeds = Feed(train, train), None if validation is None else Feed(validation, train)
    with processes.accelerate_restored(), processes.moved(modules, device):
        run = _Run(modules, device, loss, *feeds, schedule, after_step, title)
        try:
            run.finish(None if checkpoints is None else Path(checkpoints))
        finally:
            run.accelerator.unwrap_model(model, keep_fp32_wrapper=False)  # undoes mixed precision
            modules.eval().zero_grad()
    return run.state.history


@dataclass
class _Run:
    modules: nn.ModuleList
    device: torch.device
    loss: Loss
    train: Feed
    validation: Feed | None
    schedule: Schedule
    after_step: Callable[[int], None] | None
    title: str

    def __post_init__(self) -> None:
        train, schedule = self.train, self.schedule
        self.process = processes.current()
        is_cpu = self.process.device.type == "cpu"
        self.accelerator = Accelerator(cpu=is_cpu, device_placement=False)
        self.model, *self.penalties = self.modules
        # Even batches, so that no last batch is too small to share or to normalise.
        self.n_batches = math.ceil(len(train) / schedule.batch_size)
        if len(train) // self.n_batches < self.process.count:
            raise InputError(
                f"A batch of {len(train) // self.n_batches} rows cannot be shared by "
                f"{self.process.count} processes. Raise batch_size, or use fewer."
            )
        parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        if not parameters:
            raise InputError("The network has no parameter that could learn. Unfreeze some.")
        adam = torch.optim.Adam(
            parameters,
            lr=schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            fused=self.device.type in ("cpu", "cuda"),
        )
        self.state = RunState(self.modules, adam)
        # Accelerate's own wrapper of Adam would take a third of a small model's time.
        self.scaler = self.accelerator.scaler or torch.GradScaler("cpu", enabled=False)
        self._share(self.modules.parameters())
        self.shared_model = self.accelerator.prepare_model(self.model)

    def finish(self, folder: Path | None) -> None:
        state = self.state
        checkpoint = None if folder is None else self._open(folder)
        saved = time.monotonic()
        n_epochs = self.schedule.epochs - len(state.history.train_loss)
        for _ in processes.counted(range(n_epochs), f"{self.title}, epoch", n_epochs):
            if state.finished:
                break
            self._epoch()
            now = time.monotonic()
            if checkpoint and (older := checkpoint.unmarked_match(state.history, self.schedule)):
                processes.tell(f"{self.title}: {older} has the same first losses")
                self._resume(older)
            if checkpoint and (state.finished or now - saved >= _SAVE_SECONDS):
                saved = now
                if self.process.is_main:
                    checkpoint.save(state)
        self.accelerator.wait_for_everyone()

    def _open(self, folder: Path) -> Checkpoint:
        parts = [self.title, self.schedule, *identify_modules(self.modules)]
        for feed in (self.train, self.validation):
            parts += () if feed is None else identify_rows(feed)
        checkpoint = Checkpoint(folder, parts)
        found = processes.from_everyone(checkpoint.path.exists())
        if all(found):
            self._resume(checkpoint.path)
        elif any(found):
            raise InputError(f"Only some processes can see {folder}. Use a folder that all share.")
        elif checkpoint.has_twin:
            processes.tell(
                f"{self.title}: starting afresh, from other weights or inputs than before"
            )
        return checkpoint

    def _resume(self, path: Path) -> None:
        restore(self.state, path)
        news = "trained already, in" if self.state.finished else "resuming after"
        processes.tell(f"{self.title}: {news} {len(self.state.history.train_loss)} epochs")

    def _epoch(self) -> None:
        state, schedule, history = self.state, self.schedule, self.state.history
        epoch = len(history.train_loss) + 1
        with seeded(schedule.seed, epoch, self.process.index, device=self.device):
            history.train_loss.append(self._train(epoch))
            if self.validation is not None:
                history.validation_loss.append(self._validate(self.validation))
        if not np.isfinite(history.train_loss[-1:] + history.validation_loss[-1:]).all():
            raise InputError(
                f"{self.title}: the loss is not finite in epoch {epoch}.\n"
                "Check the inputs for NaN or huge values, or lower the learning rate."
            )
        state.finished = schedule.stops(epoch, history.validation_loss)
        if self.validation is None or schedule.patience is None:
            history.kept_epoch = epoch
            return
        history.kept_epoch = int(np.argmin(history.validation_loss)) + 1
        if history.kept_epoch == epoch:
            state.best = snapshot(state.modules.state_dict())
        if state.finished:
            state.modules.load_state_dict(state.best)

    def _train(self, epoch: int) -> float:
        process, optimiser = self.process, self.state.optimiser
        order = np.random.default_rng([self.schedule.seed, epoch]).permutation(len(self.train))
        whole: list[Ints] = np.array_split(order, self.n_batches)
        plan = [rows[process.index :: process.count] for rows in whole]
        latest = self.state.history.validation_loss or self.state.history.train_loss
        label = f"{self.title}, epoch {epoch}" + (f" (loss {latest[-1]:.4f})" if latest else "")
        batches = processes.counted(self._on_device(self.train, plan), f"{label}, batch", len(plan))
        self.modules.train()
        total = torch.zeros((), device=self.device)
        for index, batch in enumerate(batches):
            step = (epoch - 1) * self.n_batches + index
            progress = step / (self.schedule.epochs * self.n_batches)
            # Gradients are averaged over processes, whose shares of a batch may differ by a row.
            weight = len(plan[index]) * process.count / len(whole[index])
            loss = self._total_loss(self.shared_model(batch.inputs), batch, progress)
            optimiser.param_groups[0]["lr"] = self.schedule.rate_at(progress)
            optimiser.zero_grad()
            self.scaler.scale(loss if weight == 1 else loss * weight).backward()
            self.scaler.step(optimiser)
            self.scaler.update()
            total += loss.detach() * len(plan[index])
            if self.after_step is not None:
                self.after_step(step + 1)
        self._share(self.modules.buffers())
        return sum(processes.from_everyone(float(total))) / len(self.train)

    def _share(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the first one's weights or running statistics: those are saved."""
        if self.process.count > 1:
            for tensor in tensors:
                torch.distributed.broadcast(tensor.detach(), src=0)

    def _validate(self, feed: Feed) -> float:
        total = 0.0
        with evaluating(self.modules):
            for batch in self._on_device(feed, processes.local_batches(feed.examples)):
                loss = self._total_loss(self.model(batch.inputs), batch, 1.0)
                total += float(loss) * len(batch.labels)
        return sum(processes.from_everyone(total)) / len(feed)

    def _total_loss(self, outputs: Any, batch: Batch, progress: float) -> Tensor:
        loss = self.loss(outputs, batch)
        units = outputs[0] if isinstance(outputs, tuple) else outputs
        for penalty in self.penalties:
            loss = loss + penalty(units, batch, progress)
        return loss

    def _on_device(self, feed: Feed, plan: list[Ints]) -> Iterator[Batch]:
        for batch in feed.batches(plan):
            yield batch if self.device.type == "cpu" else processes.to_device(batch, self.device)
