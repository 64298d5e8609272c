"""The audit's validation study: many audits of worlds with known leakage, beside other measures.

    python benchmarks/validation.py [--data DIR] [--only WORLD ...] [--jobs N] [--fraction F]

It prints the tables of docs/validation.md, and exits with 1 if a bar is missed. Each run is kept
as soon as it ends, so a study that is stopped resumes. `--fresh` starts again, as it should after
a change to the audit. The real encoders' cases need --data or $CONCEPTLEAK_DATA.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from study import Bar, Series, collect, explained_by_chance, make_parser, mean, report
from validation_rivals import TITLES, run_rivals

import conceptleak as cl
from conceptleak.stats.strata import Strata

TRAINING = ("honest", "misleading")
FILES = {
    "lenet-shuffled": "lenet-outputs/sequential/test.npz",
    "lenet-sequential": "lenet-outputs/sequential/test.npz",
    "lenet-joint": "lenet-outputs/joint/test.npz",
    "icu": "model-outputs/icu/plain.npz",
}


@dataclass(frozen=True)
class Case:
    """A world, and its bars: the largest RMSE, and the least share of the truth or of `leak`s.

    `training_runs` are made with each kind of training rows.
    """

    world: str
    n_rows: int | None = None
    runs: int = 20
    training_runs: int = 10
    rival_runs: int = 1
    rmse: float | None = None
    recovered: float | None = None
    power: float | None = None


CASES = [
    *(Case(world, runs=100, rmse=0.005) for world in ("null", "ent", "entx")),
    *(Case(world, runs=100) for world in ("entp", "patients", "visits")),
    Case("small", runs=200, training_runs=100),
    Case("lenet-shuffled", 2000, training_runs=5),
    *(Case(world, rmse=0.03, power=0.95) for world in ("on", "off", "local")),
    Case("small-leak", runs=100, training_runs=40, rmse=0.03, power=0.95),
    Case("patients-leak", rmse=0.06, power=0.95),
    Case("weak", 20_000, runs=4, training_runs=2, power=0.95),
    Case("const-2", rmse=0.05),
    Case("twins-45", 6000, runs=3, training_runs=1, rival_runs=0, rmse=0.05),
    *(Case(world, 20_000, runs=3, training_runs=1, recovered=0.85) for world in ("var", "xor")),
    Case("heavy", 3000, recovered=0.85),
    Case("skewed"),
    Case("entleak-45", 5000, training_runs=3, rmse=0.03, power=0.95),
    *(Case(world, 3000, training_runs=0) for world in ("entx-45", "entp-45", "deep-30")),
    Case("lenet-sequential", runs=3, training_runs=2),
    Case("lenet-joint", runs=1, training_runs=0),
    Case("icu", runs=10, training_runs=0),
]


def draw(case: Case, seed: int, folder: Path | None) -> tuple[cl.ConceptData, float | None]:
    """A run's data, and its true leakage if that is known."""
    if case.world not in FILES:
        world = cl.datasets.make_world(case.world, case.n_rows, random_state=seed)
        return world.data, world.leakage_bits
    data = replace(cl.read(folder / FILES[case.world]), exact_truth=True)
    return (shuffled(data, case.n_rows, seed), 0.0) if case.n_rows else (data, None)


def shuffled(data: cl.ConceptData, n_rows: int, seed: int) -> cl.ConceptData:
    """Some of the rows, with their scores swapped within strata, which removes any leak."""
    rng = np.random.default_rng(seed)
    data = data.take(rng.choice(len(data), n_rows, replace=False))
    sources = Strata.of(data.concepts).shuffle(np.arange(len(data)), 1, rng)[0]
    return replace(data, scores=data.scores[sources])


def training_rows(case: Case, n_rows: int, seed: int, folder: Path | None) -> cl.ConceptData:
    """Twice as many rows of the same world, up to 20,000; or a real encoder's own."""
    if case.world not in FILES:
        n_rows = min(2 * n_rows, 20_000)
        train = cl.datasets.make_world(case.world, n_rows, random_state=seed + 10**6).data
        return train if train.groups is None else replace(train, groups=train.groups + 10**6)
    train = replace(cl.read((folder / FILES[case.world]).with_name("train.npz")), exact_truth=True)
    return shuffled(train, 2 * n_rows, seed) if case.n_rows else train


def misleading(train: cl.ConceptData, seed: int) -> cl.ConceptData:
    """In turn: an encoder that knows its rows' labels by heart; swapped classes; other units."""
    classes, codes = np.unique(train.labels, return_inverse=True)
    if seed % 3 == 0:
        memorised = np.random.default_rng(seed).normal(size=(len(classes), train.scores.shape[1]))
        return replace(train, scores=train.scores + train.scores.std() * memorised[codes])
    if seed % 3 == 1:
        return replace(train, labels=np.roll(classes, 1)[codes])
    return replace(train, scores=5 * np.roll(train.scores, 1, axis=1) + 20)


def run_audit(case: Case, training: str | None, folder: Path | None, seed: int) -> dict:
    data, truth = draw(case, seed, folder)
    train = training and training_rows(case, len(data), seed, folder)
    if training == "misleading":
        train = misleading(train, seed)
    result = cl.audit(data, train=train, random_state=seed, n_jobs=1)
    # Only `local` has paths that leak and paths that do not: those with and without c2.
    with_c2 = [_share_with_c2(data, path.conditions) for path in result.paths]
    return {
        **vars(result.leakage),
        "n_rows": len(data),
        "truth": truth,
        "verdict": result.verdict,
        "basis": result.basis,
        "top_carrier": max(result.concepts, key=lambda concept: concept.bits).name,
        "paths": [
            {"detected": path.detected, "carrier": list(path.carriers[:1]), "with_c2": share}
            for path, share in zip(result.paths, with_c2, strict=True)
        ],
    }


def _share_with_c2(data: cl.ConceptData, conditions: list[dict]) -> float | None:
    if "c2" not in data.names:
        return None
    inside = np.ones(len(data), dtype=bool)
    for condition in conditions:
        column = data.concepts[:, data.names.index(condition.concept)]
        inside &= column == (condition.levels == ["present"])
    return float(data.concepts[inside, 2].mean())


def run_others(case: Case, folder: Path | None, seed: int) -> dict:
    return run_rivals(draw(case, seed, folder)[0], seed)


def series_of(case: Case, folder: Path | None, with_rivals: bool) -> dict[str, Series]:
    series = {case.world: Series(partial(run_audit, case, None, folder), case.runs)}
    for kind in TRAINING:
        run = partial(run_audit, case, kind, folder)
        series[f"{case.world}, {kind}"] = Series(run, case.training_runs)
    if with_rivals:
        series[f"{case.world}, rivals"] = Series(partial(run_others, case, folder), case.rival_runs)
    return {key: each for key, each in series.items() if each.n_runs}


def count_leaks(runs: list[dict]) -> int:
    return sum(run["verdict"] == "leak" for run in runs)


def count_flagged(runs: list[dict]) -> int:
    return sum(any(path["detected"] for path in run["paths"]) for run in runs)


def count_covered(runs: list[dict]) -> int:
    return sum(run["lower_bits"] <= run["truth"] for run in runs)


def rmse(runs: list[dict]) -> float:
    return float(np.sqrt(np.mean([(run["bits"] - run["truth"]) ** 2 for run in runs])))


def bars(case: Case, runs: list[dict]) -> Iterator[tuple[str, float, str, float]]:
    """Each of a case's bars: what is measured, its value, and the limit that it must keep."""
    truth, n_runs = runs[0]["truth"], len(runs)
    if truth == 0:
        explained = explained_by_chance(n_runs)
        yield "runs with a false leak", count_leaks(runs), "≤", explained
        yield "runs with a false path", count_flagged(runs), "≤", explained
    if case.rmse:
        yield "RMSE", rmse(runs), "≤", case.rmse
    if case.recovered:
        yield "share recovered", mean(runs, "bits") / truth, "≥", case.recovered
    if case.power:
        yield "share of leak verdicts", count_leaks(runs) / n_runs, "≥", case.power
    if truth is not None and runs[0]["basis"] == "exact":
        yield "share of bounds that hold", count_covered(runs) / n_runs, "≥", 0.95
    if case.world == "local":
        paths = [path for run in runs for path in run["paths"]]
        flags = [path for path in paths if path["detected"]]
        leaky = [path["detected"] for path in paths if path["with_c2"] == 1]
        yield "leaky paths flagged", np.mean(leaky), "≥", 0.85
        yield "flags on clean paths", np.mean([p["with_c2"] == 0 for p in flags]), "≤", 0.05
        yield "flags led by c2", np.mean([p["carrier"] == ["c2"] for p in flags]), "≥", 0.9
        yield "runs led by c2", np.mean([run["top_carrier"] == "c2" for run in runs]), "≥", 0.9
    if case.world == "lenet-sequential":
        yield "least bits", min(run["bits"] for run in runs), "≥", 1.25
        yield "least lower_bits", min(run["lower_bits"] for run in runs), "≥", 1.2


def training_bars(
    case: Case, honest: list[dict], misled: list[dict]
) -> Iterator[tuple[str, float, str, float]]:
    runs = honest + misled
    if runs[0]["truth"] == 0:
        most = max(count_leaks(honest), count_leaks(misled))
        yield "false leaks with training rows", most, "≤", explained_by_chance(len(honest))
    if runs[0]["truth"] is not None and runs[0]["basis"] == "exact":
        yield "bounds that hold with training rows", count_covered(runs) / len(runs), "≥", 0.95
    if case.world == "lenet-sequential":
        yield "least bits with training rows", min(run["bits"] for run in honest), "≥", 1.55
        yield "least lower_bits with them", min(run["lower_bits"] for run in honest), "≥", 1.42


def describe(case: Case, runs: list[dict]) -> dict[str, str]:
    return {
        "World": f"`{case.world}`" + ("" if runs[0]["basis"] == "exact" else " †"),
        "Truth": "unknown" if runs[0]["truth"] is None else f"{runs[0]['truth']:.3f}",
    }


def audit_row(case: Case, runs: list[dict]) -> dict[str, str]:
    known = runs[0]["truth"] is not None
    return describe(case, runs) | {
        "Rows": f"{runs[0]['n_rows']:,}",
        "Runs": str(len(runs)),
        "`leak`": str(count_leaks(runs)),
        "`inconclusive`": str(sum(run["verdict"] == "inconclusive" for run in runs)),
        "Any path": str(count_flagged(runs)),
        "`bits`": f"{mean(runs, 'bits'):.3f}",
        "RMSE": f"{rmse(runs):.3f}" if known else "",
        "`lower_bits`": f"{mean(runs, 'lower_bits'):.3f}",
        "Bound held": str(count_covered(runs)) if known else "",
    }


def training_row(case: Case, runs: list[dict], *trained: list[dict]) -> dict[str, str]:
    """Each cell is without training rows, with honest ones and with misleading ones.

    All three are of the same audited samples.
    """
    n_runs = min(map(len, (runs, *trained)))
    kinds = [kind[:n_runs] for kind in (runs, *trained)]
    cells = {
        "`leak`": [str(count_leaks(kind)) for kind in kinds],
        "`bits`": [f"{mean(kind, 'bits'):.3f}" for kind in kinds],
        "`lower_bits`": [f"{mean(kind, 'lower_bits'):.3f}" for kind in kinds],
        "Bound held": [str(count_covered(kind)) for kind in kinds if runs[0]["truth"] is not None],
    }
    joined = {title: " / ".join(figures) for title, figures in cells.items()}
    return describe(case, runs) | {"Runs": str(n_runs)} | joined


def rival_row(case: Case, runs: list[dict], rivals: list[dict]) -> dict[str, str]:
    """The audit's figure is from the same samples as the others'."""
    ours = {"Audit": f"{mean(runs[: len(rivals)], 'bits'):.3f}"}
    theirs = {title: f"{mean(rivals, key):.3f}" for key, title in TITLES.items()}
    return describe(case, runs) | ours | theirs


def main() -> int:
    parser = make_parser(__doc__, "validation", [case.world for case in CASES])
    parser.add_argument("--no-rivals", dest="rivals", action="store_false")
    parser.add_argument("--no-training", dest="training", action="store_false")
    options = parser.parse_args()
    cases = [case for case in CASES if case.world in options.only]
    if options.data is None:
        print("Leaving out the real encoders: no --data was given.", file=sys.stderr)
        cases = [case for case in cases if case.world not in FILES]
    series = {}
    for case in cases:
        case = case if options.training else replace(case, training_runs=0)
        series |= series_of(case, options.data, options.rivals)
    found = collect(series, options)

    audits, trainings, comparisons, checks = [], [], [], []
    for case in cases:
        if not (runs := found.get(case.world)):
            continue
        audits.append(audit_row(case, runs))
        checks += [Bar(case.world, *bar) for bar in bars(case, runs)]
        if all(trained := [found.get(f"{case.world}, {kind}") for kind in TRAINING]):
            trainings.append(training_row(case, runs, *trained))
            checks += [Bar(case.world, *bar) for bar in training_bars(case, *trained)]
        if rivals := found.get(f"{case.world}, rivals"):
            comparisons.append(rival_row(case, runs, rivals))
    return report([audits, trainings, comparisons], checks)


if __name__ == "__main__":
    sys.exit(main())
