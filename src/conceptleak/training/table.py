"""A user's own table of features or of image paths, as a data set with three splits."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.labels import encode_classes, is_measurement
from conceptleak.data.progress import say
from conceptleak.data.text import printable
from conceptleak.data.types import Array, Ints, Json
from conceptleak.datasets.dataset import SPLITS, Dataset, Split, first_rows
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import open_table
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, PATIENT_WORDS, loose, match_pattern
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables import cells
from conceptleak.io.tables.concept_columns import complete_rows, read_concept_columns
from conceptleak.io.tables.ids import check_ids, read_names
from conceptleak.io.tables.labels import LabelFields, read_labels
from conceptleak.training import records
from conceptleak.training.records import column
from conceptleak.training.settings import TableLayout

_TRAIN, _VALIDATION, _TEST = range(3)
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), _TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), _VALIDATION),
    **dict.fromkeys(("test", "testing"), _TEST),
}
_HELD_OUT_SHARE = 0.2
# A name with more values than this is a patient's rather than a site's.
_MOST_SITES = 20
# The readers' remedies, in the TOML file's words.
_REMEDIES = {
    "sheet": 'In the TOML file, write sheet = "...".',
    "encoding": 'In the TOML file, write encoding = "...".',
    "unknown": 'Fill them in, or drop such rows: unknown = "drop"',
    "group": "Give a column as id that differs in every row. If this one names a patient with "
    "several rows, give it as group.",
}
_OTHERWISE = "Correct the table, or delete those rows."


def load_table(layout: TableLayout, folder: Path, max_rows: int | None = None) -> Dataset:
    """Read the table that `layout` describes. Its relative paths start from `folder`."""
    try:
        return _load(layout, folder, max_rows)
    except OptionError as error:
        raise InputError(f"{error.problem}\n{_REMEDIES.get(error.option, _OTHERWISE)}") from error


def _load(layout: TableLayout, folder: Path, max_rows: int | None) -> Dataset:
    path = within(folder, layout.table)
    roles = {role: getattr(layout, role) for role in ("label", "image", "id", "group", "split")}
    as_text = {loose(name) for name in roles.values() if name}
    log = ReadLog()
    with open_table(
        [path], log, lambda name: loose(name) in as_text, layout.sheet, layout.encoding
    ) as table:
        named = {role: column(table, name, f"the {role}") for role, name in roles.items() if name}
        concept_fields = _matching(table, layout.concepts, "the concepts")
        if named["label"] in concept_fields:
            raise InputError(f"The {named['label']} is both the label and a concept. Choose one.")
        if "split" not in named:
            named |= _unnamed_split(table, layout, [*named.values(), *concept_fields], log)
        kept = complete_rows(named["label"], concept_fields, log, drop=layout.unknown == "drop")
        names, concepts = read_concept_columns(concept_fields, kept, log)
        classes, labels = _read_classes(named["label"], kept, concepts, log)
        groups = read_names(named["group"], kept, "group") if "group" in named else None
        parts = _split(named.get("split"), kept, labels, groups)
        parts = [rows[first_rows(labels[rows], max_rows)] for rows in parts]
        if unseen := np.setdiff1d(labels[np.concatenate(parts)], labels[parts[_TRAIN]]).tolist():
            message = (
                f"No training row is of the class {quoted(classes[code] for code in unseen)}, "
                "so the label head never predicts it."
            )
            log.warn("unseen_classes", message)
        ids = _read_ids(named.get("id") or named.get("image"), kept)
        details: Json = {"id": layout.id and named["id"].name}
        details["ids_are_positions"] = not {"id", "image"} & set(named)
        if "image" in named:
            if layout.features or layout.ignore:
                raise InputError("Give image, or features and ignore, but not both.")
            base = (
                path.parent if layout.image_folder is None else within(folder, layout.image_folder)
            )
            inputs = image_paths(named["image"], [base], kept)
            details |= {"image": named["image"].name, "image_folder": _seen_from(path.parent, base)}
            columns = []
        else:
            fields = _feature_fields(table, layout, [*named.values(), *concept_fields])
            features = records.learn_features(fields, kept[parts[_TRAIN]])
            inputs = records.encode_records(table, features)[kept]
            details["coding"] = features
            columns = [field.name for field in fields]
            if layout.features is None:
                _check_for_names(fields, log)
    for line in log.lines:
        say(printable(line))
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
        notices=tuple(log.notices),
    )


def within(folder: Path, path: str) -> Path:
    return folder / os.path.expanduser(path)  # noqa: PTH111  (Path's raises for an unknown user)


def _seen_from(folder: Path, target: Path) -> str:
    try:
        return Path(os.path.relpath(target, folder)).as_posix()
    except ValueError:  # on another drive
        return target.absolute().as_posix()


def _unnamed_split(
    table: Source, layout: TableLayout, taken: list[Field], log: ReadLog
) -> dict[str, Field]:
    """A column without a role that is called split, or that holds only the splits' names."""
    taken = taken + _matching(table, layout.ignore, "ignore")
    found = [
        field
        for field in table.fields.values()
        if field.is_column and field not in taken and field.name not in (layout.features or ())
        if loose(field.name) == "split" or _names_splits(field.load())
    ]
    if len(found) > 1:
        raise InputError(
            f"The columns {quoted(field.name for field in found)} could each be the split.\n"
            'In the TOML file, write split = "...", and list the others under ignore.'
        )
    log.lines += [f'The column "{field.name}" gives the splits.' for field in found]
    return {"split": found[0]} if found else {}


def _names_splits(values: Array) -> bool:
    texts = () if values.dtype.kind in "biuf" else cells.distinct_texts(values)[0]
    return {_TRAIN} < {_SPLIT_WORDS.get(text.lower()) for text in texts} - {None}


def _check_for_names(fields: list[Field], log: ReadLog) -> None:
    """A patient's number is no feature, and an audit must know which rows belong together."""
    people = {word + end for word in PATIENT_WORDS if word != "group" for end in ("", "_id", "id")}
    for field in fields:
        if loose(field.name) in {*people, *ID_NAMES} or loose(field.name).endswith("_id"):
            n_values = len(cells.distinct_texts(field.load())[0])
            remedy = "If it names a patient, give it as group. If it names a row, give it as id."
            if _MOST_SITES < n_values < field.shape[0]:
                raise InputError(
                    f'"{field.name}" seems to tie rows together, which must stay in one split.\n'
                    f"{remedy} Otherwise list it under ignore, or under features."
                )
            log.warn("name_as_feature", f'"{field.name}" will be read as a feature. {remedy}')


def image_paths(field: Field, folders: list[Path], rows: Ints) -> Array:
    """The file that each row names, in the first of `folders` that has it."""
    paths = []
    for row, text in zip(rows.tolist(), cells.texts_of(field.load())[rows], strict=True):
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
        clashes = [
            field.name for field in fields if field in taken and field.name in layout.features
        ]
        if clashes:
            raise InputError(
                f"{quoted(clashes)} cannot be a feature and also the label, a concept, the id, "
                "the group or the split. Take it out of features."
            )
    fields = [field for field in fields if field not in left_out]
    if not fields:
        raise InputError(f"No column of {table.name} is left as a feature. Add some, or an image.")
    return fields


def _read_ids(field: Field | None, rows: Ints) -> Array:
    if field is None:
        return rows
    check_ids(field, rows)
    return read_names(field, rows, "id")


def _read_classes(
    field: Field, rows: Ints, concepts: Array, log: ReadLog
) -> tuple[list[str], Ints]:
    labels = read_labels(LabelFields([field]), rows, log)
    remedy = (
        "The label is a class: cut a measurement into bins first. A regression model that you "
        "train yourself can still be audited."
    )
    classes, codes = encode_classes(labels, f"The values of the {field}", remedy)
    if len(classes) < 2:
        raise InputError(f"The {field} holds one value.\nThe label is a class: give at least two.")
    if labels.dtype.kind in "if" and is_measurement(labels.astype(float), concepts.astype(float)):
        message = (
            f"The {field} looks like a measurement, but each of its {len(classes):,} values will "
            "be a class. Cut it into a few bins first."
        )
        log.warn("numeric_labels", message)
    return [str(label) for label in classes], codes


def _split(field: Field | None, rows: Ints, labels: Ints, groups: Array | None) -> list[Ints]:
    """The stated splits. One that is not stated is cut from the training rows."""
    split = np.full(len(rows), _TRAIN)
    if field is not None:
        values = cells.texts_of(field.load())[rows]
        split = np.array([_SPLIT_WORDS.get(value.lower(), -1) for value in values])
        if split.min() < 0:
            at = int(split.argmin())
            raise InputError(
                f"{field.place(int(rows[at]))}: found {cells.shown(values[at])}. "
                "Write train, validation or test, or list the column under ignore."
            )
    units = np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]
    shared = np.intersect1d(units[split == _TRAIN], units[split != _TRAIN])
    if len(shared):
        raise InputError(
            f"{len(shared):,} groups have rows in the training split and in another, so an "
            "audit of that one could find a leak where there is none.\nPut each group in one "
            "split, or list the split's column under ignore, and train will cut its own."
        )
    train = np.flatnonzero(split == _TRAIN)
    position = _positions(units[train], labels[train])
    edge = 1.0
    for part in (_TEST, _VALIDATION):
        if part not in split:
            split[train[(edge - _HELD_OUT_SHARE <= position) & (position < edge)]] = part
            edge -= _HELD_OUT_SHARE
    parts: list[Ints] = [np.flatnonzero(split == part) for part in range(len(SPLITS))]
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
        members = np.flatnonzero(labels[first] == label)
        position[members] = (generator.permutation(len(members)) + 0.5) / len(members)
    rows: Array = position[unit_of_row]
    return rows
