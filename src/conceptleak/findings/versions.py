"""Every stored format, its version, and the migrations that lead to it.

A new field needs only a default. Any other change needs a migration: append it to its format
here, which raises the version, and add fixtures of the new version under tests/formats.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json


@dataclass(frozen=True)
class Format:
    """A kind of stored file.

    Attributes:
        remake: how a user gets a damaged one back, as the end of a sentence.
        migrations: the first takes plain data from version 1 to 2, the next from 2 to 3, and so on.
    """

    remake: str
    migrations: tuple[Callable[[Json], Json], ...] = ()


FORMATS = {
    "audit": Format("run the audit again"),
    "model": Format("fit the model again"),
    "description": Format("describe the model again"),
    "encoder": Format("train it again"),
    "checkpoint": Format("delete it, to train from the start"),
    "run": Format("train it again"),
    "comparison": Format("compare the audits again"),
    "evaluation": Format("evaluate the model again"),
    "frontier": Format("compute it again"),
    "interventions": Format("compute them again"),
    "sweep": Format("run the sweep again"),
    "refinement": Format("run the refinement again"),
    "control": Format("run the control again"),
}


def current_version(kind: str) -> int:
    return 1 + len(FORMATS[kind].migrations)


@contextmanager
def opened(content: Any, kind: str, subject: str) -> Iterator[Json]:
    """Stored plain data, migrated to today's version. An `InputError` in the block means damage.

    Args:
        subject: what a message calls the content: a path, or "The audit".
    """
    version = content.get("format_version") if isinstance(content, dict) else None
    newest = current_version(kind)
    if type(version) is int and version > newest:
        raise InputError(
            f"{subject} has format version {version}, from a newer conceptleak; this one reads up "
            f"to version {newest}.\nUpgrade conceptleak to open it."
        )
    try:
        if type(version) is not int or version < 1:
            raise InputError("it has no format version")
        yield _migrated(content, FORMATS[kind], version)
    except InputError as error:
        raise InputError(
            f"{subject} is damaged: {error}.\nRestore it from a copy, or {FORMATS[kind].remake}."
        ) from error


def _migrated(content: Json, stored: Format, version: int) -> Json:
    for reached, migrate in enumerate(stored.migrations[version - 1 :], start=version + 1):
        try:
            content = migrate(content) | {"format_version": reached}
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"it is not of format version {reached - 1}") from error
    return content


def demand(holds: object, fault: str) -> None:
    """Refuse stored parts that have the right types, but do not fit together."""
    if not holds:
        raise InputError(fault)
