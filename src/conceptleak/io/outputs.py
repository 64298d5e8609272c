"""A command replaces only an earlier output of its own kind. Any other file is the user's."""

from __future__ import annotations

import csv
import gzip
import json
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from conceptleak.data.errors import InputError
from conceptleak.io.atomic import PathLike, check_writable

_MARK = re.compile(rb"Written by conceptleak: ([a-z]+)")
# These have said that they are ours in every release, though not of what kind.
_SIGNATURES = {".html": " · conceptleak</title>".encode(), ".onnx": b"\x12\x0bconceptleak"}
_SEARCHED_BYTES = 8192
_TABLES = (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".gz", "")
_ANY_KIND = "*"
# Its file and its reports all say "model", but a report may not take the model's place.
SAVED_MODEL = "saved model"


def mark(kind: str) -> str:
    """The words that a page or a drawing holds near its start or end, to be known again."""
    return f"Written by conceptleak: {kind}"


def check_outputs(
    outputs: Iterable[PathLike | None],
    inputs: Iterable[PathLike | None] = (),
    *,
    kind: str | Collection[str],
    force: bool,
    is_earlier_table: Callable[[Path], bool] | None = None,
) -> None:
    """Refuse, before any work, outputs that cannot be written or would lose a file.

    An input is never replaced, whatever `force` says.

    Args:
        kind: what the command writes: the "kind" of its JSON, or that of its `mark`.
        is_earlier_table: tells the command's own tables, which can hold no mark, from others.
    """
    named = [Path(path) for path in outputs if path is not None]
    # An input may be a column's name, and too long for Path to ask about.
    sources = [path for path in inputs if path and os.path.isfile(path)]  # noqa: PTH113
    kinds = {_ANY_KIND, *([kind] if isinstance(kind, str) else kind)}
    for at, path in enumerate(named):
        check_writable(path)
        if path.is_file() and any(map(path.samefile, sources)):
            raise InputError(f"{path} is also an input, and would be lost. Choose another output.")
        if path.resolve() in (earlier.resolve() for earlier in named[:at]):
            raise InputError(f"Two outputs are both named {path}. Give each its own file.")
        if force or not path.is_file() or not path.stat().st_size:
            continue
        try:
            is_table = path.suffix.lower() in _TABLES
            if (is_table and is_earlier_table and is_earlier_table(path)) or _kind(path) in kinds:
                continue
        except (OSError, ValueError, EOFError, RecursionError, csv.Error, zipfile.BadZipFile):
            pass  # what cannot be read is not ours
        raise InputError(
            f"{path} exists, and is not an earlier output of this kind, so it would be lost.\n"
            "Choose another output, or add --force to replace it."
        )


def has_columns(pattern: str) -> Callable[[Path], bool]:
    """A test of whether a table's column names, joined by commas, match a regular expression."""
    return lambda path: re.fullmatch(pattern, ",".join(_column_names(path))) is not None


def _column_names(path: Path) -> list[str]:
    name = path.name.lower()
    if name.endswith(".parquet"):
        import pyarrow.parquet

        return list(pyarrow.parquet.read_schema(path).names)
    with gzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
        line = file.readline(2**24).decode()
    if name.removesuffix(".gz").endswith(".jsonl"):
        return list(record) if isinstance(record := json.loads(line), dict) else []
    return next(csv.reader([line], delimiter="\t" if ".tsv" in name else ","))


def _kind(path: Path) -> str | None:
    """What a file says that it is, if this package wrote it."""
    with path.open("rb") as file:
        start = file.read(_SEARCHED_BYTES)
        file.seek(max(0, path.stat().st_size - _SEARCHED_BYTES))
        end = file.read()
    if start.startswith(b"{"):
        return _stated_kind(json.loads(path.read_bytes()))
    if path.suffix.lower() == ".safetensors":
        with path.open("rb") as file:
            size = min(int.from_bytes(file.read(8), "little"), path.stat().st_size)
            header = json.loads(file.read(size))
        return _stated_kind(json.loads(header.get("__metadata__", {}).get("conceptleak", "{}")))
    if path.suffix.lower() == ".npz":
        import numpy as np

        with zipfile.ZipFile(path), np.load(path) as arrays:
            return str(arrays.get("kind", _ANY_KIND)) if "format_version" in arrays else None
    if found := _MARK.search(start + end):
        return found[1].decode()
    signature = _SIGNATURES.get(path.suffix.lower())
    return _ANY_KIND if signature and signature in start else None


def _stated_kind(content: dict[str, object]) -> str | None:
    kind = SAVED_MODEL if "hard_tree" in content else str(content.get("kind"))
    return kind if "format_version" in content else None
