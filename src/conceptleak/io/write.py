"""Tables and predictions, written whole or not at all."""

from __future__ import annotations

import gzip
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from conceptleak.data.arrays import known_extent, plain, to_numpy
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, require
from conceptleak.data.progress import track
from conceptleak.data.text import printable
from conceptleak.data.types import Array
from conceptleak.io.atomic import PathLike, replacing
from conceptleak.io.formats.opener import FORMAT_VERSION
from conceptleak.io.name_roles import (
    EXTRA_PREFIX,
    GIVEN_PREFIX,
    METADATA_PREFIX,
    PREDICTION_PREFIX,
    ROW_NUMBERS_KEY,
    TARGET_PREFIX,
)
from conceptleak.io.tables.cells import FORMULA_STARTS

_SCORE_KEYS = {"logit": "logits", "probability": "probabilities", "raw": "scores"}
_SCORE_SUFFIXES = {"logit": "_logit", "probability": "_prob", "raw": "_raw"}
_DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_CELLS_AT_ONCE = 500_000
_FEWEST_ROWS_AT_ONCE = 1000


def table_format(path: PathLike) -> str:
    """The suffix that decides how a table is written. Call it before long work, to refuse early."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if name.endswith(".parquet"):
        require("pyarrow.parquet", extra="files", purpose="Writing Parquet")
    elif suffix not in (*_DELIMITERS, ".jsonl"):
        raise InputError(
            f"Cannot write a table as {path}. End the name in .csv, .tsv, .jsonl or .parquet."
        )
    return suffix


def write_table(path: PathLike, columns: Mapping[str, Any]) -> None:
    """Write CSV, TSV, JSON Lines (each also gzipped) or Parquet, by the suffix."""
    suffix = table_format(path)
    arrays = {name: _as_column(values) for name, values in columns.items()}
    with replacing(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(scratch, arrays)
            return
        opener: Any = gzip.open if scratch.suffix.lower() == ".gz" else open
        with opener(scratch, "wt", encoding="utf-8", errors="replace", newline="") as file:
            delimiter = _DELIMITERS.get(suffix)
            file.writelines(_delimited(arrays, delimiter) if delimiter else _json_lines(arrays))


def write_predictions(path: PathLike, data: ConceptData, *, kind: str = "predictions") -> None:
    """Write `data` as an .npz file or a table, in the layout that `read` takes without options.

    Args:
        kind: says in an .npz file what wrote it, so that only the same command replaces it.
    """
    if Path(path).suffix.lower() != ".npz":
        write_table(path, _as_table(data))
        return
    is_whole = data.row_numbers is None or np.array_equal(data.row_numbers - 1, range(len(data)))
    optional = {
        "concepts": data.concepts,
        "labels": data.labels,
        "groups": data.groups,
        "ids": data.ids,
        "predictions": data.predictions,
        "prediction_classes": data.prediction_classes,
        "image_paths": data.image_paths,
        ROW_NUMBERS_KEY: None if is_whole else data.row_numbers,
        **{f"{GIVEN_PREFIX}{name}": values for name, values in data.given.items()},
        **{METADATA_PREFIX + name: values for name, values in data.metadata.items()},
        **{f"{EXTRA_PREFIX}{name}": values for name, values in data.extra.items()},
    }
    # Only what the values alone might not show again.
    is_plain = data.is_plain_truth
    notes = {
        "target_names": data.target_names,
        "concept_kinds": [] if is_plain else [f"{c.name}={c.kind}" for c in data.schema.concepts],
        "cutoffs": data.schema.cutoffs if data.cutoff_rule == "stated" else (),
        "encoder_digests": data.encoder_digests,
        "exact_truth": data.exact_truth,
    }
    arrays: dict[str, Any] = {
        "format_version": np.array(FORMAT_VERSION),
        "kind": np.array(kind),
        _SCORE_KEYS[data.scale]: data.scores,
        "scale": np.array(data.scale),
        "names": np.array(data.names),
        **({} if data.labels is None else {"label_kind": np.array(data.label_kind)}),
        **{key: _without_objects(values) for key, values in optional.items() if values is not None},
        **{key: np.array(values) for key, values in notes.items() if values},
    }
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def _as_table(data: ConceptData) -> dict[str, Array]:
    optional = {"id": data.ids, "groups": data.groups, "image_path": data.image_paths}
    table = {name: values for name, values in optional.items() if values is not None}
    if data.labels is not None and data.label_kind == "multi_label":
        table |= _columns(TARGET_PREFIX, data.target_names, data.labels)
    elif data.labels is not None:
        table["label"] = data.labels
    if data.predictions is not None and data.predictions.ndim == 1:
        table["prediction"] = data.predictions
    elif data.predictions is not None:
        width, classes = data.predictions.shape[1], data.prediction_classes
        names = data.target_names or (range(width) if classes is None else classes[-width:])
        table |= _columns(PREDICTION_PREFIX, names, data.predictions)
    table |= {GIVEN_PREFIX + name: values for name, values in data.given.items()}
    has_truth = (
        [False] * len(data.names) if data.concepts is None else known_extent(data.concepts)[1]
    )
    for column, name in enumerate(data.names):
        if data.concepts is not None and has_truth[column]:
            table[f"{name}_true"] = data.concepts[:, column]
        table[name + _SCORE_SUFFIXES[data.scale]] = data.scores[:, column]
    for name, values in data.extra.items():
        table |= {f"{EXTRA_PREFIX}{name}[{j}]": values[:, j] for j in range(values.shape[1])}
    table |= {METADATA_PREFIX + name: values for name, values in data.metadata.items()}
    return table | ({"exact_truth": np.ones(len(data), np.uint8)} if data.exact_truth else {})


def _columns(prefix: str, names: Iterable[Any], values: Array) -> dict[str, Array]:
    return {f"{prefix}{name}": values[:, column] for column, name in enumerate(names)}


def _as_column(values: Any) -> Array:
    if isinstance(values, list | tuple):
        return np.fromiter(values, dtype=object, count=len(values))
    return to_numpy(values)


def _without_objects(values: Array) -> Array:
    """NumPy would pickle objects, and no reader of ours would open the file."""
    if values.dtype.kind not in "OT":
        return values
    cells = [_value(value) for value in values]
    blank = "" if any(isinstance(cell, str) for cell in cells) else math.nan
    return np.array([blank if cell is None else cell for cell in cells])


def _rows(arrays: Mapping[str, Array], convert: Callable[[Array], Any]) -> Iterator[Any]:
    """Each row's cells. `convert` makes them from a block of a column at a time."""
    n_rows = max(map(len, arrays.values()), default=0)
    step = max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // max(1, len(arrays)))
    for start in track(range(0, n_rows, step), "Writing blocks of rows"):
        block = (convert(values[start : start + step]) for values in arrays.values())
        yield from zip(*block, strict=True)


def _json_lines(arrays: Mapping[str, Array]) -> Iterator[str]:
    rows = _rows(arrays, lambda values: map(_value, values.tolist()))
    return (json.dumps(dict(zip(arrays, row, strict=True))) + "\n" for row in rows)


def _delimited(arrays: Mapping[str, Array], delimiter: str) -> Iterator[str]:
    header = [_cell(name, delimiter) for name in arrays]
    rows = chain([header], _rows(arrays, lambda values: _cells(values, delimiter)))
    # A row of one empty cell would be a blank line.
    return ((delimiter.join(row) or '""') + "\n" for row in rows)


def _cells(values: Array, delimiter: str) -> list[str]:
    """A column as text. Each distinct number is spelt once: a tree has few probabilities."""
    if values.dtype.kind not in "biuf":
        return [_cell(value, delimiter) for value in values.tolist()]
    distinct, codes = np.unique(values, return_inverse=True)
    texts = np.array(list(map(str, distinct.tolist())), dtype=object)
    texts[distinct != distinct] = ""
    return list(texts[codes].tolist())


def _cell(value: Any, delimiter: str) -> str:
    """Text that a spreadsheet will not run, and that does nothing to a terminal."""
    value = _value(value)
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = printable(value)
    text = f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
    return '"' + text.replace('"', '""') + '"' if delimiter in text or '"' in text else text


def _value(value: Any) -> Any:
    value = None if value is None else plain(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _write_parquet(path: Path, arrays: Mapping[str, Array]) -> None:
    import pyarrow
    import pyarrow.parquet

    def column(values: Array) -> Any:
        if values.dtype != object:
            return pyarrow.array(values)
        cells = [_value(value) for value in values]
        try:
            return pyarrow.array(cells)
        except (pyarrow.ArrowException, OverflowError):  # text beside numbers
            return pyarrow.array([None if cell is None else str(cell) for cell in cells])

    table = pyarrow.table({name: column(values) for name, values in arrays.items()})
    with path.open("wb") as file:
        pyarrow.parquet.write_table(table, file)
