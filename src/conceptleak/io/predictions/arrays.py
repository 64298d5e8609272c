"""Which arrays are the scores and the truth, what their columns are called, and their axes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.schema import LEVEL_SEPARATOR, check_unique, default_names, level_families
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import names_a_file, split_reference
from conceptleak.io.name_roles import (
    MASK_WORDS,
    Affixed,
    key_role,
    names_concepts,
    score_word,
    words_of,
)
from conceptleak.io.predictions.columns import Column, Task, choose, whole
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import clean, text_of, to_numbers
from conceptleak.io.tables.open_files import OpenFiles, is_key
from conceptleak.io.tables.truth_cells import is_yes_or_no

# What public label-free and post-hoc CBMs save beside their arrays.
_LISTS_OF_NAMES = ("concept_names.txt", "concepts.txt")


def score_matrix(files: OpenFiles, task: Task) -> Field | None:
    main = files.main
    arrays = [field for field in files.free(main) if field.is_matrix or main.noun != "column"]
    found = [field for field in arrays if key_role(field.name) == "score"]
    truths = [field for field in arrays if key_role(field.name) == "truth"]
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
        if is_yes_or_no(truths[0].load()[:1000]):
            raise InputError(
                f"The {truths[0]} holds only zeros and ones, so it is probably the truth.\n"
                "Give the file of predictions first, and this one with --truth."
            )
        return truths[0]
    alone = [field for field in files.free(main) if field.is_matrix or not is_key(field)]
    return (
        alone[0]
        if len(alone) == 1
        and (alone[0].is_matrix or len(main.fields) == 1)
        and not (truths and len(main.fields) > 1)
        else None
    )


def truth_matrix(files: OpenFiles, source: Source, is_single: bool = False) -> Field | None:
    """The array that is named as the truth, or the only one in a file of truth."""
    arrays = [
        own
        for own in files.free(source)
        if own.is_matrix or (is_single and source.noun != "column")
    ]
    found = [field for field in arrays if key_role(field.name) == "truth"]
    found = [field for field in found if names_concepts(field.name)] or found
    if not found and source is not files.main:
        found = [
            own for own in arrays if not {*words_of(own.name)} & {*MASK_WORDS} and not is_key(own)
        ]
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
    width = _with_rows_first(field, files).shape[1:][:1] or (1,)
    if takes_option and (stated := files.options.names) is not None:
        names = _stated_names(stated, files) if isinstance(stated, str) else list(stated)
    elif field.source.headings:
        names = list(map(text_of, field.source.headings.load()))
    else:
        is_bare = field.source is files.main and len(field.source.fields) == 1
        beside = (Path(files.opener.opened[0]).with_name(name) for name in _LISTS_OF_NAMES)
        for path in filter(
            Path.is_file, beside if is_bare and not files.options.is_for_model else ()
        ):
            with suppress(InputError):
                names = _stated_names(str(path), files)
                if (len(set(names)),) == width and not set(names[0]) <= set("01 ,.e+-"):
                    files.log.tell(f"The concepts' names are from {path}; --names gives others.")
                    return names
            files.opener.opened.remove(str(path))
        return None
    if (len(names),) != width:
        remedy = "It seems to be transposed" if len(names) == field.shape[0] else "Name each column"
        raise InputError(
            f"There are {len(names):,} names, but the {field} has shape {field.shape}.\n{remedy}."
        )
    check_unique(names)
    return names


def _stated_names(stated: str, files: OpenFiles) -> list[str]:
    name, part = split_reference(stated)
    is_key_or_array = any(source.find(stated) for source in files.sources) or part
    if is_key_or_array or name.lower().endswith((".npy", ".json", ".pkl", ".pt")):
        field = files.claim_one("names", stated, files.sources)
        return list(map(text_of, field.load().ravel())) if field else []
    is_file = names_a_file(stated) or ("," not in name and name.endswith((".txt", ".csv")))
    lines = files.opener.read_lines(name) if is_file else [stated]
    if len(lines) == 1:
        return list(map(clean, lines[0].split(",")))
    numbered = [line.split(maxsplit=1) for line in lines]
    if all(len(parts) == 2 and parts[0].isdigit() for parts in numbered):  # CUB's attributes.txt
        return [parts[1] for parts in numbered]
    return lines[lines[0].lower() in ("name", "names", "concept", "concepts") :]


def _with_rows_first(field: Field, files: OpenFiles) -> Field:
    """Without axes of length 1, and with a list of (rows, 2) arrays, one a concept, turned."""
    shape = field.shape
    if len(shape) == 3 and 1 in shape[1:] and shape[1:] != (1, 2):
        flat = (shape[0], shape[1] * shape[2])
        return replace(field, shape=flat, load=lambda: field.load().reshape(flat))
    lengths = {
        own.shape[0]
        for own in field.source.fields.values()
        if len(own.shape) in (1, 2) and own is not field.source.headings
    }
    is_list = shape[2:] == (2,) and shape[0] < shape[1] and shape[0] not in lengths
    if is_list and shape[1] != len(files.options.columns or ()):
        return replace(
            field, shape=(shape[1], shape[0], 2), load=lambda: field.load().swapaxes(0, 1)
        )
    return field


def score_columns(field: Field, files: OpenFiles, names: list[str] | None) -> list[Column]:
    """The columns of an array of scores, which has a row for each case in the end."""
    files.used.add(field)
    turned = _with_rows_first(field, files)
    if 0 in field.shape:
        raise InputError(f"The {field} has shape {field.shape}, and so holds no scores.")
    limits.check_count(
        turned.width, limits.MAX_CONCEPTS, "concepts (is it transposed?)", str(field)
    )
    names = names or default_names(turned.width)
    load: Callable[[], Array] = lambda: turned.load().reshape(turned.shape[0], -1)  # noqa: E731
    if len(turned.shape) > 3:
        raise InputError(f"The {field} has shape {field.shape}.\nSave (rows, concepts).")
    if len(turned.shape) == 3:
        values = to_numbers(turned.load())
        if values.shape[2] == 2:
            values = _from_two(values)
        elif _are_levels(values, field, files):
            names = [
                f"{name}{LEVEL_SEPARATOR}{k}" for name in names for k in range(values.shape[2])
            ]
        else:
            files.log.tell(
                f"Averaged the {values.shape[2]:,} samples of each score in the {field}."
            )
            values = values.mean(axis=2)
        load = lambda: values.reshape(len(values), -1)  # noqa: E731
    flat = replace(field, shape=(turned.shape[0], len(names)), load=load)
    rank, scale = score_word(field.name)
    return [
        Column(flat, Affixed(name, "*", "score", rank, scale), j) for j, name in enumerate(names)
    ]


def _from_two(values: Array) -> Array:
    """One score from a pair for absent and present: the second probability, or a difference."""
    absent, present = values[..., 0], values[..., 1]
    with np.errstate(invalid="ignore"):
        are_probabilities = (
            np.nanmin(values) >= 0 and not (np.abs(absent + present - 1) > 0.02).any()
        )
        return present if are_probabilities else present - absent


def _are_levels(values: Array, field: Field, files: OpenFiles) -> bool:
    """Whether the last axis holds the levels of categorical concepts, and not samples."""
    options = files.options
    if options.columns is not None:
        return bool(level_families(options.columns))
    if options.concept_kinds:
        return "categorical" in options.concept_kinds
    is_bounded = values.min() >= 0 and values.max() <= 1
    if is_bounded and np.allclose(values.sum(axis=2), 1, atol=0.02):
        return True
    stated = files.main.find(options.concepts or "")
    truth = stated or next(
        filter(None, (truth_matrix(files, own) for own in files.sources[::-1])), None
    )
    if truth and truth.shape[2:] == values.shape[2:]:
        return True
    n_levels = np.nanmax(to_numbers(truth.load())) + 1 if truth else 0
    # The rarest levels may be missing from the truth.
    if 2 < n_levels >= values.shape[2] - 2 and not n_levels % 1:
        return True
    if is_bounded or (score_word(field.name)[1] and (truth or values.shape[2] > 10)):
        return False
    raise OptionError(
        f"The {field} has shape {field.shape}, and its last axis could hold levels or samples.",
        "Say which with --concept-kinds categorical or binary. Embeddings go with --extra.",
        concept_kinds="categorical",
    )


def truth_columns(field: Field, files: OpenFiles, names: list[str] | None) -> list[Column]:
    """The columns of an array of truth. One-hot levels lie side by side."""
    files.used.add(field)
    turned = _with_rows_first(field, files)
    width = turned.width if turned.shape[2:] == (2,) else int(np.prod(turned.shape[1:]))

    def load() -> Array:
        if turned.shape[2:] != (2,):
            return turned.load().reshape(-1, width)
        absent, present = np.moveaxis(to_numbers(turned.load()), 2, 0)
        return np.where(np.isclose(absent + present, 1), present, np.nan)

    flat = replace(field, shape=(turned.shape[0], width), load=load)
    names = names if names and len(names) == width else default_names(width)
    return [Column(flat, Affixed(name, "*", "truth", 0), j) for j, name in enumerate(names)]
