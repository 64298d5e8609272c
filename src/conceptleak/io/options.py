"""What the user said about how to read the files."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

from conceptleak.data.errors import InputError
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.io.atomic import PathLike
from conceptleak.io.name_roles import ID_NAMES, key_role, loose, match_pattern, words_of
from conceptleak.io.refusals import as_words, flag_of
from conceptleak.io.tables.cells import spelling_key

UnknownPolicy: TypeAlias = Literal["hide", "drop", "absent", "present", "state"]
_NO_FLAGS = ("columns", "model_classes", "optional")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read`, which documents them.

    Attributes:
        model_classes: those of the fitted model whose `columns` are read.
        optional: the options that were given for other files, and name what these may lack.
    """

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
    classes: str | None = None
    given: Sequence[str] = ()
    mask: str | None = None
    levels: Sequence[str] = ()
    label_kind: str = "auto"
    concept_kinds: Sequence[str] = ()
    image_column: str | None = None
    cutoff: float | None = None
    metadata: Sequence[str] = ()
    exact_truth: bool = False
    rechecked: Sequence[str] = ()
    columns: Sequence[str] | None = None
    model_classes: Sequence[Any] = ()
    optional: Sequence[str] = ()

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
        """Whether rows and concepts without truth are read."""
        return self.unknown in (None, "hide")

    def keywords(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = {
            option.name: (getattr(self, option.name), option.default) for option in fields(self)
        }
        return {
            name: list(map(str, value)) if isinstance(value, list | tuple) else value
            for name, (value, default) in values.items()
            if name not in _NO_FLAGS and value not in (default, [])
        }

    def as_flags(self) -> list[str]:
        """The words of a command line that reads files in the same way."""
        words = []
        for name, value in self.keywords().items():
            items = value if isinstance(value, list) else [value]
            for item in [",".join(items)] if name == "names" else items:
                words += [flag_of(name)] if item is True else as_words(flag_of(name), str(item))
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
    def _named_columns(self) -> set[str]:
        named = filter(None, [self.label, self.id, self.group, self.image_column, *self.where])
        parts = (part for text in named for part in (text, *text.split("="), text.split(":")[-1]))
        return {*(loose(part.rstrip("!")) for part in parts), *ID_NAMES, "groups", ""}

    def keeps_text(self, column: str) -> bool:
        """Whether a column may name things, so that 007 and 1.10 must not become numbers."""
        is_named = loose(column) in self._named_columns or words_of(column)[-1:] == ("id",)
        return is_named or key_role(column) == "label"
