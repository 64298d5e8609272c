"""Advice for its reader: commands for one at a shell, and Python for one in Python."""

from __future__ import annotations

import re
from dataclasses import replace

from conceptleak.data.commands import Placeholder, command
from conceptleak.findings.audit import AuditRecord
from conceptleak.findings.refinement import RefinementRecord
from conceptleak.report.blocks import Block, Bullets, Facts, Paragraph, Step

_KEYWORDS = {
    "--exact-truth": "exact_truth=True",
    "--group": "groups=",
    "--scale raw": 'scale="raw"',
    "--truth": "concepts=",
    "--verbose": "result.print(full=True)",
}
# What stands in quotes is a user's name.
_FLAG = re.compile(r'"[^"]*"|(?<![^\s(])(--scale raw|--[a-z][a-z-]*)')


def again(name: str, result: AuditRecord | RefinementRecord, *flags: object) -> str:
    """The command `name` on a result's rows, read in the same way, and then `flags`."""
    files, options, head, own = (
        [str(part) for part in result.input.get(key) or []]
        for key in ("arguments", "options", "head_options", "audit_options")
    )
    files = [f"./{file}" if file.startswith("-") else file for file in files]
    options += head * (name in ("audit", "annotate")) + own * (name == "audit")
    if "--images" in options and "--images" in flags:  # The folder is known.
        flags = flags[: (at := flags.index("--images"))] + flags[at + 2 :]
    return command(name, *(files or [Placeholder("FILE")]), *options, *flags)


def training(text: str, **setting: str) -> Step:
    """The step that trains an encoder with one setting."""
    ((name, value),) = setting.items()
    typed = command("train", Placeholder("DATA.toml"), f"--{name}", value, "--out", "run")
    return Step(text, typed, f'cl.train(<SOURCE>, "run", {name}="{value}")')


def for_reader(block: Block, *, shell: bool) -> Block:
    """Without `shell`, steps are Python, and a flag in a sentence becomes its keyword."""
    if shell:
        return block
    match block:
        case Facts():
            lines = [(label, _keywords(text)) for label, text in block.lines]
            steps = [Step(_keywords(step.text), python=step.python) for step in block.steps]
            return replace(block, lines=lines, steps=steps)
        case Bullets():
            return Bullets(list(map(_keywords, block.items)))
        case Paragraph():
            return replace(block, text=_keywords(block.text))
    return block


def _keywords(text: str) -> str:
    def keyword(found: re.Match[str]) -> str:
        flag = found[1]
        return _KEYWORDS.get(flag, f"{flag[2:].replace('-', '_')}=") if flag else found[0]

    return _FLAG.sub(keyword, text)
