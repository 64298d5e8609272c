"""The audit: whether concept scores leak, how much, where, and through which concepts."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from numbers import Integral
from typing import Any

import numpy as np

from conceptleak.auditing.notices import data_warnings, method_warnings
from conceptleak.auditing.paths import (
    describe_paths,
    describe_tree,
    grow_paths,
    hard_tree_of,
    paths_of_model,
)
from conceptleak.data.arrays import encode, plain
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.labels import encode_classes
from conceptleak.data.scales import harden
from conceptleak.data.types import Ints
from conceptleak.data.version import __version__
from conceptleak.findings.audit import AuditResult, AuditWarning, Leakage, OtherScores, Purity
from conceptleak.findings.concepts import AuditedConcept, Carrier
from conceptleak.leakage import published_scores
from conceptleak.leakage.bound import CONFIDENCE
from conceptleak.leakage.measure import FEWEST_UNITS, Measurement, estimate_only, measure
from conceptleak.leakage.sample import Sample
from conceptleak.meaning.quality import concept_quality
from conceptleak.stats.parallel import serial_blas

DEFAULT_MAX_ROWS = 50_000
_MOST_ROWS_FOR_OTHER_SCORES = 5000
_NO_TRUTH = (
    "There are no true concepts, and leakage is what the scores tell beyond those, so it is "
    "undefined here."
)


def audit(
    scores: Any,
    labels: Any = None,
    *,
    concepts: Any = None,
    names: Sequence[str] | None = None,
    groups: Any = None,
    model: Any = None,
    extra: Any = None,
    scale: str = "auto",
    max_rows: int | None = DEFAULT_MAX_ROWS,
    other_scores: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = -1,
) -> AuditResult:
    """Measure I(labels; scores | concepts): what the scores tell that the true concepts do not.

    The rows must be new to the encoder. On its own training rows it can seem to leak when it
    does not, and nothing here can undo that.

    Args:
        scores: (rows, columns) predicted concepts, preferably logits; or a `ConceptData`, whose
            fields the other arguments then replace.
        labels: the task's class for each row.
        concepts: the true zeros and ones. Without them the verdict is `inconclusive`.
        names: of the columns. `concept::level` columns form one categorical concept.
        groups: a value per row, shared by rows that belong together (one patient).
        model: a fitted `MixedTreeClassifier`, to audit its paths in place of a coarse tree's.
        extra: what else the label head reads: a mapping from names to (rows,) or (rows, width)
            arrays, one such array, or embeddings of shape (rows, columns, width).
        scale: `probability`, `logit` or `raw`. `auto` reads values in [0, 1] as probabilities.
        max_rows: past this many rows, probes and tests use a seeded sample. None uses them all.
        other_scores: also compute CTL, ICL, OIS, NIS and the purity matrix.
        random_state: the same seed gives the same result, whatever `n_jobs`. None draws one.
        n_jobs: how many joblib workers to use; -1 is one for each core.
    """
    check_settings(max_rows, random_state, n_jobs)
    if model is not None:
        hard_tree_of(model)
    data = _gather(scores, labels, concepts, names, groups, extra, scale)
    seed = secrets.randbits(32) if random_state is None else int(random_state)
    with serial_blas():
        return _audit(data, model, max_rows or len(data), other_scores, seed, n_jobs)


def check_settings(
    max_rows: Any,
    seed: Any,
    n_jobs: Any,
    names: Sequence[str] = ("max_rows", "random_state", "n_jobs"),
) -> None:
    """`names` are what the user calls the three."""
    rules: list[tuple[Any, str, Callable[[Any], bool]]] = [
        (max_rows, "at least 50", lambda n: n >= 50),
        (seed, "0 or more", lambda n: n >= 0),
        (n_jobs, "a number of workers, or -1 for all cores", lambda n: n != 0),
    ]
    for name, (value, wanted, is_valid) in zip(names, rules, strict=True):
        if value is not None and not (isinstance(value, Integral) and is_valid(value)):
            raise InputError(f"{name} is {value!r}. Pass a whole number: {wanted}.")


def _gather(
    scores: Any, labels: Any, concepts: Any, names: Any, groups: Any, extra: Any, scale: str
) -> ConceptData:
    given = {"concepts": concepts, "names": names, "groups": groups, "extra": extra}
    if not isinstance(scores, ConceptData):
        return ConceptData.from_arrays(scores, labels, scale=scale, **given)
    if scale == "auto" and labels is None and all(value is None for value in given.values()):
        return scores
    data = ConceptData.from_arrays(
        scores.scores,
        scores.labels if labels is None else labels,
        ids=scores.ids,
        scale=scores.scale if scale == "auto" else scale,
        **{key: getattr(scores, key) if value is None else value for key, value in given.items()},
    )
    return replace(data, source=scores.source, notices=scores.notices)


def _encode_labels(data: ConceptData) -> tuple[list[Any], Ints]:
    if data.labels is None:
        raise InputError("An audit needs the task's labels: audit(scores, labels, concepts=...).")
    classes, codes = encode_classes(data.labels)
    if len(classes) < 2:
        raise InputError(
            f'Every row has the label "{classes[0]}", so there is nothing for scores to tell.\n'
            "Audit rows of at least two classes."
        )
    return [plain(label) for label in classes], codes.astype(np.intp)


def _audit(
    data: ConceptData, model: Any, max_rows: int, other_scores: bool, seed: int, n_jobs: int | None
) -> AuditResult:
    classes, codes = _encode_labels(data)
    rng = np.random.default_rng(seed)
    sampled, part = np.arange(len(data)), data
    if len(data) > max_rows:
        sampled = np.sort(rng.choice(len(data), max_rows, replace=False))
        part = data.take(sampled)
    truth = harden(part.scores, part.scale, part.schema) if part.concepts is None else part.concepts
    sample = Sample.of(part, truth, codes[sampled], rng)
    is_enough = len(sample.units) >= FEWEST_UNITS and sample.n_classes > 1

    result = AuditResult(
        package_version=__version__,
        seed=seed,
        input=data.source,
        n_rows=len(data),
        n_rows_used=len(sampled),
        n_groups=None if data.groups is None else len(encode(data.groups)[0]),
        classes=classes,
        class_counts=np.bincount(codes).tolist(),
        scale=data.scale,
        verdict="inconclusive",
        inconclusive_reason=_NO_TRUTH,
        concepts=[],
        extra=[],
        assumptions=[],
        warnings=[],
    )
    found = None
    if data.concepts is None:
        if is_enough:
            result = replace(result, beyond_signs_bits=estimate_only(sample, rng, n_jobs))
    elif not is_enough:
        result = replace(result, inconclusive_reason=_too_few(sample))
    else:
        if model is None:
            paths = grow_paths(data, data.concepts, codes, sampled)
        else:
            paths = paths_of_model(model, data, data.concepts)
        hard, n_paths = sample.thresholded(part, truth), paths.tree.n_paths
        found = measure(sample, hard, paths.of_row[sampled], n_paths, rng, n_jobs)
        result = replace(
            _with_measurement(result, found),
            paths=describe_paths(paths, found, sampled, data, codes, classes),
            tree=describe_tree(paths, codes, len(classes)),
            tree_gain_bits=paths.tree_gain_bits,
            other_scores=_other_scores(part, codes[sampled], seed) if other_scores else None,
        )

    carriers = _carriers([*(concept.name for concept in data.schema.concepts), *data.extra], found)
    notices = [
        *data.notices,
        *data_warnings(part, codes, sampled, classes),
        *method_warnings(found, sample, len(data)),
    ]
    return replace(
        result,
        concepts=[
            AuditedConcept(**carrier, **concept_quality(data, concept))
            for carrier, concept in zip(carriers, data.schema.concepts, strict=False)
        ],
        extra=carriers[len(data.schema.concepts) :],
        assumptions=list(_assumptions(data, found)),
        warnings=[AuditWarning(**asdict(notice)) for notice in dict.fromkeys(notices)],
    )


def _too_few(sample: Sample) -> str:
    if sample.n_classes < 2:
        return "The sampled rows all have the same label. Raise max_rows."
    kind = "groups" if sample.is_grouped else "rows"
    return f"An audit needs at least {FEWEST_UNITS} {kind}, and there are only {len(sample.units)}."


def _with_measurement(result: AuditResult, found: Measurement) -> AuditResult:
    return replace(
        result,
        verdict=found.verdict,
        inconclusive_reason=found.inconclusive_reason,
        basis=found.basis,
        p_value=found.p_value,
        power=found.power,
        leakage=Leakage(
            bits=found.bits,
            lower_bits=found.lower_bits,
            confidence=CONFIDENCE,
            ceiling_bits=found.ceiling_bits,
            thresholded_bits=found.thresholded_bits,
        ),
    )


def _carriers(names: list[str], found: Measurement | None) -> list[Carrier]:
    return [
        Carrier(
            name=name,
            bits=None if found is None else float(found.carrier_bits[index]),
            detected=found is not None and bool(found.carrier_detected[index]),
        )
        for index, name in enumerate(names)
    ]


def _other_scores(data: ConceptData, codes: Ints, seed: int) -> OtherScores:
    rows = np.sort(np.random.default_rng(seed).permutation(len(data))[:_MOST_ROWS_FOR_OTHER_SCORES])
    part, seed = data.take(rows), seed % 2**32
    scores, truth = published_scores.standalone_scores(part), part.concepts
    purity = published_scores.purity_matrix(scores, truth)
    return OtherScores(
        ctl=published_scores.concepts_task_leakage(
            scores, codes[rows], concepts=truth, random_state=seed
        ),
        icl=published_scores.interconcept_leakage(scores, truth, random_state=seed)
        if len(purity) > 1
        else None,
        ois=published_scores.oracle_impurity_score(scores, truth, random_state=seed),
        nis=published_scores.niche_impurity_score(scores, truth, random_state=seed),
        purity=Purity(
            names=data.names,
            matrix=[[None if np.isnan(v) else v for v in row] for row in purity.round(4).tolist()],
        ),
    )


def _assumptions(data: ConceptData, found: Measurement | None) -> Iterator[str]:
    yield "The encoder was not trained on these rows. On its own rows it can seem to leak."
    if data.groups is None:
        yield "Rows are independent. Several rows of one patient need groups, or pass for a leak."
    else:
        yield "Groups are independent of each other. The tests use one random row of each."
    if data.concepts is not None:
        yield "The true concepts are right. A score that corrects them counts as leaking."
    if found is not None and found.basis == "model_based":
        yield (
            "Too few rows share their true concepts for an exact test, so the test and the bound "
            "trust a regression to have taken the concepts out of the scores or the label. An "
            "intricate function of the concepts that drives both can pass for a small leak."
        )
