"""Safetensors files that say what they hold, and in which version of its format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json
from conceptleak.data.version import __version__
from conceptleak.io.atomic import write_bytes

FORMAT_VERSION = 1
_KEY = "conceptleak"


def write_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], details: Json) -> None:
    header = {"format_version": FORMAT_VERSION, "kind": kind, "package_version": __version__}
    write_bytes(path, save(snapshot(tensors), {_KEY: json.dumps(header | details)}))


def read_tensors(path: Path, kind: str, remedy: str) -> tuple[dict[str, Tensor], Json]:
    try:
        with safe_open(path, framework="pt") as stored:
            details = json.loads((stored.metadata() or {})[_KEY])
            tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
        is_newer, own_kind = details["format_version"] > FORMAT_VERSION, details["kind"]
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is no {kind} ({error}).\n{remedy}") from error
    if is_newer:
        raise InputError(f"{path} was written by a newer conceptleak. Upgrade to read it.")
    if own_kind != kind:
        raise InputError(f'{path} is of the kind "{own_kind}", not "{kind}".\n{remedy}')
    return tensors, details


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
