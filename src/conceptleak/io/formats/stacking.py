"""Several files as one source, one below another, as folds are."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.name_roles import DESCRIBING_KEYS

_MUST_AGREE = ("scale", "prediction_classes", "target_names")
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
    for part in [first] if are_bare else parts:
        for name, field in part.fields.items():
            if part is not first and whole.find(name):
                continue
            fields = [other.find(min(other.fields) if are_bare else name) for other in parts]
            if _may_have_rows(field) and field.shape[0] == lengths[parts.index(part)]:
                shape = (starts[-1], *field.shape[1:])
                whole.add(name, shape, partial(_stacked, field, fields, parts))
            elif all(own and np.array_equal(own.load(), field.load()) for own in fields):
                whole.add(name, field.shape, field.load)
            elif name in _MUST_AGREE or field.is_matrix or field is part.headings:
                raise InputError(f'The files differ in "{name}", or in its order.\n{_OTHER_FILES}')
    if are_bare and len({next(iter(p.fields.values())).load().dtype.kind for p in parts}) > 1:
        raise InputError(f"{whole.name} hold different kinds of values.\n{_OTHER_FILES}")
    return whole


def _may_have_rows(field: Field) -> bool:
    is_note = field is field.source.headings or field.name in DESCRIBING_KEYS
    return bool(field.shape) and not is_note


def _length(part: Source) -> int:
    """Names and classes aside, whatever has a value for each row is the longest."""
    return max((own.shape[0] for own in part.fields.values() if _may_have_rows(own)), default=0)


def _stacked(model: Field, fields: Sequence[Field | None], parts: Sequence[Source]) -> Array:
    limits.check_shape((sum(map(_length, parts)), *model.shape[1:]), str(model), item_bytes=4)
    blocks = []
    for part, field in zip(parts, fields, strict=True):
        if field is None or field.shape != (_length(part), *model.shape[1:]):
            fault = f"has the shape {field.shape} in" if field else "lacks"
            raise InputError(
                f'{part.name} {fault} the {part.noun} "{model.name}", which has the shape '
                f"{model.shape} in {model.source.name}.\n{_OTHER_FILES}"
            )
        blocks.append(field.load())
    # NumPy would write numbers as text beside text, and 1.0 is not spelt as 1 is.
    is_mixed = len({block.dtype.kind in "biuf" for block in blocks}) > 1
    return np.concatenate([block.astype(object) if is_mixed else block for block in blocks])
