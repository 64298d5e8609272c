"""What any file comes down to: named arrays, loaded when they are wanted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array
from conceptleak.io.name_roles import loose


@dataclass(eq=False)
class Source:
    """The columns of a table or the keys of an archive, from one file or several stacked ones."""

    name: str
    noun: str = "key"
    locate: Callable[[int], str] | None = None
    lacks_header: bool = False
    model_class: str | None = None  # of a whole pickled model, whose fields are its weights
    remarks: list[str] = field(default_factory=list)
    fields: dict[str, Field] = field(default_factory=dict)
    _alike: dict[str, set[str]] = field(default_factory=dict)

    def add(self, name: str, shape: tuple[int, ...], load: Callable[[], Array]) -> None:
        def repeated() -> Array:
            raise InputError(
                f'{self.name} has more than one {self.noun} named "{name}". Give each its own name.'
            )

        def empty() -> Array:
            raise InputError(
                f'{self.name} has no values in its {self.noun} "{name}". Fill it, or leave it out.'
            )

        load = empty if 0 in shape else load
        self._alike.setdefault(loose(name), set()).add(name)
        self.fields[name] = Field(self, name, shape, repeated if name in self.fields else load)

    def hold(self, name: str, values: Array) -> None:
        self.add(name, values.shape, lambda: values)

    def find(self, name: str) -> Field | None:
        """The field of that name, or else the only one that differs in case or punctuation."""
        if name in self.fields:
            return self.fields[name]
        alike = self._alike.get(loose(name), set())
        return self.fields.get(min(alike)) if len(alike) == 1 else None

    def place(self, row: int) -> str:
        return self.locate(row) if self.locate else f"{self.name}, row index {row}"

    def contents(self) -> str:
        """A sentence that lists the fields, for a message."""
        if all(member.is_column for member in self.fields.values()):
            return f"{self.name} has the {self.noun}s {quoted(self.fields, most=16)}."
        shown = [f'"{member.name}" {member.shape}' for member in list(self.fields.values())[:16]]
        return f"{self.name} holds {', '.join(shown)}."


@dataclass(frozen=True, eq=False)
class Field:
    """One column or array. `load` may read the file again, so callers keep what it returns."""

    source: Source
    name: str
    shape: tuple[int, ...]
    load: Callable[[], Array]

    @property
    def is_column(self) -> bool:
        return len(self.shape) == 1

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) > 1

    @property
    def has_spare_axis(self) -> bool:
        """(rows, 1, concepts), as batches of one row leave."""
        return len(self.shape) == 3 and self.shape[1] == 1 and self.shape[2] > 2

    @property
    def width(self) -> int:
        """The number of concepts, for an array of scores or truth."""
        return self.shape[2] if self.has_spare_axis else self.shape[1] if self.is_matrix else 1

    def load_matrix(self, from_two: Callable[[Array], Array]) -> Array:
        """The values as (rows, concepts). `from_two` reduces two values per concept to one."""
        values = self.load()
        return from_two(values) if self.shape[2:] == (2,) else values.reshape(-1, self.width)

    def place(self, row: int) -> str:
        return f'{self.source.place(row)}, {self.source.noun} "{self.name}"'

    def __str__(self) -> str:
        if len(self.source.fields) == 1:
            return self.source.name
        return f'{self.source.noun} "{self.name}" of {self.source.name}'


@dataclass(frozen=True)
class FieldColumn:
    """One value per row: a whole field, or one column of a matrix."""

    field: Field
    index: int | None = None
    name: str | None = None

    def load(self) -> Array:
        if self.index is None:
            return self.field.load()
        return self.field.load_matrix(lambda values: values[..., 1])[:, self.index]

    def place(self, row: int) -> str:
        within = "" if self.index is None else f", column index {self.index}"
        return self.field.place(row) + within + (f' ("{self.name}")' if self.name else "")


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into one message."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in a Rust decoder is not an Exception
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"{name} cannot be read as {kind}: it is damaged or cut short ({reason}).\n"
            "Save or copy it again."
        ) from error
