"""Finds the columns and matrices that could be scores, or true concepts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import check_unique, default_names
from conceptleak.io import limits
from conceptleak.io.formats.opening import names_a_file, split_reference
from conceptleak.io.formats.source import Column, Field, Source
from conceptleak.io.formats.stacking import column_names
from conceptleak.io.predictions.columns.pairing import Candidate, has_fractions
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.tables.cells import clean, text_of
from conceptleak.io.words import (
    BARE_SCORE,
    BARE_TRUTH,
    NAMELESS,
    STATED_TRUTH,
    Meaning,
    interpretations,
    key_role,
    loose,
    names_concepts,
    score_meaning,
    words_of,
)

_BARE_DOUBT = 1.5


@dataclass(frozen=True)
class Side:
    """The scores or the truth. Without `is_named`, the stems are made up and order is all."""

    candidates: list[Candidate]
    matrix: Field | None = None
    is_named: bool = True
    is_stated: bool = False


def find_scores(inputs: Inputs) -> Side:
    reference, main = inputs.options.scores, inputs.main
    if reference and "*" in reference:
        stems = inputs.matching(reference, [main], "--scores")
        return _from_pattern(stems, score_meaning(reference))
    if reference:
        field = main.find(reference)
        if field is None or not field.shape:
            raise InputError(
                f'--scores "{reference}" is neither a key nor a pattern such as "*_hat".\n'
                f"{main.contents()}"
            )
        return _from_matrix(field, inputs, score_meaning(field.name))
    field = _score_matrix(inputs)
    if field:
        return _from_matrix(field, inputs, score_meaning(field.name))
    candidates = _affixed(inputs.free(main), "score")
    # Before the slow pairing: columns with one affix are as many concepts.
    affixes = Counter(own.column.field.name.replace(own.stem, "*", 1) for own in candidates)
    limits.check_count(max(affixes.values(), default=0), limits.MAX_CONCEPTS, "concepts", main.name)
    return Side(candidates)


def bare_scores(inputs: Inputs, names: Container[str] = ()) -> list[Candidate]:
    """The columns that hold fractions, whatever they are called, and those with these names."""
    return [
        Candidate(own.name, Column(own), BARE_SCORE, _BARE_DOUBT)
        for own in inputs.free(inputs.main)
        if own.is_column
        and not own.name.startswith(NAMELESS)
        and (loose(own.name) in names or has_fractions(own))
    ]


def _score_matrix(inputs: Inputs) -> Field | None:
    matrices = [own for own in inputs.free(inputs.main) if own.is_matrix]
    if not matrices and inputs.main.noun == "column":
        return None
    if _has_paired_columns(inputs):  # a list of "logits" in each row is then the task's
        return None
    found = [own for own in matrices if key_role(own.name) == "score"]
    # Beside "concept_probs", plain "logits" are the task's.
    found = [own for own in found if names_concepts(own.name)] or found
    truths = [own for own in matrices if key_role(own.name) == "truth"]
    if len(truths) == 1:
        found = [own for own in found if own.shape[:2] == truths[0].shape[:2]] or found
    if found:
        wanted = inputs.options.scale[:4]
        ranks = {
            own: (not (meaning.scale or "-").startswith(wanted), meaning.rank)
            for own in found
            if (meaning := score_meaning(own.name))
        }
        return _only([own for own in found if ranks[own] == min(ranks.values())], "scores")
    if _affixed(inputs.free(inputs.main), "score") and len(inputs.main.fields) > 1:
        return None
    # Koh et al. write predictions over the true attributes, in a second file.
    if truths and (inputs.truth or names_a_file(inputs.options.concepts or "")):
        return _only(truths, "scores")
    if field := _unnamed_score_matrix(inputs, matrices, truths):
        return field
    vectors = [own for own in inputs.free(inputs.main) if key_role(own.name) == "score"]
    return vectors[0] if len(vectors) == 1 and inputs.main.noun != "column" else None


def _unnamed_score_matrix(
    inputs: Inputs, matrices: list[Field], truths: list[Field]
) -> Field | None:
    """The one matrix that could be the scores, where no key says so."""
    if len(inputs.main.fields) > 1:
        # Koh et al. keep the annotators' certainty, and graded truth, beside the truth.
        matrices = [
            own
            for own in matrices
            if key_role(own.name) in (None, "truth") and "certain" not in own.name.lower()
        ]
    if len(matrices) > 1 and truths:
        matrices = [
            own for own in matrices if own not in truths and own.shape[:2] == truths[0].shape[:2]
        ]
        matrices = [own for own in matrices if has_fractions(own)] or truths
        if len(matrices) == 1 and matrices != truths:
            inputs.account.warn(
                "scores_guessed",
                f'No key is named as the scores, so "{matrices[0].name}" was read, as it holds '
                "fractions in the shape of the truth. Say which they are with --scores.",
            )
    if len(matrices) > 1:
        raise InputError(
            f"The keys of {inputs.main.name} do not say which array is which. Name them with "
            f"--scores, --concepts and --label.\n{inputs.main.contents()}"
        )
    return matrices[0] if matrices else None


def _has_paired_columns(inputs: Inputs) -> bool:
    scores, truths = (_affixed(inputs.free(inputs.main), role) for role in ("score", "truth"))
    stems = {own.stem for own in scores} & {
        own.stem for own in truths if own.meaning.is_plain_truth
    }
    return any(key_role(stem) is None for stem in stems)


def _only(fields: Sequence[Field], role: str) -> Field:
    if len(fields) > 1:
        raise InputError(
            f"{fields[0].source.name}: any of {quoted(own.name for own in fields)} could be the "
            f"{role}.\nChoose one with --{role}."
        )
    return fields[0]


def find_truth(inputs: Inputs, scores: Side) -> Side:
    reference, sources = inputs.options.concepts, inputs.truth_first
    if reference and "*" in reference:
        return _from_pattern(inputs.matching(reference, sources, "--concepts"), STATED_TRUTH)
    if reference:
        named = inputs.named(reference, sources, "--concepts")
        if isinstance(named, Field):
            return _from_matrix(named, inputs, STATED_TRUTH)
        sources = [named]
    for source in sources:
        if field := _truth_matrix(inputs, source, scores):
            return _from_matrix(field, inputs, STATED_TRUTH)
        if source is not inputs.main and source.noun == "column":
            break
    candidates = _affixed((own for source in sources for own in inputs.free(source)), "truth")
    candidates += [
        Candidate(own.name, Column(own), BARE_TRUTH, _BARE_DOUBT)
        for own in inputs.free(sources[0])
        if own.is_column
    ]
    return Side(candidates)


def _truth_matrix(inputs: Inputs, source: Source, scores: Side) -> Field | None:
    free = [own for own in inputs.free(source) if own is not scores.matrix]
    is_single = scores.matrix is not None and scores.matrix.is_column
    matrices = [own for own in free if own.is_matrix or (is_single and key_role(own.name))]
    found = [own for own in matrices if key_role(own.name) == "truth"]
    found = [own for own in found if names_concepts(own.name)] or found
    if not found and source is not inputs.main:
        found = [own for own in matrices if len(source.fields) == 1 or not key_role(own.name)]
    elif not found and scores.matrix and key_role(scores.matrix.name) != "truth":
        # Under a key that says nothing, the truth must not pass for "no true concepts".
        for own in matrices:
            if (
                own.shape[:2] == scores.matrix.shape[:2]
                and not key_role(own.name)
                and not has_fractions(own)
            ):
                raise InputError(
                    f"The {own} has the shape of the scores, and may hold the true concepts.\n"
                    f"Say so with --concepts {own.name}, or leave it out with --ignore {own.name}."
                )
    return _only(found, "concepts") if found else None


def _affixed(fields: Iterable[Field], role: str) -> list[Candidate]:
    return [
        Candidate(stem, Column(field), meaning, doubt)
        for field in fields
        if field.is_column
        for stem, meaning, doubt in interpretations(field.name)
        if meaning.role == role
    ]


def _from_pattern(stems: dict[Field, str], meaning: Meaning) -> Side:
    columns = [
        Candidate(stem, Column(own), meaning) for own, stem in stems.items() if own.is_column
    ]
    return Side(columns, is_stated=True)


def _from_matrix(field: Field, inputs: Inputs, meaning: Meaning) -> Side:
    if not field.shape or 0 in field.shape:
        raise InputError(f"The {field} has shape {field.shape}, and so holds no rows of concepts.")
    _check_rank(field, meaning)
    width = field.width
    limits.check_count(
        width, limits.MAX_CONCEPTS, "concepts (columns; is it transposed?)", str(field)
    )
    names = _names(field, inputs, is_score=meaning.role == "score")
    is_named = names is not None
    candidates = [
        Candidate(name, Column(field, index, name if is_named else None), meaning)
        for index, name in enumerate(names or default_names(width))
    ]
    return Side(candidates, field, is_named, is_stated=True)


def _check_rank(field: Field, meaning: Meaning) -> None:
    if field.shape[2:] not in ((), (1,), (2,)) and not field.has_spare_axis:
        hint = (
            " If these are embeddings, give them with --extra." if meaning.role == "score" else ""
        )
        raise InputError(
            f"The {field} has shape {field.shape}.\nSave (rows, concepts), or (rows, concepts, 2) "
            f"for two values per concept.{hint}"
        )


def _names(field: Field, inputs: Inputs, *, is_score: bool) -> list[str] | None:
    """The names of a matrix's columns. The truth has its own only if another file gives them."""
    own = column_names(field.source)
    if own:
        inputs.used.add(own)
    stated = inputs.options.names
    if stated is not None and (
        is_score
        or (own is None and field.source is not inputs.main and inputs.main.noun == "column")
    ):
        names, origin = _stated_names(stated, inputs), "--names"
    elif own and (is_score or field.source is not inputs.main):
        names, origin = list(map(text_of, own.load())), f"The {own}"
    else:
        return None
    if len(names) != field.width:
        remedy = "Give one name per column, with --names."
        if len(names) == field.shape[0]:
            remedy = "The array seems to be transposed: save one row per case."
        raise InputError(
            f"{origin} gives {len(names):,} names, but {field} has shape {field.shape}.\n{remedy}"
        )
    check_unique(names)
    return names


def _stated_names(stated: str | Sequence[str], inputs: Inputs) -> list[str]:
    if not isinstance(stated, str):
        return list(map(text_of, stated))
    is_key = any(source.find(stated) for source in inputs.truth_first)
    if not is_key and not names_a_file(stated):
        if "," not in stated and words_of(stated)[-1:] in (["txt"], ["csv"], ["json"], ["npy"]):
            raise InputError(f"There is no file {stated}. Check its name and folder.")
        return list(map(clean, stated.split(",")))
    name, part = split_reference(stated)
    if is_key or part or name.lower().endswith((".npy", ".json", ".pkl", ".pt")):
        named = inputs.named(stated, inputs.truth_first, "--names", is_per_row=False)
        if isinstance(named, Source):
            raise InputError(f'Write --names "{stated}:KEY". {named.contents()}')
        inputs.used.add(named)
        return list(map(text_of, named.load().ravel()))
    lines = inputs.opener.read_lines(name)
    if len(lines) == 1:
        return list(map(clean, lines[0].split(",")))
    numbered = [line.split(maxsplit=1) for line in lines]
    if all(len(own) == 2 and own[0].isdigit() for own in numbered):  # CUB's attributes.txt
        return [own[1] for own in numbered]
    return (
        lines[1:]
        if lines and lines[0].lower() in ("name", "names", "concept", "concepts")
        else lines
    )
