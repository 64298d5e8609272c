"""Writes that leave either the old file or the whole new one."""

from __future__ import annotations

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from conceptleak.data.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(target: Path) -> None:
    """Refuse, before any long work, an output that cannot be written."""
    with _writing(target):
        if target.is_dir():
            raise InputError(f"{target} is a folder. Name a file to write.")
        if _is_stream(target):
            return
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {target}: it is read-only. Choose another output.")
        folder = next(filter(Path.exists, _real(target).parents), target.parent)
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {target}: {folder} is not a writable folder.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    given = Path(path)
    with _writing(path):
        is_stream = _is_stream(given)
        target = _real(given)
        folder = Path(tempfile.gettempdir()) if is_stream else target.parent
        folder.mkdir(parents=True, exist_ok=True)
        scratch = folder / f".partial-{secrets.token_hex(6)}{given.suffix}"
        try:
            yield scratch
            with scratch.open("rb+") as written:
                if is_stream:
                    with given.open("wb") as stream:
                        shutil.copyfileobj(written, stream)
                    return
                os.fsync(written.fileno())
            if target.is_file():  # a file that was private stays so
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            with suppress(OSError):
                scratch.unlink()


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from error


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike resolve, this never raises


def _is_stream(path: Path) -> bool:
    """A pipe or a device is written to, and must never be replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 with the same line ends on every system."""
    write_bytes(path, text.encode("utf-8", errors="replace"))


def write_json(path: PathLike, content: Any, *, indent: int | None = 1) -> None:
    write_text(path, json.dumps(content, indent=indent, allow_nan=False) + "\n")
