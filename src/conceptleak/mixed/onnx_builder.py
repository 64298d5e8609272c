"""An ONNX graph, node by node."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from conceptleak.data.errors import require
from conceptleak.data.types import Array


def indices(values: Iterable[int]) -> Array:
    return np.fromiter(values, dtype=np.int64)


class Graph:
    """Collects nodes and constants, and names their outputs."""

    def __init__(self) -> None:
        self.onnx = require("onnx", extra="onnx", purpose="Exporting to ONNX")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def tensor(self, values: Any, name: str | None = None) -> Any:
        return self.onnx.numpy_helper.from_array(np.asarray(values), name)

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Append a node. An input that is not another's output becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def as_index(self, values: str) -> str:
        return self.add("Cast", values, to=self.onnx.TensorProto.INT64)

    def columns(self, values: str, columns: Iterable[int]) -> str:
        return self.add("Gather", values, indices(columns), axis=1)

    def with_blocks(self, values: str, width: int, blocks: Mapping[tuple[int, ...], str]) -> str:
        """`values`, with each block in place of the columns that its key lists."""
        moved, source = [column for columns in blocks for column in columns], np.arange(width)
        source[moved] = width + np.arange(len(moved))
        return self.columns(self.add("Concat", values, *blocks.values(), axis=1), source)

    def _constant(self, values: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.tensor(values, name))
        return name
