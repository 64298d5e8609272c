"""conceptleak audit"""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from conceptleak.cli.common import (
    JsonTarget,
    Switch,
    check_outputs,
    json_file,
)
from conceptleak.cli.heads import HeadReads, head_file, head_flags, read_head_for
from conceptleak.cli.inputs import InputOptions, read_input, read_training
from conceptleak.cli.results import check_report, deliver
from conceptleak.data.errors import InputError
from conceptleak.data.text import printable

if TYPE_CHECKING:
    from conceptleak.report.results import AuditResult

_STATUSES = {"passed": 0, "failed": 1, "unmeasured": 3}


def audit(
    *files: Path,
    options: InputOptions = InputOptions(),
    head: str | None = None,
    head_reads: HeadReads | None = None,
    train: Path | None = None,
    out: Path | None = None,
    images: Path | None = None,
    json: JsonTarget = None,
    fail_above: float | None = None,
    max_reliance: float | None = None,
    min_named_share: float | None = None,
    model: Path | None = None,
    other_scores: Switch = False,
    full: Switch = False,
    max_rows: int = 50_000,
    seed: int = 0,
    jobs: int = -1,
) -> int:
    """Say whether a model leaks, how much, where, and what rests on it.

    The rows must be new to the encoder: on its training rows it can seem to leak when it does not.
    A gate exits with status 1 when it fails, and with 3 when its figure cannot be had.

    Args:
        files: Concept scores and labels, with any true concepts and predictions. Several files
            are stacked.
        head: A file with the weight and bias of the model's linear head. FILE:KEY names a layer.
        head_reads: What the head takes: the scores as they are (the default), or their
            probabilities or logits.
        train: Other rows for the probes to learn from, such as the encoder's training rows.
        out: Write a report: .html, .md, or a drawing of the tree (.svg, .pdf, .png, .dot).
        images: The folder of the rows' images. The page then holds thumbnails of its examples.
        json: Write the findings as JSON. With -, standard output holds the JSON alone.
        fail_above: A gate: fail for a leak of more than this many bits.
        max_reliance: A gate: fail for more reliance than this in the report's leading metric, as a
            fraction: 0.05 is five points.
        min_named_share: A gate: fail for a named share below this, from 0 to 1.
        model: A saved mixed tree, to audit its own paths.
        other_scores: Also compute CTL, ICL, OIS, NIS and the purity matrix.
        full: Print every path and every concept.
        max_rows: Past this many rows, probes and tests use a random sample.
        seed: The same seed gives the same result.
        jobs: How many cores to use; -1 is all of them.
    """
    from conceptleak.auditing.audit import audit as run_audit
    from conceptleak.auditing.settings import check_settings
    from conceptleak.loading import load_model

    _check_limit("--fail-above", fail_above, math.inf, "a number of bits, 0 or more")
    _check_limit("--max-reliance", max_reliance, 1, "a fraction from 0 to 1: 0.05 is five points")
    _check_limit("--min-named-share", min_named_share, 1, "a share from 0 to 1")
    check_settings(max_rows, seed, jobs, ("--max-rows", "--seed", "--jobs"))
    check_report(out, images)
    inputs = [*options.paths([*files, *filter(None, [train])]), model, head_file(head)]
    check_outputs([out, json_file(json)], inputs)

    fitted = None if model is None else load_model(model)
    data = read_input(files, options)
    if head is not None:
        data = replace(data, source=data.source | {"head_options": head_flags(head, head_reads)})
    result = run_audit(
        data,
        head=read_head_for(data, head, head_reads),
        train=read_training(train, options) if train else None,
        model=fitted,
        max_rows=max_rows,
        other_scores=other_scores,
        random_state=seed,
        n_jobs=jobs,
    )
    deliver(result, out, json, images, full=full)
    return _gate(result, fail_above, max_reliance, min_named_share)


def _check_limit(flag: str, limit: float | None, most: float, wanted: str) -> None:
    if limit is not None and not (math.isfinite(limit) and 0 <= limit <= most):
        raise InputError(f"{flag} is {limit:g}. Give {wanted}.")


def _gate(result: AuditResult, *limits: float | None) -> int:
    """The limits are on bits, reliance and named share. A failure outranks a missing figure."""
    from conceptleak.auditing.gates import gate_bits, gate_named_share, gate_reliance

    gates = zip((gate_bits, gate_reliance, gate_named_share), limits, strict=True)
    rulings = [gate(result, limit) for gate, limit in gates if limit is not None]
    for ruling in rulings:
        word = "Passed" if ruling.outcome == "passed" else "Failed"
        print(printable(f"{word}: {ruling.reason}."), file=sys.stderr)
    worst = max(rulings, key=lambda ruling: ruling.severity, default=None)
    return 0 if worst is None else _STATUSES[worst.outcome]
