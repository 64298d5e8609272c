"""The audit: one call that answers the three questions, wherever the data allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.auditing.checks import check
from conceptleak.auditing.decide import Evidence, decide
from conceptleak.auditing.measures import MEASURES
from conceptleak.auditing.paths import hard_tree_of
from conceptleak.auditing.record import record_of
from conceptleak.auditing.settings import DEFAULT_MAX_ROWS, AuditSettings, check_settings, seed_of
from conceptleak.auditing.several_targets import joined
from conceptleak.auditing.study import Study
from conceptleak.auditing.ties import with_copies_grouped
from conceptleak.auditing.training_rows import checked_training_rows
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import rechecked_sample
from conceptleak.data.errors import InputError, Notice
from conceptleak.data.progress import track, working
from conceptleak.data.targets import Target, check_classes, single_targets
from conceptleak.design import Design
from conceptleak.findings.audit import LEVEL
from conceptleak.io.atomic import PathLike
from conceptleak.leakage.classifier_probe import checked_probes
from conceptleak.reliance.running import with_head
from conceptleak.report.results import AuditResult
from conceptleak.sources.candidates import Candidate
from conceptleak.sources.gathering import gather_candidates
from conceptleak.sources.naming import name_leak
from conceptleak.stats.influence import Estimate
from conceptleak.stats.parallel import serial_blas


def audit(
    scores: Any,
    labels: Any = None,
    *,
    concepts: Any = None,
    predictions: Any = None,
    head: Any = None,
    exact_truth: bool = False,
    metadata: Any = None,
    images: PathLike | None = None,
    phrases: PathLike | Sequence[str] | None = None,
    phrase_model: str | None = None,
    rechecked: Any = None,
    given: Any = None,
    train: ConceptData | None = None,
    names: Sequence[str] | None = None,
    classes: Sequence[Any] | None = None,
    groups: Any = None,
    model: Any = None,
    extra: Any = None,
    scale: str = "auto",
    label_kind: str = "auto",
    concept_kinds: str | Mapping[str, str] | None = None,
    probes: Any = (),
    max_rows: int | None = DEFAULT_MAX_ROWS,
    other_scores: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = -1,
) -> AuditResult:
    """Does the model leak, how much rests on that, what is it, and does it hurt?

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
        exact_truth: the concepts were computed, or measured without error. Otherwise a finding
            must also hold on the rows where score and annotation agree.
        metadata: a table of candidates for what leaks: numbers, text or dates, with gaps.
        images: the folder of the rows' images, whose plain properties are candidates too.
        phrases: more candidates, scored on those images: a list, a file, or "default".
        phrase_model: the image-text model that scores them, in place of SigLIP.
        rechecked: a second, blind look at some annotations, shaped as `concepts`, NaN for blank.
        given: more to condition on, such as the measurement behind a cut concept, or a site.
        train: other rows for the probes to learn from. The encoder's training rows are fine.
        names: of the columns. `concept::level` columns form one categorical concept.
        classes: the labels in the order of the predictions' or the head's columns, if not sorted.
        groups: a value per row, shared by rows that belong together (one patient).
        model: a fitted `MixedTreeClassifier`, to audit its paths in place of a coarse tree's.
        extra: what else the label head reads: a mapping from names to (rows,) or (rows, width)
            arrays, one such array, or embeddings of shape (rows, columns, width).
        scale: `probability`, `logit` or `raw`. `auto` reads values in [0, 1] as probabilities.
        label_kind, concept_kinds: as for `ConceptData.from_arrays`, where the values mislead.
        probes: scikit-learn classifiers that look for leakage beside the audit's own.
        max_rows: past this many rows, every measure uses a seeded sample. None uses them all.
        other_scores: also compute CTL, ICL, OIS, NIS and the purity matrix.
        random_state: the same seed gives the same result, whatever `n_jobs`. None draws one.
        n_jobs: how many joblib workers to use; -1 is one for each core.

    Examples:
        >>> import numpy as np
        >>> import conceptleak as cl
        >>> rng = np.random.default_rng(0)
        >>> concepts, ward = rng.integers(2, size=(2000, 3)), rng.integers(2, size=2000)
        >>> labels = concepts[:, 0] + ward + rng.normal(0, 0.3, 2000) > 1
        >>> scores = 6 * concepts - 4 + 2 * ward[:, None] + rng.normal(0, 0.5, (2000, 3))
        >>> result = cl.audit(scores, labels, concepts=concepts, metadata={"ward": ward})
        >>> result.verdict, result.sources[0].name
        ('leak', 'ward')
    """
    check_settings(max_rows, random_state, n_jobs)
    if model is not None:
        hard_tree_of(model)
    inputs = {"labels": labels, "concepts": concepts, "predictions": predictions, "given": given}
    inputs |= {"names": names, "groups": groups, "extra": extra, "scale": scale}
    inputs |= {"label_kind": label_kind, "concept_kinds": concept_kinds}
    inputs |= {"metadata": metadata, "rechecked": rechecked, "classes": classes}
    if isinstance(scores, ConceptData):
        data = scores.with_inputs(**inputs, exact_truth=exact_truth or None)
    else:
        data = ConceptData.from_arrays(scores, **inputs, exact_truth=exact_truth)
    settings = AuditSettings(
        seed=seed_of(random_state),
        max_rows=max_rows,
        n_jobs=n_jobs,
        model=model,
        other_scores=other_scores,
        probes=checked_probes(probes),
        images=images,
        phrases=phrases,
        phrase_model=phrase_model,
    )
    with working("Auditing"):
        result = audit_with_estimates(data, settings, head=head, train=train)[0]
        if result.answers["leakage"].state != "disputed":
            return result
        if (sample := _fully_rechecked(data, settings.seed)) is None:
            return result
        # A sample may clear the model, if it has the power. It gets no second chance to convict.
        settled = audit_with_estimates(sample, settings, head=head, train=train)[0]
    return settled if settled.verdict == "not_detected" else result


def _fully_rechecked(data: ConceptData, seed: int) -> ConceptData | None:
    """Where only some disputed rows had a second look, a fair sample in which they all had one."""
    if (rows := rechecked_sample(data, np.random.default_rng(seed))) is None:
        return None
    message = (
        f"The figures are of a random {len(rows):,} of the {len(data):,} rows, in which every "
        "disputed row had a second look."
    )
    return replace(data.take(rows), notices=(*data.notices, Notice("rechecked_sample", message)))


def audit_with_estimates(
    data: ConceptData, settings: AuditSettings, *, head: Any = None, train: Any = None
) -> tuple[AuditResult, dict[str, Estimate]]:
    """An audit, with its figures as a paired comparison needs them. Several targets give none."""
    if data.labels is None:
        raise InputError("An audit needs the task's labels: audit(scores, labels, concepts=...).")
    if train is not None:
        train, notices = checked_training_rows(train, data)
        data = replace(data, notices=(*data.notices, *notices))
    is_run_by_head = data.predictions is None
    data, adapted = with_head(with_copies_grouped(data), head)
    check_classes(data)
    # A thousand columns of metadata must not be copied with every choice of rows.
    targets = _varying(single_targets(replace(data, metadata={})))
    settings = replace(settings, level=LEVEL / len(targets))

    evidence, candidates = [], None
    with serial_blas():
        each = targets.items()
        for index, target in track(each, "Auditing targets") if len(each) > 1 else each:
            design = Design.of(
                target, settings.seed, settings.max_rows, settings.n_jobs, settings.probes
            )
            doubts = check(design, data.metadata)
            # Every target has the same rows, so their images are read once.
            candidates = candidates or gather_candidates(
                data, design.rows, settings.images, settings.phrases, settings.phrase_model
            )
            its_head = adapted
            if adapted and target.name is not None:
                its_head = adapted.for_target(index, data.target_names)
            doubts += candidates[1]
            study = Study(design, settings, doubts, its_head, train, is_run_by_head)
            evidence.append(_evidence(study, candidates[0]))
    results = decide(evidence)
    if data.label_kind != "multi_label":
        measured = evidence[0].measured.values()
        return results[0], {name: e for one in measured for name, e in one.estimates.items()}
    names = [str(target.name) for target in targets.values()]
    return joined(design, data, dict(zip(names, results, strict=True))), {}


def _varying(targets: Sequence[Target]) -> dict[int, Target]:
    """Those that have several classes, by their positions."""
    varying = {index: target for index, target in enumerate(targets) if len(target.classes) > 1}
    if not varying:
        raise InputError(
            f'Every row has the label "{targets[0].classes[0]}", so there is nothing for scores '
            "to tell.\nAudit rows of at least two classes."
        )
    return varying


def _evidence(study: Study, candidates: Sequence[Candidate]) -> Evidence:
    measured = {measure.question: measure.run(study) for measure in MEASURES}
    notices = [*study.doubts, *(notice for one in measured.values() for notice in one.notices)]
    result = record_of(study.design, measured.values(), notices)
    if not study.left_open("leakage"):
        result = replace(result, **vars(name_leak(study.design, candidates)))
    return Evidence(result, measured, notices)
