"""conceptleak audit"""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

from conceptleak.cli.common import Force, JsonTarget, Switch, as_flags, json_file, tell
from conceptleak.cli.inputs import HeadReads, InputOptions, read_head_for, read_input
from conceptleak.cli.results import Verbose, check_report, deliver
from conceptleak.data.errors import InputError
from conceptleak.io.outputs import check_outputs

_MAX_ROWS = 50_000
_STATUSES = {"passed": 0, "failed": 1, "unmeasured": 3}
_WORDS = {"passed": "Passed", "failed": "Failed", "unmeasured": "Not decided"}


def audit(
    *files: Path,
    head: str | None = None,
    out: Path | None = None,
    json: JsonTarget = None,
    verbose: Verbose = False,
    fail_above: float | None = None,
    max_reliance: float | None = None,
    min_named_share: float | None = None,
    options: InputOptions = InputOptions(),
    images: Path | None = None,
    phrases: str | None = None,
    phrase_model: str | None = None,
    head_reads: HeadReads = None,
    train: Path | None = None,
    model: Path | None = None,
    other_scores: Switch = False,
    max_rows: int = _MAX_ROWS,
    seed: int = 0,
    jobs: int = -1,
    force: Force = False,
) -> int:
    """Say whether a model leaks, how much rests on that, what it is, and whether it hurts.

    The rows must be new to the encoder: on its training rows it can seem to leak when it does not.
    A gate exits with status 1 when it fails, and with 3 when the data cannot decide it.

    Args:
        files: Concept scores and labels, with any true concepts and predictions. Several files
            are stacked.
        head: A file with the weight and bias of the model's linear head. FILE:KEY names a layer.
        out: Write a report: .html, .md, or a drawing of the tree (.svg, .pdf, .png, .dot).
        json: Write the findings as JSON. With -, standard output holds the JSON alone.
        verbose: Print all that the page says: the evidence, and every path and concept.
        fail_above: A gate: fail for a leak of more than this many bits.
        max_reliance: A gate: fail for more reliance than this, on either side of zero, as a
            fraction: 0.05 is five points.
        min_named_share: A gate: fail for a named share below this, from 0 to 1.
        images: The folder of the rows' images. Their properties are candidates for what leaks,
            and a page shows its examples.
        phrases: More candidates, scored on the images: a file with a phrase a line, or "default".
        phrase_model: The image-text model that scores the phrases, in place of SigLIP.
        train: Other rows for the probes to learn from, such as the encoder's training rows.
        model: A saved mixed tree, to audit its own paths.
        other_scores: Also compute CTL, ICL, OIS, NIS and the purity matrix.
        max_rows: Past this many rows, every measure uses a random sample.
        seed: The same seed gives the same result.
        jobs: How many cores to use; -1 is all of them.
    """
    from conceptleak.auditing.audit import audit as run_audit
    from conceptleak.auditing.gates import gates
    from conceptleak.auditing.settings import check_settings
    from conceptleak.io.images import check_folder
    from conceptleak.io.predictions.companions import read_training_rows
    from conceptleak.loading import load_model

    _check_limit("--fail-above", fail_above, math.inf, "a number of bits, 0 or more")
    _check_limit("--max-reliance", max_reliance, 1, "a fraction from 0 to 1: 0.05 is five points")
    _check_limit("--min-named-share", min_named_share, 1, "a share from 0 to 1")
    check_settings(max_rows, seed, jobs, ("--max-rows", "--seed", "--jobs"))
    is_page = check_report(out) == "html"
    if images is not None:
        check_folder(images)
    inputs = options.paths(*files, train, model, head, phrases)
    check_outputs([out, json_file(json)], inputs, kind="audit", force=force)

    fitted = None if model is None else load_model(model)
    data = read_input(files, options)
    # The commands that a report suggests repeat whatever changes the findings.
    changing = as_flags(train=train, model=model, images=images, phrases=phrases)
    changing += as_flags(phrase_model=phrase_model, seed=seed)
    changing += as_flags(max_rows=None if max_rows == _MAX_ROWS else max_rows)
    flags = {"head_options": as_flags(head=head, head_reads=head_reads), "audit_options": changing}
    data = replace(data, source=data.source | {key: words for key, words in flags.items() if words})
    linear_head = read_head_for(data, head, head_reads)
    training = read_training_rows(train, options) if train else None
    said = training.source["summary"] if training else []
    tell(*said)
    result = run_audit(
        data,
        head=linear_head,
        train=training,
        images=images,
        phrases=phrases,
        phrase_model=phrase_model,
        model=fitted,
        max_rows=max_rows,
        other_scores=other_scores,
        random_state=seed,
        n_jobs=jobs,
    )
    rulings = gates(
        result, {"leakage": fail_above, "reliance": max_reliance, "meaning": min_named_share}
    )
    lines = [f"{_WORDS[ruling.outcome]}: {ruling.reason}." for ruling in rulings]
    # The answer above them has already said why there is no verdict.
    lines = [line.replace(f" {result.inconclusive_reason}", "") for line in lines]
    # What was said of the head takes two lines at most.
    said = [*said, *["head"] * 2 * bool(head)]
    deliver(result, out, json, images if is_page else None, full=verbose, gates=lines, said=said)
    # A failure outranks a figure that cannot be had.
    worst = max(rulings, key=lambda ruling: ruling.severity, default=None)
    return 0 if worst is None else _STATUSES[worst.outcome]


def _check_limit(flag: str, limit: float | None, most: float, wanted: str) -> None:
    if limit is not None and not (math.isfinite(limit) and 0 <= limit <= most):
        raise InputError(f"{flag} is {limit:g}. Give {wanted}.")
