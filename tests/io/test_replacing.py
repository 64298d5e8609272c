"""A command replaces only an earlier output of its own kind."""

import json

import numpy as np
import pytest

import conceptleak as cl
from conceptleak.data.head import LinearHead
from conceptleak.io.heads import write_head
from conceptleak.io.outputs import check_outputs, has_columns, mark
from conceptleak.io.write import write_table

OWN_TABLE = has_columns("id,prediction")


def is_replaced(path, kind="audit", force=False):
    try:
        check_outputs([path], kind=kind, force=force, is_earlier_table=OWN_TABLE)
    except cl.InputError as error:
        assert "--force" in str(error)
        return False
    return True


@pytest.mark.parametrize(
    "suffix",
    [
        "csv",
        "json",
        "html",
        "md",
        "npz",
        "parquet",
        "jsonl",
        "csv.gz",
        "safetensors",
        "onnx",
        "png",
    ],
)
@pytest.mark.parametrize("content", [b"id,label\n1,2\n", b'{"kind": "audit"}', b"\xff\x00{", b"{"])
def test_a_file_of_the_users_is_replaced_only_by_force(tmp_path, suffix, content):
    path = tmp_path / f"mine.{suffix}"
    path.write_bytes(content)
    assert not is_replaced(path)
    assert is_replaced(path, force=True)


def test_an_earlier_output_is_replaced_by_its_own_kind_alone(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"format_version": 1, "kind": "run"}))
    (tmp_path / "a.md").write_text("words\n" * 9000 + f"<!-- {mark('run')} -->\n")
    write_head(tmp_path / "a.npz", LinearHead(np.eye(2)), kind="run")
    for path in tmp_path.iterdir():
        assert is_replaced(path, "run")
        assert not is_replaced(path, "model")


def test_an_archive_that_the_user_saved_is_kept(tmp_path):
    np.savez(tmp_path / "train.npz", logits=np.zeros((2, 2)))
    assert not is_replaced(tmp_path / "train.npz", "run")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "csv.gz"])
def test_a_table_is_ours_until_the_user_adds_to_it(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_table(path, {"id": [1], "prediction": [0]})
    assert is_replaced(path)
    write_table(path, {"id": [1], "prediction": [0], "remark": ["wrong"]})
    assert not is_replaced(path)


def test_force_never_replaces_an_input(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a\n")
    with pytest.raises(cl.InputError, match="also an input"):
        check_outputs([path], [path], kind="audit", force=True)
