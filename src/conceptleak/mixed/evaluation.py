"""A model's accuracy on given rows, overall and by path, and its reliance."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Gap
from conceptleak.data.labels import class_codes
from conceptleak.data.targets import single_targets
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.findings.evaluation import ModelReliance, PathEvaluation, Performance
from conceptleak.mixed.checks import check_held_out
from conceptleak.mixed.decisions import Decisions, by_head, decide
from conceptleak.mixed.model import ENCODERS, HEAD, MixedTree
from conceptleak.report.results import Evaluation
from conceptleak.stats.metrics import auc, balanced_accuracy


def measure(decisions: Decisions, codes: Ints) -> Performance:
    n_classes = decisions.shares.shape[1]
    width = max(n_classes, int(codes.max()) + 1)
    given, answers = np.unique(decisions.answers, return_inverse=True)
    shares, predicted = decisions.shares[given], decisions.choices[given]
    table = np.bincount(answers * width + codes, minlength=len(given) * width).reshape(-1, width)
    right = np.bincount(predicted, table[np.arange(len(table)), predicted], minlength=width)
    sizes, n_rows = table.sum(axis=0), table.sum(axis=1)
    areas = [auc(shares[:, k], table[:, k], n_rows - table[:, k]) for k in range(n_classes)]
    defined = [area for area in areas if area is not None]
    return Performance(
        accuracy=float(right.sum() / len(codes)),
        balanced_accuracy=balanced_accuracy(right, sizes),
        auc=float(np.mean(defined)) if defined else None,
    )


def evaluate(
    model: MixedTree,
    given: Any,
    scores: Floats,
    labels: Array,
    concepts: Array | None,
    annotated: Bools,
    exact_truth: bool,
) -> Evaluation:
    """`concepts` are those of the `annotated` rows."""
    codes = class_codes(labels, model.classes)
    mixed = decide(model, given, scores, None)
    hard, paths = mixed.by_rule(model), mixed.paths
    n_rows = np.bincount(paths, minlength=model.hard.n_paths)

    def accuracies(decisions: Decisions) -> list[float | None]:
        right = np.bincount(paths, decisions.codes == codes, minlength=len(n_rows))
        return [float(hits / n) if n else None for hits, n in zip(right, n_rows, strict=True)]

    columns = {"hard_accuracy": accuracies(hard), "mixed_accuracy": accuracies(mixed)}
    for index, name in enumerate(ENCODERS[: len(model.encoders)]):
        variant = replace(model, uses=np.full(len(n_rows), index))
        columns[f"{name}_accuracy"] = accuracies(decide(variant, given, scores, None))

    found: dict[str, Any] = {"true_concepts": None}
    if HEAD in model.uses:
        every = np.arange(len(codes))
        own = mixed.overruled(every, *by_head(model, given, scores, None, every))
        found["head"] = measure(own, codes)
        found["admitted_share"] = float(np.mean(model.uses[paths] == HEAD))
    if concepts is not None:
        by_truth = replace(hard, answers=model.hard.apply(concepts))
        found["true_concepts"] = measure(by_truth, codes[annotated])
        rows = _with_truth(model, given, scores, labels, concepts, annotated)
        rows = replace(rows, exact_truth=True) if exact_truth else rows
        found["reliance"] = _reliance(rows, mixed, annotated, model.classes)
        found["hard_reliance"] = found["reliance"]
        if not np.array_equal(mixed.probabilities, hard.probabilities):
            found["hard_reliance"] = _reliance(rows, hard, annotated, model.classes)
        if "head" in found and model.head and not {*model.head.columns} <= {*model.schema.names}:
            reason = "The head also reads concepts that the tree had no truth for."
            found["reliance"] = ModelReliance(metric=found["reliance"].metric, reason=reason)
    return Evaluation(
        n_rows=len(codes),
        hard=measure(hard, codes),
        mixed=measure(mixed, codes),
        rule_agrees=float(np.mean(mixed.codes == hard.codes)),
        tree_gain_bits=model.tree_gain,
        model_digest=model.digest,
        on_training_rows=check_held_out(model, scores),
        paths=[
            PathEvaluation(
                id=path.id,
                rule=path.rule,
                n_rows=int(n_rows[path.id]),
                tree_gain_bits=path.tree_gain_bits,
                gains=[split.gain_bits for split in path.leaky_splits],
                **{name: column[path.id] for name, column in columns.items()},
            )
            for path in model.describe_paths()
        ],
        **found,
    )


def _with_truth(
    model: MixedTree, given: Any, scores: Floats, labels: Array, concepts: Array, annotated: Bools
) -> ConceptData:
    """The annotated rows, with the scores that route them, which are those that dispute a truth."""
    encoder, data = model.encoders[model.router], given if isinstance(given, ConceptData) else None
    return ConceptData(
        scores=model.scores_of(scores, model.router)[annotated],
        concepts=concepts,
        labels=labels[annotated],
        schema=encoder.cut_schema,
        scale=encoder.scale,
        groups=None if data is None or data.groups is None else data.groups[annotated],
        exact_truth=data is not None and data.exact_truth,
    )


def _reliance(rows: ConceptData, decisions: Decisions, at: Bools, classes: Array) -> ModelReliance:
    """As an audit of these decisions measures it."""
    # These load the audit's statistics, which fitting and predicting do not need.
    from conceptleak.design import Design
    from conceptleak.reliance.measure import measure_reliance
    from conceptleak.reliance.outcomes import Outcomes

    # Probabilities serve the AUC, unless a head's own decisions are not their arg-max.
    shares, codes = decisions.probabilities[at], decisions.codes[at]
    if np.array_equal(shares.argmax(axis=1), codes):
        rows = replace(rows, predictions=shares, prediction_classes=classes)
    else:
        rows = replace(rows, predictions=classes[codes])
    assert rows.labels is not None
    if len(classes) < 2 or (rows.labels == rows.labels[0]).all():
        return ModelReliance(metric="accuracy", reason="There is only one class.")
    metric = Outcomes.of(rows).leading_metric
    design = Design.of(single_targets(rows)[0], n_jobs=1)
    if isinstance(whole := measure_reliance(design), Gap):
        return ModelReliance(metric=metric, reason=whole.reason)
    metric = metric if metric in whole.estimates else whole.outcomes.leading_metric
    estimate, undisputed = whole.estimates[metric], None
    low, high = estimate.interval()
    if design.undisputed is not design:
        part = measure_reliance(design.undisputed)
        undisputed = None if isinstance(part, Gap) else part.estimates.get(metric)
    return ModelReliance(
        metric=metric,
        value=estimate.value,
        low=low,
        high=high,
        undisputed=None if undisputed is None else undisputed.value,
        n_disputed=len(design.rows) - len(design.undisputed.rows),
    )
