"""Paired differences between models that were audited on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from conceptleak.auditing.decide import FINDINGS
from conceptleak.auditing.measures import measure_of
from conceptleak.auditing.performance import concept_accuracy, task_performance
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import quoted
from conceptleak.findings.audit import LEVEL
from conceptleak.findings.comparison import Difference
from conceptleak.report.results import AuditResult
from conceptleak.stats.fdr import holm
from conceptleak.stats.influence import Estimate, Variance


@dataclass(frozen=True, eq=False)
class Compared:
    """One measure of one model, with the influences that pair it with another model's.

    Attributes:
        undisputed: the same without disputed annotations; None if too few rows are left.
        is_exact: whether annotation error cannot have made it.
        is_found: whether the model's own audit found it, by more than such error leaves.
    """

    annotated: Estimate
    undisputed: Estimate | None
    is_exact: bool = True
    is_found: bool = False


def compared_figures(
    data: ConceptData, audit: AuditResult, measured: Mapping[str, Estimate]
) -> dict[str, Compared]:
    """Each measure as the audit reports it. `data` has the model's predictions."""
    has_disputes = bool(audit.undisputed and audit.undisputed.disputed_cells)
    estimates = task_performance(data) | concept_accuracy(data) | dict(measured)
    found, doubts = {}, {warning.message for warning in audit.warnings}
    for name, estimate in estimates.items():
        if name.startswith("undisputed."):
            continue
        if (measure := measure_of(name)) is None:
            found[name] = Compared(estimate, estimate)
        # A figure that a doubt leaves open may be that of a misread model.
        elif (answer := audit.answers[measure.question]).reason not in doubts:
            undisputed = estimates.get(f"undisputed.{name}") if has_disputes else estimate
            found[name] = Compared(
                estimate, undisputed, audit.exact_truth, answer.state in FINDINGS
            )
    return found


def differences(
    models: Sequence[Mapping[str, Compared]],
    methods: Mapping[str, Sequence[int]],
    baseline: str | None = None,
) -> tuple[list[Difference], list[str]]:
    """Pairs of methods in every measure that both have, and notes on those left out.

    Args:
        models: each one's figures, by measure.
        methods: the positions of each method's seeds among those.
        baseline: the first of every pair. Without one, all pairs are tested.
    """
    pairs = list(combinations(methods, 2))
    if baseline is not None:
        pairs = [(baseline, name) for name in methods if name != baseline]
    found = []
    lacking: dict[str, list[str]] = {}
    for measure in dict.fromkeys(measure for model in models for measure in model):
        seeds = {
            name: [models[position][measure] for position in positions]
            for name, positions in methods.items()
            if all(measure in models[position] for position in positions)
        }
        if left_out := [name for name in methods if name not in seeds]:
            lacking.setdefault(quoted(left_out), []).append(measure)
        tested = [_difference(measure, *pair, seeds) for pair in pairs if seeds.keys() >= {*pair}]
        sure = holm(np.array([one.p_value for one, _ in tested]))
        either = holm(np.array([p_value for _, p_value in tested]))
        found += [
            replace(one, p_value=p_sure, is_disputed=p_either <= LEVEL < p_sure)
            for (one, _), p_sure, p_either in zip(
                tested, sure.tolist(), either.tolist(), strict=True
            )
        ]
    notes = [
        f"{names} could not be compared in {', '.join(measures)}: an audit of it says why."
        for names, measures in lacking.items()
    ]
    return found, notes


def _difference(
    measure: str, first: str, second: str, seeds: Mapping[str, Sequence[Compared]]
) -> tuple[Difference, float]:
    """It must show on all rows and on the undisputed ones. Also gives the p-value of either."""
    sides = (seeds[first], seeds[second])
    shown = _gap([[seed.annotated for seed in side] for side in sides])
    agreed = _gap([[seed.undisputed for seed in side] for side in sides])
    assert shown is not None
    p_values = [one.p_value(two_sided=True) for one in (shown, agreed) if one is not None]
    holds = agreed and agreed.value * shown.value >= 0 and _is_beyond_error(measure, sides)
    low, high = shown.interval()
    p_value = max(p_values) if holds else 1.0
    difference = Difference(
        first=first,
        second=second,
        measure=measure,
        estimate=shown.value,
        low=low,
        high=high,
        p_value=p_value,
        uncorrected_p_value=p_value,
        scope="methods" if min(map(len, sides)) > 1 else "models",
        undisputed=agreed.value if agreed and agreed.value != shown.value else None,
    )
    return difference, min(p_values)


def _is_beyond_error(name: str, sides: Sequence[Sequence[Compared]]) -> bool:
    """Error leaves a trace even on undisputed rows, and a larger one under sharper scores. So the
    method that seems worse must be found out by its own audits, which allow for that."""
    if (measure := measure_of(name)) is None or all(s.is_exact for side in sides for s in side):
        return True
    ideal = float(measure.is_share)
    worse = max(sides, key=lambda side: abs(np.mean([s.annotated.value for s in side]) - ideal))
    return 2 * sum(seed.is_found for seed in worse) >= len(worse)


def _gap(sides: Sequence[Sequence[Estimate | None]]) -> Estimate | None:
    """The second side's mean less the first's, if every seed has a figure."""
    first, second = ([seed for seed in side if seed is not None] for side in sides)
    if len(first) + len(second) < sum(map(len, sides)):
        return None
    gap = _mean(second) - _mean(first)
    return _with_seeds(gap, (first, second)) if min(len(first), len(second)) > 1 else gap


def _mean(seeds: Sequence[Estimate]) -> Estimate:
    influence = np.zeros(max(len(seed.influence) for seed in seeds))
    for seed in seeds:
        influence[: len(seed.influence)] += seed.influence / len(seeds)
    value = float(np.mean([seed.value for seed in seeds]))
    return Estimate(value, influence, too_high=float(np.mean([seed.too_high for seed in seeds])))


def _with_seeds(difference: Estimate, methods: Sequence[Sequence[Estimate]]) -> Estimate:
    """Add the spread between seeds, as in Welch's test.

    Seeds and rows are crossed. The part of the rows' noise that differs from seed to seed is
    already in that spread, so it is taken out of the rows' variance, though never so far that
    the methods would seem surer than these models.
    """
    spreads, shared = [], 0.0
    for seeds in methods:
        count, mean = len(seeds), _mean(seeds)
        spreads.append(Variance(float(np.var([s.value for s in seeds], ddof=1)) / count, count - 1))
        shared += sum((seed - mean).variance.value for seed in seeds) / (count * (count - 1))
    by_rows = difference.variance.value
    counted_twice = min(shared, sum(spread.value for spread in spreads), by_rows)
    kept = np.sqrt(1 - counted_twice / by_rows) if by_rows else 1.0
    return replace(difference, influence=kept * difference.influence, others=tuple(spreads))
