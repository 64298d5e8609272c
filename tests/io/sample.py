"""One small set of predictions, to be saved in many ways and compared with what is read."""

import gzip
import io
import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import conceptleak as cl

NAMES = ["mass", "edema", "streaks"]
N = 40
_random = np.random.default_rng(0)
TRUTH = _random.integers(0, 2, (N, 3))
LOGITS = (2.0 * TRUTH - 1 + _random.normal(size=(N, 3))).round(4)
PROBABILITIES = 1 / (1 + np.exp(-LOGITS))
LABELS = _random.integers(0, 2, N)
CLASSES = np.array(["Benign", "Malignant"])[LABELS]
IDS = np.array([f"{row:03d}" for row in range(N)])
SHUFFLED = _random.permutation(N)


def columns(pattern, values, names=NAMES):
    return {pattern.replace("*", name): values[:, j] for j, name in enumerate(names)}


def frame(truth="*_true", score="*_logit", scores=LOGITS, **more):
    """The sample as a table. A column that is given as None is left out."""
    table = {"label": LABELS, **(columns(truth, TRUTH) if truth else {})}
    table |= (columns(score, scores) if score else {}) | more
    return pd.DataFrame({name: values for name, values in table.items() if values is not None})


def save(table, name="p.csv", **options):
    table.to_csv(name, **{"index": False} | options)
    return name


def save_text(text, name="p.csv", encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as file:  # noqa: PTH123
        file.write(text)
    return name


def save_npz(name="p.npz", **changes):
    arrays = {"logits": LOGITS, "concepts": TRUTH, "labels": LABELS, "names": NAMES} | changes
    np.savez(name, **{key: values for key, values in arrays.items() if values is not None})
    return name


def _save_tensors(file):
    torch = pytest.importorskip("torch")
    torch.save({key: torch.tensor(values) for key, values in _ARRAYS.items()}, file)


_ARRAYS = {"logits": LOGITS, "concepts": TRUTH, "labels": LABELS}
FORMATS = {
    "csv": lambda file: frame().to_csv(file, index=False),
    "csv.gz": lambda file: file.write(gzip.compress(saved_as("csv"), mtime=0)),
    "jsonl": lambda file: frame().to_json(file, orient="records", lines=True),
    "json": lambda file: frame().to_json(file),
    "parquet": lambda file: frame().to_parquet(file),
    "feather": lambda file: frame().to_feather(file),
    "xlsx": lambda file: frame().to_excel(file),
    "npy": lambda file: np.save(file, LOGITS),
    "npz": lambda file: np.savez(file, **_ARRAYS),
    "safetensors": lambda file: file.write(safetensors.numpy.save(_ARRAYS)),
    "pkl": lambda file: pickle.dump(_ARRAYS, file),
    "pt": _save_tensors,
}


@cache
def saved_as(suffix):
    """The bytes of the sample in one of `FORMATS`."""
    file = io.BytesIO()
    FORMATS[suffix](file)
    return file.getvalue()


def read(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.ConceptLeakWarning)
        return cl.read(*arguments, **options)


def refusal(*arguments, **options):
    with pytest.raises(cl.InputError) as raised:
        read(*arguments, **options)
    return str(raised.value)


def notices(data):
    return {notice.code: notice.message for notice in data.notices}


def summary(data):
    return "\n".join(data.source["summary"])


def assert_is_sample(
    data, *, scores=LOGITS, labels=LABELS, names=NAMES, rows=slice(None), atol=1e-12
):
    if names is not None:
        assert data.names == names
    np.testing.assert_allclose(data.scores, scores[rows], rtol=0, atol=atol)
    assert data.concepts.tolist() == TRUTH[rows].tolist()
    assert data.labels.tolist() == labels[rows].tolist()
