"""The search for a missing concept on half of the rows, and its test on the other half."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.derived import meets, readable_scores, with_concept
from conceptleak.data.errors import InputError
from conceptleak.data.labels import encode_classes
from conceptleak.data.progress import track
from conceptleak.data.types import Array, Bools, Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.codec import Label
from conceptleak.findings.examples import examples_at
from conceptleak.findings.refinement import (
    Proposal,
)
from conceptleak.findings.tree import HardCondition, inequality_text, rule_text
from conceptleak.leakage.assessment import estimate_only
from conceptleak.leakage.readable_split import describe_sides
from conceptleak.leakage.sample import Sample
from conceptleak.stats.fdr import q_values
from conceptleak.stats.folds import assign_folds, pick_units
from conceptleak.stats.strata import Strata
from conceptleak.stats.threshold_search import Cut, best_cut, held_out_p_value
from conceptleak.trees.hard import grow_hard_tree
from conceptleak.trees.leaf_size import coarse_leaf_size

# Decides only power.
_FEWEST_UNITS = 60
_N_EXAMPLES = 8

_Kind = Literal["feature", "examples"]


@dataclass(frozen=True, eq=False)
class Candidate:
    kind: _Kind
    conditions: tuple[HardCondition, ...]
    cut: Cut
    q_value: float


def shared_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """For each feature that holds in several paths, the best cut, under their common conditions."""
    by_feature = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.cut.gain):
        by_feature[candidate.cut.column].append(candidate)
    return [
        Candidate(
            "feature",
            tuple(c for c in alike[0].conditions if all(c in other.conditions for other in alike)),
            replace(alike[0].cut, gain=sum(other.cut.gain for other in alike)),
            alike[0].q_value,
        )
        for alike in by_feature.values()
        if len(alike) > 1
    ]


class Search:
    """The rows, divided into a half to search and a half to hold out."""

    def __init__(self, data: ConceptData, table: Array, names: list[str], seed: int) -> None:
        assert data.concepts is not None and data.labels is not None
        self.data, self.concepts, self.seed = data, data.concepts, seed
        self.names = {"feature": names, "examples": data.names}
        self.classes, self.codes = encode_classes(data.labels)
        self.n_classes = len(self.classes)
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
        self.columns = {"feature": table, "examples": readable_scores(data)}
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
        kept = list(conditions)
        n_rows = self._on_path(kept).sum()
        for condition in sorted(conditions, key=lambda condition: -len(condition.text)):
            others = [other for other in kept if other is not condition]
            if self._on_path(others).sum() == n_rows:
                kept = others
        return tuple(kept)

    def _on_path(self, conditions: Sequence[HardCondition]) -> Bools:
        levels = {condition.concept: condition.levels for condition in conditions}
        return meets(levels, self.data.schema, self.concepts)

    def _rows(self, conditions: Sequence[HardCondition], among: Bools) -> Ints:
        return np.flatnonzero(among & self._on_path(conditions))

    def holding(self, kind: _Kind, paths: Sequence[tuple[HardCondition, ...]]) -> list[Candidate]:
        """Each path's best cut, where it holds at a false discovery rate of 5 %."""
        values, tried, p_values = self.columns[kind], [], []
        for path in track(paths, "Searching paths"):
            rows = self._rows(path, ~self.held_out)
            cut = best_cut(values[rows], self.concepts[rows], self.codes[rows], self.n_classes)
            if cut is not None:
                rows = self._rows(path, self.held_out & self.is_unit)
                above = cut.is_above(values[rows, cut.column])
                p_values.append(held_out_p_value(cut, above, self.concepts[rows], self.codes[rows]))
                tried.append((path, cut))
        return [
            Candidate(kind, path, cut, float(q_value))
            for (path, cut), q_value in zip(tried, q_values(np.array(p_values)), strict=True)
            if q_value <= LEVEL
        ]

    def measure(self, candidate: Candidate) -> Proposal:
        cut, kind = candidate.cut, candidate.kind
        rows = self._rows(candidate.conditions, self.held_out)
        values = self.columns[kind][rows, cut.column].astype(np.float64)
        known = np.flatnonzero(~np.isnan(values))
        passes, order = cut.is_above(values), known[np.argsort(-values[known], kind="stable")]
        # With two classes, the concept is the side on which the second is commoner.
        is_below = bool(self.n_classes == 2 and cut.class_shift[1] < cut.class_shift[0])
        if is_below:
            passes, order = ~passes, order[::-1]
        operator: Literal[">", "<="] = "<=" if is_below else ">"

        column = subject = self.names[kind][cut.column]
        is_probability = (
            kind == "examples" and self.data.scale != "raw" and not self.data.cutoff_rule
        )
        if kind == "examples":
            subject = self.data.schema.score_name(cut.column, probability=is_probability)
        test = inequality_text(subject, not is_below, repr(cut.threshold).removesuffix(".0"))
        if_blank = None
        if np.isnan(self.columns[kind][:, cut.column]).any():
            if_blank = cut.blank_is_above != is_below
            test = f"({test} or blank)" if if_blank else test
        above, below, histogram = describe_sides(
            values[known],
            cut.threshold,
            self.data,
            rows[known],
            self.codes,
            self.n_classes,
            is_probability=is_probability,
        )
        label_bits, before, after = self._bits(rows, passes)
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
            examples_with=self._references(rows[order[passes[order]]]),
            examples_without=self._references(rows[order[~passes[order]]][::-1]),
            features=tuple(self.names["feature"]),
            if_blank=if_blank,
            above=above,
            below=below,
            histogram=histogram,
        )

    def _references(self, rows: Ints) -> tuple[Label, ...]:
        examples = examples_at(self.data, rows[:_N_EXAMPLES], self.codes)
        return tuple(example.reference for example in examples)

    def _bits(self, rows: Ints, passes: Bools) -> list[float]:
        """What the new concept tells of the label, and the leakage before and after it is known."""
        before = self.data.take(rows)
        blank = np.zeros((len(rows), 1), dtype=np.uint8)

        def widened(scores: Array, new_score: Array, new_truth: Array) -> ConceptData:
            name = max(before.names, key=len) + "+"
            return replace(
                before,
                scores=np.column_stack([scores, new_score]).astype(scores.dtype),
                concepts=np.column_stack([self.concepts[rows], new_truth]).astype(np.uint8),
                schema=with_concept(before.schema, name, before.scale),
            )

        alone = replace(widened(np.ones_like(before.scores), passes, blank), extra={}, scale="raw")
        share = len(rows) / self.held_out.sum()
        bits = []
        for variant in (alone, before, widened(before.scores, blank, passes)):
            assert variant.concepts is not None
            random = np.random.default_rng(self.seed)
            sample = Sample.of(variant, variant.concepts, self.codes[rows], random)
            bits.append(float(share * estimate_only(sample, random, 1)))
        return bits
