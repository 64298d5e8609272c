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
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Field
from conceptleak.io.formats.opener import Opener
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import key_role, names_an_output
from conceptleak.io.options import ReadOptions, RowFilter
from conceptleak.io.predictions.columns.layout import find_layout
from conceptleak.io.predictions.columns.pairing import Pair
from conceptleak.io.predictions.extras import (
    find_named_extras,
    find_stated_extras,
    read_extra,
    warn_of_unread_embeddings,
)
from conceptleak.io.predictions.scores import read_numbers, settle_scale
from conceptleak.io.predictions.summary import summarise
from conceptleak.io.tables.cells import count_distinct, text_of
from conceptleak.io.tables.ids import find_id_fields, looks_like_groups, read_ids, read_names
from conceptleak.io.tables.joining import choose_rows, warn_of_other_labels
from conceptleak.io.tables.labels import LabelFields, find_label, read_labels
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows, warn_of_mixed_splits
from conceptleak.io.tables.truth import TruthMatrix, read_truth

# The score of an added "unknown" concept: 1 %, so that predictions take the value as known.
_CONSTANT_SCORE = {"probability": 0.01, "logit": float(np.log(0.01 / 0.99)), "raw": -1.0}


def read_files(
    paths: Sequence[PathLike],
    options: ReadOptions,
    *,
    need_labels: bool = False,
    with_joint: bool = False,
    fallback: ReadOptions | None = None,
) -> ConceptData:
    """Read the files, once. What was guessed is in the result's `notices`, and is not warned of.

    Args:
        paths: the files of scores.
        options: what the user said about them.
        need_labels: refuse files in which no label is found.
        with_joint: also read a second encoder's columns, named `joint:NAME`, if there are any.
        fallback: options to try on the same open files, if the first are refused.
    """
    if not paths:
        raise InputError("Name at least one file of predictions.")
    try:
        with ExitStack() as resources:
            opener = Opener(
                resources, ReadLog(), options.keeps_text, options.sheet, options.encoding
            )
            main = opener.open_all(paths)
            truth = opener.open_all(options.truth) if options.truth else None
            try:
                return _read(OpenFiles(main, truth, options, opener), need_labels, with_joint)
            except InputError:
                if fallback is None:
                    raise
                return _read(OpenFiles(main, None, fallback, opener), need_labels, with_joint)
    except MemoryError:
        raise InputError(
            f"There is not enough memory to read {quoted(paths)}.\n"
            "Save a sample of the rows, or save them as Parquet or .npz, which take the least."
        ) from None


def _read(files: OpenFiles, need_labels: bool, with_joint: bool) -> ConceptData:
    options, log = files.options, files.log
    is_for_model = options.columns is not None
    stated_scale = _stated_scale(files)
    carriers = find_stated_extras(files)
    label = find_label(files)
    id_fields = find_id_fields(files)
    where = [(condition, _where_field(condition, files)) for condition in options.conditions]
    layout = find_layout(files, label, stated_scale)
    pairs = layout.pairs + (layout.joint if with_joint else [])
    files.used.update(pair.score.column.field for pair in pairs)
    files.used.update(field for _, field in where)
    if label is None and need_labels:
        raise _no_label(files, pairs)
    if not is_for_model:
        carriers |= find_named_extras(files)

    rows = choose_rows(files, pairs[0].score.column.field, id_fields, where)
    truth = _truth(files, pairs, rows)
    scores = read_numbers([pair.score.column for pair in pairs], rows, log)
    _check_are_scores(scores, pairs[0], files)
    concepts = truth.values if truth else None
    scale, scale_from = settle_scale(
        scores, pairs, concepts, stated_scale, log, is_for_model=is_for_model
    )
    data = ConceptData.from_arrays(
        scores,
        _labels(label, rows, files, is_needed=need_labels or not is_for_model),
        concepts=concepts,
        names=[pair.name for pair in pairs],
        groups=_groups(id_fields.group, rows, is_needed=bool(options.group) or not is_for_model),
        ids=read_ids(id_fields, id_fields.id, rows.of(id_fields.id), files)
        if id_fields.id
        else None,
        extra={name: read_extra(fields, rows, files) for name, fields in carriers.items()},
        scale=scale,
    )
    data = _with_unknown_states(data, truth.unknown if truth else {}, options.columns)
    if label and data.labels is not None:
        warn_of_other_labels(files, label.first, rows)
    if not is_for_model:
        warn_of_mixed_splits(files, rows)
        warn_of_unread_embeddings(files, pairs[0].score.column.field)
        if id_fields.group is None:
            _warn_of_groups(files, rows)
        files.warn_of_idle_ignores()

    sources = files.truth_first[::-1]
    left_out = [
        name
        for origin_file in sources
        for name, field in origin_file.fields.items()
        if field not in files.used
    ]
    source = {
        "files": files.opener.opened,
        "n_rows": len(data),
        "label": label.first.name if label and data.labels is not None else None,
        "id": id_fields.id.name if id_fields.id else None,
        "group": id_fields.group.name if id_fields.group and data.groups is not None else None,
        "where": list(options.where),
        "unknown": options.unknown,
        "concepts": [concept.name for concept in data.schema.concepts],
        "scale": data.scale,
        "scale_from": scale_from,
        "scale_stated": scale_from != "values",
        "joint_columns": [pair.name for pair in layout.joint],
        "left_out": list(dict.fromkeys(left_out)),
    }
    summary = summarise(
        replace(data, source=source),
        pairs,
        label,
        id_fields,
        log.lines,
        is_for_model=is_for_model,
    )
    return replace(
        data,
        is_scale_stated=scale_from != "values",
        joint_columns=tuple(pair.name for pair in layout.joint),
        source=source | {"summary": summary},
        notices=tuple(log.notices),
    )


def _stated_scale(files: OpenFiles) -> Scale | None:
    """The scale that the option gives, or else an archive's key "scale"."""
    stated, key = files.options.scale, files.main.fields.get("scale")
    if key is not None and not key.shape and (text := text_of(key.load()[()])).isalpha():
        files.used.add(key)
        stated = text if stated == "auto" else stated
    return None if stated == "auto" else resolve_scale(stated, np.zeros(1))


def _where_field(condition: RowFilter, files: OpenFiles) -> Field:
    named = files.named(condition.column, files.truth_first[::-1], "--where")
    if not isinstance(named, Field):
        raise InputError(f'--where needs one {named.noun}: write "{named.name}:NAME=VALUE".')
    return named


def _no_label(files: OpenFiles, pairs: Sequence[Pair]) -> InputError:
    fields = [field for source in files.truth_first for field in files.free(source)]
    # The task's truth often lacks the affix that the concepts' truth has.
    odd = [
        pair.truth.column.field
        for pair in pairs
        if pair.truth and pair.truth.stem == pair.truth.column.field.name
    ]
    fields = (odd if 2 * len(odd) < len(pairs) else []) + fields
    likely = [
        field.name
        for field in fields[:200]
        if field.is_column
        and not names_an_output(field.name)
        and 1 < count_distinct(field.load()) <= max(2, field.shape[0] // 5)
    ]
    hint = f" It could be {quoted(likely)}." if likely else ""
    if any(source.lacks_header for source in files.truth_first):
        hint += " There is no header: if one column is the label, add a row that names them all."
    names = " or ".join(source.name for source in files.truth_first[::-1])
    return InputError(
        f"The task's label was not found in {names}.{hint}\n"
        "Name its column, key or file with --label."
    )


def _truth(files: OpenFiles, pairs: Sequence[Pair], rows: KeptRows) -> TruthMatrix | None:
    options = files.options
    if pairs[0].truth is None:
        return None
    policy = options.unknown
    if options.columns is None:
        return read_truth(pairs, rows, policy, files.log)
    if policy is None and len(options.columns) > len(pairs):
        policy = "state"
    try:
        return read_truth(pairs, rows, policy, files.log)
    except InputError as error:
        if options.unknown or options.truth or options.concepts:
            raise
        files.log.warn("truth_not_read", f"The true concepts were not read. {error}")
        return None


def _labels(
    label: LabelFields | None, rows: KeptRows, files: OpenFiles, *, is_needed: bool
) -> Array | None:
    if label is None:
        return None
    try:
        positions = rows.of(label.first)
        return read_labels(label, positions, files.log, check_classes=files.options.columns is None)
    except InputError:
        if is_needed:
            raise
        return None


def _groups(group: Field | None, rows: KeptRows, *, is_needed: bool) -> Array | None:
    try:
        return None if group is None else read_names(group, rows.of(group), "group")
    except InputError:
        if is_needed:
            raise
        return None


def _check_are_scores(scores: Array, first: Pair, files: OpenFiles) -> None:
    field = first.score.column.field
    if files.options.scores or first.score.column.index is None or key_role(field.name) != "truth":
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


def _warn_of_groups(files: OpenFiles, rows: KeptRows) -> None:
    for source in files.truth_first:
        for field in files.free(source):
            if looks_like_groups(field) and rows.fits(field):
                n_groups = count_distinct(rows.take(field, field.load()))
                if min(len(rows) / 50, 20) < n_groups < len(rows) and n_groups > 3:
                    files.log.warn(
                        "groups_not_used",
                        f'"{field.name}" has {n_groups:,} different values in {len(rows):,} rows. '
                        "Rows from one patient can look like a leak unless they are grouped: give "
                        f"--group {field.name}.",
                    )
                    return
