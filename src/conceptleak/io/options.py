"""What the user said about how to read the files."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, TypeAlias, get_args

from conceptleak.data.errors import InputError
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.io.atomic import PathLike
from conceptleak.io.name_roles import (
    ID_NAMES,
    NAMELESS,
    PATIENT_WORDS,
    key_role,
    loose,
    match_pattern,
    words_of,
)
from conceptleak.io.tables.cells import spelling_key

UnknownPolicy: TypeAlias = Literal["hide", "drop", "absent", "present", "state"]


class OptionError(InputError):
    """Bad input that one reading option mends. Callers with settings of their own reword it.

    Attributes:
        problem: the place and what was found, without the remedy.
        option: the field of `ReadOptions` that the remedy names.
    """

    def __init__(self, problem: str, remedy: str = "", option: str = "") -> None:
        super().__init__(f"{problem}\n{remedy}".rstrip())
        self.problem, self.option = problem, option


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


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
    predictions: str | None = None
    given: Sequence[str] = ()
    mask: str | None = None
    levels: Sequence[str] = ()
    label_kind: str = "auto"
    concept_kinds: Sequence[str] = ()
    image_column: str | None = None
    cutoff: float | None = None
    metadata: Sequence[str] = ()
    exact_truth: bool = False
    columns: Sequence[str] | None = None
    # False where the files of truth were numbered from other files than those that are read.
    has_numbered_rows: bool = True

    def __post_init__(self) -> None:
        if self.unknown not in (None, *get_args(UnknownPolicy)):
            raise InputError(
                f'There is no policy "{self.unknown}" for unknown values. '
                "Use hide, drop, absent, present or state."
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f'There is no encoding "{self.encoding}". Use a name such as utf-8 or cp1251.'
            ) from None

    @property
    def is_for_model(self) -> bool:
        return self.columns is not None

    @property
    def keeps_unknown(self) -> bool:
        """Whether rows and concepts without truth are read. A fitted model has no use for NaN."""
        return not self.is_for_model and self.unknown in (None, "hide")

    def as_flags(self) -> list[str]:
        """The words of a command line that reads files in the same way."""
        words = []
        for option in fields(self):
            value = getattr(self, option.name)
            if (
                option.name in ("columns", "has_numbered_rows")
                or value is None
                or value == option.default
            ):
                continue
            if value is True:
                words.append(flag_of(option.name))
                continue
            if option.name == "names" and not isinstance(value, str):
                value = ",".join(map(str, value))
            for item in [value] if isinstance(value, str | float | int) else value:
                flag, text = flag_of(option.name), str(item)
                words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
        return words

    @cached_property
    def level_map(self) -> dict[str | None, dict[str, str]]:
        """By concept, or under None for all, what each spelling of a true value is read as."""
        mapping: dict[str | None, dict[str, str]] = {}
        for text in self.levels:
            first, equals, rest = text.partition("=")
            concept, _, first = first.rpartition(":")
            for item in f"{first}{equals}{rest}".split(","):
                old, equals, new = item.partition("=")
                if not equals:
                    raise InputError(
                        f'--levels "{text}" maps nothing. Write OLD=NEW, with commas between '
                        'several, as in "spots:few=present,many=present".'
                    )
                scope = mapping.setdefault(loose(concept) if concept else None, {})
                scope[spelling_key(old)] = new.strip()
        return mapping

    def kinds_of(self, names: Sequence[str]) -> dict[str, str]:
        """The stated kind of each concept. `KIND` alone speaks for all, and `NAME=KIND` for one."""
        kinds: dict[str, str] = {}
        for text in self.concept_kinds:
            pattern, _, kind = text.rpartition("=")
            stems = (name.partition(LEVEL_SEPARATOR)[0] for name in names)
            known = [*stems] if kind == "categorical" or pattern else names
            found = [name for name in known if match_pattern(pattern or "*", name)]
            kinds |= dict.fromkeys(found or [pattern], kind)
        return kinds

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
            self.image_column,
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
