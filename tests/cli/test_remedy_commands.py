import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.io.write import write_predictions
from tests.remedies.test_refinement import hidden_cause


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """fit.csv, test.csv, and one shuffled table of raw records that also holds the answers."""
    monkeypatch.chdir(tmp_path)
    data, features = hidden_cause(2000)
    write_predictions("fit.csv", data.take(slice(1400)))
    write_predictions("test.csv", data.take(slice(1400, None)))
    answers = {"outcome": 1 + (data.labels == "yes"), "a": data.concepts[:, 0]}
    records = features.assign(id=data.ids, ward="north", **answers)
    records.sample(frac=1, random_state=0).to_csv("records.csv", index=False)
    return data, features


def test_from_refine_to_a_model_that_computes_the_new_concept(run, rows):
    features = ("--features", "records.csv")
    found = run("refine", "fit.csv", *features, "--out", "page.html", "--json", "found.json")
    assert found.status == 0 and cl.load("found.json").left_out == ["outcome", "a"]
    expected = cl.refine(cl.read("fit.csv"), rows[1][:1400])
    assert [p.name for p in cl.load("found.json").proposals] == [p.name for p in expected.proposals]
    assert "dose &gt; 2" in Path("page.html").read_text()

    accept = ("--accept", "found.json", "--proposal", "0=high dose", "--max-tree-gain", 0)
    assert run("fit", "fit.csv", *accept, *features, "--out", "model.json").status == 0
    scored = json.loads(run("evaluate", "model.json", "test.csv", *features, "--json", "-").out)
    assert min(scored["hard"]["accuracy"], scored["true_concepts"]["accuracy"]) > 0.98

    refused = run("predict", "model.json", "test.csv", "--out", "out.csv")
    assert refused.status == 2 and "give --features" in refused.err
    pd.read_csv("test.csv").assign(dose=rows[1]["dose"][1400:].to_numpy()).to_csv(
        "both.csv", index=False
    )
    assert run("predict", "model.json", "both.csv", "--out", "out.csv").status == 0
    assert np.mean(pd.read_csv("out.csv")["prediction"] == rows[0].labels[1400:]) > 0.98


def test_a_split_on_a_score_is_accepted_with_a_labelled_column(run, rows):
    assert run("refine", "fit.csv", "--json", "found.json").status == 0
    accept = ("fit", "fit.csv", "--accept", "found.json", "--out", "model.json")
    assert "--proposal 0=NAME" in run(*accept).err
    assert 'no proposal "40"' in run(*accept, "--proposal", 40).err
    pd.DataFrame({"id": rows[0].ids, "high": 1 * (rows[1]["dose"] > 2)}).to_csv(
        "named.csv", index=False
    )
    assert run(*accept, "--features", "named.csv", "--proposal", "0=high").status == 0
    assert run("evaluate", "model.json", "test.csv").status == 0


def test_the_control_gives_the_librarys_figures(run, rows):
    flags = ("--features", "records.csv", "--skip", "ag*", "--out", "control.html", "--json", "-")
    found = json.loads(run("control", "test.csv", *flags).out)
    expected = cl.random_concept_control(cl.read("test.csv"), rows[1][["dose"]][1400:])
    assert found["hard"]["random_bits"] == pytest.approx(expected.hard.random_bits)
    assert "matches none" in run("control", "test.csv", *flags, "--skip", "dosage").err


def test_a_model_remembers_how_its_rows_were_read(run, rows):
    for name in ("fit", "test"):
        table = pd.read_csv(f"{name}.csv").rename(columns={"label": "dx", "id": "visit"})
        table.assign(label=np.arange(len(table)) % 2).to_csv(f"{name}.csv", index=False)
    flags = ("--label", "dx", "--id", "visit", "--scale", "raw")
    assert run("fit", "fit.csv", *flags, "--out", "model.json").status == 0
    told = run("evaluate", "model.json", "test.csv", *flags, "--json", "-")
    untold = run("evaluate", "model.json", "test.csv", "--json", "-")
    assert untold.out == told.out
    assert "fitted: --id visit --label dx" in untold.err

    pd.read_csv("test.csv").drop(columns="dx").to_csv("new.csv", index=False)
    assert run("predict", "model.json", "new.csv", "--out", "out.csv").status == 0
    assert pd.read_csv("out.csv")["id"][0] == "case 1400"


def test_a_file_of_labels_is_not_remembered(run, rows):
    train = rows[0].take(slice(1400))
    write_predictions("bare.npz", replace(train, labels=None))
    np.save("labels.npy", train.labels)
    assert run("fit", "bare.npz", "--label", "labels.npy", "--out", "model.json").status == 0
    assert run("evaluate", "model.json", "bare.npz").status == 2


def test_rows_without_ids_go_by_their_number_in_the_file(run, rows):
    table = pd.read_csv("test.csv").drop(columns="id").assign(site=["x", "y", "y"] * 200)
    table.to_csv("plain.csv", index=False)
    assert run("fit", "fit.csv", "--out", "model.json").status == 0
    run("predict", "model.json", "plain.csv", "--out", "all.csv")
    run("predict", "model.json", "plain.csv", "--where", "site=y", "--out", "some.csv")
    whole, some = (pd.read_csv(f"{name}.csv").drop(columns="id") for name in ("all", "some"))
    whole["row_number"] = whole.index + 1
    pd.testing.assert_frame_equal(some, whole[table["site"] == "y"].reset_index(drop=True))
    number = some["row_number"][5]
    why = run("explain", "model.json", "plain.csv", "--where", "site=y", "--row-number", number)
    assert why.out.startswith(f"row 5 (row number {number}): Predicted {some['prediction'][5]}")


@pytest.mark.parametrize("name", ["model.html", "model.svg", "model.onnx"])
def test_a_model_is_not_written_under_another_formats_name(run, rows, name):
    refused = run("fit", "fit.csv", "--out", name)
    assert refused.status == 2 and "conceptleak export" in refused.err and "Read" not in refused.err


def test_evaluate_draws_the_study_and_writes_before_it_prints(run, rows, monkeypatch):
    assert run("fit", "fit.csv", "--out", "model.json").status == 0
    assert run("evaluate", "model.json", "test.csv", "--frontier", "--out", "f.svg").status == 0
    cl.frontier(cl.load("model.json"), cl.read("test.csv")).save("expected.svg")
    assert Path("f.svg").read_text() == Path("expected.svg").read_text()

    def interrupted(*_arguments, **_keywords):
        raise cl.InputError("The output was cut off.")

    monkeypatch.setattr("conceptleak.report.rendering.Rendering.print", interrupted)
    run("evaluate", "model.json", "test.csv", "--out", "page.html", "--json", "scored.json")
    assert cl.load("scored.json").n_rows == 600 and "<html" in Path("page.html").read_text()
