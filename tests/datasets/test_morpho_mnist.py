import gzip

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.datasets import morpho_mnist
from conceptleak.datasets.mnist import read_mnist


def write_idx(path, values):
    header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
    content = header + values.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def write_bars(folder, train_widths, test_widths, suffix=".gz"):
    for part, widths in (("train", train_widths), ("t10k", test_widths)):
        images = np.zeros((len(widths), 28, 28))
        for image, width in zip(images, widths, strict=True):
            image[4:24, 2 : 2 + width] = 255
        write_idx(folder / f"{part}-images-idx3-ubyte{suffix}", images)
        write_idx(folder / f"{part}-labels-idx1-ubyte{suffix}", np.arange(len(widths)) % 2)


def test_mnist_has_its_published_size(real_data):
    (train_images, train_labels), (test_images, _) = read_mnist(real_data)
    assert (train_images.shape, len(test_images)) == ((60_000, 28, 28), 10_000)
    assert train_labels[:3].tolist() == [5, 0, 4]


def test_concepts_are_the_tertiles_of_the_independent_measurements(real_data):
    digits = cl.datasets.load("morpho-mnist", real_data, max_rows=600)
    assert [len(split) for split in digits.splits.values()] == [600] * 3
    assert (len(digits.names), len(digits.schema.categorical), len(digits.classes)) == (18, 6, 10)
    assert digits.train.ids.max() < 30_000 <= digits.validation.ids.min()
    assert digits.validation.ids.max() < 60_000 <= digits.test.ids.min()
    np.testing.assert_allclose(digits.train.concepts.mean(axis=0), 1 / 3, atol=0.01)

    reference = pd.read_csv(real_data / "morpho-mnist/train-morpho.csv", index_col=0)
    for measure, values in reference.loc[digits.train.ids].items():
        large = digits.train.concepts[:, digits.names.index(f"{measure}::large")]
        assert np.mean(large == (pd.qcut(values, 3, labels=False) == 2)) > 0.93


def test_the_reduced_set(real_data):
    reduced = cl.datasets.load(
        "morpho-mnist", real_data, digits=(9, 6, 8), measures=["width", "length"], max_rows=60
    )
    assert reduced.classes == ("6", "8", "9")
    assert [concept.name for concept in reduced.schema.concepts] == ["width", "length"]
    (test_images, test_labels), rows = read_mnist(real_data)[1], reduced.test.ids - 60_000
    np.testing.assert_array_equal(np.array([6, 8, 9])[reduced.test.labels], test_labels[rows])
    np.testing.assert_array_equal(reduced.test.inputs, test_images[rows])


@pytest.mark.parametrize(
    ("bins", "levels"), [("tertiles", [0, 0, 1, 1, 2, 2]), ("equal-width", [0, 0, 0, 0, 1, 2])]
)
def test_edges_come_from_training_rows_and_outer_bins_are_open(tmp_path, cache, bins, levels):
    write_bars(tmp_path, [2, 3, 4, 5, 8, 14] + [20] * 6, [1, 24], suffix="")
    bars = cl.datasets.load("morpho-mnist", tmp_path, bins=bins, measures=["width"])
    assert bars.train.concepts.argmax(axis=1).tolist() == levels
    assert bars.test.concepts.argmax(axis=1).tolist() == [0, 2]


def test_each_image_is_measured_once_until_the_files_change(tmp_path, cache, monkeypatch):
    counts = []

    def counting(images):
        counts.append(len(images))
        return cl.datasets.morphometrics(images)

    monkeypatch.setattr(morpho_mnist, "morphometrics", counting)
    write_bars(tmp_path, range(2, 10), range(2, 6))
    for max_rows in (1, None, None):
        cl.datasets.load("morpho-mnist", tmp_path, max_rows=max_rows)
    write_bars(tmp_path, range(3, 11), range(2, 6))
    cl.datasets.load("morpho-mnist", tmp_path)
    assert counts == [3, 9, 12]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:40]),
        lambda path: path.write_bytes(gzip.decompress(path.read_bytes())[:-1]),
        lambda path: path.write_bytes(b"<html>Not found</html>"),
        lambda path: path.write_bytes(b"\0\0\x08\x03" + b"\xff" * 12),
        lambda path: write_idx(path, np.zeros((5, 28, 28))),
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage):
    write_bars(tmp_path, [2, 3], [4, 5])
    damage(tmp_path / "t10k-images-idx3-ubyte.gz")
    with pytest.raises(cl.InputError, match=r"t10k-images-idx3-ubyte\.gz"):
        read_mnist(tmp_path)
