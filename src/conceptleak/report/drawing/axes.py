"""Charts on a matplotlib axis, in data coordinates, so that their owner can restyle them."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from conceptleak.report.drawing.charts import SQUARE, Chart, LineChart, RangeChart, tick_text
from conceptleak.report.drawing.scene import BAND_OPACITY, print_colours
from conceptleak.report.words import visible


def draw(chart: Chart, axes: Axes | None) -> Axes:
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(layout="constrained")[1]
    if isinstance(chart, LineChart):
        _lines(chart, axes)
    else:
        _ranges(chart, axes)
    axis = axes.yaxis if isinstance(chart, LineChart) else axes.xaxis
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _place: tick_text(round(value, 12), chart.is_percent))
    return axes


def _lines(chart: LineChart, axes: Axes) -> None:
    lines = []
    for curve in chart.curves:
        xs, ys = zip(*curve.points, strict=True)
        colour = print_colours()[curve.colour]
        lines += axes.plot(
            xs,
            ys,
            color=colour,
            label=_text(curve.name),
            linestyle="--" if curve.dashed else "-",
            drawstyle="steps-post" if curve.stepped else "default",
            marker=("s" if curve.colour in SQUARE else "o") if curve.marked else "",
            markersize=3,
        )
        if curve.band:
            lows, highs = zip(*curve.band, strict=True)
            axes.fill_between(xs, lows, highs, color=colour, alpha=BAND_OPACITY, linewidth=0)
    axes.set_xticks(list(chart.x_marks), list(chart.x_marks.values()))
    axes.set(xlabel=chart.x_title, ylabel=chart.y_title)
    axes.legend(lines, [_text(curve.name) for curve in chart.curves], frameon=False)


def _ranges(chart: RangeChart, axes: Axes) -> None:
    for line, row in enumerate(chart.ranges):
        colour = print_colours()[row.colour]
        if row.span:
            axes.hlines(line, *row.span, color=colour, linewidth=2)
        if row.value is not None:
            axes.plot(row.value, line, "s" if row.colour in SQUARE else "o", color=colour)
    if chart.reference is not None:
        axes.axvline(chart.reference, color=print_colours()["line"], linestyle="--", linewidth=1)
    names = [f"{row.group} {row.name}".strip() for row in chart.ranges]
    axes.set_yticks(range(len(names)), list(map(_text, names)))
    axes.set(xlabel=_text(chart.title), ylim=(len(names) - 0.5, -0.5))


def _text(name: str) -> str:
    """Between dollar signs, matplotlib would read mathematics."""
    return visible(name).replace("$", r"\$")
