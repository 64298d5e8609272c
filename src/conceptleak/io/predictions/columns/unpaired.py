"""Scores that have no truth, and columns that look like half a concept."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.io.formats.source import Column
from conceptleak.io.predictions.columns.candidates import Side, bare_scores
from conceptleak.io.predictions.columns.pairing import Candidate, Pair, best_score, stem_keys
from conceptleak.io.predictions.columns.task import Task
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.tables.truth import could_be_truth
from conceptleak.io.words import (
    BARE_TRUTH,
    interpretations,
    key_role,
    loose,
    names_an_output,
)


def lone_scores(inputs: Inputs, scores: Side, scale: Scale | None, task: Task) -> list[Candidate]:
    """One score per concept, where no truth says which reading of a name is right."""
    candidates = scores.candidates
    if not scores.is_stated:
        bare = [own for own in bare_scores(inputs) if not key_role(own.stem)]
        is_clear = any(own.meaning.scale for own in candidates)
        # Among many bare names, "pain_score" is one more of them.
        if not is_clear and 2 * len({own.column for own in candidates}) < len(bare):
            candidates = bare
    outputs = task.outputs(scores.candidates)
    simplest: dict[Column, Candidate] = {}
    for own in sorted(candidates, key=lambda own: (own.doubt, own.meaning.rank)):
        if own.column not in outputs:
            simplest.setdefault(own.column, own)
    key = stem_keys(simplest.values())
    rivals = defaultdict(list)
    for column in dict.fromkeys(own.column for own in candidates if own.column in simplest):
        own = simplest[column]
        inner = (stem for stem, meaning, _ in interpretations(own.stem) if meaning.is_prediction)
        stem = own.stem if scores.is_stated else next(inner, own.stem)
        rivals[key(stem)].append(replace(own, stem=stem))
    return [best_score(own, scale) for own in rivals.values()]


def without_truth(
    inputs: Inputs, scores: Side, truth: Side, scale: Scale | None, task: Task
) -> list[Pair]:
    lone = scores.candidates if scores.matrix else lone_scores(inputs, scores, scale, task)
    taken = {own.column for own in lone}
    truths = [own for own in truth.candidates if own.column not in taken]
    stated = _stated(truths, task)
    others = [own for own in truths if own.meaning == BARE_TRUTH and not names_an_output(own.stem)]
    binary = [own for own in others if could_be_truth(own.column)]
    main = inputs.main

    if pattern := _pattern(lone, binary):
        raise InputError(
            f"No column of {main.name} is known to be a true concept, but those like "
            f'"{pattern}" could be.\nSay so with --concepts "{pattern}", or leave them out with '
            f'--ignore "{pattern}".'
        )
    pattern = _pattern(stated or binary, bare_scores(inputs)) if not scores.is_stated else None
    if pattern or not lone:
        raise InputError(
            f"No concept scores were found in {main.name}. Name their columns NAME_logit or "
            f'NAME_prob, or give a pattern or key, such as --scores "{pattern or "*_hat"}".\n'
            f"{main.contents()}"
        )
    if stated or truth.is_stated or (inputs.truth and binary):
        raise InputError(
            f"No score could be paired with a true concept. The scores are for "
            f"{quoted(own.stem for own in lone)}, and the truth is for "
            f"{quoted(own.stem for own in stated or binary or truths)}.\n"
            'Name them alike, or give patterns with --scores and --concepts, such as "gold_*".'
        )
    outputs = task.outputs(scores.candidates)
    if names := [own.stem for own in scores.candidates if own.column in outputs]:
        inputs.account.tell(f"Taken for the task's outputs, not concepts: {quoted(names)}.")
    if lone[0].meaning.rank > 4 and not scores.is_stated:
        inputs.account.warn(
            "scores_guessed",
            "No column is named as a score, so every column that holds fractions was read as one. "
            "Leave some out with --ignore, or pick them with --scores.",
        )
    return [Pair(own.stem, own) for own in lone]


def _stated(truths: Sequence[Candidate], task: Task) -> list[Candidate]:
    """The columns whose names say that they are true concepts, and nothing else."""
    return [
        own
        for own in truths
        if own.meaning.is_plain_truth
        and task.class_of(own.stem) is None
        and not names_an_output(own.column.field.name)
    ]


def _pattern(known: Sequence[Candidate], others: Sequence[Candidate]) -> str | None:
    """The commonest way in which other columns' names wrap the known concepts' names."""
    wrappings = Counter(
        name.replace(own.stem, "*", 1)
        for own in known[:50]
        for name in (other.column.field.name for other in others if other.column != own.column)
        if own.stem in name and own.stem != name
    )
    for pattern, count in wrappings.most_common(1):
        if 2 * count > len({own.column for own in known[:50]}):
            return pattern
    return None


def warn_of_leftovers(
    inputs: Inputs, scores: Side, truth: Side, pairs: list[Pair], task: Task
) -> None:
    """Warn of what looks like half a concept: leaving it out could change the answer."""
    paired = [own for pair in pairs for own in (pair.score, pair.truth) if own]
    stems, columns = {loose(own.stem) for own in paired}, {own.column for own in paired}

    def left_over(candidates: Sequence[Candidate]) -> list[str]:
        placed = columns | task.outputs(candidates)
        placed |= {
            own.column for own in candidates if loose(own.stem) in stems or inputs.ignores(own.stem)
        }
        names = (
            own.column.field.name if own.column.index is None else own.stem
            for own in candidates
            if own.column not in placed
        )
        return list(dict.fromkeys(names))

    if names := left_over(scores.candidates):
        inputs.account.warn(
            "unpaired_scores",
            f"Left out for want of a true concept: {quoted(names)}. A leak there would go unseen. "
            "If the label head reads them, add their truth, or give them with --extra.",
        )
    stated = _stated(truth.candidates, task)
    if truth.is_named and scores.is_named and (names := left_over(stated)):
        inputs.account.warn("unpaired_truth", f"Left out for want of a score: {quoted(names)}.")
    bare = [pair.name for pair in pairs if pair.truth and pair.truth.meaning == BARE_TRUTH]
    if task.label and 0 < 2 * len(bare) < len(pairs):
        inputs.account.warn(
            "concept_guessed",
            f"Read as concepts, though their truth lacks the affix that the others have: "
            f"{quoted(bare)}. If one is an output of the task, leave it out with --ignore.",
        )
