"""What was understood: as plain data, and as the lines that every command prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import quoted
from conceptleak.data.known import known_extent
from conceptleak.data.text import counted
from conceptleak.data.types import Json
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.predictions.columns.pairing import Candidate
from conceptleak.io.predictions.outputs import OutputFields
from conceptleak.io.predictions.roles import Roles
from conceptleak.io.predictions.scores import SCALE_NAMES
from conceptleak.io.tables.open_files import OpenFiles

_MOST_CLASSES_SHOWN = 6
_SCALE_REASONS = {
    "option": "as stated",
    "names": "going by the name",
    "values": "guessed from the values (for margins or similarities, give --scale raw)",
}


def describe(
    data: ConceptData, files: OpenFiles, roles: Roles, output: OutputFields | None, scale_from: str
) -> Json:
    """The content of `ConceptData.source`."""
    options, id_fields = files.options, roles.id_fields
    left_out = dict.fromkeys(
        name
        for source in files.truth_first[::-1]
        for name, field in source.fields.items()
        if field not in files.used
    )
    lines = [
        *_lines(data, roles, output, scale_from, is_for_model=options.is_for_model),
        *files.log.lines,
        f"Left out: {quoted(left_out, most=20) or 'nothing'}.",
    ]
    return {
        "files": files.opener.opened,
        "options": options.as_flags(),
        "from_python": False,
        "keywords": {
            n: v
            for n, v in vars(options).items()
            if f"--{n}".replace("_", "-") in {w.partition("=")[0] for w in options.as_flags()}
        },
        "n_rows": len(data),
        "label": roles.label.first.name if roles.label and data.labels is not None else None,
        "predictions": output.fields[0].name if output else None,
        "id": id_fields.id.name if id_fields.id else None,
        "group": id_fields.group.name if id_fields.group and data.groups is not None else None,
        "where": list(options.where),
        "unknown": options.unknown,
        "concepts": [concept.name for concept in data.schema.concepts],
        "scale": data.scale,
        "scale_from": scale_from,
        "scale_stated": scale_from != "values",
        "joint_columns": roles.joint_columns,
        "left_out": list(left_out),
        "summary": lines,
    }


def _lines(
    data: ConceptData,
    roles: Roles,
    output: OutputFields | None,
    scale_from: str,
    *,
    is_for_model: bool,
) -> Iterator[str]:
    home, id_fields = roles.score_fields[0].source, roles.id_fields
    yield f"Read {counted(len(data), 'row')} from {home.name}."
    if roles.label is None or data.labels is None:
        yield "Label: none."
    else:
        yield f"Label: {_origin(roles.label.fields, home)}, {_label_text(data)}."

    concepts = data.schema.concepts
    kinds = Counter(concept.kind for concept in concepts if not concept.is_binary)
    counts = "".join(f", {count:,} {kind}" for kind, count in kinds.items())
    yield f"Concepts ({len(concepts):,}{counts}): {quoted((c.name for c in concepts), most=12)}."
    yield f"Scores: {_origins([pair.score for pair in roles.pairs], home)}."
    if is_for_model and scale_from == "values":
        yield "Scale: the model's own, unless the values rule it out."
    elif (data.scale, scale_from) == ("raw", "values"):
        yield "Scale: raw scores, as the true concepts are grades or measurements."
    else:
        yield f"Scale: {SCALE_NAMES[data.scale]}, {_SCALE_REASONS[scale_from]}."
    truths = [pair.truth for pair in roles.pairs if pair.truth]
    if data.concepts is not None:
        yield f"True concepts: {_origins(truths, home)}{_unknown_text(data)}."
    elif truths and not is_for_model:
        yield f"True concepts: none, as every cell of {_origins(truths, home)} is blank."
    else:
        yield "True concepts: none."
    if output:
        yield f"Predictions: {_origin(output.fields, home)}, {_prediction_text(data)}."
    if data.extra:
        yield f"Read with the scores: {quoted(data.extra)}."
    if data.given:
        yield f"Given: {quoted(data.given)}."
    if id_fields.id and data.ids is not None:
        yield f"Ids: {_origin([id_fields.id], home)}."
    if id_fields.group and data.groups is not None:
        n_groups = counted(len(encode(data.groups)[0]), "group")
        yield f"Groups: {_origin([id_fields.group], home)}, {n_groups}."
    if roles.images and data.image_paths is not None:
        yield f"Image paths: {_origin([roles.images], home)}."


def _origin(fields: Sequence[Field], home: Source) -> str:
    first, more = fields[0], f" and {len(fields) - 1:,} more" if len(fields) > 1 else ""
    is_home = first.source is home and len(home.fields) > 1
    return f'{home.noun} "{first.name}"{more}' if is_home else f"{first}{more}"


def _origins(candidates: Sequence[Candidate], home: Source) -> str:
    first = candidates[0].column
    if first.index is not None:
        return _origin([first.field], home)
    patterns = dict.fromkeys(candidate.affix for candidate in candidates)
    shown = quoted(("NAME" if pattern == "*" else pattern for pattern in patterns), most=3)
    sources = dict.fromkeys(candidate.column.field.source for candidate in candidates)
    files = " and ".join(source.name for source in sources)
    return f"columns {shown}" + ("" if list(sources) == [home] else f" of {files}")


def _label_text(data: ConceptData) -> str:
    assert data.labels is not None
    if data.label_kind == "multi_label":
        return f"{counted(len(data.target_names), 'target')} ({quoted(data.target_names)})"
    if data.label_kind == "numeric":
        return f"a number from {data.labels.min():g} to {data.labels.max():g}"
    classes, codes = encode(data.labels)
    if len(classes) > _MOST_CLASSES_SHOWN:
        return counted(len(classes), "class")
    counts = zip(classes, np.bincount(codes), strict=True)
    return f"{counted(len(classes), 'class')} ({', '.join(f'{name}: {n:,}' for name, n in counts)})"


def _unknown_text(data: ConceptData) -> str:
    assert data.concepts is not None
    if data.is_plain_truth:
        return ""
    rows, columns = known_extent(data.concepts)
    n_concepts = len(np.unique(data.schema.concept_of_column[columns]))
    parts = []
    if not (rows.all() and columns.all()):
        parts.append(f", for {counted(n_concepts, 'concept')} in {counted(int(rows.sum()), 'row')}")
    if n_unknown := int(np.isnan(data.concepts[np.ix_(rows, columns)]).sum()):
        parts.append(f"; {counted(n_unknown, 'blank or uncertain cell')} read as unknown")
    return "".join(parts) + ("; the rest is unknown" if len(parts) == 1 and not n_unknown else "")


def _prediction_text(data: ConceptData) -> str:
    assert data.predictions is not None
    if data.predictions.ndim == 1:
        return f"a {'number' if data.label_kind == 'numeric' else 'class'} for each row"
    if data.predictions.shape[1] > 1 or data.prediction_classes is None:
        return f"a score for each {'target' if data.label_kind == 'multi_label' else 'class'}"
    return f'the score of the class "{data.prediction_classes[-1]}"'
