"""A result's way out of a command: to its files first, since a pipe may close at any line."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from conceptleak.cli.common import STANDARD_OUTPUT, emit_json, wrote
from conceptleak.data.errors import InputError

if TYPE_CHECKING:
    from conceptleak.findings.result import Result


def check_report(out: Path | None, images: Path | None = None) -> str | None:
    """The format of --out, checked with --images before any work."""
    from conceptleak.report.rendering import check_format
    from conceptleak.report.thumbnails import check_folder

    file_format = None if out is None else check_format(out)
    if images is not None:
        if file_format != "html":
            raise InputError("--images puts pictures in a page. Give --out REPORT.html too.")
        check_folder(images)
    return file_format


def screen(json: str | None) -> TextIO | None:
    """Where text for people goes."""
    return sys.stderr if json == STANDARD_OUTPUT else None


def deliver(result: Result, out: Path | None, json: str | None, images: Path | None = None) -> None:
    from conceptleak.report.rendering import render

    if out is not None:
        render(result, images=images).save(out)
        wrote(out)
    emit_json(json, result.to_dict())
    render(result).print(file=screen(json))
