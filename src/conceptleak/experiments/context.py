"""What an experiment is given: the user's choices, and a way to run steps."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

import joblib

from conceptleak.data.progress import track
from conceptleak.data.types import Json
from conceptleak.datasets import cache

_Value = TypeVar("_Value")

_LIBRARY = Path(__file__).parents[1]
# Patterns of its files: those that a trained network depends on, and those that any step does.
_TRAINING, _COMPUTING = "(data|datasets|nn|training)/", "(?!cli/|report/)"


@dataclass(frozen=True)
class Context:
    """One run of one experiment.

    Attributes:
        data: the user's data folder, or None to download open data.
        quick: use small slices, to check the code and not the paper.
        n_seeds: the number of seeds, if the user chose one.
        n_jobs: steps that run at once, as in joblib.
        datasets: the data sets that the user chose; empty for the experiment's own choice.
        fine_tune: train a pretrained backbone instead of freezing it.
        fresh: compute every step again.
        cpu_seconds: for each step used so far, what it took when it was computed.
    """

    data: Path | None = None
    quick: bool = False
    n_seeds: int | None = None
    n_jobs: int = 1
    datasets: tuple[str, ...] = ()
    fine_tune: bool = False
    fresh: bool = False
    cpu_seconds: dict[str, float] = field(default_factory=dict)

    @property
    def runs(self) -> Path:
        """The folder for the networks' checkpoints, which other training code must not resume."""
        return cache.cache_folder() / "experiments" / "runs" / _code(_TRAINING)

    def size(self, full: _Value, *, quick: _Value) -> _Value:
        """A setting that a quick run shrinks."""
        return quick if self.quick else full

    def seeds(self, default: int = 3) -> range:
        return range(self.n_seeds or self.size(default, quick=1))

    def map(
        self, step: Callable[..., _Value], cases: Iterable[Mapping[str, Any]], **shared: Any
    ) -> list[_Value]:
        """`step(**case, **shared)` for each case, in order; those not cached run in parallel.

        A step is a module-level function whose result depends on its arguments alone. These may
        be anything that joblib can hash, data included; arrays may arrive read-only. Its
        result is kept until the code that could compute it changes.
        """
        calls = [{**case, **shared} for case in cases]
        code = (step.__module__, step.__qualname__, _code(_COMPUTING))
        keys = [str(joblib.hash((code, call), coerce_mmap=True)) for call in calls]
        label = step.__name__.replace("_", " ").strip()
        reusable = (key for key in keys if not self.fresh or key in self.cpu_seconds)
        finished = {key: found for key in reusable if (found := cache.recall(label, key))}
        missing = {key: call for key, call in zip(keys, calls, strict=True) if key not in finished}
        # Workers only compute: on a cluster they need not see the cache folder.
        computed = joblib.Parallel(self.n_jobs if len(missing) > 1 else 1, return_as="generator")(
            joblib.delayed(_timed)(step, call) for call in missing.values()
        )
        for result, key in zip(track(computed, label, len(missing)), missing, strict=True):
            cache.store(label, key, result)
            # Read back, so that a step that takes it has the same key in a later run.
            finished[key] = cache.recall(label, key) or result
        self.cpu_seconds.update({key: one["cpu_seconds"] for key, one in finished.items()})
        return [finished[key]["value"] for key in keys]


@lru_cache
def _code(pattern: str) -> str:
    """A hash of these files, read once: one that is edited during a run is not what runs."""
    names = sorted(file.relative_to(_LIBRARY).as_posix() for file in _LIBRARY.rglob("*.py"))
    sources = ((_LIBRARY / name).read_bytes() for name in names if re.match(pattern, name))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:24]


def _timed(step: Callable[..., Any], arguments: Mapping[str, Any]) -> Json:
    started = time.process_time()
    return {"value": step(**arguments), "cpu_seconds": time.process_time() - started}


def each(runs: Iterable[Any], *keys: Any) -> list[Any]:
    """`run[keys[0]][keys[1]]...` for each seed's run."""
    return [reduce(getitem, keys, run) for run in runs]
