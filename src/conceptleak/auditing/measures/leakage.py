"""What could any head read? Leakage in bits, and where it is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from conceptleak.auditing.allowance import TRACE_BESIDE_HIDDEN_CELLS, trace_in_bits, trace_of_error
from conceptleak.auditing.checks import thin_truth
from conceptleak.auditing.paths import describe_paths, describe_tree
from conceptleak.auditing.published import other_scores
from conceptleak.auditing.study import NO_TRUTH, Figure, Measured, Study, can_be_probed
from conceptleak.auditing.training_rows import training_part
from conceptleak.auditing.unknown_concepts import unknown_concepts
from conceptleak.data.errors import Gap, Notice, quoted
from conceptleak.data.types import Json
from conceptleak.design import Design
from conceptleak.findings.audit import GivenSplit, Leakage
from conceptleak.leakage.assessment import FEWEST_UNITS, Assessment, assess, estimate_only
from conceptleak.leakage.bound import CONFIDENCE
from conceptleak.leakage.budget import shortcuts
from conceptleak.leakage.prefitted import head_as_probe, pool_rows
from conceptleak.reliance.running import with_outputs
from conceptleak.report.results import AuditResult
from conceptleak.stats.influence import Estimate
from conceptleak.stats.strata import AMPLE_DEGREES_SHARE

# With less power than this, finding nothing clears nothing. It decides verdicts.
_ENOUGH_POWER = 0.8
# A leak under this share of a small one is called faint. It decides only words.
_FAINT_SHARE = 0.2
# With fewer undisputed rows than both, only the disputed cells are hidden. They decide only power.
_ENOUGH_UNDISPUTED_ROWS, _ENOUGH_UNDISPUTED_SHARE = 250, 0.25
# With fewer for each score, a baseline cannot learn what the concepts tell. It decides validity.
_ROWS_PER_COLUMN = 6
_ONE_SIDED_ERRORS = 1.645
_MORE_ROWS = "Audit more rows."


def measure(study: Study) -> Measured:
    design, paths = study.design, study.paths
    if design.data.concepts is None:
        return _without_truth(design)
    if paths is None:
        notices = [] if study.train is None else [_unused("too few audited rows have truth")]
        return Measured(gap=Gap(_too_few(design), "Annotate more rows."), notices=notices)

    agreed, hides_cells = _without_disputes(design)

    def assess_in_full(rows: Design, **parts: Any) -> Assessment:
        of_rows = (paths.of_row[rows.kept], paths.tree.n_paths)
        return _assess(study, rows, bound=True, flags=True, paths=of_rows, **parts)

    thresholded = design.sample.thresholded(design.data, design.truth)
    sure: Assessment | None = None
    if agreed is design:
        found = sure = assess_in_full(design, thresholded=thresholded)
    else:
        found = _assess(study, design, thresholded=thresholded)
        if can_be_probed(agreed) and (found.rejects or not hides_cells):
            sure = assess_in_full(agreed) if found.rejects else _assess(study, agreed)

    allowance = 0.0 if sure is None else _allowance(study, found, sure, hides_cells)
    lower = (sure.lower_bits or 0.0) - allowance if sure else 0.0
    # By the chain rule, the whole leakage is at least the undisputed rows' part of it.
    lower = float(np.clip(lower * len(agreed.rows) / len(design.rows), 0.0, found.bits))
    gap, carriers = _gap(found), list(_carriers(found, sure))
    names, n_concepts = _carrier_names(design), len(design.data.schema.concepts)
    return Measured(
        annotated=_figure(found),
        undisputed=_figure(sure) if sure else None,
        is_beyond_error=sure is not None and _exceeds(sure, allowance, len(agreed.units)),
        gap=gap,
        faint=_FAINT_SHARE * found.small_bits,
        most=_most(found, sure, gap),
        ceiling=0.0 if found.concepts_decide_label else found.ceiling_bits,
        notices=list(_notices(study, found)),
        fields=_fields(study, found, lower)
        | {"paths": describe_paths(paths, design, found, agreed, sure)}
        | {"tree": describe_tree(paths, design), "tree_gain_bits": paths.tree_gain_bits},
        undisputed_fields={"hides_cells": hides_cells}
        | ({"bits": sure.bits, "p_value": sure.p_value} if sure else {}),
        by_concept=dict(zip(names[:n_concepts], carriers, strict=False)),
        by_extra=dict(zip(names[n_concepts:], carriers[n_concepts:], strict=True)),
        estimates={"bits": _paired(found, design)}
        | ({} if sure is None or sure is found else {"undisputed.bits": _paired(sure, agreed)}),
    )


def without_flags(result: AuditResult) -> AuditResult:
    leakage = result.leakage
    return replace(
        result,
        leakage=leakage if leakage.bits is None else replace(leakage, lower_bits=0.0),
        paths=[replace(path, detected=False, carriers=[], split=None) for path in result.paths],
        concepts=[replace(concept, detected=False) for concept in result.concepts],
        extra=[replace(part, detected=False) for part in result.extra],
    )


def _without_truth(design: Design) -> Measured:
    if not can_be_probed(design):
        return Measured(gap=NO_TRUTH)
    bits = estimate_only(design.sample, design.rng("leakage"), design.n_jobs)
    notices = list(_shortened(shortcuts(design.sample, has_truth=False)))
    return Measured(gap=NO_TRUTH, notices=notices, fields={"beyond_signs_bits": bits})


def _without_disputes(design: Design) -> tuple[Design, bool]:
    """The undisputed rows or, where those are few, all rows with their disputed cells hidden."""
    enough = min(_ENOUGH_UNDISPUTED_ROWS, _ENOUGH_UNDISPUTED_SHARE * len(design.rows))
    enough = max(enough, _ROWS_PER_COLUMN * len(design.data.names))
    if len(design.undisputed.rows) >= min(enough, len(design.rows)):
        return design.undisputed, False
    return design.under(np.where(design.disputed, np.float32("nan"), design.truth)), True


def _assess(study: Study, design: Design, **parts: Any) -> Assessment:
    """With the training rows and the head as further probes, wherever they see no more."""
    data, head, rng = design.data, study.head, design.rng("leakage")
    learning = training_part(study.train, design, study.settings.max_rows)
    # A head also reads the scores whose truth is unknown, which must stay hidden.
    sees_no_more = len(design.known.concepts) == len(design.target.data.schema.concepts) and (
        data.is_plain_truth or not np.isnan(design.truth).any()
    )
    # Given predictions may rest on more than the scores, so only the head's own will do.
    outputs = with_outputs(data, head(data), head) if head and sees_no_more else None
    found = assess(
        design.sample,
        design.fit,
        rng,
        design.n_jobs,
        pooled=learning and pool_rows(data, design.codes, *learning, rng),
        head=None if outputs is None else head_as_probe(outputs, design.sample),
        level=study.settings.level,
        **parts,
    )
    design.forget_probes()
    return found


def _allowance(study: Study, found: Assessment, sure: Assessment, hides_cells: bool) -> float:
    """The bits on the undisputed rows that annotation error could explain."""
    if not sure.rejects:
        return 0.0
    first = study.first_annotated
    with_errors = (
        found.bits if first is study.design else max(found.bits, first.fitted.estimate.bits)
    )
    share = TRACE_BESIDE_HIDDEN_CELLS if hides_cells else trace_in_bits(study.design.data)
    return trace_of_error(with_errors, sure.bits, share) + study.measurement_bits


def _exceeds(sure: Assessment, allowance: float, n_units: int) -> bool:
    """A small leak's gains have a variance of twice their mean, in nats."""
    error = np.sqrt(2 * allowance / (n_units * np.log(2)))
    return not allowance or sure.bits > allowance + _ONE_SIDED_ERRORS * float(error)


def _figure(found: Assessment) -> Figure:
    high = found.ceiling_bits if found.is_unmeasured else found.bits + 2 * found.standard_error
    return Figure(found.bits, found.lower_bits or 0.0, high, found.p_value)


def _paired(found: Assessment, design: Design) -> Estimate:
    influence = (found.gains - found.gains.mean()) / len(found.gains)
    return Estimate.of_rows(found.bits, influence, design.groups)


def _gap(found: Assessment) -> Gap | None:
    if found.concepts_decide_label:
        return None
    if found.is_confounded and not found.carrier_suspect.any():
        return Gap("There are too few rows for so many concepts to test for a leak.", _MORE_ROWS)
    if found.is_confounded:
        return Gap(
            f"The scores add {found.plain_bits:.2g} bits to a model of the true concepts, but "
            "they also follow those in ways that it misses, so that may be no leak.",
            "Audit more rows, or rows whose true concepts repeat.",
        )
    if found.power is not None and found.power < _ENOUGH_POWER:
        chance = f"only a {found.power:.0%} chance of showing one of {found.small_bits:.2g} bits"
        return Gap(f"No leak was found, but these rows had {chance}.", _MORE_ROWS)
    if found.bits >= found.small_bits:
        reason = f"The estimate is {found.bits:.2g} bits, but that could be chance."
        return Gap(reason, _MORE_ROWS)
    return None


def _most(found: Assessment, sure: Assessment | None, gap: Gap | None) -> float | None:
    if not found.rejects:
        return None if gap else 0.0
    if found.is_unmeasured:
        return found.ceiling_bits
    return max(found.plain_bits, sure.bits if sure else 0.0)


def _fields(study: Study, found: Assessment, lower_bits: float) -> Json:
    design = study.design
    fields: Json = {
        "basis": found.basis,
        "p_value": found.p_value,
        "power": found.power,
        "uncertain_bits": max(0.0, found.plain_bits - found.bits),
        "small_bits": found.small_bits,
        "concepts_decide_label": found.concepts_decide_label,
        "leakage": Leakage(
            bits=found.bits,
            lower_bits=lower_bits,
            confidence=CONFIDENCE,
            ceiling_bits=found.ceiling_bits,
            thresholded_bits=found.thresholded_bits,
        ),
    }
    learning = training_part(study.train, design, study.settings.max_rows)
    if learning and _can_learn(found):
        fields["n_train_rows"] = len(learning[0])
    if design.data.given:
        plain = replace(design, data=replace(design.data, given={}))
        without = _assess(study, plain).bits
        fields["given"] = GivenSplit(
            names=list(design.data.given),
            bits_without=without,
            degree_bits=max(0.0, without - found.bits),
        )
    if study.settings.other_scores and design.data.is_plain_truth:
        fields["other_scores"] = other_scores(design.data, design.codes, design.seed)
    return fields


def _can_learn(found: Assessment) -> bool:
    """Whether a probe from training rows could be used."""
    return found.basis == "exact" or (found.rejects and not found.carrier_suspect.any())


def _carrier_names(design: Design) -> list[str]:
    return [*(concept.name for concept in design.data.schema.concepts), *design.data.extra]


def _carriers(found: Assessment, sure: Assessment | None) -> Iterator[Json]:
    for index, bits in enumerate(found.carrier_bits.tolist()):
        is_detected = sure is not None and bool(sure.carrier_detected[index])
        yield {"bits": bits, "detected": is_detected, "suspect": bool(found.carrier_suspect[index])}


def _too_few(design: Design) -> str:
    if not np.ptp(design.codes):
        return "The rows that were measured all have the same label."
    kind = "rows" if len(design.units) == len(design.rows) else "groups"
    return (
        f"An audit needs at least {FEWEST_UNITS} {kind} with true concepts, and there are only "
        f"{len(design.units)}."
    )


def _unused(cause: str) -> Notice:
    return Notice("train_not_used", f"The training rows were not used: {cause}.")


def _shortened(clauses: list[str]) -> Iterator[Notice]:
    if clauses:
        yield Notice(
            "steps_shortened",
            f"To save time on so many concepts and classes, {'; '.join(clauses)}. A leak of an "
            "unusual form may be missed.",
        )


def _notices(study: Study, found: Assessment) -> Iterator[Notice]:
    """How the measurement went. What the plain notes could change is in `_gap` and `_most`."""
    design = study.design
    spare, n_units = design.sample.within_degrees, len(design.units)
    if found.concepts_decide_label:
        message = "The true concepts all but decide the label, so leakage in bits is always near 0."
        yield Notice("complete_concepts", message)
    if found.rejects:
        yield from unknown_concepts(design)
    if found.least_known is not None and (found.power or 1.0) < _ENOUGH_POWER:
        yield thin_truth([_carrier_names(design)[found.least_known]], "leakage")
    yield from _shortened(shortcuts(design.sample, has_truth=True))
    if found.is_unmeasured and (found.p_value or 1.0) <= study.settings.level:
        yield Notice(
            "unmeasured_leak",
            "The estimate is within its own noise, and may be far too low. Audit more rows.",
        )
    if found.rejects and found.basis == "exact" and spare < AMPLE_DEGREES_SHARE * n_units:
        yield Notice(
            "few_shared_concepts",
            f"Only {spare:,} of {n_units:,} independent rows repeat another's true concepts, and "
            "the exact tests compare those alone. So the bound is loose and leaking paths may go "
            "unflagged. The estimates use every row.",
        )
    if found.carrier_suspect.any():
        yield Notice(
            "intricate_concepts",
            f"The scores of {quoted(compress(_carrier_names(design), found.carrier_suspect))} "
            "follow the true concepts in ways that no model here has captured. What they gain is "
            "not counted as evidence, unless it is far more than that could explain.",
        )
    if study.settings.other_scores and not design.data.is_plain_truth:
        message = "The published scores were left out: they need truth of zeros and ones alone."
        yield Notice("other_scores_left_out", message)
    if study.train is not None and not training_part(study.train, design, study.settings.max_rows):
        yield _unused("none has the truth of the audited concepts")
    elif study.train is not None and not _can_learn(found):
        yield _unused("under model_based they only sharpen a leak that has no suspect score")
