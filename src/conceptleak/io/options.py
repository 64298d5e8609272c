"""What the user said about how to read the files. `--help` imports this, so NumPy stays out."""

# Annotations are evaluated here, since the commands' subclass could not resolve them.
import codecs
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias, get_args

from conceptleak.data.errors import InputError

UnknownPolicy: TypeAlias = Literal["hide", "drop", "absent", "present", "state"]
_NO_FLAGS = ("columns", "model_classes", "optional")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `read`, which documents them.

    Attributes:
        model_classes: those of the fitted model whose `columns` are read.
        optional: the options that were given for other files, and name what these may lack.
    """

    truth: Sequence[str] = ()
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


# The options that add a value each time that they are given. Any other is replaced.
REPEATED = frozenset(option.name for option in fields(ReadOptions) if option.default == ())


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def as_words(flag: str, value: str) -> list[str]:
    """A value that starts with a hyphen would pass for a flag of its own."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]
