"""What a mixed tree says, in words and tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from conceptleak.data.commands import Placeholder, command
from conceptleak.findings.model import ModelPath, ModelRecord, Revision, ScoredConcept
from conceptleak.report import path_view, study_text, words
from conceptleak.report.blocks import (
    Block,
    Bullets,
    Heading,
    Paragraph,
    ShortAnswer,
    Step,
    Table,
    TableColumn,
    Tone,
)
from conceptleak.report.drawing.charts import Chart, Range, RangeChart
from conceptleak.report.path_view import PathView
from conceptleak.report.quality import QUALITY_COLUMNS, reliability
from conceptleak.report.splits import SplitView
from conceptleak.report.tree import TreeView, prediction
from conceptleak.report.words import bits, count, counted, decimal, percent

_UNTRUE = (
    "This model was fitted without true concepts, on thresholded scores in their place. Its leaky "
    "splits say nothing about leakage."
)
_UNMEASURED = (
    "Not measured yet. Even hard rules can have some: wrong concepts can follow the label."
)
_RECOUNTED = (
    "Its sub-trees were fitted on the rows that predicted concepts send to them, so they read the "
    "encoder's mistakes as signs of the label. That holds for this encoder alone."
)
_WHERE = "These paths add most to the tree gain. Veto the splits that make no sense to an expert."
_UNSAVED = "Your head is not in the model's file, so rows must bring its predictions."


def ranked_paths(model: ModelRecord) -> list[ModelPath]:
    return sorted(model.paths, key=lambda path: (-path.share_bits, path.use != "head"))


def leaky_paths(model: ModelRecord) -> list[ModelPath]:
    return [path for path in ranked_paths(model) if path.leaky_splits]


def admitted_paths(model: ModelRecord) -> list[ModelPath]:
    return [path for path in model.paths if path.use == "head"]


def _recounted_paths(model: ModelRecord) -> list[ModelPath]:
    is_predicted = model.settings.subtree_rows == "predicted"
    return [path for path in model.paths if is_predicted and path.use not in ("hard", "head")]


def _consulted(model: ModelRecord) -> set[str | None]:
    """The concepts that the tree asks about, and the accepted ones in the rules of those."""
    asked = {node.concept for node in model.nodes}
    for later in reversed(model.derived):  # A rule can name only those accepted before it.
        if later.name in asked:
            rule = f" and {later.rule}"
            asked |= {one.name for one in model.derived if f" and {one.name} = " in rule}
    return asked


def _some(paths: list[ModelPath], model: ModelRecord) -> str:
    if len(model.paths) == 1:
        return "its single path"
    some = "all" if len(paths) == len(model.paths) else f"{len(paths):,} of"
    return f"{some} its {len(model.paths):,} paths"


def _verdict(model: ModelRecord) -> tuple[str, str]:
    """The badge and the headline."""
    if admitted := admitted_paths(model):
        return "Uses your head", f"This model lets your head decide on {_some(admitted, model)}."
    if recounted := _recounted_paths(model):
        return "Reads mistakes", f"This model reads wrong concepts on {_some(recounted, model)}."
    if leaky := leaky_paths(model):
        return "Uses leaky splits", f"This model relies on leaky splits on {_some(leaky, model)}."
    accepted = [rule.name for rule in model.derived if rule.reads_score]
    if read := words.listed(name for name in accepted if name in _consulted(model)):
        return "Reads a score", f"This model's rules read a score, through {read}."
    if accepted:
        return "Hard rules only", "This model's rules leave its accepted split on a score unused."
    if len(model.paths) == 1:
        return "Hard rules only", "This model is a single leaf: it gives every row the same answer."
    paths = _some(model.paths, model)
    return "Hard rules only", f"This model decides by hard rules alone, on {paths}."


def short_answer(model: ModelRecord) -> ShortAnswer:
    lines, scored = [], model.evaluation
    if leaky := leaky_paths(model):
        splits = counted(sum(len(path.leaky_splits) for path in leaky), "leaky split")
        share = percent(sum(path.n_rows for path in leaky) / model.n_rows, 0)
        text = f"{splits}, asking how sure the encoder is, on {share} of the training rows."
        lines.append(("Splits", f"{text} The tree gain is {bits(model.tree_gain_bits)}."))
    if scored:
        lines.append(("Accuracy", study_text.evaluation_headline(scored)))
        lines += study_text.evaluation_lines(scored)
    else:
        lines.append(("Reliance", _UNMEASURED))
    verdict, headline = _verdict(model)
    is_cleared = scored and scored.reliance and (scored.reliance.low or 1) < 0
    tone: Tone = "clear" if is_cleared else "unsure"
    tone = tone if verdict == "Hard rules only" else "leak"
    return ShortAnswer(lines, list(_steps(model)), verdict=verdict, headline=headline, tone=tone)


def _steps(model: ModelRecord) -> Iterator[Step]:
    file, rows, scored = model.file or Placeholder("MODEL"), Placeholder("ROWS"), model.evaluation
    is_ranked_on = scored and model.head and [p.n_rows for p in scored.paths] == model.head.n_rows
    if not scored or scored.on_training_rows or is_ranked_on:
        typed = command("evaluate", file, rows)
        yield Step("Score it on rows that it has not seen.", typed, "model.evaluate(<ROWS>)")
    if model.head:
        out = study_text.named_beside(model.file, ".onnx")
        if model.head.kind == "linear":
            typed = command("export", file, "--out", out)
            yield Step("Export it, with its head.", typed, f"model.export_onnx({out!r})")
        return
    flags = ["--admit", rows, "--head", Placeholder("HEAD"), "--max-share", 0.5]
    yield Step(
        "For more accuracy, let your own head decide on some paths.",
        command("revise", file, *flags, "--out", "shipped.json"),
        "model.admit(<ROWS>, head=<HEAD>, max_share=0.5)",
    )


def without_splits(model: ModelRecord, path: ModelPath) -> str:
    """Who decides on a path that has no leaky split."""
    text = {"hard": "This path uses no leaky split.", "head": "This path is admitted."}.get(
        path.use, "This path gives the class of the rows that their predicted concepts send here."
    )
    if (head := model.head) and (n_rows := head.n_rows[path.id]):
        own, rule = (percent(n[path.id] / n_rows, 0) for n in (head.head_right, head.rule_right))
        text += (
            f" Of {counted(n_rows, 'row')} here, your head got {own} right, and the rule {rule}."
        )
    return text


def path_table(model: ModelRecord) -> Table:
    def carriers(path: ModelPath) -> str:
        return words.listed(dict.fromkeys(split.concept for split in path.leaky_splits))

    def scored(title: str, field: str, spell: Callable[[Any], str]) -> TableColumn[ModelPath]:
        paths = model.evaluation.paths if model.evaluation else None
        return TableColumn(title, lambda path: paths and getattr(paths[path.id], field), spell)

    return Table.of(
        ranked_paths(model),
        TableColumn("Path", lambda path: path.id, str),
        TableColumn("Rule", lambda path: path.rule),
        TableColumn("Rows", lambda path: path.n_rows, count, "Training rows."),
        TableColumn("Hard prediction", lambda path: prediction(model, path)),
        study_text.PATH_GAIN,
        TableColumn("Leaky splits on", carriers, minor=True),
        TableColumn("Encoder", lambda path: path.use if len(model.encoders) > 1 else ""),
        TableColumn("Admitted", lambda path: "yes" * (path.use == "head")),
        scored("Scored rows", "n_rows", count),
        scored("Hard accuracy", "hard_accuracy", percent),
        scored("Mixed accuracy", "mixed_accuracy", percent),
    )


def concept_table(model: ModelRecord) -> Table:
    """How the tree uses each concept, and its quality if rows came with the model."""
    n_splits = Counter((node.concept, node.kind) for node in model.nodes)
    gains: dict[str | None, float] = defaultdict(float)
    for node in model.nodes:
        gains[node.concept] += node.gain_bits * node.n_rows / model.n_rows
    concepts = [ScoredConcept(**{"reliability": [], **vars(one)}) for one in model.concepts]
    return Table.of(
        sorted(concepts, key=lambda concept: -gains[concept.name]),
        TableColumn("Concept", lambda concept: concept.name),
        TableColumn("Hard splits", lambda concept: n_splits[concept.name, "hard"], count),
        TableColumn("Leaky splits", lambda concept: n_splits[concept.name, "leaky"], count),
        TableColumn("Tree gain, bits", lambda concept: gains[concept.name], decimal, bar=True),
        *QUALITY_COLUMNS,
    )


def settings(model: ModelRecord) -> list[str]:
    lines = [
        f"{name} = {value}" for name, value in vars(model.settings).items() if value is not None
    ]
    for encoder in model.encoders:
        cutoffs = [f"{name} above {value:g}" for name, value in encoder.cutoffs.items()]
        name = f"{encoder.name} encoder" if len(model.encoders) > 1 else "encoder"
        text = (
            f"{name}: {encoder.scale} scores, {'' if encoder.is_calibrated else 'not '}calibrated"
        )
        lines.append(f"{text}; present means {words.listed(cutoffs, 4)}" if cutoffs else text)
    lines += [f"{derived.name} is computed, as {derived.rule}" for derived in model.derived]
    return lines + [f"vetoed: {veto}" for veto in model.vetoes]


def cautions(model: ModelRecord) -> list[str]:
    notes = [] if model.settings.true_concepts else [_UNTRUE]
    notes += [_RECOUNTED] * bool(_recounted_paths(model))
    notes += [_UNSAVED] * bool(admitted_paths(model) and model.head and model.head.kind != "linear")
    if idle := [rule.name for rule in model.derived if rule.name not in _consulted(model)]:
        notes.append(
            f"No rule uses the accepted concept {words.listed(idle)}, so it changes nothing."
        )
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
        if full and revision.removed and revision.action != "admit":
            yield Bullets([f"Path {split.path}: {split.text}" for split in revision.removed])


def _revision(revision: Revision) -> str:
    splits = counted(len(revision.removed), "leaky split")
    if revision.action == "admit":
        replaced = f" It replaces {splits}." if revision.removed else ""
        return f"Your head was admitted on {revision.subject}.{replaced}"
    name = {"veto": "The veto of {}", "budget": "The budget of {} bits", "use": "The choice {}"}
    if revision.n_withdrawn:
        paths = counted(revision.n_withdrawn, "path")
        return f"{name[revision.action].format(revision.subject)} took {paths} from your head."
    did = f"removed {splits if revision.removed else 'nothing'}"
    did += f" and added {revision.n_added:,}" if revision.n_added else ""
    before, after = map(decimal, (revision.gain_before_bits, revision.gain_after_bits))
    gain = f"stays at {after}" if before == after else f"went from {before} to {after}"
    return f"{name[revision.action].format(revision.subject)} {did}. The tree gain {gain} bits."


def _view(model: ModelRecord, path: ModelPath) -> PathView:
    if not path.leaky_splits:
        return PathView(path, model.classes, without_splits(model, path))
    table = Table.of(
        path.leaky_splits,
        TableColumn("Leaky split", lambda split: split.text),
        TableColumn("Rows", lambda split: split.n_rows, count),
        TableColumn("Gain, bits", lambda split: split.gain_bits, decimal),
    )
    gains = words.listed(
        f"{name} {bits(gain)}" for name, gain in (path.gain_by_encoder or {}).items()
    )
    details: list[Block] = [table, *[Paragraph(f"Tree gain by encoder: {gains}.")] * bool(gains)]
    split = SplitView.of_model(model, path)
    return PathView(path, model.classes, split.finding, True, split, details)


def charts(model: ModelRecord) -> dict[str, Chart]:
    ranges = [Range(f"Path {p.id}", p.tree_gain_bits, colour="leak") for p in ranked_paths(model)]
    return {"tree_gain": RangeChart(ranges[:15], "Tree gain, bits per row of the path", 0.0)}


def outline(model: ModelRecord, *, full: bool) -> Iterator[Block]:
    yield short_answer(model)
    yield from (Paragraph(caution, "unsure") for caution in cautions(model))
    if full and model.evaluation:
        yield study_text.metrics_table(model.evaluation)
    sizes = {"concept": len(model.concepts), "class": len(model.classes), "node": len(model.nodes)}
    counts = ", ".join(counted(size, noun) for noun, size in sizes.items())
    yield from [Paragraph(f"{counted(model.n_rows, 'training row')}, {counts}.", "quiet")] * full
    yield from revisions(model, full=full)
    if full:
        views = [_view(model, path) for path in ranked_paths(model)]
        if leaky_paths(model):
            yield from (Heading("Where"), Paragraph(f"{_WHERE} {study_text.TREE_GAIN_CAVEAT}"))
            yield path_view.worst(views)
        lead = "Hard splits on the concepts lead each row to a path."
        yield from path_view.sections(TreeView.of(model), path_table(model), views, lead)
        yield from (Heading("Concepts", "Concepts"), concepts := concept_table(model))
        yield from (reliability(concepts.records), Heading("Settings"), Bullets(settings(model)))
    if model.frontier:
        admitted = "the share of rows admitted" if model.frontier.has_head else "tree gain"
        yield Heading(f"Accuracy against {admitted}", "Frontier")
        yield from study_text.frontier_outline(model.frontier, full=full)
    if model.interventions:
        yield Heading("Accuracy as concepts are corrected", "Corrections")
        yield from study_text.interventions_outline(model.interventions, full=full)
