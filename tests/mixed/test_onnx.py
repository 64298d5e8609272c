import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import conceptleak as cl
from tests.mixed import samples


def assert_same(model, scores, tmp_path):
    path = tmp_path / "model.onnx"
    model.export_onnx(path)
    onnx.checker.check_model(onnx.load(path), full_check=True)
    session = onnxruntime.InferenceSession(path)
    labels, shares, paths, changed = session.run(None, {"scores": scores.astype(np.float64)})
    expected = model.trace(scores)
    assert labels.tolist() == expected.predictions.tolist()
    np.testing.assert_array_equal(shares, expected.probabilities)
    np.testing.assert_array_equal(paths, expected.paths)
    np.testing.assert_array_equal(changed, expected.changed_by_leakage)
    return session


@pytest.mark.parametrize("algorithm", ["cart", "chaid"])
@pytest.mark.parametrize("scale", ["logit", "probability"])
@pytest.mark.parametrize("calibration", ["auto", "platt", None])
def test_onnxruntime_gives_the_same_answers(tmp_path, algorithm, scale, calibration):
    data = samples.mixed(0, 2000, scale)
    model = samples.untested(
        min_samples_leaf=5, algorithm=algorithm, calibration=calibration, thresholds={"mass": 0.3}
    ).fit(data)
    fresh = samples.mixed(1, 2000, scale).scores
    extremes = [0.0, 0.5, 1.0] if scale == "probability" else [-np.inf, 0.0, 800.0, np.inf]
    ties = np.random.default_rng(0).choice(extremes, size=fresh.shape)
    assert_same(model, np.vstack([data.scores, fresh, fresh.round(1), ties]), tmp_path)


@pytest.mark.parametrize("algorithm", ["cart", "chaid"])
def test_scores_on_a_threshold_and_just_past_it(tmp_path, algorithm):
    data = samples.binary(n_rows=1500)
    model = samples.untested(min_samples_leaf=10, algorithm=algorithm).fit(data)
    tree = model._model.tree
    blocks = []
    for column, threshold in zip(
        tree.column[tree.is_leaky], tree.threshold[tree.is_leaky], strict=True
    ):
        for value in (threshold, np.nextafter(threshold, 1)):
            blocks.append(data.scores[:200].copy())
            blocks[-1][:, column] = value
    assert (model.apply(np.vstack(blocks[::2])) != model.apply(np.vstack(blocks[1::2]))).any()
    assert_same(model, np.vstack(blocks), tmp_path)


def test_a_tree_of_one_leaf(tmp_path):
    data = samples.binary()
    model = samples.untested(min_samples_leaf=1000).fit(data)
    assert model.n_nodes_ == 1
    assert_same(model, data.scores, tmp_path)


@pytest.mark.parametrize("routing", ["sequential", "joint"])
def test_two_encoders_in_the_users_column_order(tmp_path, routing):
    data = samples.mixed()
    both = cl.with_joint(data, samples.second_encoder(data))
    frame = pd.DataFrame(both.scores, columns=both.names).iloc[:, ::-1]
    model = samples.untested(min_samples_leaf=10, routing=routing)
    model.fit(frame, data.labels, concepts=pd.DataFrame(data.concepts, columns=data.names))
    session = assert_same(model.choose({0: "sequential", 1: "hard"}), frame.to_numpy(), tmp_path)
    assert json.loads(session.get_modelmeta().custom_metadata_map["columns"]) == list(frame)


def test_the_lenet_with_its_half_precision_ties(tmp_path, real_data):
    folder = real_data / "lenet-outputs" / "sequential"
    model = samples.untested(min_samples_leaf=5).fit(cl.read(folder / "train.npz"))
    assert_same(model, cl.read(folder / "validation.npz").scores, tmp_path)
