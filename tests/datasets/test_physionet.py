from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.datasets import physionet
from conceptleak.datasets.sofa import sofa_scores
from tests.datasets.helper import measurements, write_tar

RECORDS = {
    1: "01:00,FiO2,0.5 05:00,PaO2,100 09:01,PaO2,10",
    2: "01:00,FiO2,0.5 01:00,MechVent,1 02:00,PaO2,60 06:00,FiO2,1 06:00,PaO2,68 06:30,FiO2,0.3",
    3: "01:00,MAP,0 02:00,MAP,80 03:00,NIMAP,65 04:00,,1.9 05:00,Platelets,1.4e+02 06:00,GCS,-1",
    4: "10:00,Urine,300 24:00,Urine,300 24:01,Urine,150 48:00,Urine,0",
    5: "10:00,Urine,900",
    6: "",
}


def write_sets(folder, packed=True):
    sets = {"a": RECORDS, "b": {7: "01:00,Platelets,900"}, "c": {8: "01:00,Platelets,10"}}
    for name, records in sets.items():
        files = {
            f"set-{name}/{stay}.txt": "\r\n".join(
                f"Time,Parameter,Value 00:00,RecordID,{stay} 00:00,Age,60 {rows}".split()
            ).encode()
            for stay, rows in records.items()
        }
        if packed:
            write_tar(folder / f"set-{name}.tar.gz", files)
        else:
            (folder / f"set-{name}").mkdir()
            for path, content in files.items():
                (folder / path).write_bytes(content)
        lines = ["RecordID,Survival,In-hospital_death", *(f"{s},-1,{s % 2}" for s in records)]
        (folder / f"Outcomes-{name}.txt").write_text("\n".join(lines), encoding="utf-8")
    return folder


def test_the_real_cohort(real_data):
    icu = cl.datasets.load("physionet-2012", real_data)
    assert [len(split) for split in icu.splits.values()] == [4000] * 3
    assert [split.labels.sum() for split in icu.splits.values()] == [554, 568, 585]
    assert (len(icu.names), len(icu.schema.categorical)) == (18, 6)
    assert icu.train.concepts[:, icu.names.index("cardiovascular::normal")].all()

    worst = measurements(icu)
    shares = worst[["gcs", "creatinine", "platelets", "urine", "bilirubin"]].notna().mean()
    assert shares.tolist() == pytest.approx([0.98, 0.98, 0.98, 0.97, 0.43], abs=0.01)
    # The organisers' total covers one day and counts vasopressors, so it cannot match exactly.
    given = pd.read_csv(real_data / "physionet-2012/Outcomes-a.txt", index_col=0)["SOFA"]
    given = given[given >= 0]
    ours = sofa_scores({name: values.to_numpy() for name, values in worst.loc[given.index].items()})
    assert np.corrcoef(ours.sum(axis=1), given)[0, 1] > 0.8


def test_feature_sets_differ_and_never_hold_the_outcome(real_data):
    paper, wide = (
        cl.datasets.load("physionet-2012", real_data, features=name) for name in ("paper", "all")
    )
    assert not {"gcs", "bilirubin"} & set(paper.features)
    assert {"gcs", "Age", "Lactate_max"} <= set(wide.features)
    assert np.isfinite(wide.test.inputs).all()
    assert np.abs(wide.train.inputs.T @ (wide.train.labels - 0.1385) / 4000 / 0.345).max() < 0.4


@pytest.mark.parametrize("packed", [True, False])
def test_worst_values_of_made_stays(tmp_path, cache, packed):
    icu = cl.datasets.load("physionet-2012", write_sets(tmp_path, packed))
    found = {stay: row.dropna().round(2).to_dict() for stay, row in measurements(icu).iterrows()}
    assert found == {
        1: {"pf_ratio": 200},
        2: {"pf_ratio": 68, "pf_ratio_ventilated": 120},
        3: {"mean_pressure": 65, "platelets": 140},
        4: {"urine": 150},
        5: {"urine": 900},
        6: {},
        7: {"platelets": 900},
        8: {"platelets": 10},
    }
    assert icu.train.labels.tolist() == [1, 0, 1, 0, 1, 0]
    column = icu.features.index("platelets")
    assert icu.details["scaling"]["mean"][column] == 140, "scaling saw more than training rows"


def test_download(tmp_path, cache, serve, monkeypatch):
    url = serve(write_sets(tmp_path)).url
    mirror = replace(physionet.SOURCE, addresses=[url])
    monkeypatch.setattr(physionet, "SOURCE", mirror)
    with pytest.raises(cl.InputError, match="does not match"):
        cl.datasets.load("physionet-2012")
    monkeypatch.setattr(physionet, "SOURCE", replace(mirror, files=dict.fromkeys(mirror.files)))
    assert cl.datasets.load("physionet-2012").test.ids.tolist() == [8]


@pytest.mark.parametrize(
    ("name", "packed", "damage"),
    [
        ("set-b.tar.gz", True, None),
        ("Outcomes-c.txt", True, None),
        ("set-a.tar.gz", True, lambda content: content[:200]),
        ("Outcomes-a.txt", True, lambda content: content[:-7]),
        ("Outcomes-a.txt", True, lambda content: content[:-3]),
        ("set-a/3.txt", False, lambda content: content[:-5]),
        ("set-a/3.txt", False, lambda content: b""),
    ],
)
def test_a_damaged_file_is_named_even_after_a_good_load(tmp_path, cache, name, packed, damage):
    cl.datasets.load("physionet-2012", write_sets(tmp_path, packed))
    path = tmp_path / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(cl.InputError, match=path.name):
        cl.datasets.load("physionet-2012", tmp_path)
