"""Users' text, made safe to show, and counts in words."""

from __future__ import annotations

import re

# Control characters, line separators, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, *, keep_lines: bool = False) -> str:
    """Spell out the characters that could drive a terminal or break a document."""

    def spell(match: re.Match[str]) -> str:
        character = match.group()
        return character if keep_lines and character == "\n" else ascii(character)[1:-1]

    return _UNSAFE.sub(spell, str(text))


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `2,000 rows`, `3 classes`."""
    plural = plural or noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"
