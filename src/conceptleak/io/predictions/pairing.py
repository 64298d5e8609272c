"""Gives each score its truth, in every file that has one: by name, or else by position."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from conceptleak.data.errors import EVERY_QUESTION, InputError, quoted
from conceptleak.data.schema import JOINT_PREFIX, LEVEL_SEPARATOR, level_families
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import names_a_file, split_reference
from conceptleak.io.name_roles import affixes, key_role, loose, score_word
from conceptleak.io.predictions import arrays
from conceptleak.io.predictions.columns import NO_AFFIX, Column, Task, affixed, pattern_around
from conceptleak.io.predictions.concepts import Concepts, Truths, warn_of_order
from conceptleak.io.predictions.truth import level_map
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import is_yes_or_no, truth_values
from conceptleak.io.tables.open_files import OpenFiles, is_key


def find_truths(files: OpenFiles, concepts: Concepts, task: Task) -> None:
    """The scores' own file serves for the concepts that no other has."""
    stated, sources = files.options.concepts, files.truths
    if stated and names_a_file(stated) and not split_reference(stated)[1]:
        sources, stated = [files.open(stated)], None
    if stated:
        found = [_stated(files.claim("concepts", stated, [*sources, files.main]), files, concepts)]
    else:
        found = [
            truth_in(own, files, concepts) or _unnamed(own, files, concepts, task)
            for own in sources
        ]
        if not (any(found) and concepts.is_array):
            ours = truth_in(files.main, files, concepts)
            if not (ours or any(found) or files.options.is_for_model):
                ours = _unnamed(files.main, files, concepts, task)
            found.append(
                {name: ours[name] for name in ours if not any(name in own for own in found)}
            )
    concepts.truths = list(filter(None, found))


def _stated(found: dict[Field, str], files: OpenFiles, concepts: Concepts) -> Truths:
    if matrix := arrays.only_array(found):
        return _from_matrix(matrix, files, concepts)
    columns = [Column(field, stem, 0) for field, stem in found.items()]
    more = [own for field in found for own in affixed(field, "truth")]
    paired = _by_name([*columns, *more], files, concepts)
    return paired if paired or not found else _by_position(columns, files, concepts)


def truth_in(source: Source, files: OpenFiles, concepts: Concepts) -> Truths:
    """The truth that one file holds under the concepts' names, or in an array."""
    if matrix := arrays.truth_matrix(
        files, source, concepts.is_array and len(concepts.scores) == 1
    ):
        return _from_matrix(matrix, files, concepts)
    fields = [field for field in files.columns(source) if not is_key(field)]
    columns = [
        own for field in fields for own in (*affixed(field, "truth"), Column(field, field.name))
    ]
    return _by_name(columns, files, concepts)


def _unnamed(source: Source, files: OpenFiles, concepts: Concepts, task: Task) -> Truths:
    """Where no name pairs: pair by position if the scores have none, and else refuse any truth."""
    free = [own for own in files.free(source) if not (is_key(own) or task.is_output(own.name))]
    like = [
        own
        for own in free
        if own.shape[:2] == concepts.first.field.shape and not key_role(own.name)
    ]
    binary = [own for own in free if (own.is_column or own in like) and is_yes_or_no(own.load())]
    bare = [Column(field, field.name) for field in binary if field.is_column]
    clear = [own for column in bare for own in affixed(column.field, "truth") if not own.rank]
    if not concepts.is_named and (clear or (bare and source is not files.main)):
        return _by_position(clear or bare, files, concepts)
    matrices = (field.name for field in binary if field.is_matrix)
    if pattern := next(matrices, None) or pattern_around(concepts.scores, binary):
        raise OptionError(
            f'Nothing in {source.name} is named as the true concepts, but "{pattern}" could be.',
            "Say so with --concepts, or leave it out with --ignore.",
            concepts=pattern,
        )
    if clear or (source is not files.main and files.used.isdisjoint(source.fields.values())):
        stems = [own.stem for own in clear] or [field.name for field in free]
        raise OptionError(
            f"No score could be paired with a true concept in {source.name}. The scores are for "
            f"{quoted(concepts.scores)}, and it has {quoted(stems)}.",
            "Name them alike, or give patterns with --scores and --concepts.",
            scores=pattern_around(stems, (own.field for own in concepts.scores.values())),
        )
    return {}


def _from_matrix(matrix: Field, files: OpenFiles, concepts: Concepts) -> Truths:
    is_twin = concepts.is_array and matrix.source is files.main  # It shares the scores' names.
    is_flat = not is_twin and len(matrix.shape) == 2
    names = (
        arrays.column_names(matrix, files, takes_option=not concepts.is_array) if is_flat else None
    )
    columns = arrays.truth_columns(matrix, files, names)
    if is_twin and len(columns) == concepts.first.field.width:
        return {name: columns[own.index or 0] for name, own in concepts.scores.items()}
    paired = _by_name(columns, files, concepts) if names and concepts.is_named else {}
    return paired or _by_position(columns, files, concepts, has_names=bool(names))


def _by_position(
    columns: list[Column], files: OpenFiles, concepts: Concepts, has_names: bool = True
) -> Truths:
    """Pair in order, where one side has no names. The truth may hold the numbers of levels."""
    names, truth = list(concepts.scores), columns[0].field
    families = level_families(names) if len(columns) < len(names) else {}
    stems = {names[column]: stem for stem, family in families.items() for column in family}
    owners = list(dict.fromkeys(stems.get(name, name) for name in names))
    if len(columns) != len(owners) or (has_names and concepts.is_named):
        remedy = "Name the array's columns with --names, or leave others out with --ignore."
        if len(columns) == 1:
            remedy = "If those are the task's classes, give them with --label."
        elif truth.shape[0] == len(names):
            remedy = "One of them is transposed: save one row for each case."
        raise InputError(
            f"The {len(names):,} scores ({quoted(names, 3)}) cannot be paired with the "
            f"{len(columns):,} true concepts in {truth.source.name} "
            f"({quoted((own.stem for own in columns), 3)}).\n{remedy}"
        )
    files.used.update(own.field for own in columns)
    if has_names and not families:
        owners = names = [own.stem for own in columns]
        concepts.scores = dict(zip(names, concepts.scores.values(), strict=True))
        concepts.is_named = True
    if columns[0].index is None or not concepts.is_array:
        warn_of_order(files, names)
    paired = {stem: replace(own, stem=stem) for stem, own in zip(owners, columns, strict=True)}
    return {name: paired[stems.get(name, name)] for name in names}


def _by_name(columns: Iterable[Column], files: OpenFiles, concepts: Concepts) -> Truths:
    """Beside a truth "hue" that holds "red", the score "hue_red" becomes "hue::red"."""
    index, keys = defaultdict(list), set(map(loose, concepts.scores))
    for column in columns:
        index[column.key].append(column)
    mapped = [new for scope in level_map(files.options.levels).values() for new in scope.values()]

    def holds_levels(truth: Column) -> bool:
        held = [*truth.field.coded[0][:1000], *mapped] if truth.index is None else []
        return any(loose(f"{truth.stem}_{level}") in keys for level in held)

    paired, scores = {}, {}
    for name, score in concepts.scores.items():
        stem = name.removeprefix(JOINT_PREFIX)
        found = _only(index[loose(stem)], stem)
        for cut in reversed([] if found else list(re.finditer(r"::|[_.=:/ \-]", stem))):
            head, level = stem[: cut.start()], stem[cut.end() :].strip()
            family = _only(index[loose(head)], head)
            if family and (cut[0] == LEVEL_SEPARATOR or holds_levels(family)):
                found, name = family, f"{name.removesuffix(stem)}{head}{LEVEL_SEPARATOR}{level}"
                break
        scores[name] = score
        if found:
            paired[name] = found
            files.used.update(own.field for own in index[found.key] if own.rank <= found.rank)
    concepts.scores = scores
    return paired


def _only(rivals: list[Column], stem: str) -> Column | None:
    """The one truth of a concept. A column with a word for it comes before one with none."""
    rivals = sorted(
        [own for own in rivals if own.rank < NO_AFFIX] or rivals, key=lambda own: own.rank
    )
    if len({own.pattern for own in rivals}) < len(rivals):  # such as "a" and "A"
        rivals = [own for own in rivals if own.stem == stem] or rivals
    for other in rivals[1:]:
        ours, theirs = truth_values(rivals[0].load()), truth_values(other.load())
        if not np.array_equal(ours, theirs, equal_nan=True):
            raise OptionError(
                f'The {rivals[0].field} and "{other.field.name}" could both be the truth.',
                "They differ. Choose with --concepts.",
                concepts=rivals[0].pattern,
            )
    return next(iter(rivals), None)


def odd_truths(concepts: Concepts, files: OpenFiles) -> list[Field]:
    """A few truths without the affix that the others in their file have: often a task's label."""
    odd = []
    for truths in concepts.truths:
        columns = [own for name, own in truths.items() if own.key == loose(name)]
        bare = [
            own.field for own in columns if own.rank == NO_AFFIX and not files.ignores(own.stem)
        ]
        odd += bare if 2 * len(bare) < len(columns) else []
    return odd


def check_halves(files: OpenFiles, concepts: Concepts) -> None:
    """Note a score without its truth, and the reverse: a leak could hide there."""
    lacking = [name for name in concepts.scores if not concepts.truth_of(name)]
    is_sheet = files.truths and 4 * len(lacking) > len(concepts.scores)
    if concepts.truths and lacking and not is_sheet:
        files.log.warn(
            "unpaired_scores",
            f"No true concept was found for {quoted(lacking)}, so a leak there would go unseen. "
            "Add their truth. If they are no concepts, leave them out with --ignore.",
            may_hide=("leakage", "meaning"),
        )
    patterns = {own.pattern for truths in concepts.truths for own in truths.values()}
    read = tuple(own.field.name for own in concepts.scores.values())

    def is_half(field: Field) -> bool:
        if not affixes(field.name):  # "logit" or "prob" in the middle of a name
            return score_word(field.name)[0] < 2 and not field.name.startswith((*read, "pred"))
        truths = affixed(field, "truth")[:1]
        is_left = any(files.ignores(own.stem) or own.stem in concepts.left_out for own in truths)
        return any(own.pattern in patterns for own in truths) and not is_left

    free = [field for field in files.columns(*files.sources) if not key_role(field.name)]
    if spare := [field.name for field in free if is_half(field)]:
        # Without a column that could be its score, the model has no such concept.
        has_score = any(field.has_fractions for field in free if field.source is files.main)
        files.log.warn(
            "unpaired_truth",
            f"Left out, as half a concept: {quoted(spare)}. Name a score and its truth alike, or "
            "leave these out with --ignore.",
            may_hide=EVERY_QUESTION if has_score else (),
        )
