"""Which columns of a table are the scores: those that an option or their names say."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from conceptleak.data.errors import quoted
from conceptleak.data.scales import Scale
from conceptleak.data.types import Array
from conceptleak.io import name_roles
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import TASK_WORDS, affixes, loose, score_word
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import to_numbers
from conceptleak.io.tables.labels import LabelFields
from conceptleak.io.tables.open_files import OpenFiles, is_key

NO_AFFIX = 9


@dataclass(frozen=True)
class Column:
    """The score or the truth of the concept `stem`: a field, or the column `index` of a matrix.

    Attributes:
        rank: the place of its affix in the order of preference. The lowest is first.
    """

    field: Field
    stem: str
    rank: int = NO_AFFIX
    scale: Scale | None = None
    index: int | None = None

    @property
    def key(self) -> str:
        return loose(self.stem)

    @property
    def pattern(self) -> str:
        """The name with * for the stem, such as "*_logit"; or else the array's key."""
        name = self.field.name
        return name.replace(self.stem, "*", 1) if self.index is None else name

    def load(self) -> Array:
        return self.field.per_row() if self.index is None else self.field.load()[:, self.index]

    def place(self, row: int) -> str:
        within = "" if self.index is None else f', column index {self.index} ("{self.stem}")'
        return self.field.place(row) + within


def whole(field: Field) -> Column:
    """A field of scores under its own name."""
    return Column(field, field.name, *score_word(field.name))


def affixed(field: Field, role: str) -> list[Column]:
    """Each way to read a column as a `score` or as `truth`, the likeliest first."""
    return [Column(field, a.stem, a.rank, a.scale) for a in affixes(field.name) if a.role == role]


class Task:
    """Tells the task's own outputs, such as "p_Benign" and "y_pred", from concepts."""

    def __init__(self, label: LabelFields | None, classes: list[str]) -> None:
        self.names = label.names if label else set()
        self.classes = {loose(own): own for own in classes or (label.classes if label else ())}

    def class_of(self, stem: str) -> str | None:
        """The class that a stem names, alone or as in "class_3" and "is_benign"."""
        key = loose(stem)
        rests = (key.removeprefix(f"{word}_") for word in (*self.names, *TASK_WORDS, "is"))
        return next((self.classes[rest] for rest in (key, *rests) if rest in self.classes), None)

    def is_output(self, name: str) -> bool:
        """Whether a name says that it is the model's output for the task as a whole."""
        return name_roles.names_task_output(name, self.names)

    def class_columns(self, columns: list[Column], known: Collection[str]) -> list[Column]:
        """Those such as "p_Benign": one for every class, or for one of two.

        `known` are concepts, whatever the classes are called.
        """
        named = [own for own in columns if own.stem.isdigit() or self.class_of(own.stem)]
        named = [own for own in named if own.key not in known]
        counts, width = Counter(own.pattern for own in named), len(self.classes)
        found = [own for own in named if (counts[own.pattern], width) in ((width, width), (1, 2))]
        return [] if found == columns and all(own.stem.isdigit() for own in found) else found


def stated_scores(found: dict[Field, str]) -> list[Column]:
    """The columns of `--scores`. One that is named in full may still say "logit" or "prob"."""
    columns = []
    for field, stem in found.items():
        clear = [own for own in affixed(field, "score") if own.rank < 2 and stem == field.name]
        columns += clear[:1] or [Column(field, stem, *score_word(field.name.replace(stem, "*", 1)))]
    return [own for own in columns if own.field.is_column]


def named_scores(files: OpenFiles, task: Task) -> tuple[list[Column], list[Column]]:
    """The columns that are named as the concepts' scores, and as the classes'."""
    wanted = set(map(loose, files.options.columns or ()))
    stated = {own.key for field in files.columns(*files.sources) for own in affixed(field, "truth")}
    theirs = {loose(field.name) for field in files.columns(*files.truths)}
    bare = wanted | stated | theirs  # the names that scores may have with no affix
    known = bare | {loose(field.name) for field in files.columns(files.main)}
    columns = []
    for field in files.main.fields.values():
        options = [] if field in files.used or not field.is_column else affixed(field, "score")
        paired = [own for own in options if own.key in known]
        # Beside "pain_score_true", "pain_score" is a concept's own name.
        is_score = (
            options and affixes(field.name)[0].role == "score" and loose(field.name) not in bare
        )
        columns += [own for own in paired[:1] or options[: bool(is_score)] if _holds_numbers(own)]
    patterns = {own.pattern for own in columns if not task.is_output(own.field.name)}
    # Beside "wing_pred", "head_pred" is a concept.
    heads = [own for own in columns if own.key == "head" and own.pattern in patterns]
    columns = [own for own in columns if own in heads or not task.is_output(own.field.name)]
    of_classes = task.class_columns(columns, wanted | set(filter(str.isdigit, stated)))
    taken = {own.field for own in columns}
    columns = [own for own in columns if own not in of_classes]
    plain = [own for own in files.columns(files.main) if own not in taken and not is_key(own)]
    plain = [own for own in plain if not task.is_output(own.name)]

    patterns = {own.pattern for own in columns if own.key in known}
    missing = (wanted or (set() if patterns else bare)) - {own.key for own in columns}
    found = [Column(own, own.name) for own in plain if loose(own.name) in missing]
    if soft := [own for own in found if own.field.has_fractions]:
        if wanted:
            return columns + (soft if patterns else found), of_classes
        _check_none_left(soft, [] if stated else plain, most=0)
        return soft, of_classes
    if not patterns and columns:
        clear = [own for own in columns if own.scale]
        patterns = {Counter(own.pattern for own in clear or columns).most_common(1)[0][0]}
        _check_none_left(columns, [] if clear else plain, most=2 * len(columns))
    stems = {own.key for own in columns if own.pattern in patterns or own.rank < 2}
    return [own for own in columns if own.key in stems], of_classes


def _holds_numbers(column: Column) -> bool:
    """Free text, as in "raw_notes", is no score. Text among logits is refused later."""
    return column.rank < 2 or bool(np.mean(np.isnan(to_numbers(column.load()[:1000]))) < 0.5)


def _check_none_left(taken: list[Column], others: list[Field], most: int) -> None:
    """Refuse where more than `most` other columns of fractions may be scores too."""
    fields = dict.fromkeys(column.field for column in taken)
    left = dict.fromkeys(own for own in others if own not in fields and own.has_fractions)
    if len(left) > most:
        every = taken[0].field.source.fields.values()
        raise OptionError(
            f"In {taken[0].field.source.name}, {quoted(own.name for own in fields)} may be scores, "
            f"and so may {quoted(own.name for own in left)}.",
            "Name the scores with --scores: a pattern, or a list with commas.",
            scores=listed([own for own in every if own in fields or own in left], others),
        )


def listed(fields: list[Field], among: Iterable[Field]) -> str:
    """The value of an option that names these fields, and no others of `among`."""
    return "*" if fields and {*among} <= {*fields} else ",".join(own.name for own in fields)


def pattern_around(stems: Iterable[str], fields: Iterable[Field]) -> str | None:
    """The pattern, such as "rater1_*", in which the fields' names hold most of these concepts'."""
    some = list(stems)[:50]
    counts = Counter(own.name.replace(s, "*", 1) for own in fields for s in some if s in own.name)
    return next((own for own, n in counts.most_common() if 2 * n > len(some) and own != "*"), None)


def by_concept(columns: list[Column], files: OpenFiles) -> dict[str, Column]:
    """One column for each concept, in the file's order. All the rivals count as read."""
    counts = Counter((own.key, own.pattern) for own in columns)
    rivals = defaultdict(list)
    for own in columns:  # "a_logit" and "A_logit" are two concepts.
        rivals[own.stem if counts[own.key, own.pattern] > 1 else own.key].append(own)
    files.used.update(own.field for own in columns)
    return {own.stem: own for own in (choose(group, files, "scores") for group in rivals.values())}


def choose(rivals: list[Column], files: OpenFiles, option: str) -> Column:
    """The first in the order of preference, if the others are the same scores in another form."""
    wanted = files.options.scale[:4] if option == "scores" else "none"
    rivals = [own for own in rivals if len(rivals) == 1 or own.field.has_fractions] or rivals
    first, *others = sorted(rivals, key=lambda own: ((own.scale or "")[:4] != wanted, own.rank))
    for other in others:
        ours, theirs = (to_numbers(own.field.load()[:1000]) for own in (first, other))
        is_same = np.array_equal(ours, theirs, equal_nan=True)
        if ours.shape == theirs.shape and first.scale != other.scale:
            ranks = [own.reshape(len(own), -1)[:, 0].argsort().argsort() for own in (ours, theirs)]
            is_same = len(ours) < 20 or np.corrcoef(ranks).min() > 0.5
        if not is_same:
            raise OptionError(
                f'The {first.field} and "{other.field.name}" could both be the {option}.',
                f"They differ. Choose with --{option}.",
                **{option: first.field.name if first.pattern == "*" else first.pattern},
            )
    return first
