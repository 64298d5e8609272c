import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl


@pytest.fixture
def table(tmp_path):
    def write(world, n_rows=None):
        data = cl.datasets.make_world(world, n_rows).data
        columns = {"label": data.labels}
        for name, score, truth in zip(data.names, data.scores.T, data.concepts.T, strict=True):
            columns |= {f"{name}_logit": score, f"{name}_true": truth}
        if data.groups is not None:
            columns["ward"] = data.groups
        pd.DataFrame(columns).to_csv(tmp_path / f"{world}.csv", index=False)
        return tmp_path / f"{world}.csv"

    return write


@pytest.mark.parametrize(
    ("world", "n_rows", "limit", "status", "said"),
    [
        ("small-leak", None, 0.01, 1, "above the limit of 0.01"),
        ("small-leak", None, 0.5, 0, "within the limit of 0.5"),
        ("small", None, 0, 0, "no leak was detected"),
        ("small", 60, 1, 3, "inconclusive"),
    ],
)
def test_the_gate(run, table, tmp_path, world, n_rows, limit, status, said):
    file = table(world, n_rows)
    outcome = run("audit", file, "--fail-above", limit, "--json", tmp_path / "audit.json")
    assert outcome.status == status
    assert said in outcome.err.splitlines()[-1]
    assert cl.load(tmp_path / "audit.json").n_rows == (n_rows or 650)
    assert run("audit", file).status == 0


def test_standard_output_holds_the_librarys_json_alone(run, table, tmp_path):
    file = table("small-leak")
    outcome = run("audit", file, "--json", "-", "--seed", 5, "--out", tmp_path / "report.html")
    expected = cl.audit(cl.read(file), random_state=5).to_dict()
    assert json.loads(outcome.out) | {"input": None} == expected | {"input": None}
    assert "Leak." in outcome.err
    assert (tmp_path / "report.html").read_text(encoding="utf-8").lower().startswith("<!doctype")


def test_groups_a_model_and_the_other_scores(run, table, tmp_path):
    file, model = table("patients-5", 600), tmp_path / "model.json"
    assert run("fit", file, "--out", model, "--min-samples-leaf", 150).status == 0
    outcome = run(
        "audit", file, "--group", "ward", "--model", model, "--other-scores", "--json", "-"
    )
    found = json.loads(outcome.out)
    assert found["n_groups"] == 150
    assert len(found["paths"]) == len(cl.load(model).describe()["paths"])
    assert found["other_scores"]["purity"]["names"] == ["c0", "c1", "c2", "c3", "c4"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--fail-above", "nan"], "--fail-above is nan"),
        (["--fail-above=-1"], "--fail-above is -1"),
        (["--max-reliance", "5"], "0.05 is five points"),
        (["--min-named-share", "80"], "--min-named-share is 80"),
        (["--images", "absent"], "absent"),
        (["--json", "--full"], "--json"),
        (["--out", "report.doc"], "report.doc"),
        (["--out", "a.json", "--json", "a.json"], "both named"),
        (["--json", "small.csv"], "small.csv"),
        (["--model", "absent.json"], "Cannot read absent.json"),
        (["--max-rows", "3"], "--max-rows is 3"),
        (["--seed=-1"], "--seed is -1"),
        (["--jobs", "0"], "--jobs is 0"),
    ],
)
def test_bad_usage_is_refused_before_any_work(run, table, tmp_path, monkeypatch, arguments, said):
    file = table("small")
    before = file.read_bytes()
    monkeypatch.chdir(tmp_path)
    outcome = run("audit", file, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("Error: ")
    assert said in outcome.err
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == before


@pytest.fixture
def model_files(tmp_path, monkeypatch):
    """A model whose head reads the leaking score, its training rows, and a hidden layer."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in ("test", "train"):
        concepts, labels = rng.integers(2, size=(500, 3)), rng.integers(2, size=500)
        labels[:150] = concepts[:150, 1]
        logits = 4.0 * concepts - 2 + rng.normal(size=(500, 3))
        arrays = {"concepts": concepts, "labels": labels}
        np.savez(f"{name}-clean.npz", logits=logits, **arrays, h=rng.normal(size=(500, 24)))
        logits[:, 0] += 6 * labels - 3
        np.savez(f"{name}.npz", logits=logits, **arrays)
    np.savez("head.npz", weight=[[-1.0, 0, 0], [1, 0, 0]], bias=[0.0, 0])


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ("--head head.npz --max-reliance 0.05 --exact-truth", 1, "Failed: a reliance of 0."),
        # This head only thresholds a score, so it gains nothing where that agrees with the truth.
        ("--head head.npz --max-reliance 0.05", 3, "annotators' error"),
        ("--head head.npz --max-reliance 0.6 --min-named-share 0.1", 0, "Passed: a named share"),
        ("--max-reliance 0.6", 3, "predictions were not given"),
        ("--exact-truth --max-reliance 0.6 --min-named-share 0.9", 1, "below the limit of 0.9"),
        ("--head-reads probabilities", 2, "Name its file with --head"),
        ("--train test.npz", 2, "also audited rows"),
    ],
)
def test_the_gates_of_the_other_questions(run, model_files, flags, status, said):
    outcome = run("audit", "test.npz", *flags.split())
    assert outcome.status == status
    assert said in outcome.err


def test_training_rows_are_read_like_the_audited_ones(run, model_files):
    found = json.loads(run("audit", "test.npz", "--train", "train.npz", "--json", "-").out)
    assert found["n_train_rows"] == 500
    expected = cl.audit(cl.read("test.npz"), train=cl.read("train.npz"))
    assert found["leakage"] == vars(expected.leakage)


def test_an_array_that_was_not_audited_holds_the_gate(run, model_files):
    assert run("audit", "test-clean.npz", "--fail-above", 0.1).status == 3
    assert run("audit", "test-clean.npz", "--fail-above", 0.1, "--ignore", "h").status == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(("redirect", "said"), [(">/dev/full", "No space"), (">&-", "is closed")])
def test_an_output_that_cannot_be_written_is_no_fault_of_ours(redirect, said):
    command = f'"{sys.executable}" -m conceptleak --version {redirect}'
    outcome = subprocess.run(command, shell=True, stderr=subprocess.PIPE, text=True)
    assert outcome.returncode == 2
    assert outcome.stderr.startswith("Error: ")
    assert said in outcome.stderr


@pytest.mark.parametrize("policy", [[], ["--unknown", "state"]])
def test_blank_truth_leaves_pure_scores_pure(run, table, policy):
    file = table("small")
    frame = pd.read_csv(file)
    frame.loc[::2, "c0_true"] = None
    frame.to_csv(file, index=False)
    found = json.loads(run("audit", file, *policy, "--json", "-").out)
    assert found["concepts"][0]["n_known"] == 325
    assert found["concepts"][0]["named_share"]["estimate"] > 0.98
    assert 0 not in [concept["n_known"] for concept in found["concepts"]]
