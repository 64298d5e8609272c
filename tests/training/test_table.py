from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from conceptleak import InputError
from conceptleak.training.settings import read_recipe
from conceptleak.training.table import load_table
from tests.nn.helpers import NAMES, toy_arrays, toy_columns, toy_recipe

N_ROWS = 300


def load(folder, more="", **changes):
    recipe = read_recipe(toy_recipe(folder, N_ROWS, more=more, changes=changes))
    return load_table(recipe.layout, folder)


def altered(name, row, value):
    values = list(toy_columns(N_ROWS)[name])
    values[row] = value
    return {name: values}


def test_each_row_is_in_one_split_with_its_group_and_its_own_truth(tmp_path):
    dataset = load(tmp_path)
    _, concepts, labels = toy_arrays(N_ROWS)
    assert list(dataset.names) == NAMES
    assert dataset.features == ("heat", "width", "curve", "other", "ward")
    assert [len(own) for own in dataset.splits.values()] == pytest.approx([180, 60, 60], abs=6)
    assert sum(len(set(own.groups)) for own in dataset.splits.values()) == N_ROWS // 3
    assert sum(map(len, dataset.splits.values())) == N_ROWS
    for split in dataset.splits.values():
        rows = [int(own[1:]) for own in split.ids]
        assert rows == sorted(rows)
        np.testing.assert_array_equal(split.concepts, concepts[rows])
        np.testing.assert_array_equal(np.array(dataset.classes)[split.labels], labels[rows])


def test_features_are_scaled_by_the_training_rows_alone(tmp_path):
    before = load(tmp_path)
    np.testing.assert_allclose(before.train.inputs[:, :4].mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(before.train.inputs[:, :4].std(axis=0), 1, atol=1e-5)
    is_empty = [int(own[1:]) % 7 == 0 for own in before.train.ids]
    np.testing.assert_array_equal(before.train.inputs[:, 4], is_empty)
    after = load(tmp_path, **altered("heat", int(before.test.ids[0][1:]), 1e6))
    np.testing.assert_array_equal(after.train.inputs, before.train.inputs)


def test_stated_splits_are_kept_and_a_missing_one_is_cut_from_train(tmp_path):
    dataset = load(tmp_path, 'split = "part"', part=["Train"] * 240 + ["test"] * 60)
    assert dataset.test.ids.tolist() == [f"c{row:04}" for row in range(240, 300)]
    assert len(dataset.validation) == pytest.approx(48, abs=6)


@pytest.mark.parametrize("name", ["split", "Split", "partition"])
def test_a_split_column_is_used_though_the_file_does_not_name_it(tmp_path, name):
    parts = {name: ["train"] * 240 + ["test"] * 60}
    dataset = load(tmp_path, **parts)
    assert dataset.test.ids.tolist() == [f"c{row:04}" for row in range(240, 300)]
    assert name not in dataset.features
    assert load(tmp_path, f'ignore = ["{name}"]', **parts).test.ids[0] < "c0240"


def test_unknown_concepts_are_dropped_only_on_request(tmp_path):
    with pytest.raises(InputError, match=r'(?s)row 7, column "hot".*unknown = "drop"'):
        load(tmp_path, **altered("hot", 5, "NA"))
    dataset = load(tmp_path, 'unknown = "drop"', **altered("hot", 5, "NA"))
    assert sum(map(len, dataset.splits.values())) == N_ROWS - 1
    assert list(dataset.names) == NAMES


def test_none_is_a_level_and_a_class(tmp_path):
    dataset = load(tmp_path, size=["none", "mild"] * 150, outcome=["None", "NA", "x"] * 100)
    assert dataset.names[1:3] == ("size::mild", "size::none")
    assert dataset.classes == ("NA", "None", "x")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"round": [-1, 0, 1] * 100}, "If -1 means uncertain"),
        ({"round": [0, 0.5, 1] * 100}, "shares of votes"),
        (altered("hot", 3, "yse"), '"no", "yes", "yse". If it is binary'),
        (altered("size", 3, "Large"), "differ only in case"),
        ({"outcome": (50 + 8 * toy_arrays(N_ROWS)[0][:, 0]).round().astype(int)}, "a measurement"),
        ({"Subject ID": range(N_ROWS)}, '"Subject ID" will be read as a feature'),
        ({"round": [0, 1, 2] * 100, "fluid": range(N_ROWS)}, None),
    ],
)
def test_doubtful_columns_are_pointed_out(tmp_path, changes, message):
    said = [own.message for own in load(tmp_path, **changes).notices]
    assert any(message in text for text in said) if message else not said


def test_a_class_that_only_the_test_rows_have_is_pointed_out(tmp_path):
    parts = ["train"] * 240 + ["test"] * 60
    dataset = load(tmp_path, 'split = "part"', part=parts, **altered("outcome", 299, "odd"))
    assert ['class "odd"' in own.message for own in dataset.notices] == [True]


def test_a_sheet_and_an_encoding_can_be_named(tmp_path):
    frame = pd.DataFrame(toy_columns(N_ROWS) | {"outcome": ["болен", "здоров"] * 150})
    layout = read_recipe(toy_recipe(tmp_path)).layout
    frame.to_csv(tmp_path / "rows.csv", index=False, encoding="cp1251")
    assert load_table(replace(layout, encoding="cp1251"), tmp_path).classes == ("болен", "здоров")
    with pd.ExcelWriter(tmp_path / "rows.xlsx") as book:
        frame[:99].to_excel(book, sheet_name="old", index=False)
        frame.to_excel(book, sheet_name="new", index=False)
    layout = replace(layout, table="rows.xlsx")
    with pytest.raises(InputError, match="In the TOML file, write sheet ="):
        load_table(layout, tmp_path)
    assert sum(map(len, load_table(replace(layout, sheet="new"), tmp_path).splits.values())) == 300


def test_patterns_choose_features_but_never_the_truth(tmp_path):
    assert load(tmp_path, 'features = ["h*", "*r*", "*r"]\nignore = ["ward"]').features == (
        "heat",
        "curve",
        "other",
    )


@pytest.mark.parametrize(
    ("more", "changes", "message"),
    [
        ("", altered("heat", 3, "high"), 'row 5, column "heat": found "high"'),
        ("", altered("heat", 3, "#DIV/0!"), 'row 5, column "heat": found "#DIV/0!"'),
        ("", altered("heat", 3, "inf"), "finite number"),
        ("", altered("case", 3, "c0001"), "give it as group"),
        ("", altered("patient", 3, ""), "the group is missing"),
        ("", {"round": np.linspace(0, 1, N_ROWS)}, "Cut a measurement into levels"),
        ("", {"outcome": np.linspace(0, 1, N_ROWS)}, "The label is a class"),
        ("", {"outcome": ["ill"] * N_ROWS}, "The label is a class"),
        ("", {"note": [f"seen {row}x" for row in range(N_ROWS)]}, "list it under ignore"),
        ("", {"patient": [1] * N_ROWS}, "No row is left for the validation split"),
        ('features = ["heat", "outcome"]', {}, "cannot be a feature"),
        ('features = ["hate"]', {}, 'no column "hate"'),
        ('split = "ward"', {}, 'found "north". Write train'),
        ('image = "ward"', {}, "there is no image file"),
        ("epoch = 3", {}, 'Did you mean "epochs"'),
        ('epochs = "3"', {}, "valid integer"),
        ('mode = "soft"', {}, "should be 'hard'"),
        ('features = "heat"', {}, "valid list"),
        ('dataset = "cub"', {}, "It goes with none of"),
        ("", {"split": [0, 1, 2] * 100}, "or list the column under ignore"),
        ("", dict.fromkeys("ab", ["train"] * 240 + ["test"] * 60), "could each be the split"),
        ("", {"split": ["train"] * 239 + ["test"] * 61}, "Put each group in one split"),
        pytest.param("hidden = " + "[" * 5000 + "]" * 5000, {}, "nested too deeply", id="lists"),
        pytest.param("a." * 5000 + "a = 1", {}, "has a section|nested too deeply", id="keys"),
        ("epochs 3", {}, "not valid TOML"),
        ("[training]\nepochs = 3", {}, r"has a section \[training\]"),
    ],
)
def test_mistakes_are_named(tmp_path, more, changes, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, more, **changes)
