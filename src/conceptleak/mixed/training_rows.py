"""From the arguments of `fit` to each encoder's checked rows."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from conceptleak.data import arrays
from conceptleak.data.alignment import align_frames
from conceptleak.data.annotated import annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.cutoffs import choose_cutoffs
from conceptleak.data.errors import ConceptLeakWarning, InputError, Notice, quoted
from conceptleak.data.kinds import require_plain
from conceptleak.data.scales import resolve_scale
from conceptleak.data.schema import JOINT_PREFIX
from conceptleak.data.types import Ints
from conceptleak.mixed import inputs
from conceptleak.mixed.conforming import conform, stated_scale
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.settings import TreeSettings


def training_rows(
    scores: Any, labels: Any, concepts: Any, groups: Any, settings: TreeSettings
) -> tuple[list[ConceptData], list[str]]:
    """The rows to fit on, once for each encoder, and the names of all the columns given."""
    is_data = isinstance(scores, ConceptData)
    if labels is None and not (is_data and scores.labels is not None):
        raise InputError("The model requires y to be passed, but the target y is None.")
    names = None if settings.names is None else [str(name) for name in settings.names]
    known: tuple[Notice, ...] = scores.notices if is_data else ()
    if not is_data:
        inputs.refuse_as_scikit_learn_does(scores)
        given = {"scores": scores, "concepts": concepts, "labels": labels, "groups": groups}
        _, concepts, labels, groups = align_frames(given)[0].values()
    all_names = names or (scores.names if is_data else arrays.column_names(scores)) or []
    joint_names = _joint_names(all_names)
    whole = (scores.with_inputs if is_data else partial(ConceptData.from_arrays, scores))(
        labels=_as_labels(labels),
        concepts=_tiled(concepts, all_names, joint_names),
        names=None if is_data and names == scores.names else names,
        groups=groups,
        scale=settings.scale,
    )
    if whole.concepts is None and not is_data and settings.scale == "auto":
        inputs.refuse_infinite(whole.scores)

    if whole.extra:
        message = f"A mixed tree reads the concept scores alone, and not {quoted(whole.extra)}."
        warnings.warn(message, ConceptLeakWarning, stacklevel=3)
    sources = _split_encoders(whole, joint_names) if joint_names else [whole]
    for notice in dict.fromkeys(notice for source in sources for notice in source.notices):
        if notice not in known and notice.code != "numeric_labels":
            warnings.warn(notice.message, ConceptLeakWarning, stacklevel=3)
    return [plain_rows(source, "fit")[0] for source in sources], whole.names


def plain_rows(data: ConceptData, purpose: str) -> tuple[ConceptData, Ints]:
    """The rows and concepts that have truth, with classes for labels, and those rows' indices.

    Anything that a tree cannot be grown on is refused, with the way out.
    """
    # Plain truth stays whole, with any "NAME unknown" concepts that a reader added.
    if data.is_plain_truth:
        return inputs.with_classes(data, purpose), np.arange(len(data))
    part = annotated(data)
    left_out = [name for name in data.names if name not in part.data.names]
    require_plain(part.data, purpose, labels=False)
    if left_out or len(part.data) < len(data):
        rows = f"{len(data) - len(part.data):,} of {len(data):,} rows"
        what = [rows] * (len(part.data) < len(data)) + [quoted(left_out)] * bool(left_out)
        message = f"{purpose} leaves out what has no true concepts: {', and '.join(what)}."
        warnings.warn(message, ConceptLeakWarning, stacklevel=4)
    return inputs.with_classes(part.data, purpose), part.rows


def _joint_names(names: list[str]) -> list[str]:
    """The columns of a second encoder."""
    prefixed = {JOINT_PREFIX + name for name in names}
    return [name for name in names if name in prefixed]


def _tiled(concepts: Any, names: list[str], joint_names: list[str]) -> Any:
    """Truth for one encoder's columns, repeated under the other's."""
    if concepts is None or not joint_names:
        return concepts
    matrix, header = arrays.as_matrix(concepts, "concepts"), arrays.column_names(concepts)
    first_names = [name for name in names if name not in joint_names]
    if header is None or set(header).isdisjoint(names):
        if matrix.shape[1] != len(first_names):
            return matrix
        header = first_names
    wanted = [name.removeprefix(JOINT_PREFIX) if name in joint_names else name for name in names]
    return arrays.select_columns(matrix, header, wanted, "concepts")


def _as_labels(labels: Any) -> Any:
    """scikit-learn's users expect its own warning of a column vector."""
    if isinstance(labels, list | tuple) and not any(isinstance(label, list) for label in labels):
        return labels
    values = None if labels is None else arrays.to_numpy(labels)
    is_column = values is not None and values.shape[1:] == (1,)
    return column_or_1d(values, warn=True) if is_column else labels


def _split_encoders(whole: ConceptData, joint_names: list[str]) -> list[ConceptData]:
    """Two encoders may differ in scale, and in where their scores are cut."""
    first_concepts = [
        c for c in whole.schema.concepts if whole.names[c.columns[0]] not in joint_names
    ]
    schema, columns = whole.schema.select(first_concepts)
    truth = None if whole.concepts is None else whole.concepts[:, columns]
    sources = []
    for index, prefix in enumerate(("", JOINT_PREFIX)):
        wanted = [prefix + name for name in schema.names]
        scores = arrays.select_columns(whole.scores, whole.names, wanted, "scores")
        stated = stated_scale(whole) if index == 0 or whole.scale == "raw" else None
        scale = stated or resolve_scale("auto", scores)
        given = None
        if whole.cutoff_rule == "stated" and whole.schema.cutoffs:
            given = [whole.schema.cutoffs[whole.names.index(name)] for name in wanted]
        cutoffs = choose_cutoffs(scores, scale, schema, truth, given)
        others = tuple(notice for notice in whole.notices if notice.code != "cutoff_moved")
        sources.append(
            replace(
                whole,
                scores=scores,
                concepts=truth,
                readings=None if whole.readings is None else whole.readings[..., columns],
                rechecked=None if whole.rechecked is None else whole.rechecked[:, columns],
                schema=replace(schema, cutoffs=cutoffs.values),
                scale=scale,
                cutoff_rule=cutoffs.rule,
                notices=(*others, *cutoffs.notices),
                encoder_digests=whole.encoder_digests[index:],
            )
        )
    return sources


def calibration_rows(given: Any, training: ConceptData) -> ConceptData | None:
    """Separate rows to calibrate on, in the training rows' column order and scale."""
    if given is None:
        return None
    concepts = None
    if isinstance(given, ConceptData):
        scores = given = given if given.is_plain_truth else annotated(given).data
        require_plain(given, "calibration_data", labels=False)
        if given.concepts is not None:
            concepts = arrays.select_columns(
                given.concepts, given.names, training.names, "calibration_data"
            )
    elif isinstance(given, tuple | list) and len(given) == 2:
        scores, concepts = align_frames({"scores": given[0], "concepts": given[1]})[0].values()
    if concepts is None:
        raise InputError("calibration_data needs scores and true concepts: (scores, concepts).")
    matrix, stated = inputs.wanted_columns(scores, training.names, "calibration_data")
    stand_in = Encoder(
        training.schema, training.scale, np.empty(0), None, 0.5, cutoff_rule=training.cutoff_rule
    )
    truth = inputs.check_one_hot(concepts, training.schema, len(matrix))
    return replace(training, scores=conform(matrix, stated, stand_in), concepts=truth, labels=None)
