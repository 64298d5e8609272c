"""Arrays with a third axis, and truth that gives a level's number for several scores."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.schema import LEVEL_SEPARATOR, level_families
from conceptleak.data.truth_table import match_columns
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field, FieldColumn
from conceptleak.io.predictions.columns.candidates import CandidateSet, find_truth
from conceptleak.io.tables.cells import to_numbers
from conceptleak.io.tables.open_files import OpenFiles

# The rarest levels may be missing from the truth, but not more of them than this.
_UNSEEN_LEVELS = 2


def _has_third_axis(field: Field) -> bool:
    return field.shape[2:] not in ((), (1,), (2,)) and not field.has_spare_axis


def _wrong_shape(field: Field, hint: str = "") -> InputError:
    return InputError(
        f"The {field} has shape {field.shape}.\nSave (rows, concepts), or (rows, concepts, 2) "
        f"for two values per concept.{hint}"
    )


def flatten_scores(files: OpenFiles, scores: CandidateSet) -> CandidateSet:
    """From (rows, concepts, m), a column for each of m levels, or the mean of m samples."""
    field = scores.matrix
    if field is None or not _has_third_axis(field):
        return scores
    hint = " If these are embeddings, give them with --extra."
    if len(field.shape) > 3:
        raise _wrong_shape(field, hint)
    (n_rows, width, depth), values = field.shape, to_numbers(field.load())
    names = [candidate.stem for candidate in scores.candidates]
    if _are_levels(values, files, scores):
        names = [f"{name}{LEVEL_SEPARATOR}{level}" for name in names for level in range(depth)]
        files.log.tell(f"The last axis of {field} was read as {depth} levels of each concept.")
        flat = files.derive(field, (n_rows, width * depth), lambda: values.reshape(n_rows, -1))
    elif scores.candidates[0].meaning.scale or (values.min() >= 0 and values.max() <= 1):
        files.log.warn(
            "samples_averaged",
            f"The last axis of {field} was read as {depth:,} samples of each score, and averaged."
            f"{hint}",
        )
        flat = files.derive(field, (n_rows, width), lambda: values.mean(axis=2))
    else:
        raise _wrong_shape(field, hint)
    return _over(scores, flat, names)


def _are_levels(values: Array, files: OpenFiles, scores: CandidateSet) -> bool:
    if files.options.columns is not None:
        return bool(level_families(files.options.columns))
    if values.min() >= 0 and np.allclose(values.sum(axis=2), 1, atol=0.02):
        return True
    truth = find_truth(files, scores).matrix
    if truth is None or _has_third_axis(truth):
        return truth is not None
    numbers = np.unique(np.nan_to_num(to_numbers(truth.load())))
    highest = numbers[-1] + 1
    return bool(2 < highest >= values.shape[2] - _UNSEEN_LEVELS and not (numbers % 1).any())


def spread_levels(files: OpenFiles, scores: CandidateSet, truth: CandidateSet) -> CandidateSet:
    """A matrix of truth with one entry for each concept, as one-hot columns beside the scores'."""
    field = truth.matrix
    if field is None:
        return truth
    names = [candidate.stem for candidate in scores.candidates]
    families = level_families(names) if scores.matrix and not truth.is_named else {}
    shape = (field.shape[0], len(names))
    if _has_third_axis(field):
        if not families or np.prod(field.shape[1:]) != len(names):
            raise _wrong_shape(field)
        return _over(truth, files.derive(field, shape, lambda: field.load().reshape(shape)), names)
    n_concepts = len(names) - sum(len(columns) - 1 for columns in families.values())
    if not field.width == n_concepts < len(names):
        return truth
    values = field.load().reshape(len(field.load()), -1)
    if values.dtype.kind in "if":  # as everywhere, -1 among level numbers means unknown
        values = np.where(values == -1, np.nan, values)
    try:
        one_hot = match_columns(values, names, None)[0]
    except InputError as error:
        raise InputError(f"The {field} does not fit the scores. {error}") from error
    files.log.tell(f"The values in {field} were read as the numbers of levels.")
    return _over(truth, files.derive(field, shape, lambda: one_hot), names)


def _over(side: CandidateSet, matrix: Field, names: list[str]) -> CandidateSet:
    candidates = [
        replace(side.candidates[0], stem=name, column=FieldColumn(matrix, index, name))
        for index, name in enumerate(names)
    ]
    return replace(side, candidates=candidates, matrix=matrix)
