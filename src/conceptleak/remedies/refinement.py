"""Concept refinement: propose the concepts that a model's paths lack."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.features import check_finite, read_features
from conceptleak.data.labels import encode_classes
from conceptleak.data.progress import track
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.findings.refinement import (
    Proposal,
    Refinement,
    on_path,
    readable_scores,
    with_concept,
)
from conceptleak.findings.tree import HardCondition, inequality_text, rule_text
from conceptleak.leakage.measure import estimate_only
from conceptleak.leakage.sample import Sample
from conceptleak.stats.fdr import q_values
from conceptleak.stats.folds import assign_folds, pick_units
from conceptleak.stats.parallel import serial_blas
from conceptleak.stats.strata import Strata
from conceptleak.stats.threshold_search import Cut, best_cut, held_out_p_value
from conceptleak.trees.hard import grow_hard_tree
from conceptleak.trees.leaf_size import coarse_leaf_size

# The false discovery rate of proposals.
_LEVEL = 0.05
# These two decide only power.
_FEWEST_UNITS = 60
_MOST_ROWS = 100_000
_N_EXAMPLES = 8

_Kind = Literal["feature", "examples"]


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
        table, names = read_features(features, len(data), feature_names)
        check_finite(table, names)
    if data.ids is None:
        data = replace(data, ids=np.arange(len(data)))
    if len(data) > _MOST_ROWS:
        rows = np.random.default_rng(random_state).choice(len(data), _MOST_ROWS, replace=False)
        data, table = data.take(rows), table[rows]

    with serial_blas():
        study = _Study(data, table, names, random_state)
        paths = study.paths(min_samples_leaf)
        named = study.holding("feature", paths)
        unnamed = study.holding("examples", paths)
        served = [candidate.conditions for candidate in named]
        chosen = [
            *sorted([*named, *_shared(named)], key=lambda candidate: -candidate.cut.gain),
            *sorted((c for c in unnamed if c.conditions not in served), key=lambda c: -c.cut.gain),
        ][:max_proposals]
        proposals = [study.measure(candidate) for candidate in track(chosen, "Measuring proposals")]
    proposals.sort(key=lambda proposal: (proposal.kind != "feature", -proposal.label_bits))
    return Refinement(proposals=tuple(proposals), n_held_out=int(study.held_out.sum()))


@dataclass(frozen=True, eq=False)
class _Candidate:
    kind: _Kind
    conditions: tuple[HardCondition, ...]
    cut: Cut
    q_value: float


def _shared(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """For each feature that holds in several paths, the best cut, under their common conditions."""
    by_feature = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.cut.gain):
        by_feature[candidate.cut.column].append(candidate)
    return [
        _Candidate(
            "feature",
            tuple(c for c in alike[0].conditions if all(c in other.conditions for other in alike)),
            replace(alike[0].cut, gain=sum(other.cut.gain for other in alike)),
            alike[0].q_value,
        )
        for alike in by_feature.values()
        if len(alike) > 1
    ]


class _Study:
    """The rows, divided into a half to search and a half to hold out."""

    def __init__(self, data: ConceptData, table: Array, names: list[str], seed: int) -> None:
        assert data.concepts is not None and data.labels is not None and data.ids is not None
        self.data, self.concepts, self.ids, self.seed = data, data.concepts, data.ids, seed
        self.columns = {"feature": table, "examples": readable_scores(data)}
        self.names = {"feature": names, "examples": data.names}
        classes, self.codes = encode_classes(data.labels)
        self.n_classes = len(classes)
        keys = np.arange(len(data)) if data.groups is None else arrays.encode(data.groups)[1]
        groups = Strata.from_keys(keys)
        if len(groups) < _FEWEST_UNITS or self.n_classes < 2:
            raise InputError(
                f"There are {len(groups):,} {'rows' if data.groups is None else 'groups'} and "
                f"{self.n_classes:,} different labels. Refinement needs {_FEWEST_UNITS} or more of "
                "the former, and at least two classes."
            )
        random = np.random.default_rng(seed)
        self.held_out: Bools = assign_folds(self.codes, groups, 2, random) == 1
        self.is_unit = np.isin(np.arange(len(data)), pick_units(groups.ids, random))

    def paths(self, leaf_size: int | None) -> list[tuple[HardCondition, ...]]:
        rows = np.flatnonzero(~self.held_out)
        tree = grow_hard_tree(
            self.concepts[rows],
            self.codes[rows],
            self.n_classes,
            self.data.schema,
            min_samples_leaf=leaf_size or coarse_leaf_size(len(rows), self.n_classes),
        )
        return [self._shortened(tree.conditions(path)) for path in range(tree.n_paths)]

    def _shortened(self, conditions: Sequence[HardCondition]) -> tuple[HardCondition, ...]:
        """Without the conditions that the others imply in every row, the longest going first."""
        kept, schema = list(conditions), self.data.schema
        n_rows = on_path(kept, schema, self.concepts).sum()
        for condition in sorted(conditions, key=lambda condition: -len(condition.text)):
            others = [other for other in kept if other is not condition]
            if on_path(others, schema, self.concepts).sum() == n_rows:
                kept = others
        return tuple(kept)

    def _rows(self, conditions: Sequence[HardCondition], among: Bools) -> Ints:
        return np.flatnonzero(among & on_path(conditions, self.data.schema, self.concepts))

    def holding(self, kind: _Kind, paths: Sequence[tuple[HardCondition, ...]]) -> list[_Candidate]:
        """Each path's best cut, where it holds at a false discovery rate of 5 %."""
        values, tried, p_values = self.columns[kind], [], []
        for path in track(paths, "Searching paths"):
            rows = self._rows(path, ~self.held_out)
            cut = best_cut(values[rows], self.concepts[rows], self.codes[rows], self.n_classes)
            if cut is not None:
                rows = self._rows(path, self.held_out & self.is_unit)
                above = values[rows, cut.column].astype(np.float64) > cut.threshold
                p_values.append(held_out_p_value(cut, above, self.concepts[rows], self.codes[rows]))
                tried.append((path, cut))
        return [
            _Candidate(kind, path, cut, float(q_value))
            for (path, cut), q_value in zip(tried, q_values(np.array(p_values)), strict=True)
            if q_value <= _LEVEL
        ]

    def measure(self, candidate: _Candidate) -> Proposal:
        cut, kind = candidate.cut, candidate.kind
        rows = self._rows(candidate.conditions, self.held_out)
        values = self.columns[kind][rows, cut.column].astype(np.float64)
        meets, order = values > cut.threshold, np.argsort(-values, kind="stable")
        # With two classes, the concept is the side on which the second is commoner.
        is_below = self.n_classes == 2 and cut.class_shift[1] < cut.class_shift[0]
        if is_below:
            meets, order = ~meets, order[::-1]
        operator: Literal[">", "<="] = "<=" if is_below else ">"

        column = subject = self.names[kind][cut.column]
        if kind == "examples":
            subject = self.data.schema.score_name(cut.column, probability=self.data.scale != "raw")
        test = inequality_text(subject, not is_below, repr(cut.threshold).removesuffix(".0"))
        label_bits, before, after = self._bits(rows, meets)
        ids = self.ids[rows]
        return Proposal(
            name=rule_text([*candidate.conditions, test]),
            kind=kind,
            conditions=candidate.conditions,
            column=column,
            operator=operator,
            threshold=cut.threshold,
            n_rows=len(rows),
            q_value=candidate.q_value,
            label_bits=label_bits,
            leakage_bits=before,
            explained_bits=before - after,
            examples_with=tuple(map(arrays.plain, ids[order[meets[order]]][:_N_EXAMPLES])),
            examples_without=tuple(
                map(arrays.plain, ids[order[~meets[order]]][::-1][:_N_EXAMPLES])
            ),
            features=tuple(self.names["feature"]),
        )

    def _bits(self, rows: Ints, meets: Bools) -> list[float]:
        """What the new concept tells of the label, and the leakage before and after it is known."""
        before = self.data.take(rows)
        blank = np.zeros((len(rows), 1), dtype=np.uint8)

        def widened(scores: Array, new_score: Array, new_truth: Array) -> ConceptData:
            name = max(before.names, key=len) + "+"
            return replace(
                before,
                scores=np.column_stack([scores, new_score]).astype(scores.dtype),
                concepts=np.column_stack([self.concepts[rows], new_truth]).astype(np.uint8),
                schema=with_concept(before.schema, name),
            )

        alone = replace(widened(np.ones_like(before.scores), meets, blank), extra={}, scale="raw")
        share = len(rows) / self.held_out.sum()
        bits = []
        for variant in (alone, before, widened(before.scores, blank, meets)):
            assert variant.concepts is not None
            random = np.random.default_rng(self.seed)
            sample = Sample.of(variant, variant.concepts, self.codes[rows], random)
            bits.append(float(share * estimate_only(sample, random, 1)))
        return bits
