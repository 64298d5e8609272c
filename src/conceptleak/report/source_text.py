"""What the leak goes with, whether it hurts, and what follows from that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.sources import Followed, Source
from conceptleak.report import words
from conceptleak.report.blocks import (
    Block,
    Heading,
    Paragraph,
    Step,
    Table,
    TableColumn,
    examples,
    pictures,
)
from conceptleak.report.commands import again, training
from conceptleak.report.drawing.charts import Chart, Range, RangeChart
from conceptleak.report.metrics import METRICS

_LONGEST_NAME, _MOST_PICTURED = 40, 3


def _name(found: Followed) -> str:
    """For a sentence."""
    if found.kind == "image":
        return f"the images' {found.name}"
    is_long = len(found.name) > _LONGEST_NAME
    return f'"{found.name[: _LONGEST_NAME - 1]}…"' if is_long else f'"{found.name}"'


def _share(share: float) -> str:
    return words.percent(share, 0)


def what(audit: AuditRecord) -> str:
    """The names, for the first screen. Empty if no candidate was searched."""
    said = []
    if audit.sources:
        first, *rest = audit.sources
        named = f"{_share(first.share)} of it goes with {_name(first)}"
        if len(rest) == 1:
            named += f", {_share(rest[0].share)} with {_name(rest[0])}"
        elif rest:
            names = words.listed(map(_name, audit.sources), 2)
            named = f"{_share(sum(one.share for one in audit.sources))} of it goes with {names}"
        unnamed = audit.unnamed_share or 0.0
        tail = f"{_share(unnamed)} has no name" if unnamed >= 0.005 else "none is left unnamed"
        said.append(f"{named}; {tail}.")
    elif audit.n_candidates and audit.verdict == "leak":
        said.append(f"It has no name: {words.counted(audit.n_candidates, 'candidate')} tried.")
    if audit.dormant:
        names = words.listed(map(_name, audit.dormant), 1)
        said.append(f"The model follows {names}, to no gain.")
    return " ".join(said)


def harm(audit: AuditRecord) -> str:
    """The harm that the audit decided on, in a sentence. Empty if it measured none."""
    if audit.head is None or (audit.harm is None and audit.verdict != "leak"):
        return ""
    metric, figures = METRICS[audit.head.leading_metric], audit.head.leading
    own = figures.value if figures.overall is None else figures.overall
    measured = metric.name + " on all rows" * (metric.rough(own) != metric.rough(figures.value))

    def fall(figure: float | None) -> str:
        assert figure is not None
        below = ", below a model on concepts alone" * (figure < (figures.best_on_concepts or 0))
        return f"{measured} falls from {metric.rough(own)} to {metric.rough(figure)}{below}."

    broken = [(one.if_broken, _name(one)) for one in audit.sources if one.if_broken is not None]
    if audit.harm == "misleads":
        return "It hurts already: what the model reads beyond the concepts misleads it."
    if audit.harm == "if_broken":
        worst, name = min(broken)
        link = (
            "that link" if len([*audit.sources, *audit.dormant]) == 1 else f"the link with {name}"
        )
        return f"If {link} breaks, {fall(worst)}"
    if audit.harm == "corrections":
        return f"Correcting its concepts makes the model worse: {fall(figures.corrected)}"
    tried = [f"{metric.rough(min(broken)[0])} if a source breaks"] if broken else []
    if figures.corrected is not None:
        tried.append(f"{metric.rough(figures.corrected)} after corrections")
    known = f"{measured} is {metric.rough(own)}, and {words.listed(tried)}"
    floor = figures.best_on_concepts
    if audit.harm == "benign" and broken and floor is not None and floor < own:
        return (
            f"It looks benign: if a source breaks, {measured} goes from {metric.rough(own)} to "
            f"{metric.rough(min(broken)[0])}, and a model on concepts alone has "
            f"{metric.rough(floor)}."
        )
    if audit.harm == "benign":
        return f"It looks benign: {known if tried else 'the predictions hardly use it'}."
    if not tried and not audit.sources:
        return ""
    doubt = "What has no name may still hurt after a shift."
    if len(broken) < len(audit.sources):
        doubt = "Too few rows go against the link to tell what a break would cost."
    return f"{words.capital(known)}. {doubt}" if tried else doubt


def steps(audit: AuditRecord, whole: AuditRecord) -> list[Step]:
    """For the first source of `audit`, which is the `whole` or one of its targets; best first."""
    if not audit.sources:
        return []
    source, name = audit.sources[0], _name(audit.sources[0])
    has_classes = audit.target_kind == "classes" and audit is whole
    look = Step(
        f"Look at the pictures at both ends of {name}. If it belongs, annotate it.",
        again("audit", whole, "--out", "report.html"),
        'cl.audit(...).save("report.html", images=<FOLDER>)',
    )
    concept = Step(
        f"If {name} is a fair reason, make it a concept.",
        again("refine", whole, "--json", "proposals.json"),
        "cl.refine(<DATA>)",
    )
    given = Step(
        f"See what leaks once {name} is held fixed.",
        again("audit", whole, "--given", source.name),
        f"cl.audit(..., given=<METADATA>[[{source.name!r}]])",
    )
    train = training(f"If {name} should play no part, train against the leak.", remedy="leakage")
    keep = [*[concept] * has_classes, given] if source.kind == "column" else [look]
    remove = [train] * has_classes
    return [*remove, *keep] if audit.harm in ("if_broken", "misleads") else [*keep, *remove]


def outline(audit: AuditRecord) -> Iterator[Block]:
    if not audit.sources and not audit.dormant:
        return
    yield Heading(
        "What the leak goes with" if audit.sources else "What the model follows", "Sources"
    )
    if audit.sources:
        yield _table(audit)
        yield Paragraph(_key(audit), "quiet")
        yield from _pictures(audit, audit.sources)
    if audit.dormant:
        names = (f"{_name(one)} ({words.p_text(one.p_value)})" for one in audit.dormant)
        yield Paragraph(
            f"Dormant: the {'predictions' if audit.head else 'scores'} follow "
            f"{words.listed(names, 5)}, and the label was not seen to. That gains nothing on "
            "these rows, and can hurt after a shift."
        )
        yield from _pictures(audit, audit.dormant)


def _table(audit: AuditRecord) -> Table:
    metric = METRICS[audit.head.leading_metric if audit.head else "accuracy"]
    return Table.of(
        audit.sources,
        TableColumn[Source]("Source", lambda one: one.name),
        TableColumn[Source]("Kind", lambda one: one.kind, minor=True),
        TableColumn[Source]("Share", lambda one: one.share, _share, bar=True),
        TableColumn[Source]("95% interval", lambda one: words.interval(one.low, one.high, _share)),
        TableColumn[Source]("p", lambda one: one.p_value, words.chance),
        TableColumn[Source](f"{metric.title} if broken", lambda one: one.if_broken, metric.value),
        TableColumn[Source](
            "Effective rows",
            lambda one: one.effective_rows,
            words.count,
            "What the reweighted rows behind that figure are worth.",
            minor=True,
        ),
    )


def _key(audit: AuditRecord) -> str:
    key = (
        f"Chosen from {words.counted(audit.n_candidates, 'candidate')} on half of the rows, and "
        "tested on the rest. A share is what a source adds to those above it, and "
        f"{_share(audit.unnamed_share or 0.0)} has no name. A source goes with the leak, and need "
        "not cause it."
    )
    if any(one.kind == "phrase" for one in audit.sources):
        key += " A phrase also scores whatever resembles it, so look at its pictures."
    unsure = [_name(one) for one in audit.sources if one.if_broken is None and one.effective_rows]
    if unsure:
        key += f" Too few rows go against {words.listed(unsure)} to tell what a break would cost."
    return key


def _pictures(audit: AuditRecord, found: Sequence[Followed]) -> Iterator[Block]:
    pictured = [one for one in found[:_MOST_PICTURED] if one.levels]
    drawn = [(words.capital(_name(one)), _chart(audit, one)) for one in pictured]
    yield pictures(drawn, "How far rows differ from others with the same true concepts.")
    for one in pictured:
        for end in one.ends:
            yield examples(f"{words.capital(_name(one))}: {end.name}", end.examples, audit.classes)


def _chart(audit: AuditRecord, found: Followed) -> RangeChart:
    predicted = "Predictions" if audit.head else "What the scores tell"
    rows = [Range(one.name, one.label, group="Labels") for one in found.levels]
    rows += [Range(one.name, one.prediction, None, "leak", group=predicted) for one in found.levels]
    if found.of_class is None:
        return RangeChart(rows, "Difference in the target", 0.0)
    shown = words.class_name(audit.classes[found.of_class], '"')
    return RangeChart(rows, f"Difference in the share of {shown}", 0.0, is_percent=True)


def charts(audit: AuditRecord) -> dict[str, Chart]:
    rows = [
        Range(one.name, one.share, (one.low, one.high), "leak", _share(one.share))
        for one in audit.sources
    ]
    if not rows:
        return {}
    unnamed = audit.unnamed_share or 0.0
    rows.append(Range("(no name)", unnamed, colour="line", text=_share(unnamed)))
    return {"sources": RangeChart(rows, "Share of the leak", 0.0, is_percent=True)}
