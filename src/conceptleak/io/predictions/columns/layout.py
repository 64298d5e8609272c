"""Decides which columns are read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.io import limits
from conceptleak.io.predictions.columns.candidates import Side, find_scores, find_truth
from conceptleak.io.predictions.columns.for_model import pairs_for_model
from conceptleak.io.predictions.columns.matching import match
from conceptleak.io.predictions.columns.pairing import Pair
from conceptleak.io.predictions.columns.rivals import warn_of_rivals
from conceptleak.io.predictions.columns.task import Task
from conceptleak.io.predictions.columns.unpaired import warn_of_leftovers, without_truth
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.tables.labels import Label
from conceptleak.io.words import JOINT_PREFIX, loose


@dataclass
class Layout:
    """The columns to read. Either every pair has its truth, or none has."""

    pairs: list[Pair]
    joint_columns: list[str] = field(default_factory=list)


def find_layout(inputs: Inputs, label: Label | None, scale: Scale | None) -> Layout:
    scores = find_scores(inputs)
    joint = [own for own in scores.candidates if own.stem.startswith(JOINT_PREFIX)]
    if inputs.options.columns is not None:
        pairs = pairs_for_model(inputs, scores, inputs.options.columns, scale)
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
    task = Task(label)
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
    pairs = match(inputs, scores, truth, scale, task)
    pairs = [pair for pair in pairs if not task.is_repeated_by(pair)]
    if pairs:
        warn_of_leftovers(inputs, scores, truth, pairs, task)
        warn_of_rivals(inputs, scores, truth, pairs)
    else:
        pairs = without_truth(inputs, scores, truth, scale, task)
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
