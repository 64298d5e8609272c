"""What a mixed tree says, in words and tables."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter

from conceptleak.data.types import Json
from conceptleak.report import study_text, words
from conceptleak.report.blocks import (
    Block,
    Branch,
    Branches,
    Bullets,
    Column,
    Heading,
    Paragraph,
    Table,
    rule_column,
)
from conceptleak.report.quality import QUALITY_COLUMNS
from conceptleak.report.tree import Tree
from conceptleak.report.words import bits, count, counted, decimal, percent

TREE_GAIN_CAVEAT = (
    "Tree gain is what the leaky splits gain on the rows that they were fitted to. It is not an "
    "estimate of leakage: for that, run an audit."
)
_UNTRUE = (
    "This model was fitted without true concepts, on thresholded scores in their place. Its leaky "
    "splits say nothing about leakage."
)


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
    some = "all" if n_leaky == n_paths else f"{n_leaky:,} of"
    return f"This model relies on leaky splits on {some} its {n_paths:,} paths."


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


def scored_paths(model: Json) -> list[Json]:
    """The ranked paths, with their held-out accuracy if an evaluation came with the model."""
    scored = {path["id"]: path for path in (model.get("evaluation") or {}).get("paths", [])}
    return [
        {**(own := scored.get(path["id"], {})), **path, "n_scored": own.get("n_rows")}
        for path in ranked_paths(model)
    ]


def prediction(model: Json, path: Json) -> str:
    return words.class_share(model["classes"], path["class_counts"], path["prediction"])


def path_table(model: Json, *, brief: bool = False) -> Table:
    def carriers(path: Json) -> str:
        return words.listed(dict.fromkeys(split["concept"] for split in path["leaky_splits"]))

    columns = [
        Column("Path", itemgetter("id"), str),
        rule_column(brief=brief),
        Column("Rows", itemgetter("n_rows"), count, "Training rows."),
        Column(
            "Hard prediction",
            lambda path: prediction(model, path),
            meaning="With its share of the training rows.",
        ),
        study_text.PATH_GAIN,
        Column("Share", itemgetter("share_bits"), decimal, "Bits that it adds to the total."),
        Column("Leaky splits on", carriers),
        Column("Held-out rows", itemgetter("n_scored"), count, minor=True),
        *study_text.accuracy_columns(),
    ]
    return Table(columns, scored_paths(model)).without_empty_columns()


def concept_table(model: Json) -> Table:
    """How the tree uses each concept, and its quality if rows came with the model."""
    uses = {
        concept["name"]: {**concept, "hard": 0, "leaky": 0, "bits": 0.0}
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
        *QUALITY_COLUMNS,
    ]
    ranked = sorted(uses.values(), key=lambda use: (-use["bits"], -use["hard"]))
    return Table(columns, ranked).without_empty_columns()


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
        yield Paragraph(study_text.evaluation_headline(model["evaluation"]))
        yield study_text.metrics_table(model["evaluation"])
    if full or leaky:
        yield Heading("Paths, by their share of the tree gain")
        yield path_table(model, brief=not full).head(None if full else min(5, len(leaky)))
    if full:
        yield from (Heading("Tree"), branches(model))
        yield from (Heading("Concepts"), concept_table(model))
        yield from (Heading("Settings"), Bullets(settings(model)))
    if model.get("frontier"):
        yield Heading("Accuracy against admitted tree gain")
        yield from study_text.frontier_outline(model["frontier"], full=full)
    if model.get("interventions"):
        yield Heading("Accuracy as concepts are corrected")
        yield from study_text.interventions_outline(model["interventions"], full=full)
