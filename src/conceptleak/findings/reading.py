"""What a reader understood of the user's files, as an audit keeps it."""

from __future__ import annotations

from dataclasses import field

from conceptleak.data.types import Json
from conceptleak.findings import codec
from conceptleak.findings.frozen import Finding


class _Shown(Finding):
    """The keys of `ConceptData.source` that reports read. The others are only kept."""

    files: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    head_options: list[str] = field(default_factory=list)
    audit_options: list[str] = field(default_factory=list)
    keywords: Json = field(default_factory=dict)
    summary: list[str] = field(default_factory=list)


def check_input(content: Json) -> None:
    codec.decode(content, _Shown, "input")
