import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import conceptleak as cl
from conceptleak.io.write import write_predictions
from tests.mixed import samples


@pytest.fixture
def data():
    rows = samples.mixed(1, 600)
    return replace(rows, ids=np.array([f"case-{row}" for row in range(len(rows))]))


@pytest.fixture
def fitted(run, data, tmp_path, monkeypatch):
    """rows.csv and model.json in the working folder."""
    monkeypatch.chdir(tmp_path)
    write_predictions("rows.csv", data)
    assert run("fit", "rows.csv", "--significance", "none", "--out", "model.json").status == 0
    return cl.load("model.json")


def test_the_papers_accuracies_on_the_lenet(run, real_data, tmp_path):
    folder, model = real_data / "lenet-outputs" / "sequential", tmp_path / "model.json"
    assert run("fit", folder / "train.npz", "--min-samples-leaf", 150, "--out", model).status == 0
    scored = json.loads(run("evaluate", model, folder / "test.npz", "--json", "-").out)
    assert scored["hard"]["accuracy"] == pytest.approx(0.4720, abs=0.015)
    assert scored["mixed"]["accuracy"] == pytest.approx(0.4962, abs=0.015)
    from_table = json.loads(run("evaluate", model, folder / "test.csv", "--json", "-").out)
    assert from_table["mixed"]["accuracy"] == pytest.approx(scored["mixed"]["accuracy"], abs=0.001)


def test_every_flag_reaches_the_classifier(run, data, fitted):
    flags = (
        "--min-samples-leaf 25 --algorithm chaid --criterion gini --calibration platt "
        "--calibration-file rows.csv --significance 0.3 --max-tree-gain 0.1 --seed 3 "
        "--class-weight benign=2 --threshold edema=0.4 --ordinal size=small,medium,large "
        "--subtree-scores all --subtree-min-samples-leaf 10"
    )
    assert run("fit", "rows.csv", "--out", "other.json", *flags.split()).status == 0
    expected = cl.MixedTreeClassifier(
        min_samples_leaf=25,
        algorithm="chaid",
        criterion="gini",
        calibration="platt",
        significance=0.3,
        max_tree_gain=0.1,
        random_state=3,
        class_weight={"benign": 2},
        thresholds={"edema": 0.4},
        ordinal={"size": ["small", "medium", "large"]},
        subtree_scores="all",
        subtree_min_samples_leaf=10,
    ).fit(data)
    assert cl.load("other.json").get_params() == expected.get_params()
    assert (cl.load("other.json").apply(data) == expected.apply(data)).all()


def test_predict_matches_columns_by_name_and_needs_no_truth(run, data, fitted):
    table = pd.read_csv("rows.csv")
    logits = [name for name in table if name.endswith("_logit")]
    table[[*reversed(logits), "id"]].to_csv("new.csv")
    assert run("predict", "model.json", "new.csv", "--out", "out.csv").status == 0
    written, trace = pd.read_csv("out.csv"), fitted.trace(data)
    assert written["id"].tolist() == data.ids.tolist()
    assert written["prediction"].tolist() == trace.predictions.tolist()
    assert written["path"].tolist() == trace.paths.tolist()
    assert written["changed_by_leakage"].tolist() == trace.changed_by_leakage.tolist()
    np.testing.assert_allclose(written.filter(like="probability_"), trace.probabilities)


def test_predict_converts_a_changed_scale_and_says_so(run, data, fitted):
    write_predictions("new.csv", samples.mixed(1, 600, "probability"))
    outcome = run("predict", "model.json", "new.csv", "--out", "out.csv")
    assert "were converted" in outcome.err
    assert pd.read_csv("out.csv")["prediction"].tolist() == fitted.predict(data).tolist()


def test_corrections_come_from_a_flag_and_from_a_table(run, data, fitted, tmp_path):
    (tmp_path / "fixes.csv").write_text("case;Size;edema\ncase-7;large;\ncase-2;;yes\n")
    flags = ["--corrections", "fixes.csv", "--correct", "mass=0"]
    assert run("predict", "model.json", "rows.csv", "--out", "out.csv", *flags).status == 0
    size, edema = [None] * 600, [None] * 600
    size[7], edema[2] = "large", 1
    expected = fitted.predict_proba(data, {"size": size, "edema": edema, "mass": 0})
    np.testing.assert_allclose(pd.read_csv("out.csv").filter(like="probability_"), expected)
    shown = run("explain", "model.json", "rows.csv", "--row", "case-7", *flags).out
    assert shown.startswith("case-7: Predicted") and "(corrected)" in shown


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,edema,masss\ncase-1,1,1\n", 'column "masss"'),
        ("id,edema\ncase-x,1\n", "which the scores lack"),
        ("id,edema\ncase-1,1\ncase-1,0\n", "is repeated"),
        ("edema,mass\n1,1\n", "a column of ids"),
    ],
)
def test_no_correction_is_dropped_silently(run, fitted, tmp_path, table, message):
    (tmp_path / "fixes.csv").write_text(table)
    outcome = run(
        "predict", "model.json", "rows.csv", "--out", "o.csv", "--corrections", "fixes.csv"
    )
    assert (outcome.status, message in outcome.err) == (2, True)


def test_explain_shows_the_model_or_its_rows(run, data, fitted):
    assert samples.leaky_splits(fitted)[0]["text"] in run("explain", "model.json").out
    rows = json.loads(run("explain", "model.json", "rows.csv", "--json", "-").out)["rows"]
    assert [row["prediction"] for row in rows] == fitted.predict(data).tolist()
    assert run("explain", "model.json", "rows.csv", "--limit", 3).out.count("Predicted") == 3


def test_evaluate_adds_the_frontier_and_the_curves(run, fitted, tmp_path):
    flags = ["--frontier", "--interventions", "uncertain", "--train", "rows.csv"]
    outcome = run("evaluate", "model.json", "rows.csv", *flags, "--json", "-", "--out", "page.html")
    scored = json.loads(outcome.out)
    assert scored["frontier"]["points"][-1]["accuracy"] == scored["mixed"]["accuracy"]
    assert list(scored["interventions"]["accuracy"]) == ["hard", "mixed", "soft"]
    assert "Soft tree" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_two_encoders_from_two_files_or_one(run, data, fitted):
    second = replace(samples.second_encoder(data), ids=data.ids)
    both = cl.with_joint(data, second)
    write_predictions("joint.csv", second.take(slice(None, None, -1)))
    table = pd.read_csv("rows.csv")
    table[[f"joint:{name}_logit" for name in data.names]] = second.scores
    table.to_csv("both.csv", index=False)
    expected = cl.MixedTreeClassifier().fit(both).choose({1: "sequential", 2: "hard"})
    for files in (["rows.csv", "--joint", "joint.csv"], ["both.csv"]):
        assert run("fit", *files, "--out", "two.json").status == 0
        uses = ["--use", "1=sequential", "--use", "2=hard"]
        assert run("revise", "two.json", *uses, "--out", "chosen.json").status == 0
        assert run("predict", "chosen.json", *files, "--out", "out.csv").status == 0
        assert pd.read_csv("out.csv")["prediction"].tolist() == expected.predict(both).tolist()


def test_revise_vetoes_and_then_prunes(run, fitted):
    flags = ["--veto-path", 0, "--veto-path", 1, "--veto-concept", "hue", "--max-tree-gain", 0.05]
    assert run("revise", "model.json", "--out", "revised.json", *flags).status == 0
    expected = fitted.veto(paths=[0, 1], concepts="hue").prune(0.05)
    assert cl.load("revised.json").describe() == expected.describe()


def test_a_head_is_admitted_and_the_printed_commands_run(run, data, fitted):
    head = LogisticRegression().fit(data.scores, data.labels)
    np.savez("head.npz", weight=head.coef_, bias=head.intercept_)
    flags = ["--admit", "rows.csv", "--head", "head.npz", "--max-share", 0.5]
    shown = run("revise", "model.json", *flags, "--out", "my model.json").out
    assert "lets your head decide" in shown and "beyond the concepts" in shown
    printed = re.findall(
        r"conceptleak (.*)", shown.replace("\\\n", "").replace("<ROWS>", "rows.csv")
    )
    assert [run(*shlex.split(line)).status for line in printed] == [0, 0, 0]
    assert run("predict", "my model.json", "rows.csv", "--out", "out.csv").status == 0
    written, trace = (
        pd.read_csv("out.csv"),
        fitted.admit(data, head=head, max_share=0.5).trace(data),
    )
    assert written["prediction"].tolist() == trace.predictions.tolist()
    assert written["uses_head"].tolist() == trace.uses_head.tolist()
    assert written["rule_agrees"].tolist() == trace.rule_agrees.tolist()


def test_predictions_stand_in_for_a_head_and_need_no_labels(run, data, fitted):
    head = LogisticRegression().fit(data.scores, data.labels)
    shares = pd.DataFrame(head.predict_proba(data.scores), columns="p_" + pd.Index(head.classes_))
    table = pd.read_csv("rows.csv").join(shares.iloc[:, ::-1])
    table.to_csv("own.csv", index=False)
    table.filter(regex="_logit$|^p_").to_csv("new.csv", index=False)
    flags = ["--admit", "own.csv", "--predictions", "p_*", "--max-share", 1]
    assert run("revise", "model.json", *flags, "--out", "all.json").status == 0
    assert "no head to run" in run("predict", "all.json", "rows.csv", "--out", "out.csv").err
    assert run("predict", "all.json", "new.csv", *flags[2:4], "--out", "out.csv").status == 0
    assert pd.read_csv("out.csv")["prediction"].tolist() == head.predict(data.scores).tolist()


@pytest.mark.parametrize(
    "arguments",
    [
        "fit rows.csv --out mine.json",
        "predict model.json rows.csv --out mine.csv",
        "sweep rows.csv --held-out rows.csv --sizes 99 --out mine.csv",
        "revise model.json --max-tree-gain 0 --out mine.json",
        "evaluate model.json rows.csv --json mine.json",
        "explain model.json --out mine.md",
        "export model.json --out mine.svg",
    ],
)
def test_a_command_replaces_only_its_own_output(run, fitted, tmp_path, arguments):
    words = arguments.split()
    (tmp_path / words[-1]).write_text("id,edema\ncase-1,1\n")
    assert run(*words).status == 2
    assert (tmp_path / words[-1]).read_text() == "id,edema\ncase-1,1\n"
    assert run(*words, "--force").status == run(*words).status == 0


def test_a_description_does_not_replace_a_saved_model(run, fitted):
    fitted.save("other.json")
    assert run("explain", "model.json", "--json", "other.json").status == 2


def test_sweep_prints_and_writes_its_table(run, fitted):
    outcome = run(
        "sweep",
        "rows.csv",
        "--held-out",
        "rows.csv",
        "--sizes",
        "99,15",
        "--significance",
        "none",
        "--out",
        "s.csv",
    )
    assert "most accurate at leaf size 15" in outcome.out
    assert pd.read_csv("s.csv")["n_nodes"][1] == fitted.n_nodes_


@pytest.mark.parametrize(
    ("name", "mark"), [("m.onnx", b"TreeEnsemble"), ("t.svg", b"<svg"), ("t.dot", b"digraph")]
)
def test_export_writes_what_the_suffix_names(run, fitted, tmp_path, name, mark):
    assert run("export", "model.json", "--out", name).status == 0
    assert mark in (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [
        "fit rows.csv",
        "fit rows.csv --out rows.csv",
        "fit rows.csv --out m.json --min-samples-leaf 0",
        "fit rows.csv --out m.json --min-samples-leaf some",
        "fit rows.csv --out m.json --class-weight bening=2",
        "fit rows.csv --out m.json --threshold edema",
        "fit --out m.json",
        "evaluate rows.csv rows.csv",
        "predict model.json rows.csv --out model.json",
        "predict model.json rows.csv --out o.csv --joint rows.csv",
        "predict model.json rows.csv --out o.csv --correct size=huge",
        "explain model.json rows.csv --row nobody",
        "explain model.json --row case-1",
        "revise model.json --out r.json",
        "revise model.json --out r.json --admit rows.csv",
        "revise model.json --out r.json --max-share 0.5",
        "revise model.json --out r.json --use first=hard",
        "revise model.json --out r.json --veto-path 999",
        "sweep rows.csv --held-out rows.csv --sizes 5,many",
        "export model.json --out tree.txt",
        "nonsense",
    ],
)
def test_a_mistake_gets_one_message_and_status_2(run, fitted, arguments):
    outcome = run(*arguments.split())
    assert outcome.status == 2
    assert outcome.err.count("Error:") == 1 and "Traceback" not in outcome.err


def test_a_fault_of_ours_gets_status_4(run, fitted, monkeypatch):
    monkeypatch.setattr("conceptleak.mixed.description.describe", lambda *_: 1 / 0)
    outcome = run("explain", "model.json")
    assert outcome.status == 4
    assert "fault in conceptleak" in outcome.err
