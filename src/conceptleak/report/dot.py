"""Trees in Graphviz's DOT language, for those who want them drawn from the top down."""

from __future__ import annotations

import textwrap

from conceptleak.report import words
from conceptleak.report.drawing.scene import heat, print_colours
from conceptleak.report.tree import TreeView

# Graphviz reads backslash codes and HTML entities even inside quotes.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_LONGEST_LINE = 80


def to_dot(tree: TreeView, path: int | None = None) -> str:
    lines = [
        "digraph tree {",
        "  graph [ordering=out, nodesep=0.2, ranksep=0.35];",
        '  node [fontname="Helvetica", fontsize=10, shape=box, style=filled];',
        '  edge [fontname="Helvetica", fontsize=10, arrowsize=0.6];',
    ]
    for node in tree.alone(path):
        colours, own = print_colours(), node.finding
        label = _quoted(
            f"Path {node.path}" * node.is_end,
            tree.answer(own) if node.is_end or not node.children else "",
            words.counted(own.n_rows, "row"),
            f"{tree.measure.lower()} {words.bits(node.bits)}" * bool(node.bits),
        )
        fill = heat(node.bits, tree.largest) or ("leak-wash" if node.is_leaky else "hard-wash")
        lines.append(f'  n{own.id} [label={label}, fillcolor="{colours[fill]}"];')
        if node.parent is not None:
            look = f', style=dashed, color="{colours["leak"]}"' * node.is_leaky
            label = _quoted(node.text, node.rank)
            lines.append(f"  n{node.parent.finding.id} -> n{own.id} [label={label}{look}];")
    return "\n".join([*lines, "}", ""])


def _quoted(*lines: str) -> str:
    safe = (part for line in lines for part in textwrap.wrap(words.visible(line), _LONGEST_LINE))
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in safe) + '"'
