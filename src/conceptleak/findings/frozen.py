"""The bases of everything that the package finds: typed, frozen, and ready for the codec."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NoReturn, dataclass_transform

from conceptleak.data.types import Json
from conceptleak.findings import codec


def _refuse(*_arguments: Any, **_keywords: Any) -> NoReturn:
    raise TypeError("Findings cannot be changed. A result's to_dict() gives a copy.")


class _FrozenList(list[Any]):
    """Unlike a tuple, it still equals a list and joins with one."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrozenList, (list(self),)


class _FrozenDict(dict[str, Any]):
    """Its keys are also attributes."""

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrozenDict, (dict(self),)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self:
                raise AttributeError(f"There is no {name!r} here, only {', '.join(self)}.")
            return self[name]


def _frozen(value: Any) -> Any:
    if type(value) is list:
        is_flat = {list, dict}.isdisjoint(map(type, value))
        return _FrozenList(value if is_flat else map(_frozen, value))
    if type(value) is dict:
        return _FrozenDict({key: _frozen(item) for key, item in value.items()})
    return value


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Frozen:
    """Each subclass is a frozen dataclass, built by keyword, whose lists and dicts freeze too."""

    def __init_subclass__(cls) -> None:
        is_dict = issubclass(cls, dict)
        dataclass(frozen=True, kw_only=True, eq=not is_dict, repr=False)(cls)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) in (list, dict):
                object.__setattr__(self, name, _frozen(value))

    def __reduce__(self) -> tuple[Any, ...]:
        instance: Any = self
        values = {part.name: getattr(self, part.name) for part in fields(instance)}
        return _rebuild, (type(self), values)

    def __setstate__(self, state: Json) -> None:
        """Only pickles of the first release have a state: the fields of a plain dataclass."""
        type(self).__init__(self, **vars(self._from_state(codec.encode(state))))

    @classmethod
    def _from_state(cls, state: Json) -> Frozen:
        return codec.decode(state, cls)

    def __repr__(self) -> str:
        parts = (f"{name}={value!r}" for name, value in codec.stored_values(self).items())
        return f"{type(self).__name__}({', '.join(parts)})"

    def to_dict(self) -> Json:
        """A copy as plain data, ready for `json.dumps`."""
        content: Json = codec.encode(self)
        return content


def _rebuild(kind: type[Frozen], values: Json) -> Frozen:
    return kind(**values)


class Finding(Frozen, _FrozenDict):
    """A part of a result. Our code reads `path.rule`; users may also treat it as a dict."""

    def __post_init__(self) -> None:
        super().__post_init__()
        dict.update(self, codec.stored_values(self))
