"""What a mixed tree says, in words and tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from conceptleak.findings.concepts import ConceptQuality
from conceptleak.findings.evaluation import PathEvaluation
from conceptleak.findings.model import ModelPath, ModelRecord, Revision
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
from conceptleak.report.tree import TreeView, prediction
from conceptleak.report.words import bits, count, counted, decimal, percent

_UNTRUE = (
    "This model was fitted without true concepts, on thresholded scores in their place. Its leaky "
    "splits say nothing about leakage."
)


def ranked_paths(model: ModelRecord) -> list[ModelPath]:
    return sorted(model.paths, key=lambda path: -path.share_bits)


def leaky_paths(model: ModelRecord) -> list[ModelPath]:
    return [path for path in ranked_paths(model) if path.leaky_splits]


def headline(model: ModelRecord) -> str:
    n_leaky, n_paths = len(leaky_paths(model)), len(model.paths)
    if n_paths == 1 and not n_leaky:
        return "This model is a single leaf: it gives every row the same answer."
    if not n_leaky:
        return f"This model decides by hard rules alone, on all {n_paths:,} paths."
    if n_paths == 1:
        return "This model has a single path, and it relies on leaky splits."
    some = "all" if n_leaky == n_paths else f"{n_leaky:,} of"
    return f"This model relies on leaky splits on {some} its {n_paths:,} paths."


def explanation(model: ModelRecord) -> str:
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


def leaky_share(model: ModelRecord) -> float:
    """The share of training rows that meet a leaky split."""
    return float(sum(path.n_rows for path in leaky_paths(model)) / model.n_rows)


def facts(model: ModelRecord) -> str:
    return ", ".join(
        [
            counted(model.n_rows, "training row"),
            counted(len(model.concepts), "concept"),
            counted(len(model.classes), "class", "classes"),
            counted(len(model.nodes), "node"),
            *["2 encoders"] * (len(model.encoders) > 1),
        ]
    )


def scored_rows(model: ModelRecord) -> str:
    is_training = model.evaluation and model.evaluation.on_training_rows
    return "scored training row" if is_training else "held-out row"


def held_out(model: ModelRecord, path: ModelPath) -> PathEvaluation | None:
    """The path's accuracy, if an evaluation came with the model."""
    return model.evaluation.paths[path.id] if model.evaluation else None


def path_table(model: ModelRecord, *, brief: bool = False) -> Table:
    def carriers(path: ModelPath) -> str:
        return words.listed(dict.fromkeys(split.concept for split in path.leaky_splits))

    def scored(column: TableColumn[PathEvaluation]) -> TableColumn[ModelPath]:
        def value(path: ModelPath) -> object:
            return column.value(figures) if (figures := held_out(model, path)) else None

        return TableColumn(column.title, value, column.spell, minor=column.minor)

    return Table.of(
        ranked_paths(model),
        TableColumn("Path", lambda path: path.id, str),
        rule_column(model.paths, brief=brief),
        TableColumn("Rows", lambda path: path.n_rows, count, "Training rows."),
        TableColumn(
            "Hard prediction",
            lambda path: prediction(model, path),
            meaning="With its share of the training rows.",
        ),
        study_text.PATH_GAIN,
        TableColumn(
            "Share", lambda path: path.share_bits, decimal, "Bits that it adds to the total."
        ),
        TableColumn("Leaky splits on", carriers),
        TableColumn("Encoder", lambda path: path.use if len(model.encoders) > 1 else ""),
        scored(
            TableColumn(
                words.capital(f"{scored_rows(model)}s"), lambda path: path.n_rows, count, minor=True
            )
        ),
        *map(scored, study_text.PATH_ACCURACIES),
    )


class _ConceptUse(ConceptQuality):
    name: str
    n_hard: int
    n_leaky: int
    bits: float


def concept_table(model: ModelRecord) -> Table:
    """How the tree uses each concept, and its quality if rows came with the model."""
    splits: dict[str | None, list[Node]] = defaultdict(list)
    for node in model.nodes:
        splits[node.concept].append(node)
    uses = [
        _ConceptUse(
            n_hard=sum(node.kind == "hard" for node in splits[concept.name]),
            n_leaky=sum(node.kind == "leaky" for node in splits[concept.name]),
            bits=sum((n.gain_bits * n.n_rows / model.n_rows for n in splits[concept.name]), 0.0),
            **{name: value for name, value in vars(concept).items() if name != "levels"},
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


def settings(model: ModelRecord) -> list[str]:
    lines = [
        f"{name} = {value}" for name, value in vars(model.settings).items() if value is not None
    ]
    for encoder in model.encoders:
        cutoffs = [f"{name} above {value:g}" for name, value in encoder.cutoffs.items()]
        lines.append(
            f"{encoder.name + ' ' if len(model.encoders) > 1 else ''}encoder: {encoder.scale} "
            f"scores, {'calibrated' if encoder.is_calibrated else 'not calibrated'}"
            + f"; present means {words.listed(cutoffs, 4)}"
            * bool(cutoffs)
        )
    lines += [f"{derived.name} is computed, as {derived.rule}" for derived in model.derived]
    return lines + [f"vetoed: {veto}" for veto in model.vetoes]


def cautions(model: ModelRecord) -> list[str]:
    notes = [] if model.settings.true_concepts else [_UNTRUE]
    if weights := model.class_weights:
        pairs = (
            f"{name}: {weight:.3g}" for name, weight in zip(model.classes, weights, strict=True)
        )
        notes.append(
            f"Classes have weights ({words.listed(pairs, 4)}). Predictions and probabilities "
            "follow the weighted shares, which are not risks; the observed share is given first."
        )
    return notes


def revisions(model: ModelRecord, *, full: bool) -> Iterator[Block]:
    """What each veto, budget and choice took from the model, and why."""
    if model.revisions:
        yield Heading("Revisions")
    for revision in model.revisions:
        yield Paragraph(_revision(revision))
        if revision.removed:
            yield _removed(revision).head(None if full else 5)


def _revision(revision: Revision) -> str:
    name = {"veto": "The veto of {}", "budget": "The budget of {} bits", "use": "The choice {}"}
    did = f"removed {counted(len(revision.removed), 'leaky split')}"
    did = did if revision.removed else "removed nothing"
    did += f" and added {revision.n_added:,}" if revision.n_added else ""
    before, after = map(decimal, (revision.gain_before_bits, revision.gain_after_bits))
    gain = f"stays at {after}" if before == after else f"went from {before} to {after}"
    return f"{name[revision.action].format(revision.subject)} {did}. The tree gain {gain} bits."


def _removed(revision: Revision) -> Table:
    reason = {"veto": "vetoed", "budget": "over the budget", "use": "another choice"}[
        revision.action
    ]
    return Table.of(
        revision.removed,
        TableColumn("Path", lambda split: split.path, str),
        TableColumn("Removed split", lambda split: split.text),
        TableColumn("Rows", lambda split: split.n_rows, count),
        TableColumn("Share, bits", lambda split: split.share_bits, decimal),
        TableColumn(
            "Why", lambda split: "below a removed split" if split.is_below_removed else reason
        ),
    )


def branches(model: ModelRecord) -> Branches:
    """The whole tree, a node on each line."""
    tree, lines = TreeView.of(model), []
    guides_below = {tree.root: ""}
    for node in tree.root.walk():
        guides = ""
        if node.parent is not None:
            branch, below = ("└─ ", "   ") if node is node.parent.children[-1] else ("├─ ", "│  ")
            guides = guides_below[node.parent] + branch
            guides_below[node] = guides_below[node.parent] + below
        text = node.text + (f" [leaky] [{node.rank}]" if node.is_leaky else "")
        if node.is_end:
            text += f" [path {node.path}]"
        if not node.children:
            text += f" → {tree.answer(node.finding)}, {counted(node.n_rows, 'row')}"
        lines.append(Branch(guides, text, node.is_leaky))
    return Branches(lines)


def outline(model: ModelRecord, *, full: bool) -> Iterator[Block]:
    leaky = leaky_paths(model)
    yield Paragraph(headline(model), "leak" if leaky else "clear")
    yield Paragraph(explanation(model))
    yield Paragraph(
        f"{facts(model)}. {study_text.TREE_GAIN_CAVEAT if leaky else ''}".strip(), "quiet"
    )
    yield from (Paragraph(caution, "unsure") for caution in cautions(model))
    if model.evaluation:
        yield Heading(f"On {scored_rows(model)}s")
        yield Paragraph(study_text.evaluation_headline(model.evaluation))
        yield study_text.metrics_table(model.evaluation)
    yield from revisions(model, full=full)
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
