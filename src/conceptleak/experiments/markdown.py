"""An experiment's findings as a Markdown page."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from conceptleak.data.types import Json
from conceptleak.experiments.findings import Findings, Table
from conceptleak.experiments.registry import Experiment
from conceptleak.report import blocks as report
from conceptleak.report.markdown import to_markdown

_VERDICTS = {True: "confirmed", False: "NOT confirmed", None: "not tested"}
_PICTURES = (".png", ".svg")


def page(experiment: Experiment, findings: Findings, run: Json) -> str:
    """`run` is the content of results.json."""
    origin = f' From "{experiment.paper}", {experiment.part}.'
    blocks = [
        f"# {experiment.name}",
        experiment.summary + (origin if experiment.paper else ""),
    ]
    if run["quick"]:
        blocks.append("**A quick run on small slices: it checks the code, not the paper.**")
    blocks += findings.notes
    blocks += map(_pivot, findings.tables.values())
    if findings.claims:
        rows = [(c["text"], _VERDICTS[c["confirmed"]], c["evidence"]) for c in findings.claims]
        blocks.append(_section("Claims", ("Claim", "Result", "Evidence"), rows))
    if findings.files:
        blocks.append("## Figures")
    for name, caption in findings.files.items():
        link = f"[{name}]({name})"
        blocks.append(f"!{link}\n\n{caption}" if name.endswith(_PICTURES) else f"{link}: {caption}")
    n_seeds = max((len(cell["values"]) for cell in run["results"]), default=1)
    spread = f"Means ± one standard deviation over up to {n_seeds} seeds. " if n_seeds > 1 else ""
    blocks += [
        "## Run",
        f"`{run['command']}`",
        f"{spread}{run['hardware']}. The steps took {run['cpu_seconds']:,.0f} s of processor "
        f"time when they were computed; this run took {run['wall_seconds']:,.0f} s.",
    ]
    return "\n\n".join(blocks) + "\n"


def _pivot(table: Table) -> str:
    columns = list(dict.fromkeys(column for _, column in table))
    texts: dict[str, dict[str, str]] = {}
    for cell in table.values():
        paper = "" if cell.paper is None else f" (paper: {cell.paper:g})"
        texts.setdefault(cell.row, {})[cell.column] = f"{cell}{paper}"
    rows = [(row, *(line.get(column, "") for column in columns)) for row, line in texts.items()]
    return _section(table.title, ("", *columns), rows)


def _section(title: str, header: Sequence[str], rows: Sequence[Any]) -> str:
    """A table under a heading of the second level."""
    columns = [report.TableColumn(name, itemgetter(index)) for index, name in enumerate(header)]
    return "#" + to_markdown(title, [report.Table(columns, rows)]).rstrip()
