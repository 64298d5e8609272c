"""Predictors that learnt from no audited label: one fitted on training rows, and the user's head.

The audited rows decide how much of each is used, so one that misleads gets no weight.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.labels import class_codes
from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.baseline import fit_baseline
from conceptleak.leakage.features import build_features, fit_regressors
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.probe import Probes, network_logits, suits_network
from conceptleak.leakage.sample import Sample
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.residuals import standardise
from conceptleak.stats.softmax import logits_of
from conceptleak.stats.strata import Strata

# The mean of a few networks is a much better probe than one. These decide only power.
_NETWORKS = 3
_MOST_TO_WHITEN = 128
_WHITENING_RIDGE = 0.01
_SURE = 1e-6


@dataclass(frozen=True, eq=False)
class Prefitted:
    """Logits for the audited rows, each (classes, rows).

    Attributes:
        probes: what the scores add, by each of its models.
        baseline: its q(label | concepts), if it has one. The audit's reference may use it too, so
            that knowing the concepts better does not count as a leak.
    """

    probes: list[Floats]
    baseline: Floats | None = None

    def take(self, rows: Ints) -> Prefitted:
        baseline = None if self.baseline is None else self.baseline.take(rows, axis=1)
        return Prefitted([probe.take(rows, axis=1) for probe in self.probes], baseline)


def as_probes(prefitted: Sequence[Prefitted], offset: Floats) -> Probes:
    """What they would add to `offset`."""
    return Probes(
        [probe for each in prefitted for probe in each.probes],
        [each.baseline - offset for each in prefitted if each.baseline is not None],
    )


def pool_rows(
    data: ConceptData, codes: Ints, train: ConceptData, train_codes: Ints, rng: np.random.Generator
) -> Sample | None:
    """The audited rows and then the training rows, as one sample.

    `train` has the columns, scale, extra carriers and `given` of `data`, and its codes name the
    same classes. Its rows of other classes are left out; if that is all, the result is None.
    """
    kept = np.flatnonzero(np.isin(train_codes, codes))
    if not len(kept):
        return None
    both = (data, train.take(kept))
    groups = [
        np.arange(len(part)) if part.groups is None else encode(part.groups)[1] for part in both
    ]
    truth = np.vstack([part.concepts for part in both if part.concepts is not None])
    pooled = replace(
        data,
        scores=np.vstack([part.scores for part in both]),
        concepts=truth,
        groups=np.append(groups[0], groups[1] + len(data)),
        extra={name: np.vstack([part.extra[name] for part in both]) for name in data.extra},
        given={name: np.concatenate([part.given[name] for part in both]) for name in data.given},
    )
    return Sample.of(pooled, truth, np.append(codes, train_codes[kept]), rng)


def prefit(
    pooled: Sample, n_audited: int, rng: np.random.Generator, n_jobs: int | None
) -> Prefitted:
    """Fit the audit's own models on the rows of `pooled` that follow the audited ones."""
    audited, training = np.split(np.arange(len(pooled)), [n_audited])
    features = build_features(pooled, fit_regressors(pooled, rng))
    baseline = fit_baseline(pooled, features.regressors, training)
    offset, terms = logits_of(baseline.probabilities), baseline.terms
    linear = LinearProbe(pooled, features, terms, offset, training).logits(audited)
    if not suits_network(pooled, features, len(training)):
        return Prefitted([linear], offset[:, audited])
    # On so many rows, it pays to add the whitened scores to their residuals.
    scores = np.vstack([features.residuals, _whitened(pooled.values)])
    inputs = [scores[:0], *[scores] * _NETWORKS]
    tasks = [
        partial(network_logits, pooled, features, offset, each, training, audited, seed)
        for each, seed in zip(inputs, rng.spawn(len(inputs)), strict=True)
    ]
    control, *curved = (each[0] for each in run_tasks(tasks, "Learning from training rows", n_jobs))
    return Prefitted([linear, np.mean(curved, axis=0)], offset[:, audited] + control)


def _whitened(values: Floats) -> Floats:
    """ZCA whitening, which lifts the faint directions of correlated (columns, rows) values."""
    if len(values) > _MOST_TO_WHITEN:
        return values[:0]
    values = standardise(values - values.mean(axis=1, keepdims=True))
    variances, directions = np.linalg.eigh((values @ values.T).astype(np.float64) / values.shape[1])
    scaled = directions / np.sqrt(np.maximum(variances, 0.0) + _WHITENING_RIDGE)
    return np.asarray((scaled @ directions.T).astype(np.float32) @ values)


def head_as_probe(data: ConceptData, sample: Sample) -> Prefitted | None:
    """The predictions of `data`, whose rows are those of `sample`, as logits.

    They must come from a head that reads nothing but the scores and extra carriers. Each stratum's
    mean is taken out, so that they cannot gain by what the head knows of the concepts.
    """
    if data.predictions is None or data.labels is None:
        return None
    outputs, classes = data.predictions, data.labels[Strata(sample.labels).first_rows]
    if data.label_kind == "numeric":
        # `classes` holds one number from each bin.
        logits = np.outer(classes - classes.mean(), outputs - outputs.mean())
    elif outputs.ndim == 1:
        logits = classes[:, None] == outputs
    else:
        named = np.unique(classes) if data.prediction_classes is None else data.prediction_classes
        columns = class_codes(classes, named, unseen=-1)
        # A class that the head does not know is as likely in every row.
        logits = _class_logits(outputs).T[columns] * (columns >= 0)[:, None]
    logits = logits.astype(np.float64)
    logits -= logits.mean(axis=0)
    logits = np.ascontiguousarray(logits / (logits.std() or 1.0), dtype=np.float32)
    return Prefitted([logits - sample.strata.means(logits).take(sample.strata.ids, axis=1)])


def _class_logits(outputs: Floats) -> Floats:
    """Of (rows, classes) probabilities or logits, or of one column for the second of two."""
    outputs = np.clip(outputs.astype(np.float64), -1e4, 1e4)
    if outputs.min() >= 0 and outputs.max() <= 1:
        outputs = np.clip(outputs, _SURE, 1 - _SURE)
        outputs = logit(outputs) if outputs.shape[1] == 1 else np.log(outputs)
    return np.hstack([-outputs, outputs]) if outputs.shape[1] == 1 else outputs
