import json
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

import conceptleak as cl


def model(n_rows=1200, n_concepts=4):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(n_rows, n_concepts))
    labels = 1 * (truth[:, :2].sum(axis=1) + rng.normal(size=n_rows) > 1)
    scores = 4.0 * truth - 2 + rng.normal(size=truth.shape) + (labels[:, None] - 0.5)
    concepts = truth ^ (rng.random(truth.shape) < 0.04)
    return scores, labels, {"concepts": concepts, "predictions": expit(scores[:, :3].sum(axis=1))}


@pytest.mark.parametrize(
    "more", [{}, {"exact_truth": True}, {"groups": np.arange(1200) // 3}], ids=str
)
def test_the_figures_are_the_audits_own(more):
    scores, labels, rest = model()
    found, audit = (call(scores, labels, **rest, **more) for call in (cl.metrics, cl.audit))
    annotated = audit.head.leading.reliance, audit.meaning.named_share.estimate
    sure = audit.undisputed

    assert (found["reliance"], found["named_share"]) == pytest.approx(annotated)
    assert (found["undisputed_reliance"], found["undisputed_named_share"]) == pytest.approx(
        (sure.reliance, sure.named_share) if sure else annotated
    )
    assert found["undisputed_rows"] == pytest.approx(sure.n_rows / 1200 if sure else 1)
    assert found["concept_accuracy"] == pytest.approx(((scores > 0) == rest["concepts"]).mean())
    assert {type(figure) for figure in found.values()} == {float}


def test_what_the_rows_cannot_give_is_nan_under_the_same_keys():
    scores, labels, rest = model()
    whole = cl.metrics(scores, labels, **rest)
    unpredicted = cl.metrics(scores, labels, concepts=rest["concepts"])
    one_class = cl.metrics(scores, 0 * labels, concepts=rest["concepts"])

    assert whole.keys() == unpredicted.keys() == one_class.keys()
    assert math.isnan(unpredicted["reliance"])
    assert math.isnan(one_class["named_share"])
    with pytest.raises(cl.InputError, match="concepts="):
        cl.metrics(scores, labels)


def test_several_targets_give_their_mean():
    scores, labels, rest = model()
    targets = np.column_stack([labels, np.arange(1200) % 2])
    each = [cl.metrics(scores, one, concepts=rest["concepts"])["named_share"] for one in targets.T]
    found = cl.metrics(scores, targets, concepts=rest["concepts"])
    assert found["named_share"] == pytest.approx(np.mean(each))


@pytest.mark.parametrize("n_concepts", [4, 30])
def test_no_compiler_is_loaded(tmp_path, n_concepts):
    scores, labels, rest = model(n_concepts=n_concepts)
    np.savez(tmp_path / "a.npz", scores=scores, labels=labels, **rest)
    program = (
        "import json, sys, numpy, conceptleak as cl;"
        "print(json.dumps([cl.metrics(**numpy.load(sys.argv[1])), 'numba' in sys.modules]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "a.npz"])
    found, has_compiler = json.loads(printed)
    assert found["named_share"] < 0.999
    assert not has_compiler
