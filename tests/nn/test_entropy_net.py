import numpy as np
import pytest
import torch

from conceptleak import ConceptData, nn


def test_gates_and_entropy_match_the_worked_example():
    net = nn.EntropyNet(3, 1, hidden=2, temperature=0.7)
    net.weight.data = torch.tensor([[[1.0, -2.0, 0.5], [-2.0, 0.5, 0.5]]])
    np.testing.assert_allclose(net.gates().detach(), [[1, 0.4895, 0.0574]], atol=1e-4)
    assert net.entropy().item() == pytest.approx(0.7684, abs=1e-4)


def test_the_output_is_that_of_one_gated_layer_per_class():
    net, concepts = nn.EntropyNet(5, 3), torch.linspace(0, 1, 35).reshape(7, 5)
    for code in range(3):
        shares = (net.weight[code].abs().sum(dim=0) / 0.7).softmax(dim=0)
        hidden = (concepts * shares / shares.max()) @ net.weight[code].T + net.bias[code]
        expected = net.output(torch.nn.functional.leaky_relu(hidden))[:, 0]
        torch.testing.assert_close(net(concepts)[:, code], expected)


def test_large_weights_do_not_overflow():
    net = nn.EntropyNet(4, 2, temperature=1e-3)
    net.weight.data *= 1e3
    (net.entropy() + net(torch.ones(1, 4)).sum()).backward()
    assert net.weight.grad.isfinite().all()


def test_it_finds_exclusive_or_among_idle_concepts():
    concepts = np.random.default_rng(0).integers(2, size=(400, 6))
    labels = np.where(concepts[:, 1] != concepts[:, 4], "odd", "even")
    data = ConceptData.from_arrays(concepts, labels, concepts=concepts, names=list("abcdef"))
    schedule = nn.Schedule(epochs=300, batch_size=400, learning_rate=0.01)
    head = nn.fit_head(nn.EntropyNet(6, 2, temperature=5.0), data, fit_on="true", schedule=schedule)
    assert set(head.rules()["odd"].split(" or ")) == {"(b and not e)", "(not b and e)"}
    assert head.evaluate(data).fidelity == head.evaluate(data).explanation_accuracy == 1


def test_a_class_with_one_row_gets_no_formula():
    values, codes = np.eye(3)[[0, 0, 1, 1, 2]], np.array([0, 0, 1, 1, 2])
    formulas = nn.EntropyNet(3, 3).formulas((values, codes), codes, (values, codes))
    assert [bool(formula) for formula in formulas] == [True, True, False]
