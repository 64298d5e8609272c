"""The named share and the within-class AUC, on worlds where they are known and on real models.

python benchmarks/validation_meaning.py --data DIR
"""

from __future__ import annotations

import sys
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from study import Bar, Series, collect, explained_by_chance, make_parser, mean, report

import conceptleak as cl
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.meaning.measure import study_meaning

N_RUNS = 200
N_CONCEPTS = 10
POPULATION = 400_000


class World(NamedTuple):
    n_rows: int
    class_shares: tuple[float, ...]
    truth: str = "binary"
    rows_per_patient: int = 1


WORLDS = {
    "class-level": World(1500, (0.02,) * 50, "class-level"),
    "class-level-200": World(200, (0.02,) * 50, "class-level"),
    "per-row": World(650, (0.4, 0.3, 0.2, 0.1)),
    "rare-outcome": World(2000, (0.95, 0.05)),
    "patients": World(1200, (0.5, 0.3, 0.2), rows_per_patient=4),
    "grades": World(650, (0.5, 0.3, 0.2), "grades"),
    "measurements": World(650, (0.5, 0.3, 0.2), "measurements"),
}
MODELS = {
    "cub-sequential": "model-outputs/cub-sequential/test.npz",
    "cub-joint": "model-outputs/cub-joint/test.npz",
    "lenet": "lenet-outputs/sequential/test.npz",
}


def draw(
    world: World, impurity: float, n_rows: int, seed: int
) -> tuple[cl.ConceptData, np.ndarray]:
    """Rows, and their scores without noise. The noise is heavy-tailed, shared between scores, and
    larger where the concept is present."""
    fixed, rng = np.random.default_rng(12345), np.random.default_rng(seed)
    tendencies, offsets = fixed.normal(size=(2, len(world.class_shares), N_CONCEPTS))
    patients = np.arange(n_rows) // world.rows_per_patient
    labels = rng.choice(len(world.class_shares), n_rows, p=world.class_shares)[patients]
    amounts = tendencies[labels]
    if world.truth != "class-level":
        amounts = 0.7 * amounts + rng.normal(size=amounts.shape)[patients]
    truth = {"grades": np.digitize(amounts, [-0.5, 0.5, 1.2]), "measurements": amounts}.get(
        world.truth, amounts > 0.4
    )
    signal = 3 * np.tanh(truth / 1.5) - 1 + impurity * offsets[labels]
    noise = rng.standard_t(5, signal.shape)[patients] + rng.normal(size=(n_rows, 1))
    scores = signal + 0.6 * noise * np.where(amounts > 0.4, 1.4, 0.8)
    groups = patients if world.rows_per_patient > 1 else None
    inputs = {"concepts": truth * 1, "groups": groups, "exact_truth": True}
    return cl.ConceptData.from_arrays(scores, labels, **inputs), signal


@cache
def true_values(name: str, impurity: float) -> tuple[float, np.ndarray, float | None]:
    """From the noiseless scores of a large population: pooled, each concept's, and the AUC."""
    data, signal = draw(WORLDS[name], impurity, POPULATION, 10**6)
    by_concept = []
    for column, truth in zip(signal.T, data.concepts.T, strict=True):
        states = pd.qcut(truth, 200) if WORLDS[name].truth == "measurements" else truth
        by_concept.append(pd.Series(column).groupby(states, observed=True).transform("mean").var())
    shares = np.minimum(by_concept / signal.var(axis=0, ddof=1), 1.0)
    pooled = np.average(shares, weights=signal.var(axis=0) / data.scores.var(axis=0))
    if not impurity:
        pooled, shares = 1.0, np.ones(N_CONCEPTS)
    return float(pooled), shares, _population_auc(data) if WORLDS[name].truth == "binary" else None


def _population_auc(data: cl.ConceptData) -> float:
    """Random pairs of rows, kept where they share a class and differ in the concept."""
    others = np.random.default_rng(0).permutation(len(data))
    is_pair = (data.labels == data.labels[others])[:, None] & (
        data.concepts > data.concepts[others]
    )
    return float((data.scores > data.scores[others])[is_pair].mean())


def holds(interval, truth: float | None) -> bool | None:
    return (
        None if interval is None or truth is None else bool(interval.low <= truth <= interval.high)
    )


def judge(data: cl.ConceptData, seed: int):
    return study_meaning(Design.of(single_targets(data)[0], seed, n_jobs=1))


def run_world(name: str, impurity: float, seed: int) -> dict:
    data, _ = draw(WORLDS[name], impurity, WORLDS[name].n_rows, seed)
    found = judge(data, seed)
    pooled, concepts = found.meaning, found.concepts
    share, shares, area = true_values(name, impurity)
    each = [holds(c.named_share, true) for c, true in zip(concepts, shares, strict=True)]
    return {
        "truth": share,
        "estimate": pooled.named_share.estimate,
        "covers": holds(pooled.named_share, share),
        "each_covers": float(np.mean([held for held in each if held is not None])),
        "auc_covers": holds(pooled.within_class_auc, area),
        "rejects": pooled.p_value <= 0.05,
    }


@cache
def real_model(file) -> tuple[cl.ConceptData, np.ndarray]:
    data = cl.read(file)
    return data, np.unique(data.labels, return_inverse=True)[1]


def run_model(file, n_rows: int, seed: int) -> dict:
    """Truth for some random rows of at most ten concepts, against those concepts on all rows."""
    (data, codes), rng = real_model(file), np.random.default_rng(seed)
    chosen = rng.permutation(len(data.schema.concepts))[:N_CONCEPTS]
    schema, columns = data.schema.select([data.schema.concepts[index] for index in sorted(chosen)])
    part = cl.ConceptData.from_arrays(
        data.scores[:, columns], codes, concepts=data.concepts[:, columns], names=schema.names
    )
    rows = rng.choice(len(data), n_rows, replace=False)
    whole = judge(part, seed).meaning.named_share.estimate
    pooled = judge(part.take(rows), seed).meaning
    if pooled is None or (share := pooled.named_share) is None:
        return {"answered": False}
    width = (share.high - share.low) / 2
    return {
        "answered": True,
        "width": width,
        "error": share.estimate - whole,
        "covers": holds(share, whole),
    }


def main() -> int:
    options = make_parser(__doc__, "validation-meaning", [*WORLDS, *MODELS]).parse_args()
    worlds = {
        f"{name}, {kind}": Series(partial(run_world, name, impurity), N_RUNS)
        for name in WORLDS
        for kind, impurity in (("pure", 0.0), ("impure", 0.5))
        if name in options.only
    }
    models = {
        f"{name}, {n_rows} rows": Series(
            partial(run_model, options.data / file, n_rows), N_RUNS // 4
        )
        for name, file in MODELS.items()
        for n_rows in (100, 200, 400)
        if name in options.only and options.data
    }
    runs = collect(worlds | models, options)
    made, real, bars = [], [], []
    for key, found in runs.items():
        if key in models:
            answered = [run for run in found if run["answered"]]
            real.append(
                {
                    "Model": key,
                    "Answered": f"{len(answered)} of {len(found)}",
                    "Half-width": f"{mean(answered, 'width'):.3f}",
                    "RMSE": f"{np.sqrt(np.mean([run['error'] ** 2 for run in answered])):.3f}",
                    "Covers": f"{mean(answered, 'covers'):.0%}",
                }
            )
            continue
        areas = [run for run in found if run["auc_covers"] is not None]
        n_rejected = sum(run["rejects"] for run in found)
        made.append(
            {
                "World": key,
                "Rows": f"{WORLDS[key.split(',')[0]].n_rows:,}",
                "Truth": f"{found[0]['truth']:.3f}",
                "Mean": f"{mean(found, 'estimate'):.3f}",
                "Covers": f"{mean(found, 'covers'):.1%}",
                "Each covers": f"{mean(found, 'each_covers'):.1%}",
                "AUC covers": f"{mean(areas, 'auc_covers'):.1%}" if areas else "",
                "Test rejects": f"{n_rejected} of {len(found)}",
            }
        )
        bars.append(Bar(key, "the interval covers", mean(found, "covers"), "≥", 0.9))
        if key.endswith(", pure"):
            bars.append(Bar(key, "false alarms", n_rejected, "≤", explained_by_chance(len(found))))
    return report([table for table in (made, real) if table], bars)


if __name__ == "__main__":
    sys.exit(main())
