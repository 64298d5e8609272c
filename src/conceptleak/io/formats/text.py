"""Text files: their encoding, and delimited tables or JSON within."""

from __future__ import annotations

import codecs
import io
import json
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import IO, Any, TextIO

from conceptleak.data.errors import InputError
from conceptleak.io import limits
from conceptleak.io.formats.delimited import JSON_START, count_lines, read_line, split_rows
from conceptleak.io.formats.fields import Source
from conceptleak.io.formats.grid import read_grid
from conceptleak.io.formats.header import SAMPLE_ROWS
from conceptleak.io.formats.objects import from_object, from_records
from conceptleak.io.log import ReadLog
from conceptleak.io.options import OptionError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_NOT_JSON = ("//", "#", "```")
_BLOCK_BYTES = 2**20


def _as_latin_1(error: Any) -> tuple[str, int]:
    """Windows-1252 leaves five bytes undefined. Keeping them keeps different labels different."""
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error("conceptleak.latin-1", _as_latin_1)


def open_text(path: Path, name: str, encoding: str | None, log: ReadLog) -> TextIO:
    """Open a text file in its own encoding, having checked that it is text of a size to read."""
    with path.open("rb") as file:
        head = file.read(8192)
    marked = next((codec for mark, codec in _MARKS if head.startswith(mark)), None) or _wide(head)
    start = head.decode(marked or "latin-1", errors="replace")
    if len(_CONTROLS.findall(start)) > max(2, len(start) // 25):
        raise InputError(
            f"{name} is a binary file of a kind that cannot be read.\nSave the predictions as CSV, "
            "TSV, JSON Lines, Parquet, Excel, .npz, .npy, .safetensors, .pt or .pkl."
        )
    foreign = _scan(path, name)
    if marked or not foreign:
        return path.open(encoding=marked or "utf-8-sig", newline="")
    if encoding:
        return path.open(encoding=encoding, newline="")
    log.warn(
        "encoding_guessed",
        f"{name} is not UTF-8, and was read as Windows-1252, which gives "
        f'"{foreign.decode("cp1252", "conceptleak.latin-1")}". If that looks wrong, name the '
        "encoding, such as --encoding cp1251, cp932 or gbk.",
    )
    return path.open(encoding="cp1252", errors="conceptleak.latin-1", newline="")


def _wide(head: bytes) -> str | None:
    """UTF-16 without a byte-order mark: every other byte of a digit or comma is zero."""
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 4 and min(even, odd) <= len(head) // 50:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _scan(path: Path, name: str) -> bytes:
    """Count the lines, and return the first word that is not UTF-8, if there is one."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    foreign, lines = b"", 0
    may_be_too_long = path.stat().st_size > limits.MAX_ROWS
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            if may_be_too_long:
                lines += count_lines(block) or block.count(b"\r")
            if lines > limits.MAX_ROWS + SAMPLE_ROWS:
                limits.check_count(lines, limits.MAX_ROWS, "rows or more", name)
            try:
                if not foreign and (decoder.getstate()[0] or not block.isascii()):
                    decoder.decode(block)
            except UnicodeDecodeError as error:
                before = error.object[max(0, error.start - 20) : error.start]
                after = error.object[error.start : error.start + 20]
                edges = rb'[,;\t\r\n"]'
                foreign = re.split(edges, before)[-1] + re.split(edges, after)[0]
                decoder.reset()
    return foreign or decoder.getstate()[0]


def read_text(
    path: Path,
    name: str,
    encoding: str | None,
    keeps_text: Callable[[str], bool],
    log: ReadLog,
) -> Source:
    with open_text(path, name, encoding, log) as file:
        try:
            head = list(islice(iter(lambda: read_line(file, name), ""), 2 * SAMPLE_ROWS))
            first = next(
                (line for line in head if line.strip() and not line.startswith(_NOT_JSON)), ""
            )
            if first.lstrip().lower().startswith(("<!doctype", "<html", "<?xml")):
                raise InputError(f"{name} is a web page or XML, not a table. Save it as CSV.")
            if first.startswith("version https://git-lfs"):
                raise InputError(f"{name} is a Git LFS pointer. Fetch the file: git lfs pull")
            if JSON_START.match(first):
                file.seek(0)
                return _read_json(file, name)
            return read_grid(split_rows(head, file, name, log), name, keeps_text, log)
        except UnicodeError as error:
            raise OptionError(
                f"{name} is not valid {file.encoding} text: it may be cut short.",
                "Save it again, or name its encoding with --encoding.",
                "encoding",
            ) from error


def _read_json(file: IO[str], name: str) -> Source:
    records, numbers = [], []
    for number, line in enumerate(file, start=1):
        line = line.strip(" \t\r\n\ufeff\x00").rstrip(",")
        if not line or line.startswith(_NOT_JSON):
            continue
        try:
            records.append(json.loads(line))
        except (ValueError, RecursionError) as error:
            if records:
                raise _not_json(name, number, error) from error
            file.seek(0)
            return from_object(_whole_json(file.read(), name), name)
        numbers.append(number)
    if all(isinstance(record, dict) for record in records) and len(records) > 1:
        return from_records(records, name, lambda row: f"{name}, row {numbers[row]}")
    return from_object(records[0] if len(records) == 1 else records, name)


def _whole_json(text: str, name: str) -> Any:
    kept = ("\n" if line.startswith(_NOT_JSON) else line for line in io.StringIO(text))
    try:
        return json.loads("".join(kept))
    except (ValueError, RecursionError) as error:
        raise _not_json(name, getattr(error, "lineno", 1), error) from error


def _not_json(name: str, number: int, error: Exception) -> InputError:
    return InputError(
        f"{name}, row {number}: this is not valid JSON ({getattr(error, 'msg', error)}).\n"
        "The file may be cut short. Mend or remove that row."
    )
