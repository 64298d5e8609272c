"""One of our encoders as a single safetensors file, with what it reads and what it predicts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeAlias

from torch import nn

from conceptleak.data.errors import InputError
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Json
from conceptleak.findings.codec import Count
from conceptleak.nn.backbone import Backbone, Trunk
from conceptleak.nn.encoders import MLP, LeNet
from conceptleak.nn.families import FAMILIES
from conceptleak.nn.families.base import FamilyEncoder
from conceptleak.nn.pretrained import Preparation, build_untrained
from conceptleak.nn.seeding import seeded
from conceptleak.nn.tensor_files import digest, opened_tensors, write_tensors
from conceptleak.training.records import Feature

ENCODER_FILE = "encoder.safetensors"
Network: TypeAlias = MLP | LeNet | Backbone


@dataclass(frozen=True, kw_only=True)
class InputFormat:
    """How raw inputs are prepared: records by their `features`, and images by the rest.

    Attributes:
        id, image, image_folder: What the table of training rows called them.
        is_dark: Whether the training images were bright ink on black.
    """

    kind: Literal["records", "images"]
    id: str | None = None
    features: list[Feature] = field(default_factory=list)
    image: str | None = None
    image_folder: str | None = None
    size: Count | None = None
    channels: Count = 3
    is_dark: bool = False


@dataclass(frozen=True)
class _StoredTrunk:
    config: Json
    preparation: Preparation


@dataclass(frozen=True, kw_only=True)
class _Architecture:
    """The arguments of the class that `kind` names. It ignores the others."""

    kind: Literal["mlp", "lenet", "backbone"]
    n_outputs: Count
    n_inputs: Count = 0
    hidden: tuple[Count, ...] = ()
    dropout: float = 0.0
    channels: Count = 0
    size: Count = 0
    trunk: _StoredTrunk | None = None


@dataclass(frozen=True)
class _StoredFamily:
    name: str
    n_classes: Count


@dataclass(frozen=True)
class _Details:
    architecture: _Architecture
    schema: ConceptSchema
    inputs: InputFormat
    family: _StoredFamily | None = None


def save_encoder(
    path: Path, encoder: nn.Module, schema: ConceptSchema, inputs: InputFormat
) -> None:
    family = None
    if isinstance(encoder, FamilyEncoder):
        family = _StoredFamily(encoder.family.name, encoder.family.n_classes)
    details = _Details(_describe(network_of(encoder)), schema, inputs, family)
    write_tensors(path, "encoder", encoder.state_dict(), details)


def load_encoder(path: Path) -> tuple[nn.Module, ConceptSchema, InputFormat]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the folder that conceptleak train wrote.")
    with opened_tensors(path, "encoder", _Details) as (weights, details):
        encoder: nn.Module = _build(details.architecture)
        if (stored := details.family) is not None:
            with seeded(0):
                family = FAMILIES[stored.name](details.schema, stored.n_classes)
            encoder = FamilyEncoder(encoder, family)
        encoder.load_state_dict(weights)
        return encoder.eval(), details.schema, details.inputs


def network_of(encoder: nn.Module) -> Network:
    """The part that reads the raw inputs."""
    network = encoder.network if isinstance(encoder, FamilyEncoder) else encoder
    assert isinstance(network, MLP | LeNet | Backbone)
    return network


def encoder_digest(encoder: nn.Module) -> str:
    """A hash of the weights. Trees store it, so it must never change for the same file."""
    weights = encoder.state_dict()
    return digest(weights[name] for name in sorted(weights))


def _describe(network: Network) -> _Architecture:
    if isinstance(network, Backbone):
        # The rest is a thousand class names, and the path that the network came from.
        config = {
            key: value
            for key, value in network.trunk.network.config.to_dict().items()
            if key not in ("id2label", "label2id") and not key.startswith("_")
        }
        trunk = _StoredTrunk(config, network.trunk.preparation)
        return replace(_describe(network.top), kind="backbone", trunk=trunk)
    n_outputs = network.output.out_features
    if isinstance(network, LeNet):
        channels, size, _ = network.shape
        return _Architecture(kind="lenet", n_outputs=n_outputs, channels=channels, size=size)
    return _Architecture(
        kind="mlp",
        n_inputs=len(network.centre),
        n_outputs=n_outputs,
        hidden=tuple(layer.out_features for layer in network.body if isinstance(layer, nn.Linear)),
        dropout=next((layer.p for layer in network.body if isinstance(layer, nn.Dropout)), 0.0),
    )


def _build(stored: _Architecture) -> Network:
    if stored.kind == "lenet":
        return LeNet(stored.n_outputs, channels=stored.channels, size=stored.size)
    if stored.kind == "mlp":
        return MLP(stored.n_inputs, stored.n_outputs, hidden=stored.hidden, dropout=stored.dropout)
    if stored.trunk is None:
        raise InputError("its backbone is missing")
    trunk = Trunk(build_untrained(stored.trunk.config), stored.trunk.preparation)
    return Backbone(stored.n_outputs, trunk, hidden=stored.hidden, dropout=stored.dropout)
