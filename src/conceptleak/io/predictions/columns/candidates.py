"""Finds the columns and matrices that could be scores, or true concepts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import default_names
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field, FieldColumn, Source
from conceptleak.io.formats.opener import names_a_file
from conceptleak.io.formats.stacking import column_names
from conceptleak.io.name_roles import (
    BARE_SCORE,
    BARE_TRUTH,
    NAMELESS,
    STATED_TRUTH,
    NameMeaning,
    interpretations,
    key_role,
    loose,
    names_concepts,
    score_meaning,
)
from conceptleak.io.predictions.columns.array_names import names_of_columns
from conceptleak.io.predictions.columns.pairing import Candidate, has_fractions
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.tables.masks import is_mask_name
from conceptleak.io.tables.open_files import OpenFiles

_BARE_PENALTY = 1.5


@dataclass(frozen=True)
class CandidateSet:
    """The scores or the truth. Without `is_named`, the stems are made up and order is all."""

    candidates: list[Candidate]
    matrix: Field | None = None
    is_named: bool = True
    is_stated: bool = False


def find_scores(files: OpenFiles, task: TaskOutputs) -> CandidateSet:
    reference, main = files.options.scores, files.main
    if reference and "*" in reference:
        stems = files.matching(reference, [main], "--scores")
        return _from_pattern(stems, score_meaning(reference))
    if reference:
        field = main.find(reference)
        if field is None or not field.shape:
            raise InputError(
                f'--scores "{reference}" is neither a key nor a pattern such as "*_hat".\n'
                f"{main.contents()}"
            )
        return _from_matrix(field, files, score_meaning(field.name))
    field = _score_matrix(files, task)
    if field:
        return _from_matrix(field, files, score_meaning(field.name))
    candidates = _affixed(files.free(main), "score")
    # Before the slow pairing: columns with one affix are as many concepts.
    affixes = Counter(candidate.affix for candidate in candidates)
    limits.check_count(max(affixes.values(), default=0), limits.MAX_CONCEPTS, "concepts", main.name)
    return CandidateSet(candidates)


def bare_scores(files: OpenFiles, names: Container[str] = ()) -> list[Candidate]:
    """The columns that hold fractions, whatever they are called, and those with these names."""
    return [
        Candidate(field.name, FieldColumn(field), BARE_SCORE, _BARE_PENALTY)
        for field in files.free(files.main)
        if field.is_column
        and not field.name.startswith(NAMELESS)
        and (loose(field.name) in names or has_fractions(field))
    ]


def _score_matrix(files: OpenFiles, task: TaskOutputs) -> Field | None:
    matrices = [field for field in files.free(files.main) if field.is_matrix]
    if not matrices and files.main.noun == "column":
        return None
    if _has_paired_columns(files):  # a list of "logits" in each row is then the task's
        return None
    found = [field for field in matrices if key_role(field.name) == "score"]
    if names := column_names(files.main):
        found = [field for field in found if field.width == names.shape[0]] or found
    # Beside "concept_probs", plain "logits" are the task's.
    found = [field for field in found if names_concepts(field.name)] or found
    truths = [field for field in matrices if key_role(field.name) == "truth"]
    if len(truths) == 1:
        found = [field for field in found if field.shape[:2] == truths[0].shape[:2]] or found
    if len({field.width for field in found}) > 1:  # one column for each class is the task's
        found = [field for field in found if field.width != len(task.classes)] or found
    if found:
        wanted = files.options.scale[:4]
        ranks = {
            field: (not (meaning.scale or "-").startswith(wanted), meaning.rank)
            for field in found
            if (meaning := score_meaning(field.name))
        }
        return _only([field for field in found if ranks[field] == min(ranks.values())], "scores")
    if _affixed(files.free(files.main), "score") and len(files.main.fields) > 1:
        return None
    # Koh et al. write predictions over the true attributes, in a second file.
    if truths and (files.truths or names_a_file(files.options.concepts or "")):
        return _only(truths, "scores")
    if field := _unnamed_score_matrix(files, matrices, truths):
        return field
    vectors = [field for field in files.free(files.main) if key_role(field.name) == "score"]
    return vectors[0] if len(vectors) == 1 and files.main.noun != "column" else None


def _unnamed_score_matrix(
    files: OpenFiles, matrices: list[Field], truths: list[Field]
) -> Field | None:
    """The one matrix that could be the scores, where no key says so."""
    if len(files.main.fields) > 1:
        # Koh et al. keep the annotators' certainty, and graded truth, beside the truth.
        matrices = [
            field
            for field in matrices
            if key_role(field.name) in (None, "truth")
            and not (is_mask_name(field.name) or "uncertain" in field.name)
        ]
    if len(matrices) > 1 and truths:
        matrices = [
            field
            for field in matrices
            if field not in truths and field.shape[:2] == truths[0].shape[:2]
        ]
        matrices = [field for field in matrices if has_fractions(field)] or truths
        if len(matrices) == 1 and matrices != truths:
            files.log.warn(
                "scores_guessed",
                f'No key is named as the scores, so "{matrices[0].name}" was read, as it holds '
                "fractions in the shape of the truth. Say which they are with --scores.",
            )
    if len(matrices) > 1:
        raise InputError(
            f"The keys of {files.main.name} do not say which array is which. Name them with "
            f"--scores, --concepts and --label.\n{files.main.contents()}"
        )
    return matrices[0] if matrices else None


def _has_paired_columns(files: OpenFiles) -> bool:
    scores, truths = (_affixed(files.free(files.main), role) for role in ("score", "truth"))
    stems = {candidate.stem for candidate in scores} & {
        candidate.stem for candidate in truths if candidate.meaning.is_plain_truth
    }
    return any(key_role(stem) is None for stem in stems)


def _only(fields: Sequence[Field], role: str) -> Field:
    if len(fields) > 1:
        raise InputError(
            f"{fields[0].source.name}: any of {quoted(field.name for field in fields)} could be "
            f"the {role}.\nChoose one with --{role}."
        )
    return fields[0]


def find_truth(files: OpenFiles, scores: CandidateSet) -> CandidateSet:
    reference, sources = files.options.concepts, files.truth_first
    if reference and "*" in reference:
        return _from_pattern(files.matching(reference, sources, "--concepts"), STATED_TRUTH)
    if reference:
        named = files.named(reference, sources, "--concepts")
        if isinstance(named, Field):
            return _from_matrix(named, files, STATED_TRUTH)
        sources = [named]
    for source in sources:
        if field := _truth_matrix(files, source, scores):
            return _from_matrix(field, files, STATED_TRUTH)
        if source is not files.main and source.noun == "column" and source in files.truths[-1:]:
            break
    candidates = _affixed((field for source in sources for field in files.free(source)), "truth")
    candidates += [
        Candidate(field.name, FieldColumn(field), BARE_TRUTH, _BARE_PENALTY)
        for source in sources[:-1] or sources
        for field in files.free(source)
        if field.is_column
    ]
    return CandidateSet(candidates)


def _truth_matrix(files: OpenFiles, source: Source, scores: CandidateSet) -> Field | None:
    free = [field for field in files.free(source) if field is not scores.matrix]
    is_single = scores.matrix is not None and scores.matrix.is_column
    matrices = [field for field in free if field.is_matrix or (is_single and key_role(field.name))]
    found = [field for field in matrices if key_role(field.name) == "truth"]
    found = [field for field in found if names_concepts(field.name)] or found
    if not found and source is not files.main:
        found = [
            field for field in matrices if not (key_role(field.name) or is_mask_name(field.name))
        ]
        found = matrices if len(source.fields) == 1 else found
    elif not found and scores.matrix and key_role(scores.matrix.name) != "truth":
        # Under a key that says nothing, the truth must not pass for "no true concepts".
        for field in matrices:
            if (
                field.shape[:2] == scores.matrix.shape[:2]
                and not key_role(field.name)
                and not has_fractions(field)
            ):
                raise InputError(
                    f"The {field} has the shape of the scores, and may hold the true concepts.\n"
                    f"Say so with --concepts {field.name}, or leave it out with "
                    f"--ignore {field.name}."
                )
    return _only(found, "concepts") if found else None


def _affixed(fields: Iterable[Field], role: str) -> list[Candidate]:
    return [
        Candidate(stem, FieldColumn(field), meaning, penalty)
        for field in fields
        if field.is_column
        for stem, meaning, penalty in interpretations(field.name)
        if meaning.role == role
    ]


def _from_pattern(stems: dict[Field, str], meaning: NameMeaning) -> CandidateSet:
    columns = [
        Candidate(stem, FieldColumn(field), meaning)
        for field, stem in stems.items()
        if field.is_column
    ]
    return CandidateSet(columns, is_stated=True)


def _from_matrix(field: Field, files: OpenFiles, meaning: NameMeaning) -> CandidateSet:
    if not field.shape or 0 in field.shape:
        raise InputError(f"The {field} has shape {field.shape}, and so holds no rows of concepts.")
    width = field.width
    limits.check_count(
        width, limits.MAX_CONCEPTS, "concepts (columns; is it transposed?)", str(field)
    )
    names = names_of_columns(field, files, is_score=meaning.role == "score")
    is_named = names is not None
    candidates = [
        Candidate(name, FieldColumn(field, index, name if is_named else None), meaning)
        for index, name in enumerate(names or default_names(width))
    ]
    return CandidateSet(candidates, field, is_named, is_stated=True)
