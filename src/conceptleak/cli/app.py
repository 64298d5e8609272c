"""The table of commands, and the exit statuses."""

from __future__ import annotations

import errno
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from cyclopts import App, CycloptsError

from conceptleak.cli.common import typed_command
from conceptleak.data.errors import InputError, MissingExtraError
from conceptleak.data.progress import whole_command
from conceptleak.data.text import printable
from conceptleak.data.version import __version__

BAD_INPUT = 2
OUR_FAULT = 4
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)

_COMMANDS = {
    "demo": "Audit a small encoder that is trained on the spot.",
    "audit": "Say whether a model leaks, how much, where, and what rests on it.",
    "annotate": "Write a blind sheet of rows to label, or of disputed ones to label again.",
    "compare": "Test how several models differ, or set saved audits side by side.",
    "fit": "Fit a mixed tree: hard rules, and the leakage that you admit.",
    "evaluate": "Score a mixed tree, overall and path by path.",
    "predict": "Predict with a mixed tree.",
    "explain": "Show a mixed tree's rules, or the rules behind each prediction.",
    "revise": "Veto leaky splits, set a budget, or choose each path's encoder.",
    "sweep": "Fit a mixed tree at several leaf sizes, and score each.",
    "refine": "Propose the concepts that a leaking model lacks.",
    "control": "Say whether as many random concepts predict the label as well.",
    "export": "Write a mixed tree as ONNX, a drawing or a page.",
    "train": "Train a concept bottleneck model from raw data.",
    "reproduce": "Run an experiment from one of the two papers.",
}


def _build() -> App:
    app = App(
        name="conceptleak",
        help="Find, measure and control leakage in concept bottleneck models.",
        version=__version__,
        result_action="return_value",
    )
    for position, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"conceptleak.cli.{name}:{name}", name=name, help=summary, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    if sys.stdout is None:
        return _refuse("Standard output is closed. To discard it, send it to the null device.")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if arguments is None else list(arguments)
    try:
        with warnings.catch_warnings(), whole_command("Working"), typed_command(words):
            warnings.showwarning = partial(_show_warning, set())
            status = _build()(words, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        return _refuse(f"{error}\nSee conceptleak COMMAND --help.")
    except (InputError, MissingExtraError) as error:
        return _refuse(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _UNWRITABLE:
            _discard_output()
            return _refuse(f"Cannot write {error.filename or 'the output'}: {error.strerror}.")
        print(printable(traceback.format_exc(), keep_lines=True), file=sys.stderr)
        print("This is a fault in conceptleak, not in your input.", file=sys.stderr)
        return OUR_FAULT
    return status if isinstance(status, int) else 0


def _discard_output() -> None:
    """Python flushes again as it exits, and would complain of the same stream."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _refuse(message: str) -> int:
    print(f"Error: {printable(message, keep_lines=True)}", file=sys.stderr)
    return BAD_INPUT


def _show_warning(shown: set[str], message: Warning | str, *_where: Any, **_more: Any) -> None:
    if str(message) not in shown:
        shown.add(str(message))
        print(f"Warning: {printable(str(message), keep_lines=True)}", file=sys.stderr)
