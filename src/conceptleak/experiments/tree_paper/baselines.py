"""Tables 1 and 2: every way to train a CBM, with tree and Entropy-Net heads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from conceptleak import ConceptData, MixedTreeClassifier, audit, nn
from conceptleak.data.types import Floats, Json
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.findings import Findings, Table
from conceptleak.experiments.networks import Run
from conceptleak.experiments.tree_paper import models, rules
from conceptleak.experiments.tree_paper.models import LEAKAGE, TREE_GAIN
from conceptleak.experiments.tree_paper.tasks import Task, load_task
from conceptleak.nn.metrics import concept_accuracy, explanation_metrics

_DATASETS = ("morpho-mnist", "cub", "physionet-2012")
_WEIGHTS = (100.0, 1.0, 0.1)
_TASK, _CONCEPT, _OUTPUT = "Task", "Concept", "Leakage in the output"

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


def run(context: Context, findings: Findings) -> None:
    # All are loaded first, so that a missing file is reported before any training.
    for task in [load_task(context, name) for name in context.datasets or _DATASETS]:
        findings.note(task.note)
        tables = _Tables(task, *(findings.table(f"Table {n}, {task.title}") for n in (2, 1)))
        sequential = task.train(context)
        joint = {weight: task.train(context, weight) for weight in _WEIGHTS}
        for_trees = {w: task.train(context, w, **task.authors_joint) for w in _WEIGHTS}
        _add_sequential_trees(context, tables, sequential)
        algorithm = "multiway" if task.authors_joint else task.algorithm
        for weight, runs in for_trees.items():
            fitted = [models.fit_mixed(run, task.leaf_size, algorithm) for run in runs]
            _add_mixed(context, tables, f"MCBM-Joint, λ = {weight:g}", fitted, runs)
        _add_heads(context, tables, sequential, joint)
        runs = task.train(context, black_box=True)
        tables.add("Black box", [run.report["black_box"]["test"] for run in runs])
        _judge(findings, tables)
    findings.note(_HEADS_NOTE)
    findings.note(models.HOW_MEASURED)


@dataclass(frozen=True)
class _Tables:
    """One task's Table 2 and Table 1."""

    task: Task
    accuracy: Table
    explanation: Table

    def add(self, row: str, metrics: Sequence[Json], runs: Sequence[Run] = ()) -> None:
        """A row of Table 2, and of Table 1 if the paper has it there."""
        paper_task, paper_concept = self._papers(_TABLE_2.get(row))
        add = partial(self.accuracy.measure, row, unit="%")
        add(_TASK, each(metrics, "task_accuracy"), paper=paper_task)
        if len(self.task.dataset.classes) == 2:
            add("Balanced", each(metrics, "balanced_accuracy"))
        if runs:
            add(_CONCEPT, map(concept_accuracy, each(runs, "test")), paper=paper_concept)
        if row in _TABLE_1:
            papers = dict(zip(_TABLE_1[row][0], self._papers(_TABLE_1[row][1:]), strict=True))
            for key, column in (_BY_ROW | _BY_CLASS).items():
                values = each(metrics, key)
                self.explanation.measure(row, column, values, paper=papers.get(key), unit="%")

    def _papers(self, pairs: Sequence[Sequence[float | None]] | None) -> Sequence[float | None]:
        if pairs is None or not self.task.is_papers:
            return None, None
        return pairs[_PAPERS_DATASETS.index(self.task.dataset.name)]


def _add_mixed(
    context: Context, tables: _Tables, row: str, fitted: list[MixedTreeClassifier], runs: list[Run]
) -> None:
    tables.add(row, list(map(_score, fitted, runs)), runs)
    models.measure_leakage(tables.accuracy, row, fitted, models.audits(context, runs))


def _add_sequential_trees(context: Context, tables: _Tables, runs: list[Run]) -> None:
    leaf_size = tables.task.leaf_size
    mixed = [models.fit_mixed(run, leaf_size, tables.task.algorithm) for run in runs]
    hard = [model.prune(0) for model in mixed]
    soft = [
        nn.fit_head("tree", run["train"], min_samples_leaf=leaf_size, seed=seed)
        for seed, run in enumerate(runs)
    ]
    tables.add("Hard, tree", list(map(_score, hard, runs)), runs)
    _add_mixed(context, tables, "MCBM-Seq", mixed, runs)
    trees: dict[str, Any] = {"Hard, tree": hard, "MCBM-Seq": mixed, "Sequential, tree": soft}
    for row, heads in trees.items():
        pairs = zip(heads, each(runs, "test"), strict=True)
        cases = [{"test": test, "output": head.predict_proba(test)} for head, test in pairs]
        tables.accuracy.measure(row, _OUTPUT, context.map(_audit_output, cases), unit="bits")


def _audit_output(test: ConceptData, output: Floats) -> float | None:
    """The truth stands in for the scores, so that only a head's output can leak."""
    truth, extra = np.asarray(test.concepts, dtype=float), {"output": output}
    found = audit(
        truth, test.labels, concepts=test.concepts, names=test.names, extra=extra, n_jobs=1
    )
    return found.leakage.bits


def _score(model: MixedTreeClassifier, scores: Run) -> Json:
    """Test metrics, with those of running the tree's printed rules if it is calibrated."""
    test = scores["test"]
    if scores.is_joint:
        mixed = model.evaluate(test).mixed
        return {"task_accuracy": mixed.accuracy, "balanced_accuracy": mixed.balanced_accuracy}
    predicted = np.searchsorted(model.classes_, model.predict(test))
    codes = np.searchsorted(model.classes_, np.asarray(test.labels))
    inputs = rules.rule_inputs(scores)
    return explanation_metrics(rules.formulas(model), inputs, predicted, codes).to_dict()


def _add_heads(
    context: Context, tables: _Tables, sequential: list[Run], joint: dict[float, list[Run]]
) -> None:
    for head, name in (("tree", "tree"), ("entropy", "Entropy-Net")):
        fits: list[tuple[list[Run], Any, dict[Any, str]]] = [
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
                    tables.add(f"{row}, {name}", each(found, reads), encoders)
        for weight in joint if learnt_jointly else ():
            metrics = [run.report["metrics"]["test"] for run in joint[weight]]
            tables.add(f"Joint, λ = {weight:g}, {name}", metrics, joint[weight])


def _fit_head(
    scores: Run,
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


def _judge(findings: Findings, tables: _Tables) -> None:
    on, explanation = f"{tables.task.title}: ", tables.explanation
    net, tree, mixed = _TABLE_1

    fidelities = explanation.column("Fidelity", (tree, mixed))
    findings.claim(
        on + "the trees' rules have perfect fidelity.",
        all(min(cell.defined) == 100 for cell in fidelities),
        "; ".join(f"{cell.row}: {cell}" for cell in fidelities),
    )
    by_row, by_class = explanation[net, "Fidelity"], explanation[net, "Fidelity by class"]
    findings.claim(
        on + "the Entropy-Net's fidelity, as a mean over classes, is under 80 %.",
        max(by_class.defined) < 80,
        f"{by_class}; by row, {by_row}",
    )
    findings.claim_rise(
        on + "MCBM-Seq's rules are more accurate than the Entropy-Net's formulas.",
        explanation.column("Explanation accuracy", (net, mixed)),
    )
    nets = [f"Joint, λ = {weight:g}, Entropy-Net" for weight in _WEIGHTS]
    joint = [f"MCBM-Joint, λ = {weight:g}" for weight in _WEIGHTS]
    for text, column, rows in (
        ("MCBM-Seq is more accurate than the hard CBM.", _TASK, ["Hard, tree", mixed]),
        ("a soft tree is more accurate than MCBM-Seq.", _TASK, [mixed, tree]),
        ("a smaller λ makes the Entropy-Net more accurate.", _TASK, nets),
        ("MCBM-Seq lets less leakage through than a soft tree.", _OUTPUT, [mixed, tree]),
        ("a smaller λ makes MCBM-Joint more accurate.", _TASK, joint),
        ("a smaller λ costs concept accuracy.", _CONCEPT, joint[::-1]),
        ("a smaller λ gives more tree gain.", TREE_GAIN, joint),
        ("a smaller λ gives more leakage.", LEAKAGE, joint),
    ):
        findings.claim_rise(on + text, tables.accuracy.column(column, rows))
