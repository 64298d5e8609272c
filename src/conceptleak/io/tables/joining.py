"""Finds the rows of the other files that belong to each row of scores."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.text import counted
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, ROW_NUMBER, loose
from conceptleak.io.options import RowFilter
from conceptleak.io.tables.cells import (
    count_distinct,
    distinct_texts,
    shown,
    spelling_key,
    to_numbers,
)
from conceptleak.io.tables.groups import looks_like_groups
from conceptleak.io.tables.ids import IdFields, check_ids, match_ids, per_row
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.padding import drop_repeated_ids
from conceptleak.io.tables.rows import KeptRows, narrow


def choose_rows(
    files: OpenFiles,
    scores: list[Field],
    id_fields: IdFields,
    where: list[tuple[RowFilter, Field]],
    needed: Iterable[Field],
    n_classes: Callable[[], int],
) -> KeptRows:
    """Join the other files to the scores, and apply `--where`.

    A row that a joined file lacks is left out if that file holds a `needed` field. Otherwise it
    stays, and its truth is unknown.
    """
    rows = KeptRows(scores[0])
    joins = {
        other: fields
        for other in files.others
        if (fields := _join_fields(files, id_fields, other, len(rows), n_classes))
    }
    for condition, field in where:
        if field.source not in joins:
            narrow(rows, condition, field, files.log)
    ids = id_fields.id
    if ids and not id_fields.is_also_group(ids) and not files.options.is_for_model:
        drop_repeated_ids(rows, scores, ids, files.log)
    complete = {field.source for field in (*needed, *(field for _, field in where))}
    for source, (ours, theirs) in joins.items():
        conditions = [pair for pair in where if pair[1].source is source]
        if not id_fields.is_also_group(ours):
            check_ids(ours, rows.of(ours))
        if ours.source.fields.get(ours.name) is ours:
            id_fields.id = id_fields.id or ours
        _join(rows, ours, theirs, conditions, files, must_match=source in complete)
    for source in files.others:
        if source not in joins and any(map(rows.reaches, source.fields.values())):
            _check_same_order(source, files)
    return rows


def _join_fields(
    files: OpenFiles, id_fields: IdFields, source: Source, n_rows: int, n_classes: Callable[[], int]
) -> tuple[Field, Field] | None:
    """The ids of the scores and of another file. None where rows follow one another or classes."""
    ours = id_fields.id
    if ours is not None and ours.source is source:
        return None
    length = max(field.shape[0] for field in source.fields.values() if field.shape)
    if ours is not None and id_fields.id_stated:
        theirs = source.find(id_fields.their_id or ours.name)
        theirs = theirs or (source.find("id") if ours.source is not files.main else None)
        if theirs:
            return ours, theirs
        is_table = source.noun == "column" and len(source.fields) > 1
        if id_fields.their_id or (
            is_table and not source.find(ROW_NUMBER) and not length == n_classes() < n_rows
        ):
            raise InputError(
                f'{source.name} has no {source.noun} "{id_fields.their_id or ours.name}". '
                f'If the id has another name there, write --id "{ours.name}=NAME".\n'
                f"{source.contents()}"
            )
        return _by_row_number(source, files, n_rows)
    shared = [
        (field, theirs)
        for field in ([ours] if ours else []) + list(files.free(files.main))
        if field.is_column
        and not field.name.startswith(NAMELESS)
        and (theirs := source.find(field.name))
    ]
    if shared and shared[0][0] is ours and _identifies(ours):
        return shared[0]
    if numbered := _by_row_number(source, files, n_rows):
        return numbered
    for field, theirs in shared:
        if field is ours or (_identifies(field) and _identifies(theirs)):
            return field, theirs
    # A shorter file cannot follow row by row, so its "id" is the id, whatever ours is called.
    theirs = source.find("id") or source.find("ids")
    return (ours, theirs) if ours and theirs and n_classes() < length != n_rows else None


def _by_row_number(source: Source, files: OpenFiles, n_rows: int) -> tuple[Field, Field] | None:
    """A column called "row" names the rows of the scores by their place, from 1."""
    theirs, main = source.find(ROW_NUMBER), files.main
    if theirs is None or not theirs.is_column:
        return None
    if not files.options.has_numbered_rows:
        raise InputError(f"{source.name} numbers the rows of another file than {main.name}.")
    ours, numbers = files.row_numbers(n_rows), to_numbers(theirs.load())
    last = ours.load().max()
    if (odd := (numbers < 1) | (numbers > last) | (numbers % 1 > 0)).any():
        row = int(odd.argmax())
        raise InputError(
            f"{theirs.place(row)}: found {shown(numbers[row])}, but the rows of {main.name} count "
            f"from 1 to {last:,}.\nGive the files that these rows were numbered from."
        )
    return ours, theirs


def _identifies(field: Field) -> bool:
    values = field.load()
    if values.dtype.kind == "f" and (values % 1 != 0).any():
        return False
    return field.is_column and count_distinct(values) == len(values) > 2


def _join(
    rows: KeptRows,
    ours: Field,
    theirs: Field,
    where: list[tuple[RowFilter, Field]],
    files: OpenFiles,
    *,
    must_match: bool,
) -> None:
    files.used.update((ours, theirs))
    our_texts, our_codes = distinct_texts(per_row(ours))
    their_texts, their_codes = distinct_texts(per_row(theirs))
    candidates = KeptRows(theirs)
    for condition, field in where:
        narrow(candidates, condition, field, files.log)
    if "" in their_texts and len(their_texts) > 1:  # such a row belongs to no score
        candidates.keep(candidates.take(theirs, their_codes) != their_texts.index(""))
    check_ids(theirs, candidates.kept)

    positions = candidates.positions
    their_code = match_ids(our_texts, their_texts)[our_codes]
    row_of = np.full(len(their_texts) + 1, -1)  # the last place answers for -1
    row_of[their_codes[positions]] = positions
    found = row_of[their_code]
    unmatched = rows.take(ours, their_code < 0)
    matched = rows.take(ours, found)
    name = theirs.source.name
    if (matched < 0).all():
        raise InputError(
            f"No id in {ours} is among the rows of {theirs}: one has {quoted(our_texts[:2])}, and "
            f"the other {quoted(their_texts[:2])}.\n"
            "Spell them alike, or name another column with --id."
        )
    spare = len(positions) - len(np.unique(matched[matched >= 0]))
    n_unmatched = int(unmatched.sum())
    outcome = (
        f"unmatched and left out: {n_unmatched:,} of the scores and {spare:,} of {name}"
        if must_match or not n_unmatched
        else f"the other {n_unmatched:,} stay, with no truth from it; {spare:,} of its own left out"
    )
    n_matched = counted(int((matched >= 0).sum()), "row")
    files.log.tell(f'Joined {name} on "{theirs.name}": {n_matched} matched; {outcome}.')
    # A few annotated rows among many are meant so. A few gaps, or strays on both sides, are not.
    if n_unmatched and (must_match or spare or 4 * n_unmatched < len(unmatched)):
        examples = (our_texts[code] for code in rows.take(ours, our_codes)[unmatched][:3])
        files.log.warn(
            "unmatched_rows",
            f"{n_unmatched:,} of {len(unmatched):,} rows of scores have no match in {name} and "
            f"{'were left out' if must_match else 'have no truth from it'}, such as "
            f"{quoted(examples)}.",
        )
    if must_match:
        rows.keep(matched >= 0)
    rows.joined[theirs.source, theirs.shape[0]] = found


def _check_same_order(source: Source, files: OpenFiles) -> None:
    """A file without shared ids follows the scores row by row. Refuse where it plainly does not."""
    for theirs in source.fields.values():
        ours = files.main.find(theirs.name)
        if ours is None or not ours.is_column or ours.shape != theirs.shape:
            continue
        is_index = ours.name.startswith(NAMELESS) or loose(ours.name) in ID_NAMES
        if (is_index or looks_like_groups(ours)) and not files.ignores(ours.name):
            differs = _as_texts(ours) != _as_texts(theirs)
            if differs.any():
                raise InputError(
                    f"{theirs.place(int(differs.argmax()))} differs from the same row of "
                    f"{files.main.name}, so the files seem to be in different orders.\nName the "
                    f'column that joins them with --id, or give --ignore "{ours.name}".'
                )
    has_ids = any(loose(name) in ID_NAMES for name in source.fields)
    message = f"The rows of {source.name} were taken to be in the order of the scores."
    if has_ids or (source.noun == files.main.noun == "column" and len(source.fields) > 1):
        files.log.warn("joined_by_position", f"{message} To join by a column, use --id.")
    else:
        files.log.tell(message)


def label_in_both(files: OpenFiles, label: Field) -> Field | None:
    """The scores' own copy of a label that another file holds."""
    ours = files.main.find(label.name)
    return ours if ours is not label and ours and ours.is_column and label.is_column else None


def compare_labels(files: OpenFiles, label: Field, ours: Field, rows: KeptRows) -> bool:
    """Where both files hold the labels, they check the join. Returns whether they agree."""
    if not (rows.fits(ours) and rows.fits(label)):
        return False
    differs = rows.take(ours, _as_texts(ours)) != rows.take(label, _as_texts(label))
    differs = differs[~rows.unmatched(label)]
    if differs.any():
        files.log.warn(
            "labels_disagree",
            f'"{label.name}" was read from {label.source.name}, but {files.main.name} differs '
            f"in {differs.sum():,} of {len(differs):,} rows. Unless it holds predictions or "
            "other spellings, the rows are not matched as they should be: check --id.",
        )
    return not differs.any()


def _as_texts(field: Field) -> Array:
    texts, codes = distinct_texts(field.load())
    keys = [spelling_key(text).removesuffix(".0") for text in texts]
    return np.array(keys, dtype=object)[codes]
