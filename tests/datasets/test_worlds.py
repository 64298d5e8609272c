import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import log_expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import conceptleak as cl
from conceptleak.datasets import WORLD_NAMES, make_world

# Worked out by a separate implementation of the same definitions.
TRUTHS = {"on": 0.229, "weak": 0.023, "off": 0.232, "local": 0.102, "var": 0.182, "xor": 0.181}


@pytest.mark.parametrize(("name", "bits"), [*TRUTHS.items(), ("entleak-45", 0.23), ("entp", 0)])
def test_the_true_leakage(name, bits):
    assert make_world(name, 10).leakage_bits == pytest.approx(bits, abs=0.003)


@pytest.mark.parametrize("name", ["const-2", "twins-45"])
def test_a_coin_in_gaussian_noise_leaks_what_the_integral_says(name):
    bits = 1 + quad(lambda s: norm.pdf(s - 1) * log_expit(2 * s), -12, 12)[0] / np.log(2)
    assert make_world(name, 10).leakage_bits == pytest.approx(bits, abs=0.003)


@pytest.mark.parametrize("name", ["small", "small-leak"])
def test_the_sample_holds_the_stated_leakage(name):
    """In these worlds a logistic regression is the exact posterior."""
    world = make_world(name, 60_000)
    data = world.data

    def doubt(inputs):
        fitted = LogisticRegression(C=100, max_iter=500).fit(inputs, data.labels)
        return log_loss(data.labels, fitted.predict_proba(inputs)) / np.log(2)

    gain = doubt(data.concepts) - doubt(np.hstack([data.concepts, data.scores / 5]))
    assert gain == pytest.approx(world.leakage_bits, abs=0.006)
    assert data.labels.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("name", WORLD_NAMES)
def test_the_seed_decides_the_sample_and_not_the_truth(name):
    first, again, other = (make_world(name, 50, random_state=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.data.scores, again.data.scores)
    assert not np.array_equal(first.data.scores, other.data.scores)
    assert first.leakage_bits == other.leakage_bits
    assert len(first.data) == 50


@pytest.mark.parametrize("name", ["twins-30", "twins-45"])
def test_only_twins_share_a_code(name):
    assert len(np.unique(make_world(name).data.concepts, axis=0)) == 100


def test_patients_share_their_label_and_the_sick_visit_more():
    patients, visits = make_world("patients").data, make_world("visits").data
    assert (patients.labels.reshape(-1, 4) == patients.labels[::4, None]).all()
    sizes = np.bincount(visits.groups)[visits.groups]
    assert sizes[visits.labels == 0].mean() > sizes[visits.labels != 0].mean() + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["nul"], "Use one of null"), (["on-3"], "at least 5 concepts"), (["on", 0], "n_rows is 0")],
)
def test_bad_requests(arguments, message):
    with pytest.raises(cl.InputError, match=message):
        make_world(*arguments)
