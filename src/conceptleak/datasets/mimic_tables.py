"""MIMIC-IV's raw tables, streamed through DuckDB down to one row per stay."""

from __future__ import annotations

import csv
import gzip
import tempfile
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from conceptleak.data.errors import InputError, quoted, require
from conceptleak.data.progress import say, track
from conceptleak.data.types import Array
from conceptleak.datasets.sources import damaged, reading

_ID, _TIME, _NUMBER, _TEXT = "BIGINT", "TIMESTAMP", "DOUBLE", "VARCHAR"
_EVENT = {"stay_id": _ID, "itemid": _ID}
_VALUES = {"charttime": _TIME, "value": _TEXT, "valuenum": _NUMBER}
_SPAN = {"starttime": _TIME, "endtime": _TIME}
# The types are spelt out: a guess from the first rows can round later decimals away.
COLUMNS: dict[str, dict[str, str]] = {
    "hosp/patients": {"subject_id": _ID, "gender": _TEXT, "anchor_age": _ID, "anchor_year": _ID},
    "hosp/admissions": {"hadm_id": _ID, "admittime": _TIME, "hospital_expire_flag": _ID},
    "hosp/labevents": {"subject_id": _ID, "specimen_id": _ID, "itemid": _ID, **_VALUES},
    "icu/icustays": {
        "subject_id": _ID,
        "hadm_id": _ID,
        "stay_id": _ID,
        "intime": _TIME,
        "outtime": _TIME,
    },
    "icu/chartevents": {**_EVENT, **_VALUES},
    "icu/inputevents": {
        **_EVENT,
        **_SPAN,
        "rate": _NUMBER,
        "rateuom": _TEXT,
        "patientweight": _NUMBER,
    },
    "icu/outputevents": {**_EVENT, "charttime": _TIME, "value": _NUMBER},
    "icu/procedureevents": {**_EVENT, **_SPAN},
}
OPTIONAL_TABLE = "icu/procedureevents"
_RULES = resources.files("conceptleak.datasets") / "mimic_worst.sql"
_MEMORY_LIMIT = "2GB"
_MOST_THREADS = 8  # each has its own read buffers
_MEGABYTE = 10**6
_ANNOUNCED_BYTES = 20 * _MEGABYTE

_COHORT = """
    CREATE TABLE cohort AS
    SELECT subject_id, stay_id, intime, hospital_expire_flag AS died, gender = 'M' AS is_male,
        anchor_age + year(admittime) - anchor_year AS age,
        intime - INTERVAL 6 HOURS AS opens, least(outtime, intime + INTERVAL 48 HOURS) AS closes
    FROM icustays JOIN patients USING (subject_id) JOIN admissions USING (hadm_id)
    WHERE subject_id IN (SELECT subject_id FROM icustays GROUP BY ALL HAVING count(*) = 1)
        AND age BETWEEN 18 AND 90 AND died IS NOT NULL AND epoch(outtime - intime) / 3600 <= ?
"""
_EVENTS = {
    # Laboratory results carry no stay, so they are matched by patient and time.
    "hosp/labevents": """
        CREATE TABLE labs AS
        SELECT stay_id, specimen_id, itemid, charttime, value, valuenum
        FROM {rows} JOIN cohort USING (subject_id)
        WHERE itemid IN (51265, 50885, 50912, 50821, 50816, 52033)
            AND charttime BETWEEN opens AND closes
    """,
    # Chartings up to 14 hours outside the window can still decide a value inside it.
    "icu/chartevents": """
        CREATE TABLE charted AS
        SELECT stay_id, itemid, charttime, trim(value) AS value, valuenum
        FROM {rows} JOIN cohort USING (stay_id)
        WHERE itemid IN (
                220052, 220181, 225312, 220739, 223900, 223901, 223835, 226732, 223849, 229314)
            AND charttime BETWEEN opens - INTERVAL 14 HOURS AND closes + INTERVAL 14 HOURS
    """,
    "icu/inputevents": """
        CREATE TABLE infusions AS
        SELECT stay_id, itemid, rate, rateuom, patientweight
        FROM {rows} JOIN cohort USING (stay_id)
        WHERE itemid IN (221906, 221289, 221662, 221653) AND rate > 0
            AND starttime <= closes AND endtime >= opens
    """,
    "icu/outputevents": """
        CREATE TABLE outputs AS
        SELECT stay_id, itemid, charttime, value
        FROM {rows} SEMI JOIN cohort USING (stay_id)
        WHERE itemid IN (
            226557, 226558, 226559, 226560, 226561, 226563, 226564, 226565, 226567, 226584,
            227488, 227489)
    """,
}
_HAS_VENTILATION_TEXT = """
    SELECT count(*) > 0 FROM charted
    WHERE itemid IN (226732, 223849, 229314) AND regexp_matches(value, '[A-Za-z]')
"""
_INTUBATIONS = """
    INSERT INTO intubations SELECT stay_id, starttime, endtime FROM {rows} WHERE itemid = 225792
"""


def worst_values(files: Mapping[str, Path], max_hours: float) -> dict[str, Array]:
    """The cohort's columns, and `from_procedures`: whether ventilation had to come from those.

    `files` has a path for each table in `COLUMNS`.
    """
    duckdb = require("duckdb", extra="datasets", purpose="Reading MIMIC-IV")
    with (
        tempfile.TemporaryDirectory(prefix="conceptleak-") as scratch,
        duckdb.connect(
            config={"memory_limit": _MEMORY_LIMIT, "temp_directory": scratch}
        ) as database,
    ):
        database.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
        database.execute(f"SET threads = least(current_setting('threads'), {_MOST_THREADS})")

        def read(table: str, statement: str) -> None:
            try:
                _read(database, files[table], COLUMNS[table], statement)
            except (duckdb.DataError, duckdb.IOException, duckdb.InvalidInputException) as error:
                lines = [line for line in str(error).splitlines() if line.strip()]
                cause = (line for line in lines[:3] if not line.startswith("Original Line"))
                raise damaged(files[table], "; ".join(cause)) from error

        for table in ("hosp/patients", "hosp/admissions", "icu/icustays"):
            read(table, f"CREATE TABLE {table.partition('/')[2]} AS FROM {{rows}}")
        _check_links(database, files)
        database.execute(_COHORT, [max_hours])
        for table, statement in _EVENTS.items():
            read(table, statement)

        database.execute(
            f"CREATE TABLE intubations (stay_id {_ID}, starttime {_TIME}, endtime {_TIME})"
        )
        from_procedures = OPTIONAL_TABLE in files and not _one(database, _HAS_VENTILATION_TEXT)
        if from_procedures:
            read(OPTIONAL_TABLE, _INTUBATIONS)
        database.execute(_RULES.read_text(encoding="utf-8"))
        stays = database.execute("FROM worst ORDER BY id").df()
    types = {name: "int64" if name in ("id", "died") else "float64" for name in stays}
    columns = {name: column.to_numpy() for name, column in stays.astype(types).items()}
    return columns | {"from_procedures": np.array(from_procedures)}


def _one(database: Any, query: str) -> Any:
    return database.execute(query).fetchone()[0]


def _check_links(database: Any, files: Mapping[str, Path]) -> None:
    """A join would silently drop the stays that a shortened table no longer describes."""
    for table, key in (("patients", "subject_id"), ("admissions", "hadm_id")):
        lost = _one(database, f"SELECT min({key}) FROM icustays ANTI JOIN {table} USING ({key})")
        if lost is not None:
            raise damaged(files[f"hosp/{table}"], f"it lacks {key} {lost}, which icustays names")


def _read(database: Any, path: Path, wanted: Mapping[str, str], statement: str) -> None:
    """Run a statement in which `{rows}` stands for the wanted columns of a file."""
    with reading(path):
        with path.open("rb") as stream:
            is_packed = stream.read(2) == b"\x1f\x8b"
        with (gzip.open if is_packed else open)(path, "rt", encoding="utf-8-sig") as text:
            header = [name.lower() for name in next(csv.reader([text.readline(10_000)]), [])]
    absent = [name for name in wanted if name not in header]
    if absent:
        raise InputError(
            f"{path} lacks the column {quoted(absent)}.\n"
            "Use the table of MIMIC-IV 2.0 or later, as published."
        )
    if (size := path.stat().st_size) > _ANNOUNCED_BYTES:
        say(f"Reading {path.name} ({size // _MEGABYTE:,} MB); later runs reuse the result.")
    if is_packed:
        _check_gzip(path)
    columns = {name: wanted.get(name, _TEXT) for name in header}
    rows = f"""(
        SELECT {", ".join(wanted)} FROM read_csv(
            $path, columns = $columns, compression = $compression, header = true,
            auto_detect = false, hive_partitioning = false, delim = ',', quote = '"', escape = '"')
    )"""
    database.execute(
        statement.format(rows=rows),
        {"path": str(path), "columns": columns, "compression": "gzip" if is_packed else "none"},
    )


def _check_gzip(path: Path) -> None:
    """Unpack a file for the sake of its checksum, which DuckDB ignores."""
    with reading(path), gzip.open(path) as stream:
        for _ in track(iter(lambda: stream.read(_MEGABYTE), b""), f"Checking {path.name}, MB"):
            pass
