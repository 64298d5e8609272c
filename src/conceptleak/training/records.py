"""From a table's cells to an MLP's inputs, in the same way for training and for prediction."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.types import Array, Floats, Ints, Json
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.tables import cells

MOST_LEVELS = 100
_FLAG = "_missing"
_ROWS_AT_ONCE = 1024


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


class Coding(nn.Module):
    """From raw (rows, columns) numbers to the features. A text is its level's position."""

    places: Tensor
    codes: Tensor
    is_flag: Tensor
    scaling: Tensor

    def __init__(self, features: Sequence[Feature], columns: list[str], levels: Json) -> None:
        super().__init__()
        codes = [
            -1 if feature.level is None else levels[feature.column].index(feature.level)
            for feature in features
        ]
        scaling = [(feature.median, feature.mean, feature.scale) for feature in features]
        places = [columns.index(feature.column) for feature in features]
        self.register_buffer("places", torch.tensor(places))
        self.register_buffer("codes", torch.tensor(codes, dtype=torch.float32))
        self.register_buffer("is_flag", torch.tensor([feature.is_flag for feature in features]))
        self.register_buffer("scaling", torch.tensor(scaling, dtype=torch.float64).T)

    def forward(self, raw: Tensor) -> Tensor:
        cells, (median, mean, scale) = raw.index_select(1, self.places), self.scaling
        values = torch.where(cells.isnan(), median, cells.double())
        values = torch.where(self.is_flag, cells.isnan().double(), values)
        values = torch.where(self.codes >= 0, (cells == self.codes).double(), values)
        inputs: Tensor = (values - mean) / scale
        return inputs.float()


def columns_of(features: Sequence[Feature], others: Sequence[str] = ()) -> list[str]:
    return list(dict.fromkeys([*(feature.column for feature in features), *others]))


def levels_of(features: Sequence[Feature]) -> dict[str, list[str]]:
    """The sorted texts of each column that holds words."""
    words = [feature for feature in features if feature.level is not None]
    return {
        name: sorted({str(feature.level) for feature in words if feature.column == name})
        for name in columns_of(words)
    }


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


def numbers(table: Source, name: str, levels: list[str] | None = None) -> Floats:
    """A column's numbers, with NaN for an empty cell; or each text's position in `levels`."""
    field = column(table, name, "a feature")
    if levels is None:
        return _numbers(field)
    texts, codes = cells.distinct_texts(field.load())
    if unseen := sorted(set(texts) - set(levels)):
        warnings.warn(
            f"The {field} holds {quoted(unseen)}, which no training row has. "
            "Such a cell counts as none of the known values.",
            ConceptLeakWarning,
            stacklevel=3,
        )
    return np.array([levels.index(text) if text in levels else -1 for text in texts], float)[codes]


def encode_records(table: Source, features: Sequence[Feature]) -> Floats:
    """float32 (rows, features)."""
    wanted, levels = columns_of(features), levels_of(features)
    if lacking := [name for name in wanted if table.find(name) is None]:
        raise InputError(
            f"The encoder needs the columns {quoted(lacking)}. {table.contents()}\n"
            "Add them; a cell may be empty where nothing was measured."
        )
    columns = {name: numbers(table, name, levels.get(name)) for name in wanted}
    _warn_of_far_values(columns, features)
    blocks = torch.from_numpy(np.column_stack(list(columns.values()))).split(_ROWS_AT_ONCE)
    return torch.cat(list(map(Coding(features, wanted, levels), blocks))).numpy()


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
