"""One verdict from the audits of a multi-label task's targets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from conceptleak.data.errors import quoted
from conceptleak.findings import codec
from conceptleak.findings.audit import LEVEL, SMALL_BITS, Verdict
from conceptleak.findings.concepts import Carrier
from conceptleak.findings.meaning import ConceptMeaning
from conceptleak.report.results import AuditResult, TargetAudit
from conceptleak.stats.fdr import holm


def joined(blank: AuditResult, audits: Mapping[str, AuditResult]) -> AuditResult:
    """`blank` describes the rows. What all the targets share is also said once, of the whole."""
    tested = [name for name, audit in audits.items() if audit.p_value is not None]
    p_values = holm(np.array([audits[name].p_value for name in tested], dtype=np.float64))
    adjusted = dict(zip(tested, p_values.tolist(), strict=True))
    targets = [
        TargetAudit(
            **codec.stored_values(replace(audit, input={})),
            name=name,
            adjusted_p_value=adjusted.get(name),
        )
        for name, audit in audits.items()
    ]
    first, (verdict, reason) = targets[0], _verdict(targets)
    bases = {target.basis for target in targets}
    return replace(
        blank,
        verdict=verdict,
        inconclusive_reason=reason,
        p_value=min(adjusted.values(), default=None),
        basis="model_based" if "model_based" in bases else "exact" if "exact" in bases else None,
        n_rows_used=first.n_rows_used,
        n_train_rows=first.n_train_rows,
        concepts=[
            replace(
                concept,
                bits=None,
                detected=False,
                suspect=False,
                **vars(ConceptMeaning(n_known=concept.n_known)),
            )
            for concept in first.concepts
        ],
        extra=[Carrier(name=part.name, bits=None, detected=False) for part in first.extra],
        targets=targets,
        assumptions=list(dict.fromkeys(line for t in targets for line in t.assumptions)),
        warnings=[note for note in first.warnings if all(note in t.warnings for t in targets)],
        unanswered=[gap for gap in first.unanswered if all(gap in t.unanswered for t in targets)],
    )


def _verdict(targets: list[TargetAudit]) -> tuple[Verdict, str | None]:
    leaking = [target for target in targets if target.verdict == "leak"]
    if any((target.adjusted_p_value or 0.0) <= LEVEL for target in leaking):
        return "leak", None
    if open_ones := [target for target in targets if target.verdict == "inconclusive"]:
        reason = open_ones[0].inconclusive_reason
        if len(open_ones) == len(targets) and {t.inconclusive_reason for t in targets} == {reason}:
            return "inconclusive", reason
        return "inconclusive", f'For "{open_ones[0].name}": {reason}'
    if large := [target.name for target in leaking if (target.leakage.bits or 0.0) >= SMALL_BITS]:
        return "inconclusive", (
            f"{quoted(large)} seems to leak, but among {len(targets)} targets that could be "
            "chance. Audit more rows."
        )
    return "not_detected", None
