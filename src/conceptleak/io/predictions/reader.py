"""Puts the opened files together as `ConceptData`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import level_families
from conceptleak.data.text import counted
from conceptleak.data.types import Array
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Field
from conceptleak.io.formats.opener import Opener
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import ROW_NUMBER, interpretations, key_role, loose
from conceptleak.io.options import ReadOptions
from conceptleak.io.predictions.extras import read_extra, warn_of_unread_arrays
from conceptleak.io.predictions.outputs import with_predictions
from conceptleak.io.predictions.roles import Roles, find_roles
from conceptleak.io.predictions.scores import (
    check_are_scores,
    check_truth_is_no_copy,
    read_numbers,
    settle_scale,
)
from conceptleak.io.predictions.side_fields import read_given, read_images
from conceptleak.io.predictions.summary import describe
from conceptleak.io.tables.cells import to_numbers
from conceptleak.io.tables.class_truth import look_up_by_label
from conceptleak.io.tables.ids import read_ids, read_names
from conceptleak.io.tables.joining import choose_rows, compare_labels, label_in_both
from conceptleak.io.tables.labels import LabelFields, check_are_classes, read_labels
from conceptleak.io.tables.metadata import read_metadata
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.padding import without_repeated_start
from conceptleak.io.tables.rows import KeptRows, warn_of_mixed_splits
from conceptleak.io.tables.truth import TruthMatrix, read_truth
from conceptleak.io.tables.unknown import add_states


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
            if main.model_class:
                raise InputError(
                    f"{main.name} holds a model ({main.model_class[:100]}), and not its outputs.\n"
                    "Save its concept scores and give those. A linear head goes with --head."
                )
            truths = opener.open_by_kind(options.truth)
            try:
                return _read(OpenFiles(main, truths, options, opener), need_labels, with_joint)
            except InputError as error:
                if fallback is None:
                    raise
                opener.log = ReadLog()
                if truths:
                    reason = str(error).partition("\n")[0]
                    opener.log.tell(f"Read without {quoted(t.name for t in truths)}: {reason}")
                return _read(OpenFiles(main, [], fallback, opener), need_labels, with_joint)
    except MemoryError:
        raise InputError(
            f"There is not enough memory to read {quoted(paths)}.\n"
            "Save a sample of the rows, or save them as Parquet or .npz, which take the least."
        ) from None


def _read(files: OpenFiles, need_labels: bool, with_joint: bool) -> ConceptData:
    options, log = files.options, files.log
    mark = files.main.fields.get("exact_truth")
    files.used.update([mark] if mark else [])
    is_exact = mark is not None and not (files.truths or options.concepts)
    is_exact = is_exact and mark is not None and bool((to_numbers(mark.load()) == 1).all())
    tables = [files._open(name) for name in options.metadata]
    roles = find_roles(files, need_labels=need_labels, with_joint=with_joint)
    pairs, id_fields = roles.pairs, roles.id_fields
    rows = _choose_rows(files, roles)
    kinds = _concept_kinds(files, roles)
    truth = _truth(files, roles, rows, kinds)
    scores = read_numbers([pair.score.column for pair in pairs], rows, log)
    check_are_scores(scores, pairs[0], files)
    concepts, graded = (truth.values, truth.graded) if truth else (None, [])
    if concepts is not None:
        check_truth_is_no_copy(scores, concepts, graded, pairs)
    scale, scale_from = settle_scale(
        scores,
        pairs,
        concepts,
        roles.scale,
        log,
        is_for_model=options.is_for_model,
        are_graded=len(graded) == len(pairs),
    )
    names, states = [pair.name for pair in pairs], truth.states if truth else {}
    wanted = [*names, *states] if options.columns is None else list(options.columns)
    if wanted != names:
        scores, concepts = add_states(names, wanted, scores, concepts, states, scale)
    labels = _labels(roles.label, rows, log, is_needed=need_labels or not options.is_for_model)
    images = roles.images if roles.images and rows.reaches(roles.images) else None
    stored = roles.notes.lists.get("cutoffs", [])
    cutoffs = to_numbers(np.array(stored)) if len(stored) == len(wanted) else None
    data = ConceptData.from_arrays(
        scores,
        labels,
        concepts=concepts,
        names=wanted,
        groups=_groups(
            id_fields.group, rows, is_needed=bool(options.group) or not options.is_for_model
        ),
        ids=read_ids(id_fields, id_fields.id, rows.of(id_fields.id), files)
        if id_fields.id
        else None,
        extra={name: read_extra(fields, rows, files) for name, fields in roles.carriers.items()},
        scale=scale,
        given={name: read_given(field, rows) for field, name in roles.given.items()},
        target_names=roles.label.headings if roles.label and roles.label.is_multi else None,
        row_numbers=files.row_numbers(rows.scores.shape[0]).load()[rows.positions],
        image_paths=read_images(images, rows) if images else None,
        label_kind=_label_kind(roles, labels, options),
        concept_kinds=kinds,
        cutoffs=cutoffs if options.cutoff is None else options.cutoff,
    )
    files.used.update([images] if images else [])
    if (
        roles.label
        and data.labels is not None
        and data.label_kind == "classes"
        and not options.is_for_model
    ):
        check_are_classes(encode(data.labels)[0], len(data), roles.label.first, log)
    data, output = with_predictions(data, roles.outputs, roles.task, rows, files)
    if not options.is_for_model:
        if roles.left_out and data.predictions is not None:
            log.warn(
                "scores_left_out",
                f"The predictions may read the scores of {quoted(roles.left_out)}, which were left "
                "out, so their reliance is not measured.",
            )
        warn_of_mixed_splits(files, rows, set(roles.truth_fields))
        warn_of_unread_arrays(files, roles.score_fields[0])
        files.warn_of_idle_options(
            [ROW_NUMBER, *(field.name for field in (id_fields.id, images) if field)]
        )
        stems = {loose(name) for name in (*names, *roles.task.names, *roles.task.classes)}
        metadata = {
            field.name.removeprefix("metadata:"): read_metadata(field, rows)
            for source in (files.main, *files.truths, *tables)
            for field in files.free(source)
            if field.is_column
            and (source in tables or rows.fits(field))
            and not field.name.startswith("Unnamed: ")
            and key_role(field.name) is None
            and not roles.task.is_output(field.name)
            and not any(loose(stem) in stems for stem, *_ in interpretations(field.name))
        }
        data = replace(data, metadata=metadata)
        data = data if id_fields.id else without_repeated_start(data, log)
    return replace(
        data,
        exact_truth=options.exact_truth or is_exact,
        is_scale_stated=scale_from != "values",
        joint_columns=tuple(roles.joint_columns),
        encoder_digests=tuple(roles.notes.lists.get("encoder_digests", ())),
        source=describe(data, files, roles, output, scale_from),
        notices=(*log.notices, *data.notices),
    )


def _choose_rows(files: OpenFiles, roles: Roles) -> KeptRows:
    """Join the files, and keep the rows that have all but their truth."""
    label, group = roles.label, roles.id_fields.group
    twin = label_in_both(files, label.first) if label else None
    needed = [*roles.given, *(field for fields in roles.carriers.values() for field in fields)]
    needed += [field for output in roles.outputs for field in output.fields]
    needed += [*([group] if group else []), *(label.fields if label and not twin else [])]
    needed += [] if files.options.keeps_unknown else roles.truth_fields
    rows = choose_rows(
        files,
        roles.score_fields,
        roles.id_fields,
        roles.where,
        needed,
        lambda: len(roles.task.classes),
    )
    if label and twin:
        agree = compare_labels(files, label.first, twin, rows)
        if rows.reaches(label.first) and (lacking := rows.unmatched(label.first)).any():
            if agree:
                label = roles.label = replace(label, fields=[twin])
                files.used.add(twin)
            else:
                files.log.tell(
                    f"Left out {counted(int(lacking.sum()), 'row')} for want of a label."
                )
                rows.keep(~lacking)
    if label and not all(map(rows.reaches, roles.truth_fields)):
        labels = read_labels(label, rows.of(label.first), files.log)
        look_up_by_label(roles.truth_fields, label.first, labels, rows, files)
    return rows


def _concept_kinds(files: OpenFiles, roles: Roles) -> dict[str, str]:
    """The kinds that an option states, over those that the archive does."""
    names = [pair.name for pair in roles.pairs]
    stored = dict(text.rpartition("=")[::2] for text in roles.notes.lists.get("concept_kinds", ()))
    known = {*names, *level_families(names)}
    # Truth from another file has kinds of its own, and a fitted model has no grades.
    is_valid = not (files.truths or files.options.concepts or files.options.is_for_model)
    kinds = {name: kind for name, kind in stored.items() if is_valid and name in known}
    return kinds | files.options.kinds_of(names)


def _label_kind(roles: Roles, labels: Array | None, options: ReadOptions) -> str:
    if roles.label_kind != "auto" or labels is None:
        return roles.label_kind
    if labels.ndim > 1:
        return "multi_label"
    has_class_columns = any(output.has_class_columns for output in roles.outputs[:1])
    is_one_hot = roles.label is not None and roles.label.table is not None
    return "classes" if options.is_for_model or has_class_columns or is_one_hot else "auto"


def _truth(
    files: OpenFiles, roles: Roles, rows: KeptRows, kinds: dict[str, str]
) -> TruthMatrix | None:
    options, pairs = files.options, roles.pairs
    if not roles.truth_fields:
        if roles.mask:
            raise InputError(
                "--mask was given, but no true concepts were found. Name them with --truth."
            )
        return None
    try:
        has_states = len(options.columns or ()) > len(pairs)
        return read_truth(pairs, rows, files, roles.mask, kinds, has_states=has_states)
    except InputError as error:
        if not options.is_for_model or options.unknown or options.truth or options.concepts:
            raise
        files.log.warn("truth_not_read", f"The true concepts were not read. {error}")
        return None


def _labels(
    label: LabelFields | None, rows: KeptRows, log: ReadLog, *, is_needed: bool
) -> Array | None:
    try:
        if label is None:
            return None
        return read_labels(label, rows.of(label.first), log)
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
