"""Users' files through the commands, from the arguments to the result."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import conceptleak as cl
from tests.io.sample import columns, save, save_npz

N = 300
_random = np.random.default_rng(1)
TRUTH = _random.integers(0, 2, (N, 3))
LABELS = _random.integers(0, 2, N)
HONEST = 4.0 * TRUTH - 2 + _random.normal(size=(N, 3))
LEAKY = HONEST + np.outer(2 * LABELS - 1, [0, 1.5, 0])
IDS = np.array([f"{row}.png" for row in range(N)])
CLEAN = {"label": LABELS, **columns("*_true", TRUTH), **columns("*_logit", LEAKY)}


def table(content, name="p.csv", **options):
    return save(pd.DataFrame(content), name, **options)


def archive(**changes):
    return save_npz(**{"logits": LEAKY, "concepts": TRUTH, "labels": LABELS} | changes)


@pytest.fixture
def audit(run):
    """The audit's JSON, once it is checked to hold what was printed."""

    def command(*arguments):
        outcome = run("audit", *arguments, "--json", "-", "--jobs", 1)
        assert outcome.status == 0, outcome.err
        result = json.loads(outcome.out)
        assert "\n".join(result["input"]["summary"]) in outcome.err
        return result

    return command


def codes(result):
    return {warning["code"] for warning in result["warnings"]}


def test_other_layouts_give_the_clean_files_audit(audit):
    clean = audit(table(CLEAN))
    assert clean["verdict"] == "leak"

    wide = {"case_no": np.arange(N), "malignant": LABELS, "malignant_logit": LEAKY.sum(axis=1)}
    wide |= columns("*_target", np.where(TRUTH, "yes", "no")) | columns("*_logit", LEAKY)
    wide |= columns("*_probability", expit(LEAKY)) | columns("*_hard_input", 1 * (LEAKY > 0))
    table(wide, "wide.csv", sep=";", decimal=",", encoding="utf-16")
    for name, values in {
        "s": LEAKY[:, :, None],
        "c": 2 * TRUTH - 1,
        "y": np.eye(2)[LABELS],
    }.items():
        np.save(name, values)
    scores = pd.DataFrame({"image": IDS, **columns("pred_*", LEAKY)})
    for fold in range(5):
        save(scores[60 * fold : 60 * fold + 60], f"fold{fold}.csv.gz")
    pd.DataFrame({"image": IDS, **columns("*", TRUTH), "dx": LABELS})[::-1].to_excel("truth.xlsx")

    for arguments in (
        "wide.csv --label malignant",
        "s.npy --truth c.npy --label y.npy --names mass,edema,streaks",
        "fold*.csv.gz --truth truth.xlsx --id image --label dx",
    ):
        result = audit(*arguments.split())
        assert result["leakage"] == clean["leakage"], arguments
        assert result["concepts"] == clean["concepts"], arguments


def test_a_remembered_flag_is_not_dropped_for_failing(run):
    both = CLEAN | columns("*_logit", -LEAKY) | columns("tuned_*", LEAKY)
    assert run("fit", table(both), "--scores", "tuned_*", "--out", "m.json").status == 0
    assert run("predict", "m.json", "p.csv", "--out", "o.csv").status == 0
    assert pd.read_csv("o.csv").prediction.tolist() == cl.load("m.json").predict(LEAKY).tolist()
    blank = table(both | {"tuned_mass": np.where(np.arange(N) == 7, np.nan, LEAKY[:, 0])}, "b.csv")
    for path, cause in (
        (blank, 'row 9, column "tuned_mass"'),
        (table(CLEAN), '"tuned_*" matches no'),
    ):
        outcome = run("predict", "m.json", path, "--out", "o.csv")
        assert (outcome.status, cause in outcome.err) == (2, True)


def test_a_leak_through_embeddings_is_missed_without_them(audit):
    embeddings = np.random.default_rng(2).normal(size=(N, 3, 4))
    embeddings[:, 2, 0] += 3 * LABELS
    path = archive(logits=HONEST, embeddings=embeddings)
    assert audit(path, "--ignore", "embeddings")["verdict"] != "leak"
    result = audit(path)
    assert result["verdict"] == "leak"
    assert "streaks embeddings" in {name for path in result["paths"] for name in path["carriers"]}


def test_nameless_columns_in_another_order(audit):
    assert "misaligned_scores" in codes(audit(archive(names=None, logits=HONEST[:, [1, 0, 2]])))


def test_a_constant_concept_leaks_among_rare_classes_and_infinite_logits(audit, run):
    logits, truth, labels = LEAKY.copy(), TRUTH.copy(), LABELS.copy()
    logits[:, 1] -= 4.0 * truth[:, 1]
    truth[:, 1], truth[1:, 2], labels[:3], logits[5:7, 0] = 0, 0, [2, 3, 3], [np.inf, -np.inf]
    path = archive(logits=logits, concepts=truth, labels=labels)
    result = audit(path)
    assert [own["name"] for own in result["concepts"] if own["detected"]] == ["edema"]
    assert {"constant_concepts", "rare_classes"} <= codes(result)
    assert run("fit", path, "--out", "m.json").status == 0
    assert run("evaluate", "m.json", path).status == 0


def test_a_third_state_goes_through_audit_fit_and_predict(audit, run):
    path = table(CLEAN | {"mass_true": np.where(np.arange(N) % 5, TRUTH[:, 0], -1)})
    assert "--unknown" in run("audit", path).err
    assert audit(path, "--unknown", "drop")["n_rows"] == 240
    assert audit(path, "--unknown", "state")["verdict"] == "leak"
    assert run("fit", path, "--unknown", "state", "--out", "m.json").status == 0
    new = table(columns("*_logit", LEAKY), "new.csv")
    assert run("predict", "m.json", new, "--out", "o.csv").status == 0
    assert (pd.read_csv("o.csv").prediction == LABELS).mean() > 0.75


def test_a_post_hoc_cbm_without_true_concepts(audit, run, real_data):
    folder, model = real_data / "pcbm-isic", "isic__ham10000_inception__derm7pt"
    names = folder / "concept_names.txt"
    arguments = [folder / f"test-proj_{model}.npy", "--names", names, "--scale", "raw"]
    arguments += ["--label", folder / f"test-lbls_{model}_lbls.npy"]
    result = audit(*arguments)
    assert (result["verdict"], result["n_rows"]) == ("inconclusive", 500)
    assert result["leakage"]["bits"] is None
    assert result["input"]["concepts"] == names.read_text(encoding="utf-8").split()
    gated = run("audit", *arguments, "--fail-above", 1)
    assert gated.status == 3


@pytest.mark.parametrize("fitted_on", ["*_logit", "*_prob"])
def test_predict_matches_by_name_and_converts_the_scale(run, fitted_on):
    scores = LEAKY if fitted_on == "*_logit" else expit(LEAKY)
    path = table({"label": LABELS, **columns("*_true", TRUTH), **columns(fitted_on, scores)})
    assert run("fit", path, "--out", "m.json").status == 0
    expected = cl.load("m.json").predict(scores).tolist()
    for pattern, values in [
        ("*", LEAKY),
        ("P(*)", expit(LEAKY)),
        ("* Logit", LEAKY),
        ("prob_*", expit(LEAKY)),
        ("*_logit", expit(LEAKY)),
    ]:
        new = dict(reversed(columns(pattern, values).items()))
        new |= {"image": IDS, "label": "", "groups": ""}
        outcome = run("predict", "m.json", table(new, "new.tsv", sep="\t"), "--out", "o.csv")
        written = pd.read_csv("o.csv")
        assert (written.id.tolist(), written.prediction.tolist()) == (IDS.tolist(), expected)
        assert ("were converted" in outcome.err) != np.array_equal(values, scores)
    lacking = run("predict", "m.json", table({"mass_prob": [0.5]}), "--out", "o.csv")
    assert (lacking.status, '"edema", "streaks"' in lacking.err) == (2, True)


def test_names_do_nothing_to_a_terminal_or_a_spreadsheet(run):
    names = ["\x1b[2Jred[/bold]", "[link=x]\u202e", "<b>\x07\x9b"]
    labels = np.array(["=1+1", "\x1b]0;title\x07"])[LABELS]
    content = {"id": np.char.add("@", IDS), "label": labels, "\x1b[8mnote": 0}
    path = table(content | columns("*_true", TRUTH, names) | columns("*_logit", LEAKY, names))
    for command in (
        "audit p.csv",
        "fit p.csv --out m.json",
        "evaluate m.json p.csv",
        "explain m.json",
        "explain m.json p.csv --limit 2",
        "predict m.json p.csv --out o.csv",
        "audit p.csv --label nothing",
    ):
        outcome = run(*command.split())
        assert outcome.status == (2 if "nothing" in command else 0)
        assert "red[/bold]" in outcome.out + outcome.err
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", outcome.out + outcome.err)
    written = pd.read_csv("o.csv")
    assert set(written.prediction) == {"'=1+1", r"\x1b]0;title\x07"}
    assert written.id.tolist() == [f"'{own}" for own in cl.read(path).ids]


def test_a_locale_without_utf_8():
    labels = np.array(["bénin", "恶性"])[LABELS]
    table(CLEAN | {"diagnóstico": labels, "site": ["Zürich", "Bern"] * 150})
    arguments = "fit p.csv --label diagnóstico --where site!=Zürich --out m.json"
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "conceptleak", *arguments.split()],
        env=os.environ | locale,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert b"Read 150 rows" in done.stderr
    assert cl.load(Path("m.json")).classes_.tolist() == ["bénin", "恶性"]
