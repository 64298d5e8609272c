import json

import numpy as np
import pytest

from conceptleak import ConceptData
from conceptleak.cli import main
from conceptleak.experiments.pitfalls import signs
from conceptleak.experiments.pitfalls.examination import impurity
from conceptleak.experiments.pitfalls.random_concepts import hyperplane_concepts
from conceptleak.experiments.pitfalls.remedies import choose_strength


class Results:
    def __init__(self, folder):
        self.content = json.loads((folder / "results.json").read_text(encoding="utf-8"))
        (figure,) = self.content["files"]
        assert (folder / figure["path"]).stat().st_size > 10_000

    def __call__(self, row, column, table=""):
        """The one cell in this row and column, of the tables whose title holds `table`."""
        (cell,) = (
            own
            for own in self.content["results"]
            if (own["row"], own["column"]) == (row, column) and table in own["table"]
        )
        return cell["measured"]

    def confirms(self, words):
        (claim,) = (own for own in self.content["claims"] if words in own["text"])
        return claim["confirmed"]


@pytest.fixture
def reproduce(tmp_path):
    def run(name, data=None):
        options = ["--jobs", "1", *([] if data is None else ["--data", str(data)])]
        assert main(["reproduce", name, "--quick", "--out", str(tmp_path), *options]) == 0
        return Results(tmp_path)

    return run


def test_parity(reproduce, real_data):
    results = reproduce("parity", real_data)
    long = "encoder after 10 epochs"
    assert results("from true concepts", long) == 50
    assert results("from logits", long) > 65
    assert results("tree gain", long) == 0
    assert results("its lower bound", long) > 0.05
    assert results.confirms("the audit flags the model")


def test_geometry(reproduce):
    results = reproduce("geometry")
    true, linear, features = (
        results(f"from {source}", "task")
        for source in ("true concepts", "linear scores", "features")
    )
    assert true == pytest.approx(75, abs=2)
    assert true + 3 < linear < features
    assert results("from linear scores", "concepts") == pytest.approx(87, abs=2)


def test_random_concepts(reproduce, real_data):
    results = reproduce("random-concepts", real_data)
    assert results("1 concept", "hard") < results("100 concepts", "hard")
    assert results("100 concepts", "hard") + 5 < results("100 concepts", "soft")
    assert results("from pixels", "parity accuracy") > 96


def test_entanglement(reproduce):
    results = reproduce("entanglement")
    assert results("true x+ and y+", "task AUC") == pytest.approx(0.875, abs=0.02)
    assert results("M2", "task AUC") > 0.95
    # Two of three fair signs leave half a bit of the label open.
    assert 0.25 < results("M2", "leakage") < 0.55
    assert results("M1", "leakage") < 0.01
    assert results("M2, λ = 10", "task") < 0.92


def test_whitening(reproduce, real_data):
    results = reproduce("whitening", real_data)
    twin, whitened = (
        results("mean correlation between channels", layer)
        for layer in ("batch normalisation", "concept whitening")
    )
    assert whitened < twin / 2
    for channel in ("channel 2, aligned", "channel 8"):
        assert results(channel, "is 1") > results('always "no"', "is 1") + 5


def test_refinement(reproduce):
    results = reproduce("refinement")
    assert results("accuracy from true concepts", "before", "Fruit") < 55
    assert results("accuracy from true concepts", "after", "Fruit") > 99
    assert results("concepts added", "after", "Fruit") == 2
    assert results("concepts added", "after", "M2") == 1
    assert results.confirms('recovers "acidic grapefruit"')
    assert results.confirms("finds the missing z+")


def test_remedies(reproduce, real_data):
    results = reproduce("remedies", real_data)
    lenet, m3 = "LeNet: before", "M3: before"
    assert results("thresholded scores", "leakage", lenet) < results("no remedy", "leakage", lenet)
    for remedy, aim in (
        ("leakage penalty", "leakage"),
        ("leakage penalty", "second probe"),
        ("mutual information penalty", "impurity"),
    ):
        assert results(remedy, aim, m3) < results("no remedy", aim, m3) / 2


def test_every_hyperplane_passes_through_the_training_rows():
    images = np.random.default_rng(0).integers(0, 256, (60, 4, 4), dtype=np.uint8)
    known, fresh = hyperplane_concepts(images, images[:7], 200, seed=0)
    assert (known.any(axis=0) & ~known.all(axis=0)).all()
    assert np.array_equal(fresh, known[:7])


def test_importance_is_a_quarter_for_each_vote_of_three_and_zero_for_a_bystander():
    votes = np.random.default_rng(0).integers(0, 2, (20_000, 4)).astype(float)
    shares = signs.importance(lambda rows: rows[:, :3].mean(axis=1), votes)
    assert shares == pytest.approx([0.25, 0.25, 0.25, 0], abs=0.01)


@pytest.mark.parametrize(("shift", "bits"), [(0, 0), (2, 0.487 / 2)])
def test_impurity_is_what_one_unit_tells_of_the_other_concept(shift, bits):
    random = np.random.default_rng(0)
    concepts = random.integers(0, 2, (2000, 2))
    scores = random.normal(size=(2000, 2)) + 4 * concepts
    scores[:, 0] += shift * concepts[:, 1]
    data = ConceptData.from_arrays(scores, concepts=concepts)
    assert impurity(data) == pytest.approx(bits, abs=0.02)


def test_the_strength_is_the_best_that_costs_at_most_a_point():
    found = {
        strength: {"concept accuracy": accuracy, "leakage": bits}
        for strength, accuracy, bits in ((0.5, 0.9, 0.8), (1, 0.895, 0.5), (2, 0.88, 0.2))
    }
    assert choose_strength(found, {"concept accuracy": 0.9}, "leakage") == 1
    assert choose_strength(found, {"concept accuracy": 0.99}, "leakage") == 0.5
