"""Whether each score means its name, one concept at a time and pooled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from conceptleak.data.annotated import annotated
from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.schema import Concept
from conceptleak.data.types import Floats, Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.meaning import ConceptMeaning, Meaning
from conceptleak.meaning.known import known_concept, known_rows
from conceptleak.meaning.named_share import N_FOLDS, Explained, can_tell_noise, explained
from conceptleak.meaning.profiles import followed_classes, score_profile
from conceptleak.meaning.purity_test import N_PERMUTATIONS, purity_p_value
from conceptleak.meaning.within_class import Pairs, within_class_pairs
from conceptleak.stats import fdr
from conceptleak.stats.folds import pick_units
from conceptleak.stats.parallel import run_tasks

# These decide only power and time.
_MOST_ROWS = 50_000
_MOST_CELLS = 5_000_000
_FEWEST_ROWS_KEPT = 5000
_CELLS_PER_TASK = 100_000
_MOST_PROFILES = 6


@dataclass(frozen=True, eq=False)
class _Units:
    """Independent rows that have some truth, and the concepts that they have it for."""

    data: ConceptData
    rows: Ints
    labels: Ints
    folds: Ints
    concepts: list[Concept]


@dataclass(frozen=True, eq=False)
class _Judged:
    """Some concepts' findings and p-values by name, with their pooled sums."""

    findings: dict[str, ConceptMeaning]
    p_values: dict[str, float]
    explained: Explained
    pairs: Pairs

    def __add__(self, other: _Judged) -> _Judged:
        return _Judged(
            self.findings | other.findings,
            self.p_values | other.p_values,
            self.explained + other.explained,
            self.pairs + other.pairs,
        )


def measure_meaning(
    data: ConceptData, labels: Ints, seed: int, n_jobs: int | None
) -> tuple[Meaning | None, dict[str, ConceptMeaning]]:
    """The pooled findings, and each concept's by name. `labels` are class indices.

    The first is None if no concept has enough rows that share a class and a true state.
    """
    units = _units(data, labels, seed)
    if units is None:
        return None, {}
    judged = _judge_all(units, units.concepts, N_PERMUTATIONS, seed, n_jobs)
    if not judged.p_values:
        return None, judged.findings
    q_values = _q_values(units, judged.p_values, seed, n_jobs)
    findings = {
        name: replace(finding, is_impure=True)
        if q_values.get(name, 1.0) <= LEVEL
        else replace(finding, follows=[])
        for name, finding in judged.findings.items()
    }
    impure = [concept for concept in units.concepts if findings[concept.name].is_impure]
    impure.sort(key=lambda concept: _sureness(findings[concept.name]))
    pooled = Meaning(
        # The least q-value is Simes's test, which scores with correlated noise do not upset.
        p_value=min(q_values.values()),
        named_share=judged.explained.share(),
        within_class_auc=judged.pairs.auc(),
        n_rows=len(units.labels),
        n_concepts=len(q_values),
        worst=[concept.name for concept in impure],
        profiles=[
            score_profile(
                known_concept(units.data, concept, units.labels), data, labels, units.rows
            )
            for concept in impure[:_MOST_PROFILES]
        ],
    )
    return pooled, findings


def share_replicates(data: ConceptData, labels: Ints, seed: int) -> tuple[float, Floats] | None:
    """The pooled named share, and its value with each fold left out. Neither is kept to [0, 1].

    The same rows and seed give the same folds, so two models' difference can be jackknifed.
    """
    if (units := _units(data, labels, seed)) is None:
        return None
    concepts = (known_concept(units.data, concept, units.labels) for concept in units.concepts)
    parts = [explained(known, units.folds) for known in concepts if can_tell_noise(known)]
    if not parts or (pooled := reduce(add, parts)).share() is None:
        return None
    shares = pooled.by_concept / pooled.by_both
    return float(shares[0]), shares[1:]


def _units(data: ConceptData, labels: Ints, seed: int) -> _Units | None:
    known, rng = annotated(data), np.random.default_rng(seed)
    part = known.data
    kept: Ints = np.arange(len(part))
    if part.groups is not None:
        kept = pick_units(encode(part.groups)[1], rng)
    most = int(np.clip(_MOST_CELLS // len(part.names), _FEWEST_ROWS_KEPT, _MOST_ROWS))
    if len(kept) > most:
        kept = np.sort(rng.choice(kept, most, replace=False))
    if part.concepts is None:
        return None
    truth, rows = part.concepts[kept], known.rows[kept]
    concepts = [concept for concept in part.schema.concepts if len(known_rows(truth, concept))]
    part = part if len(kept) == len(part) else part.take(kept)
    return _Units(part, rows, labels[rows], rng.permutation(len(rows)) % N_FOLDS, concepts)


def _judge_all(
    units: _Units, concepts: Sequence[Concept], n_permutations: int, seed: int, n_jobs: int | None
) -> _Judged:
    step = max(1, _CELLS_PER_TASK // len(units.labels))
    tasks = [
        partial(_judge, units, concepts[start : start + step], n_permutations, seed)
        for start in range(0, len(concepts), step)
    ]
    return reduce(add, run_tasks(tasks, "Judging scores", n_jobs))


def _judge(units: _Units, concepts: Sequence[Concept], n_permutations: int, seed: int) -> _Judged:
    def judge(concept: Concept) -> _Judged:
        known = known_concept(units.data, concept, units.labels)
        pairs = within_class_pairs(known, len(units.labels))
        finding = ConceptMeaning(within_class_auc=pairs.auc())
        if not can_tell_noise(known):
            nothing = np.zeros(1 + N_FOLDS)
            return _Judged({concept.name: finding}, {}, Explained(nothing, nothing), pairs)
        sums = explained(known, units.folds)
        share = sums.share() if known.varies else None
        finding = replace(finding, named_share=share, follows=followed_classes(known))
        # Seeded by its truth, so that neither a concept's name nor its place changes its test.
        rng = np.random.default_rng([seed, int(known.rows @ known.states)])
        p_value = purity_p_value(known, n_permutations, rng)
        return _Judged({concept.name: finding}, {concept.name: p_value}, sums, pairs)

    return reduce(add, map(judge, concepts))


def _q_values(
    units: _Units, p_values: dict[str, float], seed: int, n_jobs: int | None
) -> dict[str, float]:
    """Benjamini and Hochberg's. A few impure scores among hundreds need more shuffles to pass."""
    floor = 1 / (1 + N_PERMUTATIONS)
    at_floor = [concept for concept in units.concepts if p_values.get(concept.name, 1.0) <= floor]
    if at_floor and floor * len(p_values) / len(at_floor) > LEVEL / 2:
        n_permutations = int(2 * len(p_values) / len(at_floor) / LEVEL)
        p_values = p_values | _judge_all(units, at_floor, n_permutations, seed, n_jobs).p_values
    adjusted = fdr.q_values(np.array(list(p_values.values())))
    return dict(zip(p_values, adjusted.round(12).tolist(), strict=True))


def _sureness(finding: ConceptMeaning) -> tuple[float, float]:
    share = finding.named_share
    return (1.0, 1.0) if share is None else (share.high, share.estimate)
