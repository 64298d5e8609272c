"""Several files as one source, one below another, as folds are."""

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
from conceptleak.io.name_roles import DESCRIBING_KEYS, key_role, loose
from conceptleak.io.tables.cells import text_of

_OTHER_FILES = "Stack only files from one model. Give any other with --truth or --label."


def stack(parts: Sequence[Source]) -> Source:
    """A field that does not stack is refused only when it is loaded."""
    first = parts[0]
    if len(parts) == 1:
        return first
    lengths = list(map(_length, parts))
    starts = [0, *accumulate(lengths)]

    def locate(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return parts[index].place(row - starts[index])

    whole = Source(f"{first.name} and {len(parts) - 1} more", first.noun, locate)
    whole.parts = [(part.name, length) for part, length in zip(parts, lengths, strict=True)]
    are_bare = all(len(part.fields) == 1 for part in parts)
    orders = [_column_order(part, first) for part in parts]
    for part in [first] if are_bare else parts:
        for name, field in part.fields.items():
            if part is not first and whole.find(name):
                continue
            fields = [other.find(min(other.fields) if are_bare else name) for other in parts]
            if field is part.headings:
                whole.add(name, field.shape, field.load)
            elif field.shape[:1] == (_length(part),) and name not in DESCRIBING_KEYS:
                shape = (starts[-1], *field.shape[1:])
                whole.add(name, shape, partial(_stacked, field, fields, parts, orders))
            elif all(own and np.array_equal(own.load(), field.load()) for own in fields):
                whole.add(name, field.shape, field.load)
            elif name in ("scale", "prediction_classes", "target_names") or field.is_matrix:
                raise InputError(f'The files differ in "{name}".\n{_OTHER_FILES}')
    if are_bare and len({next(iter(p.fields.values())).load().dtype.kind for p in parts}) > 1:
        raise InputError(f"{whole.name} hold different kinds of values.\n{_OTHER_FILES}")
    return whole


def _length(part: Source) -> int:
    """Names and classes aside, whatever has a value for each row is the longest."""
    return max(
        (
            field.shape[0]
            for name, field in part.fields.items()
            if field.shape and field is not part.headings and name not in DESCRIBING_KEYS
        ),
        default=0,
    )


def _column_order(part: Source, first: Source) -> list[int] | None:
    """Where the first file's concepts are, in a file that names them in another order."""
    if not (part.headings and first.headings):
        return None
    names, wanted = (
        [loose(text_of(name)) for name in f.load()] for f in (part.headings, first.headings)
    )
    if sorted(names) != sorted(wanted):
        raise InputError(
            f"{part.name} and {first.name} name different concepts: "
            f"{quoted(sorted(set(names) ^ set(wanted)))}.\n{_OTHER_FILES}"
        )
    return None if names == wanted else [names.index(name) for name in wanted]


def _stacked(
    model: Field,
    fields: Sequence[Field | None],
    parts: Sequence[Source],
    orders: Sequence[list[int] | None],
) -> Array:
    limits.check_shape((sum(map(_length, parts)), *model.shape[1:]), str(model), item_bytes=4)
    blocks = []
    for part, field, order in zip(parts, fields, orders, strict=True):
        if field is None or field.shape != (_length(part), *model.shape[1:]):
            fault = f"has the shape {field.shape} in" if field else "lacks"
            raise InputError(
                f'{part.name} {fault} the {part.noun} "{model.name}", which has the shape '
                f"{model.shape} in {model.source.name}.\n{_OTHER_FILES}"
            )
        is_named = (
            order and field.width == len(order) and key_role(field.name) not in ("label", "task")
        )
        blocks.append(field.load()[:, order] if is_named else field.load())
    # NumPy would write numbers as text beside text, and 1.0 is not spelt as 1 is.
    is_mixed = len({block.dtype.kind in "biuf" for block in blocks}) > 1
    return np.concatenate([block.astype(object) if is_mixed else block for block in blocks])
