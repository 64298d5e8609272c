"""Matches the scores to the truth: by name where both have names, and else by position."""

from __future__ import annotations

import re

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.data.text import counted
from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.name_roles import BARE_TRUTH
from conceptleak.io.predictions.columns.axes import spread_levels
from conceptleak.io.predictions.columns.candidates import CandidateSet, bare_scores
from conceptleak.io.predictions.columns.pairing import Candidate, Pair, pair_by_name
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.predictions.columns.unpaired import bare_truths, lone_scores, stated_truths
from conceptleak.io.tables.cells import to_numbers
from conceptleak.io.tables.levels import level_key
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.truth_cells import could_be_graded, could_be_truth


def match(
    files: OpenFiles,
    scores: CandidateSet,
    truth: CandidateSet,
    scale: Scale | None,
    task: TaskOutputs,
) -> list[Pair]:
    truth = spread_levels(files, scores, truth)
    mapped = {
        level_key(new) for scope in files.options.level_map.values() for new in scope.values()
    }
    if truth.is_named and (scores.is_named or _uses_our_names(scores, truth)):
        pairs = pair_by_name(scores.candidates, truth.candidates, scale, mapped)
        if not pairs and not scores.is_stated:
            # The scores may have the concepts' bare names, if the truth has an affix or a file.
            truths = [
                candidate
                for candidate in truth.candidates
                if candidate.column.field.source is not files.main
                or candidate.meaning != BARE_TRUTH
            ]
            pairs = pair_by_name(bare_scores(files), truths, scale, mapped)
            pairs = [pair for pair in pairs if _is_concept(pair)]
        return pairs

    ours = scores.candidates if scores.matrix else lone_scores(files, scores, scale, task)
    theirs = truth.candidates if truth.is_stated else _truth_columns(truth, task, len(ours))
    if not theirs or not ours:
        return []
    if truth.matrix and scores.matrix and len(theirs) == scores.matrix.width:
        theirs = [theirs[candidate.column.index or 0] for candidate in ours]
    if len(ours) != len(theirs):
        raise _unequal_widths(scores, truth, ours, theirs)
    if not (scores.matrix and truth.matrix):
        files.log.warn(
            "paired_by_position",
            f"The array's columns have no names, and were taken to be in the order of the table's: "
            f"{quoted(candidate.stem for candidate in (theirs if scores.matrix else ours))}. "
            "To match them by name, use --names.",
        )
    return [
        Pair(other.stem if truth.is_named else score.stem, score, other)
        for score, other in zip(ours, theirs, strict=True)
    ]


def _is_concept(pair: Pair) -> bool:
    """Whether a column with a bare name is a score, and not the same "weight" in two files."""
    if pair.truth is None:
        return False
    truth, score = pair.truth.column, pair.score.column
    if pair.level or pair.truth.meaning.is_plain_truth or could_be_truth(truth):
        return True
    if truth.field.source is score.field.source or not could_be_graded(truth):
        return False
    return bool(np.isin(to_numbers(truth.load()), to_numbers(score.load())).mean() < 0.5)


def _uses_our_names(scores: CandidateSet, truth: CandidateSet) -> bool:
    """Whether a table calls an unnamed array's columns c0, c1 and so on, as our sheets do."""
    stems = {candidate.stem for candidate in truth.candidates}
    numbered = {stem for stem in stems if re.fullmatch(r"c\d+(::\d+)?", stem)}
    ours = {candidate.stem for candidate in scores.candidates}
    return bool(numbered) and numbered <= ours | {name.partition("::")[0] for name in ours}


def _truth_columns(truth: CandidateSet, task: TaskOutputs, n_scores: int) -> list[Candidate]:
    """The columns of a table that could be true concepts, for scores that have no names."""
    stated = stated_truths(truth.candidates, task)
    if stated:
        first: dict[FieldColumn, Candidate] = {}
        return [one for one in stated if first.setdefault(one.column, one) is one]
    bare = bare_truths(truth.candidates, task)
    binary = [candidate for candidate in bare if could_be_truth(candidate.column)]
    graded = [candidate for candidate in bare if could_be_graded(candidate.column)]
    return graded if len(binary) < len(graded) == n_scores > 1 else binary


def _unequal_widths(
    scores: CandidateSet, truth: CandidateSet, ours: list[Candidate], theirs: list[Candidate]
) -> InputError:
    def describe(side: CandidateSet, columns: list[Candidate]) -> str:
        if side.matrix:
            return f"shape {side.matrix.shape} in {side.matrix}"
        names = quoted(candidate.column.field.name for candidate in columns)
        return f"{counted(len(columns), 'column')} ({names})"

    remedy = "Name the array's columns with --names, or leave the table's out with --ignore."
    if len(theirs) == 1:
        remedy = "If those are the task's classes, give them with --label."
    elif scores.matrix and truth.matrix:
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
