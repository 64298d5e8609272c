import copy
import json
import re
from dataclasses import replace

import numpy as np
import pytest

import conceptleak as cl
from tests.report import results


def write(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(content), encoding="utf-8")
    return file


@pytest.fixture
def audits(tmp_path):
    """Two encoders on the same rows: one leaks, the other does not."""
    return [
        write(tmp_path / "leaky.json", results.audit("local-6")),
        write(tmp_path / "clean.json", results.audit("null-6")),
    ]


def compared(run, tmp_path, *arguments):
    outcome = run("compare", *arguments, "--out", tmp_path / "out.json")
    assert outcome.status == 0, outcome.err
    return json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))


def test_compare_prints_the_verdicts_and_writes_a_page(run, audits, tmp_path):
    outcome = run("compare", *audits, "--out", tmp_path / "report.html")

    assert outcome.status == 0
    table, answer = outcome.out.split("Not tested. ")
    assert re.search(r"(?m)^leaky .* Leak$", table) and re.search(r"(?m)^clean .* Not det", table)
    assert answer.startswith("A leak was found in 1 of 2 audits.")
    assert len(outcome.out.splitlines()) <= 25
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(f"<td>{path['rule']}</td>" in page for path in results.audit()["paths"])


def test_each_path_has_each_audits_own_figure(run, audits, tmp_path):
    comparison = compared(run, tmp_path, *audits)

    assert comparison["notes"] == []
    for position, world in enumerate(("local-6", "null-6")):
        found = {path["rule"]: path["audits"][position]["bits"] for path in comparison["paths"]}
        assert found == {path["rule"]: path["bits"] for path in results.audit(world)["paths"]}


def test_paths_are_matched_by_meaning_and_not_by_number_or_wording(tmp_path):
    other = copy.deepcopy(results.audit())
    for path in other["paths"]:
        path["conditions"].reverse()
        path["rule"] = "reworded"
    other = cl.AuditResult.from_dict(other)
    other = replace(other, paths=other.paths[::-1])
    cl.compare({"a": results.audit(), "b": other}).save(tmp_path / "out.json")

    paths = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))["paths"]
    assert len(paths) == len(other.paths)
    assert all(path["audits"][0] == path["audits"][1] for path in paths)


def test_audits_that_are_not_alike_are_compared_with_a_warning(run, audits, tmp_path):
    other = write(tmp_path / "other.json", results.audit("const"))
    blind = write(tmp_path / "blind.json", results.audit_without_truth())
    outcome = run("compare", audits[0], other, blind, "--full")

    text = " ".join(outcome.out.split())
    for phrase in ("1 is inconclusive", "different concepts", "different rows", "trees differ"):
        assert phrase in text


def test_the_user_picks_the_columns_and_an_earlier_table_is_replaced(run, audits, tmp_path):
    for _ in range(2):
        arguments = ("--columns", "named_share,bits", "--out", tmp_path / "table.csv")
        outcome = run("compare", *audits, *arguments)
        assert outcome.out.split("─")[0].split() == [
            *("Model", "Named", "share", "Leakage", "in", "bits", "Verdict")
        ]


def test_a_figure_that_reads_as_zero_has_no_star():
    audit = copy.deepcopy(results.audit())
    audit["concepts"][0] |= {"bits": 0.0002, "detected": True}
    text = cl.compare([audit, audit]).text(full=True)
    assert "* 0." in text and "* 0.000" not in text


def test_audits_are_named_by_option_by_file_or_by_folder(run, audits, tmp_path):
    def names(*arguments):
        return [audit["name"] for audit in compared(run, tmp_path, *arguments)["audits"]]

    sweep = [write(tmp_path / name / "audit.json", results.audit()) for name in ("0.1", "10")]
    assert names(*audits) == ["leaky", "clean"]
    assert names(*sweep) == ["0.1", "10"]
    assert names(*audits, "--name", "λ = 1", "--name", "[red]b") == ["λ = 1", "[red]b"]


def test_bad_input_gets_one_message_and_harms_no_file(run, audits, tmp_path):
    results.model().save(tmp_path / "model.json")
    damaged = write(tmp_path / "damaged.json", {**results.audit(), "paths": "none"})
    before = audits[0].read_bytes()
    refusals = {
        "at least two audits": [audits[0]],
        'of kind "model"': [audits[0], tmp_path / "model.json"],
        "Damaged file": [audits[0], damaged],
        "Cannot read": [audits[0], tmp_path / "absent.json"],
        "a name of its own": [*audits, "--name", "only one"],
        "also an input": [*audits, "--out", audits[0]],
        'no column "acc"': [*audits, "--columns", "bits,acc"],
        'baseline "c" is none': [*audits, "--baseline", "c"],
        "add --force": [*audits, "--json", damaged],
        "End it in": [*audits, "--out", tmp_path / "report.xlsx"],
    }
    for message, arguments in refusals.items():
        outcome = run("compare", *arguments)
        assert (outcome.status, outcome.out) == (2, "")
        assert message in outcome.err
    assert audits[0].read_bytes() == before


def test_files_of_predictions_are_audited_and_tested_by_method(run, tmp_path):
    generator = np.random.default_rng(0)
    concepts, labels = generator.integers(2, size=(150, 2)), generator.integers(2, size=150)
    concepts[:, 0] = labels ^ (generator.random(150) < 0.25)
    np.savez(tmp_path / "head.npz", weight=[[0, 0], [1, 0]], bias=[0, 0])
    arguments = []
    for index, (method, leak) in enumerate([("plain", 3), ("plain", 3), ("clean", 0)]):
        logits = 2 * concepts - 1 + generator.normal(size=(150, 2)) + leak * (labels[:, None] - 0.5)
        np.savez(tmp_path / f"{index}.npz", logits=logits, concepts=concepts, labels=labels)
        arguments += [
            tmp_path / f"{index}.npz",
            "--method",
            method,
            "--head",
            tmp_path / "head.npz",
        ]
    outcome = run("compare", *arguments, "--json", "-", "--out", tmp_path / "table.tex")
    found = json.loads(outcome.out)["differences"]
    first = next(one for one in found if one["measure"].startswith("reliance"))

    assert (first["first"], first["second"], first["scope"]) == ("plain", "clean", "models")
    assert (first["measure"], first["high"] < 0) == ("reliance.accuracy", True)
    assert "tabular" in (tmp_path / "table.tex").read_text(encoding="utf-8")
    assert "one for each file" in run("compare", *arguments[:-2]).err


def test_findings_are_kept_when_the_report_cannot_be_written(run, audits, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise cl.InputError("No room.")

    monkeypatch.setattr("conceptleak.report.rendering.Rendering.save", refuse)
    outcome = run("compare", *audits, "--out", tmp_path / "a.svg", "--json", tmp_path / "a.json")
    assert (outcome.status, "A leak was found" in outcome.out) == (2, True)
    assert len(cl.load(tmp_path / "a.json").audits) == 2
