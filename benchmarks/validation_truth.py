"""The audit's level and power for each kind of truth and target. It prints docs/validation/truth.md.

    python benchmarks/validation_truth.py --jobs 4

Runs are kept, so a stopped study resumes; give --fresh after a change to the audit. The real cases
need lenet-outputs/, morpho-mnist/ and model-outputs/ in --data or $CONCEPTLEAK_DATA.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from study import Bar, Series, collect, explained_by_chance, make_parser, mean, report

import conceptleak as cl
from conceptleak.datasets.truth_worlds import TRUTH_WORLD_NAMES, make_truth_world

BITS = 0.2
NULL_RUNS, LEAKY_RUNS = 60, 20
MODEL_BASED_RATE = 0.07
LENET = {"lenet": False, "lenet-train": True}


def summary(result: cl.AuditResult) -> dict:
    """A multi-label audit's verdict is that of all its targets, and its bits the first one's."""
    first = result.targets[0] if result.targets else result
    return {
        "is_leak": result.verdict == "leak",
        "is_inconclusive": result.verdict == "inconclusive",
        "basis": first.basis,
        "bits": first.leakage.bits,
        "lower_bits": first.leakage.lower_bits,
        "bits_without": first.given and first.given.bits_without,
    }


def run_world(name: str, bits: float, seed: int) -> dict:
    world = make_truth_world(name, bits=bits, random_state=seed)
    return summary(cl.audit(world.data, random_state=seed, n_jobs=1))


def run_lenet(folder: Path, has_training_rows: bool, seed: int) -> dict:
    """The sequential LeNet, given the six measurements that its concepts were cut from."""

    def rows(split: str, table: str) -> cl.ConceptData:
        data = cl.read(folder / "lenet-outputs" / "sequential" / f"{split}.npz")
        measurements = pd.read_csv(folder / "morpho-mnist" / f"{table}-morpho.csv", index_col=0)
        return data.with_inputs(given=measurements.iloc[: len(data)])

    train = rows("train", "train") if has_training_rows else None
    return summary(cl.audit(rows("test", "t10k"), train=train, random_state=seed, n_jobs=1))


def world_row(name: str, null: list[dict], leaky: list[dict]) -> dict[str, str]:
    def count(runs: list[dict], key: str) -> str:
        return f"{sum(run[key] for run in runs)} of {len(runs)}"

    bits = [run["bits"] for run in leaky]
    return {
        "World": f"`{name}`",
        "Basis": ", ".join(sorted({f"`{run['basis']}`" for run in null + leaky})),
        "No leak: `leak`": count(null, "is_leak"),
        "No leak: `inconclusive`": count(null, "is_inconclusive"),
        f"{BITS} bits: `leak`": count(leaky, "is_leak"),
        "Estimate": f"{np.mean(bits):.3f} ± {np.std(bits):.3f}",
        "Bound": f"{mean(leaky, 'lower_bits'):.3f}",
        "Bound too high": str(sum(run["lower_bits"] > BITS for run in leaky)),
    }


def world_bars(name: str, null: list[dict], leaky: list[dict]) -> Iterator[Bar]:
    if all(run["basis"] == "exact" for run in null):
        alarms = sum(run["is_leak"] for run in null)
        yield Bar(name, "false leaks", alarms, "≤", explained_by_chance(len(null)))
    else:
        yield Bar(name, "false leak rate", mean(null, "is_leak"), "≤", MODEL_BASED_RATE)
    yield Bar(name, "power", mean(leaky, "is_leak"), "≥", 0.9)


def lenet_row(name: str, runs: list[dict]) -> dict[str, str]:
    return {
        "The probes learn from": "the training rows too" if LENET[name] else "the test rows",
        "Leakage": f"{mean(runs, 'bits_without'):.2f}",
        "Given the measurements": f"{mean(runs, 'bits'):.2f}",
        "Its bound": f"{mean(runs, 'lower_bits'):.2f}",
    }


def main() -> int:
    options = make_parser(__doc__, "validation_truth", [*TRUTH_WORLD_NAMES, *LENET]).parse_args()
    series = {}
    for name in options.only:
        if name not in LENET:
            series[f"{name} null"] = Series(partial(run_world, name, 0.0), NULL_RUNS)
            series[f"{name} leak"] = Series(partial(run_world, name, BITS), LEAKY_RUNS)
        elif options.data:
            series[name] = Series(partial(run_lenet, options.data, LENET[name]), 1)
    runs = collect(series, options)
    worlds = [
        (name, runs[f"{name} null"], runs[f"{name} leak"])
        for name in TRUTH_WORLD_NAMES
        if f"{name} null" in runs and f"{name} leak" in runs
    ]
    tables = [
        [world_row(*world) for world in worlds],
        [lenet_row(name, runs[name]) for name in LENET if name in runs],
    ]
    return report(tables, [bar for world in worlds for bar in world_bars(*world)])


if __name__ == "__main__":
    sys.exit(main())
