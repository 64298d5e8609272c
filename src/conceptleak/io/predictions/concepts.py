"""The scores that are read: from columns or from an array, and for an audit or a fitted model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR, UNKNOWN_SUFFIX, default_names
from conceptleak.io import limits
from conceptleak.io.name_roles import loose
from conceptleak.io.predictions import arrays, columns
from conceptleak.io.predictions.columns import Column, Task
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.open_files import OpenFiles, is_key

# The truth of each column of scores that has any. For "hue::red" it may be the column "hue".
Truths = dict[str, Column]


@dataclass
class Concepts:
    """The columns that are read.

    Attributes:
        of_classes: columns of scores that are named after the task's classes.
        is_named: False where the names are made up, so that only the order counts.
        left_out: the concepts whose scores an option keeps from being read.
        truths: one for each file that holds any.
    """

    scores: dict[str, Column]
    of_classes: list[Column]
    is_named: bool = True
    left_out: list[str] = field(default_factory=list)
    truths: list[Truths] = field(default_factory=list)

    @property
    def first(self) -> Column:
        return next(iter(self.scores.values()))

    @property
    def is_array(self) -> bool:
        return self.first.index is not None

    def truth_of(self, name: str) -> Column | None:
        return next((truths[name] for truths in self.truths if name in truths), None)


def find_scores(files: OpenFiles, task: Task) -> Concepts:
    if files.options.scores:
        stated = files.claim("scores", files.options.scores, [files.main])
        found, matrix = columns.stated_scores(stated), arrays.only_array(stated)
        of_classes = task.class_columns(found, files.options.columns or ())
        found = [own for own in found if own not in of_classes and not matrix]
    else:
        found, of_classes = columns.named_scores(files, task)
        matrix = None if any(own.rank < 2 for own in found) else arrays.score_matrix(files, task)
    if matrix and (matrix.is_matrix or not found):
        names = arrays.column_names(matrix, files, takes_option=True)
        return Concepts(arrays.score_columns(matrix, files, names), of_classes, names is not None)
    scores = columns.by_concept([own for own in found if not files.ignores(own.field.name)], files)
    if not scores:
        files.used.update(own.field for own in of_classes)
        raise _no_scores(files, task)
    limits.check_count(len(scores), limits.MAX_CONCEPTS, "concepts", files.main.name)
    patterns, stems = {own.pattern for own in scores.values()}, set(map(loose, scores))
    left_out = [own.stem for own in found if own.pattern in patterns and own.key not in stems]
    return Concepts(scores, of_classes, left_out=left_out)


def _no_scores(files: OpenFiles, task: Task) -> OptionError:
    free = [own for own in files.free(files.main) if not is_key(own)]
    soft = [own for own in free if own.has_fractions and not task.is_output(own.name)]
    matrices = [own.name for own in soft if own.is_matrix and "label" not in own.name]
    soft = [own for own in soft if own.is_column]
    others = [own for own in files.columns(*files.sources) if not own.has_fractions]
    truths = [own.stem for field in others for own in columns.affixed(field, "truth")[:1]]
    stems = files.options.columns or truths or [own.name for own in others]
    likely = columns.pattern_around(stems, soft) or columns.listed(soft, files.free(files.main))
    return OptionError(
        f"Nothing in {files.main.name} is named as the concepts' scores. {files.main.contents()}",
        "Name their columns NAME_logit or NAME_prob, or give a pattern or key with --scores. A "
        "file that holds only the truth goes with --truth.",
        scores=next(iter(matrices), likely),
    )


def pick_for_model(concepts: Concepts, wanted: Sequence[str], files: OpenFiles) -> None:
    """Keep the columns that a fitted model reads, in its order and under its names."""
    stems = {*wanted, *(name.partition(LEVEL_SEPARATOR)[0] for name in wanted)}
    states = {stem + UNKNOWN_SUFFIX for stem in stems}
    needed, scores = [name for name in wanted if name not in states], concepts.scores
    is_numbered = needed == default_names(len(needed)) and "c0" not in scores
    if concepts.is_array and len(scores) == len(needed) and (is_numbered or not concepts.is_named):
        if list(scores) != needed:
            warn_of_order(files, needed)
        scores = dict(zip(needed, scores.values(), strict=True))
    alike = {loose(name): column for name, column in scores.items()} | scores
    if missing := [name for name in needed if name not in alike and loose(name) not in alike]:
        raise InputError(
            f"{files.main.name} lacks the scores for {quoted(missing)}, which the model reads. It "
            f"has those for {quoted(scores, most=12)}.\nColumns are matched by name: add or rename "
            "them, or give --scores, or --names for an array."
        )
    concepts.scores = {name: alike.get(name) or alike[loose(name)] for name in needed}
    concepts.is_named = True


def warn_of_order(files: OpenFiles, names: Sequence[str]) -> None:
    files.log.warn(
        "paired_by_position",
        f"The array's columns were taken to be, in this order, {quoted(names)}. To match them by "
        "name, use --names.",
    )
