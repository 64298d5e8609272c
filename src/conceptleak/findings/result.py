"""What all results share: one way to be stored, printed, saved and shown."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

from conceptleak.data.types import Json
from conceptleak.findings import codec, versions
from conceptleak.findings.frozen import Frozen

if TYPE_CHECKING:
    from conceptleak.report.rendering import Rendering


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

    def save(self, path: str | PathLike[str], *, images: str | PathLike[str] | None = None) -> None:
        """Write what the suffix names: .json, a report (.html, .md), or a drawing (.svg, .pdf).

        Args:
            images: a folder of the rows' images, of which a page then holds thumbnails.
        """
        self._rendering(images).save(path)

    def plot(self, ax: Any = None, what: str | None = None) -> Any:
        """Draw the main chart, or the one named `what`, on a matplotlib axis. Gives that axis."""
        return self._rendering().plot(ax, what)

    def method(self) -> str:
        """One sentence on how this was measured, to cite in a paper."""
        return self._rendering().method()

    def _rendering(self, images: str | PathLike[str] | None = None) -> Rendering:
        from conceptleak.report.rendering import render

        return render(self, images=images)

    def _repr_html_(self) -> str:
        return self._rendering()._repr_html_()

    def __str__(self) -> str:
        return self._rendering().text()

    def __repr__(self) -> str:
        return str(self).rstrip()
