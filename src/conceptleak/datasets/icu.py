"""From a table of ICU stays to the mortality task, with SOFA levels as concepts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np

from conceptleak.data.errors import InputError, Notice
from conceptleak.data.types import Array, Floats, Ints, Json
from conceptleak.datasets import sofa
from conceptleak.datasets.dataset import SPLITS, Dataset, Split, first_rows

CLASSES = ("survived", "died")
Features: TypeAlias = Literal["sofa", "paper", "all"]
_NOT_IN_THE_PAPER = ("pf_ratio_ventilated", "bilirubin", "gcs")
_NOT_FEATURES = ("id", "died", "split")


def mortality_task(
    name: str,
    stays: Mapping[str, Array],
    *,
    features: str,
    max_rows: int | None,
    notices: Sequence[Notice],
) -> Dataset:
    """`stays` has `id`, `died`, `split` (0 to 2), SOFA's inputs, and any further features."""
    labels = stays["died"].astype(np.int64)
    parts = [np.flatnonzero(stays["split"] == split) for split in range(len(SPLITS))]
    parts = [rows[first_rows(labels[rows], max_rows)] for rows in parts]
    if not len(parts[0]):
        raise InputError(f"No stay of {name} belongs to the cohort. Check its files and options.")

    columns = _feature_columns(stays, features, parts[0])
    inputs, scaling = _standardised(np.column_stack(list(columns.values())), parts[0])
    concepts = sofa.sofa_concepts(sofa.sofa_scores(stays))
    train, validation, test = map(Split(inputs, concepts, labels, stays["id"]).take, parts)
    return Dataset(
        name=name,
        kind="table",
        names=sofa.CONCEPT_NAMES,
        classes=CLASSES,
        train=train,
        validation=validation,
        test=test,
        features=tuple(columns),
        details={"features": features, "scaling": scaling},
        notices=tuple(notices),
        exact_truth=True,
    )


def _feature_columns(stays: Mapping[str, Array], features: str, train: Ints) -> dict[str, Floats]:
    """The chosen measurements, then a flag for each that some training stay lacks."""
    names = [name for name in sofa.INPUTS if name in stays]
    if features == "paper":
        names = [name for name in names if name not in _NOT_IN_THE_PAPER]
    elif features == "all":
        names += [name for name in stays if name not in (*names, *_NOT_FEATURES)]
    values = {name: stays[name].astype(np.float64) for name in names}
    absent = {name: np.isnan(column) for name, column in values.items()}
    flags = {f"{name}_missing": 1.0 * rows for name, rows in absent.items() if rows[train].any()}
    return {**values, **flags}


def _standardised(table: Floats, train: Ints) -> tuple[Floats, Json]:
    """Fill gaps with the training median, and scale by the training mean and deviation."""
    known = [column[~np.isnan(column)] for column in table[train].T]
    median = np.array([np.median(values) if len(values) else 0.0 for values in known])
    filled = np.where(np.isnan(table), median, table)
    mean = filled[train].mean(axis=0)
    scale = np.where(np.ptp(filled[train], axis=0) > 0, filled[train].std(axis=0), 1.0)
    scaling = {"median": median.tolist(), "mean": mean.tolist(), "scale": scale.tolist()}
    return ((filled - mean) / scale).astype(np.float32), scaling
