"""`conceptleak.read` against `pandas.read_csv`, on long and on wide CSV files.

    python benchmarks/reading_text.py [--turns 3] [CASE ...]

Each time is the least CPU time of some turns, once both libraries are imported. Peak memory is
that of a fresh process that reads the file once. The status is 1 if a time is past its limit.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from reading import in_fresh_process, measure, sums

import conceptleak as cl

# Rows, concepts, decimals, and the limit on our time over pandas'.
CASES = {
    "long-numbers": (100_000, 112, 15, 1.3),
    "four-decimals": (100_000, 112, 4, 1.3),
    "wide": (2_000, 2_500, 4, 2.0),
}


def make(path, n_rows, n_concepts, decimals):
    """Write the file, and return sums by which to check what is read."""
    import pyarrow as pa
    import pyarrow.csv

    random = np.random.default_rng(0)
    truth = random.integers(0, 2, (n_concepts, n_rows))
    logits = (truth + random.standard_normal(truth.shape)).round(decimals)
    columns = {"label": random.integers(0, 10, n_rows)}
    for suffix, values in {"true": truth, "logit": logits}.items():
        columns |= {f"k{j}_{suffix}": column for j, column in enumerate(values)}
    pyarrow.csv.write_csv(pa.table(columns), path)
    return sums(logits.T, truth.T, columns["label"])


def race(path, n_turns):
    """The least CPU time of ours, and that of pandas.read_csv."""
    import pandas as pd

    def seconds(read):
        started = time.process_time()
        read(path)
        return time.process_time() - started

    return np.min([(seconds(cl.read), seconds(pd.read_csv)) for _ in range(n_turns)], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print("| CSV | Rows × columns | On disk | Ours | pandas | Ratio | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    status = 0
    for name in arguments.cases:
        n_rows, n_concepts, decimals, limit = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "predictions.csv"
            written = in_fresh_process(make, path, n_rows, n_concepts, decimals)
            _, peak, _, found = in_fresh_process(measure, path)
            ours, theirs = in_fresh_process(race, path, arguments.turns)
            size = path.stat().st_size
        np.testing.assert_allclose(found, written, rtol=1e-9)
        print(
            f"| {name} | {n_rows:,} × {2 * n_concepts + 1:,} | {size / 1e6:.0f} MB | {ours:.2f} s "
            f"| {theirs:.2f} s | {ours / theirs:.2f} | {peak / 1e6:.0f} MB |",
            flush=True,
        )
        status |= ours > limit * theirs
    return int(status)


if __name__ == "__main__":
    sys.exit(main())
