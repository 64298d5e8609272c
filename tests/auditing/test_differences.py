from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import conceptleak as cl
from benchmarks.comparing import Annotated
from conceptleak.auditing.differences import Compared, differences
from conceptleak.auditing.performance import concept_accuracy, task_performance
from conceptleak.report.results import Comparison
from conceptleak.stats.influence import Estimate


def model(leak, seed, n_rows=400):
    """Models of one set of rows. The label shifts the first score, which the head reads."""
    rows = np.random.default_rng(0)
    concepts, labels = rows.integers(2, size=(n_rows, 2)), rows.integers(2, size=n_rows)
    concepts[:, 1] = labels ^ (rows.random(n_rows) < 0.3)
    logits = 4.0 * concepts - 2 + np.random.default_rng(seed).normal(size=concepts.shape)
    logits[:, 0] += leak * (2 * labels - 1)
    ids = np.arange(n_rows).astype(str)
    return cl.ConceptData.from_arrays(
        logits,
        labels,
        concepts=concepts,
        ids=ids,
        predictions=logits[:, 0] + 1e-3,
        exact_truth=True,
    )


def by_measure(comparison):
    return {difference.measure: difference for difference in comparison.differences}


@pytest.fixture(scope="module")
def compared():
    return cl.compare({"plain": model(1.5, 1), "penalised": model(0.3, 2)}, n_jobs=1)


def test_a_leakier_model_differs_in_every_measure(compared):
    found, (plain, penalised) = by_measure(compared), compared.methods

    assert {"auc", "concept_accuracy", "reliance.auc", "named_share", "bits"} < set(found)
    for measure, difference in found.items():
        gap = penalised.measures[measure].mean - plain.measures[measure].mean
        assert difference.low < difference.estimate == pytest.approx(gap)
        assert (gap > 0) == (measure in ("named_share", "concept_accuracy"))
        assert (difference.scope, difference.p_value < 0.01) == ("models", True)
    assert compared.to_frame()["measure"].tolist() == list(found)
    assert Comparison.from_dict(compared.to_dict()) == compared


def test_a_difference_in_named_share_is_only_as_sure_as_the_sampled_rows_allow():
    models = [model(leak, 1, 3200) for leak in (1.5, 0.3)]
    few, every = (
        by_measure(cl.compare(models, max_rows=count, n_jobs=1))["named_share"]
        for count in (200, None)
    )

    assert few.high - few.low > 2 * (every.high - every.low)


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
    figure = found.methods[0].measures["reliance.accuracy"]
    assert figure.mean == pytest.approx(np.mean(figures[:2]))
    assert figure.spread == pytest.approx(np.std(figures[:2], ddof=1))
    assert {"accuracy", "auc"} < set(by_measure(found))
    assert {difference.scope for difference in found.differences} == {"methods"}


def pairs_of(tables, methods, baseline=None):
    """Each model is the mean of one row of a table."""
    estimates = [Estimate(row.mean(), (row - row.mean()) / len(row)) for row in tables]
    return differences([{"x": Compared(one, one)} for one in estimates], methods, baseline)[0]


def test_two_models_get_the_paired_t_test_and_many_get_holms_correction():
    table = np.random.default_rng(0).normal([[0], [0.1], [0.2]], size=(3, 500))
    found = pairs_of(table, {"a": [0], "b": [1], "c": [2]})
    plain = [stats.ttest_rel(table[i], table[j]).pvalue for i, j in ((0, 1), (0, 2), (1, 2))]

    assert [one.uncorrected_p_value for one in found] == pytest.approx(plain, rel=0.1)
    smallest = min(found, key=lambda one: one.p_value)
    assert smallest.p_value == pytest.approx(3 * smallest.uncorrected_p_value)
    against = pairs_of(table, {"a": [0], "b": [1], "c": [2]}, "c")
    assert [(one.first, one.second) for one in against] == [("c", "a"), ("c", "b")]
    assert against[0].p_value == pytest.approx(2 * found[1].uncorrected_p_value)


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
    penalised, seed = (
        one
        for one in cl.compare(data, baseline="plain", exact_truth=True, n_jobs=1).differences
        if one.measure == "reliance.auc"
    )

    assert penalised.estimate == pytest.approx(-0.039, abs=0.01) and penalised.p_value < 1e-6
    assert seed.estimate == pytest.approx(-0.004, abs=0.008) and seed.uncorrected_p_value > 0.05


@pytest.mark.parametrize("ids", [[np.arange(400) // 2] * 2, [np.arange(400), None]])
def test_rows_in_one_order_pair_up_though_ids_repeat_or_one_model_has_none(ids):
    tables = [replace(model(leak, 1), ids=one) for leak, one in zip((2, 0.7), ids, strict=True)]
    comparison = cl.compare(tables, n_jobs=1)
    assert by_measure(comparison)["bits"].p_value < 0.01
    assert comparison.notes == []


@pytest.mark.parametrize(
    ("metric", "n_classes", "oracle"),
    [
        ("accuracy", 3, lambda y, p: metrics.accuracy_score(y, p.argmax(1))),
        ("balanced_accuracy", 3, lambda y, p: metrics.balanced_accuracy_score(y, p.argmax(1))),
        ("auc", 2, lambda y, p: metrics.roc_auc_score(y, p[:, 1])),
        ("auc", 3, lambda y, p: metrics.roc_auc_score(y, p, multi_class="ovr")),
        ("r2", 0, metrics.r2_score),
    ],
)
def test_a_rows_influence_on_a_metric_is_what_leaving_it_out_changes(metric, n_classes, oracle):
    rng = np.random.default_rng(0)
    labels = rng.normal(size=300)
    outputs = labels + rng.normal(0, 0.7, 300)
    if n_classes:
        labels = np.digitize(labels, [0.5, 1][: n_classes - 1])
        outputs = rng.dirichlet(np.ones(n_classes), 300) + 0.3 * np.eye(n_classes)[labels]
        outputs /= outputs.sum(axis=1, keepdims=True)
    data = cl.ConceptData.from_arrays(rng.normal(size=(300, 1)), labels, predictions=outputs)
    found, whole = task_performance(data)[metric], oracle(labels, outputs)
    without = [oracle(np.delete(labels, row), np.delete(outputs, row, 0)) for row in range(20)]

    assert found.value == pytest.approx(whole)
    assert found.influence[:20] == pytest.approx(whole - np.array(without), rel=0.05, abs=1e-5)


def test_concept_accuracy_weighs_concepts_alike_however_much_truth_each_has():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(200, 2)).astype(float)
    scores = 2 * truth - 1 + rng.normal(size=truth.shape)
    is_right = (scores > 0) == truth
    truth[50:, 1] = np.nan
    found = concept_accuracy(cl.ConceptData.from_arrays(scores, concepts=truth))["concept_accuracy"]
    first, second = is_right[:, 0], is_right[:50, 1]

    assert found.value == pytest.approx((first.mean() + second.mean()) / 2)
    apart = (first.var() / 200 + second.var() / 50) / 4
    assert found.variance.value == pytest.approx(apart, rel=0.15)


def test_annotation_error_is_no_difference_in_leakage_though_a_real_leak_is():
    rng = np.random.default_rng(0)
    models = {
        "sharp": Annotated("flipped").model(0, rng, sharpness=4),
        "blurred": Annotated("flipped").model(0, rng, sharpness=0.8),
        "leaking": Annotated("flipped").model(0, rng, leak=2),
    }
    found = cl.compare(models, baseline="sharp", n_jobs=1)
    blurred, leaking = (one for one in found.differences if one.measure == "bits")

    assert blurred.high < 0 and blurred.p_value > 0.05 and blurred.is_disputed
    assert found.methods[0].measures["bits"].is_disputed
    assert leaking.p_value < 0.01 and not leaking.is_disputed
    assert "sharp relies on leakage less than leaking" in found.text()


@pytest.mark.parametrize("kept", [1, 2])
def test_other_concepts_on_the_same_rows_are_never_called_other_rows(kept, tmp_path):
    first, other = model(0, 1), model(1.5, 2)
    truth = other.concepts[:, :kept].copy()
    truth[:9] ^= 1
    second = cl.ConceptData.from_arrays(
        other.scores[:, :kept], other.labels, concepts=truth, ids=other.ids, exact_truth=True
    )
    found = cl.compare([first, second], n_jobs=1)

    assert "different rows" not in found.text(full=True)
    assert "each against its own concepts" in found.text(width=300)
    for name in ("table.tex", "table.csv"):
        found.save(tmp_path / name)
        lines = (tmp_path / name).read_text(encoding="utf-8").splitlines()
        assert any("different concepts" in line and line[0] != "%" for line in lines)


def test_a_model_that_may_be_misread_is_not_said_to_leak_less():
    plain = model(1.5, 1)
    found = cl.compare({"plain": plain, "shuffled": replace(plain, scores=plain.scores[::-1])})

    assert "bits" not in by_measure(found) and '"shuffled" could not be' in found.notes[0]
    assert "leaks less" not in found.text()
