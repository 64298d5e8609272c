"""Where reliance lies: in which paths, classes and rows, and through which carriers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.arrays import plain
from conceptleak.data.head import AdaptedHead
from conceptleak.data.progress import track
from conceptleak.data.rows import at_most
from conceptleak.data.types import Array, Floats, Ints, Json
from conceptleak.findings.codec import Label
from conceptleak.findings.examples import place_of
from conceptleak.findings.head import (
    CarrierReliance,
    ClassReliance,
    MetricName,
    PathReliance,
    RelyingRow,
)
from conceptleak.reliance.altered import editable
from conceptleak.reliance.estimate import estimate_reliance
from conceptleak.reliance.measure import MeasuredReliance
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.residuals import Conditioning
from conceptleak.reliance.running import affordable_rows, run
from conceptleak.reliance.swaps import Swaps
from conceptleak.reliance.weights import concept_use
from conceptleak.stats.influence import Estimate
from conceptleak.stats.strata import Strata

N_LISTED_ROWS = 20
# With fewer rows, a path's interval cannot be trusted. Decides validity.
_FEWEST_PATH_ROWS = 10
# Of more concepts than this, only those that the head uses most are tried.
_MOST_CARRIERS = 128
# Rows times classes times carriers, in tracing reliance. Decides only precision.
_CELLS_TO_TRACE = 100_000_000


def figures(value: float, reliance: Estimate) -> Json:
    """The fields that every record of a reliance has."""
    (low, high), lost = reliance.interval(), reliance.value
    return {"value": value, "swapped": value - lost, "reliance": lost, "low": low, "high": high}


def by_class(
    outcomes: Outcomes, recalls: Mapping[int, Estimate], classes: Sequence[Label]
) -> Iterator[ClassReliance]:
    """`classes` are those of all the rows, of which the covered ones may lack some."""
    position = {label: index for index, label in enumerate(classes)}
    for code, reliance in recalls.items():
        decisions = outcomes.decisions[outcomes.labels == code]
        recall = float(np.mean(decisions == code))
        label = position[(outcomes.classes or [])[code]]
        yield ClassReliance(label=label, n_rows=len(decisions), **figures(recall, reliance))


def by_path(
    outcomes: Outcomes, given: Conditioning, paths: Ints, metric: MetricName
) -> Iterator[PathReliance]:
    for members in sorted(Strata.from_keys(paths).members(), key=lambda rows: paths[rows[0]]):
        kept, within = given.among(members)
        path, part = int(paths[members[0]]), outcomes.take(kept)
        if path >= 0 and len(kept) >= _FEWEST_PATH_ROWS and metric in part.metrics:
            reliance = estimate_reliance(part, within, [metric])[0][metric]
            yield PathReliance(path=path, n_rows=len(kept), **figures(part.value(metric), reliance))


def by_carrier(
    head: AdaptedHead, found: MeasuredReliance, metric: MetricName
) -> list[CarrierReliance]:
    """Replace each carrier in turn by what the true concepts lead one to expect of it.

    The head's predictions are then still a function of the scores and the truth, so a model that
    does not leak has no reliance before or after, however its scores' errors are related.
    """
    data, rng = found.design.whole, found.design.rng("carriers")
    n_carriers = min(_MOST_CARRIERS, len(data.schema.concepts)) + len(data.extra)
    count = max(2000, _CELLS_TO_TRACE // (n_carriers * max(1, len(found.recalls))))
    rows = affordable_rows(data, at_most(count, np.arange(len(data)), rng), rng)
    rows, given = found.given.among(rows)
    part = found.outcomes.take(rows)
    # Residuals are by class, so they need every class among the rows.
    lacks_a_class = found.basis != "exact" and len(set(part.labels)) < len(found.recalls)
    if not len(rows) or lacks_a_class or metric not in part.metrics:
        return []
    data = data.take(rows)
    work = editable(data)

    def reliance() -> Estimate:
        return estimate_reliance(run(head, work), given, [metric])[0][metric]

    carriers: dict[str, list[Floats]] = {}
    if head.parts != "extra":
        concepts = data.schema.concepts
        if len(concepts) > _MOST_CARRIERS:
            most_used = np.argsort(-concept_use(head, data, rng))[:_MOST_CARRIERS]
            concepts = tuple(concepts[index] for index in most_used)
        carriers = {one.name: [work.scores[:, j] for j in one.columns] for one in concepts}
    if head.parts != "scores":
        carriers |= {name: list(values.T) for name, values in work.extra.items()}

    whole, traced = reliance(), []
    for name, columns in track(carriers.items(), "Tracing reliance"):
        originals = [column.copy() for column in columns]
        for column in columns:
            column -= given.residuals(column, ("score", 0))
        if data.scale == "probability":
            np.clip(work.scores, 0, 1, out=work.scores)
        lost = whole - reliance()
        low, high = replace(
            lost, too_high=given.bias_share * max(lost.value, 0), too_low=0
        ).interval()
        traced.append(CarrierReliance(name=name, reliance=lost.value, low=low, high=high))
        for column, original in zip(columns, originals, strict=True):
            column[:] = original
    return sorted(traced, key=lambda carrier: -carrier.reliance * np.sign(whole.value))


def relying_rows(found: MeasuredReliance, paths: Ints | None) -> Iterator[RelyingRow]:
    """The undisputed rows decided rightly whose label and decision are both least expected."""
    design, outcomes, given = found.design, found.outcomes, found.given
    data, covered = design.data, design.rows
    usual: Array
    if outcomes.classes is None:
        decision = given.residuals(outcomes.decisions, ("decision", 0))
        label = given.residuals(outcomes.labels, ("label", 0))
        usual, swapped = outcomes.decisions - decision, None
        # How much nearer to the label the prediction is than the usual one.
        surprise = (outcomes.labels - usual) ** 2 - (outcomes.labels - outcomes.decisions) ** 2
        surprise[label * decision <= 0] = 0
    else:
        surprise, swapped, usual = _surprises(outcomes, given)

    def worded(values: Array, row: int) -> Any:
        return plain(values[row]) if outcomes.classes is None else outcomes.classes[values[row]]

    candidates = np.flatnonzero((surprise > 1e-9) & ~design.disputed.any(axis=1))
    for row in candidates[np.argsort(-surprise[candidates], kind="stable")[:N_LISTED_ROWS]]:
        yield RelyingRow(
            index=int(covered[row]),
            **place_of(data, row),
            label=worded(outcomes.labels, row),
            prediction=worded(outcomes.decisions, row),
            usual_prediction=worded(usual, row),
            swapped=None if swapped is None else float(swapped[row]),
            path=None if paths is None or paths[row] < 0 else int(paths[row]),
        )


def _surprises(outcomes: Outcomes, given: Conditioning) -> tuple[Floats, Floats, Ints]:
    """For a right decision, the product of the residuals; the chance of that decision on swapping;
    and each row's usual decision."""
    surprise, swapped, largest = np.zeros((3, len(outcomes)))
    usual = np.zeros(len(outcomes), dtype=np.intp)
    for code in np.unique(outcomes.decisions).tolist():
        is_decided = outcomes.decisions == code
        decision = given.residuals(is_decided, ("decision", code))
        share = is_decided - decision
        if isinstance(given, Swaps):
            share = (share - is_decided * given.leverage) / (1 - given.leverage)
        is_usual = share > largest
        usual[is_usual], largest[is_usual] = code, share[is_usual]
        right = np.flatnonzero(is_decided & (outcomes.labels == code))
        label = given.residuals(outcomes.labels == code, ("label", code)) if len(right) else share
        surprise[right], swapped[right] = label[right] * decision[right], share[right]
    surprise[usual == outcomes.decisions] = 0
    return surprise, swapped.clip(0, 1), usual
