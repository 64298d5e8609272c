"""Names that a package imports on first use, which keeps importing the package itself quick."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Any


def lazy_getattr(
    package: str, homes: Mapping[str, str], subpackages: Collection[str] = ()
) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `homes` maps each name to its module within the package."""

    def look_up(name: str) -> Any:
        if name in subpackages:
            return import_module(f"{package}.{name}")
        if name in homes:
            return getattr(import_module(f"{package}.{homes[name]}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return look_up
