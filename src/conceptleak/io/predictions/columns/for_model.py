"""Finds the columns that a fitted model reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.data.schema import JOINT_PREFIX, LEVEL_SEPARATOR, UNKNOWN_SUFFIX, default_names
from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.name_roles import loose
from conceptleak.io.predictions.columns.candidates import CandidateSet, bare_scores, find_truth
from conceptleak.io.predictions.columns.matching import match
from conceptleak.io.predictions.columns.pairing import (
    Candidate,
    Pair,
    best_score,
    has_fractions,
    stem_keys,
)
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.tables.open_files import OpenFiles


def pairs_for_model(
    files: OpenFiles, scores: CandidateSet, columns: Sequence[str], scale: Scale | None
) -> list[Pair]:
    """A fitted model's columns, with their truth if the files have all of it."""
    chosen = _model_scores(files, scores, columns, scale)
    first = [candidate for candidate in chosen if not candidate.stem.startswith(JOINT_PREFIX)]
    files.used.update(candidate.column.field for candidate in chosen)
    try:
        side = replace(scores, candidates=first, is_named=True, is_stated=True)
        matched = match(files, side, find_truth(files, side), scale, TaskOutputs(None))
    except InputError as error:
        if files.truths or files.options.concepts:
            raise
        files.log.tell(f"The true concepts were not read: {error}")
        matched = []
    by_column = {pair.score.column: pair for pair in matched}
    by_name = {candidate.stem: by_column.get(candidate.column) for candidate in first}
    twins = [by_name.get(candidate.stem.removeprefix(JOINT_PREFIX)) for candidate in chosen]
    if all(twins):
        return [
            replace(twin, name=candidate.stem, score=candidate)
            for candidate, twin in zip(chosen, twins, strict=True)
            if twin
        ]
    if matched:
        lacking = quoted(name for name, pair in by_name.items() if pair is None)
        files.log.tell(f"The true concepts were not read, as they lack {lacking}.")
    return [Pair(candidate.stem, candidate) for candidate in chosen]


def _bare_columns(files: OpenFiles, affixed: list[Candidate], needed: list[str]) -> list[Candidate]:
    """Columns without an affix. Beside affixed scores, those of whole numbers are the truth."""
    names, stems = set(map(loose, needed)), {loose(candidate.stem) for candidate in affixed}
    if names <= stems:
        return []
    taken = {candidate.column for candidate in affixed if loose(candidate.stem) in names}
    bare = [
        candidate
        for candidate in bare_scores(files, () if taken else names)
        if candidate.column not in taken
    ]
    wanted = [candidate.column.field for candidate in bare if loose(candidate.stem) in names]
    if wanted and not any(map(has_fractions, wanted)):
        files.log.warn(
            "scores_guessed",
            f"{quoted(field.name for field in wanted)} hold only whole numbers, and were read as "
            "the scores. If they are the true concepts, name the scores with --scores.",
        )
    return bare


def _model_scores(
    files: OpenFiles, scores: CandidateSet, columns: Sequence[str], scale: Scale | None
) -> list[Candidate]:
    families = {name.partition(LEVEL_SEPARATOR)[0] for name in columns}

    def is_unknown_state(name: str) -> bool:
        stem = name.removesuffix(UNKNOWN_SUFFIX)
        return stem != name and (stem in columns or stem in families)

    needed = [name for name in columns if not is_unknown_state(name)]
    candidates = scores.candidates
    is_numbered = needed == default_names(len(needed)) and candidates and candidates[0].stem != "c0"
    if scores.matrix and (not scores.is_named or is_numbered) and len(candidates) == len(needed):
        if scores.is_named or needed != default_names(len(needed)):
            files.log.warn(
                "paired_by_position",
                f"The columns of {scores.matrix} were taken to be in the model's order, as only "
                f"one of the two names them: {quoted(needed)}.",
            )
        return [
            replace(candidate, stem=name)
            for candidate, name in zip(candidates, needed, strict=True)
        ]
    if scores.matrix and not scores.is_named:
        raise InputError(
            f"The model reads {len(needed):,} columns, but {scores.matrix} has shape "
            f"{scores.matrix.shape}.\nName its columns with --names, so that they can be matched."
        )

    if not scores.is_stated:
        candidates = candidates + _bare_columns(files, candidates, needed)
    key = stem_keys(candidates)
    wanted = set(map(key, columns))
    simplest: dict[FieldColumn, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.penalty):
        if key(candidate.stem) in wanted:
            simplest.setdefault(candidate.column, candidate)
    rivals = defaultdict(list)
    for candidate in simplest.values():
        rivals[key(candidate.stem)].append(candidate)
    if missing := [name for name in needed if key(name) not in rivals]:
        found = quoted(dict.fromkeys(candidate.stem for candidate in candidates), most=12) or "none"
        raise InputError(
            f"{files.main.name} lacks the scores for {quoted(missing)}, which the model reads. "
            f"The scores that it has: {found}.\nColumns are matched by name: add or rename them, "
            "or give a pattern with --scores."
        )
    return [
        replace(best_score(rivals[key(name)], scale), stem=name)
        for name in columns
        if key(name) in rivals
    ]
