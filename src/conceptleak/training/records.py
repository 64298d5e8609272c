"""From a table's cells to an MLP's inputs, in the same way for training and for prediction."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.tables import cells

MOST_LEVELS = 100
_FLAG = "_missing"


def column(table: Source, name: str, role: str) -> Field:
    found = table.find(name)
    if found is None:
        raise InputError(f'There is no column "{name}" for {role}. {table.contents()}')
    if not found.is_column:
        raise InputError(
            f"The {found} has shape {found.shape}, but {role} must be one value per row.\n"
            "Save a table with a column for each, or train on arrays with conceptleak.nn."
        )
    return found


@dataclass(frozen=True)
class Feature:
    """One input of the network, computed from one column.

    It is the column's number; or 1 where the cell is `level`; or, if `is_flag`, 1 where the cell
    is empty. Empty cells become `median`, and the result is centred and scaled. `low` and
    `high` are the training rows' range, in the column's own units.
    """

    column: str
    level: str | None = None
    is_flag: bool = False
    median: float = 0.0
    mean: float = 0.0
    scale: float = 1.0
    low: float | None = None
    high: float | None = None


def learn_features(fields: Sequence[Field], train: Ints) -> list[Feature]:
    """Numbers are filled in and standardised, and text is one-hot, by the training rows alone."""
    features = []
    for field in fields:
        if _is_text(field):
            levels = sorted(set(cells.texts_of(field.load())[train]))
            if len(levels) > MOST_LEVELS:
                raise InputError(
                    f"The {field} holds {len(levels):,} different texts, too many for a feature.\n"
                    "If it names the rows, give it as id or group. Otherwise list it under ignore."
                )
            features += [Feature(field.name, level=level) for level in levels]
            continue
        values = _numbers(field)[train]
        absent = np.isnan(values)
        median = 0.0 if absent.all() else float(np.median(values[~absent]))
        values[absent] = median
        scale = float(values.std()) if np.ptp(values) else 1.0
        features.append(Feature(field.name, median=median, mean=float(values.mean()), scale=scale))
        if absent.any():
            features.append(Feature(field.name, is_flag=True))
    return features


def features_of_dataset(names: Sequence[str], details: Mapping[str, Any]) -> list[Feature]:
    """The features of one of the papers' tables, which come filled in and scaled."""
    scaling = details.get("scaling", {})
    features = []
    for position, name in enumerate(names):
        is_flag = name.endswith(_FLAG) and name.removesuffix(_FLAG) in names
        numbers = {key: values[position] for key, values in scaling.items()}
        source = name.removesuffix(_FLAG) if is_flag else name
        features.append(Feature(source, is_flag=is_flag, **numbers))
    return features


def with_ranges(features: Sequence[Feature], inputs: Floats) -> list[Feature]:
    """The features, with each number's range among these encoded (rows, features)."""
    ends = np.stack([inputs.min(axis=0), inputs.max(axis=0)], axis=1).reshape(-1, 2).tolist()
    return [
        feature
        if feature.level is not None or feature.is_flag
        else replace(
            feature,
            low=low * feature.scale + feature.mean,
            high=high * feature.scale + feature.mean,
        )
        for feature, (low, high) in zip(features, ends, strict=False)
    ]


def numbers(table: Source, name: str) -> Floats:
    """A column's numbers, with NaN for an empty cell."""
    return _numbers(column(table, name, "a feature"))


def encode_records(table: Source, features: Sequence[Feature]) -> Floats:
    """float32 (rows, features)."""
    wanted = list(dict.fromkeys(feature.column for feature in features))
    lacking = [name for name in wanted if table.find(name) is None]
    if lacking:
        raise InputError(
            f"The encoder needs the columns {quoted(lacking)}. {table.contents()}\n"
            "Add them; a cell may be empty where nothing was measured."
        )
    levels: dict[str, set[str]] = {}
    for feature in features:
        if feature.level is not None:
            levels.setdefault(feature.column, set()).add(feature.level)
    columns = {}
    for name in wanted:
        field = column(table, name, "a feature")
        columns[name] = cells.texts_of(field.load()) if name in levels else _numbers(field)
        if name in levels and (unseen := sorted(set(columns[name]) - levels[name])):
            warnings.warn(
                f"The {field} holds {quoted(unseen)}, which no training row has. "
                "Such a cell counts as none of the known values.",
                ConceptLeakWarning,
                stacklevel=2,
            )
    _warn_of_far_values(columns, features)
    inputs = [_encode(columns[feature.column], feature) for feature in features]
    return np.column_stack(inputs).astype(np.float32)


def _warn_of_far_values(columns: Mapping[str, Array], features: Sequence[Feature]) -> None:
    """Of numbers past the training rows' range by more than its width, as another unit gives."""
    found = []
    for feature in features:
        low, high, values = feature.low, feature.high, columns[feature.column]
        if low is not None and high is not None and low < high:
            far = values[(values < 2 * low - high) | (values > 2 * high - low)]
            if len(far):
                found.append(
                    f'"{feature.column}" ran from {low:.4g} to {high:.4g}, and here reaches '
                    f"{far[np.abs(far - low).argmax()]:.4g} ({len(far):,} of {len(values):,} rows)"
                )
    if found:
        others = f"; and {len(found) - 3} more columns" if len(found) > 3 else ""
        warnings.warn(
            "Some inputs lie far outside those that the encoder was trained on: "
            f"{'; '.join(found[:3])}{others}. Check the units: these rows' scores are a guess.",
            ConceptLeakWarning,
            stacklevel=3,
        )


def _encode(values: Array, feature: Feature) -> Floats:
    if feature.level is not None:
        values = values == feature.level
    elif feature.is_flag:
        values = np.isnan(values)
    else:
        values = np.where(np.isnan(values), feature.median, values)
    return (values - feature.mean) / feature.scale


def _is_text(field: Field) -> bool:
    """Whether most filled cells are words. Among numbers, a stray word is a fault, not a level."""
    values = field.load()
    if values.dtype.kind in "biuf":
        return False
    filled = ~_is_empty(values)
    return bool(2 * np.isnan(cells.to_numbers(values)[filled]).sum() > filled.sum())


def _is_empty(values: Array) -> Array:
    distinct, codes = cells.distinct_texts(values)
    return np.array([text.lower() in cells.MISSING_WORDS for text in distinct])[codes]


def _numbers(field: Field) -> Floats:
    values = field.load()
    numbers = cells.to_numbers(values).astype(np.float64)
    not_finite = np.flatnonzero(~np.isfinite(numbers))
    faulty = not_finite[~_is_empty(values[not_finite])] if len(not_finite) else not_finite
    if len(faulty):
        raise InputError(
            f"{field.place(int(faulty[0]))}: found {cells.shown(values[faulty[0]])}, but this "
            f"feature is a finite number ({len(faulty):,} such cells in all).\n"
            "Correct the cell, or leave it empty."
        )
    return numbers
