"""What each release stored opens whole. A release adds a folder; none is ever edited."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"))
each_release = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
RESULTS = [
    file
    for folder in FOLDERS
    for pattern in ("audit.json", "audits/*", "studies/*", "refined/[!m]*.json")
    for file in sorted(folder.glob(pattern))
]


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


@each_release
@pytest.mark.parametrize("file", ["model.json", "model.joblib"])
def test_a_model_predicts_as_it_did(folder, file, tmp_path):
    """The pickle is of a model that had been used, and so holds what its release cached."""
    model, then = cl.load(folder / file), stored(folder / "model-predictions.json")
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


@pytest.mark.parametrize("file", RESULTS, ids=lambda file: "/".join(file.parts[-3:]))
def test_a_result_keeps_every_field_and_renders(file):
    result = cl.load(file)
    assert_holds(result.to_dict(), stored(file))
    assert type(result).from_dict(result.to_dict()) == result
    shown = cl.render(result)
    assert shown.html().count("</html>") == 1
    assert shown.text(full=True) and shown.markdown()


@pytest.mark.parametrize(
    ("file", "states"),
    [
        ("1/audit.json", ["open", "found", "open"]),
        ("2/audit.json", ["clear", "found", "faint"]),
        ("2/audits/pure.json", ["clear", "clear", "clear"]),
        ("2/audits/no-truth.json", ["open", "open", "open"]),
    ],
)
def test_an_earlier_audit_has_the_answers_that_its_release_printed(file, states):
    audit = cl.load(Path(__file__).parent / file)
    answers = [audit.answers[question] for question in ("reliance", "leakage", "meaning")]
    assert audit.exact_truth and [answer.state for answer in answers] == states
    assert all(answer.reason for answer in answers if answer.state == "open")


def test_an_earlier_reliance_below_zero_is_not_cleared():
    content = stored(FOLDERS[1] / "audit.json")
    content["head"]["leading_metric"] = "auc"
    assert content["head"]["metrics"]["auc"]["high"] < 0
    assert cl.AuditResult.from_dict(content).answers["reliance"].state == "open"


def test_the_first_audits_gain_what_later_ones_state():
    audit = cl.load(FOLDERS[0] / "audit.json")
    assert (audit.concepts[0].kind, audit.concepts[0].n_known) == ("categorical", audit.n_rows)
    side = next(path.split.above for path in audit.paths if path.split)
    assert [row.reference for row in side.examples] == side.example_ids != []


def test_a_damaged_reading_is_refused(run, tmp_path):
    content = stored(FOLDERS[1] / "audit.json")
    content["input"]["options"] = -1
    (tmp_path / "audit.json").write_text(json.dumps(content))
    outcome = run("export", tmp_path / "audit.json", "--out", tmp_path / "audit.html")
    assert outcome.status == 2
    assert "Damaged file" in outcome.err and "input.options cannot be -1" in outcome.err


def test_an_earlier_target_has_the_verdict_that_allows_for_the_others():
    content = stored(FOLDERS[1] / "audits/targets.json")
    assert cl.AuditResult.from_dict(content).targets[0].verdict == "leak"
    content["targets"][0]["adjusted_p_value"] = 0.08
    target = cl.AuditResult.from_dict(content).targets[0]
    assert (target.verdict, target.answers["leakage"].state) == ("inconclusive", "open")
    assert not any(path.detected for path in target.paths)


@each_release
def test_predictions_read_as_they_were_written(folder):
    data = cl.read(folder / "predictions.npz")
    with np.load(folder / "predictions.npz") as arrays:
        np.testing.assert_array_equal(data.scores, arrays["logits"])
        np.testing.assert_array_equal(data.concepts, arrays["concepts"])
        assert (data.names, data.scale) == (arrays["names"].tolist(), "logit")
        assert data.labels.tolist() == arrays["labels"].tolist()


def test_a_head_scores_as_it_did(run):
    folder = FOLDERS[1]
    outcome = run("audit", folder / "predictions.npz", "--head", folder / "head.npz", "--json", "-")
    now, then = json.loads(outcome.out), stored(folder / "audit.json")
    assert now["head"]["metrics"]["auc"]["overall"] == then["head"]["metrics"]["auc"]["overall"]


@each_release
def test_a_refined_and_revised_model_keeps_its_rules_and_history(folder, tmp_path):
    model = cl.load(folder / "refined/model.json")
    then = pd.read_csv(folder / "refined/predictions.csv")
    assert model.predict(then).tolist() == then["prediction"].tolist()
    model.save(tmp_path / "again.json")
    assert_holds(stored(tmp_path / "again.json"), stored(folder / "refined/model.json"))
