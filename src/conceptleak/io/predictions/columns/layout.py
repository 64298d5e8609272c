"""Decides which columns are read."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.data.schema import JOINT_PREFIX, LEVEL_SEPARATOR
from conceptleak.io import limits
from conceptleak.io.name_roles import loose, match_pattern
from conceptleak.io.predictions.columns.axes import flatten_scores
from conceptleak.io.predictions.columns.candidates import CandidateSet, find_scores, find_truth
from conceptleak.io.predictions.columns.for_model import pairs_for_model
from conceptleak.io.predictions.columns.matching import match
from conceptleak.io.predictions.columns.pairing import Pair, best_score
from conceptleak.io.predictions.columns.rivals import warn_of_rivals
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.predictions.columns.unpaired import (
    warn_of_leftovers,
    without_their_truth,
    without_truth,
)
from conceptleak.io.tables.open_files import OpenFiles


@dataclass
class ColumnLayout:
    """The columns to read. Some pairs, or all, may have no truth.

    `joint` has the columns of a second encoder, each with the truth of its twin in `pairs`.
    `left_out` names what looks like the other scores, but an option keeps from being read.
    """

    pairs: list[Pair]
    joint: list[Pair]
    left_out: list[str]


def find_layout(files: OpenFiles, task: TaskOutputs, scale: Scale | None) -> ColumnLayout:
    scores = flatten_scores(files, find_scores(files, task))
    joint = [
        candidate for candidate in scores.candidates if candidate.stem.startswith(JOINT_PREFIX)
    ]
    left_out: list[str] = []
    if files.options.columns is not None:
        pairs = pairs_for_model(files, scores, files.options.columns, scale)
    else:
        second = {candidate.column for candidate in joint}
        first = replace(
            scores,
            candidates=[
                candidate for candidate in scores.candidates if candidate.column not in second
            ],
        )
        pairs, left_out = _discover(files, first, task, scale)
    limits.check_count(len(pairs), limits.MAX_CONCEPTS, "concepts", files.main.name)
    for pair in pairs:
        files.used.update(
            candidate.column.field for candidate in (pair.score, pair.truth) if candidate
        )
    rivals = defaultdict(list)
    for candidate in joint if files.options.columns is None else []:
        rivals[candidate.stem].append(candidate)
    twins = [
        replace(pair, name=name, score=best_score(rivals[name], scale))
        for pair in pairs
        if (name := JOINT_PREFIX + pair.name) in rivals
    ]
    return ColumnLayout(pairs, twins, left_out)


def _discover(
    files: OpenFiles, scores: CandidateSet, task: TaskOutputs, scale: Scale | None
) -> tuple[list[Pair], list[str]]:
    if not scores.matrix:
        own_predictions = {
            candidate.column
            for candidate in scores.candidates
            if loose(candidate.stem) in task.names
        }
        scores = replace(
            scores,
            candidates=[
                candidate
                for candidate in scores.candidates
                if candidate.column not in own_predictions
            ],
        )
        if files.options.names is not None and not find_truth(files, scores).matrix:
            raise InputError(
                f"--names is for the columns of an array, and those of {files.main.name} have "
                "names. To leave concepts out, use --ignore."
            )
    truth = find_truth(files, scores)
    pairs = match(files, scores, truth, scale, task)
    pairs = [pair for pair in pairs if not task.is_repeated_by(pair)]
    if pairs:
        every = without_their_truth(files, scores, pairs, scale, task)
        pairs = every if files.options.keeps_unknown else pairs
        warn_of_leftovers(files, scores, truth, pairs, task)
        warn_of_rivals(files, scores, truth, pairs)
    else:
        pairs = every = without_truth(files, scores, truth, scale, task)
    kept = [pair for pair in pairs if not _is_ignored(pair.name, files)]
    if not kept:
        raise InputError("--ignore leaves no concept to read.")
    names = {pair.name for pair in kept}
    if len(kept) < len(pairs):
        files.log.tell(f"Ignored: {quoted(pair.name for pair in pairs if pair.name not in names)}.")
    left_out = [pair.name for pair in every if pair.name not in names]
    return kept, left_out + ([] if scores.matrix else _ignored_columns(files, kept, task))


def _ignored_columns(files: OpenFiles, kept: list[Pair], task: TaskOutputs) -> list[str]:
    """Those that are named like the scores. They never became candidates."""
    affixes = {pair.score.affix for pair in kept if "*" in pair.score.affix} - {"*"}
    stems = {loose(pair.score.stem) for pair in kept}
    return [
        stem
        for name in files.main.fields
        if files.ignores(name) and not task.is_output(name)
        for affix in affixes
        if (stem := match_pattern(affix, name))
        and loose(stem) not in stems
        and not stem.startswith(JOINT_PREFIX)
    ]


def _is_ignored(name: str, files: OpenFiles) -> bool:
    return files.ignores(name) or files.ignores(name.partition(LEVEL_SEPARATOR)[0])
