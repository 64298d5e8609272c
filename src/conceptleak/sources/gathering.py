"""Every candidate that the user's columns, images and phrases offer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.progress import track
from conceptleak.data.types import Floats, Ints
from conceptleak.findings.examples import examples_at
from conceptleak.findings.sources import CandidateKind
from conceptleak.io.atomic import PathLike
from conceptleak.io.images import ImageFinder, NoImageError, check_folder
from conceptleak.sources.candidates import Candidate, column_candidates
from conceptleak.sources.image_properties import image_properties
from conceptleak.sources.phrases import DEFAULT_MODEL, Phrases, read_phrases, score_phrases


def gather_candidates(
    data: ConceptData,
    rows: Ints,
    images: PathLike | None = None,
    phrases: Phrases | None = None,
    phrase_model: str | None = None,
) -> tuple[list[Candidate], list[Notice]]:
    """The candidates for all of `data`'s targets, and notes on what was left out.

    Args:
        rows: those that will be searched. Only their images are read.
    """
    if phrases is not None and images is None:
        raise InputError("Phrases are scored on the rows' images. Name their folder: --images.")
    if phrase_model is not None and phrases is None:
        raise InputError('A model of phrases needs some to score. Give --phrases, or "default".')
    texts = [] if phrases is None else read_phrases(phrases)
    if data.concepts is None:
        unused = Notice("phrases_unused", "No phrase was scored: names need true concepts.")
        return [], [unused] * bool(texts)
    candidates, left_out = column_candidates(data, data.metadata)
    notices = []
    if left_out:
        message = (
            f"No candidate was made of {quoted(left_out)}: each is an id, or gives away the "
            "label, a concept or the model's output."
        )
        notices.append(Notice("not_candidates", message))
    if images is None:
        return candidates, notices

    files, properties, failures = _read_images(data, rows, check_folder(images))
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in failures.most_common())
    if failures:
        message = (
            f"{failures.total():,} of {len(rows):,} rows have no image in {images}: {reasons}."
        )
        if texts and not files:
            raise InputError(f"{message}\nName files by the rows' ids, or give their paths.")
        notices.append(Notice("images_missing", message))

    def with_gaps(kind: CandidateKind, names: Sequence[str], table: Floats) -> Iterator[Candidate]:
        for name, known in zip(names, table, strict=True):
            values = np.full(len(data), np.nan, dtype=np.float32)
            values[list(files)] = known
            yield Candidate(name, kind, values)

    if files:
        table = np.array([list(found.values()) for found in properties]).T
        candidates += with_gaps("image", list(properties[0]), table)
    if texts:
        scores = score_phrases(list(files.values()), texts, phrase_model or DEFAULT_MODEL)
        candidates += with_gaps("phrase", texts, scores)
    return candidates, notices


def _read_images(
    data: ConceptData, rows: Ints, folder: Path
) -> tuple[dict[int, Path], list[dict[str, float]], Counter[str]]:
    """The files by row, their properties in that order, and why the other rows have none."""
    finder, files, properties, failures = ImageFinder(folder), {}, [], Counter[str]()
    examples = examples_at(data, rows, np.zeros(len(data), dtype=np.intp))
    for row, example in zip(rows.tolist(), track(examples, "Reading images"), strict=True):
        try:
            file = finder.file_of(example)
            properties.append(image_properties(file))
            files[row] = file
        except NoImageError as reason:
            failures[str(reason)] += 1
    return files, properties, failures
