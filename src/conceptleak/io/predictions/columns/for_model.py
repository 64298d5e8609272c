"""Finds the columns that a fitted model reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.data.schema import LEVEL_SEPARATOR, default_names
from conceptleak.io.formats.source import Column
from conceptleak.io.predictions.columns.candidates import Side, bare_scores, find_truth
from conceptleak.io.predictions.columns.matching import match
from conceptleak.io.predictions.columns.pairing import (
    Candidate,
    Pair,
    best_score,
    has_fractions,
    stem_keys,
)
from conceptleak.io.predictions.columns.task import Task
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.tables.truth import UNKNOWN_SUFFIX
from conceptleak.io.words import JOINT_PREFIX, loose


def pairs_for_model(
    inputs: Inputs, scores: Side, columns: Sequence[str], scale: Scale | None
) -> list[Pair]:
    """A fitted model's columns, with their truth if the files have all of it."""
    chosen = _model_scores(inputs, scores, columns, scale)
    first = [own for own in chosen if not own.stem.startswith(JOINT_PREFIX)]
    inputs.used.update(own.column.field for own in chosen)
    try:
        side = replace(scores, candidates=first, is_named=True, is_stated=True)
        matched = match(inputs, side, find_truth(inputs, side), scale, Task(None))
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


def _bare_columns(inputs: Inputs, affixed: list[Candidate], needed: list[str]) -> list[Candidate]:
    """Columns without an affix. Beside affixed scores, those of whole numbers are the truth."""
    names, stems = set(map(loose, needed)), {loose(own.stem) for own in affixed}
    if names <= stems:
        return []
    taken = {own.column for own in affixed if loose(own.stem) in names}
    bare = [own for own in bare_scores(inputs, () if taken else names) if own.column not in taken]
    wanted = [own.column.field for own in bare if loose(own.stem) in names]
    if wanted and not any(map(has_fractions, wanted)):
        inputs.account.warn(
            "scores_guessed",
            f"{quoted(own.name for own in wanted)} hold only whole numbers, and were read as the "
            "scores. If they are the true concepts, name the scores with --scores.",
        )
    return bare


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

    if not scores.is_stated:
        candidates = candidates + _bare_columns(inputs, candidates, needed)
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
