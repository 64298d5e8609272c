"""Tables 1 and 2: every way to train a CBM, with tree and Entropy-Net heads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from conceptleak import MixedTreeClassifier, nn
from conceptleak.data.types import Json
from conceptleak.experiments.context import Context
from conceptleak.experiments.findings import Cell, Findings
from conceptleak.experiments.networks import Scores
from conceptleak.experiments.steps import trains_only
from conceptleak.experiments.tree_paper import models, rules
from conceptleak.experiments.tree_paper.models import LEAKAGE, TREE_GAIN, claim_rise
from conceptleak.experiments.tree_paper.tasks import Task, load_task
from conceptleak.nn.metrics import concept_accuracy, explanation_metrics

_DATASETS = ("morpho-mnist", "cub", "physionet-2012")
_WEIGHTS = (100.0, 1.0, 0.1)
_TREES = ("Hard, tree", "MCBM-Seq", "Sequential, tree")
_TASK, _BALANCED, _CONCEPT, _OUTPUT = "Task", "Balanced", "Concept", "Leakage in the output"

# The paper's task and concept accuracy on each of its data sets.
_PAPERS_DATASETS = ("morpho-mnist", "cub", "mimic-iv")
_TABLE_2 = {
    "Hard, tree": ((47.20, 89.94), (46.51, 94.82), (81.65, 98.67)),
    "Independent, tree": ((47.20, 89.94), (46.51, 94.82), (81.65, 98.67)),
    "MCBM-Seq": ((49.62, 89.94), (47.39, 94.82), (82.05, 98.67)),
    "Sequential, tree": ((48.42, 89.94), (55.59, 94.82), (83.05, 98.67)),
    "MCBM-Joint, λ = 0.1": ((83.16, 83.38), (56.55, 94.21), (82.55, 97.15)),
    "MCBM-Joint, λ = 1": ((67.32, 87.92), (56.42, 94.76), (82.05, 97.72)),
    "MCBM-Joint, λ = 100": ((50.72, 90.58), (56.29, 94.99), (81.85, 97.82)),
    "Hard, Entropy-Net": ((46.31, 89.94), (56.07, 94.82), (82.65, 98.67)),
    "Independent, Entropy-Net": ((45.10, 89.94), (53.74, 94.82), (82.55, 98.67)),
    "Sequential, Entropy-Net": ((52.26, 89.94), (65.23, 94.82), (83.34, 98.67)),
    "Joint, λ = 0.1, Entropy-Net": ((98.17, 83.38), (72.26, 94.21), (83.74, 97.15)),
    "Joint, λ = 1, Entropy-Net": ((95.02, 87.92), (69.37, 94.76), (83.44, 97.72)),
    "Joint, λ = 100, Entropy-Net": ((56.07, 90.58), (64.12, 94.99), (82.85, 97.82)),
    "Black box": ((99.99, None), (84.35, None), (92.74, None)),
}
# Its explanation accuracy and fidelity. For the Entropy-Net they are means over the classes.
_BY_ROW = {"explanation_accuracy": "Explanation accuracy", "fidelity": "Fidelity"}
_BY_CLASS = {"explanation_f1": "F1 by class", "class_fidelity": "Fidelity by class"}
_TABLE_1 = {
    "Sequential, Entropy-Net": (_BY_CLASS, (25.01, 77.81), (42.37, 46.87), (68.94, 56.11)),
    "Sequential, tree": (_BY_ROW, (48.42, 100), (55.59, 100), (83.05, 100)),
    "MCBM-Seq": (_BY_ROW, (49.62, 100), (47.39, 100), (82.05, 100)),
}
_HEADS_NOTE = (
    "λ weighs the concept loss summed over concepts. On the digits, a joint encoder learns from "
    "scratch together with its Entropy-Net, or for MCBM-Joint with the authors' MLP and under "
    "their CHAID. Elsewhere it starts from the sequential one and learns with a linear head, as "
    "the paper's text has it. Other heads are fitted on fixed scores. The "
    "independent, sequential and joint trees are CART. Explanation accuracy and fidelity count a "
    "row when only the right class's formula fires; the two columns by class are Barbiero et "
    "al.'s, which the paper uses for the Entropy-Net. Leakage in the output is the audit of a "
    "tree's class probabilities in place of the scores: the part of the leak that gets through."
)


@dataclass(frozen=True)
class _Tables:
    """One task's two tables."""

    findings: Findings
    task: Task

    @property
    def accuracy_table(self) -> str:
        return f"Table 2, {self.task.title}"

    @property
    def explanation_table(self) -> str:
        return f"Table 1, {self.task.title}"

    def add(self, row: str, metrics: Sequence[Json], encoders: Sequence[Scores] = ()) -> None:
        """A row of Table 2, and of Table 1 if the paper has it there."""
        paper_task, paper_concept = self._papers(_TABLE_2.get(row))
        columns = {_TASK: ([one["task_accuracy"] for one in metrics], paper_task)}
        if len(self.task.dataset.classes) == 2:
            columns[_BALANCED] = ([one["balanced_accuracy"] for one in metrics], None)
        if encoders:
            columns[_CONCEPT] = ([concept_accuracy(s["test"]) for s in encoders], paper_concept)
        for column, (values, paper) in columns.items():
            self.findings.measure(self.accuracy_table, row, column, values, paper=paper, unit="%")
        if row in _TABLE_1:
            papers = dict(zip(_TABLE_1[row][0], self._papers(_TABLE_1[row][1:]), strict=True))
            for key, column in (_BY_ROW | _BY_CLASS).items():
                values, table = [one[key] for one in metrics], self.explanation_table
                self.findings.measure(table, row, column, values, paper=papers.get(key), unit="%")

    def _papers(self, pairs: Sequence[Sequence[float | None]] | None) -> Sequence[float | None]:
        if pairs is None or not self.task.is_papers:
            return None, None
        return pairs[_PAPERS_DATASETS.index(self.task.dataset.name)]

    def accuracy(self, row: str, column: str = _TASK) -> Cell:
        return models.cell(self.findings, self.accuracy_table, row, column)

    def explanation(self, row: str, column: str) -> Cell:
        return models.cell(self.findings, self.explanation_table, row, column)


def run(context: Context) -> Findings:
    findings = Findings()
    # All are loaded first, so that a missing file is reported before any training.
    for task in [load_task(context, name) for name in context.datasets or _DATASETS]:
        findings.note(task.note)
        tables = _Tables(findings, task)
        sequential = task.encode(context)
        joint = {weight: task.encode(context, weight) for weight in _WEIGHTS}
        for_trees = {w: task.encode(context, w, **task.authors_joint) for w in _WEIGHTS}
        _add_mixed_trees(context, tables, sequential, for_trees)
        _add_heads(context, tables, sequential, joint)
        runs = task.train(context, black_box=True)
        tables.add("Black box", [run["black_box"]["test"] for run in runs])
        _judge(tables)
    findings.note(_HEADS_NOTE)
    findings.note(models.HOW_MEASURED)
    return findings


def _add_mixed_trees(
    context: Context, tables: _Tables, sequential: list[Scores], joint: dict[float, list[Scores]]
) -> None:
    task = tables.task
    rows = {"MCBM-Seq": sequential, **{f"MCBM-Joint, λ = {w:g}": joint[w] for w in joint}}
    for row, encoders in rows.items():
        is_authors = task.authors_joint and encoders is not sequential
        algorithm = "multiway" if is_authors else task.algorithm
        fitted = [models.fit_mixed(scores, task.leaf_size, algorithm) for scores in encoders]
        pairs = list(zip(fitted, encoders, strict=True))
        if encoders is sequential:
            tables.add("Hard, tree", [_score(model.prune(0), s) for model, s in pairs], encoders)
        tables.add(row, [_score(model, scores) for model, scores in pairs], encoders)
        audited = models.audits(context, encoders)
        models.measure_leakage(tables.findings, tables.accuracy_table, row, fitted, audited)
        if encoders is sequential:
            _add_output_leakage(context, tables, fitted, encoders)


def _add_output_leakage(
    context: Context, tables: _Tables, mixed: list[MixedTreeClassifier], encoders: list[Scores]
) -> None:
    soft = [
        nn.fit_head("tree", scores["train"], min_samples_leaf=tables.task.leaf_size, seed=seed)
        for seed, scores in enumerate(encoders)
    ]
    hard = [model.prune(0) for model in mixed]
    trees: tuple[Sequence[MixedTreeClassifier | nn.Head], ...] = (hard, mixed, soft)
    for row, heads in zip(_TREES, trees, strict=True):
        outputs = [head.predict_proba(s["test"]) for head, s in zip(heads, encoders, strict=True)]
        bits = models.output_leakage(context, encoders, outputs)
        tables.findings.measure(tables.accuracy_table, row, _OUTPUT, bits, unit="bits")


def _score(model: MixedTreeClassifier, scores: Scores) -> Json:
    """Test metrics, with those of running the tree's printed rules if it is calibrated."""
    test = scores["test"]
    if scores.is_joint:
        mixed = model.evaluate(test).mixed
        return {"task_accuracy": mixed.accuracy, "balanced_accuracy": mixed.balanced_accuracy}
    predicted = np.searchsorted(model.classes_, model.predict(test))
    codes = np.searchsorted(model.classes_, scores.labels["test"])
    inputs = rules.rule_inputs(scores)
    return explanation_metrics(rules.formulas(model), inputs, predicted, codes).to_dict()


def _add_heads(
    context: Context, tables: _Tables, sequential: list[Scores], joint: dict[float, list[Scores]]
) -> None:
    for head, name in (("tree", "tree"), ("entropy", "Entropy-Net")):
        fits: list[tuple[list[Scores], Any, dict[Any, str]]] = [
            (sequential, "true", {"hard": "Hard", "soft": "Independent"}),
            (sequential, "soft", {"soft": "Sequential"}),
        ]
        learnt_jointly = tables.task.joint_settings.get("head") == head
        if not learnt_jointly:
            fits += [(joint[w], "soft", {"soft": f"Joint, λ = {w:g}"}) for w in joint]
        for encoders, fit_on, rows in fits:
            found = context.map(
                _fit_head,
                [{"scores": scores, "seed": seed} for seed, scores in enumerate(encoders)],
                head=head,
                fit_on=fit_on,
                readings=list(rows),
                leaf_size=tables.task.leaf_size,
                epochs=context.size(None, quick=5),
            )
            for reads, row in rows.items():
                if (row, head) != ("Hard", "tree"):  # that row is the mixed tree's own hard tree
                    tables.add(f"{row}, {name}", [one[reads] for one in found], encoders)
        for weight in joint if learnt_jointly else ():
            metrics = [run["metrics"]["test"] for run in tables.task.train(context, weight)]
            tables.add(f"Joint, λ = {weight:g}, {name}", metrics, joint[weight])


@trains_only
def _fit_head(
    scores: Scores,
    seed: int,
    head: str,
    fit_on: Any,
    readings: list[Any],
    leaf_size: int,
    epochs: int | None,
) -> Json:
    fitted = nn.fit_head(
        head,
        scores["train"],
        scores["validation"],
        fit_on=fit_on,
        schedule=None if epochs is None else nn.Schedule(epochs=epochs, learning_rate=0.03),
        min_samples_leaf=leaf_size,
        seed=seed,
    )
    return {reads: fitted.reading(reads).evaluate(scores["test"]).to_dict() for reads in readings}


def _judge(tables: _Tables) -> None:
    findings, on = tables.findings, f"{tables.task.title}: "
    accuracy, explanation = tables.accuracy, tables.explanation
    net, tree, mixed = _TABLE_1

    fidelities = [explanation(row, "Fidelity") for row in (tree, mixed)]
    findings.claim(
        on + "the trees' rules have perfect fidelity.",
        all(min(cell.defined) == 100 for cell in fidelities),
        "; ".join(f"{cell.row}: {cell}" for cell in fidelities),
    )
    by_row, by_class = explanation(net, "Fidelity"), explanation(net, "Fidelity by class")
    findings.claim(
        on + "the Entropy-Net's fidelity, as a mean over classes, is under 80 %.",
        max(by_class.defined) < 80,
        f"{by_class}; by row, {by_row}",
    )
    claim_rise(
        findings,
        on + "MCBM-Seq's rules are more accurate than the Entropy-Net's formulas.",
        *(explanation(row, "Explanation accuracy") for row in (net, mixed)),
    )
    for text, *rows in (
        ("MCBM-Seq is more accurate than the hard CBM.", "Hard, tree", mixed),
        ("a soft tree is more accurate than MCBM-Seq.", mixed, tree),
        (
            "a smaller λ makes the Entropy-Net more accurate.",
            *(f"Joint, λ = {w:g}, Entropy-Net" for w in _WEIGHTS),
        ),
    ):
        claim_rise(findings, on + text, *map(accuracy, rows))
    joint = [f"MCBM-Joint, λ = {weight:g}" for weight in _WEIGHTS]
    for text, column, rows in (
        ("MCBM-Seq lets less leakage through than a soft tree.", _OUTPUT, [mixed, tree]),
        ("a smaller λ makes MCBM-Joint more accurate.", _TASK, joint),
        ("a smaller λ costs concept accuracy.", _CONCEPT, joint[::-1]),
        ("a smaller λ gives more tree gain.", TREE_GAIN, joint),
        ("a smaller λ gives more leakage.", LEAKAGE, joint),
    ):
        claim_rise(findings, on + text, *(accuracy(row, column) for row in rows))
