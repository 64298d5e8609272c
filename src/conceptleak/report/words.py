"""How figures and lists are spelt, the same way in every rendering."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from conceptleak.data.text import printable
from conceptleak.findings.model import ModelPath
from conceptleak.findings.tree import HardCondition, Node, rule_text, threshold_text

UNDEFINED = "–"
_BRIEF_RULE = 120  # characters


def visible(text: object) -> str:
    """Text that no terminal obeys and that XML can hold."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def decimal(value: float | None, places: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:z.{places}f}"


def bits(value: float) -> str:
    """An amount with its unit. Small amounts keep a third decimal, so as not to read as 0."""
    return f"{decimal(value, 3 if 0 < abs(value) < 0.1 else 2)} bits"


def percent(share: float | None, places: int = 1) -> str:
    return UNDEFINED if share is None else f"{share:z.{places}%}"


def points(change: float | None) -> str:
    """A difference of two shares, in percentage points."""
    return UNDEFINED if change is None else f"{100 * change:+z.1f}"


def chance(value: float | None) -> str:
    """A p-value or q-value."""
    return "<0.001" if value is not None and value < 0.001 else decimal(value)


def count(number: int | None) -> str:
    return UNDEFINED if number is None else f"{number:,}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    texts = [str(name) for name in names]
    if len(texts) > most + 1:
        texts[most:] = [f"{len(texts) - most:,} more"]
    return f"{', '.join(texts[:-1])} and {texts[-1]}" if len(texts) > 1 else "".join(texts)


def sentence(text: str) -> str:
    """A fragment of ours, with a capital and a full stop."""
    return text[:1].upper() + text[1:] + ("" if text.endswith(".") else ".")


def shortened(text: str, most: int) -> str:
    """Cut the middle out of a long name, since names tend to differ at their ends."""
    if len(text) <= most:
        return text
    tail = most // 2
    return f"{text[: most - tail - 1]}…{text[-tail:]}"


def commonest(counts: Sequence[float], most: int) -> list[int]:
    """The indices of the largest positive counts, largest first."""
    present = [index for index, number in enumerate(counts) if number > 0]
    return sorted(present, key=lambda index: -counts[index])[:most]


def shares(counts: Sequence[float]) -> list[float]:
    total = sum(counts) or 1
    return [number / total for number in counts]


def class_name(label: object, quote: str = "") -> str:
    """Where a class stands among figures, a bare 7 would pass for one of them."""
    return f"class {label}" if len(str(label)) <= 3 else f"{quote}{label}{quote}"


def class_share(classes: Sequence[Any], counts: Sequence[float], index: int) -> str:
    return f"{classes[index]} ({percent(counts[index] / (sum(counts) or 1), 0)})"


def predicted(classes: Sequence[Any], rows: Node | ModelPath) -> str:
    return class_share(classes, rows.class_counts, rows.prediction)


def rule_parts(conditions: Sequence[HardCondition], *, brief: bool = False) -> list[str]:
    """A rule's conditions. A `brief` rule gives up absent concepts first: they say the least."""
    texts = [condition.text for condition in conditions]
    by_worth = sorted(range(len(texts)), key=lambda at: conditions[at].levels == ["absent"])
    lengths = accumulate(len(texts[at]) for at in by_worth)
    n_kept = max(2, sum(length <= _BRIEF_RULE for length in lengths))
    if not brief or n_kept >= len(texts) - 1:
        return texts or [rule_text([])]
    return [*(texts[at] for at in sorted(by_worth[:n_kept])), f"{len(texts) - n_kept} more"]


def score(value: float) -> str:
    """A score in few digits, but enough to tell a probability from 1."""
    if 0.99 < value < 1:
        distance = float(f"{1 - value:.1g}")
        return f"{1 - distance:.10g}" if distance >= 1e-5 else f"1 - {distance:g}"
    return threshold_text(float(f"{value:.2g}" if abs(value) < 1 else f"{value:.3g}"))
