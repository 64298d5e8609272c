import numpy as np
import pytest
from scipy.stats import ortho_group

import conceptleak as cl
from conceptleak.reliance.sparsity import sparse_accuracy


def judged(scores, labels, n_training=0):
    data = cl.ConceptData.from_arrays(scores, labels, scale="raw")
    train = data.take(slice(n_training)) if n_training else None
    return sparse_accuracy(data.take(slice(n_training, None)), train, np.random.default_rng(0))


@pytest.mark.parametrize(("n_scores", "n_training"), [(120, 0), (600, 900)])
def test_named_directions_matter_until_they_are_rotated_away(n_scores, n_training):
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(1500, n_scores))
    labels = (scores[:, :6] + scores[:, 6:12]).argmax(axis=1)
    named = judged(scores, labels, n_training)
    mixed = judged(scores @ ortho_group.rvs(n_scores, random_state=0), labels, n_training)

    assert named.accuracy > 0.9 and named.low > 0.4
    assert abs(mixed.advantage) < 0.08
    assert mixed.low < 0
    assert named.n_rows == 1500 - n_training


def test_noise_is_at_chance_and_a_few_scores_give_no_answer():
    generator = np.random.default_rng(0)
    scores, labels = generator.normal(size=(600, 300)), generator.integers(3, size=600)

    assert judged(scores, labels).accuracy == pytest.approx(1 / 3, abs=0.06)
    assert judged(scores[:, :6], labels) is None
