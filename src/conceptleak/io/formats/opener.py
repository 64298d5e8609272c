"""Opens any file by what it holds, whatever its name says."""

from __future__ import annotations

import bz2
import glob
import gzip
import lzma
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from conceptleak.data.errors import InputError, quoted
from conceptleak.io import limits
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats import arrow, binary, pickles, text, workbook
from conceptleak.io.formats.fields import Source, decoding
from conceptleak.io.formats.stacking import stack
from conceptleak.io.log import ReadLog
from conceptleak.io.tables.cells import clean, text_of

FORMAT_VERSION = 1
_PACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNSUPPORTED = {
    b"\x89HDF": "is an HDF5 file",
    b"MATLAB": "is a MATLAB file",
    b"\x28\xb5\x2f\xfd": "was compressed by Zstandard",
    **dict.fromkeys((b"x\x01", b"x\x5e", b"x\x9c", b"x\xda"), "was compressed by joblib or zlib"),
}


def split_reference(reference: PathLike) -> tuple[str, str | None]:
    """`FILE` or `FILE:PART`, where the part is a sheet, key or column."""
    whole = os.fspath(reference)
    if not _exists(whole):
        for colon in re.finditer(":", whole):
            if colon.start() > 1 and os.path.isfile(whole[: colon.start()]):  # noqa: PTH113
                return whole[: colon.start()], whole[colon.end() :]
    return whole, None


def names_a_file(reference: str) -> bool:
    return _exists(split_reference(reference)[0])


def expand(references: Sequence[PathLike]) -> list[str]:
    """Expand `fold*.csv`, as the shells of Windows do not."""
    found = []
    for reference in map(str, references):
        matches = [] if _exists(reference) else sorted(glob.glob(reference))  # noqa: PTH207
        found += matches or [reference]
    return found


def _exists(path: str) -> bool:
    return os.path.exists(path)  # noqa: PTH110  (Path.exists raises for a name that is too long)


@dataclass
class Opener:
    """Opens files, and keeps them and their unpacked copies until `resources` is closed."""

    resources: ExitStack
    log: ReadLog
    keeps_text: Callable[[str], bool]
    sheet: str | None = None
    encoding: str | None = None
    opened: list[str] = field(default_factory=list)

    def open_each(self, references: Sequence[PathLike]) -> list[Source]:
        parts = [split_reference(reference) for reference in expand(references)]
        real = [(os.path.realpath(name), sheet) for name, sheet in parts]
        for index, (name, _) in enumerate(parts):
            if real[index] in real[:index]:
                raise InputError(f"{name} is given twice, so its rows would count twice.")
        return [self.open(name, sheet) for name, sheet in parts]

    def open(self, name: str, sheet: str | None = None) -> Source:
        try:
            source = self._by_content(self._unpacked(name), name, sheet or self.sheet)
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error
        if not any(field.shape and field.shape[0] for field in source.fields.values()):
            for found in source.fields.values():
                found.load()  # a dictionary that NumPy pickled has no rows, and is refused by name
            raise InputError(f"{name} holds no rows. Save it again.")
        stated = source.fields.pop("format_version", None)
        if stated and (version := text_of(stated.load().flat[0])) != str(FORMAT_VERSION):
            raise InputError(
                f"{name} has format version {version}, and this release reads version "
                f"{FORMAT_VERSION}.\nUpgrade conceptleak."
            )
        return source

    def read_lines(self, name: str) -> list[str]:
        """The lines of a text file that are not empty."""
        with text.open_text(self._unpacked(name), name, self.encoding) as file:
            return [line for line in map(clean, file) if line]

    def _unpacked(self, name: str) -> Path:
        path = Path(name)
        if not _exists(name):
            raise InputError(f"There is no file {name}. Check its name and folder.")
        if path.is_dir():
            inside = sorted(entry.name for entry in path.iterdir() if entry.is_file())
            hint = f", such as {quoted(inside, most=4)}" if inside else ""
            raise InputError(f"{name} is a folder. Name the files in it{hint}.")
        if name not in self.opened:
            self.opened.append(name)
        if not path.is_file():  # a pipe can be read only once
            with path.open("rb") as pipe:
                path = self._copy(pipe, name, packed=None)
        for magic, unpack in _PACKERS.items():
            if _start(path).startswith(magic):
                with unpack(path) as stream:
                    return self._copy(stream, name, path.stat().st_size)
        return path

    def _scratch(self) -> Path:
        return Path(self.resources.enter_context(tempfile.TemporaryDirectory())) / "copy"

    def _copy(self, stream: IO[bytes], name: str, packed: int | None) -> Path:
        copy = self._scratch()
        with copy.open("wb") as file, decoding(name, "a compressed file"):
            while block := stream.read(2**20):
                limits.check_unpacked(file.tell() + len(block), packed or file.tell(), name)
                file.write(block)
        return copy

    def _by_content(self, path: Path, name: str, sheet: str | None) -> Source:
        start, size = _start(path), path.stat().st_size
        suffix = Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix
        if not start:
            raise InputError(f"{name} is empty. Save it again.")
        for magic, kind in _UNSUPPORTED.items():
            if start.startswith(magic):
                raise InputError(f"{name} {kind}. Save its arrays with numpy.savez.")
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return self._from_zip(path, name, sheet)
        if start.startswith(b"\xd0\xcf\x11\xe0"):
            return self._from_workbook(path, name, sheet)
        if start.startswith(b"\x93NUMPY"):
            return binary.read_npy(path, name)
        if start.startswith(b"PAR1\x15"):
            return arrow.read_parquet(self.resources.enter_context(path.open("rb")), size, name)
        if start.startswith((b"\xff\xff\xff\xff", b"ARROW1")):
            file = self.resources.enter_context(path.open("rb"))
            return arrow.read_feather(file, size, name, is_stream=start[0] == 0xFF)
        if start[4:9] == b"\0\0\0\0{":
            return binary.read_safetensors(path, name)
        if re.match(rb"\x80[\x02-\x05]", start) or suffix in (".pkl", ".pickle", ".pt", ".pth"):
            return pickles.read_pickle(path, name)
        if suffix in (".npy", ".npz", ".parquet", ".safetensors", ".xlsx"):
            raise InputError(f"{name} is not a {suffix} file: it is damaged, or misnamed.")
        return text.read_text(path, name, self.encoding, self.keeps_text, self.log)

    def _from_zip(self, path: Path, name: str, sheet: str | None) -> Source:
        with decoding(name, "a zip archive, as .npz, .pt and .xlsx files are"):
            archive = self.resources.enter_context(zipfile.ZipFile(path))
        unpacked = sum(info.file_size for info in archive.infolist())
        limits.check_unpacked(unpacked, path.stat().st_size, name)
        members = archive.namelist()
        if any(member.startswith("xl/") or member == "content.xml" for member in members):
            workbook.check_extent(archive, name)
            return self._from_workbook(path, name, sheet)
        for member in members:
            if member.endswith("/data.pkl"):
                return pickles.read_torch_archive(archive, member, name)
        if members and not any(member.endswith(".npy") for member in members):
            raise InputError(f"{name} is an archive of {quoted(members)}. Unpack it first.")
        return binary.read_npz(archive, name)

    def _from_workbook(self, path: Path, name: str, sheet: str | None) -> Source:
        table = self._scratch()
        workbook.export_sheet(path, name, sheet, table, self.log)
        return text.read_text(table, name, None, self.keeps_text, self.log)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


@contextmanager
def open_table(
    paths: Sequence[PathLike],
    log: ReadLog,
    keeps_text: Callable[[str], bool],
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[Source]:
    """Some files as one source, for a caller that gives the fields their roles itself."""
    with ExitStack() as resources:
        yield stack(Opener(resources, log, keeps_text, sheet, encoding).open_each(paths))
