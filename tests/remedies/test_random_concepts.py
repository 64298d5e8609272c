import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from conceptleak import ConceptData, InputError
from conceptleak.data.schema import ConceptSchema
from conceptleak.remedies.random_concepts import draw_concepts, random_concept_control


def task(columns, n_rows=400, seed=0):
    """The label follows features 0 and 1; the concepts are the signs of `columns`."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(n_rows, 12))
    labels = np.where(features[:, 0] + features[:, 1] > 0, "sick", "well")
    logits = 4 * features[:, columns]
    return ConceptData.from_arrays(expit(logits), labels, concepts=logits > 0), features


def test_relevant_concepts_beat_random_ones_and_irrelevant_ones_do_not():
    relevant = random_concept_control(*task([0, 1]))
    assert relevant.hard.beats_random and relevant.soft.beats_random
    # Two fair signs settle the label half of the time, which is half a bit.
    assert relevant.hard.accuracy == pytest.approx(0.75, abs=0.05)
    assert relevant.hard.bits == pytest.approx(0.5, abs=0.08)
    assert np.mean(relevant.soft.random_bits) > np.mean(relevant.hard.random_bits)
    assert json.loads(json.dumps(relevant.to_dict()))["hard"]["p_value"] == 0.05

    irrelevant = random_concept_control(*task([5, 6]))
    assert min(irrelevant.hard.p_value, irrelevant.soft.p_value) > 0.5
    assert str(irrelevant).count("no better than random") == 2


def test_units_of_a_table_do_not_matter_and_true_concepts_are_optional():
    data, features = task([0, 1], n_rows=100)
    data = ConceptData.from_arrays(data.scores, data.labels)
    head = LogisticRegression()
    plain = random_concept_control(data, features, head=head)
    rescaled = pd.DataFrame(features * np.logspace(-3, 6, 12) + 5)
    found = random_concept_control(data, rescaled, head=head)
    assert found.hard is None
    assert found.soft.random_bits == pytest.approx(plain.soft.random_bits, abs=1e-6)


def test_a_group_is_never_scored_on_itself():
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(100), 3)
    images, labels = random.normal(size=(100, 2, 2))[patients], patients % 2
    accuracy = [
        random_concept_control(
            ConceptData.from_arrays(images[:, 0], labels, groups=groups),
            images,
            head=KNeighborsClassifier(1),
        ).soft.accuracy
        for groups in (None, patients)
    ]
    assert accuracy[0] > 0.9
    assert accuracy[1] < 0.65


def test_random_concepts_are_as_frequent_as_the_real_ones():
    random = np.random.default_rng(0)
    size = np.eye(3, dtype=np.uint8)[random.choice(3, 200, p=[0.6, 0.1, 0.3])]
    truth = np.column_stack([size, random.random(200) < 0.2, np.zeros(200), np.ones(200)])
    truth = truth.astype(np.uint8)
    schema = ConceptSchema.infer(["s::a", "s::b", "s::c", "rare", "never", "always"], truth)
    concepts, projections = draw_concepts(random.normal(size=(200, 5)), schema, truth, random)
    assert concepts.sum(axis=0).tolist() == truth.sum(axis=0).tolist()
    assert (concepts[:, :3].sum(axis=1) == 1).all()
    assert projections.shape == (200, 5)
    assert projections[concepts[:, 3] == 1, 2].min() > projections[concepts[:, 3] == 0, 2].max()


def test_bad_input_is_explained():
    data, features = task([0], n_rows=40)
    holed = features.copy()
    holed[3, 2] = np.inf
    cases = {
        "with labels": (ConceptData.from_arrays(data.scores), features, {}),
        "same rows": (data, features[:5], {}),
        'row index 3, column "x2"': (data, holed, {}),
        "19 or more": (data, features, {"n_draws": 5}),
        "predict_proba": (data, features, {"head": LinearSVC()}),
        "two classes": (data.take(slice(6)), features[:6], {}),
    }
    for message, (rows, table, options) in cases.items():
        with pytest.raises(InputError, match=message):
            random_concept_control(rows, table, **options)
