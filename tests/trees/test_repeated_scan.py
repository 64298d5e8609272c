import numpy as np
import pytest
from scipy.stats import entropy

from conceptleak.trees.repeated_scan import largest_gain, prepare_scan


def total_bits(codes):
    return len(codes) * entropy(np.bincount(codes), base=2)


def slowly(values, codes, leaf_size):
    sides = [column <= threshold for column in values for threshold in column]
    gains = [
        total_bits(codes) - total_bits(codes[left]) - total_bits(codes[~left])
        for left in sides
        if leaf_size <= left.sum() <= len(codes) - leaf_size
    ]
    return max(gains, default=0.0)


@pytest.mark.parametrize(
    ("n_rows", "leaf_size"), [(0, 1), (1, 1), (9, 5), (10, 5), (60, 1), (60, 9)]
)
def test_equals_trying_every_cut(n_rows, leaf_size):
    rng = np.random.default_rng(n_rows)
    values = rng.normal(size=(3, n_rows)).round(1)
    codes = rng.choice([0, 1, 3], n_rows)
    scan = prepare_scan(values, codes, leaf_size)
    for _ in range(3):
        codes = rng.permutation(codes)
        assert largest_gain(scan, codes, np.inf) == pytest.approx(slowly(values, codes, leaf_size))
