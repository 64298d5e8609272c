"""One of our encoders as a single safetensors file, with what it reads and what it predicts."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

from torch import nn

from conceptleak.data.errors import InputError
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Json
from conceptleak.nn.backbone import Backbone, Trunk
from conceptleak.nn.encoders import MLP, LeNet
from conceptleak.nn.pretrained import Preparation, build_untrained
from conceptleak.nn.tensor_files import read_tensors, write_tensors

Encoder: TypeAlias = MLP | LeNet | Backbone

_KIND = "encoder"
_REMEDY = "Give the folder that conceptleak train wrote, or run that command again."


def save_encoder(path: Path, encoder: Encoder, schema: ConceptSchema, inputs: Json) -> None:
    """`inputs` is plain data on how raw inputs are prepared. It comes back as it is."""
    details = {"architecture": _describe(encoder), "schema": asdict(schema), "inputs": inputs}
    write_tensors(path, _KIND, encoder.state_dict(), details)


def load_encoder(path: Path) -> tuple[Encoder, ConceptSchema, Json]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. {_REMEDY}")
    weights, details = read_tensors(path, _KIND, _REMEDY)
    try:
        encoder = _build(**details["architecture"])
        encoder.load_state_dict(weights)
        concepts = tuple(
            Concept(own["name"], tuple(own["columns"]), tuple(own["levels"]))
            for own in details["schema"]["concepts"]
        )
        schema = ConceptSchema(tuple(details["schema"]["names"]), concepts)
        return encoder.eval(), schema, dict(details["inputs"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged ({error}).\n{_REMEDY}") from error


def holds_another(path: Path, encoder: Encoder) -> bool:
    """Whether the file is that of an encoder with other weights."""
    try:
        stored = read_tensors(path, _KIND, _REMEDY)[0]
    except InputError:
        return False
    weights = encoder.state_dict()
    return stored.keys() != weights.keys() or not all(
        stored[name].equal(own.cpu()) for name, own in weights.items()
    )


def _describe(encoder: Encoder) -> Json:
    if isinstance(encoder, Backbone):
        config = encoder.trunk.network.config.to_dict()
        # The rest is a thousand class names, and the path that the network came from.
        config = {key: own for key, own in config.items() if not _is_idle(key)}
        trunk = {"config": config, "preparation": asdict(encoder.trunk.preparation)}
        return _describe(encoder.top) | {"kind": "backbone", "trunk": trunk}
    n_outputs = encoder.output.out_features
    if isinstance(encoder, LeNet):
        channels, size, _ = encoder.shape
        return {"kind": "lenet", "n_outputs": n_outputs, "channels": channels, "size": size}
    return {
        "kind": "mlp",
        "n_inputs": len(encoder.centre),
        "n_outputs": n_outputs,
        "hidden": [layer.out_features for layer in encoder.body if isinstance(layer, nn.Linear)],
        "dropout": next((layer.p for layer in encoder.body if isinstance(layer, nn.Dropout)), 0.0),
    }


def _is_idle(key: str) -> bool:
    return key in ("id2label", "label2id") or key.startswith("_")


def _build(kind: str, trunk: Json | None = None, **settings: Any) -> Encoder:
    if kind == "backbone" and trunk is not None:
        del settings["n_inputs"]
        network = build_untrained(trunk["config"])
        return Backbone(source=Trunk(network, Preparation(**trunk["preparation"])), **settings)
    if kind not in ("mlp", "lenet"):
        raise ValueError(f'there is no encoder "{kind}"')
    return MLP(**settings) if kind == "mlp" else LeNet(**settings)
