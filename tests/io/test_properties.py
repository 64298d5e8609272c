"""Seeded properties: what is saved comes back, and damage gives a message or a valid result."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import conceptleak as cl
from conceptleak.io.write import write_predictions
from tests.io.sample import FORMATS, LOGITS, columns, frame, read, save, saved_as

AWKWARD_NAMES = ["p_wave", "pain_score", "true_lumen", "a b", "œdème", "CD4+", "x,y", "7", "side"]
AWKWARD_CLASSES = [
    "None",
    "NA",
    "nan",
    "007",
    "a;b",
    'say "no"',
    "=1+1",
    "-x",
    "# 1",
    "恶性",
    "1,5",
]
TRUTH_SPELLINGS = [(0, 1), (-1, 1), ("no", "yes"), (False, True), ("absent", "present"), (0.0, 1.0)]
_WORDS = st.text("abcdefgh", min_size=3, max_size=6).map("z{}".format)


@st.composite
def predictions(draw):
    """Names, truth, logits and labels."""
    names = st.sampled_from(AWKWARD_NAMES) | _WORDS
    names = draw(st.lists(names, min_size=1, max_size=4, unique=True))
    shape = (draw(st.integers(1, 15)), len(names))
    classes = st.sampled_from(AWKWARD_CLASSES) | _WORDS
    classes = draw(st.sampled_from([classes, st.integers(0, 5)]))
    return (
        names,
        draw(arrays(np.int64, shape, elements=st.integers(0, 1))),
        draw(arrays(np.float64, shape, elements=st.floats(allow_nan=False))),
        np.array(draw(st.lists(classes, min_size=shape[0], max_size=shape[0]))),
    )


def assert_holds(data, names, truth, logits, labels):
    order = [data.names.index(name) for name in names]
    assert len(data.names) == len(names)
    assert data.concepts[:, order].tolist() == truth.tolist()
    assert data.scores[:, order].tolist() == logits.tolist()
    if set(labels.tolist()) != {"1,5"}:  # alone, that is a number with a decimal comma
        assert data.labels.tolist() == labels.tolist()


@settings(max_examples=200)
@given(
    predictions(),
    st.sampled_from(TRUTH_SPELLINGS),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (",", ","), ("|", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
    st.randoms(),
)
def test_any_table_comes_back_however_it_is_saved(
    sample, spelling, marks, encoding, line_end, quoting, index, random
):
    names, truth, logits, labels = sample
    spelt = np.array(spelling)[truth]
    content = {
        "label": labels,
        **columns("*_true", spelt, names),
        **columns("*_logit", logits, names),
    }
    table = pd.DataFrame(content)[random.sample(list(content), len(content))]
    options = {"sep": marks[0], "decimal": marks[1], "lineterminator": line_end, "quoting": quoting}
    assert_holds(read(save(table, encoding=encoding, index=index, **options)), *sample)


@settings(max_examples=100)
@given(predictions(), st.sampled_from(["npz", "csv", "tsv.gz", "jsonl", "parquet", "pkl"]))
def test_what_is_written_is_read_back(sample, suffix):
    names, truth, logits, labels = sample
    path = Path(f"p.{suffix}")
    if suffix == "pkl":
        content = {"names": names, "concepts": truth.tolist(), "logits": logits, "labels": labels}
        path.write_bytes(pickle.dumps(content))
    else:
        options = {"concepts": truth, "names": names, "scale": "logit"}
        write_predictions(path, cl.ConceptData.from_arrays(logits, labels, **options))
    assert_holds(read(path), *sample)


@given(st.permutations(range(40)), st.sets(st.integers(0, 39), min_size=1), st.integers(1, 39))
def test_a_join_agrees_with_a_merge_by_pandas(order, kept, cut):
    whole = frame(id=[f"case {row}" for row in range(40)])
    scores = whole.filter(regex="^id|_logit").iloc[order]
    truth = whole.filter(regex="^id|_true|label").iloc[sorted(kept)]
    folds = [save(scores[:cut], "a.csv"), save(scores[cut:], "b.csv")]
    data, merged = read(folds, truth=save(truth, "truth.csv"), id="id"), scores.merge(truth)
    assert data.ids.tolist() == merged.id.tolist()
    assert data.scores.tolist() == merged.filter(like="_logit").to_numpy().tolist()
    assert data.concepts.tolist() == merged.filter(like="_true").to_numpy().tolist()
    assert data.labels.tolist() == merged.label.tolist()


def read_or_refuse(path, content):
    Path(path).write_bytes(content)
    try:
        data = read(path)
    except cl.InputError as error:
        assert str(error)
        return None
    assert data.scores.shape == (len(data), len(data.names))
    assert not np.isnan(data.scores).any()
    assert data.concepts is None or data.concepts.shape == data.scores.shape
    return data


@pytest.mark.parametrize("suffix", FORMATS)
def test_damaged_bytes_give_a_message_or_valid_data(suffix):
    random, whole = np.random.default_rng(0), saved_as(suffix)
    for _ in range(60):
        content = bytearray(whole)
        # Headers and directories lie at the ends.
        for at in (random.beta(0.4, 0.4, random.integers(1, 4)) * (len(whole) - 1)).astype(int):
            content[at : at + random.integers(1, 3)] = random.bytes(random.choice([0, 1, 1, 1, 4]))
        read_or_refuse(f"p.{suffix}", content)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_that_is_cut_short_is_refused_or_gives_its_first_rows(suffix):
    whole = saved_as(suffix)
    for length in np.random.default_rng(0).integers(0, len(whole), 25):
        if (data := read_or_refuse(f"p.{suffix}", whole[:length])) is not None:
            # Text has no end mark: a cut at a line's end, or in its last number, leaves a table.
            assert suffix in ("csv", "jsonl")
            assert data.scores[:-1].tolist() == LOGITS[: len(data) - 1].tolist()


_PLAIN = st.recursive(
    st.none() | st.integers(-2, 2**65) | st.floats() | st.text(max_size=2) | st.just(LOGITS[:2]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(
            st.sampled_from(["logits", "concepts", "labels", "names", "id", "data", "a_prob", 0]),
            inner,
            max_size=4,
        )
    ),
    max_leaves=12,
)


@settings(max_examples=200)
@given(_PLAIN)
@example({"a_prob": [], "labels": [None]})
@example({"logits": None, "labels": [], "names": [None]})
def test_any_plain_data_gives_a_message_or_valid_data(content):
    read_or_refuse("p.pkl", pickle.dumps(content))
