"""From a model without true concepts, through the sheet, to a result."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.auditing.sheet import choose_sheet

RNG = np.random.default_rng(0)
NAMES = [f"trait {number}" for number in range(12)]
LABELS = RNG.integers(4, size=600)
TRUTH = pd.DataFrame((RNG.random((600, 12)) < 0.5).astype(int), columns=NAMES)
# The head reads three scores, and the first of them follows the class.
SCORES = 3.0 * TRUTH.to_numpy() - 1.5 + RNG.normal(size=(600, 12))
SCORES[:, 5] += 1.5 * (LABELS - 1.5)
WEIGHT = np.outer(np.arange(4) - 1.5, np.isin(np.arange(12), [5, 7, 9]))


@pytest.fixture(params=["model.npz", "ids.npz", "model.csv"])
def model(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays = {"logits": SCORES, "labels": LABELS, "names": NAMES}
    np.savez("model.npz", **arrays)
    np.savez("ids.npz", **arrays, ids=[f"case-{row}" for row in range(600)])
    table = pd.DataFrame(SCORES, columns=[f"{name}_logit" for name in NAMES])
    table.assign(label=LABELS).to_csv("model.csv", index=False)
    np.savez("head.npz", weight=WEIGHT, bias=np.zeros(4))
    return request.param


def annotate(run, model, *flags):
    flags = ("--head", "head.npz", "--rows", 200, "--concepts", 3, "--out", "sheet.csv", *flags)
    return run("annotate", model, *flags)


def test_a_sheet_filled_in_part_goes_straight_back_in(run, model):
    assert "--head head.npz --truth sheet.csv" in annotate(run, model).out
    sheet, data = pd.read_csv("sheet.csv", index_col=0), cl.read(model)
    assert sorted(sheet.columns) == ["trait 5", "trait 7", "trait 9"]
    assert sheet.isna().all().all()
    keys = data.row_numbers if data.ids is None else data.ids
    filled = TRUTH.set_index(keys).loc[sheet.index, sheet.columns].astype(object)
    filled.iloc[150:] = None
    filled.rename_axis(sheet.index.name).sort_index().to_csv("sheet.csv", sep=";")

    found = json.loads(run("audit", model, "--truth", "sheet.csv", "--json", "-").out)
    known = {concept["name"]: concept for concept in found["concepts"] if concept["n_known"]}
    assert (found["n_rows"], len(found["concepts"]), found["verdict"]) == (600, 12, "leak")
    assert {name: concept["n_known"] for name, concept in known.items()} == dict.fromkeys(
        sheet, 150
    )
    assert known["trait 7"]["accuracy"] > 0.85
    assert found["meaning"]["worst"][0] == "trait 5"
    share = known["trait 5"]["named_share"]
    assert share["low"] < 2.25 / (2.25 + 2.25 * 1.25) < share["high"]


@pytest.mark.parametrize("model", ["model.npz"], indirect=True)
def test_annotations_are_never_overwritten(run, model, tmp_path):
    assert annotate(run, model).status == annotate(run, model, "--seed", 1).status == 0
    file = tmp_path / "sheet.csv"
    file.write_text(filled := file.read_text().replace(",,,", ",1,,", 1))
    outcome = annotate(run, model)
    assert (outcome.status, file.read_text()) == (2, filled)
    assert "may hold annotations" in outcome.err


def test_rows_are_drawn_without_regard_to_scores():
    first, second = (cl.ConceptData.from_arrays(s, LABELS) for s in (SCORES, SCORES[::-1]))
    rows = choose_sheet(first, None, 100, 2, 0).rows
    assert rows.tolist() == choose_sheet(second, None, 100, 2, 0).rows.tolist()
    assert len(set(rows)) == 100


def test_many_classes_and_patients_still_give_comparable_rows():
    patients = np.arange(3000) // 2
    scores = RNG.normal(size=(3000, 4))
    data = cl.ConceptData.from_arrays(scores, [f"k{n}" for n in patients % 150], groups=patients)
    rows = choose_sheet(data, None, 100, 2, 0).rows
    assert len(set(patients[rows])) == 100
    assert len(set(data.labels[rows])) <= 25


def test_a_sheet_may_hold_every_row_of_a_class():
    labels = np.array(list("abcd"))[LABELS % 3]
    labels[choose_sheet(cl.ConceptData.from_arrays(SCORES, labels), None, 100, 3, 0).rows[0]] = "d"
    sheet = choose_sheet(
        cl.ConceptData.from_arrays(SCORES, labels), cl.LinearHead(WEIGHT), 100, 3, 0
    )
    assert "d" in labels[sheet.rows]
    assert {concept.columns[0] for concept in sheet.concepts} == {5, 7, 9}


@pytest.mark.parametrize("model", ["model.npz"], indirect=True)
def test_a_sheet_takes_the_place_of_truth_by_class(run, model):
    TRUTH[:4].assign(label=range(4)).to_csv("classes.csv", index=False)
    command = annotate(run, model, "--truth", "classes.csv").out.partition("Then: conceptleak")[2]
    sheet = pd.read_csv("sheet.csv", index_col="row")
    TRUTH.loc[sheet.index - 1, sheet.columns].set_index(sheet.index).to_csv("sheet.csv")
    found = json.loads(run(*shlex.split(command), "--json", "-").out)
    assert [concept["n_known"] for concept in found["concepts"]].count(200) == 3


@pytest.mark.parametrize("model", ["model.npz"], indirect=True)
def test_the_audit_asks_for_a_sheet_by_its_own_head(run, model):
    assert "annotate model.npz --head head.npz" in run("audit", model, "--head", "head.npz").out


@pytest.mark.parametrize("model", ["model.npz"], indirect=True)
def test_findings_are_kept_when_there_is_no_tree_to_draw(run, model):
    outcome = run("audit", model, "--out", "tree.svg", "--json", "audit.json")
    assert (outcome.status, cl.load("audit.json").verdict) == (2, "inconclusive")
