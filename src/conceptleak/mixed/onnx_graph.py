"""A mixed tree as an ONNX graph in float64, which repeats the package's own arithmetic."""

from __future__ import annotations

import json
from functools import cache
from typing import Any

import numpy as np

from conceptleak.data.arrays import plain
from conceptleak.data.schema import JOINT_PREFIX
from conceptleak.data.types import Array
from conceptleak.data.version import __version__
from conceptleak.mixed.encoder import LARGEST_LOGIT, LEAST_PROBABILITY, LOG_ODDS_STEP, Encoder
from conceptleak.mixed.model import HEAD, MixedTree
from conceptleak.mixed.onnx_builder import Graph, indices
from conceptleak.mixed.onnx_encoder import level_of, scores_from_logits
from conceptleak.mixed.onnx_head import head_logits

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10
# The first that has TreeEnsemble.
RUNTIME = "onnxruntime>=1.21"
_AT_MOST = 0  # TreeEnsemble's BRANCH_LEQ


def _confidences(graph: Graph, encoder: Encoder, scores: str) -> str:
    """As `Encoder.confidences`."""
    add, types, blocks = graph.add, graph.onnx.TensorProto, {}
    for columns in encoder.level_columns if encoder.uses_softmax else ():
        logits = graph.columns(scores, columns)
        if encoder.scale == "probability":
            logits = add("Log", add("Max", logits, LEAST_PROBABILITY))
        logits = add("Clip", logits, -LARGEST_LOGIT, LARGEST_LOGIT)
        logits = add("Div", logits, encoder.temperature(columns[0]))

        each, last_axis = indices(range(len(columns))), indices([2])
        others = add("Gather", logits, np.array([np.delete(each, level) for level in each]), axis=1)
        shares = add("Exp", add("Sub", others, add("ReduceMax", others, last_axis)))
        odds = add("Sub", logits, add("ReduceMax", others, last_axis, keepdims=0))
        odds = add("Sub", odds, add("Log", add("ReduceSum", shares, last_axis, keepdims=0)))
        odds = add("Mul", add("Round", add("Div", odds, LOG_ODDS_STEP)), LOG_ODDS_STEP)
        blocks[tuple(columns)] = add("Cast", add("Cast", odds, to=types.FLOAT), to=types.DOUBLE)
    return graph.with_blocks(scores, len(encoder.schema.names), blocks)


def _find_leaves(graph: Graph, model: MixedTree, scores: list[str]) -> str:
    """Add the nodes that give each row's leaf, as its index among the leaves."""
    tree, router, width = model.tree, model.encoders[model.router], len(model.schema.names)
    features = [_confidences(graph, *pair) for pair in zip(model.encoders, scores, strict=True)]

    @cache
    def outside(index: int, *is_outside: bool) -> int:
        """A new column, which is 1 where a categorical concept is at one of the marked levels."""
        level = level_of(graph, router, model.schema.concepts[index], scores[model.router])
        features.append(graph.add("Gather", np.array(is_outside, dtype=np.float64), level))
        return len(model.columns) + len(features) - len(scores) - 1

    def test(node: int, child: int) -> tuple[int, float]:
        """A row goes to `child` if this column is at most this limit."""
        if tree.is_leaky[node]:
            return int(tree.column[node]), float(tree.threshold[node])
        if (concept := model.schema.concepts[tree.concept[node]]).is_binary:
            column = concept.columns[0]
            return model.router * width + column, float(router.cutoffs[column])
        return outside(tree.concept[node], *(tree.branches_of(node) != child)), 0.5

    # A split is a chain of tests, one for each child but the last.
    chains = {
        node: tree.branches_of(node).tolist() if tree.n_branches[node] == 2 else tree.children(node)
        for node in np.flatnonzero(~tree.is_leaf).tolist()
    }
    place = np.cumsum(tree.is_leaf) - 1
    place[list(chains)] = np.cumsum([0, *(len(chain) - 1 for chain in chains.values())])[:-1]
    ways = np.column_stack([place, tree.is_leaf]).tolist()
    # Each row: column, limit, then where to go and whether that is a leaf, if true and if false.
    rows: list[tuple[Any, ...]] = []
    for node, (*tested, last) in chains.items():
        for child in tested:
            otherwise = ways[last] if child == tested[-1] else (len(rows) + 1, 0)
            rows.append((*test(node, child), *ways[child], *otherwise))
    # TreeEnsemble needs a test, even for a tree of one leaf.
    columns, limits, if_true, true_leaf, if_false, false_leaf = zip(
        *(rows or [(0, 0.0, 0, 1, 0, 1)]), strict=True
    )
    n_leaves = int(tree.is_leaf.sum())
    leaves = graph.add(
        "TreeEnsemble",
        graph.add("Concat", *features, axis=1),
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
    return graph.add("Reshape", graph.as_index(leaves), indices([-1]))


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
    places = np.reshape([*map(model.input_columns.index, model.columns)], (len(model.encoders), -1))
    if after_encoder:
        scores = scores_from_logits(graph, model)
    else:
        scores = [graph.columns("scores", own) for own in places]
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
        logits = head_logits(graph, model, scores[model.router])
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
