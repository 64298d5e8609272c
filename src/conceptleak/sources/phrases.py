"""How well each phrase describes each image, by a model that embeds both."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from conceptleak.data.errors import InputError, require
from conceptleak.data.progress import say, track
from conceptleak.data.types import Floats
from conceptleak.datasets.cache import cache_folder
from conceptleak.io.atomic import PathLike, replacing
from conceptleak.io.images import open_image

Phrases: TypeAlias = PathLike | Iterable[str]

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_CACHE_VERSION = 1
_PROMPT = "This is a photo of {}."
_BATCH, _SIDE = 16, 1024
_WEIGHTS = (".safetensors", ".bin")


def default_phrases() -> list[str]:
    return (resources.files(__package__) / "default_phrases.txt").read_text("utf-8").splitlines()


def read_phrases(phrases: Phrases) -> list[str]:
    """From `default`, from a file with one on each line, or from a list."""
    place = "phrases"
    if isinstance(phrases, str) and phrases == "default":
        return default_phrases()
    if isinstance(phrases, str | os.PathLike):
        place = os.fspath(phrases)
        try:
            phrases = Path(phrases).read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise InputError(
                f'Cannot read the phrases in "{place}": {getattr(error, "strerror", error)}.\n'
                'Name a UTF-8 file with one phrase on each line, or "default". In Python, a list '
                "serves too."
            ) from error
    texts = list(dict.fromkeys(filter(None, (str(phrase).strip() for phrase in phrases))))
    if not texts:
        raise InputError(f'{place} holds no phrase. Give some, such as "a ruler", or "default".')
    return texts


def score_phrases(files: Sequence[Path], phrases: Sequence[str], model: str) -> Floats:
    """(phrases, files): cosines, less each image's mean over the default phrases.

    Some images are near every text, and that would drown a small mark. A fixed list keeps each
    phrase's scores the same, whichever others are asked for.
    """
    embedder = _Embedder(model)
    texts = embedder.of_texts([*phrases, *default_phrases()])
    directions = texts[: len(phrases)] - texts[len(phrases) :].mean(axis=0)
    return np.asarray(directions @ embedder.of_images(files).T)


class _Embedder:
    """Unit embeddings, each kept in a file of the cache. The model loads only if one is missing."""

    def __init__(self, model: str) -> None:
        self._name = model
        self._hub = require("huggingface_hub", extra="phrases", purpose="Scoring phrases")
        if Path(model).is_dir():
            self._folder = Path(model).resolve()
            version = [(file.name, file.stat().st_mtime_ns) for file in self._weights]
        else:
            try:
                self._folder = Path(self._hub.hf_hub_download(model, "config.json")).parent
            except (OSError, ValueError) as error:
                raise self._unusable(error) from error
            version = []  # The folder is named for the model's commit.
        key = hashlib.sha256(repr((str(self._folder), version)).encode()).hexdigest()[:20]
        self._cache = cache_folder() / "embeddings" / f"v{_CACHE_VERSION}-{key}"

    @property
    def _weights(self) -> list[Path]:
        return sorted(file for file in self._folder.iterdir() if file.suffix in _WEIGHTS)

    def _unusable(self, reason: object) -> InputError:
        first_line = str(reason).strip().partition("\n")[0].rstrip(".")
        return InputError(
            f'Cannot use "{self._name}" to score phrases: {first_line}.\nName a model of images '
            f'and text on the Hugging Face Hub, such as "{DEFAULT_MODEL}", or a folder that '
            "holds one. The first use of the Hub needs the internet."
        )

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        torch = require("torch", extra="phrases", purpose="Scoring phrases")
        transformers = require("transformers", extra="phrases", purpose="Scoring phrases")
        # Its notes on the model's configuration are nothing that a user can act on.
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            if not hasattr(transformers.AutoConfig.from_pretrained(self._name), "vision_config"):
                raise ValueError("it does not read both images and text")
            if not self._weights:
                say(f"Downloading {self._name}, once: {self._download_bytes() / 1e6:,.0f} MB.")
            processor = transformers.AutoProcessor.from_pretrained(self._name)
            model = transformers.AutoModel.from_pretrained(self._name)
        except (OSError, ValueError, ImportError) as error:
            raise self._unusable(error) from error
        finally:
            transformers.logging.set_verbosity(verbosity)
        if not hasattr(model, "get_text_features"):
            raise self._unusable("it does not embed text beside images")
        devices = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        device = next((name for name, is_there in devices.items() if is_there), "cpu")
        return processor, model.requires_grad_(False).to(device)

    def _download_bytes(self) -> int:
        hub, names = self._hub, [one.rfilename for one in self._hub.model_info(self._name).siblings]
        kinds = ([name for name in names if name.endswith(suffix)] for suffix in _WEIGHTS)
        urls = (hub.hf_hub_url(self._name, name) for name in next(filter(None, kinds), []))
        return sum(hub.get_hf_file_metadata(url).size or 0 for url in urls)

    def of_texts(self, phrases: Sequence[str]) -> Floats:
        def embed(texts: list[str]) -> Any:
            processor, model = self._loaded
            # SigLIP pools its last position, so shorter padding would spoil the embedding.
            length = model.config.text_config.max_position_embeddings
            inputs = processor(
                text=texts,
                padding="max_length",
                truncation=True,
                max_length=length,
                return_tensors="pt",
            )
            return model.get_text_features(**inputs.to(model.device))

        texts = [_PROMPT.format(phrase) for phrase in phrases]
        return self._cached(texts, str.encode, embed, "phrases")

    def of_images(self, files: Sequence[Path]) -> Floats:
        def embed(batch: list[Path]) -> Any:
            processor, model = self._loaded
            images = [open_image(file, _SIDE)[0] for file in batch]
            inputs = processor(images=images, return_tensors="pt")
            return model.get_image_features(**inputs.to(model.device))

        return self._cached(files, Path.read_bytes, embed, "images")

    def _cached(
        self,
        items: Sequence[Any],
        content: Callable[[Any], bytes],
        embed: Callable[[list[Any]], Any],
        noun: str,
    ) -> Floats:
        paths = [self._cache / f"{hashlib.sha256(content(item)).hexdigest()}.npy" for item in items]
        found: dict[Path, Floats] = {}
        for path in paths:
            # What is absent or damaged is made again.
            with suppress(OSError, ValueError, EOFError):
                found[path] = np.load(path)
        missing = [
            pair for pair in dict(zip(paths, items, strict=True)).items() if pair[0] not in found
        ]
        for start in track(range(len(missing)), f"Embedding {noun}"):
            if start % _BATCH:
                continue
            batch = dict(missing[start : start + _BATCH])
            outputs = embed(list(batch.values()))
            vectors = getattr(outputs, "pooler_output", outputs).float().cpu().numpy()
            for path, vector in zip(batch, vectors, strict=True):
                found[path] = vector / np.linalg.norm(vector)
                # A cache that cannot be written costs time, not the result.
                with suppress(InputError), replacing(path) as scratch:
                    np.save(scratch, found[path])
        return np.array([found[path] for path in paths])
