"""Peak memory and time of loading MIMIC-IV with a chartevents table of made rows.

    python benchmarks/chartevents.py [--rows 50000000]

This is harder than the real table: every stay is in the cohort, and one row in five is needed.
It needs about 15 bytes of temporary disk per row, and a system with `resource` (not Windows).
"""

import argparse
import gzip
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import numpy as np

import conceptleak as cl
from conceptleak.data.progress import track
from conceptleak.datasets.mimic_tables import COLUMNS, OPTIONAL_TABLE

ROWS_PER_STAY = 1000
LIMIT_GB = 4
START = "TIMESTAMP '2150-01-01'"

# Each stay has one planted lowest pressure, 30 + stay % 40, so the result can be checked.
CHARTEVENTS = f"""
    SELECT stay AS subject_id, stay AS hadm_id, stay AS stay_id, 1234 AS caregiver_id,
        {START} + to_minutes(step // 50 * 140 + step % 3) AS charttime, charttime AS storetime,
        coalesce(
            [220052, 220181, 225312, 220739, 223900, 223901, 223835, 226732, 223849, 229314]
                [step % 50 + 1],
            224000 + step % 50) AS itemid,
        CASE WHEN step = 500 THEN 30 + stay % 40 WHEN step % 50 BETWEEN 3 AND 5 THEN 1 + noise % 4
            ELSE 70 + noise % 30 END AS valuenum,
        CASE step % 50 WHEN 7 THEN 'Endotracheal tube' WHEN 8 THEN 'CMV/ASSIST/AutoFlow'
            ELSE valuenum::VARCHAR END AS value,
        'mmHg' AS valueuom, 0 AS warning
    FROM (
        SELECT range % $stays AS stay, range // $stays AS step, hash(range) AS noise
        FROM range($first, $last)
    )
"""


def make_tables(folder, n_stays):
    for table, columns in COLUMNS.items():
        if table not in (OPTIONAL_TABLE, "icu/chartevents"):
            (folder / table).parent.mkdir(exist_ok=True)
            (folder / f"{table}.csv").write_text(",".join(columns) + "\n", encoding="utf-8")
    selections = {
        "hosp/patients": "range AS subject_id, 'F' AS gender, 60 anchor_age, 2150 anchor_year",
        "hosp/admissions": f"range AS hadm_id, {START} AS admittime, 0 AS hospital_expire_flag",
        "icu/icustays": f"""range AS subject_id, range AS hadm_id, range AS stay_id,
            {START} AS intime, {START} + INTERVAL 47 HOURS AS outtime""",
    }
    for table, selection in selections.items():
        duckdb.sql(f"SELECT {selection} FROM range({n_stays})").write_csv(f"{folder / table}.csv")

    piece, n_rows, step = folder / "piece.csv", n_stays * ROWS_PER_STAY, 10**6
    with gzip.open(folder / "icu/chartevents.csv.gz", "wb", compresslevel=1) as packed:
        for first in track(range(0, n_rows, step), "Making rows, millions"):
            limits = {"stays": n_stays, "first": first, "last": min(first + step, n_rows)}
            duckdb.sql(CHARTEVENTS, params=limits).write_csv(str(piece), header=first == 0)
            with piece.open("rb") as rows:
                shutil.copyfileobj(rows, packed)


def load(folder, n_stays):
    os.environ["CONCEPTLEAK_CACHE"] = str(folder / "cache")
    started, cpu_started = time.perf_counter(), time.process_time()
    icu = cl.datasets.load("mimic-iv", folder)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started

    column, scaling = icu.features.index("mean_pressure"), icu.details["scaling"]
    assert sum(map(len, icu.splits.values())) == n_stays
    for split in icu.splits.values():
        pressure = split.inputs[:, column] * scaling["scale"][column] + scaling["mean"][column]
        np.testing.assert_allclose(pressure, 30 + split.ids % 40, atol=0.01)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, seconds, cpu_seconds


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    n_stays = parser.parse_args().rows // ROWS_PER_STAY
    with tempfile.TemporaryDirectory() as scratch:
        in_new_process(make_tables, Path(scratch), n_stays)
        peak, seconds, cpu_seconds = in_new_process(load, Path(scratch), n_stays)
    print(
        f"{n_stays * ROWS_PER_STAY:,} rows, {n_stays:,} stays: peak memory {peak:.2f} GB "
        f"(limit {LIMIT_GB}), {seconds:.0f} s, {cpu_seconds:.0f} s of CPU"
    )
    return int(peak > LIMIT_GB)


if __name__ == "__main__":
    sys.exit(main())
