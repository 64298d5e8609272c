"""An audit's record: the rows, and what each measure adds to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from conceptleak.auditing.study import Measured
from conceptleak.data.arrays import encode
from conceptleak.data.errors import Notice
from conceptleak.data.targets import Target
from conceptleak.data.version import __version__
from conceptleak.design import Design
from conceptleak.findings.audit import AuditWarning, Undisputed
from conceptleak.findings.concepts import Carrier
from conceptleak.report.results import AuditResult


def blank_record(design: Design) -> AuditResult:
    """What is known before anything is measured."""
    target, data = design.target, design.target.data
    undisputed = None
    if design.data.concepts is not None and not data.exact_truth:
        counts = {
            concept.name: int(design.disputed[:, concept.columns[0]].sum())
            for concept in design.data.schema.concepts
        }
        undisputed = Undisputed(
            n_rows=len(design.undisputed.rows),
            n_annotated=len(design.rows),
            disputed_cells={k: n for k, n in sorted(counts.items(), key=lambda c: -c[1]) if n},
        )
    return AuditResult(
        package_version=__version__,
        seed=design.seed,
        input=data.source,
        n_rows=len(data),
        n_rows_used=len(design.rows),
        n_groups=None if data.groups is None else len(encode(data.groups)[0]),
        classes=target.classes,
        class_counts=np.bincount(target.codes, minlength=len(target.classes)).tolist(),
        scale=data.scale,
        verdict="inconclusive",
        inconclusive_reason=None,
        concepts=[],
        extra=[Carrier(name=name, bits=None, detected=False) for name in data.extra],
        assumptions=[],
        warnings=[],
        target_kind=data.label_kind,
        cutoff=data.cutoff_rule,
        rows_digest=_rows_digest(target),
        exact_truth=data.exact_truth,
        undisputed=undisputed,
    )


def record_of(
    design: Design, measured: Collection[Measured], notices: Sequence[Notice]
) -> AuditResult:
    result = blank_record(design)
    for one in measured:
        undisputed = result.undisputed and replace(result.undisputed, **one.undisputed_fields)
        result = replace(result, **one.fields, undisputed=undisputed)
    concepts, extra = result.concepts, result.extra
    for one in measured:
        concepts = [replace(part, **one.by_concept.get(part.name, {})) for part in concepts]
        extra = [replace(part, **one.by_extra.get(part.name, {})) for part in extra]
    return replace(
        result,
        concepts=concepts,
        extra=extra,
        warnings=[*dict.fromkeys(AuditWarning(code=n.code, message=n.message) for n in notices)],
        assumptions=list(_assumptions(result, design)),
    )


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


def _assumptions(result: AuditResult, design: Design) -> Iterator[str]:
    yield "The encoder was not trained on these rows. On its own rows it can seem to leak."
    if design.data.groups is None:
        yield "Rows are independent. Several rows of one patient need groups, or pass for a leak."
    else:
        yield "Groups are independent of each other. The tests use one random row of each."
    if result.undisputed is not None:
        yield "Annotations may be wrong, but score and annotator seldom make the same mistake."
    elif design.data.concepts is not None:
        yield "The true concepts are exact. A score that corrects them counts as leaking."
    if result.target_kind == "numeric" and result.leakage.bits is not None:
        yield (
            f"The target is cut into {len(result.classes)} ranges. That can only lose information, "
            "so the leakage about the number itself is at least as large."
        )
    if result.basis == "model_based":
        yield (
            "Too few rows share their true concepts for an exact test, so the verdict rests on "
            "models, and is no guarantee. Scores that are seen to follow the concepts in an "
            "intricate way do not count as evidence, but one that copies a label which the "
            "concepts decide by a rule too hard to learn can still pass for a leak."
        )
