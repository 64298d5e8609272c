"""The task's labels: where they are, and what the classes are called."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.labels import are_classes
from conceptleak.data.text import counted
from conceptleak.data.types import Array, Ints
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import names_a_file
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import LABEL_NAMES, TARGET_PREFIX, interpretations, key_role, loose
from conceptleak.io.options import OptionError
from conceptleak.io.tables.cells import (
    MISSING_WORDS,
    count_distinct,
    distinct_texts,
    number_of,
    spelling_key,
    to_numbers,
    typed,
)
from conceptleak.io.tables.ids import check_filled
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.truth_cells import PRESENT, truth_codes

_FEWEST_ROWS_TO_JUDGE = 20
_BOOLEANS = {"0": "false", "false": "false", "1": "true", "true": "true"}


@dataclass
class LabelFields:
    """One field of labels; or zeros and ones, in a matrix or a column for each of `headings`."""

    fields: list[Field]
    headings: list[str] | None = None
    is_multi_stated: bool = False

    @property
    def first(self) -> Field:
        return self.fields[0]

    @cached_property
    def names(self) -> set[str]:
        """What the task is called, so that its own predictions are not taken for concepts."""
        stems = (
            stem for stem, meaning, _ in interpretations(self.first.name) if meaning.role == "truth"
        )
        return set(map(loose, (self.first.name, *stems)))

    @cached_property
    def table(self) -> Array | None:
        """(rows, columns) booleans, if the labels are not one value per row."""
        if len(self.fields) > 1:
            values = np.column_stack([truth_codes(field.load()) for field in self.fields])
        elif self.first.shape[1:] and max(self.first.shape[1:]) > 1:
            values = truth_codes(self.first.load().reshape(self.first.shape[0], -1))
        else:
            return None
        is_faulty = (values > PRESENT).any(axis=1)
        # Where no row has two, a row with none lacks its class.
        if not self.is_multi_stated and values.sum(axis=1).max() <= 1:
            is_faulty = ~values.any(axis=1)
        if is_faulty.any():
            remedy = (
                "They seem to be transposed: save one row per case."
                if len(values) < values.shape[1]
                else "Give --label one class per row. If each column is a target of its own, "
                "fill it with zeros and ones, and give --label-kind multi_label."
            )
            raise InputError(
                f"{self.first.place(int(is_faulty.argmax()))}: the labels have shape "
                f"{values.shape}, and this row is not one-hot.\n{remedy}"
            )
        return values.view(np.bool_)

    @cached_property
    def is_multi(self) -> bool:
        """Whether each column is a target of its own, and not a class."""
        table = self.table
        return table is not None and (self.is_multi_stated or table.sum(axis=1).max() > 1)

    @cached_property
    def coded(self) -> tuple[list[str], Ints]:
        """The distinct classes as text, and each row's index among them. Empty text is missing."""
        if self.table is None:
            return distinct_texts(self.first.load().reshape(-1))
        numbers = list(map(str, range(self.table.shape[1])))
        return self.headings or numbers, self.table.argmax(axis=1)


def find_label(files: OpenFiles, target_names: list[str] | None, kind: str) -> LabelFields | None:
    """`target_names` are those that an archive gives for the columns of its labels."""
    reference, sources = files.options.label, files.truth_first
    if not reference and any(name.startswith(TARGET_PREFIX) for name in files.main.fields):
        reference = f"{TARGET_PREFIX}*"
    is_found = any(source.find(reference or "") for source in sources)
    if reference and {*"*,"} & {*reference} and not (is_found or names_a_file(reference)):
        found = files.claim(reference, sources, "--label")
        return LabelFields(list(found), list(found.values()), kind == "multi_label")
    named = files.named(reference, sources, "--label") if reference else None
    field = named if isinstance(named, Field) else _by_name(files, [named] if named else sources)
    if field is None and isinstance(named, Source):
        raise InputError(
            f'--label "{reference}" does not say which {named.noun}: write '
            f'"{reference}:NAME".\n{named.contents()}'
        )
    if field is None:
        return None
    if not field.shape:
        raise InputError(f"The {field} is a single value. Give --label one value per row.")
    if field.source in files.truths and field.is_column:
        # A table of class-level truth lists each class once, and that is not the rows' label.
        ours = files.main.find(field.name) if reference else None
        if count_distinct(field.load()) == field.shape[0]:
            ours = ours or (None if reference else _by_name(files, [files.main]))
            field = ours if ours and ours.shape[:1] > field.shape else field
    files.used.add(field)
    headings = target_names if field.shape[1:2] == (len(target_names or ()),) else None
    return LabelFields([field], headings, kind == "multi_label")


def _by_name(files: OpenFiles, sources: list[Source]) -> Field | None:
    for names in (LABEL_NAMES[:2], None):
        for source in sources:
            found = [
                field
                for field in files.free(source)
                if (loose(field.name) in names if names else _could_be_label(field))
                and field.name not in (files.options.concepts, files.options.scores)
            ]
            # "y" may be a coordinate and "classes" a list of names, so the others go first.
            found = [field for field in found if loose(field.name) not in ("y", "classes")] or found
            found = [field for field in found if field.is_column] or found
            if len(found) > 1 and files.options.columns is None:
                raise InputError(
                    f"{source.name}: any of {quoted(field.name for field in found)} could be the "
                    "task's label.\nChoose one with --label."
                )
            if len(found) == 1:
                return found[0]
    return None


def _could_be_label(field: Field) -> bool:
    return key_role(field.name) == "label" and (len(field.source.fields) > 1 or field.is_column)


def read_labels(label: LabelFields, rows: Ints | None, log: ReadLog) -> Array:
    if label.table is not None and label.is_multi:
        return (label.table if rows is None else label.table[rows]).view(np.uint8)
    if label.table is None and (numbers := _measured(label, rows)) is not None:
        return numbers
    texts, codes = label.coded
    codes = codes if rows is None else codes[rows]
    counts = np.bincount(codes, minlength=len(texts))
    check_filled(label.first, texts, codes, rows, "label")
    seen = np.flatnonzero(counts)
    texts, codes = [texts[code] for code in seen], (np.cumsum(counts > 0) - 1)[codes]
    merged, position = np.unique(
        np.array(_merge_spellings(texts, counts[seen], log), dtype=object), return_inverse=True
    )
    if marks := _marks_of_missing(list(merged)):
        log.warn(
            "label_may_be_missing",
            f"The label {quoted(marks)} was read as a class of its own. If it means missing, "
            f'leave those rows out with --where "{label.first.name}!={marks[0]}".',
        )
    classes = typed(list(merged), fractions=True)
    labels: Array = classes[position[codes]]
    return labels


def _marks_of_missing(classes: list[str]) -> list[str]:
    """Among numbered classes, a word such as NA, or the one negative number beside 0 and 1."""
    numbers = {text: number_of(text) for text in classes if text.lower() != "nan"}
    words = [text for text in classes if numbers.get(text) is None]
    if words:
        is_mark = len(words) < len(classes) - 1 and MISSING_WORDS & set(map(str.lower, words))
        return words if is_mark else []
    negative = [text for text, number in numbers.items() if number and number < 0]
    return negative if len(negative) == 1 and {0.0, 1.0} <= set(numbers.values()) else []


def _measured(label: LabelFields, rows: Ints | None) -> Array | None:
    """The labels as floats, if all are numbers and they are too finely spread to be classes."""
    numbers = to_numbers(label.first.load().reshape(-1)[slice(None) if rows is None else rows])
    if numbers.dtype.kind != "f" or not np.isfinite(numbers).all() or not (numbers % 1).any():
        return None
    return None if are_classes(np.unique(numbers), len(numbers)) else numbers.astype(np.float64)


def check_are_classes(classes: Array, n_rows: int, field: Field, log: ReadLog) -> None:
    if not are_classes(classes, n_rows):
        raise OptionError(
            f"The labels in {field} take {len(classes):,} different values in "
            f"{counted(n_rows, 'row')}, so they are probably an id or a regression target.",
            "Name the column of classes with --label. For numbers, give --label-kind numeric.",
            "label",
        )
    limits.check_count(len(classes), limits.MAX_CLASSES, "classes", f"The label in {field}")
    if n_rows >= _FEWEST_ROWS_TO_JUDGE and 2 * len(classes) > n_rows:
        log.warn(
            "many_classes",
            f"The labels in {field} take {len(classes):,} different values in {n_rows:,} rows. If "
            "they are an id or a regression target, name the column of classes with --label.",
        )


def _merge_spellings(texts: list[str], counts: Ints, log: ReadLog) -> list[str]:
    """Give "Benign", "benign" and "benign." their commonest spelling. "a" and "A" stay apart."""
    spellings: dict[str, list[int]] = defaultdict(list)
    # Folds that different programs saved may spell one boolean as True and as 1.
    is_boolean = {text.lower() for text in texts} <= _BOOLEANS.keys()
    for index, text in enumerate(texts):
        key = _BOOLEANS[text.lower()] if is_boolean else spelling_key(text)
        is_short = len(key) < 3 and key != "no"
        spellings[text if is_short else key].append(index)
    merged = list(texts)
    for indices in spellings.values():
        if len(indices) > 1:
            commonest = texts[max(indices, key=lambda index: counts[index])]
            for index in indices:
                merged[index] = commonest
            log.warn(
                "labels_merged",
                f"The labels {quoted(texts[index] for index in indices)} were read as one class, "
                f'"{commonest}". If they differ, give them names that are less alike.',
            )
    return merged
