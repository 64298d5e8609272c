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
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from conceptleak.data.errors import InputError, quoted
from conceptleak.io import limits
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats import arrow, binary, pickles, text, workbook
from conceptleak.io.formats.fields import Source, decoding
from conceptleak.io.formats.stacking import group_alike, stack
from conceptleak.io.log import ReadLog
from conceptleak.io.tables.cells import clean, text_of

FORMAT_VERSION = 1

_PACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNSUPPORTED = {b"\x89HDF": "an HDF5", b"MATLAB": "a MATLAB", b"\x28\xb5\x2f\xfd": "a Zstandard"}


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

    def open_all(self, references: Sequence[PathLike]) -> Source:
        """One source for several files, such as folds."""
        return stack(self._open_each(references), self.log)

    def open_by_kind(self, references: Sequence[PathLike]) -> list[Source]:
        """Files with the same fields are stacked. Those with others stay apart, to be joined."""
        return [stack(parts, self.log) for parts in group_alike(self._open_each(references))]

    def _open_each(self, references: Sequence[PathLike]) -> list[Source]:
        parts = [split_reference(reference) for reference in expand(references)]
        seen = set()
        for name, sheet in parts:
            if (os.path.realpath(name), sheet) in seen:
                raise InputError(f"{name} is given twice, so its rows would count twice.")
            seen.add((os.path.realpath(name), sheet))
        return [self.open(name, sheet) for name, sheet in parts]

    def open(self, name: str, sheet: str | None = None) -> Source:
        try:
            source = self._by_content(
                self._as_file(name), name, sheet or self.sheet, may_unpack=True
            )
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error
        if not any(field.shape and field.shape[0] for field in source.fields.values()):
            for found in source.fields.values():
                found.load()  # a dictionary that NumPy pickled has no rows, and is refused by name
            raise InputError(f"{name} holds no rows. Save the predictions again.")
        _check_version(source)
        for remark in source.remarks:
            self.log.tell(remark)
        return source

    def read_lines(self, name: str) -> list[str]:
        """The lines of a text file that are not empty."""
        try:
            with text.open_text(self._as_file(name), name, self.encoding, self.log) as file:
                return [line for line in map(clean, file) if line]
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {name}: {error}.") from error

    def _as_file(self, name: str) -> Path:
        path = Path(name)
        if not _exists(name):
            raise InputError(f"There is no file {name}. Check its name and folder.")
        if path.is_dir():
            inside = sorted(entry.name for entry in path.iterdir() if entry.is_file())
            hint = f", such as {quoted(inside, most=4)}" if inside else ""
            raise InputError(f"{name} is a folder. Name the files in it{hint}.")
        if name not in self.opened:
            self.opened.append(name)
        if path.is_file():
            return path
        with path.open("rb") as pipe:  # a pipe can be read only once
            return self._copy(pipe, name, packed=None)

    def _copy(self, stream: IO[bytes], name: str, packed: int | None) -> Path:
        copy = Path(self.resources.enter_context(tempfile.TemporaryDirectory())) / "unpacked"
        with copy.open("wb") as file:
            while True:
                with decoding(name, "a compressed file"):
                    block = stream.read(2**20)
                if not block:
                    return copy
                limits.check_unpacked(file.tell() + len(block), packed or file.tell(), name)
                file.write(block)

    def _by_content(self, path: Path, name: str, sheet: str | None, *, may_unpack: bool) -> Source:
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(16)
        suffix = Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", name.lower())).suffix
        if not head:
            raise InputError(f"{name} is empty. Save the predictions again.")
        for magic, unpack in _PACKERS.items():
            if head.startswith(magic) and may_unpack:
                with unpack(path) as stream:
                    return self._by_content(
                        self._copy(stream, name, size), name, sheet, may_unpack=False
                    )
        for magic, kind in _UNSUPPORTED.items():
            if head.startswith(magic):
                raise InputError(f"{name} is {kind} file. Save its arrays with numpy.savez.")
        if _is_packed_pickle(path, head):
            raise InputError(
                f"{name} was compressed by joblib.dump. Save it without compress=, or with a name "
                "that ends in .gz; or save its arrays with numpy.savez."
            )
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return self._from_zip(path, name, sheet, may_unpack=may_unpack)
        if head.startswith(b"\x93NUMPY"):
            return binary.read_npy(path, name)
        if head.startswith(b"PAR1\x15") or (head.startswith(b"PAR1") and suffix == ".parquet"):
            return arrow.read_parquet(self.resources.enter_context(path.open("rb")), size, name)
        is_stream = head.startswith(b"\xff\xff\xff\xff")
        if is_stream or head.startswith(b"ARROW1"):
            opened = self.resources.enter_context(path.open("rb"))
            return arrow.read_feather(opened, size, name, is_stream=is_stream)
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            return workbook.read_workbook(path, name, sheet, self.keeps_text, self.log)
        if head[4:9] == b"\0\0\0\0{":
            return binary.read_safetensors(path, name)
        if re.match(rb"\x80[\x02-\x05]", head) or suffix in (".pkl", ".pickle", ".pt", ".pth"):
            return pickles.read_pickle(path, name)
        if suffix in (".npy", ".npz", ".parquet", ".safetensors", ".xlsx"):
            raise InputError(
                f"{name} does not start as a {suffix} file does: it is damaged, or misnamed.\n"
                "Save or copy it again."
            )
        return text.read_text(path, name, self.encoding, self.keeps_text, self.log)

    def _from_zip(self, path: Path, name: str, sheet: str | None, *, may_unpack: bool) -> Source:
        with decoding(name, "a zip archive, as .npz, .pt and .xlsx files are"):
            archive = self.resources.enter_context(zipfile.ZipFile(path))
        size = path.stat().st_size
        limits.check_unpacked(sum(info.file_size for info in archive.infolist()), size, name)
        members = [member for member in archive.namelist() if not re.search("^__MACOSX|/$", member)]
        if any(member.startswith("xl/") or member == "content.xml" for member in members):
            workbook.check_extent(archive, name)
            return workbook.read_workbook(path, name, sheet, self.keeps_text, self.log)
        for member in members:
            if member.endswith("/data.pkl"):
                return pickles.read_torch_archive(archive, member, name)
        if not members or any(member.endswith(".npy") for member in members):
            return binary.read_npz(archive, name)
        if len(members) > 1 or not may_unpack:
            raise InputError(f"{name} is an archive of {quoted(members)}. Unpack it first.")
        with decoding(name, "a zip archive"), archive.open(members[0]) as stream:
            copy = self._copy(stream, name, size)
        return self._by_content(copy, name, sheet, may_unpack=False)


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
        yield Opener(resources, log, keeps_text, sheet, encoding).open_all(paths)


def _is_packed_pickle(path: Path, head: bytes) -> bool:
    """Whether a file is a pickle in a bare zlib stream, which has no surer mark than "x"."""
    with path.open("rb") as file, suppress(zlib.error):
        return head[:1] == b"x" and zlib.decompressobj().decompress(file.read(4096), 1) == b"\x80"
    return False


def _check_version(source: Source) -> None:
    stated = source.fields.get("format_version")
    if stated is not None and not stated.shape:
        version = text_of(source.fields.pop("format_version").load()[()])
        if version != str(FORMAT_VERSION):
            raise InputError(
                f"{source.name} has format version {version}, and this release reads version "
                f"{FORMAT_VERSION}.\nUpgrade conceptleak."
            )
