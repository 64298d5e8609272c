import subprocess
import sys

import numpy as np
import pytest

from conceptleak import MixedTreeClassifier
from conceptleak.trees import routing, small, tree
from tests.mixed import samples


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("make", [samples.binary, samples.mixed])
def test_small_problems_grow_the_kernels_trees(make, seed, monkeypatch):
    data = make(seed, scale="logit")
    scores = np.round(data.scores, 1) if seed % 2 else data.scores  # with ties, and without
    model = MixedTreeClassifier(
        min_samples_leaf=10 + 15 * seed,
        subtree_min_samples_leaf=10,
        names=data.names,
        significance=None,
    )
    plain = model.fit(scores, data.labels, concepts=data.concepts).describe()
    for module, limit in ((small, "_MOST_CELLS"), (tree, "_FEW_NODES"), (routing, "_FEW_ROWS")):
        monkeypatch.setattr(module, limit, 0)
    assert model.fit(scores, data.labels, concepts=data.concepts).describe() == plain
    assert model.n_leaky_splits_ > 0


def test_an_audits_paths_need_no_kernel():
    script = """
import numpy as np
from numba.core.dispatcher import Dispatcher
from conceptleak.auditing.paths import grow_paths
from tests.mixed.samples import mixed
data = mixed()
Dispatcher._compile_for_args = None
paths = grow_paths(data, np.unique(data.labels, return_inverse=True)[1], np.arange(len(data)))
assert paths.tree_gain_bits > 0 and paths.tree.describe()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
