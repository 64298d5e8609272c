"""MNIST digits with their shape measures, cut into three levels each, as concepts."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Literal

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.progress import say
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.datasets import cache
from conceptleak.datasets.dataset import Dataset, Split, first_rows, one_hot
from conceptleak.datasets.mnist import read_mnist
from conceptleak.datasets.morphometry import MEASURES, morphometrics
from conceptleak.io.atomic import PathLike

LEVELS = ("small", "medium", "large")
_MORPHOMETRY_VERSION = 1


def load(
    data: PathLike | None = None,
    *,
    bins: Literal["tertiles", "equal-width"] = "tertiles",
    digits: Sequence[int] = range(10),
    measures: Sequence[str] = MEASURES,
    validation_share: float = 0.5,
    max_rows: int | None = None,
) -> Dataset:
    """The last `validation_share` of MNIST's training images become the validation split."""
    _check_options(digits, measures, validation_share)
    official, held_out = read_mnist(data)
    images, labels = map(np.concatenate, zip(official, held_out, strict=True))
    classes = np.unique(digits)

    n_official = len(official[0])
    n_train = round(n_official * (1 - validation_share))
    parts = []
    for rows in np.split(np.arange(len(labels)), [n_train, n_official]):
        rows = rows[np.isin(labels[rows], classes)]
        parts.append(rows[first_rows(labels[rows], max_rows)])
    if not all(map(len, parts)):
        raise InputError(f"validation_share {validation_share} leaves a split without images.")

    values = _measured(images, np.concatenate(parts))[:, [MEASURES.index(m) for m in measures]]
    edges = bin_edges(values[parts[0]], bins)
    train, validation, test = (
        Split(
            inputs=images[rows],
            concepts=one_hot((values[rows, :, None] > edges).sum(axis=2), len(LEVELS)),
            labels=np.searchsorted(classes, labels[rows]),
            ids=rows,
        )
        for rows in parts
    )
    return Dataset(
        name="morpho-mnist",
        kind="images",
        names=tuple(f"{name}{LEVEL_SEPARATOR}{level}" for name in measures for level in LEVELS),
        classes=tuple(map(str, classes)),
        train=train,
        validation=validation,
        test=test,
        details={"bins": bins, "edges": dict(zip(measures, edges.tolist(), strict=True))},
        exact_truth=True,
    )


def _check_options(digits: Sequence[int], measures: Sequence[str], share: float) -> None:
    if np.ndim(digits) != 1 or len(set(digits)) < 2 or not set(digits) <= set(range(10)):
        raise InputError(f"digits is {digits!r}. List at least two of the numbers 0 to 9.")
    if not len(measures) or len(set(measures) & set(MEASURES)) != len(measures):
        raise InputError(f"measures is {measures!r}. List some of {quoted(MEASURES)}, each once.")
    if not isinstance(share, float) or not 0 < share < 1:
        raise InputError(f"validation_share is {share!r}. Pass a number between 0 and 1.")


def bin_edges(values: Floats, bins: str) -> Floats:
    """The two inner edges for each column, (columns, 2). The outer bins are open-ended."""
    thirds = np.array([1, 2]) / 3
    if bins == "tertiles":
        return np.asarray(np.quantile(values, thirds, axis=0).T)
    return np.asarray(values.min(axis=0)[:, None] + np.outer(np.ptp(values, axis=0), thirds))


def _measured(images: Array, wanted: Ints) -> Floats:
    """The measures of all images, NaN where no call has wanted them yet."""
    key = cache.fingerprint([], _MORPHOMETRY_VERSION, hashlib.sha256(images.data).hexdigest())
    stored = cache.recall("morphometrics", key)
    values = stored["values"] if stored else np.full((len(images), len(MEASURES)), np.nan)
    new = wanted[np.isnan(values[wanted, 0])]
    if len(new):
        say(f"Measuring {len(new):,} digits; later runs reuse the result.")
        values[new] = morphometrics(images[new]).to_numpy()
        cache.store("morphometrics", key, {"values": values})
    return values
