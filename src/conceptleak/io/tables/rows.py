"""The rows that are read, and where each is in every file."""

from __future__ import annotations

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.text import counted
from conceptleak.data.truth_table import rows_of_classes
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.name_roles import NAMELESS, ROW_NUMBER, ROW_NUMBERS_KEY, TASK_WORDS, loose
from conceptleak.io.tables.cells import number_of, spelling_key, text_of
from conceptleak.io.tables.ids import holds_text, match_ids
from conceptleak.io.tables.joining import check_no_ids, find_keys, link, names_reader, unequal
from conceptleak.io.tables.open_files import OpenFiles, is_key


class Rows:
    """The kept rows of the scores. Another file is joined when it is first asked for.

    Attributes:
        numbers: each row's place in its table from 1, or the number that an archive keeps for it.
        conditions: each field of `--where`, and which of its rows meet the condition.
        keys: the other files' columns that were joined on.
    """

    def __init__(self, files: OpenFiles, n_rows: int, ids: Field | None) -> None:
        self.files, self.n_rows, self.ids = files, n_rows, ids
        self.keys: set[Field] = set()
        self.kept: Ints = np.arange(n_rows)
        stored = files.main.fields.get(ROW_NUMBERS_KEY)
        is_stored = stored and stored.shape == (n_rows,) and stored.load().dtype.kind in "iu"
        numbers = stored.load() if stored and is_stored else self.kept + 1
        self.numbers = Field(files.main, ROW_NUMBER, (n_rows,), lambda: numbers)
        files.used.update([stored] if stored else [])
        self._links: dict[tuple[Source, int], Ints | None] = {(files.main, n_rows): self.kept[None]}
        self.conditions: dict[Field, Bools] = {}
        for field, is_met in filter(None, (_condition(files, own) for own in files.options.where)):
            self.conditions[field] = is_met & self.conditions.get(field, True)
        for field in sorted(self.conditions, key=lambda field: field.source is not files.main):
            self.keep(self.covers(field) & self.conditions[field][self.of(field)])
            if not len(self):
                held = quoted(field.coded[0], most=12)
                raise InputError(f"--where leaves no rows. The {field} holds {held}.")
        if self.conditions:
            files.log.tell(f"Kept {len(self):,} of {n_rows:,} rows, by --where.")

    def __len__(self) -> int:
        return len(self.kept)

    def keep(self, mask: Bools) -> None:
        self.kept = self.kept[mask]

    def reaches(self, field: Field) -> bool:
        """Whether it is known which of a field's rows belongs to each row of scores."""
        key = field.source, field.shape[0]
        if key not in self._links:
            self._links[key] = None if field.source is self.files.main else self._join(*key)
        return self._links[key] is not None

    def readings(self, field: Field) -> Ints:
        """(readings, kept rows): positions in a field, with -1 where its file lacks the row."""
        links = self._links[field.source, field.shape[0]] if self.reaches(field) else None
        if links is None:
            if field.source is not self.files.main:
                self._check_no_ids(field.source, field.shape[0])
            raise unequal(field, self.files.main, self.n_rows)
        return links if len(self) == self.n_rows else links[:, self.kept]

    def of(self, field: Field) -> Ints:
        """For each kept row, one position in a field, or -1."""
        readings = self.readings(field)
        positions: Ints = readings[0] if len(readings) == 1 else readings.max(axis=0)
        return positions

    def covers(self, field: Field) -> Bools:
        return self.of(field) >= 0

    def take(self, field: Field, values: Array) -> Array:
        """The kept rows of a field's values. A row that its file lacks gets an arbitrary one."""
        is_whole = field.source is self.files.main and len(self) == self.n_rows == len(values)
        return values if is_whole else values[self.of(field)]

    def require(self, field: Field) -> None:
        """Leave out the rows that a field's file lacks."""
        if len(lacking := self.kept[~self.covers(field)]):
            names = self.ids or self.numbers
            self.files.log.warn(
                "unmatched_rows",
                f"{len(lacking):,} of {len(self):,} rows have no match in {field.source.name} and "
                f"were left out, such as {quoted(names.per_row()[lacking[:3]])}.",
            )
            self.keep(self.covers(field))

    def look_up(self, truth: Field, label: Field, labels: Array) -> None:
        """Join a field that has a row for each class, by a column that names them or in order."""
        files, length = self.files, truth.shape[0]
        fields = [own for own in truth.source.fields.values() if own.shape[:1] == (length,)]
        found = _rows_by_class([own for own in fields if own.is_column], label, labels)
        has_ids = any(is_key(own) and not own.name.startswith(NAMELESS) for own in fields)
        if found is None and not has_ids and (in_order := rows_of_classes(None, length, labels)):
            found, notices = in_order
            files.log.notices += notices
        if found is not None:
            links = self._links[truth.source, length] = np.full((1, self.n_rows), -1)
            links[0, self.kept] = found
            files.used.update(fields)
            files.log.tell(f"Looked up each row's class in {truth.source.name}.")

    def _join(self, source: Source, length: int) -> Ints | None:
        files = self.files
        theirs = self._fields(source, length)
        others = list(files.free(files.main))
        last = int(self.numbers.load().max())
        keys = find_keys(self.ids, self.numbers, others, theirs, files.options.id or "", last)
        # Truth that was given for other rows can serve these only by id.
        is_shared = source in files.truths and "truth" in files.options.optional
        if keys is None or (is_shared and keys[0] is self.numbers):
            is_stacked = {own for _, own in source.parts} == {self.n_rows}
            if is_shared or not (length == self.n_rows or is_stacked):
                return None
            self._check_no_ids(source, length)
            files.log.tell(f"Matched {source.name} to the scores row by row.")
            return np.arange(length).reshape(-1, self.n_rows)
        ours, key = keys
        rows = np.arange(length)
        for field, is_met in self.conditions.items():
            rows = rows[is_met[rows]] if field in theirs else rows
        links = link(ours, key, rows, may_repeat=source in files.truths)
        n_matched = int((links[:, self.kept].max(axis=0) >= 0).sum())
        if not n_matched:
            if is_shared:
                return None
            raise InputError(
                f"No id in the {ours} is in the {key}: one has {quoted(ours.coded[0][:2])}, and "
                f"the other {quoted(key.coded[0][:2])}.\nSpell them alike, or see --id."
            )
        if ours is not self.numbers:
            self.ids = self.ids or ours
        self.keys.add(key)
        files.used.update((ours, key, *filter(names_reader, theirs)))
        by = f", in {len(links):,} readings" if len(links) > 1 else ""
        if n_strays := np.count_nonzero(match_ids(key.coded[0], ours.coded[0]) < 0):
            by += f"; {n_strays:,} of its ids match none"
        count = f"{n_matched:,} of {counted(len(self), 'row')}"
        files.log.tell(f'Joined {source.name} on "{key.name}": {count}{by}.')
        return links

    def _fields(self, source: Source, length: int) -> list[Field]:
        fields = (field for field in source.fields.values() if field.shape[:1] == (length,))
        return [field for field in fields if not self.files.ignores(field.name)]

    def _check_no_ids(self, source: Source, length: int) -> None:
        ours = [self.ids, *(own for own in self.files.free(self.files.main) if own.is_column)]
        check_no_ids(list(filter(None, ours)), self._fields(source, length), self.ids)


def _rows_by_class(keys: list[Field], label: Field, labels: Array) -> Ints | None:
    """Each label's row, by the first of `keys` that names classes, each once."""
    classes, codes = np.unique(labels, return_inverse=True)
    for key in keys:
        texts, name = list(map(loose, key.coded[0])), loose(key.name)
        # Numbers name classes only under a heading that says so: any ids hold 0 and 1.
        is_named = name == loose(label.name) or name.partition("_")[0] in TASK_WORDS
        is_index = key.name.startswith(NAMELESS) and len(texts) == len(classes)
        places = match_ids([loose(text_of(own)) for own in classes], texts)
        if (
            len(texts) == key.shape[0]
            and places.max() >= 0
            and (is_named or is_index or holds_text(key))
        ):
            if places.min() < 0:
                raise InputError(
                    f"The {key} names classes, but not {quoted(classes[places < 0])}.\n"
                    "Give every class a row, spelt as in the labels."
                )
            return np.asarray(np.argsort(key.coded[1])[places][codes])
    return None


def _condition(files: OpenFiles, text: str) -> tuple[Field, Bools] | None:
    """The field that one `--where` names, and which of its rows meet the condition."""
    column, equals, values = text.partition("=")
    if not equals or not column.strip("! "):
        raise InputError(f'--where "{text}" is no condition. Write COLUMN=VALUE or COLUMN!=VALUE.')
    used = set(files.used)  # The field may have another role too, such as a true concept's.
    field = files.claim_one("where", column.removesuffix("!").strip(), files.sources)
    files.used = used
    if field is None:
        return None
    (texts, codes), whole = field.coded, text_of(values.removeprefix("="))
    wanted = [whole] if whole in texts else [text_of(value) for value in whole.split(",")]
    keys = set(map(spelling_key, wanted))
    numbers = {number_of(value) for value in wanted if value not in texts} - {None}
    matches = np.array([spelling_key(own) in keys or number_of(own) in numbers for own in texts])
    return field, (matches != column.endswith("!"))[codes]
