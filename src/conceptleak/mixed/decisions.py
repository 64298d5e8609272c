"""Who decides each row: its path's rule, a sub-tree, or the user's head."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.scales import SATURATED_LOGIT
from conceptleak.data.schema import ConceptSchema, level_families
from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.mixed.inputs import wanted_columns
from conceptleak.mixed.model import HEAD, MixedTree
from conceptleak.trees.tree import NONE


@dataclass(frozen=True, eq=False)
class Decisions:
    """Each row's node, path and answer. Rows share answers, so these are listed once.

    Attributes:
        answers: (rows,), indices into `shares` (answers, classes) and `choices` (answers,).
    """

    nodes: Ints
    paths: Ints
    answers: Ints
    shares: Floats
    choices: Ints

    @property
    def codes(self) -> Ints:
        return self.choices[self.answers]

    @property
    def probabilities(self) -> Floats:
        return self.shares[self.answers]

    def overruled(self, rows: Ints, shares: Floats, choices: Ints) -> Decisions:
        """With an answer of its own for each of these rows."""
        answers = self.answers.copy()
        answers[rows] = len(self.shares) + np.arange(len(rows))
        shares, choices = np.vstack([self.shares, shares]), np.append(self.choices, choices)
        return replace(self, answers=answers, shares=shares, choices=choices)

    def by_rule(self, model: MixedTree) -> Decisions:
        """What the hard rules alone say of the same rows."""
        return replace(self, answers=self.paths, shares=model.rule_shares, choices=model.rule_codes)


def decide(model: MixedTree, given: Any, scores: Floats, corrections: Ints | None) -> Decisions:
    """`scores` are the model's own columns of the rows that were `given`."""
    nodes = model.apply(scores, corrections)
    paths = model.path_of_node[nodes]
    found = Decisions(nodes, paths, nodes, model.probabilities, model.predictions)
    if corrections is not None and model.is_recounted.any():
        # A corrected row is not among the encoder's mistakes, which such a path has counted.
        rows = np.flatnonzero(
            (nodes == model.path_nodes[paths]) & (corrections != NONE).any(axis=1)
        )
        found = found.overruled(rows, model.rule_shares[paths[rows]], model.rule_codes[paths[rows]])
    if HEAD in model.uses and len(rows := np.flatnonzero(model.uses[paths] == HEAD)):
        found = found.overruled(rows, *by_head(model, given, scores, corrections, rows))
    return found


def by_head(
    model: MixedTree, given: Any, scores: Floats, corrections: Ints | None, rows: Ints
) -> tuple[Floats, Ints]:
    """The head's answers for some rows.

    A vetoed concept, and one that a correction changes, gets the typical score of its state. One
    that a correction confirms keeps its score.
    """
    head, schema = model.head, model.schema
    assert head is not None
    data = head_rows(model, given, scores, head.columns, head.extra).take(rows)
    routed = model.scores_of(scores[rows], model.router)
    levels = model.encoders[model.router].levels(routed)
    is_hidden: Bools = np.broadcast_to(model.is_vetoed, levels.shape)
    if corrections is not None:
        is_changed = (corrections[rows] != NONE) & (corrections[rows] != levels)
        levels, is_hidden = np.where(is_changed, corrections[rows], levels), is_hidden | is_changed
    if is_hidden.any():
        if head.function is None or not head.reads_scores:
            holds = "only predictions" if head.reads_scores else "a head that reads only embeddings"
            raise InputError(
                f"The model has {holds}, which a corrected or vetoed concept cannot change.\n"
                'Admit a head that reads the scores, or use the rules alone: model.choose("hard").'
            )
        is_present = levels[:, schema.concept_of_column] == schema.level_of_column
        typical = np.where(is_present, head.typical[1], head.typical[0])
        for column, name in enumerate(schema.names):
            if name in head.columns:
                cells = is_hidden[:, schema.concept_of_column[column]]
                data.scores[cells, head.columns.index(name)] = typical[cells, column]
    return head.answers(data, model.classes)


def head_rows(
    model: MixedTree, given: Any, scores: Floats, columns: tuple[str, ...], extra: dict[str, int]
) -> ConceptData:
    """The rows as a head reads them: these columns of the encoder that routes, and this `extra`."""
    names, data = model.schema.names, given if isinstance(given, ConceptData) else None
    if set(columns) <= set(names):
        values = model.scores_of(scores, model.router)[:, [names.index(name) for name in columns]]
    else:
        values = wanted_columns(given, list(columns), "X, for the head,")[0]
    widths = {name: part.shape[1] for name, part in data.extra.items()} if data else {}
    if lacking := [name for name, width in extra.items() if widths.get(name) != width]:
        raise InputError(
            f"The head also reads {quoted(lacking)}, with {extra[lacking[0]]:,} columns, which "
            "these rows lack.\nGive it as extra, as for the rows that it was admitted on."
        )
    binary = {concept.name for concept in model.schema.concepts if concept.is_binary}
    stems = [stem for stem, at in level_families(columns).items() if columns[at[0]] not in binary]
    return ConceptData(
        scores=np.nan_to_num(values, posinf=SATURATED_LOGIT, neginf=-SATURATED_LOGIT).astype(float),
        concepts=None,
        labels=None,
        schema=ConceptSchema.joining(columns, stems),
        scale=model.encoders[model.router].scale,
        extra={name: data.extra[name] for name in extra} if data else {},
        predictions=data.predictions if data else None,
        prediction_classes=data.prediction_classes if data else None,
    )
