"""The concepts that a model computes itself, by the rules of accepted proposals."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from conceptleak.data.arrays import select_columns
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.features import one_feature
from conceptleak.data.schema import default_names
from conceptleak.mixed.conforming import conform, stated_scale
from conceptleak.mixed.model import MixedTree


def with_derived(
    model: MixedTree, data: ConceptData, features: Any, encoder: int = 0
) -> ConceptData:
    """One encoder's scores, with the model's derived concepts after them.

    Args:
        features: a frame or a mapping with `model.feature_names`, in their own units.
    """
    if not model.derived:
        return data
    if model.feature_names and features is None:
        raise InputError(
            f"The model computes {quoted(rule.name for rule in model.derived)} from "
            f"{quoted(model.feature_names)}, which these rows lack.\nAdd that to a frame of the "
            "scores, or call the proposal's accept on these rows; in a command, give --features. "
            "To do without it, train the encoder again with the new concept."
        )
    reader, names = model.encoders[encoder], model.encoder_names
    whole = reader.cut_schema
    schema = whole.select(whole.concepts[: -len(model.derived)])[0]
    given = names if data.names == default_names(len(names)) else data.names
    scores = select_columns(data.scores, given, names, "The scores")
    truth = None
    if data.concepts is not None and data.is_plain_truth:
        truth = select_columns(data.concepts, given, names, "The true concepts")
    data = replace(
        data,
        scores=conform(scores, stated_scale(data), replace(reader, schema=schema)),
        concepts=truth,
        schema=schema,
        scale=reader.scale,
        is_scale_stated=True,
        cutoff_rule=reader.cutoff_rule,
        derived=(),
        readings=None,
        rechecked=None,
    )
    for rule in model.derived:
        feature = None
        if rule.reads == "feature":
            feature = one_feature(features, rule.column, data, rule.levels)
        data = rule.added_to(data, feature, None)
    return data
