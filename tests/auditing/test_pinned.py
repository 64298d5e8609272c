"""Figures on fixed seeds, which a change of structure must leave where they are."""

import pytest
from sklearn.linear_model import LogisticRegression

import conceptleak as cl


@pytest.mark.parametrize(
    ("world", "n_rows", "verdict", "basis", "bits", "reliance", "named_share", "n_paths"),
    [
        ("null-6", 1500, "not_detected", "exact", 0.0, -0.008, 1.0, 9),
        ("on-6", 1500, "leak", "exact", 0.19, 0.033, 0.967, 9),
        ("local-6", 1500, "leak", "exact", 0.069, -0.009, 0.985, 9),
        ("small-leak", 650, "leak", "exact", 0.101, 0.073, 0.988, 10),
        ("patients-leak-6", 1600, "leak", "exact", 0.212, 0.035, 0.964, 10),
        ("entleak-30", 1000, "leak", "model_based", 0.237, 0.057, 0.955, 14),
    ],
)
def test_figures_stay(world, n_rows, verdict, basis, bits, reliance, named_share, n_paths):
    data, other = (cl.datasets.make_world(world, n_rows, random_state=s).data for s in (0, 1))
    head = LogisticRegression(max_iter=500).fit(other.scores, other.labels)
    result = cl.audit(data, head=head, n_jobs=1)

    assert (result.verdict, result.basis, len(result.paths)) == (verdict, basis, n_paths)
    # Bits depend on the folds, and so does reliance where rows cannot swap.
    assert result.leakage.bits == pytest.approx(bits, abs=0.025)
    assert result.head.leading.reliance == pytest.approx(
        reliance, abs=0.001 if basis == "exact" else 0.015
    )
    assert result.meaning.named_share.estimate == pytest.approx(named_share, abs=0.01)
