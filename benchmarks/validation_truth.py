"""The audit's level and power for each kind of truth and target, for docs/validation.md.

    python benchmarks/validation_truth.py --jobs 4

Runs are kept, so a stopped study resumes; give --fresh after a change to the audit. The real cases
need lenet-outputs/ and morpho-mnist/ in --data or $CONCEPTLEAK_DATA.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from study import Bar, Series, collect, explained_by_chance, make_parser, mean, report
from worlds.truth_worlds import TRUTH_WORLD_NAMES, make_truth_world

import conceptleak as cl

BITS = 0.2
NULL_RUNS, LEAKY_RUNS = 100, 20
MODEL_BASED_RATE = 0.07
LENET_NULL = "lenet-null"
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


def lenet_rows(folder: Path, split: str, table: str) -> cl.ConceptData:
    """The sequential LeNet, given the six measurements that its concepts were cut from."""
    data = cl.read(folder / "lenet-outputs" / "sequential" / f"{split}.npz")
    measurements = pd.read_csv(folder / "morpho-mnist" / f"{table}-morpho.csv", index_col=0)
    return replace(data.with_inputs(given=measurements.iloc[: len(data)]), exact_truth=True)


def run_lenet(folder: Path, has_training_rows: bool, seed: int) -> dict:
    train = lenet_rows(folder, "train", "train") if has_training_rows else None
    test = lenet_rows(folder, "test", "t10k")
    return summary(cl.audit(test, train=train, random_state=seed, n_jobs=1))


@cache
def lenet_from_measurements(folder: Path) -> tuple[cl.ConceptData, np.ndarray]:
    """The LeNet's test rows, and what a network on the six measurements predicts of its logits."""
    train, test = (lenet_rows(folder, *names) for names in (("train", "train"), ("test", "t10k")))
    inputs = [np.column_stack(list(rows.given.values())) for rows in (train, test)]
    network = make_pipeline(
        StandardScaler(), MLPRegressor(hidden_layer_sizes=(64, 64), max_iter=30, random_state=0)
    )
    with warnings.catch_warnings(action="ignore"):
        network.fit(inputs[0], train.scores)
    return test, network.predict(inputs[1])


def run_lenet_null(folder: Path, seed: int) -> dict:
    """Real measurements and digits. Each score is a function of the measurements, plus the
    residual of another row, so nothing leaks beyond them."""
    data, followed = lenet_from_measurements(folder)
    rows, donors = np.random.default_rng(seed).permutation(len(data))[:4000].reshape(2, -1)
    scores = followed[rows] + (data.scores - followed)[donors]
    return summary(cl.audit(replace(data.take(rows), scores=scores), random_state=seed, n_jobs=1))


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
    names = [*TRUTH_WORLD_NAMES, *LENET, LENET_NULL]
    options = make_parser(__doc__, "validation_truth", names).parse_args()
    series = {}
    for name in options.only:
        if name in TRUTH_WORLD_NAMES:
            series[f"{name} null"] = Series(partial(run_world, name, 0.0), NULL_RUNS)
            series[f"{name} leak"] = Series(partial(run_world, name, BITS), LEAKY_RUNS)
        elif options.data and name == LENET_NULL:
            series[name] = Series(partial(run_lenet_null, options.data), LEAKY_RUNS)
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
    bars = [bar for world in worlds for bar in world_bars(*world)]
    if null := runs.get(LENET_NULL):
        bars.append(
            Bar(LENET_NULL, "false leak rate", mean(null, "is_leak"), "≤", MODEL_BASED_RATE)
        )
    return report(tables, bars)


if __name__ == "__main__":
    sys.exit(main())
