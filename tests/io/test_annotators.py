"""Several annotators, and a second look."""

import numpy as np
import pandas as pd
import pytest

from tests.io.sample import (
    IDS,
    NAMES,
    SHUFFLED,
    TRUTH,
    N,
    assert_is_sample,
    columns,
    frame,
    read,
    refusal,
    save,
    save_text,
)

# Each reader is wrong on another third of the rows, so their majority is right.
READINGS = np.array([TRUTH ^ (np.arange(N) % 3 == reader)[:, None] for reader in range(3)])


def sheet(reader, /, **more):
    return pd.DataFrame({**more, **columns("*", READINGS[reader])})


def assert_all_read(data):
    assert_is_sample(data)
    assert data.readings.tolist() == READINGS.tolist()
    assert data.metadata == {}


@pytest.mark.parametrize("named", [True, False])
def test_a_long_table_with_a_row_for_each_reading(named):
    sheets = [
        sheet(at, id=IDS, **({"reader": name} if named else {})) for at, name in enumerate("ABC")
    ]
    table = pd.concat([own.iloc[SHUFFLED] for own in sheets])
    assert_all_read(read(save(frame(None, id=IDS)), truth=save(table, "readings.csv")))


@pytest.mark.parametrize("ids", [{"id": IDS}, {}])
def test_a_file_for_each_annotator(ids):
    paths = [save(sheet(reader, **ids), f"{reader}.csv") for reader in range(3)]
    assert_all_read(read(save(frame(None, id=IDS)), truth=paths))


def test_an_array_for_each_annotator():
    for reader in range(3):
        np.save(f"{reader}.npy", READINGS[reader])
    assert_all_read(read(save(frame(None)), truth=["0.npy", "1.npy", "2.npy"]))


def test_annotators_may_read_different_rows_but_need_the_same_concepts():
    path, second = save(frame(None, id=IDS)), sheet(1, id=IDS)[:9]
    paths = [save(sheet(0, id=IDS), "a.csv"), save(second, "b.csv")]
    expected = READINGS[:2].astype(float)
    expected[1, 9:] = np.nan
    np.testing.assert_array_equal(read(path, truth=paths).readings, expected)
    save(second.rename(columns={"mass": "lump"}), "b.csv")
    assert 'b.csv lacks "mass"' in refusal(path, truth=paths)


def test_files_about_different_rows_are_one_annotator():
    table = frame("*", None, id=IDS)
    data = read(
        save(frame(None, id=IDS)), truth=[save(table[9:], "a.csv"), save(table[:9], "b.csv")]
    )
    assert_is_sample(data)
    assert data.readings is None


def test_where_picks_an_annotator_and_none_may_read_a_row_twice():
    table = pd.concat([sheet(at, id=IDS, rater=name) for at, name in enumerate("ABC")])
    path = save(frame(None, id=IDS))
    data = read(path, truth=save(table, "long.csv"), where="rater=B")
    assert (data.concepts.tolist(), data.readings) == (READINGS[1].tolist(), None)
    assert "is repeated" in refusal(path, truth=save(table.replace("C", "B"), "long.csv"))


@pytest.mark.parametrize("key", ["id", "row"])
def test_a_second_look_may_be_filled_in_part(key):
    path = save(frame(id=IDS if key == "id" else None))
    first, second = ("003", "017") if key == "id" else (4, 18)
    text = f"{key},{','.join(NAMES)}\n{second},,{1 - TRUTH[17, 1]},\n{first},,,\n"
    data = read(path, rechecked=save_text(text, "sheet.csv"))
    assert (
        np.argwhere(data.rechecked).tolist()
        == np.argwhere(data.concepts != TRUTH).tolist()
        == [[17, 1]]
    )
    assert "no column for any" in refusal(
        path, rechecked=save_text(f"{key},x\n{first},1\n", "s.csv")
    )
    assert '"lump"' in refusal(
        path, rechecked=save_text(f"{key},lump,edema\n{first},1,0\n", "s.csv")
    )


def test_exact_truth_is_stated():
    path = save(frame())
    assert (read(path).exact_truth, read(path, exact_truth=True).exact_truth) == (False, True)
