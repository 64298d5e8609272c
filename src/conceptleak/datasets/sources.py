"""Finding a data set's raw files: in the user's folder, or downloaded into the cache."""

from __future__ import annotations

import itertools
import os
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from conceptleak.data.errors import InputError, quoted, require
from conceptleak.data.progress import say, track
from conceptleak.datasets.cache import cache_folder
from conceptleak.io.atomic import PathLike

_MEGABYTE = 10**6
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Publisher:
    """Where a data set's files are published, and what their folder tends to be called.

    Attributes:
        files: The path of each file below an address, with its `algorithm:checksum` if known.
        addresses: Mirrors, tried in order.
        folders: Patterns for the set's own folder within a folder of data sets, best first.
    """

    name: str
    files: Mapping[str, str | None]
    addresses: Sequence[str]
    folders: Sequence[str]

    def locate(self, data: PathLike | None, markers: Sequence[str]) -> Path:
        """The folder that holds a file like one of `markers`; downloaded if none is named."""
        given = data_folder(data)
        if given is None:
            return self.download()
        inner = (found for pattern in self.folders for found in sorted(given.glob(pattern))[::-1])
        for folder in (given, *inner):
            if any(any(folder.glob(marker)) for marker in markers):
                return folder
        raise InputError(
            f"Found no {self.name} files in {given}.\n"
            f"Put {quoted(self.files, most=8)} there or in {given / self.name}. "
            f"They are published at {self.addresses[0]}"
        )

    def download(self) -> Path:
        folder = cache_folder() / "downloads" / self.name
        while missing := [name for name in self.files if not (folder / name).is_file()]:
            faults = []
            for url in (address + missing[0] for address in self.addresses):
                try:
                    _fetch(url, folder / missing[0], self.files[missing[0]])
                    break
                except (OSError, ValueError) as error:  # those of requests, and a wrong checksum
                    faults.append(f"  {url}: {error}\n")
            else:
                raise InputError(
                    f"Could not download {self.name}:\n{''.join(faults)}"
                    f"Put {quoted(missing, most=8)} in {folder}, "
                    "or name a folder that holds the data set with --data."
                )
        return folder

    def find(self, *paths: Path) -> Path:
        """The first of some spellings of a file that is there."""
        if found := next(filter(Path.is_file, paths), None):
            return found
        address = self.addresses[0]
        raise InputError(f"{paths[0]} is missing. Get it from {address} and put it there.")


def data_folder(data: PathLike | None) -> Path | None:
    """The folder that the user named, in the call or in $CONCEPTLEAK_DATA."""
    named = data if data is not None else os.environ.get("CONCEPTLEAK_DATA") or None
    if named is None:
        return None
    folder = Path(named).expanduser()
    if not folder.is_dir():
        origin = "The data folder" if data is not None else "CONCEPTLEAK_DATA:"
        raise InputError(
            f"{origin} {folder} is not a folder.\n"
            "Name a data set's own folder, or a folder of such folders."
        )
    return folder.resolve()


def damaged(path: Path | str, cause: object) -> InputError:
    return InputError(
        f"{path} is damaged or incomplete: {str(cause).rstrip('.')}.\n"
        "Delete it and get it again from its publisher."
    )


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn the many errors of parsing and unpacking into one that names the file."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (OSError, EOFError, ValueError, zlib.error, tarfile.TarError) as error:
        raise damaged(path, error) from error


class _Progress:
    """The progress bar that pooch expects, on our own progress line. It sets `total`."""

    def __init__(self, name: str) -> None:
        self.total = 0
        self._label = f"{name}, MB"
        self._ticks: Iterator[int] | None = None

    def update(self, _bytes: int) -> None:
        self._ticks = self._ticks or track(itertools.count(), self._label, self.total // _MEGABYTE)
        next(self._ticks)

    def reset(self) -> None:
        self._ticks = None

    close = reset


def _fetch(url: str, target: Path, checksum: str | None) -> None:
    """Download one file, whole or not at all."""
    pooch = require("pooch", extra="datasets", purpose="Downloading a data set")
    pooch.get_logger().setLevel("WARNING")
    say(f"Downloading {url}")
    downloader = pooch.HTTPDownloader(
        progressbar=_Progress(target.name), chunk_size=_MEGABYTE, timeout=_TIMEOUT_SECONDS
    )
    pooch.retrieve(url, checksum, target.name, target.parent, downloader=downloader)


def archived_files(archive: Path) -> Iterator[tuple[tuple[str, ...], bytes]]:
    """The parts of each file's name in a tar archive, and its content."""
    with reading(archive), tarfile.open(archive) as tar:
        for member in tar:
            # Windows paths are the stricter reading: they have drives, and both separators.
            name = PureWindowsPath(member.name)
            escapes = name.anchor or any(part == ".." or ":" in part for part in name.parts)
            if escapes or not (member.isfile() or member.isdir()):
                raise InputError(
                    f'{archive} holds "{member.name}", which is a link or lies outside the '
                    "archive's folder.\nDelete the archive and get it again from its publisher."
                )
            if content := tar.extractfile(member):
                yield name.parts, content.read()


def unpack(archive: Path, target: Path) -> None:
    """Make the folder `target` from a tar archive, whole or not at all."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
            folder = Path(scratch, "files")
            folder.mkdir()
            for parts, content in track(archived_files(archive), f"Unpacking {archive.name}"):
                file = folder.joinpath(*parts)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            if not target.exists():  # another process may have finished first
                folder.rename(target)
    except OSError as error:
        raise InputError(
            f"Cannot unpack {archive} into {target}: {error.strerror}.\n"
            "Set CONCEPTLEAK_CACHE to a writable folder with enough room."
        ) from error
