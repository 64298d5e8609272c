"""Which columns of a table are the scores: those that an option or their names say."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from conceptleak.data.errors import quoted
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import (
    TASK_WORDS,
    Affixed,
    affixes,
    loose,
    names_task_output,
    score_word,
)
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import has_fractions, to_numbers
from conceptleak.io.tables.labels import LabelFields
from conceptleak.io.tables.open_files import OpenFiles, is_key


@dataclass(frozen=True)
class Column:
    """One value for each row: a whole field, or the column `index` of a matrix."""

    field: Field
    name: Affixed
    index: int | None = None

    def load(self) -> Array:
        return self.field.per_row() if self.index is None else self.field.load()[:, self.index]

    def place(self, row: int) -> str:
        within = f', column index {self.index} ("{self.name.stem}")' * (self.index is not None)
        return self.field.place(row) + within


def whole(field: Field) -> Column:
    """A field of scores under its own name."""
    return Column(field, Affixed(field.name, "*", "score", *score_word(field.name)))


class Task:
    """Tells the task's own outputs, such as "p_Benign" and "y_pred", from concepts."""

    def __init__(self, label: LabelFields | None, classes: Iterable[str]) -> None:
        self.names = label.names if label else set()
        self.classes = {
            loose(text): text for text in [*classes] or (label.classes if label else ())
        }

    def class_of(self, stem: str) -> str | None:
        """The class that a stem names, alone or as in "class_3" and "is_benign"."""
        key = loose(stem)
        rests = (key.removeprefix(f"{word}_") for word in (*self.names, *TASK_WORDS, "is"))
        return next((self.classes[rest] for rest in (key, *rests) if rest in self.classes), None)

    def is_output(self, name: str) -> bool:
        """Whether a name says that it is the model's output for the task as a whole."""
        return names_task_output(name, self.names)


def stated_scores(found: dict[Field, str], reference: str) -> list[Column]:
    """The columns of `--scores`. One that is named in full may still have an affix."""
    columns = []
    for field, stem in found.items():
        pattern = field.name.replace(stem, "*", 1)
        own = [one for one in affixes(stem) if one.role == "score" and one.is_clear]
        name = Affixed(stem, pattern, "score", *score_word(pattern))
        columns.append(Column(field, own[0] if own and "*" not in reference else name))
    return columns


def named_scores(files: OpenFiles, task: Task) -> tuple[list[Column], list[Column]]:
    """The columns that are named as the concepts' scores, and as the classes'."""
    fields = [
        field for field in files.main.fields.values() if field.is_column and field not in files.used
    ]
    wanted = set(map(loose, files.options.columns or ()))
    stated, bare = _truth_stems(files)
    known = stated | wanted
    columns = []
    for field in fields:
        options = [one for one in affixes(field.name) if one.role == "score"]
        paired = [one for one in options if loose(one.stem) in known or loose(one.stem) in bare]
        # Beside "pain_score_true", or in another file too, "pain_score" is a concept's own name.
        is_bare = loose(field.name) in known or any(own.find(field.name) for own in files.truths)
        first = paired[:1] or ([] if is_bare else affixes(field.name)[:1])
        if first and first[0].role == "score" and (first[0].is_clear or _holds_numbers(field)):
            columns.append(Column(field, first[0]))
    patterns = Counter(own.name.pattern for own in columns if not task.is_output(own.field.name))
    # Beside "wing_pred", "head_pred" is a concept.
    columns = [
        column
        for column in columns
        if not task.is_output(column.field.name)
        or (loose(column.name.stem) == "head" and column.name.pattern in patterns)
    ]
    of_classes = _of_classes(columns, task, known)
    columns = [column for column in columns if column not in of_classes]
    is_paired = [loose(c.name.stem) in known or loose(c.name.stem) in bare for c in columns]
    patterns = Counter(
        c.name.pattern for c, paired in zip(columns, is_paired, strict=True) if paired
    )
    taken = {column.field for column in (*columns, *of_classes)}
    plain = [
        field
        for field in fields
        if field not in taken and not is_key(field) and not files.ignores(field.name)
    ]
    if not patterns or wanted:  # The scores may have the concepts' own names.
        stems = {loose(column.name.stem) for column in columns}
        theirs = {loose(field.name) for field in files.free(*files.truths)}
        found = [
            field for field in plain if loose(field.name) in (wanted or stated | theirs) - stems
        ]
        with_fractions = [field for field in found if has_fractions(field.load())]
        if with_fractions:
            found = found if wanted and not patterns else with_fractions
            own = [Column(field, Affixed(field.name)) for field in found]
            if not (wanted or stated):
                _check_none_left(own, plain, task)
            return [*columns, *own] if wanted else own, of_classes
    if not patterns:
        clear = [column for column in columns if column.name.scale]
        patterns = Counter(dict(Counter(c.name.pattern for c in clear or columns).most_common(1)))
        if columns and not clear:
            _check_none_left(columns, plain, task, times=2)
    stems = {loose(c.name.stem) for c in columns if c.name.pattern in patterns or c.name.is_clear}
    return [column for column in columns if loose(column.name.stem) in stems], of_classes


def _truth_stems(files: OpenFiles) -> tuple[set[str], set[str]]:
    """The concepts that some column is named as the truth of, and every column's own name."""
    names = [field.name for field in files.free(*files.sources) if field.is_column]
    stated = {loose(one.stem) for name in names for one in affixes(name) if one.role == "truth"}
    return stated, set(map(loose, names))


def _holds_numbers(field: Field) -> bool:
    return bool(np.mean(np.isnan(to_numbers(field.load()[:1000]))) < 0.5)


def _of_classes(columns: list[Column], task: Task, known: Collection[str]) -> list[Column]:
    """Columns such as "p_Benign": one for every class, or for one of two."""
    by_pattern = defaultdict(list)
    for column in columns:
        stem = column.name.stem
        if (task.class_of(stem) is not None or stem.isdigit()) and loose(stem) not in known:
            by_pattern[column.name.pattern].append(column)
    found = [
        column
        for group in by_pattern.values()
        if len(group) == len(task.classes) or (len(group), len(task.classes)) == (1, 2)
        for column in group
    ]
    return [] if found == columns and all(own.name.stem.isdigit() for own in found) else found


def _check_none_left(taken: list[Column], others: list[Field], task: Task, times: int = 0) -> None:
    """Refuse where columns that are named like the scores, with no affix, may be scores too."""
    fields = [column.field for column in taken]
    left = [
        f
        for f in others
        if f not in fields and not task.is_output(f.name) and has_fractions(f.load())
    ]
    if len(left) > times * len(taken):
        likely = [f for f in fields[0].source.fields.values() if f in fields or f in left]
        raise OptionError(
            f"In {fields[0].source.name}, {quoted(f.name for f in fields)} may be scores, and so "
            f"may {quoted(f.name for f in left)}.",
            "Name the scores with --scores: a pattern, or a list with commas.",
            scores=pattern_for(likely, [*fields, *others]),
        )


def pattern_for(fields: Sequence[Field], among: Iterable[Field], stems: Iterable[str] = ()) -> str:
    """The value of an option that names these fields: a pattern around `stems`, or a list."""
    listed = list(stems)[:50]
    patterns = Counter(
        field.name.replace(stem, "*", 1)
        for stem in listed
        for field in fields
        if stem in field.name
    )
    for pattern, count in patterns.most_common(1):
        if 2 * count > len(listed) and pattern != "*":
            return pattern
    is_all = {*among} <= {*fields}
    return "*" if is_all else ",".join(field.name for field in fields)


def by_concept(columns: list[Column], files: OpenFiles) -> dict[str, Column]:
    """One column for each concept, in the file's order. All the rivals count as read."""
    counts = Counter((loose(column.name.stem), column.name.pattern) for column in columns)
    close = {stem for (stem, _), count in counts.items() if count > 1}  # such as "a" and "A"
    rivals = defaultdict(list)
    for column in columns:
        stem = column.name.stem
        rivals[stem if loose(stem) in close else loose(stem)].append(column)
    files.used.update(column.field for column in columns)
    chosen = (choose(group, files, "scores") for group in rivals.values())
    return {column.name.stem: column for column in chosen}


def choose(rivals: list[Column], files: OpenFiles, option: str) -> Column:
    """The first in the order of preference, if the others are the same scores in another form."""
    if len(rivals) == 1:
        return rivals[0]
    wanted = files.options.scale[:4] if option == "scores" else "none"
    rivals = [own for own in rivals if has_fractions(own.field.load())] or rivals
    first, *others = sorted(
        rivals, key=lambda own: ((own.name.scale or "")[:4] != wanted, own.name.rank)
    )
    for other in others:
        ours, theirs = (to_numbers(own.field.load()[:1000]) for own in (first, other))
        if ours.shape == theirs.shape and first.name.scale != other.name.scale:
            ranks = (
                np.argsort(np.argsort(own.reshape(len(own), -1)[:, 0])) for own in (ours, theirs)
            )
            is_same = len(ours) < 20 or np.corrcoef(*ranks)[0, 1] > 0.5
        else:
            is_same = np.array_equal(ours, theirs, equal_nan=True)
        if not is_same:
            raise OptionError(
                f'The {first.field} and "{other.field.name}" could both be the {option}.',
                f"They differ. Choose with --{option}.",
                **{option: first.name.pattern if first.name.pattern != "*" else first.field.name},
            )
    return first


def renamed(column: Column, stem: str) -> Column:
    return replace(column, name=replace(column.name, stem=stem))
