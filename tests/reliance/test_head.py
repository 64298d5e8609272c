"""What is found with the head itself, and what is withheld."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import conceptleak as cl
from conceptleak.auditing.measures import reliance
from conceptleak.auditing.settings import AuditSettings
from conceptleak.auditing.study import Study
from conceptleak.data.head import LinearHead, adapt_head
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.reliance.running import with_head
from conceptleak.reliance.weights import most_used_concepts


def study(data, head=None):
    predicted, adapted = with_head(replace(data, exact_truth=True), head)
    design, is_run = Design.of(single_targets(predicted)[0]), data.predictions is None
    return reliance.measure(Study(design, AuditSettings(), head=adapted, is_run_by_head=is_run))


def world(leak=1.0, n_rows=2000, seed=0):
    """The label follows concepts 0 and 1. Where concept 2 is present, its score gives it away."""
    generator = np.random.default_rng(seed)
    concepts = generator.integers(2, size=(n_rows, 4))
    labels = (generator.random(n_rows) < expit(2 * concepts[:, :2].sum(axis=1) - 2)).astype(int)
    logits = 2.0 * (2 * concepts - 1) + generator.normal(size=concepts.shape) / 2
    logits[:, 2] = 0.3 * (2 * concepts[:, 2] - 1) + generator.normal(size=n_rows) / 2
    logits[:, 2] += leak * concepts[:, 2] * (2 * labels - 1)
    ids = [f"case {row}" for row in range(n_rows)]
    return cl.ConceptData.from_arrays(logits, labels, concepts=concepts, ids=ids)


HEAD = LinearHead([0.5, 0.5, 2, 0])


def test_reliance_is_found_in_the_path_carrier_and_rows_that_leak():
    data = world()
    tree = cl.MixedTreeClassifier(min_samples_leaf=500)
    tree.fit(data.scores, data.concepts[:, 2], concepts=data.concepts)
    found = cl.audit(data, head=HEAD, model=tree, exact_truth=True).head
    clean, leaky = sorted(found.paths, key=lambda path: path.path)

    assert (found.basis, found.p_value, found.leading_metric) == ("exact", 0.001, "accuracy")
    assert clean.low < 0 < clean.high < 0.1 < leaky.low
    assert found.carriers[0].name == "c2"
    assert found.carriers[0].reliance == pytest.approx(found.leading.reliance, abs=0.02)
    assert all(abs(carrier.reliance) < 0.02 for carrier in found.carriers[1:])
    assert sum(one.reliance * one.n_rows for one in found.classes) == pytest.approx(
        found.leading.reliance * found.n_rows
    )
    assert len(found.rows) == 20
    for row in found.rows:
        assert (row.id, row.label) == (f"case {row.index}", data.labels[row.index])
        assert row.label == row.prediction != row.usual_prediction
    assert np.mean([row.path for row in found.rows]) > 0.7
    # Knowing the concepts, the best guess is right with chance expit(2) or one half.
    assert found.leading.best_on_concepts == pytest.approx((expit(2) + 0.5) / 2, abs=0.025)


def test_a_pure_model_relies_on_nothing_and_loses_nothing_if_pure():
    found = study(world(leak=0), HEAD).fields["head"]

    assert found.leading.low < 0 < found.leading.high
    assert found.rows == found.carriers == []
    assert found.leading.if_pure == pytest.approx(found.leading.value, abs=0.02)


def test_a_head_on_thresholded_scores_decides_as_shown_with_no_truth():
    data = replace(world(), concepts=None)
    hard = study(data, lambda scores: (scores[:, :3] > 0).sum(axis=1) > 1).fields["head"]
    means = [
        np.where(column > 0, column[column > 0].mean(), column[column <= 0].mean())
        for column in data.scores.T
    ]
    stay = (HEAD.weight @ means > 0) == (HEAD.weight @ data.scores.T > 0)

    assert (hard.as_shown, hard.basis, hard.leading.reliance) == (1, None, None)
    assert "no true concepts" in hard.reason
    assert study(data, HEAD).fields["head"].as_shown == pytest.approx(stay.mean()) != 1


def test_nec_and_ncc_count_weights_and_terms():
    data = world(n_rows=100)
    data = replace(data, scores=np.sign(data.scores))
    found = study(data, LinearHead([[0, 1e-6, 0, 3], [50, 46, 3, 1]])).fields["head"]

    assert (found.nec, found.ncc) == ((1 + 4) / 2, (1 + 2) / 2)


def test_the_metric_that_leads_suits_the_task():
    data = world()
    rare = data.take((data.labels == 0) | (np.arange(len(data)) % 8 == 0))

    assert study(rare, HEAD).fields["head"].leading_metric == "auc"
    hard = study(rare, lambda scores: scores[:, 2] > 0).fields["head"]
    assert (hard.leading_metric, hard.metrics.auc) == ("balanced_accuracy", None)


def test_where_the_concepts_decide_the_label_there_is_no_reliance_to_give():
    data = world()
    found = study(data.with_inputs(labels=data.concepts[:, 0]), HEAD).fields["head"]

    assert (found.basis, found.p_value, found.leading.reliance) == (None, None, None)
    assert "decide the label" in found.reason
    assert found.leading.if_pure is not None


def test_a_clean_score_whose_truth_is_unknown_is_not_taken_for_reliance():
    data = world(leak=0)
    truth = data.concepts.astype(float)
    truth[::2, 0] = np.nan
    gaps = study(data.with_inputs(concepts=truth), HEAD).fields["head"]
    truth[:, 0] = np.nan
    absent = study(data.with_inputs(concepts=truth), HEAD).fields["head"]

    assert gaps.n_rows == 1000
    assert gaps.leading.low < 0 < gaps.leading.high
    assert (absent.leading.reliance, absent.n_concepts_pure) == (None, 3)
    assert "1 of 4 concepts have no truth" in absent.reason


def test_a_side_channel_is_a_carrier_and_is_never_shown():
    data = world(leak=0)
    side = 2.0 * data.labels - 1
    found = study(data.with_inputs(extra={"side": side}), LinearHead([0.5, 0.5, 0, 0, 9])).fields[
        "head"
    ]

    assert (found.leading.value, found.carriers[0].name) == (1, "side")
    assert found.leading.if_pure == pytest.approx(0.5, abs=0.03)
    assert found.as_shown < 0.8


@pytest.fixture(scope="module")
def classes():
    generator = np.random.default_rng(0)
    concepts = generator.integers(2, size=(1500, 5))
    weight = generator.normal(size=(4, 5)) * 4
    labels = (concepts @ weight.T - weight.sum(axis=1) / 2 + [4, 0, -2, 0]).argmax(axis=1)
    logits = 4 * (2 * concepts - 1) + 2 * generator.normal(size=concepts.shape) + 2
    return cl.ConceptData.from_arrays(logits, labels, concepts=concepts)


def fitted(inputs, labels, reads="scores"):
    model = LogisticRegression(max_iter=500).fit(inputs, labels)
    return LinearHead(model.coef_, model.intercept_, reads)


def test_a_head_that_is_given_the_wrong_thing_is_told_what_it_reads(classes):
    right = fitted(expit(classes.scores), classes.labels, "probabilities")
    predicted = with_head(classes, right)[0]
    wrong = replace(right, reads="scores")
    reversed_classes = replace(right, weight=right.weight[::-1], bias=right.bias[::-1])

    assert study(classes, right).notices == study(predicted, right).notices == []
    for data, code in ((classes, "head_fits_badly"), (predicted, "head_disagrees")):
        for head, cause in ((wrong, 'reads="probabilities"'), (reversed_classes, "another order")):
            (notice,) = study(data, head).notices
            assert (notice.code, cause in notice.message) == (code, True)
    assert study(predicted, reversed_classes).fields["head"].as_shown is None


def test_the_concepts_that_a_head_uses_most_are_found_with_or_without_it():
    data = world()
    linear = adapt_head(LinearHead([0, 1, 9, 0.1]), data)
    function = adapt_head(lambda scores: expit(scores @ [0, 1, 9, 0.1]), data)

    assert most_used_concepts(data, linear, 3) == most_used_concepts(data, function, 3) == [2, 1, 3]
    assert set(most_used_concepts(data, None, 3)) == {0, 1, 2}


def real(folder, file, head=None, reads="scores"):
    stored = np.load(folder / file)
    data = cl.ConceptData.from_arrays(
        stored["logits"],
        stored["labels"],
        concepts=stored["concepts"],
        names=stored["names"],
        predictions=stored.get("predictions"),
        extra=stored.get("c_emb"),
    )
    found = study(data, head and LinearHead(**np.load(folder / head), reads=reads))
    assert found.notices == []
    return found.fields["head"]


@pytest.mark.parametrize(
    ("arguments", "value", "relied", "error"),
    [
        (("../lenet-outputs/sequential/test.npz", "lenet-heads/logits.npz"), 0.734, 0.389, 0.007),
        (
            (
                "../lenet-outputs/sequential/test.npz",
                "lenet-heads/independent.npz",
                "probabilities",
            ),
            *(0.485, 0.099, 0.004),
        ),
        (("embeddings/test.npz", "embeddings/head.npz"), 0.947, 0.765, 0.008),
        (("icu/plain.npz",), 0.740, 0.070, 0.008),
        (("icu/plain-seed-1.npz",), 0.731, 0.066, 0.007),
        (("icu/penalised.npz",), 0.687, 0.031, 0.007),
    ],
)
def test_real_models_have_the_reliance_that_drawn_swaps_gave(
    real_data, arguments, value, relied, error
):
    found = real(real_data / "model-outputs", *arguments).leading

    assert found.overall == pytest.approx(value, abs=0.001)
    assert found.reliance == pytest.approx(relied, abs=2 * error)


@pytest.mark.parametrize(
    ("name", "if_pure", "as_shown"), [("cub-sequential", 0.93, 0.70), ("cub-joint", 0.06, 0.51)]
)
def test_real_bird_models_differ_on_pure_scores(real_data, name, if_pure, as_shown):
    found = real(real_data / "model-outputs" / name, "test.npz", "head.npz")

    assert found.leading.reliance is None
    assert (found.leading.if_pure, found.as_shown) == pytest.approx((if_pure, as_shown), abs=0.03)
