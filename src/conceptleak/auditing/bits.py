"""The second question: what could any head read? Leakage in bits, and where it is."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from conceptleak.auditing import notices
from conceptleak.auditing.paths import describe_paths, describe_tree, grow_paths, paths_of_model
from conceptleak.auditing.published import other_scores
from conceptleak.auditing.sense import with_sense_checked
from conceptleak.auditing.settings import AuditSettings
from conceptleak.data.annotated import Annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Notice
from conceptleak.data.head import AdaptedHead
from conceptleak.data.rows import at_most, subset
from conceptleak.data.scales import harden
from conceptleak.data.targets import Target
from conceptleak.data.types import Ints
from conceptleak.findings.audit import GivenSplit, Leakage
from conceptleak.leakage.bound import CONFIDENCE
from conceptleak.leakage.experts import head_expert, pool_rows
from conceptleak.leakage.measure import FEWEST_UNITS, Measurement, estimate_only, measure
from conceptleak.leakage.sample import Sample
from conceptleak.reliance.running import with_outputs
from conceptleak.report.results import AuditResult


@dataclass(frozen=True, eq=False)
class BitsStudy:
    """An audit with its leakage filled in.

    Attributes:
        rows: the positions, among all rows, of those that were measured.
        path_of_row: for each of all rows, its path, or -1 if it has no truth.
    """

    result: AuditResult
    notices: list[Notice] = field(default_factory=list)
    found: Measurement | None = None
    rows: Ints | None = None
    path_of_row: Ints | None = None


def study_bits(
    result: AuditResult,
    target: Target,
    known: Annotated,
    head: AdaptedHead | None,
    train: ConceptData | None,
    settings: AuditSettings,
) -> BitsStudy:
    """`known` is the part of the target's data that has truth, or all of it if none has."""
    data, codes = known.data, target.codes[known.rows]
    rng = np.random.default_rng(settings.seed)
    sampled = at_most(settings.max_rows or len(data), np.arange(len(data)), rng)
    part = subset(data, sampled)
    truth = harden(part.scores, part.scale, part.schema) if part.concepts is None else part.concepts
    sample = Sample.of(part, truth, codes[sampled], rng)
    result = replace(result, n_rows_used=len(sampled))
    warnings = [
        *notices.data_warnings(part, codes[sampled]),
        *notices.rare_classes(codes[sampled], target.classes),
        *notices.sampled_rows(len(sampled), len(data)),
    ]
    is_enough = len(sample.units) >= FEWEST_UNITS and sample.n_classes > 1
    if data.concepts is None:
        bits = estimate_only(sample, rng, settings.n_jobs) if is_enough else None
        warnings += notices.shortened_steps(sample, None) if is_enough else ()
        return BitsStudy(replace(result, beyond_signs_bits=bits), warnings)
    if not is_enough:
        if train is not None:
            warnings.append(_train_not_used("too few audited rows have true concepts"))
        return BitsStudy(replace(result, inconclusive_reason=_too_few(sample)), warnings)

    model = settings.model
    paths = grow_paths(data, codes, sampled) if model is None else paths_of_model(model, data)
    learning = None if train is None else _training_part(train, target, known, settings)
    # A head also reads the scores whose truth is unknown, which must stay hidden.
    sees_no_more = len(known.concepts) == len(target.data.schema.concepts) and (
        part.is_plain_truth or not np.isnan(truth).any()
    )
    # Given predictions may rest on more than the scores, so only the head's own will do.
    outputs = with_outputs(part, head(part), head) if head and sees_no_more else None

    def measured(rows: ConceptData, sample: Sample) -> Measurement:
        return measure(
            sample,
            sample.thresholded(rows, truth),
            paths.of_row[sampled],
            paths.tree.n_paths,
            rng,
            settings.n_jobs,
            pooled=learning and pool_rows(rows, codes[sampled], *learning, rng),
            head=None if outputs is None else head_expert(outputs, sample),
            level=settings.level,
        )

    found = measured(part, sample)
    units = part.take(sample.units) if sample.is_grouped else part
    found, doubts = with_sense_checked(found, units, codes[sampled][sample.units])
    warnings += notices.shortened_steps(sample, found)
    warnings += [*doubts, *notices.method_warnings(found, sample, data)]
    result = replace(
        _with_measurement(result, found),
        paths=describe_paths(paths, found, sampled, known, codes, target.classes),
        tree=describe_tree(paths, codes, len(target.classes)),
        tree_gain_bits=paths.tree_gain_bits,
    )
    if learning and (
        sample.is_exact or (found.verdict == "leak" and not found.carrier_suspect.any())
    ):
        result = replace(result, n_train_rows=len(learning[0]))
    elif train is not None:
        cause = (
            "under model_based they only sharpen a leak that has no suspect score"
            if learning
            else "none has the truth of the audited concepts"
        )
        warnings.append(_train_not_used(cause))
    if part.given:
        plain = replace(part, given={})
        without = measured(plain, Sample.of(plain, truth, codes[sampled], rng)).bits
        degree = max(0.0, without - found.bits)
        split = GivenSplit(names=list(part.given), bits_without=without, degree_bits=degree)
        result = replace(result, given=split)
    if settings.other_scores and part.is_plain_truth:
        result = replace(result, other_scores=other_scores(part, codes[sampled], settings.seed))
    elif settings.other_scores:
        message = "The published scores were left out: they need truth of zeros and ones alone."
        warnings.append(Notice("other_scores_left_out", message))
    path_of_row = np.full(len(target.codes), -1)
    path_of_row[known.rows] = paths.of_row
    return BitsStudy(result, warnings, found, known.rows[sampled], path_of_row)


def _train_not_used(cause: str) -> Notice:
    return Notice("train_not_used", f"The training rows were not used: {cause}.")


def _training_part(
    train: ConceptData, target: Target, known: Annotated, settings: AuditSettings
) -> tuple[ConceptData, Ints] | None:
    """The training rows that have truth for the audited concepts, in those columns, and codes."""
    assert train.concepts is not None
    columns = train.schema.select([train.schema.concepts[index] for index in known.concepts])[1]
    truth = train.concepts[:, columns]
    is_known = ~np.isnan(truth)
    # Against truth without gaps, rows with gaps would change what is conditioned on.
    rows: Ints = np.flatnonzero(
        is_known.all(axis=1) if known.data.is_plain_truth else is_known.any(axis=1)
    )
    rows = at_most(settings.max_rows or len(rows), rows, np.random.default_rng(settings.seed))
    if not len(rows):
        return None
    part, truth = train.take(rows), truth[rows]
    if known.data.is_plain_truth:
        truth = (truth == 1).view(np.uint8)
    part = replace(part, scores=part.scores[:, columns], concepts=truth, schema=known.data.schema)
    return part, target.codes_of(part)


def _too_few(sample: Sample) -> str:
    if sample.n_classes < 2:
        return "The rows that were measured all have the same label. Audit more rows."
    kind = "groups" if sample.is_grouped else "rows"
    return (
        f"An audit needs at least {FEWEST_UNITS} {kind} with true concepts, and there are only "
        f"{len(sample.units)}."
    )


def _with_measurement(result: AuditResult, found: Measurement) -> AuditResult:
    return replace(
        result,
        verdict=found.verdict,
        inconclusive_reason=found.inconclusive_reason,
        basis=found.basis,
        p_value=found.p_value,
        power=found.power,
        uncertain_bits=max(0.0, found.plain_bits - found.bits),
        small_bits=found.small_bits,
        concepts_decide_label=found.concepts_decide_label,
        leakage=Leakage(
            bits=found.bits,
            lower_bits=found.lower_bits,
            confidence=CONFIDENCE,
            ceiling_bits=found.ceiling_bits,
            thresholded_bits=found.thresholded_bits,
        ),
    )
