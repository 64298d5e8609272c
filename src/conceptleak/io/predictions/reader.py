"""Puts the opened files together as `ConceptData`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.class_order import checked_truth_order, stated_order
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import level_families
from conceptleak.data.types import Array
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.opener import Opener
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import naming_columns
from conceptleak.io.options import ReadOptions
from conceptleak.io.predictions import side_fields
from conceptleak.io.predictions.held_out import check_split, without_repeats
from conceptleak.io.predictions.outputs import with_predictions
from conceptleak.io.predictions.pairing import truth_in
from conceptleak.io.predictions.roles import Roles
from conceptleak.io.predictions.scores import check_one_scale, read_numbers, settle_scale
from conceptleak.io.predictions.summary import describe
from conceptleak.io.predictions.truth import check_no_copy, read_truth, stated_kinds
from conceptleak.io.predictions.unknown import apply_policy, with_columns
from conceptleak.io.tables.cells import is_yes_or_no, texts_of, to_numbers, typed
from conceptleak.io.tables.features import read_column
from conceptleak.io.tables.ids import read_names
from conceptleak.io.tables.labels import check_are_classes, check_rivals, read_labels
from conceptleak.io.tables.open_files import OpenFiles, is_key


def read_files(
    paths: Sequence[PathLike],
    options: ReadOptions,
    *,
    need_labels: bool = False,
    with_joint: bool = False,
) -> ConceptData:
    """Read the files. Doubts are in the result's `notices`, and are not warned of.

    Args:
        need_labels: refuse files in which no label is found.
        with_joint: also read a second encoder's columns, named `joint:NAME`, if there are any.
    """
    log = ReadLog()
    named = [options.label, options.id, options.group, options.image_column, *options.where]
    try:
        with ExitStack() as resources:
            opener = Opener(resources, log, naming_columns(named), options.sheet, options.encoding)
            files = OpenFiles(paths, options, opener)
            roles = Roles(files, need_labels=need_labels, with_joint=with_joint)
            labels = _join_and_label(roles, is_needed=need_labels or not options.is_for_model)
            data = _assemble(roles, labels)
            data = _for_model(data, roles) if options.is_for_model else _for_audit(data, roles)
            source = describe(data, roles) | {"arguments": list(map(str, paths))}
    except MemoryError:
        raise InputError(
            f"There is not enough memory to read {quoted(paths)}.\n"
            "Save a sample of the rows, or save them as Parquet or .npz, which take the least."
        ) from None
    return checked_truth_order(replace(data, source=source, notices=(*log.notices, *data.notices)))


def _join_and_label(roles: Roles, *, is_needed: bool) -> Array | None:
    """Keep the rows that have all but their truth, and return their labels."""
    rows, label, options = roles.rows, roles.label, roles.rows.files.options
    truths = [next(iter(own.values())).field for own in roles.concepts.truths]
    needed = [
        *roles.given,
        *roles.outputs,
        *(own for part in roles.extras.values() for own in part),
    ]
    needed += [*(label.fields if label else ()), *filter(None, [roles.group])]
    if not options.keeps_unknown and len(truths) == 1 and rows.reaches(truths[0]):
        needed += truths
    for field in needed:
        rows.require(field)
    labels = None
    try:
        if label:
            check_rivals(label, rows)
            kind = roles.notes.get("label_kind", [options.label_kind])[0]
            labels = read_labels(label, rows.of(label.fields[0]), rows.files.log, kind)
    except InputError:
        if is_needed:
            raise
    for field, own in zip(truths, roles.concepts.truths, strict=True):
        if label and labels is not None and labels.ndim == 1 and not rows.reaches(field):
            rows.look_up(field, label.fields[0], labels)
            # A class's truth gives way to that of its rows, and is no second annotator.
            for name in [n for n in own if sum(n in part for part in roles.concepts.truths) > 1]:
                del own[name]
        if "truth" in options.optional and not rows.reaches(field):
            rows.files.log.tell(f"Read without {field.source.name}, which is of other rows.")
            own.clear()
    roles.concepts.truths = list(filter(None, roles.concepts.truths))
    return labels


def _assemble(roles: Roles, labels: Array | None) -> ConceptData:
    rows, notes, label, group = roles.rows, roles.notes, roles.label, roles.group
    options, names = rows.files.options, list(roles.concepts.scores)
    stored = dict(text.rpartition("=")[::2] for text in notes.get("concept_kinds", ()))
    kinds = {own: stored[own] for own in (*names, *level_families(names)) if own in stored}
    kinds |= stated_kinds(options.concept_kinds, names)
    truth = _truth(roles, kinds)
    scores = read_numbers(list(roles.concepts.scores.values()), rows)
    scale = settle_scale(
        scores, roles.concepts.scores, notes.get("scale", [options.scale])[0], rows
    )
    kind = notes.get("label_kind", [options.label_kind])[0]
    if kind == "auto" and label and labels is not None and (label.is_table or options.is_for_model):
        kind = "multi_label" if labels.ndim > 1 else "classes"
    cutoffs: Any = options.cutoff
    if cutoffs is None and len(notes.get("cutoffs", ())) == len(names):
        cutoffs = to_numbers(np.array(notes["cutoffs"]))
    data = with_predictions(
        roles.outputs,
        rows,
        scores=scores,
        labels=labels,
        classes=None if options.is_for_model else _class_order(roles, labels),
        concepts=truth,
        names=names,
        groups=group
        and read_names(group, rows.of(group), None if options.is_for_model else "group"),
        ids=rows.ids and read_names(rows.ids, rows.of(rows.ids), None),
        extra={name: side_fields.read_extra(own, rows) for name, own in roles.extras.items()},
        scale=scale,
        given={name: read_column(own, rows.of(own), True) for own, name in roles.given.items()},
        target_names=label.headings if label and kind == "multi_label" else None,
        row_numbers=rows.take(rows.numbers, rows.numbers.load()),
        image_paths=side_fields.read_images(rows),
        label_kind=kind,
        concept_kinds=kinds,
        cutoffs=cutoffs,
        exact_truth=options.exact_truth or "exact_truth" in notes,
    )
    check_no_copy(data, roles.concepts)
    digests = tuple(notes.get("encoder_digests", ()))
    return replace(data, joint_columns=tuple(roles.joint), encoder_digests=digests)


def _truth(roles: Roles, kinds: dict[str, str]) -> Any:
    """A fitted model can do without truth that cannot be read, unless the user asked for it."""
    rows, options = roles.rows, roles.rows.files.options
    try:
        return read_truth(
            roles.concepts.truths, list(roles.concepts.scores), rows, roles.mask, kinds
        )
    except InputError as error:
        if not options.is_for_model or options.unknown or options.truth:
            raise
        rows.files.log.warn("truth_not_read", f"The true concepts were not read. {error}")
        return None


def _class_order(roles: Roles, labels: Array | None) -> Array | None:
    """That of `--classes`, or of the archive's own list."""
    if stated := roles.rows.files.options.classes:
        return stated_order([own.strip() for own in stated.split(",")], labels)
    for key in ("prediction_classes", "classes", "class_names"):
        listed = roles.notes.get(key, [])
        if labels is not None and len(listed) > 1 and {*texts_of(labels).flat} <= {*listed}:
            return stated_order(typed(listed, fractions=True), labels)
    return None


def _for_model(data: ConceptData, roles: Roles) -> ConceptData:
    """With the model's own columns, and with truth only if it is whole."""
    options, log = roles.rows.files.options, roles.rows.files.log
    wanted = list(options.columns or ())
    data = apply_policy(data, options.unknown or ("hide" if wanted == data.names else "state"), log)
    if data.concepts is not None and not data.is_plain_truth:
        log.tell("The true concepts were not read: a model needs 0 or 1 for all (see --unknown).")
        data = replace(data, concepts=None, readings=None)
    return data if wanted == data.names else with_columns(data, wanted, {})


def _for_audit(data: ConceptData, roles: Roles) -> ConceptData:
    """With the metadata and any second look, and with notes on what an audit must know."""
    rows, concepts, files = roles.rows, roles.concepts, roles.rows.files
    check_one_scale(data)
    if roles.label and data.labels is not None and data.label_kind == "classes":
        check_are_classes(data.labels, roles.label.fields[0])
    for name in files.options.rechecked:
        sheet = truth_in(files.open(name), files, concepts)
        others = [own for own in files.columns(files.open(name)) if not is_key(own)]
        odd = [own.name for own in others if is_yes_or_no(own.load())]
        if not sheet or (odd and len(sheet) < sum(map(len, concepts.truths))):
            raise InputError(
                f"{name} has no column for {'some' if sheet else 'any'} of the concepts "
                f"{quoted(data.names)}, but it has {quoted(own.name for own in others) or 'none'}."
                "\nName its columns as the concepts, or leave others out with --ignore."
            )
        data = data.with_inputs(rechecked=read_truth([sheet], data.names, rows, None, {}))
    if concepts.left_out and data.predictions is not None:
        files.log.warn(
            "scores_left_out",
            f"The predictions may read the scores of {quoted(concepts.left_out)}, which were left "
            "out, so their reliance is not measured.",
            leaves_open=("reliance",),
        )
    check_split(rows, {own.field for part in concepts.truths for own in part.values()})
    if not roles.group and (stem := side_fields.shared_stem(rows, data.labels)):
        roles.metadata[stem] = stem.name
    names = [*data.names, *concepts.left_out]
    data = replace(
        data, metadata=side_fields.read_metadata(rows, roles.metadata, roles.task, names)
    )
    if files.idle_ignores:
        message = f"--ignore {quoted(files.idle_ignores)} left nothing out. Check its spelling."
        files.log.warn("nothing_ignored", message)
    data = without_repeats(data, rows, roles.group)
    return apply_policy(data, files.options.unknown or "hide", files.log)
