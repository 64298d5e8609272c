from itertools import product

import numpy as np
import pytest
import torch

from conceptleak.data.schema import ConceptSchema
from conceptleak.nn import Batch
from conceptleak.nn.bottleneck import Bottleneck
from conceptleak.nn.families import FAMILIES, Autoregressive, Stochastic
from conceptleak.nn.families.base import Levels, gumbel_noise
from conceptleak.nn.seeding import seeded

# A categorical concept whose columns are not neighbours, between two binary ones.
NAMES = ["hot", "size::s", "round", "size::m", "size::l"]
STATES = torch.tensor(
    [
        [hot, size == 0, round_, size == 1, size == 2]
        for hot, size, round_ in product((0, 1), range(3), (0, 1))
    ]
).float()
SCHEMA = ConceptSchema.infer(NAMES, STATES.numpy())


@pytest.fixture(autouse=True)
def _seeded():
    with seeded(0), torch.no_grad():
        yield


def test_levels_give_the_bottlenecks_loss_and_probabilities():
    logits, levels, bottleneck = torch.randn(12, 5), Levels(SCHEMA), Bottleneck(SCHEMA)
    by_level = levels.log_probabilities(logits)
    torch.testing.assert_close(levels.columns(by_level.exp()), bottleneck(logits))
    loss = -(by_level * levels.one_hot(STATES)).sum() / 12
    torch.testing.assert_close(loss, bottleneck.loss(logits, STATES))


@pytest.mark.parametrize("corrected", [[], [2], [1, 3, 4]])
def test_autoregressive_draws_agree_with_a_sum_over_every_state(corrected):
    family = Autoregressive(SCHEMA, 3).eval()
    for layer in (family.from_earlier, family.output, family.head[2]):
        layer.weight *= 5
    family.noise = gumbel_noise(3, 20_000, 3)
    features, truth = torch.randn(1, 50), STATES[7:8]
    logits = family.conditional_logits(features.expand(12, -1), STATES)
    chances = torch.stack(
        [(-family.bottleneck.loss(logits[[s]], STATES[[s]])).exp() for s in range(12)]
    )
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    torch.testing.assert_close(
        family.bottleneck(family(features))[0], chances @ STATES, atol=0.01, rtol=0
    )

    chances *= (truth == STATES)[:, corrected].all(dim=1)
    expected = chances / chances.sum() @ family.head(STATES - 0.5).softmax(dim=1)
    mask = torch.isin(torch.arange(5), torch.tensor(corrected))[None]
    torch.testing.assert_close(
        family.predict(features, truth, mask)[0], expected, atol=0.01, rtol=0
    )


def test_a_stochastic_correction_conditions_the_other_logits():
    family = Stochastic(SCHEMA, 2).eval()
    family.triangle.normal_()
    family.normal_noise = torch.randn(40_000, 5)
    mean, covariance = torch.randn(1, 5), family.factor() @ family.factor().T
    mask = torch.tensor([[False, False, True, False, False]])
    draws = family.logits(mean, STATES[:1], mask)[0]
    shift = -2.5758 * covariance[2, 2].sqrt()  # the 99 % interval's lower end, as it is absent
    slopes = covariance[2] / covariance[2, 2]
    torch.testing.assert_close(draws.mean(dim=0), mean[0] + slopes * shift, atol=0.05, rtol=0)
    left = covariance - torch.outer(slopes, covariance[2])
    torch.testing.assert_close(draws.T.cov(), left, atol=0.1, rtol=0.05)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_row_is_predicted_alike_alone_and_in_a_batch(name):
    family = FAMILIES[name](SCHEMA, 3).eval()
    features, mask = torch.randn(12, family.n_features), (torch.rand(12, 3) < 0.5)
    mask = mask[:, SCHEMA.concept_of_column]
    whole = family.predict(features, STATES, mask)
    np.testing.assert_allclose(whole.sum(dim=1), 1, atol=1e-5)
    for row in ([0], [5], [11]):
        torch.testing.assert_close(
            family.predict(features[row], STATES[row], mask[row]), whole[row]
        )
        torch.testing.assert_close(family(features[row]), family(features)[row])


@pytest.mark.parametrize("name", FAMILIES)
def test_every_parameter_learns(name):
    family = FAMILIES[name](SCHEMA, 3)
    with torch.enable_grad():
        batch = Batch(None, STATES, torch.arange(12) % 3)
        sum(family.losses(torch.randn(12, family.n_features), batch)).backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in family.parameters())
