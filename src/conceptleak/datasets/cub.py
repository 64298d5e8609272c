"""Caltech-UCSD Birds-200-2011 (Wah, Branson, Welinder, Perona and Belongie)."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Literal

import numpy as np

from conceptleak.data.errors import InputError, Notice
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.datasets import cache, cub_attributes
from conceptleak.datasets.cub_annotations import draw_validation, read_koh, vote
from conceptleak.datasets.dataset import Dataset, Split, first_rows
from conceptleak.datasets.sources import Publisher, damaged, reading, unpack
from conceptleak.io.atomic import PathLike

_ROOT = "CUB_200_2011"
_ARCHIVE = f"{_ROOT}.tgz"
SOURCE = Publisher(
    name="cub",
    files={_ARCHIVE: "md5:97eceeb196236b17998738112f37df78"},
    addresses=("https://data.caltech.edu/records/65de6-vp158/files/",),
    folders=("cub", "CUB", "CUB200", _ROOT),
)
_KOH_FOLDERS = ("CUB_processed/class_attr_data_10", "class_attr_data_10")
_ANSWERS = "attributes/image_attribute_labels.txt"
_VOTE_VERSION = 1


def load(
    data: PathLike | None = None,
    *,
    concepts: int | Sequence[str] = 112,
    classes: int | Sequence[int] | None = None,
    annotations: Literal["auto", "koh", "vote"] = "auto",
    max_rows: int | None = None,
) -> Dataset:
    """Every image takes its class's concepts. By default, the classes that have images count."""
    columns = cub_attributes.choose(concepts)
    folder = SOURCE.locate(data, [_ROOT, _ARCHIVE, "images.txt", "image_class_labels.txt"])
    root = _root(folder)
    class_names = _read_list(root / "classes.txt")
    paths = _image_paths(root)
    labels = _read_codes(root / "image_class_labels.txt", len(paths), 1, len(class_names)) - 1
    is_train = _read_codes(root / "train_test_split.txt", len(paths), 0, 1) == 1

    chosen = _choose_classes(classes, len(class_names), paths, labels)
    origin, class_concepts, is_validation = _annotate(folder, root, annotations, labels, is_train)
    everything = Split(
        inputs=paths,
        concepts=class_concepts[:, columns][labels],
        labels=np.searchsorted(chosen, labels),
        ids=np.arange(1, len(paths) + 1),
    )
    masks = (is_train & ~is_validation, is_train & is_validation, ~is_train)
    parts = (everything.take(mask & np.isin(labels, chosen)) for mask in masks)
    train, validation, test = (part.take(first_rows(part.labels, max_rows)) for part in parts)

    notices = []
    if classes is None and len(chosen) < len(class_names):
        message = (
            f"Only {len(chosen)} of CUB's {len(class_names)} classes have images, and are used."
        )
        notices.append(Notice("partial_images", message))
    return Dataset(
        name=SOURCE.name,
        kind="image_paths",
        names=tuple(cub_attributes.NAMES[column] for column in columns),
        classes=tuple(class_names[label] for label in chosen),
        train=train,
        validation=validation,
        test=test,
        details={"annotations": origin},
        notices=tuple(notices),
    )


def _root(folder: Path) -> Path:
    """The folder with images.txt. A mere archive is unpacked into the cache."""
    if (folder / _ROOT).is_dir():
        return folder / _ROOT
    archive = folder / _ARCHIVE
    if not archive.is_file():
        return folder
    unpacked = cache.cache_folder() / "unpacked" / f"cub-{cache.fingerprint([archive])[:20]}"
    if not unpacked.is_dir():
        unpack(archive, unpacked)
    return unpacked / _ROOT


def _read_list(path: Path) -> list[str]:
    """The values of a file whose lines are `id value`, with ids counting from 1."""
    with reading(SOURCE.find(path)):
        lines = path.read_text(encoding="utf-8-sig").strip().split("\n")
    values = []
    for number, line in enumerate(lines, start=1):
        fields = line.split(maxsplit=1)
        if len(fields) != 2 or fields[0] != str(number):
            raise damaged(path, f"line {number} should hold the id {number} and a value")
        values.append(fields[1].strip())
    return values


def _read_codes(path: Path, n_images: int, low: int, high: int) -> Ints:
    with reading(path):
        codes = np.array([int(value) for value in _read_list(path)])
    if len(codes) != n_images:
        shorter = path if len(codes) < n_images else path.with_name("images.txt")
        raise damaged(shorter, f"it lists only {min(len(codes), n_images):,} images")
    if codes.min() < low or codes.max() > high:
        raise damaged(path, f"its values should lie between {low} and {high}")
    return codes


def _image_paths(root: Path) -> Array:
    """From the list, never from the folders: some copies hold stray files."""
    names = _read_list(root / "images.txt")
    for name in names:
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            raise damaged(root / "images.txt", f'"{name}" lies outside the folder of images')
    return np.array([str(root / "images" / name) for name in names])


def _choose_classes(
    classes: int | Sequence[int] | None, n_classes: int, paths: Array, labels: Ints
) -> Ints:
    present = np.array([Path(path).is_file() for path in paths])
    if classes is None:
        chosen = np.unique(labels[present] if present.any() else labels)
    else:
        ids = range(1, classes + 1) if isinstance(classes, int | np.integer) else classes
        if len(set(ids)) < 2 or not set(ids) <= set(range(1, n_classes + 1)):
            raise InputError(
                f"classes is {classes!r}. Pass how many to keep, from 2 to {n_classes}, "
                "or a list of their ids, which start at 1."
            )
        chosen = np.unique(ids) - 1
    absent = paths[np.isin(labels, chosen) & ~present]
    if len(absent):
        raise InputError(
            f"{absent[0]} is missing ({len(absent):,} images in all).\n"
            f"Unpack {_ARCHIVE} again, whole, or choose classes that have all their images."
        )
    return chosen


def _annotate(
    folder: Path, root: Path, annotations: str, labels: Ints, is_train: Bools
) -> tuple[str, Array, Bools]:
    """Where the concepts came from, their (classes, 112) values, and the validation images."""
    places = [base / name for base in (root.parent, root, folder) for name in _KOH_FOLDERS]
    koh = next((place for place in places if place.is_dir()), None)
    if koh is not None and annotations != "vote":
        return "koh", *read_koh(koh, labels)
    if annotations == "koh":
        raise InputError(f'{places[0]} is missing. Put Koh et al.\'s files there, or use "vote".')

    answers = root / _ANSWERS
    if not answers.is_file():
        raise InputError(
            f"{answers} is missing, so there can be no vote.\n"
            f"Unpack {_ARCHIVE} again, whole, or use Koh et al.'s files in {places[0]}."
        )
    is_validation = draw_validation(is_train)
    voters = is_train & ~is_validation
    key = cache.fingerprint([answers], _VOTE_VERSION, labels.tobytes(), voters.tobytes())
    voted = cache.cached("cub-vote", key, lambda: {"concepts": vote(answers, labels, voters)})
    return "vote", voted["concepts"][:, np.array(cub_attributes.IDS) - 1], is_validation
