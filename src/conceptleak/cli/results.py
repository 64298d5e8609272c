"""A result's way out of a command: to its files first, since a pipe may close at any line."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from conceptleak.cli.common import STANDARD_OUTPUT, emit_json, wrote
from conceptleak.data.errors import InputError

if TYPE_CHECKING:
    from conceptleak.findings.result import Result


def check_report(
    out: Path | None, images: Path | None = None, *, tables: bool = False
) -> str | None:
    """The format of --out, checked with --images before any work."""
    from conceptleak.report.rendering import check_format
    from conceptleak.report.thumbnails import check_folder

    file_format = None if out is None else check_format(out, tables=tables)
    if images is not None:
        if file_format != "html":
            raise InputError("--images puts pictures in a page. Give --out REPORT.html too.")
        check_folder(images)
    return file_format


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
) -> None:
    from conceptleak.report.rendering import render

    try:
        if out is not None:
            render(result, images=images).save(out)
            wrote(out)
    finally:  # There may be nothing to draw, and the findings must not be lost for that.
        emit_json(json, result.to_dict())
        render(result).print(full=full, file=screen(json))
