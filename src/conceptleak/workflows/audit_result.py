"""An audit's findings, and their stored form."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn

from conceptleak.data.types import Json
from conceptleak.io.atomic import PathLike, write_json
from conceptleak.workflows.audit_format import AMOUNTS, FORMAT_VERSION, check_audit

_NESTED = (dict, list, tuple)


class Record(dict[str, Any]):
    """A JSON object that cannot be changed, whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"There is no {name!r} here, only {', '.join(self)}.") from None

    def __dir__(self) -> list[str]:
        return list(self)

    def __reduce__(self) -> tuple[type[Record], tuple[Json]]:
        return Record, (dict(self),)

    def _refuse(self, *_args: Any, **_more: Any) -> NoReturn:
        raise TypeError("An audit's findings cannot be changed. Its to_dict() gives a copy.")

    __setitem__ = __delitem__ = __setattr__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse


def _copied(value: Any, mapping: type[Json]) -> Any:
    if isinstance(value, dict):
        return mapping({key: _copied(item, mapping) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return [_copied(item, mapping) if isinstance(item, _NESTED) else item for item in value]
    return value


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditResult:
    """What `conceptleak.audit` found. The attributes are the fields of its JSON, and so are those
    of the records inside: `result.leakage.bits`, or `result.paths[0]["rule"]`.

    An undefined value is None. docs/audit.md describes every field.
    """

    format_version: int = FORMAT_VERSION
    kind: str = "audit"
    package_version: str
    seed: int
    input: Record
    n_rows: int
    n_rows_used: int
    n_groups: int | None
    classes: list[Any]
    class_counts: list[int]
    scale: str
    verdict: str
    inconclusive_reason: str | None
    basis: str | None = None
    p_value: float | None = None
    power: float | None = None
    leakage: Record = field(default_factory=lambda: Record(dict.fromkeys(AMOUNTS)))
    beyond_signs_bits: float | None = None
    tree_gain_bits: float | None = None
    paths: list[Record] = field(default_factory=list)
    concepts: list[Record]
    extra: list[Record]
    tree: Record = field(default_factory=lambda: Record(nodes=[]))
    other_scores: Record | None = None
    assumptions: list[str]
    warnings: list[Record]

    def __post_init__(self) -> None:
        for each in fields(self):
            object.__setattr__(self, each.name, _copied(getattr(self, each.name), Record))

    @classmethod
    def from_dict(cls, content: Any) -> AuditResult:
        """The inverse of `to_dict`. Damaged or newer content raises `InputError`."""
        check_audit(content)
        return cls(**{each.name: content[each.name] for each in fields(cls)})

    def to_dict(self) -> Json:
        """A copy as plain data, ready for `json.dumps`."""
        return {each.name: _copied(getattr(self, each.name), dict) for each in fields(self)}

    def save(self, path: PathLike) -> None:
        """Write `.json`, which `conceptleak.load` opens, or a report: `.html` or `.md`."""
        if Path(path).suffix.lower() == ".json":
            write_json(path, self.to_dict(), indent=None)
        else:
            self._rendering().save(path)

    def _rendering(self) -> Any:
        from conceptleak.workflows.render import render

        return render(self)

    def _repr_html_(self) -> str:
        return str(self._rendering()._repr_html_())

    def __str__(self) -> str:
        return str(self._rendering().text())

    def __repr__(self) -> str:
        amounts = "".join(
            f", {name}={self.leakage[name]:.3f}"
            for name in ("bits", "lower_bits")
            if self.leakage[name] is not None
        )
        return f"AuditResult(verdict={self.verdict!r}{amounts}, n_rows={self.n_rows})"
