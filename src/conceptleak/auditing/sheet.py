"""Chooses the rows and concepts to annotate, so that the audit of them stays valid.

Rows may be drawn at random, by their label, or by their disputes. Drawing them by the model's
mistakes about the label could create a leak. A sheet shows no score, label or earlier answer, since
an annotator would lean towards each.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from conceptleak.auditing.settings import check_settings
from conceptleak.data.annotated import annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells
from conceptleak.data.errors import InputError
from conceptleak.data.rows import group_codes
from conceptleak.data.schema import Concept
from conceptleak.data.targets import check_classes, single_targets
from conceptleak.data.text import counted
from conceptleak.data.types import Ints
from conceptleak.reliance.running import with_head
from conceptleak.reliance.weights import most_used_concepts
from conceptleak.stats.folds import pick_units

if TYPE_CHECKING:
    import pandas as pd

_FEWEST_ROWS = 20
_USUAL_ROWS, _USUAL_CONCEPTS = 200, 10
# A score's noise shows only among rows of one class. This decides only precision.
_ROWS_PER_CLASS = 4


@dataclass(frozen=True, eq=False)
class Sheet:
    """`rows` are in random order, so that the first few are a valid sample too.

    Attributes:
        how_drawn: the rows, in a sentence.
        worth: what filling it in can settle.
    """

    rows: Ints
    concepts: list[Concept]
    how_drawn: str
    worth: str


def annotate(
    data: ConceptData,
    *,
    disputed: bool = False,
    rows: int | None = None,
    concepts: int | None = None,
    head: Any = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """A blind sheet to fill in: a row for each case, and an empty column for each concept.

    Its index holds the ids, or else the rows' positions. Filled in, whole or in part, it goes to
    `data.with_inputs(concepts=sheet)`, or as `rechecked=sheet` if it is of disputed rows.

    Args:
        disputed: look again at the rows in which score and annotation differ, or annotators do.
        rows: how many, drawn at random. By default 200, or all the disputed ones.
        concepts: how many. By default the 10 that `head` uses most, or all the annotated ones.
        head: the model's own. Without one, a sparse head is fitted to choose the concepts.

    >>> import conceptleak as cl
    >>> data = cl.ConceptData.from_arrays([[2], [-3], [4]], concepts=[[1], [1], [1]])
    >>> cl.annotate(data, disputed=True)
         c0
    1  None
    """
    import pandas as pd

    if not isinstance(data, ConceptData):
        raise InputError("annotate takes what conceptleak.read or ConceptData.from_arrays gives.")
    check_settings(None, random_state, None)
    sheet = choose_sheet(data, head, rows, concepts, random_state, disputed=disputed)
    # A table of full length with numbers for an index is read by position.
    chosen = np.sort(sheet.rows) if len(sheet.rows) == len(data) else sheet.rows
    cells = np.full((len(chosen), len(sheet.concepts)), None)
    return pd.DataFrame(cells, data.row_keys[chosen], [concept.name for concept in sheet.concepts])


def choose_sheet(
    data: ConceptData,
    head: Any,
    n_rows: int | None,
    n_concepts: int | None,
    seed: int | None,
    *,
    disputed: bool = False,
) -> Sheet:
    if n_rows is not None and n_rows < _FEWEST_ROWS:
        raise InputError(f"rows (--rows) is {n_rows}. Fewer than {_FEWEST_ROWS} can show nothing.")
    if n_concepts is not None and n_concepts < 1:
        raise InputError(f"concepts (--concepts) is {n_concepts}. Give how many: 1 or more.")
    rng = np.random.default_rng(seed)
    if disputed:
        return _second_look(data, n_rows, n_concepts, rng)
    return _first_look(data, head, n_rows or _USUAL_ROWS, n_concepts or _USUAL_CONCEPTS, rng)


def _first_look(
    data: ConceptData, head: Any, n_rows: int, n_concepts: int, rng: np.random.Generator
) -> Sheet:
    """1/√n bounds the 95 % interval of an accuracy, and is about that of the named share."""
    rows, how = _draw_rows(data, n_rows, rng)
    # Concepts that are chosen on the sheet's own rows would look less pure there than they are.
    others = np.setdiff1d(np.arange(len(data)), rows)
    data, adapted = with_head(data, head)
    rest = data.take(others) if len(others) >= len(rows) else data
    chosen = most_used_concepts(rest, adapted, n_concepts)
    error = 1 / np.sqrt(len(rows))
    return Sheet(
        rows,
        [data.schema.concepts[index] for index in chosen],
        f"{counted(len(rows), 'row')}, drawn {how}.",
        f"They give each concept's accuracy, and the pooled named share, within about {error:.2f} "
        f"(95 % confidence). Four times as many rows give {error / 2:.2f}.",
    )


def _draw_rows(data: ConceptData, n_rows: int, rng: np.random.Generator) -> tuple[Ints, str]:
    units: Ints = np.arange(len(data))
    how = "at random"
    if data.groups is not None:
        units, how = pick_units(group_codes(data), rng), "at random, one of each group"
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


def _second_look(
    data: ConceptData, n_rows: int | None, n_concepts: int | None, rng: np.random.Generator
) -> Sheet:
    """The undisputed concepts of a row stay on the sheet, which thus hides what is disputed."""
    known = annotated(data)
    if known.data.concepts is None:
        raise InputError(
            "These rows have no true concepts, so nothing is disputed.\nGive the annotations "
            "(--truth), or leave out --disputed to write a first sheet."
        )
    concepts = [one for one in known.data.schema.concepts if one.kind != "continuous"]
    cells = disputed_cells(known.data)[:, [concept.columns[0] for concept in concepts]]
    chosen = np.sort(np.argsort(-cells.sum(axis=0), kind="stable")[:n_concepts])
    every = known.rows[cells[:, chosen].any(axis=1)]
    if not len(every):
        cause = "Scores and annotations agree" if concepts else "Every concept is a measurement"
        cause = "The true concepts are exact" if data.exact_truth else cause
        raise InputError(f"{cause}, so no row is disputed, and there is no sheet to write.")

    rows = rng.permutation(every)[:n_rows]
    how_drawn = f"All {counted(len(every), 'disputed row')}, in random order."
    worth = "Filled in, they settle whether a finding is the model's or the annotators'."
    if len(rows) < len(every):
        how_drawn = f"{len(rows):,} of the {len(every):,} disputed rows, drawn at random."
        n_worth = len(known.rows) * len(rows) // len(every)
        worth = (
            f"Filled in, they count as an audit of about {n_worth:,} of the {len(known.rows):,} "
            "rows. That can confirm a leak. It clears the model only if so many rows would show a "
            "small one, which takes several hundred at least."
        )
    if cells.sum() > cells[:, chosen].sum():
        worth += " The concepts that were left out stay disputed, and may keep the verdict open."
    return Sheet(rows, [concepts[index] for index in chosen], how_drawn, worth)
