"""What an audit finds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import field
from typing import Literal, TypeAlias

from conceptleak.data.errors import EVERY_QUESTION
from conceptleak.data.labels import LabelKind
from conceptleak.data.scales import Scale
from conceptleak.data.types import Json
from conceptleak.findings.codec import Count, Finding, Label, decode
from conceptleak.findings.concepts import AuditedConcept, Carrier
from conceptleak.findings.head import HeadFindings, Sparsity
from conceptleak.findings.meaning import Meaning
from conceptleak.findings.result import Frame, Result, frame_of
from conceptleak.findings.sources import Dormant, Source
from conceptleak.findings.tree import Node, PathRows, ScoreSplit, Side, check_histogram, check_nodes
from conceptleak.findings.versions import demand

Verdict: TypeAlias = Literal["leak", "not_detected", "inconclusive"]
State: TypeAlias = Literal["found", "faint", "misleading", "disputed", "clear", "open"]
Harm: TypeAlias = Literal["misleads", "if_broken", "corrections", "benign"]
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


class AuditedPath(PathRows):
    """One path of the hard tree. `bits` is per row of the path; `share_bits` adds up over paths."""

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


class GivenSplit(Finding):
    """How much of a leak is explained by `given`. The audit's own `leakage` is the rest.

    Attributes:
        bits_without: the leakage beyond the true concepts alone.
        degree_bits: the part of that which goes once `given` is known too.
    """

    names: list[str]
    bits_without: float
    degree_bits: float


class Unanswered(Finding):
    """One of the three questions that this data cannot answer: why, and what to add."""

    question: Literal["reliance", "leakage", "meaning"]
    reason: str
    remedy: str


class Undisputed(Finding):
    """The three figures again, where score and annotation agree. Error hardly reaches those rows.

    Attributes:
        n_rows: the undisputed rows, of `n_annotated` that have truth.
        hides_cells: too few rows were undisputed, so leakage is of all rows, with only the
            disputed cells hidden.
        value: the model's own leading metric, on the undisputed rows that `reliance` covers.
        disputed_cells: how many each concept has, the most first. Concepts with none are left out.
    """

    n_rows: Count
    n_annotated: Count
    hides_cells: bool = False
    p_value: float | None = None
    bits: float | None = None
    value: float | None = None
    reliance: float | None = None
    reliance_low: float | None = None
    reliance_high: float | None = None
    reliance_p_value: float | None = None
    named_share: float | None = None
    disputed_cells: dict[str, Count] = field(default_factory=dict)


class Answer(Finding):
    """What was decided about one question. Pages print it, and never decide again.

    Attributes:
        state: `found`: it leaks, relies on that, or is impure. `faint`: surely so, but too little
            to matter. `misleading`: reliance is below zero. `disputed`: found on disputed rows
            alone. `clear`: looked for well enough, and not found. `open`: these data cannot say.
        reason: why it is `disputed` or `open`, and `remedy` what would settle it.
        least: the undisputed figure of a finding, on which a gate may fail. For meaning, this and
            `most` are 1 less the named share.
        most: the largest that the data leave possible, on which a gate may pass.
    """

    state: State
    reason: str | None = None
    remedy: str | None = None
    least: float | None = None
    most: float | None = None


class _ShownInput(Finding):
    """The keys of `ConceptData.source` that reports read. The others are only kept."""

    files: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    head_options: list[str] = field(default_factory=list)
    audit_options: list[str] = field(default_factory=list)
    keywords: Json = field(default_factory=dict)
    summary: list[str] = field(default_factory=list)


class AuditRecord(Result):
    """The fields of an audit's JSON. An undefined value is None."""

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
    head: HeadFindings | None = None
    meaning: Meaning | None = None
    sparsity: Sparsity | None = None
    given: GivenSplit | None = None
    targets: list[TargetRecord] | None = None
    unanswered: list[Unanswered] = field(default_factory=list)
    target_kind: LabelKind = "classes"
    uncertain_bits: float = 0.0
    small_bits: float = SMALL_BITS
    concepts_decide_label: bool = False
    cutoff: str | None = None
    n_train_rows: Count | None = None
    rows_digest: str | None = None
    exact_truth: bool = True
    undisputed: Undisputed | None = None
    answers: dict[str, Answer] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    dormant: list[Dormant] = field(default_factory=list)
    unnamed_share: float | None = None
    n_candidates: Count = 0
    harm: Harm | None = None

    def to_frame(self) -> Frame:
        """A row for each figure of the three questions, with its interval and p-value."""
        audits: Sequence[AuditRecord] = self.targets or [self]
        return frame_of(
            ({"target": audit.name} if isinstance(audit, TargetRecord) else {})
            | dict(zip(("measure", "estimate", "low", "high", "p_value"), figure, strict=True))
            for audit in audits
            for figure in audit.figures()
        )

    def figures(self) -> Iterator[tuple[str, float, float | None, float | None, float | None]]:
        for name, metric in vars(self.head.metrics).items() if self.head else ():
            if metric is not None:
                yield name, metric.value, None, None, None
            if metric is not None and metric.reliance is not None:
                yield f"reliance.{name}", metric.reliance, metric.low, metric.high, metric.p_value
        if self.leakage.bits is not None:
            yield "bits", self.leakage.bits, self.leakage.lower_bits, None, self.p_value
        if self.beyond_signs_bits is not None:
            yield "beyond_signs_bits", self.beyond_signs_bits, None, None, None
        if self.meaning and (share := self.meaning.named_share):
            yield "named_share", share.estimate, share.low, share.high, self.meaning.p_value
        if self.meaning and (area := self.meaning.within_class_auc):
            yield "within_class_auc", area.estimate, area.low, area.high, None
        if sure := self.undisputed:
            interval = (sure.reliance_low, sure.reliance_high)
            if sure.reliance is not None:
                yield "undisputed.reliance", sure.reliance, *interval, sure.reliance_p_value
            if sure.bits is not None:
                yield "undisputed.bits", sure.bits, None, None, sure.p_value
            if sure.named_share is not None:
                yield "undisputed.named_share", sure.named_share, None, None, None

    def check(self) -> None:
        decode(self.input, _ShownInput, "input")
        demand(self.answers.keys() >= {*EVERY_QUESTION}, "it lacks one of its answers")
        nodes, n_classes = self.tree.nodes, len(self.classes)
        splits = [path.split for path in self.paths if path.split]
        sides = [side for split in splits for side in (split.above, split.below)]
        counts = [
            self.class_counts,
            *(node.class_counts for node in nodes),
            *(path.class_counts for path in self.paths),
            *(side.class_counts for side in sides),
        ]
        demand(
            set(map(len, counts)) == {n_classes} != {0}, "its class counts do not match its classes"
        )
        is_missing = {amount is None for amount in vars(self.leakage).values()}
        demand(
            is_missing == {False}
            or (is_missing == {True} and (self.verdict == "inconclusive" or self.targets)),
            "its verdict lacks the amounts of leakage",
        )
        check_nodes(nodes, n_classes)
        parts: list[Node | AuditedPath | Side] = [*nodes, *self.paths, *sides]
        demand(
            all(part.n_rows == sum(part.class_counts) for part in parts)
            and all(part.n_rows for part in parts[:1] + parts[len(parts) - len(sides) :])
            and 0 < self.n_rows_used <= self.n_rows,
            "its rows do not add up",
        )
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
        self._check_references()
        for target in self.targets or ():
            demand(target.targets is None, "a target has targets of its own")
            target.check()

    def _check_references(self) -> None:
        labels = [shift.label for concept in self.concepts for shift in concept.follows]
        for split in (path.split for path in self.paths if path.split):
            labels += [row.label or 0 for row in split.above.examples + split.below.examples]
        if self.meaning:
            names = {concept.name for concept in self.concepts}
            demand(names.issuperset(self.meaning.worst), "its worst concepts are not its concepts")
            for profile in self.meaning.profiles:
                labels += [spread.label for spread in profile.spreads]
                labels += [row.label or 0 for row in profile.too_high + profile.too_low]
                states = {spread.state for spread in profile.spreads}
                demand(states <= set(profile.states), "a score's profile lacks one of its states")
        if self.head:
            labels += [found.label for found in self.head.classes]
            demand(self.head.leading, "its leading metric is missing")
            is_known = all(found.path < len(self.paths) for found in self.head.paths)
            demand(is_known, "its reliance does not match its paths")
        demand(max(labels, default=0) < len(self.classes), "it names a class that it lacks")

    def __repr__(self) -> str:
        amounts = {"bits": self.leakage.bits, "lower_bits": self.leakage.lower_bits}
        shown = "".join(f", {key}={bits:.3f}" for key, bits in amounts.items() if bits is not None)
        return f"AuditResult(verdict={self.verdict!r}{shown}, n_rows={self.n_rows})"


class TargetRecord(AuditRecord):
    """The audit of one of several targets. `adjusted_p_value` is Holm's, over all the targets."""

    name: str
    adjusted_p_value: float | None = None
