"""The opened files, and which of their fields are spoken for."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from os.path import realpath

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import Opener, names_a_file, split_reference
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import ROW_NUMBER, ROW_NUMBERS_KEY, loose, match_pattern
from conceptleak.io.options import ReadOptions


@dataclass
class OpenFiles:
    """`main` holds the scores. `others` hold the truth, or whatever an option names a file for."""

    main: Source
    truths: list[Source]
    options: ReadOptions
    opener: Opener
    used: set[Field] = dataclasses.field(default_factory=set)
    _opened: dict[str, Source] = dataclasses.field(default_factory=dict)
    _ignores_used: set[str] = dataclasses.field(default_factory=set)

    @property
    def log(self) -> ReadLog:
        return self.opener.log

    @property
    def truth_first(self) -> list[Source]:
        return [*self.truths, self.main]

    @property
    def others(self) -> list[Source]:
        return [*self.truths, *self._opened.values()]

    def row_numbers(self, n_rows: int) -> Field:
        """Each row's place in `main` from 1, or the numbers that it keeps from an earlier file."""
        stored = self.main.fields.get(ROW_NUMBERS_KEY)
        if stored and stored.shape == (n_rows,) and stored.load().dtype.kind in "iu":
            self.used.add(stored)
            return Field(self.main, ROW_NUMBER, stored.shape, stored.load)
        return Field(self.main, ROW_NUMBER, (n_rows,), lambda: np.arange(1, n_rows + 1))

    def free(self, source: Source) -> Iterator[Field]:
        """The fields that have no role yet, and that the user did not leave out."""
        for field in source.fields.values():
            if field not in self.used and field.shape and not self.ignores(field.name):
                yield field

    def ignores(self, name: str) -> bool:
        matches = [
            pattern
            for pattern in self.options.ignore
            if loose(pattern) == loose(name) or match_pattern(pattern, name) is not None
        ]
        self._ignores_used.update(matches)
        return bool(matches)

    def warn_of_idle_options(self, keys: Collection[str]) -> None:
        """Warn of a file of truth that gave nothing but `keys`, and of an idle `--ignore`."""
        for source in self.truths:
            if not any(f in self.used and name not in keys for name, f in source.fields.items()):
                self.log.warn(
                    "truth_not_read",
                    f"Nothing was read from {source.name}. Name its columns as the scores' "
                    f"concepts, or give --concepts or --label. {source.contents()}",
                )
        if idle := [
            pattern for pattern in self.options.ignore if pattern not in self._ignores_used
        ]:
            self.log.warn(
                "nothing_ignored", f"--ignore {quoted(idle)} left nothing out. Check its spelling."
            )

    def matching(self, pattern: str, sources: Sequence[Source], option: str) -> dict[Field, str]:
        """What a pattern matches in the first source where it does, and what `*` stands for."""
        for source in sources:
            stems = {field: match_pattern(pattern, field.name) for field in self.free(source)}
            if found := {field: stem for field, stem in stems.items() if stem is not None}:
                return found
        contents = " ".join(source.contents() for source in sources)
        raise InputError(f'{option} "{pattern}" matches nothing.\n{contents}')

    def named(
        self, reference: str, sources: Sequence[Source], option: str, *, is_per_row: bool = True
    ) -> Field | Source:
        """What an option names: a field of `sources`, a field of another file, or a whole file."""
        for source in sources:
            if found := source.find(reference):
                return found
        if not names_a_file(reference):
            raise _not_found(reference, sources, option)
        name, part = split_reference(reference)
        source = self._open(name) if is_per_row else self.opener.open(name)
        if part is None:
            return next(iter(source.fields.values())) if len(source.fields) == 1 else source
        if found := source.find(part):
            return found
        raise _not_found(part, [source], option)

    def one_field(self, reference: str, sources: Sequence[Source], option: str) -> Field:
        """As `named`, for an option that needs one column or array."""
        named = self.named(reference, sources, option)
        if isinstance(named, Source) or not named.shape:
            source = named if isinstance(named, Source) else named.source
            raise InputError(
                f'{option} "{reference}" does not say which {source.noun}: write '
                f'"{source.name}:NAME".\n{source.contents()}'
            )
        return named

    def claim(self, reference: str, sources: Sequence[Source], option: str) -> dict[Field, str]:
        """The fields of a name, a pattern or a list with commas, and what each is called."""
        is_one = any(source.find(reference) for source in sources) or names_a_file(reference)
        if "*" in reference and not is_one:
            found = self.matching(reference, sources, option)
        else:
            names = [reference] if is_one else reference.split(",")
            fields = (self.one_field(name.strip(), sources, option) for name in names)
            found = {field: field.name for field in fields}
        self.used.update(found)
        return found

    def derive(self, field: Field, shape: tuple[int, ...], load: Callable[[], Array]) -> Field:
        """A field that takes the place of another, with its values in another shape."""
        self.used.add(field)
        return Field(field.source, field.name, shape, load)

    def _open(self, name: str) -> Source:
        for source in (self.main, *self.others):
            if realpath(source.name) == realpath(name):
                return source
        return self._opened.setdefault(name, self.opener.open(name))


def _not_found(name: str, sources: Sequence[Source], option: str) -> InputError:
    known = [field_name for source in sources for field_name in source.fields]
    close = get_close_matches(name, known[:2000], n=1)
    hint = f' Did you mean "{close[0]}"?' if close else ""
    contents = " ".join(source.contents() for source in sources)
    return InputError(
        f'{option} "{name}": there is no such {sources[0].noun} or file.{hint}\n{contents}'
    )
