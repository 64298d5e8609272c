"""Finds the rows of the other files that belong to each row of scores."""

from __future__ import annotations

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.text import counted
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.name_roles import ID_NAMES, NAMELESS, loose
from conceptleak.io.options import RowFilter
from conceptleak.io.tables.cells import count_distinct, distinct_texts, spelling_key
from conceptleak.io.tables.ids import IdFields, check_ids, looks_like_groups, match_ids, per_row
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows, narrow


def choose_rows(
    files: OpenFiles, scores: Field, id_fields: IdFields, where: list[tuple[RowFilter, Field]]
) -> KeptRows:
    """Join the other files to the scores, and apply `--where`."""
    rows = KeptRows(scores)
    joins = {
        other: pair for other in files.others if (pair := _join_fields(files, id_fields, other))
    }
    for condition, field in where:
        if field.source not in joins:
            narrow(rows, condition, field, files.log)
    for source, (ours, theirs) in joins.items():
        conditions = [pair for pair in where if pair[1].source is source]
        _join(rows, ours, theirs, conditions, id_fields, files)
    for source in files.others:
        if source not in joins:
            _check_same_order(source, files)
    return rows


def _join_fields(
    files: OpenFiles, id_fields: IdFields, source: Source
) -> tuple[Field, Field] | None:
    """The ids of the scores and of another file, or None where rows follow one another."""
    ours = id_fields.id
    if ours is not None and ours.source is source:
        return None
    if ours is not None and id_fields.id_stated:
        theirs = source.find(id_fields.their_id or ours.name)
        theirs = theirs or (source.find("id") if ours.source is not files.main else None)
        if theirs is None and (
            id_fields.their_id or (source.noun == "column" and len(source.fields) > 1)
        ):
            raise InputError(
                f'{source.name} has no {source.noun} "{id_fields.their_id or ours.name}". '
                f'If the id has another name there, write --id "{ours.name}=NAME".\n'
                f"{source.contents()}"
            )
        return (ours, theirs) if theirs else None
    shared = [
        (field, theirs)
        for field in ([ours] if ours else []) + list(files.free(files.main))
        if field.is_column
        and not field.name.startswith(NAMELESS)
        and (theirs := source.find(field.name))
    ]
    for field, theirs in shared:
        if field is ours or (_identifies(field) and _identifies(theirs)):
            return field, theirs
    return None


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
    id_fields: IdFields,
    files: OpenFiles,
) -> None:
    files.used.update((ours, theirs))
    id_fields.id = id_fields.id or ours
    our_texts, our_codes = distinct_texts(per_row(ours))
    their_texts, their_codes = distinct_texts(per_row(theirs))
    if id_fields.group is None or loose(id_fields.group.name) != loose(ours.name):
        check_ids(ours, rows.of(ours))
    candidates = KeptRows(theirs)
    for condition, field in where:
        narrow(candidates, condition, field, files.log)
    if "" in their_texts and len(their_texts) > 1:  # such a row belongs to no score
        candidates.keep(candidates.take(theirs, their_codes) != their_texts.index(""))
    check_ids(theirs, candidates.kept)

    positions = np.arange(len(their_codes)) if candidates.kept is None else candidates.kept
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
    files.log.tell(
        f'Joined {name} on "{theirs.name}": {counted(int((matched >= 0).sum()), "row")} matched; '
        f"unmatched and left out: {int(unmatched.sum()):,} of the scores and {spare:,} of {name}."
    )
    if unmatched.any():
        examples = (our_texts[code] for code in rows.take(ours, our_codes)[unmatched][:3])
        files.log.warn(
            "unmatched_rows",
            f"{int(unmatched.sum()):,} of {len(unmatched):,} rows of scores have no match in "
            f"{name} and were left out, such as {quoted(examples)}.",
        )
    rows.keep(matched >= 0)
    rows.joined[theirs.source] = theirs, found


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


def warn_of_other_labels(files: OpenFiles, label: Field, rows: KeptRows) -> None:
    """Where both files hold the labels, they check the join."""
    ours = files.main.find(label.name)
    if ours is None or ours is label or not (rows.fits(ours) and rows.fits(label)):
        return
    differs = rows.take(ours, _as_texts(ours)) != rows.take(label, _as_texts(label))
    if differs.any():
        files.log.warn(
            "labels_disagree",
            f'"{label.name}" was read from {label.source.name}, but {files.main.name} differs '
            f"in {differs.sum():,} of {len(differs):,} rows. Unless it holds predictions or "
            "other spellings, the rows are not matched as they should be: check --id.",
        )


def _as_texts(field: Field) -> Array:
    texts, codes = distinct_texts(field.load())
    keys = [spelling_key(text).removesuffix(".0") for text in texts]
    return np.array(keys, dtype=object)[codes]
