"""Which rows are read, and which rows of the other files belong to them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.io.account import counted
from conceptleak.io.cells import distinct_texts, number_of, text_of
from conceptleak.io.identity import Identity, check_ids, per_row
from conceptleak.io.inputs import Inputs
from conceptleak.io.options import Condition
from conceptleak.io.source import Field, Source
from conceptleak.io.words import ID_NAMES, NAMELESS, loose, words_of

_SPLIT_WORDS = {"split", "set", "subset", "partition", "phase", "fold", "dataset", "stage", "mode"}


@dataclass
class Rows:
    """The rows that are kept. Other files follow the scores row by row, unless they are joined."""

    scores: Field
    kept: Ints | None = None
    joined: dict[Source, tuple[Field, Ints]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.scores.shape[0] if self.kept is None else len(self.kept)

    def of(self, own: Field) -> Ints | None:
        """The kept rows, as positions in a field. None stands for all of them, in order."""
        reference, positions = self.joined.get(own.source, (self.scores, None))
        if own.shape[:1] != reference.shape[:1]:
            raise _unequal(own, reference)
        if positions is None:
            return self.kept
        return positions if self.kept is None else positions[self.kept]

    def fits(self, own: Field) -> bool:
        """Whether a field has one value for each row of its file."""
        return own.shape == self.joined.get(own.source, (self.scores,))[0].shape[:1]

    def take(self, own: Field, values: Array) -> Array:
        positions = self.of(own)
        return values if positions is None else values[positions]

    def position(self, own: Field, row: int) -> int:
        positions = self.of(own)
        return row if positions is None else int(positions[row])

    def keep(self, mask: Bools) -> None:
        if not mask.all():
            self.kept = np.flatnonzero(mask) if self.kept is None else self.kept[mask]


def _unequal(own: Field, reference: Field) -> InputError:
    if reference.shape[0] in own.shape[1:] or own.shape[0] in reference.shape[1:]:
        remedy = "One of them is transposed: save one row per case."
    elif own.source is not reference.source and own.source.noun == "column":
        remedy = "Name the column that joins the two files with --id."
    else:
        remedy = "Give one row for each row of the scores, in the same order."
    return InputError(
        f"The shapes do not agree: {own.shape} in {own}, but {reference.shape} in {reference}.\n"
        f"{remedy}"
    )


def choose_rows(
    inputs: Inputs, scores: Field, identity: Identity, where: list[tuple[Condition, Field]]
) -> Rows:
    """Join the other files to the scores, and apply `--where`."""
    rows = Rows(scores)
    joins = {own: pair for own in inputs.others if (pair := _join_fields(inputs, identity, own))}
    for condition, own in where:
        if own.source not in joins:
            _narrow(rows, rows.take(own, _satisfies(own, condition)), condition, own, inputs)
    for source, (ours, theirs) in joins.items():
        conditions = [pair for pair in where if pair[1].source is source]
        _join(rows, ours, theirs, conditions, identity, inputs)
    for source in inputs.others:
        if source not in joins:
            _vouch_for_order(source, inputs)
    return rows


def _narrow(rows: Rows, mask: Bools, condition: Condition, own: Field, inputs: Inputs) -> None:
    if not mask.any():
        values = quoted(sorted(distinct_texts(own.load())[0]), most=12)
        raise InputError(f"--where {condition} leaves no rows. The {own} holds {values}.")
    inputs.account.tell(
        f"Kept {np.count_nonzero(mask):,} of {len(mask):,} rows, where {condition}."
    )
    rows.keep(mask)


def _satisfies(own: Field, condition: Condition) -> Bools:
    texts, codes = distinct_texts(per_row(own))
    whole = text_of(condition.values)
    wanted = [whole] if whole in texts else [text_of(value) for value in whole.split(",")]
    folded = {value.casefold() for value in wanted}
    numbers = {number_of(value) for value in wanted if value not in texts} - {None}
    matches = np.array([text.casefold() in folded or number_of(text) in numbers for text in texts])
    satisfied: Bools = matches[codes] != condition.negated
    return satisfied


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
                f'{source.name} has no {source.noun} "{identity.their_id or ours.name}" to join on. '
                f'If it has another name there, write --id "{ours.name}=NAME".\n{source.contents()}'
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
    return own.is_column and len(distinct_texts(values)[0]) == len(values) > 2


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
        _narrow(
            candidates, candidates.take(own, _satisfies(own, condition)), condition, own, inputs
        )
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
            f"the other {quoted(their_texts[:2])}.\nSpell them alike, or name another column with --id."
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
    """Match 007 with 7, and 7.0 too, where that confuses nothing: spreadsheets make such changes."""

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
        if (
            ours
            and ours.is_column
            and ours.shape == theirs.shape
            and inputs.options.keeps_text(ours.name)
        ):
            if any(word in ours.name.lower() for word in ("label", "class", "target")):
                continue
            (texts, codes), (their_texts, their_codes) = (
                distinct_texts(own.load()) for own in (ours, theirs)
            )
            differs = (
                np.array(texts, dtype=object)[codes]
                != np.array(their_texts, dtype=object)[their_codes]
            )
            if differs.any():
                raise InputError(
                    f"{theirs.place(int(differs.argmax()))} differs from the same row of "
                    f"{inputs.main.name}, so the files seem to be in different orders.\n"
                    "Name the column that joins them with --id."
                )
    has_ids = any(loose(name) in ID_NAMES for name in source.fields)
    message = f"The rows of {source.name} were taken to be in the order of the scores."
    if has_ids or (source.noun == inputs.main.noun == "column" and len(source.fields) > 1):
        inputs.account.warn("joined_by_position", f"{message} To join by a column, use --id.")
    else:
        inputs.account.tell(message)


def warn_of_mixed_splits(inputs: Inputs, rows: Rows) -> None:
    for source in inputs.truth_first:
        for own in source.fields.values():
            words = set(words_of(own.name))
            is_flag = bool(words & {"train", "training"}) and (len(words) == 1 or "is" in words)
            if not rows.fits(own) or not (is_flag or words & _SPLIT_WORDS):
                continue
            texts = distinct_texts(rows.take(own, own.load()))[0]
            marks = ("1", "true", "yes") if is_flag else ("train", "trn")
            held_out = [text for text in texts if not text.lower().startswith(marks)]
            if 0 < len(held_out) < len(texts):
                best = next((text for text in held_out if "test" in text.lower()), held_out[0])
                inputs.account.warn(
                    "training_rows",
                    f'The {source.noun} "{own.name}" mixes training rows with held-out ones '
                    f"({quoted(sorted(texts))}). On the encoder's own training rows, scores can seem "
                    f"to leak when they do not. Pick the rows with --where {own.name}={best}.",
                )
