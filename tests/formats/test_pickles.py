"""Pickles of every release open through `load`, and today's name no class of ours."""

import json
import os
import pickle
import pickletools
from dataclasses import replace
from datetime import date

import joblib
import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from tests.formats.test_stored_files import FOLDERS, assert_holds, each_release, stored

FIRST, SECOND = FOLDERS[:2]
needs_numpy_2 = pytest.mark.xfail(
    np.__version__ == "1.26.0", reason="NumPy reads the pickles of NumPy 2 from 1.26.1 on."
)
either_way = pytest.mark.parametrize("trusted", [False, pytest.param(True, marks=needs_numpy_2)])


def test_an_audit_is_the_one_in_its_json():
    assert cl.load(FIRST / "audit.pickle") == cl.load(FIRST / "audit.json")


@each_release
@either_way
def test_results_keep_every_field_and_render(folder, trusted):
    then = cl.load(folder / "studies.pickle", trusted=trusted)
    for result, content in zip(then["results"], then["contents"], strict=True):
        assert_holds(result.to_dict(), json.loads(content) if type(content) is str else content)
        assert result == type(result).from_dict(result.to_dict())
        assert cl.render(result).text()
    assert then["data"].is_scale_stated and then["data"].take([0]).metadata == {}


@either_way
def test_data_and_the_parts_that_users_keep_alone(trusted):
    then = cl.load(SECOND / "data.pickle", trusted=trusted)
    data, tree = then["data"], then["tree"]
    for name, values in stored(SECOND / "data.json").items():
        assert np.asarray(getattr(data, name)).tolist() == values
    assert [concept.kind for concept in data.schema.concepts] == ["categorical", "binary", "binary"]
    assert (data.schema.cutoffs[3], data.derived[0].name) == (0.25, "raised")
    assert (list(data.given), list(data.extra)) == (["age"], ["side"])
    assert (tree.predict(data) == cl.load(SECOND / "refined/model.json").predict(data)).all()
    assert then["unfitted"].get_params()["min_samples_leaf"] == 7
    assert then["head"].weight.tolist() == np.load(SECOND / "head.npz")["weight"].tolist()
    assert then["proposal"] == cl.load(SECOND / "refined/refinement.json").proposals[0]
    assert then["leakage"] == cl.load(SECOND / "audit.json").leakage
    assert f"Predicted {then['trace'].predictions[0]}" in str(then["why"][0])


@needs_numpy_2
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_a_tree_in_a_pipeline_needs_trust():
    with pytest.raises(cl.InputError, match=r"(?s)sklearn\.pipeline\.Pipeline.*trusted=True"):
        cl.load(SECOND / "pipeline.joblib")
    then = cl.load(SECOND / "pipeline.joblib", trusted=True)
    np.testing.assert_allclose(then["pipeline"].predict_proba(then["inputs"]), then["shares"])


@needs_numpy_2
def test_another_reader_is_sent_to_load():
    with pytest.raises(cl.InputError, match=r"conceptleak\.load"):
        joblib.load(FIRST / "model.joblib")


class MakesFolder:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_no_code_is_run(tmp_path):
    file = tmp_path / "audit.pickle"
    file.write_bytes(pickle.dumps([cl.load(FIRST / "audit.json"), MakesFolder(tmp_path / "ran")]))
    with pytest.raises(cl.InputError, match=r"mkdir.*could run code"):
        cl.load(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["data.pickle", "model.joblib"])
def test_a_pickle_cut_short_is_damaged(name, tmp_path):
    (tmp_path / name).write_bytes((SECOND / name).read_bytes()[:-200])
    with pytest.raises(cl.InputError, match=f"Damaged file .*{name}"):
        cl.load(tmp_path / name)


def test_a_pickle_of_arrays_is_sent_to_read(tmp_path):
    joblib.dump({"scores": np.ones((3, 2))}, tmp_path / "scores.joblib")
    with pytest.raises(cl.InputError, match=r"conceptleak\.read"):
        cl.load(tmp_path / "scores.joblib")


def our_modules(content):
    words = (argument for _, argument, _ in pickletools.genops(content))
    return {word for word in words if isinstance(word, str) and word.startswith("conceptleak.")}


@pytest.mark.parametrize(
    "name", ["audit.json", "studies/comparison.json", "studies/description.json"]
)
def test_a_result_is_pickled_through_its_format(name, tmp_path):
    result = cl.load(SECOND / name)
    (tmp_path / "pickle").write_bytes(content := pickle.dumps(result))
    assert our_modules(content) == {"conceptleak.data.pickling"}
    assert pickle.loads(content) == cl.load(tmp_path / "pickle") == result


def test_a_target_keeps_its_name():
    target = cl.load(SECOND / "audits/targets.json").targets[1]
    assert pickle.loads(pickle.dumps(target)) == target


@pytest.mark.parametrize("compress", [0, ("gzip", 1), ("bz2", 1), ("xz", 1), ("lzma", 1)])
def test_data_is_pickled_through_its_format(compress, tmp_path):
    days = np.arange(30).astype("datetime64[D]")
    wards = np.array([None, "west"] * 15, dtype=object)
    data = replace(cl.load(SECOND / "data.pickle")["data"], metadata={"day": days, "ward": wards})
    assert our_modules(pickle.dumps(data)) == {"conceptleak.data.pickling"}
    joblib.dump(data, tmp_path / "data", compress=compress)
    for again in (joblib.load(tmp_path / "data"), cl.load(tmp_path / "data")):
        np.testing.assert_equal(vars(again), vars(data))
        assert again.schema.cutoffs == data.schema.cutoffs


def test_a_tree_is_pickled_through_its_format_whatever_its_classes():
    data = cl.read(SECOND / "predictions.npz")
    labels = pd.Series(data.labels).map({"ill": date(2020, 1, 1), "well": date(2021, 1, 1)})
    model = cl.MixedTreeClassifier(class_weight=dict.fromkeys(labels, 2.0), scale="logit")
    content = pickle.dumps(model.fit(data.scores, labels, concepts=data.concepts))
    assert our_modules(content) == {"conceptleak.data.pickling"}
    again = pickle.loads(content)
    assert again.get_params() == model.get_params()
    assert (again.predict(data.scores) == model.predict(data.scores)).all()


class OwnTree(cl.MixedTreeClassifier):
    pass


def test_a_subclass_stays_one():
    model = OwnTree().fit(data := cl.read(SECOND / "predictions.npz"))
    again = pickle.loads(pickle.dumps(model))
    assert type(again) is OwnTree and (again.predict(data) == model.predict(data)).all()


def test_a_report_opens_and_is_pickled_through_its_format():
    assert [one.name for one in cl.load(FIRST / "comparison.pickle").audits] == [
        "audit 1",
        "audit 2",
    ]
    shown = cl.render(cl.load(SECOND / "model.json"))
    assert our_modules(content := pickle.dumps(shown)) == {"conceptleak.data.pickling"}
    assert pickle.loads(content).html() == shown.html()
