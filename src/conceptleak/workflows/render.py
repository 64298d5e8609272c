"""One result, shown as text, a page, Markdown, JSON or a figure."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json
from conceptleak.io import atomic
from conceptleak.report import markdown, terminal
from conceptleak.report.kinds import KINDS


class Rendering:
    """A result, ready to be shown or saved."""

    def __init__(self, content: Json) -> None:
        self._content = content
        self._kind = KINDS[content["kind"]]

    def text(self, *, full: bool = False, width: int = 100) -> str:
        """A plain summary. `full` lists every path and concept, and a model's whole tree."""
        return terminal.to_text(self._kind.outline(self._content, full=full), width)

    def print(self, *, full: bool = False, file: TextIO | None = None) -> None:
        """Print `text`, in colour on a terminal."""
        terminal.show(self._kind.outline(self._content, full=full), file)

    def markdown(self) -> str:
        return markdown.to_markdown(self._kind.title, self._kind.outline(self._content, full=True))

    def save(self, file: atomic.PathLike) -> None:
        suffix = Path(file).suffix.lower()
        if suffix == ".json":
            atomic.write_json(file, self._content)
        elif suffix == ".md":
            atomic.write_text(file, self.markdown())
        else:
            raise InputError(f"Cannot write {file}: use .md or .json.")


def render(
    thing: Any, *, evaluation: Any = None, frontier: Any = None, interventions: Any = None
) -> Rendering:
    """Show an audit, a fitted model, an evaluation, a frontier or intervention curves."""
    given = {"evaluation": evaluation, "frontier": frontier, "interventions": interventions}
    parts = {name: _plain(part) for name, part in given.items() if part is not None}
    return Rendering({"format_version": 1, **_plain(thing), **parts})


def _plain(thing: Any) -> Json:
    if isinstance(thing, Mapping):
        return dict(thing)
    return dict(thing.to_dict() if hasattr(thing, "to_dict") else thing.describe())
