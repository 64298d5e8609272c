"""Tables that we write, and writes that are whole or not at all."""

import csv
import io
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.io.atomic import replacing, write_text
from conceptleak.io.write import write_predictions, write_table
from tests.io.sample import (
    CLASSES,
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PROBABILITIES,
    TRUTH,
    N,
    assert_is_sample,
    read,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and pipes")


@pytest.mark.parametrize(("name", "delimiter"), [("o.csv", ","), ("o.tsv", "\t")])
def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(name, delimiter):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "＝1"]
    write_table(name, {"=head": [*formulas, "\t=1", "a\r=1"], "n": -np.arange(8) / 2})
    with Path(name).open(encoding="utf-8", newline="") as file:
        texts, numbers = zip(*csv.reader(file, delimiter=delimiter), strict=True)
    assert list(texts) == ["'=head", *(f"'{own}" for own in formulas), r"\t=1", r"a\r=1"]
    assert list(map(float, numbers[1:])) == (-np.arange(8) / 2).tolist()


def test_formats_that_no_spreadsheet_runs_keep_text_as_it_is():
    texts = ["=1+1", "a\nb", "恶性"]
    write_table("o.jsonl", {"text": texts})
    write_table("o.parquet", {"text": texts})
    assert pd.read_json("o.jsonl", lines=True).text.tolist() == texts
    assert pd.read_parquet("o.parquet").text.tolist() == texts
    with pytest.raises(cl.InputError, match=r"\.csv, \.tsv"):
        write_table("o.xlsx", {"text": texts})


@pytest.mark.parametrize("suffix", ["npz", "csv", "tsv.gz", "jsonl", "parquet"])
def test_predictions_come_back_with_groups_ids_and_extras(suffix):
    more = {"groups": np.arange(40) // 4, "ids": IDS, "extra": {"side": LOGITS[:, :2]}}
    data = cl.ConceptData.from_arrays(
        LOGITS, CLASSES, concepts=TRUTH, names=NAMES, scale="raw", **more
    )
    write_predictions(f"p.{suffix}", data)
    back = read(f"p.{suffix}")
    assert_is_sample(back, labels=CLASSES, atol=0)
    assert (back.scale, back.notices, back.ids.tolist()) == ("raw", (), IDS.tolist())
    assert back.groups.tolist() == data.groups.tolist()
    assert back.extra["side"].tolist() == LOGITS[:, :2].tolist()


def test_a_write_that_fails_half_way_leaves_the_old_file_alone():
    write_text("new/folder/o.txt", "old")
    with pytest.raises(ZeroDivisionError), replacing("new/folder/o.txt") as scratch:
        scratch.write_bytes(b"half")
        raise ZeroDivisionError
    assert [path.read_bytes() for path in Path("new/folder").iterdir()] == [b"old"]


@posix_only
def test_a_private_file_stays_private_and_a_link_stays_a_link():
    Path("o.txt").touch(mode=0o600)
    Path("link.txt").symlink_to("o.txt")
    write_text("link.txt", "new")
    assert Path("link.txt").is_symlink()
    assert (Path("o.txt").read_bytes(), Path("o.txt").stat().st_mode & 0o777) == (b"new", 0o600)


@posix_only
def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_text("pipe", "text")
        assert (pipe.read(), Path("pipe").is_fifo()) == (b"text", True)


_SHARES = PROBABILITIES / PROBABILITIES.sum(axis=1, keepdims=True)
_GAPS = np.where(np.arange(N)[:, None] % 4 == np.arange(3), np.nan, TRUTH) * [1, np.nan, 1]


@pytest.mark.parametrize("suffix", ["npz", "csv", "parquet"])
@pytest.mark.parametrize(
    "inputs",
    [
        {"labels": CLASSES, "predictions": CLASSES[::-1], "concepts": _GAPS},
        {"labels": CLASSES, "predictions": PROBABILITIES[:, 0], "concepts": TRUTH + TRUTH[::-1]},
        {
            "labels": CLASSES,
            "predictions": pd.DataFrame(_SHARES, columns=["Other", "Malignant", "Benign"]),
        },
        {"labels": LOGITS[:, 0], "predictions": LOGITS[:, 1], "concepts": LOGITS[::-1]},
        {"labels": TRUTH, "target_names": ["stop", "go", "turn"], "predictions": PROBABILITIES},
        {"labels": LABELS, "given": {"site": [None, *CLASSES[1:]], "size": LOGITS[:, 0]}},
        {"labels": LABELS, "image_paths": [f"{row}.png" for row in range(N)]},
    ],
)
def test_every_kind_of_data_comes_back(suffix, inputs):
    written = cl.ConceptData.from_arrays(LOGITS, names=NAMES, scale="logit", **inputs)
    write_predictions(f"p.{suffix}", written)
    data = read(f"p.{suffix}")
    assert (data.schema, data.label_kind) == (written.schema, written.label_kind)
    assert data.target_names == written.target_names
    for name in (
        "scores",
        "concepts",
        "labels",
        "predictions",
        "prediction_classes",
        "image_paths",
    ):
        np.testing.assert_array_equal(getattr(data, name), getattr(written, name), err_msg=name)
    assert {name: values.tolist() for name, values in data.given.items()} == {
        name: values.tolist() for name, values in written.given.items()
    }


def test_an_archive_keeps_what_its_values_do_not_show():
    stated = {"label_kind": "numeric", "concept_kinds": "ordinal", "cutoffs": 0.25}
    written = cl.ConceptData.from_arrays(LOGITS, LABELS, concepts=TRUTH - TRUTH[::-1], **stated)
    for name in ("a.npz", "b.npz"):
        write_predictions(name, replace(written, encoder_digests=("f00",)))
    data = read(["a.npz", "b.npz"])
    assert (data.schema, data.schema.cutoffs) == (written.schema, written.schema.cutoffs)
    assert (data.label_kind, data.encoder_digests) == ("numeric", ("f00",))


def test_text_is_as_the_csv_module_writes_it():
    columns = {
        "a,b": ['say "no"', "x,y", "", None],
        "n": np.array([1, 1, -2, 3]),
        "on": np.ones(4) > 0,
    }
    columns["p"] = np.array([0.1, np.nan, 1e-30, 0.1])
    write_table("out.csv", columns)
    expected = io.StringIO()
    cells = [
        [None if cell != cell else cell for cell in list(values)] for values in columns.values()
    ]
    csv.writer(expected, lineterminator="\n").writerows([columns, *zip(*cells, strict=True)])
    assert Path("out.csv").read_text() == expected.getvalue()


def test_an_archive_keeps_the_numbers_that_its_rows_had():
    write_predictions("p.npz", cl.ConceptData.from_arrays(LOGITS, row_numbers=3 * np.arange(N) + 5))
    Path("sheet.csv").write_text("row,c1\n8,1\n122,0\n")
    data = read("p.npz", truth="sheet.csv")
    assert data.row_numbers[~np.isnan(data.concepts[:, 1])].tolist() == [8, 122]
    assert data.concepts[[1, -1], 1].tolist() == [1, 0]
