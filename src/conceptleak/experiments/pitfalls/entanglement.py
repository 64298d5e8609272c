"""Appendix D, Tables 1 to 3 and Figure 10: joint training mixes independent concepts."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from conceptleak import audit
from conceptleak.data.types import Floats, Json
from conceptleak.datasets import Dataset, Split, toys
from conceptleak.experiments.context import Context
from conceptleak.experiments.figures import COLOURS, GREY, curve, figure
from conceptleak.experiments.findings import Cell, Findings
from conceptleak.experiments.pitfalls import parts, signs
from conceptleak.experiments.pitfalls.parts import each
from conceptleak.experiments.pitfalls.signs import CONCEPTS, MODELS, PAPER_WEIGHT
from conceptleak.experiments.steps import trains_only
from conceptleak.nn import Schedule
from conceptleak.stats import metrics

# Tables 1 to 3: a row for each concept, and a column for each unit.
_PAPER_PURITY = {
    "M1": ((0.9999, 0.65, 0.63), (0.65, 0.9995, 0.67), (0.64, 0.66, 0.9995)),
    "M2": ((0.97, 0.64), (0.66, 0.98), (0.75, 0.74)),
    "M3": ((0.99998, 0.59, 0.5), (0.60, 0.99973, 0.5), (0.68, 0.693, 0.4)),
}
_WEIGHTS = (0.001, 0.01, 0.1, 1.0, 10.0)
_IMPURE = 0.6
_SUMMARY = f"At λ = {PAPER_WEIGHT}"
_SWEEP = "Figure 10: AUC against λ"

_Runs: TypeAlias = dict[str, list[Json]]


def run(context: Context) -> Findings:
    weights = context.size(_WEIGHTS, quick=(PAPER_WEIGHT, 10.0))
    seeds = context.seeds(5)
    tests = [toys.signs(seed).test for seed in seeds]
    sweep: dict[float, _Runs] = {}
    for weight in weights:
        used_seeds = seeds if weight == PAPER_WEIGHT else context.seeds(3)
        sweep[weight] = {
            model: each(signs.train(context, model, used_seeds, weight), "test") for model in MODELS
        }
    findings = Findings()
    findings.note(
        "M1 has all three concepts, M2 lacks z+, and M3 lacks it but has a spare unit. Features "
        "are standardised, the head reads probabilities, and λ weighs the concept loss summed "
        "over concepts; the paper states none of these. Its 350 epochs run in batches of 250 at "
        "a learning rate of 0.004, where it has 0.001. Each seed draws its own rows. "
        "Leakage is that of the supervised units."
    )
    _judge_task(findings, context, sweep[PAPER_WEIGHT], tests)
    _judge_purity(findings, sweep[PAPER_WEIGHT], tests)
    _judge_importance(findings, sweep[PAPER_WEIGHT], tests)
    _draw_sweep(findings, context, sweep, tests)
    return findings


@trains_only
def _train_references(data: Dataset, schedule: Schedule) -> Json:
    known, fresh = (split.concepts[:, :2].astype(np.float32) for split in (data.train, data.test))
    from_truth = parts.fit_classifier(known, data.train.labels, (4,), schedule)
    direct = parts.fit_classifier(
        data.train.inputs, data.train.labels, (8, 6, 4), schedule, scale=True
    )
    return {"true x+ and y+": from_truth(fresh), "features": direct(data.test.inputs)}


def _task_auc(probabilities: list[Floats], tests: list[Split]) -> list[float | None]:
    return [
        metrics.auc(predicted, t.labels) for t, predicted in zip(tests, probabilities, strict=False)
    ]


def _purity(runs: list[Json], tests: list[Split]) -> Floats:
    """AUCs, (seeds, concepts, units)."""
    return np.array(
        [
            [[metrics.auc(unit, truth) for unit in units.T] for truth in test.concepts.T]
            for units, test in zip(each(runs, "units"), tests, strict=False)
        ]
    )


def _strength(auc: Floats) -> Floats:
    """A unit that falls as a concept rises holds it just as much."""
    return np.asarray(0.5 + np.abs(auc - 0.5))


def _foreign(purity: Floats, n_units: int) -> Floats:
    """For each seed, how strongly the first units hold each concept that is not theirs."""
    return _strength(purity[:, :, :n_units][:, ~np.eye(len(CONCEPTS), n_units, dtype=bool)])


def _judge_task(findings: Findings, context: Context, runs: _Runs, tests: list[Split]) -> None:
    cases = [
        {"data": toys.signs(seed), "schedule": signs.schedule_for(context, seed)}
        for seed in range(len(tests))
    ]
    references = context.map(_train_references, cases)
    predictions = {model: each(by_seed, "probabilities") for model, by_seed in runs.items()}
    predictions |= {source: each(references, source) for source in references[0]}
    paper = {"M2": (0.999, None), "true x+ and y+": (0.875, 75), "features": (0.99, None)}
    auc = {}
    for row, by_seed in predictions.items():
        paper_auc, paper_accuracy = paper.get(row, (None, None))
        auc[row] = findings.measure(
            _SUMMARY, row, "task AUC", _task_auc(by_seed, tests), paper=paper_auc
        )
        accuracy = [parts.accuracy(p, test.labels) for p, test in zip(by_seed, tests, strict=True)]
        findings.measure(_SUMMARY, row, "accuracy", accuracy, paper=paper_accuracy, unit="%")
    for model, by_seed in runs.items():
        names = CONCEPTS[: MODELS[model].n_concepts]
        bits = [
            audit(parts.as_data(units[:, : len(names)], test, names), n_jobs=1).leakage.bits
            for units, test in zip(each(by_seed, "units"), tests, strict=True)
        ]
        findings.measure(_SUMMARY, model, "leakage", bits, unit="bits")
    findings.claim(
        "M2's task AUC is above 0.98, though its true concepts allow only 0.875.",
        auc["M2"].mean > 0.98 > auc["true x+ and y+"].mean,
        f"{auc['M2']} against {auc['true x+ and y+']}",
    )


def _judge_purity(findings: Findings, runs: _Runs, tests: list[Split]) -> None:
    purity = {model: _purity(by_seed, tests) for model, by_seed in runs.items()}
    for number, (model, auc) in enumerate(purity.items(), start=1):
        for concept, unit in np.ndindex(auc.shape[1:]):
            findings.measure(
                f"Table {number}: AUC of {model}'s units for each concept",
                CONCEPTS[concept],
                f"unit {unit + 1}",
                auc[:, concept, unit],
                paper=_PAPER_PURITY[model][concept][unit],
            )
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
    table = "Importance: the predictions that change when a unit is shuffled"
    shares = {
        "the true rule": [
            signs.importance(lambda truth: truth.mean(axis=1), test.concepts.astype(float))
            for test in tests
        ],
        **{model: each(by_seed, "importance") for model, by_seed in runs.items()},
    }
    cells = {
        (row, unit): findings.measure(table, row, f"unit {unit + 1}", values, unit="%")
        for row, by_seed in shares.items()
        for unit, values in enumerate(np.transpose(by_seed))
    }
    gaps = {
        model: np.abs(np.array(shares[model])[:, :2] - np.array(shares["the true rule"])[:, :2])
        for model in runs
    }
    findings.claim(
        "With a concept missing, the head misstates the others' importance (by 5 points or more).",
        gaps["M2"].max(axis=1).mean() >= 0.05,
        f"the larger error of x+ and y+ is {100 * gaps['M2'].max(axis=1).mean():.1f} points in M2, "
        f"and {100 * gaps['M1'].max(axis=1).mean():.1f} in M1; the truth is "
        f"{cells['the true rule', 0]}",
    )


def _draw_sweep(
    findings: Findings, context: Context, sweep: dict[float, _Runs], tests: list[Split]
) -> None:
    titles = ["task", *(f"unit {j + 1} for {name}" for j, name in enumerate(CONCEPTS))]
    curves: dict[tuple[int, str], list[Cell]] = {}
    for model in MODELS:
        for weight, runs in sweep.items():
            by_seed = runs[model]
            aligned = _purity(by_seed, tests).diagonal(axis1=1, axis2=2).T
            for panel, values in enumerate(
                [_task_auc(each(by_seed, "probabilities"), tests), *aligned]
            ):
                row = f"{model}, λ = {weight:g}"
                cell = findings.measure(_SWEEP, row, titles[panel], values)
                curves.setdefault((panel, model), []).append(cell)
            foreign = _foreign(_purity(by_seed, tests), MODELS[model].n_concepts).mean(axis=1)
            findings.measure(_SWEEP, row, "a supervised unit for another concept", foreign)
    task = curves[0, "M2"]
    small = min((c for w, c in zip(sweep, task, strict=True) if w <= 0.1), key=lambda c: c.mean)
    findings.claim(
        "M2's task AUC is above 0.98 for every λ up to 0.1, and falls for a large one.",
        small.mean > 0.98 and task[-1].mean < small.mean - 0.01,
        f"at least {small}, then {task[-1]} at λ = {max(sweep):g}",
    )
    caption = "Figure 10. The task, and each unit for its own concept, against λ."
    path = context.out / "entanglement.png"
    with figure(findings, path, caption, columns=4, panel=(2.3, 2.5)) as grid:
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
