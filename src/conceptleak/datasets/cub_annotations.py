"""CUB's class-level concepts and validation images: from Koh et al.'s files, or by vote."""

from __future__ import annotations

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.datasets.cub_attributes import IDS, N_ATTRIBUTES
from conceptleak.datasets.sources import damaged, reading
from conceptleak.io.formats.pickles import _DataUnpickler
from conceptleak.io.formats.stand_ins import resolve

_NOT_VISIBLE = 1
_VALIDATION_SHARE = 0.2


def draw_validation(is_train: Bools) -> Bools:
    """A fixed fifth of the official training images."""
    rows = np.flatnonzero(is_train)
    # NumPy keeps the stream of RandomState fixed, so the split never changes with it.
    drawn = np.random.RandomState(0).permutation(rows)[: int(_VALIDATION_SHARE * len(rows))]
    return np.isin(np.arange(len(is_train)), drawn)


def vote(path: Path, labels: Ints, voters: Bools) -> Array:
    """(classes, 312) majorities of the workers' answers on the `voters`' images.

    A "no" about a part that was not visible does not count, and a tie means present.
    """
    with reading(path):
        # Some lines have a stray sixth field, so only the first four are read.
        answers = pd.read_csv(path, sep=r"\s+", header=None, usecols=range(4), dtype=np.int32)
    image, attribute, present, certainty = answers.to_numpy().T
    limits = ((image, 1, len(labels)), (attribute, 1, N_ATTRIBUTES), (present, 0, 1))
    if any(values.min() < low or values.max() > high for values, low, high in limits):
        raise damaged(path, "it holds an unknown image or attribute, or an answer beyond 0 and 1")
    short = np.flatnonzero(voters & (np.bincount(image - 1, minlength=len(labels)) < N_ATTRIBUTES))
    if len(short):
        raise damaged(path, f"it lacks answers for image {short[0] + 1}")

    counted = voters[image - 1] & ((present == 1) | (certainty != _NOT_VISIBLE))
    balance = np.zeros((labels.max() + 1, N_ATTRIBUTES), dtype=np.int64)
    np.add.at(
        balance, (labels[image[counted] - 1], attribute[counted] - 1), 2 * present[counted] - 1
    )
    return (balance >= 0).astype(np.uint8)


def read_koh(folder: Path, labels: Ints) -> tuple[Array, Bools]:
    """The (classes, 112) concepts and the validation images in `class_attr_data_10`."""
    concepts = np.full((labels.max() + 1, len(IDS)), -1)
    rows = {}
    for split in ("train", "val"):
        path = folder / f"{split}.pkl"
        rows[split], values = _read_records(path, labels)
        concepts[labels[rows[split]]] = values
        if (concepts[labels[rows[split]]] != values).any():
            raise InputError(f"{path} holds concepts that differ within a class, unlike Koh's.")
    if (concepts < 0).any():
        raise damaged(folder, f"it lacks class {np.argmin(concepts.min(axis=1)) + 1}")
    return concepts.astype(np.uint8), np.isin(np.arange(len(labels)), rows["val"])


def _read_records(path: Path, labels: Ints) -> tuple[Ints, Array]:
    with reading(path), path.open("rb") as stream:
        try:
            records = resolve(_DataUnpickler(stream, str(path)).load(), {})
            rows = np.array([record["id"] - 1 for record in records])
            values = np.array([record["attribute_label"] for record in records])
            matches = (labels[rows] == [record["class_label"] for record in records]).all()
        except (pickle.UnpicklingError, LookupError, TypeError, AttributeError) as error:
            raise damaged(path, f"it is not a list of Koh et al.'s records ({error})") from error
    if not matches or values.shape[1:] != (len(IDS),) or not np.isin(values, (0, 1)).all():
        raise damaged(path, f"each record should give its image's class and {len(IDS)} concepts")
    return rows, values
