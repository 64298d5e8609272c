"""Files that go with rows that are already read: training rows, and tables of features."""

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.findings.examples import examples_at
from conceptleak.io.options import ReadOptions
from conceptleak.io.predictions.companions import read_training_rows
from conceptleak.io.tables.features import read_features_table
from tests.io.sample import (
    IDS,
    LABELS,
    LOGITS,
    SHUFFLED,
    TRUTH,
    N,
    assert_is_sample,
    frame,
    read,
    save,
    save_text,
    summary,
)

SIZES = np.arange(N) / 4


def test_training_rows_take_the_namesakes_of_the_audited_files():
    for split, rows in (("train", slice(None)), ("test", slice(None, None, -1))):
        for name, values in {"proj": LOGITS, "lbls": LABELS, "concepts": TRUTH}.items():
            np.save(f"{split}-{name}.npy", values[rows])
    options = ReadOptions(truth=["test-concepts.npy"], label="test-lbls.npy")
    assert_is_sample(read_training_rows("train-proj.npy", options), names=None)


def test_training_rows_share_a_file_of_truth_only_if_it_is_about_them():
    path = save(frame(None, id=IDS))
    save(frame(score=None, id=IDS).iloc[SHUFFLED], "truth.csv")
    assert_is_sample(read_training_rows(path, ReadOptions(truth=["truth.csv"], where=["label=1"])))
    for sheet in ("row,mass\n1,0\n2,1\n", "id,mass\nx,0\ny,1\n"):
        data = read_training_rows(path, ReadOptions(truth=[save_text(sheet, "sheet.csv")]))
        assert (data.concepts, len(data)) == (None, N)
        assert "Read without sheet.csv" in summary(data)


@pytest.mark.parametrize("key", [{"id": IDS}, {"row": np.arange(N) + 1}, {}])
def test_features_follow_the_rows_that_were_kept(key):
    data = read(save(frame(id=IDS, split=["a", "b"] * 20)), where="split=b")
    table = pd.DataFrame(
        {"size": SIZES, **key, "smokes": ["no", "yes", "", "no"] * 10, "ward": "x y"}
    )
    path = save(table.iloc[SHUFFLED] if key else table, "features.csv", index=True)
    features = {name: own.tolist() for name, own in read_features_table(path, data)[0].items()}
    assert features == {"size": SIZES[1::2].tolist(), "smokes": [1, 0] * 10, "ward": ["x y"] * 20}


def test_features_that_lack_a_row_are_refused():
    data = read(save(frame(id=IDS)))
    for table, cause in (({"id": IDS}, 'lacks "000"'), ({"age": SIZES}, r"\(39,\)")):
        with pytest.raises(cl.InputError, match=cause):
            read_features_table(save(pd.DataFrame(table | {"size": SIZES})[1:], "f.csv"), data)


def test_features_with_their_ids_under_another_name_never_go_by_position():
    ids = np.char.add("case", IDS)
    data, table = read(save(frame(id=ids))), pd.DataFrame({"record": ids, "size": SIZES})
    misspelt = save(table.iloc[SHUFFLED].replace("case007", "case007b"), "f.csv")
    for option, cause in ((None, "both seem to be ids"), ("id=record", 'lacks "case007"')):
        with pytest.raises(cl.InputError, match=cause):
            read_features_table(misspelt, data, option)
    features = read_features_table(save(table.iloc[SHUFFLED], "f.csv"), data, "id=record")[0]
    assert features["size"].tolist() == SIZES.tolist()


@pytest.mark.parametrize("cell", ["#DIV/0!", "<0.1"])
def test_a_word_among_the_numbers_of_a_feature_is_named(cell):
    path = save(pd.DataFrame({"size": [*SIZES[:-1], cell]}), "f.csv")
    with pytest.raises(cl.InputError, match=f'row 41, column "size": found "{cell}"'):
        read_features_table(path, read(save(frame())))


def test_features_without_ids_cannot_serve_two_sets_of_rows():
    data = read(save(frame(id=IDS)))
    with pytest.raises(cl.InputError, match="--train"):
        read_features_table(save(pd.DataFrame({"size": SIZES}), "f.csv"), data, needs_ids=True)


def test_numbers_with_units_are_no_kinds():
    path = save(pd.DataFrame({"id": IDS, "dose": [f"{size} mg" for size in SIZES]}), "f.csv")
    with pytest.raises(cl.InputError, match=r'found "0\.0 mg"'):
        read_features_table(path, read(save(frame(id=IDS))))


def test_an_example_among_stacked_files_names_its_own_file_and_row():
    data = read([save(frame()[:9], "a.csv"), save(frame()[9:], "b.csv")], where="label=1")
    rows = np.flatnonzero(LABELS)
    found = [example.reference for example in examples_at(data, range(len(rows)), data.labels)]
    assert found == [f"a.csv, row {j + 1}" if j < 9 else f"b.csv, row {j - 8}" for j in rows]
