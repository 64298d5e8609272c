"""Trees as pictures.

A tree drawn from the top down is as wide as it has leaves. Ours gives each node a row and indents
it by its depth, so text keeps its size in a tree of any size, and figures line up in columns.
"""

from __future__ import annotations

from collections.abc import Iterator

from conceptleak.report import words
from conceptleak.report.drawing.scene import Box, Group, Label, Line, Scene, Shape, heat, text_width
from conceptleak.report.tree import NodeView, TreeView

_ROW, _INDENT, _PILL = 26, 20, 20
_MIDDLE = _ROW / 2
_PAGE_WIDTH = 1100


def draw(tree: TreeView, path: int | None = None, *, on_page: bool = False) -> Scene:
    """The tree, or one path alone. On a page it folds, and elsewhere its key stands under it."""
    sheet = _Sheet(tree, tree.alone(path), on_page)
    shapes: list[Shape] = [sheet.titles(), *map(sheet.row, sheet.lines)]
    height, width = _ROW * len(shapes) + 4, float(sheet.width)
    if not on_page:
        shapes.append(Label(6, height + _MIDDLE, tree.key, "muted"))
        height, width = height + _ROW, max(width, text_width(tree.key) + 12)
    description = f"A tree of {words.counted(len(sheet.lines), 'node')}, one on each row."
    return Scene(width, height, description, shapes)


class _Sheet:
    def __init__(self, tree: TreeView, nodes: list[NodeView], foldable: bool) -> None:
        self._tree, self._foldable = tree, foldable
        self.lines = {node: line for line, node in enumerate(nodes, start=1)}
        self._answers = {n: tree.answer(n.finding) for n in nodes if n.is_end or not n.children}
        widest = max(_INDENT * node.depth + text_width(node.text) for node in nodes)
        answers = max(130, *map(text_width, self._answers.values()))
        self.width = round(max(widest + answers + 330, _PAGE_WIDTH * foldable))
        self._answer_x = round(self.width - answers - 110)
        self._path_x, self._rows_x = self._answer_x - 160, self._answer_x - 22

    def titles(self) -> Group:
        measure = f"{self._tree.measure}, bits" * bool(self._tree.largest)
        shapes: list[Shape] = [
            Label(6, _MIDDLE, "Condition", "muted", bold=True),
            Label(self._path_x, _MIDDLE, "Path", "muted", bold=True),
            Label(self._rows_x, _MIDDLE, "Rows", "muted", "end", bold=True),
            Label(self._answer_x, _MIDDLE, self._tree.answer_title, "muted", bold=True),
            Label(self.width - 8, _MIDDLE, measure, "muted", "end", bold=True),
            Line([(0, _ROW - 1.5), (self.width, _ROW - 1.5)], "faint"),
        ]
        return Group(shapes, attributes={"class": "titles", "data-row-height": _ROW})

    def row(self, node: NodeView) -> Group:
        band = Box(0, 1, self.width, _ROW - 2, heat(node.bits, self._tree.largest), part="band")
        for_script = {
            "class": "node leaky" if node.is_leaky else "node",
            "data-depth": node.depth,
            "data-path": node.path,
            "data-weight": f"{node.bits * node.finding.n_rows:.3g}" if node.bits else None,
            "data-find": self._tree.search_terms(node),
        }
        shapes = [band, *self._condition(node), *self._figures(node)]
        return Group(shapes, _ROW * self.lines[node], None, for_script if self._foldable else {})

    def _condition(self, node: NodeView) -> Iterator[Shape]:
        left, leaky = 6 + _INDENT * node.depth, node.is_leaky
        if node.parent is not None:
            stem = left - _INDENT + 10.5
            top = _ROW * (self.lines[node.parent] - self.lines[node]) + _MIDDLE + _PILL / 2
            corner = [(stem, top), (stem, _MIDDLE), (left, _MIDDLE)]
            yield Line(corner, "leak" if leaky else "line", part="edge")
        fill, colour, radius = ("leak-wash", "leak", 10) if leaky else ("hard-wash", "hard", 3)
        handle = 12 if self._foldable and node.children else 0
        width = round(text_width(node.text)) + 16 + handle
        yield Box(left, _MIDDLE - _PILL / 2, width, _PILL, fill, colour, radius, leaky, "pill")
        if handle:
            arrow = [(left + 7, _MIDDLE - 2), (left + 11, _MIDDLE + 2), (left + 15, _MIDDLE - 2)]
            yield Line(arrow, colour, 1.6, part="handle")
        yield Label(left + handle + 8, _MIDDLE, node.text)

    def _figures(self, node: NodeView) -> Iterator[Shape]:
        if node.is_end:
            name = Label(self._path_x, _MIDDLE, f"Path {node.path}", bold=True)
            yield Group([name], link=f"#path-{node.path}" if self._foldable else None)
        elif node.rank:
            yield Label(self._path_x, _MIDDLE, node.rank, "muted")
        yield Label(self._rows_x, _MIDDLE, words.count(node.finding.n_rows), anchor="end")
        if node in self._answers:
            yield Label(self._answer_x, _MIDDLE, self._answers[node], part="answer")
        if node.bits:
            yield Label(self.width - 8, _MIDDLE, words.decimal(node.bits), anchor="end")
