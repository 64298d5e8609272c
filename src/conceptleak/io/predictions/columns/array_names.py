"""Names for the columns of an array: from an option, a key, or a list in the same folder."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from conceptleak.data.errors import InputError
from conceptleak.data.schema import check_unique
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import names_a_file, split_reference
from conceptleak.io.formats.stacking import column_names
from conceptleak.io.name_roles import words_of
from conceptleak.io.tables.cells import clean, number_of, text_of
from conceptleak.io.tables.open_files import OpenFiles

# What public label-free and post-hoc CBMs save beside their arrays.
_LISTS_OF_NAMES = ("concept_names.txt", "concepts.txt", "concept_names.csv")


def names_of_columns(field: Field, files: OpenFiles, *, is_score: bool) -> list[str] | None:
    """The names of a matrix's columns. The truth has its own only if another file gives them."""
    names_field = column_names(field.source)
    if names_field:
        files.used.add(names_field)
    stated = files.options.names
    if stated is not None and (
        is_score
        or (names_field is None and field.source is not files.main and files.main.noun == "column")
    ):
        names, origin = _stated_names(stated, files), "--names"
    elif names_field and (is_score or field.source is not files.main):
        names, origin = list(map(text_of, names_field.load())), f"The {names_field}"
    else:
        return _from_the_folder(field, files) if is_score else None
    if len(names) != field.width:
        remedy = "Give one name per column, with --names."
        if len(names) == field.shape[0]:
            remedy = "The array seems to be transposed: save one row per case."
        raise InputError(
            f"{origin} gives {len(names):,} names, but {field} has shape {field.shape}.\n{remedy}"
        )
    check_unique(names)
    return names


def _from_the_folder(field: Field, files: OpenFiles) -> list[str] | None:
    """A list of the right length beside a bare array, if any table of truth uses its names."""
    tables = [
        source for source in files.truths if source.noun == "column" and len(source.fields) > 1
    ]
    if len(field.source.fields) > 1 or files.options.is_for_model or not field.is_matrix:
        return None
    for path in (Path(files.opener.opened[0]).with_name(name) for name in _LISTS_OF_NAMES):
        if path.is_file() and str(path) not in files.opener.opened:
            with suppress(InputError):
                names = _stated_names(str(path), files)
                are_words = all(number_of(name.split()[0]) is None for name in names[:1] if name)
                agrees = not tables or any(table.find(name) for table in tables for name in names)
                if len(set(names)) == len(names) == field.width and are_words and agrees:
                    files.log.tell(f"The concepts' names are from {path}; --names gives others.")
                    return names
            files.opener.opened.remove(str(path))
    return None


def _stated_names(stated: str | Sequence[str], files: OpenFiles) -> list[str]:
    if not isinstance(stated, str):
        return list(map(text_of, stated))
    is_key = any(source.find(stated) for source in files.truth_first)
    if not is_key and not names_a_file(stated):
        if "," not in stated and words_of(stated)[-1:] in (["txt"], ["csv"], ["json"], ["npy"]):
            raise InputError(f"There is no file {stated}. Check its name and folder.")
        return list(map(clean, stated.split(",")))
    name, part = split_reference(stated)
    if is_key or part or name.lower().endswith((".npy", ".json", ".pkl", ".pt")):
        named = files.named(stated, files.truth_first, "--names", is_per_row=False)
        if isinstance(named, Source):
            raise InputError(f'Write --names "{stated}:KEY". {named.contents()}')
        files.used.add(named)
        return list(map(text_of, named.load().ravel()))
    lines = files.opener.read_lines(name)
    if len(lines) == 1:
        return list(map(clean, lines[0].split(",")))
    numbered = [line.split(maxsplit=1) for line in lines]
    if all(len(parts) == 2 and parts[0].isdigit() for parts in numbered):  # CUB's attributes.txt
        return [parts[1] for parts in numbered]
    return (
        lines[1:]
        if lines and lines[0].lower() in ("name", "names", "concept", "concepts")
        else lines
    )
