"""From the files that users have to `ConceptData`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.text import printable
from conceptleak.io.atomic import PathLike
from conceptleak.io.options import ReadOptions, UnknownPolicy
from conceptleak.io.predictions.reader import read_files


def read(
    files: PathLike | Sequence[PathLike],
    *,
    truth: PathLike | Sequence[PathLike] = (),
    label: PathLike | None = None,
    id: PathLike | None = None,
    group: PathLike | None = None,
    where: str | Sequence[str] | Mapping[str, Any] = (),
    scale: str = "auto",
    unknown: UnknownPolicy | None = None,
    scores: str | None = None,
    concepts: PathLike | None = None,
    names: PathLike | Sequence[str] | None = None,
    extra: PathLike | Sequence[PathLike] = (),
    ignore: str | Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
) -> ConceptData:
    """Read a model's predictions from tables, arrays, tensors or pickles. No file can run code.

    The result's `source["summary"]` says what was understood. A guess that could change the answer
    is in its `notices`, and is also raised as a `ConceptLeakWarning`.

    Args:
        files: the scores, and whatever else they hold. Several files are stacked, as folds.
        truth: files with the true concepts, and often the labels.
        label: the column, key or file of the task's classes. `"FILE:KEY"` names a key of a file.
        id: what names each row, and joins `truth`. `"A=B"` where the two files' names differ.
        group: what ties rows together, such as a patient's id.
        where: the rows to read: `"split=test"`, `"split!=train"` or `{"split": "test"}`.
        scale: `auto`, `probability`, `logit` or `raw`.
        unknown: for true concepts that are blank, uncertain or graded: `drop` the rows, read them
            as `absent` or `present`, or keep a `state` of their own.
        scores: a pattern for the score columns, such as `"*_hat"`, or the key of their array.
        concepts: a pattern for the truth columns, or the key or file of their array.
        names: names for an array's columns: a list, a key, or a file with one name per line.
        extra: patterns, keys or files of embeddings and side channels that the label head reads.
        ignore: columns, patterns or concepts to leave out.
        sheet: the sheet of a workbook.
        encoding: for text that is neither Unicode nor Windows-1252.
        columns: read these columns in this order, as for a fitted model. Truth and labels are
            then read only if they are complete.

    Raises:
        InputError: a file is damaged or ambiguous. The message names the place and the remedy.
    """
    if isinstance(where, Mapping):
        where = [f"{name}={','.join(map(str, _several(values)))}" for name, values in where.items()]
    options = ReadOptions(
        truth=_paths(truth),
        label=_text(label),
        id=_text(id),
        group=_text(group),
        where=_several(where),
        scale=scale,
        unknown=unknown,
        scores=scores,
        concepts=_text(concepts),
        names=os.fspath(names) if isinstance(names, os.PathLike) else names,
        extra=_paths(extra),
        ignore=_several(ignore),
        sheet=sheet,
        encoding=encoding,
        columns=None if columns is None else list(columns),
    )
    data = read_files(_paths(files), options)
    for notice in data.notices:
        warnings.warn(printable(notice.message, keep_lines=True), ConceptLeakWarning, stacklevel=2)
    return data


def _several(given: Any) -> list[Any]:
    if isinstance(given, list | tuple | set | Iterator):
        return list(given)
    return [] if given is None else [given]


def _paths(given: Any) -> list[str]:
    return [_text(path) or "" for path in _several(given)]


def _text(given: Any) -> str | None:
    if given is not None and not isinstance(given, str | os.PathLike):
        raise InputError(
            f"read takes the names of files, columns and keys, not a {type(given).__name__}.\n"
            "For data in memory, use ConceptData.from_arrays, or pass it straight to audit."
        )
    return None if given is None else os.fspath(given)
