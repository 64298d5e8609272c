"""Audits with default settings, where the annotations are partly wrong.

python benchmarks/validation_annotators.py --data DIR
"""

from __future__ import annotations

import sys
from functools import partial

import numpy as np
from study import Bar, Series, collect, explained_by_chance, make_parser, mean, report
from worlds.annotators import WORLDS, Setting, draw

import conceptleak as cl

# A seed takes its rows from here in turn, and draws the rest of its setting.
ROWS = (1000, 3000, 20_000, 1000, 3000, 8000, 1000, 3000)
N_RUNS = 32
# 0.1 bits, for the three kinds of error in turn.
LEAKING = Setting(3000, 6, separation=4.0, is_entangled=False, rate=0.07, leak=1.0)
LEAKING_WORLDS = ("flipped", "missed", "careless")
LEAKS = {
    "leak": LEAKING,
    "leak-weak-scores": LEAKING._replace(separation=2.0),
    "leak-20-concepts": LEAKING._replace(n_concepts=20),
    "leak-100-concepts": LEAKING._replace(n_concepts=100),
}
WIDE = "100-concepts"


def audit(name: str, setting: Setting, seed: int, folder) -> dict:
    data, true_bits = draw(name, setting, seed, folder)
    result = cl.audit(data, random_state=seed, n_jobs=1)
    return {
        **setting._asdict(),
        **{question: answer.state for question, answer in result.answers.items()},
        "verdict": result.verdict,
        "rejects": (result.p_value or 1.0) <= 0.05,
        "relies": result.answers["reliance"].state in ("found", "faint", "misleading"),
        "impure": result.meaning.worst,
        "true_bits": true_bits,
        "bits": result.leakage.bits,
        "lower_bits": result.leakage.lower_bits,
        "annotated_reliance": result.head.leading.reliance,
        "undisputed": {k: v for k, v in vars(result.undisputed).items() if k != "disputed_cells"},
    }


def run_pure(name: str, folder, seed: int) -> dict:
    rng = np.random.default_rng([seed, 1, *name.encode()])
    setting = Setting(
        n_rows=ROWS[seed % len(ROWS)],
        n_concepts=6 if rng.random() < 0.7 or WORLDS.get(name, (0, 1))[1] is None else 20,
        separation=float(rng.choice([2, 4])),
        is_entangled=bool(rng.integers(2)),
        rate=float(rng.choice([0.02, 0.05, 0.1, 0.2])),
    )
    if name == WIDE:
        name, setting = "flipped", setting._replace(n_rows=3000, n_concepts=100)
    return audit(name, setting, seed, folder)


def run_leaking(setting: Setting, seed: int) -> dict:
    return audit(LEAKING_WORLDS[seed % len(LEAKING_WORLDS)], setting, seed, None)


def counted(runs: list[dict], holds) -> str:
    return f"{sum(bool(holds(run)) for run in runs)} of {len(runs)}"


def is_leak(run: dict) -> bool:
    return run["verdict"] == "leak"


def main() -> int:
    names = [*WORLDS, WIDE, *LEAKS]
    options = make_parser(__doc__, "validation-annotators", names).parse_args()
    series = {
        name: Series(partial(run_pure, name, options.data), N_RUNS)
        for name, (_, annotator) in WORLDS.items()
        if annotator or options.data
    }
    series[WIDE] = Series(partial(run_pure, WIDE, None), N_RUNS // 2)
    for name, setting in LEAKS.items():
        n_runs = 4 * N_RUNS if name == "leak" else N_RUNS // 2
        series[name] = Series(partial(run_leaking, setting), n_runs)
    runs = collect({name: one for name, one in series.items() if name in options.only}, options)

    pure = {name: found for name, found in runs.items() if name not in LEAKS}
    pure["all"] = [run for found in pure.values() for run in found]
    # A score that also follows another concept is impure, though it does not leak.
    false_alarms = [
        {
            "Error": name,
            "Rejected as annotated": counted(found, lambda run: run["rejects"]),
            "`leak`": counted(found, is_leak),
            "Reliance found": counted(found, lambda run: run["relies"]),
            "A score named impure": counted(
                [run for run in found if not run["is_entangled"]], lambda run: run["impure"]
            ),
        }
        for name, found in pure.items()
        if found
    ]
    power = [
        {
            "Model": name,
            "`leak`": counted(found, is_leak),
            "Its score named impure": counted(found, lambda run: "c0" in run["impure"]),
            "True bits": f"{mean(found, 'true_bits'):.3f}",
            "Bound": f"{mean(found, 'lower_bits'):.3f}",
            "It covers": counted(found, lambda run: run["lower_bits"] <= run["true_bits"]),
        }
        for name, found in runs.items()
        if name in LEAKS
    ]
    bars = [
        Bar(name, "false alarms", sum(map(is_leak, found)), "≤", explained_by_chance(len(found)))
        for name, found in pure.items()
        if found
    ]
    if "leak" in runs:
        bars.append(Bar("leak", "power", float(np.mean([*map(is_leak, runs["leak"])])), "≥", 0.9))
    return report([table for table in (false_alarms, power) if table], bars)


if __name__ == "__main__":
    sys.exit(main())
