"""What every measure is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from conceptleak.auditing.allowance import bits_from_measurement_error
from conceptleak.auditing.paths import Paths, grow_paths, paths_of_model
from conceptleak.auditing.settings import AuditSettings
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import first_look
from conceptleak.data.errors import Gap, Notice, Question
from conceptleak.data.head import AdaptedHead
from conceptleak.data.types import Json
from conceptleak.design import Design
from conceptleak.leakage.assessment import FEWEST_UNITS
from conceptleak.stats.influence import Estimate


@dataclass(frozen=True, eq=False)
class Study:
    """One target's design, beside what else the user gave.

    Attributes:
        doubts: about the data, from before anything was measured.
        is_run_by_head: whether the predictions came from `head`, and not from the user.
    """

    design: Design
    settings: AuditSettings
    doubts: Sequence[Notice] = ()
    head: AdaptedHead | None = None
    train: ConceptData | None = None
    is_run_by_head: bool = False

    def left_open(self, question: Question) -> Gap | None:
        """The doubt under which this question has no answer, if there is one."""
        return next((Gap(one.message) for one in self.doubts if question in one.leaves_open), None)

    @cached_property
    def paths(self) -> Paths | None:
        """Of every row that has truth, if enough have."""
        design = self.design
        if design.data.concepts is None or not can_be_probed(design):
            return None
        if self.settings.model is not None:
            return paths_of_model(self.settings.model, design.known.data)
        return grow_paths(design.known.data, design.target.codes[design.known.rows], design.kept)

    @cached_property
    def first_annotated(self) -> Design:
        """The rows under their annotations before any second look. Error shows most there."""
        data = self.design.data
        first = first_look(data).concepts
        return self.design if first is None or first is data.concepts else self.design.under(first)

    @cached_property
    def measurement_bits(self) -> float:
        """The leakage that error in measured concepts could explain."""
        return bits_from_measurement_error(self.design) if can_be_probed(self.design) else 0.0

    @property
    def measurement_share(self) -> float:
        """That as a share of the leakage, at most 1."""
        if not self.measurement_bits:
            return 0.0
        return self.measurement_bits / max(self.measurement_bits, self.design.fitted.estimate.bits)


def can_be_probed(design: Design) -> bool:
    return len(design.units) >= FEWEST_UNITS and bool(np.ptp(design.codes))


@dataclass(frozen=True)
class Figure:
    """A measure on some rows. 0 is no finding, and a finding lies between `low` and `high`."""

    value: float
    low: float
    high: float
    p_value: float | None

    @property
    def reach(self) -> float:
        """How far from 0 it may be."""
        return max(abs(self.low), abs(self.high))


NO_TRUTH = Gap(
    "There are no true concepts.", "Annotate a few hundred rows, and give them (--truth)."
)


@dataclass(frozen=True, eq=False)
class Measured:
    """What one measure found. It holds no verdict.

    Attributes:
        annotated: on all rows. `undisputed` is the same figure where no cell is disputed.
        is_beyond_error: whether `undisputed` exceeds what annotation error could leave.
        gap: why there is no figure, or why finding nothing would clear nothing.
        faint: a finding that cannot reach this is too small to matter.
        most: the most that these rows leave possible, for a gate to pass. None if unknown.
        ceiling: the most that is possible at all, whatever a doubt may hide.
        fields: of the audit's record; `undisputed_fields` of its `undisputed`.
        by_concept, by_extra: fields of each concept, and of each extra carrier, by name.
        estimates: with each group's influence, by name, for paired comparisons.
    """

    annotated: Figure | None = None
    undisputed: Figure | None = None
    is_beyond_error: bool = True
    gap: Gap | None = None
    faint: float = 0.0
    most: float | None = None
    ceiling: float | None = None
    notices: Sequence[Notice] = ()
    fields: Json = field(default_factory=dict)
    undisputed_fields: Json = field(default_factory=dict)
    by_concept: Mapping[str, Json] = field(default_factory=dict)
    by_extra: Mapping[str, Json] = field(default_factory=dict)
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
