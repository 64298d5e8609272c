"""How an audit is to be run."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from conceptleak.data.errors import InputError
from conceptleak.design import DEFAULT_MAX_ROWS as DEFAULT_MAX_ROWS
from conceptleak.findings.audit import LEVEL
from conceptleak.io.atomic import PathLike


@dataclass(frozen=True)
class AuditSettings:
    """The arguments of `audit` that are not data.

    Attributes:
        level: the smallest p-value that must be within a test's reach.
    """

    seed: int = 0
    max_rows: int | None = DEFAULT_MAX_ROWS
    n_jobs: int | None = -1
    model: Any = None
    other_scores: bool = False
    probes: tuple[Any, ...] = ()
    images: PathLike | None = None
    phrases: Any = None
    phrase_model: str | None = None
    level: float = LEVEL


def check_settings(
    max_rows: Any,
    seed: Any,
    n_jobs: Any,
    names: Sequence[str] = ("max_rows", "random_state", "n_jobs"),
) -> None:
    """`names` are what the user calls the three."""
    rules: list[tuple[Any, str, Callable[[Any], bool]]] = [
        (max_rows, "at least 50", lambda n: n >= 50),
        (seed, "0 or more", lambda n: n >= 0),
        (n_jobs, "a number of workers, or -1 for all cores", lambda n: n != 0),
    ]
    for name, (value, wanted, is_valid) in zip(names, rules, strict=True):
        if value is not None and not (isinstance(value, Integral) and is_valid(value)):
            raise InputError(f"{name} is {value!r}. Pass a whole number: {wanted}.")


def seed_of(random_state: int | None) -> int:
    """A drawn seed is kept in the result, so that the run can be repeated."""
    return secrets.randbits(32) if random_state is None else int(random_state)
