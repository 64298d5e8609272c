"""What an audit says of whether each score means its name."""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.concepts import AuditedConcept
from conceptleak.findings.meaning import ScoreProfile
from conceptleak.report import audit_text, words
from conceptleak.report.blocks import Block, Paragraph, examples, pictures
from conceptleak.report.drawing.charts import Range, RangeChart
from conceptleak.report.words import counted, decimal, percent

_MOST_PROFILES = 3
_MOST_CONCEPTS = 15


def share_text(share: float) -> str:
    """Near the whole, a tenth of a point matters."""
    return ">99.9%" if 0.9995 <= share < 1 else percent(share, 1 if 0.95 <= share < 1 else 0)


def headline(audit: AuditRecord) -> str:
    state, target = audit_text.state(audit, "meaning"), audit_text.target(audit)
    if state == "open":
        return audit_text.why(audit, "meaning")
    if state == "clear" or not (audit.meaning and audit.meaning.named_share):
        return f"No score shows a sign of following {target} beyond its concept."
    share = audit.meaning.named_share.estimate
    text = f"{share_text(share)} of what the scores follow is their own concept"
    return {
        "faint": f"The scores are all but pure: {text}.",
        "disputed": f"As annotated, {text}. The rest may be error too.",
    }.get(state, f"{'Only ' * (share < 0.5)}{text}. The rest follows {target}.")


def worst_concepts(audit: AuditRecord) -> list[AuditedConcept]:
    """The most impure scores, unless all are too nearly pure to be called that."""
    by_name = {concept.name: concept for concept in audit.concepts}
    is_found = audit.meaning and audit_text.state(audit, "meaning") == "found"
    return [by_name[name] for name in audit.meaning.worst[:3]] if audit.meaning and is_found else []


def location(audit: AuditRecord) -> str:
    assert audit.meaning
    n_impure, scores = len(audit.meaning.worst), counted(audit.meaning.n_concepts, "score")
    follow = f"follow{'s' * (n_impure == 1)} {audit_text.target(audit)}"
    return f"{n_impure:,} of {scores} {follow} beyond the concept."


def finding(audit: AuditRecord, concept: AuditedConcept) -> str:
    """A score's named share, and the class that moves it most. Of two, that is the rarer."""
    share = concept.named_share
    text = concept.name + (f" has a named share of {share_text(share.estimate)}." if share else ":")
    for shift in concept.follows[:1]:
        label = words.rarer_of_two(audit.class_counts)
        label = shift.label if label is None else label
        how = "higher" if (shift.shift > 0) == (label == shift.label) else "lower"
        name = words.class_name(audit.classes[label], '"')
        text += f" Where it is truly {shift.state}, it scores {how} for {name}."
    return text


def _profiles(audit: AuditRecord) -> list[ScoreProfile]:
    found = audit.meaning.profiles if audit.meaning and worst_concepts(audit) else []
    return [profile for profile in found[:_MOST_PROFILES] if profile.spreads]


def profile_chart(audit: AuditRecord, profile: ScoreProfile) -> RangeChart:
    colours = ("hard", "leak")
    is_ordered = len(audit.classes) <= 3 or audit.target_kind == "numeric"
    rows = [
        Range(
            words.class_name(audit.classes[spread.label]),
            spread.median,
            (spread.low, spread.high),
            colours[at % 2],
            words.count(spread.n_rows),
            f"Truly {state}:",
        )
        for at, state in enumerate(profile.states)
        for spread in sorted(profile.spreads, key=lambda s: s.label if is_ordered else s.median)
        if spread.state == state
    ]
    is_measured = any(c.name == profile.concept and c.kind == "continuous" for c in audit.concepts)
    return RangeChart(
        rows, f"{'Score' if audit.scale == 'raw' or is_measured else 'Logit'} of {profile.column}"
    )


def named_shares(audit: AuditRecord, most: int) -> RangeChart:
    """Of all the scores, and then of the most impure."""
    shares = [(c.name, c.named_share) for c in audit.concepts if c.named_share]
    shares.sort(key=lambda pair: pair[1].estimate)
    if audit.meaning and audit.meaning.named_share:
        shares.insert(0, ("All scores", audit.meaning.named_share))
    rows = [
        Range(name, s.estimate, (s.low, s.high), text=share_text(s.estimate)) for name, s in shares
    ]
    return RangeChart(rows[:most], "Named share", 1.0, True)


def charts(audit: AuditRecord) -> dict[str, RangeChart]:
    found = {"named_share": named_shares(audit, _MOST_CONCEPTS)}
    found |= {profile.concept: profile_chart(audit, profile) for profile in _profiles(audit)}
    return {name: chart for name, chart in found.items() if chart.ranges}


def outline(audit: AuditRecord) -> Iterator[Block]:
    if audit.meaning and (auc := audit.meaning.within_class_auc):
        yield Paragraph(
            f"Within one class, the scores tell their concepts with an AUC of "
            f"{decimal(auc.estimate, 2)}; recognising the class alone would give 0.5."
        )
    yield pictures(
        [(profile.concept, profile_chart(audit, profile)) for profile in _profiles(audit)],
        "The most impure scores, within each true state: the median, the middle half of the rows, "
        "and their number. A pure score would be level within each state.",
    )
    for profile in _profiles(audit):
        for how, rows in (("high", profile.too_high), ("low", profile.too_low)):
            yield examples(
                f"Where {profile.column} scores too {how} for its truth", rows, audit.classes
            )
