"""What a mixed tree and its scores on held-out rows say, in words and tables."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter

from conceptleak.data.types import Json
from conceptleak.report import words
from conceptleak.report.blocks import (
    Block,
    Branch,
    Branches,
    Bullets,
    Column,
    Heading,
    Paragraph,
    Table,
)
from conceptleak.report.tree import Tree
from conceptleak.report.words import bits, count, counted, decimal, percent

TREE_GAIN_CAVEAT = (
    "Tree gain is what the leaky splits gain on the rows that they were fitted to. It is not an "
    "estimate of leakage: for that, run an audit."
)
MODEL_NAMES = {"hard": "Hard CBM", "mixed": "Mixed tree", "soft": "Soft tree"}
_UNTRUE = (
    "This model was fitted without true concepts, on thresholded scores in their place. Its leaky "
    "splits say nothing about leakage."
)
_TREE_GAIN = Column(
    "Tree gain", itemgetter("tree_gain_bits"), decimal, "Bits per row of the path.", bar=True
)
_METRICS = [
    Column("Accuracy", itemgetter("accuracy"), percent),
    Column("Balanced accuracy", itemgetter("balanced_accuracy"), percent),
    Column("AUC", itemgetter("auc"), decimal),
]


def ranked_paths(model: Json) -> list[Json]:
    return sorted(model["paths"], key=lambda path: -path["share_bits"])


def leaky_paths(model: Json) -> list[Json]:
    return [path for path in ranked_paths(model) if path["leaky_splits"]]


def headline(model: Json) -> str:
    n_leaky, n_paths = len(leaky_paths(model)), len(model["paths"])
    if n_paths == 1 and not n_leaky:
        return "This model is a single leaf: it gives every row the same answer."
    if not n_leaky:
        return f"This model decides by hard rules alone, on all {n_paths:,} paths."
    if n_paths == 1:
        return "This model has a single path, and it relies on leaky splits."
    return f"This model relies on leaky splits on {n_leaky:,} of its {n_paths:,} paths."


def explanation(model: Json) -> str:
    leaky = leaky_paths(model)
    if not leaky:
        return (
            "It never asks how confident the encoder is. The encoder's mistakes can still carry "
            "the label: an audit measures that part."
        )
    n_splits = sum(len(path["leaky_splits"]) for path in leaky)
    return (
        "A hard split asks whether a concept holds; a leaky split asks how confident the encoder "
        f"is. There {'is' if n_splits == 1 else 'are'} {counted(n_splits, 'leaky split')}, reached "
        f"by {percent(leaky_share(model), 0)} of the training rows, with a tree gain of "
        f"{bits(model['tree_gain_bits'])}."
    )


def leaky_share(model: Json) -> float:
    """The share of training rows that meet a leaky split."""
    return float(sum(path["n_rows"] for path in leaky_paths(model)) / model["n_rows"])


def facts(model: Json) -> str:
    return ", ".join(
        [
            counted(model["n_rows"], "training row"),
            counted(len(model["concepts"]), "concept"),
            counted(len(model["classes"]), "class", "classes"),
            counted(len(model["nodes"]), "node"),
        ]
    )


def path_table(model: Json) -> Table:
    """The model's paths, with their held-out accuracy if an evaluation came with it."""
    scored = {path["id"]: path for path in (model.get("evaluation") or {}).get("paths", [])}

    def prediction(path: Json) -> str:
        return words.class_share(model["classes"], path["class_counts"], path["prediction"])

    def carriers(path: Json) -> str:
        return ", ".join(dict.fromkeys(split["concept"] for split in path["leaky_splits"]))

    columns = [
        Column("Path", itemgetter("id"), str),
        Column("Rule", itemgetter("rule")),
        Column("Rows", itemgetter("n_rows"), count, "Training rows."),
        Column("Hard prediction", prediction, meaning="With its share of the training rows."),
        _TREE_GAIN,
        Column("Share", itemgetter("share_bits"), decimal, "Bits that it adds to the total."),
        Column("Leaky splits on", carriers),
        Column("Held-out rows", lambda path: path.get("n_scored"), count, minor=True),
        *_accuracy_columns(),
    ]
    records = [
        {**(own := scored.get(path["id"], {})), **path, "n_scored": own.get("n_rows")}
        for path in ranked_paths(model)
    ]
    return Table(columns, records).without_empty_columns()


def _accuracy_columns(*more: str) -> list[Column]:
    def column(name: str) -> Column:
        key = f"{name}_accuracy"
        return Column(f"{name.capitalize()} accuracy", lambda path: path.get(key), percent)

    return [column(name) for name in ("hard", "mixed", *more)]


def concept_table(model: Json) -> Table:
    """How the tree uses each concept."""
    uses = {
        concept["name"]: {"name": concept["name"], "hard": 0, "leaky": 0, "bits": 0.0}
        for concept in model["concepts"]
    }
    for node in model["nodes"]:
        if node["kind"] != "leaf":
            use = uses[node["concept"]]
            use[node["kind"]] += 1
            use["bits"] += node["gain_bits"] * node["n_rows"] / model["n_rows"]
    columns = [
        Column("Concept", itemgetter("name")),
        Column("Hard splits", itemgetter("hard"), count),
        Column("Leaky splits", itemgetter("leaky"), count),
        Column("Tree gain", itemgetter("bits"), decimal, "Its part of the total.", bar=True),
    ]
    return Table(columns, sorted(uses.values(), key=lambda use: (-use["bits"], -use["hard"])))


def settings(model: Json) -> list[str]:
    given = [f"{name} = {value}" for name, value in model["settings"].items() if value is not None]
    return given + [f"vetoed: {veto}" for veto in model["vetoes"]]


def cautions(model: Json) -> list[str]:
    return [] if model["settings"]["true_concepts"] else [_UNTRUE]


def branches(model: Json) -> Branches:
    """The whole tree, a node on each line."""
    tree, lines = Tree.of(model), []
    guides_below = {tree.root: ""}
    for node in tree.root.walk():
        guides = ""
        if node.parent is not None:
            own, below = ("└─ ", "   ") if node is node.parent.children[-1] else ("├─ ", "│  ")
            guides = guides_below[node.parent] + own
            guides_below[node] = guides_below[node.parent] + below
        text = node.text + (" [leaky]" if node.is_leaky else "")
        if node.path:
            text += f" [path {node.path['id']}]"
        if not node.children:
            text += f" → {tree.answer(node)}, {counted(node.n_rows, 'row')}"
        lines.append(Branch(guides, text, node.is_leaky))
    return Branches(lines)


def outline(model: Json, *, full: bool) -> Iterator[Block]:
    leaky = leaky_paths(model)
    yield Paragraph(headline(model), "leak" if leaky else "clear")
    yield Paragraph(explanation(model))
    yield Paragraph(f"{facts(model)}. {TREE_GAIN_CAVEAT if leaky else ''}".strip(), "quiet")
    yield from (Paragraph(caution, "unsure") for caution in cautions(model))
    if model.get("evaluation"):
        yield Heading("On held-out rows")
        yield Paragraph(evaluation_headline(model["evaluation"]))
        yield metrics_table(model["evaluation"])
    if full or leaky:
        yield Heading("Paths, by their share of the tree gain")
        yield path_table(model).head(None if full else min(5, len(leaky)))
    if full:
        yield from (Heading("Tree"), branches(model))
        yield from (Heading("Concepts"), concept_table(model))
        yield from (Heading("Settings"), Bullets(settings(model)))
    if model.get("frontier"):
        yield Heading("Accuracy against admitted tree gain")
        yield from frontier_outline(model["frontier"], full=full)
    if model.get("interventions"):
        yield Heading("Accuracy as concepts are corrected")
        yield from interventions_outline(model["interventions"], full=full)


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
        [Column("Model", itemgetter("name")), *_METRICS, _total_gain_column()],
        [
            {"name": names[name], "tree_gain_bits": gain, **evaluation[name]}
            for name, gain in gains.items()
            if evaluation[name]
        ],
    ).without_empty_columns()


def _total_gain_column() -> Column:
    return Column("Tree gain", itemgetter("tree_gain_bits"), decimal, "In bits.")


def evaluation_table(evaluation: Json) -> Table:
    paths = evaluation["paths"]
    has_joint = any(path.get("joint_accuracy") is not None for path in paths)
    columns = [
        Column("Path", itemgetter("id"), str),
        Column("Rule", itemgetter("rule")),
        Column("Rows", itemgetter("n_rows"), count),
        *_accuracy_columns(*(("sequential", "joint") if has_joint else ())),
        _TREE_GAIN,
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
