"""The audit's validation study: many audits of worlds with known leakage, beside other measures.

    python benchmarks/validation.py [--data DIR] [--only WORLD ...] [--jobs N] [--fraction F]

It prints the tables of docs/validation.md, and exits with 1 if a bar is missed. Each run is kept
as soon as it ends, so a study that is stopped resumes. `--fresh` starts again, as it should after
a change to the audit. The LeNet's cases need lenet-outputs/ in --data or $CONCEPTLEAK_DATA.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import binom
from validation_rivals import TITLES, run_rivals

import conceptleak as cl
from conceptleak.data.progress import track
from conceptleak.datasets.cache import cache_folder
from conceptleak.stats.parallel import serial_blas
from conceptleak.stats.strata import Strata

RIVAL_RUNS = 3


@dataclass(frozen=True)
class Case:
    """A world, and its bars: the largest RMSE, and the least share of the truth or of `leak`s."""

    world: str
    n_rows: int | None = None
    runs: int = 40
    rmse: float | None = None
    recovered: float | None = None
    power: float | None = None
    rival_runs: int = RIVAL_RUNS


CASES = [
    *(Case(world, runs=200, rmse=0.005) for world in ("null", "ent", "entx")),
    *(Case(world, runs=200) for world in ("entp", "patients", "visits", "small")),
    Case("lenet-shuffled", 2000),
    *(Case(world, rmse=0.03, power=0.95) for world in ("on", "off", "local", "small-leak")),
    Case("entleak-45", 5000, rmse=0.03, power=0.95, rival_runs=2),
    Case("patients-leak", rmse=0.06, power=0.95),
    Case("weak", 20_000, runs=20, power=0.95, rival_runs=1),
    Case("const-2", rmse=0.05),
    Case("twins-45", 6000, runs=10, rmse=0.05, rival_runs=1),
    *(Case(world, 20_000, runs=10, recovered=0.85, rival_runs=1) for world in ("var", "xor")),
    Case("heavy", 3000, recovered=0.85),
    Case("skewed", runs=20),
    *(Case(world, 3000, runs=20, rival_runs=2) for world in ("entx-45", "entp-45", "deep-30")),
    Case("lenet-sequential", 10_000, runs=3, rival_runs=1),
    Case("lenet-joint", 10_000, runs=1, rival_runs=1),
]


def draw(case: Case, seed: int, folder: Path | None) -> tuple[cl.ConceptData, float | None]:
    """A run's data, and its true leakage if that is known."""
    if not case.world.startswith("lenet"):
        world = cl.datasets.make_world(case.world, case.n_rows, random_state=seed)
        return world.data, world.leakage_bits
    encoder = "joint" if case.world == "lenet-joint" else "sequential"
    data = cl.read(folder / "lenet-outputs" / encoder / "test.npz")
    if case.world != "lenet-shuffled":
        return data, None
    rng = np.random.default_rng(seed)
    data = data.take(rng.choice(len(data), case.n_rows, replace=False))
    sources = Strata.of(data.concepts).shuffle(np.arange(len(data)), 1, rng)[0]
    return replace(data, scores=data.scores[sources]), 0.0


def run_audit(data: cl.ConceptData, seed: int) -> dict:
    started = time.process_time()
    result = cl.audit(data, random_state=seed, n_jobs=1)
    seconds = time.process_time() - started
    # Only `local` has paths that leak and paths that do not: those with and without c2.
    with_c2 = [_share_with_c2(data, path.conditions) for path in result.paths]
    return {
        **result.leakage,
        "verdict": result.verdict,
        "basis": result.basis,
        "seconds": seconds,
        "top_carrier": max(result.concepts, key=lambda concept: concept.bits).name,
        "paths": [
            {"detected": path.detected, "carrier": path.carriers[:1], "with_c2": share}
            for path, share in zip(result.paths, with_c2, strict=True)
        ],
    }


def _share_with_c2(data: cl.ConceptData, conditions: list[dict]) -> float | None:
    if "c2" not in data.names:
        return None
    inside = np.ones(len(data), dtype=bool)
    for condition in conditions:
        column = data.concepts[:, data.names.index(condition["concept"])]
        inside &= column == (condition["levels"] == ["present"])
    return float(data.concepts[inside, 2].mean())


def run_once(case: Case, method: str, seed: int, folder: Path | None) -> dict:
    data, truth = draw(case, seed, folder)
    with serial_blas():
        found = (run_audit if method == "audit" else run_rivals)(data, seed)
    known = {"world": case.world, "method": method, "seed": seed, "n_rows": len(data)}
    return {**known, "truth": truth, **found}


def collect(cases: list[Case], options: argparse.Namespace) -> list[dict]:
    """Every wanted run, from the cache or made now."""
    cache = options.cache
    cache.parent.mkdir(parents=True, exist_ok=True)
    kept = "" if options.fresh or not cache.exists() else cache.read_text(encoding="utf-8")
    # A study that was killed can leave half a line.
    kept = kept[: kept.rfind("\n") + 1]
    cache.write_text(kept, encoding="utf-8")
    done = {(r["world"], r["method"], r["seed"]): r for r in map(json.loads, kept.splitlines())}
    wanted = [
        (case, method, options.first_seed + index)
        for method in options.methods
        for case in cases
        for index in range(
            max(1, round(options.fraction * (case.runs if method == "audit" else case.rival_runs)))
        )
    ]
    missing = [job for job in wanted if (job[0].world, *job[1:]) not in done]
    workers = Parallel(n_jobs=options.jobs, return_as="generator")
    results = workers(delayed(run_once)(*job, options.data) for job in missing)
    with cache.open("a", encoding="utf-8") as log:
        for run in track(results, "Validation runs", len(missing)):
            print(json.dumps(run), file=log, flush=True)
            done[run["world"], run["method"], run["seed"]] = run
    return [done[case.world, method, seed] for case, method, seed in wanted]


def mean(runs: list[dict], key: str) -> float:
    return float(np.mean([run[key] for run in runs]))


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
        explained = binom.ppf(0.95, n_runs, 0.05)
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
        yield "least lower_bits", min(run["lower_bits"] for run in runs), "≥", 1.0
        yield "most CPU seconds", max(run["seconds"] for run in runs), "≤", 15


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


def rival_row(case: Case, runs: list[dict], rivals: list[dict]) -> dict[str, str]:
    """The audit's figure is from the same samples as the others'."""
    own = {"Runs": str(len(rivals)), "Audit": f"{mean(runs[: len(rivals)], 'bits'):.3f}"}
    return describe(case, runs) | own | {t: f"{mean(rivals, k):.3f}" for k, t in TITLES.items()}


def bar_rows(case: Case, runs: list[dict]) -> Iterator[dict[str, str]]:
    for name, value, relation, limit in bars(case, runs):
        is_met = value <= limit if relation == "≤" else value >= limit
        yield {
            "World": case.world,
            "Bar": name,
            "Measured": f"{value:.3g}",
            "Limit": f"{relation} {limit:g}",
            "Met": "yes" if is_met else "NO",
        }


def print_table(rows: list[dict[str, str]]) -> None:
    for cells in (rows[0], ["---"] * len(rows[0]), *(each.values() for each in rows)):
        print(f"| {' | '.join(cells)} |")
    print()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=os.environ.get("CONCEPTLEAK_DATA"))
    parser.add_argument("--cache", type=Path, default=cache_folder() / "validation.jsonl")
    parser.add_argument("--only", nargs="+", choices=[case.world for case in CASES])
    parser.add_argument("--fraction", type=float, default=1.0, help="of each case's runs")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--fresh", action="store_true")
    parser.add_argument("--no-rivals", dest="methods", action="store_const", const=["audit"])
    parser.set_defaults(methods=["audit", "rivals"])
    options = parser.parse_args()

    cases = [case for case in CASES if case.world in (options.only or [case.world])]
    if options.data is None:
        print("Leaving out the LeNet's cases: no --data was given.", file=sys.stderr)
        cases = [case for case in cases if not case.world.startswith("lenet")]
    if not cases:
        parser.error("no case is left to run")
    everything = collect(cases, options)
    audits, comparisons, checks = [], [], []
    for case in cases:
        runs, rivals = (
            [run for run in everything if (run["world"], run["method"]) == (case.world, method)]
            for method in ("audit", "rivals")
        )
        audits.append(audit_row(case, runs))
        if rivals:
            comparisons.append(rival_row(case, runs, rivals))
        checks.extend(bar_rows(case, runs))
    sys.stdout.reconfigure(encoding="utf-8")
    for table in filter(None, (audits, comparisons, checks)):
        print_table(table)
    return int(any(check["Met"] == "NO" for check in checks))


if __name__ == "__main__":
    sys.exit(main())
