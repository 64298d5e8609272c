import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import conceptleak as cl
from conceptleak.sources.candidates import Candidate, column_candidates
from tests.sources.worlds import named, names, ward_world


def test_ids_and_copies_of_the_answers_are_no_candidates():
    data = ward_world(500)
    chance = data.predictions[:, 0]
    copies = {
        "outcome": np.where(data.labels, "died", "lived"),
        "date of death": np.where(data.labels, 1.0, np.nan),
        "fever": np.where(data.concepts[:, 0], "yes", "no"),
        "said fever": data.scores[:, 0] > 0,
        "rounded score": expit(data.scores[:, 1]).round(3),
        "risk": logit(chance),
        "decision": np.where(chance > 0.5, "treat", "wait"),
        "correct": (chance > 0.5) == data.labels,
        "loss": -np.log(np.where(data.labels, chance, 1 - chance)),
        "confidence": np.maximum(chance, 1 - chance),
        "stay": np.random.default_rng(0).permutation(500) + 7000,
        "file": np.array([f"{row}.png" for row in range(500)]),
        "Unnamed: 0": np.arange(500) // 2,
    }
    kept, left_out = column_candidates(data, {**data.metadata, **copies})
    assert (names(kept), left_out) == (list(data.metadata), list(copies))


def test_a_column_that_decides_the_label_is_no_source():
    data, days = ward_world(500), np.random.default_rng(0).integers(30, size=500)
    columns = {
        "days to death": np.where(data.labels, days, np.nan),
        "survival": np.where(data.labels, days, -1),
        "discharge": np.where(data.labels, "died", np.where(days > 9, "home", "hospice")),
        "measured with fever": np.where(data.concepts[:, 0], days, np.nan),
    }
    assert column_candidates(data, columns)[1] == list(columns)[:3]
    assert column_candidates(data, columns, may_decide_label=True)[1] == ["days to death"]


DAYS = pd.date_range("2021-01-05", periods=30)


@pytest.mark.parametrize(
    "cells",
    [
        DAYS,
        DAYS.tz_localize("UTC"),
        DAYS.strftime("%Y-%m-%d"),
        DAYS.strftime("%d/%m/%Y"),
        DAYS.date,
    ],
)
def test_dates_in_any_form_are_days(cells):
    frame = pd.DataFrame({"day": pd.Series(cells).mask(np.arange(30) == 3)})
    data = cl.ConceptData.from_arrays(np.zeros((30, 1)), metadata=frame)
    candidate = Candidate.of_column("day", data.metadata["day"])
    assert np.isnan(candidate.values).nonzero()[0].tolist() == [3]
    assert [candidate.spell(candidate.values[row]) for row in (0, 29)] == [
        "2021-01-05",
        "2021-02-03",
    ]


def test_odd_columns_disturb_nothing():
    data, rng = ward_world(600), np.random.default_rng(0)
    odd = pd.DataFrame(
        {
            "constant": 1.0,
            "blank": np.nan,
            "no text": None,
            "huge": rng.normal(size=600) * 1e300,
            "tiny": rng.normal(size=600) * 1e-300,
            "nearly constant": np.where(np.arange(600) < 3, rng.random(600), 0.5),
            "mixed": rng.choice(np.array([1, "a", None, 2.5], dtype=object), 600),
            "counts": pd.array(rng.choice(np.array([1, 2, None]), 600), dtype="Int64"),
            "flag": pd.array(rng.choice(np.array([True, False, None]), 600), dtype="boolean"),
            "kinds": pd.Categorical(rng.choice(["x", "y"], 600)),
            "waited": pd.to_timedelta(rng.integers(99, size=600), unit="h"),
            "bytes": rng.integers(-128, 128, 600).astype(np.int8),
            "half": rng.normal(size=600).astype(np.float16),
        }
    )
    with np.errstate(all="raise", under="ignore"):
        found = named(data.with_inputs(metadata=odd.assign(**data.metadata)))
    assert names(found.sources) == ["ward"]


def test_gaps_alone_can_be_the_source():
    data = ward_world()
    is_measured = np.isin(data.metadata["ward"], ["A", "C"])
    lactate = np.where(is_measured, data.metadata["noise"], np.nan)
    (source,) = named(data.with_inputs(metadata={"lactate": lactate})).sources
    assert min(source.levels, key=lambda level: level.label).name == "(blank)"


def test_metadata_of_other_rows_is_refused():
    with pytest.raises(cl.InputError, match=r'metadata "ward" has shape \(10,\)'):
        cl.audit(ward_world(100), metadata={"ward": np.arange(10)})
