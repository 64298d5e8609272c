"""The rows and concepts that have truth, which may be a few among thousands."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from conceptleak.data.arrays import known_extent
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Notice, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR, UNKNOWN_SUFFIX, ConceptSchema
from conceptleak.data.text import counted
from conceptleak.data.types import Ints


@dataclass(frozen=True, eq=False)
class Annotated:
    """The part of the data that has truth.

    Attributes:
        rows: its rows' indices in the whole.
        concepts: its concepts' indices in the whole's schema.
        notices: what was left out, and what the figures then speak of.
    """

    data: ConceptData
    rows: Ints
    concepts: Ints
    notices: tuple[Notice, ...] = ()


def annotated(data: ConceptData) -> Annotated:
    """Only the rows and concepts with some truth. Data without any, or with all, stays whole."""
    everything = Annotated(data, np.arange(len(data)), np.arange(len(data.schema.concepts)))
    markers = _unknown_markers(data)
    if data.concepts is None or (data.is_plain_truth and not markers):
        return everything
    whole = data.concepts.astype(np.float32) if markers else data.concepts
    for marker, marked in markers.items():
        whole[np.ix_(whole[:, marker] == 1, np.array(marked))] = whole[:, marker] = np.nan
    has_row, has_column = known_extent(whole)
    if not has_row.any():
        return replace(everything, data=replace(data, concepts=None))
    rows, kept = np.flatnonzero(has_row), np.unique(data.schema.concept_of_column[has_column])
    schema, columns = data.schema.select([data.schema.concepts[index] for index in kept])
    cells = np.ix_(rows, np.array(columns))
    truth = whole[cells].astype(np.result_type(whole, np.float32), copy=False)
    has_gaps = bool(np.isnan(truth).any())
    if not has_gaps and not schema.columns_of_kind("ordinal", "continuous"):
        truth = truth.astype(np.uint8)

    n_without = len(data.schema.concepts) - len(markers) - len(kept)
    extra = {
        name: values
        for name, values in data.extra.items()
        if not n_without or owner_of(name, schema) is not None
    }
    part = replace(data, scores=data.scores[:, :0], concepts=None, extra=extra).take(rows)
    part = replace(
        part,
        scores=data.scores[cells],
        concepts=truth,
        schema=schema,
        readings=None if part.readings is None else part.readings[:, :, columns],
        rechecked=None if part.rechecked is None else part.rechecked[:, columns],
    )
    return Annotated(part, rows, kept, tuple(_notices(data, part, n_without, has_gaps)))


def _unknown_markers(data: ConceptData) -> dict[int, list[int]]:
    """For each column "NAME unknown" with a constant score, the columns of NAME."""
    names, markers = data.schema.names, {}
    for column, name in enumerate(names):
        if name.endswith(UNKNOWN_SUFFIX) and not np.ptp(data.scores[:, column]):
            stem = name.removesuffix(UNKNOWN_SUFFIX)
            markers[column] = [
                j
                for j, other in enumerate(names)
                if stem in (other, other.split(LEVEL_SEPARATOR)[0])
            ]
    return {column: marked for column, marked in markers.items() if marked}


def _notices(whole: ConceptData, part: ConceptData, n_without: int, has_gaps: bool) -> list[Notice]:
    n_concepts, n_all = len(part.schema.concepts), len(part.schema.concepts) + n_without
    sentences = []
    if len(part) < len(whole):
        sentences.append(
            f"{len(part):,} of {len(whole):,} rows have true concepts. They must have been chosen "
            "at random, by scores alone or by label alone: choosing mistakes can create a leak."
        )
    if n_without:
        sentences.append(
            f"{n_concepts:,} of {counted(n_all, 'concept')} have truth, and the leakage is that of "
            "their scores alone."
        )
    if has_gaps:
        sentences.append("Each score is hidden in the rows where its truth is unknown.")
    notices = [Notice("partial_truth", " ".join(sentences))] if sentences else []
    if left_out := [name for name in whole.extra if name not in part.extra]:
        message = (
            f"The leakage leaves out {quoted(left_out)}, which may rightly carry the concepts that "
            "have no truth. Annotate every concept to measure it."
        )
        notices.append(Notice("extra_left_out", message, may_hide=("leakage",)))
    return notices


def owner_of(extra_name: str, schema: ConceptSchema) -> int | None:
    """The column that an embedding named "COLUMN embedding" belongs to."""
    stem = extra_name
    while stem := stem.rpartition(" ")[0]:
        if stem in schema.names:
            return schema.names.index(stem)
    return None
