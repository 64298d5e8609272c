"""Table 5 and Figures 8 to 14: accuracy, nodes and leaky rules against the leaf size."""

from __future__ import annotations

from functools import partial

from matplotlib.ticker import NullLocator

from conceptleak import MixedTreeClassifier, render
from conceptleak.experiments.context import Context
from conceptleak.experiments.figures import BLUE, RED, curve, figure
from conceptleak.experiments.findings import Cell, Findings, Table
from conceptleak.experiments.tree_paper import models
from conceptleak.experiments.tree_paper.tasks import Task, load_task
from conceptleak.nn.metrics import concept_accuracy

_DATASETS = ("morpho-mnist", "physionet-2012")
_DIGIT_SIZES, _ICU_SIZES = (150, 20, 5), (150, 70, 50, 30)
_SEQUENTIAL, _JOINT = "MCBM-Seq", "MCBM-Joint, λ = 100"
_WEIGHTS = {_SEQUENTIAL: None, _JOINT: 100.0}
_TASK, _NODES, _RULES = "Task", "Nodes", "Leaky rules"
# The paper's task accuracy, concept accuracy and nodes on Morpho-MNIST.
_TABLE_5 = {
    (_SEQUENTIAL, 150): (49.6, 89.4, 147),
    (_SEQUENTIAL, 20): (55.1, 89.4, 795),
    (_SEQUENTIAL, 5): (55.2, 89.4, 2455),
    (_JOINT, 150): (56.0, 90.5, 155),
    (_JOINT, 20): (59.5, 90.5, 756),
    (_JOINT, 5): (70.8, 90.5, 2406),
}


def run(context: Context, findings: Findings) -> None:
    for task in [load_task(context, name) for name in context.datasets or _DATASETS]:
        findings.note(task.note)
        is_digits = task.dataset.name == "morpho-mnist"
        sizes = _DIGIT_SIZES if is_digits else _ICU_SIZES
        table = findings.table(task.title)
        sequential, _ = (_measure(context, table, task, method, sizes) for method in _WEIGHTS)
        _plot(findings, task, sizes)
        if is_digits:
            _judge_digits(findings, table)
            _draw_digit_tree(findings, sequential[sizes[0]][0])
        else:
            _inspect_icu_trees(findings, task, sequential)
    findings.note(models.HOW_MEASURED)


def _measure(
    context: Context, table: Table, task: Task, method: str, sizes: tuple[int, ...]
) -> dict[int, list[MixedTreeClassifier]]:
    encoders = task.train(context, _WEIGHTS[method])
    audited = models.audits(context, encoders)
    concepts = [concept_accuracy(scores["test"]) for scores in encoders]
    by_size = {}
    for size in sizes:
        fitted = by_size[size] = [models.fit_mixed(s, size, task.algorithm) for s in encoders]
        scored = [
            model.evaluate(s["test"]).mixed for model, s in zip(fitted, encoders, strict=True)
        ]
        is_quoted = task.is_papers and sizes == _DIGIT_SIZES
        paper = _TABLE_5[method, size] if is_quoted else (None, None, None)
        row = f"{method}, leaf size {size}"
        add = partial(table.measure, row)
        add(_TASK, [one.accuracy for one in scored], paper=paper[0], unit="%")
        if sizes == _ICU_SIZES:
            add("AUC", [one.auc for one in scored], digits=3)
        add("Concept", concepts, paper=paper[1], unit="%")
        add(_NODES, [model.n_nodes_ for model in fitted], paper=paper[2], digits=0)
        add(_RULES, [model.n_leaky_splits_ for model in fitted], digits=0)
        models.measure_leakage(table, row, fitted, audited)
    return by_size


def _column(table: Table, method: str, name: str) -> list[Cell]:
    return [cell for cell in table.column(name) if cell.row.startswith(method)]


def _plot(findings: Findings, task: Task, sizes: tuple[int, ...]) -> None:
    table = findings.table(task.title)
    file, caption = f"{task.dataset.name}.png", f"{task.title} by leaf size."
    panels = {_TASK: "Test accuracy, %", _NODES: _NODES, models.TREE_GAIN: "Bits"}
    with figure(findings, file, caption, columns=3, panel=(3.2, 3.0)) as grid:
        for axes, (name, label) in zip(grid, panels.items(), strict=True):
            for method, colour in ((_SEQUENTIAL, BLUE), (_JOINT, RED)):
                curve(axes, sizes, _column(table, method, name), method, colour)
                if name == models.TREE_GAIN:
                    leakage = _column(table, method, models.LEAKAGE)[0]
                    axes.axhline(leakage.mean, color=colour, linestyle="--")
            axes.set(xscale="log", xlabel="Leaf size", ylabel=label)
            axes.set_xticks(sizes, map(str, sizes))
            axes.xaxis.set_minor_locator(NullLocator())
        grid[1].legend()
        grid[2].set_title("Tree gain, and leakage (dashed)")


def _judge_digits(findings: Findings, table: Table) -> None:
    on = f"{table.title}: "
    for method in _WEIGHTS:
        for name, text in ((_NODES, "has more nodes"), (_TASK, "is more accurate")):
            cells = _column(table, method, name)
            findings.claim_rise(f"{on}with smaller leaves, {method} {text}.", cells)
    large, medium, small = _column(table, _SEQUENTIAL, _TASK)
    findings.claim(
        on + "very small leaves add little to MCBM-Seq, or overfit.",
        small.mean - medium.mean < (medium.mean - large.mean) / 2,
        f"From 150 to 20 it gains {medium.mean - large.mean:.1f} points, "
        f"and from 20 to 5, {small.mean - medium.mean:.1f}.",
    )


def _draw_digit_tree(findings: Findings, model: MixedTreeClassifier) -> None:
    whole = f"MCBM-Seq's merged tree on Morpho-MNIST at leaf size {_DIGIT_SIZES[0]}"
    render(model).save(findings.file("digit-tree.pdf", f"Figures 11 and 12: {whole}."))
    render(model).save(findings.file("digit-paths.html", "Figures 13 and 14: its paths."))


def _inspect_icu_trees(
    findings: Findings, task: Task, by_size: dict[int, list[MixedTreeClassifier]]
) -> None:
    split_columns = {}
    for size, (model, *_) in by_size.items():
        file = f"{task.dataset.name}-tree-{size}.svg"
        caption = f"Figures 8 to 10: MCBM-Seq on {task.title} at leaf size {size}."
        render(model).save(findings.file(file, caption))
        splits = (split for path in model.describe()["paths"] for split in path["leaky_splits"])
        split_columns[size] = frozenset(split["concept"] for split in splits)
    findings.claim(
        f"{task.title}: the leaf size changes which concepts seem to leak.",
        len(set(split_columns.values())) > 1,
        "; ".join(
            f"{size}: {', '.join(sorted(concepts)) or 'none'}"
            for size, concepts in split_columns.items()
        ),
    )
    counts = _column(findings.table(task.title), _SEQUENTIAL, _RULES)
    findings.claim(
        f"{task.title}: at a middling leaf size, hard splits replace the leaky ones.",
        min(count.mean for count in counts[1:-1]) < counts[0].mean,
        "Leaky rules: "
        + "; ".join(f"{count} at {size}" for size, count in zip(_ICU_SIZES, counts, strict=True)),
    )
