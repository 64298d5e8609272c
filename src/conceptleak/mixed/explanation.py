"""Why each row got its prediction."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from conceptleak.data.arrays import plain
from conceptleak.data.errors import quoted
from conceptleak.data.text import printable
from conceptleak.data.types import Array, Bools, Floats, Ints, Json
from conceptleak.findings.tree import rank_text
from conceptleak.mixed.decisions import Decisions
from conceptleak.mixed.model import HEAD, MixedTree
from conceptleak.trees.rules import deciding_steps
from conceptleak.trees.tree import NONE

# Weighted counts that are equal on paper can differ by this share.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Trace:
    """For every row: its prediction, its path, and who decided. It needs no labels.

    Attributes:
        uses_head: whether the path is admitted, so that the user's own head decided.
        changed_by_leakage: whether a sub-tree or the head overruled the hard rule. If not, that
            rule may still have read a wrong concept that follows the label: see `evaluate`.
    """

    predictions: Array
    probabilities: Floats
    paths: Ints
    hard_predictions: Array
    changed_by_leakage: Bools
    uses_head: Bools

    @property
    def rule_agrees(self) -> Bools:
        return ~self.changed_by_leakage


def trace(model: MixedTree, decisions: Decisions) -> Trace:
    codes, hard_codes = decisions.codes, model.rule_codes[decisions.paths]
    return Trace(
        predictions=model.classes[codes],
        probabilities=decisions.probabilities,
        paths=decisions.paths,
        hard_predictions=model.classes[hard_codes],
        changed_by_leakage=codes != hard_codes,
        uses_head=model.uses[decisions.paths] == HEAD,
    )


@dataclass(frozen=True)
class Rule:
    """One step of a prediction.

    Attributes:
        kind: `hard` if it asks only what a concept is; `leaky` if it asks how sure the encoder is.
        score: for a leaky rule, the row's own calibrated score.
        score_text: that score in enough digits to tell it from 0 and from 1.
        corrected: whether a person gave the concept's value.
        among: for a leaky rule, where it puts the row among the training scores: `top 30%`.
    """

    kind: str
    concept: str
    text: str
    score: float | None = None
    score_text: str | None = None
    corrected: bool = False
    among: str | None = None


@dataclass(frozen=True)
class Explanation:
    """One row's rules, from the root down. `str` gives them in plain words.

    Attributes:
        probability: the class's share where the row ends, by class weight if the model has any.
        hard_prediction: what the row's path predicts without its leaky splits.
        stopped_at: a corrected concept whose leaky split was therefore not taken.
        observed_share: with class weights, the class's plain share of the training rows there.
        tied_with: the classes that are as likely. The first in sorted order is predicted.
        uses_head: whether the path is admitted, so that the class is the user's own head's.
    """

    prediction: Any
    probability: float
    path: int
    rules: tuple[Rule, ...]
    hard_prediction: Any
    changed_by_leakage: bool
    stopped_at: str | None = None
    observed_share: float | None = None
    tied_with: tuple[Any, ...] = ()
    uses_head: bool = False

    @property
    def rule_agrees(self) -> bool:
        return not self.changed_by_leakage

    def to_dict(self) -> Json:
        return {
            **asdict(self),
            "prediction": plain(self.prediction),
            "rule_agrees": self.rule_agrees,
            "hard_prediction": plain(self.hard_prediction),
            "tied_with": [plain(label) for label in self.tied_with],
            "rules": [asdict(rule) for rule in self.rules],
        }

    def __str__(self) -> str:
        share = f"{self.probability:.0%}"
        if self.observed_share is not None:
            share += f" by class weight; {self.observed_share:.0%} of the training rows there"
        lines = [f"Predicted {self.prediction} ({share}), on path {self.path}."]
        if self.tied_with:
            lines.append(f"  It is a tie with {quoted(self.tied_with)}: the first class is given.")
        for rule in self.rules:
            aside = " (corrected)" if rule.corrected else ""
            if rule.score is not None:
                aside += f" (here {rule.score_text}; the {rule.among} at this split)"
            lines.append(f"  {rule.kind + ':':<7}{rule.text}{aside}")
        if self.stopped_at is not None:
            lines.append(f"  Stopped at a leaky split on {self.stopped_at}, which was corrected.")
        if self.uses_head:
            says = "agrees" if self.rule_agrees else f"gives {self.hard_prediction}"
            lines.append(f"  This path is admitted, so your head decided. The rule {says}.")
        elif self.changed_by_leakage:
            lines.append(f"  Leakage changed this: the hard rules give {self.hard_prediction}.")
        elif any(rule.kind == "leaky" for rule in self.rules):
            lines.append("  Without its leaky splits, the path gives the same class.")
        return "\n".join(map(printable, lines))


def explain(
    model: MixedTree, decisions: Decisions, scores: Floats, corrections: Ints | None
) -> list[Explanation]:
    tree, classes, nodes = model.tree, model.classes.tolist(), decisions.nodes
    confidences = model.confidences(scores)
    steps = {node: deciding_steps(tree, model.edges, node) for node in np.unique(nodes).tolist()}

    def rule(row: int, node: int) -> Rule:
        condition, split = model.edges[node], tree.parent[node]
        assert condition is not None
        corrected = corrections is not None and bool(corrections[row, tree.concept[split]] != NONE)
        if condition.kind == "hard":
            return Rule("hard", condition.concept, condition.text, corrected=corrected)
        column = int(tree.column[split])
        _, score, score_text = model.word_score(column, float(confidences[row, column]))
        among = rank_text(condition.operator == ">", tree.n_rows[node], tree.n_rows[split])
        return Rule("leaky", condition.concept, condition.text, score, score_text, corrected, among)

    def explanation(row: int, node: int) -> Explanation:
        path, answer = int(decisions.paths[row]), decisions.answers[row]
        shares, code = decisions.shares[answer], decisions.choices[answer]
        hard_code, uses_head = model.rule_codes[path], bool(model.uses[path] == HEAD)
        level = np.flatnonzero(abs(shares - shares[code]) <= shares[code] * _ROUNDING)
        counts = tree.counts[node] if answer == node else model.rule_counts[path]
        return Explanation(
            prediction=classes[code],
            probability=float(shares[code]),
            path=path,
            rules=tuple(rule(row, step) for step in steps[node]),
            hard_prediction=classes[hard_code],
            changed_by_leakage=bool(code != hard_code),
            stopped_at=None
            if tree.is_leaf[node]
            else model.schema.concepts[tree.concept[node]].name,
            observed_share=None
            if model.class_weights is None or uses_head
            else float(counts[code] / counts.sum()),
            tied_with=tuple(classes[other] for other in level if other != code),
            uses_head=uses_head,
        )

    return [explanation(row, node) for row, node in enumerate(nodes.tolist())]
