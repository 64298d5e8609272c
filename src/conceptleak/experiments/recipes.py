"""Every recipe that `conceptleak train` offers, on the same tasks and under the same audit."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from conceptleak import ConceptData, audit
from conceptleak.data.types import Json
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.findings import Findings, Table
from conceptleak.experiments.networks import Run
from conceptleak.experiments.tree_paper.tasks import Task, load_task

_DATASETS = ("morpho-mnist", "cub", "physionet-2012")
_PENALISED = "joint + penalty"
_RECIPES: dict[str, Json] = {
    **{mode: {"mode": mode} for mode in ("hard", "independent", "sequential", "joint")},
    _PENALISED: {"mode": "joint", "remedy": "leakage", "exact_truth": True},
    **{name: {"family": name} for name in ("autoregressive", "stochastic", "embedding", "minimal")},
}
_CLAIMS = (
    ("the penalty lowers the joint model's leakage.", _PENALISED, "joint"),
    ("the minimal model leaks less than the joint one.", "minimal", "joint"),
    ("the embedding model leaks more than the sequential one.", "sequential", "embedding"),
)


def run(context: Context, findings: Findings) -> None:
    # All are loaded first, so that a missing file is reported before any training.
    for task in [load_task(context, name) for name in context.datasets or _DATASETS]:
        findings.note(replace(task, joint_settings={}, is_papers=True).note)
        table = findings.table(task.title)
        for row, settings in _RECIPES.items():
            _measure(context, table, row, _train(context, findings, task, settings))
        for text, *rows in _CLAIMS:
            findings.claim_rise(f"{task.title}: {text}", table.column("Leakage", rows))
    findings.note(
        "All figures are on the test rows. *Task* and *Concepts* are accuracies, and *Corrected* "
        "is the task's once every concept is set to its truth, in the model's own way. *Reliance* "
        "is that of the model's own predictions, in points. *Leakage* covers all that a model "
        "exports, embeddings included. A claim is confirmed only if it holds for every seed."
    )


def _train(context: Context, findings: Findings, task: Task, recipe: Json) -> list[Run]:
    if "remedy" not in recipe:
        return task.train(context, **recipe)
    (first,) = task.train(replace(context, n_seeds=1), **recipe)
    strength = first.report["settings"]["strength"]
    findings.note(
        f"The leakage penalty's strength there is {strength:g}, as `train` chose it on the first "
        "seed's validation rows."
    )
    return task.train(context, **recipe, strength=strength)


def _measure(context: Context, table: Table, row: str, runs: list[Run]) -> None:
    audits = context.map(_audit, [{"test": run["test"], **run.test_outputs} for run in runs])
    metrics = [run.report["metrics"]["test"] for run in runs]
    add = partial(table.measure, row, unit="%")
    add("Task", each(metrics, "task_accuracy"))
    add("Concepts", each(metrics, "concept_accuracy"))
    add("Corrected", each(metrics, "corrected_accuracy"))
    add("Reliance", each(audits, "head", "metrics", "accuracy", "reliance"))
    if len(audits[0]["classes"]) == 2:  # On a rare outcome, accuracy hides both.
        add("AUC", each(audits, "head", "metrics", "auc", "overall"))
        add("Reliance in AUC", each(audits, "head", "metrics", "auc", "reliance"))
    add("Leakage", each(audits, "leakage", "bits"), unit="bits")
    shares = (meaning and meaning["named_share"] for meaning in each(audits, "meaning"))
    add("Named share", [share and share["estimate"] for share in shares], unit="", digits=2)


def _audit(test: ConceptData, **outputs: Any) -> Json:
    return audit(test, n_jobs=1, **outputs).to_dict()
