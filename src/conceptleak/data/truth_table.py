"""Where the true concepts that a user passes belong: in which columns, and in which rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.alignment import counts_rows, index_of
from conceptleak.data.class_order import first_class_number
from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR, level_families
from conceptleak.data.types import Array, Floats, Ints

# A matrix may list classes that the labels lack, as when 50 of 200 species are audited. Far more
# rows than classes are rather a table of cases that was cut short.
_MOST_ROWS_PER_CLASS = 5

# A numeric table, and the rows and the columns of the scores that it is about.
Placed: TypeAlias = tuple[Array, Ints, Ints]


@dataclass(frozen=True, eq=False)
class Layout:
    """The scores' columns and rows, as a table of truth may name them.

    Attributes:
        aliases: the scores' column names, if they came in a frame. `names` may replace them.
        row_ids: among which the index of a shorter frame names the annotated rows.
        labels: by which a (classes, concepts) matrix is looked up.
    """

    names: Sequence[str]
    aliases: Sequence[str] | None
    row_ids: Any
    labels: Array | None

    def place(self, concepts: Any, role: str, notices: list[Notice]) -> Placed:
        table, columns = match_columns(concepts, self.names, self.aliases, role)
        expected = (len(self.row_ids), len(self.names))
        if len(columns) == len(self.names) or is_named(concepts, self.names, self.aliases):
            index = index_of(concepts)
            has_ids = index is not None and not counts_rows(index)
            if len(table) == expected[0]:
                if has_ids and self._is_reordered(index, role):
                    table = table[np.argsort(self._rows_named(index, role))]
                return table, np.arange(len(table)), columns
            if self.labels is not None and (
                by_class := rows_of_classes(concepts, len(table), self.labels)
            ):
                notices += by_class[1]
                return table[by_class[0]], np.arange(expected[0]), columns
            if has_ids:
                return table, self._rows_named(index, role), columns
        remedy = (
            "One of them is transposed: pass one row per case."
            if table.shape == expected[::-1]
            else "Pass the true value of each score for the same rows, with NaN for unknown; a "
            "frame whose columns and index name some of them; or one row per class."
        )
        raise InputError(
            f"{role} has shape {table.shape}, but the scores have shape {expected}.\n{remedy}"
        )

    def _is_reordered(self, index: Any, role: str) -> bool:
        """Whether a frame of full length names the rows. A shuffled frame's numbers may not."""
        if index.dtype.kind in "iu" and counts_rows(index.sort_values()) and role != "rechecked":
            return False
        return bool(index.is_unique and set(index) == set(self.row_ids))

    def _rows_named(self, index: Any, role: str) -> Ints:
        position = {row_id: row for row, row_id in enumerate(list(self.row_ids))}
        if strays := [row_id for row_id in index if row_id not in position]:
            fault = f"holds {quoted(strays, most=3)}, which the scores' rows lack"
        elif not index.is_unique or len(position) < len(self.row_ids):
            fault = "cannot be matched to the scores' rows, since ids repeat"
        else:
            return np.array([position[row_id] for row_id in index])
        raise InputError(
            f"The index of {role} {fault}.\nIndex it by the ids of the scores' rows, each once. "
            "For several annotators, pass a list with a table for each."
        )


def match_columns(
    concepts: Any, names: Sequence[str], aliases: Sequence[str] | None, role: str = "concepts"
) -> tuple[Array, Ints]:
    """A numeric table, and the score column that each of its columns is the truth of."""
    if is_named(concepts, names, aliases):
        given = arrays.column_names(concepts) or []
        options = [names] if aliases is None or len(aliases) != len(names) else [names, aliases]
        wanted = max(options, key=lambda option: len(_named_by(option).intersection(given)))
        return _by_name(concepts, given, wanted, role)
    table = arrays.as_matrix(concepts, role)
    families = level_families(names)
    joined = {column for columns in families.values() for column in columns}
    owners = sorted([*families.values(), *([j] for j in range(len(names)) if j not in joined)])
    if not table.shape[1] == len(owners) < len(names):
        return table, np.arange(table.shape[1])
    parts = [
        _one_hot(values, [names[j] for j in columns], role) if len(columns) > 1 else values[:, None]
        for values, columns in zip(table.T, owners, strict=True)
    ]
    return _in_order(parts, [column for columns in owners for column in columns])


def is_named(concepts: Any, names: Sequence[str], aliases: Sequence[str] | None) -> bool:
    """Only when the scores are a plain array can a frame's names not be matched to theirs."""
    given = arrays.column_names(concepts)
    return given is not None and (aliases is not None or not _named_by(names).isdisjoint(given))


def _named_by(names: Sequence[str]) -> set[str]:
    return {*names, *level_families(names)}


def _by_name(frame: Any, given: list[str], wanted: Sequence[str], role: str) -> tuple[Array, Ints]:
    held, parts = set(given), []
    columns = [column for column, name in enumerate(wanted) if name in held]
    if columns:
        chosen = [wanted[column] for column in columns]
        own = frame[chosen] if hasattr(frame, "iloc") else frame.select(chosen)
        parts.append(arrays.as_matrix(own, role))
    for stem, family in level_families(wanted).items():
        if stem in held and not held.intersection(wanted[column] for column in family):
            parts.append(_one_hot(arrays.to_numpy(frame[stem]), [wanted[j] for j in family], role))
            columns += family
    # As many columns as the scores have, but under other names, is a slip and not partial truth.
    if not columns or (len(columns) < len(wanted) and len(given) == len(wanted)):
        arrays.select_columns(np.empty((0, len(given))), given, wanted, role)
    return _in_order(parts, columns)


def _in_order(parts: list[Array], columns: list[int]) -> tuple[Array, Ints]:
    table = parts[0] if len(parts) == 1 else np.hstack(parts)
    return table if columns == sorted(columns) else table[:, np.argsort(columns)], np.sort(columns)


def _one_hot(values: Array, names: Sequence[str], role: str) -> Floats:
    """A column of levels, by name or else by position from 0 or 1, as one column for each."""
    stem = names[0].partition(LEVEL_SEPARATOR)[0]
    levels = [name.partition(LEVEL_SEPARATOR)[2] for name in names]
    known = ~arrays.find_missing(values)
    distinct, codes = arrays.encode(values[known])
    numbers = arrays.numbers_in(distinct)
    texts = list(map(str, distinct)) if numbers is None else [f"{value:g}" for value in numbers]
    positions = list(map(str, range(len(levels) + 1)))
    for spelling in (levels, positions[:-1], positions[1:]):
        if set(texts) <= set(spelling):
            chosen = np.array([spelling.index(text) for text in texts], dtype=np.intp)[codes]
            one_hot = np.full((len(values), len(levels)), np.nan, dtype=np.float32)
            one_hot[known] = chosen[:, None] == np.arange(len(levels))
            return one_hot
    raise InputError(
        f'{role}: "{stem}" takes the values {quoted(texts)}, but its scores are for the levels '
        f"{quoted(levels)}.\nUse those names, or their positions from 0, and NaN for unknown."
    )


def rows_of_classes(concepts: Any, n_given: int, labels: Array) -> tuple[Ints, list[Notice]] | None:
    """Each row's place in a (classes, concepts) matrix of `n_given` rows, if it is one."""
    classes, codes = arrays.encode(labels)
    if not len(classes) <= n_given <= _MOST_ROWS_PER_CLASS * len(classes):
        return None
    keys = _class_keys(concepts, classes)
    if keys is not None:
        return np.array([keys.index(str(label)) for label in classes])[codes], []
    if (index := index_of(concepts)) is not None and not counts_rows(index):
        return None
    if n_given == len(classes):
        if arrays.numbers_in(classes) is not None:
            return codes, []
        rows, order = codes, f"the classes in sorted order ({quoted(classes, most=3)})"
    elif (first := first_class_number(classes, n_given)) is not None:
        rows, order = classes.astype(np.intp)[codes] - first, f"the classes from {first} on"
    else:
        return None
    message = (
        f"concepts has {n_given:,} rows, which were taken for {order} and looked up by label. "
        "To be sure of the order, name the classes in its index or in a column."
    )
    return rows, [Notice("truth_by_class", message)]


def _class_keys(concepts: Any, classes: Array) -> list[str] | None:
    """The index, or the column of text, that names every class once."""
    index = index_of(concepts)
    candidates = [] if index is None or counts_rows(index) else [index.to_numpy()]
    columns = (arrays.to_numpy(concepts[name]) for name in arrays.column_names(concepts) or ())
    candidates += [column for column in columns if column.dtype.kind in "OU"]
    for candidate in candidates:
        keys = list(map(str, candidate))
        if len(set(keys)) == len(keys) and set(map(str, classes)) <= set(keys):
            return keys
    return None
