"""Paired differences between models that were audited on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import quoted
from conceptleak.data.targets import single_targets
from conceptleak.findings.comparison import Difference
from conceptleak.meaning.measure import share_replicates
from conceptleak.report.results import AuditResult
from conceptleak.stats.fdr import holm
from conceptleak.stats.influence import Estimate, Variance


def estimates_of(
    data: ConceptData, audit: AuditResult, measured: Mapping[str, Estimate]
) -> dict[str, Estimate]:
    """Each measure as the audit reports it, with the influences that pair it with another's."""
    found = {name: one for name, one in measured.items() if not name.startswith("undisputed")}
    share = audit.meaning.named_share if audit.meaning else None
    if share and (jackknife := share_replicates(data, single_targets(data)[0].codes, audit.seed)):
        replicates = jackknife[1]
        influence = (replicates.mean() - replicates) * np.sqrt(1 - 1 / len(replicates))
        found["named_share"] = Estimate(share.estimate, influence)
    return found


def differences(
    estimates: Sequence[Mapping[str, Estimate]], methods: Mapping[str, Sequence[int]]
) -> tuple[list[Difference], list[str]]:
    """Every pair of methods in every measure that both have, and notes on those left out.

    Args:
        estimates: each model's, by measure.
        methods: the positions of each method's seeds among those.
    """
    found, lacking = [], {}
    for measure in dict.fromkeys(measure for of_model in estimates for measure in of_model):
        seeds = {
            name: [estimates[position][measure] for position in positions]
            for name, positions in methods.items()
            if all(measure in estimates[position] for position in positions)
        }
        if left_out := [name for name in methods if name not in seeds]:
            lacking[measure] = left_out
        pairs = [_difference(measure, *pair, seeds) for pair in combinations(seeds, 2)]
        corrected = holm(np.array([pair.p_value for pair in pairs])).tolist()
        found += [replace(pair, p_value=p) for pair, p in zip(pairs, corrected, strict=True)]
    by_methods: dict[str, list[str]] = {}
    for measure, names in lacking.items():
        by_methods.setdefault(quoted(names), []).append(measure)
    notes = [
        f"{names} could not be compared in {', '.join(measures)}: an audit of it says why."
        for names, measures in by_methods.items()
    ]
    return found, notes


def _difference(
    measure: str, first: str, second: str, seeds: Mapping[str, Sequence[Estimate]]
) -> Difference:
    estimate = _mean(seeds[second]) - _mean(seeds[first])
    are_methods = min(len(seeds[first]), len(seeds[second])) > 1
    if are_methods:
        estimate = _with_seeds(estimate, (seeds[first], seeds[second]))
    low, high = estimate.interval()
    p_value = estimate.p_value(two_sided=True)
    return Difference(
        first=first,
        second=second,
        measure=measure,
        estimate=estimate.value,
        low=low,
        high=high,
        p_value=p_value,
        uncorrected_p_value=p_value,
        scope="methods" if are_methods else "models",
    )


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
