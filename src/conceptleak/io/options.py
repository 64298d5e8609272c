"""What the user said about how to read the files."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

from conceptleak.data.errors import InputError
from conceptleak.io.atomic import PathLike
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, PATIENT_WORDS, key_role, loose, words_of

UnknownPolicy: TypeAlias = Literal["drop", "absent", "present", "state"]


class OptionError(InputError):
    """Bad input that one reading option mends. Callers with settings of their own reword it.

    Attributes:
        problem: the place and what was found, without the remedy.
        option: the field of `ReadOptions` that the remedy names.
    """

    def __init__(self, problem: str, remedy: str = "", option: str = "") -> None:
        super().__init__(f"{problem}\n{remedy}".rstrip())
        self.problem, self.option = problem, option


@dataclass(frozen=True)
class RowFilter:
    """One `--where`: keep the rows whose `column` is, or is not, one of `values`."""

    column: str
    values: str
    negated: bool

    def __str__(self) -> str:
        return f"{self.column}{'!=' if self.negated else '='}{self.values}"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read`, which documents them."""

    truth: Sequence[PathLike] = ()
    label: str | None = None
    id: str | None = None
    group: str | None = None
    where: Sequence[str] = ()
    scale: str = "auto"
    unknown: UnknownPolicy | None = None
    scores: str | None = None
    concepts: str | None = None
    names: str | Sequence[str] | None = None
    extra: Sequence[str] = ()
    ignore: Sequence[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.unknown not in (None, *get_args(UnknownPolicy)):
            raise InputError(
                f'There is no policy "{self.unknown}" for unknown values. '
                "Use drop, absent, present or state."
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f'There is no encoding "{self.encoding}". Use a name such as utf-8 or cp1251.'
            ) from None

    @cached_property
    def conditions(self) -> list[RowFilter]:
        conditions = []
        for text in self.where:
            column, equals, values = text.partition("=")
            if not equals or not column.strip("! "):
                raise InputError(
                    f'--where "{text}" is not a condition. Write COLUMN=VALUE or COLUMN!=VALUE.'
                )
            name = column.removesuffix("!").strip()
            conditions.append(RowFilter(name, values.removeprefix("="), column.endswith("!")))
        return conditions

    @cached_property
    def _named_columns(self) -> set[str]:
        named = [
            self.label,
            self.id,
            self.group,
            *(condition.column for condition in self.conditions),
        ]
        parts = (
            part
            for reference in named
            if reference
            for part in (reference, *reference.split("="), reference.split(":")[-1])
        )
        return {*map(loose, parts), *ID_NAMES}

    def keeps_text(self, column: str) -> bool:
        """Whether a column may name things, so that 007 and 1.10 must not become numbers."""
        words = words_of(column)
        return (
            not column
            or column.startswith(NAMELESS)
            or loose(column) in self._named_columns
            or key_role(column) == "label"
            or any(word in ("id", "groups", *PATIENT_WORDS) for word in words[-1:])
        )
