"""The decorator for compiled kernels. numba is not imported until one is called."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use. `__wrapped__` is the plain function."""
    return cast(_Function, _Kernel(function))


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function)

    @cached_property
    def dispatcher(self) -> Any:
        from conceptleak.data.compiler import dispatcher_of

        return dispatcher_of(self._function)

    @property
    def _numba_type_(self) -> Any:
        """By this, numba lets one kernel call another."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        """Pickled by name, as a function is."""
        return self._function.__qualname__
