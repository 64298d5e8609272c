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
    ID_NAMES,
    NAMELESS,
    ROW_NUMBER,
    SPLIT_WORDS,
    TASK_WORDS,
    interpretations,
    key_role,
    loose,
    names_an_output,
    words_of,
)
from conceptleak.io.predictions.columns.candidates import CandidateSet, bare_scores
from conceptleak.io.predictions.columns.pairing import Candidate, Pair, best_score, stem_keys
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.truth_cells import could_be_graded, could_be_truth


def lone_scores(
    files: OpenFiles, scores: CandidateSet, scale: Scale | None, task: TaskOutputs
) -> list[Candidate]:
    """One score per concept, where no truth says which reading of a name is right."""
    candidates = scores.candidates
    if not scores.is_stated:
        bare = [
            candidate
            for candidate in bare_scores(files)
            if not (key_role(candidate.stem) or task.is_output(candidate.stem))
        ]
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
    stated = stated_truths(truths, task)
    binary = [truth for truth in bare_truths(truths, task) if could_be_truth(truth.column)]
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
    if stated or truth.is_stated or (files.truths and binary):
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


def stated_truths(truths: Sequence[Candidate], task: TaskOutputs) -> list[Candidate]:
    """The columns whose names say that they are true concepts, and nothing else."""
    return [
        candidate
        for candidate in truths
        if candidate.meaning.is_plain_truth
        and task.class_of(candidate.stem) is None
        and not names_an_output(candidate.column.field.name)
        and (candidate.column.index is not None or could_be_graded(candidate.column))
    ]


def bare_truths(truths: Sequence[Candidate], task: TaskOutputs) -> list[Candidate]:
    """The columns whose names say nothing, and so neither that they have another role."""
    return [
        candidate
        for candidate in truths
        if candidate.meaning == BARE_TRUTH
        and not (names_an_output(name := candidate.stem) or task.is_output(name))
        and not (name.startswith(NAMELESS) or loose(name) in (*ID_NAMES, ROW_NUMBER, *TASK_WORDS))
        and not {*words_of(name)} & {*SPLIT_WORDS}
    ]


def without_their_truth(
    files: OpenFiles,
    scores: CandidateSet,
    pairs: list[Pair],
    scale: Scale | None,
    task: TaskOutputs,
) -> list[Pair]:
    """`pairs`, and in their places the scores that are named like them but have no truth."""
    paired = {
        candidate.column for pair in pairs for candidate in (pair.score, pair.truth) if candidate
    }
    stems = {loose(pair.score.stem) for pair in pairs}
    affixes = {pair.score.affix for pair in pairs}
    lone = scores.candidates if scores.matrix else lone_scores(files, scores, scale, task)
    if not scores.matrix:
        lone = [candidate for candidate in lone if candidate.affix in affixes]
    lone = [one for one in lone if one.column not in paired and loose(one.stem) not in stems]
    # Bare names say nothing: a few such columns beside many concepts are rather a weight or an age.
    if not lone or ("*" in affixes and not scores.matrix and not _is_partial(pairs, lone, files)):
        return pairs
    places = {field: place for place, field in enumerate(files.main.fields.values())}
    every = [*pairs, *(Pair(candidate.stem, candidate) for candidate in lone)]
    return sorted(
        every,
        key=lambda pair: (places.get(pair.score.column.field, 0), pair.score.column.index or 0),
    )


def _is_partial(pairs: list[Pair], lone: list[Candidate], files: OpenFiles) -> bool:
    truth, scores = pairs[0].truth, pairs[0].score.column.field
    if truth is None or truth.column.field.source is files.main:
        return False
    return len(lone) > len(pairs) or 2 * truth.column.field.shape[0] <= scores.shape[0]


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

    lacking = [pair.name for pair in pairs if not pair.truth]
    if 0 < 4 * len(lacking) <= len(pairs) or (lacking and not files.others):
        files.log.warn(
            "unpaired_scores",
            f"No true concept was found for {quoted(lacking)}. A leak there would go unseen: add "
            "their truth. If they are no concepts, leave them out with --ignore.",
        )
    if names := left_over(scores.candidates):
        files.log.warn(
            "unpaired_scores",
            f"Left out for want of a true concept: {quoted(names)}. A leak there would go unseen. "
            "If the label head reads them, add their truth, or give them with --extra.",
        )
    stated = stated_truths([one for one in truth.candidates if one.column not in columns], task)
    if truth.is_named and scores.is_named and (names := left_over(stated)):
        files.log.warn("unpaired_truth", f"Left out for want of a score: {quoted(names)}.")
    bare = [pair.name for pair in pairs if pair.truth and pair.truth.meaning == BARE_TRUTH]
    if task.label and 0 < 2 * len(bare) < len(pairs) - len(lacking):
        files.log.warn(
            "concept_guessed",
            f"Read as concepts, though their truth lacks the affix that the others have: "
            f"{quoted(bare)}. If one is an output of the task, leave it out with --ignore.",
        )
