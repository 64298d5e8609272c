"""MNIST (LeCun, Cortes and Burges), from its four IDX files."""

from __future__ import annotations

import gzip
import math
from pathlib import Path

import numpy as np

from conceptleak.data.types import Array, Ints
from conceptleak.datasets.sources import Publisher, damaged, reading
from conceptleak.io.atomic import PathLike

SOURCE = Publisher(
    name="mnist",
    files={
        "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
    },
    addresses=(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ),
    folders=("mnist", "MNIST", "MNIST/raw", "raw", "morpho-mnist"),
)
_GZIP = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\x00\x00\x08"


def read_mnist(data: PathLike | None = None) -> list[tuple[Array, Ints]]:
    """The training and the test part: read-only uint8 images (rows, 28, 28), and their digits."""
    folder = SOURCE.locate(data, ["*-idx[13]-ubyte*", "*.idx[13]-ubyte*"])
    return [_read_part(folder, part) for part in ("train", "t10k")]


def _read_part(folder: Path, part: str) -> tuple[Array, Ints]:
    image_file, label_file = _find(folder, f"{part}-images", 3), _find(folder, f"{part}-labels", 1)
    images, labels = read_idx(image_file, 3), read_idx(label_file, 1)
    if len(images) != len(labels):
        cause = f"they hold {len(images):,} images, but {len(labels):,} labels"
        raise damaged(f"{image_file} or {label_file.name}", cause)
    return images, labels.astype(np.int64)


def _find(folder: Path, stem: str, n_dimensions: int) -> Path:
    names = [f"{stem}{joint}idx{n_dimensions}-ubyte{end}" for joint in "-." for end in (".gz", "")]
    return SOURCE.find(*(folder / name for name in names))


def read_idx(path: Path, n_dimensions: int) -> Array:
    """An IDX file of unsigned bytes, compressed or not, whatever its name says."""
    with reading(path):
        content = path.read_bytes()
        if content.startswith(_GZIP):
            content = gzip.decompress(content)
    start = 4 + 4 * n_dimensions
    if len(content) < start or not content.startswith(_UNSIGNED_BYTES + bytes([n_dimensions])):
        raise damaged(path, f"it is not an IDX file of bytes in {n_dimensions} dimensions")
    shape = np.frombuffer(content, ">u4", n_dimensions, offset=4).tolist()
    if len(content) - start != math.prod(shape):
        raise damaged(path, f"it holds {len(content) - start:,} of {math.prod(shape):,} values")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
