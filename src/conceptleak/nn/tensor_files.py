"""Safetensors files that say what they hold, and in which version of its format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from conceptleak.data.errors import InputError
from conceptleak.data.version import __version__
from conceptleak.findings import codec, versions
from conceptleak.io.atomic import write_bytes

_KEY = "conceptleak"
_Details = TypeVar("_Details")


def write_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], details: object) -> None:
    """`kind` names an entry of `versions.FORMATS`, and `details` is a dataclass."""
    version = versions.current_version(kind)
    header = {"format_version": version, "kind": kind, "package_version": __version__}
    write_bytes(path, save(snapshot(tensors), {_KEY: json.dumps(header | codec.encode(details))}))


@contextmanager
def opened_tensors(
    path: Path, kind: str, details: type[_Details], only: str = ""
) -> Iterator[tuple[dict[str, Tensor], _Details]]:
    """A file's tensors and details. If the block cannot load them, the file is called damaged.

    Args:
        only: Read only the tensors whose names start so.
    """
    try:
        with safe_open(path, framework="pt") as stored:
            header = json.loads((stored.metadata() or {})[_KEY])
            names = [name for name in stored.keys() if name.startswith(only)]  # noqa: SIM118
            tensors = {name: stored.get_tensor(name).clone() for name in names}
        found = header["kind"]
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is no {kind} ({error}).\n"
            f"Restore it from a copy, or {versions.FORMATS[kind].remake}."
        ) from error
    if found != kind:
        raise InputError(f'{path} is of the kind "{found}", not "{kind}". Name another file.')
    with versions.opened(header, kind, str(path)) as current:
        try:
            yield tensors, codec.decode(current, details)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(str(error).strip().rstrip(".")) from error


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies on the CPU that share no memory, as safetensors demands even of tied weights."""
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


def digest(parts: Iterable[object]) -> str:
    """A short hash of tensors, and of anything else by its `repr`."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            hashed.update(f"{part.dtype}{tuple(part.shape)}".encode())
            if part.numel():
                hashed.update(part.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        else:
            hashed.update(repr(part).encode(errors="backslashreplace"))
    return hashed.hexdigest()[:24]
