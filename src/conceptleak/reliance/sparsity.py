"""Whether the named directions matter, judged without true concepts.

A dense linear head is as accurate on any rotation of the scores, so its accuracy says nothing of
their names. One that may use only five scores for each class is not, if each score stands for
something of its own. This follows ANEC-5 (Srivastava et al., "VLG-CBM"), with a quicker solver.
"""

from __future__ import annotations

import numpy as np
from scipy.fft import dct

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.labels import class_codes
from conceptleak.data.progress import track
from conceptleak.data.rows import group_codes
from conceptleak.data.scales import to_logits
from conceptleak.data.targets import single_targets
from conceptleak.data.types import Floats, Ints
from conceptleak.findings.head import Sparsity
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.running import affordable_rows
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.influence import Estimate, Variance
from conceptleak.stats.softmax import errors_of, normalise, of_labels
from conceptleak.stats.strata import Strata

CONCEPTS_PER_CLASS = 5
# With fewer scores than this, a sparse head is all but dense.
_FEWEST_SCORES = 2 * CONCEPTS_PER_CLASS
_FEWEST_ROWS_PER_CLASS = 3
# These decide only how good each head is, and how steady the figures.
_FOLDS = 3
_MOST_ROTATIONS = 5
_CELLS_FOR_ROTATIONS = 5e9
_MOST_STEPS = 25
_RIDGE = 0.3
_TOLERANCE_NATS = 0.005
_MOST_FOR_DENSE_ROTATION = 512


def sparse_accuracy(
    data: ConceptData, train: ConceptData | None, rng: np.random.Generator
) -> Sparsity | None:
    """None unless the labels are classes, and there are enough rows and scores.

    The heads learn from `train`, which has the same columns, or else from other folds of `data`.
    """
    if data.labels is None or data.label_kind != "classes" or len(data.names) < _FEWEST_SCORES:
        return None
    data = data.take(affordable_rows(data, np.arange(len(data)), rng))
    assert data.labels is not None
    classes, codes = encode(data.labels)
    groups = Strata.from_keys(group_codes(data))
    values = _logits(data)
    if train is None:
        folds = assign_folds(codes, groups, _FOLDS, rng)
        splits = [(folds != fold, folds == fold) for fold in range(_FOLDS)]
    else:
        assert train.labels is not None
        theirs = class_codes(train.labels, classes, unseen=-1)
        rows = affordable_rows(train, np.flatnonzero(theirs >= 0), rng)
        values = np.vstack([values, _logits(train.take(rows))])
        codes = np.append(codes, theirs[rows])
        splits = [(np.arange(len(codes)) >= len(data), np.arange(len(codes)) < len(data))]
    n_training = min(int(training.sum()) for training, _ in splits)
    if len(classes) < 2 or n_training < max(30, _FEWEST_ROWS_PER_CLASS * len(classes)):
        return None

    values = _standardised(values)
    n_rotations = int(
        np.clip(_CELLS_FOR_ROTATIONS // (values.size * len(classes)), 2, _MOST_ROTATIONS)
    )
    is_right = np.zeros((1 + n_rotations, len(codes)))
    for turn in track(range(1 + n_rotations), "Fitting sparse heads"):
        features = _standardised(_rotated(values, rng)) if turn else values
        for training, held in splits:
            columns, weights, bias = _fit(features[training], codes[training], len(classes))
            logits = np.einsum("nkj,kj->nk", features[held][:, columns], weights) + bias
            is_right[turn, held] = logits.argmax(axis=1) == codes[held]

    named, rotated = is_right[0, : len(data)], is_right[1:, : len(data)]
    gaps = named - rotated.mean(axis=0)
    by_rows = np.bincount(groups.ids, gaps - gaps.mean()) / len(data)
    # The named head is one fit, which varies as those on rotations do.
    by_fits = Variance(rotated.mean(axis=1).var(ddof=1) * (1 + 1 / n_rotations), n_rotations - 1)
    low, high = Estimate(float(gaps.mean()), by_rows, (by_fits,)).interval()
    return Sparsity(
        concepts_per_class=CONCEPTS_PER_CLASS,
        accuracy=float(named.mean()),
        rotated_accuracy=float(rotated.mean()),
        advantage=float(gaps.mean()),
        low=low,
        high=high,
        n_rows=len(data),
        n_training_rows=n_training,
    )


def sparse_weights(data: ConceptData) -> Floats:
    """(classes, columns), of a sparse head on standardised scores that gives the model's decisions,
    or else the labels. Each target of several, and each fifth of a numeric one, has its own."""
    targets = []
    for target in single_targets(data):
        is_decided = target.data.predictions is not None and target.edges is None
        targets.append(Outcomes.of(target.data).decisions if is_decided else target.codes)
    values, dense = _standardised(_logits(data)), []
    for decisions in targets:
        classes, codes = encode(decisions)
        columns, weights, _ = _fit(values, codes, len(classes))
        dense.append(np.zeros((len(classes), values.shape[1])))
        np.add.at(dense[-1], (np.arange(len(classes))[:, None], columns), weights)
    return np.vstack(dense)


def _logits(data: ConceptData) -> Floats:
    is_usable = data.scale != "probability" and np.isfinite(data.scores).all()
    return data.scores if is_usable else to_logits(data.scores, data.scale, data.schema)


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean(axis=0, dtype=np.float64).astype(values.dtype)
    centred /= np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred)), 1e-12)
    return np.asarray(centred, dtype=np.float32)


def _rotated(values: Floats, rng: np.random.Generator) -> Floats:
    """A random rotation. Random signs and a cosine transform, three times over, mix as well as a
    dense one does (Ailon and Chazelle), in a small part of the time."""
    n_columns = values.shape[1]
    if n_columns <= _MOST_FOR_DENSE_ROTATION:
        return np.asarray(values @ np.linalg.qr(rng.normal(size=(n_columns,) * 2))[0].astype("f4"))
    for _ in range(3):
        values = dct(
            values * rng.choice(np.array([-1, 1], np.float32), n_columns),
            norm="ortho",
            overwrite_x=True,
        )
    return values


def _fit(values: Floats, codes: Ints, n_classes: int) -> tuple[Ints, Floats, Floats]:
    """A multinomial regression by orthogonal matching pursuit (Lozano et al., 2011).

    Each round gives every class the score with the steepest gradient, and refits.
    Returns each class's columns and their weights, both (classes, concepts), and its bias.
    """
    n_rows, every = len(codes), np.arange(n_classes)
    by_column = np.ascontiguousarray(values.T)
    counts = np.bincount(codes, minlength=n_classes)
    columns = np.empty((n_classes, 0), dtype=np.intp)
    terms = np.ones((n_classes, 1, n_rows), dtype=np.float32)
    weights = np.log(counts + 0.1)[:, None]
    probabilities = np.repeat((counts / n_rows).astype(np.float32)[:, None], n_rows, axis=1)
    for _ in range(min(CONCEPTS_PER_CLASS, values.shape[1])):
        gradients = np.abs(errors_of(probabilities, codes) @ values)
        gradients[every[:, None], columns] = -1
        columns = np.column_stack([columns, gradients.argmax(axis=1)])
        terms = np.concatenate([terms, by_column[columns[:, -1], None]], axis=1)
        weights, probabilities = _refit(terms, codes, np.pad(weights, ((0, 0), (0, 1))))
    return columns, weights[:, 1:], weights[:, 0]


def _refit(terms: Floats, codes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Newton's method, with each class's block of the Hessian. The first term is a constant."""
    ridge = np.append(1e-3, np.full(terms.shape[1] - 1, _RIDGE))

    def evaluate(trial: Floats) -> tuple[float, Floats]:
        logits = (trial[:, None].astype(np.float32) @ terms)[:, 0]
        right = of_labels(logits, codes).sum(dtype=np.float64)
        loss = normalise(logits).sum(dtype=np.float64) - right + (ridge * trial**2).sum() / 2
        return float(loss), logits

    loss, probabilities = evaluate(weights)
    for _ in range(_MOST_STEPS):
        slopes = (terms @ errors_of(probabilities, codes)[:, :, None])[:, :, 0] - ridge * weights
        weighted = terms * (probabilities * (1 - probabilities))[:, None]
        hessians = weighted @ terms.transpose(0, 2, 1) + np.diag(ridge)
        step = np.linalg.solve(hessians, slopes[:, :, None])[:, :, 0]
        while (trial := evaluate(weights + step))[0] > loss + 1e-3 and np.abs(step).max() > 1e-6:
            step /= 2
        weights, gain, (loss, probabilities) = weights + step, loss - trial[0], trial
        if gain < _TOLERANCE_NATS * len(codes):
            break
    return weights, probabilities
