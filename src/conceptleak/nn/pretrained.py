"""Pretrained image networks, from a folder or by their name on the Hugging Face Hub."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file

from conceptleak.data.errors import InputError, require
from conceptleak.data.types import Json
from conceptleak.nn.seeding import seeded

_REMEDY = (
    "Give the name of an image model on the Hugging Face Hub, or a folder with its config.json "
    "and model.safetensors."
)
_RESNET_DEPTHS = {
    "resnet18": [2, 2, 2, 2],
    "resnet34": [3, 4, 6, 3],
    "resnet50": [3, 4, 6, 3],
    "resnet101": [3, 4, 23, 3],
    "resnet152": [3, 8, 36, 3],
}


@dataclass(frozen=True)
class Preparation:
    """What a network expects of an image. The defaults are ImageNet's."""

    size: int = 224
    crop: float = 0.875
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


CLIP_VISION = "clip_vision_model"
_CLIP_PREPARATION = Preparation(
    crop=1.0, mean=(0.48145466, 0.4578275, 0.40821073), std=(0.26862954, 0.26130258, 0.27577711)
)


def load_pretrained(source: str) -> tuple[Any, Preparation]:
    """A transformers model without its classifier; of CLIP, the vision tower.

    Weights are read from safetensors only.
    """
    if not Path(source).is_dir() and not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source):
        raise InputError(f'There is no folder "{source}" for the backbone.\n{_REMEDY}')
    try:
        with _transformers() as transformers, seeded(0):
            config = _read_json(source, "config.json")
            if "pretrained_cfg" in config:
                return _timm_resnet(transformers, source, config)
            is_clip = config.get("model_type") in ("clip", CLIP_VISION)
            loader = transformers.CLIPVisionModel if is_clip else transformers.AutoModel
            network = loader.from_pretrained(source, use_safetensors=True, trust_remote_code=False)
            usual = _CLIP_PREPARATION if is_clip else Preparation()
            usual = replace(usual, size=getattr(network.config, "image_size", usual.size))
            return network.float(), _preparation(source, usual)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f'Cannot load the backbone "{source}": {reason}\n{_REMEDY}') from error


def build_untrained(config: Json) -> Any:
    """The network that `network.config.to_dict()` describes, ready for saved weights."""
    with _transformers() as transformers, seeded(0):
        settings = transformers.AutoConfig.for_model(**config)
        return transformers.AutoModel.from_config(settings, trust_remote_code=False).float()


@contextmanager
def _transformers() -> Iterator[Any]:
    """The package, kept from reporting the classifier's weights, which we drop on purpose."""
    transformers = require("transformers", extra="torch", purpose="A pretrained backbone")
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)


def _fetch(source: str, name: str) -> Path:
    if Path(source).is_dir():
        return Path(source) / name
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, name))


def _read_json(source: str, name: str) -> Json:
    return dict(json.loads(_fetch(source, name).read_text(encoding="utf-8")))


def _preparation(source: str, usual: Preparation) -> Preparation:
    try:
        stated = _read_json(source, "preprocessor_config.json")
    except OSError:
        return usual
    size = stated.get("crop_size") or stated.get("size") or usual.size
    return Preparation(
        size=min(filter(None, size.values())) if isinstance(size, dict) else size,
        crop=stated.get("crop_pct") or usual.crop,
        mean=tuple(stated.get("image_mean", usual.mean)),
        std=tuple(stated.get("image_std", usual.std)),
    )


def _timm_resnet(transformers: Any, source: str, config: Json) -> tuple[Any, Preparation]:
    """timm's plain ResNets are transformers' under other names, so timm itself is not needed."""
    architecture = config["architecture"]
    if architecture not in _RESNET_DEPTHS:
        raise InputError(
            f"\"{source}\" is timm's {architecture}. Of timm's models, only "
            f"{', '.join(_RESNET_DEPTHS)} load by name.\nChoose one of those or a transformers "
            "model, or build the module yourself and pass it to conceptleak.nn.train_encoder."
        )
    is_basic = architecture in ("resnet18", "resnet34")
    network = transformers.ResNetModel(
        transformers.ResNetConfig(
            depths=_RESNET_DEPTHS[architecture],
            layer_type="basic" if is_basic else "bottleneck",
            hidden_sizes=[width * (1 if is_basic else 4) for width in (64, 128, 256, 512)],
        )
    )
    weights = load_file(_fetch(source, "model.safetensors"))
    network.load_state_dict(
        {_renamed(name): tensor for name, tensor in weights.items() if not name.startswith("fc.")}
    )
    stated = config["pretrained_cfg"]
    mean, std = tuple(stated["mean"]), tuple(stated["std"])
    return network, Preparation(stated["input_size"][-1], stated["crop_pct"], mean, std)


def _renamed(name: str) -> str:
    found = re.fullmatch(r"(?:layer(\d)\.(\d+)\.)?(conv|bn|downsample\.)(\d)\.(\w+)", name)
    if found is None:
        raise ValueError(f'"{name}" is no weight of a plain ResNet.')
    stage, block, kind, number, tensor = found.groups()
    part = "convolution" if kind == "conv" or kind + number == "downsample.0" else "normalization"
    if stage is None:
        return f"embedder.embedder.{part}.{tensor}"
    layer = "shortcut" if kind == "downsample." else f"layer.{int(number) - 1}"
    return f"encoder.stages.{int(stage) - 1}.layers.{block}.{layer}.{part}.{tensor}"
