"""conceptleak audit"""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from conceptleak.cli.common import (
    STANDARD_OUTPUT,
    JsonTarget,
    Switch,
    check_outputs,
    emit_json,
    json_file,
    wrote,
)
from conceptleak.cli.inputs import InputOptions, read_input, read_training
from conceptleak.data.errors import InputError
from conceptleak.data.text import printable

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.data.head import LinearHead
    from conceptleak.findings.audit import AuditResult

HeadReads = Literal["scores", "probabilities", "logits"]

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
    from conceptleak.report.rendering import check_format, render
    from conceptleak.report.thumbnails import check_folder

    _check_limit("--fail-above", fail_above, math.inf, "a number of bits, 0 or more")
    _check_limit("--max-reliance", max_reliance, 1, "a fraction from 0 to 1: 0.05 is five points")
    _check_limit("--min-named-share", min_named_share, 1, "a share from 0 to 1")
    check_settings(max_rows, seed, jobs, ("--max-rows", "--seed", "--jobs"))
    out_format = out and check_format(out)
    if images is not None:
        if out_format != "html":
            raise InputError("--images puts thumbnails in a page. Add --out report.html.")
        check_folder(images)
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
    # Files first: a pipe that closes early must not lose them.
    try:
        if out is not None:
            result.save(out, images=images)
            wrote(out)
    finally:  # An audit may have no tree to draw, and its findings must not be lost for that.
        emit_json(json, result.to_dict())
        render(result).print(full=full, file=sys.stderr if json == STANDARD_OUTPUT else None)
    return _gate(result, fail_above, max_reliance, min_named_share)


def head_file(reference: str | None) -> Path | None:
    from conceptleak.io.formats.opener import split_reference

    return None if reference is None else Path(split_reference(reference)[0])


def head_flags(reference: str | None, reads: HeadReads | None) -> list[str]:
    """The words that name the same head in another command."""
    flags = {"--head": reference, "--head-reads": reads}
    return [word for flag, value in flags.items() if value for word in (flag, value)]


def read_head_for(
    data: ConceptData, reference: str | None, reads: HeadReads | None
) -> LinearHead | None:
    """Read --head, and say what was understood of it."""
    if reference is None:
        if reads is not None:
            raise InputError("--head-reads describes a head. Name its file with --head.")
        return None
    from conceptleak.io.heads import read_head

    n_scores, n_extra = len(data.names), sum(values.shape[1] for values in data.extra.values())
    widths = {n_scores, n_extra, n_scores + n_extra} - {0}
    head, summary = read_head(reference, reads=reads, n_columns=widths, names=data.names)
    print(printable(summary), file=sys.stderr)
    return head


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
