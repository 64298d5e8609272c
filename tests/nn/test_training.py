import copy
from dataclasses import replace

import numpy as np
import pytest
from torch import tensor
from torch.nn import functional

from conceptleak import InputError, nn
from conceptleak.nn.bottleneck import Bottleneck
from conceptleak.nn.encoders import add_units
from tests.nn.helpers import toy_rows

SCHEDULE = nn.Schedule(epochs=20, batch_size=100, learning_rate=0.02, anneal=True)
TRAIN, VALIDATION, TEST = toy_rows(1000), toy_rows(300, seed=1), toy_rows(2000, seed=2)
# The most that the true concepts allow, and a margin for the test rows' luck.
CONCEPT_CEILING = 0.846 + 0.03


@pytest.fixture(scope="module")
def trained():
    encoder = nn.MLP(4, 5, hidden=(32,))
    nn.train_encoder(encoder, TRAIN, VALIDATION, SCHEDULE)
    return encoder


def joint(encoder, **options):
    head = nn.train_joint(encoder, TRAIN, VALIDATION, SCHEDULE, **options)
    return head, nn.collect_scores(encoder, TEST)


def test_a_smaller_lambda_trades_concepts_for_the_task(trained, tmp_path):
    strict, lax = (
        head.evaluate(scores)
        for head, scores in (
            joint(copy.deepcopy(trained), concept_weight=own, fine_tune=True, checkpoints=tmp_path)
            for own in (100, 0.01)
        )
    )
    assert strict.concept_accuracy > 0.97 > lax.concept_accuracy
    assert strict.task_accuracy < CONCEPT_CEILING < 0.95 < lax.task_accuracy


def test_unsupervised_units_carry_what_the_concepts_lack(trained):
    encoder = copy.deepcopy(trained)
    add_units(encoder, 2)
    head, scores = joint(encoder, concept_weight=1)
    assert scores.extra["unsupervised"].shape == (2000, 2)
    assert head.evaluate(scores).concept_accuracy > 0.97
    muted = replace(scores, extra={"unsupervised": np.zeros((2000, 2))})
    assert (
        head.evaluate(muted).task_accuracy < CONCEPT_CEILING < head.evaluate(scores).task_accuracy
    )
    with pytest.raises(InputError, match="reads 2 unsupervised units, but these rows have 0"):
        head.predict(nn.collect_scores(trained, TEST))


@pytest.mark.parametrize("reads", ["soft", "logit"])
def test_the_joint_loss_is_equation_3(reads):
    encoder = nn.MLP(4, 5, hidden=(8,))
    schedule = nn.Schedule(epochs=1)
    head = nn.train_joint(encoder, TRAIN, VALIDATION, schedule, concept_weight=0.3, reads=reads)
    scores = nn.collect_scores(encoder, VALIDATION)
    codes = tensor(scores.labels == "well").long()
    task = functional.nll_loss(tensor(np.log(head.predict_proba(scores))), codes)
    concept = Bottleneck(scores.schema).loss(tensor(scores.scores), tensor(scores.concepts).float())
    assert head.history.validation_loss == [pytest.approx((task + 0.3 * concept).item(), rel=1e-5)]


def test_a_joint_entropy_net_has_formulas():
    head, scores = joint(nn.MLP(4, 5, hidden=(32,)), head="entropy", concept_weight=10)
    assert "hot" in head.rules()["ill"]
    assert head.evaluate(scores).explanation_accuracy > 0.7


def test_the_black_box_is_not_held_to_the_concepts():
    box = nn.train_black_box(nn.MLP(4, 2, hidden=(32,)), TRAIN, VALIDATION, SCHEDULE)
    assert box.evaluate(TEST).task_accuracy == np.mean(box.predict(TEST) == TEST.labels) > 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "tree"}, "cannot be trained jointly"),
        ({"reads": "hard"}, "No gradient"),
        ({"concept_weight": -1}, "concept_weight is -1"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        joint(nn.MLP(4, 5), **options)
