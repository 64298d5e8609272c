"""Text files: one call settles their encoding, and their first line says if they are JSON."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import webencodings

from conceptleak.data.errors import InputError
from conceptleak.io.formats.fields import Source
from conceptleak.io.formats.grid import read_grid
from conceptleak.io.formats.objects import from_object, from_records
from conceptleak.io.log import ReadLog
from conceptleak.io.refusals import OptionError

_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([{\["\]\d-]|$))')
_CONTROLS = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_START = 8192


@contextmanager
def open_text(path: Path, name: str, encoding: str | None) -> Iterator[TextIO]:
    """The file in the encoding of its byte-order mark, or else in `encoding` or UTF-8."""
    stated = webencodings.Encoding("stated", codecs.lookup(encoding or "utf-8"))
    with path.open("rb") as binary:
        start, found = webencodings.decode(binary.read(_START), stated)
    if len(_CONTROLS.findall(start)) > max(2, len(start) // 25):
        raise InputError(
            f"{name} is a binary file of a kind that cannot be read.\nSave it as CSV, Parquet or "
            ".npz. If it is text, name its encoding, such as --encoding utf-16-le."
        )
    try:
        with path.open(encoding=found.codec_info.name, newline="") as file:
            yield file
    except UnicodeError as error:
        raise OptionError(
            f"{name} is not {found.codec_info.name} text, or is cut short.",
            "Save it as UTF-8, or name its encoding with --encoding, such as cp1252 (Western "
            "Europe), cp1251, cp932 or gbk.",
            encoding=None if encoding else "cp1252",
        ) from error


def read_text(
    path: Path, name: str, encoding: str | None, keeps_text: Callable[[str], bool], log: ReadLog
) -> Source:
    with open_text(path, name, encoding) as file:
        start = file.read(_START).lstrip("\ufeff \r\n")
        file.seek(0)
        if start.lower().startswith(("<!doctype", "<html", "<?xml")):
            raise InputError(f"{name} is a web page or XML, not a table. Save it as CSV.")
        if start.startswith("version https://git-lfs"):
            raise InputError(f"{name} is a Git LFS pointer. Fetch the file: git lfs pull")
        if _JSON_START.match(start):
            return _read_json(file.read().lstrip("\ufeff"), name)
        return read_grid(file, name, keeps_text, log)


def _read_json(text: str, name: str) -> Source:
    """One value, or several in a row, as JSON Lines has them."""
    values: list[Any] = []
    decoder, filled = json.JSONDecoder(), re.compile(r"[^\s,]")
    rows, row, start, end = [], 1, 0, 0
    try:
        while found := filled.search(text, end):
            row, start = row + text.count("\n", start, found.start()), found.start()
            value, end = decoder.raw_decode(text, start)
            values.append(value)
            rows.append(row)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name}, row {getattr(error, 'lineno', row)}: this is not valid JSON "
            f"({getattr(error, 'msg', error)}).\nThe file may be cut short. Mend that row."
        ) from error
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        return from_records(values, name, lambda index: f"{name}, row {rows[index]}")
    return from_object(values[0] if len(values) == 1 else values, name)
