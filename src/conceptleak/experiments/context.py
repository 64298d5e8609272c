"""What an experiment is given: the user's choices, and a way to run steps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from joblib import Parallel, delayed

from conceptleak.data.progress import track
from conceptleak.data.types import Json
from conceptleak.experiments import steps

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Context:
    """One run of one experiment.

    Attributes:
        out: the folder for figures and other files; it exists.
        cache: the folder of finished steps, which all experiments share.
        data: the user's data folder, or None to download open data.
        quick: use small slices, to check the code and not the paper.
        n_seeds: the number of seeds, if the user chose one.
        n_jobs: steps that run at once, as in joblib.
        datasets: the data sets that the user chose; empty for the experiment's own choice.
        fine_tune: train a pretrained backbone instead of freezing it.
        fresh: compute every step again.
        cpu_seconds: for each step used so far, what it took when it was computed.
    """

    out: Path
    cache: Path
    data: Path | None = None
    quick: bool = False
    n_seeds: int | None = None
    n_jobs: int = 1
    datasets: tuple[str, ...] = ()
    fine_tune: bool = False
    fresh: bool = False
    cpu_seconds: dict[Path, float] = field(default_factory=dict)

    @property
    def runs(self) -> Path:
        """The folder for the networks' checkpoints, which other training code must not resume."""
        return self.cache / "runs" / steps.training_code()

    def size(self, full: _Value, *, quick: _Value) -> _Value:
        """A setting that a quick run shrinks."""
        return quick if self.quick else full

    def seeds(self, default: int = 3) -> range:
        return range(self.n_seeds or self.size(default, quick=1))

    def step(self, step: steps.Step, **arguments: Any) -> Json:
        """`step(**arguments)`, from the cache if it has run before. See `map`."""
        return self.map(step, [arguments])[0]

    def map(
        self, step: steps.Step, cases: Iterable[Mapping[str, Any]], **shared: Any
    ) -> list[Json]:
        """`step(**case, **shared)` for each case, in order; those not cached run in parallel.

        A step is a module-level function whose result depends on its arguments alone. These may
        be anything that joblib can hash, data included; arrays may arrive read-only. It returns
        a dict of plain data and NumPy arrays, nested at will, with text keys.
        """
        calls = [{**case, **shared} for case in cases]
        paths = [steps.locate(self.cache, step, call) for call in calls]
        finished = {}
        for path in paths:
            reusable = not self.fresh or path in self.cpu_seconds
            if reusable and (found := steps.recall(path)):
                finished[path] = found
        missing = {p: call for p, call in zip(paths, calls, strict=True) if p not in finished}
        # Workers only compute: on a cluster they need not see the cache folder.
        computed = Parallel(self.n_jobs if len(missing) > 1 else 1, return_as="generator")(
            delayed(steps.compute)(step, call) for call in missing.values()
        )
        label = step.__name__.replace("_", " ").strip()
        for result, path in zip(track(computed, label, len(missing)), missing, strict=True):
            finished[path] = steps.store(path, result)
        self.cpu_seconds.update({path: one.cpu_seconds for path, one in finished.items()})
        return [finished[path].value for path in paths]
