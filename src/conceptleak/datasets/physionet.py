"""The PhysioNet/CinC Challenge 2012 (Silva, Moody, Scott, Celi and Mark): 12,000 ICU stays."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from conceptleak.data.errors import Notice, quoted
from conceptleak.data.progress import track
from conceptleak.data.types import Array
from conceptleak.datasets import cache, icu
from conceptleak.datasets.dataset import Dataset
from conceptleak.datasets.sources import Publisher, archived_files, damaged, reading
from conceptleak.io.atomic import PathLike

_SETS = "abc"
# Checked on download only: a user's own copy may have been repacked.
_SHA256 = {
    "set-a.tar.gz": "8cb250f179cd0952b4b9ebcf8954b63d70383131670fac1cfee13deaa13ca920",
    "set-b.tar.gz": "b1637a2a423a8e76f8f087896cfc5fdf28f88519e1f4e874fbda69b2a64dac30",
    "set-c.tar.gz": "a4a56b95bcee4d50a3874fe298bf2998f2ed0dd98a676579573dc10419329ee1",
    "Outcomes-a.txt": "2613ea60ccda29f87571a7d6b09ad130858a8ccd66325bd073365925026883c2",
    "Outcomes-b.txt": "1305f29734da374a809483229a99f33a9230aa8d4fa74b1a2d6ad788136423d5",
    "Outcomes-c.txt": "0b32dcb7753c0f18f2f5fde498a28618b8879c5e527ce0dae8ad120dd7e205c9",
}
SOURCE = Publisher(
    name="physionet-2012",
    files={name: f"sha256:{checksum}" for name, checksum in _SHA256.items()},
    addresses=("https://physionet.org/files/challenge-2012/1.0.0/",),
    folders=("physionet-2012", "challenge-2012", "challenge-2012/1.0.0"),
)
_VERSION = 1
_HEADER = b"Time,Parameter,Value"
_DAY = 24 * 60
_PAIRING_MINUTES = 4 * 60
_DESCRIPTORS = ("Age", "Gender", "Height", "ICUType")
_MAY_BE_ZERO = ("Gender", "Urine")
_NO_DRUGS = Notice(
    "no_vasopressors",
    "PhysioNet 2012 records no vasopressors, so the cardiovascular concept is always normal.",
)


def load(
    data: PathLike | None = None, *, features: icu.Features = "sofa", max_rows: int | None = None
) -> Dataset:
    """Sets A, B and C are the training, validation and test splits."""
    folder = SOURCE.locate(data, ["set-[abc]*", "Outcomes-[abc].txt"])
    key = cache.fingerprint([file for name in _SETS for file in _files(folder, name)], _VERSION)
    stays = cache.cached(SOURCE.name, key, lambda: _read_stays(folder))
    return icu.mortality_task(
        SOURCE.name, stays, features=features, max_rows=max_rows, notices=[_NO_DRUGS]
    )


def _files(folder: Path, name: str) -> list[Path]:
    """A set's outcomes, then its archive or its unpacked records."""
    archive = folder / f"set-{name}.tar.gz"
    unpacked = [] if archive.is_file() else sorted(folder.glob(f"set-{name}/[0-9]*.txt"))
    records = unpacked or [SOURCE.find(archive)]
    return [SOURCE.find(folder / f"Outcomes-{name}.txt"), *records]


def _read_stays(folder: Path) -> dict[str, Array]:
    tables = []
    for split, name in enumerate(track(_SETS, "Reading PhysioNet 2012, sets")):
        outcome_file, *records = _files(folder, name)
        place = records[0] if records[0].suffix == ".gz" else records[0].parent
        died = _read_outcomes(outcome_file)
        events = _read_events(place, records)
        listed, found = set(died.index), set(events["id"].unique())
        for file, absent in ((place, listed - found), (outcome_file, found - listed)):
            if absent:
                raise damaged(file, f"it lacks the stay {quoted(sorted(absent), most=3)}")
        tables.append(summarise(events).reindex(died.index).assign(died=died, split=split))
    stays = pd.concat(tables).rename_axis("id").reset_index()
    return {name: stays[name].to_numpy() for name in stays}


def _read_outcomes(path: Path) -> pd.Series:
    with reading(path):
        table = pd.read_csv(path, usecols=["RecordID", "In-hospital_death"], dtype=np.int64)
    died = table.set_index("RecordID")["In-hospital_death"].sort_index()
    if not died.isin([0, 1]).all() or not died.index.is_unique:
        raise damaged(path, "each RecordID should appear once, with a death of 0 or 1")
    return died


def _records(place: Path, files: list[Path]) -> Iterator[tuple[str, bytes]]:
    if place.is_dir():
        return ((file.name, file.read_bytes()) for file in files)
    return ((parts[-1], content) for parts, content in archived_files(place))


def _read_events(place: Path, files: list[Path]) -> pd.DataFrame:
    """All of a set's rows as id, minute, parameter and value. One parse is much the quickest."""
    ids, counts, lines = [], [], []
    for name, content in _records(place, files):
        if not (name.endswith(".txt") and name[:-4].isdecimal()):
            continue
        header, *rows = content.split() or [b""]
        if header != _HEADER or not rows or content.count(b",") != 2 * (len(rows) + 1):
            raise damaged(f"{name} in {place}", f"it is not a table of {_HEADER.decode()}")
        ids.append(int(name[:-4]))
        counts.append(len(rows))
        lines.append(b"\n".join(rows))
    with reading(place):
        events = pd.read_csv(
            io.BytesIO(b"\n".join(lines)),
            names=["time", "parameter", "value"],
            dtype={"time": "category", "parameter": "category", "value": np.float64},
        )
        times = events.pop("time").cat
        clock = (time.partition(":") for time in times.categories)
        minutes = np.array([60 * int(hour) + int(minute) for hour, _, minute in clock])
        return events.assign(id=np.repeat(ids, counts), minute=minutes[times.codes])


def summarise(events: pd.DataFrame) -> pd.DataFrame:
    """A row per stay: SOFA's inputs, the descriptors, and three figures for every series."""
    # -1 stands for unknown, and a pressure or a concentration of 0 is an artefact.
    is_zero = (events["value"] == 0) & events["parameter"].isin(_MAY_BE_ZERO)
    events = events[(events["value"] > 0) | is_zero]

    def rows(*parameters: str) -> pd.DataFrame:
        return events.loc[events["parameter"].isin(parameters), ["id", "minute", "value"]]

    def values(*parameters: str) -> pd.api.typing.SeriesGroupBy:
        return rows(*parameters).groupby("id")["value"]

    gases = _with_latest(rows("PaO2"), fio2=rows("FiO2"), ventilated=rows("MechVent"))
    ratio = gases["value"] / gases["fio2"]
    urine = rows("Urine")
    daily_urine = urine.groupby(["id", urine["minute"] > _DAY])["value"].sum()
    columns = {
        "pf_ratio": ratio.groupby(gases["id"]).min(),
        "pf_ratio_ventilated": ratio.where(gases["ventilated"] > 0).groupby(gases["id"]).min(),
        "platelets": values("Platelets").min(),
        "bilirubin": values("Bilirubin").max(),
        "mean_pressure": values("MAP", "NIMAP").min(),
        "gcs": values("GCS").min(),
        "creatinine": values("Creatinine").max(),
        "urine": daily_urine.groupby("id").min(),
        **{name: values(name).first() for name in _DESCRIPTORS},
    }
    series = events[~events["parameter"].isin(["RecordID", "MechVent", *_DESCRIPTORS])]
    for name, measured in series.groupby("parameter", observed=True):
        figures = measured.groupby("id")["value"].agg(["min", "median", "max"])
        columns |= {f"{name}_{figure}": figures[figure] for figure in figures}
    return pd.DataFrame(columns)


def _with_latest(samples: pd.DataFrame, **others: pd.DataFrame) -> pd.DataFrame:
    """Give each sample the latest value of each other series in the hours up to it."""
    samples = samples.sort_values("minute", kind="stable")
    for name, other in others.items():
        ordered = other.sort_values("minute", kind="stable").rename(columns={"value": name})
        samples = pd.merge_asof(samples, ordered, on="minute", by="id", tolerance=_PAIRING_MINUTES)
    return samples
