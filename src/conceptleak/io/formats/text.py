"""Text files: their encoding, and delimited tables or JSON within."""

from __future__ import annotations

import codecs
import csv
import io
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TextIO

from conceptleak.data.errors import InputError
from conceptleak.io import limits
from conceptleak.io.formats.fields import Source
from conceptleak.io.formats.grid import read_grid
from conceptleak.io.formats.header import SAMPLE_ROWS, Row
from conceptleak.io.formats.objects import from_object, from_records
from conceptleak.io.log import ReadLog
from conceptleak.io.options import OptionError
from conceptleak.io.tables.cells import number_of

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_NOT_JSON = ("//", "#", "```")
_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([{\["\]\d-]|$))')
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
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            lines += block.count(b"\n") or block.count(b"\r")
            if lines > limits.MAX_ROWS + SAMPLE_ROWS:
                limits.check_count(lines, limits.MAX_ROWS, "rows or more", name)
            try:
                decoder.decode(b"" if foreign else block)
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
            lines = _lines(file, name)
            head = list(islice(lines, SAMPLE_ROWS))
            first = next(
                (line for line in head if line.strip() and not line.startswith(_NOT_JSON)), ""
            )
            if first.lstrip().lower().startswith(("<!doctype", "<html", "<?xml")):
                raise InputError(f"{name} is a web page or XML, not a table. Save it as CSV.")
            if first.startswith("version https://git-lfs"):
                raise InputError(f"{name} is a Git LFS pointer. Fetch the file: git lfs pull")
            if _JSON_START.match(first):
                file.seek(0)
                return _read_json(file, name)
            return read_grid(_split(head, lines, name, log), name, keeps_text, log)
        except UnicodeError as error:
            raise OptionError(
                f"{name} is not valid {file.encoding} text: it may be cut short.",
                "Save it again, or name its encoding with --encoding.",
                "encoding",
            ) from error


def _lines(file: IO[str], name: str) -> Iterator[str]:
    while line := file.readline(limits.MAX_LINE_BYTES):
        if len(line) == limits.MAX_LINE_BYTES and not _JSON_START.match(line):
            limits.check_count(len(line) + 1, len(line), "characters or more in a line", name)
        yield line


def _split(head: list[str], rest: Iterator[str], name: str, log: ReadLog) -> Iterator[Row]:
    if stated := re.fullmatch(r'"?sep=(.)"?[,;\s]*', head[0] if head else "", re.IGNORECASE):
        delimiter, head = stated[1], ["\n", *head[1:]]
    else:
        delimiter = max(",;\t| ", key=lambda separator: _delimiter_rank(head, separator))
    line, is_exhausted = "", False

    def lines() -> Iterator[str]:
        nonlocal line, is_exhausted
        for line in chain(head, rest):  # noqa: UP028
            yield line
        is_exhausted = True

    reader = _reader(lines(), delimiter)
    number, endings = 0, deque[int](maxlen=SAMPLE_ROWS)
    try:
        for cells in reader:
            if is_exhausted or (reader.line_num > number + 1 and _holds_rows(cells, delimiter)):
                raise csv.Error
            yield number + 1, cells
            number = reader.line_num
            endings.append(len(cells[-1]) if cells else 0)
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number + 1}: a quote opens here, and does not close where it should.\n"
            "The file may be cut short. Mend or remove that row."
        ) from error
    if len(endings) > 20 and not line.endswith(("\n", "\r")) and endings.pop() < min(endings) - 1:
        log.warn(
            "cut_short",
            f"{name} ends with no line end, in a value that is shorter than those above it: it may "
            f"be cut short. Check row {number}.",
        )


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a stray quote has swallowed whole rows into one cell."""
    lines = (line for cell in cells for line in cell.splitlines()[1:])
    return any(line.count(delimiter) >= max(2, len(cells) - 1) for line in lines)


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip().removeprefix("# ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _delimiter_rank(lines: list[str], delimiter: str) -> tuple[bool, bool, int, int]:
    """The right delimiter gives the most cells that are numbers, in rows of one width."""
    try:
        rows = [row for row in _reader((line[:4000] for line in lines), delimiter) if row]
    except csv.Error:
        rows = []
    width, alike = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    numbers = sum(number_of(cell) is not None for row in rows[-10:] for cell in row[:200])
    if delimiter == " ":  # a last resort, as names and labels hold spaces too
        return width > 1 and numbers > 0, False, numbers, alike
    return width > 1, width > 1 or delimiter == ",", numbers, alike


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
