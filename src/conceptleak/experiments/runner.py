"""Run an experiment by name, and write what it found."""

from __future__ import annotations

import platform
import shlex
import shutil
import sys
import time
from dataclasses import asdict
from importlib import import_module

import joblib

from conceptleak.data.errors import InputError, quoted, require
from conceptleak.data.version import __version__
from conceptleak.experiments import markdown
from conceptleak.experiments.context import Context
from conceptleak.experiments.findings import Findings
from conceptleak.experiments.registry import Experiment
from conceptleak.io.atomic import check_output, write_json, write_text

FORMAT_VERSION = 1


def reproduce(experiment: Experiment, context: Context) -> str:
    """Write results.json, results.md and the figures into `context.out`. Returns the Markdown."""
    _check(experiment, context)
    for module in ("torch", "matplotlib"):
        require(module, extra="torch", purpose="Reproducing an experiment")
    context.out.mkdir(parents=True, exist_ok=True)

    if context.fresh:
        shutil.rmtree(context.runs, ignore_errors=True)
    started = time.monotonic()
    findings: Findings = import_module(experiment.module).run(context)
    run = {
        "command": _command(experiment, context),
        "quick": context.quick,
        "hardware": _hardware(),
        "cpu_seconds": sum(context.cpu_seconds.values()),
        "wall_seconds": time.monotonic() - started,
    }
    results = {
        "format_version": FORMAT_VERSION,
        "kind": "experiment",
        "package_version": __version__,
        "experiment": experiment.name,
        "paper": experiment.paper,
        **run,
        "results": [measurement.to_dict() for measurement in findings.measurements],
        "claims": [asdict(claim) for claim in findings.claims],
        "notes": findings.notes,
        "files": [
            {"path": path.relative_to(context.out).as_posix(), "caption": caption}
            for path, caption in findings.files.items()
        ],
    }
    page = markdown.page(experiment, findings, run, context.out)
    write_json(context.out / "results.json", results)
    write_text(context.out / "results.md", page)
    return page


def _check(experiment: Experiment, context: Context) -> None:
    """Refuse bad choices before any long work."""
    for name in ("results.json", "results.md"):
        check_output(context.out / name)
    if context.data is not None and not context.data.is_dir():
        raise InputError(
            f"--data {context.data} is not a folder. Name the folder that holds the data, "
            "or leave --data out to download what is open."
        )
    if context.n_seeds is not None and context.n_seeds < 1:
        raise InputError(f"--seeds is {context.n_seeds}. Use 1 or more.")
    if context.n_jobs == 0:
        raise InputError("--jobs is 0. Use 1 or more, or -1 for every core.")
    unknown = [name for name in context.datasets if name not in experiment.datasets]
    if unknown:
        remedy = (
            f"Choose from {quoted(experiment.datasets)}."
            if experiment.datasets
            else "It has its own data: leave --dataset out."
        )
        raise InputError(f"{experiment.name} does not run on {quoted(unknown)}. {remedy}")


def _command(experiment: Experiment, context: Context) -> str:
    """The choices that shape the results. Folders are left unnamed, as results get shared."""
    words = ["conceptleak", "reproduce", experiment.name]
    if context.data is not None:
        words += ["--data", "DATA"]
    for name in context.datasets:
        words += ["--dataset", name]
    if context.n_seeds is not None:
        words += ["--seeds", str(context.n_seeds)]
    words += ["--fine-tune"] * context.fine_tune + ["--quick"] * context.quick
    return shlex.join([*words, "--out", "OUT"])


def _hardware() -> str:
    cuda = sys.modules["torch"].cuda
    gpu = cuda.get_device_name() if cuda.is_available() else "no GPU"
    return f"{joblib.cpu_count()} cores, {platform.machine()}, {platform.system()}, {gpu}"
