"""The lines that say what was understood."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import quoted
from conceptleak.data.text import counted
from conceptleak.io.formats.fields import Field
from conceptleak.io.predictions.columns.pairing import Candidate, Pair
from conceptleak.io.predictions.scores import SCALE_NAMES
from conceptleak.io.tables.ids import IdFields
from conceptleak.io.tables.labels import LabelFields

_MOST_CLASSES_SHOWN = 6


def summarise(
    data: ConceptData,
    pairs: Sequence[Pair],
    label: LabelFields | None,
    id_fields: IdFields,
    remarks: Sequence[str],
    *,
    is_for_model: bool,
) -> list[str]:
    source, home = data.source, pairs[0].score.column.field.source

    def origin(field: Field) -> str:
        return (
            f'{home.noun} "{field.name}"'
            if field.source is home and len(home.fields) > 1
            else str(field)
        )

    def origins(candidates: Sequence[Candidate]) -> str:
        first = candidates[0].column
        if first.index is not None:
            return origin(first.field)
        patterns = Counter(
            candidate.column.field.name.replace(candidate.stem, "*", 1) for candidate in candidates
        )
        shown = quoted(("NAME" if pattern == "*" else pattern for pattern in patterns), most=3)
        return f"columns {shown}" + (
            "" if first.field.source is home else f" of {first.field.source.name}"
        )

    lines = [f"Read {counted(len(data), 'row')} from {home.name}."]
    if label is None or data.labels is None:
        lines.append("Label: none.")
    else:
        classes, codes = encode(data.labels)
        where = origin(label.first) + (
            f" and {len(label.fields) - 1} more" if label.classes else ""
        )
        counts = ", ".join(
            f"{name}: {count:,}"
            for name, count in zip(classes[:_MOST_CLASSES_SHOWN], np.bincount(codes), strict=False)
        )
        detail = f" ({counts})" if len(classes) <= _MOST_CLASSES_SHOWN else ""
        lines.append(f"Label: {where}, {counted(len(classes), 'class')}{detail}.")

    concepts = data.schema.concepts
    levelled = f", {len(data.schema.categorical):,} categorical" if data.schema.categorical else ""
    names = quoted((concept.name for concept in concepts), most=12)
    lines.append(f"Concepts ({len(concepts):,}{levelled}): {names}.")
    reason = {
        "option": "as stated",
        "names": "going by the name",
        "values": "guessed from the values (for margins or similarities, give --scale raw)",
    }[source["scale_from"]]
    lines.append(f"Scores: {origins([pair.score for pair in pairs])}.")
    if is_for_model and source["scale_from"] == "values":
        lines.append("Scale: the model's own, unless the values rule it out.")
    else:
        lines.append(f"Scale: {SCALE_NAMES[data.scale]}, {reason}.")
    truths = [pair.truth for pair in pairs if pair.truth]
    lines.append(f"True concepts: {origins(truths) if data.concepts is not None else 'none'}.")
    if data.extra:
        lines.append(f"Read with the scores: {quoted(data.extra)}.")
    if id_fields.id and data.ids is not None:
        lines.append(f"Ids: {origin(id_fields.id)}.")
    if id_fields.group and data.groups is not None:
        lines.append(
            f"Groups: {origin(id_fields.group)}, {counted(len(encode(data.groups)[0]), 'group')}."
        )
    return [*lines, *remarks, f"Left out: {quoted(source['left_out'], most=20) or 'nothing'}."]
