"""Asks the three questions of one target, each as far as the data allows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from conceptleak.auditing.bits import study_bits
from conceptleak.auditing.caveats import NO_TRUTH, assumptions, unanswered
from conceptleak.auditing.settings import AuditSettings
from conceptleak.data.annotated import Annotated, annotated
from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Notice
from conceptleak.data.head import AdaptedHead
from conceptleak.data.schema import UNKNOWN_SUFFIX
from conceptleak.data.targets import Target, single_targets
from conceptleak.data.types import Floats, Ints
from conceptleak.data.version import __version__
from conceptleak.findings.audit import LEVEL, AuditWarning
from conceptleak.findings.concepts import AuditedConcept, Carrier
from conceptleak.findings.head import MetricName
from conceptleak.findings.meaning import ConceptMeaning
from conceptleak.leakage.measure import Measurement
from conceptleak.meaning.known import known_rows
from conceptleak.meaning.measure import measure_meaning
from conceptleak.meaning.quality import concept_quality
from conceptleak.reliance.head import study_head
from conceptleak.reliance.sparsity import sparse_accuracy
from conceptleak.report.results import AuditResult
from conceptleak.stats.influence import Estimate


@dataclass(frozen=True, eq=False)
class Terms:
    """What each row adds to an audit's figures, so that two models can be compared in pairs.

    Attributes:
        gains: in bits, for the rows at the positions `gain_rows`.
    """

    gains: Floats | None = None
    gain_rows: Ints | None = None
    head: dict[MetricName, Estimate] | None = None


def audit_target(
    target: Target,
    head: AdaptedHead | None,
    train: ConceptData | None,
    settings: AuditSettings,
) -> tuple[AuditResult, Terms]:
    data, known = target.data, annotated(target.data)
    # Streams of their own, so that giving predictions changes no other figure.
    for_head, for_sparsity = np.random.default_rng([settings.seed, 1]).spawn(2)
    bits = study_bits(blank_audit(target, settings), target, known, head, train, settings)
    result, found = bits.result, bits.found
    notices = [*data.notices, *known.notices, *bits.notices]
    terms = Terms(found.gains if found else None, bits.rows)

    if data.predictions is not None:
        study = study_head(data, head, paths=bits.path_of_row, rng=for_head)
        result, terms = replace(result, head=study.findings), replace(terms, head=study.terms)
        notices += study.notices
    if known.data.concepts is None and data.label_kind == "classes":
        if train is not None and target.name is not None:
            train = next(other.data for other in single_targets(train) if other.name == target.name)
        result = replace(result, sparsity=sparse_accuracy(data, train, for_sparsity))
    meaning, meanings = measure_meaning(data, target.codes, settings.seed, settings.n_jobs)

    carriers = _carriers(known, found)
    result = replace(
        result,
        meaning=meaning,
        concepts=list(_concepts(data, known, carriers, meanings)),
        extra=[carriers.get((True, name)) or _unmeasured(name) for name in data.extra],
        warnings=as_warnings(notices),
    )
    result = _with_impurity_judged(result)
    gaps = list(unanswered(result, has_truth=known.data.concepts is not None))
    return replace(
        result, unanswered=gaps, assumptions=list(assumptions(result, known.data))
    ), terms


def blank_audit(target: Target, settings: AuditSettings) -> AuditResult:
    """What is known before anything is measured."""
    data = target.data
    return AuditResult(
        package_version=__version__,
        seed=settings.seed,
        input=data.source,
        n_rows=len(data),
        n_rows_used=len(data),
        n_groups=None if data.groups is None else len(encode(data.groups)[0]),
        classes=target.classes,
        class_counts=np.bincount(target.codes, minlength=len(target.classes)).tolist(),
        scale=data.scale,
        verdict="inconclusive",
        inconclusive_reason=NO_TRUTH,
        concepts=[],
        extra=[],
        assumptions=[],
        warnings=[],
        target_kind=data.label_kind,
        cutoff=data.cutoff_rule,
        rows_digest=_rows_digest(target),
    )


def as_warnings(notices: Sequence[Notice]) -> list[AuditWarning]:
    return [AuditWarning(code=one.code, message=one.message) for one in dict.fromkeys(notices)]


def _rows_digest(target: Target) -> str:
    """Equal for the same rows, however they and their columns are ordered or scored."""
    data = target.data
    keys = target.codes.astype(np.float64)
    if data.is_plain_truth and data.concepts is not None:
        keys += len(target.classes) * data.concepts.sum(axis=1, dtype=np.int64)
    digest = blake2b(np.sort(keys).tobytes(), digest_size=8)
    if data.ids is not None:
        digest.update("\n".join(sorted(map(str, data.ids.tolist()))).encode(errors="replace"))
    return digest.hexdigest()


def _unmeasured(name: str) -> Carrier:
    return Carrier(name=name, bits=None, detected=False)


def _carriers(known: Annotated, found: Measurement | None) -> dict[tuple[bool, str], Carrier]:
    """Those that were measured, by whether they are extra and by name."""
    if found is None:
        return {}
    keys = [(False, concept.name) for concept in known.data.schema.concepts]
    keys += [(True, name) for name in known.data.extra]
    figures = zip(
        keys, found.carrier_bits, found.carrier_detected, found.carrier_suspect, strict=True
    )
    return {
        key: Carrier(name=key[1], bits=float(bits), detected=bool(detected), suspect=bool(suspect))
        for key, bits, detected, suspect in figures
    }


def _concepts(
    data: ConceptData,
    known: Annotated,
    carriers: Mapping[tuple[bool, str], Carrier],
    meanings: Mapping[str, ConceptMeaning],
) -> Iterator[AuditedConcept]:
    truth, with_truth = known.data.concepts, {c.name: c for c in known.data.schema.concepts}
    for concept in data.schema.concepts:
        carrier = carriers.get((False, concept.name)) or _unmeasured(concept.name)
        if truth is None or (judged := with_truth.get(concept.name)) is None:
            # A reader's marker of unknown cells lacks no truth: it is no concept.
            n_known = None if concept.name.endswith(UNKNOWN_SUFFIX) else 0
            yield AuditedConcept(**vars(carrier), kind=concept.kind, n_known=n_known)
            continue
        meaning = meanings.get(concept.name, ConceptMeaning())
        yield AuditedConcept(
            **vars(carrier),
            **vars(concept_quality(known.data, judged)),
            **vars(replace(meaning, n_known=len(known_rows(truth, judged)))),
            kind=concept.kind,
        )


def _with_impurity_judged(result: AuditResult) -> AuditResult:
    """Where the concepts decide the label nothing can leak, so that clears no impure model."""
    share = result.meaning and result.meaning.named_share
    if result.verdict != "not_detected" or not result.concepts_decide_label or not share:
        return result
    if result.meaning and result.meaning.p_value <= LEVEL and share.high < 1:
        reason = (
            "The true concepts decide the label, so leakage cannot judge this model. Its scores "
            "follow the class as well as their concepts: see the named share."
        )
        return replace(result, verdict="inconclusive", inconclusive_reason=reason)
    return result
