"""What an audit finds."""

from __future__ import annotations

from dataclasses import field
from typing import Literal, TypeAlias

from conceptleak.data.scales import Scale
from conceptleak.data.types import Json
from conceptleak.findings.codec import Count, Label
from conceptleak.findings.concepts import AuditedConcept, Carrier
from conceptleak.findings.frozen import Finding
from conceptleak.findings.result import Result
from conceptleak.findings.tree import HardCondition, Node, ScoreSplit, check_histogram, check_nodes
from conceptleak.findings.versions import demand

Verdict: TypeAlias = Literal["leak", "not_detected", "inconclusive"]
Basis: TypeAlias = Literal["exact", "model_based"]

# The level of every test. It decides verdicts.
LEVEL = 0.05
# The leak that an audit must be able to see before it says `not_detected`. It decides verdicts.
SMALL_BITS = 0.05


class Leakage(Finding):
    """I(label; scores | concepts), in bits. All are None where it was not measured."""

    bits: float | None = None
    lower_bits: float | None = None
    confidence: float | None = None
    ceiling_bits: float | None = None
    thresholded_bits: float | None = None


class AuditedPath(Finding):
    """One path of the hard tree. `bits` is per row of the path; `share_bits` adds up over paths."""

    id: Count
    node: Count
    rule: str
    conditions: list[HardCondition]
    n_rows: Count
    class_counts: list[Count]
    bits: float | None
    share_bits: float
    q_value: float | None
    detected: bool
    carriers: list[str]
    tree_gain_bits: float | None
    split: ScoreSplit | None


class AuditedTree(Finding):
    nodes: list[Node] = field(default_factory=list)


class Purity(Finding):
    """The AUC of each score (a row) for each true concept (a column)."""

    names: list[str]
    matrix: list[list[float | None]]


class OtherScores(Finding):
    """The published leakage scores."""

    ctl: float | None
    icl: float | None
    ois: float | None
    nis: float | None
    purity: Purity | None


class AuditWarning(Finding):
    """`code` is stable; `message` is for people."""

    code: str
    message: str


class AuditResult(Result):
    """What `conceptleak.audit` found. The attributes are the fields of its JSON, and so are those
    of the findings inside: `result.leakage.bits`, or `result.paths[0]["rule"]`.

    An undefined value is None. docs/audit.md describes every field.
    """

    kind: Literal["audit"] = "audit"
    package_version: str
    seed: Count
    input: Json
    n_rows: Count
    n_rows_used: Count
    n_groups: Count | None
    classes: list[Label]
    class_counts: list[Count]
    scale: Scale
    verdict: Verdict
    inconclusive_reason: str | None
    basis: Basis | None = None
    p_value: float | None = None
    power: float | None = None
    leakage: Leakage = field(default_factory=Leakage)
    beyond_signs_bits: float | None = None
    tree_gain_bits: float | None = None
    paths: list[AuditedPath] = field(default_factory=list)
    concepts: list[AuditedConcept]
    extra: list[Carrier]
    tree: AuditedTree = field(default_factory=AuditedTree)
    other_scores: OtherScores | None = None
    assumptions: list[str]
    warnings: list[AuditWarning]

    def check(self) -> None:
        nodes, n_classes = self.tree.nodes, len(self.classes)
        splits = [path.split for path in self.paths if path.split]
        counts = [
            self.class_counts,
            *(node.class_counts for node in nodes),
            *(path.class_counts for path in self.paths),
            *(side.class_counts for split in splits for side in (split.above, split.below)),
        ]
        demand(
            set(map(len, counts)) == {n_classes} != {0}, "its class counts do not match its classes"
        )
        is_missing = {amount is None for amount in self.leakage.values()}
        demand(
            is_missing == {False} or (is_missing == {True} and self.verdict == "inconclusive"),
            "its verdict lacks the amounts of leakage",
        )
        check_nodes(nodes, n_classes)
        leaves = {(node.path, node.id) for node in nodes if not node.children}
        demand(
            leaves == {(path.id, path.node) for path in self.paths}
            and all(path.id == index for index, path in enumerate(self.paths)),
            "its paths do not match its tree",
        )
        for split in splits:
            check_histogram(split.histogram, n_classes)
        if self.other_scores and (purity := self.other_scores.purity):
            demand(
                {len(purity.matrix), *map(len, purity.matrix)} == {len(purity.names)},
                "its purity matrix does not match its names",
            )

    def __repr__(self) -> str:
        amounts = {"bits": self.leakage.bits, "lower_bits": self.leakage.lower_bits}
        shown = "".join(f", {key}={bits:.3f}" for key, bits in amounts.items() if bits is not None)
        return f"AuditResult(verdict={self.verdict!r}{shown}, n_rows={self.n_rows})"
