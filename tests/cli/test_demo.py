import shutil
from pathlib import Path

import numpy as np
import pytest

import conceptleak as cl

STORED = Path(__file__).parents[1] / "formats" / "2"


@pytest.mark.parametrize("name", ["predictions.csv", "test.csv", "head.npz", "audit.json"])
def test_the_demo_leaves_a_users_file_alone(run, tmp_path, name):
    """Even one that this package wrote for the user."""
    own = STORED / (name if (STORED / name).exists() else "refined/predictions.csv")
    shutil.copy(own, tmp_path / name)
    outcome = run("demo", "--out", tmp_path)
    assert outcome.status == 2 and name in outcome.err and "--force" in outcome.err
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [own.read_bytes()]


def test_the_demo_audits_the_file_that_it_writes_and_replaces_its_own(run, tmp_path):
    for _ in range(2):
        assert run("demo", "--out", tmp_path).status == 0
    data, result = cl.read(tmp_path / "predictions.csv"), cl.load(tmp_path / "audit.json")
    assert np.mean((data.scores > 0) == data.concepts) > 0.85
    assert (result.verdict, result.n_rows) == ("leak", len(data))
    assert (tmp_path / "report.html").stat().st_size > 0
