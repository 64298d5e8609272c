"""Puts the opened files together as `ConceptData`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import Scale, resolve_scale
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array
from conceptleak.io.account import Account
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.opening import Opener
from conceptleak.io.formats.source import Field
from conceptleak.io.options import Condition, ReadOptions
from conceptleak.io.predictions.columns.layout import find_layout
from conceptleak.io.predictions.columns.pairing import Pair
from conceptleak.io.predictions.extras import (
    find_named_extras,
    find_stated_extras,
    read_extra,
    warn_of_unread_embeddings,
)
from conceptleak.io.predictions.inputs import Inputs
from conceptleak.io.predictions.scores import read_numbers, settle_scale
from conceptleak.io.predictions.summary import summarise
from conceptleak.io.tables.cells import count_distinct, text_of
from conceptleak.io.tables.identity import find_identity, looks_like_groups, read_groups, read_ids
from conceptleak.io.tables.joining import choose_rows, warn_of_other_labels
from conceptleak.io.tables.labels import Label, find_label, read_labels
from conceptleak.io.tables.rows import Rows, warn_of_mixed_splits
from conceptleak.io.tables.truth import Truth, read_truth
from conceptleak.io.words import key_role, names_an_output

# The score of an added "unknown" concept: 1 %, so that predictions take the value as known.
_CONSTANT_SCORE = {"probability": 0.01, "logit": float(np.log(0.01 / 0.99)), "raw": -1.0}


def assemble(
    files: Sequence[PathLike], options: ReadOptions, *, need_labels: bool = False
) -> ConceptData:
    """Read the files. What was guessed is in the result's `notices`, and is not warned of."""
    if not files:
        raise InputError("Name at least one file of predictions.")
    try:
        with ExitStack() as resources:
            opener = Opener(
                resources, Account(), options.keeps_text, options.sheet, options.encoding
            )
            main = opener.open_all(files)
            truth = opener.open_all(options.truth) if options.truth else None
            return _assemble(Inputs(main, truth, options, opener), need_labels)
    except MemoryError:
        raise InputError(
            f"There is not enough memory to read {quoted(files)}.\n"
            "Save a sample of the rows, or save them as Parquet or .npz, which take the least."
        ) from None


def _assemble(inputs: Inputs, need_labels: bool) -> ConceptData:
    options, account = inputs.options, inputs.account
    is_for_model = options.columns is not None
    stated_scale = _stated_scale(inputs)
    carriers = find_stated_extras(inputs)
    label = find_label(inputs)
    identity = find_identity(inputs)
    where = [(own, _where_field(own, inputs)) for own in options.conditions]
    layout = find_layout(inputs, label, stated_scale)
    pairs = layout.pairs
    inputs.used.update(field for _, field in where)
    if label is None and need_labels:
        raise _no_label(inputs, pairs)
    if not is_for_model:
        carriers |= find_named_extras(inputs)

    rows = choose_rows(inputs, pairs[0].score.column.field, identity, where)
    truth = _truth(inputs, pairs, rows)
    scores = read_numbers([pair.score.column for pair in pairs], rows, account)
    _check_are_scores(scores, pairs[0], inputs)
    concepts = truth.values if truth else None
    scale, scale_from = settle_scale(
        scores, pairs, concepts, stated_scale, account, is_for_model=is_for_model
    )
    data = ConceptData.from_arrays(
        scores,
        _labels(label, rows, inputs, is_needed=need_labels or not is_for_model),
        concepts=concepts,
        names=[pair.name for pair in pairs],
        groups=_groups(identity.group, rows, is_needed=bool(options.group) or not is_for_model),
        ids=read_ids(identity, identity.id, rows.of(identity.id), inputs) if identity.id else None,
        extra={name: read_extra(fields, rows, inputs) for name, fields in carriers.items()},
        scale=scale,
    )
    data = _with_unknown_states(data, truth.unknown if truth else {}, options.columns)
    if label and data.labels is not None:
        warn_of_other_labels(inputs, label.first, rows)
    if not is_for_model:
        warn_of_mixed_splits(inputs, rows)
        warn_of_unread_embeddings(inputs, pairs[0].score.column.field)
        if identity.group is None:
            _warn_of_groups(inputs, rows)
        inputs.warn_of_idle_ignores()

    sources = inputs.truth_first[::-1]
    left_out = [
        name for own in sources for name, field in own.fields.items() if field not in inputs.used
    ]
    source = {
        "files": inputs.opener.opened,
        "n_rows": len(data),
        "label": label.first.name if label and data.labels is not None else None,
        "id": identity.id.name if identity.id else None,
        "group": identity.group.name if identity.group and data.groups is not None else None,
        "where": list(options.where),
        "unknown": options.unknown,
        "concepts": [concept.name for concept in data.schema.concepts],
        "scale": data.scale,
        "scale_from": scale_from,
        "scale_stated": scale_from != "values",
        "joint_columns": layout.joint_columns,
        "left_out": list(dict.fromkeys(left_out)),
    }
    summary = summarise(
        replace(data, source=source),
        pairs,
        label,
        identity,
        account.lines,
        is_for_model=is_for_model,
    )
    return replace(data, source=source | {"summary": summary}, notices=tuple(account.notices))


def _stated_scale(inputs: Inputs) -> Scale | None:
    """The scale that the option gives, or else an archive's key "scale"."""
    stated, key = inputs.options.scale, inputs.main.fields.get("scale")
    if key is not None and not key.shape and (text := text_of(key.load()[()])).isalpha():
        inputs.used.add(key)
        stated = text if stated == "auto" else stated
    return None if stated == "auto" else resolve_scale(stated, np.zeros(1))


def _where_field(condition: Condition, inputs: Inputs) -> Field:
    named = inputs.named(condition.column, inputs.truth_first[::-1], "--where")
    if not isinstance(named, Field):
        raise InputError(f'--where needs one {named.noun}: write "{named.name}:NAME=VALUE".')
    return named


def _no_label(inputs: Inputs, pairs: Sequence[Pair]) -> InputError:
    fields = [own for source in inputs.truth_first for own in inputs.free(source)]
    # The task's truth often lacks the affix that the concepts' truth has.
    odd = [
        own.truth.column.field
        for own in pairs
        if own.truth and own.truth.stem == own.truth.column.field.name
    ]
    fields = (odd if 2 * len(odd) < len(pairs) else []) + fields
    likely = [
        own.name
        for own in fields[:200]
        if own.is_column
        and not names_an_output(own.name)
        and 1 < count_distinct(own.load()) <= max(2, own.shape[0] // 5)
    ]
    hint = f" It could be {quoted(likely)}." if likely else ""
    if any(own.lacks_header for own in inputs.truth_first):
        hint += " There is no header: if one column is the label, add a row that names them all."
    names = " or ".join(source.name for source in inputs.truth_first[::-1])
    return InputError(
        f"The task's label was not found in {names}.{hint}\n"
        "Name its column, key or file with --label."
    )


def _truth(inputs: Inputs, pairs: Sequence[Pair], rows: Rows) -> Truth | None:
    options = inputs.options
    if pairs[0].truth is None:
        return None
    policy = options.unknown
    if options.columns is None:
        return read_truth(pairs, rows, policy, inputs.account)
    if policy is None and len(options.columns) > len(pairs):
        policy = "state"
    try:
        return read_truth(pairs, rows, policy, inputs.account)
    except InputError as error:
        if options.unknown or options.truth or options.concepts:
            raise
        inputs.account.warn("truth_not_read", f"The true concepts were not read. {error}")
        return None


def _labels(label: Label | None, rows: Rows, inputs: Inputs, *, is_needed: bool) -> Array | None:
    if label is None:
        return None
    try:
        positions = rows.of(label.first)
        return read_labels(label, positions, inputs.account, judge=inputs.options.columns is None)
    except InputError:
        if is_needed:
            raise
        return None


def _groups(group: Field | None, rows: Rows, *, is_needed: bool) -> Array | None:
    try:
        return None if group is None else read_groups(group, rows.of(group))
    except InputError:
        if is_needed:
            raise
        return None


def _check_are_scores(scores: Array, first: Pair, inputs: Inputs) -> None:
    field = first.score.column.field
    if inputs.options.scores or first.score.column.index is None or key_role(field.name) != "truth":
        return
    if np.isin(scores[:1000], (-1, 0, 1)).all():
        raise InputError(
            f"The {field} holds only zeros and ones, so it is probably the truth, and no scores "
            "were found.\nGive the file of predictions first, and this one with --truth. If these "
            f"are the scores, say so with --scores {field.name}."
        )


def _with_unknown_states(
    data: ConceptData, unknown: dict[str, Array], columns: Sequence[str] | None
) -> ConceptData:
    """Add a concept such as "edema unknown" for each third state, or those that a model has."""
    position = {name: column for column, name in enumerate(data.names)}
    names = [*data.names, *unknown] if columns is None else list(columns)
    if names == data.names:
        return data
    scores = np.full((len(data), len(names)), _CONSTANT_SCORE[data.scale], dtype=data.scores.dtype)
    read = [column for column, name in enumerate(names) if name in position]
    order = [position[names[column]] for column in read]
    scores[:, read] = data.scores[:, order]
    concepts = None
    if data.concepts is not None:
        concepts = np.zeros(scores.shape, dtype=np.uint8)
        concepts[:, read] = data.concepts[:, order]
        for column, name in enumerate(names):
            if name in unknown:
                concepts[:, column] = unknown[name]
    return replace(
        data, scores=scores, concepts=concepts, schema=ConceptSchema.infer(names, concepts)
    )


def _warn_of_groups(inputs: Inputs, rows: Rows) -> None:
    for source in inputs.truth_first:
        for field in inputs.free(source):
            if looks_like_groups(field) and rows.fits(field):
                n_groups = count_distinct(rows.take(field, field.load()))
                if min(len(rows) / 50, 20) < n_groups < len(rows) and n_groups > 3:
                    inputs.account.warn(
                        "groups_not_used",
                        f'"{field.name}" has {n_groups:,} different values in {len(rows):,} rows. '
                        "Rows from one patient can look like a leak unless they are grouped: give "
                        f"--group {field.name}.",
                    )
                    return
