"""The linear probe, the main test and the tests of paths, each on its own."""

import numpy as np
import pytest
from scipy.stats import chi2, kstest

import conceptleak as cl
from conceptleak.leakage.baseline import Terms
from conceptleak.leakage.detection import Evidence, detect
from conceptleak.leakage.exact import critic_p_value
from conceptleak.leakage.features import build_features, fit_regressors
from conceptleak.leakage.linear_probe import LinearProbe
from conceptleak.leakage.location import locate
from conceptleak.leakage.power import power_to_see_a_small_leak
from conceptleak.leakage.sample import Sample
from conceptleak.stats.strata import Strata


def evidence_of(leak, n_rows=400, n_concepts=4, seed=0):
    """The label is a coin. `leak(noise, signs, concepts)` changes the scores' noise in place."""
    rng = np.random.default_rng(seed)
    concepts, labels = rng.integers(2, size=(n_rows, n_concepts)), rng.integers(2, size=n_rows)
    labels[0] = 0
    noise = rng.normal(size=concepts.shape)
    leak(noise, 2.0 * labels - 1, concepts)
    data = cl.ConceptData.from_arrays(4.0 * concepts - 2 + noise, labels, concepts=concepts)
    sample = Sample.of(data, data.concepts, labels, rng)
    return (
        Evidence(sample, build_features(sample, fit_regressors(sample, rng)), None),
        noise,
        concepts,
    )


def nothing(noise, signs, concepts):
    pass


def shift(noise, signs, concepts):
    noise[:, 1] += 0.5 * signs


def spread(noise, signs, concepts):
    noise[:, 1] *= 1.5 + 0.6 * signs


def by_state(noise, signs, concepts):
    noise[:, 1] += 0.5 * signs * (2 * concepts[:, 1] - 1)


def where_first_is_present(noise, signs, concepts):
    noise[:, 1] += 0.6 * signs * concepts[:, 0]


def probe_of(evidence, training):
    n_rows = len(evidence.units)
    offset, terms = np.full((2, n_rows), np.log(0.5), np.float32), np.ones((1, n_rows), np.float32)
    terms = Terms(terms, terms[:0])
    return LinearProbe(evidence.units, evidence.features, terms, offset, training)


def test_the_linear_probe_learns_the_true_log_odds():
    evidence, noise, _ = evidence_of(shift, 4000)
    probe, held = probe_of(evidence, np.arange(3000)), np.arange(3000, 4000)
    for logits in (probe.logits(held), probe.logits_from(1, held)):
        assert np.abs(logits[1] - logits[0] - noise[held, 1]).mean() < 0.1
    assert probe.logits_from(0, held) is None


def test_the_linear_probe_mostly_adds_nothing_without_a_leak():
    probes = [probe_of(evidence_of(nothing, seed=seed)[0], np.arange(300)) for seed in range(20)]
    assert sum(not probe.logits(np.arange(300, 400)).any() for probe in probes) >= 15


def test_the_linear_probe_reads_no_label_outside_its_rows():
    evidence, rows = evidence_of(shift)[0], np.arange(400)
    before = probe_of(evidence, rows[:300]).logits(rows)
    evidence.units.labels[300:] ^= 1
    assert np.array_equal(probe_of(evidence, rows[:300]).logits(rows), before)


@pytest.mark.parametrize("leak", [shift, spread, by_state])
def test_the_main_test_finds_each_form_of_leak_and_its_carrier(leak):
    found = detect(evidence_of(leak)[0], np.random.default_rng(0), 1)
    assert found.p_value == 1 / 400
    assert np.flatnonzero(found.carriers).tolist() == [1]


def test_the_main_test_has_uniform_p_values_without_a_leak():
    rng = np.random.default_rng(0)
    p_values = [detect(evidence_of(nothing, 80, 2, seed)[0], rng, 1).p_value for seed in range(80)]
    assert kstest(p_values, "uniform").pvalue > 0.05


def test_the_main_test_can_reach_a_level_shared_by_many_targets():
    assert detect(evidence_of(shift)[0], np.random.default_rng(0), 1, 0.001).p_value < 0.0008


def test_a_critics_p_value_is_valid_though_it_stops_early():
    rng, strata = np.random.default_rng(0), Strata(np.arange(60) % 5)
    labels = (rng.random((300, 60)) < 0.1 + 0.2 * strata.ids).astype(np.intp)
    critic = np.stack([np.zeros(60), strata.ids + rng.normal(size=60)])
    p_values = np.array([critic_p_value(critic, each, strata, rng) for each in labels])
    assert 0.02 < np.mean(p_values <= 0.05) < 0.08
    assert critic_p_value(np.eye(2)[:, labels[0]], labels[0], strata, rng) == 0.001


def test_the_stated_power_is_that_of_a_simulated_score_test():
    rng = np.random.default_rng(0)
    # Classes that shift a score by ±d, for small d, give d²/2 nats.
    means = np.sqrt(2 * 0.01 * np.log(2)) + rng.normal(size=(2000, 800)).mean(axis=1)
    found = np.mean(800 * means**2 > chi2.isf(0.01 / 5, 1))
    assert power_to_see_a_small_leak(800, 2, 5, 0.01) == pytest.approx(found, abs=0.03)


def test_paths_are_flagged_where_the_leak_is_and_nowhere_else():
    evidence, _, concepts = evidence_of(where_first_is_present, 800)
    findings = locate(evidence, concepts[:, 0] + 2 * concepts[:, 2], 5, np.random.default_rng(0), 1)
    assert [finding.q_value <= 0.05 for finding in findings[:4]] == [False, True, False, True]
    assert findings[1].carriers[0] == findings[3].carriers[0] == 1
    assert findings[4].q_value is None
