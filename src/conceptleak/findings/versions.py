"""Every stored format, its version, and the migrations that lead to it.

A new field needs only a default. Any other change needs a function in `migrations.py`: append it
to its format here, which raises the version. Each release adds its fixtures to tests/formats.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json
from conceptleak.findings import migrations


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
    "audit": Format("run the audit again", (migrations.audit_with_answers,)),
    "model": Format("fit the model again", (migrations.model_with_its_settings,)),
    "description": Format("describe the model again", (migrations.description_with_examples,)),
    "encoder": Format("train it again", (migrations.encoder_with_concept_kinds,)),
    "checkpoint": Format("delete it, to train from the start"),
    "run": Format("train it again"),
    "comparison": Format("compare the audits again", (migrations.comparison_of_chosen_columns,)),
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
def opened(content: Any, kind: str, file: str | None) -> Iterator[Json]:
    """Stored plain data, migrated to today's version. An `InputError` in the block means damage.

    Args:
        file: where the content is from, for messages.
    """
    subject = file or f"The {kind}"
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
        damaged = f"Damaged file {file}" if file else f"{subject} is damaged"
        raise InputError(
            f"{damaged}: {error}.\nRestore it from a copy, or {FORMATS[kind].remake}."
        ) from error


def _migrated(content: Json, stored: Format, version: int) -> Json:
    for reached, migrate in enumerate(stored.migrations[version - 1 :], start=version + 1):
        try:
            content = migrate(content) | {"format_version": reached}
        except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            raise InputError(f"it is not of format version {reached - 1}") from error
    return content


def demand(holds: object, fault: str) -> None:
    """Refuse stored parts that have the right types, but do not fit together."""
    if not holds:
        raise InputError(fault)
