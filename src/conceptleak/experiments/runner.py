"""Run an experiment by name, and write what it found."""

from __future__ import annotations

import json
import platform
import shlex
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import joblib

from conceptleak.data.errors import InputError, quoted, require
from conceptleak.data.version import __version__
from conceptleak.experiments import markdown
from conceptleak.experiments.context import Context
from conceptleak.experiments.findings import Findings
from conceptleak.experiments.registry import Experiment
from conceptleak.io.atomic import write_bytes, write_json, write_text
from conceptleak.io.outputs import check_outputs

FORMAT_VERSION = 1
_RESULTS, _PAGE = "results.json", "results.md"


def reproduce(experiment: Experiment, context: Context, out: Path, *, force: bool = False) -> str:
    """Write results.json, results.md and the figures into `out`. Returns the Markdown."""
    _check(experiment, context)
    for module in ("torch", "matplotlib"):
        require(module, extra="torch", purpose="Reproducing an experiment")
    _check_replaced(out, [_RESULTS, _PAGE], force)
    if context.fresh:
        shutil.rmtree(context.runs, ignore_errors=True)
    # The figures' names are known only afterwards, and one may be that of a user's file.
    with tempfile.TemporaryDirectory() as scratch:
        page = _run(experiment, context, Findings(Path(scratch)))
        made = sorted(Path(scratch).iterdir())
        _check_replaced(out, [file.name for file in made], force)
        for file in made:
            write_bytes(out / file.name, file.read_bytes())
    return page


def _check_replaced(out: Path, names: list[str], force: bool) -> None:
    """Only an earlier experiment's results may go, and the files that they list."""
    check_outputs([out / _RESULTS], kind="experiment", force=force)
    earlier = [_RESULTS]
    with suppress(OSError, ValueError, LookupError, TypeError):
        listed = json.loads((out / _RESULTS).read_bytes())["files"]
        earlier += [_PAGE, *(file["path"] for file in listed)]
    check_outputs([out / name for name in names if name not in earlier], kind=(), force=force)


def _run(experiment: Experiment, context: Context, findings: Findings) -> str:
    started = time.monotonic()
    import_module(experiment.module).run(context, findings)
    results = {
        "format_version": FORMAT_VERSION,
        "kind": "experiment",
        "package_version": __version__,
        "experiment": experiment.name,
        "paper": experiment.paper,
        "command": _command(experiment, context),
        "quick": context.quick,
        "hardware": _hardware(),
        "cpu_seconds": sum(context.cpu_seconds.values()),
        "wall_seconds": time.monotonic() - started,
        "results": [c.to_dict() for table in findings.tables.values() for c in table.values()],
        "claims": findings.claims,
        "notes": findings.notes,
        "files": [{"path": name, "caption": text} for name, text in findings.files.items()],
    }
    page = markdown.page(experiment, findings, results)
    write_json(findings.folder / _RESULTS, results)
    write_text(findings.folder / _PAGE, page)
    return page


def _check(experiment: Experiment, context: Context) -> None:
    """Refuse bad choices before any long work."""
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
