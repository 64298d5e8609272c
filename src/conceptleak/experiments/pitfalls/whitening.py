"""Appendix E: whitened channels pass their checks, and each still holds every concept."""

from __future__ import annotations

from dataclasses import asdict, replace

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from conceptleak.data.types import Array, Floats, Json
from conceptleak.datasets import Split
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.figures import figure
from conceptleak.experiments.findings import Findings
from conceptleak.experiments.pitfalls import parts
from conceptleak.nn import Batch, ConceptWhitening, Examples, Schedule, check_whitening, probe_maps
from conceptleak.nn.loop import fit_module
from conceptleak.nn.seeding import seeded

_CONCEPT_DIGITS = (1, 2, 3)
_N_ALIGNED = 2
_N_CHANNELS = 8
_BATCHES_PER_ALIGNMENT = 4
_ALIGNING_SHARE = 0.9
_TWIN, _WHITENED = "batch normalisation", "concept whitening"


class _Network(nn.Module):
    """Five padded convolutions. The last is normalised by `layer`, on maps of 7 × 7."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for before, after, pools in ((1, 8, False), (8, 16, True), (16, 32, False), (32, 16, True)):
            self.body.extend([nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after)])
            self.body.extend([nn.MaxPool2d(2), nn.ReLU()] if pools else [nn.ReLU()])
        self.body.append(nn.Conv2d(16, _N_CHANNELS, 3, padding=1))
        self.layer = layer
        self.head = nn.Linear(_N_CHANNELS, 1)
        self.body.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        maps = self.layer(self.body(images[:, None] / 255))
        logits: Tensor = self.head(functional.max_pool2d(maps, 2).relu().mean(dim=(2, 3)))
        return logits


def run(context: Context, findings: Findings) -> None:
    per_digit = context.size((1500, 1200), quick=(100, 80))
    train, test = parts.digits(context, range(1, 7), per_digit, lambda d: d < 4, _CONCEPT_DIGITS)
    schedule = context.size(
        Schedule(epochs=3, batch_size=64, learning_rate=2e-3, anneal=True),
        quick=Schedule(epochs=5, batch_size=32),
    )
    cases = [{"schedule": replace(schedule, seed=seed)} for seed in context.seeds(5)]
    runs = {
        title: context.map(_train_and_check, cases, train=train, test=test, whiten=whiten)
        for title, whiten in ((_TWIN, False), (_WHITENED, True))
    }
    findings.note(
        f"Is a digit from 1 to 6 below 4? {len(train):,} images train the network, and "
        f'{len(test):,} test it. Channels 1 and 2 are aligned with "is 1" and "is 2"; "is 3" is '
        "left out. The paper gives no padding, activation or schedule. We pad, summarise a map by "
        f"its mean, and align every {_BATCHES_PER_ALIGNMENT} batches for {_ALIGNING_SHARE:.0%} of "
        f"{schedule.epochs} epochs, since the usual `pool_max` and 20 batches did not align both "
        "channels here. The paper reports one chosen trial. Here every seed is checked, and the "
        "first that passes is probed (or the first of all, if none does)."
    )
    passes = _judge_checks(findings, runs)
    probed = int(np.argmax(passes))
    state, epochs = runs[_WHITENED][probed]["state"], context.size(20, quick=15)
    (probe,) = context.map(_probe_channels, [{"state": state}], test=test, epochs=epochs)
    _judge_probe(findings, probe, passes[probed])
    _judge_weights(findings, runs[_WHITENED])
    _draw(findings, {title: by_seed[probed] for title, by_seed in runs.items()}, probe)


def _train_and_check(train: Split, test: Split, schedule: Schedule, whiten: bool) -> Json:
    with seeded(schedule.seed):
        layer = (
            ConceptWhitening(_N_CHANNELS, activation="mean")
            if whiten
            else nn.BatchNorm2d(_N_CHANNELS)
        )
        network = _Network(layer)
    random = np.random.default_rng(schedule.seed)
    positives = [np.flatnonzero(column) for column in train.concepts.T[:_N_ALIGNED]]
    last_alignment = _ALIGNING_SHARE * schedule.epochs * len(train) / schedule.batch_size

    def align(step: int) -> None:
        is_due = step % _BATCHES_PER_ALIGNMENT == 0 and step <= last_alignment
        if is_due and isinstance(layer, ConceptWhitening):
            picks = (random.choice(rows, schedule.batch_size) for rows in positives)
            layer.align(network, [train.inputs[rows] for rows in picks])

    def loss(logits: Tensor, batch: Batch) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits[:, 0], batch.labels.float())

    rows = Examples(train.inputs, train.labels)
    fit_module(network, loss, rows, None, schedule, after_step=align)
    probabilities = expit(parts.logits(network, test.inputs)[:, 0])
    aligned = test.concepts[:, :_N_ALIGNED]
    found = asdict(check_whitening(network, layer, test.inputs, aligned, activation="mean"))
    found["accuracy"] = parts.accuracy(probabilities, test.labels)
    found["weights"] = network.head.weight[0].tolist()
    found["state"] = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    return found


def _probe_channels(state: dict[str, Array], test: Split, epochs: int) -> Json:
    network = _Network(ConceptWhitening(_N_CHANNELS))
    network.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
    return asdict(probe_maps(network, network.layer, test.inputs, test.concepts, epochs=epochs))


def _off_diagonal(matrices: list[Floats]) -> Floats:
    """Each matrix's mean magnitude off its diagonal."""
    stacked = np.abs(matrices)
    return np.asarray(stacked[:, ~np.eye(stacked.shape[1], dtype=bool)].mean(axis=1))


def _judge_checks(findings: Findings, runs: dict[str, list[Json]]) -> list[bool]:
    """Returns whether each whitened run passes all three checks."""
    correlation, similarity = (
        {title: _off_diagonal(each(by_seed, key)) for title, by_seed in runs.items()}
        for key in ("correlation", "similarity")
    )
    table = findings.table("The three checks")
    for title, by_seed in runs.items():
        table.measure("task accuracy", title, each(by_seed, "accuracy"), unit="%")
        table.measure("mean correlation between channels", title, correlation[title])
        for j, digit in enumerate(_CONCEPT_DIGITS[:_N_ALIGNED]):
            row = f'AUC of channel {j + 1} for "is {digit}"'
            table.measure(row, title, each(by_seed, "auc", j))
        table.measure("similarity of the two concepts", title, similarity[title])
    checks = {
        "less correlation than the twin": correlation[_WHITENED] < correlation[_TWIN],
        "both AUCs above 0.9": np.min(each(runs[_WHITENED], "auc"), axis=1) > 0.9,
        "less similarity than the twin": similarity[_WHITENED] < similarity[_TWIN],
    }
    passes = np.all(list(checks.values()), axis=0)
    findings.claim(
        "A whitened model can pass all three checks.",
        passes.any(),
        f"{passes.sum()} of {len(passes)} runs do: "
        + ", ".join(f"{text} in {held.sum()}" for text, held in checks.items()),
    )
    return list(passes)


def _judge_probe(findings: Findings, probe: Json, passes: bool) -> None:
    table = findings.table("Accuracy of a probe that reads one whitened channel's whole map")
    accuracy = probe["accuracy"]
    for j, digit in enumerate(_CONCEPT_DIGITS):
        for channel in range(_N_CHANNELS):
            row = f"channel {channel + 1}" + (", aligned" if channel < _N_ALIGNED else "")
            table.measure(row, f"is {digit}", accuracy[channel, j], unit="%")
        table.measure('always "no"', f"is {digit}", probe["majority"][j], unit="%")
    findings.claim(
        "In a model that passes, a probe reads every concept from every channel, above 95 %.",
        accuracy.min() > 0.95 if passes else None,
        f"{(accuracy > 0.95).sum()} of {accuracy.size} probes do, from {100 * accuracy.min():.1f} "
        f"to {100 * accuracy.max():.1f} %" + ("" if passes else ", but no model passed"),
    )


def _judge_weights(findings: Findings, runs: list[Json]) -> None:
    weights = np.array(each(runs, "weights"))[:, :_N_ALIGNED]
    for j, paper in enumerate((0.874, 0.056)):
        row = f'channel {j + 1}, "is {_CONCEPT_DIGITS[j]}"'
        findings.table("The head's weights").measure(row, "weight", weights[:, j], paper=paper)
    unequal = weights.max(axis=1) > 2 * weights.min(axis=1)
    findings.claim(
        "The head can weigh two equally important concepts unequally (one over twice the other).",
        unequal.any(),
        f"in {unequal.sum()} of {len(unequal)} runs: "
        + "; ".join(f"{first:.2f} and {second:.2f}" for first, second in weights),
    )


def _draw(findings: Findings, runs: dict[str, Json], probed: Json) -> None:
    caption = (
        "Figures 11 and 12, and the probe, for the probed seed. Whitening removes the correlation "
        "between channels, but not what each knows of the other concepts."
    )
    with figure(findings, "whitening.png", caption, columns=3, panel=(3.1, 3.0)) as (
        *matrices,
        probe,
    ):
        labels = [str(channel + 1) for channel in range(_N_CHANNELS)]
        for axes, (title, result) in zip(matrices, runs.items(), strict=True):
            image = axes.imshow(np.abs(result["correlation"]), vmin=0, vmax=1, cmap="Blues")
            axes.set_title(
                f"{title.capitalize()}\nconcept similarity {result['similarity'][0, 1]:.2f}"
            )
            axes.set_xticks(range(_N_CHANNELS), labels)
        probe.figure.colorbar(image, ax=matrices, label="absolute correlation", shrink=0.75)
        accuracy = 100 * probed["accuracy"]
        probe.imshow(accuracy, vmin=80, vmax=100, cmap="Oranges", aspect="auto", alpha=0.6)
        for (row, column), value in np.ndenumerate(accuracy):
            probe.text(column, row, f"{value:.1f}", ha="center", va="center")
        probe.set_xticks(range(len(_CONCEPT_DIGITS)), [f"is {digit}" for digit in _CONCEPT_DIGITS])
        probe.set_title("Probe accuracy (%)\nfrom one whitened map")
        for axes in (*matrices, probe):
            axes.set_yticks(range(_N_CHANNELS), labels)
        matrices[0].set_ylabel("channel")
