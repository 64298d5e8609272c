import gzip
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.datasets import mimic
from tests.datasets.helper import measurements
from tests.datasets.made_mimic import SILENT, at, event, write_tables

EYE, VERBAL, MOTOR = 220739, 223900, 223901
FIO2, DEVICE, MODE, HAMILTON = 223835, 226732, 223849, 229314
TUBE = "Endotracheal tube"
NOREPINEPHRINE, DOPAMINE, FOLEY, IRRIGANT_IN, IRRIGANT_OUT = 221906, 221662, 226559, 227488, 227489


def chart(hours, item, value):
    return event("icu/chartevents", hours, item, value)


def lab(hours, item, value):
    return event("hosp/labevents", hours, item, value)


def output(hours, value, item=FOLEY):
    return event("icu/outputevents", hours, item, value)


def gas(hours, pao2, fio2=None, kind="ART."):
    return lab(hours, 50821, pao2) + lab(hours, 52033, kind) + lab(hours, 50816, fio2)


def gcs(hours, eye=None, verbal=None, motor=None):
    parts = {EYE: eye, VERBAL: verbal, MOTOR: motor}
    return [row for item, value in parts.items() if value for row in chart(hours, item, value)]


def drug(item, rate, unit="mcg/kg/min", weight=80, span=(1, 2)):
    times = {"starttime": at(span[0]), "endtime": at(span[1])}
    row = {"itemid": item, "rate": rate, "rateuom": unit, "patientweight": weight, **times}
    return [("icu/inputevents", row)]


def support(item, value, *hours):
    return [row for hour in hours for row in chart(hour, item, value)]


GAS = gas(5, 60, 50)
VENTILATED = "pf_ratio_ventilated"
# rule: (the column, its right value, the stay's rows, and optionally its hours)
RULES = {
    "lowest platelets": ("platelets", 40, lab(1, 51265, 90) + lab(9, 51265, 40) + lab(2, 51265, 0)),
    "highest bilirubin": ("bilirubin", 6.5, lab(1, 50885, 6.5) + lab(2, 50885, 1)),
    "absurd creatinine": ("creatinine", 150, lab(1, 50912, 150) + lab(2, 50912, 151)),
    "labs from 6 h before": ("creatinine", 2, lab(-6, 50912, 2) + lab(-6.1, 50912, 9)),
    "labs until discharge": ("creatinine", 2, lab(10, 50912, 2) + lab(10.1, 50912, 9), 10),
    "pressures averaged": ("mean_pressure", 70, chart(1, 220052, 60) + chart(1, 220181, 80)),
    "absurd pressures": (
        "mean_pressure",
        299,
        chart(1, 225312, 299) + chart(1, 220052, 300) + chart(2, 220052, 0),
    ),
    "pressure after discharge": ("mean_pressure", None, chart(11, 220052, 50), 10),
    "FiO2 in percent": ("pf_ratio", 120, GAS + chart(4, FIO2, 100)),
    "FiO2 as a fraction": ("pf_ratio", 150, gas(5, 60, 0.4)),
    "laboratory FiO2 of 20": ("pf_ratio", None, gas(5, 60, 20)),
    "charted FiO2 of 20": ("pf_ratio", 300, gas(5, 60) + chart(4, FIO2, 20)),
    "latest sound FiO2": (
        "pf_ratio",
        200,
        gas(5, 60, 5)
        + chart(2, FIO2, 100)
        + chart(3, FIO2, 30)
        + chart(4, FIO2, 0)
        + chart(6, FIO2, 90),
    ),
    "FiO2 4 h old": ("pf_ratio", 120, gas(5, 60) + chart(1, FIO2, 0.5)),
    "FiO2 too old": ("pf_ratio", None, gas(5, 60) + chart(0.9, FIO2, 50)),
    "venous blood": ("pf_ratio", None, gas(5, 40, 50, "VEN.")),
    "tube": (VENTILATED, 120, GAS + support(DEVICE, TUBE, 1, 8) + gas(9, 68, 100)),
    "invasive mode": (VENTILATED, 120, GAS + support(MODE, "CPAP/PSV", 1, 8)),
    "other ventilator": (VENTILATED, 120, GAS + support(HAMILTON, "ASV", 1, 8)),
    "bare CPAP": (VENTILATED, None, GAS + support(MODE, "CPAP", 1, 8)),
    "non-invasive mode": (VENTILATED, None, GAS + support(HAMILTON, "NIV", 1, 8)),
    "high flow": (VENTILATED, None, GAS + support(DEVICE, "High flow neb", 1, 8)),
    "trach has priority": (
        VENTILATED,
        None,
        GAS + support(MODE, "CMV", 1, 8) + support(DEVICE, "Trach mask ", 1, 8),
    ),
    "until another status": (
        VENTILATED,
        120,
        GAS + support(DEVICE, TUBE, 1, 2) + support(DEVICE, "None", 6),
    ),
    "after another status": (
        VENTILATED,
        None,
        GAS + support(DEVICE, TUBE, 1, 2, 7, 8) + support(DEVICE, "None", 3),
    ),
    "single charting": (
        VENTILATED,
        None,
        GAS + support(DEVICE, TUBE, 4) + support(DEVICE, "None", 6),
    ),
    "gap under 14 h": (VENTILATED, 120, GAS + support(DEVICE, TUBE, 1, 2, 15.9)),
    "gap of 14 h": (VENTILATED, None, GAS + support(DEVICE, TUBE, 1, 2, 16, 17)),
    "lowest GCS": ("gcs", 6, gcs(1, 4, 5, 6) + gcs(2, 1, 2, 3)),
    "no response": ("gcs", 3, gcs(1, 1, 1, 1)),
    "intubated": ("gcs", 15, gcs(1, 1, SILENT, 1)),
    "missing parts are normal": ("gcs", 11, gcs(1, motor=2)),
    "parts carried over": ("gcs", 5, gcs(1, 2, 2, 6) + gcs(6.9, motor=1)),
    "parts too old": ("gcs", 10, gcs(1, 2, 3, 6) + gcs(7, motor=1)),
    "still intubated": ("gcs", 15, gcs(1, 1, SILENT, 1) + gcs(2, 1, None, 1)),
    "nothing carried from intubation": ("gcs", 13, gcs(1, 1, SILENT, 1) + gcs(2, verbal=3)),
    "highest rate": ("dopamine", 7, drug(DOPAMINE, 7) + drug(DOPAMINE, 2)),
    "dobutamine": ("dobutamine", 2.5, drug(221653, 2.5)),
    "epinephrine": ("epinephrine", 0.05, drug(221289, 0.05)),
    "milligrams": ("norepinephrine", 0.2, drug(NOREPINEPHRINE, 0.0002, "mg/kg/min")),
    "mislabelled milligrams": ("norepinephrine", 0.2, drug(NOREPINEPHRINE, 0.2, "mg/kg/min", 1)),
    "infusion already running": ("dopamine", 3, drug(DOPAMINE, 3, span=(-9, 1))),
    "infusion after discharge": ("dopamine", 0, drug(DOPAMINE, 3, span=(11, 12)), 10),
    "worse day of urine": ("urine", 450, output(0, 300) + output(24, 300) + output(25, 450)),
    "irrigant": ("urine", 100, output(1, 1000, IRRIGANT_IN) + output(2, 1100, IRRIGANT_OUT)),
    "not urine": ("urine", None, output(1, 100, 226583)),
    "22 h rescaled": ("urine", 480, output(1, 440), 22),
    "stay too short for urine": ("urine", None, output(1, 100), 21.9),
    "part of a second day": ("urine", 900, output(1, 900) + output(25, 30), 26),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    stays = [dict(zip(("rows", "hours"), rule[2:], strict=False)) for rule in RULES.values()]
    folder = write_tables(tmp_path_factory.mktemp("it's [made]"), stays)
    return measurements(cl.datasets.load("mimic-iv", folder))


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_on_made_rows(made, rule):
    column, expected = RULES[rule][:2]
    found = made.loc[list(RULES).index(rule), column]
    assert np.isnan(found) if expected is None else found == pytest.approx(expected, abs=1e-3)


def test_the_cohort(tmp_path, cache):
    kept = [{"age": 18}, {"age": 90}, {"age": 17, "year": 2149}, {"hours": 48}]
    others = [{"age": 17}, {"age": 91}, {"age": 90, "year": 2149}, {"hours": 48.1}]
    write_tables(tmp_path, [*kept, *others, {}, {"patient": 8}])
    assert sorted(measurements(cl.datasets.load("mimic-iv", tmp_path)).index) == [0, 1, 2, 3]
    longer = cl.datasets.load("mimic-iv", tmp_path, max_hours=np.inf)
    assert sorted(measurements(longer).index) == [0, 1, 2, 3, 7]


def test_splits_share_out_the_deaths(tmp_path, cache):
    icu = cl.datasets.load("mimic-iv", write_tables(tmp_path, [{}] * 50))
    assert [(len(s), s.labels.sum()) for s in icu.splits.values()] == [(30, 15), (10, 5), (10, 5)]
    assert (icu.test.labels == icu.test.ids % 2).all()


def test_procedures_give_ventilation_only_where_chartevents_has_no_text(tmp_path, cache):
    procedure = ("icu/procedureevents", {"itemid": 225792, "starttime": at(1), "endtime": at(8)})
    for device, expected in ((3.0, [120]), ("Nasal cannula", [])):
        write_tables(tmp_path, [{"rows": [procedure, *GAS, *chart(1, DEVICE, device)]}])
        found = measurements(cl.datasets.load("mimic-iv", tmp_path))[VENTILATED]
        assert found.dropna().tolist() == expected


def test_late_decimals_are_not_rounded(tmp_path, cache):
    write_tables(tmp_path, [{}])
    rows = f"0,{FOLEY},{at(1)},1\n" * 40_000 + f"0,{FOLEY},{at(1)},0.4\n"
    (tmp_path / "icu/outputevents.csv.gz").unlink()
    (tmp_path / "icu/outputevents.csv").write_bytes(
        b"stay_id,itemid,charttime,value\n" + rows.encode()
    )
    urine = measurements(cl.datasets.load("mimic-iv", tmp_path))["urine"]
    assert urine[0] == pytest.approx(40_000.4, abs=0.01)


@pytest.mark.parametrize(("max_hours", "n_stays", "n_deaths"), [(48, 35, 1), (np.inf, 71, 8)])
def test_the_demo(real_data, max_hours, n_stays, n_deaths):
    icu = cl.datasets.load("mimic-iv", real_data, max_hours=max_hours)
    assert sum(map(len, icu.splits.values())) == n_stays
    assert sum(split.labels.sum() for split in icu.splits.values()) == n_deaths
    assert (len(icu.names), len(icu.schema.categorical)) == (18, 6)
    assert {notice.code for notice in icu.notices} == {
        "small_cohort",
        "ventilation_from_procedures",
    }

    worst, demo = measurements(icu), real_data / "mimic-iv-demo"
    assert worst["gcs"].round().between(3, 15).all()
    stays = pd.read_csv(demo / "icu/icustays.csv.gz", parse_dates=["intime", "outtime"])
    labs = pd.read_csv(demo / "hosp/labevents.csv.gz", parse_dates=["charttime"])
    labs = labs[labs["itemid"] == 51265].merge(stays, on="subject_id")
    hours = (labs["charttime"] - labs["intime"]).dt.total_seconds() / 3600
    labs = labs[hours.between(-6, 48) & (labs["charttime"] <= labs["outtime"])]
    lowest = labs.groupby("stay_id")["valuenum"].min().reindex(worst.index)
    np.testing.assert_allclose(worst["platelets"], lowest, atol=0.01)


def test_the_demo_is_downloaded_and_checked(real_data, cache, serve, monkeypatch):
    url = serve(real_data / "mimic-iv-demo").url
    monkeypatch.setattr(mimic, "DEMO", replace(mimic.DEMO, addresses=[url]))
    rebuilt = "icu/chartevents.csv.gz"  # the one table of this copy that is not the original
    with pytest.raises(cl.InputError, match=f"{rebuilt}: .*does not match"):
        cl.datasets.load("mimic-iv", demo=True)
    shutil.copy(real_data / "mimic-iv-demo" / rebuilt, cache / "downloads/mimic-iv-demo" / rebuilt)
    assert len(measurements(cl.datasets.load("mimic-iv", demo=True))) == 35


def edited(old, new):
    return lambda packed: gzip.compress(gzip.decompress(packed).replace(old, new))


@pytest.mark.parametrize(
    ("table", "damage"),
    [
        ("hosp/labevents", None),
        ("icu/chartevents", lambda packed: packed[:-12]),
        ("icu/chartevents", lambda packed: packed[:-8] + bytes(4) + packed[-4:]),
        ("icu/chartevents", lambda packed: b""),
        ("icu/chartevents", edited(b"valuenum", b"number")),
        ("icu/chartevents", edited(b"2150-03-01", b"yesterday")),
        ("icu/chartevents", edited(b",77,77", b"")),
        ("hosp/patients", edited(b",0,F", b",5,F")),
    ],
)
def test_a_damaged_table_is_named(tmp_path, cache, table, damage):
    path = write_tables(tmp_path, [{"rows": chart(1, 220052, 77)}]) / f"{table}.csv.gz"
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(cl.InputError, match=path.name):
        cl.datasets.load("mimic-iv", tmp_path)
