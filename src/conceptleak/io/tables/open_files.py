"""The opened files, and which of their fields have a role."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from os.path import realpath

from conceptleak.data.errors import InputError, quoted
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import Opener, names_a_file, split_reference
from conceptleak.io.formats.stacking import stack
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, ROW_NUMBER, loose, match_pattern
from conceptleak.io.options import ReadOptions, flag_of
from conceptleak.io.refusals import OptionError


class OpenFiles:
    """`main` holds the scores, and `truths` the files of `--truth`. Others open when named."""

    def __init__(self, paths: Sequence[PathLike], options: ReadOptions, opener: Opener) -> None:
        if not paths:
            raise InputError("Name at least one file of predictions.")
        self.options, self.opener, self.log = options, opener, opener.log
        self.main = stack(opener.open_each(paths))
        if model := self.main.model_class:
            raise InputError(
                f"{self.main.name} holds a model ({model[:100]}), and not its outputs.\n"
                "Save its concept scores and give those. A linear head goes with --head."
            )
        self.truths = [stack(parts) for parts in _alike(opener.open_each(options.truth))]
        self.used: set[Field] = set()
        self.idle_ignores = list(options.ignore)
        self._named: list[Source] = []

    @property
    def sources(self) -> list[Source]:
        return [self.main, *self.truths]

    def free(self, *sources: Source) -> Iterator[Field]:
        """The fields that have no role yet, and that the user did not leave out."""
        for source in sources:
            for field in source.fields.values():
                has_role = field in self.used or field is source.headings
                if field.shape and not (has_role or self.ignores(field.name)):
                    yield field

    def columns(self, *sources: Source) -> list[Field]:
        return [field for field in self.free(*sources) if field.is_column]

    def ignores(self, name: str) -> bool:
        matches = [
            pattern
            for pattern in self.options.ignore
            if loose(pattern) == loose(name) or match_pattern(pattern, name) is not None
        ]
        if matches:
            self.idle_ignores = [own for own in self.idle_ignores if own not in matches]
        return bool(matches)

    def open(self, name: str) -> Source:
        for source in (*self.sources, *self._named):
            if realpath(source.name) == realpath(name):
                return source
        self._named.append(self.opener.open(name))
        return self._named[-1]

    def prefixed(self, prefix: str) -> dict[Field, str]:
        """Claim the fields that a prefix such as "given:" marks."""
        found = [field for field in self.free(self.main) if field.name.startswith(prefix)]
        self.used.update(found)
        return {field: field.name.removeprefix(prefix) for field in found}

    def claim(self, option: str, reference: str, sources: Sequence[Source]) -> dict[Field, str]:
        """What an option names: a field, a file, FILE:KEY, a pattern, or a list with commas.

        Each field comes with its own name, or with what the * of a pattern stands for.
        """
        found = self._named_by(option, reference, sources)
        self.used.update(found)
        return found

    def claim_one(self, option: str, reference: str, sources: Sequence[Source]) -> Field | None:
        """As `claim`, for an option that needs one field. None if it is optional and absent."""
        found = list(self.claim(option, reference, sources))
        if len(found) > 1:
            raise InputError(
                f'{flag_of(option)} "{reference}" could be any of {quoted(f.name for f in found)}.'
                f'\nName one. For another file, write "{found[0].source.name}:NAME".'
            )
        return next(iter(found), None)

    def _named_by(self, option: str, reference: str, sources: Sequence[Source]) -> dict[Field, str]:
        for source in sources:
            if (field := source.find(reference)) and field.shape:
                return {field: field.name}
        if names_a_file(reference):
            name, part = split_reference(reference)
            source = self.open(name)
            if part is not None:
                return self._named_by(option, part, [source])
            fields = list(self.free(source))
            return {field: field.name for field in [f for f in fields if not is_key(f)] or fields}
        if "," in reference:
            parts = (self._named_by(option, own.strip(), sources) for own in reference.split(","))
            return {field: stem for part in parts for field, stem in part.items()}
        # The keys of a dictionary in each cell are columns such as "scores.mass".
        pattern = reference if "*" in reference else f"{reference}.*"
        for source in sources:
            stems = {field: match_pattern(pattern, field.name) for field in self.free(source)}
            if found := {field: stem for field, stem in stems.items() if stem is not None}:
                return found
        if option in self.options.optional:
            return {}
        known = [name for source in sources for name in source.fields]
        close = next(iter(get_close_matches(reference, known[:2000], n=1)), None)
        hint = f' Did you mean "{close}"?' if close and "*" not in reference else ""
        raise OptionError(
            f'{flag_of(option)} "{reference}" matches no {sources[0].noun} and no file.{hint}',
            " ".join(source.contents() for source in sources),
            option,
            **{option: close if hint and getattr(self.options, option) == reference else None},
        )


def is_key(field: Field) -> bool:
    """Whether a field's name says that it tells which row is which."""
    return field.name.startswith(NAMELESS) or loose(field.name) in (*ID_NAMES, ROW_NUMBER)


def _alike(sources: Sequence[Source]) -> list[list[Source]]:
    """Files with the same fields go together, as folds or annotators. So do bare arrays."""
    groups: dict[object, list[Source]] = {}
    for source in sources:
        shapes = [field.shape[1:] for field in source.fields.values()]
        key = shapes[0] if len(shapes) == 1 else frozenset(map(loose, source.fields))
        groups.setdefault(key, []).append(source)
    return list(groups.values())
