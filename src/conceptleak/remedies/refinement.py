"""Concept refinement: propose the concepts that a model's paths lack."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.features import read_features
from conceptleak.data.progress import track
from conceptleak.mixed.training_rows import plain_rows
from conceptleak.remedies.search import Search, shared_candidates
from conceptleak.report.results import Refinement
from conceptleak.stats.parallel import serial_blas

# Decides only power.
_MOST_ROWS = 100_000


def refine(
    data: ConceptData,
    features: Any = None,
    *,
    feature_names: Sequence[str] | None = None,
    min_samples_leaf: int | None = None,
    max_proposals: int = 10,
    random_state: int = 0,
) -> Refinement:
    """Propose sub-concepts for the paths that leak or stay impure.

    On half of the rows, each path of a hard tree is cut by the feature that best explains what
    the true concepts leave of the label. The other half tests and measures that cut. Where no
    feature holds, the path's best split on a score is offered with example rows. A feature that
    holds in several paths is also offered once, under only the conditions that they share.

    Args:
        data: Scores, true concepts and labels, for rows that the encoder has not seen. Groups are
            kept whole. Past 100,000 rows, a seeded sample is used.
        features: A frame or (rows, features) array of things that a person could read off a case.
            Blanks (NaN) go to the side of a threshold whose labels theirs are more like.
        feature_names: For an array's columns.
        min_samples_leaf: The fewest rows of a path, in the half that is searched. By default a
            twentieth of them, and at least 30.
    """
    if not isinstance(data, ConceptData) or data.concepts is None or data.labels is None:
        raise InputError(
            "Refinement needs scores, true concepts and labels. Pass conceptleak.read(file) or "
            "ConceptData.from_arrays(scores, labels, concepts=concepts)."
        )
    for option, value in (("min_samples_leaf", min_samples_leaf), ("max_proposals", max_proposals)):
        if value is not None and not (isinstance(value, Integral) and value >= 1):
            raise InputError(f"{option} is {value!r}. Pass a whole number of at least 1.")
    table, names = np.empty((len(data), 0)), list[str]()
    if features is not None:
        table, names = read_features(features, data, feature_names)
    examples_are = _kind_of_reference(data)
    whole, (data, rows) = data, plain_rows(data, "refine")
    if len(data) > _MOST_ROWS:
        sample = np.random.default_rng(random_state).choice(len(data), _MOST_ROWS, replace=False)
        data, rows = data.take(sample), rows[sample]
    if len(data) < len(whole):
        table = table[rows]
        data = replace(data, ids=rows) if examples_are == "positions" else data

    with serial_blas():
        search = Search(data, table, names, random_state)
        paths = search.paths(min_samples_leaf)
        named = search.holding("feature", paths)
        unnamed = search.holding("examples", paths)
        served = [candidate.conditions for candidate in named]
        chosen = [
            *sorted([*named, *shared_candidates(named)], key=lambda candidate: -candidate.cut.gain),
            *sorted((c for c in unnamed if c.conditions not in served), key=lambda c: -c.cut.gain),
        ][:max_proposals]
        proposals = [
            search.measure(candidate) for candidate in track(chosen, "Measuring proposals")
        ]
    proposals.sort(key=lambda proposal: (proposal.kind != "feature", -proposal.label_bits))
    return Refinement(
        proposals=tuple(proposals),
        n_held_out=int(search.held_out.sum()),
        classes=[arrays.plain(label) for label in search.classes],
        examples_are=examples_are,
    )


def _kind_of_reference(data: ConceptData) -> Literal["ids", "row_numbers", "positions"]:
    if data.ids is not None:
        return "ids"
    return "positions" if data.row_numbers is None else "row_numbers"
