import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB

import conceptleak as cl
from conceptleak import ConceptLeakWarning, InputError
from conceptleak.data.scales import to_logits, to_probabilities
from tests.mixed import samples


def thirds(data):
    return (data.take(slice(start, None, 3)) for start in range(3))


TRAIN, JUDGED, FRESH = thirds(samples.mixed(2, 2400))
HEAD = LogisticRegression(max_iter=500).fit(TRAIN.scores, TRAIN.labels)


@pytest.fixture(scope="module")
def model():
    return cl.MixedTreeClassifier(min_samples_leaf=40, significance=None).fit(TRAIN)


@pytest.fixture(scope="module")
def shipped(model):
    return model.admit(JUDGED, head=HEAD, max_share=0.5)


def exported(model, folder, **inputs):
    model.export_onnx(folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    outputs = session.run(None, {name: part.astype(np.float64) for name, part in inputs.items()})
    return dict(zip([output.name for output in session.get_outputs()], outputs, strict=True))


def assert_all_forms_agree(model, data, folder, **extra):
    live = model.trace(data)
    model.save(folder / "model.json")
    np.testing.assert_array_equal(
        cl.load(folder / "model.json").predict_proba(data), live.probabilities
    )
    graph = exported(model, folder, scores=data.scores, **extra)
    assert graph["label"].tolist() == live.predictions.tolist()
    np.testing.assert_allclose(graph["probabilities"], live.probabilities, atol=1e-9)
    for name in ("uses_head", "rule_agrees", "changed_by_leakage"):
        np.testing.assert_array_equal(graph[name], getattr(live, name))


def test_the_head_decides_on_admitted_paths_and_hard_rules_on_the_others(model, shipped):
    trace, rules = shipped.trace(FRESH.scores), model.prune(0).predict(FRESH)
    np.testing.assert_array_equal(trace.uses_head, np.isin(trace.paths, shipped.admitted_paths_))
    expected = np.where(trace.uses_head, HEAD.predict(FRESH.scores), rules)
    np.testing.assert_array_equal(trace.predictions, expected)
    np.testing.assert_array_equal(trace.rule_agrees, expected == rules)
    assert 0.4 < shipped.trace(JUDGED).uses_head.mean() <= 0.5
    assert model.admitted_paths_ == [] and model.n_leaky_splits_ > 0


def test_the_path_where_the_head_gains_most_for_each_row_comes_first(model):
    hard = model.prune(0).trace(JUDGED)
    better = 1.0 * (HEAD.predict(JUDGED.scores) == JUDGED.labels) - (
        hard.predictions == JUDGED.labels
    )
    best = pd.Series(better).groupby(hard.paths).mean().idxmax()
    share = np.mean(hard.paths == best) + 1e-9
    assert model.admit(JUDGED, head=HEAD.predict, max_share=share).admitted_paths_ == [best]


def test_a_target_accuracy_is_just_reached_or_refused(model):
    small = model.admit(JUDGED, head=HEAD, target_accuracy=0.73)
    fewer = (small.choose({path: "hard"}) for path in small.admitted_paths_)
    assert small.score(JUDGED, JUDGED.labels) >= 0.73
    assert max(one.score(JUDGED, JUDGED.labels) for one in fewer) < 0.73
    with pytest.raises(InputError, match=r"The most is 0\."):
        small.admit(target_accuracy=0.999)


@pytest.mark.parametrize(
    "head",
    [
        HEAD,
        HEAD.predict,
        HEAD.decision_function,
        lambda scores: HEAD.predict_proba(scores).argmax(axis=1),
        lambda scores: pd.DataFrame(HEAD.predict_proba(scores), columns=HEAD.classes_).iloc[
            :, ::-1
        ],
        cl.LinearHead(HEAD.coef_, HEAD.intercept_),
    ],
)
def test_with_every_path_admitted_it_is_the_head_itself(model, head):
    whole = model.admit(JUDGED, head=head, max_share=1)
    np.testing.assert_array_equal(whole.predict(FRESH), HEAD.predict(FRESH.scores))
    assert whole.predict(FRESH.scores[:1]) == HEAD.predict(FRESH.scores[:1])


@pytest.mark.parametrize(
    "head",
    [
        cl.LinearHead(HEAD.coef_[[1, 2, 0]], HEAD.intercept_[[1, 2, 0]]),
        lambda scores: HEAD.predict_proba(scores)[:, [1, 2, 0]],
        lambda scores: HEAD.predict_proba(scores)[:, [1, 2, 0]].argmax(axis=1),
    ],
)
def test_a_stated_order_of_classes_stays_with_the_head(model, head):
    rows = JUDGED.with_inputs(classes=HEAD.classes_[[1, 2, 0]])
    whole = model.admit(rows, head=head, max_share=1)
    np.testing.assert_array_equal(whole.predict(FRESH), HEAD.predict(FRESH.scores))


def test_a_head_keeps_its_own_threshold_and_one_small_logit_stays_a_logit():
    train, judged, fresh = thirds(samples.binary(1, 1500, n_classes=2))
    model, plain = cl.MixedTreeClassifier().fit(train), LogisticRegression()
    wary = FixedThresholdClassifier(plain, threshold=0.4).fit(train.scores, train.labels)
    shipped = model.admit(judged, head=wary, max_share=1)
    np.testing.assert_array_equal(shipped.predict(fresh), wary.predict(fresh.scores))
    logits = plain.fit(train.scores, train.labels).decision_function(fresh.scores)
    row = np.flatnonzero((logits > 0) & (logits < 0.5))[:1]
    shipped = model.admit(judged, head=plain.decision_function, max_share=1)
    assert shipped.predict_proba(fresh.take(row))[0, 1] == pytest.approx(expit(logits[row[0]]))


def test_predictions_stand_in_for_a_head_that_no_file_holds(model, tmp_path):
    bayes = GaussianNB().fit(TRAIN.scores, TRAIN.labels)
    judged, fresh = (
        rows.with_inputs(predictions=bayes.predict_proba(rows.scores)) for rows in (JUDGED, FRESH)
    )
    live = model.admit(JUDGED, head=bayes, max_share=0.5)
    expected = live.predict(FRESH)
    np.testing.assert_array_equal(model.admit(judged, max_share=0.5).predict(fresh), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(live)).predict(FRESH), expected)
    with pytest.warns(ConceptLeakWarning, match="is left out"):
        live.save(tmp_path / "model.json")
    loaded = cl.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict(fresh), expected)
    again = loaded.admit(JUDGED, head=bayes, paths=loaded.admitted_paths_)
    np.testing.assert_array_equal(again.predict(FRESH), expected)
    with pytest.raises(InputError, match="no head to run"):
        loaded.predict(FRESH)
    with pytest.raises(InputError, match="only predictions"):
        loaded.predict(fresh, {"edema": 1})
    with pytest.raises(InputError, match="only a linear head"):
        live.export_onnx(tmp_path / "model.onnx")


@pytest.mark.filterwarnings("ignore:The veto of concept")
@pytest.mark.parametrize("scale", ["logit", "probability"])
@pytest.mark.parametrize("reads", ["scores", "probabilities", "logits"])
def test_a_linear_head_is_saved_and_exported(tmp_path, scale, reads):
    train, judged, fresh = thirds(samples.mixed(3, 900, scale))
    convert = {"probabilities": to_probabilities, "logits": to_logits}.get(reads, lambda s, *_: s)
    fitted = LogisticRegression().fit(convert(train.scores, scale, train.schema), train.labels)
    head = cl.LinearHead(fitted.coef_, fitted.intercept_, reads)
    model = cl.MixedTreeClassifier(significance=None, subtree_scores="all").fit(train)
    fresh.scores[0, 3] = np.inf if scale == "logit" else 1.0
    assert_all_forms_agree(model.admit(judged, head=head, max_share=0.6), fresh, tmp_path)
    blind = model.veto(concepts=["size", "mass"]).admit(judged, head=head, max_share=1)
    assert_all_forms_agree(blind, fresh, tmp_path)


def test_a_head_may_read_columns_in_its_own_order_and_a_side_channel(tmp_path):
    data = samples.binary(2, 900, n_classes=2).with_inputs(names=list("abcd"))
    train, judged, fresh = thirds(data.with_inputs(extra={"side": data.labels + data.scores[:, 0]}))
    turned = cl.ConceptData.from_arrays(
        judged.scores[:, ::-1], judged.labels, names=list("dcba"), extra=judged.extra
    )
    head = cl.LinearHead([[0.0, 0.0, 0.0, -9.0, 9.0]], [-4.5])
    with pytest.warns(ConceptLeakWarning, match="scores alone"):
        shipped = cl.MixedTreeClassifier().fit(train).admit(turned, head=head, max_share=1)
    np.testing.assert_array_equal(shipped.predict(fresh), fresh.labels)
    assert_all_forms_agree(shipped, fresh, tmp_path, extra=fresh.extra["side"])
    with pytest.raises(InputError, match='also reads "side"'):
        shipped.predict(fresh.scores)


def test_a_linear_estimator_without_probabilities_is_saved_too(model, tmp_path):
    ridge = RidgeClassifier().fit(TRAIN.scores[:, ::-1], TRAIN.labels)
    frame = pd.DataFrame(JUDGED.scores, columns=JUDGED.names).iloc[:, ::-1]
    whole = model.admit(frame, JUDGED.labels, head=ridge, max_share=1)
    np.testing.assert_array_equal(whole.predict(FRESH), ridge.predict(FRESH.scores[:, ::-1]))
    assert_all_forms_agree(whole, FRESH, tmp_path)


def test_a_head_still_reads_the_concepts_that_have_no_truth():
    truth = np.where(np.arange(7) == 6, np.nan, TRAIN.concepts)
    rows = cl.ConceptData.from_arrays(TRAIN.scores, TRAIN.labels, concepts=truth, names=TRAIN.names)
    with pytest.warns(ConceptLeakWarning):
        whole = cl.MixedTreeClassifier().fit(rows).admit(JUDGED, head=HEAD, max_share=1)
    np.testing.assert_array_equal(whole.predict(FRESH), HEAD.predict(FRESH.scores))
    assert whole.evaluate(FRESH).reliance.value is None


def test_a_correction_reroutes_the_row_and_reaches_the_head(model):
    whole = model.admit(JUDGED, head=HEAD, max_share=1)
    typical = JUDGED.scores[JUDGED.scores[:, 3] > 0, 3].mean()
    corrected = FRESH.scores.copy()
    corrected[corrected[:, 3] <= 0, 3] = typical
    trace = whole.trace(FRESH, {"edema": 1})
    np.testing.assert_array_equal(trace.paths, model.trace(corrected).paths)
    np.testing.assert_allclose(trace.probabilities, HEAD.predict_proba(corrected), atol=1e-6)
    curves = cl.intervention_curves(FRESH, model=whole, n_repeats=1).accuracy["mixed"]
    assert curves[-1] == pytest.approx(
        np.mean(whole.predict(FRESH, FRESH.concepts) == FRESH.labels)
    )


def test_vetoes_and_a_budget_of_nothing_hold_against_the_head(shipped):
    path = shipped.admitted_paths_[0]
    vetoed = shipped.veto(paths=path)
    assert vetoed.admitted_paths_ == shipped.admitted_paths_[1:]
    assert path not in vetoed.admit(max_share=1).admitted_paths_
    with pytest.raises(InputError, match="was vetoed"):
        vetoed.admit(paths=[path])
    assert shipped.prune(0).admitted_paths_ == []

    with pytest.warns(ConceptLeakWarning, match="no path is admitted"):
        blind = shipped.veto(concepts="edema")
    assert blind.admitted_paths_ == []
    blind, surer = blind.admit(JUDGED, head=HEAD, max_share=1), FRESH.scores * [1, 1, 1, 3, 1, 1, 1]
    np.testing.assert_allclose(blind.predict_proba(surer), blind.predict_proba(FRESH), atol=1e-6)


def test_explanations_say_who_decided(shipped):
    trace = shipped.trace(FRESH)
    for row, why in enumerate(shipped.explain(FRESH.take(slice(60)))):
        assert (why.prediction, why.uses_head) == (trace.predictions[row], trace.uses_head[row])
        assert ("your head decided" in str(why)) == why.uses_head
        assert ("The rule agrees" in str(why)) == (why.uses_head and trace.rule_agrees[row])


def test_the_frontier_runs_from_the_rules_to_the_head(shipped):
    scored, points = shipped.evaluate(FRESH), cl.frontier(shipped, FRESH).points
    assert points[0].accuracy == scored.hard.accuracy
    assert points[-1].accuracy == scored.head.accuracy == HEAD.score(FRESH.scores, FRESH.labels)
    for point in points[::3]:
        assert shipped.admit(max_share=point.max_share).score(FRESH, FRESH.labels) == point.accuracy
    assert "Rows on admitted paths" in cl.render(shipped).html()


def test_evaluate_gives_the_reliance_that_an_audit_of_the_predictions_would(shipped):
    scored = shipped.evaluate(FRESH)
    for model, found in ((shipped, scored.reliance), (shipped.prune(0), scored.hard_reliance)):
        expected = cl.metrics(FRESH, predictions=model.predict_proba(FRESH))
        assert found.value == pytest.approx(expected["reliance"])
        assert found.undisputed == pytest.approx(expected["undisputed_reliance"])
    assert scored.reliance.low > scored.hard_reliance.value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"head": cl.LinearHead(np.ones((3, 5)))}, "reads 5 columns"),
        ({"head": cl.LinearHead(np.ones((4, 7)))}, "has 4 outputs"),
        ({"head": cl.LinearHead(np.ones((1, 7)))}, "the model's classes"),
        ({"head": GaussianNB().fit(TRAIN.scores, np.char.upper(TRAIN.labels))}, "classes are"),
        ({"head": lambda scores: scores[:, :3] * np.nan}, "NaN"),
        ({"head": None}, "no head to admit"),
        ({"max_share": 50}, "from 0 to 1"),
        ({"paths": [0]}, "one of max_share"),
        ({"max_share": None, "paths": [999]}, "no path 999"),
        ({"X": None}, "labelled rows"),
        ({"X": JUDGED.scores}, "no labels"),
        ({"X": samples.mixed(2, 300, "probability")}, "would read converted ones"),
    ],
)
def test_bad_input_gets_a_clear_error(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.admit(**{"X": JUDGED, "head": HEAD, "max_share": 0.5} | arguments)


def test_a_head_that_loses_is_doubted_and_not_admitted(model):
    with pytest.warns(ConceptLeakWarning, match="order of its columns"):
        shipped = model.admit(JUDGED, head=cl.LinearHead(-HEAD.coef_), max_share=0.9)
    assert shipped.admitted_paths_ == []


@pytest.mark.parametrize(
    "damage", [{"n_rows": [1]}, {"columns": ["edema"]}, {"typical": [[0.0], [1.0]]}, None]
)
def test_a_damaged_head_is_refused(shipped, tmp_path, damage):
    shipped.save(file := tmp_path / "model.json")
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"head": damage and stored["head"] | damage}))
    with pytest.raises(InputError, match="Damaged"):
        cl.load(file)


def test_half_of_the_lenets_rows_buy_most_of_its_accuracy(real_data, tmp_path):
    folder = real_data / "lenet-outputs" / "sequential"
    train, judged, test = (cl.read(folder / f"{n}.npz") for n in ("train", "validation", "test"))
    weights = np.load(real_data / "model-outputs" / "lenet-heads" / "logits.npz")
    head = cl.LinearHead(weights["weight"], weights["bias"])
    half = cl.MixedTreeClassifier().fit(train).admit(judged, head=head, max_share=0.5)
    assert half.score(test, test.labels) >= 0.64 and half.trace(test).uses_head.mean() < 0.51
    assert_all_forms_agree(half, test, tmp_path)
    own = softmax(test.scores @ weights["weight"].T + weights["bias"], axis=1).argmax(axis=1)
    np.testing.assert_array_equal(half.admit(max_share=1).predict(test), own)
