"""Trees in Graphviz's DOT language, for those who want them drawn from the top down."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from conceptleak.report import words
from conceptleak.report.drawing.scene import heat, print_colours
from conceptleak.report.tree import NodeView, TreeView

# Graphviz reads backslash codes and HTML entities even inside quotes.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_LONGEST_LINE = 80


def to_dot(tree: TreeView, path: int | None = None) -> str:
    return "\n".join(_statements(tree, tree.alone(path))) + "\n"


def _statements(tree: TreeView, nodes: list[NodeView]) -> Iterator[str]:
    colours = print_colours()
    yield "digraph tree {"
    yield '  graph [fontname="Helvetica", fontsize=10, ordering=out, nodesep=0.2, ranksep=0.35];'
    yield '  node [fontname="Helvetica", fontsize=10, shape=box, style=filled];'
    yield f'  edge [fontname="Helvetica", fontsize=10, arrowsize=0.6, color="{colours["line"]}"];'
    for node in nodes:
        yield f"  {_name(node)} [label={_quoted(*_lines(tree, node))}, {_look(tree, node)}];"
        if node.parent is not None:
            leaky = f', style=dashed, color="{colours["leak"]}"' if node.is_leaky else ""
            label = _quoted(node.text, node.rank)
            yield f"  {_name(node.parent)} -> {_name(node)} [label={label}{leaky}];"
    for node in nodes:
        if node.is_end and node.children:
            members = "; ".join(map(_name, node.walk()))
            look = f'style="rounded,dashed"; color="{colours["leak"]}"; labeljust=l'
            yield f'  subgraph cluster_{_name(node)} {{ label="leaky"; {look}; {members}; }}'
    yield "}"


def _lines(tree: TreeView, node: NodeView) -> Iterator[str]:
    if node.is_end:
        yield f"Path {node.path}"
    yield str(node.finding.concept) if node.children else tree.answer(node.finding)
    yield words.counted(node.n_rows, "row")
    if node.is_end and node.flagged:
        yield f"{tree.measure.lower()} {words.bits(node.bits)}"


def _look(tree: TreeView, node: NodeView) -> str:
    kind = node.finding.kind
    stroke, fill = {"hard": ("hard", "hard-wash"), "leaky": ("leak", "leak-wash")}.get(
        kind, ("line", "paper")
    )
    shade = heat(node.bits, tree.largest) if node.is_end and node.flagged else None
    style = ', style="filled,rounded,dashed"' if kind == "leaky" else ""
    colours = print_colours()
    return f'color="{colours[stroke]}", fillcolor="{colours[shade or fill]}"{style}'


def _name(node: NodeView) -> str:
    return f"n{node.finding.id}"


def _quoted(*lines: str) -> str:
    safe = (part for line in lines for part in textwrap.wrap(words.visible(line), _LONGEST_LINE))
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in safe) + '"'
