"""A comparison as a table for a paper, or for a spreadsheet."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from conceptleak.data.text import printable
from conceptleak.findings.comparison import ComparisonRecord, Difference
from conceptleak.report import differences, method_text, words

_CSV_COLUMNS = ("method", "baseline", "measure", "estimate", "low", "high", "p_value", "spread")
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
        "λ": r"$\lambda$",
    }
)
_FIGURES = str.maketrans({"-": "$-$", "+": "$+$", "<": "$<$", "±": r"$\pm$", "%": r"\%", "–": "--"})


def to_columns(comparison: ComparisonRecord) -> dict[str, list[Any]]:
    """A row for each method's figure, and then for each difference from a `baseline`."""
    rows: list[tuple[Any, ...]] = [
        (method.name, None, key, figure.mean, None, None, None, figure.spread)
        for method in differences.methods(comparison)
        for key, figure in method.measures.items()
    ]
    rows += [
        (d.second, d.first, d.measure, d.estimate, d.low, d.high, d.p_value, None)
        for d in comparison.differences
    ]
    return {name: [row[at] for row in rows] for at, name in enumerate(_CSV_COLUMNS)}


def to_latex(comparison: ComparisonRecord) -> str:
    """A `tabular` for `\\input`, with booktabs' rules where that package is loaded."""
    keys, methods = differences.main_measures(comparison), differences.methods(comparison)
    lines = [
        f"% {method_text.of_comparison(comparison)}",
        *["% After each mean stands the standard deviation over seeds."]
        * any(len(method.audits) > 1 for method in methods),
        *(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")),
        rf"\begin{{tabular}}{{l{'r' * len(keys)}}}",
        r"\toprule",
        " & ".join(["", *(_text(differences.title(key)) for key in keys)]) + r" \\",
        r"\midrule",
        *(_row(_text(m.name), [differences.figure_text(m, key) for key in keys]) for m in methods),
    ]
    tested = differences.main_differences(comparison)
    for first, second in dict.fromkeys((found.first, found.second) for found in tested):
        by_key = {d.measure: d for d in tested if (d.first, d.second) == (first, second)}
        parts: dict[str, Callable[[Difference], str]] = {
            f"{_text(second)} $-$ {_text(first)}": differences.signed,
            r"\quad 95\% interval": differences.interval,
            r"\quad $p$": lambda found: words.chance(found.p_value),
        }
        lines.append(r"\midrule")
        for name, spell in parts.items():
            lines.append(_row(name, [spell(by_key[key]) if key in by_key else "" for key in keys]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _row(name: str, figures: list[str]) -> str:
    return " & ".join([name, *(figure.translate(_FIGURES) for figure in figures)]) + r" \\"


def _text(name: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(name).translate(_LATEX))  # two would make a dash
