"""Batches, Arrow's types, and the objects that are saved beside predictions."""

import argparse
import datetime
import pickle
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.io.sample import (
    CLASSES,
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    TRUTH,
    N,
    assert_is_sample,
    frame,
    read,
    refusal,
    save,
    summary,
)

ARRAYS = {"logits": LOGITS, "concepts": TRUTH, "labels": LABELS}


def pickled(content):
    Path("p.pkl").write_bytes(pickle.dumps(content))
    return "p.pkl"


@pytest.mark.parametrize("cuts", [[10, 20, 30], [16, 32], [3, 30], [2, 4]])
def test_batches_are_joined(cuts):
    lists = {key: np.split(values, cuts) for key, values in ARRAYS.items()}
    tuples = list(zip(*lists.values(), strict=True))
    records = [dict(zip(lists, batch, strict=True)) | {"loss": 0.5} for batch in tuples]
    for content in (lists, records):
        data = read(pickled(content), names=NAMES)
        assert_is_sample(data)
    assert_is_sample(read(pickled(tuples), scores="0", concepts="1", label="2", names=NAMES))
    assert read(pickled(lists["logits"])).scores.tolist() == LOGITS.tolist()


def test_rows_of_two_logits_or_of_embeddings_are_no_batches():
    two = np.stack([0 * LOGITS, LOGITS], axis=2)
    content = {"logits": list(two), "concepts": list(TRUTH), "labels": LABELS.tolist()}
    assert_is_sample(read(pickled(content), names=NAMES))
    data = read(pickled({"logits": list(LOGITS), "c_emb": list(np.tile(two, 2))}))
    assert data.scores.tolist() == LOGITS.tolist()


def test_rows_that_a_sampler_repeated_are_dropped():
    padded = np.r_[:20, 0, 20:N, 1]
    data = read(save(frame(id=IDS).iloc[padded]))
    assert_is_sample(data)
    assert "Dropped 2 repeated rows" in summary(data)
    scores = np.random.default_rng(0).normal(size=(200, 3))
    np.save("p.npy", scores[np.r_[:200, :3]])
    assert read("p.npy").scores.tolist() == scores.tolist()
    assert len(read("p.npy", columns=["c0", "c1", "c2"])) == 203


def test_polars_categories_in_a_file_and_in_a_stream():
    table = pl.from_pandas(frame(label=CLASSES)).cast({"label": pl.Categorical})
    table.write_ipc("p.feather")
    table.write_ipc_stream("p.arrows")
    for path in ("p.feather", "p.arrows"):
        assert_is_sample(read(path), labels=CLASSES)


def test_columns_of_tensors():
    embeddings = np.arange(N * 12.0).reshape(N, 4, 3).transpose(0, 2, 1)
    tensors = {"logits": LOGITS, "concepts": TRUTH, "c_emb": embeddings}
    columns = {key: pa.FixedShapeTensorArray.from_numpy_ndarray(v) for key, v in tensors.items()}
    pyarrow.parquet.write_table(pa.table(columns | {"label": LABELS}), "p.parquet")
    data = read("p.parquet", names=NAMES)
    assert_is_sample(data)
    assert data.extra["edema c_emb"].tolist() == embeddings[:, 1].tolist()


def test_joblib_files():
    content = ARRAYS | {"names": np.array(NAMES, dtype=object), "logits": np.asfortranarray(LOGITS)}
    for path in ("p.joblib", "p.gz"):
        joblib.dump(content, path)
        assert_is_sample(read(path))
    joblib.dump(content, "p.joblib", compress=3)
    assert "compressed by joblib" in refusal("p.joblib")


@pytest.mark.parametrize("is_zip", [True, False])
def test_unused_objects_and_unusual_tensors(is_zip):
    torch = pytest.importorskip("torch")
    content = {
        "logits": torch._neg_view(torch.tensor(-LOGITS)),
        "concepts": torch.tensor(TRUTH),
        "labels": torch.tensor(LABELS).to(torch.uint32),
        "args": argparse.Namespace(out=Path("runs"), dtype=torch.bfloat16, betas=(0.9, 0.99)),
        "date": datetime.datetime.now(datetime.UTC),
        "version": torch.__version__,
    }
    torch.save(content, "p.pt", _use_new_zipfile_serialization=is_zip)
    assert_is_sample(read("p.pt", names=NAMES))
