"""A result's way out of a command: to its files first, since a pipe may close at any line."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from cyclopts import Parameter

from conceptleak.cli.common import STANDARD_OUTPUT, emit_json, json_file, tell, wrote
from conceptleak.data.errors import ConceptLeakWarning, InputError

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.findings.result import Result
    from conceptleak.mixed.classifier import MixedTreeClassifier
    from conceptleak.report.rendering import Rendering

Verbose = Annotated[bool, Parameter(alias="--full", negative="", show_default=False)]


def check_report(
    out: Path | None, images: Path | None = None, *, tables: bool = False
) -> str | None:
    """The format of --out, checked with --images before any work."""
    from conceptleak.io.images import check_folder
    from conceptleak.report.rendering import check_format

    file_format = None if out is None else check_format(out, tables=tables)
    if images is not None:
        if file_format != "html":
            raise InputError("--images puts pictures in a page. Give --out REPORT.html too.")
        check_folder(images)
    return file_format


def render(thing: Any, **options: Any) -> Rendering:
    """`conceptleak.render`, for a reader at a shell."""
    from conceptleak import showing

    return showing.render(thing, shell=True, **options)


def screen(json: str | None) -> TextIO | None:
    """Where text for people goes."""
    return sys.stderr if json == STANDARD_OUTPUT else None


def deliver(
    result: Result,
    out: Path | None,
    json: str | None,
    images: Path | None = None,
    *,
    full: bool = False,
    gates: Sequence[str] = (),
    said: Sequence[str] = (),
) -> None:
    """Write the files, print the result, and then the lines of `gates`.

    Args:
        said: the lines already printed, besides the summary of the input. Unless `full`, an audit
            takes what is left of one screen.
    """
    try:
        if out is not None:
            render(result, images=images).save(out)
            wrote(out)
    finally:  # There may be nothing to draw, and the findings must not be lost for that.
        emit_json(json, result.to_dict())
        written = [f"Wrote {file}" for file in (out, json_file(json)) if file]
        beside = [*getattr(result, "input", {}).get("summary", []), *said, *written, *gates]
        render(result).print(full=full, file=screen(json), beside=beside)
    tell(*gates)


def save_and_show(
    model: MixedTreeClassifier,
    out: Path,
    rows: ConceptData | None,
    *,
    verbose: bool,
    is_training: bool = False,
) -> None:
    """With the accuracy and the reliance on the `rows` that the command has just used."""
    from conceptleak.mixed.classifier import kept_in

    model.save(out)
    evaluation = None
    if rows is not None:
        with warnings.catch_warnings():
            # All that is doubtful about these rows has been said, and the answer names them.
            warnings.simplefilter("ignore", ConceptLeakWarning)
            evaluation = model.evaluate(rows)
        if is_training:
            evaluation = replace(evaluation, on_training_rows=True)
    render(kept_in(model, out), evaluation=evaluation).print(full=verbose)
    wrote(out)
