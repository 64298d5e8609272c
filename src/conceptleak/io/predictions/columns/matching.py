"""Matches the scores to the truth: by name where both have names, and else by position."""

from __future__ import annotations

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.io.account import counted
from conceptleak.io.formats.source import Column
from conceptleak.io.predictions.columns.candidates import Side, bare_scores
from conceptleak.io.predictions.columns.pairing import Candidate, Pair, pair_by_name
from conceptleak.io.predictions.columns.task import Task
from conceptleak.io.predictions.columns.unpaired import lone_scores
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.tables.truth import could_be_truth
from conceptleak.io.words import BARE_TRUTH


def match(inputs: Inputs, scores: Side, truth: Side, scale: Scale | None, task: Task) -> list[Pair]:
    if scores.is_named and truth.is_named:
        pairs = pair_by_name(scores.candidates, truth.candidates, scale)
        if not pairs and not scores.is_stated:
            # The scores may have the concepts' bare names, if the truth has an affix or a file.
            truths = [
                own
                for own in truth.candidates
                if own.column.field.source is not inputs.main or own.meaning != BARE_TRUTH
            ]
            pairs = pair_by_name(bare_scores(inputs), truths, scale)
            pairs = [
                own
                for own in pairs
                if own.truth
                and (
                    own.level
                    or own.truth.meaning.is_plain_truth
                    or could_be_truth(own.truth.column)
                )
            ]
        return pairs

    ours = scores.candidates if scores.matrix else lone_scores(inputs, scores, scale, task)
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
        names = quoted(own.column.field.name for own in columns)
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
