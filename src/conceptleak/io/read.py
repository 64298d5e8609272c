"""From the files that users have to `ConceptData`."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from conceptleak.data.commands import suggesting
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.text import printable
from conceptleak.io.atomic import PathLike
from conceptleak.io.options import REPEATED, ReadOptions, UnknownPolicy, flag_of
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
    rechecked: PathLike | Sequence[PathLike] = (),
    classes: str | Sequence[Any] | None = None,
) -> ConceptData:
    """Read a model's predictions from tables, arrays, tensors or pickles. No file can run code.

    The result's `source["summary"]` says what was understood. Any doubt that is left is in its
    `notices`, and is also raised as a `ConceptLeakWarning`.

    Args:
        files: the scores, and whatever else they hold. Several files are stacked, as folds.
        truth: files with the true concepts, and often the labels. They may cover only some rows
            and concepts, or have a row for each class. Files about the same rows are annotators.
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
        encoding: for text that is not UTF-8 and has no byte-order mark.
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
        rechecked: sheets with a second, blind look at some annotations. They may have blanks.
        classes: the order of the model's classes, where its outputs do not name them.

    Raises:
        InputError: a file is damaged or unclear. The message has the call that is likely meant.

    Example:
        >>> import conceptleak as cl
        >>> import numpy as np
        >>> np.savez("predictions.npz", logits=[[2.3, -1], [-1.4, 3]], labels=["ill", "well"])
        >>> cl.read("predictions.npz", names=["mass", "edema"]).names
        ['mass', 'edema']
    """
    keywords = {name: _as_option(name, value) for name, value in locals().items()}
    paths = keywords.pop("files")
    options = ReadOptions(**keywords)

    def spell(likely: Mapping[str, str]) -> str:
        stated = options.keywords() | ({"columns": options.columns} if options.columns else {})
        for name, value in likely.items():
            stated[name] = [*stated.get(name, ()), value] if name in REPEATED else value
        listed = [f"{name}={value!r}" for name, value in stated.items()]
        return f"conceptleak.read({paths[0] if len(paths) == 1 else paths!r}, {', '.join(listed)})"

    try:
        with suggesting(spell):
            data = read_files(paths, options)
    except InputError as error:
        error.args = (_with_keywords(str(error)),)
        raise
    data.source["from_python"] = True
    for notice in data.notices:
        if not notice.refuses:  # That stops an audit, and is nothing to a fit.
            message = printable(_with_keywords(notice.message), keep_lines=True)
            warnings.warn(message, ConceptLeakWarning, stacklevel=2)
    return data


def _with_keywords(message: str) -> str:
    """The reader's messages name the commands' flags, and each has a keyword here."""
    words = set(re.findall(r"--[a-z-]+", message))
    named = [f"{own.name}=" for own in fields(ReadOptions) if flag_of(own.name) in words]
    is_needed = named and "conceptleak.read(" not in message
    return (
        f"{message}\nIn Python, give read the keyword: {', '.join(named)}" if is_needed else message
    )


def _as_option(name: str, value: Any) -> Any:
    """A keyword's value as the command line would give it."""
    if value is None or name in ("exact_truth", "cutoff"):
        return () if value is None and name in REPEATED else value
    if isinstance(value, Mapping):
        return [f"{key}{part}" for key, inner in value.items() for part in _mapped(inner)]
    if name in ("names", "columns", "classes") and not isinstance(value, str | os.PathLike):
        return ",".join(map(text_of, value)) if name == "classes" else list(map(str, value))
    items = list(value) if isinstance(value, list | tuple | set | Iterator) else [value]
    if odd := [item for item in items if not isinstance(item, str | os.PathLike)]:
        raise InputError(
            f"read takes the names of files, columns and keys, not a {type(odd[0]).__name__}.\n"
            "For data in memory, use ConceptData.from_arrays, or pass it straight to audit."
        )
    texts = list(map(os.fspath, items))
    return texts if name in ("files", *REPEATED) else ",".join(texts)


def _mapped(value: Any) -> list[str]:
    """What follows a key of `where`, `levels` or `concept_kinds`."""
    if isinstance(value, Mapping):
        return [f":{old}={text_of(new)}" for old, new in value.items()]
    several = value if isinstance(value, list | tuple | set) else [value]
    return [f"={','.join(map(text_of, several))}"]
