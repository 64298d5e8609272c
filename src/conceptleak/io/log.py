"""What a reader understood, and its doubts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from conceptleak.data.errors import Notice


@dataclass
class ReadLog:
    """Collects the lines that are printed and kept with every result."""

    lines: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def tell(self, line: str) -> None:
        if line not in self.lines:
            self.lines.append(line)

    def warn(self, code: str, message: str, **outcome: Any) -> None:
        """`outcome` has the fields of `Notice` that say what the doubt decides."""
        if (notice := Notice(code, message, **outcome)) not in self.notices:
            self.notices.append(notice)
