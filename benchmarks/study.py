"""What the validation studies share: options, runs that resume, tables and bars."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import binom

from conceptleak.data.progress import track
from conceptleak.datasets.cache import cache_folder
from conceptleak.stats.parallel import serial_blas


class Series(NamedTuple):
    """`run` takes a seed, and gives a dict that JSON can hold."""

    run: Callable[[int], dict]
    n_runs: int


class Bar(NamedTuple):
    """`relation` is ≤ or ≥."""

    world: str
    name: str
    value: float
    relation: str
    limit: float

    @property
    def is_met(self) -> bool:
        return self.value <= self.limit if self.relation == "≤" else self.value >= self.limit


def make_parser(description: str, name: str, worlds: Sequence[str]) -> argparse.ArgumentParser:
    """`name` is that of the file that keeps the runs, and `worlds` are what --only may choose."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=os.environ.get("CONCEPTLEAK_DATA"))
    parser.add_argument("--cache", type=Path, default=cache_folder() / f"{name}.jsonl")
    parser.add_argument("--only", nargs="+", choices=worlds, default=worlds, metavar="WORLD")
    parser.add_argument("--fraction", type=float, default=1.0, help="of each world's runs")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--fresh", action="store_true", help="forget the kept runs")
    parser.add_argument("--kept", action="store_true", help="report the kept runs, and make none")
    return parser


def collect(series: Mapping[str, Series], options: argparse.Namespace) -> dict[str, list[dict]]:
    """Each series' runs, kept or made now. Every run gains its `seed` and CPU `run_seconds`.

    The series advance together, so a study that is stopped early has the same share of each.
    """
    done = {} if options.fresh else _read(options.cache)
    counts = {key: max(1, round(options.fraction * each.n_runs)) for key, each in series.items()}
    turns = sorted((index / n, key, index) for key, n in counts.items() for index in range(n))
    wanted = [(key, options.first_seed + index) for _, key, index in turns]
    if not options.kept and (missing := [job for job in wanted if job not in done]):
        workers = Parallel(n_jobs=options.jobs, return_as="generator")
        results = workers(delayed(_run)(series[key].run, key, seed) for key, seed in missing)
        options.cache.parent.mkdir(parents=True, exist_ok=True)
        with options.cache.open("w", encoding="utf-8") as log:
            log.writelines(json.dumps(run) + "\n" for run in done.values())
            log.flush()
            for run in track(results, "Validation runs", len(missing)):
                print(json.dumps(run), file=log, flush=True)
                done[run["series"], run["seed"]] = run
    runs: dict[str, list[dict]] = {key: [] for key in series}
    for key, seed in wanted:
        if (key, seed) in done:
            runs[key].append(done[key, seed])
    return {key: found for key, found in runs.items() if found}


def _read(cache: Path) -> dict[tuple[str, int], dict]:
    text = cache.read_text(encoding="utf-8") if cache.exists() else ""
    # A study that was killed can leave half a line.
    runs = map(json.loads, text[: text.rfind("\n") + 1].splitlines())
    return {(run["series"], run["seed"]): run for run in runs}


def _run(run: Callable[[int], dict], key: str, seed: int) -> dict:
    started = time.process_time()
    with serial_blas():
        found = run(seed)
    return {"series": key, "seed": seed, "run_seconds": time.process_time() - started, **found}


def mean(runs: Iterable[dict], key: str) -> float:
    return float(np.mean([run[key] for run in runs]))


def explained_by_chance(n_runs: int) -> int:
    """The 95th percentile of the number of false alarms, at a rate of 5 %."""
    return int(binom.ppf(0.95, n_runs, 0.05))


def report(tables: Iterable[Sequence[Mapping[str, str]]], bars: Sequence[Bar]) -> int:
    """Print the tables and then the bars, as Markdown. The exit status is 1 if a bar is missed."""
    checks = [
        {
            "World": bar.world,
            "Bar": bar.name,
            "Measured": f"{bar.value:.3g}",
            "Limit": f"{bar.relation} {bar.limit:g}",
            "Met": "yes" if bar.is_met else "NO",
        }
        for bar in bars
    ]
    sys.stdout.reconfigure(encoding="utf-8")
    for rows in filter(None, [*tables, checks]):
        for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
            print(f"| {' | '.join(cells)} |")
        print()
    return int(not all(bar.is_met for bar in bars))
