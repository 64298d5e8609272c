"""Command lines that run as they are printed."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Spelling: TypeAlias = Callable[[Mapping[str, str]], str]
_spelling: ContextVar[Spelling | None] = ContextVar("spelling", default=None)


class Placeholder(str):
    """What only the user can name. A command shows `Placeholder("FOLDER")` as <FOLDER>."""


def command(*words: object) -> str:
    """`conceptleak` and these words, quoted for a POSIX shell."""
    return f"conceptleak {arguments(*words)}"


def arguments(*words: object) -> str:
    """Part of a command, such as a flag and its value."""
    return " ".join(f"<{w}>" if isinstance(w, Placeholder) else _quoted(str(w)) for w in words)


def _quoted(word: str) -> str:
    """Characters that cannot be seen are spelt as bytes, which bash and zsh read back."""
    if word.isprintable():
        return shlex.quote(word)
    spelt = (
        character
        if character.isprintable() and character not in "'\\"
        else "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))
        for character in word
    )
    return f"$'{''.join(spelt)}'"


def suggestion(**likely: str | None) -> str:
    """The last lines of a message: what the user typed, with these options."""
    spell, known = _spelling.get(), {name: value for name, value in likely.items() if value}
    return f"\nMost likely:\n  {spell(known)}" if spell and known else ""


@contextmanager
def suggesting(spell: Spelling) -> Iterator[None]:
    """Within the block, `spell` writes out what the user typed with some options changed."""
    token = _spelling.set(spell)
    try:
        yield
    finally:
        _spelling.reset(token)
