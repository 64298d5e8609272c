"""One result from the audits of a multi-label task's targets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from conceptleak.auditing.decide import corrected, overall, with_verdict
from conceptleak.auditing.record import blank_record
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import quoted
from conceptleak.design import Design
from conceptleak.findings.audit import AuditWarning
from conceptleak.findings.concepts import AuditedConcept
from conceptleak.findings.meaning import ConceptMeaning
from conceptleak.report.results import AuditResult, TargetAudit


def joined(design: Design, data: ConceptData, audits: Mapping[str, AuditResult]) -> AuditResult:
    """What all the targets share is also said once, of the whole. `design` is any target's."""
    adjusted = corrected([audit.p_value for audit in audits.values()])
    targets = [
        TargetAudit(**vars(replace(audit, input={})), name=name, adjusted_p_value=p_value)
        for (name, audit), p_value in zip(audits.items(), adjusted, strict=True)
    ]
    first, bases = targets[0], {target.basis for target in targets}
    warnings = [note for note in first.warnings if all(note in t.warnings for t in targets)]
    if constant := [name for name in data.target_names if name not in audits]:
        message = f"{quoted(constant)} never changes, and was left out."
        warnings.append(AuditWarning(code="constant_targets", message=message))
    whole = replace(
        blank_record(design),
        # The whole has a "class" for each target, which counts the rows that have it.
        classes=list(data.target_names),
        class_counts=np.asarray(data.labels).sum(axis=0).tolist(),
        target_kind="multi_label",
        n_candidates=first.n_candidates,
        p_value=min((p_value for p_value in adjusted if p_value is not None), default=None),
        basis="model_based" if "model_based" in bases else "exact" if "exact" in bases else None,
        n_train_rows=first.n_train_rows,
        concepts=[_of_no_target(concept) for concept in first.concepts],
        targets=targets,
        assumptions=list(dict.fromkeys(line for t in targets for line in t.assumptions)),
        warnings=warnings,
    )
    return with_verdict(whole, overall(audits))


def _of_no_target(concept: AuditedConcept) -> AuditedConcept:
    """Its quality alone, which no label changes."""
    no_meaning = vars(ConceptMeaning(n_known=concept.n_known))
    return replace(concept, bits=None, detected=False, suspect=False, **no_meaning)
