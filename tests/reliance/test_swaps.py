"""Reliance against twins that try every swap."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

import conceptleak as cl
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.reliance.measure import measure_reliance
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.swap_test import swap_p_values
from conceptleak.stats.strata import Strata


def measured(data, seed=0):
    return measure_reliance(Design.of(single_targets(data)[0], seed))


def world(seed, n_rows=60, n_classes=3, leak=1.0, n_concepts=4, **more):
    generator = np.random.default_rng(seed)
    concepts = generator.integers(2, size=(n_rows, n_concepts))
    logits = (concepts - 0.5) @ np.random.default_rng(1).normal(size=(n_concepts, n_classes))
    labels = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    logits += leak * np.eye(n_classes)[labels] + generator.normal(size=logits.shape)
    predictions = softmax(logits.round(), axis=1)  # with ties
    return cl.ConceptData.from_arrays(
        concepts, labels, concepts=concepts, predictions=predictions, **more
    )


def scored(labels, predictions):
    areas = [metrics.roc_auc_score(labels == k, column) for k, column in enumerate(predictions.T)]
    decisions = predictions.argmax(axis=1)
    return {
        "accuracy": metrics.accuracy_score(labels, decisions),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, decisions),
        "auc": np.mean(areas[1:] if len(areas) == 2 else areas),
    }


def mean_over_swaps(data, score):
    """Each metric is a sum over rows, so it is enough to rotate one stratum at a time."""
    whole = score(data.labels, data.predictions)
    changes = dict.fromkeys(whole, 0.0)
    for rows in Strata.of(data.concepts).members():
        for shift in range(1, len(rows)):
            order = np.arange(len(data))
            order[rows] = np.roll(rows, shift)
            for name, value in score(data.labels, data.predictions[order]).items():
                changes[name] += (value - whole[name]) / (len(rows) - 1)
    return whole, {name: whole[name] + change for name, change in changes.items()}


@pytest.mark.parametrize(("seed", "n_classes"), [(0, 2), (1, 3)])
def test_reliance_is_the_metric_less_its_mean_over_all_swaps(seed, n_classes):
    data = world(seed, n_classes=n_classes, n_concepts=5)
    found = measured(data)
    strata = Strata.of(data.concepts)
    shared = np.flatnonzero(strata.sizes[strata.ids] > 1)
    whole, swapped = mean_over_swaps(data.take(shared), scored)

    assert found.design.rows.tolist() == shared.tolist() != list(range(len(data)))
    for name, value in whole.items():
        assert found.outcomes.value(name) == pytest.approx(value)
        assert found.estimates[name].value == pytest.approx(value - swapped[name])


def test_reliance_in_r2_is_that_of_all_swaps():
    generator = np.random.default_rng(0)
    concepts = generator.integers(2, size=(80, 2))
    labels = concepts.sum(axis=1) + generator.normal(size=80)
    predictions = 0.6 * labels + generator.normal(size=80) / 2
    data = cl.ConceptData.from_arrays(concepts, labels, concepts=concepts, predictions=predictions)
    whole, swapped = mean_over_swaps(data, lambda *pair: {"r2": metrics.r2_score(*pair)})

    assert measured(data).estimates["r2"].value == pytest.approx(whole["r2"] - swapped["r2"])


def test_rows_of_one_group_never_swap():
    groups = np.random.default_rng(0).integers(40, size=120)
    data = world(2, n_rows=120, groups=groups)
    found = measured(data)
    credit = data.labels[:, None] == data.predictions.argmax(axis=1)
    total = n_covered = 0
    for rows in Strata.of(data.concepts).members():
        losses = [
            int(credit[i, i]) - int(credit[i, j])
            for i, j in permutations(rows, 2)
            if groups[i] != groups[j]
        ]
        if losses:
            total, n_covered = total + len(rows) * np.mean(losses), n_covered + len(rows)

    assert len(found.design.rows) == n_covered
    assert found.estimates["accuracy"].value == pytest.approx(total / n_covered)


def test_copies_of_a_row_in_one_group_count_as_one():
    data = world(3, n_rows=300)
    copies = np.repeat(np.arange(300), 4)
    once, repeated = measured(data), measured(data.take(copies).with_inputs(groups=copies))

    for name, estimate in once.estimates.items():
        assert repeated.estimates[name].interval() == pytest.approx(estimate.interval(), abs=1e-3)


def test_the_p_value_is_twice_the_smaller_tail_of_all_rotations():
    """In strata of two rows, rotations are all the permutations that there are."""
    data = world(4, n_rows=16, n_classes=2, leak=3)
    pairs = np.arange(16).reshape(8, 2)
    values = [
        scored(data.labels[np.where(np.c_[flips], pairs[:, ::-1], pairs).ravel()], data.predictions)
        for flips in map(np.array, product([0, 1], repeat=8))
    ]
    strata, generator = Strata(np.arange(16) // 2), np.random.default_rng(0)
    found = swap_p_values(Outcomes.of(data), strata, list(values[0]), generator)

    for name, p_value in found.items():
        gains = np.array([value[name] - values[0][name] for value in values])
        exact = 2 * min(np.mean(gains > -1e-9), np.mean(gains < 1e-9))
        assert exact < 1
        assert p_value == pytest.approx(exact, abs=0.04)


def test_the_interval_has_the_width_of_the_estimates_spread_and_the_test_its_level():
    leaky = [measured(world(seed, n_rows=300)).estimates for seed in range(100)]
    clean = [measured(world(seed, n_rows=300, leak=0)).p_values() for seed in range(100)]

    for name in leaky[0]:
        spread = np.std([run[name].value for run in leaky])
        error = np.mean([run[name].variance.value for run in leaky]) ** 0.5
        assert error == pytest.approx(spread, rel=0.2)
        assert sum(run[name] <= 0.05 for run in clean) <= 10


def test_the_estimate_depends_on_neither_the_seed_nor_the_rows_order():
    data = world(5, n_rows=500)
    first, second = measured(data, 1), measured(data.take(np.arange(500)[::-1]), 2)

    for name, estimate in first.estimates.items():
        assert second.estimates[name].interval() == pytest.approx(estimate.interval())
