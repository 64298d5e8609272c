"""Leakage scores from the literature, which reviewers ask for. None has a test or a bound.

Every function takes (rows, columns) scores and true concepts as arrays, frames or tensors, and
reads the scores on the scale that they come on. Only the logits of a categorical concept, named
`concept::level` in a frame, become probabilities: one such logit means nothing without the others.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.integrate import trapezoid
from scipy.special import entr

from conceptleak.data.annotated import annotated
from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.kinds import require_plain
from conceptleak.data.labels import encode_classes
from conceptleak.data.progress import track
from conceptleak.data.scales import to_probabilities
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.leakage.neighbours import continuous_information, mixed_information
from conceptleak.leakage.sample import without_infinities
from conceptleak.stats.metrics import auc, mid_ranks

_FEWEST_ROWS = 10
_NICHE_THRESHOLDS = np.arange(20) * 0.05


def purity_matrix(scores: Any, concepts: Any) -> Floats:
    """Entry (i, j) is the AUC of score i for true concept j, or NaN if that concept is constant.

    From Mahinpei et al., "Promises and Pitfalls of Black-Box Concept Learning Models". With
    independent concepts, a pure encoder has 0.5 off the diagonal.

    >>> import conceptleak as cl
    >>> data = cl.datasets.make_world("null-5", 300).data
    >>> cl.leakage.purity_matrix(data.scores, data.concepts).shape
    (5, 5)
    """
    data = _checked(scores, concepts)
    truth = _truth(data).astype(np.float64)
    positives = truth.sum(axis=0)
    pairs = positives * (len(truth) - positives)
    rank_sums = np.stack([mid_ranks(column) @ truth for column in data.scores.T])
    return np.asarray((rank_sums - positives**2 / 2) / np.where(pairs > 0, pairs, np.nan))


def concepts_task_leakage(
    scores: Any, labels: Any, *, concepts: Any, random_state: int | None = 0
) -> float:
    """CTL: the mean of max(0, I(score; label) − I(concept; label)) / H(label) over the columns.

    From Parisini et al., "Leakage and Interpretability in Concept-Based Models". It looks at one
    score at a time, and so misses a leak that acts through an interaction.

    >>> import conceptleak as cl
    >>> data = cl.datasets.make_world("null-5", 300).data
    >>> cl.leakage.concepts_task_leakage(data.scores, data.labels, concepts=data.concepts) < 0.05
    True
    """
    data = _checked(scores, concepts, labels)
    codes = None if data.labels is None else encode_classes(data.labels)[1]
    if codes is None or not codes.any():
        raise InputError("CTL needs labels with at least two classes.")
    rng, is_counted = np.random.default_rng(random_state), _are_whole(data.scores)
    excesses = [
        (
            _discrete_information(encode(score)[1], codes)
            if is_counted or not np.ptp(score)
            else mixed_information(_jittered(score, rng), codes)
        )
        - _discrete_information(state, codes)
        for score, state in zip(_finite(data.scores).T, _truth(data).T, strict=True)
    ]
    return float(np.maximum(excesses, 0.0).mean() / _entropy(codes))


def interconcept_leakage(scores: Any, concepts: Any, *, random_state: int | None = 0) -> float:
    """ICL: how much more two scores tell about each other than their concepts do, on average.

    From Parisini et al., as CTL is: the mean over pairs of max(0, N(scores) − N(concepts)), where
    N(a, b) = I(a; b) ÷ √(I(a; a)·I(b; b)). Whole-number scores are counted. For others I(a; a) is
    measured too, and grows with the rows, so values do not compare across sample sizes.

    >>> import conceptleak as cl
    >>> data = cl.datasets.make_world("null-5", 300).data
    >>> cl.leakage.interconcept_leakage(data.scores, data.concepts) < 0.05
    True
    """
    data = _checked(scores, concepts)
    values, rng = _finite(data.scores).T, np.random.default_rng(random_state)
    if len(values) < 2:
        raise InputError("ICL compares pairs of scores. Pass at least two columns.")

    def by_neighbours(first: Floats, second: Floats) -> float:
        return continuous_information(_jittered(first, rng), _jittered(second, rng))

    if _are_whole(values):
        soft = _normalised_pairs([encode(score)[1] for score in values], _discrete_information)
    else:
        soft = _normalised_pairs(list(values), by_neighbours)
    hard = _normalised_pairs(list(_truth(data).T), _discrete_information)
    return float(np.maximum(soft - hard, 0.0).mean())


def _normalised_pairs(columns: list[Array], information: Callable[[Any, Any], float]) -> Floats:
    """I(a; b) ÷ √(I(a; a)·I(b; b)) for each pair of columns, and 0 beside a constant one."""
    roots = [np.sqrt(information(column, column)) if np.ptp(column) else 0.0 for column in columns]
    pairs = track(list(combinations(range(len(columns)), 2)), "Interconcept leakage")
    return np.array(
        [
            information(columns[i], columns[j]) / scale if (scale := roots[i] * roots[j]) else 0.0
            for i, j in pairs
        ]
    )


def oracle_impurity_score(scores: Any, concepts: Any, *, random_state: int | None = 0) -> float:
    """OIS: how far the scores' power to predict each concept is from the true concepts' own.

    From Espinosa Zarlenga et al., "Towards Robust Metrics for Concept Representation Evaluation".
    One 32-unit network reads each score and predicts every concept. Labels play no part.

    This follows the formula, and the variant for 2-D scores in the authors' `cem`. Their own
    versions disagree with each other, so values do not compare with published tables.

    >>> import conceptleak as cl
    >>> data = cl.datasets.make_world("null-5", 300).data
    >>> cl.leakage.oracle_impurity_score(data.scores, data.concepts) < 0.3
    True
    """
    values, truth, training, test = _split(scores, concepts, random_state)
    k = values.shape[1]
    gaps = np.zeros((k, k))
    for i in track(range(k), "Oracle impurity"):
        score = values[:, [i]]
        predicted = _fit_network(score[training], truth[training], (32,), random_state)(score[test])
        state, centred = truth[:, i], truth[training] - truth[training].mean(axis=0)
        # All that a network can learn from a zero or one is the sign of its covariance with each.
        directions = np.sign(np.round(state[training] @ centred, 6))
        for j in range(k):
            oracle = auc(directions[j] * state[test], truth[test, j])
            if oracle is not None:
                gaps[i, j] = (auc(predicted[:, j], truth[test, j]) or 0.0) - oracle
    return float(2 * np.linalg.norm(gaps) / k)


def niche_impurity_score(scores: Any, concepts: Any, *, random_state: int | None = 0) -> float:
    """NIS: how well each concept is predicted once the scores that correlate with it are zeroed.

    From Espinosa Zarlenga et al., as OIS is. Chance gives 0.475. Labels play no part.

    The authors' own versions disagree with each other, so values do not compare with published
    tables. NIS can rank a leaky model below a pure one.

    >>> import conceptleak as cl
    >>> data = cl.datasets.make_world("null-5", 300).data
    >>> 0.3 < cl.leakage.niche_impurity_score(data.scores, data.concepts) < 0.7
    True
    """
    values, truth, training, test = _split(scores, concepts, random_state)
    predict = _fit_network(values[training], truth[training], (20, 20), random_state)
    spreads = np.maximum(truth[training].std(axis=0), 1e-12)
    centred = truth[training] - truth[training].mean(axis=0)
    correlations = np.abs(values[training].T @ centred) / len(training) / spreads
    curves = []
    for j in track(range(values.shape[1]), "Niche impurity"):
        masks = correlations[:, j] <= _NICHE_THRESHOLDS[:, None]
        distinct, which = np.unique(masks, axis=0, return_inverse=True)
        areas = [auc(predict(values[test] * mask)[:, j], truth[test, j]) for mask in distinct]
        curves.append(np.array([0.5 if area is None else area for area in areas])[which.ravel()])
    return float(trapezoid(np.mean(curves, axis=0), _NICHE_THRESHOLDS))


def _checked(scores: Any, concepts: Any, labels: Any = None) -> ConceptData:
    whole = ConceptData.from_arrays(scores, labels, concepts=concepts, label_kind="classes")
    data = annotated(whole).data
    require_plain(data, "This score")
    if len(data) < _FEWEST_ROWS:
        raise InputError(f"There are {len(data)} rows. This score needs at least {_FEWEST_ROWS}.")
    return replace(data, scores=standalone_scores(data))


def standalone_scores(data: ConceptData) -> Floats:
    """The scores, such that each column can be read by itself."""
    if data.scale == "probability" or not data.schema.categorical:
        return data.scores
    columns = [column for concept in data.schema.categorical for column in concept.columns]
    scores = data.scores.astype(np.float64)
    scores[:, columns] = to_probabilities(scores, data.scale, data.schema)[:, columns]
    return scores


def _truth(data: ConceptData) -> Array:
    if data.concepts is None:
        raise InputError("This score compares the scores with the true concepts. Pass those too.")
    return data.concepts


def _finite(scores: Floats) -> Floats:
    """Float64 scores that are safe to square."""
    return np.clip(without_infinities(scores).astype(np.float64), -1e100, 1e100)


def _entropy(codes: Ints) -> float:
    return float(entr(np.unique(codes, return_counts=True)[1] / len(codes)).sum())


def _discrete_information(first: Ints, second: Ints) -> float:
    joint = first.astype(np.int64) * (int(second.max()) + 1) + second
    return _entropy(first) + _entropy(second) - _entropy(joint)


def _are_whole(scores: Floats) -> bool:
    return bool((scores == np.rint(scores)).all() and np.abs(scores).max() < 2**24)


def _jittered(values: Floats, rng: np.random.Generator) -> Floats:
    """Neighbours need distinct values. This much noise is what the scores' authors add."""
    return np.asarray(values + 1e-10 * np.abs(values).mean() * rng.normal(size=len(values)))


def _split(scores: Any, concepts: Any, seed: int | None) -> tuple[Floats, Floats, Ints, Ints]:
    """Standardised scores, true concepts, and an 80/20 split of the rows."""
    data = _checked(scores, concepts)
    values = _finite(data.scores)
    values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-300)
    test, training = np.split(np.random.default_rng(seed).permutation(len(data)), [len(data) // 5])
    return values, _truth(data).astype(np.float64), training, test


def _fit_network(inputs: Floats, truth: Floats, hidden: tuple[int, ...], seed: int | None) -> Any:
    """A function from inputs to a probability for each concept."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    batch_size = min(256, len(inputs))
    epochs = -(-500 * batch_size // len(inputs))
    network = MLPClassifier(
        hidden, learning_rate_init=0.01, batch_size=batch_size, max_iter=epochs, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # A second copy of one column makes even a single concept a multi-label task.
        network.fit(inputs.astype(np.float32), np.hstack([truth, truth[:, :1]]).astype(np.int8))
    return lambda rows: network.predict_proba(rows.astype(np.float32))
