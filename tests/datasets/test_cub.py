import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.datasets import cub
from conceptleak.datasets.cub_annotations import vote
from conceptleak.datasets.cub_attributes import IDS, NAMES
from tests.datasets.helper import write_tar

LABELS = np.repeat([0, 1, 2], 7)
TRUTH = np.random.default_rng(0).integers(0, 2, (3, 312))
KEPT = TRUTH[:, np.array(IDS) - 1]


def made_files():
    """The publisher's layout for three species. Workers are wrong on the test images alone."""
    is_train = np.arange(len(LABELS)) % 7 < 5
    names = [f"00{label + 1}.Bird/{row}.jpg" for row, label in enumerate(LABELS)]
    lists = {
        "classes": ["001.Bird", "002.Bird", "003.Bird"],
        "images": names,
        "image_class_labels": LABELS + 1,
        "train_test_split": is_train.astype(int),
    }
    files = {
        f"{name}.txt": "".join(f"{number} {value}\n" for number, value in enumerate(values, 1))
        for name, values in lists.items()
    }
    files["attributes/image_attribute_labels.txt"] = "".join(
        f"{row + 1} {j + 1} {int(value == is_train[row])} 3 {'0  ' * (row == 9)}1.509\n"
        for row, label in enumerate(LABELS)
        for j, value in enumerate(TRUTH[label])
    )
    files |= {f"images/{name}": "" for name in [*names, "001.Bird/stray.jpg"]}
    return {f"CUB_200_2011/{name}": text.encode() for name, text in files.items()}


@pytest.fixture
def root(tmp_path, cache):
    for name, content in made_files().items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path / "CUB_200_2011"


def write_koh(root, train, validation):
    (root / "class_attr_data_10").mkdir()
    for name, records in (("train", train), ("val", validation)):
        (root / "class_attr_data_10" / f"{name}.pkl").write_bytes(pickle.dumps(records, 3))


@pytest.mark.parametrize("below", ["", "cub", "cub/CUB_200_2011"])
def test_the_real_birds(real_data, below):
    birds = cl.datasets.load("cub", real_data / below)
    assert (len(birds.train) + len(birds.validation), len(birds.test)) == (1500, 1389)
    assert (len(birds.validation), len(birds.classes)) == (317, 50)
    assert [notice.code for notice in birds.notices] == ["partial_images"]

    derived = real_data / "cub/derived"
    matrix = pd.read_csv(derived / "koh_class_concepts_112.csv", index_col="class_name")
    splits = pd.read_csv(derived / "koh_split.csv", index_col=0)["split"]
    for name, split in birds.splits.items():
        species = np.array(birds.classes)[split.labels]
        np.testing.assert_array_equal(split.concepts, matrix.loc[species, list(birds.names)])
        assert [Path(path).parent.name for path in split.inputs] == species.tolist()
        assert all(name.startswith(given) for given in splits[split.ids])


def test_the_names_are_the_publishers(real_data):
    published = pd.read_csv(real_data / "cub/attributes.txt", sep=" ", header=None, index_col=0)
    assert len(IDS) == 112
    assert published.loc[list(IDS), 1].tolist() == list(NAMES)


def test_subsets_by_count_group_and_class(real_data):
    parts = ("wing", "upperparts", "underparts", "back", "upper_tail", "breast")
    groups = ["has_bill_shape", "has_breast_pattern", *(f"has_{part}_color" for part in parts)]
    named = cl.datasets.load("cub", real_data, concepts=groups)
    assert np.unique(named.test.concepts, axis=0).shape == (39, 42)

    first = cl.datasets.load("cub", real_data, concepts=45, classes=[30, 2])
    assert first.classes == ("002.Laysan_Albatross", "030.Fish_Crow")
    assert set(first.test.labels) == {0, 1}
    added = {name.partition("::")[0] for name in set(first.names) - set(named.names)}
    assert added == {"has_tail_shape", "has_head_pattern"}
    with pytest.raises(cl.InputError, match=r"051\..* is missing \(8,899 images"):
        cl.datasets.load("cub", real_data, classes=200)


def test_all_200_classes_load_where_their_images_are_present(real_data, monkeypatch):
    is_file = Path.is_file
    monkeypatch.setattr(Path, "is_file", lambda path: path.suffix == ".jpg" or is_file(path))
    birds = cl.datasets.load("cub", real_data)
    assert [len(split) for split in birds.splits.values()] == [4796, 1198, 5794]
    assert np.unique(birds.test.concepts, axis=0).shape == (200, 112)
    assert not birds.notices


def test_a_vote_among_real_workers(real_data):
    labels = np.loadtxt(real_data / "cub/CUB_200_2011/image_class_labels.txt", int)[:, 1] - 1
    derived = real_data / "cub/derived"
    voters = pd.read_csv(derived / "koh_split.csv")["split"].str.startswith("val").to_numpy()
    file = derived / "image_attribute_labels_val.txt.gz"
    voted = vote(file, labels, voters)

    answers = pd.read_csv(file, sep=" ", names=["image", "attribute", "present", "certainty"])
    answers = answers.query("present == 1 or certainty != 1")
    shares = answers.groupby([labels[answers["image"] - 1], "attribute"])["present"].mean()
    np.testing.assert_array_equal(voted, shares.unstack().fillna(1) >= 0.5)
    # Even six voters a class agree with Koh's vote more often than single answers do.
    koh = pd.read_csv(derived / "koh_class_concepts_112.csv")[list(NAMES)].to_numpy()
    assert np.mean(voted[:, np.array(IDS) - 1] == koh) > 0.815


def test_the_rules_of_the_vote(tmp_path):
    # Per attribute, (present, certainty) from three voters and from one who may not vote.
    cases = [
        (0, [(1, 4), (0, 2), (0, 3), (1, 4)]),
        (1, [(1, 4), (0, 4), (0, 1), (0, 4)]),  # a tie, once "not visible" is left out
        (1, [(0, 1), (0, 1), (0, 1), (0, 4)]),  # no votes at all
        (1, [(1, 1), (1, 1), (0, 4), (0, 4)]),  # a "yes" counts even if not visible
    ]
    lines = (
        "{} {} {} {} 1.0".format(image + 1, j + 1, *cases[j % 4][1][image])
        for image in range(4)
        for j in range(312)
    )
    (tmp_path / "answers.txt").write_text("\n".join(lines), encoding="utf-8")
    voted = vote(tmp_path / "answers.txt", np.zeros(4, int), np.arange(4) < 3)
    assert voted[0, :4].tolist() == [expected for expected, _ in cases]


def test_the_publishers_archive_is_downloaded_unpacked_and_voted_on(
    tmp_path, cache, serve, monkeypatch
):
    write_tar(tmp_path / "CUB_200_2011.tgz", made_files())
    source = replace(cub.SOURCE, files={"CUB_200_2011.tgz": None}, addresses=[serve(tmp_path).url])
    monkeypatch.setattr(cub, "SOURCE", source)
    birds = cl.datasets.load("cub")
    assert [len(split) for split in birds.splits.values()] == [12, 3, 6]
    np.testing.assert_array_equal(birds.test.concepts, KEPT[birds.test.labels])
    assert all(Path(path).is_file() for path in birds.train.inputs)


def test_kohs_files_may_hold_numpy_numbers_and_a_vote_can_overrule_them(root):
    records = [
        {"id": row + 1, "class_label": label, "attribute_label": list(1 - KEPT[label])}
        for row, label in enumerate(LABELS)
    ]
    write_koh(root, records[1:], records[:1])
    birds = cl.datasets.load("cub", root)
    assert birds.validation.ids.tolist() == [1]
    np.testing.assert_array_equal(birds.test.concepts, 1 - KEPT[birds.test.labels])
    voted = cl.datasets.load("cub", root, annotations="vote")
    np.testing.assert_array_equal(voted.test.concepts, KEPT[voted.test.labels])


def test_a_pickle_cannot_run_code(root):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(root / "ran"),)

    write_koh(root, [MakesFolder()], [])
    with pytest.raises(cl.InputError, match=r"train\.pkl .* could run"):
        cl.datasets.load("cub", root)
    assert not (root / "ran").exists()


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize(
    "name",
    ["images.txt", "image_class_labels.txt", "train_test_split.txt", cub._ANSWERS],
)
def test_a_missing_or_cut_list_is_named(root, name, cut):
    lines = (root / name).read_bytes().splitlines(keepends=True)
    (root / name).write_bytes(b"".join(lines[: len(lines) // 2])) if cut else (root / name).unlink()
    with pytest.raises(cl.InputError, match=Path(name).name):
        cl.datasets.load("cub", root)


def test_a_class_may_lack_all_its_images_but_not_some(root):
    shutil.rmtree(root / "images/002.Bird")
    assert cl.datasets.load("cub", root).classes == ("001.Bird", "003.Bird")
    (root / "images/003.Bird/20.jpg").unlink()
    with pytest.raises(cl.InputError, match=r"20\.jpg is missing"):
        cl.datasets.load("cub", root)
