"""Finds the rows of the other files that belong to each row of scores."""

from __future__ import annotations

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array
from conceptleak.io.account import counted
from conceptleak.io.formats.source import Field, Source
from conceptleak.io.options import Condition
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.tables.cells import count_distinct, distinct_texts, spelling_key
from conceptleak.io.tables.identity import Identity, check_ids, looks_like_groups, per_row
from conceptleak.io.tables.rows import Rows, narrow
from conceptleak.io.words import ID_NAMES, NAMELESS, loose


def choose_rows(
    inputs: Inputs, scores: Field, identity: Identity, where: list[tuple[Condition, Field]]
) -> Rows:
    """Join the other files to the scores, and apply `--where`."""
    rows = Rows(scores)
    joins = {own: pair for own in inputs.others if (pair := _join_fields(inputs, identity, own))}
    for condition, own in where:
        if own.source not in joins:
            narrow(rows, condition, own, inputs.account)
    for source, (ours, theirs) in joins.items():
        conditions = [pair for pair in where if pair[1].source is source]
        _join(rows, ours, theirs, conditions, identity, inputs)
    for source in inputs.others:
        if source not in joins:
            _vouch_for_order(source, inputs)
    return rows


def _join_fields(inputs: Inputs, identity: Identity, source: Source) -> tuple[Field, Field] | None:
    """The ids of the scores and of another file, or None where rows follow one another."""
    ours = identity.id
    if ours is not None and ours.source is source:
        return None
    if ours is not None and identity.id_stated:
        theirs = source.find(identity.their_id or ours.name)
        theirs = theirs or (source.find("id") if ours.source is not inputs.main else None)
        if theirs is None and (
            identity.their_id or (source.noun == "column" and len(source.fields) > 1)
        ):
            raise InputError(
                f'{source.name} has no {source.noun} "{identity.their_id or ours.name}". '
                f'If the id has another name there, write --id "{ours.name}=NAME".\n'
                f"{source.contents()}"
            )
        return (ours, theirs) if theirs else None
    shared = [
        (own, theirs)
        for own in ([ours] if ours else []) + list(inputs.free(inputs.main))
        if own.is_column and not own.name.startswith(NAMELESS) and (theirs := source.find(own.name))
    ]
    for own, theirs in shared:
        if own is ours or (_identifies(own) and _identifies(theirs)):
            return own, theirs
    return None


def _identifies(own: Field) -> bool:
    values = own.load()
    if values.dtype.kind == "f" and (values % 1 != 0).any():
        return False
    return own.is_column and count_distinct(values) == len(values) > 2


def _join(
    rows: Rows,
    ours: Field,
    theirs: Field,
    where: list[tuple[Condition, Field]],
    identity: Identity,
    inputs: Inputs,
) -> None:
    inputs.used.update((ours, theirs))
    identity.id = identity.id or ours
    our_texts, our_codes = distinct_texts(per_row(ours))
    their_texts, their_codes = distinct_texts(per_row(theirs))
    if identity.group is None or loose(identity.group.name) != loose(ours.name):
        check_ids(ours, our_texts, our_codes, rows.of(ours))
    candidates = Rows(theirs)
    for condition, own in where:
        narrow(candidates, condition, own, inputs.account)
    if "" in their_texts and len(their_texts) > 1:  # such a row belongs to no score
        candidates.keep(candidates.take(theirs, their_codes) != their_texts.index(""))
    check_ids(theirs, their_texts, their_codes, candidates.kept)

    our_keys, their_keys = _comparable(our_texts, their_texts)
    positions = np.arange(len(their_codes)) if candidates.kept is None else candidates.kept
    row_of = {
        their_keys[code]: row
        for row, code in zip(positions.tolist(), their_codes[positions].tolist(), strict=True)
    }
    known = set(their_keys)
    found = np.array([row_of.get(key, -1) for key in our_keys])[our_codes]
    unmatched = rows.take(ours, np.array([key not in known for key in our_keys])[our_codes])
    matched = rows.take(ours, found)
    name = theirs.source.name
    if (matched < 0).all():
        raise InputError(
            f"No id in {ours} is among the rows of {theirs}: one has {quoted(our_texts[:2])}, and "
            f"the other {quoted(their_texts[:2])}.\n"
            "Spell them alike, or name another column with --id."
        )
    spare = len(positions) - len(np.unique(matched[matched >= 0]))
    inputs.account.tell(
        f'Joined {name} on "{theirs.name}": {counted(int((matched >= 0).sum()), "row")} matched; '
        f"unmatched and left out: {int(unmatched.sum()):,} of the scores and {spare:,} of {name}."
    )
    if unmatched.any():
        examples = (our_texts[code] for code in rows.take(ours, our_codes)[unmatched][:3])
        inputs.account.warn(
            "unmatched_rows",
            f"{int(unmatched.sum()):,} of {len(unmatched):,} rows of scores have no match in "
            f"{name} and were left out, such as {quoted(examples)}.",
        )
    rows.keep(matched >= 0)
    rows.joined[theirs.source] = theirs, found


def _comparable(ours: list[str], theirs: list[str]) -> tuple[list[str], list[str]]:
    """Match 007 with 7 and 7.0 where that confuses nothing, as spreadsheets change them so."""

    def plain(texts: list[str]) -> list[str]:
        wholes = (text.removesuffix(".0") for text in texts)
        return [
            own.lstrip("0") or "0" if own.isdigit() else text
            for own, text in zip(wholes, texts, strict=True)
        ]

    both = plain(ours), plain(theirs)
    if len(set(both[0])) == len(ours) and len(set(both[1])) == len(theirs):
        return both
    return ours, theirs


def _vouch_for_order(source: Source, inputs: Inputs) -> None:
    """A file without shared ids follows the scores row by row. Refuse where it plainly does not."""
    for theirs in source.fields.values():
        ours = inputs.main.find(theirs.name)
        if ours is None or not ours.is_column or ours.shape != theirs.shape:
            continue
        is_index = ours.name.startswith(NAMELESS) or loose(ours.name) in ID_NAMES
        if (is_index or looks_like_groups(ours)) and not inputs.ignores(ours.name):
            differs = _as_texts(ours) != _as_texts(theirs)
            if differs.any():
                raise InputError(
                    f"{theirs.place(int(differs.argmax()))} differs from the same row of "
                    f"{inputs.main.name}, so the files seem to be in different orders.\nName the "
                    f'column that joins them with --id, or give --ignore "{ours.name}".'
                )
    has_ids = any(loose(name) in ID_NAMES for name in source.fields)
    message = f"The rows of {source.name} were taken to be in the order of the scores."
    if has_ids or (source.noun == inputs.main.noun == "column" and len(source.fields) > 1):
        inputs.account.warn("joined_by_position", f"{message} To join by a column, use --id.")
    else:
        inputs.account.tell(message)


def warn_of_other_labels(inputs: Inputs, label: Field, rows: Rows) -> None:
    """Where both files hold the labels, they check the join."""
    ours = inputs.main.find(label.name)
    if ours is None or ours is label or not (rows.fits(ours) and rows.fits(label)):
        return
    differs = rows.take(ours, _as_texts(ours)) != rows.take(label, _as_texts(label))
    if differs.any():
        inputs.account.warn(
            "labels_disagree",
            f'"{label.name}" was read from {label.source.name}, but {inputs.main.name} differs '
            f"in {differs.sum():,} of {len(differs):,} rows. Unless it holds predictions or "
            "other spellings, the rows are not matched as they should be: check --id.",
        )


def _as_texts(field: Field) -> Array:
    texts, codes = distinct_texts(field.load())
    keys = [spelling_key(text).removesuffix(".0") for text in texts]
    return np.array(keys, dtype=object)[codes]
