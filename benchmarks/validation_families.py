"""The audit on random worlds whose true concepts seldom repeat, and that it was not built on.

    python benchmarks/validation_families.py [--data DIR] [--only SERIES ...] [--fraction F]

It prints tables for docs/validation.md, and exits with 1 if a bar is missed.
Each run is kept as soon as it ends, so a study that is stopped resumes. The series `cub` needs the
annotations of CUB's validation images, in cub/ under --data or $CONCEPTLEAK_DATA.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from study import Bar, Series, collect, make_parser, mean, report
from worlds.families import UNSEEN_FAMILIES, Encoder, make_family_world

import conceptleak as cl

TITLES = {
    "none": "no leak",
    "own": "leak in a score of its own",
    "entangled": "leak in entangled scores",
    "cub": "CUB's concepts, no leak",
}
RUNS = {"none": 200, "own": 60, "entangled": 40, "cub": 20}
CUB_FILES = (
    "derived/image_attribute_labels_val.txt.gz",
    "derived/koh_attributes_112.csv",
    "derived/koh_class_concepts_112.csv",
    "CUB_200_2011/image_class_labels.txt",
)


def audit(data: cl.ConceptData, leaking: np.ndarray, seed: int) -> dict:
    result = cl.audit(data, random_state=seed, n_jobs=1)
    flagged = np.array([concept.detected for concept in result.concepts])
    return {
        "shape": [*data.scores.shape, len(result.classes)],
        "verdict": result.verdict,
        "basis": result.basis,
        "bits": result.leakage.bits,
        "lower_bits": result.leakage.lower_bits,
        "ceiling_bits": result.leakage.ceiling_bits,
        "any_path": any(path.detected for path in result.paths),
        "true_carrier": bool(flagged[leaking].any()),
        "false_carrier": bool(flagged[~leaking].any()),
    }


def run_family(series: str, seed: int) -> dict:
    family = UNSEEN_FAMILIES[seed % len(UNSEEN_FAMILIES)]
    world = make_family_world(family, None if series == "none" else series, random_state=seed)
    of_labels = world.posterior[np.arange(len(world.data)), world.data.labels]
    return {
        "family": family,
        "entanglement": world.encoder.entanglement,
        "truth": world.leakage_bits,
        "true_ceiling_bits": float(-np.log2(of_labels).mean()),
        **audit(world.data, world.leaking, seed),
    }


@cache
def read_cub(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The workers' answers for each image, its species, and each species' usual concepts."""
    answers, attributes, usual, species = (folder / name for name in CUB_FILES)
    table = pd.read_csv(answers, sep=" ", header=None).pivot(index=0, columns=1, values=2)
    return (
        table[pd.read_csv(attributes)["attribute_id"]].to_numpy(float),
        pd.read_csv(species, sep=" ", header=None, index_col=0).loc[table.index, 1].to_numpy() - 1,
        pd.read_csv(usual).iloc[:, 2:].to_numpy(float),
    )


def run_cub(folder: Path, seed: int) -> dict:
    """Real concepts and labels. The scores follow the species that the concepts suggest."""
    rng = np.random.default_rng(seed)
    concepts, species, usual = read_cub(folder)
    columns = rng.permutation(concepts.shape[1])[: rng.integers(40, 113)]
    concepts, usual = concepts[:, columns], usual[:, columns]
    # Related species are neighbours in the list, so runs of them make coarser classes.
    classes = np.arange(len(usual)) // rng.choice([4, 10, 20, 50, 100])
    guesses = softmax(0.75 * (2 * concepts - 1) @ usual.T - 0.25 * usual.sum(axis=1), axis=1)
    encoder = Encoder.draw(len(columns), rng, unseen=True)
    posterior = guesses @ np.eye(classes.max() + 1)[classes]
    noise = encoder.draw_noise(len(concepts), rng)
    scores = encoder.scores(concepts, guesses @ usual, posterior, noise, rng)
    data = cl.ConceptData.from_arrays(
        scores, classes[species], concepts=concepts, scale="logit", exact_truth=True
    )
    return {"truth": 0.0, **audit(data, np.zeros(len(columns), dtype=bool), seed)}


def count(runs: list[dict], verdict: str) -> int:
    return sum(run["verdict"] == verdict for run in runs)


def count_too_high(runs: list[dict]) -> int:
    return sum(run["lower_bits"] > run["truth"] for run in runs)


def rmse(runs: list[dict]) -> float:
    return float(np.sqrt(np.mean([(run["bits"] - run["truth"]) ** 2 for run in runs])))


def series_row(series: str, runs: list[dict]) -> dict[str, str]:
    return {
        "Worlds": TITLES[series],
        "Runs": str(len(runs)),
        "`exact`": str(sum(run["basis"] == "exact" for run in runs)),
        **{
            f"`{each}`": str(count(runs, each)) for each in ("leak", "inconclusive", "not_detected")
        },
        "Any path": str(sum(run["any_path"] for run in runs)),
        "True carrier": str(sum(run["true_carrier"] for run in runs)),
        "False carrier": str(sum(run["false_carrier"] for run in runs)),
        "`lower_bits`": f"{mean(runs, 'lower_bits'):.3f}",
        "Bound too high": str(count_too_high(runs)),
    }


def family_rows(runs: dict[str, list[dict]]) -> Iterator[dict[str, str]]:
    for family in UNSEEN_FAMILIES:
        nulls, leaks = (
            [run for run in runs.get(series, ()) if run["family"] == family]
            for series in ("none", "own")
        )
        if nulls and leaks:
            missed = mean(leaks, "ceiling_bits") - mean(leaks, "true_ceiling_bits")
            yield {
                "Family": f"`{family}`",
                "False `leak`": f"{count(nulls, 'leak')} of {len(nulls)}",
                "Leak found": f"{count(leaks, 'leak')} of {len(leaks)}",
                "`bits`": f"{mean(leaks, 'bits'):.3f}",
                "RMSE": f"{rmse(leaks):.3f}",
                "Baseline's excess": f"{missed:.2f}",
            }


def bars(series: str, runs: list[dict]) -> Iterator[Bar]:
    bar, n_runs = partial(Bar, TITLES[series]), len(runs)
    if series == "none":
        yield bar("share of `leak`", count(runs, "leak") / n_runs, "≤", 0.07)
    elif series == "own":
        yield bar("share of `leak`", count(runs, "leak") / n_runs, "≥", 0.85)
        yield bar("RMSE", rmse(runs), "≤", 0.06)
        yield bar("share of bounds above the truth", count_too_high(runs) / n_runs, "≤", 0.07)
    elif series == "entangled":
        yield bar("share of `not_detected`", count(runs, "not_detected") / n_runs, "≤", 0.05)


def main() -> int:
    options = make_parser(__doc__, "validation_families", list(RUNS)).parse_args()
    series = {
        name: Series(partial(run_family, name), RUNS[name])
        for name in options.only
        if name != "cub"
    }
    if "cub" in options.only:
        if options.data and all((options.data / "cub" / name).exists() for name in CUB_FILES):
            series["cub"] = Series(partial(run_cub, options.data / "cub"), RUNS["cub"])
        else:
            print(f"Leaving out `cub`, which needs {', '.join(CUB_FILES)}.", file=sys.stderr)
    runs = collect(series, options)
    tables = [[series_row(*each) for each in runs.items()], list(family_rows(runs))]
    return report(tables, [bar for each in runs.items() for bar in bars(*each)])


if __name__ == "__main__":
    sys.exit(main())
