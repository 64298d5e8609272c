"""The rows that a fitted model is given, checked, in its column order and on its scale."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from conceptleak.data import arrays
from conceptleak.data.arrays import known_extent
from conceptleak.data.concept_data import ConceptData, match_truth
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.kinds import require_plain
from conceptleak.data.labels import are_classes
from conceptleak.data.scales import Scale
from conceptleak.data.schema import ConceptSchema, default_names
from conceptleak.data.types import Array, Bools, Floats
from conceptleak.mixed.checks import check_encoders
from conceptleak.mixed.conforming import conform, stated_scale
from conceptleak.mixed.derived import with_derived
from conceptleak.mixed.model import HEAD, MixedTree


def refuse_as_scikit_learn_does(scores: Any) -> None:
    """Give scikit-learn's own words for the mistakes that its users know them by."""
    if arrays.column_names(scores) is not None:
        return
    try:
        matrix = scores if issparse(scores) else arrays.to_numpy(scores)
        if matrix.ndim < 3 and matrix.dtype.kind not in "US":
            check_array(matrix, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from error


def refuse_infinite(scores: Floats) -> None:
    if np.isinf(scores).any():
        raise InputError('X holds inf. If that is a saturated logit, fit with scale="logit".')


def with_classes(data: ConceptData, purpose: str) -> ConceptData:
    """Rows whose labels a classifier can learn. Whole numbers that repeat serve as classes."""
    is_guess = any(notice.code == "numeric_labels" for notice in data.notices)
    if is_guess and data.label_kind == "numeric" and data.labels is not None:
        distinct = np.unique(data.labels)
        if are_classes(distinct, len(data)):
            warnings.warn(
                f"The labels look like a measurement, but {purpose} needs classes, and takes their "
                f"{len(distinct):,} values as such. Cut a measurement into a few classes first. If "
                'they do number classes, say so: label_kind="classes" (--label-kind classes).',
                ConceptLeakWarning,
                stacklevel=5,
            )
            return replace(data, label_kind="classes")
    require_plain(data, purpose, truth=False)
    return data


def labels_of(data: Any, role: str) -> Array:
    """The labels of rows that a study was given as its argument `role`."""
    if not isinstance(data, ConceptData) or data.labels is None:
        raise InputError(
            f"{role} must be ConceptData with labels: use conceptleak.read(file), or "
            "conceptleak.ConceptData.from_arrays(scores, labels, concepts=concepts)."
        )
    # Whole numbers may be a model's classes, however they look in these rows.
    if data.label_kind != "numeric" or (data.labels % 1).any():
        require_plain(data, "A mixed tree", truth=False)
    return data.labels


def model_scores(
    given: Any, model: MixedTree, *, allow_infinite: bool = True, for_head: bool = False
) -> Floats:
    """Scores to predict from: the model's columns, on the scale that it was fitted on."""
    if isinstance(given, ConceptData):
        check_encoders(model, given.encoder_digests)
    given = _completed(given, model)
    names = _unnamed_columns(given, model) or model.input_columns
    matrix, stated = wanted_columns(given, names, "X")
    matrix = arrays.select_columns(matrix, names, model.columns, "X")
    if not allow_infinite:
        refuse_infinite(matrix)
    for_head |= HEAD in model.uses and model.head is not None and model.head.function is not None
    if len(model.encoders) == 1:
        return conform(matrix, stated, model.encoders[0], for_head=for_head)
    # At fitting, the scale of two encoders' rows spoke for the first alone.
    first, second = model.encoders
    is_as_fitted = stated == first.scale != second.scale
    return np.hstack(
        [
            conform(model.scores_of(matrix, 0), stated, first),
            conform(model.scores_of(matrix, 1), None if is_as_fitted else stated, second),
        ]
    )


def _unnamed_columns(given: Any, model: MixedTree) -> list[str] | None:
    """The names of an array that is laid out as in `fit`, with the columns that it left out."""
    if model.given_columns is None or arrays.column_names(given):
        return None
    width = len(model.given_columns)
    if isinstance(given, ConceptData):
        fits = given.names == default_names(width)
    else:
        fits = arrays.to_numpy(given).shape[1:] == (width,)
    return list(model.given_columns) if fits else None


def _completed(given: Any, model: MixedTree) -> Any:
    """Rows that have only the encoder's columns, with the model's derived concepts added."""
    is_data = isinstance(given, ConceptData)
    names = given.names if is_data else arrays.column_names(given)
    if not (model.derived and names) or len(model.encoders) > 1 or model.derived[-1].name in names:
        return given
    if is_data:
        return with_derived(model, given, None)
    scores = wanted_columns(given, model.encoder_names, "X")[0]
    return with_derived(model, ConceptData.from_arrays(scores, names=model.encoder_names), given)


def model_truth(
    concepts: Any, given: Any, model: MixedTree, n_rows: int
) -> tuple[Array | None, Bools]:
    """The true concepts of the rows that have any, in the model's order, and which rows those are.

    They are `concepts`, or else those that `given` holds.
    """
    names, rows = list(model.schema.names), np.ones(n_rows, dtype=np.bool_)
    if concepts is None:
        if not isinstance(given, ConceptData) or given.concepts is None:
            return None, rows
        concepts, rows = given.concepts, known_extent(given.concepts)[0]
        if set(names) <= set(given.names):
            concepts = arrays.select_columns(concepts, given.names, names, "concepts")
        elif model.derived:
            return None, rows
        concepts = concepts[rows]
        if not (given.is_plain_truth or np.isin(concepts, (0, 1)).all()):
            message = (
                "Some true concepts are unknown, graded or measured, so the hard tree is not "
                "scored on them. For that, keep the rows where all are 0 or 1 (--unknown drop)."
            )
            warnings.warn(message, ConceptLeakWarning, stacklevel=3)
            return None, rows
    elif not arrays.column_names(concepts):
        concepts = arrays.as_matrix(concepts, "concepts")
        if layout := _unnamed_columns(concepts, model):
            concepts = arrays.select_columns(concepts, layout, names, "concepts")
        if len(concepts) == n_rows:
            rows = known_extent(concepts)[0]
            concepts = concepts[rows]
    if 0 < (n_known := int(rows.sum())) < n_rows:
        message = (
            f"The hard tree on true concepts is scored on the {n_known:,} of {n_rows:,} rows "
            "that have them. The other figures are of all rows."
        )
        warnings.warn(message, ConceptLeakWarning, stacklevel=3)
    return check_one_hot(concepts, model.schema, n_known) if n_known else None, rows


def check_one_hot(concepts: Any, schema: ConceptSchema, n_rows: int) -> Array:
    """True concepts that fit a schema which was learnt from other rows."""
    truth = match_truth(concepts, schema.names, n_rows)
    for concept in schema.categorical:
        wrong = np.flatnonzero(truth[:, list(concept.columns)].sum(axis=1) != 1)
        if len(wrong):
            raise InputError(
                f'concepts, row index {wrong[0]}: "{concept.name}" needs a 1 in exactly one of '
                f"{quoted(concept.levels)}, as it had in every training row."
            )
    return truth


def wanted_columns(given: Any, wanted: list[str], role: str) -> tuple[Floats, Scale | None]:
    """The wanted columns, by name where both sides have names, and any scale that came stated."""
    stated = None
    if isinstance(given, ConceptData):
        matrix, names = given.scores, given.names
        stated = stated_scale(given)
    else:
        refuse_as_scikit_learn_does(given)
        header = arrays.column_names(given)
        if header is not None and set(wanted) < set(header):
            given, header = given[wanted], wanted  # the other columns may hold text
        matrix = arrays.as_matrix(given, role)
        names = header or default_names(matrix.shape[1])

    unnamed = default_names(len(wanted))
    is_named = names != default_names(len(names))
    has_all, wants_names = set(wanted) <= set(names), wanted != unnamed
    if (is_named and wants_names) or (has_all and (is_named or wants_names)):
        matrix = arrays.select_columns(matrix, names, wanted, role)
    elif len(names) != len(wanted):
        raise InputError(
            f"{role} has {len(names)} features, but MixedTreeClassifier is expecting "
            f"{len(wanted)} features as input: {quoted(wanted)}."
        )
    return arrays.check_scores(matrix, wanted, role), stated
