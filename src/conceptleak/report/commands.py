"""Advice for its reader: commands for one at a shell, and Python for one in Python."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import PurePath

from conceptleak.data.commands import Placeholder, command
from conceptleak.findings.audit import AuditRecord
from conceptleak.report.blocks import Answers, Block, Bullets, Paragraph, ShortAnswer, Step, Steps

_SINGLE = {"--images", "--phrases"}
_KEYWORDS = {
    "--exact-truth": "exact_truth=True",
    "--group": "groups=",
    "--scale raw": 'scale="raw"',
    "--truth": "concepts=",
    "--verbose": "result.print(full=True)",
}
# What stands in quotes is a user's name.
_FLAG = re.compile(r'"[^"]*"|(?<![^\s(])(--scale raw|--[a-z][a-z-]*)')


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
    # A flag that is given anew takes the place of the earlier one.
    for flag in _SINGLE & {*options} & {*flags}:
        del options[(at := options.index(flag)) : at + 2]
    return command(name, *(files or [Placeholder("FILE")]), *options, *flags)


def for_reader(block: Block, *, shell: bool) -> Block:
    """Without `shell`, steps are Python, and a flag in a sentence becomes its keyword."""
    if shell:
        return block
    match block:
        case ShortAnswer():
            lines = [(label, _keywords(text)) for label, text in block.lines]
            return replace(block, lines=lines, steps=list(map(_in_python, block.steps)))
        case Steps():
            return Steps(list(map(_in_python, block.items)))
        case Answers():
            return Answers([replace(one, detail=_keywords(one.detail)) for one in block.items])
        case Bullets():
            return Bullets(list(map(_keywords, block.items)))
        case Paragraph():
            return replace(block, text=_keywords(block.text))
    return block


def _in_python(step: Step) -> Step:
    return Step(_keywords(step.text), "" if step.python else step.command, step.python)


def _keywords(text: str) -> str:
    def keyword(found: re.Match[str]) -> str:
        flag = found[1]
        return _KEYWORDS.get(flag, f"{flag[2:].replace('-', '_')}=") if flag else found[0]

    return _FLAG.sub(keyword, text)
