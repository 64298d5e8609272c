import numpy as np
import pytest
import torch
from torch.nn import functional

from conceptleak import InputError, nn
from conceptleak.data.scales import to_probabilities
from conceptleak.data.schema import ConceptSchema
from conceptleak.nn.bottleneck import Bottleneck
from conceptleak.nn.encoders import add_units

# Interleaved, and with unequal numbers of levels.
NAMES = ["a::x", "b", "c::x", "a::y", "c::y", "d", "c::z"]


@pytest.fixture
def case():
    generator = np.random.default_rng(0)
    a, c = generator.integers(2, size=50), generator.integers(3, size=50)
    b, d = generator.integers(2, size=(2, 50))
    truth = np.column_stack([a == 0, b, c == 0, a == 1, c == 1, d, c == 2]).astype(np.uint8)
    units = torch.tensor(generator.normal(size=(50, 9)) * 3, dtype=torch.float32)
    return ConceptSchema.infer(NAMES, truth), torch.tensor(truth).float(), units


def test_the_loss_is_the_sum_of_each_concepts_cross_entropy(case):
    schema, truth, units = case
    expected = sum(
        functional.binary_cross_entropy_with_logits(units[:, own], truth[:, own]) for own in (1, 5)
    ) + sum(
        functional.cross_entropy(units[:, own], truth[:, own].argmax(dim=1))
        for own in ([0, 3], [2, 4, 6])
    )
    assert Bottleneck(schema).loss(units, truth).item() == pytest.approx(expected.item())


def test_a_head_sees_the_same_probabilities_in_training_and_afterwards(case):
    schema, _, units = case
    found = Bottleneck(schema)(units)
    expected = to_probabilities(units[:, :7].numpy(), "logit", schema)
    np.testing.assert_allclose(found[:, :7], expected, atol=1e-6)
    np.testing.assert_allclose(found[:, 7:], units[:, 7:].sigmoid())


def test_an_encoder_with_too_few_outputs_is_refused(case):
    schema, truth, units = case
    with pytest.raises(InputError, match=r"\(50, 6\), but there are 7 concept columns"):
        Bottleneck(schema).loss(units[:, :6], truth)


def test_added_units_leave_the_old_ones_as_they_were():
    encoder, images = nn.LeNet(3), torch.arange(2 * 784).reshape(2, 28, 28).to(torch.uint8)
    before = encoder(images)
    add_units(encoder, 2)
    assert encoder(images).shape == (2, 5)
    torch.testing.assert_close(encoder(images)[:, :3], before)
    torch.testing.assert_close(encoder(images[:, None] / 255), encoder(images))
