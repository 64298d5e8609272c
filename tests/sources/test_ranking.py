from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.datasets.demo import demo_model
from conceptleak.sources.candidates import column_candidates
from conceptleak.sources.naming import start_search
from tests.sources.worlds import design_of, named, names, ward_world


def links(data):
    search = start_search(design_of(data), column_candidates(data, data.metadata)[0])[1]
    return {link.terms.candidate.name: link.share for link in search.sources()}


@pytest.mark.parametrize(
    "kind",
    [{}, {"visits": 4}, {"error": 0.1}, {"label_kind": "numeric"}, {"predictions": None}],
    ids=["plain", "groups", "wrong annotations", "numeric", "no predictions"],
)
def test_the_source_alone_is_named(kind):
    found = named(ward_world(**kind))
    (source,) = found.sources
    assert (source.name, source.kind) == ("ward", "column")
    assert source.low < source.share <= source.high and source.share > 0.8
    assert found.unnamed_share == pytest.approx(1 - source.share)
    assert names(found.dormant) == ["scanner"]
    assert (source.if_broken is None) == ("predictions" in kind)
    by_label = sorted(source.levels, key=lambda level: level.label)
    assert names(by_label) == list("BDCA")


def test_two_sources_share_the_leak_as_their_effects_say():
    """With label a + b and prediction 3a + b, Cov(y, p) is 3 + 1."""
    rng = np.random.default_rng(0)
    a, b, label_noise, score_noise = rng.normal(size=(4, 4000))
    concepts = rng.random((4000, 1)) < 0.5
    predictions = 3 * a + b + score_noise + concepts[:, 0]
    data = cl.ConceptData.from_arrays(
        predictions[:, None],
        a + b + label_noise + 2 * concepts[:, 0],
        concepts=concepts,
        predictions=predictions,
        metadata={"b": b, "a": a, "a again": a + 0.5 * rng.normal(size=4000)},
        exact_truth=True,
    )
    shares = links(data)
    assert list(shares) == ["a", "b"]
    for share, truth in zip(shares.values(), (0.75, 0.25), strict=True):
        low, high = share.interval()
        assert low < truth < high < low + 0.15


@pytest.mark.parametrize(
    "kind", [{}, {"visits": 10}, {"leak": 0.0, "error": 0.15, "n_rows": 6000}], ids=str
)
def test_decoys_are_seldom_named(kind):
    n_wrong = 0
    for seed in range(15):
        data = ward_world(seed=seed, **kind)
        decoys = {name: cells for name, cells in data.metadata.items() if name != "ward"}
        n_wrong += bool(links(replace(data, metadata=decoys)))
    assert n_wrong <= 2


def test_a_source_that_misleads_is_named_too():
    data = ward_world()
    data = replace(data, predictions=ward_world(leak=-1.0).predictions)
    assert list(links(data)) == ["ward"]


def test_too_few_rows_name_nothing():
    assert named(ward_world(50)).n_candidates == 0


def test_each_target_has_its_own_sources():
    data = ward_world(1200)
    unrelated = data.concepts[:, 1] ^ (np.random.default_rng(1).random(1200) < 0.2)
    audit = cl.audit(
        data.scores,
        pd.DataFrame({"died": data.labels, "other": unrelated}),
        concepts=data.concepts,
        metadata=pd.DataFrame(data.metadata),
        n_jobs=1,
    )
    assert [names(target.sources) for target in audit.targets] == [["ward"], []]


def test_the_demo_names_its_own_leak():
    found = named(demo_model()[0])
    assert found.sources and sum(source.share for source in found.sources) > 0.2
