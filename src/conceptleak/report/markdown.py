"""Blocks as Markdown, with GitHub's tables."""

from __future__ import annotations

import re
from collections.abc import Iterable

from conceptleak.report.blocks import (
    Answers,
    Block,
    Branches,
    Bullets,
    Cases,
    Heading,
    Paragraph,
    Pictures,
    ShortAnswer,
    Steps,
    Table,
)
from conceptleak.report.words import visible

_ENTITIES = {"&": "&amp;", "<": "&lt;"}
_MARKUP = re.compile(
    r"""
    [&<\\`*\[\]|~$#@{]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore within a word is harmless
    | :(?=//) | (?<=www)\.          # what makes a bare address a link
    | ^[-+=>]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?:\s|$))")


def escape(text: str) -> str:
    """Text that renders as itself."""
    escaped = _MARKUP.sub(
        lambda found: _ENTITIES.get(found.group(), "\\" + found.group()), visible(text).strip()
    )
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def to_markdown(title: str, blocks: Iterable[Block]) -> str:
    return "\n\n".join([f"# {escape(title)}", *filter(None, map(_block, blocks))]) + "\n"


def _block(block: Block) -> str:
    match block:
        case ShortAnswer():
            lines = (f"- **{label}:** {escape(text)}" for label, text in block.lines)
            steps = ["**Next:**", _block(Steps(block.steps))] * bool(block.steps)
            headline = f"**{block.verdict}. {escape(block.headline)}**"
            return "\n\n".join(filter(None, [headline, "\n".join(lines), *steps]))
        case Heading():
            return f"## {escape(block.text)}"
        case Paragraph(tone="plain" | "quiet"):
            return escape(block.text)
        case Paragraph():
            return f"**{escape(block.text)}**"
        case Bullets():
            return "\n".join(f"- {escape(item)}" for item in block.items)
        case Answers():
            return "\n".join(
                f"- {escape(answer.question)} **{escape(answer.short)}.** {escape(answer.detail)}"
                for answer in block.items
            )
        case Steps():
            # An indented block of code has no fence that its text could close.
            return "\n\n".join(
                f"{number}. {escape(step.text)}\n\n       {step.code}".rstrip()
                for number, step in enumerate(block.items, start=1)
            )
        case Cases():
            return escape(block.text)
        case Pictures():
            return ""
        case Branches():
            return "\\\n".join(
                line.guides.replace(" ", "\N{EN SPACE}") + escape(line.text) for line in block.lines
            )
        case Table():
            return _table(block)


def _table(table: Table) -> str:
    rows = [
        [escape(column.title) for column in table.columns],
        ["--:" if column.spell else ":--" for column in table.columns],
        *([escape(column.text(record)) for column in table.columns] for record in table.records),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
