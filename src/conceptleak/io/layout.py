"""Decides which columns are the concepts, and says what it could not place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.data.schema import LEVEL_SEPARATOR, default_names
from conceptleak.io import limits
from conceptleak.io.candidates import Side, bare_scores, find_scores, find_truth
from conceptleak.io.cells import distinct_texts
from conceptleak.io.inputs import Inputs
from conceptleak.io.labels import Label
from conceptleak.io.pairing import Candidate, Pair, best_score, pair_by_name, stem_keys
from conceptleak.io.source import Column
from conceptleak.io.truth import UNKNOWN_SUFFIX, could_be_truth
from conceptleak.io.words import (
    BARE_TRUTH,
    JOINT_PREFIX,
    TASK_WORDS,
    interpretations,
    key_role,
    loose,
    names_an_output,
)


@dataclass
class Layout:
    """The columns to read. Either every pair has its truth, or none has."""

    pairs: list[Pair]
    joint_columns: list[str] = field(default_factory=list)


def find_layout(inputs: Inputs, label: Label | None, scale: Scale | None) -> Layout:
    scores = find_scores(inputs)
    joint = [own for own in scores.candidates if own.stem.startswith(JOINT_PREFIX)]
    if inputs.options.columns is not None:
        pairs = _for_model(inputs, scores, inputs.options.columns, scale)
    else:
        second = {own.column for own in joint}
        first = replace(
            scores, candidates=[own for own in scores.candidates if own.column not in second]
        )
        pairs = _discover(inputs, first, label, scale)
    limits.check_count(len(pairs), limits.MAX_CONCEPTS, "concepts", inputs.main.name)
    for pair in pairs:
        inputs.used.update(own.column.field for own in (pair.score, pair.truth) if own)
    names = {pair.name for pair in pairs}
    stems = (own.stem for own in joint if own.stem.removeprefix(JOINT_PREFIX) in names)
    return Layout(pairs, list(dict.fromkeys(stems)))


def _discover(inputs: Inputs, scores: Side, label: Label | None, scale: Scale | None) -> list[Pair]:
    task = _Task(label)
    if not scores.matrix:
        own_predictions = {own.column for own in scores.candidates if loose(own.stem) in task.names}
        scores = replace(
            scores,
            candidates=[own for own in scores.candidates if own.column not in own_predictions],
        )
        if inputs.options.names is not None and not find_truth(inputs, scores).matrix:
            raise InputError(
                f"--names is for the columns of an array, and those of {inputs.main.name} have "
                "names. To leave concepts out, use --ignore."
            )
    truth = find_truth(inputs, scores)
    pairs = _match(inputs, scores, truth, scale, task)
    pairs = [pair for pair in pairs if not task.is_repeated_by(pair)]
    if pairs:
        _warn_of_leftovers(inputs, scores, truth, pairs, task)
    else:
        pairs = _without_truth(inputs, scores, truth, scale, task)
    kept = [pair for pair in pairs if not _is_ignored(pair.name, inputs)]
    if not kept:
        raise InputError("--ignore leaves no concept to read.")
    if len(kept) < len(pairs):
        names = {pair.name for pair in kept}
        inputs.account.tell(
            f"Ignored: {quoted(own.name for own in pairs if own.name not in names)}."
        )
    return kept


def _is_ignored(name: str, inputs: Inputs) -> bool:
    return inputs.ignores(name) or inputs.ignores(name.partition(LEVEL_SEPARATOR)[0])


class _Task:
    """Knows the task's own outputs, such as "p_Benign" and "y_pred", from concepts."""

    def __init__(self, label: Label | None) -> None:
        self.label = label
        self.names = label.names if label else set()
        self.classes = (
            {loose(text): code for code, text in enumerate(label.coded[0])} if label else {}
        )

    def class_of(self, stem: str) -> str | None:
        """The class that a stem names; empty for the task as a whole; None for anything else."""
        key = loose(stem)
        if key in self.classes:
            return key
        for name in (*self.names, *TASK_WORDS, "is"):
            rest = key.removeprefix(name).lstrip("_")
            if key.startswith(name) and (not rest or rest in self.classes):
                return rest
        return None

    def outputs(self, candidates: Sequence[Candidate]) -> set[Column]:
        # "logit_0" to "logit_9" are no class scores if the classes are 0 and 1.
        numbered = {own.stem for own in candidates if own.stem.isdigit()}
        are_classes = numbered <= set(self.classes)
        return {
            own.column
            for own in candidates
            if own.column.index is None
            and self.class_of(own.stem) is not None
            and (are_classes or not own.stem.isdigit())
        }

    def is_repeated_by(self, pair: Pair) -> bool:
        """Whether a pair is the label again, by name and by value. As a concept it would hide any leak."""
        named = self.class_of(pair.name)
        if named is None or not self.label or not pair.truth or pair.truth.column.index is not None:
            return False
        codes, own = self.label.coded[1], pair.truth.column.field
        if own.source is not self.label.first.source or own.shape != codes.shape:
            return False
        expected = codes == self.classes[named] if named else codes
        found = distinct_texts(own.load())[1]
        together = len(np.unique(expected * len(codes) + found))
        return together == len(np.unique(expected)) == len(np.unique(found)) > 1


def _match(
    inputs: Inputs, scores: Side, truth: Side, scale: Scale | None, task: _Task
) -> list[Pair]:
    if scores.is_named and truth.is_named:
        pairs = pair_by_name(scores.candidates, truth.candidates, scale)
        if not pairs and inputs.others and not scores.is_stated:
            # The scores' file may use the concepts' bare names, as the truth's file does.
            truths = [own for own in truth.candidates if own.column.field.source is not inputs.main]
            pairs = pair_by_name(bare_scores(inputs), truths, scale)
            pairs = [
                own
                for own in pairs
                if own.truth and (own.level or could_be_truth(own.truth.column))
            ]
        return pairs

    ours = scores.candidates if scores.matrix else _lone_scores(inputs, scores, scale, task)
    theirs = truth.candidates if truth.is_stated else _binary_columns(truth)
    if not theirs or not ours:
        return []
    if truth.matrix and scores.matrix and len(theirs) == scores.matrix.width:
        theirs = [theirs[own.column.index or 0] for own in ours]
    if len(ours) != len(theirs):
        raise _unequal_widths(scores, truth, ours, theirs)
    if not (scores.matrix and truth.matrix):
        inputs.account.warn(
            "paired_by_position",
            f"The array's columns have no names, and were taken to be in the order of the table's: "
            f"{quoted(own.stem for own in (theirs if scores.matrix else ours))}. "
            "To match them by name, use --names.",
        )
    return [
        Pair(other.stem if truth.is_named else own.stem, own, other)
        for own, other in zip(ours, theirs, strict=True)
    ]


def _binary_columns(truth: Side) -> list[Candidate]:
    """The columns of a table that could be true concepts, for scores that have no names."""
    stated = [own for own in truth.candidates if own.meaning.is_plain_truth]
    found: dict[Column, Candidate] = {}
    for own in stated or [own for own in truth.candidates if own.meaning == BARE_TRUTH]:
        if stated or could_be_truth(own.column):
            found.setdefault(own.column, own)
    return list(found.values())


def _unequal_widths(
    scores: Side, truth: Side, ours: list[Candidate], theirs: list[Candidate]
) -> InputError:
    def describe(side: Side, columns: list[Candidate]) -> str:
        if side.matrix:
            return f"shape {side.matrix.shape} in {side.matrix}"
        return f"{len(columns)} columns ({quoted(own.column.field.name for own in columns)})"

    remedy = "Name the array's columns with --names, or pick the table's with --scores, --concepts or --ignore."
    if scores.matrix and truth.matrix:
        is_transposed = scores.matrix.shape[:2] == truth.matrix.shape[1::-1]
        remedy = (
            "One of them is transposed: save one row per case."
            if is_transposed
            else "Give one true value per score, or name other arrays with --scores and --concepts."
        )
    return InputError(
        f"The scores have {describe(scores, ours)}, but the true concepts have "
        f"{describe(truth, theirs)}.\n{remedy}"
    )


def _lone_scores(inputs: Inputs, scores: Side, scale: Scale | None, task: _Task) -> list[Candidate]:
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


def _without_truth(
    inputs: Inputs, scores: Side, truth: Side, scale: Scale | None, task: _Task
) -> list[Pair]:
    lone = scores.candidates if scores.matrix else _lone_scores(inputs, scores, scale, task)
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
    if lone[0].meaning.rank > 4 and not scores.is_stated:
        inputs.account.warn(
            "scores_guessed",
            "No column is named as a score, so every column that holds fractions was read as one. "
            "Leave some out with --ignore, or pick them with --scores.",
        )
    return [Pair(own.stem, own) for own in lone]


def _stated(truths: Sequence[Candidate], task: _Task) -> list[Candidate]:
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


def _warn_of_leftovers(
    inputs: Inputs, scores: Side, truth: Side, pairs: list[Pair], task: _Task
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


def _for_model(
    inputs: Inputs, scores: Side, columns: Sequence[str], scale: Scale | None
) -> list[Pair]:
    """A fitted model's columns, with their truth if the files have all of it."""
    chosen = _model_scores(inputs, scores, columns, scale)
    first = [own for own in chosen if not own.stem.startswith(JOINT_PREFIX)]
    inputs.used.update(own.column.field for own in chosen)
    try:
        side = replace(scores, candidates=first, is_named=True, is_stated=True)
        matched = _match(inputs, side, find_truth(inputs, side), scale, _Task(None))
    except InputError as error:
        if inputs.truth or inputs.options.concepts:
            raise
        inputs.account.tell(f"The true concepts were not read: {error}")
        matched = []
    by_column = {pair.score.column: pair for pair in matched}
    by_name = {own.stem: by_column.get(own.column) for own in first}
    twins = [by_name.get(own.stem.removeprefix(JOINT_PREFIX)) for own in chosen]
    if all(twins):
        return [
            replace(twin, name=own.stem, score=own)
            for own, twin in zip(chosen, twins, strict=True)
            if twin
        ]
    if matched:
        lacking = quoted(name for name, pair in by_name.items() if pair is None)
        inputs.account.tell(f"The true concepts were not read, as they lack {lacking}.")
    return [Pair(own.stem, own) for own in chosen]


def _model_scores(
    inputs: Inputs, scores: Side, columns: Sequence[str], scale: Scale | None
) -> list[Candidate]:
    families = {name.partition(LEVEL_SEPARATOR)[0] for name in columns}

    def is_made_by_us(name: str) -> bool:
        stem = name.removesuffix(UNKNOWN_SUFFIX)
        return stem != name and (stem in columns or stem in families)

    needed = [name for name in columns if not is_made_by_us(name)]
    candidates = scores.candidates
    is_numbered = needed == default_names(len(needed)) and candidates and candidates[0].stem != "c0"
    if scores.matrix and (not scores.is_named or is_numbered) and len(candidates) == len(needed):
        if scores.is_named or needed != default_names(len(needed)):
            inputs.account.warn(
                "paired_by_position",
                f"The columns of {scores.matrix} were taken to be in the model's order, as only "
                f"one of the two names them: {quoted(needed)}.",
            )
        return [replace(own, stem=name) for own, name in zip(candidates, needed, strict=True)]
    if scores.matrix and not scores.is_named:
        raise InputError(
            f"The model reads {len(needed):,} columns, but {scores.matrix} has shape "
            f"{scores.matrix.shape}.\nName its columns with --names, so that they can be matched."
        )

    if not scores.is_stated and {loose(name) for name in needed} - {
        loose(own.stem) for own in candidates
    }:
        candidates = candidates + bare_scores(inputs)
    key = stem_keys(candidates)
    wanted = set(map(key, columns))
    simplest: dict[Column, Candidate] = {}
    for own in sorted(candidates, key=lambda own: own.doubt):
        if key(own.stem) in wanted:
            simplest.setdefault(own.column, own)
    rivals = defaultdict(list)
    for own in simplest.values():
        rivals[key(own.stem)].append(own)
    if missing := [name for name in needed if key(name) not in rivals]:
        found = quoted(dict.fromkeys(own.stem for own in candidates), most=12) or "none"
        raise InputError(
            f"{inputs.main.name} lacks the scores for {quoted(missing)}, which the model reads. "
            f"The scores that it has: {found}.\nColumns are matched by name: add or rename them, "
            "or give a pattern with --scores."
        )
    return [
        replace(best_score(rivals[key(name)], scale), stem=name)
        for name in columns
        if key(name) in rivals
    ]
