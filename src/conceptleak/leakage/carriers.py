"""What each carrier gains alone, by the linear probe."""

from __future__ import annotations

from functools import partial

import numpy as np

from conceptleak.data.types import Floats
from conceptleak.leakage.budget import is_very_large
from conceptleak.leakage.estimate import Fit
from conceptleak.leakage.features import Block
from conceptleak.leakage.probe import gains_in_bits
from conceptleak.leakage.sample import Sample
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.score_tests import SignFlipTest
from conceptleak.stats.softmax import softmax


def carrier_bits(sample: Sample, fit: Fit, n_jobs: int | None) -> Floats:
    if is_very_large(sample):
        return _from_score_tests(sample, fit)
    tasks = [partial(_total_gains, sample, fit, fold) for fold in range(len(fit.linear))]
    return np.asarray(np.sum(run_tasks(tasks, "Measuring each concept", n_jobs), 0) / len(sample))


def _total_gains(sample: Sample, fit: Fit, fold: int) -> Floats:
    held = np.flatnonzero(fit.cross_fit.folds == fold)
    offset, totals = fit.cross_fit.offset.take(held, axis=1), np.zeros(sample.n_carriers)
    baseline, labels = softmax(offset), sample.labels[held]
    for carrier in range(sample.n_carriers):
        if (logits := fit.linear[fold].logits_from(carrier, held)) is not None:
            totals[carrier] = gains_in_bits(softmax(offset + logits), baseline, labels).sum()
    return totals


def _from_score_tests(sample: Sample, fit: Fit) -> Floats:
    """A normal channel's −½·log₂(1 − r²), with each residual's r² read off its chi-square."""
    features, units = fit.features, sample.units
    baseline = softmax(fit.cross_fit.offset[:, units])
    test = SignFlipTest(features.linear[:, units], sample.labels[units], baseline)
    explained = np.minimum((test.observed - test.expected) / len(units), 0.99)
    owners = features.carriers[features.blocks == Block.LINEAR, 0]
    return np.bincount(owners, -np.log2(1 - explained) / 2, sample.n_carriers).astype(float)
