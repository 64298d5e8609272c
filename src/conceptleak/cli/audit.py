"""conceptleak audit"""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from conceptleak.cli.common import (
    STANDARD_OUTPUT,
    JsonTarget,
    Switch,
    check_outputs,
    emit_json,
    json_file,
    wrote,
)
from conceptleak.cli.inputs import InputOptions, read_input
from conceptleak.data.errors import InputError

if TYPE_CHECKING:
    from conceptleak.findings.audit import AuditResult

_LEAK = 1
_INCONCLUSIVE = 3


def audit(
    *files: Path,
    options: InputOptions = InputOptions(),
    out: Path | None = None,
    json: JsonTarget = None,
    fail_above: float | None = None,
    model: Path | None = None,
    other_scores: Switch = False,
    full: Switch = False,
    max_rows: int = 50_000,
    seed: int = 0,
    jobs: int = -1,
) -> int:
    """Say whether concept scores leak, how much and where.

    The rows must be new to the encoder: on its training rows it can seem to leak when it does not.

    Args:
        files: Predictions: concept scores, true concepts and labels. Several files are stacked.
        out: Write a report: .html, .md, or a drawing of the tree (.svg, .pdf, .png, .dot).
        json: Write the findings as JSON. With -, standard output holds the JSON alone.
        fail_above: Exit with status 1 for a leak of more than this many bits, and 3 if
            inconclusive.
        model: A saved mixed tree, to audit its own paths.
        other_scores: Also compute CTL, ICL, OIS, NIS and the purity matrix.
        full: Print every path and every concept.
        max_rows: Past this many rows, probes and tests use a random sample.
        seed: The same seed gives the same result.
        jobs: How many cores to use; -1 is all of them.
    """
    from conceptleak.auditing.audit import audit as run_audit
    from conceptleak.auditing.audit import check_settings
    from conceptleak.loading import load_model
    from conceptleak.report.rendering import check_format, render

    if fail_above is not None and not (math.isfinite(fail_above) and fail_above >= 0):
        raise InputError(f"--fail-above is {fail_above}. Give a number of bits, 0 or more.")
    check_settings(max_rows, seed, jobs, ("--max-rows", "--seed", "--jobs"))
    if out is not None:
        check_format(out)
    check_outputs([out, json_file(json)], [*options.paths(files), model])

    fitted = None if model is None else load_model(model)
    result = run_audit(
        read_input(files, options),
        model=fitted,
        max_rows=max_rows,
        other_scores=other_scores,
        random_state=seed,
        n_jobs=jobs,
    )
    # Files first: a pipe that closes early must not lose them.
    if out is not None:
        result.save(out)
        wrote(out)
    emit_json(json, result.to_dict())
    render(result).print(full=full, file=sys.stderr if json == STANDARD_OUTPUT else None)
    return 0 if fail_above is None else _gate(result, fail_above)


def _gate(result: AuditResult, limit: float) -> int:
    if result.verdict == "inconclusive":
        status, reason = _INCONCLUSIVE, "Failed: the audit is inconclusive."
    elif result.verdict == "not_detected":
        status, reason = 0, "Passed: no leak was detected."
    else:
        bits = result.leakage.bits or 0.0
        status = _LEAK if bits > limit else 0
        outcome, relation = ("Failed", "above") if status else ("Passed", "within")
        reason = f"{outcome}: {bits:.3f} bits is {relation} the limit of {limit:g}."
    print(reason, file=sys.stderr)
    return status
