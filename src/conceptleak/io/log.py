"""What a reader understood, and what it had to guess."""

from __future__ import annotations

from dataclasses import dataclass, field

from conceptleak.data.errors import Notice


@dataclass
class ReadLog:
    """Collects the lines that are printed and kept with every result."""

    lines: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def tell(self, line: str) -> None:
        if line not in self.lines:
            self.lines.append(line)

    def warn(self, code: str, message: str) -> None:
        notice = Notice(code, message)
        if notice not in self.notices:
            self.notices.append(notice)
