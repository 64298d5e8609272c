"""Appendix F: refining concepts. The paper does it by eye; here `refine` proposes."""

from __future__ import annotations

import numpy as np

from conceptleak import ConceptData, MixedTreeClassifier, audit, refine
from conceptleak.data.types import Floats, Json
from conceptleak.datasets import Dataset, toys
from conceptleak.experiments.context import Context, each
from conceptleak.experiments.figures import BLUE, ORANGE, figure
from conceptleak.experiments.findings import Findings, Table
from conceptleak.experiments.pitfalls import parts, signs
from conceptleak.nn import Schedule

_MOST_ROUNDS = 4
_AGREES = 0.98
_TRUE = "accuracy from true concepts"
_STAGES = ("before", "after")


def run(context: Context, findings: Findings) -> None:
    seeds = context.seeds(5)
    fruits = [toys.fruit(seed) for seed in seeds]
    cases = [{"data": data, "seed": seed} for seed, data in zip(seeds, fruits, strict=True)]
    encoded = context.map(_train_fruit_encoder, cases, epochs=context.size(50, quick=10))
    fruit_runs = context.map(
        _refine_until_done,
        [{"data": data, "units": units} for data, units in zip(fruits, encoded, strict=True)],
    )
    worlds = [toys.signs(seed) for seed in seeds]
    cases = [
        {"data": data.with_concepts(signs.CONCEPTS[:2]), "units": run["units"]}
        for data, run in zip(worlds, signs.train(context, "M2", seeds), strict=True)
    ]
    m2_runs = context.map(_refine_until_done, cases)
    findings.note(
        "The paper only pictures its fruit, so this is a like set, with a sequential encoder on "
        "weight, acidity and a decoy. M2 is appendix D's model without z+. `refine` sees the "
        "validation rows, and its first proposal on a feature is accepted until there is none. "
        "The hard tree is then fitted on the training rows, and judged on the test rows."
    )
    _judge_fruit(findings, fruit_runs, fruits)
    _judge_m2(findings, m2_runs, worlds)
    _draw(findings, fruits[0], fruit_runs[0])


def _train_fruit_encoder(data: Dataset, epochs: int, seed: int) -> Json:
    schedule = Schedule(epochs=epochs, learning_rate=0.01, seed=seed)
    logits = parts.encode(list(data.splits.values()), (32,), schedule, scale=True)
    return dict(zip(data.splits, logits, strict=True))


def _refine_until_done(data: Dataset, units: dict[str, Floats]) -> Json:
    splits = data.splits
    scored = {name: parts.as_data(units[name], split, data.names) for name, split in splits.items()}
    before, accepted = _assess(scored), []
    for _ in range(_MOST_ROUNDS):
        found = refine(scored["validation"], data.validation.inputs, feature_names=data.features)
        if not found.proposals or found.proposals[0].kind != "feature":
            break
        best = found.proposals[0]
        scored = {
            name: best.accept(unrefined, splits[name].inputs) for name, unrefined in scored.items()
        }
        accepted.append(best.to_dict())
    truth = scored["test"].concepts
    assert truth is not None
    new_concepts = truth[:, len(data.names) :]
    return {"before": before, "after": _assess(scored), "accepted": accepted, "new": new_concepts}


def _assess(scored: dict[str, ConceptData]) -> Json:
    tree = MixedTreeClassifier(
        calibration=None, significance=None, max_tree_gain=0, min_samples_leaf=5
    )
    evaluation = tree.fit(scored["train"]).evaluate(scored["test"]).to_dict()
    return {
        _TRUE: evaluation["true_concepts"]["accuracy"],
        "accuracy from thresholded scores": evaluation["hard"]["accuracy"],
        "leakage": audit(scored["test"], n_jobs=1).leakage.bits,
    }


def _tabulate(table: Table, runs: list[Json], paper: tuple[float, float | None]) -> Table:
    for stage, quoted in zip(_STAGES, paper, strict=True):
        for row in runs[0][stage]:
            unit, values = "bits" if row == "leakage" else "%", each(runs, stage, row)
            table.measure(row, stage, values, paper=quoted if row == _TRUE else None, unit=unit)
    table.measure("concepts added", "after", map(len, each(runs, "accepted")), digits=1)
    explained = [sum(each(proposals, "explained_bits")) for proposals in each(runs, "accepted")]
    row = "leakage that the proposals said they would explain"
    table.measure(row, "after", explained, unit="bits")
    return table


def _agreement(run: Json, wanted: Floats) -> float:
    """How well the closest new concept, or its negation, matches one on the test rows."""
    shares = (run["new"] == wanted[:, None]).mean(axis=0)
    return float(np.maximum(shares, 1 - shares).max(initial=0.0))


def _rules(run: Json) -> str:
    return "; ".join(f"`{name}`" for name in each(run["accepted"], "name")) or "none"


def _judge_fruit(findings: Findings, runs: list[Json], fruits: list[Dataset]) -> None:
    cells = _tabulate(findings.table("Fruit"), runs, (50, 100))
    findings.claim(
        "Sub-concepts take the fruit task from chance (under 55 %) to near perfect (over 98 %).",
        cells[_TRUE, "before"].mean < 55 and cells[_TRUE, "after"].mean > 98,
        f"from {cells[_TRUE, 'before']} to {cells[_TRUE, 'after']}",
    )
    # Each kind's sub-concept is what sells of it, or what does not.
    weakest = [
        min(
            max(_agreement(run, kind & (data.test.labels == sells)) for sells in (0, 1))
            for kind in data.test.concepts.T
        )
        for run, data in zip(runs, fruits, strict=True)
    ]
    findings.claim(
        'Ours: refinement recovers "acidic grapefruit" and "small apple" in every run.',
        min(weakest) > _AGREES,
        f"each matches on {100 * min(weakest):.1f} % of test rows or more; first seed: "
        + _rules(runs[0]),
    )


def _judge_m2(findings: Findings, runs: list[Json], worlds: list[Dataset]) -> None:
    cells = _tabulate(findings.table("M2"), runs, (75, None))
    matches = [
        _agreement(run, data.test.concepts[:, 2]) for run, data in zip(runs, worlds, strict=True)
    ]
    findings.claim(
        "Ours: on M2 it finds the missing z+ in every run.",
        min(matches) > _AGREES,
        f"it matches on {100 * min(matches):.1f} % of test rows or more; first seed: "
        + _rules(runs[0]),
    )
    before, after = (cells["leakage", stage] for stage in _STAGES)
    findings.claim(
        "Ours: the new concept explains nine tenths of M2's leakage or more.",
        after.mean <= before.mean / 10,
        f"from {before} to {after}",
    )


def _draw(findings: Findings, data: Dataset, run: Json) -> None:
    caption = "Figure 13. Test fruit, and the thresholds that refinement proposed."
    shown = data.test.take(slice(700))
    with figure(findings, "refinement.png", caption, panel=(5.6, 3.2)) as (axes,):
        for kind, marker in enumerate("o^"):
            for sells, colour in enumerate((ORANGE, BLUE)):
                rows = shown.inputs[(shown.concepts[:, kind] == 1) & (shown.labels == sells)]
                label = f"{data.names[kind].partition('::')[2]}, {('unsold', 'sold')[sells]}"
                axes.scatter(
                    rows[:, 0], rows[:, 1], c=colour, marker=marker, s=9, lw=0, label=label
                )
        lines = {"weight": axes.axvline, "acidity": axes.axhline}
        for proposal in run["accepted"]:
            if proposal["column"] in lines:
                lines[proposal["column"]](proposal["threshold"], color="black", linewidth=0.8)
        axes.set(xlabel="weight", ylabel="acidity")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
