"""What the remedies find: proposed concepts, and concepts beside random ones."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

from conceptleak.findings.control import ControlResult
from conceptleak.findings.refinement import Refinement
from conceptleak.report.blocks import Block, Bullets, Heading, Paragraph
from conceptleak.report.words import decimal, percent


def refinement_outline(refinement: Refinement, *, full: bool) -> Iterator[Block]:
    held = f"held on {refinement.n_held_out:,} held-out rows"
    yield Paragraph(f"Proposals that {held}:" if refinement.proposals else f"No proposal {held}.")
    for index, proposal in enumerate(refinement.proposals):
        yield Heading(f"[{index}] {proposal.name}")
        yield Paragraph(
            f"Tells {decimal(proposal.label_bits)} bits of the label, and explains "
            f"{decimal(proposal.explained_bits)} of the {decimal(proposal.leakage_bits)} bits "
            f"that leak in its {proposal.n_rows:,} rows."
        )


def control_outline(control: ControlResult, *, full: bool) -> Iterator[Block]:
    yield Paragraph(f"Against {len(control.soft.random_bits)} random sets:")
    yield Bullets(
        [
            f"{title}: {'better' if part.beats_random else 'no better'} than random. Accuracy "
            f"{percent(part.accuracy)} against {percent(fmean(part.random_accuracy))}."
            for title, part in (("True concepts", control.hard), ("Scores", control.soft))
            if part
        ]
    )
