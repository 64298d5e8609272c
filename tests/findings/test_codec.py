import copy
import json
import pickle
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.data.types import Floats, Ints, Json
from conceptleak.findings import codec, versions
from conceptleak.findings.codec import Count
from conceptleak.report.results import Frontier

STORED = Path(__file__).parents[1] / "formats" / "1"


@dataclass
class Part:
    kind: Literal["part"]
    size: Count


@dataclass
class Whole:
    parts: list[Part | None]
    pair: tuple[str, float]
    by_name: dict[str, bool]
    indices: Ints
    weights: Floats
    free: Json = field(default_factory=dict)
    note: str | None = codec.omitted_if_none()


PLAIN = {
    "parts": [{"kind": "part", "size": 2}, None],
    "pair": ["a", 0.5],
    "by_name": {"x": True},
    "indices": [[1, -1]],
    "weights": [1.5, 2.0],
    "free": {"any": [1, {"thing": None}]},
}


def test_plain_data_comes_back_the_same():
    whole = codec.decode(PLAIN, Whole)
    assert (whole.parts[0], whole.pair) == (Part("part", 2), ("a", 0.5))
    assert whole.indices.dtype == np.intp
    assert codec.encode(whole) == PLAIN
    assert codec.encode(replace(whole, note="n")) == PLAIN | {"note": "n"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parts": [{"kind": "part"}]}, r"parts\[0\].size is missing"),
        ({"parts": [{"kind": "part", "size": True}]}, r"parts\[0\].size cannot be True"),
        ({"parts": [None, {"kind": "other", "size": 1}]}, r"parts\[1\].kind cannot be 'other'"),
        ({"pair": ["a"]}, r"pair\[1\] is missing"),
        ({"pair": ["a", 10**400]}, r"pair\[1\] cannot be"),
        ({"by_name": {"x": 1}}, "by_name.x cannot be 1"),
        ({"indices": [0.5]}, "indices cannot be"),
        ({"indices": [[1], [1, 2]]}, "indices cannot be"),
        ({"weights": [float("inf")]}, "weights cannot be"),
        ({"free": None}, "free cannot be None"),
        ({"free": {"deep": json.loads("[" * 200 + "]" * 200)}}, "free.deep cannot be"),
    ],
)
def test_a_misfit_is_named_with_its_place(change, message):
    with pytest.raises(cl.InputError, match=message):
        codec.decode(PLAIN | change, Whole)


@pytest.fixture
def stored():
    return json.loads((STORED / "audit.json").read_bytes())


def test_a_file_from_before_a_field_opens(stored):
    del stored["tree_gain_bits"], stored["concepts"][0]["reliability"]
    result = cl.AuditResult.from_dict(stored)
    assert (result.tree_gain_bits, result.concepts[0].reliability) == (None, [])


def test_an_old_file_goes_through_each_migration(stored, monkeypatch):
    def double_seed(content):
        return content | {"seed": 2 * content["seed"]}

    def add_one(content):
        return content | {"seed": content["seed"] + 1}

    stored = cl.AuditResult.from_dict(stored).to_dict() | {"format_version": 1}
    later = replace(versions.FORMATS["audit"], migrations=(add_one, double_seed))
    monkeypatch.setitem(versions.FORMATS, "audit", later)
    result = cl.AuditResult.from_dict(stored | {"seed": 3})
    assert (result.format_version, result.seed) == (3, 8)
    assert cl.AuditResult.from_dict(stored | {"seed": 3, "format_version": 2}).seed == 6
    assert cl.AuditResult.from_dict(result.to_dict()) == result
    with pytest.raises(cl.InputError, match="damaged: it is not of format version 1"):
        cl.AuditResult.from_dict(stored | {"seed": None})


def test_findings_are_frozen_dataclasses(stored):
    result = cl.AuditResult.from_dict(stored)
    assert pd.DataFrame(result.paths)["rule"].tolist() == [path["rule"] for path in stored["paths"]]
    assert copy.deepcopy(result) == pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(AttributeError):
        result.leakage.bits = 0


def test_a_name_that_is_no_unicode_comes_back():
    assert codec.decode(PLAIN | {"note": "caf\udce9.csv"}, Whole).note == "caf\udce9.csv"


def test_a_study_without_points_is_damaged():
    empty = {"format_version": 1, "kind": "frontier", "n_rows": 1, "points": [], "soft": None}
    with pytest.raises(cl.InputError, match=r"damaged: points cannot be \[\]"):
        Frontier.from_dict(empty)
