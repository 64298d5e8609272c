"""Time of measuring all of MNIST, and the difference from independent measurements.

    python benchmarks/morphometry.py DATA

DATA holds mnist/, and morpho-mnist/ with train-morpho.csv and t10k-morpho.csv.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import conceptleak as cl
from conceptleak.datasets.mnist import read_mnist

LIMIT_SECONDS = 180
# Median differences: radians for slant, shares for the rest.
LIMITS = {
    "area": 0.01,
    "length": 0.05,
    "thickness": 0.03,
    "slant": 0.005,
    "width": 0.01,
    "height": 0.01,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    images = np.concatenate([images for images, _ in read_mnist(data)])
    tables = (
        pd.read_csv(data / "morpho-mnist" / f"{part}-morpho.csv") for part in ("train", "t10k")
    )
    reference = pd.concat(tables, ignore_index=True)

    started, cpu_started = time.perf_counter(), time.process_time()
    ours = cl.datasets.morphometrics(images)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    print(f"{len(ours):,} images: {seconds:.0f} s, {cpu_seconds:.0f} s of CPU")

    within_limits = cpu_seconds <= LIMIT_SECONDS
    for measure, limit in LIMITS.items():
        unit = 1 if measure == "slant" else reference[measure]
        difference = ((ours[measure] - reference[measure]).abs() / unit).median()
        print(f"{measure:10} median difference {difference:.5f} (limit {limit})")
        within_limits &= difference <= limit
    return int(not within_limits)


if __name__ == "__main__":
    sys.exit(main())
