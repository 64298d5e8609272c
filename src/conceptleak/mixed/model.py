"""A fitted mixed tree: the hard tree, its sub-trees, and which of them are in use."""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conceptleak.data.derived import DerivedConcept
from conceptleak.data.schema import JOINT_PREFIX, ConceptSchema
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.findings.model import LeakySplit, ModelPath, Revision
from conceptleak.findings.tree import Condition, LeakyCondition, inequality_text, rule_text
from conceptleak.mixed.encoder import Encoder
from conceptleak.mixed.head import OwnHead
from conceptleak.trees import rules
from conceptleak.trees.hard import HardTree
from conceptleak.trees.routing import route
from conceptleak.trees.tree import NONE, Tree, graft

ENCODERS = ("sequential", "joint")
# A path's `use` is the index of an encoder, or one of these.
HARD, HEAD = NONE, -2
# Fewer rows than this cannot say what a path should predict in place of its rule.
_FEWEST_TO_RECOUNT = 10
_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, eq=False)
class MixedTree:
    """All that prediction needs. Scores are (rows, columns), one encoder's after the other's.

    Attributes:
        forest: for each encoder in turn, one sub-tree for each path.
        uses: for each path, the encoder whose sub-tree it uses; or HARD; or HEAD if admitted.
        router: the encoder whose thresholded scores choose the path.
        vetoes: what the owner struck out, in words.
        input_columns: `columns` in the order that `fit` got them, which an unnamed array has too.
        revisions: what each veto, budget and choice did, in order.
        derived: the rules behind the last concepts, which no encoder predicts.
        rows_digest: names the set of training rows.
        reading: the flags by which a command read those rows.
        given_columns: all that `fit` was given, if it left some out for want of true concepts.
        head: the user's own, once `admit` has judged it.
    """

    hard: HardTree
    forest: Tree
    uses: Ints
    encoders: tuple[Encoder, ...]
    router: int
    classes: Array
    class_weights: Floats | None
    leaf_size: int
    saw_true_concepts: bool
    input_columns: list[str]
    vetoes: tuple[str, ...] = ()
    revisions: tuple[Revision, ...] = ()
    derived: tuple[DerivedConcept, ...] = ()
    rows_digest: str | None = None
    reading: dict[str, str] | None = None
    given_columns: tuple[str, ...] | None = None
    head: OwnHead | None = None

    @property
    def schema(self) -> ConceptSchema:
        return self.hard.schema

    @property
    def n_rows(self) -> int:
        return int(self.hard.tree.n_rows[0])

    @property
    def columns(self) -> list[str]:
        names = self.schema.names
        return [*names, *(JOINT_PREFIX + name for name in names if len(self.encoders) > 1)]

    @property
    def encoder_names(self) -> list[str]:
        """The columns that each encoder must give."""
        return list(self.schema.names[: len(self.schema.names) - len(self.derived)])

    @property
    def feature_names(self) -> list[str]:
        """The raw features that the derived concepts read."""
        return list(dict.fromkeys(rule.column for rule in self.derived if rule.reads == "feature"))

    @cached_property
    def _merged(self) -> tuple[Tree, Ints]:
        leaves, (paths, roots) = self.hard.path_nodes, self._grafts
        tree, position = graft(self.hard.tree, leaves[paths], self.forest, roots)
        return tree, position[leaves]

    @property
    def tree(self) -> Tree:
        """The merged tree: the hard tree with the sub-trees in use."""
        return self._merged[0]

    @property
    def path_nodes(self) -> Ints:
        return self._merged[1]

    @cached_property
    def _grafts(self) -> tuple[Ints, Ints]:
        """The paths that use a sub-tree, and its root in the forest."""
        paths = np.flatnonzero(self.uses >= 0)
        roots = self.forest.roots[self.uses[paths] * self.hard.n_paths + paths]
        fewest = np.minimum(self.rule_counts[paths].sum(axis=1), _FEWEST_TO_RECOUNT)
        has_rows = self.forest.n_rows[roots] >= fewest
        return paths[has_rows], roots[has_rows]

    @cached_property
    def in_use(self) -> Bools:
        """For each node of the forest, whether it is in the merged tree."""
        return np.isin(self.forest.roots, self._grafts[1])[self.forest.root_index]

    @cached_property
    def path_of_node(self) -> Ints:
        nodes = np.arange(len(self.tree))
        latest = np.searchsorted(self.path_nodes, nodes, side="right") - 1
        within = (latest >= 0) & (nodes < self.tree.end[self.path_nodes[latest]])
        return np.where(within, latest, NONE)

    def weighted(self, counts: Ints) -> Floats:
        return counts * (1.0 if self.class_weights is None else self.class_weights)

    @cached_property
    def probabilities(self) -> Floats:
        """(nodes, classes): each node's class shares."""
        return self._shares(self.tree.counts)

    def _shares(self, counts: Ints) -> Floats:
        weights = self.weighted(counts)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @cached_property
    def rule_counts(self) -> Ints:
        """(paths, classes): the training rows whose true concepts lead to each path."""
        return self.hard.tree.counts[self.hard.path_nodes]

    @cached_property
    def rule_shares(self) -> Floats:
        return self._shares(self.rule_counts)

    @cached_property
    def rule_codes(self) -> Ints:
        """For each path, the class that its hard rule gives."""
        return np.asarray(self.rule_shares.argmax(axis=1))

    @cached_property
    def is_recounted(self) -> Bools:
        """For each path, whether it holds the rows that their predicted concepts sent there."""
        return np.asarray((self.tree.counts[self.path_nodes] != self.rule_counts).any(axis=1))

    @cached_property
    def is_vetoed(self) -> Bools:
        return np.isin([f"concept {concept.name}" for concept in self.schema.concepts], self.vetoes)

    @cached_property
    def is_path_vetoed(self) -> Bools:
        return np.isin([f"path {path}" for path in range(self.hard.n_paths)], self.vetoes)

    @cached_property
    def predictions(self) -> Ints:
        codes: Ints = self.probabilities.argmax(axis=1)
        return codes

    @cached_property
    def digest(self) -> str:
        """Names the merged tree by its shape, and by what each node asks, holds and predicts."""
        tree, names = self.tree, [*(concept.name for concept in self.schema.concepts), ""]
        asked = [names[concept] for concept in tree.concept.tolist()]
        parts = (tree.parent, tree.is_leaky, tree.n_rows, tree.counts.max(axis=1), self.predictions)
        nodes = list(zip(asked, *(part.tolist() for part in parts), strict=True))
        nodes += [("head", path) for path in np.flatnonzero(self.uses == HEAD).tolist()]
        return hashlib.sha256(json.dumps(nodes).encode()).hexdigest()[:16]

    def share_bits(self, tree: Tree) -> Floats:
        """Each node's gain, weighted by its share of all rows."""
        bits: Floats = tree.gain_bits * tree.n_rows / self.n_rows
        return bits

    @cached_property
    def tree_gain(self) -> float:
        # An exact sum is the same in any order, so that pruning can promise a budget.
        return math.fsum(self.share_bits(self.tree))

    def cut(self, keep: Bools) -> MixedTree:
        """The same model without the forest's splits outside `keep`."""
        return replace(self, forest=self.forest.cut(keep & ~self.forest.is_leaf))

    def scores_of(self, scores: Floats, encoder: int) -> Floats:
        width = len(self.schema.names)
        return np.ascontiguousarray(scores[:, encoder * width : (encoder + 1) * width])

    def confidences(self, scores: Floats) -> Floats:
        parts = [
            encoder.confidences(self.scores_of(scores, index))
            for index, encoder in enumerate(self.encoders)
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def apply(self, scores: Floats, corrections: Ints | None = None) -> Ints:
        """The node where each row stops. `corrections` are (rows, concepts) levels, or NONE."""
        nodes = np.empty(len(scores), dtype=np.intp)
        # A block's scores stay in the processor's cache from thresholding to routing.
        for start in range(0, len(scores), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            rows = np.ascontiguousarray(scores[block])
            levels = self.encoders[self.router].levels(self.scores_of(rows, self.router))
            corrected = None
            if corrections is not None:
                corrected = np.ascontiguousarray(corrections[block] != NONE)
                levels[corrected] = corrections[block][corrected]
            nodes[block] = route(self.tree, levels, self.confidences(rows), corrected)
        return nodes

    def word_score(self, column: int, confidence: float) -> tuple[str, float, str]:
        encoder, concept_column = divmod(column, len(self.schema.names))
        name, value, text = self.encoders[encoder].word(concept_column, confidence)
        return (f"joint {name}" if encoder else name), value, text

    def _leaky_condition(self, column: int, threshold: float, above: bool) -> LeakyCondition:
        encoder, concept_column = divmod(column, len(self.schema.names))
        name, value, text = self.word_score(column, threshold)
        return LeakyCondition(
            concept=self.schema.concepts[self.schema.concept_of_column[concept_column]].name,
            column=self.schema.names[concept_column],
            encoder=ENCODERS[encoder],
            operator=">" if above else "<=",
            threshold=value,
            text=inequality_text(name, above, text),
            score_name=name,
            threshold_text=text,
        )

    @cached_property
    def edges(self) -> list[Condition | None]:
        return rules.edge_conditions(self.tree, self.schema, self._leaky_condition)

    def upper_condition(self, node: int) -> LeakyCondition:
        """What sends a row up at this leaky split."""
        column, threshold = int(self.tree.column[node]), float(self.tree.threshold[node])
        return self._leaky_condition(column, threshold, True)

    def describe_paths(self) -> list[ModelPath]:
        tree, share_bits = self.tree, self.share_bits(self.tree)
        forest = self.forest
        totals = np.bincount(forest.root_index, forest.gain_bits * forest.n_rows)
        per_row = totals / np.maximum(forest.n_rows[forest.roots], 1)
        gains = per_row.reshape(len(self.encoders), -1).T.tolist()
        paths = []
        for path, node in enumerate(self.path_nodes.tolist()):
            leaky = node + np.flatnonzero(tree.is_leaky[node : tree.end[node]])
            share = math.fsum(share_bits[leaky])
            conditions = self.hard.conditions(path)
            paths.append(
                ModelPath(
                    id=path,
                    node=node,
                    rule=rule_text(conditions),
                    conditions=conditions,
                    n_rows=int(tree.n_rows[node]),
                    class_counts=tree.counts[node].tolist(),
                    prediction=int(self.rule_codes[path]),
                    use=self._use(path, has_splits=bool(len(leaky))),
                    tree_gain_bits=float(share * self.n_rows / tree.n_rows[node]),
                    share_bits=share,
                    leaky_splits=[self._describe_split(split) for split in leaky.tolist()],
                    gain_by_encoder=dict(zip(ENCODERS, gains[path], strict=True))
                    if len(self.encoders) > 1
                    else None,
                )
            )
        return paths

    def _use(self, path: int, *, has_splits: bool) -> str:
        if self.uses[path] == HEAD:
            return "head"
        return ENCODERS[self.uses[path]] if has_splits or self.is_recounted[path] else "hard"

    def _describe_split(self, node: int) -> LeakySplit:
        tree, above = self.tree, self.upper_condition(node)
        return LeakySplit(
            node=node,
            concept=above.concept,
            column=above.column,
            threshold=above.threshold,
            text=above.text,
            n_rows=int(tree.n_rows[node]),
            gain_bits=float(tree.gain_bits[node]),
            encoder=above.encoder,
            share_above=float(tree.n_rows[tree.branches_of(node)[1]] / tree.n_rows[node]),
        )
