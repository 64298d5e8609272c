"""The one training loop: seeded, stopped early, resumable, on any number of processes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from conceptleak.data.errors import InputError
from conceptleak.data.types import Ints
from conceptleak.io.atomic import PathLike
from conceptleak.nn import processes
from conceptleak.nn.checkpoints import History, RunState, identify_modules, identify_rows
from conceptleak.nn.examples import Batch, Examples, Feed
from conceptleak.nn.schedule import Schedule
from conceptleak.nn.seeding import seeded
from conceptleak.nn.tensor_files import digest, snapshot

Loss: TypeAlias = Callable[[Any, Batch], Tensor]

# Quick epochs are saved and reported only this often.
_SAVE_SECONDS = 1.0
_REPORT_SECONDS = 3.0
# Slower epochs count their batches too.
_SLOW_EPOCH_SECONDS = 10.0


class Penalty(nn.Module):
    """A further term of the loss on the bottleneck's units, with parameters of its own.

    Override `forward`, and `own_loss` if there are parameters, such as an adversary's. Those
    never learn from `forward`: before each step of the model, their own Adam takes `own_steps`
    steps on `own_loss`. Keep settings as plain attributes, so that checkpoints tell them apart.
    """

    own_steps: int = 1
    own_learning_rate: float = 1e-3

    def forward(self, units: Tensor, batch: Batch, progress: float) -> Tensor:
        """The term to add, given the logits. `progress` runs from 0 to 1 over the schedule."""
        raise NotImplementedError

    def own_loss(self, units: Tensor, batch: Batch) -> Tensor:
        """What the penalty's own parameters minimise. `units` are detached."""
        raise NotImplementedError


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

    Args:
        penalty: Reads the model's output, or its first part if that is a tuple.
        checkpoints: A folder. A run's file there is named after its model, rows, schedule and
            `title`, so a killed run goes on and a finished one loads at once. The loss has no
            part in that name: give different losses different titles.
        after_step: Called with the number of steps done so far.
    """
    run = _Run(model, loss, train, validation, schedule, penalty, after_step)
    state = run.state
    path = None
    if checkpoints is not None:
        path = Path(checkpoints) / f"{digest([title, *run.identify()])}.safetensors"
        run.resume(path, title)
    saved = reported = time.monotonic()
    while not state.finished:
        started = time.monotonic()
        run.epoch(title)
        now = time.monotonic()
        run.is_slow = now - started > _SLOW_EPOCH_SECONDS
        if path is not None and (state.finished or now - saved >= _SAVE_SECONDS):
            saved = now
            if run.accelerator.is_main_process:
                state.save(path)
        if now - reported >= _REPORT_SECONDS:
            reported = now
            processes.tell(f"{title}: {_latest(state.history, schedule)}")
    run.accelerator.wait_for_everyone()
    run.accelerator.unwrap_model(model, keep_fp32_wrapper=False)  # undoes mixed precision
    state.modules.eval()
    state.modules.zero_grad()
    return state.history


class _Run:
    def __init__(
        self,
        model: nn.Module,
        loss: Loss,
        train: Examples,
        validation: Examples | None,
        schedule: Schedule,
        penalty: Penalty | None,
        after_step: Callable[[int], None] | None,
    ) -> None:
        self.accelerator = Accelerator(
            cpu=processes.current().device.type == "cpu", device_placement=False
        )
        self.device = processes.device()
        self.model, self.loss, self.penalty = model, loss, penalty
        self.schedule, self.after_step = schedule, after_step
        self.is_slow = True
        self.train = Feed(train, train)
        self.validation = None if validation is None else Feed(validation, train)
        # Even batches, so that no last batch is too small to share or to normalise.
        self.n_batches = math.ceil(len(train) / schedule.batch_size)
        if len(train) // self.n_batches < self.accelerator.num_processes:
            raise InputError(
                f"A batch of {len(train) // self.n_batches} rows cannot be shared by "
                f"{self.accelerator.num_processes} processes. Raise batch_size, or use fewer."
            )
        modules = nn.ModuleList([model] if penalty is None else [model, penalty])
        modules.to(self.device)
        optimisers = [self._adam(model, schedule.learning_rate, schedule.weight_decay)]
        if penalty is not None and list(penalty.parameters()):
            optimisers.append(self._adam(penalty, penalty.own_learning_rate, 0.0))
        self.state = RunState(modules, optimisers)
        self._share(modules.parameters())
        self.shared_model = self.accelerator.prepare_model(model)

    def _adam(self, module: nn.Module, rate: float, decay: float) -> Any:
        parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if not parameters:
            raise InputError("The network has no parameter that could learn. Unfreeze some.")
        fused = self.device.type in ("cpu", "cuda")
        adam = torch.optim.Adam(parameters, lr=rate, weight_decay=decay, fused=fused)
        return self.accelerator.prepare_optimizer(adam)

    def identify(self) -> Iterator[object]:
        yield self.schedule
        yield from identify_modules(self.state.modules)
        for feed in (self.train, self.validation):
            yield from () if feed is None else identify_rows(feed)

    def resume(self, path: Path, title: str) -> None:
        found = processes.from_everyone(path.exists())
        if any(found) and not all(found):
            raise InputError(f"Only some processes can see {path}. Use a folder that all share.")
        if all(found):
            self.state.restore(path)
            news = "trained already, in" if self.state.finished else "resuming after"
            processes.tell(f"{title}: {news} {len(self.state.history.train_loss)} epochs")

    def epoch(self, title: str) -> None:
        state, schedule, history = self.state, self.schedule, self.state.history
        epoch = len(history.train_loss) + 1
        with seeded(schedule.seed, epoch, self.accelerator.process_index):
            history.train_loss.append(self._train(epoch, title))
            if self.validation is not None:
                history.validation_loss.append(self._validate(self.validation))
        if not np.isfinite(history.train_loss[-1:] + history.validation_loss[-1:]).all():
            raise InputError(
                f"{title}: the loss is not finite in epoch {epoch}.\n"
                "Check the inputs for NaN or huge values, or lower the learning rate."
            )
        state.finished = epoch == schedule.epochs
        if self.validation is None or schedule.patience is None:
            history.kept_epoch = epoch
            return
        history.kept_epoch = int(np.argmin(history.validation_loss)) + 1
        if history.kept_epoch == epoch:
            state.best = snapshot(state.modules.state_dict())
        state.finished |= epoch - history.kept_epoch >= schedule.patience
        if state.finished:
            state.modules.load_state_dict(state.best)

    def _train(self, epoch: int, title: str) -> float:
        accelerator, optimiser = self.accelerator, self.state.optimisers[0]
        order = np.random.default_rng([self.schedule.seed, epoch]).permutation(len(self.train))
        whole: list[Ints] = np.array_split(order, self.n_batches)
        plan = [rows[accelerator.process_index :: accelerator.num_processes] for rows in whole]
        batches: Iterable[Batch] = self._on_device(self.train, plan)
        if self.is_slow:
            batches = processes.counted(batches, f"{title}, epoch {epoch}, batch", len(plan))
        self.state.modules.train()
        total = torch.zeros((), device=self.device)
        for index, batch in enumerate(batches):
            step = (epoch - 1) * self.n_batches + index
            progress = step / (self.schedule.epochs * self.n_batches)
            # Gradients are averaged over processes, whose shares of a batch may differ by a row.
            weight = len(plan[index]) * accelerator.num_processes / len(whole[index])
            outputs = self.shared_model(batch.inputs)
            if self.penalty is not None and len(self.state.optimisers) > 1:
                self._train_penalty(self.penalty, _units(outputs).detach(), batch, weight)
            loss = self._total_loss(outputs, batch, progress)
            optimiser.param_groups[0]["lr"] = self.schedule.rate_at(progress)
            optimiser.zero_grad()
            accelerator.backward(loss if weight == 1 else loss * weight)
            optimiser.step()
            total += loss.detach() * len(plan[index])
            if self.after_step is not None:
                self.after_step(step + 1)
        self._share(self.state.modules.buffers())
        return sum(processes.from_everyone(float(total))) / len(self.train)

    def _train_penalty(self, penalty: Penalty, units: Tensor, batch: Batch, weight: float) -> None:
        optimiser = self.state.optimisers[1]
        for _ in range(penalty.own_steps):
            optimiser.zero_grad()
            self.accelerator.backward(penalty.own_loss(units, batch) * weight)
            if self.accelerator.num_processes > 1:
                for parameter in penalty.parameters():
                    if parameter.grad is not None:
                        parameter.grad = self.accelerator.reduce(parameter.grad, "mean")
            optimiser.step()

    def _share(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the first one's weights or running statistics: those are saved."""
        if self.accelerator.num_processes > 1:
            for tensor in tensors:
                torch.distributed.broadcast(tensor.detach(), src=0)

    def _validate(self, feed: Feed) -> float:
        plan = processes.local_batches(len(feed), processes.scoring_batch_size(feed.examples))
        total = 0.0
        with processes.evaluating(self.state.modules):
            for batch in self._on_device(feed, plan):
                loss = self._total_loss(self.model(batch.inputs), batch, 1.0)
                total += float(loss) * len(batch.labels)
        return sum(processes.from_everyone(total)) / len(feed)

    def _total_loss(self, outputs: Any, batch: Batch, progress: float) -> Tensor:
        loss = self.loss(outputs, batch)
        if self.penalty is not None:
            loss = loss + self.penalty(_units(outputs), batch, progress)
        return loss

    def _on_device(self, feed: Feed, plan: list[Ints]) -> Iterator[Batch]:
        for batch in feed.batches(plan):
            yield batch if self.device.type == "cpu" else processes.to_device(batch, self.device)


def _units(outputs: Any) -> Tensor:
    units: Tensor = outputs[0] if isinstance(outputs, tuple) else outputs
    return units


def _latest(history: History, schedule: Schedule) -> str:
    line = f"epoch {len(history.train_loss)} of {schedule.epochs}, "
    line += f"loss {history.train_loss[-1]:.4f}"
    if history.validation_loss:
        line += f", validation loss {history.validation_loss[-1]:.4f}"
    return line
