"""Heads in the files that projects save them in."""

import argparse
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import conceptleak as cl
from conceptleak.data.head import LinearHead
from conceptleak.io.heads import read_head, write_head
from tests.io.sample import LABELS, LOGITS, NAMES, columns

_random = np.random.default_rng(0)
WEIGHT, BIAS = (_random.normal(size=shape).astype(np.float32) for shape in ((5, 3), 5))
ARRAYS = {"weight": WEIGHT, "bias": BIAS}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def assert_is_head(reference, weight=WEIGHT, bias=BIAS):
    head, line = read_head(reference, NAMES)
    np.testing.assert_allclose(head.weight, weight, rtol=1e-6)
    np.testing.assert_allclose(head.bias, bias, rtol=1e-6)
    return line


def refusal(reference):
    with pytest.raises(cl.InputError) as raised:
        read_head(reference, NAMES)
    return str(raised.value)


def linear(torch):
    layer = torch.nn.Linear(3, 5)
    layer.load_state_dict({key: torch.tensor(values) for key, values in ARRAYS.items()})
    return layer


def model(torch, head):
    encoder = torch.nn.Sequential(
        torch.nn.Linear(3, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 3)
    )
    return torch.nn.ModuleDict({"encoder": encoder, "head": head})


@pytest.mark.parametrize(
    "keys",
    [
        ("weight", "bias"),
        ("W", "b"),
        ("W_g", "b_g"),
        ("coef", "intercept"),
        ("fc.weight", "fc.bias"),
    ],
)
def test_a_weight_and_a_bias_under_their_usual_keys(keys):
    arrays = dict(zip(keys, (WEIGHT, BIAS), strict=True))
    np.savez("head.npz", **arrays)
    safetensors.numpy.save_file(arrays, "head.safetensors")
    Path("head.pkl").write_bytes(pickle.dumps(arrays))
    for path in ("head.npz", "head.safetensors", "head.pkl"):
        assert "5 outputs from 3 columns" in assert_is_head(path)


def test_what_is_written_is_read_back():
    write_head("head.npz", LinearHead(WEIGHT, BIAS, reads="probabilities"))
    assert_is_head("head.npz")
    assert read_head("head.npz", NAMES)[0].reads == "probabilities"
    assert read_head("head.npz", NAMES, reads="logits")[0].reads == "logits"


@pytest.mark.parametrize("end", ["", "_sparse_roberta", "@NEC=5"])
def test_two_bare_files(torch, end):
    torch.save(torch.tensor(WEIGHT), f"W_g{end}.pt")
    assert "no bias" in assert_is_head(f"W_g{end}.pt", bias=0)
    torch.save(torch.tensor(BIAS), f"b_g{end}.pt")
    assert f"b_g{end}.pt" in assert_is_head(f"W_g{end}.pt")


@pytest.mark.parametrize("is_zip", [True, False])
def test_state_dictionaries_checkpoints_and_whole_modules(torch, is_zip):
    whole = model(torch, linear(torch))
    moments = {"state": {0: {"exp_avg": torch.zeros(5, 3)}}}
    settings = argparse.Namespace(activation=torch.nn.functional.relu, dtype=torch.float16)
    checkpoint = {"state_dict": whole.state_dict(), "optimizer": moments, "args": settings}
    for content in (linear(torch).state_dict(), linear(torch), whole, checkpoint):
        torch.save(content, "head.ckpt", _use_new_zipfile_serialization=is_zip)
        assert_is_head("head.ckpt")
    assert_is_head("head.ckpt:state_dict.head")
    torch.save({"model": {"weight": torch.tensor(WEIGHT)}, "epoch": 3}, "head.pt")
    assert_is_head("head.pt", bias=0)


def test_labos_matrix_goes_through_its_softmax(torch):
    torch.save({"state_dict": {"asso_mat": torch.tensor(WEIGHT)}}, "labo.ckpt")
    assert_is_head("labo.ckpt", 100 * softmax(WEIGHT, axis=1), 0)


def test_a_saved_estimator_gives_its_own_decisions():
    fitted = LogisticRegression().fit(LOGITS, LABELS)
    joblib.dump(fitted, "head.joblib")
    Path("head.pkl").write_bytes(pickle.dumps(fitted))
    for path in ("head.joblib", "head.pkl"):
        head = read_head(path, NAMES)[0]
        np.testing.assert_allclose(
            LOGITS @ head.weight[0] + head.bias, fitted.decision_function(LOGITS)
        )


def test_tables_of_weights():
    table = pd.DataFrame({"class": list("abcde"), "bias": BIAS, **columns("*", WEIGHT)})
    table.iloc[::-1, ::-1].to_csv("head.csv", index=False)
    assert_is_head("head.csv")
    table.drop(columns="edema").to_csv("head.csv", index=False)
    assert 'no column of weights for "edema"' in refusal("head.csv")
    np.savetxt("head.txt", WEIGHT.T)
    assert "transposed" in assert_is_head("head.txt", bias=0)


def test_heads_that_are_ambiguous_or_do_not_fit(torch):
    layers = torch.nn.Sequential(torch.nn.Linear(3, 7), torch.nn.ReLU(), torch.nn.Linear(7, 5))
    torch.save(model(torch, layers).state_dict(), "head.pt")
    assert "not linear" in refusal("head.pt")
    torch.save(torch.nn.ModuleDict({"a": torch.nn.Linear(3, 2), "b": linear(torch)}), "head.pt")
    assert '"head.pt:a.weight"' in refusal("head.pt")
    assert_is_head("head.pt:b.weight")
    assert 'no weight under "c"' in refusal("head.pt:c")
    np.savez("head.npz", A=WEIGHT, c=BIAS)
    assert 'Save "weight"' in refusal("head.npz")
    np.savez("head.npz", weight=np.ones((5, 4)))
    assert "reads 4 columns, but these rows give it 3" in refusal("head.npz")
    np.savez("head.npz", weight=WEIGHT, bias=BIAS[:4])
    assert "4 biases" in refusal("head.npz")
    np.savez("head.npz", weight=np.where(WEIGHT > 1, np.nan, WEIGHT))
    assert "NaN" in refusal("head.npz")


class _MakesAFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("code ran"),)


class _MakesAFolderWhenRestored:
    def __getstate__(self):
        return ARRAYS

    def __setstate__(self, state):
        Path("code ran").mkdir()


@pytest.mark.parametrize("protocol", range(6))
def test_no_head_can_run_code(protocol):
    Path("head.pkl").write_bytes(pickle.dumps(ARRAYS | {"more": _MakesAFolder()}, protocol))
    assert "could run code" in refusal("head.pkl")
    Path("head.pkl").write_bytes(pickle.dumps(_MakesAFolderWhenRestored(), protocol))
    assert_is_head("head.pkl")
    assert not Path("code ran").exists()


@pytest.mark.parametrize("kind", ["npz", "safetensors", "joblib", "csv", "state", "module", "old"])
def test_damaged_heads_give_a_message_or_a_valid_head(torch, kind):
    path = Path(f"head.{kind}")
    {
        "npz": lambda: np.savez(path, **ARRAYS),
        "safetensors": lambda: safetensors.numpy.save_file(ARRAYS, path),
        "joblib": lambda: joblib.dump(ARRAYS, path),
        "csv": lambda: pd.DataFrame({"bias": BIAS, **columns("*", WEIGHT)}).to_csv(path),
        "state": lambda: torch.save(linear(torch).state_dict(), path),
        "module": lambda: path.write_bytes(pickle.dumps(linear(torch))),
        "old": lambda: torch.save(linear(torch), path, _use_new_zipfile_serialization=False),
    }[kind]()
    assert_is_head(path)
    random, whole, n_refused = np.random.default_rng(0), path.read_bytes(), 0
    for trial in range(80):
        content = bytearray(whole[: random.integers(len(whole))] if trial % 4 == 0 else whole)
        for at in random.integers(0, len(whole), trial % 4):
            content[at : at + random.integers(1, 3)] = random.bytes(random.choice([0, 1, 1, 1, 4]))
        path.write_bytes(content)
        try:
            head = read_head(path, NAMES)[0]
        except cl.InputError:
            n_refused += 1
        else:
            assert head.weight.shape == (len(head.bias), 3)
            assert np.isfinite(head.weight).all()
    assert n_refused >= 10


@pytest.mark.parametrize(
    ("width", "takes"), [(3, "scores."), (32, "extra values."), (35, "scores and extra values.")]
)
def test_the_summary_says_what_the_head_takes(width, takes):
    np.savez("head.npz", weight=np.ones((5, width)))
    assert read_head("head.npz", NAMES, 32)[1].endswith(f"{width} columns of {takes}")
