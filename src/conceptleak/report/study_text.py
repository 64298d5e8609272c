"""What held-out rows say of a mixed tree: evaluation, frontier, interventions and sweep."""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.findings.evaluation import Evaluation, Frontier, PathEvaluation, Performance, Sweep
from conceptleak.findings.interventions import InterventionCurves
from conceptleak.findings.model import ModelPath
from conceptleak.report import words
from conceptleak.report.blocks import Block, Heading, Paragraph, Table, TableColumn
from conceptleak.report.words import bits, count, counted, decimal, percent

MODEL_NAMES = {"hard": "Hard CBM", "mixed": "Mixed tree", "soft": "Soft tree"}
PATH_GAIN = TableColumn[ModelPath | PathEvaluation](
    "Tree gain", lambda path: path.tree_gain_bits, decimal, "Bits per row of the path.", bar=True
)
PATH_ACCURACIES: list[TableColumn[PathEvaluation]] = [
    TableColumn("Hard accuracy", lambda path: path.hard_accuracy, percent),
    TableColumn("Mixed accuracy", lambda path: path.mixed_accuracy, percent),
]
_PERFORMANCE: list[TableColumn[Performance]] = [
    TableColumn("Accuracy", lambda scored: scored.accuracy, percent),
    TableColumn("Balanced accuracy", lambda scored: scored.balanced_accuracy, percent),
    TableColumn("AUC", lambda scored: scored.auc, decimal),
]


class _NamedModel(Performance):
    name: str
    tree_gain_bits: float | None = None
    n_leaky_splits: int | None = None


def evaluation_headline(evaluation: Evaluation) -> str:
    hard, mixed = percent(evaluation.hard.accuracy), percent(evaluation.mixed.accuracy)
    return (
        f"On {counted(evaluation.n_rows, 'row')}, accuracy is {hard} with the hard rules alone, "
        f"and {mixed} with the leaky splits."
    )


def metrics_table(evaluation: Evaluation) -> Table:
    models = [
        (MODEL_NAMES["hard"], evaluation.hard, 0.0),
        (MODEL_NAMES["mixed"], evaluation.mixed, evaluation.tree_gain_bits),
        ("Hard tree, true concepts", evaluation.true_concepts, 0.0),
    ]
    return Table.of(
        [
            _NamedModel(name=name, tree_gain_bits=gain, **scored)
            for name, scored, gain in models
            if scored
        ],
        TableColumn("Model", lambda model: model.name),
        *_PERFORMANCE,
        TableColumn("Tree gain", lambda model: model.tree_gain_bits, decimal, "In bits."),
    )


def evaluation_table(evaluation: Evaluation) -> Table:
    by_encoder: list[TableColumn[PathEvaluation]] = [
        TableColumn("Sequential accuracy", lambda path: path.sequential_accuracy, percent),
        TableColumn("Joint accuracy", lambda path: path.joint_accuracy, percent),
    ]
    has_joint = any(path.joint_accuracy is not None for path in evaluation.paths)
    return Table.of(
        sorted(evaluation.paths, key=lambda path: -path.n_rows * path.tree_gain_bits),
        TableColumn("Path", lambda path: path.id, str),
        TableColumn("Rule", lambda path: path.rule, long=True),
        TableColumn("Rows", lambda path: path.n_rows, count),
        *PATH_ACCURACIES,
        *(by_encoder if has_joint else ()),
        PATH_GAIN,
        TableColumn(
            "Gain per split",
            lambda path: ", ".join(map(decimal, path.gains)),
            meaning="Bits, within the rows that reach the split.",
        ),
    )


def evaluation_outline(evaluation: Evaluation, *, full: bool) -> Iterator[Block]:
    yield Paragraph(evaluation_headline(evaluation))
    yield metrics_table(evaluation)
    yield Heading("Paths, by their share of the tree gain")
    yield evaluation_table(evaluation).head(None if full else 10)


def frontier_headline(frontier: Frontier) -> str:
    first, last = frontier.points[0], frontier.points[-1]
    start = f"On {counted(frontier.n_rows, 'row')}, the hard CBM's accuracy is "
    if len(frontier.points) == 1:
        return f"{start}{percent(first.accuracy)}. The model has no leaky split to admit."
    return (
        f"{start}{percent(first.accuracy)}. Admitting all {bits(last.tree_gain_bits)} of "
        f"tree gain makes that {percent(last.accuracy)}."
    )


def frontier_table(frontier: Frontier, most: int | None = None) -> Table:
    """The points from the hard CBM to the full tree (`most`, evenly spread), then the soft tree."""
    points = frontier.points
    if most is not None and len(points) > most:
        points = [points[round(step * (len(points) - 1) / (most - 1))] for step in range(most)]
    names = {len(points) - 1: "Full mixed tree", 0: MODEL_NAMES["hard"]}
    models = [_NamedModel(name=names.get(at, "Pruned"), **point) for at, point in enumerate(points)]
    if frontier.soft:
        models.append(_NamedModel(name=MODEL_NAMES["soft"], **frontier.soft))
    return Table.of(
        models,
        TableColumn("Model", lambda model: model.name),
        TableColumn(
            "Tree gain",
            lambda model: model.tree_gain_bits,
            lambda gain: decimal(gain, 4),
            "In bits.",
        ),
        TableColumn("Leaky splits", lambda model: model.n_leaky_splits, count),
        *_PERFORMANCE,
    )


def frontier_outline(frontier: Frontier, *, full: bool) -> Iterator[Block]:
    yield Paragraph(frontier_headline(frontier))
    yield frontier_table(frontier, None if full else 12)


def interventions_headline(curves: InterventionCurves) -> str:
    changes = [
        f"from {percent(curve[0])} to {percent(curve[-1])} ({MODEL_NAMES.get(name, name)})"
        for name, curve in curves.accuracy.items()
    ]
    corrected = counted(curves.n_corrected[-1], "concept")
    return f"Correcting {corrected} takes accuracy {words.listed(changes, most=6)}."


def interventions_table(curves: InterventionCurves) -> Table:
    return Table.of(
        range(len(curves.n_corrected)),
        TableColumn("Concepts corrected", curves.n_corrected.__getitem__, count),
        *(
            TableColumn[int](MODEL_NAMES.get(name, name), curve.__getitem__, percent)
            for name, curve in curves.accuracy.items()
        ),
    )


def interventions_outline(curves: InterventionCurves, *, full: bool) -> Iterator[Block]:
    yield Paragraph(interventions_headline(curves))
    yield interventions_table(curves).head(None if full else 25)


def sweep_headline(sweep: Sweep) -> str:
    best = max(sweep.points, key=lambda point: point.accuracy)
    return (
        f"The mixed tree is most accurate at leaf size {best.min_samples_leaf:,}: "
        f"{percent(best.accuracy)}, with {counted(best.n_nodes, 'node')}. "
        f"Its hard rules alone give {percent(best.hard_accuracy)}."
    )


def sweep_table(sweep: Sweep) -> Table:
    return Table.of(
        sweep.points,
        TableColumn("Leaf size", lambda point: point.min_samples_leaf, count),
        TableColumn("Paths", lambda point: point.n_paths, count),
        TableColumn("Nodes", lambda point: point.n_nodes, count),
        TableColumn("Leaky splits", lambda point: point.n_leaky_splits, count),
        TableColumn("Tree gain", lambda point: point.tree_gain_bits, decimal, "In bits."),
        TableColumn("Hard accuracy", lambda point: point.hard_accuracy, percent),
        TableColumn("Mixed accuracy", lambda point: point.accuracy, percent),
        *_PERFORMANCE[1:],
    )


def sweep_outline(sweep: Sweep, *, full: bool) -> Iterator[Block]:
    yield Paragraph(sweep_headline(sweep))
    yield sweep_table(sweep)
