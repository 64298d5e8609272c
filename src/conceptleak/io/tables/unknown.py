"""What `--unknown` does with true concepts that are blank or uncertain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale
from conceptleak.data.schema import LEVEL_SEPARATOR, UNKNOWN_SUFFIX
from conceptleak.data.text import counted
from conceptleak.data.types import Array, Bools, Floats
from conceptleak.io.log import ReadLog
from conceptleak.io.options import UnknownPolicy
from conceptleak.io.tables.truth_cells import ABSENT, PRESENT, code_of_text

# The score of an added "unknown" concept: 1 %, so that predictions take the value as known.
_CONSTANT_SCORE = {"probability": 0.01, "logit": float(np.log(0.01 / 0.99)), "raw": -1.0}


def apply_policy(
    policy: UnknownPolicy, names: Sequence[str], truth: Array, log: ReadLog
) -> tuple[Bools | None, dict[str, Bools]]:
    """Fill the NaN of `truth` in place, or else choose the rows that have none.

    Returns:
        The rows that `drop` keeps; and the concepts that `state` adds, each with its truth.
    """
    unknown = np.isnan(truth)
    concepts = _uncertain_concepts(names, truth, unknown)
    masks = {name: unknown[:, columns[0]] for name, columns in concepts.items()}
    count = counted(sum(map(np.count_nonzero, masks.values())), "unknown value")
    told = f"{count} in {quoted(concepts)}"
    if policy == "drop":
        known: Bools = np.asarray(~unknown.any(axis=1))
        if not known.any():
            raise InputError(
                f"Every row has an unknown value ({told}), so --unknown drop leaves none.\n"
                "Leave --unknown out, or leave concepts out with --ignore."
            )
        log.tell(f"Dropped {(~known).sum():,} of {len(known):,} rows for {told} (--unknown drop).")
        return known, {}

    for name, columns in concepts.items():
        marked = columns if policy == "present" else []
        if len(columns) > 1:
            marked = [_level_for(policy, name, {names[j]: j for j in columns})]
        for column in columns:
            truth[masks[name], column] = column in marked
    if policy != "state":
        log.tell(f"Read {told} as {policy} (--unknown {policy}).")
        log.warn(
            "unknown_filled",
            f"{told} were read as {policy}. Wherever that is not so, a score that knows better "
            "counts as leaking. For an audit, --unknown hide is safe.",
        )
        return None, {}
    added = {name + UNKNOWN_SUFFIX: mask for name, mask in masks.items()}
    log.tell(
        f"Kept {told} as a state of its own (--unknown state): added {quoted(added)}, "
        "with constant scores."
    )
    return None, added


def _uncertain_concepts(names: Sequence[str], truth: Array, unknown: Bools) -> dict[str, list[int]]:
    """The concepts with unknown values, and their columns: several for a categorical one."""
    families = defaultdict(list)
    for column in np.flatnonzero(unknown.any(axis=0)).tolist():
        families[names[column].partition(LEVEL_SEPARATOR)[0]].append(column)
    concepts = {}
    for name, columns in families.items():
        is_one_hot = unknown[:, columns].all(axis=1) | (truth[:, columns].sum(axis=1) == 1)
        if len(columns) > 1 and is_one_hot.all():
            concepts[name] = columns
        else:
            concepts |= {names[column]: [column] for column in columns}
    return concepts


def _level_for(policy: UnknownPolicy, concept: str, columns: dict[str, int]) -> int:
    """The level that a categorical concept takes where it is not known."""
    meaning = PRESENT if policy == "present" else ABSENT
    for name, column in columns.items():
        level = name.partition(LEVEL_SEPARATOR)[2].casefold()
        if code_of_text("absent" if level == "none" else level) == meaning:
            return column
    if policy == "state":  # any level will do, as the added concept tells these rows apart
        return columns[min(columns)]
    raise InputError(
        f'--unknown {policy} does not apply to "{concept}", which has no such level: '
        f"{quoted(columns)}.\nUse --unknown hide, drop or state."
    )


def add_states(
    names: Sequence[str],
    wanted: Sequence[str],
    scores: Floats,
    truth: Array | None,
    states: dict[str, Bools],
    scale: Scale,
) -> tuple[Floats, Array | None]:
    """Scores and truth for `wanted`: the columns `names`, and concepts such as "edema unknown"."""
    position = {name: column for column, name in enumerate(names)}
    read = [column for column, name in enumerate(wanted) if name in position]
    order = [position[wanted[column]] for column in read]
    every_score = np.full((len(scores), len(wanted)), _CONSTANT_SCORE[scale], dtype=scores.dtype)
    every_score[:, read] = scores[:, order]
    if truth is None:
        return every_score, None
    every_truth = np.zeros(every_score.shape, dtype=truth.dtype)
    every_truth[:, read] = truth[:, order]
    for column, name in enumerate(wanted):
        if name in states:
            every_truth[:, column] = states[name]
    return every_score, every_truth
