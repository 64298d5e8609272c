"""The groups that tie rows together, and the signs that there are some."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import PATIENT_WORDS, words_of
from conceptleak.io.tables.cells import count_distinct, shown, texts_of
from conceptleak.io.tables.ids import per_row
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows

# A column called "group" with fewer values than this is a study arm, not a patient.
_FEWEST_GROUPS = 20
# More rows than this to one part of an id make it a site, a shard or a camera.
_MOST_ROWS_PER_STEM = 50
_IDS_TO_JUDGE = 50_000
_SEPARATOR = re.compile(r"([_/\\\-. :])")


def find_group(files: OpenFiles) -> Field | None:
    reference, sources = files.options.group, files.truth_first
    if not reference:
        group = _guess_group(files)
    elif "*" in reference.partition("=")[2]:
        name, _, pattern = reference.partition("=")
        whole = files.one_field(name, sources[::-1], "--group")
        files.used.add(whole)
        group = Field(whole.source, reference, whole.shape[:1], lambda: _parts(whole, pattern))
    else:
        group = files.one_field(reference, sources, "--group")
    files.used.update([group] if group else [])
    return group


def _guess_group(files: OpenFiles) -> Field | None:
    for source in files.truth_first:
        for field in files.free(source):
            name = field.name.lower()
            if name == "groups" and field.shape[1:] in ((), (1,)):
                return field
            if name == "group" and field.is_column:
                n_groups = count_distinct(field.load())
                if n_groups >= min(_FEWEST_GROUPS, field.shape[0] / 10):
                    return field
    return None


def _parts(field: Field, pattern: str) -> Array:
    """Of each cell, what the braces of `pattern` enclose, or else what its first `*` stands for."""
    if not re.fullmatch(r"[^{}]*\{[^{}]+\}[^{}]*", pattern):
        pattern = re.sub("[{}]", "", pattern).replace("*", "{*}", 1)
    marks = {"*": ".+?", "{": "(", "}": ")"}
    compiled = re.compile("".join(marks.get(mark) or re.escape(mark) for mark in pattern))
    texts = texts_of(per_row(field))
    matches = list(map(compiled.fullmatch, texts))
    if None in matches:
        row = matches.index(None)
        raise InputError(
            f'{field.place(row)}: {shown(texts[row])} does not match the pattern "{pattern}".\n'
            "In --group COLUMN=PATTERN, * stands for any text, and braces enclose the group."
        )
    return np.array([match[1] for match in matches if match], dtype=object)


def looks_like_groups(field: Field) -> bool:
    """Whether a field's name is like "patient" or "subject_id", and not "patient_age"."""
    words = words_of(field.name)
    subjects = (*PATIENT_WORDS, "patientid", "subjectid", "case", "lesion", "study", "stay")
    return (
        bool(words)
        and words[0] in subjects
        and set(words[1:]) <= {"id", "ids", "no", "num", "number"}
    )


def warn_of_groups(
    files: OpenFiles, rows: KeptRows, ids: Field | None, labels: Array | None
) -> None:
    """Warn of a column, or else of a part of the ids, that seems to name patients."""
    remedy = "Rows from one patient can look like a leak unless they are grouped: give --group"
    for source in files.truth_first:
        for field in files.free(source):
            if not (looks_like_groups(field) and rows.fits(field)):
                continue
            texts = texts_of(rows.take(field, field.load()))
            n_groups, n_filled = len(set(texts) - {""}), np.count_nonzero(texts != "")
            if max(3, min(len(rows) / 50, 20)) < n_groups < n_filled > len(rows) / 2:
                found = f'"{field.name}" has {n_groups:,} different values in {len(rows):,} rows.'
                files.log.warn("groups_not_used", f"{found} {remedy} {field.name}.")
                return
    if ids is None or (values := per_row(ids)).dtype.kind in "biuf":
        return
    texts = texts_of(rows.take(ids, values)[:_IDS_TO_JUDGE]).tolist()
    for pattern, stems in _stems(texts):
        codes = encode(np.array(stems))[1]
        n_stems = int(codes.max()) + 1
        is_shared = max(_FEWEST_GROUPS, len(texts) / _MOST_ROWS_PER_STEM) <= n_stems
        if is_shared and n_stems < 0.9 * len(set(texts)) and not _is_class(codes, labels):
            found = (
                f'The ids in "{ids.name}" share a stem: {len(texts):,} of them have {n_stems:,} '
                f'different ones, such as "{stems[0]}" in "{texts[0]}".'
            )
            files.log.warn("groups_not_used", f'{found} {remedy} "{ids.name}={pattern}".')
            return


def _stems(ids: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each way to cut the ids at a separator that they all have, from the shortest stem."""
    split = [_SEPARATOR.split(text) for text in ids]
    for end in range(1, min(map(len, split)), 2):
        if any(parts[end] != split[0][end] or not parts[end - 1] for parts in split):
            return
        start = "".join(
            "*" if index % 2 == 0 else part for index, part in enumerate(split[0][:end])
        )
        if all("".join(parts[end + 1 :]) for parts in split):
            yield f"{{{start}}}{split[0][end]}*", ["".join(parts[:end]) for parts in split]


def _is_class(stems: Array, labels: Array | None) -> bool:
    """Whether the stems are the classes again, as in a folder for each."""
    if labels is None or labels.ndim > 1:
        return False
    classes, codes = encode(labels[: len(stems)])
    return len(np.unique(stems * len(classes) + codes)) == len(classes) == stems.max() + 1
