"""`conceptleak train`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from conceptleak.cli.common import Force
from conceptleak.cli.results import deliver
from conceptleak.data.commands import Placeholder, command
from conceptleak.data.text import printable
from conceptleak.training.settings import TrainingSettings

if TYPE_CHECKING:
    from conceptleak.training.trained import TrainingRun

_Flags = Annotated[
    TrainingSettings,
    Parameter(
        name="*", group=Group.create_ordered("Training"), negative_iterable="", show_default=False
    ),
]
_ROWS = {
    "concept_accuracy": "Concept accuracy",
    "task_accuracy": "Task accuracy",
    "balanced_accuracy": "Balanced task accuracy",
    "corrected_accuracy": "With every concept corrected",
    "explanation_accuracy": "Explanation accuracy",
    "fidelity": "Fidelity",
}


def train(
    source: str,
    /,
    *,
    out: Path,
    data: Path | None = None,
    force: Force = False,
    settings: _Flags = TrainingSettings(),  # noqa: B008  (it is frozen)
) -> None:
    """Train a concept bottleneck model from raw data.

    Run the same command again to resume after a kill.

    Args:
        source: morpho-mnist, cub, physionet-2012, mimic-iv, or a TOML file that describes your own
            table.
        out: The folder for train.npz, validation.npz, test.npz, the encoder and its head.
        data: The folder that holds the data set, or that the TOML file's paths start from.
    """
    # This import comes first: without torch, it gives the install line.
    from conceptleak.nn import processes
    from conceptleak.training.run import train as run_training

    run = run_training(source, out, data=data, force=force, **settings.given())
    if processes.current().is_main:
        print(printable("\n".join([*_table(run), ""]), keep_lines=True), flush=True)
        if run.before is not None:
            _compare(run.before, run, out)
        print(printable("\n".join(_advice(run, out)), keep_lines=True))
    processes.disband()


def _table(run: TrainingRun) -> list[str]:
    rows = {
        title: [getattr(metrics, name) for metrics in run.metrics.values()]
        for name, title in _ROWS.items()
    }
    if run.black_box:
        rows["Black box's task accuracy"] = [box.task_accuracy for box in run.black_box.values()]
    return [" " * 30 + "".join(f"{split:>12}" for split in run.metrics)] + [
        f"{title:<30}" + "".join(f"{100 * share:>10.1f} %" for share in shares)
        for title, shares in rows.items()
        if None not in shares
    ]


def _compare(before: TrainingRun, after: TrainingRun, out: Path) -> None:
    """A fresh audit of the test rows: the penalty's own adversary may have been fooled."""
    from conceptleak.auditing.compare import compare
    from conceptleak.training.run import COMPARISON_FILES

    was, now = (run.metrics["validation"].concept_accuracy for run in (before, after))
    tried = ", ".join(f"{trial.strength:g}" for trial in after.trials)
    chosen = f", chosen from {tried}" if len(after.trials) > 1 else ""
    print(
        f"The {after.settings.remedy} penalty has strength {after.settings.strength:g}{chosen}. "
        f"Concept accuracy on the validation rows went from {was:.1%} to {now:.1%}.\n",
        flush=True,
    )
    comparison = compare({"before": before.scores["test"], "after": after.scores["test"]})
    record, page = (out / name for name in COMPARISON_FILES)
    deliver(comparison, page, str(record))
    print()


def _advice(run: TrainingRun, out: Path) -> list[str]:
    from conceptleak.training.run import HEAD_FILE, OUTPUTS

    uncalibrated = ("--calibration", "none") if run.settings.mode == "joint" else ()
    written = [name for name in OUTPUTS if (out / name).exists()]
    head = ("--head", out / HEAD_FILE) if HEAD_FILE in written else ()
    model, encoder = out / "model.json", ("--encoder", out)
    return [
        f"Wrote {', '.join(written[:-1])} and {written[-1]} to {out}.",
        "train.npz holds the encoder's own rows, on which it can seem to leak when it does not.",
        "Audit rows that are new to it, and fit a mixed tree:",
        "  " + command("audit", out / "test.npz", *head),
        "  " + command("fit", out / "validation.npz", *uncalibrated, "--out", model),
        "Then predict from raw inputs:",
        "  " + command("predict", model, Placeholder("FILE"), *encoder, "--out", "predictions.csv"),
        "or ship both as one file:",
        "  " + command("export", model, *encoder, "--out", "whole.onnx"),
    ]
