"""The part of an ONNX graph between an encoder's logits and the scores that a tree reads."""

from __future__ import annotations

import numpy as np

from conceptleak.data.derived import DerivedConcept, sure_scores
from conceptleak.data.errors import InputError
from conceptleak.data.schema import Concept
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.model import MixedTree
from conceptleak.mixed.onnx_builder import Graph, indices


def scores_from_logits(graph: Graph, model: MixedTree) -> str:
    """From the inputs `scores` and `features` to the model's `input_columns`."""
    width = len(model.encoder_names)
    parts = []
    for index, encoder in enumerate(model.encoders):
        if encoder.scale == "raw" or encoder.cutoff_rule in ("percent", "log_probability"):
            raise InputError(
                "The tree was not fitted on logits or probabilities, so no encoder can feed it.\n"
                "Fit it on the predictions that conceptleak train wrote."
            )
        logits = graph.add("Gather", "scores", indices(range(width)) + index * width, axis=1)
        scores = (
            logits if encoder.scale == "logit" else probabilities_of(graph, model, logits, width)
        )
        for n_columns, rule in enumerate(model.derived, start=width):
            column = _derived_score(graph, model, encoder, rule, scores, n_columns)
            scores = graph.add("Concat", scores, column, axis=1)
        parts.append(scores)
    position = {name: column for column, name in enumerate(model.columns)}
    order = indices(position[name] for name in model.input_columns)
    return graph.add("Gather", graph.add("Concat", *parts, axis=1), order, axis=1)


def probabilities_of(graph: Graph, model: MixedTree, logits: str, width: int) -> str:
    """A sigmoid for each binary concept, and a softmax for each categorical one."""
    add = graph.add
    # Written out, since a runtime's own Sigmoid may be an approximation.
    blocks = [add("Div", 1.0, add("Add", 1.0, add("Exp", add("Neg", logits))))]
    source, n_joined = indices(range(width)), width
    for concept in model.schema.categorical:
        blocks.append(add("Softmax", add("Gather", logits, indices(concept.columns), axis=1)))
        source[list(concept.columns)] = n_joined + np.arange(len(concept.columns))
        n_joined += len(concept.columns)
    return add("Gather", add("Concat", *blocks, axis=1), source, axis=1)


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
        values = add(
            "Gather", "features", indices([model.feature_names.index(rule.column)]), axis=1
        )
        # Rounded alike, a value that equals the threshold still does.
        threshold = np.float32(threshold)
    else:
        if encoder.scale == "logit" and encoder.cutoff_rule is None:
            readable = probabilities_of(graph, model, scores, width)
        else:
            readable = scores
        values = add("Gather", readable, indices([schema.names.index(rule.column)]), axis=1)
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
    columns = indices(sorted(concept.columns, key=encoder.schema.names.__getitem__))
    candidates = graph.add("Gather", scores, columns, axis=1)
    if concept.is_binary:
        return graph.as_index(graph.add("Greater", candidates, encoder.cutoffs[columns]))
    winner = graph.add("ArgMax", candidates, axis=1, keepdims=1)
    return graph.add("Gather", indices(encoder.schema.level_of_column[columns]), winner)
