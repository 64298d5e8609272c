"""Several audits side by side."""

from __future__ import annotations

from os import PathLike
from typing import Literal, TextIO

from conceptleak.findings.audit import AuditWarning, Basis, Leakage, Verdict
from conceptleak.findings.codec import Count
from conceptleak.findings.frozen import Finding
from conceptleak.findings.result import Result
from conceptleak.findings.versions import demand


class ComparedAudit(Finding):
    """One audit's main figures. `concept_accuracy` is the mean over its concepts."""

    name: str
    verdict: Verdict
    basis: Basis | None
    p_value: float | None
    n_rows: Count
    leakage: Leakage
    warnings: list[AuditWarning]
    concept_accuracy: float | None


class PathFigures(Finding):
    id: Count
    n_rows: Count
    bits: float | None
    share_bits: float
    q_value: float | None
    detected: bool
    carriers: list[str]


class ComparedPath(Finding):
    """A rule, and each audit's figures for it; None for an audit that lacks the path."""

    rule: str
    audits: list[PathFigures | None]


class ConceptFigures(Finding):
    bits: float | None
    detected: bool
    accuracy: float | None


class ComparedConcept(Finding):
    """A concept, and each audit's figures for it; None for an audit that lacks it."""

    name: str
    audits: list[ConceptFigures | None]


class Comparison(Result):
    """What `conceptleak.compare` found. `notes` say where the audits are not alike."""

    kind: Literal["comparison"] = "comparison"
    audits: list[ComparedAudit]
    paths: list[ComparedPath]
    concepts: list[ComparedConcept]
    notes: list[str]

    def check(self) -> None:
        columns = [*(path.audits for path in self.paths), *(row.audits for row in self.concepts)]
        demand(
            self.audits and all(len(row) == len(self.audits) and any(row) for row in columns),
            "its paths and concepts do not match its audits",
        )

    def text(self, *, full: bool = False, width: int = 100) -> str:
        """A plain summary. `full` lists every path and concept."""
        return self._rendering().text(full=full, width=width)

    def print(self, *, full: bool = False, file: TextIO | None = None) -> None:
        """Print `text`, in colour on a terminal."""
        self._rendering().print(full=full, file=file)

    def markdown(self) -> str:
        return self._rendering().markdown()

    def html(self) -> str:
        """A whole page, which needs no other file and no network."""
        return self._rendering().html()

    def save(self, file: str | PathLike[str], *, path: int | None = None) -> None:  # type: ignore[override]
        """Write what the suffix names. The keywords are those of `conceptleak.render`'s object."""
        self._rendering().save(file, path=path)

    def __repr__(self) -> str:
        return self.text().rstrip()
