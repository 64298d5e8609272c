"""What 1,000 columns of metadata add to an audit of 100,000 rows.

    python benchmarks/sources.py

Of the columns, 800 are measurements with gaps, 100 are counts, 90 are text and 10 are dates. Memory
is the rise in the process's peak on Linux. The user's own table is there in both audits.
"""

from __future__ import annotations

import resource
import time

import numpy as np
import pandas as pd
from worlds.source_worlds import SourceWorld

import conceptleak as cl

N_ROWS = 100_000


def table(source):
    rng = np.random.default_rng(0)
    words = np.array([f"kind {index}" for index in range(20)], dtype=object)
    makers = {
        800: lambda: np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.random(N_ROWS)),
        100: lambda: rng.integers(100, size=N_ROWS),
        90: lambda: words[rng.integers(len(words), size=N_ROWS)],
        10: lambda: np.datetime64("2020-01-01") + rng.integers(1000, size=N_ROWS),
    }
    columns = {f"{count} {at}": make() for count, make in makers.items() for at in range(count)}
    return pd.DataFrame(columns | {"800 0": source}, copy=False)


def cost(data, metadata):
    """CPU seconds, and the process's peak so far in GB."""
    started = time.process_time()
    audit = cl.audit(data, metadata=metadata, n_jobs=1)
    seconds = time.process_time() - started
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{audit.n_candidates:,} candidates: {seconds:.1f} s, {peak / 1e9:.2f} GB", flush=True)
    assert [source.name for source in audit.sources][:1] == ["800 0"] * bool(audit.n_candidates)
    return np.array([seconds, peak / 1e9])


if __name__ == "__main__":
    world = SourceWorld(N_ROWS, n_candidates=5)(0)
    frame, data = table(world.metadata["source"]), world.with_inputs(metadata={})
    cl.audit(world.take(slice(3000)), n_jobs=1)  # Imports and compiling are no part of it.
    seconds, gigabytes = -cost(data, None) + cost(data, frame)
    print(f"Added: {seconds:.1f} s and {gigabytes:.2f} GB")
    raise SystemExit(int(seconds > 10 or gigabytes > 1))
