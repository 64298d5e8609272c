"""Whether each score means its name, one concept at a time and pooled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from conceptleak.data.errors import Notice, quoted
from conceptleak.data.rows import at_most, subset
from conceptleak.data.schema import Concept
from conceptleak.data.types import Floats, Ints
from conceptleak.design import Design
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.concepts import AuditedConcept
from conceptleak.findings.meaning import ConceptMeaning, Meaning
from conceptleak.meaning.annotations import Annotations
from conceptleak.meaning.named_share import N_FOLDS, Explained, explained_twice
from conceptleak.meaning.profiles import followed_classes, score_profile
from conceptleak.meaning.purity_test import N_PERMUTATIONS, purity_p_value
from conceptleak.meaning.quality import audited_concepts
from conceptleak.meaning.within_class import Pairs, within_class_pairs
from conceptleak.stats import fdr
from conceptleak.stats.influence import Estimate
from conceptleak.stats.parallel import run_tasks

# These decide only power and time.
_MOST_CELLS = 5_000_000
_FEWEST_ROWS_KEPT = 5000
_CELLS_PER_TASK = 100_000
_MOST_PROFILES = 6
# The pooled share can be high though one score is in doubt, so each of these keeps a gate shut.
_DOUBTS = {
    "inverted_scores": "The score of {} is lower where the concept is present. Check its sign, or "
    "which level it stands for.",
    "meaning_unshown": "The score of {} does not measurably rise with its concept, so the pooled "
    "named share cannot vouch for it. Annotate more rows.",
}


@dataclass(frozen=True, eq=False)
class MeaningStudy:
    """`meaning` is None if no concept has enough rows that share a class and a true state.

    `concepts` has all of the target's, in order. Their figures as carriers are left blank.
    `estimates` has the pooled shares, by the names that comparisons give them.
    """

    meaning: Meaning | None
    concepts: list[AuditedConcept]
    notices: list[Notice]
    estimates: dict[str, Estimate]


@dataclass(frozen=True, eq=False)
class _Rows(Annotations):
    """`positions` are the rows' among all the target's."""

    positions: Ints
    folds: Ints
    seed: int

    @classmethod
    def of(cls, design: Design) -> _Rows:
        rng, data = design.rng("meaning"), design.data
        kept = at_most(max(_MOST_CELLS // len(data.names), _FEWEST_ROWS_KEPT), design.units, rng)
        return cls(
            data=subset(data, kept),
            labels=design.codes[kept],
            disputed=design.disputed[kept],
            positions=design.rows[kept],
            folds=rng.permutation(len(kept)) % N_FOLDS,
            seed=design.seed,
        )


@dataclass(frozen=True, eq=False)
class _Judged:
    """One concept. `sums` and `p_values` are as annotated and undisputed, if it can be tested."""

    concept: Concept
    finding: ConceptMeaning
    pairs: Pairs
    doubt: str | None
    sums: tuple[Explained, ...] = ()
    p_values: tuple[float, ...] = ()


def study_meaning(design: Design, level: float = LEVEL) -> MeaningStudy:
    """As annotated, and on each concept's own undisputed cells. The flags rest on the latter.

    `level` is how small a p-value must be able to get, as among many targets.
    """
    rows = _Rows.of(design)
    judged = _judge_all(rows, rows.concepts, N_PERMUTATIONS, design.n_jobs)
    findings = {one.concept.name: one.finding for one in judged}
    tested, meaning, estimates = [one for one in judged if one.p_values], None, {}
    if tested:
        q_values = _q_values(rows, tested, level, design.n_jobs)
        impure = [one for one, q in zip(tested, q_values[1], strict=True) if q <= LEVEL]
        impure.sort(key=_sureness)
        shown = [rows.known(one.concept) for one in impure]
        for known in shown:
            name, follows = known.concept.name, followed_classes(rows.undisputed(known)[0])
            findings[name] = replace(findings[name], is_impure=True, follows=follows)
        sums, sure = (reduce(add, each) for each in zip(*(one.sums for one in tested), strict=True))
        estimates = sums.paired("named_share") | sure.paired("undisputed.named_share")
        meaning = Meaning(
            # The least q-value is Simes's test, which scores with correlated noise do not upset.
            p_value=float(q_values[0].min()),
            named_share=sums.share(),
            undisputed_p_value=float(q_values[1].min()),
            undisputed_share=sure.share(),
            within_class_auc=reduce(add, (one.pairs for one in judged)).auc(),
            n_rows=len(rows.labels),
            n_concepts=len(tested),
            worst=[one.concept.name for one in impure],
            profiles=[
                score_profile(known, design.target.data, design.target.codes, rows.positions)
                for known in shown[:_MOST_PROFILES]
            ],
        )
    notices = [
        Notice(code, _DOUBTS[code].format(quoted(names, 3)), may_hide=("meaning",))
        for code in _DOUBTS
        if meaning and (names := [one.concept.name for one in judged if one.doubt == code])
    ]
    return MeaningStudy(meaning, audited_concepts(design, findings), notices, estimates)


def _judge_all(
    rows: _Rows, concepts: list[Concept], n_permutations: int, n_jobs: int | None
) -> list[_Judged]:
    step = max(1, _CELLS_PER_TASK // len(rows.labels))
    tasks = [
        partial(_judge_some, rows, concepts[start : start + step], n_permutations)
        for start in range(0, len(concepts), step)
    ]
    return [one for some in run_tasks(tasks, "Judging scores", n_jobs) for one in some]


def _judge_some(rows: _Rows, concepts: list[Concept], n_permutations: int) -> list[_Judged]:
    return [_judge(rows, concept, n_permutations) for concept in concepts]


def _judge(rows: _Rows, concept: Concept, n_permutations: int) -> _Judged:
    known = rows.known(concept)
    pairs = within_class_pairs(known, len(rows.labels))
    finding = ConceptMeaning(within_class_auc=pairs.auc())
    if not known.can_tell_noise:
        return _Judged(concept, finding, pairs, "meaning_unshown")
    # Seeded by its truth, so that neither a concept's name nor its place changes its test.
    rng = np.random.default_rng([rows.seed, int(known.rows @ known.states)])
    undisputed, allowance = rows.undisputed(known)
    sums = explained_twice(known, undisputed, allowance, rows.folds)
    p_values = [purity_p_value(known, n_permutations, rng)] * 2
    if sums[1] is not sums[0]:
        p_values[1] = purity_p_value(undisputed, n_permutations, rng, allowance)
    if known.varies:
        finding = replace(finding, named_share=sums[0].share(), undisputed_share=sums[1].share())
    doubt = None
    if known.varies and not (known.rises and finding.named_share):
        doubt = "inverted_scores" if known.falls else "meaning_unshown"
    return _Judged(concept, finding, pairs, doubt, sums, tuple(p_values))


def _q_values(rows: _Rows, tested: list[_Judged], level: float, n_jobs: int | None) -> Floats:
    """Benjamini and Hochberg's, (2, concepts). A few impure among hundreds need more shuffles."""
    p_values = np.array([one.p_values for one in tested]).T
    at_floor = p_values <= 1 / (1 + N_PERMUTATIONS)
    fewest = min((count for count in at_floor.sum(axis=1) if count), default=len(tested))
    if (n_permutations := int(2 * len(tested) / fewest / level)) > N_PERMUTATIONS:
        again = np.flatnonzero(at_floor[at_floor.sum(axis=1) == fewest].any(axis=0))
        judged = _judge_all(
            rows, [tested[index].concept for index in again], n_permutations, n_jobs
        )
        p_values[:, again] = np.array([one.p_values for one in judged]).T
    return np.array([fdr.q_values(values) for values in p_values]).round(12)


def _sureness(judged: _Judged) -> tuple[float, float]:
    share = judged.finding.named_share
    return (1.0, 1.0) if share is None else (share.high, share.estimate)
