"""One table, as people and their programs save it."""

import bz2
import csv
import gzip
import json
import lzma
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.io.sample import (
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PROBABILITIES,
    TRUTH,
    N,
    assert_is_sample,
    columns,
    frame,
    read,
    refusal,
    save,
    save_text,
    summary,
)

WORDS = np.array(["bénin", "None", "a, b; c"])[np.arange(N) % 3]
TABLE = frame(label=WORDS, id=IDS)


def text(**options):
    return TABLE.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def below_header(line):
    return text().replace("\n", f"\n{line}\n", 1)


TEXTS = {
    "tabs": text(sep="\t"),
    "pipes": text(sep="|"),
    "spaces": text(sep=" "),
    "semicolons": text(sep=";"),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "every cell quoted": text(quoting=csv.QUOTE_ALL),
    "stated separator": "sep=;\n" + text(sep=";"),
    "Windows line ends": text(lineterminator="\r\n"),
    "doubled returns": text(lineterminator="\r\r\n"),
    "old Mac line ends": text(lineterminator="\r"),
    "no last line end": text().rstrip(),
    "title": "Results, final; run 2\n\n" + text(sep=";", decimal=","),
    "padded title": "Results,,,,,,,\nRows,40,,,,,,\n,,,,,,,\n" + text(),
    "comments": "# model: resnet, seed 3\n# rows: 40\n" + text(),
    "group names": ",Truth,,,Scores,,,\n" + text(),
    "empty rows": below_header("\n  \n,,,,,,,") + ",,,,,,,\n\n",
    "totals": text() + "Total,20,20,20,1.5,2.5,0.5,\n",
    "nameless index": text(index=True),
    "row names as R writes them": text(index=True, index_label=False),
    "separator at each line's end": text().replace("\n", ",\n"),
    "stray spaces": text(sep="|").replace("|", " | "),
    "spaces before quotes": text(sep="|").replace("a, b; c", '"a, b; c"').replace("|", ", "),
    "typographic minus": text().replace("-", "−"),
    "accents apart": text().replace("é", unicodedata.normalize("NFD", "é"), 1),
    "folds joined with cat": TABLE[:9].to_csv(index=False) + TABLE[9:].to_csv(index=False),
}


@pytest.mark.parametrize("variant", TEXTS)
def test_ways_to_save_delimited_text(variant):
    data = read(save_text(TEXTS[variant]))
    assert_is_sample(data, labels=WORDS, atol=0)
    assert data.ids.tolist() == IDS.tolist()
    assert data.notices == ()


def test_other_letter_case_and_words_for_names():
    data = read(save(TABLE.rename(columns=lambda name: f" {name.replace('_', ' ').title()} ")))
    assert_is_sample(data, labels=WORDS, names=["Mass", "Edema", "Streaks"])


def test_percentages():
    percent = np.char.add((100 * PROBABILITIES).round(2).astype(str), "%")
    assert_is_sample(
        read(save(frame(score="*_prob", scores=percent))), scores=PROBABILITIES, atol=1e-4
    )


def test_a_class_called_average_in_the_last_row_is_no_total():
    labels = np.array(["good", "average"] * 20)
    assert_is_sample(read(save(frame(label=labels))), labels=labels)


@pytest.mark.parametrize("row", [0, 2])
def test_a_row_of_failures_is_taken_for_neither_the_header_nor_units(row):
    table = TABLE.astype(object)
    table.iloc[row, 1:] = "failed"
    assert f"row {row + 2}" in refusal(save(table))


SAVERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path),
    "parquet": lambda table, path: table.to_parquet(path, row_group_size=16),
    "feather": lambda table, path: table.to_feather(path),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "records.json": lambda table, path: table.to_json(path, orient="records", indent=2),
    "columns.json": lambda table, path: table.to_json(path),
    "split.json": lambda table, path: table.to_json(path, orient="split"),
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_every_format_gives_the_same_labels_and_ids(suffix):
    path = Path(f"p.{suffix}")
    for labels, expected in [
        (WORDS, WORDS),
        (LABELS, LABELS),
        (1.0 * LABELS, LABELS),
        (LABELS.astype(str), LABELS),
        (LABELS == 1, LABELS == 1),
    ]:
        SAVERS[suffix](frame(label=labels, id=IDS), path)
        data = read(path)
        assert_is_sample(data, labels=expected)
        assert data.labels.dtype == expected.dtype
        assert data.ids.tolist() == IDS.tolist()
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_is_sample(read(f"{path}.gz"))


def test_content_decides_the_format_and_not_the_name():
    for pack in (bz2.compress, lzma.compress, gzip.compress, bytes):
        Path("p.CSV").write_bytes(pack(text().encode()))
        assert_is_sample(read("p.CSV"), labels=WORDS)
    assert_is_sample(read(save_text(text(), "p.csv.gz")), labels=WORDS)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_list_in_each_cell(suffix):
    table = pd.DataFrame({"logits": LOGITS.tolist(), "concepts": TRUTH.tolist(), "label": LABELS})
    SAVERS[suffix](table, f"p.{suffix}")
    assert_is_sample(read(f"p.{suffix}", names=NAMES))
    table.at[5, "logits"] = [0.5]
    SAVERS[suffix](table, f"p.{suffix}")
    assert '"logits"' in refusal(f"p.{suffix}")


def test_json_keyed_by_id():
    save_text(
        json.dumps(TABLE.set_index("id").rename(lambda own: f"im{own}").to_dict("index")), "p.json"
    )
    assert_is_sample(read("p.json"), labels=WORDS)


def test_parquet_with_categories_nulls_and_an_index():
    table = TABLE.astype({"label": "category", "mass_true": "boolean", "edema_true": "Int8"})
    table.loc[0, ["mass_true", "edema_true"]] = None
    table.set_index("id").to_parquet("p.parquet")
    data = read("p.parquet", unknown="drop")
    assert_is_sample(data, labels=WORDS, rows=slice(1, None))
    assert data.ids.tolist() == IDS[1:].tolist()


def test_a_workbooks_table_is_found_among_notes():
    with pd.ExcelWriter("p.xlsx") as book:
        pd.DataFrame({"setting": ["seed", "epochs", "rate"], "value": [0, 20, 0.1]}).to_excel(
            book, sheet_name="notes"
        )
        TABLE.to_excel(book, sheet_name="test", startrow=3, startcol=1, index=False)
        book.sheets["test"]["A1"] = "Predictions"
    data = read("p.xlsx")
    assert_is_sample(data, labels=WORDS)
    assert 'Sheet "test"' in summary(data)


def test_two_sheets_of_predictions_must_be_told_apart():
    with pd.ExcelWriter("p.xlsx") as book:
        frame(scores=-LOGITS).to_excel(book, sheet_name="train")
        frame(None, label=None).to_excel(book, sheet_name="test")
    assert "--sheet" in refusal("p.xlsx")
    assert '"train", "test"' in refusal("p.xlsx", sheet="val")
    assert_is_sample(read("p.xlsx", sheet="Train"), scores=-LOGITS)
    assert_is_sample(read("p.xlsx:test", truth="p.xlsx:train"))


def test_a_stray_cell_in_a_far_corner_is_refused_before_it_fills_the_memory():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save("p.xlsx")
    assert "XFD1048576" in refusal("p.xlsx")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_settles_the_encoding(encoding):
    path = save_text(text(sep="\t"), encoding=encoding)
    assert_is_sample(read(path), labels=WORDS)
    assert_is_sample(read(path, encoding="cp1251"), labels=WORDS)


@pytest.mark.parametrize("encoding", ["cp1251", "cp932", "utf-16-le"])
def test_any_other_encoding_must_be_named(encoding):
    labels = np.array(["да", "нет"] * 20)
    path = save(frame(label=labels), encoding=encoding)
    assert "--encoding" in refusal(path)
    assert_is_sample(read(path, encoding=encoding), labels=labels)
    assert "no encoding" in refusal(path, encoding="klingon")


COUNTS = 300 + 67 * np.arange(N)


@pytest.mark.parametrize(
    ("separator", "decimal", "grouping"),
    [(",", ".", ","), ("\t", ".", ","), (";", ",", "."), (";", ",", "\u202f"), (";", ".", "'")],
)
def test_thousands_follow_the_files_decimal_mark(separator, decimal, grouping):
    cells = [f"{count:,}".replace(",", grouping) for count in COUNTS]
    path = save(frame(**{"given:cells": cells}), sep=separator, decimal=decimal)
    assert read(path).given["cells"].tolist() == COUNTS.tolist()


def test_mixed_decimal_marks_are_refused_where_they_are_ambiguous():
    assert "1,234" in refusal(save(frame(mass_logit=["1,234", *LOGITS[1:, 0]])))
    assert read(save(frame(mass_logit=["0,25", *LOGITS[1:, 0]]))).scores[0, 0] == 0.25


def test_blocks_of_rows_may_differ_in_type(monkeypatch):
    monkeypatch.setattr("conceptleak.io.formats.grid._CELLS_AT_ONCE", 1)
    monkeypatch.setattr("conceptleak.io.formats.grid._FEWEST_ROWS_AT_ONCE", 50)
    scores = [1] * 100 + [300] * 99 + [0.4]
    table = pd.concat([frame()] * 5).assign(mass_logit=np.array(scores, dtype=object))
    table["edema_true"] = [1] * 199 + ["no"]
    data = read(save(table))
    assert (data.scores[:, 0].tolist(), data.concepts[-2:, 1].tolist()) == (scores, [1, 0])
    lines = Path("p.csv").read_text().splitlines()
    for at in (100, 101, 102):
        save_text("\n".join([*lines[:at], lines[at] + ",9,9", *lines[at + 1 :]]))
        assert f"row {at + 1}: found 9 cells" in refusal("p.csv")


def test_a_stray_quote_does_not_swallow_rows():
    notes = ["a"] * 70 + ['"b', "c", 'd"'] + ["e"] * 7
    table = pd.concat([frame()] * 2).assign(note=notes, last=1)
    assert "row 72: a quote" in refusal(save(table, quoting=csv.QUOTE_NONE))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_a_dictionary_in_each_cell(suffix):
    nested = {
        key: pd.DataFrame(columns("*", own)).to_dict("records")
        for key, own in {"concepts": TRUTH, "scores": LOGITS}.items()
    }
    SAVERS[suffix](pd.DataFrame({**nested, "label": LABELS}), f"p.{suffix}")
    assert sorted(read(f"p.{suffix}").names) == sorted(NAMES)
    # Older releases of pyarrow sort the keys as they write them.
    assert_is_sample(read(f"p.{suffix}", columns=NAMES))
    assert_is_sample(read(f"p.{suffix}", columns=NAMES, scores="scores"))


@pytest.mark.parametrize("as_cells", [list, lambda row: dict(zip(NAMES, row, strict=True))])
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_truth_as_json_keyed_by_id(as_cells, order):
    ids = [f"test/{row}.png" for row in range(N)]
    truth = dict(list(zip(ids, map(as_cells, TRUTH.tolist()), strict=True))[order])
    path = save_text(json.dumps(truth), "truth.json")
    np.savez("p.npz", ids=ids, logits=LOGITS, labels=LABELS, names=NAMES)
    assert_is_sample(read("p.npz", truth=path))
