"""Small pieces that several commands share."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from conceptleak.data.commands import command, suggesting
from conceptleak.data.errors import InputError
from conceptleak.data.text import printable
from conceptleak.io.atomic import write_json
from conceptleak.io.options import REPEATED, as_words, flag_of

Switch = Annotated[bool, Parameter(negative="", show_default=False)]
Repeated = Annotated[tuple[str, ...], Parameter(negative="", show_default=False)]
Force = Annotated[Switch, Parameter(help="Replace files that this command did not write.")]
JsonTarget = Annotated[str | None, Parameter(allow_leading_hyphen=True)]

STANDARD_OUTPUT = "-"


def typed_command(arguments: Sequence[str]) -> AbstractContextManager[None]:
    """Within the block, a refusal prints these arguments again, with the options that settle it."""

    def spell(likely: Mapping[str, str]) -> str:
        words = list(arguments)
        for option, value in likely.items():
            flag = flag_of(option)
            for at, word in reversed(list(enumerate(words))):
                if option not in REPEATED and word.partition("=")[0] == flag:
                    del words[at : at + 1 + (word == flag)]
            words += as_words(flag, value)
        return command(*words)

    return suggesting(spell)


def pairs(given: Iterable[str], flag: str, form: str) -> dict[str, str]:
    """Read NAME=VALUE arguments. A name may itself hold an equals sign."""
    parsed = {}
    for text in given:
        name, separator, value = text.rpartition("=")
        if not separator or not name.strip():
            raise InputError(f'{flag} is "{text}". Write it as {form}.')
        parsed[name.strip()] = value.strip()
    return parsed


def as_flags(**values: object) -> list[str]:
    """The words that repeat these arguments in another command. Those that are unset go."""
    return [word for name in values if values[name] for word in (flag_of(name), str(values[name]))]


def number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'{flag} has "{text}" where a number belongs.') from None


def json_file(target: str | None) -> Path | None:
    """The file that --json names, if it names one."""
    if target is None or target == STANDARD_OUTPUT:
        return None
    if target.startswith("-"):
        raise InputError(f"--json is followed by {target}. Give it a file, or - to print the JSON.")
    return Path(target)


def emit_json(target: str | None, content: Any) -> None:
    """Write or print JSON as --json asks."""
    if target == STANDARD_OUTPUT:
        print(json.dumps(content, allow_nan=False))
    elif target is not None:
        write_json(target, content, indent=None)
        wrote(target)


def tell(*lines: str) -> None:
    """Print on standard error, where it does not mix with a result."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def wrote(path: object) -> None:
    tell(f"Wrote {path}")
