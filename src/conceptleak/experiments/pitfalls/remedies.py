"""Section 4's remedies, which the paper proposes but does not try, and our leakage penalty."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import torch

from conceptleak.data.scales import binarize
from conceptleak.data.types import Array, Floats, Json
from conceptleak.datasets import Dataset, toys
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.figures import BLUE, GREY, RED, figure
from conceptleak.experiments.findings import Findings, Table
from conceptleak.experiments.pitfalls import parts, signs
from conceptleak.experiments.pitfalls.examination import HELD_OUT, examine, train_readers
from conceptleak.experiments.pitfalls.parts import LEAKAGE, MUTUAL_INFORMATION, Remedy
from conceptleak.experiments.tree_paper.tasks import load_task
from conceptleak.nn import Examples, LeNet, Schedule, train_encoder

_NONE, _HARD = "no remedy", "thresholded scores"
_TARGETS = {MUTUAL_INFORMATION: "impurity", LEAKAGE: "leakage"}
_ALLOWED_LOSS = 0.01
_VALIDATION_ROWS = 10_000

# One model's bottleneck logits, by the name of a split.
_Units: TypeAlias = dict[str, Floats]


@dataclass(frozen=True)
class _Subject:
    """A model to cure. `datasets` has one entry per seed; `train` takes how many of them to run."""

    title: str
    datasets: Sequence[Dataset]
    train: Callable[[Remedy | None, int], list[_Units]]
    strengths: dict[str, tuple[float, ...]]


def run(context: Context, findings: Findings) -> None:
    findings.note(
        "The paper has no figures here. A penalty's strength is chosen on the first seed's "
        "validation rows: the one that does best at its own aim, among those that cost at most a "
        "point of concept accuracy. Every seed is then trained with it, and gets a fresh audit on "
        "the test rows."
    )
    findings.note(
        "*Leakage* is that of the supervised units. The *second probe* estimates it again, with "
        "networks that learn from all validation rows. *Impurity* is what the other units tell of "
        "a concept beyond the other true concepts. *Task accuracy* is that of a new network on "
        "the logits of all units."
    )
    subjects = [_lenet(context, findings), _m3(context, findings)]
    tables, sweeps = zip(*(_treat(context, findings, subject) for subject in subjects), strict=True)
    _judge(findings, *tables)
    _draw(findings, dict(zip(("LeNet", "M3"), sweeps, strict=True)))


def _lenet(context: Context, findings: Findings) -> _Subject:
    task = load_task(context, "morpho-mnist")
    trained = task.train(context)
    starts = [{"seed": seed, "weights": one.weights} for seed, one in enumerate(trained)]
    schedule = Schedule(
        epochs=context.size(8, quick=4), batch_size=256, learning_rate=2e-3, anneal=True
    )
    findings.note(
        "**LeNet** is the tree paper's sequential encoder on Morpho-MNIST, after "
        f"{schedule.epochs} more epochs with or without a penalty."
    )

    def train(remedy: Remedy | None, n_seeds: int) -> list[_Units]:
        cases = starts[:n_seeds]
        return context.map(_fine_tune, cases, data=task.dataset, schedule=schedule, remedy=remedy)

    strengths = {MUTUAL_INFORMATION: (0.5, 2.0), LEAKAGE: (0.5, 1.0, 2.0)}
    return _Subject("LeNet", [task.dataset] * len(starts), train, strengths)


def _fine_tune(
    data: Dataset, weights: dict[str, Array], schedule: Schedule, remedy: Remedy | None, seed: int
) -> Json:
    n_units = len(data.names)
    encoder = LeNet(n_units)
    encoder.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    rows = Examples.from_split(data.train, data.names)
    penalty = parts.penalty_for(remedy, rows, n_units, seed)
    train_encoder(encoder, rows, None, replace(schedule, seed=seed), penalty=penalty)
    return {name: parts.logits(encoder, data.splits[name].inputs) for name in HELD_OUT}


def _m3(context: Context, findings: Findings) -> _Subject:
    findings.note(
        "**M3** is appendix D's joint model with x+, y+ and a spare unit, trained from the start "
        "with each penalty."
    )

    def train(remedy: Remedy | None, n_seeds: int) -> list[_Units]:
        return each(signs.train(context, "M3", range(n_seeds), remedy=remedy), "units")

    datasets = [toys.signs(seed).with_concepts(signs.CONCEPTS[:2]) for seed in context.seeds()]
    return _Subject("M3", datasets, train, dict.fromkeys(_TARGETS, (0.1, 1.0)))


def _treat(context: Context, findings: Findings, subject: _Subject) -> tuple[Table, Table]:
    """The test rows' measurements for each remedy, and the validation rows' for each strength."""
    sweep = findings.table(f"{subject.title}: the trade-off, on the first seed's validation rows")
    table = findings.table(f"{subject.title}: before and after, on test rows")
    n_seeds = len(subject.datasets)
    shared = {"names": subject.datasets[0].names, "impurity_rows": context.size(2000, quick=300)}

    def validate(row: str, remedy: Remedy | None) -> Json:
        units = subject.train(remedy, 1)[0]["validation"][:_VALIDATION_ROWS]
        split = subject.datasets[0].validation.take(slice(_VALIDATION_ROWS))
        found = context.map(examine, [{"units": units, "split": split}], **shared)
        _tabulate(sweep, row, found)
        return found[0]

    before, chosen = validate(_NONE, None), {}
    for kind, target in _TARGETS.items():
        strengths = context.size(subject.strengths[kind], quick=subject.strengths[kind][-1:])
        found = {s: validate(f"{kind}, strength {s:g}", (kind, s)) for s in strengths}
        chosen[kind] = choose_strength(found, before, target)

    plain = subject.train(None, n_seeds)
    models = {_NONE: plain, _HARD: list(map(_thresholded, plain, subject.datasets))}
    models |= {kind: subject.train((kind, strength), n_seeds) for kind, strength in chosen.items()}
    for row, units in models.items():
        pairs = list(zip(units, subject.datasets, strict=True))
        cases = [{"units": logits["test"], "split": data.test} for logits, data in pairs]
        _tabulate(table, row, context.map(examine, cases, **shared))
        cases = [{"units": logits, "data": data} for logits, data in pairs]
        _tabulate(table, row, context.map(train_readers, cases, epochs=context.size(15, quick=2)))
        if row in chosen:
            table.measure(row, "strength", chosen[row], digits=1)
    return table, sweep


def choose_strength(found: dict[float, Json], before: Json, target: str) -> float:
    """The lowest `target` within the allowed loss of concept accuracy, or else the mildest."""
    floor = before["concept accuracy"] - _ALLOWED_LOSS
    allowed = [strength for strength, trial in found.items() if trial["concept accuracy"] >= floor]
    return min(allowed, key=lambda strength: found[strength][target], default=min(found))


def _thresholded(units: _Units, data: Dataset) -> _Units:
    """Sure logits in place of the concepts' own. Spare units stay as they are."""
    n_columns = len(data.names)
    sure = {name: logits.astype(float) for name, logits in units.items()}
    for logits in sure.values():
        logits[:, :n_columns] = 40.0 * binarize(logits[:, :n_columns], "logit", data.schema) - 20
    return sure


def _tabulate(table: Table, row: str, found: list[Json]) -> None:
    for key in found[0]:
        table.measure(row, key, each(found, key), unit="%" if "accuracy" in key else "bits")


def _judge(findings: Findings, lenet: Table, m3: Table) -> None:
    def change(cells: Table, remedy: str, key: str) -> str:
        return f"{key} from {cells[_NONE, key]} to {cells[remedy, key]}"

    def halves(cells: Table, remedy: str, key: str) -> bool:
        return cells[remedy, key].mean <= cells[_NONE, key].mean / 2

    findings.claim(
        "Hard concepts leak less than soft ones, but still leak (LeNet).",
        halves(lenet, _HARD, "leakage") and lenet[_HARD, "lower bound"].mean > 0,
        f"{change(lenet, _HARD, 'leakage')}, of which {lenet[_HARD, 'lower bound']} are certain",
    )
    for title, cells in (("M3", m3), ("LeNet", lenet)):
        findings.claim(
            f"Minimising mutual information halves the impurity ({title}).",
            halves(cells, MUTUAL_INFORMATION, "impurity"),
            "; ".join(change(cells, MUTUAL_INFORMATION, key) for key in ("impurity", "leakage")),
        )
    probes = ("leakage", "second probe")
    for title, cells in (("LeNet", lenet), ("M3", m3)):
        cost = cells[_NONE, "concept accuracy"].mean - cells[LEAKAGE, "concept accuracy"].mean
        findings.claim(
            "Ours: the leakage penalty halves leakage for at most a point of concept accuracy "
            f"({title}).",
            all(halves(cells, LEAKAGE, key) for key in probes) and cost <= 100 * _ALLOWED_LOSS,
            "; ".join(change(cells, LEAKAGE, key) for key in (*probes, "concept accuracy")),
        )


def _draw(findings: Findings, sweeps: dict[str, Table]) -> None:
    caption = "What each strength costs and removes, on the first seed's validation rows."
    with figure(findings, "remedies.png", caption, columns=len(sweeps)) as grid:
        for axes, (title, sweep) in zip(grid, sweeps.items(), strict=True):
            points = {
                row: (sweep[row, "concept accuracy"].mean, sweep[row, "leakage"].mean)
                for row, _ in sweep
            }
            for kind, colour in ((MUTUAL_INFORMATION, BLUE), (LEAKAGE, RED)):
                by_strength = {
                    row.split()[-1]: at for row, at in points.items() if row.startswith(kind)
                }
                line = np.array([points[_NONE], *by_strength.values()])
                axes.plot(*line.T, "o-", color=colour, label=kind)
                for strength, at in by_strength.items():
                    axes.annotate(strength, at, (-5, 5), textcoords="offset points", ha="right")
            axes.plot(*points[_NONE], "s", color=GREY, markersize=7, label=_NONE)
            axes.set(title=title, xlabel="concept accuracy (%)", ylabel="leakage (bits)")
            axes.update_datalim([(points[_NONE][0], 0)])
            axes.margins(0.12)
        grid[0].legend(loc="lower left")
