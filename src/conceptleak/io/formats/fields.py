"""What any file comes down to: named arrays, loaded when they are wanted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array, Ints
from conceptleak.io.name_roles import NAMES_KEYS, loose
from conceptleak.io.tables.cells import distinct_texts, has_fractions


@dataclass(eq=False)
class Source:
    """The columns of a table or the keys of an archive, from one file or several stacked ones.

    Attributes:
        parts: the name and the number of rows of each file, where several were stacked.
    """

    name: str
    noun: str = "key"
    locate: Callable[[int], str] | None = None
    parts: list[tuple[str, int]] = field(default_factory=list)
    model_class: str | None = None  # of a whole pickled model, whose fields are its weights
    fields: dict[str, Field] = field(default_factory=dict)
    _alike: dict[str, set[str]] = field(default_factory=dict)

    def add(self, name: str, shape: tuple[int, ...], load: Callable[[], Array]) -> None:
        fault = "more than one" if name in self.fields else "an empty" if 0 in shape else None

        def refuse() -> Array:
            raise InputError(f'{self.name} has {fault} {self.noun} named "{name}". Mend it.')

        self._alike.setdefault(loose(name), set()).add(name)
        self.fields[name] = Field(self, name, shape, refuse if fault else load)

    def hold(self, name: str, values: Array) -> None:
        self.add(name, values.shape, lambda: values)

    def find(self, name: str) -> Field | None:
        """The field of that name, or else the only one that differs in case or punctuation."""
        if name in self.fields:
            return self.fields[name]
        alike = self._alike.get(loose(name), set())
        return self.fields.get(min(alike)) if len(alike) == 1 else None

    @cached_property
    def headings(self) -> Field | None:
        """The field that names the columns of the matrices, and not the cases, if there is one."""
        shapes = [member.shape for member in self.fields.values() if member.is_matrix]
        n_cases = {shape[0] for shape in shapes if shape[2:] != (2,)} - {s[1] for s in shapes}
        for found in filter(None, map(self.find, NAMES_KEYS)):
            if (
                found.is_column
                and found.shape[0] not in n_cases
                and (shapes or found.shape == (1,))
            ):
                return found
        return None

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
    def width(self) -> int:
        return self.shape[1] if self.is_matrix else 1

    def per_row(self) -> Array:
        """The one value of each row."""
        if not self.shape or any(length != 1 for length in self.shape[1:]):
            raise InputError(f"The {self} has shape {self.shape}, but one value a row is needed.")
        return self.load().reshape(-1)

    @cached_property
    def coded(self) -> tuple[list[str], Ints]:
        """A column's distinct cells as text, and each row's index among them."""
        return distinct_texts(self.per_row())

    @cached_property
    def has_fractions(self) -> bool:
        return has_fractions(self.load())

    def place(self, row: int) -> str:
        return f'{self.source.place(row)}, {self.source.noun} "{self.name}"'

    def __str__(self) -> str:
        if len(self.source.fields) == 1:
            return self.source.name
        return f'{self.source.noun} "{self.name}" of {self.source.name}'


def with_block(values: Array, start: int, block: Array) -> Array:
    """`values` with `block` from the row `start` on, in a wider type if the block needs one."""
    if (kind := np.result_type(values, block)) != values.dtype:
        values, earlier = np.empty_like(values, kind), values[:start]
        values[:start] = earlier
    values[start : start + len(block)] = block
    return values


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
