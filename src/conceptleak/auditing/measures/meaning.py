"""Does each score mean its name? Its figure is 1 less the named share, so that 0 is no finding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from conceptleak.auditing.checks import thin_truth
from conceptleak.auditing.study import NO_TRUTH, Figure, Measured, Study
from conceptleak.data.errors import Gap, Notice
from conceptleak.findings.concepts import AuditedConcept
from conceptleak.findings.meaning import Interval
from conceptleak.meaning.measure import study_meaning
from conceptleak.meaning.quality import audited_concepts
from conceptleak.report.results import AuditResult

# An interval that reaches past the first clears nothing, and one that reaches the second past a
# gate's limit does not pass it. They decide gates.
_SMALL, _LEEWAY = 0.1, 0.05
# On fewer rows the interval itself is too unsure to clear anything. It decides gates.
_FEWEST_ROWS = 100
# It decides only words.
_FAINT = 0.03
_TOO_FEW = Gap(
    "Too few rows with truth share a class to tell a score's noise from the label.",
    "Annotate several rows of each class.",
)
_UNCLEAR = Gap(
    "The scores follow neither their concepts nor the label clearly enough.",
    "Annotate more rows.",
)


def measure(study: Study) -> Measured:
    design = study.design
    if gap := NO_TRUTH if design.data.concepts is None else study.left_open("meaning"):
        return Measured(gap=gap, fields={"concepts": audited_concepts(design, {})})
    found = study_meaning(design, study.settings.level)
    meaning, fields = found.meaning, {"meaning": found.meaning, "concepts": found.concepts}
    if meaning is None or meaning.named_share is None:
        return Measured(gap=_UNCLEAR if meaning else _TOO_FEW, fields=fields)

    annotated = _figure(meaning.named_share, meaning.p_value)
    share = meaning.undisputed_share
    undisputed = _figure(share, meaning.undisputed_p_value) if share else None
    gap = Gap(
        f"No score was found impure, but the named share may be just {1 - annotated.high:.0%}.",
        "Annotate more rows.",
    )
    is_doubted = any("meaning" in doubt.may_hide for doubt in study.doubts)
    most = max(annotated.reach - _LEEWAY, annotated.value, (undisputed or annotated).value)
    if is_thin := meaning.n_rows < _FEWEST_ROWS:
        gap = Gap(f"Only {meaning.n_rows} independent rows have truth.", "Annotate more rows.")
    return Measured(
        annotated=annotated,
        undisputed=undisputed,
        gap=gap if is_thin or annotated.reach > _SMALL else None,
        faint=_FAINT,
        most=None if is_thin else most,
        notices=[] if is_doubted else [*found.notices, *_hardly_measured(found.concepts)],
        fields=fields,
        undisputed_fields={"named_share": share and share.estimate},
        estimates=found.estimates,
    )


def without_flags(result: AuditResult) -> AuditResult:
    return replace(
        result,
        meaning=result.meaning and replace(result.meaning, worst=[], profiles=[]),
        concepts=[replace(concept, is_impure=False, follows=[]) for concept in result.concepts],
    )


def _hardly_measured(concepts: Sequence[AuditedConcept]) -> Iterator[Notice]:
    """Pooling weighs a score by its annotated rows, so it cannot vouch for one that has few."""
    most = max(concept.n_known or 0 for concept in concepts)
    thin = [
        concept.name
        for concept in concepts
        if 0 < 2 * (concept.n_known or 0) < most
        and (concept.named_share is None or concept.named_share.low < 1 - _SMALL)
    ]
    if thin:
        yield thin_truth(thin, "meaning")


def _figure(share: Interval, p_value: float | None) -> Figure:
    return Figure(1 - share.estimate, 1 - share.high, 1 - share.low, p_value)
