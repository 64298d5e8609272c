import numpy as np
import pytest
import torch
from scipy.linalg import fractional_matrix_power
from torch import nn

from conceptleak import InputError
from conceptleak.nn.whitening import ConceptWhitening, summarise
from conceptleak.nn.whitening_checks import check_whitening, probe_maps
from conceptleak.nn.whitening_rotation import rotate_towards


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def correlated(n_rows, condition, channels=6):
    basis = torch.linalg.qr(torch.randn(channels, channels))[0]
    spreads = torch.logspace(0, np.log10(condition) / 2, channels)
    return (torch.randn(n_rows, channels) * spreads) @ basis + 3


@pytest.mark.parametrize(("condition", "iterations"), [(10, 10), (1e3, 20), (1e5, 25)])
def test_training_output_is_zca_whitening(condition, iterations):
    rows = correlated(2000, condition)
    centred = (rows - rows.mean(0)).double().numpy()
    expected = centred @ fractional_matrix_power(np.cov(centred.T, bias=True), -0.5)
    found = ConceptWhitening(6, iterations=iterations)(rows)
    # Rounding the covariance to float32 alone costs about condition × 1e-7.
    np.testing.assert_allclose(found, expected, atol=1e-3 + 5e-7 * condition)


def test_maps_are_whitened_over_every_position():
    maps = correlated(40 * 12, 10).reshape(40, 3, 4, 6).movedim(-1, 1)
    found = ConceptWhitening(6)(maps)
    assert found.shape == maps.shape
    np.testing.assert_allclose(found.movedim(1, 0).flatten(1).cov(), np.eye(6), atol=0.01)


def test_gradients_pass_through_the_statistics():
    layer = ConceptWhitening(3).double()
    assert torch.autograd.gradcheck(layer, torch.randn(7, 3, dtype=torch.double).requires_grad_())


def test_evaluation_uses_the_saved_running_statistics():
    rows, layer = correlated(500, 10), ConceptWhitening(6)
    for _ in range(200):
        in_training = layer(rows)
    copy = ConceptWhitening(6).eval()
    copy.load_state_dict(layer.state_dict())
    np.testing.assert_allclose(copy(rows[:1]), in_training[:1], atol=0.01)


def test_half_precision_keeps_the_statistics_in_full():
    rows = correlated(500, 10)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        found = ConceptWhitening(6)(rows.bfloat16())
    assert found.dtype == torch.bfloat16
    np.testing.assert_allclose(found.float().T.cov(), np.eye(6), atol=0.02)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_rotations_climb_to_the_procrustes_solution(scale):
    directions = torch.zeros(5, 5, dtype=torch.double)
    directions[:3] = scale * torch.randn(3, 5)
    rotation, gains = torch.eye(5, dtype=torch.double), []
    for _ in range(200):
        rotation = rotate_towards(rotation, directions)
        gains.append(float((rotation * directions).sum()) / scale)
    left, _, right = torch.linalg.svd(directions)
    assert np.diff(gains).min() > -1e-12
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(5), atol=1e-10)
    np.testing.assert_allclose(rotation[:3], (left @ right)[:3], atol=1e-3)


@pytest.mark.parametrize(
    ("activation", "expected"), [("mean", 3.5), ("max", 17), ("pos_mean", 9), ("pool_max", 7.5)]
)
def test_activations(activation, expected):
    one_map = torch.arange(28.0).reshape(1, 1, 4, 7) - 10
    assert summarise(one_map, activation).item() == pytest.approx(expected)


@pytest.mark.parametrize("activation", ["mean", "max", "pos_mean", "pool_max"])
def test_alignment_turns_the_first_channels_to_the_concepts(activation):
    kind = torch.arange(900) % 3
    concepts = torch.stack([kind == 0, kind == 1], dim=1)
    maps = torch.randn(900, 4, 3, 3)
    maps[:, 2:] += 3 * concepts[:, :, None, None]
    layer = ConceptWhitening(4, activation=activation, momentum=0.5)
    model = nn.Sequential(layer, nn.ReLU(inplace=True), nn.Dropout().eval())
    for _ in range(10):
        model(maps)
    before = check_whitening(model, layer, maps, concepts)
    for _ in range(10):
        layer.align(model, [maps[kind == 0], maps[kind == 1]])
    after = check_whitening(model, layer, maps, concepts)
    assert before.auc.max() < 0.65
    assert after.auc.min() > 0.97
    np.testing.assert_allclose(after.correlation, np.eye(4), atol=0.02)
    assert [part.training for part in model] == [True, True, False]


def test_the_checks_match_their_definitions():
    maps = torch.randn(30, 3, 3, 3) + 1
    concepts = np.eye(3, dtype=int)[np.arange(30) % 3][:, :2]
    layer = nn.Identity()
    checks = check_whitening(layer, layer, maps.numpy(), concepts, activation="max")

    units = maps.mean((2, 3)).numpy()
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    members = [units[column == 1] for column in concepts.T]
    cosine = [[np.mean([a @ b for a in i for b in j]) for j in members] for i in members]
    similarity = abs(cosine[0][1]) / np.sqrt(cosine[0][0] * cosine[1][1])
    assert checks.similarity[0, 1] == pytest.approx(similarity, abs=1e-5)
    peaks = maps[:, 0].amax((1, 2))
    wins = [a > b for a in peaks[0::3] for b in peaks[1::3]]
    assert checks.auc[0] == pytest.approx(np.mean(wins))
    pixels = [maps[:, channel].flatten() for channel in range(3)]
    np.testing.assert_allclose(checks.correlation, np.corrcoef(pixels), atol=1e-6)


def test_the_probe_sees_what_a_summary_hides():
    """Channel 0 has a bright corner whose place, not whose height, gives the concept."""
    present = torch.arange(600) % 2 == 1
    maps = 0.1 * torch.randn(600, 2, 3, 3)
    maps[present, 0, 0, 0] += 2
    maps[~present, 0, 2, 2] += 2
    layer = nn.Identity()
    state = torch.get_rng_state()
    probe = probe_maps(layer, layer, maps, present[:, None], epochs=5)
    assert torch.equal(state, torch.get_rng_state())
    assert check_whitening(layer, layer, maps, present[:, None]).auc[0] < 0.6
    assert probe.accuracy[0, 0] > 0.99
    assert probe.auc[1, 0] < 0.65
    assert probe.majority[0] < 0.6


def test_bad_use_is_explained():
    layer, rows = ConceptWhitening(2), torch.randn(8, 2)
    halves = (np.arange(8) % 2)[:, None]
    cases = {
        "no activation": lambda: ConceptWhitening(2, activation="median"),
        "momentum": lambda: ConceptWhitening(2, momentum=0),
        r"given shape \(8, 3\)": lambda: layer(torch.randn(8, 3)),
        "drop_last": lambda: layer(rows[:1]),
        "3 concepts for 2": lambda: layer.align(layer, [rows] * 3),
        r"examples\[1\] is empty": lambda: layer.align(layer, [rows, rows[:0]]),
        "NaN": lambda: layer.align(layer, [rows / 0]),
        "ran the layer 0 times": lambda: layer.align(nn.Identity(), [rows]),
        "pool_max needs": lambda: layer.align(layer, [torch.randn(8, 2, 2, 2)]),
        "same rows": lambda: check_whitening(layer, layer, rows, halves[:5]),
        "one value throughout": lambda: probe_maps(layer, layer, rows, 0 * halves),
    }
    for message, call in cases.items():
        with pytest.raises(InputError, match=message):
            call()
    assert torch.equal(layer.rotation, torch.eye(2))
