"""A user's own table of features or of image paths, as a data set with three splits."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path

import numpy as np

from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Array, Bools, Ints, Json
from conceptleak.datasets.dataset import SPLITS, Dataset, Split, first_rows
from conceptleak.io import cells
from conceptleak.io.source import Field, Source
from conceptleak.io.words import NAMELESS, loose, match_pattern
from conceptleak.workflows import train_records as records
from conceptleak.workflows.train_records import column, texts
from conceptleak.workflows.train_settings import TableLayout

_TRAIN, _VALIDATION, _TEST = range(3)
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), _TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), _VALIDATION),
    **dict.fromkeys(("test", "testing"), _TEST),
}
_HELD_OUT_SHARE = 0.2
# Absent, then present.
_BINARY_WORDS = (
    ("0", "1"),
    ("0.0", "1.0"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("absent", "present"),
)
# "none" is a usual level of a concept, as in none, mild and severe.
_UNKNOWN_WORDS = cells.MISSING_WORDS - {"none"} | {"?"}
_MOST_CONCEPT_LEVELS = 30


def load_table(layout: TableLayout, folder: Path, max_rows: int | None = None) -> Dataset:
    """Read the table that `layout` describes. Its relative paths start from `folder`."""
    assert layout.table is not None and layout.label is not None
    path = folder / layout.table
    roles = {role: getattr(layout, role) for role in ("label", "image", "id", "group", "split")}
    as_text = {loose(name) for name in roles.values() if name}
    with records.open_table([path], lambda name: loose(name) in as_text) as table:
        named = {role: column(table, name, f"the {role}") for role, name in roles.items() if name}
        concept_fields = _matching(table, layout.concepts, "the concepts")
        if named["label"] in concept_fields:
            raise InputError(f"The {named['label']} is both the label and a concept. Choose one.")
        notices: list[Notice] = []
        kept = _complete_rows(named["label"], concept_fields, layout.unknown == "drop", notices)
        names, concepts = _read_concepts(concept_fields, kept)
        classes, labels = _read_labels(named["label"], kept)
        groups = read_names(named["group"], kept) if "group" in named else None
        parts = _split(named.get("split"), kept, labels, groups, notices)
        parts = [rows[first_rows(labels[rows], max_rows)] for rows in parts]
        ids = _read_ids(named.get("id"), named.get("image"), kept)
        details: Json = {"id": layout.id and named["id"].name}
        if "image" in named:
            if layout.features or layout.ignore:
                raise InputError("Give image, or features and ignore, but not both.")
            base = path.parent if layout.image_folder is None else folder / layout.image_folder
            inputs = image_paths(named["image"], [base], kept)
            nearby = Path(os.path.relpath(base, path.parent)).as_posix()
            details |= {"image": named["image"].name, "image_folder": nearby}
            columns = []
        else:
            fields = _feature_fields(table, layout, [*named.values(), *concept_fields])
            features = records.learn_features(fields, kept[parts[_TRAIN]])
            inputs = records.encode_records(table, features)[kept]
            details["coding"] = [asdict(feature) for feature in features]
            columns = [field.name for field in fields]
    train, validation, test = map(Split(inputs, concepts, labels, ids, groups).take, parts)
    return Dataset(
        name=path.name,
        kind="image_paths" if "image" in named else "table",
        names=tuple(names),
        classes=tuple(classes),
        train=train,
        validation=validation,
        test=test,
        features=tuple(columns),
        details=details,
        notices=tuple(notices),
    )


def image_paths(field: Field, folders: list[Path], rows: Ints) -> Array:
    """The file that each row names, in the first of `folders` that has it."""
    paths = []
    for row, text in zip(rows.tolist(), texts(field)[rows], strict=True):
        found = next((own / text for own in folders if os.path.isfile(own / text)), None)  # noqa: PTH113
        if found is None:
            raise InputError(
                f"{field.place(row)}: there is no image file {folders[0] / text}.\n"
                "A relative path starts from the table's folder, or from image_folder in the "
                "TOML file."
            )
        paths.append(str(found))
    return np.array(paths)


def _matching(table: Source, patterns: list[str] | None, role: str) -> list[Field]:
    found = []
    for pattern in patterns or []:
        is_pattern = "*" in pattern and pattern not in table.fields
        names = [name for name in table.fields if is_pattern and match_pattern(pattern, name)]
        found += [column(table, name, role) for name in names or [pattern]]
    return list(dict.fromkeys(found))


def _feature_fields(table: Source, layout: TableLayout, taken: list[Field]) -> list[Field]:
    left_out = taken + _matching(table, layout.ignore, "ignore")
    if layout.features is None:
        names = [name for name in table.fields if not name.startswith(NAMELESS)]
        fields = [column(table, name, "a feature") for name in names]
    else:
        fields = _matching(table, layout.features, "a feature")
        clashes = [own.name for own in fields if own in taken and own.name in layout.features]
        if clashes:
            raise InputError(
                f"{quoted(clashes)} cannot be a feature and also the label, a concept, the id, "
                "the group or the split. Take it out of features."
            )
    fields = [field for field in fields if field not in left_out]
    if not fields:
        raise InputError(f"No column of {table.name} is left as a feature. Add some, or an image.")
    return fields


def _complete_rows(label: Field, concepts: list[Field], drop: bool, notices: list[Notice]) -> Ints:
    unknown: Bools = np.zeros(label.shape[0], dtype=bool)
    for field in (label, *concepts):
        # None and NA may well be classes.
        words = {"", "nan"} if field is label else _UNKNOWN_WORDS
        distinct, codes = cells.distinct_texts(field.load())
        own = np.array([text.lower() in words for text in distinct])[codes]
        if own.any() and not drop:
            raise InputError(
                f"{field.place(int(own.argmax()))}: the value is unknown ({own.sum():,} such "
                'cells in this column).\nFill them in, or drop such rows: unknown = "drop"'
            )
        unknown |= own
    if unknown.all():
        raise InputError(f"Every row of {label.source.name} lacks its label or a concept.")
    if unknown.any():
        message = f"Dropped {unknown.sum():,} rows whose label or a concept is unknown."
        notices.append(Notice("dropped_rows", message))
    return np.flatnonzero(~unknown)


def _read_concepts(fields: list[Field], rows: Ints) -> tuple[list[str], Array]:
    columns: dict[str, Array] = {}
    for field in fields:
        values = texts(field)[rows]
        levels = sorted(set(values))
        spelt = {level.lower() for level in levels}
        words = next((pair for pair in _BINARY_WORDS if spelt <= set(pair)), None)
        if words is not None:
            columns[field.name] = np.array([value.lower() == words[1] for value in values])
        elif 2 <= len(levels) <= _MOST_CONCEPT_LEVELS and LEVEL_SEPARATOR not in field.name:
            columns |= {f"{field.name}{LEVEL_SEPARATOR}{own}": values == own for own in levels}
        else:
            raise InputError(
                f"The {field} holds {quoted(levels)}, which is no concept.\nA concept is 0 or 1 "
                f"(or yes or no), or has from 2 to {_MOST_CONCEPT_LEVELS} levels. Cut a "
                "measurement into levels first."
            )
    return list(columns), np.column_stack(list(columns.values())).astype(np.uint8)


def _read_labels(field: Field, rows: Ints) -> tuple[list[str], Ints]:
    distinct, codes = np.unique(texts(field)[rows], return_inverse=True)
    # 1 and 1.0 are one class.
    classes, merged = np.unique(cells.typed(list(distinct), fractions=True), return_inverse=True)
    if not 2 <= len(classes) <= max(2, len(rows) // 2):
        raise InputError(
            f"The {field} holds {len(classes):,} different values in {len(rows):,} rows: "
            f"{quoted(classes)}.\nThe label is a class: give at least two, each with several rows."
        )
    return [str(own) for own in classes], merged[codes]


def read_names(field: Field, rows: Ints) -> Array:
    """Ids or groups: integers if all are, and otherwise text."""
    values = texts(field)[rows]
    if (values == "").any():
        row = int(rows[(values == "").argmax()])
        raise InputError(f"{field.place(row)}: the cell is empty. Fill it in.")
    distinct, codes = np.unique(values, return_inverse=True)
    return cells.typed(list(distinct), fractions=False)[codes]


def _read_ids(stated: Field | None, image: Field | None, rows: Ints) -> Array:
    field = stated or image
    if field is None:
        return rows
    ids = read_names(field, rows)
    _, first = np.unique(ids, return_index=True)
    if len(first) < len(ids):
        again = int(np.setdiff1d(np.arange(len(ids)), first)[0])
        remedy = "If it names a patient with several rows, give it as group, not id."
        raise InputError(
            f"{field.place(int(rows[again]))}: {cells.shown(ids[again])} is in an earlier row too."
            f"\n{remedy if stated else 'Keep one row per image, or give a column as id.'}"
        )
    return ids


def _split(
    field: Field | None, rows: Ints, labels: Ints, groups: Array | None, notices: list[Notice]
) -> list[Ints]:
    """The stated splits. One that is not stated is cut from the training rows."""
    split = np.full(len(rows), _TRAIN)
    if field is not None:
        values = texts(field)[rows]
        split = np.array([_SPLIT_WORDS.get(value.lower(), -1) for value in values])
        if split.min() < 0:
            at = int(split.argmin())
            raise InputError(
                f"{field.place(int(rows[at]))}: found {cells.shown(values[at])}. "
                "Write train, validation or test."
            )
    units = np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]
    shared = np.intersect1d(units[split == _TRAIN], units[split == _TEST])
    if len(shared):
        message = (
            f"{len(shared):,} groups have rows in both the training and the test split, so the "
            "test rows are not new to the encoder, and an audit of them may overstate leakage."
        )
        notices.append(Notice("groups_cross_splits", message))
    train = np.flatnonzero(split == _TRAIN)
    position = _positions(units[train], labels[train])
    edge = 1.0
    for part in (_TEST, _VALIDATION):
        if part not in split:
            split[train[(edge - _HELD_OUT_SHARE <= position) & (position < edge)]] = part
            edge -= _HELD_OUT_SHARE
    parts = [np.flatnonzero(split == part) for part in range(len(SPLITS))]
    for name, part_rows in zip(SPLITS, parts, strict=True):
        if not len(part_rows):
            raise InputError(
                f"No row is left for the {name} split. Give more rows (or groups) of each class, "
                "or a split column that holds train, validation and test."
            )
    return parts


def _positions(units: Ints, labels: Ints) -> Array:
    """Where each row's unit stands, from 0 to below 1, among the shuffled units of its class."""
    _, first, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    # The seed is fixed, so that runs with different settings share their test rows.
    generator = np.random.default_rng(0)
    position = np.empty(len(first))
    for label in np.unique(labels[first]):
        own = np.flatnonzero(labels[first] == label)
        position[own] = (generator.permutation(len(own)) + 0.5) / len(own)
    rows: Array = position[unit_of_row]
    return rows
