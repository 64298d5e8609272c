"""What the public functions return: each record, able to print, save and draw itself."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any, TextIO

from conceptleak.findings.audit import AuditRecord, TargetRecord
from conceptleak.findings.comparison import ComparisonRecord
from conceptleak.findings.control import ControlRecord
from conceptleak.findings.evaluation import EvaluationRecord, FrontierRecord, SweepRecord
from conceptleak.findings.interventions import InterventionsRecord
from conceptleak.findings.model import ModelRecord
from conceptleak.findings.refinement import RefinementRecord
from conceptleak.findings.result import Result

if TYPE_CHECKING:
    from conceptleak.report.rendering import Rendering


class Printable:
    """One way for every result to be printed, saved and shown."""

    def text(self, *, full: bool = False, width: int = 100) -> str:
        """The short answer. `full` gives all that a page says."""
        return self._rendering().text(full=full, width=width)

    def print(self, *, full: bool = False, file: TextIO | None = None) -> None:
        """Print `text`, in colour on a terminal."""
        self._rendering().print(full=full, file=file)

    def markdown(self) -> str:
        return self._rendering().markdown()

    def html(self) -> str:
        """A whole page, which needs no other file and no network."""
        return self._rendering().html()

    def save(self, path: str | PathLike[str], *, images: str | PathLike[str] | None = None) -> None:
        """Write what the suffix names: .json, a report (.html, .md), or a drawing (.svg, .pdf).

        Args:
            images: a folder of the rows' images, of which a page then holds thumbnails.
        """
        self._rendering(images).save(path)

    def plot(self, ax: Any = None, what: str | None = None) -> Any:
        """Draw the main chart, or the one named `what`, on a matplotlib axis. Gives that axis."""
        return self._rendering().plot(ax, what)

    def method(self) -> str:
        """One sentence on how this was measured, to cite in a paper."""
        return self._rendering().method()

    def _rendering(self, images: str | PathLike[str] | None = None) -> Rendering:
        from conceptleak.report.rendering import Rendering

        assert isinstance(self, Result)
        return Rendering(self, images)

    def _repr_html_(self) -> str:
        return self._rendering()._repr_html_()

    def __str__(self) -> str:
        return self._rendering().text()

    def __repr__(self) -> str:
        return str(self).rstrip()


class AuditResult(Printable, AuditRecord):
    """What `conceptleak.audit` found. The attributes are the fields of its JSON, and so are those
    of the findings inside: `result.leakage.bits`, or `result.paths[0].rule`.

    An undefined value is None.

    Examples:
        >>> import conceptleak as cl
        >>> result = cl.audit(cl.datasets.make_world("on-6", 1000).data)
        >>> result.verdict, result.leakage.lower_bits > 0
        ('leak', True)
    """

    targets: list[TargetAudit] | None = None  # type: ignore[assignment]

    __repr__ = AuditRecord.__repr__


class TargetAudit(AuditResult, TargetRecord):
    """The audit of one of several targets."""


class Comparison(Printable, ComparisonRecord):
    """What `conceptleak.compare` found."""


class ControlResult(Printable, ControlRecord):
    """What `conceptleak.random_concept_control` found."""


class Evaluation(Printable, EvaluationRecord):
    """What `MixedTreeClassifier.evaluate` found."""

    __repr__ = EvaluationRecord.__repr__


class Frontier(Printable, FrontierRecord):
    """What `conceptleak.frontier` found."""


class InterventionCurves(Printable, InterventionsRecord):
    """What `conceptleak.intervention_curves` found."""


class ModelDescription(Printable, ModelRecord):
    """A mixed tree's paths, splits and revisions."""


class Refinement(Printable, RefinementRecord):
    """What `conceptleak.refine` found."""


class Sweep(Printable, SweepRecord):
    """What `conceptleak.sweep_leaf_size` found."""
