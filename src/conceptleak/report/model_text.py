"""What a mixed tree says, in words and tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from conceptleak.findings.concepts import ConceptQuality
from conceptleak.findings.evaluation import PathEvaluation
from conceptleak.findings.model import ModelDescription, ModelPath
from conceptleak.findings.tree import Node
from conceptleak.report import study_text, words
from conceptleak.report.blocks import (
    Block,
    Branch,
    Branches,
    Bullets,
    Heading,
    Paragraph,
    Table,
    TableColumn,
    rule_column,
)
from conceptleak.report.quality import QUALITY_COLUMNS
from conceptleak.report.tree import TreeView
from conceptleak.report.words import bits, count, counted, decimal, percent

TREE_GAIN_CAVEAT = (
    "Tree gain is what the leaky splits gain on the rows that they were fitted to. It is not an "
    "estimate of leakage: for that, run an audit."
)
_UNTRUE = (
    "This model was fitted without true concepts, on thresholded scores in their place. Its leaky "
    "splits say nothing about leakage."
)


def ranked_paths(model: ModelDescription) -> list[ModelPath]:
    return sorted(model.paths, key=lambda path: -path.share_bits)


def leaky_paths(model: ModelDescription) -> list[ModelPath]:
    return [path for path in ranked_paths(model) if path.leaky_splits]


def headline(model: ModelDescription) -> str:
    n_leaky, n_paths = len(leaky_paths(model)), len(model.paths)
    if n_paths == 1 and not n_leaky:
        return "This model is a single leaf: it gives every row the same answer."
    if not n_leaky:
        return f"This model decides by hard rules alone, on all {n_paths:,} paths."
    if n_paths == 1:
        return "This model has a single path, and it relies on leaky splits."
    some = "all" if n_leaky == n_paths else f"{n_leaky:,} of"
    return f"This model relies on leaky splits on {some} its {n_paths:,} paths."


def explanation(model: ModelDescription) -> str:
    leaky = leaky_paths(model)
    if not leaky:
        return (
            "It never asks how confident the encoder is. The encoder's mistakes can still carry "
            "the label: an audit measures that part."
        )
    n_splits = sum(len(path.leaky_splits) for path in leaky)
    return (
        "A hard split asks whether a concept holds; a leaky split asks how confident the encoder "
        f"is. There {'is' if n_splits == 1 else 'are'} {counted(n_splits, 'leaky split')}, reached "
        f"by {percent(leaky_share(model), 0)} of the training rows, with a tree gain of "
        f"{bits(model.tree_gain_bits)}."
    )


def leaky_share(model: ModelDescription) -> float:
    """The share of training rows that meet a leaky split."""
    return float(sum(path.n_rows for path in leaky_paths(model)) / model.n_rows)


def facts(model: ModelDescription) -> str:
    return ", ".join(
        [
            counted(model.n_rows, "training row"),
            counted(len(model.concepts), "concept"),
            counted(len(model.classes), "class", "classes"),
            counted(len(model.nodes), "node"),
        ]
    )


def held_out(model: ModelDescription, path: ModelPath) -> PathEvaluation | None:
    """The path's accuracy, if an evaluation came with the model."""
    return model.evaluation.paths[path.id] if model.evaluation else None


def path_table(model: ModelDescription, *, brief: bool = False) -> Table:
    def carriers(path: ModelPath) -> str:
        return words.listed(dict.fromkeys(split.concept for split in path.leaky_splits))

    def scored(column: TableColumn[PathEvaluation]) -> TableColumn[ModelPath]:
        def value(path: ModelPath) -> object:
            return column.value(figures) if (figures := held_out(model, path)) else None

        return TableColumn(column.title, value, column.spell, minor=column.minor)

    return Table.of(
        ranked_paths(model),
        TableColumn("Path", lambda path: path.id, str),
        rule_column(brief=brief),
        TableColumn("Rows", lambda path: path.n_rows, count, "Training rows."),
        TableColumn(
            "Hard prediction",
            lambda path: words.predicted(model.classes, path),
            meaning="With its share of the training rows.",
        ),
        study_text.PATH_GAIN,
        TableColumn(
            "Share", lambda path: path.share_bits, decimal, "Bits that it adds to the total."
        ),
        TableColumn("Leaky splits on", carriers),
        scored(TableColumn("Held-out rows", lambda path: path.n_rows, count, minor=True)),
        *map(scored, study_text.PATH_ACCURACIES),
    )


class _ConceptUse(ConceptQuality):
    name: str
    n_hard: int
    n_leaky: int
    bits: float


def concept_table(model: ModelDescription) -> Table:
    """How the tree uses each concept, and its quality if rows came with the model."""
    splits: dict[str | None, list[Node]] = defaultdict(list)
    for node in model.nodes:
        splits[node.concept].append(node)
    uses = [
        _ConceptUse(
            n_hard=sum(node.kind == "hard" for node in splits[concept.name]),
            n_leaky=sum(node.kind == "leaky" for node in splits[concept.name]),
            bits=sum((n.gain_bits * n.n_rows / model.n_rows for n in splits[concept.name]), 0.0),
            **{name: value for name, value in concept.items() if name != "levels"},
        )
        for concept in model.concepts
    ]
    return Table.of(
        sorted(uses, key=lambda use: (-use.bits, -use.n_hard)),
        TableColumn("Concept", lambda use: use.name),
        TableColumn("Hard splits", lambda use: use.n_hard, count),
        TableColumn("Leaky splits", lambda use: use.n_leaky, count),
        TableColumn("Tree gain", lambda use: use.bits, decimal, "Its part of the total.", bar=True),
        *QUALITY_COLUMNS,
    )


def settings(model: ModelDescription) -> list[str]:
    given = [f"{name} = {value}" for name, value in model.settings.items() if value is not None]
    return given + [f"vetoed: {veto}" for veto in model.vetoes]


def cautions(model: ModelDescription) -> list[str]:
    return [] if model.settings.true_concepts else [_UNTRUE]


def branches(model: ModelDescription) -> Branches:
    """The whole tree, a node on each line."""
    tree, lines = TreeView.of(model), []
    guides_below = {tree.root: ""}
    for node in tree.root.walk():
        guides = ""
        if node.parent is not None:
            branch, below = ("└─ ", "   ") if node is node.parent.children[-1] else ("├─ ", "│  ")
            guides = guides_below[node.parent] + branch
            guides_below[node] = guides_below[node.parent] + below
        text = node.text + (" [leaky]" if node.is_leaky else "")
        if node.is_end:
            text += f" [path {node.path}]"
        if not node.children:
            text += f" → {tree.answer(node.finding)}, {counted(node.n_rows, 'row')}"
        lines.append(Branch(guides, text, node.is_leaky))
    return Branches(lines)


def outline(model: ModelDescription, *, full: bool) -> Iterator[Block]:
    leaky = leaky_paths(model)
    yield Paragraph(headline(model), "leak" if leaky else "clear")
    yield Paragraph(explanation(model))
    yield Paragraph(f"{facts(model)}. {TREE_GAIN_CAVEAT if leaky else ''}".strip(), "quiet")
    yield from (Paragraph(caution, "unsure") for caution in cautions(model))
    if model.evaluation:
        yield Heading("On held-out rows")
        yield Paragraph(study_text.evaluation_headline(model.evaluation))
        yield study_text.metrics_table(model.evaluation)
    if full or leaky:
        yield Heading("Paths, by their share of the tree gain")
        yield path_table(model, brief=not full).head(None if full else min(5, len(leaky)))
    if full:
        yield from (Heading("Tree"), branches(model))
        yield from (Heading("Concepts"), concept_table(model))
        yield from (Heading("Settings"), Bullets(settings(model)))
    if model.frontier:
        yield Heading("Accuracy against admitted tree gain")
        yield from study_text.frontier_outline(model.frontier, full=full)
    if model.interventions:
        yield Heading("Accuracy as concepts are corrected")
        yield from study_text.interventions_outline(model.interventions, full=full)
