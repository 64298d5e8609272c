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


@pytest.fixture
def annotated(tmp_path, monkeypatch):
    """A pure model, a table of its truth by id, and an annotator who is right nine times in ten."""
    monkeypatch.chdir(tmp_path)
    rng, hues = np.random.default_rng(1), np.array(["red", "green", "blue"])
    states = rng.integers([2, 3, 3], size=(1500, 3))
    ids = pd.Index([f"{row:04}" for row in range(1500)], name="id")

    def table(states):
        columns = {"mass": states[:, 0], "hue": hues[states[:, 1]], "grade": 1 + states[:, 2]}
        return pd.DataFrame(columns, ids)

    def reading():
        return table((states + (rng.random(states.shape) < 0.1)) % [2, 3, 3])

    signal = np.column_stack([4 * states[:, 0] - 2, 5 * np.eye(3)[states[:, 1]], 1 + states[:, 2]])
    scores = signal + rng.normal(size=signal.shape) * [1, 1, 1, 1, 0.25]
    labels = states @ [3, 1.5, 1.5] - 4.5 + rng.logistic(size=1500) > 0
    names = ["mass", *(f"hue::{hue}" for hue in hues), "grade"]
    np.savez("model.npz", logits=scores, labels=labels * 1, names=names, ids=ids.tolist())
    reading().to_csv("first.csv")
    return table(states), reading


def audited(run, *words):
    return json.loads(run(*words, "--json", "-").out)


@pytest.mark.parametrize("sample", [(), ("--rows", 300)])
def test_a_second_look_clears_a_pure_model(run, annotated, sample):
    given = ("model.npz", "--truth", "first.csv")
    before = audited(run, "audit", *given)
    assert (before["verdict"], before["meaning"]["worst"]) == ("inconclusive", [])

    told = run("annotate", *given, "--disputed", *sample, "--out", "sheet.csv").out
    sheet = pd.read_csv("sheet.csv", dtype=str).set_index("id")
    assert list(sheet.columns) == ["mass", "hue", "grade"] and sheet.isna().all().all()
    assert len(sheet) == (300 if sample else 1500 - before["undisputed"]["n_rows"])
    assert ("count as an audit of about" in told) == bool(sample)
    annotated[0].loc[sheet.index].to_csv("sheet.csv")
    after = audited(run, *shlex.split(told.partition("Then: conceptleak")[2]))
    assert after["verdict"] == "not_detected"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sheet: sheet.rename(index=lambda name: f"x{name}"), "x0000"),
        (lambda sheet: sheet.set_axis(sheet.index[::-1]), "about other rows"),
        (lambda sheet: sheet.replace("blue", "teal"), "teal"),
        (lambda sheet: sheet.replace({"grade": {3: 7}}), "7"),
        (lambda sheet: sheet.rename(columns={"mass": "lump"}), "lump"),
    ],
)
def test_a_wrong_sheet_is_refused(run, annotated, spoil, message):
    spoil(annotated[0][:200]).to_csv("sheet.csv")
    outcome = run("audit", "model.npz", "--truth", "first.csv", "--rechecked", "sheet.csv")
    assert outcome.status == 2
    assert message in outcome.err.partition("Error")[2]


def test_annotators_come_as_files_or_as_one_long_table(run, annotated):
    readings = [annotated[1]() for _ in range(3)]
    files = [f"{reader}.csv" for reader in "ABC"]
    for file, reading in zip(files, readings, strict=True):
        reading.to_csv(file)
    pd.concat(readings, keys=[*"ABC"], names=["reader"]).to_csv("long.csv")
    apart, together = (cl.read("model.npz", truth=truth) for truth in (files, "long.csv"))
    np.testing.assert_array_equal(apart.readings, together.readings)

    found = audited(run, "audit", "model.npz", "--truth", "long.csv")
    assert found["verdict"] != "leak"
    # Two readers agree on 0.9² + 0.1² of the rows, and the model with one on about 0.88.
    kappas = found["concepts"][0]["annotator_kappa"], found["concepts"][0]["model_kappa"]
    assert kappas == pytest.approx((0.64, 0.76), abs=0.04)

    readings[1].drop(columns="hue").to_csv("B.csv")
    with pytest.raises(cl.InputError, match="hue"):
        cl.read("model.npz", truth=files)
