"""An experiment's findings as a Markdown page."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from conceptleak.data.types import Json
from conceptleak.experiments.findings import Cell, Findings
from conceptleak.experiments.registry import Experiment
from conceptleak.report.blocks import Table, TableColumn
from conceptleak.report.markdown import to_markdown

_VERDICTS = {True: "confirmed", False: "NOT confirmed", None: "not tested"}
_PICTURES = (".png", ".svg")


def page(experiment: Experiment, findings: Findings, run: Json, out: Path) -> str:
    """`run` holds the command, the hardware and the times."""
    origin = f' From "{experiment.paper}", {experiment.part}.'
    blocks = [
        f"# {experiment.name}",
        experiment.summary + (origin if experiment.paper else ""),
    ]
    if run["quick"]:
        blocks.append("**A quick run on small slices: it checks the code, not the paper.**")
    blocks += findings.notes
    for title in dict.fromkeys(cell.table for cell in findings.measurements):
        blocks.append(_pivot(title, [c for c in findings.measurements if c.table == title]))
    if findings.claims:
        rows = [(c.text, _VERDICTS[c.confirmed], c.evidence) for c in findings.claims]
        blocks.append(_section("Claims", ("Claim", "Result", "Evidence"), rows))
    if findings.files:
        blocks.append("## Figures")
    for path, caption in findings.files.items():
        link = f"[{path.name}]({quote(path.relative_to(out).as_posix())})"
        blocks.append(f"!{link}\n\n{caption}" if path.suffix in _PICTURES else f"{link}: {caption}")
    n_seeds = max((len(cell.values) for cell in findings.measurements), default=1)
    spread = f"Means ± one standard deviation over up to {n_seeds} seeds. " if n_seeds > 1 else ""
    blocks += [
        "## Run",
        f"`{run['command']}`",
        f"{spread}{run['hardware']}. The steps took {run['cpu_seconds']:,.0f} s of processor "
        f"time when they were computed; this run took {run['wall_seconds']:,.0f} s.",
    ]
    return "\n\n".join(blocks) + "\n"


def _pivot(title: str, cells: Sequence[Cell]) -> str:
    columns = list(dict.fromkeys(cell.column for cell in cells))
    texts: dict[str, dict[str, str]] = {}
    for cell in cells:
        paper = "" if cell.paper is None else f" (paper: {cell.paper:g})"
        texts.setdefault(cell.row, {})[cell.column] = f"{cell}{paper}"
    rows = [(row, *(line.get(column, "") for column in columns)) for row, line in texts.items()]
    return _section(title, ("", *columns), rows)


def _section(title: str, header: Sequence[str], rows: Sequence[Any]) -> str:
    """A table under a heading of the second level."""
    columns = [TableColumn(name, itemgetter(index)) for index, name in enumerate(header)]
    return "#" + to_markdown(title, [Table(columns, rows)]).rstrip()
