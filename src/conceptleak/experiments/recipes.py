"""Every recipe that `conceptleak train` offers, on the same tasks and under the same audit."""

from __future__ import annotations

from dataclasses import replace

from conceptleak import audit
from conceptleak.data.types import Json
from conceptleak.experiments.context import Context
from conceptleak.experiments.findings import Findings
from conceptleak.experiments.networks import Scores, train_networks
from conceptleak.experiments.tree_paper.models import cell, claim_rise
from conceptleak.experiments.tree_paper.tasks import Task, load_task

_DATASETS = ("morpho-mnist", "cub", "physionet-2012")
_PENALISED = "joint + penalty"
_RECIPES: dict[str, Json] = {
    **{mode: {"mode": mode} for mode in ("hard", "independent", "sequential", "joint")},
    _PENALISED: {"mode": "joint", "remedy": "leakage", "exact_truth": True},
    **{name: {"family": name} for name in ("autoregressive", "stochastic", "embedding", "minimal")},
}
_TASK, _CORRECTED, _BITS = "Task", "Corrected", "Leakage"


def run(context: Context) -> Findings:
    findings = Findings()
    # All are loaded first, so that a missing file is reported before any training.
    for task in [load_task(context, name) for name in context.datasets or _DATASETS]:
        task = replace(task, joint_settings={}, is_papers=True)
        findings.note(task.note)
        for row, settings in _RECIPES.items():
            _measure(context, findings, task, row, _train(context, findings, task, settings))
        _judge(findings, task.title)
    findings.note(
        "All figures are on the test rows. *Task* and *Concepts* are accuracies, and *Corrected* "
        "is the task's once every concept is set to its truth, in the model's own way. *Reliance* "
        "is that of the model's own predictions, in points. *Leakage* covers all that a model "
        "exports, embeddings included. A claim is confirmed only if it holds for every seed."
    )
    return findings


def _train(context: Context, findings: Findings, task: Task, recipe: Json) -> list[Json]:
    settings = task.settings | recipe
    if "remedy" not in settings:
        return train_networks(context, task.dataset, **settings)
    (first,) = train_networks(replace(context, n_seeds=1), task.dataset, **settings)
    strength = first["settings"]["strength"]
    findings.note(
        f"The leakage penalty's strength there is {strength:g}, as `train` chose it on the first "
        "seed's validation rows."
    )
    return train_networks(context, task.dataset, **settings, strength=strength)


def _measure(context: Context, findings: Findings, task: Task, row: str, runs: list[Json]) -> None:
    cases = [{"scores": Scores.of(task.dataset, run), **run["test"]} for run in runs]
    audits = context.map(_audit, cases)
    metrics = [run["metrics"]["test"] for run in runs]

    def add(column: str, values: list[float | None], unit: str, digits: int | None = None) -> None:
        findings.measure(task.title, row, column, values, unit=unit, digits=digits)

    add(_TASK, [found["task_accuracy"] for found in metrics], "%")
    add("Concepts", [found["concept_accuracy"] for found in metrics], "%")
    add(_CORRECTED, [found["corrected_accuracy"] for found in metrics], "%")
    add("Reliance", [found["accuracy"]["reliance"] for found in audits], "%")
    if len(task.dataset.classes) == 2:  # On a rare outcome, accuracy hides both.
        add("AUC", [found["auc"]["overall"] for found in audits], "%")
        add("Reliance in AUC", [found["auc"]["reliance"] for found in audits], "%")
    add(_BITS, [found["bits"] for found in audits], "bits")
    add("Named share", [found["named_share"] for found in audits], "", 2)


def _audit(scores: Scores, predictions: object, extra: Json) -> Json:
    result = audit(scores["test"], predictions=predictions, extra=extra or None, n_jobs=1).to_dict()
    share = (result["meaning"] or {}).get("named_share") or {}
    found = {"bits": result["leakage"]["bits"], "named_share": share.get("estimate")}
    return found | dict(result["head"]["metrics"])


def _judge(findings: Findings, table: str) -> None:
    for text, *rows in (
        ("the penalty lowers the joint model's leakage.", _PENALISED, "joint"),
        ("the minimal model leaks less than the joint one.", "minimal", "joint"),
        ("the embedding model leaks more than the sequential one.", "sequential", "embedding"),
    ):
        claim_rise(findings, f"{table}: {text}", *(cell(findings, table, r, _BITS) for r in rows))
