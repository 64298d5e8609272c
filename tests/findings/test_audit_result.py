import json
import pickle
from functools import reduce
from operator import getitem

import pytest

import conceptleak as cl


@pytest.fixture(scope="module")
def result():
    data = cl.datasets.make_world("off-5", 400).data
    return cl.audit(data, groups=range(400), extra={"âge": data.scores[::-1, 0]}, other_scores=True)


def write(folder, content):
    file = folder / "audit.json"
    file.write_text(json.dumps(content), encoding="utf-8")
    return file


def test_a_saved_audit_comes_back_the_same(result, tmp_path):
    result.save(tmp_path / "audit.json")
    assert cl.load(tmp_path / "audit.json") == result
    assert pickle.loads(pickle.dumps(result)) == result


def test_the_fields_of_the_json_are_attributes(result):
    content = result.to_dict()
    assert content["leakage"]["bits"] == result.leakage.bits
    assert content["paths"][0]["rule"] == result.paths[0].rule
    content["classes"].clear()
    assert result.classes


def test_fields_from_a_later_release_are_ignored(result, tmp_path):
    assert cl.load(write(tmp_path, result.to_dict() | {"novelty": 1})) == result


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["format_version"], 99, "Upgrade conceptleak"),
        (["format_version"], None, "no format version"),
        (["input", "options"], -1, "Damaged file .*: input.options cannot be -1"),
        (["input", "files"], [None], r"Damaged file .*: input.files\[0\] cannot be None"),
        (["verdict"], "fine", "verdict cannot be 'fine'"),
        (["leakage", "bits"], float("nan"), "leakage.bits cannot be nan"),
        (["leakage", "bits"], None, "lacks the amounts"),
        (["paths", 1, "n_rows"], -3, r"paths\[1\].n_rows cannot be -3"),
        (["paths", 0, "class_counts"], [1], "class counts"),
        (["paths", 0, "node"], 0, "paths do not match"),
        (["tree", "nodes", 1, "parent"], 5, "do not form a tree"),
        (["other_scores", "purity", "names"], ["a"], "purity matrix"),
    ],
)
def test_damage_is_named(result, tmp_path, place, value, message):
    content = result.to_dict()
    reduce(getitem, place[:-1], content)[place[-1]] = value
    with pytest.raises(cl.InputError, match=rf"(?=.*audit\.json)(?s:.*){message}"):
        cl.load(write(tmp_path, content))


@pytest.mark.parametrize("name", ["seed", "classes", "verdict", "concepts", "warnings"])
def test_a_field_without_a_default_is_required(result, name):
    content = result.to_dict()
    del content[name]
    with pytest.raises(cl.InputError, match=f"damaged: {name} is missing"):
        cl.AuditResult.from_dict(content)


def test_a_file_cut_short_is_refused(result, tmp_path):
    file = write(tmp_path, result.to_dict())
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(cl.InputError, match="not whole JSON"):
        cl.load(file)
