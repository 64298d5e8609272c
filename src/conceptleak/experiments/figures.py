"""One style for the experiments' figures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from conceptleak.experiments.findings import Cell, Findings

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#666666"

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 4,
    "image.cmap": "viridis",
    "savefig.dpi": 110,
}


@contextmanager
def figure(
    findings: Findings,
    name: str,
    caption: str,
    *,
    rows: int = 1,
    columns: int = 1,
    panel: tuple[float, float] = (3.6, 3.0),
) -> Iterator[list[Axes]]:
    """Yield a grid's axes row by row, then save the figure and attach it to the findings."""
    with mpl.rc_context(_STYLE):
        canvas = Figure(figsize=(panel[0] * columns, panel[1] * rows), layout="constrained")
        yield list(canvas.subplots(rows, columns, squeeze=False).flat)
        canvas.savefig(findings.file(name, caption))


def curve(axes: Axes, x: Sequence[float], cells: Sequence[Cell], label: str, colour: str) -> None:
    """Means with a bar of one standard deviation, and the paper's values dotted beside them."""
    means, spreads = [cell.mean for cell in cells], [cell.spread or 0.0 for cell in cells]
    axes.errorbar(x, means, spreads, marker="o", capsize=2, color=colour, label=label)
    quoted = [(at, c.paper) for at, c in zip(x, cells, strict=True) if c.paper is not None]
    if quoted:
        axes.plot(*zip(*quoted, strict=True), "x:", color=colour, label=f"{label}, paper")
