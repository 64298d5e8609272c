"""conceptleak reproduce"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from conceptleak.cli.common import Force, Repeated, Switch
from conceptleak.data.errors import InputError
from conceptleak.experiments.registry import EXPERIMENTS, find


def reproduce(
    name: str | None = None,
    /,
    *,
    out: Path | None = None,
    data: Path | None = None,
    quick: Switch = False,
    dataset: Repeated = (),
    fine_tune: Switch = False,
    seeds: int | None = None,
    jobs: int | None = None,
    fresh: Switch = False,
    force: Force = False,
    show_list: Annotated[Switch, Parameter(name="--list")] = False,
) -> None:
    """Run an experiment from one of the two papers, or compare the recipes for training.

    Finished steps are cached, so experiments share their encoders and a stopped run resumes.

    Args:
        name: The experiment; --list names them.
        out: The folder for results.json, results.md and the figures.
        data: A data set's folder, or a folder of such folders. Without it, open data is
            downloaded.
        quick: Use small slices, to check the code and not the paper.
        dataset: Run on this data set only, where the experiment has several. Repeat for more.
        fine_tune: Fine-tune the pretrained backbone for CUB, instead of freezing it.
        seeds: How many seeds to run, instead of the experiment's own number.
        jobs: How many steps run at once. By default, one per core (one with --quick).
        fresh: Compute every step again, instead of reading the cache.
        show_list: Name the experiments.
    """
    if show_list:
        _print_list()
        return
    if name is None:
        raise InputError("Name an experiment. conceptleak reproduce --list shows them.")
    experiment = find(name)
    if out is None:
        raise InputError(f"Name a folder for the results, as in --out results/{name}.")

    from conceptleak.data.progress import say
    from conceptleak.experiments import runner
    from conceptleak.experiments.context import Context

    context = Context(
        data=data,
        quick=quick,
        n_seeds=seeds,
        n_jobs=(1 if quick else -1) if jobs is None else jobs,
        datasets=dataset,
        fine_tune=fine_tune,
        fresh=fresh,
    )
    print(runner.reproduce(experiment, context, out, force=force), end="")
    say(f"Wrote results.json, results.md and any figures to {out}.")


def _print_list() -> None:
    width = max(len(experiment.name) for experiment in EXPERIMENTS)
    for paper in dict.fromkeys(experiment.paper for experiment in EXPERIMENTS):
        print(f'"{paper}"' if paper else "In neither paper")
        for one in EXPERIMENTS:
            if one.paper == paper:
                print(f"  {one.name:<{width}}  {one.summary} ({one.part})")
