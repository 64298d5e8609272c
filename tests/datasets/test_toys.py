import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.tree import DecisionTreeClassifier

from conceptleak.datasets import toys

MANY = (20_000, 1, 1)


def accuracy_from_concepts(rows, columns=slice(None)):
    concepts = rows.concepts[:, columns]
    return DecisionTreeClassifier().fit(concepts, rows.labels).score(concepts, rows.labels)


def test_clusters_share_the_papers_stated_facts():
    rows = toys.clusters(0, MANY).train
    cluster = rows.concepts.argmax(axis=1)
    best = LinearDiscriminantAnalysis().fit(rows.inputs, cluster).score(rows.inputs, cluster)
    assert best == pytest.approx(0.87, abs=0.01)
    assert rows.labels.mean() == pytest.approx(0.6, abs=0.02)
    assert accuracy_from_concepts(rows) == pytest.approx(0.745, abs=0.015)


def test_signs_need_all_three_concepts():
    rows = toys.signs(0, MANY).train
    assert np.array_equal(rows.inputs[:, [0, 2, 4]] > 0, rows.concepts)
    assert rows.inputs[:, 6].mean() == pytest.approx(3 * 4, rel=0.03)
    assert accuracy_from_concepts(rows) == 1
    assert accuracy_from_concepts(rows, [0, 1]) == pytest.approx(0.75, abs=0.01)


def test_the_kind_of_fruit_says_nothing_of_sales():
    assert accuracy_from_concepts(toys.fruit(0, MANY).train) < 0.51
    assert [len(split) for split in toys.fruit(0, (5, 3, 2)).splits.values()] == [5, 3, 2]
