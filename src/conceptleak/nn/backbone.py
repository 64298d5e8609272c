"""An encoder on a pretrained image network: fine-tuned, or frozen with cached features."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from conceptleak.data.errors import InputError
from conceptleak.data.types import Floats
from conceptleak.datasets import cache
from conceptleak.io.atomic import PathLike
from conceptleak.nn import processes
from conceptleak.nn.encoders import MLP
from conceptleak.nn.examples import Examples
from conceptleak.nn.images import ImageFiles
from conceptleak.nn.pretrained import CLIP_VISION, Preparation, load_pretrained
from conceptleak.nn.schedule import check_count
from conceptleak.nn.tensor_files import digest

RESNET_18 = "timm/resnet18.a1_in1k"

# Images per cache file: the most work that a killed run loses.
_CACHE_BLOCK = 128


class Trunk(nn.Module):
    """From images, as bytes or as floats from 0 to 1, to one vector of features each."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: Any, preparation: Preparation) -> None:
        super().__init__()
        self.network, self.preparation = network, preparation
        for name in ("mean", "std"):
            values = torch.tensor(getattr(preparation, name))[:, None, None]
            self.register_buffer(name, values, persistent=False)
        self.eval()
        self.width = self._probe()

    def _probe(self) -> int:
        """Find the features' width, and freeze what they do not depend on, such as a pooler."""
        size = self.preparation.size
        try:
            with torch.enable_grad():
                features = self(torch.zeros(1, 3, size, size))
                features.sum().backward()
        except (TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"The backbone, a {type(self.network).__name__}, cannot read a colour image of "
                f"{size} by {size} pixels ({error}).\nChoose an image model, at its own size."
            ) from error
        for parameter in self.parameters():
            parameter.requires_grad_(parameter.grad is not None)
        self.zero_grad()
        return int(features.shape[1])

    def train(self, mode: bool = True) -> Self:
        """Batch normalisation keeps its pretrained statistics.

        Those of a small batch would shift every feature away from what the new layers have
        learnt to read, and would depend on the number of processes.
        """
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        pixels = images / 255 if images.dtype == torch.uint8 else images
        pixels = (pixels - self.mean) / self.std
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            pixels = pixels.contiguous(memory_format=torch.channels_last)
        outputs = self.network(pixel_values=pixels)
        if self.network.config.model_type == CLIP_VISION:
            pooled: Tensor = outputs.pooler_output  # CLIP is trained through this token alone.
            return pooled
        hidden: Tensor = outputs.last_hidden_state
        return hidden.mean(dim=(2, 3)) if hidden.ndim == 4 else hidden.mean(dim=1)


class Backbone(nn.Module):
    """A pretrained network (`trunk`), with new layers on its features (`top`).

    To keep the network frozen, train `top` alone on `features(paths)`. To fine-tune it, train
    the whole module on `images(paths)`.

    Args:
        source: A name on the Hugging Face Hub, or a folder: an image model of transformers, a
            CLIP checkpoint, or one of timm's plain ResNets.
        size: The side of the square that images are scaled to. By default, the network's own.
        hidden: Widths of the hidden layers in `top`.

    Example:
        >>> import transformers, conceptleak as cl
        >>> config = transformers.ResNetConfig(hidden_sizes=[16], depths=[1])
        >>> transformers.ResNetModel(config).save_pretrained("tiny")
        >>> cl.nn.Backbone(5, "tiny", size=32).trunk.width
        16
    """

    def __init__(
        self,
        n_outputs: int,
        source: PathLike | Trunk = RESNET_18,
        *,
        size: int | None = None,
        hidden: Sequence[int] = (512,),
        dropout: float = 0.5,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if not isinstance(source, Trunk):
            network, preparation = load_pretrained(os.fspath(source))
            if size is not None:
                check_count("The image size", size, 1)
                preparation = replace(preparation, size=size)
            source = Trunk(network, preparation)
        self.trunk = source
        self.top = MLP(source.width, n_outputs, hidden=hidden, dropout=dropout, seed=seed)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.top(self.trunk(images))
        return logits

    def images(self, paths: Iterable[PathLike], *, augment: bool = False) -> ImageFiles:
        """The files as this network reads them. `augment` crops and mirrors them at random."""
        preparation = self.trunk.preparation
        return ImageFiles(paths, preparation.size, crop=preparation.crop, augment=augment)

    def features(self, paths: Iterable[PathLike]) -> Floats:
        """The trunk's float32 (rows, width) features, cached by its weights and the files."""
        files = [Path(path) for path in paths]
        network = digest([self.trunk.preparation, *self.trunk.state_dict().values()])
        blocks = [files[row : row + _CACHE_BLOCK] for row in range(0, len(files), _CACHE_BLOCK)]
        label = f"Features of {len(files):,} images, block"
        counted = processes.counted(blocks, label, len(blocks))
        return np.concatenate([self._block(block, network) for block in counted])

    def _block(self, files: list[Path], network: str) -> Floats:
        key = cache.fingerprint(files, network)
        stored = cache.recall("image-features", key)
        # All processes compute a block together, so all must agree on whether to.
        if all(processes.from_everyone(stored is not None)) and stored is not None:
            return np.asarray(stored["features"])
        features = processes.run_module(self.trunk, Examples(self.images(files))).numpy()
        if processes.current().is_main:
            cache.store("image-features", key, {"features": features})
        return features
