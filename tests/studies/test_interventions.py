import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import FixedThresholdClassifier

import conceptleak as cl
from conceptleak.data.head import LinearHead
from tests.mixed import samples


@pytest.fixture(scope="module")
def rows():
    data = samples.binary(n_rows=3000, scale="logit")
    return data.take(slice(2000)), data.take(slice(2000, None))


@pytest.fixture(scope="module")
def model(rows):
    return cl.MixedTreeClassifier(min_samples_leaf=25, significance=None).fit(rows[0])


@pytest.mark.parametrize("order", ["random", "uncertain"])
def test_curves_run_from_no_correction_to_the_truth(rows, model, order):
    train, test = rows
    head = LogisticRegression().fit(train.scores, train.labels)
    heads = {"labels": head.predict, "shares": head.predict_proba}
    curves = cl.intervention_curves(test, model=model, heads=heads, train=train, order=order)
    accuracy, scored = curves.accuracy, model.evaluate(test)
    assert curves.n_corrected == [0, 1, 2, 3, 4]
    assert accuracy["hard"][0] == pytest.approx(scored.hard.accuracy)
    assert accuracy["mixed"][0] == pytest.approx(scored.mixed.accuracy)
    assert accuracy["soft"][0] == pytest.approx(cl.frontier(model, test, train=train).soft.accuracy)
    assert (
        accuracy["mixed"][-1]
        == accuracy["hard"][-1]
        == pytest.approx(scored.true_concepts.accuracy)
    )
    assert accuracy["labels"] == accuracy["shares"]
    assert accuracy["labels"][-1] < accuracy["labels"][0]  # correcting a leaky model makes it worse


def test_the_least_sure_concept_is_corrected_first():
    concepts = np.random.default_rng(0).integers(2, size=(100, 3))
    scores = np.where(concepts, 0.99, 0.01)
    scores[:, 1] = np.where(concepts[:, 1], 0.45, 0.55)
    data = cl.ConceptData.from_arrays(scores, concepts[:, 1], concepts=concepts)
    curves = cl.intervention_curves(data, heads=lambda own: own[:, 1] > 0.5, order="uncertain")
    assert curves.accuracy == {"head": [0, 1, 1, 1]}


def rare_concept(labels=(0, 1), sharpness=3):
    generator = np.random.default_rng(23)
    concepts = (generator.random((3000, 2)) < [0.03, 0.5]).astype(int)
    logits = sharpness * (2 * concepts - 1) + generator.normal(size=concepts.shape)
    if sharpness < 1:
        logits -= 3  # so weak that nearly all the rows with the concept score below 0
    return cl.ConceptData.from_arrays(
        logits, np.array(labels)[concepts[:, 0]], concepts=concepts, scale="logit"
    )


@pytest.mark.parametrize("sharpness", [3, 1, 0.3])
def test_correcting_a_rare_concept_makes_a_clean_model_perfect(sharpness):
    data = rare_concept(sharpness=sharpness)
    curve = cl.intervention_curves(data, heads=lambda logits: logits[:, 0] > 0).accuracy["head"]

    assert curve == sorted(curve)
    assert curve[0] < curve[-1] == 1


@pytest.mark.filterwarnings("ignore::conceptleak.ConceptLeakWarning")
@pytest.mark.parametrize("labels", [(1, 2), ("benign", "malignant")])
def test_a_head_may_answer_in_any_usual_form(labels):
    data = rare_concept(labels, sharpness=1)
    heads = {
        "labels": lambda logits: np.array(labels)[(logits[:, 0] > 0).astype(int)],
        "indices": lambda logits: (logits[:, 0] > 0).astype(int),
        "probability": lambda logits: 1 / (1 + np.exp(-logits[:, 0])),
        "linear": LinearHead([[0, 0], [1, 0]]),
        "one row": LinearHead([1, 0]),
    }
    curves = cl.intervention_curves(data, heads=heads).accuracy

    assert all(curve == curves["labels"] for curve in curves.values())
    with pytest.raises(cl.InputError, match='head "head" returned shape'):
        cl.intervention_curves(data, heads=lambda logits: np.full(len(logits), "other"))


@pytest.mark.parametrize("classes", [(0, 1), ("benign", "malignant")])
def test_a_head_keeps_its_own_threshold(classes):
    data = samples.binary(1, 1500, n_classes=2)
    wary = FixedThresholdClassifier(LogisticRegression(), threshold=0.15)
    expected = wary.fit(data.scores, data.labels).score(data.scores, data.labels)
    named = data.with_inputs(labels=np.array(classes)[data.labels])
    assert cl.intervention_curves(named, heads=wary).accuracy["head"][0] == pytest.approx(expected)


def birds():
    generator = np.random.default_rng(0)
    concepts = generator.integers(2, size=(400, 3))
    names = ["wing::black", "wing::red", "tail"]
    scores = generator.random((400, 3))
    return cl.ConceptData.from_arrays(scores, concepts[:, 0], concepts=concepts, names=names)


@pytest.mark.parametrize("by", ["group", {"wing": ["wing::black", "wing::red"]}])
def test_a_group_is_corrected_in_one_step_and_a_callback_is_told_which_cells(by):
    data, told = birds(), []

    def intervene(corrected):
        told.append(corrected)
        return np.where(corrected, data.concepts, data.scores)[:, 0] > 0.5

    head = LinearHead([1, 0, 0], [-0.5])
    curves = cl.intervention_curves(data, heads=head, intervene=intervene, by=by)

    assert (curves.unit, curves.n_corrected) == ("groups", [0, 1, 2])
    assert all((mask[:, 0] == mask[:, 1]).all() for mask in told)
    assert curves.accuracy["model"] == curves.accuracy["head"]
    given = cl.intervention_curves(data, heads=head, by=by, order=["tail", "wing"])
    assert given.accuracy["head"] == [curves.accuracy["head"][0]] * 2 + [1]


def test_bands_are_binomial_over_rows_and_wider_over_shared_orders():
    data, head = birds(), LinearHead([1, 0, 0], [-0.5])
    by_row = cl.intervention_curves(data, heads=head, n_repeats=10).to_frame()
    shared = cl.intervention_curves(data, heads=head, n_repeats=10, order="shared").to_frame()
    widths = [table["head high"] - table["head low"] for table in (by_row, shared)]
    start = by_row["head"][0]

    assert widths[0][0] == pytest.approx(2 * 1.96 * np.sqrt(start * (1 - start) / 400), rel=0.01)
    assert widths[1][0] == pytest.approx(widths[0][0])
    assert widths[1][1] > 3 * widths[0][1]


def test_balanced_accuracy_weighs_the_classes_alike():
    data = rare_concept(sharpness=1)
    curves = cl.intervention_curves(data, heads=LinearHead([1, 0]), metric="balanced_accuracy")

    expected = balanced_accuracy_score(data.labels, data.scores[:, 0] > 0)
    assert curves.accuracy["head"][0] == pytest.approx(expected)


def test_a_head_that_reads_only_embeddings_is_sent_to_the_callback():
    data = birds().with_inputs(extra=np.ones((400, 3, 2)))
    with pytest.raises(cl.InputError, match="intervene="):
        cl.intervention_curves(data, heads=LinearHead(np.ones((2, 6))))


def test_a_tree_is_corrected_on_the_rows_and_concepts_that_have_truth(rows, model):
    test = rows[1]
    truth = np.column_stack([test.concepts, np.full(len(test), np.nan)])
    truth[:10] = np.nan
    scores, names = np.column_stack([test.scores, test.scores[:, 0]]), [*test.names, "risk"]
    wider = cl.ConceptData.from_arrays(scores, test.labels, concepts=truth, names=names)
    with pytest.warns(cl.ConceptLeakWarning, match='10 of 1,000 rows, and "risk"'):
        found = cl.intervention_curves(wider, model=model, train=wider)
    known = test.take(slice(10, None))
    expected = cl.intervention_curves(known, model=model, train=known)
    assert found.accuracy == expected.accuracy


def test_classes_whose_numbers_look_like_a_measurement(rows):
    test = rows[1]
    labels = 100 + np.arange(len(test)) % 25
    data = cl.ConceptData.from_arrays(test.scores, labels, concepts=test.concepts)
    assert data.label_kind == "numeric"
    curves = cl.intervention_curves(data, heads=lambda scores: labels)
    assert curves.accuracy["head"] == [1.0] * 5
