"""How figures and lists are spelt, the same way in every rendering."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from conceptleak.data.text import counted as counted
from conceptleak.data.text import printable
from conceptleak.findings.examples import Example
from conceptleak.findings.head import RelyingRow
from conceptleak.findings.tree import share_text, threshold_text

share = share_text
UNDEFINED = "–"
_RIGHT_TO_LEFT = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefe\U00010800-\U00010fff"
_WORD = rf"[{_RIGHT_TO_LEFT}][{_RIGHT_TO_LEFT}\d_\u200c\u200d]*"
# Unless left-to-right marks fence it off, such a name draws the figures beside it in reverse.
_RIGHT_TO_LEFT_NAME = re.compile(
    rf"\u200e?({_WORD}(?:[ ./'\"-]+{_WORD}|[ -]\d+| ?\({_WORD}(?: {_WORD})*\))*)\u200e?"
)


def visible(text: object) -> str:
    """Text that no terminal obeys, that XML can hold, and whose names stay in their places."""
    safe = printable(text)
    if safe.isascii():
        return safe
    safe = safe.replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
    return _RIGHT_TO_LEFT_NAME.sub("\u200e\\1\u200e", safe)


def decimal(value: float | None, places: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:z.{places}f}"


def bits(value: float) -> str:
    """An amount with its unit. Small amounts keep a third decimal, so as not to read as 0."""
    return f"{decimal(value, 3 if 0 < abs(value) < 0.1 else 2)} bits"


def percent(share: float | None, places: int = 1) -> str:
    return UNDEFINED if share is None else f"{share:z.{places}%}"


def chance(value: float | None) -> str:
    """A p-value or q-value."""
    return "<0.001" if value is not None and value < 0.001 else decimal(value)


def p_text(value: float, name: str = "p") -> str:
    return f"{name} < 0.001" if value < 0.001 else f"{name} = {decimal(value)}"


def interval(low: float | None, high: float | None, spell: Callable[[float], str] = decimal) -> str:
    return "" if low is None or high is None else f"{spell(low)} to {spell(high)}"


def count(number: int | None) -> str:
    return UNDEFINED if number is None else f"{number:,}"


def listed(names: Iterable[object], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    texts = [str(name) for name in names]
    if len(texts) > most + 1:
        texts[most:] = [f"{len(texts) - most:,} more"]
    return f"{', '.join(texts[:-1])} and {texts[-1]}" if len(texts) > 1 else "".join(texts)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def rarer_of_two(counts: Sequence[float]) -> int | None:
    """Of two classes, every figure is of this one, so that risks can be compared."""
    return int(counts[1] <= counts[0]) if len(counts) == 2 else None


def commonest(counts: Sequence[float], most: int) -> list[int]:
    """The indices of the largest positive counts, largest first."""
    present = [index for index, number in enumerate(counts) if number > 0]
    return sorted(present, key=lambda index: -counts[index])[:most]


def shares(counts: Sequence[float]) -> list[float]:
    total = sum(counts) or 1
    return [number / total for number in counts]


def row_name(row: Example | RelyingRow) -> str:
    """An id as it is; otherwise the kind of number, so that nobody takes it for an id."""
    if row.id is not None:
        return str(row.id)
    place = f"position {row.index}" if row.row_number is None else f"row {row.row_number}"
    return place if row.file is None else f"{row.file}, {place}"


def class_name(label: object, quote: str = "") -> str:
    """Where a class stands among figures, a bare 7 would pass for one of them."""
    return f"class {label}" if len(str(label)) <= 3 else f"{quote}{label}{quote}"


def score(value: float) -> str:
    """A score in few digits, but enough to tell a probability from 1."""
    if 0.99 < value < 1:
        distance = float(f"{1 - value:.1g}")
        return f"{1 - distance:.10g}" if distance >= 1e-5 else f"1 - {distance:g}"
    return threshold_text(float(f"{value:.2g}" if abs(value) < 1 else f"{value:.3g}"))
