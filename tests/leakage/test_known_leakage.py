"""Small seeded versions of benchmarks/validation.py."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import conceptleak as cl
from conceptleak.datasets import make_world


@cache
def runs(name, n_rows, count):
    worlds = [make_world(name, n_rows, random_state=seed) for seed in range(count)]
    return [cl.audit(world.data, n_jobs=1) for world in worlds], worlds[0].leakage_bits


def rmse(results, truth):
    return np.sqrt(np.mean([(result.leakage.bits - truth) ** 2 for result in results]))


@pytest.mark.parametrize(
    ("name", "n_rows", "count"),
    [
        ("small", 400, 40),
        *((name, 600, 12) for name in ("null-8", "entx-8", "entp-8")),
        *((name, 800, 12) for name in ("patients-6", "visits-6")),
    ],
)
def test_no_more_false_alarms_than_the_level_explains(name, n_rows, count):
    results, _ = runs(name, n_rows, count)
    assert {result.basis for result in results} == {"exact"}
    assert sum(result.verdict == "leak" for result in results) <= binom.ppf(0.98, count, 0.05)
    assert rmse(results, 0) < 0.015
    for result in results:
        if result.verdict != "leak":
            assert result.leakage.lower_bits == 0
            assert not any(each.detected for each in [*result.paths, *result.concepts])


@pytest.mark.parametrize("name", ["entp-45", "deep-30"])
def test_intricate_concepts_do_not_pass_for_a_leak_where_strata_never_repeat(name):
    for result in runs(name, 2000, 2)[0]:
        assert result.basis == "model_based"
        assert result.verdict != "leak"
        assert any("no guarantee" in line for line in result.assumptions)


@pytest.mark.parametrize(
    ("name", "n_rows", "count", "limit", "basis"),
    [
        ("on", 2000, 3, 0.03, "exact"),
        ("off", 2000, 2, 0.04, "exact"),
        ("local", 2000, 4, 0.03, "exact"),
        ("skewed", 2000, 2, 0.04, "exact"),
        ("heavy", 3000, 2, 0.03, "exact"),
        ("var-6", 4000, 1, 0.03, "exact"),
        ("xor-6", 4000, 1, 0.03, "exact"),
        ("small-leak", 650, 10, 0.03, "exact"),
        ("patients-leak", 2000, 3, 0.06, "exact"),
        ("const-2", 2000, 2, 0.05, "exact"),
        ("entleak-45", 3000, 1, 0.04, "model_based"),
    ],
)
def test_leaks_are_found_and_measured(name, n_rows, count, limit, basis):
    results, truth = runs(name, n_rows, count)
    assert {(result.verdict, result.basis) for result in results} == {("leak", basis)}
    assert rmse(results, truth) <= limit
    assert all(result.leakage.lower_bits <= truth for result in results)


def test_a_leak_between_twins_among_many_classes():
    world = make_world("twins-30", 9000)
    result = cl.audit(world.data.take(world.data.labels < 40), n_jobs=1)
    assert result.leakage.bits == pytest.approx(world.leakage_bits, abs=0.07)
    assert 0.25 < result.leakage.lower_bits < world.leakage_bits
    assert result.leakage.ceiling_bits == pytest.approx(1, abs=0.05)


def test_a_local_leak_is_traced_to_its_paths_and_its_concept():
    results, _ = runs("local", 2000, 4)
    paths = [path for result in results for path in result.paths]

    def flags(level):
        return [
            path.detected
            for path in paths
            if any((c.concept, c.levels) == ("c2", [level]) for c in path.conditions)
        ]

    assert np.mean(flags("present")) >= 0.85
    assert np.mean(flags("absent")) <= 0.15
    assert np.mean([path.carriers[0] == "c2" for path in paths if path.detected]) >= 0.9
    assert all(max(r.concepts, key=lambda each: each.bits).name == "c2" for r in results)


def test_the_leaking_concepts_are_named_and_share_the_bits():
    results, truth = runs("on", 2000, 3)
    for result in results:
        assert [each.name for each in result.concepts if each.detected] == ["c0", "c1"]
        bits = [each.bits for each in result.concepts]
        assert bits[:2] == pytest.approx([truth / 2] * 2, abs=0.04)
        assert max(bits[2:]) < 0.01


def test_a_patients_rows_pass_for_a_leak_without_groups():
    """The rate of false alarms with groups is held above, on many runs."""
    data = make_world("patients").data
    ungrouped = cl.audit(replace(data, groups=None))
    assert ungrouped.verdict == "leak"
    assert ungrouped.leakage.bits > 0.1
    assert cl.audit(data).leakage.bits < 0.01


def small_leak_without_shared_concepts(n_rows, seed):
    """0.05 bits in one of 30 scores."""
    rng = np.random.default_rng(seed)
    concepts, labels = rng.integers(2, size=(n_rows, 30)), rng.integers(2, size=n_rows)
    scores = 3.0 * concepts + rng.normal(size=concepts.shape)
    scores[:, 0] += 0.27 * (2 * labels - 1)
    return cl.audit(scores, labels, concepts=concepts, exact_truth=True, n_jobs=1)


def test_the_model_based_test_clears_an_encoder_only_with_the_power_to_do_so():
    few = [small_leak_without_shared_concepts(300, seed) for seed in range(5)]
    enough = [small_leak_without_shared_concepts(800, seed) for seed in range(10)]
    assert "not_detected" not in [result.verdict for result in few]
    assert enough[0].power > 0.8
    assert sum(result.verdict == "leak" for result in enough) >= 7


def test_a_real_lenet(real_data):
    data = cl.read(real_data / "lenet-outputs" / "sequential" / "test.npz")
    result = cl.audit(data, exact_truth=True)
    assert result.leakage.bits >= 1.25
    assert result.leakage.lower_bits >= 1.0
    assert result.leakage.ceiling_bits == pytest.approx(2.19, abs=0.05)
    assert result.leakage.thresholded_bits == pytest.approx(0.13, abs=0.04)
    assert result.warnings == []


def test_real_margins_without_true_concepts(real_data):
    scores, labels = (
        np.load(next((real_data / "pcbm-isic").glob(f"train-{kind}_*.npy")))
        for kind in ("proj", "lbls")
    )
    result = cl.audit(scores, labels, scale="raw")
    assert result.verdict == "inconclusive"
    signs, both = (
        cross_val_score(LogisticRegression(), inputs, labels, scoring="neg_log_loss").mean()
        for inputs in (scores > 0, np.hstack([scores > 0, scores]))
    )
    assert result.beyond_signs_bits == pytest.approx((both - signs) / np.log(2), abs=0.01)
