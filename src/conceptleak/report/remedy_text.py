"""What the remedies find: proposed concepts, and concepts beside random ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from statistics import fmean

from conceptleak.data.commands import Placeholder
from conceptleak.findings.control import AgainstRandom, ControlRecord
from conceptleak.findings.refinement import Proposal, RefinementRecord
from conceptleak.findings.tree import threshold_text
from conceptleak.report import words
from conceptleak.report.blocks import (
    Block,
    Facts,
    Heading,
    Paragraph,
    Step,
    Table,
    TableColumn,
    pictures,
    unnamed,
)
from conceptleak.report.commands import again
from conceptleak.report.drawing.charts import Chart, Range, RangeChart
from conceptleak.report.splits import SplitView
from conceptleak.report.words import counted, decimal, percent

_LEAST_BITS = 0.001  # less would be printed as 0


def refinement_outline(refinement: RefinementRecord, *, full: bool) -> Iterator[Block]:
    held, proposals = f"held on {refinement.n_held_out:,} held-out rows", refinement.proposals
    if proposals:
        yield Paragraph(f"{counted(len(proposals), 'proposal')} {held}.", "clear")
    else:
        yield Paragraph(f"No proposal {held}.", "unsure")
        yield Paragraph(
            "Nothing was shown to add to the concepts. Try other features, or more rows."
        )
    if notes := " ".join(_notes(refinement)):
        yield Paragraph(notes, "quiet")
    yield unnamed(refinement_charts(refinement))
    for index, proposal in enumerate(proposals):
        yield Heading(f"[{index}] {proposal.name}")
        yield Paragraph(_figures(proposal))
        yield from _proposal(refinement, proposal, full=full)
    if proposals:
        yield from (Heading("What to do next"), Facts(steps=[_step(refinement)]))


def _notes(refinement: RefinementRecord) -> Iterator[str]:
    if refinement.left_out:
        names = words.listed(f'"{name}"' for name in refinement.left_out)
        yield f"Left out, as ids or as copies of the label, a concept or an output: {names}."
    if refinement.n_set_aside:
        rows = counted(refinement.n_set_aside, "row")
        yield f"Set aside, since score and annotation differ: {rows}."
    if refinement.is_mostly_disputed:
        yield (
            "Score and annotation differ in most rows, so no score was split, and a rule may only "
            "mend wrong annotations. If the concepts are exact, state --exact-truth."
        )


def _step(refinement: RefinementRecord) -> Step:
    saved, table = (refinement.input.get(key) for key in ("json", "features"))
    flags = [
        "--accept",
        saved or Placeholder("JSON_OF_REFINE"),
        *["--features", table] * bool(table),
    ]
    text = "If an expert agrees with the first rule, make it a concept."
    given = "" if refinement.reads_metadata else ", <FEATURES>"
    if refinement.proposals[0].kind == "examples":
        text = "Name what sets the first two groups apart, and label the rows with it."
        flags[2:] = ["--proposal", Placeholder("0=NAME"), "--features", Placeholder("LABELLED")]
        given = ", name=<NAME>, truth=<LABELLED>"
    return Step(
        text + " The command needs refine's --json." * bool(refinement.input and not saved),
        again("fit", refinement, *flags, "--out", "model.json"),
        f"cl.MixedTreeClassifier().fit(<REFINEMENT>.proposals[0].accept(<DATA>{given}))",
    )


def _amount(bits: float) -> str:
    return decimal(bits) if bits >= _LEAST_BITS else f"under {_LEAST_BITS}"


def _explained(proposal: Proposal) -> float:
    """A difference of two estimates can pass what there was to explain."""
    return min(proposal.explained_bits, proposal.leakage_bits)


def _figures(proposal: Proposal) -> str:
    """The share is of the whole feature and the bits of one rule, so either can be nil alone."""
    rows, q_value = counted(proposal.n_rows, "row"), words.p_text(proposal.q_value, "q")
    told = f"This rule tells {_amount(proposal.label_bits)} bits of the label ({q_value})"
    leakage, explained = proposal.leakage_bits, _explained(proposal)
    leaking = f"the {decimal(leakage)} bits that leak in its {rows}"
    whole = ""
    if (share := proposal.share or 0) > 0:
        whole = f'{words.share(share)} of the leak goes with "{proposal.column}" as a whole'
    if explained >= _LEAST_BITS:
        return (
            f"{whole}. " * bool(whole) + f"{told}, and explains {_amount(explained)} of {leaking}."
        )
    if whole:
        return f"{whole}; this one rule holds too little of that to measure. {told}."
    if leakage < _LEAST_BITS:
        return f"{told}. No leakage was measured in its {rows}."
    return f"{told}. By itself it does not measurably lower {leaking}."


def _proposal(refinement: RefinementRecord, proposal: Proposal, *, full: bool) -> Iterator[Block]:
    if is_unnamed := proposal.kind == "examples":
        yield Paragraph("To name: what sets these two groups of rows apart?")
    if not (full or is_unnamed):
        return
    if proposal.above and proposal.below:
        spelt, classes = threshold_text(proposal.threshold), refinement.classes
        sides = (proposal.below, proposal.above)
        split = SplitView(proposal.column, spelt, *sides, classes, drawn=proposal)
        yield from [Paragraph(split.contrast_text)] * full
        yield from (pictures([("", split.chart)] if split.chart else []), *split.cases())
    else:
        rows = {"With it": proposal.examples_with, "Without it": proposal.examples_without}
        yield from (Paragraph(f"{k}: {', '.join(map(str, v))}.") for k, v in rows.items() if v)


def refinement_charts(refinement: RefinementRecord) -> dict[str, Chart]:
    def chart(title: str, amount: Callable[[Proposal], float]) -> Chart:
        rows = [
            Range(f"[{at}] {rule.column}", max(0.0, amount(rule)), text=_amount(amount(rule)))
            for at, rule in enumerate(refinement.proposals)
        ]
        return RangeChart(rows, title, 0.0)

    charts = {
        "told": chart("Told of the label, bits", lambda rule: rule.label_bits),
        "explained": chart("Leakage that the rule alone explains, bits", _explained),
    }
    return charts if refinement.proposals else {}


def _compared(control: ControlRecord) -> list[tuple[str, AgainstRandom]]:
    parts = (("True concepts", control.hard), ("Scores", control.soft))
    return [(name, part) for name, part in parts if part]


def control_outline(control: ControlRecord, *, full: bool) -> Iterator[Block]:
    parts = _compared(control)
    verdicts = [
        f"{name}: {'better' if part.beats_random else 'no better'} than random "
        f"({words.p_text(part.p_value)})."
        for name, part in parts
    ]
    yield Paragraph(
        " ".join(verdicts), "clear" if all(p.beats_random for _, p in parts) else "unsure"
    )
    yield Paragraph(
        f"Against {len(control.soft.random_bits)} random sets, on {control.n_rows:,} rows, under "
        "the same head. Where random concepts do as well, accuracy says nothing of what yours mean."
    )
    yield unnamed(control_charts(control))
    yield Table.of(
        parts,
        TableColumn("The head reads", lambda row: row[0]),
        TableColumn("Accuracy", lambda row: row[1].accuracy, percent),
        TableColumn("Random accuracy", lambda row: fmean(row[1].random_accuracy), percent),
        TableColumn("Bits", lambda row: row[1].bits, decimal),
        TableColumn("Random bits", lambda row: fmean(row[1].random_bits), decimal),
    )
    yield Paragraph("Random figures are means. The test is on the bits told of the label.", "quiet")


def control_charts(control: ControlRecord) -> dict[str, Chart]:
    def rows(name: str, value: float, draws: tuple[float, ...]) -> list[Range]:
        random = Range(
            "random, all draws", fmean(draws), (min(draws), max(draws)), "line", group=f"{name}:"
        )
        return [Range("yours", value, group=f"{name}:"), random]

    parts = _compared(control)
    accuracy = [row for name, p in parts for row in rows(name, p.accuracy, p.random_accuracy)]
    bits = [row for name, p in parts for row in rows(name, p.bits, p.random_bits)]
    return {
        "accuracy": RangeChart(accuracy, "Accuracy", is_percent=True),
        "bits": RangeChart(bits, "Bits of the label"),
    }
