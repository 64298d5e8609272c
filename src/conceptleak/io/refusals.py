"""Refusals that an option settles, with the whole command or call that is likely meant."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from conceptleak.data.errors import InputError

Spelling: TypeAlias = Callable[[Mapping[str, str]], str]
# The options that add a value each time that they are given. Any other is replaced.
REPEATED = ("truth", "where", "given", "extra", "ignore", "levels", "concept_kinds", "metadata")

_spelling: ContextVar[Spelling | None] = ContextVar("spelling", default=None)


class OptionError(InputError):
    """Bad input that a reading option mends. Callers with settings of their own reword it.

    Attributes:
        problem: the place and what was found, without the remedy.
        option: the field of `ReadOptions` that the remedy names.
        likely: the options, with their values, that the user most likely means.
    """

    def __init__(self, problem: str, remedy: str = "", option: str = "", **likely: str) -> None:
        self.problem, self.option, self.likely = problem, option or next(iter(likely), ""), likely
        spell = _spelling.get()
        suggestion = f"\nMost likely:\n  {spell(likely)}" if spell and likely else ""
        super().__init__(f"{problem}\n{remedy}".rstrip() + suggestion)


@contextmanager
def suggesting(spell: Spelling) -> Iterator[None]:
    """Within the block, `spell` writes out what the user typed with some options changed."""
    token = _spelling.set(spell)
    try:
        yield
    finally:
        _spelling.reset(token)


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def as_words(flag: str, value: str) -> list[str]:
    """A value that starts with a hyphen would pass for a flag of its own."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]
