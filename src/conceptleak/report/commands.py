"""Commands that read an audit's rows again."""

from __future__ import annotations

from pathlib import PurePath

from conceptleak.data.commands import Placeholder, command
from conceptleak.findings.audit import AuditRecord


def again(name: str, audit: AuditRecord, *flags: object) -> str:
    """The command `name` on the audited rows, read in the same way, and then `flags`."""
    opened, options, head, own = (
        [str(part) for part in audit.input.get(key) or []]
        for key in ("files", "options", "head_options", "audit_options")
    )
    options += head * (name in ("audit", "annotate")) + own * (name == "audit")
    # Files that a flag names, or that were found beside the scores, are not arguments themselves.
    files = [
        f"./{file}" if file.startswith("-") else file
        for file in opened
        if PurePath(file).suffix == PurePath(opened[0]).suffix
        and not any(option.startswith(file) for option in options)
    ]
    if name == "annotate":  # There --concepts is a count.
        options = ["--truth-columns" if word == "--concepts" else word for word in options]
    return command(name, *(files or [Placeholder("FILE")]), *options, *flags)
