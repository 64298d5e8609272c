"""Checks the other rows that the probes may learn from."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.arrays import encode, numbers_in, select_columns
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells
from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.rows import at_most, subset
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.design import Design
from conceptleak.stats.strata import Strata

# Data sets hold a few copies by accident. Those are left out; more are refused.
_ACCIDENTAL_SHARE = 0.02
# Scores with fewer distinct values for each row repeat by nature.
_CONTINUOUS_SHARE = 0.1


def checked_training_rows(train: Any, data: ConceptData) -> tuple[ConceptData | None, list[Notice]]:
    """`train` with the columns of `data`, and without anything that an audited row is tied to."""
    if not isinstance(train, ConceptData) or train.labels is None:
        raise InputError(
            "train must be ConceptData with labels: use conceptleak.read(file), or "
            "conceptleak.ConceptData.from_arrays(scores, labels, concepts=concepts)."
        )
    _check_labels(train, data)
    train = _with_columns_of(train, data)
    is_copy = _copies(train, data)
    if is_copy.sum() > _ACCIDENTAL_SHARE * min(len(train), len(data)):
        raise InputError(
            f"{is_copy.sum():,} of the {len(train):,} training rows are also audited rows, and a "
            "probe would remember them.\nGive other rows as train (--train), such as those that "
            "the encoder was trained on."
        )
    if train.groups is not None and data.groups is not None:
        is_copy |= _positions(train.groups, data.groups) >= 0
    if not is_copy.any():
        return train, []
    message = (
        f"{is_copy.sum():,} of the {len(train):,} training rows repeat an audited row or share its "
        "group, and were left out."
    )
    return (None if is_copy.all() else train.take(~is_copy)), [Notice("shared_rows", message)]


def training_part(
    train: ConceptData | None, design: Design, max_rows: int | None
) -> tuple[ConceptData, Ints] | None:
    """The training rows that are like the design's, in its columns, and their class indices."""
    if train is None or train.concepts is None:
        return None
    data = design.data
    columns = train.schema.select([train.schema.concepts[k] for k in design.known.concepts])[1]
    is_known = ~np.isnan(train.concepts[:, columns])
    # Against truth without gaps, rows with gaps would change what is conditioned on.
    is_like = is_known.all(axis=1) if data.is_plain_truth else is_known.any(axis=1)
    rows = at_most(max_rows or len(train), np.flatnonzero(is_like), design.rng("training rows"))
    if not len(rows):
        return None
    truth = train.concepts[np.ix_(rows, np.array(columns))]
    part = replace(train, readings=None, rechecked=None).take(rows)
    part = replace(
        part,
        scores=part.scores[:, columns],
        concepts=(truth == 1).view(np.uint8) if data.is_plain_truth else truth,
        schema=data.schema,
        exact_truth=data.exact_truth,
    )
    if not design.disputed.any():
        part = subset(part, np.flatnonzero(~disputed_cells(part).any(axis=1)))
    return (part, design.target.codes_of(part)) if len(part) else None


def _check_labels(train: ConceptData, data: ConceptData) -> None:
    assert train.labels is not None and data.labels is not None
    if "multi_label" in (train.label_kind, data.label_kind):
        is_same_task = bool(data.target_names) and {*data.target_names} <= {*train.target_names}
    elif data.label_kind == "numeric":
        is_same_task = numbers_in(train.labels) is not None
    else:
        is_same_task = bool((_positions(encode(train.labels)[0], data.labels) >= 0).any())
    if not is_same_task:
        found, wanted = (
            quoted(part.target_names or encode(np.asarray(part.labels))[0], most=3)
            for part in (train, data)
        )
        raise InputError(
            f"The training rows have the labels {found}, and the audited ones {wanted}.\n"
            "Give both the same task, in the same spelling."
        )


def _with_columns_of(train: ConceptData, data: ConceptData) -> ConceptData:
    role = "The training data"
    if (train.scale == "probability") != (data.scale == "probability"):
        raise InputError(
            f"The training scores are on the scale {train.scale}, and the audited ones on "
            f"{data.scale}. Give both on one scale."
        )
    if data.concepts is not None and train.concepts is None:
        raise InputError(f"{role} has no true concepts. Give them too, or leave train out.")
    lacking = [name for name in data.given if name not in train.given] + [
        name
        for name, values in data.extra.items()
        if name not in train.extra or train.extra[name].shape[1] != values.shape[1]
    ]
    if lacking:
        raise InputError(f"{role} lacks {quoted(lacking)}. Give it all that the audited rows have.")
    truth = None
    if train.concepts is not None and data.concepts is not None:
        truth = select_columns(train.concepts, train.names, data.names, role)
    return replace(
        train,
        scores=select_columns(train.scores, train.names, data.names, role),
        concepts=truth,
        schema=data.schema,
        scale=data.scale,
        extra={name: train.extra[name] for name in data.extra},
        given={name: train.given[name] for name in data.given},
    )


def _copies(train: ConceptData, data: ConceptData) -> Bools:
    """The training rows that are audited rows, going by their ids or their scores."""
    assert train.labels is not None and data.labels is not None
    is_copy = np.zeros(len(train), dtype=np.bool_)
    if train.ids is not None and data.ids is not None:
        # Two files may each number their rows from 0. Then the labels of equal ids differ.
        twins = _positions(train.ids, data.ids)
        shared = twins >= 0
        if np.array_equal(train.labels[shared], data.labels[twins[shared]]):
            is_copy |= shared
    if train.scores.shape == data.scores.shape and np.array_equal(train.scores, data.scores):
        return ~np.zeros_like(is_copy)
    columns = np.unique(np.linspace(0, len(data.names) - 1, 16).astype(np.intp))
    with np.errstate(over="ignore"):
        rows = np.vstack([part.scores[:, columns].astype(np.float32) for part in (data, train)])
    if len(np.unique(rows[: len(data)])) >= _CONTINUOUS_SHARE * len(data):
        equal = Strata.from_keys(np.ascontiguousarray(rows).view(f"V{4 * len(columns)}")[:, 0]).ids
        # Scores that several audited rows share are an encoder's answer to one common input.
        is_copy |= np.bincount(equal[: len(data)], minlength=len(equal))[equal[len(data) :]] == 1
    return is_copy


def _positions(values: Array, among: Array) -> Array:
    """For each of `values`, the position of an equal one in `among`, or -1."""
    codes = encode(np.concatenate([among.astype(object), values.astype(object)]))[1]
    position = np.full(len(codes), -1)
    position[codes[: len(among)]] = np.arange(len(among))
    return position[codes[len(among) :]]
