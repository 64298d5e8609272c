"""The part of an ONNX graph that runs a linear head."""

from __future__ import annotations

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.head import LinearHead
from conceptleak.data.scales import SATURATED_LOGIT
from conceptleak.mixed.model import MixedTree
from conceptleak.mixed.onnx_builder import Graph, indices
from conceptleak.mixed.onnx_encoder import level_of, probabilities_of


def head_logits(graph: Graph, model: MixedTree, scores: str) -> str:
    """(rows, classes), from the routing encoder's scores and, if the head reads it, `extra`."""
    head, names, add = model.head, model.schema.names, graph.add
    assert head is not None
    if (linear := head.linear) is None:
        raise InputError(
            "The model has admitted paths, and only a linear head can go into an ONNX file.\n"
            'Admit a conceptleak.LinearHead, or export the rules alone: model.choose("hard").'
        )
    if unknown := [name for name in head.columns if name not in names]:
        raise InputError(
            f"The head reads {quoted(unknown)}, which the tree, and so its graph, does not take.\n"
            "Fit the tree on rows that have true values for these too."
        )
    n_extra = sum(head.extra.values())
    n_scores = linear.weight.shape[1] - n_extra
    weight, bias = linear.weight, linear.bias
    on_scores = np.zeros((len(names), len(weight)))
    on_scores[[names.index(name) for name in head.columns[:n_scores]]] = weight[:, :n_scores].T
    logits = add("Add", add("MatMul", _inputs(graph, model, scores, linear), on_scores), bias)
    return add("Add", logits, add("MatMul", "extra", weight[:, n_scores:].T)) if n_extra else logits


def _inputs(graph: Graph, model: MixedTree, scores: str, linear: LinearHead) -> str:
    """The scores as the head reads them."""
    assert model.head is not None
    add, schema, encoder = graph.add, model.schema, model.encoders[model.router]
    width = len(schema.names)
    values = _bounded(graph, scores)
    for index in np.flatnonzero(model.is_vetoed):
        level = level_of(graph, encoder, schema.concepts[index], scores)
        is_present = add("Equal", level, indices(schema.level_of_column))
        typical = add("Where", is_present, model.head.typical[1], model.head.typical[0])
        values = add("Where", schema.concept_of_column == index, typical, values)
    if linear.reads == "probabilities" and encoder.scale != "probability":
        return probabilities_of(graph, model, values, width)
    if linear.reads != "logits" or encoder.scale != "probability":
        return values
    values = add("Clip", values, 0.0, 1.0)
    is_binary = np.isin(np.arange(width), schema.columns_of_kind("binary"))
    complements = add("Log", add("Sub", 1.0, add("Mul", values, is_binary.astype(np.float64))))
    # A categorical concept's logits are centred.
    alike = (schema.concept_of_column[:, None] == schema.concept_of_column) & ~is_binary
    centring = np.eye(width) - alike / np.maximum(alike.sum(axis=0), 1)
    return add("MatMul", _bounded(graph, add("Sub", add("Log", values), complements)), centring)


def _bounded(graph: Graph, values: str) -> str:
    clipped = graph.add("Clip", values, -SATURATED_LOGIT, SATURATED_LOGIT)
    return graph.add("Where", graph.add("IsInf", values), clipped, values)
