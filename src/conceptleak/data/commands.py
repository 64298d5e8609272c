"""Command lines that run as they are printed."""

from __future__ import annotations

import os
import shlex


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
