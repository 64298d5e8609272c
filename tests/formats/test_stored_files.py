"""Files of each format version open whole. A new version adds a folder; none is ever edited."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import conceptleak as cl

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))
each_version = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def stored(file):
    return json.loads(file.read_bytes())


def assert_holds(new, old, place="the file"):
    """Later versions may add fields, but lose and change none."""
    if isinstance(old, dict):
        for key in old.keys() - {"format_version", "package_version"}:
            assert_holds(new[key], old[key], f"{place}.{key}")
    elif isinstance(old, list):
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), place


@each_version
@pytest.mark.parametrize(("file", "load"), [("model.json", cl.load), ("model.joblib", joblib.load)])
def test_a_model_predicts_as_it_did(folder, file, load, tmp_path):
    """The pickle is of a model that had been used, and so holds what its release cached."""
    if file.endswith(".joblib") and np.__version__ == "1.26.0":
        pytest.xfail("NumPy reads the pickles of NumPy 2 from 1.26.1 on.")
    model, then = load(folder / file), stored(folder / "model-predictions.json")
    scores = pd.DataFrame(then["scores"], columns=then["columns"])
    now = model.trace(scores)
    assert [why.prediction for why in model.explain(scores)] == then["predictions"]
    assert_holds(model.describe(), stored(folder / "model-description.json"))
    assert cl.render(model.prune(0.1)).html()
    assert now.predictions.tolist() == then["predictions"]
    assert now.paths.tolist() == then["paths"]
    np.testing.assert_allclose(now.probabilities, then["probabilities"], atol=1e-9)
    assert model.tree_gain_ == pytest.approx(then["tree_gain"])
    model.save(tmp_path / "again.json")
    assert_holds(stored(tmp_path / "again.json"), stored(folder / "model.json"))


@each_version
def test_an_audit_keeps_every_field_and_renders(folder):
    result = cl.load(folder / "audit.json")
    assert_holds(result.to_dict(), stored(folder / "audit.json"))
    assert f"{result.leakage.bits:.2f} bits" in cl.render(result).html()


@each_version
def test_predictions_read_as_they_were_written(folder):
    data = cl.read(folder / "predictions.npz")
    with np.load(folder / "predictions.npz") as arrays:
        np.testing.assert_array_equal(data.scores, arrays["logits"])
        np.testing.assert_array_equal(data.concepts, arrays["concepts"])
        assert (data.names, data.scale) == (arrays["names"].tolist(), "logit")
        assert data.labels.tolist() == arrays["labels"].tolist()


@each_version
def test_a_refined_and_revised_model_keeps_its_rules_and_history(folder, tmp_path):
    model, then = (
        cl.load(folder / "refined/model.json"),
        pd.read_csv(folder / "refined/predictions.csv"),
    )
    assert model.predict(then).tolist() == then["prediction"].tolist()
    model.save(tmp_path / "again.json")
    assert_holds(stored(tmp_path / "again.json"), stored(folder / "refined/model.json"))


@each_version
@pytest.mark.parametrize("kind", ["refinement", "control", "evaluation"])
def test_a_study_keeps_every_field_and_renders(folder, kind):
    file = folder / "refined" / f"{kind}.json"
    assert_holds(cl.load(file).to_dict(), stored(file))
    assert cl.render(cl.load(file)).html().rstrip().endswith("</html>")


reads_new_pickles = pytest.mark.skipif(
    np.__version__ == "1.26.0", reason="NumPy reads the pickles of NumPy 2 from 1.26.1 on."
)


@reads_new_pickles
def test_pickled_studies_keep_every_field_and_render():
    then = joblib.load(FOLDERS[0] / "studies.pickle")
    for result, content in zip(then["results"], then["contents"], strict=True):
        assert_holds(result.to_dict(), content)
        assert result == type(result).from_dict(content)
        assert cl.render(result).text()
    assert then["data"].is_scale_stated
