"""Appendix D, Tables 1 to 3 and Figure 10: joint training mixes independent concepts."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from conceptleak import audit
from conceptleak.data.types import Floats, Json
from conceptleak.datasets import Dataset, Split, toys
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.figures import COLOURS, GREY, curve, figure
from conceptleak.experiments.findings import Cell, Findings
from conceptleak.experiments.pitfalls import parts, signs
from conceptleak.experiments.pitfalls.signs import CONCEPTS, MODELS, PAPER_WEIGHT
from conceptleak.nn import Schedule

# Tables 1 to 3: a row for each concept, and a column for each unit.
_PAPER_PURITY = {
    "M1": ((0.9999, 0.65, 0.63), (0.65, 0.9995, 0.67), (0.64, 0.66, 0.9995)),
    "M2": ((0.97, 0.64), (0.66, 0.98), (0.75, 0.74)),
    "M3": ((0.99998, 0.59, 0.5), (0.60, 0.99973, 0.5), (0.68, 0.693, 0.4)),
}
_WEIGHTS = (0.001, 0.01, 0.1, 1.0, 10.0)
_IMPURE = 0.6
_TRUTH = "true x+ and y+"

_Runs: TypeAlias = dict[str, list[Json]]


def run(context: Context, findings: Findings) -> None:
    weights = context.size(_WEIGHTS, quick=(PAPER_WEIGHT, 10.0))
    seeds = context.seeds(5)
    sweep: dict[float, _Runs] = {}
    for weight in weights:
        used_seeds = seeds if weight == PAPER_WEIGHT else context.seeds(3)
        sweep[weight] = {model: signs.train(context, model, used_seeds, weight) for model in MODELS}
    cases = [{"data": toys.signs(s), "schedule": signs.schedule_for(context, s)} for s in seeds]
    references = context.map(_train_references, cases)
    findings.note(
        "M1 has all three concepts, M2 lacks z+, and M3 lacks it but has a spare unit. Features "
        "are standardised, the head reads probabilities, and λ weighs the concept loss summed "
        "over concepts; the paper states none of these. Its 350 epochs run in batches of 250 at "
        "a learning rate of 0.004, where it has 0.001. Each seed draws its own rows. "
        "Leakage is that of the supervised units."
    )
    _judge_task(findings, sweep[PAPER_WEIGHT], references)
    _judge_purity(findings, sweep[PAPER_WEIGHT])
    _judge_importance(findings, sweep[PAPER_WEIGHT], [toys.signs(seed).test for seed in seeds])
    _draw_sweep(findings, sweep)


def _train_references(data: Dataset, schedule: Schedule) -> Json:
    known, fresh = (split.concepts[:, :2].astype(np.float32) for split in (data.train, data.test))
    from_truth = parts.fit_classifier(known, data.train.labels, (4,), schedule)
    direct = parts.fit_classifier(
        data.train.inputs, data.train.labels, (8, 6, 4), schedule, scale=True
    )
    return {
        _TRUTH: signs.assess(from_truth(fresh), data.test),
        "features": signs.assess(direct(data.test.inputs), data.test),
    }


def _strength(auc: Floats) -> Floats:
    """A unit that falls as a concept rises holds it just as much."""
    return np.asarray(0.5 + np.abs(auc - 0.5))


def _foreign(purity: Floats, n_units: int) -> Floats:
    """For each seed, how strongly the first units hold each concept that is not theirs."""
    return _strength(purity[:, :, :n_units][:, ~np.eye(len(CONCEPTS), n_units, dtype=bool)])


def _judge_task(findings: Findings, runs: _Runs, references: list[Json]) -> None:
    table = findings.table(f"At λ = {PAPER_WEIGHT}")
    paper = {"M2": (0.999, None), _TRUTH: (0.875, 75), "features": (0.99, None)}
    for row, by_seed in (runs | {key: each(references, key) for key in references[0]}).items():
        paper_auc, paper_accuracy = paper.get(row, (None, None))
        table.measure(row, "task AUC", each(by_seed, "task AUC"), paper=paper_auc)
        table.measure(row, "accuracy", each(by_seed, "accuracy"), paper=paper_accuracy, unit="%")
    for model, by_seed in runs.items():
        bits = [audit(data, n_jobs=1).leakage.bits for data in each(by_seed, "supervised")]
        table.measure(model, "leakage", bits, unit="bits")
    m2, truth = table.column("task AUC", ("M2", _TRUTH))
    findings.claim(
        "M2's task AUC is above 0.98, though its true concepts allow only 0.875.",
        m2.mean > 0.98 > truth.mean,
        f"{m2} against {truth}",
    )


def _judge_purity(findings: Findings, runs: _Runs) -> None:
    purity = {model: np.array(each(by_seed, "purity")) for model, by_seed in runs.items()}
    for number, (model, auc) in enumerate(purity.items(), start=1):
        table = findings.table(f"Table {number}: AUC of {model}'s units for each concept")
        for concept, unit in np.ndindex(auc.shape[1:]):
            paper = _PAPER_PURITY[model][concept][unit]
            table.measure(CONCEPTS[concept], f"unit {unit + 1}", auc[:, concept, unit], paper=paper)
    foreign = _foreign(purity["M1"], len(CONCEPTS)).mean(axis=0)
    findings.claim(
        f"Even with every concept, each unit predicts the others (AUC above {_IMPURE}).",
        foreign.min() > _IMPURE,
        f"M1: {foreign.min():.2f} to {foreign.max():.2f}, whichever way a unit leans",
    )
    for text, model in (
        ("Without a unit of its own, z+ gets into a supervised one", "M2"),
        ("A spare unit does not keep z+ out of the supervised ones", "M3"),
    ):
        most = _strength(purity[model][:, 2, :2]).max(axis=1)
        findings.claim(
            f"{text} (AUC above {_IMPURE}).",
            most.mean() > _IMPURE,
            f"{model}, the stronger unit in each run: {_listed(most)}",
        )
    spare = purity["M3"][:, 2, 2]
    findings.claim(
        "The spare unit does not align with z+ in every run (AUC above 0.9).",
        spare.min() <= 0.9,
        f"M3: {_listed(spare)}; near 0, it is z+ reversed",
    )


def _judge_importance(findings: Findings, runs: _Runs, tests: list[Split]) -> None:
    table = findings.table("Importance: the predictions that change when a unit is shuffled")
    shares = {
        "the true rule": [
            signs.importance(lambda truth: truth.mean(axis=1), test.concepts.astype(float))
            for test in tests
        ],
        **{model: each(by_seed, "importance") for model, by_seed in runs.items()},
    }
    for row, by_seed in shares.items():
        for unit, values in enumerate(np.transpose(by_seed), start=1):
            table.measure(row, f"unit {unit}", values, unit="%")
    truth = np.array(shares["the true rule"])[:, :2]
    m1, m2 = (np.abs(np.array(shares[m])[:, :2] - truth).max(axis=1).mean() for m in ("M1", "M2"))
    findings.claim(
        "With a concept missing, the head misstates the others' importance (by 5 points or more).",
        m2 >= 0.05,
        f"the larger error of x+ and y+ is {100 * m2:.1f} points in M2, and {100 * m1:.1f} in M1; "
        f"the truth is {table['the true rule', 'unit 1']}",
    )


def _draw_sweep(findings: Findings, sweep: dict[float, _Runs]) -> None:
    table = findings.table("Figure 10: AUC against λ")
    titles = ["task", *(f"unit {j + 1} for {name}" for j, name in enumerate(CONCEPTS))]
    curves: dict[tuple[int, str], list[Cell]] = {}
    for model, (n_concepts, _) in MODELS.items():
        for weight, runs in sweep.items():
            row, purity = f"{model}, λ = {weight:g}", np.array(each(runs[model], "purity"))
            aligned = purity.diagonal(axis1=1, axis2=2).T
            for panel, values in enumerate([each(runs[model], "task AUC"), *aligned]):
                cell = table.measure(row, titles[panel], values)
                curves.setdefault((panel, model), []).append(cell)
            foreign = _foreign(purity, n_concepts).mean(axis=1)
            table.measure(row, "a supervised unit for another concept", foreign)
    task = curves[0, "M2"]
    small = min((c for w, c in zip(sweep, task, strict=True) if w <= 0.1), key=lambda c: c.mean)
    findings.claim(
        "M2's task AUC is above 0.98 for every λ up to 0.1, and falls for a large one.",
        small.mean > 0.98 and task[-1].mean < small.mean - 0.01,
        f"at least {small}, then {task[-1]} at λ = {max(sweep):g}",
    )
    caption = "Figure 10. The task, and each unit for its own concept, against λ."
    with figure(findings, "entanglement.png", caption, columns=4, panel=(2.3, 2.5)) as grid:
        for (panel, model), cells in curves.items():
            curve(grid[panel], list(sweep), cells, model, COLOURS[list(MODELS).index(model)])
        for axes, title in zip(grid, titles, strict=True):
            axes.set(title=title, xscale="log", xlabel="λ")
        for axes in grid[1:]:
            axes.axhline(0.5, color=GREY, linewidth=0.6)
            axes.set(ylim=(0, 1.05))
        grid[0].set(ylabel="AUC")
        grid[0].legend()


def _listed(values: Floats) -> str:
    return ", ".join(f"{value:.2f}" for value in values)
