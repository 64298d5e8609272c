import copy
import io

import numpy as np
import pytest
import torch
from scipy.special import expit

from conceptleak import InputError, audit, metrics
from conceptleak.data.schema import ConceptSchema
from conceptleak.nn import MLP, Examples, Schedule, collect_scores, train_encoder, train_joint
from conceptleak.nn.examples import Batch
from conceptleak.nn.metrics import concept_accuracy
from conceptleak.nn.remedies import (
    LeakageLoss,
    LeakagePenalty,
    MutualInformationPenalty,
    _Residuals,
)

# What a unit Gaussian, shifted by ±1, tells of the fair coin that shifts it.
SHIFT_BITS = 0.487


def coins(seed, n_rows=6000):
    """Two concepts that agree in four rows of five, a fair label, and noise for two units."""
    random = np.random.default_rng(seed)
    first, label = random.integers(0, 2, (2, n_rows))
    second = first ^ (random.random(n_rows) < 0.2)
    return np.column_stack([first, second]), label, random.normal(size=(n_rows, 2))


def believed_bits(kind, units, concepts, labels):
    """The adversary's estimate on held-out rows, after 50 calls in a loop of the user's."""
    rows = (torch.tensor(units).float(), torch.tensor(concepts).float(), torch.tensor(labels))
    if kind is LeakageLoss:
        module = loss = LeakageLoss(2, labels.max() + 1, exact_truth=True)
    else:
        module = kind(Examples(units, labels, concepts=concepts))

        def loss(*batch):
            return module(batch[0], Batch(*batch))

    for step in range(50):
        loss(*(own[step % 10 :: 12] for own in rows))
    module.eval()
    return loss(*(own[11::12] for own in rows)).item() / np.log(2)


@pytest.mark.parametrize("size", [1.0, 1e-3])
def test_the_leakage_loss_is_the_leakage_however_small_the_scores(size):
    concepts, labels, units = coins(0)
    units += 2 * concepts
    units[:, 0] += 2 * labels
    found = believed_bits(LeakageLoss, size * units, concepts, labels)
    assert found == pytest.approx(SHIFT_BITS, abs=0.06)


def test_what_the_true_concepts_tell_of_the_label_is_no_leakage():
    concepts, noise, units = coins(1)
    labels = np.where(concepts[:, 0], 2, noise)
    assert believed_bits(LeakageLoss, units + 3 * concepts[:, ::-1], concepts, labels) < 0.03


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
    schedule = Schedule(epochs=20, batch_size=250, learning_rate=0.02, anneal=True)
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


def own_loop(rows, leakage_loss, *, concept_weight=0.1, precision=None):
    """A user's joint training, whose optimiser is given the loss's parameters too."""
    encoder, head = MLP(3, 2, hidden=(16,)), MLP(2, 2, hidden=())
    everything = torch.nn.ModuleList([encoder, head, leakage_loss])
    optimiser = torch.optim.Adam(everything.parameters(), 0.03)
    concepts, labels = torch.tensor(rows.concepts).float(), torch.tensor(rows.labels).long()
    for step in range(150):
        x, c, y = (own[step % 8 :: 8] for own in (rows.inputs, concepts, labels))
        with torch.autocast("cpu", precision, enabled=precision is not None):
            logits = encoder(x)
            loss = torch.nn.functional.cross_entropy(head(logits.sigmoid()), y)
            loss += concept_weight * torch.nn.functional.binary_cross_entropy_with_logits(logits, c)
            if leakage_loss is not None:
                loss += 2 * leakage_loss(logits, c, y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return encoder, head


def figures(encoder, head, rows):
    logits = encoder(rows.inputs)
    predictions = head(logits.sigmoid()).softmax(dim=1)
    return metrics(
        logits, rows.labels, concepts=rows.concepts, predictions=predictions, exact_truth=True
    )


def test_one_added_line_halves_the_reliance_under_autocast():
    train, test = hidden_third(0), hidden_third(1)
    plain, cured = (
        figures(*own_loop(train, loss, precision=torch.bfloat16), test)
        for loss in (None, LeakageLoss(2, 2))
    )
    assert plain["reliance"] > 0.2
    assert abs(cured["reliance"]) < plain["reliance"] / 2


def test_wrong_annotations_are_not_taken_for_a_leak():
    random = np.random.default_rng(0)
    features = random.normal(size=(4000, 3))
    truth = features[:, :2] > 0
    labels = truth.sum(axis=1) + random.integers(2, size=4000) >= 2
    train = Examples(features, labels, concepts=truth ^ (random.random(truth.shape) < 0.1))
    test = Examples(features, labels, concepts=truth)
    plain, cured, mistaken = (
        figures(*own_loop(train, loss, concept_weight=0.5), test)["concept_accuracy"]
        for loss in (None, LeakageLoss(2, 2), LeakageLoss(2, 2, exact_truth=True))
    )
    assert mistaken < plain - 0.02 < cured


def test_a_shift_of_a_softmaxs_logits_changes_nothing():
    random = torch.Generator().manual_seed(0)
    labels, levels = torch.randint(3, (2, 300), generator=random)
    concepts = torch.eye(3)[levels]
    logits = 3 * concepts + torch.eye(3)[labels] + 0.5 * torch.randn(300, 3, generator=random)
    plain, shifted = (
        LeakageLoss(3, 3, names=["s::a", "s::b", "s::c"])(logits + shift, concepts, labels).item()
        for shift in (0, 5)
    )
    assert 0 < plain == pytest.approx(shifted, rel=0.02)


def test_a_state_dictionary_carries_the_adversary_and_its_optimiser():
    concepts, labels, units = (torch.tensor(own) for own in coins(5, 200))
    batch = (units + 2 * labels[:, None], concepts, labels)
    first, second, file = LeakageLoss(2, 2), LeakageLoss(2, 2, seed=5), io.BytesIO()
    first(*batch)
    torch.save(torch.nn.Sequential(first).state_dict(), file)
    torch.nn.Sequential(second).load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert 0 < first(*batch) == second(*batch)
    before = copy.deepcopy(first.state_dict())
    with torch.inference_mode():
        first(*batch)
    first.eval()(*batch)
    torch.testing.assert_close(first.state_dict(), before)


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
        "use LeakageLoss": lambda: LeakagePenalty(torch.utils.data.DataLoader([0]), 2),
        "loop of your own": lambda: train_encoder(MLP(3, 2), rows, penalty=LeakageLoss(2, 2)),
        r"Call loss\(logits, concepts": lambda: LeakageLoss(2, 2)(batch.concepts, *batch[:0:-1]),
        "from 0 to 1": lambda: LeakageLoss(2, 2)(batch.concepts, batch.concepts, batch.labels + 2),
        "call it as loss": lambda: LeakagePenalty(rows)(batch.concepts, *batch[1:]),
        "collect_scores": lambda: audit(MLP(3, 2), rows.labels),
        "exact_truth=True": lambda: LeakageLoss(2, 2)(
            batch.concepts, batch.concepts + 7, batch.labels
        ),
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
