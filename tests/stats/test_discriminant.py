import numpy as np
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from conceptleak.stats.discriminant import log_likelihoods


def both(n_rows, n_columns, n_classes, separation):
    """Our held-out probabilities and scikit-learn's, and the held-out labels."""
    rng = np.random.default_rng(0)
    labels = np.arange(n_rows + 500) % n_classes
    values = rng.normal(0, separation, (n_classes, n_columns))[labels]
    values += rng.normal(size=values.shape) + rng.normal(size=(len(labels), 1))
    values = (values - values[:n_rows].mean(axis=0)).astype(np.float32)
    shares = np.full((n_classes, len(labels)), 1 / n_classes, dtype=np.float32)
    rows = np.arange(len(labels))
    logits = log_likelihoods(values.T, labels, shares, (rows >= n_rows).astype(int), rows)
    ours = softmax(logits[:, n_rows:], axis=0).T
    theirs = LinearDiscriminantAnalysis().fit(values[:n_rows], labels[:n_rows])
    return ours, theirs.predict_proba(values[n_rows:]), labels[n_rows:]


def test_with_many_rows_it_is_plain_discriminant_analysis():
    ours, theirs, _ = both(8000, 5, 4, 0.8)
    np.testing.assert_allclose(ours, theirs, atol=0.03)


def test_with_few_rows_shrinking_predicts_better():
    ours, theirs, labels = both(200, 60, 20, 0.3)
    our_loss, their_loss = (-np.log(p[np.arange(500), labels]).mean() for p in (ours, theirs))
    assert our_loss < 0.7 * their_loss
    assert our_loss < np.log(20)
