"""Blocks as Markdown, with GitHub's tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from conceptleak.report import blocks as parts
from conceptleak.report.blocks import Block, Facts, ShortAnswer, Table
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
    written = (text for block in parts.flattened(blocks) for text in _paragraphs(block) if text)
    return "\n\n".join([f"# {escape(title)}", *written]) + "\n"


def _paragraphs(block: Block) -> Iterator[str]:
    """Code is indented, and so has no fence that its text could close."""
    match block:
        case parts.Heading():
            yield f"## {escape(block.text)}"
        case parts.Paragraph():
            yield escape(block.text)
        case parts.Bullets():
            yield "\n".join(f"- {escape(item)}" for item in block.items)
        case parts.Lines():
            yield "\n".join(f"    {visible(line)}" for line in block.items)
        case Facts():
            if isinstance(block, ShortAnswer):
                yield f"**{block.verdict}. {escape(block.headline)}**"
            yield "\n".join(f"- **{label}:** {escape(text)}" for label, text in block.lines)
            for step in block.steps:
                yield f"**Next:** {escape(step.text)}\n\n    {step.code}".rstrip()
        case Table():
            yield _table(block)


def _table(table: Table) -> str:
    rows = [
        [escape(column.title) for column in table.columns],
        ["--:" if column.spell else ":--" for column in table.columns],
        *([escape(column.text(record)) for column in table.columns] for record in table.records),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
