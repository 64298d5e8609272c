import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from conceptleak.stats.metrics import auc, balanced_accuracy


@pytest.mark.parametrize("seed", range(3))
def test_the_auc_is_scikit_learns_with_ties_and_with_weights(seed):
    generator = np.random.default_rng(seed)
    scores, truth = generator.normal(size=200).round(1), generator.random(200) < 0.3
    share = generator.random(200)
    both = np.r_[np.ones(200), np.zeros(200)]
    weighted = roc_auc_score(both, np.tile(scores, 2), sample_weight=np.r_[share, 1 - share])

    assert auc(scores, truth) == pytest.approx(roc_auc_score(truth, scores))
    assert auc(scores, truth, ~truth) == auc(scores, truth)
    assert auc(scores, share, 1 - share) == pytest.approx(weighted)
    assert auc(scores, np.zeros(200)) is None


def test_balanced_accuracy_leaves_out_a_class_without_rows():
    labels, predicted = np.array([0, 0, 0, 2, 2]), np.array([0, 0, 2, 2, 0])
    found = balanced_accuracy(np.bincount(labels, labels == predicted), np.bincount(labels))

    assert found == pytest.approx(balanced_accuracy_score(labels, predicted))
