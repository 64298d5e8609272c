"""A mixed tree as an ONNX graph in float64, which repeats the package's own arithmetic."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from conceptleak.data.arrays import plain
from conceptleak.data.schema import JOINT_PREFIX
from conceptleak.data.types import Array, Ints
from conceptleak.data.version import __version__
from conceptleak.mixed.encoder import LARGEST_LOGIT, LEAST_PROBABILITY, LOG_ODDS_STEP
from conceptleak.mixed.model import HEAD, MixedTree
from conceptleak.mixed.onnx_builder import Graph, indices
from conceptleak.mixed.onnx_encoder import scores_from_logits
from conceptleak.mixed.onnx_head import head_logits

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10
# The first that has TreeEnsemble.
RUNTIME = "onnxruntime>=1.21"
_AT_MOST = 0  # TreeEnsemble's BRANCH_LEQ


class _Features:
    """The columns that the tree tests, each computed once and only if it is needed."""

    def __init__(self, graph: Graph, model: MixedTree, scores: str) -> None:
        self._graph, self._model, self._scores = graph, model, scores
        self._position = {name: index for index, name in enumerate(model.input_columns)}
        self._blocks = [scores]
        self._width = len(self._position)
        self._known: dict[tuple[Any, ...], int] = {}

    def joined(self) -> str:
        return self._graph.add("Concat", *self._blocks, axis=1)

    def given(self, encoder: int, column: int) -> int:
        model = self._model
        return self._position[model.columns[encoder * len(model.schema.names) + column]]

    def _append(self, key: tuple[Any, ...], block: str, width: int) -> None:
        self._known[key] = self._width
        self._blocks.append(block)
        self._width += width

    def _level_columns(self, concept: int) -> list[int]:
        schema = self._model.schema
        return sorted(schema.concepts[concept].columns, key=schema.names.__getitem__)

    def _level_scores(self, encoder: int, concept: int) -> str:
        places = [self.given(encoder, column) for column in self._level_columns(concept)]
        return self._graph.add("Gather", self._scores, np.array(places, dtype=np.int64), axis=1)

    def is_outside(self, concept: int, levels: Ints) -> int:
        """A column that is 0 where a categorical concept's arg-max is among `levels`, else 1."""
        key = ("outside", concept, *levels.tolist())
        if key not in self._known:
            scores = self._level_scores(self._model.router, concept)
            winner = self._graph.add("ArgMax", scores, axis=1, keepdims=1)
            candidates = self._model.schema.level_of_column[self._level_columns(concept)]
            outside = np.isin(candidates, levels, invert=True).astype(np.float64)
            self._append(key, self._graph.add("Gather", outside, winner), 1)
        return self._known[key]

    def confidence(self, score_column: int) -> int:
        model = self._model
        encoder, column = divmod(score_column, len(model.schema.names))
        concept = int(model.schema.concept_of_column[column])
        if model.schema.concepts[concept].is_binary or not model.encoders[encoder].uses_softmax:
            return self.given(encoder, column)
        columns = self._level_columns(concept)
        key = ("log-odds", encoder, concept)
        if key not in self._known:
            self._append(key, self._log_odds(encoder, concept), len(columns))
        return self._known[key] + columns.index(column)

    def _log_odds(self, encoder_index: int, concept: int) -> str:
        add, types = self._graph.add, self._graph.onnx.TensorProto
        encoder, columns = self._model.encoders[encoder_index], self._level_columns(concept)
        logits = self._level_scores(encoder_index, concept)
        if encoder.scale == "probability":
            logits = add("Log", add("Max", logits, LEAST_PROBABILITY))
        logits = add("Clip", logits, -LARGEST_LOGIT, LARGEST_LOGIT)
        logits = add("Div", logits, encoder.temperature(columns[0]))

        each = np.arange(len(columns), dtype=np.int64)
        others = add("Gather", logits, np.array([np.delete(each, level) for level in each]), axis=1)
        last_axis = np.array([2], dtype=np.int64)
        shares = add("Exp", add("Sub", others, add("ReduceMax", others, last_axis)))
        odds = add("Sub", logits, add("ReduceMax", others, last_axis, keepdims=0))
        odds = add("Sub", odds, add("Log", add("ReduceSum", shares, last_axis, keepdims=0)))
        odds = add("Mul", add("Round", add("Div", odds, LOG_ODDS_STEP)), LOG_ODDS_STEP)
        return add("Cast", add("Cast", odds, to=types.FLOAT), to=types.DOUBLE)


def _tests(model: MixedTree, features: _Features, node: int) -> list[tuple[int, float, int]]:
    """A split as a chain of (column, limit, child) tests; the last child needs no test."""
    tree = model.tree
    branches, concept = tree.branches_of(node), int(tree.concept[node])
    if tree.is_leaky[node]:
        column = features.confidence(int(tree.column[node]))
        return [(column, float(tree.threshold[node]), int(child)) for child in branches]
    if model.schema.concepts[concept].is_binary:
        column = model.schema.concepts[concept].columns[0]
        cutoff = float(model.encoders[model.router].cutoffs[column])
        return [(features.given(model.router, column), cutoff, int(child)) for child in branches]
    *tested, last = tree.children(node)
    chain = [(features.is_outside(concept, np.flatnonzero(branches == c)), 0.5, c) for c in tested]
    return [*chain, (0, 0.0, last)]


def _find_leaves(graph: Graph, model: MixedTree, scores: str) -> str:
    """Add the nodes that give each row's leaf, as its index among the leaves."""
    tree, features = model.tree, _Features(graph, model, scores)
    chains = {
        node: _tests(model, features, node) for node in np.flatnonzero(~tree.is_leaf).tolist()
    }
    place = np.cumsum(tree.is_leaf) - 1
    place[list(chains)] = np.cumsum([0, *(len(chain) - 1 for chain in chains.values())])[:-1]

    # Each row: column, limit, then where to go and whether that is a leaf, if true and if false.
    rows: list[tuple[int, float, int, int, int, int]] = []
    for chain in chains.values():
        for index, (column, limit, child) in enumerate(chain[:-1]):
            last = chain[-1][2]
            at_end = index == len(chain) - 2
            otherwise = (place[last], tree.is_leaf[last]) if at_end else (len(rows) + 1, False)
            onward = (int(otherwise[0]), int(otherwise[1]))
            rows.append((column, limit, int(place[child]), int(tree.is_leaf[child]), *onward))
    # TreeEnsemble needs a test, even for a tree of one leaf.
    columns, limits, if_true, true_leaf, if_false, false_leaf = zip(
        *(rows or [(0, 0.0, 0, 1, 0, 1)]), strict=True
    )
    n_leaves = int(tree.is_leaf.sum())
    leaves = graph.add(
        "TreeEnsemble",
        features.joined(),
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0],
        nodes_featureids=columns,
        nodes_modes=graph.tensor(np.full(len(columns), _AT_MOST, dtype=np.uint8)),
        nodes_splits=graph.tensor(np.array(limits)),
        nodes_truenodeids=if_true,
        nodes_trueleafs=true_leaf,
        nodes_falsenodeids=if_false,
        nodes_falseleafs=false_leaf,
        leaf_targetids=[0] * n_leaves,
        leaf_weights=graph.tensor(np.arange(n_leaves, dtype=np.float64)),
    )
    return graph.add("Reshape", graph.as_index(leaves), np.array([-1], dtype=np.int64))


def _onnx_classes(classes: Array) -> Array:
    if classes.dtype.kind in "iu":
        return classes.astype(np.int64)
    if classes.dtype.kind in "bf":
        return classes
    return np.array([str(label) for label in classes.tolist()], dtype=object)


def tree_model(model: MixedTree, *, after_encoder: bool = False) -> Any:
    """The `onnx.ModelProto` from `scores` to `label`, `probabilities`, `path` and more.

    Args:
        after_encoder: let `scores` be each encoder's logits for `model.encoder_names`, whatever
            the tree was fitted on. Any `model.feature_names` are then a float32 input `features`.
    """
    graph = Graph()
    helper = graph.onnx.helper
    scores = scores_from_logits(graph, model) if after_encoder else "scores"
    leaf_of_row = _find_leaves(graph, model, scores)
    leaves = np.flatnonzero(model.tree.is_leaf)
    paths, classes, add = model.path_of_node[leaves], _onnx_classes(model.classes), graph.add
    by_leaf = (model.predictions[leaves], model.probabilities[leaves], model.rule_codes[paths])
    codes, shares, rule_codes = (add("Gather", table, leaf_of_row) for table in by_leaf)
    declared = {
        "label": (classes.dtype, ()),
        "probabilities": (np.dtype(np.float64), classes.shape),
        "path": (np.dtype(np.int64), ()),
        "changed_by_leakage": (np.dtype(np.bool_), ()),
    }
    if HEAD in model.uses:
        logits = head_logits(graph, model, scores)
        uses_head = add("Gather", model.uses[paths] == HEAD, leaf_of_row, output="uses_head")
        codes = add("Where", uses_head, add("ArgMax", logits, axis=1, keepdims=0), codes)
        by_row = add("Unsqueeze", uses_head, indices([1]))
        shares = add("Where", by_row, add("Softmax", logits), shares)
        declared["uses_head"] = declared["rule_agrees"] = declared["changed_by_leakage"]
    agrees = add("Equal", codes, rule_codes, output="rule_agrees")
    add("Not", agrees, output="changed_by_leakage")
    add("Gather", classes, codes, output="label")
    add("Identity", shares, output="probabilities")
    add("Gather", indices(paths), leaf_of_row, output="path")

    def declare(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["rows", *shape])

    columns, scales = model.input_columns, [encoder.scale for encoder in model.encoders]
    if after_encoder:
        derived = {rule.name for rule in model.derived}
        columns = [name for name in model.columns if name.removeprefix(JOINT_PREFIX) not in derived]
        scales = ["logit"] * len(scales)
    inputs = [declare("scores", np.float64, (len(columns),))]
    if after_encoder and model.feature_names:
        inputs.append(declare("features", np.float32, (len(model.feature_names),)))
    if model.head and model.head.extra and HEAD in model.uses:
        inputs.append(declare("extra", np.float64, (sum(model.head.extra.values()),)))
    outputs = [declare(name, *kind) for name, kind in declared.items()]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "mixed_tree", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="conceptleak",
        producer_version=__version__,
    )
    metadata = {
        "columns": columns,
        "scales": scales,
        "runtime": RUNTIME,
        "classes": [plain(label) for label in model.classes.tolist()],
    }
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in metadata.items()})
    return exported
