import numpy as np
import onnxruntime
import pandas as pd
import pytest

import conceptleak as cl
from tests.mixed import samples

FIRST = samples.mixed(4, 1500)
DATA = samples.second_encoder(FIRST)


@pytest.fixture(scope="module")
def models():
    settings = {"min_samples_leaf": 60, "calibration": None}
    return [
        cl.MixedTreeClassifier(subtree_rows=rows, **settings).fit(DATA)
        for rows in ("true", "predicted")
    ]


def test_each_leaf_holds_the_rows_that_really_reach_it(models, tmp_path):
    model = models[1]
    nodes, shares = model.apply(DATA), model.predict_proba(DATA)
    observed = pd.get_dummies(DATA.labels).groupby(nodes).transform("mean").to_numpy()
    is_counted = np.bincount(nodes)[nodes] >= 10
    np.testing.assert_allclose(shares[is_counted], observed[is_counted])
    assert model.score(DATA, DATA.labels) > models[0].score(DATA, DATA.labels) + 0.05
    model.save(tmp_path / "model.json")
    model.export_onnx(tmp_path / "model.onnx")
    assert cl.load(tmp_path / "model.json").describe() == model.describe()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    _, exported, _, changed = session.run(None, {"scores": DATA.scores.astype(np.float64)})
    np.testing.assert_array_equal(exported, shares)
    np.testing.assert_array_equal(changed, model.trace(DATA).changed_by_leakage)


def test_the_hard_rules_stay_those_of_the_true_concepts(models):
    plain, model = models
    hard, trace = plain.prune(0).predict(DATA), model.trace(DATA)
    np.testing.assert_array_equal(trace.hard_predictions, hard)
    np.testing.assert_array_equal(model.prune(0).predict(DATA), hard)
    path = trace.paths[trace.changed_by_leakage][0]
    assert model.veto(paths=path).trace(DATA).rule_agrees[trace.paths == path].all()
    np.testing.assert_array_equal(
        model.predict(DATA, DATA.concepts), plain.predict(DATA, DATA.concepts)
    )
    assert "encoder's mistakes" in cl.render(model).text(width=300)


def test_the_joint_lenets_mistakes_tell_the_digit(real_data):
    train, test = (cl.read(real_data / f"lenet-outputs/joint/{n}.npz") for n in ("train", "test"))
    scored = (
        cl.MixedTreeClassifier(subtree_rows="predicted", calibration=None).fit(train).evaluate(test)
    )
    assert scored.mixed.accuracy > 0.9
    assert scored.hard_reliance.value == pytest.approx(0.28, abs=0.02)
