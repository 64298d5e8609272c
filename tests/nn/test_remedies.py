import numpy as np
import pytest
import torch
from scipy.special import expit

from conceptleak import InputError, audit
from conceptleak.data.schema import ConceptSchema
from conceptleak.nn import MLP, Examples, Schedule, collect_scores, train_encoder, train_joint
from conceptleak.nn.examples import Batch
from conceptleak.nn.metrics import concept_accuracy
from conceptleak.nn.remedies import LeakagePenalty, MutualInformationPenalty, _Residuals

# What a unit Gaussian, shifted by ±1, tells of the fair coin that shifts it.
SHIFT_BITS = 0.487


def coins(seed, n_rows=6000):
    """Two concepts that agree in four rows of five, a fair label, and noise for two units."""
    random = np.random.default_rng(seed)
    first, label = random.integers(0, 2, (2, n_rows))
    second = first ^ (random.random(n_rows) < 0.2)
    return np.column_stack([first, second]), label, random.normal(size=(n_rows, 2))


def believed_bits(kind, units, concepts, labels, **options):
    """The adversary's estimate on held-out rows, after it has learnt in a loop of the user's."""
    penalty = kind(Examples(units, labels, concepts=concepts), **options)
    rows = (torch.tensor(units).float(), torch.tensor(concepts).float(), torch.tensor(labels))
    optimiser = torch.optim.Adam(penalty.parameters(), penalty.own_learning_rate)
    for step in range(150):
        batch = Batch(*(own[step % 10 :: 12] for own in rows))
        optimiser.zero_grad()
        penalty.own_loss(batch.inputs, batch).backward()
        optimiser.step()
    batch = Batch(*(own[11::12] for own in rows))
    with torch.no_grad():
        return penalty(batch.inputs, batch, 1.0).item() / np.log(2)


@pytest.mark.parametrize("size", [1.0, 1e-3])
def test_the_leakage_penalty_is_the_leakage_however_small_the_scores(size):
    concepts, labels, units = coins(0)
    units += 2 * concepts
    units[:, 0] += 2 * labels
    found = believed_bits(LeakagePenalty, size * units, concepts, labels)
    assert found == pytest.approx(SHIFT_BITS, abs=0.06)


def test_what_the_true_concepts_tell_of_the_label_is_no_leakage():
    concepts, noise, units = coins(1)
    labels = np.where(concepts[:, 0], 2, noise)
    assert believed_bits(LeakagePenalty, units + 3 * concepts[:, ::-1], concepts, labels) < 0.03


def test_correlated_concepts_are_not_impure():
    concepts, labels, units = coins(2)
    assert believed_bits(MutualInformationPenalty, units + 4 * concepts, concepts, labels) < 0.02


def test_the_information_penalty_is_what_a_unit_tells_of_another_concept():
    concepts, labels, units = coins(3)
    concepts[:, 1] = labels
    units[:, 0] += 2 * concepts[:, 1]
    found = believed_bits(MutualInformationPenalty, units, concepts, labels)
    assert found == pytest.approx(SHIFT_BITS, abs=0.06)


def test_residuals_are_those_of_least_squares_whitened():
    concepts, _, noise = coins(4, 500)
    logits = noise @ [[1, 0.9], [0, 0.3]] + concepts @ [[3, 1], [-2, 2]]
    design = np.column_stack([np.ones(500), concepts])
    left = logits - design @ np.linalg.lstsq(design, logits)[0]
    expected = left @ np.linalg.inv(np.linalg.cholesky(np.cov(left.T, bias=True))).T
    residuals = _Residuals(ConceptSchema.infer(["a", "b"], concepts))
    found = residuals(torch.tensor(logits).float(), torch.tensor(concepts).float(), remember=False)
    np.testing.assert_allclose(found, expected, atol=0.03)


def hidden_third(seed, n_rows=2000):
    """The concepts are the signs of two features, and the label follows a third."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(n_rows, 3))
    labels = random.random(n_rows) < expit(6 * features[:, 2])
    return Examples(features, labels, concepts=features[:, :2] > 0)


def test_a_fresh_audit_confirms_that_the_penalty_stops_a_joint_leak():
    train, test = hidden_third(0), hidden_third(1)
    schedule = Schedule(epochs=30, batch_size=250, learning_rate=0.02, anneal=True)
    found = []
    for penalty in (None, LeakagePenalty(train, 2.0)):
        encoder = MLP(3, 2, hidden=(16,))
        train_joint(encoder, train, None, schedule, concept_weight=0.2, penalty=penalty)
        scores = collect_scores(encoder, test)
        found.append((audit(scores, n_jobs=1).leakage.bits, concept_accuracy(scores)))
    (plain_bits, plain_accuracy), (bits, accuracy) = found
    assert plain_bits > 0.2
    assert bits < 0.05
    assert accuracy > plain_accuracy - 0.01


def test_the_information_penalty_keeps_the_concepts_out_of_a_spare_unit():
    train, test = hidden_third(0), hidden_third(1)
    schedule = Schedule(epochs=25, batch_size=250, learning_rate=0.02, anneal=True)
    correlations = []
    for penalty in (None, MutualInformationPenalty(train, n_unsupervised=1)):
        encoder = MLP(3, 3, hidden=())
        with torch.no_grad():
            encoder.output.weight[2] = 1.0
        train_encoder(encoder, train, None, schedule, penalty=penalty)
        spare = collect_scores(encoder, test).extra["unsupervised"]
        correlations.append(np.abs(np.corrcoef(spare.T, test.concepts.T)[0, 1:]))
    assert correlations[0].min() > 0.4
    assert correlations[1].max() < 0.1


@pytest.mark.parametrize("kind", [LeakagePenalty, MutualInformationPenalty])
@pytest.mark.parametrize("n_rows", [1, 4, 200])
def test_gradients_are_finite_for_any_batch_in_half_precision(kind, n_rows):
    levels = np.eye(3)[np.arange(200) % 3]
    concepts = np.column_stack([levels, np.zeros(200)])
    rows = Examples(
        levels, np.arange(200) % 2, concepts=concepts, names=["s::a", "s::b", "s::c", "no"]
    )
    penalty = kind(rows)
    units = torch.linspace(-30, 30, 4 * n_rows).reshape(4, -1).T.bfloat16().requires_grad_()
    batch = Batch(None, torch.tensor(concepts[:n_rows]).float(), torch.arange(n_rows) % 2)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = penalty(units, batch, 1.0) + penalty.own_loss(units, batch)
    loss.backward()
    assert loss.isfinite() and units.grad.isfinite().all()


def test_bad_use_is_explained():
    rows, inputs = hidden_third(0, 20), np.zeros((20, 3))
    batch = Batch(None, torch.zeros(20, 2), torch.zeros(20, dtype=torch.long))
    cases = {
        "not negative": lambda: LeakagePenalty(rows, -1),
        "no labels": lambda: LeakagePenalty(Examples(inputs, concepts=rows.concepts)),
        "no true concepts": lambda: MutualInformationPenalty(Examples(inputs, rows.labels)),
        "one concept": lambda: MutualInformationPenalty(
            Examples(inputs, concepts=rows.concepts[:, :1])
        ),
        "2 concept columns": lambda: LeakagePenalty(rows)(torch.zeros(20, 1), batch, 1.0),
        "n_unsupervised=3": lambda: MutualInformationPenalty(rows)(torch.zeros(20, 5), batch, 1.0),
    }
    for message, call in cases.items():
        with pytest.raises(InputError, match=message):
            call()
