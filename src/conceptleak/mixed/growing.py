"""Algorithms 1 and 2 of the tree paper: the hard tree, then a sub-tree below each path."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from numbers import Real

import numpy as np
from scipy.special import logit

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.derived import are_last
from conceptleak.data.errors import InputError
from conceptleak.data.labels import encode_classes
from conceptleak.data.scales import binarize, cutoffs_of, to_logits
from conceptleak.data.schema import JOINT_PREFIX
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.mixed import checks, revision
from conceptleak.mixed.calibration import Calibration, fit_calibration, fit_platt
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.model import ENCODERS, MixedTree
from conceptleak.mixed.settings import TreeSettings, class_weights_of, leaf_size_of
from conceptleak.mixed.significance import significant_splits
from conceptleak.trees.hard import grow_hard_tree
from conceptleak.trees.routing import levels_of, route
from conceptleak.trees.scan import make_criterion
from conceptleak.trees.subtrees import grow_subtrees
from conceptleak.trees.tree import Tree, concatenate

_SCALE_SAMPLE_ROWS = 2_000
_FROM_PROBABILITY = {"percent": partial(np.multiply, 100), "log_probability": np.log}


def grow(
    sources: list[ConceptData],
    given_columns: list[str],
    calibration_data: ConceptData | None,
    settings: TreeSettings,
) -> MixedTree:
    """Fit on each encoder's rows. Without truth, only a hard tree on the thresholded scores."""
    data = sources[0]
    assert data.labels is not None
    if settings.routing == "joint" and len(sources) == 1:
        raise InputError(
            f'routing is "joint", but there are no columns named {JOINT_PREFIX}NAME.\n'
            "Add a joint encoder's scores under such names (--joint on the command line)."
        )
    # scikit-learn's users know this mistake by its first words.
    classes, codes = encode_classes(data.labels, "Unknown label type: the labels")
    weights = class_weights_of(settings, classes, codes)
    leaf_size = leaf_size_of(settings, len(codes), len(classes))

    rows, method, calibration = calibration_data or data, settings.calibration or "none", None
    if method != "none" and rows.concepts is not None:
        calibration = fit_calibration(method, rows.scores, rows.concepts, rows.scale, rows.schema)
    encoders = [_read_encoder(data, calibration, settings)]
    encoders += [_read_encoder(joint, None, settings) for joint in sources[1:]]
    concepts = data.concepts
    if concepts is None:
        concepts = _predicted_concepts(data, encoders[0])
    concepts = np.ascontiguousarray(concepts)

    hard = grow_hard_tree(
        concepts,
        codes,
        len(classes),
        data.schema,
        min_samples_leaf=leaf_size,
        algorithm=settings.algorithm,
        criterion=settings.criterion,
        class_weights=weights,
        ordinal=settings.ordinal,
    )
    wanted = {prefix + name for prefix in ("", JOINT_PREFIX)[: len(sources)] for name in data.names}
    model = MixedTree(
        hard=hard,
        forest=hard.tree,
        uses=np.full(hard.n_paths, len(encoders) - 1),
        encoders=tuple(encoders),
        router=ENCODERS.index(settings.routing),
        classes=classes,
        class_weights=weights,
        leaf_size=leaf_size,
        saw_true_concepts=data.concepts is not None,
        input_columns=[name for name in given_columns if name in wanted],
        given_columns=tuple(given_columns) if len(given_columns) > len(wanted) else None,
        rows_digest=checks.rows_digest(data.scores),
        derived=data.derived if are_last(data.derived, data.schema) else (),
    )
    model = replace(model, forest=_grow_forest(model, sources, concepts, codes, settings))
    return revision.limit(model, settings.max_tree_gain)


def _grow_forest(
    model: MixedTree,
    sources: list[ConceptData],
    concepts: Array,
    codes: Ints,
    settings: TreeSettings,
) -> Tree:
    schema = model.schema
    allowed = model.hard.concepts_on_paths() | (settings.subtree_scores == "all")
    allowed &= model.saw_true_concepts
    leaf_size = int(settings.subtree_min_samples_leaf or model.leaf_size)
    criterion = make_criterion(
        settings.criterion, len(codes), len(model.classes), model.class_weights
    )
    if is_predicted := settings.subtree_rows == "predicted":
        concepts = _predicted_concepts(sources[model.router], model.encoders[model.router])
    path_of_row = model.hard.apply(concepts)
    scores = (
        sources[0].scores if len(sources) == 1 else np.hstack([part.scores for part in sources])
    )
    confidences = model.confidences(scores)

    forests = []
    for index, source in enumerate(sources):
        first_column = index * len(schema.names)
        forest = grow_subtrees(
            confidences,
            concepts,
            codes,
            path_of_row,
            allowed,
            schema,
            leaf_size,
            criterion,
            first_column,
        )
        if settings.significance is not None and forest.is_leaky.any():
            starts = forest.roots[path_of_row]
            leaves = route(forest, levels_of(concepts, schema), confidences, starts=starts)
            encoder = model.encoders[index]
            logits = _as_logits(encoder, model.scores_of(confidences, index))
            # The test holds the same concepts fixed. Nothing disputes predicted ones.
            is_exact = source.exact_truth or settings.exact_truth or is_predicted
            rows = replace(
                source, concepts=concepts, schema=encoder.cut_schema, exact_truth=is_exact
            )
            forest = forest.cut(
                significant_splits(
                    forest, leaves, logits, rows, codes, allowed, leaf_size, settings
                )
            )
        forests.append(forest)
    return reduce(concatenate, forests)


def _as_logits(encoder: Encoder, confidences: Floats) -> Floats:
    """Each column on an unbounded scale, where its dependence on other concepts is about linear."""
    schema = encoder.schema
    apart = schema.infer(schema.names, None)
    logits = to_logits(confidences, "logit", apart)
    bounded = [encoder.confidence_scale(j) == "probability" for j in range(len(schema.names))]
    if any(bounded):
        logits[:, bounded] = to_logits(confidences, "probability", apart)[:, bounded]
    return logits


def _predicted_concepts(data: ConceptData, encoder: Encoder) -> Array:
    return np.ascontiguousarray(binarize(data.scores, data.scale, encoder.cut_schema))


def _read_encoder(
    data: ConceptData, calibration: Calibration | None, settings: TreeSettings
) -> Encoder:
    sample = data.scores[:: max(1, len(data) // _SCALE_SAMPLE_ROWS)]
    unit_share = float(np.mean((sample >= 0) & (sample <= 1)))
    cutoffs = _cutoffs(data, settings.thresholds or {})
    ranges, digest = checks.score_ranges(data.scores), next(iter(data.encoder_digests), None)
    return Encoder(
        data.schema, data.scale, cutoffs, calibration, unit_share, data.cutoff_rule, ranges, digest
    )


def _cutoffs(data: ConceptData, thresholds: Mapping[str, float]) -> Floats:
    schema = data.schema
    cutoffs = cutoffs_of(data.scale, schema)
    if data.scale == "raw" and data.concepts is not None:
        # One similarity among others may never cross its cutoff: learn another.
        signs = binarize(data.scores, "raw", schema)
        for column in np.flatnonzero(signs.min(axis=0) == signs.max(axis=0)):
            values = np.nan_to_num(data.scores[:, column].astype(np.float64), posinf=0, neginf=0)
            if line := fit_platt(values, data.concepts[:, column] == 1):
                cutoffs[column] = -line[1] / line[0]

    for name, threshold in thresholds.items():
        concept = schema.concepts[schema.index(name)]
        if not concept.is_binary:
            raise InputError(
                f'"{name}" is categorical, so its highest score wins. Give it no threshold.'
            )
        low, high = (-np.inf, np.inf) if data.scale == "raw" else (0, 1)
        if not (isinstance(threshold, Real) and low < float(threshold) < high):
            raise InputError(
                f'The threshold of "{name}" cannot be {threshold!r}. Give a probability between '
                "0 and 1, also for logits; for raw scores, any finite number."
            )
        on_scale = _FROM_PROBABILITY.get(data.cutoff_rule or "", logit)
        cutoffs[concept.columns[0]] = on_scale(threshold) if data.scale == "logit" else threshold
    return cutoffs
