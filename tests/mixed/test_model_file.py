import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conceptleak as cl
from conceptleak import InputError
from conceptleak.findings import versions
from conceptleak.mixed.classifier import remember_reading
from tests.mixed import samples


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    data = samples.mixed(n_rows=200)
    data = cl.with_joint(data, samples.second_encoder(data))
    path = tmp_path_factory.mktemp("model") / "model.json"
    model = samples.untested(min_samples_leaf=20, algorithm="chaid", class_weight="balanced")
    model.fit(data).save(path)
    return data, path


@given(
    st.integers(0, 1000),
    st.sampled_from(["cart", "chaid"]),
    st.sampled_from(["logit", "probability"]),
    st.sampled_from(["auto", "platt", None]),
    st.booleans(),
)
def test_a_loaded_model_is_the_same_model(tmp_path, seed, algorithm, scale, calibration, two):
    data = samples.mixed(seed, 300, scale)
    data = cl.with_joint(data, samples.second_encoder(data)) if two else data
    model = samples.untested(
        algorithm=algorithm,
        calibration=calibration,
        class_weight={"benign": 2.5},
        thresholds={"edema": 0.3},
        ordinal={"size": ["small", "medium", "large"]},
    )
    model = model.fit(data).veto(concepts="hue").choose({0: "hard"}).prune(0.2)
    model.save(tmp_path / "model.json")
    loaded = cl.load(tmp_path / "model.json")
    assert loaded.get_params() == model.get_params()
    assert loaded.describe() == model.describe()
    assert loaded.explain(data) == model.explain(data)
    assert loaded.choose("sequential").describe() == model.choose("sequential").describe()
    np.testing.assert_array_equal(loaded.predict_proba(data), model.predict_proba(data))


@pytest.mark.parametrize(
    "classes",
    [
        np.array([3, 1, 2], dtype=np.uint8),
        np.array([1.0, 2.0, 3.0]),
        np.array([True, False, True]),
        np.array(["None", "007", "é\n"]),
        np.array([("a", 1), 2, "b"], dtype=object),
    ],
    ids=lambda classes: classes.dtype.kind,
)
def test_classes_keep_their_type(tmp_path, classes):
    data = samples.binary()
    model = samples.untested().fit(data, classes[data.labels])
    model.save(tmp_path / "model.json")
    loaded = cl.load(tmp_path / "model.json")
    assert loaded.classes_.dtype == model.classes_.dtype
    assert loaded.predict(data).tolist() == model.predict(data).tolist()


def test_classes_that_json_cannot_hold_are_refused_not_changed(tmp_path):
    data = samples.binary()
    model = samples.untested().fit(data, [date(2020, 1, 1 + label) for label in data.labels])
    with pytest.raises(InputError, match="JSON cannot hold"):
        model.save(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "Damaged file"),
        (lambda text: "", "Damaged file"),
        (lambda text: "[" * 100_000, "Damaged file"),
        (lambda text: "[1, 2]", "not a model or an audit"),
        (lambda text: text.replace('"format_version": ', '"format_version": 9'), "Upgrade"),
        (lambda text: text.replace('"branches": [', '"branches": [0, '), "Damaged file"),
        (lambda text: text.replace('"parent": [-1, 0', '"parent": [1, 0'), "precedes its parent"),
        (lambda text: text.replace('"counts": [[', '"counts": [[1'), "do not add up"),
        (lambda text: text.replace('"uses"', '"used"'), "uses is missing"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(saved, tmp_path, spoil, message):
    (tmp_path / "bad.json").write_text(spoil(saved[1].read_text()))
    with pytest.raises(InputError, match=f"(?s)(?=.*bad.json).*{message}"):
        cl.load(tmp_path / "bad.json")


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    """A file with every optional part, and rows for it."""
    data = samples.mixed(n_rows=200)
    rule = samples.proposal("examples", "hue::red", ">", 0.6, size=["small", "large"])
    data = rule.accept(data, truth=data.scores[:, 4] > 0)
    data = replace(cl.with_joint(data, data), encoder_digests=("abc", "xyz"))
    model = samples.untested(
        min_samples_leaf=15,
        class_weight={"benign": 2},
        thresholds={"edema": 0.4},
        ordinal={"size": ["small", "medium", "large"]},
        significance=0.9,
    )
    model = model.fit(data).veto(concepts="size").choose({0: "hard"})
    remember_reading(model, {"label": "dx"})
    path = tmp_path_factory.mktemp("model") / "model.json"
    model.save(path)
    return data, path.read_text()


VALUES = [None, True, -1, -2, 0, 1, 3, 10**6, 10**30, 0.5, 1e308, np.nan, "", "x", [], [[]], {}]
DAMAGES = [
    *(lambda holder, key, value=value: holder.__setitem__(key, value) for value in VALUES),
    lambda holder, key: holder.pop(key),
    lambda holder, key: holder.__setitem__(key, [holder[key]] * 2),
]


def assert_refused_or_working(stored, data, folder):
    (folder / "changed.json").write_text(json.dumps(stored))
    try:
        model = cl.load(folder / "changed.json")
        shares = model.predict_proba(data)
    except InputError as error:
        assert str(error)
        return
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert len(model.explain(data.take(slice(9)))) == 9
    assert cl.render(model).text()
    model.prune(0.01).save(folder / "again.json")
    assert cl.load(folder / "again.json").tree_gain_ <= 0.01


@pytest.mark.filterwarnings("ignore::conceptleak.ConceptLeakWarning")
@settings(max_examples=300)
@given(st.data())
def test_any_damage_is_refused_or_leaves_a_working_model(eventful, tmp_path, draws):
    data, text = eventful
    stored = holder = json.loads(text)
    while True:
        keys = list(holder if isinstance(holder, dict) else range(len(holder)))
        key = draws.draw(st.sampled_from(keys))
        has_parts = isinstance(holder[key], dict | list) and holder[key]
        if not has_parts or not draws.draw(st.integers(0, 5)):
            break
        holder = holder[key]
    draws.draw(st.sampled_from(DAMAGES))(holder, key)
    assert_refused_or_working(stored, data, tmp_path)


def test_an_older_file_opens_through_a_migration(saved, tmp_path, monkeypatch):
    data, path = saved
    expected = cl.load(path).predict_proba(data)
    older = json.loads(path.read_text())
    older["forest"] = older.pop("subtrees")
    (tmp_path / "older.json").write_text(json.dumps(older))

    def rename_forest(content):
        return {**content, "subtrees": content["forest"]}

    before = versions.FORMATS["model"]
    after = versions.Format(before.remake, (*before.migrations, rename_forest))
    monkeypatch.setitem(versions.FORMATS, "model", after)
    model = cl.load(tmp_path / "older.json")
    np.testing.assert_array_equal(model.predict_proba(data), expected)
    model.save(tmp_path / "newer.json")
    newer = json.loads((tmp_path / "newer.json").read_text())
    assert newer["format_version"] == older["format_version"] + 1
    np.testing.assert_array_equal(cl.load(tmp_path / "newer.json").predict_proba(data), expected)
