"""The audit's sources and dormant candidates, with what a page shows of each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from conceptleak.data.types import Bools, Floats
from conceptleak.design import Design
from conceptleak.findings.examples import examples_at
from conceptleak.findings.sources import Dormant, End, Level, Source
from conceptleak.reliance.measure import with_every_concept
from conceptleak.sources.candidates import Candidate
from conceptleak.sources.harm import if_broken
from conceptleak.sources.ranking import FEWEST_UNITS, Link, Search
from conceptleak.sources.terms import Terms

_N_BINS, _MOST_LEVELS, _N_EXAMPLES = 5, 8, 6


@dataclass(frozen=True)
class Naming:
    """The fields of the same names in an audit. `n_candidates` is 0 if none could be searched."""

    sources: list[Source] = field(default_factory=list)
    dormant: list[Dormant] = field(default_factory=list)
    unnamed_share: float | None = None
    n_candidates: int = 0


def start_search(design: Design, candidates: Sequence[Candidate]) -> tuple[Design, Search | None]:
    """The rows that can be searched, and their search if they are enough.

    Predictions read every score, so they serve only where every concept has truth.
    """
    complete = None if design.data.predictions is None else with_every_concept(design)
    by_probe = True
    if isinstance(complete, Design) and len(complete.rows) >= FEWEST_UNITS:
        design, by_probe = complete, False
    if design.data.concepts is None or len(design.sample.units) < FEWEST_UNITS:
        return design, None
    return design, Search(design, candidates, by_probe=by_probe) if np.ptp(design.codes) else None


def name_leak(design: Design, candidates: Sequence[Candidate]) -> Naming:
    """What one target's leak goes with.

    Args:
        design: of all the audited rows. Names come from its undisputed ones, and harm from all.
        candidates: with a value for each of the target's rows.
    """
    design, search = start_search(design, candidates) if candidates else (design, None)
    if search is None:
        return Naming()
    sources = []
    for link in search.sources():
        assert link.share is not None
        low, high = np.clip(link.share.interval(), 0, 1).tolist()
        figure, n_rows = (None, None) if search.by_probe else if_broken(design, link.terms)
        figures = {"if_broken": figure, "effective_rows": n_rows, **_described(search, link)}
        sources.append(Source(share=link.share.value, low=low, high=high, **figures))
    dormant = [Dormant(**_described(search, link)) for link in search.dormant()]
    unnamed = max(0.0, 1 - sum(source.share for source in sources)) if search.is_leaking else None
    return Naming(sources, dormant, unnamed, len(candidates))


def _described(search: Search, link: Link) -> dict[str, Any]:
    rows, target, candidate = search.searched, search.design.target, link.terms.candidate
    basis, values = rows.whitened(link.terms.at(rows.rows))[0], candidate.at(rows.rows)
    followed = rows.predictions if link.share is None else rows.labels
    by_class = np.abs(((basis @ followed.T) * (basis @ rows.predictions.T)).sum(axis=0))
    shown = 1 if len(by_class) == 2 else int(by_class.argmax())
    members = _members(link.terms, values)
    levels = [
        Level(
            name=name,
            n_rows=int(inside.sum()),
            label=float(rows.labels[shown, inside].mean()),
            prediction=float(rows.predictions[shown, inside].mean()),
        )
        for name, inside in members.items()
    ]
    by_effect = sorted(levels, key=lambda level: level.prediction)
    extremes = by_effect[: _MOST_LEVELS // 2] + by_effect[-_MOST_LEVELS // 2 :]
    if candidate.kind == "column" and target.data.image_paths is None:
        ends = {}  # The plot says all there is to see.
    elif link.terms.is_line:
        order = np.argsort(values)[: np.isfinite(values).sum()]
        ends = {"highest": order[::-1], "lowest": order}
    else:
        order = np.argsort(rows.predictions[shown])
        pairs = ((by_effect[-1].name, order[::-1]), (by_effect[0].name, order))
        ends = {name: ranked[members[name][ranked]] for name, ranked in pairs}
    return {
        "name": candidate.name,
        "kind": candidate.kind,
        "p_value": link.p_value,
        "of_class": None if target.edges is not None else shown,
        "levels": [level for level in levels if level in extremes],
        "ends": [
            End(
                name=name,
                examples=examples_at(target.data, rows.rows[end[:_N_EXAMPLES]], target.codes),
            )
            for name, end in ends.items()
        ],
    }


def _members(terms: Terms, values: Floats) -> dict[str, Bools]:
    """The rows of each level, or of each fifth of a measurement."""
    spell, known = terms.candidate.spell, np.isfinite(values)
    if terms.is_line:
        edges = np.unique(
            np.quantile(values[known], np.arange(1, _N_BINS) / _N_BINS, method="lower")
        )
        inner = [f"{spell(low)} to {spell(high)}" for low, high in pairwise(edges)]
        names = [f"up to {spell(edges[0])}", *inner, f"over {spell(edges[-1])}"]
        if terms.candidate.kind == "phrase" and len(names) == _N_BINS:  # Cosines tell nobody much.
            names = ["lowest fifth", "second", "third", "fourth", "highest fifth"]
        bins = np.searchsorted(edges, values)
        members = {name: known & (bins == index) for index, name in enumerate(names)}
    else:
        members = {spell(point): values == point for point in terms.points}
        members["(others)"] = known & ~np.isin(values, terms.points)
    members["(blank)"] = ~known
    return {name: inside for name, inside in members.items() if inside.any()}
