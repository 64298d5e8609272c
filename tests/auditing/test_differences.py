from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import conceptleak as cl
from conceptleak.auditing.differences import differences
from conceptleak.report.results import Comparison
from conceptleak.stats.influence import Estimate


def model(leak, seed, n_rows=400):
    """Models of one set of rows. The label shifts the first score, which the head reads."""
    rows = np.random.default_rng(0)
    concepts, labels = rows.integers(2, size=(n_rows, 2)), rows.integers(2, size=n_rows)
    logits = 4.0 * concepts - 2 + np.random.default_rng(seed).normal(size=concepts.shape)
    logits[:, 0] += leak * (2 * labels - 1)
    ids = np.arange(n_rows).astype(str)
    return cl.ConceptData.from_arrays(
        logits, labels, concepts=concepts, ids=ids, predictions=logits[:, 0] + 1e-3
    )


def by_measure(comparison):
    return {difference.measure: difference for difference in comparison.differences}


@pytest.fixture(scope="module")
def compared():
    return cl.compare({"plain": model(1.5, 1), "penalised": model(0.3, 2)}, n_jobs=1)


def test_a_leakier_model_differs_in_every_measure(compared):
    found, (plain, penalised) = by_measure(compared), compared.methods

    assert list(found)[-3:] == ["reliance.auc", "named_share", "bits"]
    for measure, difference in found.items():
        gap = penalised.measures[measure].mean - plain.measures[measure].mean
        assert difference.low < difference.estimate == pytest.approx(gap)
        assert (gap > 0) == (measure == "named_share")
        assert (difference.scope, difference.p_value < 0.01) == ("models", True)
    assert compared.to_frame()["measure"].tolist() == list(found)
    assert Comparison.from_dict(compared.to_dict()) == compared


def test_rows_are_matched_by_id_and_those_that_one_model_lacks_are_left_out(compared):
    more = model(0.3, 2).take(np.r_[np.arange(400)[::-1], 0])
    more = replace(more, ids=np.r_[more.ids[:-1], ["another"]])
    again = cl.compare({"plain": model(1.5, 1), "penalised": more}, n_jobs=1)

    assert again.differences == compared.differences
    assert again.notes == ["Only the 400 rows that every model has were used, of 401."]


def test_rows_that_do_not_pair_up_are_not_tested_or_are_refused():
    first, reversed_rows = model(1, 1, 60), model(1, 2, 60).take(np.arange(60)[::-1])
    untested = cl.compare([first, replace(reversed_rows, ids=None)], n_jobs=1)

    assert untested.differences == []
    assert "no difference was tested" in untested.notes[-1]
    with pytest.raises(cl.InputError, match="different labels to rows with the same id"):
        cl.compare([first, replace(reversed_rows, ids=first.ids)])


def test_saved_audits_of_other_rows_with_equal_class_counts_get_a_warning():
    data = model(1, 1, 60)
    audits = [cl.audit(rows, n_jobs=1) for rows in (data, replace(data, ids=np.arange(60, 120)))]

    assert "different rows" in cl.compare(audits).notes[0]
    assert cl.compare([audits[0], audits[0]]).notes == []


def test_seeds_are_reported_as_one_method_and_heads_supply_predictions():
    def seeds(leak):
        return [replace(model(leak, seed, 100), predictions=None) for seed in (1, 2)]

    heads = [cl.LinearHead([1, 0])] * 2
    found = cl.compare({"a": seeds(2), "b": seeds(0)}, heads={"a": heads, "b": heads}, n_jobs=1)
    figures = [audit.metrics.accuracy.reliance for audit in found.audits]

    assert [audit.name for audit in found.audits] == ["a (1)", "a (2)", "b (1)", "b (2)"]
    assert found.methods[0].measures["reliance.accuracy"] == pytest.approx(
        {"mean": np.mean(figures[:2]), "spread": np.std(figures[:2], ddof=1)}
    )
    assert {difference.scope for difference in found.differences} == {"methods"}


def pairs_of(tables, methods):
    """Each model is the mean of one row of a table."""
    estimates = [{"x": Estimate(row.mean(), (row - row.mean()) / len(row))} for row in tables]
    return differences(estimates, methods)[0]


def test_two_models_get_the_paired_t_test_and_many_get_holms_correction():
    table = np.random.default_rng(0).normal([[0], [0.1], [0.2]], size=(3, 500))
    found = pairs_of(table, {"a": [0], "b": [1], "c": [2]})
    plain = [stats.ttest_rel(table[i], table[j]).pvalue for i, j in ((0, 1), (0, 2), (1, 2))]

    assert [one.uncorrected_p_value for one in found] == pytest.approx(plain, rel=0.1)
    smallest = min(found, key=lambda one: one.p_value)
    assert smallest.p_value == pytest.approx(3 * smallest.uncorrected_p_value)


@pytest.mark.parametrize(("between_seeds", "by_method"), [(0, 0), (0.3, 0), (0, 1), (0.1, 1)])
def test_equal_methods_seldom_differ_whether_seeds_or_rows_vary(between_seeds, by_method):
    generator, n_differing = np.random.default_rng(0), 0
    for _ in range(400):
        table = generator.normal(size=(6, 200)) + between_seeds * generator.normal(size=(6, 1))
        table += by_method * np.repeat(generator.normal(size=(2, 200)), 3, axis=0)
        n_differing += pairs_of(table, {"a": [0, 1, 2], "b": [3, 4, 5]})[0].p_value <= 0.05

    assert 2 <= n_differing <= stats.binom.ppf(0.99, 400, 0.05)


def test_a_real_penalty_lowers_reliance_and_another_seed_does_not(real_data):
    names = ("plain", "penalised", "plain-seed-1")
    data = {name: cl.read(real_data / f"model-outputs/icu/{name}.npz") for name in names}
    penalised, seed, _ = (
        one
        for one in cl.compare(data, max_rows=300, n_jobs=1).differences
        if one.measure == "reliance.auc"
    )

    assert penalised.estimate == pytest.approx(-0.039, abs=0.01) and penalised.p_value < 1e-6
    assert seed.estimate == pytest.approx(-0.004, abs=0.008) and seed.uncorrected_p_value > 0.05


@pytest.mark.parametrize("ids", [[np.arange(400) // 2] * 2, [np.arange(400), None]])
def test_rows_in_one_order_pair_up_though_ids_repeat_or_one_model_has_none(ids):
    tables = [replace(model(leak, 1), ids=one) for leak, one in zip((1.5, 0), ids, strict=True)]
    comparison = cl.compare(tables, n_jobs=1)
    assert by_measure(comparison)["bits"].p_value < 0.01
    assert comparison.notes == []
