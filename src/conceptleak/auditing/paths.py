"""The paths of an audit: where they come from, and what is said of each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conceptleak.data.annotated import Annotated
from conceptleak.data.arrays import select_columns
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.conditioning import two_level_truth
from conceptleak.data.errors import InputError
from conceptleak.data.kinds import require_plain
from conceptleak.data.scales import to_probabilities
from conceptleak.data.schema import default_names
from conceptleak.data.types import Floats, Ints
from conceptleak.design import Design
from conceptleak.findings.audit import LEVEL, AuditedPath, AuditedTree
from conceptleak.findings.tree import ScoreSplit, Side
from conceptleak.leakage.assessment import Assessment
from conceptleak.leakage.location import PathFinding
from conceptleak.leakage.readable_split import readable_split
from conceptleak.trees.hard import HardTree, grow_hard_tree
from conceptleak.trees.leaf_size import coarse_leaf_size, default_leaf_size
from conceptleak.trees.scan import make_criterion
from conceptleak.trees.subtrees import grow_subtrees


@dataclass(frozen=True, eq=False)
class Paths:
    """A hard tree, each row's path by its true concepts, and each path's mean tree gain.

    There is no tree gain for truth that a mixed tree cannot be fitted on.
    """

    tree: HardTree
    of_row: Ints
    tree_gains: Floats | None
    tree_gain_bits: float | None


def grow_paths(data: ConceptData, codes: Ints, sampled: Ints) -> Paths:
    """A tree coarse enough to read and to test. Its gain is measured on the `sampled` rows."""
    n_classes, (truth, schema) = int(codes.max()) + 1, two_level_truth(data)
    leaf_size = coarse_leaf_size(len(data), n_classes)
    tree = grow_hard_tree(truth, codes, n_classes, schema, min_samples_leaf=leaf_size)
    of_row = tree.apply(truth)

    if not data.is_plain_truth:
        return Paths(tree, of_row, None, None)

    scores = data.scores[sampled]
    if data.schema.categorical:
        scores = to_probabilities(scores, data.scale, data.schema)
    forest = grow_subtrees(
        np.ascontiguousarray(np.clip(scores, -1e30, 1e30), dtype=np.float64),
        np.ascontiguousarray(truth[sampled]),
        codes[sampled],
        of_row[sampled],
        tree.concepts_on_paths(),
        data.schema,
        default_leaf_size(len(sampled), n_classes),
        make_criterion("entropy", len(sampled), n_classes),
    )
    totals = np.bincount(forest.root_index, forest.gain_bits * forest.n_rows)
    sizes = np.bincount(of_row[sampled], minlength=tree.n_paths)
    return Paths(tree, of_row, totals / np.maximum(sizes, 1), float(totals.sum() / len(sampled)))


def hard_tree_of(model: Any) -> HardTree:
    tree = getattr(model, "hard_tree_", None)
    if not isinstance(tree, HardTree):
        raise InputError(
            f"model must be a fitted MixedTreeClassifier, not this {type(model).__name__}.\n"
            "Call its fit method first, or open a saved one with conceptleak.load."
        )
    return tree


def paths_of_model(model: Any, data: ConceptData) -> Paths:
    from conceptleak.mixed.classifier import fitted_tree  # imports scikit-learn

    require_plain(data, "Auditing a mixed tree's paths", labels=False, truth=True)
    tree, truth = hard_tree_of(model), two_level_truth(data)[0]
    wanted, unnamed = list(tree.schema.names), default_names(len(data.names))
    by_position = len(wanted) == len(unnamed) and unnamed in (wanted, data.names)
    if not by_position or set(wanted) == set(data.names):
        truth = select_columns(truth, data.names, wanted, "The audited data")
    gains = np.array([path.tree_gain_bits for path in fitted_tree(model).describe_paths()])
    return Paths(tree, tree.apply(np.ascontiguousarray(truth)), gains, float(model.tree_gain_))


def describe_tree(paths: Paths, design: Design) -> AuditedTree:
    """The tree's nodes, holding the audited rows: a model's tree was grown on others."""
    codes, n_classes = design.target.codes[design.known.rows], len(design.target.classes)
    nodes = paths.tree.describe()
    counts = np.zeros((len(nodes), n_classes), dtype=np.int64)
    cells = paths.tree.path_nodes[paths.of_row] * n_classes + codes
    counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    for node in reversed(nodes):
        if node.parent is not None:
            counts[node.parent] += counts[node.id]
    return AuditedTree(
        nodes=[
            replace(
                node,
                n_rows=int(held.sum()),
                class_counts=held.tolist(),
                prediction=int(held.argmax()),
            )
            for node, held in zip(nodes, counts, strict=True)
        ]
    )


def describe_paths(
    paths: Paths, design: Design, found: Assessment, agreed: Design, sure: Assessment | None
) -> list[AuditedPath]:
    """The amounts are those `found` as annotated. The flags are those of `sure`, on `agreed`."""
    tree, known, classes = paths.tree, design.known, design.target.classes
    data, codes = known.data, design.target.codes[known.rows]
    carrier_names = [*(concept.name for concept in data.schema.concepts), *data.extra]
    sizes = np.bincount(paths.of_row, minlength=tree.n_paths)
    shares = _apportion(found, paths.of_row[design.kept], sizes)
    members = np.split(np.argsort(paths.of_row, kind="stable"), np.cumsum(sizes)[:-1])
    tested = (sure and sure.paths) or [PathFinding(None, ())] * tree.n_paths
    set_aside = np.setdiff1d(design.kept, agreed.kept)
    described = []
    for path, (finding, rows) in enumerate(zip(tested, members, strict=True)):
        q_value = finding.q_value
        detected = bool(sure and sure.rejects) and q_value is not None and q_value <= LEVEL
        carriers = finding.carriers if detected else ()
        shown = np.setdiff1d(rows, set_aside) if carriers else rows
        split = _split(known, codes, classes, shown, carriers) if carriers else None
        described.append(
            AuditedPath(
                id=path,
                node=int(tree.path_nodes[path]),
                rule=tree.rule(path),
                conditions=tree.conditions(path),
                n_rows=len(rows),
                class_counts=np.bincount(codes[rows], minlength=len(classes)).tolist(),
                bits=float(shares[path] * len(data) / len(rows)) if len(rows) else None,
                share_bits=float(shares[path]),
                q_value=q_value,
                detected=detected,
                carriers=[carrier_names[carrier] for carrier in carriers],
                tree_gain_bits=None if paths.tree_gains is None else float(paths.tree_gains[path]),
                split=split,
            )
        )
    return described


def _split(
    known: Annotated, codes: Ints, classes: Sequence[Any], rows: Ints, carriers: Sequence[int]
) -> ScoreSplit | None:
    data = known.data
    if not data.is_plain_truth:
        # Where its truth is unknown, a score would seem to leak that truth.
        assert data.concepts is not None
        concepts, carriers = data.schema.concepts, carriers[:1]
        columns = concepts[carriers[0]].columns if carriers[0] < len(concepts) else slice(None)
        rows = rows[~np.isnan(data.concepts[rows][:, columns]).any(axis=1)]
    split = readable_split(data, codes, classes, rows, carriers) if len(rows) else None
    if split is None:
        return None

    def among_all_rows(side: Side) -> Side:
        examples = [replace(row, index=int(known.rows[row.index])) for row in side.examples]
        return replace(side, examples=examples, example_ids=[row.reference for row in examples])

    return replace(split, above=among_all_rows(split.above), below=among_all_rows(split.below))


def _apportion(found: Assessment, path_of_sampled: Ints, sizes: Ints) -> Floats:
    """Divide the estimate among the paths. A negative mean gain is noise, and counts as none."""
    totals = np.bincount(path_of_sampled, found.gains, minlength=len(sizes))
    means = totals / np.maximum(np.bincount(path_of_sampled, minlength=len(sizes)), 1)
    weights = np.maximum(means, 0.0) * sizes
    if not weights.any():
        weights = sizes.astype(np.float64)
    return np.asarray(found.bits * weights / weights.sum())
