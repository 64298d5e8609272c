"""Files that go with rows that are already read: a second encoder's, and training rows."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Source
from conceptleak.io.formats.opener import names_a_file
from conceptleak.io.options import ReadOptions
from conceptleak.io.predictions.reader import read_files
from conceptleak.io.predictions.scores import SCALE_NAMES
from conceptleak.io.tables.features import match_rows

_SPLIT = re.compile(r"(?<![a-z])(?:train(?:ing)?|test|val(?:id(?:ation)?)?|eval)(?![a-z])")


def read_second_encoder(
    path: PathLike, options: ReadOptions, first: ConceptData
) -> tuple[ConceptData, str]:
    """The second encoder's scores in the rows of `first`, and a line on how they were matched."""
    # The first encoder's files of truth, labels and outputs say nothing of this one's.
    optional = ("label", "id", "where")
    layout = ("scores", "names", "scale", "ignore", "sheet", "encoding", "cutoff")
    kept = {name: getattr(options, name) for name in (*optional, *layout)}
    kept["label"] = None if names_a_file(options.label or "") else options.label
    second = read_files([path], ReadOptions(**kept, columns=first.names, optional=optional))
    table = Source(str(path), "column")
    table.hold("scores", second.scores)
    if first.ids is not None and second.ids is not None:
        table.hold(first.source.get("id") or "id", second.ids)
    if first.ids is None or not np.array_equal(first.ids, second.ids):  # type: ignore[arg-type]
        rows = match_rows(first, list(table.fields.values()), None)[0]
        if first.ids is not None and rows.min() < 0:
            raise InputError(f"{table.name} has no row for {quoted(first.ids[rows < 0])}.")
        second = second.take(rows)
    how = "by id" if len(table.fields) > 1 else "row by row"
    line = f"Second encoder: {SCALE_NAMES[second.scale]} from {table.name}, matched {how}."
    return replace(second, ids=first.ids), line


def read_training_rows(path: PathLike, options: ReadOptions) -> ConceptData:
    """`options` are those of the audited files. What picks or holds their rows does not apply.

    A file that an option names gives way to its namesake, as test_labels.npy to train_labels.npy.
    Other files of truth serve if they can be joined to these rows by id or by class.
    """
    split = (_SPLIT.findall(Path(path).name) or ["train"])[0]

    def for_these_rows(reference: PathLike | None) -> str | None:
        if reference is None or not names_a_file(re.split("[<>=]", str(reference))[0]):
            return None if reference is None else str(reference)
        named = Path(reference)
        namesake = str(named.with_name(_SPLIT.sub(split, named.name, count=1)))
        is_there = namesake != str(named) and names_a_file(re.split("[<>=]", namesake)[0])
        return namesake if is_there else None

    namesakes = list(filter(None, map(for_these_rows, options.truth)))
    changes = {
        name: for_these_rows(getattr(options, name))
        for name in ("label", "id", "group", "concepts", "mask")
    }
    changes |= dict.fromkeys(("predictions", "image_column"))
    own = replace(
        options,
        **changes,  # type: ignore[arg-type]
        truth=namesakes or options.truth,
        extra=list(filter(None, map(for_these_rows, options.extra))),
        given=list(filter(None, map(for_these_rows, options.given))),
        where=(),
        metadata=(),
        rechecked=(),
        optional=() if namesakes else ("truth",),
    )
    data = read_files([path], own, need_labels=True)
    return replace(data, notices=tuple(one for one in data.notices if one.code != "training_rows"))
