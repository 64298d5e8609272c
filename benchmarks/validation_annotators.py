"""Whether wrong annotations get a pure score named impure, and whether an impure one still is.

python benchmarks/validation_annotators.py --data DIR
"""

from __future__ import annotations

import sys
from functools import cache, partial

import numpy as np
import pandas as pd
from study import Bar, Series, collect, explained_by_chance, make_parser, mean, report

import conceptleak as cl
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.meaning.measure import study_meaning

N_RUNS = 20
N_CONCEPTS = 6
ROWS = (1000, 20_000)
# The distance between two states, in standard deviations of a score's noise.
SEPARATIONS = (2.0, 4.0)
# What the label adds to the first score, in the same unit.
IMPURITY = 1.0
READINGS = ["subtlety", "sphericity", "margin", "lobulation", "spiculation", "texture"]


def flipped(truth, labels, noise, rng, rate=0.1):
    return truth ^ (rng.random(truth.shape) < rate)


def missed(truth, labels, noise, rng):
    return truth & (rng.random(truth.shape) > 0.3)


def careless(truth, labels, noise, rng):
    return np.where(rng.random((len(truth), 1)) < 0.3, rng.integers(2, size=truth.shape), truth)


def swayed(truth, labels, noise, rng):
    return np.where(rng.random(truth.shape) < 0.2, labels[:, None], truth)


def hard_cases(truth, labels, noise, rng):
    """The annotator errs twice as often where the score's noise points the wrong way."""
    return flipped(truth, labels, noise, rng, np.where(noise * (truth - 0.5) < 0, 0.14, 0.07))


def neighbouring(truth, labels, noise, rng):
    return np.clip(truth + rng.choice([-1, 0, 1], truth.shape, p=[0.1, 0.8, 0.1]), 0, 3)


def confused(truth, labels, noise, rng):
    return np.where(rng.random(truth.shape) < 0.2, rng.integers(3, size=truth.shape), truth)


def blurred(truth, labels, noise, rng):
    return truth + 0.3 * rng.normal(size=truth.shape)


# Each world's kind of truth, and its annotator.
WORLDS = {
    "5 % flipped": ("binary", partial(flipped, rate=0.05)),
    "20 % flipped": ("binary", partial(flipped, rate=0.2)),
    "rare, 5 % flipped": ("rare", partial(flipped, rate=0.05)),
    "30 % missed": ("binary", missed),
    "careless rows": ("binary", careless),
    "swayed by the label": ("binary", swayed),
    "hard cases": ("binary", hard_cases),
    "grades": ("grades", neighbouring),
    "levels": ("levels", confused),
    "measurements": ("measurements", blurred),
    "radiologists": ("read", None),
    "radiologists' grades": ("read grades", None),
}


@cache
def readings(folder) -> np.ndarray:
    """(nodules, 4, concepts), of the nodules that four radiologists read."""
    table = pd.read_csv(folder / "lidc" / "readings.csv")
    table = table[table.groupby("nodule").reading.transform("size") == 4]
    return table.sort_values(["nodule", "reading"])[READINGS].to_numpy().reshape(-1, 4, N_CONCEPTS)


def draw(name, folder, n_rows, separation, impurity, rng) -> cl.ConceptData:
    """The label follows the true concepts. A radiologist's truth is the other three's median."""
    (kind, annotator), shape = WORLDS[name], (n_rows, N_CONCEPTS)
    if annotator is None:
        readers = rng.random((n_rows, 4)).argsort(axis=1)
        grades = readings(folder)[rng.integers(len(readings(folder)), size=(n_rows, 1)), readers]
        truth, noted = np.median(grades[:, 1:], axis=1), grades[:, 0]
        if kind == "read":
            cuts = np.array([3, 3, 3, 1, 1, 4])
            truth, noted = 1 * (truth > cuts), 1 * (noted > cuts)
    elif kind == "measurements":
        truth = rng.normal(size=shape) / 2
    else:
        n_states = {"grades": 4, "levels": 3}.get(kind, 2)
        truth = rng.choice(n_states, shape, p=[0.9, 0.1] if kind == "rare" else None)
    amounts = (truth - truth.mean(axis=0)) / truth.std(axis=0)
    labels = 1 * (amounts @ np.linspace(1.2, 0.4, N_CONCEPTS) + rng.logistic(size=n_rows) > 0)
    columns = np.eye(3)[truth].reshape(n_rows, -1) if kind == "levels" else truth
    noise = rng.normal(size=columns.shape)
    scores = separation * (columns - 0.5) + noise
    scores[:, 0] += impurity * (labels - 0.5)
    if kind == "read grades":
        scores = scores / separation + 0.5
    if annotator is not None:
        noted = annotator(truth, labels, noise, rng)
    names = [f"c{j // 3}::{j % 3}" for j in range(3 * N_CONCEPTS)] if kind == "levels" else None
    return cl.ConceptData.from_arrays(scores, labels, concepts=noted, names=names)


def run(name, folder, n_rows, separation, impurity, seed) -> dict:
    data = draw(name, folder, n_rows, separation, impurity, np.random.default_rng(seed))
    meaning = study_meaning(Design.of(single_targets(data)[0], seed, n_jobs=1)).meaning
    return {
        "as_annotated": meaning.p_value <= 0.05,
        "named": bool(meaning.worst),
        "first_named": "c0" in meaning.worst,
        "share": meaning.named_share.estimate,
        "undisputed_share": meaning.undisputed_share.estimate,
    }


def main() -> int:
    options = make_parser(__doc__, "validation-annotators", list(WORLDS)).parse_args()
    names = [name for name in options.only if options.data or WORLDS[name][1]]
    cases = [(n_rows, apart, 0.0) for n_rows in ROWS for apart in SEPARATIONS]
    cases += [(3000, apart, IMPURITY) for apart in SEPARATIONS]
    series = {
        f"{name} {case}": Series(partial(run, name, options.data, *case), N_RUNS)
        for name in names
        for case in cases
    }
    runs, table, bars = collect(series, options), [], []
    for name in names:
        pure, impure = (
            [one for case in cases if case[2] == added for one in runs[f"{name} {case}"]]
            for added in (0.0, IMPURITY)
        )
        n_named = sum(one["named"] for one in pure)
        table.append(
            {
                "Error": name,
                "Share": f"{mean(pure, 'share'):.3f}",
                "Undisputed": f"{mean(pure, 'undisputed_share'):.3f}",
                "Rejected as annotated": f"{mean(pure, 'as_annotated'):.0%}",
                "A pure score named": f"{n_named} of {len(pure)}",
                "The impure one named": f"{mean(impure, 'first_named'):.0%}",
            }
        )
        bars.append(Bar(name, "false alarms", n_named, "≤", explained_by_chance(len(pure))))
    return report([table], bars)


if __name__ == "__main__":
    sys.exit(main())
