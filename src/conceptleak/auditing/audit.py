"""The audit: one call that answers the three questions, wherever the data allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.auditing.paths import hard_tree_of
from conceptleak.auditing.settings import DEFAULT_MAX_ROWS, AuditSettings, check_settings, seed_of
from conceptleak.auditing.several_targets import joined
from conceptleak.auditing.target import Terms, as_warnings, audit_target, blank_audit
from conceptleak.auditing.training_rows import checked_training_rows
from conceptleak.data.annotated import without_guessed_mask
from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, Notice, quoted
from conceptleak.data.progress import track, working
from conceptleak.data.targets import check_classes, single_targets
from conceptleak.findings.audit import LEVEL
from conceptleak.reliance.head import with_head
from conceptleak.report.results import AuditResult
from conceptleak.stats.parallel import serial_blas


def audit(
    scores: Any,
    labels: Any = None,
    *,
    concepts: Any = None,
    predictions: Any = None,
    head: Any = None,
    given: Any = None,
    train: ConceptData | None = None,
    names: Sequence[str] | None = None,
    groups: Any = None,
    model: Any = None,
    extra: Any = None,
    scale: str = "auto",
    label_kind: str = "auto",
    concept_kinds: str | Mapping[str, str] | None = None,
    max_rows: int | None = DEFAULT_MAX_ROWS,
    other_scores: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = -1,
) -> AuditResult:
    """Does the model use more than the concepts, what could any head read, and do the scores mean
    their names?

    The rows must be new to the encoder. On its own training rows it can seem to leak when it
    does not, and nothing here can undo that.

    Args:
        scores: (rows, columns) predicted concepts, preferably logits; or a `ConceptData`, whose
            fields the other arguments then replace.
        labels: a class or a number for each row, or a (rows, targets) table of zeros and ones.
        concepts: the true zeros and ones, grades or measurements, with NaN for unknown; or a
            (classes, concepts) matrix. Without them the verdict is `inconclusive`.
        predictions: the model's own: a class or a number for each row, or (rows, classes)
            probabilities or logits. They give its reliance on leakage.
        head: a `LinearHead`, a fitted estimator, a torch module or a function, from scores to
            predictions. It supplies those if none are given.
        given: more to condition on, such as the measurement behind a cut concept, or a site.
        train: other rows for the probes to learn from. The encoder's training rows are fine.
        names: of the columns. `concept::level` columns form one categorical concept.
        groups: a value per row, shared by rows that belong together (one patient).
        model: a fitted `MixedTreeClassifier`, to audit its paths in place of a coarse tree's.
        extra: what else the label head reads: a mapping from names to (rows,) or (rows, width)
            arrays, one such array, or embeddings of shape (rows, columns, width).
        scale: `probability`, `logit` or `raw`. `auto` reads values in [0, 1] as probabilities.
        label_kind, concept_kinds: as for `ConceptData.from_arrays`, where the values mislead.
        max_rows: past this many rows, probes and tests use a seeded sample. None uses them all.
        other_scores: also compute CTL, ICL, OIS, NIS and the purity matrix.
        random_state: the same seed gives the same result, whatever `n_jobs`. None draws one.
        n_jobs: how many joblib workers to use; -1 is one for each core.
    """
    check_settings(max_rows, random_state, n_jobs)
    if model is not None:
        hard_tree_of(model)
    inputs = {"labels": labels, "concepts": concepts, "predictions": predictions, "given": given}
    inputs |= {"names": names, "groups": groups, "extra": extra, "scale": scale}
    inputs |= {"label_kind": label_kind, "concept_kinds": concept_kinds}
    if isinstance(scores, ConceptData):
        data = scores.with_inputs(**inputs)
    else:
        data = ConceptData.from_arrays(scores, **inputs)
    if model is not None:
        data = without_guessed_mask(data)
    settings = AuditSettings(seed_of(random_state), max_rows, n_jobs, model, other_scores)
    with working("Auditing"):
        return audit_with_terms(data, settings, head=head, train=train)[0]


def audit_with_terms(
    data: ConceptData, settings: AuditSettings, *, head: Any = None, train: Any = None
) -> tuple[AuditResult, Terms]:
    """An audit, with what a paired comparison needs of it. Several targets give no terms."""
    if data.labels is None:
        raise InputError("An audit needs the task's labels: audit(scores, labels, concepts=...).")
    if train is not None:
        train, notices = checked_training_rows(train, data)
        data = replace(data, notices=(*data.notices, *notices))
    data, adapted = with_head(data, head)
    if adapted and data.label_kind == "classes" and data.prediction_classes is None:
        # The head is also run on some of the rows, which may lack a class.
        data = replace(data, prediction_classes=encode(np.asarray(data.labels))[0])
    check_classes(data)
    targets = single_targets(data)
    if all(len(target.classes) < 2 for target in targets):
        raise InputError(
            f'Every row has the label "{targets[0].classes[0]}", so there is nothing for scores '
            "to tell.\nAudit rows of at least two classes."
        )
    with serial_blas():
        if data.label_kind != "multi_label":
            return audit_target(targets[0], adapted, train, settings)

        varying = {index: target for index, target in enumerate(targets) if len(target.classes) > 1}
        settings = replace(settings, level=LEVEL / len(varying))
        audits = {
            str(target.name): audit_target(
                target, adapted and adapted.for_target(index, data.target_names), train, settings
            )[0]
            for index, target in track(varying.items(), "Auditing targets")
        }
    # The whole has a "class" for each target, which counts the rows that have it.
    blank = replace(
        blank_audit(targets[0], settings),
        classes=list(data.target_names),
        class_counts=np.asarray(data.labels).sum(axis=0).tolist(),
        target_kind="multi_label",
    )
    result = joined(blank, audits)
    if constant := [name for name in data.target_names if name not in audits]:
        notice = Notice("constant_targets", f"{quoted(constant)} never changes, and was left out.")
        result = replace(result, warnings=[*result.warnings, *as_warnings([notice])])
    return result, Terms()
