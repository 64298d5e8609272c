"""From the files that users have to `ConceptData`."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.text import printable
from conceptleak.io.atomic import PathLike
from conceptleak.io.options import ReadOptions, UnknownPolicy, flag_of
from conceptleak.io.predictions.reader import read_files
from conceptleak.io.tables.cells import text_of


def read(
    files: PathLike | Sequence[PathLike],
    *,
    truth: PathLike | Sequence[PathLike] = (),
    label: PathLike | Sequence[str] | None = None,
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
    predictions: PathLike | None = None,
    given: PathLike | Sequence[PathLike] = (),
    mask: PathLike | None = None,
    levels: str | Sequence[str] | Mapping[Any, Any] = (),
    label_kind: str = "auto",
    concept_kinds: str | Sequence[str] | Mapping[str, str] = (),
    image_column: str | None = None,
    cutoff: float | None = None,
    metadata: PathLike | Sequence[PathLike] = (),
    exact_truth: bool = False,
) -> ConceptData:
    """Read a model's predictions from tables, arrays, tensors or pickles. No file can run code.

    The result's `source["summary"]` says what was understood. A guess that could change the answer
    is in its `notices`, and is also raised as a `ConceptLeakWarning`.

    Args:
        files: the scores, and whatever else they hold. Several files are stacked, as folds.
        truth: files with the true concepts, and often the labels. They may cover only some rows
            and concepts, or have a row for each class.
        label: the column, key or file of the task's labels. `"FILE:KEY"` names a key of a file. A
            pattern or a list names one-hot columns, or several targets.
        id: what names each row, and joins `truth`. `"A=B"` where the two files' names differ.
        group: what ties rows together, such as a patient's id. `"image={*}_*"` takes the
            part of a column that is in braces.
        where: the rows to read: `"split=test"`, `"split!=train"` or `{"split": "test"}`.
        scale: `auto`, `probability`, `logit` or `raw`.
        unknown: for true concepts that are blank or uncertain: `hide` them as NaN (the default,
            but -1 beside 0 and 1 needs it said), `drop` the rows, read them as `absent` or
            `present`, or keep a `state` of their own.
        scores: a pattern for the score columns, such as `"*_hat"`, or the key of their array.
        concepts: a pattern for the truth columns, or the key or file of their array.
        names: names for an array's columns: a list, a key, or a file with one name per line.
        extra: patterns, keys or files of embeddings and side channels that the label head reads.
        ignore: columns, patterns or concepts to leave out.
        sheet: the sheet of a workbook.
        encoding: for text that is neither Unicode nor Windows-1252.
        columns: read these columns in this order, as for a fitted model. Truth and labels are
            then read only if they are complete.
        predictions: the column, key, pattern or file of the model's outputs for the label.
        given: columns, keys, patterns or files to condition on, beside the true concepts.
        mask: the key, pattern or file that is 0 where the truth is unknown. `"certainty>=3"` says
            which cells are known.
        levels: what to read true values as: `"spots:few=present"`, `{"9": "unknown"}`, or
            `{"spots": {"few": 1, "many": 2}}`.
        label_kind: `classes`, `numeric` or `multi_label`, where `auto` judges wrongly.
        concept_kinds: `binary`, `categorical`, `ordinal` or `continuous`: for all, or by name.
        image_column: the column of image paths, if their suffixes do not show it.
        cutoff: the score above which a concept reads as present, if that is not 0 or 0.5.
        metadata: files of more candidates for what leaks, joined as `truth` is.
        exact_truth: whether the true concepts were computed, or measured without error.

    Raises:
        InputError: a file is damaged or ambiguous. The message names the place and the remedy.
    """
    if isinstance(where, Mapping):
        where = [f"{name}={','.join(map(str, _several(values)))}" for name, values in where.items()]
    if isinstance(levels, Mapping):
        levels = [
            f"{key}:{old}={text_of(new)}"
            if isinstance(value, Mapping)
            else f"{key}={text_of(value)}"
            for key, value in levels.items()
            for old, new in (value.items() if isinstance(value, Mapping) else [(key, value)])
        ]
    if isinstance(concept_kinds, Mapping):
        concept_kinds = [f"{name}={kind}" for name, kind in concept_kinds.items()]
    options = ReadOptions(
        truth=_paths(truth),
        label=",".join(_paths(label)) or None,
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
        predictions=_text(predictions),
        given=_paths(given),
        mask=_text(mask),
        levels=_several(levels),
        label_kind=label_kind,
        concept_kinds=_several(concept_kinds),
        image_column=image_column,
        cutoff=None if cutoff is None else float(cutoff),
        metadata=_paths(metadata),
        exact_truth=exact_truth,
    )
    try:
        data = read_files(_paths(files), options)
    except InputError as error:
        error.args = (_with_keywords(str(error)),)
        raise
    data.source["from_python"] = True
    for notice in data.notices:
        message = printable(_with_keywords(notice.message), keep_lines=True)
        warnings.warn(message, ConceptLeakWarning, stacklevel=2)
    return data


def _with_keywords(message: str) -> str:
    """The reader's messages name the commands' flags, and each has a keyword here."""
    words = set(re.split(r"[^\w-]+", message))
    named = [field.name for field in fields(ReadOptions) if flag_of(field.name) in words]
    keywords = ", ".join(f"{name}=" for name in named)
    return f"{message}\nIn Python, give read the keyword: {keywords}" if named else message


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
