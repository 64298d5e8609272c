"""Chooses the rows and concepts to annotate, so that the audit of them stays valid.

Rows may be drawn at random, or by their label. Drawing them by the model's mistakes could create a
leak. The sheet shows neither scores nor labels, since an annotator would lean towards both.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.schema import Concept
from conceptleak.data.targets import check_classes, single_targets
from conceptleak.data.text import counted
from conceptleak.data.types import Array, Ints
from conceptleak.reliance.head import with_head
from conceptleak.reliance.weights import most_used_concepts
from conceptleak.stats.folds import pick_units

# A score's noise shows only among rows of one class. This decides only precision.
_ROWS_PER_CLASS = 4


@dataclass(frozen=True, eq=False)
class Sheet:
    """`rows` are in random order, so that the first few are a valid sample too."""

    rows: Ints
    concepts: list[Concept]
    how_drawn: str

    def columns(self, data: ConceptData) -> dict[str, Array]:
        """What names each row, and an empty column for each concept."""
        if data.ids is not None and len(set(map(str, data.ids)) - {""}) == len(data):
            name = str(data.source.get("id") or "id")
            columns = {"id" if name.startswith("Unnamed") else name: data.ids[self.rows]}
        else:
            numbers = np.arange(1, len(data) + 1) if data.row_numbers is None else data.row_numbers
            columns = {"row": numbers[self.rows]}
        if data.image_paths is not None and not np.array_equal(data.image_paths, data.ids):  # type: ignore[arg-type]
            columns["image"] = data.image_paths[self.rows]
        return columns | {concept.name: np.full(len(self.rows), None) for concept in self.concepts}


def choose_sheet(data: ConceptData, head: Any, n_rows: int, n_concepts: int, seed: int) -> Sheet:
    rng = np.random.default_rng(seed)
    rows, how_drawn = _draw_rows(data, n_rows, rng)
    # Concepts that are chosen on the sheet's own rows would look less pure there than they are.
    others = np.setdiff1d(np.arange(len(data)), rows)
    data, adapted = with_head(data, head)
    rest = data.take(others) if len(others) >= len(rows) else data
    chosen = most_used_concepts(rest, adapted, n_concepts)
    return Sheet(rows, [data.schema.concepts[index] for index in chosen], how_drawn)


def _draw_rows(data: ConceptData, n_rows: int, rng: np.random.Generator) -> tuple[Ints, str]:
    units: Ints = np.arange(len(data))
    how = "at random"
    if data.groups is not None:
        units, how = pick_units(encode(data.groups)[1], rng), "at random, one of each group"
    units = rng.permutation(units)
    check_classes(data)
    codes = single_targets(data)[0].codes[units]
    classes = rng.permutation(np.unique(codes))
    if n_rows < min(len(units), _ROWS_PER_CLASS * len(classes)):
        enough = 1 + np.searchsorted(np.cumsum(np.bincount(codes)[classes]), n_rows)
        kept = classes[: max(2, n_rows // _ROWS_PER_CLASS, int(enough))]
        if len(kept) < len(classes):
            units = units[np.isin(codes, kept)]
            how += f", from {len(kept):,} random classes so that several rows share each"
    return units[:n_rows], how


def precision(n_rows: int) -> str:
    """What this many annotated rows buy, and what fewer or more would.

    1/√n bounds the 95 % interval of an accuracy, and is about that of the named share on real
    models (docs/validation/meaning.md).
    """
    half, whole, more = (1 / np.sqrt(max(1, count)) for count in (n_rows // 2, n_rows, 4 * n_rows))
    return (
        f"{counted(n_rows, 'row')} give each concept's accuracy, and the pooled named share, "
        f"within about {whole:.2f}\n(95 % confidence). Half as many give {half:.2f}, and four "
        f"times as many {more:.2f}."
    )
