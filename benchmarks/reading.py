"""Peak memory and CPU time of `conceptleak.read` on large files.

    python benchmarks/reading.py [--rows 1000000] [--concepts 112] [FORMAT ...]

Each file is read in a fresh process. Its peak resident memory, the interpreter and libraries
included, is set against the size of the arrays that come back. The status is 1 if Parquet or
.npz takes more than twice that; with few rows, the interpreter alone does.
It needs 1.4 GB of temporary disk, and a system with `resource` (not Windows).
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import conceptleak as cl

LIMIT = 2.0
FORMATS = ("npz", "int64.npz", "parquet", "lists.parquet")


def make(path, n_rows, n_concepts):
    """Write the file, and return sums by which to check what is read."""
    import pyarrow as pa
    import pyarrow.parquet

    random = np.random.default_rng(0)
    truth = random.integers(0, 2, (n_rows, n_concepts), dtype=np.uint8)
    logits = random.standard_normal((n_rows, n_concepts), dtype=np.float32)
    logits += truth
    labels = random.integers(0, 200, n_rows)
    if path.suffix == ".npz":
        concepts = truth.astype(np.int64) if "int64" in path.name else truth
        np.savez(path, logits=logits, concepts=concepts, labels=labels)
        return sums(logits, truth, labels)

    columns = {"label": labels}
    if "lists" in path.name:
        for name, values in {"concepts": truth, "logits": logits}.items():
            columns[name] = pa.FixedSizeListArray.from_arrays(values.ravel(), n_concepts)
    else:
        for suffix, values in {"true": truth, "logit": logits}.items():
            columns |= {f"c{j}_{suffix}": values[:, j] for j in range(n_concepts)}
    pyarrow.parquet.write_table(pa.table(columns), path)
    return sums(logits, truth, labels)


def sums(*arrays):
    return np.hstack([values.sum(axis=0, dtype=np.float64) for values in arrays])


def measure(path):
    read = cl.read
    started = time.process_time()
    data = read(path)
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    arrays = data.scores, data.concepts, data.labels
    return seconds, peak, sum(values.nbytes for values in arrays), sums(*arrays)


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--concepts", type=int, default=112)
    arguments = parser.parse_args()
    if unknown := set(arguments.formats) - set(FORMATS):
        parser.error(f"there is no format {min(unknown)}; choose from {', '.join(FORMATS)}")

    print("| File | Rows | On disk | As arrays | Peak memory | Peak ÷ arrays | CPU time |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    status, n_rows = 0, arguments.rows
    for name in arguments.formats:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"predictions.{name}"
            written = in_fresh_process(make, path, n_rows, arguments.concepts)
            seconds, peak, size, found = in_fresh_process(measure, path)
            sizes = " | ".join(f"{n / 1e6:,.0f} MB" for n in (path.stat().st_size, size, peak))
        np.testing.assert_allclose(found, written, rtol=1e-6)
        print(
            f"| {name} | {n_rows:,} | {sizes} | {peak / size:.2f} | {seconds:.1f} s |", flush=True
        )
        status |= peak > LIMIT * size
    return int(status)


if __name__ == "__main__":
    sys.exit(main())
