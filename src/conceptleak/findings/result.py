"""What all results share: one way to be stored."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from conceptleak.data.types import Json
from conceptleak.findings import codec, versions
from conceptleak.findings.frozen import Frozen


class Result(Frozen):
    """A whole answer. A subclass gives `kind` a default, which names its entry in `FORMATS`."""

    # Names another entry, where a file of another shape has the same kind.
    stored_as: ClassVar[str | None] = None

    format_version: int = 0
    kind: str

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "format_version", versions.current_version(self.stored_as or self.kind)
        )
        super().__post_init__()

    @classmethod
    def from_dict(cls, content: Any) -> Self:
        """The inverse of `to_dict`. Damaged or newer content raises `InputError`."""
        with versions.opened(content, cls.stored_as or cls.kind, f"The {cls.kind}") as current:
            result = codec.decode(current, cls)
            result.check()
        return result

    @classmethod
    def _from_state(cls, state: Json) -> Self:
        return cls.from_dict({"format_version": 1} | state)

    def check(self) -> None:
        """Raise `InputError` if stored parts of the right types do not fit together."""
