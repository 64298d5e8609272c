"""Which arrays are the scores and the truth, what their columns are called, and their axes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.schema import LEVEL_SEPARATOR, check_unique, default_names, level_families
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import names_a_file, split_reference
from conceptleak.io.name_roles import key_role, names_concepts, names_mask, score_word
from conceptleak.io.predictions.columns import Column, Task, choose, whole
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import clean, is_yes_or_no, text_of, to_numbers
from conceptleak.io.tables.open_files import OpenFiles, is_key

# What public label-free and post-hoc CBMs save beside their arrays.
_LISTS_OF_NAMES = ("concept_names.txt", "concepts.txt")


def only_array(fields: Collection[Field]) -> Field | None:
    """The array that an option names, unless it names columns of a table."""
    arrays = (field for field in fields if field.is_matrix or field.source.noun != "column")
    return next(arrays, None) if len(fields) == 1 else None


def score_matrix(files: OpenFiles, task: Task) -> Field | None:
    main, free = files.main, [field for field in files.free(files.main) if not is_key(field)]
    found = [field for field in free if key_role(field.name) == "score" and only_array([field])]
    truths = [field for field in free if key_role(field.name) == "truth"]
    # Beside "concept_probs", plain "logits" are the task's. So is what has another width.
    tests: list[Callable[[Field], object]] = [
        lambda field: field.is_matrix,
        lambda field: main.headings and main.headings.shape[0] == field.width,
        lambda field: names_concepts(field.name),
        lambda field: field.name != "predictions",
        lambda field: any(truth.shape[:2] == field.shape[:2] for truth in truths),
        lambda field: field.width != len(task.classes),
    ]
    for test in tests:
        found = list(filter(test, found)) or found
    if found:
        return choose(list(map(whole, found)), files, "scores").field
    # Koh et al. write predictions over the true attributes, in a second file.
    if len(truths) == 1 and (files.truths or names_a_file(files.options.concepts or "")):
        if not is_yes_or_no(truths[0].load()[:1000]):
            return truths[0]
        raise InputError(
            f"The {truths[0]} holds only zeros and ones, so it is probably the truth.\n"
            "Give the file of predictions first, and this one with --truth."
        )
    is_alone = len(free) == 1 and (len(main.fields) == 1 or (free[0].is_matrix and not truths))
    return free[0] if is_alone else None


def truth_matrix(files: OpenFiles, source: Source, is_single: bool = False) -> Field | None:
    """The array that is named as the truth, or the only one in a file of truth."""
    arrays = [
        own for own in files.free(source) if own.is_matrix or (is_single and only_array([own]))
    ]
    found = [field for field in arrays if key_role(field.name) == "truth"]
    found = [field for field in found if names_concepts(field.name)] or found
    if not found and source is not files.main:
        found = [own for own in arrays if not (names_mask(own.name) or is_key(own))]
        found = [own for own in found if len(source.fields) == 1 or not key_role(own.name)]
    if len(found) > 1:
        raise OptionError(
            f'The {found[0]} and "{found[1].name}" could both be the true concepts.',
            "Choose with --concepts.",
            concepts=found[0].name,
        )
    return next(iter(found), None)


def column_names(field: Field, files: OpenFiles, *, takes_option: bool) -> list[str] | None:
    """From `--names`, from a key of the same file, or from a list in a bare array's folder."""
    width = _with_rows_first(field, files).width
    if takes_option and (stated := files.options.names) is not None:
        names = _stated_names(stated, files) if isinstance(stated, str) else list(stated)
    elif field.source.headings:
        names = list(map(text_of, field.source.headings.load()))
    else:
        is_bare = list(files.main.fields.values()) == [field] and not files.options.is_for_model
        return _from_the_folder(files, width) if is_bare else None
    if len(names) != width:
        remedy = "It seems to be transposed" if len(names) == field.shape[0] else "Name each column"
        raise InputError(f"{len(names):,} names do not fit the {field} {field.shape}.\n{remedy}.")
    check_unique(names)
    return names


def _from_the_folder(files: OpenFiles, width: int) -> list[str] | None:
    for path in (Path(files.opener.opened[0]).with_name(name) for name in _LISTS_OF_NAMES):
        if path.is_file() and str(path) not in files.opener.opened:
            names = _stated_names(str(path), files)
            if len(names) == len(set(names)) == width and any(map(str.isalpha, names[0])):
                files.log.tell(f"The concepts' names are from {path}; --names gives others.")
                return names
            files.opener.opened.remove(str(path))
    return None


def _stated_names(stated: str, files: OpenFiles) -> list[str]:
    name, part = split_reference(stated)
    is_key = part or any(source.find(stated) for source in files.sources)
    if is_key or name.lower().endswith((".npy", ".json", ".pkl", ".pt")):
        field = files.claim_one("names", stated, files.sources)
        return list(map(text_of, field.load().ravel())) if field else []
    is_file = names_a_file(stated) or ("," not in name and name.endswith((".txt", ".csv")))
    lines = files.opener.read_lines(name) if is_file else [stated]
    numbered = [line.split(maxsplit=1) for line in lines]
    if all(len(parts) == 2 and parts[0].isdigit() for parts in numbered):  # CUB's attributes.txt
        return [parts[1] for parts in numbered]
    return list(map(clean, lines[0].split(","))) if len(lines) == 1 else lines


def _with_rows_first(field: Field, files: OpenFiles) -> Field:
    """Without a spare axis, and with a list of (rows, 2) arrays, one for each concept, turned."""
    shape, source = field.shape, field.source
    if len(shape) == 1 or (len(shape) == 3 and 1 in shape[1:] and shape[1:] != (1, 2)):
        flat = (shape[0], int(np.prod(shape[1:])))
        return replace(field, shape=flat, load=lambda: field.load().reshape(flat))
    others = (
        own for own in source.fields.values() if len(own.shape) < 3 and own is not source.headings
    )
    is_list = shape[2:] == (2,) and shape[0] < shape[1] != len(files.options.columns or ())
    if is_list and all(own.shape[:1] != shape[:1] for own in others):
        return _holding(field, field.load().swapaxes(0, 1))
    return field


def _holding(field: Field, values: Array) -> Field:
    return replace(field, shape=values.shape, load=lambda: values)


def score_columns(field: Field, files: OpenFiles, names: list[str] | None) -> dict[str, Column]:
    """The columns of an array of scores, by name. A last axis is reduced, or spread as levels."""
    files.used.add(field)
    matrix = _with_rows_first(field, files)
    if 0 in field.shape or len(field.shape) > 3:
        raise InputError(f"The {field} has shape {field.shape}.\nSave (rows, concepts).")
    limits.check_count(
        matrix.width, limits.MAX_CONCEPTS, "concepts (is it transposed?)", str(field)
    )
    names = names or default_names(matrix.width)
    if matrix.shape[2:]:
        values, depth = to_numbers(matrix.load()), matrix.shape[2]
        is_share = np.nanmin(values) >= 0 and not (np.abs(values.sum(axis=2) - 1) > 0.02).any()
        if depth == 2:  # absent and present
            values = values[..., 1] if is_share else values[..., 1] - values[..., 0]
        elif is_share or _are_levels(values, field, files):
            names = [f"{name}{LEVEL_SEPARATOR}{level}" for name in names for level in range(depth)]
        else:
            files.log.tell(f"Averaged the {depth:,} samples of each score in the {field}.")
            values = values.mean(axis=2)
        matrix = _holding(field, values.reshape(len(values), -1))
    return {name: Column(matrix, name, *score_word(field.name), j) for j, name in enumerate(names)}


def _are_levels(values: Array, field: Field, files: OpenFiles) -> bool:
    """Whether a last axis that does not sum to 1 holds levels, and not samples."""
    options = files.options
    if options.columns or options.concept_kinds:
        return "categorical" in options.concept_kinds or bool(level_families(options.columns or ()))
    found = (truth_matrix(files, source) for source in files.sources[::-1])
    truth = files.main.find(options.concepts or "") or next(filter(None, found), None)
    n_levels = np.nanmax(to_numbers(truth.load())) + 1 if truth else 0
    # The rarest levels may be missing from the truth.
    if (truth and truth.shape == field.shape) or (
        2 < n_levels >= field.shape[2] - 2 and not n_levels % 1
    ):
        return True
    if 0 <= values.min() <= values.max() <= 1 or (truth and score_word(field.name)[1]):
        return False
    raise OptionError(
        f"The {field} has shape {field.shape}, and its last axis could hold levels or samples.",
        "Say which with --concept-kinds categorical or binary. Embeddings go with --extra.",
        concept_kinds="categorical" if field.shape[2] <= 10 else "binary",
    )


def truth_columns(field: Field, files: OpenFiles, names: list[str] | None) -> list[Column]:
    """The columns of an array of truth. One-hot levels lie side by side."""
    files.used.add(field)
    matrix = _with_rows_first(field, files)
    if matrix.shape[2:] == (2,):
        absent, present = np.moveaxis(to_numbers(matrix.load()), 2, 0)
        matrix = _holding(field, np.where(absent + present == 1, present, np.nan))
    elif matrix.shape[2:]:
        matrix = _holding(field, matrix.load().reshape(matrix.shape[0], -1))
    return [
        Column(matrix, own, 0, None, j)
        for j, own in enumerate(names or default_names(matrix.width))
    ]
