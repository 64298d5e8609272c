"""run.json: how a model was trained, and how well it did."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from conceptleak.data.types import Json
from conceptleak.data.version import __version__
from conceptleak.findings import codec, versions
from conceptleak.nn.checkpoints import History
from conceptleak.nn.metrics import TaskMetrics

RECORD_FILE = "run.json"


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """The stored part of a `TrainingRun`, whose attributes these are."""

    format_version: int = versions.current_version("run")
    kind: Literal["training"] = "training"
    package_version: str = __version__
    dataset: str
    settings: Json
    n_rows: dict[str, codec.Count]
    metrics: dict[str, TaskMetrics]
    black_box: dict[str, TaskMetrics] | None
    rules: dict[str, str] | None
    history: dict[str, History]

    @classmethod
    def from_dict(cls, content: Any) -> RunRecord:
        with versions.opened(content, "run", RECORD_FILE) as current:
            return codec.decode(current, cls)
