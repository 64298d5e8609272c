import runpy
from pathlib import Path

import pytest
from numba.core import caching

SOURCE = """
from conceptleak.data.compiled import kernel

@kernel
def add(x, y):
    return x + y

@kernel
def double(x):
    return add(x, x)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Each call gives a kernel that has compiled nothing yet, as a new process would."""
    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path / "cache"))
    return lambda: runpy.run_path(str(tmp_path / "doubling.py"), run_name="math")["double"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_and_written_again(load, tmp_path, suffix):
    load()(1)
    (path,) = Path(tmp_path).rglob(f"*double-*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert load()(2) == 4
    mended = load()
    assert mended(3) == 6
    assert sum(mended.dispatcher.stats.cache_hits.values()) == 1


def test_a_full_disk_only_costs_the_cache(load, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert load()(2) == 4
