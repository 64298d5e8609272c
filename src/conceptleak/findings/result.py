"""What all results share: one way to be stored."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from conceptleak.data import pickling
from conceptleak.findings import codec, versions
from conceptleak.findings.codec import Finding

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"


def frame_of(rows: Iterable[object]) -> Frame:
    """A row for each finding or dict, and a column for each of their fields."""
    import pandas as pd  # slow to import

    return pd.DataFrame([codec.encode(row) for row in rows])


class Result(Finding):
    """A whole answer. A subclass gives `kind` a default, which names its entry in `FORMATS`."""

    # Names another entry, where a file of another shape has the same kind.
    stored_as: ClassVar[str | None] = None
    # The field that `to_frame` lists.
    rows_field: ClassVar[str]

    format_version: int = 0
    kind: str

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "format_version", versions.current_version(self.stored_as or self.kind)
        )

    @classmethod
    def from_dict(cls, content: Any, file: str | None = None) -> Self:
        """The inverse of `to_dict`. Damaged or newer content raises `InputError`, naming `file`."""
        with versions.opened(content, cls.stored_as or cls.kind, file) as current:
            result = codec.decode(current, cls)
            result.check()
        return result

    def to_frame(self) -> Frame:
        """The points, paths or proposals as a pandas table."""
        table = frame_of(getattr(self, self.rows_field))
        return table.set_index("id") if "id" in table else table

    def check(self) -> None:
        """Raise `InputError` if stored parts of the right types do not fit together."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduced("result", content=self.to_dict())
