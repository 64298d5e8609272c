"""Several files as one source: folds one below another, or separate arrays side by side."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import DESCRIBING_KEYS, NAMES_KEYS, key_role, loose, words_of
from conceptleak.io.tables.cells import text_of


def group_alike(parts: Sequence[Source]) -> list[list[Source]]:
    """The sources that have nearly the same fields, as folds do. Bare arrays all go together."""
    groups: list[list[Source]] = []
    for part in parts:
        names = set(map(loose, part.fields))
        for group in groups:
            first = set(map(loose, group[0].fields))
            if len(names) == len(first) == 1 or len(names & first) > 0.75 * len(names | first):
                group.append(part)
                break
        else:
            groups.append([part])
    return groups


def stack(parts: Sequence[Source], log: ReadLog) -> Source:
    if len(parts) == 1:
        return parts[0]
    names = [part.name for part in parts]
    whole = Source(f"{names[0]} and {len(names) - 1} more", parts[0].noun)
    if all(len(part.fields) == 1 for part in parts):
        return _from_bare_arrays([next(iter(part.fields.values())) for part in parts], whole)

    trained = [
        name for name in names if "train" in words_of(name.replace("\\", "/").rpartition("/")[2])
    ]
    if 0 < len(trained) < len(names):
        log.warn(
            "training_rows",
            f"{quoted(trained)} may hold the encoder's own training rows, on which scores can seem "
            "to leak when they do not. For an audit, give only held-out files.",
        )
    orders = _column_orders(parts)
    taken: set[Field] = set()
    for part in parts:
        for name, field in part.fields.items():
            if field in taken:
                continue
            fields = [other.find(name) for other in parts]
            taken.update(field for field in fields if field)
            if field is column_names(part):
                whole.add(name, field.shape, field.load)
            elif name in DESCRIBING_KEYS:
                if all(other and np.array_equal(other.load(), field.load()) for other in fields):
                    whole.add(name, field.shape, field.load)
            else:
                _add_stacked(whole, name, parts, fields, orders)
    return whole


def column_names(source: Source) -> Field | None:
    """The field that names the columns of the source's matrices, if there is one."""
    matrices = [field for field in source.fields.values() if field.is_matrix]
    lengths = {field.shape[0] for field in matrices} - {field.shape[1] for field in matrices}
    for key in NAMES_KEYS:
        field = source.find(key)
        # With one name for each row, "names" are the cases' names.
        is_usable = field and field.is_column and (matrices or field.shape == (1,))
        if field and is_usable and field.shape[0] not in lengths:
            return field
    return None


def _from_bare_arrays(fields: list[Field], whole: Source) -> Source:
    roles = [key_role(field.name) for field in fields]
    if None not in roles and len(set(roles)) == len(roles):
        for field in fields:
            whole.add(field.name, field.shape, field.load)
        return whole
    kinds = [(field.shape[1:], field.load().dtype.kind == "f") for field in fields]
    if len(set(kinds)) > 1 or len(set(roles) - {None}) > 1:
        shapes = ", ".join(f"{field.source.name} {field.shape}" for field in fields)
        raise InputError(
            f"Files are stacked as folds, but these hold different things: {shapes}.\n"
            "Give the scores as the file, and the others with --truth and --label."
        )
    parts = [field.source for field in fields]
    _add_stacked(whole, fields[0].name, parts, fields, [None] * len(parts))
    return whole


def _column_orders(parts: Sequence[Source]) -> list[list[int] | None]:
    """For each file that names its columns in another order than the first, how to reorder them."""
    named = {
        part: [loose(text_of(name)) for name in field.load()]
        for part in parts
        if (field := column_names(part))
    }
    first = next(iter(named.values()), [])
    for part, names in named.items():
        if sorted(names) != sorted(first):
            raise InputError(
                f"{part.name} and {next(iter(named)).name} name different concepts: "
                f"{quoted(sorted(set(names) ^ set(first)))}.\nStack only files from one model."
            )
    return [
        None if named.get(part, first) == first else [named[part].index(name) for name in first]
        for part in parts
    ]


def _add_stacked(
    whole: Source,
    name: str,
    parts: Sequence[Source],
    fields: Sequence[Field | None],
    orders: Sequence[list[int] | None],
) -> None:
    present = [field for field in fields if field]
    if not present[0].shape:
        whole.add(name, (), partial(_common_value, present))
        return
    lengths = [
        _length(part) if not field or not field.shape else field.shape[0]
        for part, field in zip(parts, fields, strict=True)
    ]
    shape = (sum(lengths), *present[0].shape[1:])
    starts = [0, *accumulate(lengths)]

    def locate(row: int) -> str:
        part = bisect_right(starts, row) - 1
        return parts[part].place(row - starts[part])

    def load() -> Array:
        limits.check_shape(shape, whole.name, item_bytes=4)
        whole.locate = locate
        blocks = []
        for part, field, order in zip(parts, fields, orders, strict=True):
            if field is None:
                raise InputError(
                    f'{part.name} lacks the {part.noun} "{name}" that {present[0].source.name} '
                    "has, so they cannot be stacked as folds.\n"
                    "If one of them holds the truth, give it with --truth."
                )
            if not field.shape or field.shape[1:] != shape[1:]:
                raise InputError(
                    f"The {field} has shape {field.shape}, but the {present[0]} has shape "
                    f"{present[0].shape}.\nStack only files from one model."
                )
            values = field.load()
            is_named = order and field.shape[1:2] == (len(order),) and key_role(name) != "label"
            blocks.append(values[:, order] if is_named else values)
        # NumPy would write numbers as text beside text, and 1.0 is not spelt as 1 is.
        is_mixed = len({block.dtype.kind in "biuf" for block in blocks}) > 1
        return np.concatenate([block.astype(object) if is_mixed else block for block in blocks])

    whole.add(name, shape, load)


def _length(part: Source) -> int:
    return max(field.shape[0] for field in part.fields.values() if field.shape)


def _common_value(fields: list[Field]) -> Array:
    values = {text_of(field.load()[()]) for field in fields}
    if len(values) > 1:
        raise InputError(
            f'The files differ in "{fields[0].name}": {quoted(sorted(values))}. '
            "Stack only files from one model."
        )
    return fields[0].load()
