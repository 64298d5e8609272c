"""Trees as pictures.

A tree drawn from the top down is as wide as it has leaves. Ours gives each node a row and indents
it by its depth, so text keeps its size in a tree of any size, and figures line up in columns.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from conceptleak.report import words
from conceptleak.report.drawing.scene import (
    HEATS,
    Box,
    Group,
    Label,
    Line,
    Scene,
    Shape,
    fitted,
    fitted_apart,
    heat,
    stacked,
    text_width,
)
from conceptleak.report.tree import NodeView, TreeView

ROW = 26
_INDENT = 20
_PILL = 20
_LONGEST_CONDITION = 420
_LONGEST_CELL = 220
_BAR = 70
_PAGE_WIDTH = 1100
_MAP_ROW, _MAP_HEIGHT = 24, 260
_NARROWEST_BLOCK = 6


def figure(tree: TreeView, path: int | None = None) -> Scene:
    """The tree, or one path alone, under its legend."""
    return stacked(legend(tree), rows(tree, tree.alone(path), foldable=False))


def rows(tree: TreeView, nodes: Sequence[NodeView], *, foldable: bool) -> Scene:
    sheet = _Sheet(tree, nodes, foldable)
    description = f"A tree of {words.counted(len(nodes), 'node')}, one on each row."
    shapes = [sheet.titles(), *map(sheet.row, nodes)]
    return Scene(sheet.width, ROW * (len(nodes) + 1) + 4, description, shapes)


class _Sheet:
    def __init__(self, tree: TreeView, nodes: Sequence[NodeView], foldable: bool) -> None:
        self._tree, self._foldable = tree, foldable
        self._line = {node: line for line, node in enumerate(nodes, start=1)}
        self._texts = fitted_apart((node.text for node in nodes), _LONGEST_CONDITION)
        self._answers = {n: tree.answer(n.finding) for n in nodes if n.is_end or not n.children}
        self._cells = fitted_apart([*self._answers.values(), *map(_carriers, nodes)], _LONGEST_CELL)
        self._shows_bits = any(node.bits for node in nodes)
        depth = max(node.depth for node in nodes)
        self._indent = _INDENT if depth > 10 or not foldable else 1.5 * _INDENT
        self._shows_carriers = any(map(_carriers, nodes))
        widths = [
            max(self._left(node) + self._pill_width(node) for node in nodes) + 24,
            86 + max(30, text_width(words.count(tree.root.n_rows))),
            22,
            _column_width(self._answers.values(), least=130),
            _BAR + 60 if self._shows_bits else 0,
            _column_width(map(_carriers, nodes), least=50) if self._shows_carriers else 0,
        ]
        # On a page, what room is left goes to the conditions and the bars.
        slack = max(0, _PAGE_WIDTH - sum(widths)) // 2 if foldable else 0
        widths[0] += slack
        widths[4] += slack
        self._bar = _BAR + slack
        *starts, self.width = accumulate(map(round, widths))
        self._path_x, self._rows_x, self._class_x, self._bits_x, self._carriers_x = starts

    def titles(self) -> Group:
        middle = ROW / 2
        outcome = self._tree.answer_title
        starts = {"Condition": 6.0, "Path": self._path_x, outcome: self._class_x}
        if self._shows_bits:
            starts[f"{self._tree.measure}, bits"] = self._bits_x
        if self._shows_carriers:
            starts["Carriers"] = self._carriers_x
        shapes: list[Shape] = [
            *(Label(x, middle, title, "muted", bold=True) for title, x in starts.items()),
            Label(self._rows_x, middle, "Rows", "muted", "end", bold=True),
            Line([(0, ROW - 1.5), (self.width, ROW - 1.5)], "faint"),
        ]
        return Group(shapes, attributes={"class": "titles", "data-row-height": ROW})

    def row(self, node: NodeView) -> Group:
        shade = heat(node.bits, self._tree.largest) if node.is_end and node.flagged else None
        shapes = [
            Box(0, 1, self.width, ROW - 2, shade, radius=4, part="band"),
            *self._condition(node),
            *self._figures(node),
        ]
        cut = self._texts[node.text] != node.text
        return Group(
            shapes,
            y=ROW * self._line[node],
            hint=node.text if cut else None,
            attributes=self._for_script(node) if self._foldable else {},
        )

    def _left(self, node: NodeView) -> float:
        return 6 + self._indent * node.depth

    def _pill_width(self, node: NodeView) -> float:
        handle = 12 if self._foldable and node.children else 0
        return round(text_width(self._texts[node.text])) + 16 + handle

    def _condition(self, node: NodeView) -> Iterator[Shape]:
        left, middle, leaky = self._left(node), ROW / 2, node.is_leaky
        if node.is_end and node.children:
            height = ROW * (sum(1 for _ in node.walk()) - 1)
            room = self.width - left - 3
            yield Box(left + 2.5, ROW, room, height, "leak-wash", "leak", 6, True, "subtree")
        if node.parent is not None:
            stem = left - self._indent + 10.5
            top = ROW * (self._line[node.parent] - self._line[node]) + middle + _PILL / 2
            corner = [(stem, top), (stem, middle), (left, middle)]
            yield Line(corner, "leak" if leaky else "line", part="edge")
        colour = "leak" if leaky else "hard"
        yield Box(
            left,
            middle - _PILL / 2,
            self._pill_width(node),
            _PILL,
            fill="paper" if leaky else "hard-wash",
            stroke=colour,
            radius=_PILL / 2 if leaky else 3,
            dashed=leaky,
            part="pill",
        )
        if self._foldable and node.children:
            arrow = [(left + 7, middle - 2), (left + 11, middle + 2), (left + 15, middle - 2)]
            yield Line(arrow, colour, 1.6, part="handle")
            left += 12
        yield Label(left + 8, middle, self._texts[node.text])

    def _figures(self, node: NodeView) -> Iterator[Shape]:
        middle, is_final = ROW / 2, bool(node.is_end or not node.children)
        colour = "ink" if is_final else "muted"
        if node.is_end:
            name = Label(self._path_x, middle, f"Path {node.path}", bold=True)
            yield Group([name], link=f"#path-{node.path}")
        elif node.n_paths:
            yield Label(self._path_x, middle, words.counted(node.n_paths, "path"), "muted")
        elif node.rank:
            yield Label(self._path_x, middle, node.rank, "muted")
        yield Label(self._rows_x, middle, words.count(node.n_rows), colour, "end")
        if is_final:
            yield Label(self._class_x, middle, self._cells[self._answers[node]], part="answer")
        if node.bits and self._shows_bits:
            yield Label(self._bits_x + 34, middle, words.decimal(node.bits), colour, "end")
        if node.bits > 0 and node.flagged and self._tree.largest:
            length = max(1.0, self._bar * min(1.0, node.bits / self._tree.largest))
            yield Box(self._bits_x + 42, middle - 4, length, 8, "leak" if node.is_end else "faint")
        if carriers := _carriers(node):
            yield Label(self._carriers_x, middle, self._cells[carriers])

    def _for_script(self, node: NodeView) -> dict[str, object]:
        return {
            "class": "node leaky" if node.is_leaky else "node",
            "data-depth": node.depth,
            "data-path": node.path,
            "data-weight": f"{node.bits * node.n_rows:.3g}"
            if node.is_end and node.flagged
            else None,
            "data-find": self._tree.search_terms(node),
        }


def _carriers(node: NodeView) -> str:
    return words.listed(node.carriers, 2) if node.is_end and node.flagged else ""


def _column_width(texts: Iterable[str], least: float) -> float:
    return max(least, min(max(map(text_width, texts)), _LONGEST_CELL)) + 18


def legend(tree: TreeView) -> Scene:
    middle, shapes, x = 11.0, list[Shape](), 1.0

    def explain(text: str) -> None:
        nonlocal x
        shapes.append(Label(x + 6, middle, text, "muted"))
        x += text_width(text) + 26

    shapes.append(Box(x, 4, 26, 14, "hard-wash", "hard", 3))
    x += 26
    explain("hard split, on a concept")
    if any(node.is_leaky for node in tree.root.walk()):
        shapes.append(Box(x, 4, 26, 14, "paper", "leak", 7, dashed=True))
        x += 26
        explain("leaky split, on a score")
    if tree.largest > 0:
        for shade in HEATS:
            shapes.append(Box(x, 4, 14, 14, shade))
            x += 14
        explain(f"a path's {tree.measure.lower()}, up to {words.bits(tree.largest)}")
    return Scene(x - 20, 22, "Legend.", shapes)


def overview(tree: TreeView) -> Scene:
    """The hard tree at a glance: each node is as wide as its share of rows, under its parent."""
    blocks: list[tuple[NodeView, float, float, bool]] = []
    waiting = [(tree.root, 0.0)]
    while waiting:
        node, x = waiting.pop()
        width = _PAGE_WIDTH * node.n_rows / tree.root.n_rows
        is_last = node.is_end or width < 2 * _NARROWEST_BLOCK
        blocks.append((node, x, width, is_last))
        for child in [] if is_last else node.children:
            waiting.append((child, x))
            x += _PAGE_WIDTH * child.n_rows / tree.root.n_rows
    depth = max(node.depth for node, *_ in blocks)
    step = min(_MAP_ROW, _MAP_HEIGHT / (depth + 1))
    height = step * depth + _MAP_ROW + 6
    shapes = [
        _end_block(tree, node, x, step * node.depth, width, height - step * node.depth)
        if is_last
        else _inner_block(node, x, step * node.depth, width, step)
        for node, x, width, is_last in blocks
        if width
    ]
    description = f"A map of the tree, with each path shaded by its {tree.measure.lower()}."
    return Scene(_PAGE_WIDTH, height, description, shapes)


def _inner_block(node: NodeView, x: float, y: float, width: float, height: float) -> Group:
    shapes: list[Shape] = [Box(x, y, width - 1.5, height - 1.5, "hard-wash")]
    if height >= 13 and width >= min(160, text_width(node.text, 11) + 4):
        text = fitted(node.text, width - 4, 11)
        shapes.append(Label(x + width / 2, y + height / 2 - 0.7, text, "ink", "middle", 11))
    return Group(shapes, hint=node.text)


def _end_block(
    tree: TreeView, node: NodeView, x: float, y: float, width: float, height: float
) -> Group:
    """A path, or a branch too narrow to divide, which then stands for its worst path."""
    ends = [below for below in node.walk() if below.is_end]
    worst = max(ends, key=lambda end: (end.flagged, end.bits, end.n_rows))
    name, middle = str(worst.path), x + width / 2
    shade = heat(worst.bits, tree.largest) if worst.flagged else None
    shade = "leak-soft" if worst.is_admitted else shade
    shapes: list[Shape] = [Box(x, y, width - min(1.5, width / 5), height - 1.5, shade or "faint")]
    if width >= 20:
        shapes.append(Label(middle, y + height - 12, name, "ink", "middle", 11, bold=True))
    if height > 40 and text_width(node.text, 11) <= width - 2:
        shapes.append(Label(middle, y + 11, node.text, "ink", "middle", 11))
    hint = f"Path {name}: {words.counted(worst.n_rows, 'row')}, {words.bits(worst.bits)}"
    hint += f" (the worst of {len(ends):,} paths here)" if len(ends) > 1 else ""
    return Group(shapes, hint=hint, link=f"#path-{name}", attributes={"tabindex": "-1"})
