"""What an audit says of whether each score means its name."""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.findings.audit import LEVEL, AuditRecord
from conceptleak.findings.concepts import AuditedConcept
from conceptleak.findings.meaning import Interval, Meaning, ScoreProfile
from conceptleak.report import words
from conceptleak.report.blocks import Block, Cases, Paragraph, Pictures
from conceptleak.report.drawing import ranges
from conceptleak.report.drawing.charts import Range, RangeChart
from conceptleak.report.words import counted, decimal, interval, percent

_MOST_PROFILES = 3
_MOST_CONCEPTS = 15
# From this named share up, impurity is worded as slight. It decides no verdict.
_NEARLY_ALL = 0.95


def is_impure(meaning: Meaning | None) -> bool:
    if meaning is None or meaning.named_share is None:
        return False
    return meaning.p_value <= LEVEL and meaning.named_share.high < 1


def is_nearly_pure(meaning: Meaning | None) -> bool:
    return bool(meaning and meaning.named_share and meaning.named_share.estimate >= _NEARLY_ALL)


def share_text(share: float) -> str:
    return percent(share, 1 if _NEARLY_ALL <= share < 1 else 0)


def _followed(audit: AuditRecord) -> str:
    return "target" if audit.target_kind == "numeric" else "class"


def headline(audit: AuditRecord, meaning: Meaning) -> str:
    if not (is_impure(meaning) and meaning.named_share):
        return f"The scores show no sign of following the {_followed(audit)} beyond their concepts."
    share = meaning.named_share.estimate
    some = meaning.n_concepts < len(audit.concepts)
    scores = f"the {counted(meaning.n_concepts, 'annotated score')}" if some else "the scores"
    return (
        f"{'Only ' * (share < 0.5)}{share_text(share)} of what {scores} follow is the concept "
        f"that each is named for. The rest follows the {_followed(audit)}."
    )


def within_class(meaning: Meaning) -> str:
    if not (auc := meaning.within_class_auc):
        return ""
    return (
        f"Within one class, the scores tell their concepts with an AUC of "
        f"{decimal(auc.estimate, 2)}; recognising the class alone would give 0.5."
    )


def sureness(audit: AuditRecord, meaning: Meaning) -> str:
    text = f"{words.p_text(meaning.p_value)} against pure scores"
    if share := meaning.named_share:
        text = f"95% interval {share_interval(share)}; {text}"
    if meaning.worst and is_impure(meaning):
        text += f". Impure: {len(meaning.worst):,} of {counted(meaning.n_concepts, 'score')}"
    return f"{text}."


def share_interval(share: Interval) -> str:
    places = 1 if share.estimate >= _NEARLY_ALL else 0
    return interval(share.low, share.high, lambda end: percent(end, places))


def worst_concepts(audit: AuditRecord, most: int = 3) -> list[AuditedConcept]:
    by_name = {concept.name: concept for concept in audit.concepts}
    names = audit.meaning.worst[:most] if audit.meaning else []
    return [by_name[name] for name in names if name in by_name]


def location(audit: AuditRecord, meaning: Meaning) -> str:
    if not meaning.worst:
        return "The scores are impure as a whole, but no single one stands out."
    return (
        f"{len(meaning.worst):,} of {counted(meaning.n_concepts, 'score')} "
        f"follow{'s' * (len(meaning.worst) == 1)} the {_followed(audit)} beyond the concept. "
        "These are the clearest."
    )


def follows(audit: AuditRecord, concept: AuditedConcept) -> list[str]:
    """The classes that move a score most, among rows with one true state."""
    return [
        f"Where it is truly {shift.state}, it scores {'higher' if shift.shift > 0 else 'lower'} "
        f"for {words.class_name(audit.classes[shift.label])}, by {abs(shift.shift):.1f} standard "
        "deviations."
        for shift in concept.follows[:2]
    ]


def finding(audit: AuditRecord, concept: AuditedConcept) -> str:
    share = concept.named_share
    named = f" has a named share of {share_text(share.estimate)}." if share else ":"
    return " ".join([concept.name + named, *follows(audit, concept)[:1]])


def profiles(audit: AuditRecord) -> list[ScoreProfile]:
    return audit.meaning.profiles[:_MOST_PROFILES] if audit.meaning else []


def profile_chart(audit: AuditRecord, profile: ScoreProfile) -> RangeChart:
    colours = ("hard", "leak")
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
        for spread in sorted(
            profile.spreads, key=lambda s: s.median if len(audit.classes) > 3 else s.label
        )
        if spread.state == state
    ]
    is_measured = any(c.name == profile.concept and c.kind == "continuous" for c in audit.concepts)
    return RangeChart(
        rows, f"{'Score' if audit.scale == 'raw' or is_measured else 'Logit'} of {profile.column}"
    )


def charts(audit: AuditRecord) -> dict[str, RangeChart]:
    shares = [(c.name, c.named_share) for c in audit.concepts if c.named_share]
    shares.sort(key=lambda pair: pair[1].estimate)
    if audit.meaning and audit.meaning.named_share:
        shares.insert(0, ("All scores", audit.meaning.named_share))
    rows = [Range(name, s.estimate, (s.low, s.high)) for name, s in shares[:_MOST_CONCEPTS]]
    found = {"named_share": RangeChart(rows, "Named share", 1.0, True)} if rows else {}
    return found | {p.concept: profile_chart(audit, p) for p in profiles(audit) if p.spreads}


def _ends(audit: AuditRecord, profile: ScoreProfile) -> tuple[str, str]:
    """The truth of the rows that the profile's column should score low, and high."""
    kind = next(concept.kind for concept in audit.concepts if concept.name == profile.concept)
    if kind in ("ordinal", "continuous"):
        return "in the lower half", "in the upper half"
    return "absent", "present"


def outline(audit: AuditRecord) -> Iterator[Block]:
    if audit.meaning and audit.meaning.within_class_auc:
        yield Paragraph(within_class(audit.meaning))
    shown = [profile for profile in profiles(audit) if profile.spreads]
    yield Pictures(
        [(profile.concept, ranges.draw(profile_chart(audit, profile))) for profile in shown],
        f"The most impure scores, by {_followed(audit)} within each true state: the median, the "
        "middle half of the rows, and their number. A pure score would be level within each state.",
    )
    for profile in shown:
        low, high = _ends(audit, profile)
        sides = (
            (f"scores highest though truly {low}", profile.too_high),
            (f"scores lowest though truly {high}", profile.too_low),
        )
        yield from (
            Cases.of(f"Where {profile.column} {title}", examples, audit.classes)
            for title, examples in sides
            if examples
        )
