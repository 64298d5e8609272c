"""What held-out rows say of a mixed tree: evaluation, frontier, interventions and sweep."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter

from conceptleak.data.types import Json
from conceptleak.report import words
from conceptleak.report.blocks import Block, Column, Heading, Paragraph, Table, rule_column
from conceptleak.report.words import bits, count, counted, decimal, percent

MODEL_NAMES = {"hard": "Hard CBM", "mixed": "Mixed tree", "soft": "Soft tree"}
PATH_GAIN = Column(
    "Tree gain", itemgetter("tree_gain_bits"), decimal, "Bits per row of the path.", bar=True
)
_TOTAL_GAIN = Column("Tree gain", itemgetter("tree_gain_bits"), decimal, "In bits.")
_METRICS = [
    Column("Accuracy", itemgetter("accuracy"), percent),
    Column("Balanced accuracy", itemgetter("balanced_accuracy"), percent),
    Column("AUC", itemgetter("auc"), decimal),
]


def accuracy_columns(*more: str) -> list[Column]:
    def column(name: str) -> Column:
        key = f"{name}_accuracy"
        return Column(f"{name.capitalize()} accuracy", lambda path: path.get(key), percent)

    return [column(name) for name in ("hard", "mixed", *more)]


def evaluation_headline(evaluation: Json) -> str:
    hard, mixed = (percent(evaluation[name]["accuracy"]) for name in ("hard", "mixed"))
    return (
        f"On {counted(evaluation['n_rows'], 'row')}, accuracy is {hard} with the hard rules alone, "
        f"and {mixed} with the leaky splits."
    )


def metrics_table(evaluation: Json) -> Table:
    gains = {"hard": 0.0, "mixed": evaluation["tree_gain_bits"], "true_concepts": 0.0}
    names = {**MODEL_NAMES, "true_concepts": "Hard tree, true concepts"}
    return Table(
        [Column("Model", itemgetter("name")), *_METRICS, _TOTAL_GAIN],
        [
            {"name": names[name], "tree_gain_bits": gain, **evaluation[name]}
            for name, gain in gains.items()
            if evaluation[name]
        ],
    ).without_empty_columns()


def evaluation_table(evaluation: Json) -> Table:
    paths = evaluation["paths"]
    has_joint = any(path.get("joint_accuracy") is not None for path in paths)
    columns = [
        Column("Path", itemgetter("id"), str),
        rule_column(),
        Column("Rows", itemgetter("n_rows"), count),
        *accuracy_columns(*(("sequential", "joint") if has_joint else ())),
        PATH_GAIN,
        Column(
            "Gain per split",
            lambda path: ", ".join(map(decimal, path["gains"])),
            meaning="Bits, within the rows that reach the split.",
        ),
    ]
    ranked = sorted(paths, key=lambda path: -path["n_rows"] * (path["tree_gain_bits"] or 0))
    return Table(columns, ranked).without_empty_columns()


def evaluation_outline(evaluation: Json, *, full: bool) -> Iterator[Block]:
    yield Paragraph(evaluation_headline(evaluation))
    yield metrics_table(evaluation)
    yield Heading("Paths, by their share of the tree gain")
    yield evaluation_table(evaluation).head(None if full else 10)


def frontier_headline(frontier: Json) -> str:
    first, last = frontier["points"][0], frontier["points"][-1]
    start = f"On {counted(frontier['n_rows'], 'row')}, the hard CBM's accuracy is "
    if len(frontier["points"]) == 1:
        return f"{start}{percent(first['accuracy'])}. The model has no leaky split to admit."
    return (
        f"{start}{percent(first['accuracy'])}. Admitting all {bits(last['tree_gain_bits'])} of "
        f"tree gain makes that {percent(last['accuracy'])}."
    )


def frontier_table(frontier: Json, most: int | None = None) -> Table:
    """The points from the hard CBM to the full tree (`most`, evenly spread), then the soft tree."""
    points = frontier["points"]
    if most is not None and len(points) > most:
        points = [points[round(step * (len(points) - 1) / (most - 1))] for step in range(most)]
    names = {len(points) - 1: "Full mixed tree", 0: MODEL_NAMES["hard"]}
    records = [{"name": names.get(at, "Pruned"), **point} for at, point in enumerate(points)]
    if frontier.get("soft"):
        blanks = dict.fromkeys(("tree_gain_bits", "n_leaky_splits"))
        records.append({"name": MODEL_NAMES["soft"], **blanks, **frontier["soft"]})
    columns = [
        Column("Model", itemgetter("name")),
        Column(
            "Tree gain", itemgetter("tree_gain_bits"), lambda gain: decimal(gain, 4), "In bits."
        ),
        Column("Leaky splits", itemgetter("n_leaky_splits"), count),
        *_METRICS,
    ]
    return Table(columns, records).without_empty_columns()


def frontier_outline(frontier: Json, *, full: bool) -> Iterator[Block]:
    yield Paragraph(frontier_headline(frontier))
    yield frontier_table(frontier, None if full else 12)


def interventions_headline(curves: Json) -> str:
    changes = [
        f"from {percent(curve[0])} to {percent(curve[-1])} ({MODEL_NAMES.get(name, name)})"
        for name, curve in curves["accuracy"].items()
    ]
    corrected = counted(curves["n_corrected"][-1], "concept")
    return f"Correcting {corrected} takes accuracy {words.listed(changes, most=6)}."


def interventions_table(curves: Json) -> Table:
    def column(name: str, curve: list[float]) -> Column:
        return Column(MODEL_NAMES.get(name, name), lambda step: curve[step["at"]], percent)

    return Table(
        [
            Column("Concepts corrected", itemgetter("n"), count),
            *(column(name, curve) for name, curve in curves["accuracy"].items()),
        ],
        [{"at": at, "n": n} for at, n in enumerate(curves["n_corrected"])],
    )


def interventions_outline(curves: Json, *, full: bool) -> Iterator[Block]:
    yield Paragraph(interventions_headline(curves))
    yield interventions_table(curves).head(None if full else 25)


def sweep_headline(sweep: Json) -> str:
    best = max(sweep["points"], key=itemgetter("accuracy"))
    return (
        f"The mixed tree is most accurate at leaf size {best['min_samples_leaf']:,}: "
        f"{percent(best['accuracy'])}, with {counted(best['n_nodes'], 'node')}. "
        f"Its hard rules alone give {percent(best['hard_accuracy'])}."
    )


def sweep_table(sweep: Json) -> Table:
    counts = {
        "Leaf size": "min_samples_leaf",
        "Paths": "n_paths",
        "Nodes": "n_nodes",
        "Leaky splits": "n_leaky_splits",
    }
    columns = [
        *(Column(title, itemgetter(key), count) for title, key in counts.items()),
        _TOTAL_GAIN,
        Column("Hard accuracy", itemgetter("hard_accuracy"), percent),
        Column("Mixed accuracy", itemgetter("accuracy"), percent),
        *_METRICS[1:],
    ]
    return Table(columns, sweep["points"]).without_empty_columns()


def sweep_outline(sweep: Json, *, full: bool) -> Iterator[Block]:
    yield Paragraph(sweep_headline(sweep))
    yield sweep_table(sweep)
