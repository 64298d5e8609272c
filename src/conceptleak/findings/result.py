"""What all results share: one way to be stored."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from conceptleak.data import pickling
from conceptleak.findings import codec, versions
from conceptleak.findings.frozen import Finding


class Result(Finding):
    """A whole answer. A subclass gives `kind` a default, which names its entry in `FORMATS`."""

    # Names another entry, where a file of another shape has the same kind.
    stored_as: ClassVar[str | None] = None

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

    def check(self) -> None:
        """Raise `InputError` if stored parts of the right types do not fit together."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduced("result", content=self.to_dict())
