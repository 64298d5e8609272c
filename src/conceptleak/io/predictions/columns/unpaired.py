"""Scores that have no truth, and columns that look like half a concept."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.name_roles import (
    BARE_TRUTH,
    interpretations,
    key_role,
    loose,
    names_an_output,
)
from conceptleak.io.predictions.columns.candidates import CandidateSet, bare_scores
from conceptleak.io.predictions.columns.pairing import Candidate, Pair, best_score, stem_keys
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.truth_cells import could_be_truth


def lone_scores(
    files: OpenFiles, scores: CandidateSet, scale: Scale | None, task: TaskOutputs
) -> list[Candidate]:
    """One score per concept, where no truth says which reading of a name is right."""
    candidates = scores.candidates
    if not scores.is_stated:
        bare = [candidate for candidate in bare_scores(files) if not key_role(candidate.stem)]
        is_clear = any(candidate.meaning.scale for candidate in candidates)
        # Among many bare names, "pain_score" is one more of them.
        if not is_clear and 2 * len({candidate.column for candidate in candidates}) < len(bare):
            candidates = bare
    outputs = task.outputs(scores.candidates)
    simplest: dict[FieldColumn, Candidate] = {}
    for candidate in sorted(
        candidates, key=lambda candidate: (candidate.penalty, candidate.meaning.rank)
    ):
        if candidate.column not in outputs:
            simplest.setdefault(candidate.column, candidate)
    key = stem_keys(simplest.values())
    rivals = defaultdict(list)
    for column in dict.fromkeys(
        candidate.column for candidate in candidates if candidate.column in simplest
    ):
        candidate = simplest[column]
        inner = (
            stem for stem, meaning, _ in interpretations(candidate.stem) if meaning.is_prediction
        )
        stem = candidate.stem if scores.is_stated else next(inner, candidate.stem)
        rivals[key(stem)].append(replace(candidate, stem=stem))
    return [best_score(candidate, scale) for candidate in rivals.values()]


def without_truth(
    files: OpenFiles,
    scores: CandidateSet,
    truth: CandidateSet,
    scale: Scale | None,
    task: TaskOutputs,
) -> list[Pair]:
    lone = scores.candidates if scores.matrix else lone_scores(files, scores, scale, task)
    taken = {candidate.column for candidate in lone}
    truths = [candidate for candidate in truth.candidates if candidate.column not in taken]
    stated = _stated(truths, task)
    others = [
        candidate
        for candidate in truths
        if candidate.meaning == BARE_TRUTH and not names_an_output(candidate.stem)
    ]
    binary = [candidate for candidate in others if could_be_truth(candidate.column)]
    main = files.main

    if pattern := _pattern(lone, binary):
        raise InputError(
            f"No column of {main.name} is known to be a true concept, but those like "
            f'"{pattern}" could be.\nSay so with --concepts "{pattern}", or leave them out with '
            f'--ignore "{pattern}".'
        )
    pattern = _pattern(stated or binary, bare_scores(files)) if not scores.is_stated else None
    if pattern or not lone:
        raise InputError(
            f"No concept scores were found in {main.name}. Name their columns NAME_logit or "
            f'NAME_prob, or give a pattern or key, such as --scores "{pattern or "*_hat"}".\n'
            f"{main.contents()}"
        )
    if stated or truth.is_stated or (files.truth and binary):
        raise InputError(
            f"No score could be paired with a true concept. The scores are for "
            f"{quoted(candidate.stem for candidate in lone)}, and the truth is for "
            f"{quoted(candidate.stem for candidate in stated or binary or truths)}.\n"
            'Name them alike, or give patterns with --scores and --concepts, such as "gold_*".'
        )
    outputs = task.outputs(scores.candidates)
    if names := [candidate.stem for candidate in scores.candidates if candidate.column in outputs]:
        files.log.tell(f"Taken for the task's outputs, not concepts: {quoted(names)}.")
    if lone[0].meaning.rank > 4 and not scores.is_stated:
        files.log.warn(
            "scores_guessed",
            "No column is named as a score, so every column that holds fractions was read as one. "
            "Leave some out with --ignore, or pick them with --scores.",
        )
    return [Pair(candidate.stem, candidate) for candidate in lone]


def _stated(truths: Sequence[Candidate], task: TaskOutputs) -> list[Candidate]:
    """The columns whose names say that they are true concepts, and nothing else."""
    return [
        candidate
        for candidate in truths
        if candidate.meaning.is_plain_truth
        and task.class_of(candidate.stem) is None
        and not names_an_output(candidate.column.field.name)
    ]


def _pattern(known: Sequence[Candidate], others: Sequence[Candidate]) -> str | None:
    """The commonest way in which other columns' names wrap the known concepts' names."""
    wrappings = Counter(
        name.replace(candidate.stem, "*", 1)
        for candidate in known[:50]
        for name in (
            other.column.field.name for other in others if other.column != candidate.column
        )
        if candidate.stem in name and candidate.stem != name
    )
    for pattern, count in wrappings.most_common(1):
        if 2 * count > len({candidate.column for candidate in known[:50]}):
            return pattern
    return None


def warn_of_leftovers(
    files: OpenFiles,
    scores: CandidateSet,
    truth: CandidateSet,
    pairs: list[Pair],
    task: TaskOutputs,
) -> None:
    """Warn of what looks like half a concept: leaving it out could change the answer."""
    paired = [candidate for pair in pairs for candidate in (pair.score, pair.truth) if candidate]
    stems, columns = (
        {loose(candidate.stem) for candidate in paired},
        {candidate.column for candidate in paired},
    )

    def left_over(candidates: Sequence[Candidate]) -> list[str]:
        placed = columns | task.outputs(candidates)
        placed |= {
            candidate.column
            for candidate in candidates
            if loose(candidate.stem) in stems or files.ignores(candidate.stem)
        }
        names = (
            candidate.column.field.name if candidate.column.index is None else candidate.stem
            for candidate in candidates
            if candidate.column not in placed
        )
        return list(dict.fromkeys(names))

    if names := left_over(scores.candidates):
        files.log.warn(
            "unpaired_scores",
            f"Left out for want of a true concept: {quoted(names)}. A leak there would go unseen. "
            "If the label head reads them, add their truth, or give them with --extra.",
        )
    stated = _stated(truth.candidates, task)
    if truth.is_named and scores.is_named and (names := left_over(stated)):
        files.log.warn("unpaired_truth", f"Left out for want of a score: {quoted(names)}.")
    bare = [pair.name for pair in pairs if pair.truth and pair.truth.meaning == BARE_TRUTH]
    if task.label and 0 < 2 * len(bare) < len(pairs):
        files.log.warn(
            "concept_guessed",
            f"Read as concepts, though their truth lacks the affix that the others have: "
            f"{quoted(bare)}. If one is an output of the task, leave it out with --ignore.",
        )
