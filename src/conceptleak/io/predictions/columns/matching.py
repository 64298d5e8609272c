"""Matches the scores to the truth: by name where both have names, and else by position."""

from __future__ import annotations

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.data.text import counted
from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.name_roles import BARE_TRUTH
from conceptleak.io.predictions.columns.candidates import CandidateSet, bare_scores
from conceptleak.io.predictions.columns.pairing import Candidate, Pair, pair_by_name
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.predictions.columns.unpaired import lone_scores
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.truth_cells import could_be_truth


def match(
    files: OpenFiles,
    scores: CandidateSet,
    truth: CandidateSet,
    scale: Scale | None,
    task: TaskOutputs,
) -> list[Pair]:
    if scores.is_named and truth.is_named:
        pairs = pair_by_name(scores.candidates, truth.candidates, scale)
        if not pairs and not scores.is_stated:
            # The scores may have the concepts' bare names, if the truth has an affix or a file.
            truths = [
                candidate
                for candidate in truth.candidates
                if candidate.column.field.source is not files.main
                or candidate.meaning != BARE_TRUTH
            ]
            pairs = pair_by_name(bare_scores(files), truths, scale)
            pairs = [
                pair
                for pair in pairs
                if pair.truth
                and (
                    pair.level
                    or pair.truth.meaning.is_plain_truth
                    or could_be_truth(pair.truth.column)
                )
            ]
        return pairs

    ours = scores.candidates if scores.matrix else lone_scores(files, scores, scale, task)
    theirs = truth.candidates if truth.is_stated else _binary_columns(truth)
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


def _binary_columns(truth: CandidateSet) -> list[Candidate]:
    """The columns of a table that could be true concepts, for scores that have no names."""
    stated = [candidate for candidate in truth.candidates if candidate.meaning.is_plain_truth]
    found: dict[FieldColumn, Candidate] = {}
    for candidate in stated or [
        candidate for candidate in truth.candidates if candidate.meaning == BARE_TRUTH
    ]:
        if stated or could_be_truth(candidate.column):
            found.setdefault(candidate.column, candidate)
    return list(found.values())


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
