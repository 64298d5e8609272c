"""Splits delimited text into rows, and hands long plain stretches of it to pandas' C parser."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.formats.header import SAMPLE_ROWS, Header, Row
from conceptleak.io.log import ReadLog
from conceptleak.io.tables.cells import number_of

JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([{\["\]\d-]|$))')

_STRETCH_CHARACTERS = 2**23
# pandas' cost for each column of a stretch is spread over at least this many rows.
_STRETCH_ROWS = 2000
# Less text than this is split sooner than pandas is imported.
_SHORTEST_STRETCH = 2**18
_BYTES_TO_JUDGE = 2**16


@dataclass
class Stretch:
    """Whole lines from the middle of a file. Unless `parse` takes them, they follow as rows."""

    first_row: int
    content: bytes
    delimiter: str
    n_rows: int = 0

    def parse(self, header: Header, as_text: Sequence[bool]) -> list[Array] | None:
        """The columns, as numbers or else objects. None if a line may be other than a full row."""
        import pandas as pd

        content = self.content
        if b"\0" in content:
            return None
        # Before 3.1, the default parser is off by a rounding error for numbers of over 15 digits.
        is_exact = tuple(map(int, re.findall(r"\d+", pd.__version__)[:2])) >= (3, 1)
        is_exact = is_exact or not re.search(rb"[\d.]{17}", content[:_BYTES_TO_JUDGE])
        try:
            frame = pd.read_csv(
                io.BytesIO(content),
                sep=self.delimiter,
                header=None,
                converters={column: str for column, is_text in enumerate(as_text) if is_text},
                na_filter=False,
                skipinitialspace=b" " in content,
                low_memory=False,  # which would miss a long row at the start of a chunk
                engine="c",
                **({} if is_exact else {"float_precision": "round_trip"}),
            )
        except ValueError:
            return None
        if frame.shape != (count_lines(content), len(as_text)):
            return None
        columns = [values.to_numpy() for _, values in frame.items()]
        # A column of numbers throughout rules out blank rows, notes and a repeated header.
        if not any(values.dtype.kind in "iuf" for values in columns):
            return None
        if header.numbered and self.delimiter.join(header.cleaned).encode() in content:
            return None
        # pandas fills a short row with empty cells.
        may_be_short = columns[-1].dtype == object and (columns[-1] == "").any()
        if may_be_short and not self._has_full_rows(*frame.shape):
            return None
        self.n_rows = len(frame)
        return columns

    def _has_full_rows(self, n_rows: int, width: int) -> bool:
        unquoted = b"".join(self.content.split(b'"')[::2])
        return unquoted.count(self.delimiter.encode()) == n_rows * (width - 1)


def count_lines(content: bytes) -> int:
    """As `bytes.count`, several times as fast."""
    return int(np.count_nonzero(np.frombuffer(content, dtype=np.uint8) == ord("\n")))


def read_line(file: IO[str], name: str) -> str:
    line = file.readline(limits.MAX_LINE_BYTES)
    if len(line) == limits.MAX_LINE_BYTES and not JSON_START.match(line):
        limits.check_count(len(line) + 1, len(line), "characters or more in a line", name)
    return line


def split_rows(head: list[str], file: IO[str], name: str, log: ReadLog) -> Iterator[Row | Stretch]:
    """The rows of `head`, and then of the rest of `file`."""
    if stated := re.fullmatch(r'"?sep=(.)"?[,;\s]*', head[0] if head else "", re.IGNORECASE):
        delimiter, head = stated[1], ["\n", *head[1:]]
    else:
        sample = head[:SAMPLE_ROWS]
        delimiter = max(",;\t| ", key=lambda separator: _delimiter_rank(sample, separator))
    size = max(_STRETCH_CHARACTERS, _STRETCH_ROWS * sum(map(len, head)) // max(1, len(head)))
    waiting, held_back = deque(head), ""
    line, is_exhausted = "", False

    def lines() -> Iterator[str]:
        nonlocal line, is_exhausted
        while following := waiting.popleft() if waiting else read_line(file, name):
            line = following
            yield line
        is_exhausted = True

    reader = _reader(lines(), delimiter)
    number, n_taken, endings = 0, 0, deque[int](maxlen=SAMPLE_ROWS)
    try:
        for cells in reader:
            last = n_taken + reader.line_num
            if is_exhausted or (last > number + 1 and _holds_rows(cells, delimiter)):
                raise csv.Error
            yield number + 1, cells
            number = last
            endings.append(len(cells[-1]) if cells else 0)
            while not waiting and delimiter != " " and delimiter.isascii():
                text = "".join((held_back, file.read(size), read_line(file, name)))
                cut = _start_of_last_lines(text)
                held_back = text[cut:]
                stretch = Stretch(number + 1, text[:cut].encode(errors="replace"), delimiter)
                if cut >= _SHORTEST_STRETCH:
                    yield stretch
                if not stretch.n_rows:
                    waiting.extend(io.StringIO(text, newline=""))
                    held_back = ""
                    break
                number, n_taken = number + stretch.n_rows, n_taken + stretch.n_rows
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


def _start_of_last_lines(text: str) -> int:
    """The last lines are always split one by one, as they may be totals, notes or cut short."""
    end = len(text)
    for _ in range(SAMPLE_ROWS):
        if (end := text.rfind("\n", 0, end)) < 0:
            break
    return end + 1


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
