import numpy as np
import pandas as pd
import pytest

from conceptleak import ConceptData, ConceptLeakWarning, InputError
from conceptleak.data.labels import class_codes, encode_classes
from conceptleak.data.targets import single_targets


@pytest.mark.parametrize(
    "labels", [np.arange(400) % 200, np.arange(60) % 10 / 2, np.arange(12), np.array(["a"] * 5)]
)
def test_classes_pass(labels):
    classes, codes = encode_classes(labels)
    assert (classes[codes] == labels).all()


@pytest.mark.parametrize("labels", [np.arange(40), np.arange(900) % 30 / 4, np.arange(8) / 3])
def test_ids_and_measurements_are_refused(labels):
    with pytest.raises(InputError, match="look like ids or measurements"):
        encode_classes(labels)


def test_labels_that_a_model_never_saw():
    labels, classes = np.array(["b", "z", "a", "y"]), np.array(["a", "b"])
    assert class_codes(labels, classes, unseen=-100).tolist() == [1, -100, 0, -100]
    with pytest.warns(ConceptLeakWarning, match='no class "y", "z"'):
        assert class_codes(labels, classes).tolist() == [1, 3, 0, 2]
    with pytest.raises(InputError, match="None of the labels"):
        class_codes(np.arange(3), classes)


def classes_with_prototypes(rng, n_classes, first):
    labels = rng.integers(n_classes, size=1500)
    return labels + first, rng.normal(size=(n_classes, 5))[labels] + rng.normal(size=(1500, 5))


def measured(rng, numbers):
    return numbers, numbers[:, None] / numbers.std() + rng.normal(size=(len(numbers), 5))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("draw", "kind"),
    [
        (lambda rng: classes_with_prototypes(rng, 200, first=1), "classes"),
        (lambda rng: classes_with_prototypes(rng, 50, first=151), "classes"),
        (lambda rng: (rng.integers(100, size=900), rng.normal(size=(900, 5))), "classes"),
        (lambda rng: measured(rng, rng.normal(50, 10, 800).astype(int)), "numeric"),
        (lambda rng: measured(rng, rng.integers(101, size=1500)), "numeric"),
        (lambda rng: measured(rng, rng.geometric(0.1, 800) - 1), "numeric"),
        (lambda rng: (rng.normal(50, 10, 800).round(), rng.normal(size=(800, 5))), "numeric"),
    ],
)
def test_whole_numbers_are_judged_on_evidence(draw, kind, seed):
    labels, scores = draw(np.random.default_rng(seed))
    data = ConceptData.from_arrays(scores, labels)
    assert data.label_kind == kind
    assert ("numeric_labels" in [notice.code for notice in data.notices]) == (kind == "numeric")
    other = {"classes": "numeric", "numeric": "classes"}[kind]
    assert data.with_inputs(label_kind=other).take(slice(50)).label_kind == other


def test_bird_species_are_classes_though_related_ones_are_neighbours(real_data):
    with np.load(real_data / "model-outputs" / "cub-joint" / "test.npz") as file:
        scores, labels = file["logits"], file["labels"]
    for first in (0, 1, 101):
        assert ConceptData.from_arrays(scores, labels + first).label_kind == "classes"


def test_a_numeric_target_is_cut_at_its_quantiles():
    values = np.random.default_rng(0).lognormal(size=1000)
    data = ConceptData.from_arrays(np.ones((1000, 1)), values)
    (target,) = single_targets(data)
    assert (target.codes == pd.qcut(values, 5, labels=False)).all()
    assert (target.codes_of(data.take(slice(9))) == target.codes[:9]).all()
    assert target.classes[0] == f"up to {np.quantile(values, 0.2, method='lower'):.3g}"


@pytest.mark.parametrize("sign", [1, -1])
def test_a_heap_of_zeros_gets_a_bin_of_its_own(sign):
    values = sign * np.maximum(np.random.default_rng(0).normal(-0.8, size=1000), 0)
    (target,) = single_targets(ConceptData.from_arrays(np.ones((1000, 1)), values))
    assert np.bincount(target.codes).min() > 0
    assert len(target.classes) == target.codes.max() + 1 >= 2
    assert not set(target.codes[values == 0]) & set(target.codes[values != 0])


def test_several_targets_each_get_their_own_predictions():
    table = pd.DataFrame({"stop": [0, 1, 1, 0], "turn": [1, 1, 0, 0]})
    outputs = (table * 0.8 + 0.1).iloc[:, ::-1]
    data = ConceptData.from_arrays(np.ones((4, 1)), table, predictions=outputs)
    for target in single_targets(data):
        assert target.codes.tolist() == table[target.name].tolist()
        assert target.data.predictions[:, 0].tolist() == outputs[target.name].tolist()
