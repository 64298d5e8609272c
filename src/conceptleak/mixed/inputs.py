"""From the classifier's arguments to checked arrays, in the model's column order and scale."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData, match_truth
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.scales import Scale, to_logits, to_probabilities
from conceptleak.data.schema import JOINT_PREFIX, ConceptSchema, default_names
from conceptleak.data.types import Array, Floats
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.model import MixedTree
from conceptleak.mixed.settings import TreeSettings

# Logits are taken for probabilities only if so many would fall within [0, 1] this seldom.
_IMPLAUSIBLE = 1e-9
_MOST_LOGITS_WITHIN_UNIT = 0.7


def training_data(
    scores: Any, labels: Any, concepts: Any, groups: Any, settings: TreeSettings
) -> tuple[ConceptData, Floats | None]:
    """The rows to fit on, and a joint encoder's scores if the columns include them."""
    names, scale = settings.names, settings.scale
    if isinstance(scores, ConceptData):
        given = scores
        scores, names = given.scores, given.names if names is None else names
        labels = given.labels if labels is None else labels
        concepts = given.concepts if concepts is None else concepts
        groups = given.groups if groups is None else groups
        scale = given.scale if scale == "auto" else scale
    if labels is None:
        raise InputError("The model requires y to be passed, but the target y is None.")
    _refuse_as_scikit_learn_does(scores)

    joint_scores = None
    all_names = list(arrays.column_names(scores) or [] if names is None else map(str, names))
    if first_names := _without_joint(all_names):
        both = ConceptData.from_arrays(scores, names=all_names).scores
        joint_names = [JOINT_PREFIX + name for name in first_names]
        joint_scores = arrays.select_columns(both, all_names, joint_names, "scores")
        scores, names = arrays.select_columns(both, all_names, first_names, "scores"), first_names
        if concepts is not None and arrays.column_names(concepts) is None:
            concepts = arrays.as_matrix(concepts, "concepts")
            if concepts.shape[1] == len(all_names):
                concepts = arrays.select_columns(concepts, all_names, first_names, "concepts")

    data = ConceptData.from_arrays(
        scores, _labels(labels), concepts=concepts, names=names, groups=groups, scale=scale
    )
    if concepts is None and scale == "auto":
        _refuse_infinite(data.scores)
    return data, joint_scores


def _without_joint(names: Sequence[str]) -> list[str] | None:
    """The first encoder's columns, if a second encoder's are among the names."""
    joint = {JOINT_PREFIX + name for name in names} & set(names)
    return [name for name in names if name not in joint] if joint else None


def _refuse_as_scikit_learn_does(scores: Any) -> None:
    """Give scikit-learn's own words for the mistakes that its users know them by."""
    if arrays.column_names(scores) is not None:
        return
    try:
        matrix = scores if issparse(scores) else arrays.to_numpy(scores)
        if matrix.ndim < 3 and matrix.dtype.kind not in "US":
            check_array(matrix, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from error


def _refuse_infinite(scores: Floats) -> None:
    if np.isinf(scores).any():
        raise InputError('X holds inf. If that is a saturated logit, fit with scale="logit".')


def _labels(labels: Any) -> Any:
    if isinstance(labels, list | tuple) and not any(
        isinstance(label, float | list) for label in labels
    ):
        return labels
    values = arrays.to_numpy(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = column_or_1d(values, warn=True)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError("The labels include infinity, which is no class. Drop those rows.")
    return values


def calibration_rows(given: Any, training: ConceptData) -> ConceptData | None:
    """Separate rows to calibrate on, in the training rows' column order and scale."""
    if given is None:
        return None
    if isinstance(given, ConceptData):
        scores, concepts = given, given.concepts
        if concepts is not None:
            concepts = arrays.select_columns(
                concepts, given.names, training.names, "calibration_data"
            )
    elif isinstance(given, tuple | list) and len(given) == 2:
        scores, concepts = given
    else:
        concepts = None
    if concepts is None:
        raise InputError("calibration_data needs scores and true concepts: (scores, concepts).")
    matrix, stated = _columns(scores, training.names, "calibration_data")
    stand_in = Encoder(training.schema, training.scale, np.empty(0), None, unit_share=0.5)
    truth = check_one_hot(concepts, training.schema, len(matrix))
    return replace(training, scores=_conform(matrix, stated, stand_in), concepts=truth, labels=None)


def labels_of(data: Any, role: str) -> Array:
    """The labels of rows that a study was given as its argument `role`."""
    if not isinstance(data, ConceptData) or data.labels is None:
        raise InputError(
            f"{role} must be ConceptData with labels: use conceptleak.read(file), or "
            "conceptleak.ConceptData.from_arrays(scores, labels, concepts=concepts)."
        )
    return data.labels


def model_scores(given: Any, model: MixedTree, *, allow_infinite: bool = True) -> Floats:
    """Scores to predict from: the model's columns, on the scale that it was fitted on."""
    matrix, stated = _columns(given, model.input_columns, "X")
    matrix = arrays.select_columns(matrix, model.input_columns, model.columns, "X")
    if not allow_infinite:
        _refuse_infinite(matrix)
    if len(model.encoders) == 1:
        return _conform(matrix, stated, model.encoders[0])
    # One stated scale cannot speak for two encoders that were fitted on different ones.
    stated = stated if model.encoders[0].scale == model.encoders[1].scale else None
    return np.hstack(
        [
            _conform(model.scores_of(matrix, index), stated, encoder)
            for index, encoder in enumerate(model.encoders)
        ]
    )


def model_truth(concepts: Any, given: Any, model: MixedTree, n_rows: int) -> Array | None:
    """The true concepts in the model's column order: `concepts`, or those that `given` holds."""
    names = list(model.schema.names)
    if concepts is None and isinstance(given, ConceptData) and given.concepts is not None:
        concepts = given.concepts
        if set(names) <= set(given.names):
            concepts = arrays.select_columns(concepts, given.names, names, "concepts")
    return None if concepts is None else check_one_hot(concepts, model.schema, n_rows)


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


def _columns(given: Any, wanted: list[str], role: str) -> tuple[Floats, Scale | None]:
    """The wanted columns, by name where both sides have names, and any scale that came stated."""
    stated = None
    if isinstance(given, ConceptData):
        matrix, names = given.scores, given.names
        stated = given.scale if given.is_scale_stated or given.scale == "raw" else None
    else:
        _refuse_as_scikit_learn_does(given)
        header = arrays.column_names(given)
        if header is not None and set(wanted) < set(header):
            given, header = given[wanted], wanted  # the other columns may hold text
        matrix = arrays.as_matrix(given, role)
        names = header or default_names(matrix.shape[1])

    unnamed = default_names(len(wanted))
    if names != default_names(len(names)) and (wanted != unnamed or set(wanted) <= set(names)):
        matrix = arrays.select_columns(matrix, names, wanted, role)
    elif len(names) != len(wanted):
        raise InputError(
            f"{role} has {len(names)} features, but MixedTreeClassifier is expecting "
            f"{len(wanted)} features as input: {quoted(wanted)}."
        )
    return arrays.check_scores(matrix, wanted, role), stated


def _conform(scores: Floats, stated: Scale | None, encoder: Encoder) -> Floats:
    """Convert between logits and probabilities, aloud. Raw scores convert to nothing."""
    scale = stated or _apparent_scale(scores, encoder)
    if scale == encoder.scale:
        return scores
    finding = (
        f"The model was fitted on {encoder.scale} scores, "
        f"but these {'are' if stated else 'look like'} {scale} scores"
    )
    if "raw" in (scale, encoder.scale):
        raise InputError(f"{finding}.\nPass scores of the same kind, or fit the model again.")
    warnings.warn(f"{finding}, and were converted.", ConceptLeakWarning, stacklevel=5)
    convert = to_logits if encoder.scale == "logit" else to_probabilities
    return convert(scores, scale, encoder.schema)


def _apparent_scale(scores: Floats, encoder: Encoder) -> Scale:
    """The model's own scale, unless the values rule it out."""

    def within_unit(values: Floats) -> bool:
        return bool(values.min() >= -1e-6 and values.max() <= 1 + 1e-6)

    looks_like_probabilities = within_unit(scores[:100]) and within_unit(scores)
    if encoder.scale == "probability":
        if not looks_like_probabilities:
            _refuse_unless_logits(scores)
        return "probability" if looks_like_probabilities else "logit"
    by_chance = max(encoder.unit_share, 0.05) ** scores.size
    return "probability" if looks_like_probabilities and by_chance < _IMPLAUSIBLE else encoder.scale


def _refuse_unless_logits(scores: Floats) -> None:
    """Percentages, and probabilities with a stray value, also leave [0, 1]."""
    n_within = np.count_nonzero((scores >= 0) & (scores <= 1))
    if scores.min() < -1e-6 and n_within <= _MOST_LOGITS_WITHIN_UNIT * scores.size:
        return
    raise InputError(
        f"The model was fitted on probabilities, but these scores run from {scores.min():.4g} to "
        f"{scores.max():.4g}, and do not look like logits either.\nDivide percentages by 100, and "
        "correct stray values. If they are logits, say so: --scale logit, or in Python "
        'ConceptData.from_arrays(X, scale="logit").'
    )
