"""Gives each concept its score, and its truth in every file that has one."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from conceptleak.data.errors import EVERY_QUESTION, InputError, quoted
from conceptleak.data.schema import (
    JOINT_PREFIX,
    LEVEL_SEPARATOR,
    UNKNOWN_SUFFIX,
    default_names,
    level_families,
)
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import names_a_file, split_reference
from conceptleak.io.name_roles import Affixed, affixes, key_role, loose, score_word
from conceptleak.io.predictions import arrays
from conceptleak.io.predictions.columns import (
    Column,
    Task,
    by_concept,
    named_scores,
    pattern_for,
    renamed,
    stated_scores,
)
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import has_fractions
from conceptleak.io.tables.joining import names_reader
from conceptleak.io.tables.open_files import OpenFiles, is_key
from conceptleak.io.tables.truth_cells import is_yes_or_no, truth_values

# The truth of each column of scores that has any. For "hue::red" it may be the column "hue".
Truths = dict[str, Column]
_BARE = 3


@dataclass
class Concepts:
    """The columns that are read.

    Attributes:
        truths: one for each file that holds any.
        of_classes: columns of scores that are named after the task's classes.
        is_named: False where the names are made up, so that only the order counts.
        left_out: the concepts whose scores an option keeps from being read.
    """

    scores: dict[str, Column]
    is_named: bool = True
    of_classes: list[Column] = field(default_factory=list)
    truths: list[Truths] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def first(self) -> Column:
        return next(iter(self.scores.values()))

    def truth_of(self, name: str) -> Column | None:
        return next((truths[name] for truths in self.truths if name in truths), None)


def find_scores(files: OpenFiles, task: Task) -> Concepts:
    options, main = files.options, files.main
    of_classes: list[Column] = []
    if options.scores:
        found = files.claim("scores", options.scores, [main])
        matrix = next(iter(found))
        is_array = len(found) == 1 and (matrix.is_matrix or main.noun != "column")
        columns = [] if is_array else stated_scores(found, options.scores)
        of_classes = [
            own for own in columns if not own.name.stem.isdigit() and task.class_of(own.name.stem)
        ]
        columns = [own for own in columns if own not in of_classes and own.field.is_column]
    else:
        columns, of_classes = named_scores(files, task)
        matrix = (
            None if any(own.name.is_clear for own in columns) else arrays.score_matrix(files, task)
        )  # type: ignore[assignment]
    if matrix and (matrix.is_matrix or not columns):
        names = arrays.column_names(matrix, files, takes_option=True)
        columns = arrays.score_columns(matrix, files, names)
        return Concepts({own.name.stem: own for own in columns}, names is not None, of_classes)
    ignored = [own for own in columns if files.ignores(own.field.name)]
    scores = by_concept([own for own in columns if own not in ignored], files)
    if not scores:
        raise _no_scores(files, task, [own.field for own in of_classes])
    limits.check_count(len(scores), limits.MAX_CONCEPTS, "concepts", main.name)
    patterns, stems = {own.name.pattern for own in scores.values()}, set(map(loose, scores))
    left_out = [
        own.name.stem
        for own in ignored
        if own.name.pattern in patterns and loose(own.name.stem) not in stems
    ]
    return Concepts(scores, True, of_classes, left_out=left_out)


def _no_scores(files: OpenFiles, task: Task, of_classes: list[Field]) -> OptionError:
    free = [own for own in files.free(files.main) if not (is_key(own) or task.is_output(own.name))]
    soft = [own for own in free[:1000] if own not in of_classes and has_fractions(own.load())]
    matrices = [own for own in soft if own.is_matrix and "label" not in own.name]
    soft = [own for own in soft if own.is_column]
    others = [own for own in files.free(*files.sources) if own.is_column and own not in soft]
    stems = [one.stem for own in others for one in affixes(own.name)[:1] if one.role == "truth"]
    stems = [
        *(
            files.options.columns
            or stems
            or (own.name for own in others[:50] if is_yes_or_no(own.load()))
        )
    ]
    likely = (
        matrices[0].name
        if matrices
        else soft and pattern_for(soft, list(files.free(files.main))[:1000], stems)
    )
    return OptionError(
        f"Nothing in {files.main.name} is named as the concepts' scores. {files.main.contents()}",
        "Name their columns NAME_logit or NAME_prob, or give a pattern or key with --scores. A "
        "file that holds only the truth goes with --truth.",
        scores=likely or None,
    )


def pick_for_model(concepts: Concepts, wanted: Sequence[str], files: OpenFiles) -> None:
    """Keep the columns that a fitted model reads, in its order and under its names."""
    stems = {*wanted, *(name.partition(LEVEL_SEPARATOR)[0] for name in wanted)}
    needed = [
        own
        for own in wanted
        if not (own.endswith(UNKNOWN_SUFFIX) and own.removesuffix(UNKNOWN_SUFFIX) in stems)
    ]
    scores, array = concepts.scores, concepts.first.index is not None
    is_numbered = needed == default_names(len(needed)) and "c0" not in scores
    if array and len(scores) == len(needed) and (is_numbered or not concepts.is_named):
        if list(scores) != needed:
            files.log.warn(
                "paired_by_position",
                f"The columns of the {concepts.first.field} were taken to be in the model's order, "
                f"as only one of the two names them: {quoted(needed)}.",
            )
        scores = dict(zip(needed, scores.values(), strict=True))
    alike = {loose(name): column for name, column in scores.items()}
    found = {
        name: column for name in needed if (column := scores.get(name) or alike.get(loose(name)))
    }
    if missing := [name for name in needed if name not in found]:
        raise InputError(
            f"{files.main.name} lacks the scores for {quoted(missing)}, which the model reads. It "
            f"has those for {quoted(scores, most=12)}.\nColumns are matched by name: add or rename "
            "them, or give --scores, or --names for an array."
        )
    concepts.scores = {name: renamed(column, name) for name, column in found.items()}
    concepts.is_named = True


def find_truths(files: OpenFiles, concepts: Concepts, task: Task) -> None:
    """Pair the scores with their truth. The scores' own file serves where no other does."""
    stated, sources = files.options.concepts, files.truths
    if stated and names_a_file(stated) and not split_reference(stated)[1]:
        stated, sources = None, [files.open(stated)]
    if stated:
        found = files.claim("concepts", stated, [*sources, files.main])
        concepts.truths = [_stated(found, files, concepts)] if found else []
    else:
        concepts.truths = [
            own for source in sources if (own := truth_in(source, files, concepts, task))
        ]
        has_others = bool(concepts.truths)
        if not (has_others and concepts.first.index is not None):
            own = truth_in(files.main, files, concepts, task, is_quiet=has_others)
            own = {
                name: column
                for name, column in own.items()
                if not any(name in other for other in concepts.truths)
            }
            concepts.truths += [own] if own else []
    if not files.options.is_for_model:
        _check_leftovers(files, concepts)


def _stated(found: dict[Field, str], files: OpenFiles, concepts: Concepts) -> Truths:
    first = next(iter(found))
    if len(found) == 1 and (first.is_matrix or first.source.noun != "column"):
        return _from_matrix(first, files, concepts)
    columns = [
        Column(own, Affixed(stem, own.name.replace(stem, "*", 1), "truth", 0))
        for own, stem in found.items()
    ]
    more = [Column(own, one) for own in found for one in affixes(own.name) if one.role == "truth"]
    return _by_name([*columns, *more], files, concepts) or _by_position(columns, files, concepts)


def truth_in(
    source: Source, files: OpenFiles, concepts: Concepts, task: Task, *, is_quiet: bool = False
) -> Truths:
    """The truth that one file holds. Unless `is_quiet`, what only looks like it is refused."""
    if matrix := arrays.truth_matrix(
        files, source, len(concepts.scores) == 1 and concepts.first.index is not None
    ):
        return _from_matrix(matrix, files, concepts)
    fields = [
        own
        for own in files.free(source)
        if own.is_column and not (is_key(own) or names_reader(own))
    ]
    affixed = [
        Column(own, one) for own in fields for one in affixes(own.name) if one.role == "truth"
    ]
    bare = [Column(own, Affixed(own.name, "*", "truth", _BARE)) for own in fields]
    if (paired := _by_name([*affixed, *bare], files, concepts)) or is_quiet:
        return paired
    clear = [own for own in affixed if own.name.is_clear and is_yes_or_no(own.load())]
    binary = [
        own
        for own in bare[:1000]
        if is_yes_or_no(own.load()) and not task.is_output(own.field.name)
    ]
    if not concepts.is_named and (clear or (binary and source is not files.main)):
        return _by_position(clear or binary, files, concepts)
    shape = concepts.first.field.shape
    like = [
        own
        for own in files.free(source)
        if own.is_matrix
        and own.shape[:2] == shape
        and not key_role(own.name)
        and is_yes_or_no(own.load())
    ]
    pattern = (
        like[0].name
        if like
        else pattern_for([own.field for own in binary], fields, concepts.scores)
    )
    if files.options.is_for_model and source is files.main:
        return {}
    if like or ("*" in pattern and pattern != "*"):
        raise OptionError(
            f'Nothing in {source.name} is named as the true concepts, but "{pattern}" could be.',
            "Say so with --concepts, or leave it out with --ignore.",
            concepts=pattern,
        )
    if clear or (source is not files.main and not files.used & {*source.fields.values()}):
        stems = [own.name.stem for own in clear or bare]
        pattern = pattern_for([own.field for own in concepts.scores.values()], (), stems)
        raise OptionError(
            f"No score could be paired with a true concept in {source.name}. The scores are for "
            f"{quoted(concepts.scores)}, and it has {quoted(stems)}.",
            "Name them alike, or give patterns with --scores and --concepts.",
            scores=pattern if "*" in pattern and pattern != "*" else None,
        )
    return {}


def _from_matrix(matrix: Field, files: OpenFiles, concepts: Concepts) -> Truths:
    is_beside_table = concepts.first.index is None
    has_own_names = is_beside_table or matrix.source is not files.main
    names = (
        arrays.column_names(matrix, files, takes_option=is_beside_table)
        if has_own_names and len(matrix.shape) == 2
        else None
    )
    columns = arrays.truth_columns(matrix, files, names)
    if (
        files.options.is_for_model
        and not has_own_names
        and len(columns) == concepts.first.field.width
    ):
        return {name: columns[own.index or 0] for name, own in concepts.scores.items()}
    if names and concepts.is_named and (paired := _by_name(columns, files, concepts)):
        return paired
    return _by_position(columns, files, concepts, has_names=bool(names))


def _by_position(
    columns: list[Column], files: OpenFiles, concepts: Concepts, *, has_names: bool = True
) -> Truths:
    """Pair in order, where one side has no names. The truth may hold the numbers of levels."""
    names, truth = list(concepts.scores), columns[0].field
    families = level_families(names)
    owners = [
        stem if (stem := name.partition(LEVEL_SEPARATOR)[0]) in families else name for name in names
    ]
    owners = names if len(columns) == len(names) else owners
    if len(columns) != len(set(owners)) or (has_names and concepts.is_named):
        remedy = "Name the array's columns with --names, or leave others out with --ignore."
        if len(columns) == 1:
            remedy = "If those are the task's classes, give them with --label."
        elif truth.shape[0] == len(names):
            remedy = "One of them is transposed: save one row for each case."
        raise InputError(
            f"The {len(names):,} scores ({quoted(names, most=3)}) cannot be paired with the "
            f"{len(columns):,} true concepts in {truth.source.name} "
            f"({quoted((own.name.stem for own in columns), most=3)}).\n{remedy}"
        )
    files.used.update(own.field for own in columns)
    if has_names and owners is names:
        owners = names = [own.name.stem for own in columns]
        concepts.scores = dict(zip(names, concepts.scores.values(), strict=True))
        concepts.is_named = True
    if columns[0].index is None or concepts.first.index is None:
        files.log.warn(
            "paired_by_position",
            "The array's columns have no names, and were taken to be in the order of the table's: "
            f"{quoted(names)}. To match them by name, use --names.",
        )
    of_owner = {
        owner: renamed(own, owner)
        for owner, own in zip(dict.fromkeys(owners), columns, strict=True)
    }
    return {name: of_owner[owner] for name, owner in zip(names, owners, strict=True)}


def _by_name(columns: Iterable[Column], files: OpenFiles, concepts: Concepts) -> Truths:
    """Pair by name. Beside a truth "hue" that holds "red", the score "hue_red" is "hue::red"."""
    index = defaultdict(list)
    for column in columns:
        index[loose(column.name.stem)].append(column)
    paired, scores = {}, {}
    for name, score in concepts.scores.items():
        stem = name.removeprefix(JOINT_PREFIX)
        found = _only(index.get(loose(stem), []), stem)
        for cut in reversed([] if found else list(re.finditer(r"::|[_.=:/ \-]", stem))):
            head, level = stem[: cut.start()], stem[cut.end() :].strip()
            found = _only(index.get(loose(head), []), head)
            if found and (cut[0] == LEVEL_SEPARATOR or _holds_level(found, head, concepts, files)):
                name = f"{name.removesuffix(stem)}{head}{LEVEL_SEPARATOR}{level}"
                break
            found = None
        scores[name] = score
        paired |= {name: found} if found else {}
    concepts.scores = scores
    files.used.update(
        own.field
        for found in paired.values()
        for own in index[loose(found.name.stem)]
        if own.name.rank < _BARE or own is found
    )
    return paired


def _holds_level(truth: Column, head: str, concepts: Concepts, files: OpenFiles) -> bool:
    mapped = (new for scope in files.options.level_map.values() for new in scope.values())
    held = [*truth.field.coded[0][:1000], *mapped] if truth.index is None else []
    return not {loose(f"{head}_{level}") for level in held}.isdisjoint(map(loose, concepts.scores))


def _only(rivals: list[Column], stem: str) -> Column | None:
    """The one truth of a concept. A column with a word for it comes before one with none."""
    if len(rivals) > 1:
        rivals = [own for own in rivals if own.name.rank < _BARE] or rivals
        if len({own.name.pattern for own in rivals}) < len(rivals):  # such as "a" and "A"
            rivals = [own for own in rivals if own.name.stem == stem] or rivals
    for other in rivals[1:]:
        first = rivals[0]
        if not np.array_equal(
            truth_values(first.load()), truth_values(other.load()), equal_nan=True
        ):
            raise OptionError(
                f'The {first.field} and "{other.field.name}" could both be the truth.',
                "They differ. Choose with --concepts.",
                concepts=min(rivals, key=lambda own: own.name.rank).name.pattern,
            )
    return next(iter(rivals), None)


def odd_truths(concepts: Concepts, files: OpenFiles) -> list[Field]:
    """A few truths without the affix that the others have. They are often a task's label."""
    columns = [
        own
        for truths in concepts.truths
        for name, own in truths.items()
        if own.index is None and loose(own.name.stem) == loose(name)
    ]
    bare = [c.field for c in columns if c.name.rank == _BARE and not files.ignores(c.name.stem)]
    is_one_file = len({own.field.source for own in columns}) == 1
    return bare if is_one_file and 2 * len(bare) < len(columns) else []


def _check_leftovers(files: OpenFiles, concepts: Concepts) -> None:
    """Half a concept, left out, could hide a leak."""
    names = [
        own
        for own in concepts.scores
        if not (own.startswith(JOINT_PREFIX) or is_ignored(own, files))
    ]
    lacking = [name for name in names if not concepts.truth_of(name)]
    # A sheet with a few of the concepts is meant so.
    if concepts.truths and lacking and (4 * len(lacking) <= len(names) or not files.truths):
        files.log.warn(
            "unpaired_scores",
            f"No true concept was found for {quoted(lacking)}, so a leak there would go unseen. "
            "Add their truth. If they are no concepts, leave them out with --ignore.",
            may_hide=("leakage", "meaning"),
        )
    patterns = Counter(own.name.pattern for truths in concepts.truths for own in truths.values())
    free = [own for own in files.free(*files.sources) if own.is_column]
    spare = [
        own.name
        for own in free
        for one in affixes(own.name)[:1]
        if one.role == "truth"
        and one.pattern in patterns
        and not (key_role(own.name) or files.ignores(one.stem) or one.stem in concepts.left_out)
    ]
    read = tuple(own.field.name for own in concepts.scores.values())
    spare += [
        own.name
        for own in free
        if not affixes(own.name)
        and score_word(own.name)[0] < 2
        and not (own.name.startswith(read) or key_role(own.name) or "pred" in own.name)
    ]
    if spare:
        # Without a column that could be its score, the model has no such concept.
        has_score = any(has_fractions(own.load()) for own in free if own.source is files.main)
        files.log.warn(
            "unpaired_truth",
            f"Left out, as half a concept: {quoted(spare)}. Name a score and its truth alike, or "
            f"leave these out with --ignore.",
            may_hide=EVERY_QUESTION * has_score,
        )


def is_ignored(name: str, files: OpenFiles) -> bool:
    return files.ignores(name) or files.ignores(name.partition(LEVEL_SEPARATOR)[0])
