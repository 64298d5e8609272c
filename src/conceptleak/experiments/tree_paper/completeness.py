"""Figure 4: leakage as the birds' concepts grow."""

from __future__ import annotations

import numpy as np
from scipy.stats import entropy

from conceptleak.data.types import Array
from conceptleak.experiments.context import Context
from conceptleak.experiments.figures import BLUE, GREY, RED, curve, figure
from conceptleak.experiments.findings import Findings, Table
from conceptleak.experiments.tree_paper import models
from conceptleak.experiments.tree_paper.models import LEAKAGE, TREE_GAIN
from conceptleak.experiments.tree_paper.tasks import Task, load_task

_COUNTS = (22, 29, 45, 59, 112)
_SUM, _CEILING = "Plain sum of gains", "H(y | c)"


def run(context: Context, findings: Findings) -> None:
    tasks = [load_task(context, "cub", concepts=count) for count in _COUNTS]
    whole = tasks[-1]
    findings.note(whole.note)
    findings.note(
        "Each row has its own encoder, for the first so many of the 112 concepts. The paper plots "
        "the plain sum of the leaky splits' gains. H(y | c) is counted from the test rows' true "
        "concepts: no encoder can leak more."
    )
    findings.note(models.HOW_MEASURED)
    table = findings.table(f"Figure 4, {whole.title}")
    for task in tasks:
        _measure(context, table, task)

    for text, name in (
        ("The sum of the leaky splits' gains falls as concepts are added.", _SUM),
        ("Leakage falls as concepts are added.", LEAKAGE),
        ("Fewer paths are extended as concepts are added.", "Paths extended"),
    ):
        # Two sets of concepts may tell the same species apart, so a step may be level.
        cells = table.column(name)
        values = np.array([cell.values for cell in cells], dtype=float)
        falls = (np.diff(values, axis=0) <= 0).all() and (values[-1] < values[0]).all()
        findings.claim(text, falls, "; ".join(f"{cell.row}: {cell}" for cell in cells))

    caption = f"Figure 4 on {whole.title}: the paper's measure, and the audit's."
    with figure(findings, "completeness.png", caption, columns=2) as (left, right):
        curve(left, _COUNTS, table.column(_SUM), _SUM, BLUE)
        for name, colour in ((_CEILING, GREY), (TREE_GAIN, BLUE), (LEAKAGE, RED)):
            curve(right, _COUNTS, table.column(name), name, colour)
        for axes in (left, right):
            axes.set(xlabel="Concepts", ylabel="Bits", xticks=_COUNTS)
            axes.legend()


def _measure(context: Context, table: Table, task: Task) -> None:
    row = f"{len(task.dataset.names)} concepts"
    encoders = task.train(context)
    fitted = [models.fit_mixed(scores, task.leaf_size, task.algorithm) for scores in encoders]
    scored = [model.evaluate(s["test"]) for model, s in zip(fitted, encoders, strict=True)]
    table.measure(row, "Paths", fitted[0].n_paths_, digits=0)
    extended = [sum(bool(path.gains) for path in one.paths) for one in scored]
    table.measure(row, "Paths extended", extended, digits=1)
    table.measure(row, "Hard", [one.hard.accuracy for one in scored], unit="%")
    table.measure(row, "MCBM-Seq", [one.mixed.accuracy for one in scored], unit="%")
    sums = [sum(sum(path.gains) for path in one.paths) for one in scored]
    table.measure(row, _SUM, sums, unit="bits", digits=1)
    models.measure_leakage(table, row, fitted, models.audits(context, encoders))
    test = task.dataset.test
    # Concepts are a function of the class, so H(y | c) = H(y) - H(c).
    ceiling = _entropy(test.labels) - _entropy(test.concepts)
    table.measure(row, _CEILING, ceiling, unit="bits")


def _entropy(rows: Array) -> float:
    return float(entropy(np.unique(rows, axis=0, return_counts=True)[1], base=2))
