"""Training rows, the head, the user's own probes, and steps that are cut short."""

import numpy as np
import pytest
from scipy.special import entr, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

import conceptleak as cl
from conceptleak.leakage import budget, wide

N_SCORES = 40


def thin_world(n_rows, seed, size=0.6, n_concepts=3):
    """A coin shifts a side channel by ±`size`, in a direction that few rows cannot learn."""
    rng = np.random.default_rng(seed)
    concepts, labels = rng.integers(2, size=(n_rows, n_concepts)), rng.integers(2, size=n_rows)
    scores = 4.0 * concepts - 2 + rng.normal(size=concepts.shape)
    shifts = size / np.sqrt(N_SCORES) * (2 * labels[:, None] - 1)
    side = shifts + rng.normal(size=(n_rows, N_SCORES))
    return cl.ConceptData.from_arrays(
        scores, labels, concepts=concepts, extra={"side": side}, exact_truth=True
    )


def coin_bits(size):
    signal = size + np.random.default_rng(0).normal(size=400_000)
    return 1 - entr(softmax([size * signal, -size * signal], axis=0)).sum(0).mean() / np.log(2)


def audits(n_runs, aid=lambda seed: {}, **world):
    return [cl.audit(thin_world(300, s, **world), n_jobs=1, **aid(s)) for s in range(n_runs)]


def mean(results, amount):
    return np.mean([getattr(result.leakage, amount) for result in results])


@pytest.fixture(scope="module")
def unaided():
    return audits(4)


def test_training_rows_bring_the_estimate_and_the_bound_nearer_the_truth(unaided):
    aided = audits(4, lambda seed: {"train": thin_world(990, 100 + seed)})
    assert mean(aided, "bits") == pytest.approx(coin_bits(0.6), abs=0.06)
    assert mean(aided, "bits") > mean(unaided, "bits") + 0.03
    assert mean(aided, "lower_bits") > mean(unaided, "lower_bits") + 0.03
    assert all(result.leakage.lower_bits < coin_bits(0.6) for result in aided)


def test_the_head_is_a_probe_that_needs_no_rows(unaided):
    weight = np.r_[np.zeros(3), np.ones(N_SCORES)]
    aided = audits(4, lambda seed: {"head": cl.LinearHead(np.stack([-weight, weight]))})
    assert mean(aided, "bits") == pytest.approx(coin_bits(0.6), abs=0.05)
    assert mean(aided, "lower_bits") > mean(unaided, "lower_bits") + 0.03


def test_training_rows_that_point_the_wrong_way_only_fail_to_help(unaided):
    misled = audits(4, lambda seed: {"train": thin_world(600, 100 + seed, size=-3)})
    assert [result.verdict for result in misled] == [result.verdict for result in unaided]
    for amount in ("bits", "lower_bits"):
        assert mean(misled, amount) == pytest.approx(mean(unaided, amount), abs=0.01)


@pytest.mark.parametrize(("n_concepts", "basis"), [(3, "exact"), (25, "model_based")])
def test_a_leak_in_the_training_rows_alone_is_not_reported(n_concepts, basis):
    train = thin_world(600, 100, size=3, n_concepts=n_concepts)
    results = audits(6, lambda seed: {"train": train}, size=0, n_concepts=n_concepts)
    assert {result.basis for result in results} == {basis}
    assert sum(result.verdict == "leak" for result in results) <= 1
    assert mean(results, "bits") < 0.01


def test_what_training_rows_and_the_head_know_of_the_concepts_is_no_leak():
    def world(n_rows, seed):
        rng = np.random.default_rng(seed)
        concepts = rng.integers(2, size=(n_rows, 7))
        labels = (concepts[:, :5].sum(axis=1) + (rng.random(n_rows) < 0.15)) % 2
        scores = 8.0 * concepts - 4 + rng.normal(size=concepts.shape)
        scores[:, 6] += 0.5 * (2 * labels - 1)
        return cl.ConceptData.from_arrays(scores, labels, concepts=concepts, exact_truth=True)

    def parity(scores):
        return 4.0 * np.eye(2)[(scores[:, :5] > 0).sum(axis=1) % 2]

    # The parity is worth 0.39 bits, and the true leak is 0.08.
    result = cl.audit(world(500, 0), head=parity, train=world(990, 1), n_jobs=1)
    assert result.verdict == "leak"
    assert result.leakage.lower_bits < 0.08
    assert result.leakage.bits < 0.14


def test_a_strong_leak_is_bounded_past_the_log_of_the_size_of_a_stratum():
    rng = np.random.default_rng(0)
    concepts, labels = rng.integers(2, size=(900, 7)), rng.integers(8, size=900)
    scores = 4.0 * concepts - 2 + 0.1 * rng.normal(size=concepts.shape)
    scores[:, :3] += labels[:, None] >> np.arange(3) & 1
    # Contrasts among seven rows could show 2.1 of these 3 bits.
    assert (
        2.2
        < cl.audit(scores, labels, concepts=concepts, exact_truth=True, n_jobs=1).leakage.lower_bits
        < 3
    )


def parity_of_three(n_rows):
    """The label is the parity of three scores' noise, which the linear probe cannot read."""
    rng = np.random.default_rng(0)
    concepts, noise = rng.integers(2, size=(n_rows, 3)), rng.normal(size=(n_rows, 3))
    scores, labels = 8.0 * concepts - 4 + noise, noise.prod(axis=1) > 0
    return cl.ConceptData.from_arrays(scores, labels, concepts=concepts, exact_truth=True)


def test_a_leak_that_only_the_network_reads_is_measured_tested_and_bounded():
    result = cl.audit(parity_of_three(2400), n_jobs=1)
    assert result.verdict == "leak"
    assert 0.3 < result.leakage.lower_bits < result.leakage.bits <= 1


def test_any_classifier_can_be_a_probe_and_serves_the_bound_too():
    def on_residuals(inputs):
        return inputs[:, -3:]

    probe = make_pipeline(FunctionTransformer(on_residuals), KNeighborsClassifier(9))
    plain, probed = (cl.audit(parity_of_three(700), n_jobs=1, probes=p) for p in ([], [probe]))
    assert plain.leakage.bits < 0.1
    assert probed.verdict == "leak"
    assert 0.1 < probed.leakage.lower_bits < probed.leakage.bits <= 1


def test_what_a_classifier_learns_of_the_concepts_is_no_leak():
    data = cl.datasets.make_world("entp-9", 500).data
    probe = RandomForestClassifier(10, min_samples_leaf=5)
    assert cl.audit(data, probes=[probe], n_jobs=1).leakage.bits < 0.01


@pytest.mark.parametrize("probe", [LinearSVC(), KNeighborsClassifier, "forest"])
def test_a_probe_must_be_a_classifier_with_probabilities(probe):
    with pytest.raises(cl.InputError, match="predict_proba"):
        cl.audit(parity_of_three(50), probes=[probe])


def signs_world(leak, n_columns):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1500)
    signs = np.where(rng.random((1500, n_columns)) < 0.5, 1.0, -1.0)
    sureness = 6 + rng.normal(size=signs.shape) + leak / n_columns**0.5 * (2 * labels[:, None] - 1)
    return signs * sureness, labels


@pytest.mark.parametrize("leak", [0.0, 1.0])
@pytest.mark.parametrize("n_components", [256, 8])
def test_discriminants_measure_what_wide_scores_tell_beyond_their_signs(
    monkeypatch, leak, n_components
):
    monkeypatch.setattr(budget, "_MOST_SCORES_FOR_PROBES", 10)
    monkeypatch.setattr(wide, "_COMPONENTS", n_components)
    result = cl.audit(*signs_world(leak, 40), n_jobs=1)
    assert result.beyond_signs_bits == pytest.approx(coin_bits(leak), abs=0.01 + 0.05 * leak)
    assert any("discriminants" in warning.message for warning in result.warnings)


def test_an_audit_cut_short_still_finds_a_plain_leak_and_says_what_it_left_out(monkeypatch):
    world = cl.datasets.make_world("on", 1500)
    for name in ("_MOST_CELLS", "_MOST_PAIRS"):
        monkeypatch.setattr(budget, name, 0)
    result = cl.audit(world.data, n_jobs=1)
    assert result.leakage.bits == pytest.approx(world.leakage_bits, abs=0.05)
    assert [each.name for each in result.concepts if each.bits > 0.05] == ["c0", "c1"]
    (message,) = [each.message for each in result.warnings if each.code == "steps_shortened"]
    assert all(word in message for word in ("pairs", "linear", "rough"))


@pytest.mark.parametrize("name", ["entleak-45", "entx-45"])
def test_discriminants_alone_measure_a_plain_leak_and_invent_none(monkeypatch, name):
    monkeypatch.setattr(budget, "_MOST_CELLS", 0)
    world = cl.datasets.make_world(name, 3000)
    result = cl.audit(world.data, n_jobs=1)
    assert (result.verdict == "leak") == (world.leakage_bits > 0)
    assert result.leakage.bits == pytest.approx(world.leakage_bits, abs=0.05)
    carriers = [each.name for each in result.concepts if each.bits > 0.05]
    assert carriers == (["c0", "c1"] if world.leakage_bits else [])
    assert any("discriminant" in each.message for each in result.warnings)


@pytest.mark.parametrize("has_twins", [False, True])
def test_a_very_large_audit_finds_a_leak_only_where_the_concepts_leave_room(monkeypatch, has_twins):
    monkeypatch.setattr(budget, "_MOST_CELLS", 0)
    rng = np.random.default_rng(0)
    labels = rng.integers(8, size=1200)
    prototypes = rng.random((8, 80)) < 0.5
    concepts = prototypes[labels // 2 if has_twins else labels] ^ (rng.random((1200, 80)) < 0.1)
    scores = 4.0 * concepts - 2 + rng.normal(size=concepts.shape)
    scores[:, 0] += 2 * (labels % 2) - 1
    result = cl.audit(scores, labels, concepts=concepts, exact_truth=True, n_jobs=1)
    assert result.basis == "model_based"
    assert result.concepts[0].bits == pytest.approx(result.leakage.bits, abs=0.05)
    assert result.leakage.ceiling_bits == pytest.approx(float(has_twins), abs=0.02)
    # On so few rows, a discriminant pays for the 79 scores that do not leak.
    assert 0.75 * has_twins <= result.leakage.bits / coin_bits(1.0) <= has_twins
