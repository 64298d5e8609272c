"""`conceptleak compare`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def compare(
    *audits: Path,
    out: Path | None = None,
    name: Annotated[list[str] | None, Parameter(negative=())] = None,
    full: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Set several saved audits side by side, path by path.

    Args:
        audits: Two or more files written by `conceptleak audit --json`.
        out: Also write the comparison here: .html, .md, .json, or its chart as .svg, .pdf or .png.
        name: What to call an audit; give it once for each, in order. By default, the files' names.
        full: Print every path and concept, not only the worst.
    """
    from conceptleak.auditing.compare import compare as compare_audits
    from conceptleak.data.progress import say
    from conceptleak.data.text import printable
    from conceptleak.io.atomic import check_output
    from conceptleak.loading import load
    from conceptleak.report.rendering import check_format

    if out is not None:
        check_format(check_output(out, audits))
    comparison = compare_audits([load(file) for file in audits], name or _names(audits))
    if out is not None:
        comparison.save(out)
    comparison.print(full=full)
    if out is not None:
        say(f"\nWrote {printable(out)}")


def _names(files: Sequence[Path]) -> list[str]:
    """The files' stems, else their folders, else their whole paths: the first that differ."""
    stems = [file.stem for file in files]
    folders = [file.resolve().parent.name for file in files]
    wholes = [str(file) for file in files]
    return next((names for names in (stems, folders) if len(set(names)) == len(files)), wholes)
