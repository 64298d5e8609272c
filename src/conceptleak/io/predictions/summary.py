"""What was understood: as plain data, and as the lines that every command prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from conceptleak.data.arrays import known_extent
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import quoted
from conceptleak.data.text import counted
from conceptleak.data.types import Json
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import NAMELESS, ROW_NUMBERS_KEY
from conceptleak.io.predictions.columns import Column
from conceptleak.io.predictions.roles import Roles
from conceptleak.io.predictions.scores import SCALE_NAMES

_MOST_CLASSES_SHOWN = 3
# Names are listed while they fit in so many characters, which keeps each line to one row.
_WIDTH_OF_NAMES = 50


def describe(data: ConceptData, roles: Roles) -> Json:
    """The content of `ConceptData.source`."""
    files, options = roles.rows.files, roles.rows.files.options
    unread = [own.name for own in files.free(*files.sources) if not own.name.startswith(NAMELESS)]
    left_out = [*roles.concepts.left_out, *unread]
    others = {
        "Extra": data.extra,
        "Given": data.given,
        "Metadata": data.metadata,
        "Left out": left_out,
    }
    last = [f"{title}: {_listed(names)}." for title, names in others.items() if names]
    is_named = options.scale == "auto" and "scale" not in roles.notes
    return {
        "files": files.opener.opened,
        "parts": [] if ROW_NUMBERS_KEY in files.main.fields else list(map(list, files.main.parts)),
        "options": options.as_flags(),
        "keywords": options.keywords(),
        "from_python": False,
        "n_rows": len(data),
        "n_rows_in_files": roles.rows.n_rows,
        "label": roles.label and roles.label.fields[0].name,
        "predictions": next((field.name for field in roles.outputs), None),
        "id": roles.rows.ids and roles.rows.ids.name,
        "group": roles.group and roles.group.name,
        "where": list(options.where),
        "unknown": options.unknown,
        "concepts": [concept.name for concept in data.schema.concepts],
        "columns": {n: c.field.name for n, c in roles.concepts.scores.items() if c.index is None},
        "scale": data.scale,
        "scale_from": ("names" if is_named else "option") if data.is_scale_stated else "values",
        "scale_stated": data.is_scale_stated,
        "joint_columns": roles.joint,
        "left_out": left_out,
        "summary": [*_lines(data, roles), *files.log.lines, *[" ".join(last)] * bool(last)],
    }


def _listed(names: Collection[str]) -> str:
    widths = np.cumsum([len(name) + 4 for name in names])
    return quoted(names, max(1, int(np.count_nonzero(widths <= _WIDTH_OF_NAMES))))


def _lines(data: ConceptData, roles: Roles) -> Iterator[str]:
    home = roles.rows.files.main

    def origin(fields: Collection[Field], names: Collection[str] = ()) -> str:
        source = next(iter(fields)).source
        shown = quoted(names or [field.name for field in fields], most=2)
        return (
            source.name
            if len(source.fields) == 1
            else shown + f" of {source.name}" * (source is not home)
        )

    def patterns(columns: Collection[Column]) -> str:
        return origin([own.field for own in columns], dict.fromkeys(own.pattern for own in columns))

    line = f"Read {counted(len(data), 'row')} from {home.name}"
    line += f", with ids in {origin([roles.rows.ids])}" if roles.rows.ids else ""
    if roles.group and data.groups is not None:
        line += (
            f", in {counted(len(set(data.groups.tolist())), 'group')} by {origin([roles.group])}"
        )
    yield f"{line}."
    line = f"Label: {_label_text(data, origin(roles.label.fields) if roles.label else '')}."
    if data.predictions is not None:
        order = data.prediction_classes if data.class_order is None else data.class_order
        is_lone = data.predictions.shape[1:] == (1,) and not any(roles.outputs.values())
        whose = f', as that of "{order[-1]}"' if is_lone and order is not None else ""
        line += f" Predictions: {origin(roles.outputs)}{whose}."
    yield line
    concepts = data.schema.concepts
    kinds = Counter(concept.kind for concept in concepts if not concept.is_binary)
    counts = "".join(f", {count:,} {kind}" for kind, count in kinds.items())
    names = _listed([concept.name for concept in concepts])
    yield f"Concepts ({len(concepts):,}{counts}): {names}."
    scale = SCALE_NAMES[data.scale] + " by their values" * (not data.is_scale_stated)
    truth = _truth_text(data, " and ".join(patterns(own.values()) for own in roles.concepts.truths))
    yield f"Scores: {patterns(roles.concepts.scores.values())}, {scale}. True concepts: {truth}."


def _label_text(data: ConceptData, origin: str) -> str:
    if data.labels is None:
        return "none"
    if data.label_kind == "multi_label":
        return f"{origin}, {counted(len(data.target_names), 'target')}"
    if data.label_kind == "numeric":
        return f"{origin}, a number from {data.labels.min():g} to {data.labels.max():g}"
    classes = np.unique(data.labels)
    listed = f" ({', '.join(map(str, classes))})" if len(classes) <= _MOST_CLASSES_SHOWN else ""
    return f"{origin}, {counted(len(classes), 'class')}{listed}"


def _truth_text(data: ConceptData, origin: str) -> str:
    if data.concepts is None or data.is_plain_truth:
        return "none" if data.concepts is None else origin
    rows, columns = known_extent(data.concepts)
    if not (rows.all() and columns.all()):
        n_concepts = len(np.unique(data.schema.concept_of_column[columns]))
        origin += f", for {counted(n_concepts, 'concept')} in {counted(int(rows.sum()), 'row')}"
    n_unknown = int(np.isnan(data.concepts[np.ix_(rows, columns)]).sum())
    return f"{origin}; {counted(n_unknown, 'cell')} unknown" if n_unknown else origin
