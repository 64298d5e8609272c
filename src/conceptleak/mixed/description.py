"""A fitted tree and its parameters, as findings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.arrays import plain
from conceptleak.data.scales import usual_cutoff
from conceptleak.findings.model import (
    DerivedRule,
    ModelConcept,
    ModelEncoder,
    ModelHead,
    ModelSettings,
)
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.head import OwnHead
from conceptleak.mixed.model import ENCODERS, MixedTree
from conceptleak.mixed.settings import TreeSettings
from conceptleak.report.results import ModelDescription
from conceptleak.trees import rules


def describe(model: MixedTree, settings: TreeSettings, file: str | None) -> ModelDescription:
    frontier = model.head.frontier if model.head else None
    return ModelDescription(
        classes=[plain(label) for label in model.classes],
        concepts=[
            ModelConcept(name=concept.name, levels=list(concept.levels))
            for concept in model.schema.concepts
        ],
        n_rows=model.n_rows,
        tree_gain_bits=model.tree_gain,
        vetoes=list(model.vetoes),
        nodes=rules.describe_nodes(
            model.tree, model.schema, model.edges, model.path_of_node, model.predictions
        ),
        paths=model.describe_paths(),
        settings=_describe_settings(model, settings),
        class_weights=None if model.class_weights is None else model.class_weights.tolist(),
        encoders=list(map(_describe_encoder, ENCODERS, model.encoders)),
        derived=[
            DerivedRule(name=concept.name, rule=concept.rule, reads_score=concept.reads == "score")
            for concept in model.derived
        ],
        revisions=list(model.revisions),
        digest=model.digest,
        head=_describe_head(model.head) if model.head else None,
        file=file,
        frontier=frontier and replace(frontier, model_file=file),
    )


def _describe_head(head: OwnHead) -> ModelHead:
    kind: Any = "linear" if head.linear else "other"
    return ModelHead(
        kind="predictions" if head.function is None else kind,
        n_rows=head.n_rows.tolist(),
        rule_right=head.hits[0].tolist(),
        head_right=head.hits[1].tolist(),
    )


def _describe_settings(model: MixedTree, settings: TreeSettings) -> ModelSettings:
    budget, weights = settings.max_tree_gain, settings.class_weight
    if isinstance(weights, Mapping):
        weights = ", ".join(f"{label}: {weight:g}" for label, weight in weights.items())
    thresholds = {name: float(value) for name, value in (settings.thresholds or {}).items()}
    orders = {name: list(map(str, order)) for name, order in (settings.ordinal or {}).items()}
    subtree_size = settings.subtree_min_samples_leaf
    return ModelSettings(
        min_samples_leaf=model.leaf_size,
        algorithm=settings.algorithm,
        criterion=settings.criterion,
        calibration=settings.calibration,
        significance=settings.significance and float(settings.significance),
        max_tree_gain=None if budget in (None, np.inf) else plain(budget),
        true_concepts=model.saw_true_concepts,
        subtree_scores=settings.subtree_scores,
        subtree_rows=settings.subtree_rows,
        subtree_min_samples_leaf=subtree_size and int(subtree_size),
        routing=ENCODERS[model.router] if len(model.encoders) > 1 else None,
        class_weight=weights or None,
        thresholds=thresholds or None,
        ordinal=orders or None,
    )


def _describe_encoder(name: str, encoder: Encoder) -> ModelEncoder:
    usual = usual_cutoff(encoder.scale)
    binary = (concept.columns[0] for concept in encoder.schema.concepts if concept.is_binary)
    return ModelEncoder(
        name=name,
        scale=encoder.scale,
        is_calibrated=encoder.calibration is not None,
        cutoffs={
            encoder.schema.names[column]: float(encoder.cutoffs[column])
            for column in binary
            if encoder.cutoffs[column] != usual
        },
        digest=encoder.digest,
    )
