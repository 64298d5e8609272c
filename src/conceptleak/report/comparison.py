"""Several audits side by side."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any

from conceptleak.data.types import Json
from conceptleak.report import audit_text, words
from conceptleak.report.blocks import Block, Bullets, Column, Heading, Paragraph, Table, rule_column
from conceptleak.report.words import bits, count, decimal, percent

KEY = (
    "Leakage in bits per row. A star marks a flagged leak, and a dash what an audit does not have."
)
_AUDIT_FIELDS = ("verdict", "basis", "p_value", "n_rows", "leakage", "warnings")
_PATH_FIELDS = ("id", "n_rows", "bits", "share_bits", "q_value", "detected", "carriers")
_CONCEPT_FIELDS = ("bits", "detected", "accuracy")


def side_by_side(audits: Sequence[Json], names: Sequence[str]) -> Json:
    """Plain data in which paths are matched by their rule, and concepts by their name."""
    paths = _matched(audits, "paths", _meaning, "rule", _PATH_FIELDS)
    return {
        "format_version": 1,
        "kind": "comparison",
        "audits": [
            {
                "name": name,
                **{key: audit[key] for key in _AUDIT_FIELDS},
                "concept_accuracy": _mean_accuracy(audit),
            }
            for name, audit in zip(names, audits, strict=True)
        ],
        "paths": paths,
        "concepts": _matched(audits, "concepts", itemgetter("name"), "name", _CONCEPT_FIELDS),
        "notes": list(_differences(audits, paths)),
    }


def _meaning(path: Json) -> Hashable:
    """The rows that a path picks, whatever the order of its conditions."""
    allowed: dict[str, frozenset[str]] = {}
    for condition in path["conditions"]:
        levels = frozenset(condition["levels"])
        allowed[condition["concept"]] = levels & allowed.get(condition["concept"], levels)
    return frozenset(allowed.items())


def _matched(
    audits: Sequence[Json],
    part: str,
    identity: Callable[[Json], Hashable],
    title: str,
    fields: Sequence[str],
) -> list[Json]:
    found: dict[Hashable, Json] = {}
    for position, audit in enumerate(audits):
        for record in audit[part]:
            blank = {title: record[title], "audits": [None] * len(audits)}
            entry = found.setdefault(identity(record), blank)
            entry["audits"][position] = {key: record[key] for key in fields}
    return list(found.values())


def _mean_accuracy(audit: Json) -> float | None:
    known = [each["accuracy"] for each in audit["concepts"] if each["accuracy"] is not None]
    return fmean(known) if known else None


def _differences(audits: Sequence[Json], paths: Sequence[Json]) -> Iterator[str]:
    def differ(value: Callable[[Json], Any]) -> bool:
        return any(value(audit) != value(audits[0]) for audit in audits)

    if differ(lambda audit: {concept["name"] for concept in audit["concepts"]}):
        yield "The audits have different concepts, so each measures leakage against another truth."
    if differ(
        lambda audit: dict(zip(map(str, audit["classes"]), audit["class_counts"], strict=True))
    ):
        yield (
            "The audits were made on different rows or labels. A difference may come from the "
            "data, not from the encoders."
        )
    if (n_shared := sum(all(path["audits"]) for path in paths)) < len(paths):
        yield (
            f"The trees differ: {n_shared:,} of {len(paths):,} rules are in every audit. "
            "To match them all, audit the same rows with the same true concepts."
        )


def headline(comparison: Json) -> str:
    audits = comparison["audits"]
    leaking = [audit for audit in audits if audit["verdict"] == "leak"]
    n_open = sum(audit["verdict"] == "inconclusive" for audit in audits)
    text = f"A leak was found in {len(leaking) or 'none'} of {len(audits)} audits"
    text += f"; {n_open} {'is' if n_open == 1 else 'are'} inconclusive." if n_open else "."
    if not leaking:
        return text
    worst = max(leaking, key=lambda audit: audit["leakage"]["bits"])
    return f"{text} The largest estimate is {bits(worst['leakage']['bits'])}, for {worst['name']}."


def warnings(comparison: Json) -> list[str]:
    own = [
        f"{audit['name']}: {warning['message']}"
        for audit in comparison["audits"]
        for warning in audit["warnings"]
    ]
    return [*comparison["notes"], *own]


def audit_table(comparison: Json) -> Table:
    def amount(title: str, key: str) -> Column:
        return Column(title, lambda audit: audit["leakage"].get(key), decimal, "In bits.")

    columns = [
        Column("Audit", itemgetter("name")),
        Column("Verdict", lambda audit: audit_text.VERDICTS[audit["verdict"]]),
        Column("Rows", itemgetter("n_rows"), count),
        amount("Leakage", "bits"),
        amount("Lower bound", "lower_bits"),
        amount("Ceiling", "ceiling_bits"),
        amount("After thresholding", "thresholded_bits"),
        Column("Concept accuracy", itemgetter("concept_accuracy"), percent, "The concepts' mean."),
    ]
    return Table(columns, comparison["audits"]).without_empty_columns()


def path_table(comparison: Json) -> Table:
    def agreed(path: Json, key: str) -> int | None:
        values = {own[key] for own in path["audits"] if own}
        return values.pop() if len(values) == 1 else None

    same_trees = all(all(path["audits"]) for path in comparison["paths"])

    def carriers(path: Json) -> str:
        audits_of: dict[str, list[str]] = {}
        for audit, own in zip(comparison["audits"], path["audits"], strict=True):
            if own and own["carriers"]:
                audits_of.setdefault(own["carriers"][0], []).append(audit["name"])
        return ", ".join(
            name if len(audits) == len(path["audits"]) else f"{name} ({words.listed(audits, 2)})"
            for name, audits in audits_of.items()
        )

    columns = [
        Column("Path", lambda path: agreed(path, "id") if same_trees else None, count),
        rule_column(),
        Column("Rows", lambda path: agreed(path, "n_rows"), count),
        *_leakage_columns(comparison),
        Column("Main carrier", carriers, minor=True),
    ]
    return Table(columns, _ranked(comparison["paths"], "share_bits")).without_empty_columns()


def concept_table(comparison: Json) -> Table:
    columns = [Column("Concept", itemgetter("name")), *_leakage_columns(comparison)]
    return Table(columns, _ranked(comparison["concepts"], "bits"))


def _ranked(records: Sequence[Json], key: str) -> list[Json]:
    return sorted(
        records, key=lambda record: -max(own[key] or 0 for own in record["audits"] if own)
    )


def _leakage_columns(comparison: Json) -> list[Column]:
    def column(position: int, name: str) -> Column:
        def own(record: Json) -> Json:
            return record["audits"][position] or {}

        return Column(
            name,
            lambda record: own(record).get("bits"),
            decimal,
            bar=True,
            starred=lambda record: bool(own(record).get("detected")),
        )

    columns = [column(at, audit["name"]) for at, audit in enumerate(comparison["audits"])]
    if len(columns) != 2:
        return columns

    def change(record: Json) -> float | None:
        first, second = (column.value(record) for column in columns)
        return None if first is None or second is None else second - first

    def signed(value: float | None) -> str:
        return words.UNDEFINED if value is None else f"{value:+z.3f}"

    return [*columns, Column("Change", change, signed, "The second minus the first.")]


def outline(comparison: Json, *, full: bool) -> Iterator[Block]:
    yield Paragraph(headline(comparison))
    yield audit_table(comparison)
    if notes := warnings(comparison):
        yield from (Heading("Warnings"), Bullets(notes))
    most = None if full else 8
    yield from (Heading("Paths"), path_table(comparison).head(most))
    yield from (Heading("Concepts"), concept_table(comparison).head(most))
    yield Paragraph(KEY, "quiet")
