"""Refusals that an option settles, with the whole command or call that is likely meant."""

from __future__ import annotations

from conceptleak.data.commands import suggestion
from conceptleak.data.errors import InputError


class OptionError(InputError):
    """Bad input that a reading option mends. Callers with settings of their own reword it.

    Attributes:
        problem: the place and what was found, without the remedy.
        option: the field of `ReadOptions` that the remedy names.

    `likely` has the options that the user most likely means, with None where nothing says.
    """

    def __init__(
        self, problem: str, remedy: str = "", option: str = "", **likely: str | None
    ) -> None:
        self.problem, self.option = problem, option or next(iter(likely), "")
        super().__init__(f"{problem}\n{remedy}".rstrip() + suggestion(**likely))
