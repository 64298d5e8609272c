"""The base of everything that the package finds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import dataclass_transform

from conceptleak.data.types import Json
from conceptleak.findings import codec


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Finding:
    """Each subclass is a frozen dataclass, built by keyword, that the codec can store."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, repr=False)(cls)

    def __repr__(self) -> str:
        parts = (f"{name}={value!r}" for name, value in codec.stored_values(self).items())
        return f"{type(self).__name__}({', '.join(parts)})"

    def to_dict(self) -> Json:
        """A copy as plain data, ready for `json.dumps`."""
        content: Json = codec.encode(self)
        return content
