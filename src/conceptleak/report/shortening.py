"""Long names and rules made short, without making different ones alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate
from os.path import commonprefix
from typing import TypeVar

from conceptleak.findings.tree import HardCondition, rule_text

_Item = TypeVar("_Item")
_BRIEF_RULE = 120  # characters
_CONTEXT = 6  # characters kept before the first one that differs


def shortened(text: str, most: int) -> str:
    """Cut the middle out of a long name, since names tend to differ at their ends."""
    if len(text) <= most:
        return text
    tail = most // 2
    return f"{text[: most - tail - 1]}…{text[-tail:]}"


def kept_distinct(texts: Iterable[str], shorten: Callable[[str], str]) -> dict[str, str]:
    """Each text's short form. Those that would be alike lose the start that they share instead."""
    rest = {text: text for text in texts}
    short = {text: shorten(text) for text in rest}
    for _ in range(3):
        for alike in _alike(short, short.__getitem__):
            start = max(0, len(commonprefix([rest[text] for text in alike])) - _CONTEXT)  # noqa: RUF071
            for text in alike:
                rest[text] = rest[text][start:]
                short[text] = shorten(f"…{rest[text]}" if start else rest[text])
    for alike in _alike(short, short.__getitem__):
        short |= {text: shorten(f"{text} ({at})") for at, text in enumerate(alike, start=1)}
    return short


def brief_rules(rules: Sequence[Sequence[HardCondition]]) -> list[list[str]]:
    """Each rule's conditions, as few as are readable and tell it from the other rules."""
    kept = [_main_conditions(conditions) for conditions in rules]
    while groups := _alike(range(len(rules)), lambda at: frozenset(kept[at])):
        n_kept = sum(map(len, kept))
        for alike in groups:
            texts = {at: [condition.text for condition in rules[at]] for at in alike}
            shared = set.intersection(*map(set, texts.values()))
            for at in alike:
                # The last conditions are those that part a path from its neighbours.
                kept[at].update([t for t in texts[at] if t not in shared | kept[at]][-1:])
        if sum(map(len, kept)) == n_kept:
            break
    return [_brief(conditions, texts) for conditions, texts in zip(rules, kept, strict=True)]


def _main_conditions(conditions: Sequence[HardCondition]) -> set[str]:
    """Absent concepts are given up first: they say the least."""
    by_worth = [c.text for c in sorted(conditions, key=lambda c: c.levels == ["absent"])]
    n_kept = max(2, sum(length <= _BRIEF_RULE for length in accumulate(map(len, by_worth))))
    return set(by_worth[:n_kept])


def _brief(conditions: Sequence[HardCondition], kept: set[str]) -> list[str]:
    texts = [condition.text for condition in conditions]
    if (n_left_out := len(texts) - len(kept)) <= 1:
        return texts or [rule_text([])]
    return [*(text for text in texts if text in kept), f"{n_left_out} more"]


def _alike(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return [group for group in groups.values() if len(group) > 1]
