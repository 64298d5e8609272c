import numpy as np
import pytest

from conceptleak.trees.sorting import sort_order

ODD = [0.0, -0.0, np.inf, -np.inf, 5e-324, -5e-324, 1.0, np.nextafter(1, 0), -1.0, 1e308]


@pytest.mark.parametrize("n_rows", [0, 1, 64, 65, 1499, 3000])
@pytest.mark.parametrize("kind", ["float64", "float32", "odd", "constant"])
def test_equals_numpy(n_rows, kind):
    rng = np.random.default_rng(n_rows)
    values = {
        "float64": rng.normal(size=n_rows),
        "float32": rng.normal(size=n_rows).astype(np.float32).astype(np.float64),
        "odd": rng.choice(ODD, n_rows),
        "constant": np.ones(n_rows),
    }[kind]
    order = np.empty(n_rows, dtype=np.int64)
    sort_order(values, order)
    assert order.tolist() == np.argsort(values, kind="stable").tolist()
