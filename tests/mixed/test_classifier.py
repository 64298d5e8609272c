import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import torch
from scipy.special import expit
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from conceptleak import ConceptData, ConceptLeakWarning, InputError, MixedTreeClassifier
from tests.mixed import samples


@pytest.fixture(scope="module")
def data():
    return samples.mixed()


@pytest.fixture(scope="module")
def model(data):
    return samples.untested().fit(data)


@pytest.mark.filterwarnings("ignore::conceptleak.ConceptLeakWarning")
@parametrize_with_checks([MixedTreeClassifier()])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_over_the_leaf_size(routing):
    data = samples.mixed(1)
    template = samples.untested(names=data.names)
    search = GridSearchCV(template, {"min_samples_leaf": [20, 500]}, cv=GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(data.scores, data.labels, concepts=data.concepts, groups=np.arange(900) // 3)
    assert search.best_params_ == {"min_samples_leaf": 20}
    assert search.best_estimator_.tree_gain_ > 0


@pytest.mark.parametrize("kind", ["pandas", "polars", "torch", "lists"])
def test_frames_tensors_and_lists_give_the_same_model(data, model, kind):
    convert = {
        "pandas": lambda own: pd.DataFrame(own, columns=data.names),
        "polars": lambda own: pl.DataFrame(own, schema=data.names, orient="row"),
        "torch": lambda own: torch.tensor(own, requires_grad=own.dtype.kind == "f"),
        "lists": np.ndarray.tolist,
    }[kind]
    other = samples.untested(names=data.names if kind in ("torch", "lists") else None)
    other.fit(convert(data.scores), data.labels.tolist(), concepts=convert(data.concepts))
    assert other.describe() == model.describe()
    assert (other.predict(convert(data.scores)) == model.predict(data)).all()


def test_other_columns_of_a_frame_are_left_aside(data, model):
    frame = pd.DataFrame(data.scores, columns=data.names).assign(note="text").iloc[:, ::-1]
    assert (model.predict(frame) == model.predict(data)).all()


def test_labels_of_any_hashable_type(data):
    by_label = {"benign": ("b", 1), "malignant": 7, "unsure": "u"}
    model = samples.untested().fit(data, [by_label[label] for label in data.labels])
    assert set(model.predict(data).tolist()) == set(by_label.values())


def test_the_automatic_leaf_size_shrinks_with_many_classes():
    few, many = samples.binary(n_rows=2000), samples.binary(n_rows=2000)
    assert samples.untested().fit(few).min_samples_leaf_ == 50
    assert samples.untested().fit(many, np.arange(2000) % 100).min_samples_leaf_ == 5


def test_without_true_concepts_nothing_is_said_about_leakage(data):
    with pytest.warns(ConceptLeakWarning, match="says nothing about leakage"):
        model = samples.untested().fit(data.scores, data.labels)
    assert model.n_leaky_splits_ == 0
    assert model.describe()["settings"]["true_concepts"] is False


def test_a_path_is_chosen_by_the_scores_as_given_and_a_users_threshold():
    concepts = np.repeat([[0], [1]], 50, axis=0)
    scores = 0.1 + 0.2 * concepts + np.linspace(0, 0.01, 100)[:, None]  # calibration would lift 0.3
    scores[-1] = 0.9  # Scores that never cross 0.5 would get a cutoff of their own.
    model = samples.untested().fit(scores, concepts[:, 0], concepts=concepts)
    assert model.predict([[0.31], [0.5], [0.51]]).tolist() == [0, 0, 1]
    model.set_params(thresholds={"c0": 0.2}).fit(scores, concepts[:, 0], concepts=concepts)
    assert model.predict([[0.19], [0.21]]).tolist() == [0, 1]
    model.set_params(scale="logit").fit(scores, concepts[:, 0], concepts=concepts)
    assert model.predict([[np.log(0.19 / 0.81)], [np.log(0.21 / 0.79)]]).tolist() == [0, 1]


def test_similarities_that_never_change_sign_get_a_learnt_cutoff():
    data = samples.binary(scale="logit")
    similarities = 0.2 + data.scores / 50
    model = samples.untested(scale="raw").fit(similarities, data.labels, concepts=data.concepts)
    on_true_path = model.trace(similarities).paths == model.hard_tree_.apply(data.concepts)
    assert on_true_path.mean() > 0.8


def test_saturated_logits_are_scores_like_any_other(data):
    scores = np.where(np.abs(data.scores) > 3, np.inf * data.scores, data.scores)
    model = samples.untested(names=data.names).fit(scores, data.labels, concepts=data.concepts)
    assert np.isfinite([split["threshold"] for split in samples.leaky_splits(model)]).all()
    assert model.score(scores, data.labels) > model.prune(0).score(scores, data.labels)


@pytest.mark.parametrize(("fitted", "given"), [("logit", "probability"), ("probability", "logit")])
def test_a_changed_scale_is_converted_aloud(fitted, given):
    model = samples.untested().fit(samples.mixed(scale=fitted))
    with pytest.warns(ConceptLeakWarning, match=f"look like {given} scores, and were converted"):
        converted = model.predict_proba(samples.mixed(1, scale=given).scores)
    np.testing.assert_array_equal(converted, model.predict_proba(samples.mixed(1, scale=fitted)))


@pytest.mark.filterwarnings("error")
def test_one_row_of_small_logits_is_not_taken_for_probabilities():
    model = samples.untested().fit(samples.binary(scale="logit"))
    row = np.full((1, 4), 0.3)
    assert model.apply(row)[0] == model.apply(np.vstack([row, -row]))[0]


@pytest.mark.parametrize("fault", ["percentages", "above one", "placeholder"])
def test_what_is_neither_probabilities_nor_logits_is_refused(fault):
    data = samples.binary(scale="probability")
    model = samples.untested().fit(data)
    scores = data.scores * (100 if fault == "percentages" else 1)
    scores[0, 0] = {"percentages": 50, "above one": 1.2, "placeholder": -1}[fault]
    with pytest.raises(InputError, match="do not look like logits either"):
        model.predict(scores)


def test_a_stated_scale_settles_logits_that_are_all_positive():
    data = samples.binary(scale="probability")
    model, logits = samples.untested().fit(data), np.full((1, 4), 2.0)
    stated = ConceptData.from_arrays(logits, names=data.names, scale="logit")
    with pytest.warns(ConceptLeakWarning, match="are logit scores, and were converted"):
        assert model.apply(stated) == model.apply(expit(logits))


def test_raw_scores_convert_to_nothing(data):
    model = samples.untested(scale="raw").fit(data)
    with pytest.raises(InputError, match="fitted on raw scores, but these look like probability"):
        model.predict(expit(data.scores))


def test_explanations_give_the_rules_that_each_row_obeys(data, model):
    trace, paths = model.trace(data), model.describe()["paths"]
    explanations = model.explain(data)
    assert [own.prediction for own in explanations] == model.predict(data).tolist()
    assert [own.hard_prediction for own in explanations] == model.prune(0).predict(data).tolist()
    assert [own.changed_by_leakage for own in explanations] == trace.changed_by_leakage.tolist()
    assert trace.changed_by_leakage.any()
    for explanation in explanations:
        hard = [rule.text for rule in explanation.rules if rule.kind == "hard"]
        assert " and ".join(hard) == paths[explanation.path]["rule"]
        for rule in explanation.rules[len(hard) :]:
            operator, threshold = rule.text.split()[-2:]
            margin = rule.score - float(threshold)
            assert (margin if operator == ">" else -margin) > -0.001
    changed = str(explanations[trace.changed_by_leakage.argmax()])
    assert all(words in changed for words in ("hard:", "leaky: P(", "Leakage changed this"))


def test_evaluation_equals_scikit_learns_metrics(data, model):
    scored = model.evaluate(data)
    for own, reference in ((scored.mixed, model), (scored.hard, model.prune(0))):
        predicted, shares = reference.predict(data), reference.predict_proba(data)
        assert own.accuracy == metrics.accuracy_score(data.labels, predicted)
        balanced = metrics.balanced_accuracy_score(data.labels, predicted)
        assert own.balanced_accuracy == pytest.approx(balanced)
        assert own.auc == pytest.approx(
            metrics.roc_auc_score(data.labels, shares, multi_class="ovr")
        )
    right, paths = model.predict(data) == data.labels, model.trace(data).paths
    table = scored.to_frame()
    np.testing.assert_allclose(table["mixed_accuracy"], pd.Series(right).groupby(paths).mean())
    assert scored.true_concepts.accuracy == np.mean(
        model.predict(data, data.concepts) == data.labels
    )


def test_evaluation_on_few_rows_and_on_strange_labels(data, model):
    scored = model.evaluate(data.take([0]))
    assert scored.mixed.auc is None
    assert sum(path.mixed_accuracy is not None for path in scored.paths) == 1
    with pytest.warns(ConceptLeakWarning, match='no class "other"'):
        strange = model.evaluate(data.scores[:2], [model.predict(data)[0], "other"])
    assert strange.mixed.accuracy == 0.5
    with pytest.raises(InputError, match="None of the labels"):
        model.evaluate(data.scores[:2], [0, 1])


def test_a_model_survives_pickling_for_parallel_work(data, model):
    assert (pickle.loads(pickle.dumps(model)).predict(data) == model.predict(data)).all()


def spoilt(matrix, value):
    matrix = matrix.astype(float)
    matrix[5, 3] = value
    return matrix


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda d: (d.scores, d.labels[1:], d.concepts),
            r"labels has shape \(899,\).*one value per",
        ),
        (lambda d: (d.scores, d.labels, d.concepts.T), "transposed"),
        (lambda d: (d.scores, d.labels, d.concepts[:, 1:]), r"shape \(900, 6\).*same rows"),
        (
            lambda d: (spoilt(d.scores, np.nan), d.labels, d.concepts),
            'index 5, column "edema".*Drop',
        ),
        (
            lambda d: (d.scores, d.labels, spoilt(d.concepts, 2)),
            '0 or 1.*"edema" are grades',
        ),
        (lambda d: (d.scores, d.scores[:, 0], d.concepts), "continuous.*few classes"),
        (lambda d: (d.scores, [None, *d.labels[1:]], d.concepts), "labels, row index 0.*missing"),
    ],
)
def test_bad_arrays_get_the_place_and_the_remedy(data, spoil, message):
    scores, labels, concepts = spoil(data)
    with pytest.raises(InputError, match=f"(?s){message}"):
        samples.untested(names=data.names).fit(scores, labels, concepts=concepts)


def test_a_missing_column_is_named(data, model):
    scores, concepts = (pd.DataFrame(m, columns=data.names) for m in (data.scores, data.concepts))
    with pytest.warns(ConceptLeakWarning, match='has no true concepts: "mass"'):
        samples.untested().fit(scores, data.labels, concepts=concepts.drop(columns="mass"))
    with pytest.raises(InputError, match='X lacks the column "mass"'):
        model.predict(scores.rename(columns={"mass": "lump"}))
    with pytest.raises(InputError, match='X lacks the column "mass"'):
        model.predict(ConceptData.from_arrays(scores.drop(columns="mass")))


@pytest.mark.parametrize(
    "parameters",
    [
        *({"min_samples_leaf": size} for size in (0, 0.5, "big", True)),
        *({"significance": level} for level in (0, 5, "0.05")),
        *({"max_tree_gain": bits} for bits in (-1, np.nan)),
        *({"class_weight": weights} for weights in ("even", {"benign": 0}, {"bening": 2})),
        *({"thresholds": own} for own in (0.5, {"edema": 1}, {"size": 0.5}, {"lump": 0.5})),
        *({name: "other"} for name in ("algorithm", "criterion", "calibration", "scale")),
        {"routing": "joint"},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused(data, parameters):
    with pytest.raises(InputError):
        samples.untested(**parameters).fit(data)


@pytest.mark.parametrize("method", ["explain", "trace", "evaluate", "prune", "choose", "save"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(samples.untested(), method)(0)
