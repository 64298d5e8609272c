"""The task's labels: where they are, and what the classes are called."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.errors import EVERY_QUESTION, InputError, quoted
from conceptleak.data.labels import are_classes, encode_classes
from conceptleak.data.types import Array, Ints
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field
from conceptleak.io.formats.opener import names_a_file
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import TARGET_PREFIX, affixes, key_role, loose
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables import cells
from conceptleak.io.tables.ids import check_filled
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import Rows

_COLUMNS_TO_OFFER = 200
_BOOLEANS = {"0": "false", "false": "false", "1": "true", "true": "true"}


@dataclass
class LabelFields:
    """One field of labels; or zeros and ones, in a matrix or a column for each of `headings`.

    Attributes:
        rivals: other fields that are named as labels, and so must hold the same.
    """

    fields: list[Field]
    headings: list[str] | None = None
    rivals: list[Field] = field(default_factory=list)

    @property
    def is_table(self) -> bool:
        return len(self.fields) > 1 or self.fields[0].width > 1

    @cached_property
    def names(self) -> set[str]:
        """What the task is called, so that its own predictions are not taken for concepts."""
        name = "label" if self.is_table else self.fields[0].name
        return {loose(name), *(loose(one.stem) for one in affixes(name) if one.role == "truth")}

    @cached_property
    def classes(self) -> list[str]:
        """The classes, or the targets, in no order."""
        if self.is_table:
            return self.headings or list(map(str, range(self.fields[0].width)))
        return [] if self.fields[0].has_fractions else list(filter(None, self.fields[0].coded[0]))


def find_label(files: OpenFiles, target_names: list[str] | None) -> LabelFields | None:
    """`target_names` are those that an archive gives for the columns of its labels."""
    stated = files.options.label
    found = files.claim("label", stated, files.sources) if stated else files.prefixed(TARGET_PREFIX)
    is_whole_file = bool(stated and names_a_file(stated) and "*" not in stated)
    if len(found) > 1 and not (is_whole_file and any(map(_is_named_label, found))):
        return LabelFields(list(found), list(found.values()))
    if len(found) > 1 or not (stated or found):
        files.used -= found.keys()
        taken = (files.options.scores, files.options.concepts)
        fields = [own for own in found or files.free(*files.sources) if own.name not in taken]
        fields = list(filter(_is_named_label, fields))
        fields = [own for own in fields if own.is_column] or fields
        fields.sort(key=lambda own: (own.source is not files.main, loose(own.name) == "y"))
    else:
        twins = [own.find(stated or "") for own in files.truths if stated and not is_whole_file]
        fields = list(dict.fromkeys([*found, *filter(None, twins)]))
    if not fields:
        return None
    files.used.update(fields)
    has_names = fields[0].shape[1:] == (len(target_names or ()),)
    return LabelFields(fields[:1], target_names if has_names else None, fields[1:])


def _is_named_label(field: Field) -> bool:
    is_coordinate = (
        loose(field.name) == "y" and field.source.find("x") and field.source.noun == "column"
    )
    is_bare_matrix = field.is_matrix and len(field.source.fields) == 1
    return key_role(field.name) == "label" and not (is_coordinate or is_bare_matrix)


def check_rivals(label: LabelFields, rows: Rows) -> None:
    """Refuse another label that divides the rows otherwise. It may name the classes otherwise."""
    first = label.fields[0]
    for rival in [] if label.is_table else [first, *label.rivals]:
        if not (rival.is_column and rows.reaches(rival)):
            continue
        readings = rows.readings(rival)
        for positions in readings if rival is not first or len(readings) > 1 else ():
            both = (positions >= 0) & rows.covers(first)
            ours, theirs = _classes(first)[rows.of(first)[both]], _classes(rival)[positions[both]]
            is_filled = (ours >= 0) & (theirs >= 0)
            ours, theirs = ours[is_filled], theirs[is_filled]
            n_pairs = len(np.unique(ours * (theirs.max(initial=0) + 1) + theirs))
            if n_pairs == len(np.unique(ours)) == len(np.unique(theirs)):
                continue
            if rival is first:
                raise InputError(f"The annotators differ in the {first}. Give each case one label.")
            is_first = "true" in first.name.lower() or loose(rival.name) in ("y", "label")
            likely = first if is_first and rival.source is first.source else rival
            is_twin = likely.source is not first.source and first.source.find(likely.name)
            raise OptionError(
                f"The {first} and the {rival} could both be the label, and they differ.",
                "Choose the true outcome with --label. If they should agree, check --id.",
                label=f"{likely.source.name}:{likely.name}" if is_twin else likely.name,
            )


def _classes(field: Field) -> Ints:
    """Each row's class as a number, whatever its spelling. A blank is -1."""
    texts, codes = field.coded
    numbers = {"": -1}
    classes = [numbers.setdefault(cells.spelling_key(own), len(numbers)) for own in texts]
    return np.array(classes)[codes]


def no_label(files: OpenFiles, suspects: list[Field], concepts: Iterable[str]) -> OptionError:
    """`suspects` are offered first: columns that were paired, but unlike the other concepts."""
    stems = set(map(loose, concepts))
    fields = [
        own
        for own in list(files.free(*files.sources))[:_COLUMNS_TO_OFFER]
        if own.is_column
        and not re.search("fold|split|pred", own.name.lower())
        and not any(one.role == "score" or loose(one.stem) in stems for one in affixes(own.name))
        and 1 < len(own.coded[0]) <= max(2, own.shape[0] // 5)
    ]
    fields.sort(key=lambda own: not re.search("class|label|dx|diagnos|outcome", own.name.lower()))
    likely = [own.name for own in (*suspects, *fields)]
    is_headless = files.main.noun == "column" and len(files.main.fields) == 1
    return OptionError(
        f"Nothing in {' or '.join(own.name for own in files.sources)} is named as the task's label."
        + (f" It could be {quoted(likely)}." if likely else ""),
        "Name its column, key or file with --label." + " The table has no header." * is_headless,
        label=next(iter(likely), None),
    )


def check_are_classes(labels: Array, field: Field) -> None:
    remedy = "Name the column of classes with --label. For numbers, give --label-kind numeric."
    classes = encode_classes(labels, f"The labels in the {field}", remedy)[0]
    limits.check_count(len(classes), limits.MAX_CLASSES, "classes", f"The {field}")


def read_labels(label: LabelFields, rows: Ints, log: ReadLog, kind: str = "auto") -> Array:
    """A class or a number for each row, or (rows, targets) zeros and ones."""
    first = label.fields[0]
    if label.is_table:
        return _from_table(label, rows, kind == "multi_label")
    if cells.has_fractions(first.per_row()[rows[:1000]]):
        numbers = cells.to_numbers(first.per_row()[rows]).astype(np.float64)
        if np.isfinite(numbers).all() and not are_classes(np.unique(numbers), len(numbers)):
            return numbers
    check_filled(first, rows, "label")
    seen, codes = encode(first.coded[1][rows])
    texts = _merge_spellings([first.coded[0][code] for code in seen], np.bincount(codes), log)
    classes, position = np.unique(np.array(texts, dtype=object), return_inverse=True)
    marks = [own for own in classes if own.lower() in cells.MISSING_WORDS or own == "-1"]
    others = set(classes) - set(marks)
    if kind != "classes" and marks and len(others) > 1 and all(map(str.isdigit, others)):
        log.warn(
            "label_may_be_missing",
            f"The label {quoted(marks)} was read as a class of its own. If it means missing, "
            f'leave those rows out with --where "{first.name}!={marks[0]}". If it is a class, '
            "say --label-kind classes.",
            leaves_open=EVERY_QUESTION,
        )
    labels: Array = cells.typed(list(classes), fractions=True)[position][codes]
    return labels


def _from_table(label: LabelFields, rows: Ints, are_targets: bool) -> Array:
    """Classes where no row has two ones, and else several targets."""
    blocks = [
        cells.truth_values(own.load()).reshape(own.shape[0], -1)[rows] for own in label.fields
    ]
    table = np.hstack(blocks)
    is_faulty = ((table != 0) & (table != 1)).any(axis=1)
    are_targets = are_targets or table.sum(axis=1).max() > 1
    if (is_faulty := is_faulty | ~(are_targets | table.any(axis=1))).any():
        raise InputError(
            f"{label.fields[0].place(int(rows[is_faulty.argmax()]))}: the labels have shape "
            f"{table.shape}, and this row is not one-hot.\nGive --label one class a row. For "
            "several targets, write zeros and ones, and give --label-kind multi_label."
        )
    if are_targets:
        return table.astype(np.uint8)
    classes: Array = cells.typed(label.classes, fractions=True)[table.argmax(axis=1)]
    return classes


def _merge_spellings(texts: list[str], counts: Ints, log: ReadLog) -> list[str]:
    """Give "Benign", "benign" and "benign." their commonest spelling. "a" and "A" stay apart."""
    # Folds that different programs saved may spell one boolean as True and as 1.
    is_boolean = {text.lower() for text in texts} <= _BOOLEANS.keys()
    spellings: dict[str, list[str]] = defaultdict(list)
    for text in (texts[index] for index in np.argsort(-counts, kind="stable")):
        key = _BOOLEANS[text.lower()] if is_boolean else cells.spelling_key(text)
        spellings[text if len(key) < 3 and key != "no" else key].append(text)
    for alike in spellings.values():
        if len(alike) > 1:
            log.tell(f'Read the labels {quoted(alike)} as one class, "{alike[0]}".')
    commonest = {text: alike[0] for alike in spellings.values() for text in alike}
    return [commonest[text] for text in texts]
