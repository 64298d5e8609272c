"""conceptleak audit"""

from __future__ import annotations

import json as jsonlib
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from conceptleak.cli.inputs import InputOptions, read_input
from conceptleak.data.errors import InputError
from conceptleak.data.text import printable

if TYPE_CHECKING:
    from conceptleak.workflows.audit_result import AuditResult

_LEAK = 1
_INCONCLUSIVE = 3
_STANDARD_OUTPUT = "-"
_DEFAULT_READING = InputOptions()

_Switch = Annotated[bool, Parameter(negative="", show_default=False)]


def audit(
    *files: Path,
    options: InputOptions = _DEFAULT_READING,
    out: Path | None = None,
    json: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    fail_above: float | None = None,
    model: Path | None = None,
    other_scores: _Switch = False,
    full: _Switch = False,
    max_rows: int = 50_000,
    seed: int = 0,
    jobs: int = -1,
) -> int:
    """Say whether concept scores leak, how much and where.

    The rows must be new to the encoder: on its training rows it can seem to leak when it does not.

    Parameters
    ----------
    files
        Predictions: concept scores, true concepts and labels. Several files are stacked.
    out
        Write a report: .html, .md, or a drawing of the tree (.svg, .pdf, .png, .dot).
    json
        Write the findings as JSON. With -, standard output holds the JSON alone.
    fail_above
        Exit with status 1 for a leak of more than this many bits, and 3 if inconclusive.
    model
        A saved mixed tree, to audit its own paths.
    other_scores
        Also compute CTL, ICL, OIS, NIS and the purity matrix.
    full
        Print every path and every concept.
    max_rows
        Past this many rows, probes and tests use a random sample.
    seed
        The same seed gives the same result.
    jobs
        How many cores to use; -1 is all of them.
    """
    from conceptleak.io.atomic import check_output, write_json
    from conceptleak.workflows.audit import audit as run_audit
    from conceptleak.workflows.load import load_model
    from conceptleak.workflows.render import check_format, render

    if fail_above is not None and not (math.isfinite(fail_above) and fail_above >= 0):
        raise InputError(f"--fail-above is {fail_above}. Give a number of bits, 0 or more.")
    if json is not None and json != _STANDARD_OUTPUT and json.startswith("-"):
        raise InputError(f"--json is followed by {json}. Give it a file, or - to print the JSON.")
    json_file = None if json in (None, _STANDARD_OUTPUT) else Path(json)
    if out is not None:
        check_format(out)
    outputs = [path for path in (out, json_file) if path is not None]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError(f"--out and --json both name {out}. Give each its own file.")
    for path in outputs:
        check_output(path, options.paths([*files, *([model] if model else [])]))

    fitted = None if model is None else load_model(model)
    result = run_audit(
        read_input(files, options),
        model=fitted,
        max_rows=max_rows,
        other_scores=other_scores,
        random_state=seed,
        n_jobs=jobs,
    )
    if json_file is not None:
        write_json(json_file, result.to_dict(), indent=None)
    if out is not None:
        result.save(out)
    if json == _STANDARD_OUTPUT:
        print(jsonlib.dumps(result.to_dict(), allow_nan=False))
    render(result).print(full=full, file=sys.stderr if json == _STANDARD_OUTPUT else None)
    for path in outputs:
        print(f"Wrote {printable(path)}", file=sys.stderr)
    return 0 if fail_above is None else _gate(result, fail_above)


def _gate(result: AuditResult, limit: float) -> int:
    if result.verdict == "inconclusive":
        status, reason = _INCONCLUSIVE, "Failed: the audit is inconclusive."
    elif result.verdict == "not_detected":
        status, reason = 0, "Passed: no leak was detected."
    else:
        status = _LEAK if result.leakage.bits > limit else 0
        outcome, relation = ("Failed", "above") if status else ("Passed", "within")
        reason = f"{outcome}: {result.leakage.bits:.3f} bits is {relation} the limit of {limit:g}."
    print(reason, file=sys.stderr)
    return status
