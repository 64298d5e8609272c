"""Concept refinement: propose the concepts that a model lacks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.derived import readable_scores
from conceptleak.data.errors import InputError
from conceptleak.data.features import read_columns
from conceptleak.data.progress import track
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.findings.refinement import Proposal
from conceptleak.mixed.training_rows import plain_rows
from conceptleak.remedies.proposals import proposal_of
from conceptleak.remedies.search import Rule, RuleSearch
from conceptleak.report.results import Refinement
from conceptleak.sources.candidates import Candidate, column_candidates
from conceptleak.sources.ranking import FEWEST_UNITS, Search
from conceptleak.stats.parallel import serial_blas

# Splits on scores are offered unless features explain this share of the leak.
_MOSTLY_NAMED = 0.5


def refine(
    data: ConceptData,
    features: Any = None,
    *,
    feature_names: Sequence[str] | None = None,
    min_samples_leaf: int | None = None,
    max_proposals: int = 10,
    random_state: int = 0,
) -> Refinement:
    """Propose new concepts: first those that explain the leak, then others that tell the label.

    Features are ranked as an audit ranks its sources, and each becomes at most one rule. Half of
    the rows choose it, and the other half test and measure it. Where features leave most of the
    leak unexplained, splits on scores follow, with example rows to name them by.

    Args:
        data: Scores, true concepts and labels, for rows that the encoder has not seen. Groups are
            kept whole, and disputed rows are set aside. Past 50,000 rows, a seeded sample is used.
        features: A frame, a mapping or a (rows, features) array of things that a person could read
            off a case: numbers, text or dates, with blanks. By default `data.metadata`.
        feature_names: For an array's columns.
        min_samples_leaf: The fewest rows of a path, in the half that is searched. By default a
            twentieth of them, and at least 30.

    Examples:
        >>> import numpy as np
        >>> import conceptleak as cl
        >>> fever, dose, noise = np.random.default_rng(0).integers(4, size=(3, 400))
        >>> scores = (4.0 * (fever > 1) - 3 + 0.5 * dose + 0.1 * noise)[:, None]
        >>> data = cl.ConceptData.from_arrays(scores, dose > 1, concepts=fever[:, None] > 1)
        >>> cl.refine(data, {"dose": dose, "noise": noise}).proposals[0].name
        'dose > 1.5'
    """
    if not isinstance(data, ConceptData) or data.concepts is None or data.labels is None:
        raise InputError(
            "Refinement needs scores, true concepts and labels. Pass conceptleak.read(file) or "
            "ConceptData.from_arrays(scores, labels, concepts=concepts)."
        )
    for option, value in (("min_samples_leaf", min_samples_leaf), ("max_proposals", max_proposals)):
        if value is not None and not (isinstance(value, Integral) and value >= 1):
            raise InputError(f"{option} is {value!r}. Pass a whole number of at least 1.")
    columns = data.metadata if features is None else read_columns(features, data, feature_names)
    examples_are = _kind_of_reference(data)
    whole, (data, rows) = data, plain_rows(data, "refine")
    if len(data) < len(whole):
        columns = {name: cells[rows] for name, cells in columns.items()}
        data = replace(data, ids=rows) if examples_are == "positions" else data

    design = Design.of(single_targets(data)[0], random_state, n_jobs=1)
    if len(design.units) < FEWEST_UNITS or not np.ptp(design.codes):
        raise InputError(
            f"There are {len(design.units):,} {'rows' if data.groups is None else 'groups'} and "
            f"{len(design.target.classes):,} different labels. Refinement needs {FEWEST_UNITS} or "
            "more of the former, and at least two classes."
        )
    candidates, left_out = column_candidates(data, columns, may_decide_label=True)
    with serial_blas():
        # Whatever the scores hold may be a concept, whether or not this head reads it.
        search = Search(design, candidates, by_probe=True)
        proposals = _propose(search, candidates, min_samples_leaf, max_proposals)
    return Refinement(
        proposals=tuple(replace(one, features=tuple(columns)) for one in proposals),
        n_held_out=len(search.testing.rows),
        classes=design.target.classes,
        examples_are=examples_are,
        left_out=left_out,
        reads_metadata=features is None,
        n_set_aside=len(design.rows) - len(search.design.rows),
        is_mostly_disputed=search.is_mostly_disputed,
    )


def _propose(
    search: Search, features: Sequence[Candidate], leaf_size: int | None, most: int
) -> list[Proposal]:
    whole = RuleSearch(search, leaf_size)
    shares = {link.terms.candidate: link.share.value for link in search.sources() if link.share}
    # With the sources taken out, a feature that only goes with one of them adds nothing.
    rest = RuleSearch(search, leaf_size) if shares else whole
    others = rest.holding(rest.leading([one for one in features if one not in shares]))
    named = [*whole.holding(list(shares)), *sorted(others, key=lambda rule: -rule.cut.gain)]
    proposals = [
        replace(
            proposal_of(rule, "feature", search, whole.held_out(rule)),
            share=shares.get(rule.candidate),
        )
        for rule in track(named[:most], "Measuring proposals")
    ]
    if sum(shares.values()) < _MOSTLY_NAMED and not search.is_mostly_disputed:
        data = search.design.target.data
        scores = zip(data.names, readable_scores(data).T, strict=True)
        splits = whole.holding(whole.leading([Candidate(name, "column", z) for name, z in scores]))
        splits = [rule for rule in splits if not any(_serves(one, rule) for one in proposals)]
        splits = sorted(splits, key=lambda rule: -rule.cut.gain)[: most - len(proposals)]
        proposals += [proposal_of(one, "examples", search, whole.held_out(one)) for one in splits]
    return sorted(proposals, key=_rank)


def _serves(proposal: Proposal, split: Rule) -> bool:
    """Whether it explains most of the leakage on a path that holds the split's."""
    is_wider = all(condition in split.conditions for condition in proposal.conditions)
    return is_wider and proposal.explained_bits > _MOSTLY_NAMED * proposal.leakage_bits > 0


def _rank(proposal: Proposal) -> tuple[bool, float, float, float]:
    """Under a hundredth of a bit, what is explained is noise."""
    explained = max(0.0, round(proposal.explained_bits, 2))
    return proposal.kind != "feature", -(proposal.share or 0.0), -explained, -proposal.label_bits


def _kind_of_reference(data: ConceptData) -> Literal["ids", "row_numbers", "positions"]:
    if data.ids is not None:
        return "ids"
    return "positions" if data.row_numbers is None else "row_numbers"
