"""The random-concept control: would as many meaningless concepts predict the label as well?"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.features import read_features
from conceptleak.data.labels import encode_classes
from conceptleak.data.progress import track
from conceptleak.data.rows import group_codes
from conceptleak.data.scales import to_logits
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.control import AgainstRandom
from conceptleak.mixed.training_rows import plain_rows
from conceptleak.report.results import ControlResult
from conceptleak.stats.folds import assign_folds, sides
from conceptleak.stats.strata import Strata

_N_FOLDS = 5
_FEWEST_DRAWS = 19
# Mixed into every prediction, so that one confident mistake cannot cost without limit.
_PRIOR_SHARE = 0.01


def random_concept_control(
    data: ConceptData,
    features: Any,
    *,
    head: Any = None,
    n_draws: int = _FEWEST_DRAWS,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> ControlResult:
    """Compare a model's concepts with as many random hyperplanes through its inputs.

    Accurate predictions from concepts show that the concepts matter only if meaningless ones do
    worse. Each random concept has as many levels as a real one, and the same frequencies.

    Args:
        data: Scores, labels and, if known, true concepts, for rows that the encoder has not seen.
        features: What the encoder reads, or an embedding of it, for the same rows. A table's
            columns are standardised; images and other arrays of 3 or more axes are flattened. A
            blank counts as its column's mean.
        head: Any scikit-learn classifier with `predict_proba`. By default logistic regression,
            which sees no interactions between concepts. It is cross-validated, groups kept whole.
        n_draws: How many sets of random concepts; at least 19, for a p-value of 0.05.

    Examples:
        >>> import numpy as np
        >>> import conceptleak as cl
        >>> inputs = np.random.default_rng(0).normal(size=(200, 20))
        >>> data = cl.ConceptData.from_arrays(inputs[:, :2], inputs[:, 0] > 0)
        >>> cl.random_concept_control(data, inputs).soft.beats_random
        True
    """
    if not isinstance(data, ConceptData) or data.labels is None:
        raise InputError(
            "The control needs scores with labels. Pass conceptleak.read(file) or "
            "ConceptData.from_arrays(scores, labels, concepts=concepts)."
        )
    if n_draws < _FEWEST_DRAWS:
        raise InputError(f"{n_draws} draws cannot give p ≤ {LEVEL}. Use {_FEWEST_DRAWS} or more.")
    if head is None:
        head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200))
    if not hasattr(head, "predict_proba"):
        raise InputError(f"The head {head!r} has no predict_proba. Pass a classifier that has.")
    points = _points(features, data)
    data, rows = plain_rows(data, "random_concept_control")
    assert data.labels is not None
    points = points[rows]
    codes = encode_classes(data.labels)[1]
    folds = _folds(codes, data, random_state)

    real = (data.concepts, to_logits(data.scores, data.scale, data.schema))
    draws = (
        draw_concepts(points, data.schema, data.concepts, np.random.default_rng(seed))
        for seed in np.random.SeedSequence(random_state).spawn(n_draws)
    )
    scored = Parallel(n_jobs, return_as="generator")(
        delayed(_score_both)(head, *pair, codes, folds) for part in ([real], draws) for pair in part
    )
    hard, soft = zip(*track(scored, "Random concepts", n_draws + 1), strict=True)
    return ControlResult(
        n_rows=len(data), hard=None if data.concepts is None else _rank(hard), soft=_rank(soft)
    )


def draw_concepts(
    points: Floats, schema: ConceptSchema, truth: Array | None, random: np.random.Generator
) -> tuple[Array | None, Floats]:
    """Random concepts as frequent as those in `truth`, and the projections that define them.

    A concept of L levels takes L − 1 hyperplanes, each cutting one level from the rows left.
    """
    n_planes = sum(len(concept.levels) - 1 for concept in schema.concepts)
    projections = points @ random.normal(size=(points.shape[1], n_planes)).astype(points.dtype)
    if truth is None:
        return None, projections
    concepts = np.zeros_like(truth)
    planes = iter(projections.T)
    for concept in schema.concepts:
        left = np.arange(len(points))
        for column in concept.columns[: len(concept.levels) - 1]:
            projection = next(planes)[left]
            count = np.count_nonzero(truth[:, column])
            # By a threshold, so that equal rows get equal concepts whatever their order.
            chosen = projection >= np.sort(projection)[-count:][0] if count and len(left) else False
            concepts[left, column] = chosen
            left = left[concepts[left, column] == 0]
        if not concept.is_binary:
            concepts[left, concept.columns[-1]] = 1
    return concepts, projections


def _points(features: Any, data: ConceptData) -> Floats:
    is_table = np.ndim(features) <= 2
    if not is_table:
        features = arrays.to_numpy(features).reshape(len(features), -1)
    matrix = read_features(features, data)[0]
    with np.errstate(invalid="ignore"):  # A column may be wholly blank.
        points: Floats = np.nan_to_num(StandardScaler(with_std=is_table).fit_transform(matrix))
    return points


def _folds(codes: Ints, data: ConceptData, seed: int) -> list[tuple[Ints, Ints]]:
    units = group_codes(data)
    class_sizes = np.bincount(np.unique(np.column_stack([codes, units]), axis=0)[:, 0])
    if np.count_nonzero(class_sizes >= _N_FOLDS) < 2:
        raise InputError(
            f"The control needs two classes with {_N_FOLDS} or more "
            f"{'rows' if data.groups is None else 'groups'} each. Pass more rows."
        )
    folds = assign_folds(codes, Strata.from_keys(units), _N_FOLDS, np.random.default_rng(seed))
    return [sides(folds, fold) for fold in range(_N_FOLDS)]


def _score_both(
    head: Any, hard: Array | None, soft: Floats, codes: Ints, folds: list[tuple[Ints, Ints]]
) -> list[tuple[float, float] | None]:
    return [None if table is None else _score(head, table, codes, folds) for table in (hard, soft)]


def _score(
    head: Any, table: Array, codes: Ints, folds: list[tuple[Ints, Ints]]
) -> tuple[float, float]:
    """Held-out accuracy and bits."""
    prior = np.bincount(codes) / len(codes)
    predicted = np.zeros((len(codes), len(prior)))
    for training, held_out in folds:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = clone(head).fit(table[training], codes[training])
        predicted[np.ix_(held_out, fitted.classes_)] = fitted.predict_proba(table[held_out])
    ratios = predicted[np.arange(len(codes)), codes] / prior[codes]
    bits = np.log2((1 - _PRIOR_SHARE) * ratios + _PRIOR_SHARE).mean()
    return float(np.mean(predicted.argmax(axis=1) == codes)), float(bits)


def _rank(scores: tuple[tuple[float, float], ...]) -> AgainstRandom:
    """The first of `scores` is the user's."""
    accuracy, bits = zip(*scores, strict=True)
    p_value = float(np.mean(np.array(bits) >= bits[0]))
    return AgainstRandom(
        accuracy=accuracy[0],
        bits=bits[0],
        random_accuracy=accuracy[1:],
        random_bits=bits[1:],
        p_value=p_value,
    )
