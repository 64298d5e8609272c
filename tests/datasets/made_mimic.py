"""MIMIC-IV's tables for made stays."""

from collections import defaultdict

import pandas as pd

from conceptleak.datasets.mimic_tables import COLUMNS

START = pd.Timestamp("2150-03-01 10:00")
SILENT = "No Response-ETT"


def at(hours):
    return START + pd.Timedelta(hours=hours)


def event(table, hours, item, value):
    number = {SILENT: 1}.get(value) if isinstance(value, str) else value
    row = {"charttime": at(hours), "itemid": item, "value": value, "valuenum": number}
    return [(table, {**row, "specimen_id": round(hours * 100)})]


def write_tables(folder, stays):
    """Stay i is patient i's, unless it says otherwise."""
    tables = defaultdict(list)
    for number, stay in enumerate(stays):
        keys = {"subject_id": stay.get("patient", number), "hadm_id": number, "stay_id": number}
        rows = [
            ("hosp/admissions", {"admittime": START, "hospital_expire_flag": number % 2}),
            ("icu/icustays", {"intime": START, "outtime": at(stay.get("hours", 48))}),
            *stay.get("rows", []),
        ]
        if "patient" not in stay:
            anchors = {"anchor_age": stay.get("age", 60), "anchor_year": stay.get("year", 2150)}
            rows.append(("hosp/patients", {"gender": "F", **anchors}))
        for table, row in rows:
            tables[table].append(keys | row)
    for table, columns in COLUMNS.items():
        (folder / table).parent.mkdir(parents=True, exist_ok=True)
        frame = pd.DataFrame(tables[table], columns=["comments", *columns])
        frame.assign(comments='a "quoted",\nnote').to_csv(folder / f"{table}.csv.gz", index=False)
    return folder
