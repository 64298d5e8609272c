"""The part of an ONNX graph between an encoder's logits and the scores that a tree reads."""

from __future__ import annotations

import numpy as np

from conceptleak.data.derived import DerivedConcept, sure_scores
from conceptleak.data.errors import InputError
from conceptleak.data.schema import Concept
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.model import MixedTree
from conceptleak.mixed.onnx_builder import Graph, indices
from conceptleak.trees.routing import columns_by_name


def scores_from_logits(graph: Graph, model: MixedTree) -> list[str]:
    """From the inputs `scores` and `features` to each encoder's scores, as the tree reads them."""
    width = len(model.encoder_names)
    parts = []
    for index, encoder in enumerate(model.encoders):
        if encoder.scale == "raw" or encoder.cutoff_rule in ("percent", "log_probability"):
            raise InputError(
                "The tree was not fitted on logits or probabilities, so no encoder can feed it.\n"
                "Fit it on the predictions that conceptleak train wrote."
            )
        logits = graph.columns("scores", range(index * width, (index + 1) * width))
        scores = (
            logits if encoder.scale == "logit" else probabilities_of(graph, model, logits, width)
        )
        for n_columns, rule in enumerate(model.derived, start=width):
            column = _derived_score(graph, model, encoder, rule, scores, n_columns)
            scores = graph.add("Concat", scores, column, axis=1)
        parts.append(scores)
    return parts


def probabilities_of(graph: Graph, model: MixedTree, logits: str, width: int) -> str:
    """A sigmoid for each binary concept, and a softmax for each categorical one."""
    add = graph.add
    # Written out, since a runtime's own Sigmoid may be an approximation.
    sigmoids = add("Div", 1.0, add("Add", 1.0, add("Exp", add("Neg", logits))))
    families = (concept.columns for concept in model.schema.categorical)
    blocks = {columns: add("Softmax", graph.columns(logits, columns)) for columns in families}
    return graph.with_blocks(sigmoids, width, blocks)


def _derived_score(
    graph: Graph, model: MixedTree, encoder: Encoder, rule: DerivedConcept, scores: str, width: int
) -> str:
    add, schema = graph.add, model.schema
    threshold: np.floating = np.float64(rule.threshold)
    if rule.levels:
        raise InputError(
            f'"{rule.name}" reads the text of "{rule.column}", and the graph takes only numbers.\n'
            "Export the tree without its encoder, or refine on a column of zeros and ones."
        )
    if rule.reads == "feature":
        values = graph.columns("features", [model.feature_names.index(rule.column)])
        # Rounded alike, a value that equals the threshold still does.
        threshold = np.float32(threshold)
    else:
        is_logit = encoder.scale == "logit" and encoder.cutoff_rule is None
        readable = probabilities_of(graph, model, scores, width) if is_logit else scores
        values = graph.columns(readable, [schema.names.index(rule.column)])
    holds = add("Greater" if rule.is_above else "LessOrEqual", values, threshold)
    if rule.if_blank:
        holds = add("Or", holds, add("IsNaN", values))
    for name, admitted in rule.conditions.items():
        concept = schema.concepts[schema.index(name)]
        level = level_of(graph, encoder, concept, scores)
        holds = add("And", holds, add("Gather", np.isin(concept.levels, admitted), level))
    return add("Gather", sure_scores(encoder.scale), graph.as_index(holds))


def level_of(graph: Graph, encoder: Encoder, concept: Concept, scores: str) -> str:
    """(rows, 1): the index of the level that the scores predict."""
    columns = columns_by_name(concept, encoder.schema)
    candidates = graph.columns(scores, columns)
    if concept.is_binary:
        return graph.as_index(graph.add("Greater", candidates, encoder.cutoffs[columns]))
    winner = graph.add("ArgMax", candidates, axis=1, keepdims=1)
    return graph.add("Gather", indices(encoder.schema.level_of_column[columns]), winner)
