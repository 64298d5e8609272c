"""A comparison as a table for a paper, or for a spreadsheet."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from typing import Any

from conceptleak.data.text import printable
from conceptleak.findings.comparison import ComparisonRecord
from conceptleak.report import differences, method_text, words

_CSV_COLUMNS = ("method", "baseline", "measure", "estimate", "low", "high", "p_value", "spread")
_TITLE_WIDTH, _NOTE_WIDTH = 11, 80  # characters
_DISPUTED = "This may be the annotators' error."
# pdfLaTeX has Greek only as mathematics, and there neither omicron nor a final sigma.
_GREEK = {
    letter: f"$\\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "[": "{[}",  # at the start of a row, this and * would be read as arguments of \\
        "*": "{*}",
        "²": "$^2$",
        "–": "--",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        **_GREEK,
    }
)
_FIGURES = str.maketrans({"-": "$-$", "+": "$+$", "<": "$<$", "±": r"$\pm$", "%": r"\%", "–": "--"})


def to_columns(comparison: ComparisonRecord) -> dict[str, list[Any]]:
    """A row for each method's figure, and then for each difference from a `baseline`.

    Every row has its warnings, since a reader may keep any of them alone.
    """
    rows: list[tuple[Any, ...]] = [
        (method.name, None, key, one.mean, None, None, None, one.spread, one.is_disputed)
        for method in comparison.methods
        for key, one in method.measures.items()
    ]
    rows += [
        (d.second, d.first, d.measure, d.estimate, d.low, d.high, d.p_value, None, d.is_disputed)
        for d in comparison.differences
    ]
    columns = {name: [row[at] for row in rows] for at, name in enumerate(_CSV_COLUMNS)}
    notes = [words.joined(_DISPUTED * row[-1], *comparison.notes) for row in rows]
    return columns | {"warning": notes}


def to_latex(comparison: ComparisonRecord) -> str:
    """A `tabular` for `\\input`, with booktabs' rules where that package is loaded."""
    groups = [differences.method_rows(comparison), *differences.pair_rows(comparison).values()]
    titles = [_stacked(differences.title(key)) for key in comparison.columns]
    lines = [
        f"% {method_text.of_comparison(comparison)}",
        *(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")),
        rf"\begin{{tabular}}{{l{'r' * len(titles)}}}",
        r"\toprule",
        " & ".join(["", *titles]) + r" \\",
    ]
    for rows in groups:
        lines.append(r"\midrule")
        lines += [" & ".join([_text(row.name), *map(_figure, row.cells)]) + r" \\" for row in rows]
    legend = differences.legend(comparison, [row for rows in groups for row in rows])
    # Inside the table, so that it cannot be copied without them. Short lines do not widen it.
    notes = [
        rf"\multicolumn{{{len(titles) + 1}}}{{l}}{{\footnotesize {_text(line)}}} \\"
        for note in (legend, *comparison.notes)
        for line in textwrap.wrap(note, _NOTE_WIDTH)
    ]
    return "\n".join([*lines, r"\bottomrule", *notes, r"\end{tabular}", ""])


def _stacked(title: str) -> str:
    lines = textwrap.wrap(title, _TITLE_WIDTH, break_long_words=False)
    return r"\shortstack[r]{" + r"\\".join(rf"\strut {_text(line)}" for line in lines) + "}"


def _figure(cell: str) -> str:
    """A mark follows its figure, and takes no room, so that the digits stay in line."""
    mark, _, figure = cell.partition(" ")
    if mark not in (differences.FOUND, differences.DISPUTED):
        is_interval = " to " in cell  # these set the table's width
        return r"\scriptsize " * is_interval + cell.translate(_FIGURES)
    return rf"{figure.translate(_FIGURES)}\rlap{{$^{{{mark}}}$}}"


def _text(name: str) -> str:
    unligated = re.sub("-(?=-)", "-\0", printable(name))  # two would make a dash
    return unligated.translate(_LATEX).replace("\0", "{}")
