"""Reads a file of other rows for the probes to learn from, as the audited files were read."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from conceptleak.data.concept_data import ConceptData
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.opener import names_a_file
from conceptleak.io.options import ReadOptions
from conceptleak.io.predictions.reader import read_files

_SPLIT = re.compile(r"(?<![a-z])(?:train(?:ing)?|test|val(?:id(?:ation)?)?|eval)(?![a-z])")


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

    bare = replace(
        options,
        truth=(),
        label=for_these_rows(options.label),
        id=for_these_rows(options.id),
        group=for_these_rows(options.group),
        concepts=for_these_rows(options.concepts),
        extra=list(filter(None, map(for_these_rows, options.extra))),
        given=list(filter(None, map(for_these_rows, options.given))),
        where=(),
        metadata=(),
        mask=None,
        predictions=None,
        image_column=None,
        has_numbered_rows=False,
    )
    truth = [for_these_rows(file) or file for file in options.truth]
    first = replace(bare, truth=truth, mask=for_these_rows(options.mask))
    return read_files([path], first, need_labels=True, fallback=bare if truth else None)
