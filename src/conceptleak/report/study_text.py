"""What held-out rows say of a mixed tree: evaluation, frontier, interventions and sweep."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from operator import attrgetter

from conceptleak.data.commands import Placeholder, command
from conceptleak.findings.evaluation import (
    EvaluationRecord,
    FrontierPoint,
    FrontierRecord,
    ModelReliance,
    PathEvaluation,
    Performance,
    SweepRecord,
)
from conceptleak.findings.interventions import InterventionsRecord
from conceptleak.findings.model import ModelPath
from conceptleak.report import study_charts, words
from conceptleak.report.blocks import (
    Block,
    Facts,
    Heading,
    Paragraph,
    ShortAnswer,
    Step,
    Table,
    TableColumn,
    unnamed,
)
from conceptleak.report.metrics import METRICS
from conceptleak.report.study_charts import MODEL_NAMES, band, steps_title
from conceptleak.report.words import bits, count, counted, decimal, percent

OWN_HEAD = "Your head"
PATH_GAIN = TableColumn[ModelPath | PathEvaluation](
    "Tree gain", lambda path: path.tree_gain_bits, decimal, "Bits per row of the path.", bar=True
)
_PERFORMANCE: list[TableColumn[Performance]] = [
    TableColumn("Accuracy", lambda scored: scored.accuracy, percent),
    TableColumn("Balanced accuracy", lambda scored: scored.balanced_accuracy, percent),
    TableColumn("AUC", lambda scored: scored.auc, decimal),
]
_BUDGET_KEY = (
    "Each row is the best tree within a budget of tree gain. No budget removes what leaks through "
    "the encoder's wrong yes-or-no answers: reliance measures that."
)
_SHARE_KEY = "Each row admits the paths on which your head gained most, up to that share of rows."
_ORDERS = {
    "random": "in random order",
    "uncertain": "with the most uncertain first",
    "shared": "in one random order for all rows",
}
TREE_GAIN_CAVEAT = (
    "Tree gain is what the leaky splits gain on the rows that they were fitted to. It is not an "
    "estimate of leakage: for that, run an audit."
)


class _NamedModel(Performance):
    name: str
    tree_gain_bits: float | None = None
    n_leaky_splits: int | None = None
    max_tree_gain: float | None = None
    max_share: float | None = None
    admitted_share: float | None = None
    n_admitted_paths: int | None = None


def _rows(study: EvaluationRecord | FrontierRecord) -> str:
    rows = counted(study.n_rows, "row")
    return f"the {rows} that it was fitted on" if study.on_training_rows else rows


def evaluation_headline(evaluation: EvaluationRecord) -> str:
    start = f"On {_rows(evaluation)}, accuracy is {percent(evaluation.mixed.accuracy)}"
    if evaluation.mixed == evaluation.hard:
        return f"{start}."
    head = f", and your head alone {percent(evaluation.head.accuracy)}" if evaluation.head else ""
    return f"{start}. The paths' rules alone give {percent(evaluation.hard.accuracy)}{head}."


def evaluation_lines(evaluation: EvaluationRecord) -> Iterator[tuple[str, str]]:
    if evaluation.admitted_share is not None:
        yield (
            "Your head",
            f"It decides {percent(evaluation.admitted_share, 0)} of the rows. The rule agrees with "
            f"{percent(evaluation.rule_agrees, 0)} of all predictions.",
        )
    yield "Reliance", _reliance(evaluation.reliance, evaluation.hard_reliance)


def _reliance(found: ModelReliance | None, hard: ModelReliance | None) -> str:
    if found is None or found.value is None:
        return f"Not measured. {found.reason if found else 'These rows have no true concepts.'}"
    metric = METRICS[found.metric]
    text = f"{metric.amount(found.value)} of {metric.name} beyond the concepts "
    text += f"({words.interval(found.low, found.high, metric.gap)})"
    if hard and hard != found and hard.value is not None:
        text += f"; under the paths' rules alone, {metric.amount(hard.value)}"
    if not found.n_disputed:
        return f"{text}."
    disputed = f"the {counted(found.n_disputed, 'row')} where score and annotation differ"
    if found.undisputed is None or hard == found:
        return f"{text}. Wrong annotations could cause that, in {disputed}."
    return f"{text}. Without {disputed}, it is {metric.amount(found.undisputed)}."


def metrics_table(evaluation: EvaluationRecord) -> Table:
    models = {
        MODEL_NAMES["hard"]: evaluation.hard,
        "This model" if evaluation.head else MODEL_NAMES["mixed"]: evaluation.mixed,
        OWN_HEAD: evaluation.head,
        "Hard tree, true concepts": evaluation.true_concepts,
    }
    return Table.of(
        [_NamedModel(name=name, **vars(scored)) for name, scored in models.items() if scored],
        TableColumn("Model", lambda model: model.name),
        *_PERFORMANCE,
    )


def evaluation_table(evaluation: EvaluationRecord) -> Table:
    def accuracy(name: str) -> TableColumn[PathEvaluation]:
        return TableColumn(f"{name.capitalize()} accuracy", attrgetter(f"{name}_accuracy"), percent)

    has_joint = any(path.joint_accuracy is not None for path in evaluation.paths)
    return Table.of(
        sorted(evaluation.paths, key=lambda path: -path.n_rows * path.tree_gain_bits),
        TableColumn("Path", lambda path: path.id, str),
        TableColumn("Rule", lambda path: path.rule),
        TableColumn("Rows", lambda path: path.n_rows, count),
        *map(accuracy, ["hard", "mixed", *["sequential", "joint"] * has_joint]),
        PATH_GAIN,
    )


def evaluation_outline(evaluation: EvaluationRecord, *, full: bool) -> Iterator[Block]:
    lines = list(evaluation_lines(evaluation))
    yield ShortAnswer(
        lines, verdict="Scored", headline=evaluation_headline(evaluation), tone="plain"
    )
    yield from (unnamed(study_charts.of_evaluation(evaluation)), metrics_table(evaluation))
    if full:
        yield Heading("Paths, by their share of the tree gain")
        yield from (evaluation_table(evaluation), Paragraph(TREE_GAIN_CAVEAT, "quiet"))


def frontier_headline(frontier: FrontierRecord) -> str:
    first, last = frontier.points[0], frontier.points[-1]
    is_stored = frontier.has_head and frontier.model_digest is None
    rows = f"the {counted(frontier.n_rows, 'row')} that ranked the paths"
    start = f"On {rows if is_stored else _rows(frontier)}, the hard CBM's accuracy is "
    if len(frontier.points) == 1:
        return f"{start}{percent(first.accuracy)}. The model has no leaky split to admit."
    whole = f"all {bits(last.tree_gain_bits)} of tree gain"
    whole = f"your head on {last.n_admitted_paths:,} paths" if frontier.has_head else whole
    return (
        f"{start}{percent(first.accuracy)}. Admitting {whole} makes that {percent(last.accuracy)}."
    )


def frontier_table(frontier: FrontierRecord, most: int | None = None) -> Table:
    """The points (`most`, evenly spread), then the soft tree."""
    points = frontier.points
    if most is not None and len(points) > most:
        points = [points[round(step * (len(points) - 1) / (most - 1))] for step in range(most)]
    between, last = ("Both", OWN_HEAD) if frontier.has_head else ("Pruned", "Full mixed tree")
    names = {len(points) - 1: last, 0: MODEL_NAMES["hard"]}
    models = [_NamedModel(name=names.get(at, between), **vars(p)) for at, p in enumerate(points)]
    if frontier.soft:
        models.append(_NamedModel(name=MODEL_NAMES["soft"], **vars(frontier.soft)))
    by_share: list[TableColumn[_NamedModel]] = [
        TableColumn("Max share", lambda model: model.max_share, _exactly),
        TableColumn("Paths", lambda model: model.n_admitted_paths, count, "Those admitted."),
        TableColumn("Rows admitted", lambda model: model.admitted_share, percent),
    ]
    by_budget: list[TableColumn[_NamedModel]] = [
        TableColumn(
            "Budget", _budget, _exactly, "In bits of tree gain. Gives exactly this row's tree."
        ),
        TableColumn("Leaky splits", lambda model: model.n_leaky_splits, count),
    ]
    name = TableColumn[_NamedModel]("Model", lambda model: model.name)
    return Table.of(models, name, *(by_share if frontier.has_head else by_budget), *_PERFORMANCE)


def _budget(model: _NamedModel | FrontierPoint) -> float | None:
    """A tree's own gain buys it too, in more digits."""
    return model.tree_gain_bits if model.max_tree_gain is None else model.max_tree_gain


def _exactly(budget: float | None) -> str:
    return words.UNDEFINED if budget is None else f"{Decimal(repr(budget)).normalize():f}"


def named_beside(file: str | None, ending: str) -> str:
    """A file for a command to write, named after the model's."""
    return (file or "model").removesuffix(".json") + ending


def _frontier_step(frontier: FrontierRecord) -> Step:
    """How to get a row's model, by the example of the middle one."""
    point, file = frontier.points[len(frontier.points) // 2], frontier.model_file
    value = _exactly(_budget(point))
    what, flag, call = "budget", "--max-tree-gain", f"model.prune({value})"
    if frontier.has_head:
        value = _exactly(point.max_share)
        what, flag, call = "max share", "--max-share", f"model.admit(max_share={value})"
    out = named_beside(file, f"-{value}.json")
    typed = command("revise", file or Placeholder("MODEL"), flag, value, "--out", out)
    return Step(f"To get a row's model, copy its {what}.", typed, call)


def frontier_outline(frontier: FrontierRecord, *, full: bool) -> Iterator[Block]:
    yield from (Paragraph(frontier_headline(frontier)), unnamed(study_charts.of_frontier(frontier)))
    yield frontier_table(frontier, None if full else 6)
    yield Paragraph(_SHARE_KEY if frontier.has_head else _BUDGET_KEY, "quiet")
    yield Facts(steps=[_frontier_step(frontier)])


def interventions_outline(curves: InterventionsRecord, *, full: bool) -> Iterator[Block]:
    metric, is_crowded = METRICS[curves.metric], len(curves.accuracy) > 3
    spell, changes = metric.value, []
    columns = [TableColumn[int](steps_title(curves), curves.n_corrected.__getitem__, count)]
    for key, curve in curves.accuracy.items():
        name = MODEL_NAMES.get(key, key)
        changes.append(f"from {spell(curve[0])} to {spell(curve[-1])} ({name})")
        columns.append(TableColumn(name, curve.__getitem__, spell))
        if ends := [words.interval(low, high, spell) for low, high in band(curves, key)]:
            columns.append(TableColumn("95% band", ends.__getitem__, str, minor=is_crowded))
    corrected = counted(curves.n_corrected[-1], curves.unit.removesuffix("s"))
    yield Paragraph(f"Correcting {corrected} takes {metric.name} {words.listed(changes, most=6)}.")
    order = _ORDERS.get(curves.order, "in the order given")
    bands = " Bands are 95% intervals, over orders and rows." if curves.low else ""
    yield Paragraph(f"{curves.unit.capitalize()} are corrected {order}.{bands}", "quiet")
    yield unnamed(study_charts.of_interventions(curves))
    yield Table(columns, range(len(curves.n_corrected))).head(None if full else 25)


def sweep_outline(sweep: SweepRecord, *, full: bool) -> Iterator[Block]:
    best = max(sweep.points, key=lambda point: point.accuracy)
    yield Paragraph(
        f"The mixed tree is most accurate at leaf size {best.min_samples_leaf:,}: "
        f"{percent(best.accuracy)}, with {counted(best.n_nodes, 'node')}. "
        f"Its paths' rules alone give {percent(best.hard_accuracy)}."
    )
    yield unnamed(study_charts.of_sweep(sweep))
    yield Table.of(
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
    yield Paragraph(
        "Smaller leaves give a larger tree, which is harder to read. Choose a size on validation "
        "rows, not on test rows.",
        "quiet",
    )
