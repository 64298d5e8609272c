"""From raw images or records to concept scores, and on through a mixed tree."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from conceptleak import nn
from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.progress import say
from conceptleak.data.schema import JOINT_PREFIX
from conceptleak.data.text import printable
from conceptleak.data.types import Array, Floats, Json
from conceptleak.datasets.dataset import Dataset
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.objects import from_records
from conceptleak.io.formats.opener import expand, open_table
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import ID_NAMES, loose
from conceptleak.io.tables.cells import text_of
from conceptleak.io.tables.ids import read_names
from conceptleak.loading import load_model
from conceptleak.mixed.joint import with_joint
from conceptleak.nn.images import IMAGE_SUFFIXES, ImageFiles, is_image
from conceptleak.training import records
from conceptleak.training.encoder_file import ENCODER_FILE, InputFormat, load_encoder
from conceptleak.training.table import image_paths

if TYPE_CHECKING:
    from conceptleak.mixed.classifier import MixedTreeClassifier
    from conceptleak.mixed.explanation import Explanation

_IMAGE_COLUMNS = ("image", "image_path", "img_path", "path", "file", "filename", "file_name")


def describe_inputs(dataset: Dataset, image_size: int | None) -> InputFormat:
    """All that `TrainedEncoder` needs to prepare new inputs as this data set's were."""
    details = dataset.details
    if dataset.kind == "table":
        features = details.get("coding") or records.features_of_dataset(dataset.features, details)
        return InputFormat(kind="records", id=details.get("id"), features=features)
    named: Json = {key: details.get(key) for key in ("id", "image", "image_folder")}
    images = replace(InputFormat(kind="images", size=image_size), **named)
    if dataset.kind == "image_paths":
        return images
    pixels = dataset.train.inputs
    return replace(images, size=pixels.shape[-1], channels=1, is_dark=_is_dark(pixels[:100]))


@dataclass(frozen=True)
class Reading:
    """How to read a table of new rows: the column that names them, and the file's details."""

    id: str | None = None
    sheet: str | None = None
    encoding: str | None = None


class TrainedEncoder:
    """The encoder in a folder that `conceptleak train` wrote."""

    def __init__(self, folder: PathLike, reading: Reading = Reading()) -> None:
        self._reading = reading
        path = Path(folder)
        self.path = path if path.is_file() else path / ENCODER_FILE
        self.module, self.schema, self.inputs = load_encoder(self.path)

    def score(self, inputs: Any) -> ConceptData:
        """The concept logits of new inputs, with an id for each row.

        Args:
            inputs: For an image encoder: files, folders of them, a table of image paths, Pillow
                images, or uint8 pixels (rows, height, width[, 3]). For a table's encoder: files,
                a frame, one record as a dictionary, or a list of them.
        """
        items = [inputs] if isinstance(inputs, str | os.PathLike) or is_image(inputs) else inputs
        if isinstance(items, list | tuple) and not items:
            raise InputError("There is nothing to score. Give at least one image or record.")
        if isinstance(items, np.ndarray) and items.dtype.kind in "UO":
            items = items.tolist()
        if isinstance(items, list | tuple) and isinstance(items[0], str | os.PathLike):
            values, ids = self._from_files(items)
        elif (table := _as_table(items)) is not None:
            values, ids = self._from_table(table, Path())
        else:
            values, ids = self._from_pixels(items), None
        ids = np.arange(len(values)) if ids is None else ids
        scores = nn.collect_scores(
            self.module, nn.Examples(values, ids=ids), names=self.schema.names
        )
        noun = self.inputs.kind.removesuffix("s" if len(scores) == 1 else "")
        summary = [f"Scored {len(scores):,} {noun} with the encoder {self.path}."]
        return replace(scores, schema=self.schema, source={"summary": summary})

    def _from_files(self, references: Sequence[PathLike]) -> tuple[Any, Array | None]:
        files = [file for name in expand(references) for file in _files_in(Path(name))]
        images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        if images and self.inputs.kind == "records":
            raise InputError(f"{images[0]} is an image, but {self.path} reads a table's records.")
        if len(images) == len(files):
            return self._images(images), np.array([str(file) for file in images])
        if images or (len(files) > 1 and self.inputs.kind == "images"):
            raise InputError(
                f"Of {quoted(files)}, some are no images. Give images and folders of them, or one "
                "table of image paths."
            )
        words = [feature.column for feature in self.inputs.features if feature.level is not None]
        as_text = {loose(name) for name in (*words, *self._id_names(), *self._image_names())}
        sheet, encoding = self._reading.sheet, self._reading.encoding
        log = ReadLog()
        with open_table(files, log, lambda name: loose(name) in as_text, sheet, encoding) as table:
            found = self._from_table(table, files[0].parent)
        for line in log.lines:
            say(printable(line))
        for notice in log.notices:
            warnings.warn(notice.message, ConceptLeakWarning, stacklevel=3)
        return found

    def _from_table(self, table: Source, folder: Path) -> tuple[Any, Array | None]:
        if self._reading.id is not None:
            records.column(table, self._reading.id, "the id")
        named = _first(table, self._id_names())
        if self.inputs.kind == "records":
            values = records.encode_records(table, self.inputs.features)
            return values, None if named is None else read_names(named, None, "id")
        paths, skipped = _first(table, self._image_names()), 0
        if paths is None:
            first, *others = table.fields.values()
            if len(first.shape) > 2 and not others:
                return self._from_pixels(first.load()), None
            if first.is_column and not others:
                # One column of words has no header that a reader could tell from its cells.
                paths, skipped = first, int(text_of(first.load()[0]) in self._image_names())
        if paths is None:
            raise InputError(
                f"{self.path} reads images, but there is no column of image paths, such as "
                f"{quoted(self._image_names(), most=3)}. {table.contents()}"
            )
        rows = np.arange(skipped, paths.shape[0])
        folders = [folder / (self.inputs.image_folder or ""), folder]
        return self._images(image_paths(paths, folders, rows)), read_names(
            named or paths, rows, "id"
        )

    def _from_pixels(self, items: Any) -> ImageFiles:
        if self.inputs.kind == "records":
            raise InputError(
                "This encoder reads records by their column names. Pass a frame or a dictionary."
            )
        if isinstance(items, list | tuple) and all(map(is_image, items)):
            return self._images(items)
        pixels = arrays.to_numpy(items)
        is_single = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] == 3)
        pixels = pixels[None] if is_single else pixels
        if pixels.dtype != np.uint8 or pixels.ndim < 3 or pixels.shape[3:] not in ((), (3,)):
            raise InputError(
                f"The pixels are {pixels.dtype} of shape {pixels.shape}. Pass uint8 from 0 to "
                "255, as (rows, height, width) or (rows, height, width, 3)."
            )
        return self._images(pixels)

    def _images(self, sources: Any) -> ImageFiles:
        if isinstance(self.module, nn.Backbone):
            return self.module.images(sources)
        images = ImageFiles(sources, self.inputs.size or 0, channels=self.inputs.channels)
        if self.inputs.is_dark and not _is_dark(images[0].numpy()):
            warnings.warn(
                "The encoder learnt from bright ink on black, but the first image is mostly "
                "bright. Invert such images first.",
                ConceptLeakWarning,
                stacklevel=2,
            )
        return images

    def _id_names(self) -> list[str]:
        return [name for name in (self._reading.id, self.inputs.id, *ID_NAMES) if name]

    def _image_names(self) -> list[str]:
        return [name for name in (self.inputs.image, *_IMAGE_COLUMNS) if name]


def score_raw_inputs(
    encoder_dir: PathLike,
    files: Sequence[PathLike],
    joint_dir: PathLike | None = None,
    *,
    tree: MixedTreeClassifier | None = None,
    flags: Mapping[str, Any] | None = None,
) -> ConceptData:
    """The logits of image files, folders of images, or a table of records or of image paths.

    `flags` are the reading flags that a command was given. `tree` is checked to suit the encoders.
    """
    if idle := [name for name in flags or () if name not in vars(Reading())]:
        raise InputError(f"--{idle[0]} is for files of scores. Leave it out with --encoder.")
    reading = Reading(**flags or {})
    encoder = TrainedEncoder(encoder_dir, reading)
    joint = None if joint_dir is None else TrainedEncoder(joint_dir, reading)
    if tree is not None:
        _check_pair(tree, encoder, joint)
    return _score(encoder, joint, list(files))


class MixedCBM:
    """A trained encoder with its mixed tree: from a raw image or record to a class and its rules.

    Args:
        encoder: The folder that `conceptleak train` wrote.
        tree: A `MixedTreeClassifier` that was fitted on that encoder's scores, or its file.
        joint_encoder: The second encoder's folder, if the tree reads `joint:` columns.

    Each method takes what `TrainedEncoder.score` takes, and the tree's `corrections`.
    """

    def __init__(
        self,
        encoder: PathLike,
        tree: MixedTreeClassifier | PathLike,
        *,
        joint_encoder: PathLike | None = None,
    ) -> None:
        self.encoder = TrainedEncoder(encoder)
        self.joint_encoder = None if joint_encoder is None else TrainedEncoder(joint_encoder)
        self.tree = load_model(tree) if isinstance(tree, str | os.PathLike) else tree
        _check_pair(self.tree, self.encoder, self.joint_encoder)

    def scores(self, inputs: Any) -> ConceptData:
        return _score(self.encoder, self.joint_encoder, inputs)

    def predict(self, inputs: Any, corrections: Any = None) -> Array:
        return self.tree.predict(self.scores(inputs), corrections)

    def predict_proba(self, inputs: Any, corrections: Any = None) -> Floats:
        return self.tree.predict_proba(self.scores(inputs), corrections)

    def explain(self, inputs: Any, corrections: Any = None) -> list[Explanation]:
        return self.tree.explain(self.scores(inputs), corrections)


def _check_pair(tree: Any, encoder: TrainedEncoder, joint: TrainedEncoder | None) -> None:
    needed = list(getattr(tree, "feature_names_in_", ()))
    if not needed:  # fitted on a plain array, so columns go by position
        return
    if any(name.startswith(JOINT_PREFIX) for name in needed) != (joint is not None):
        raise InputError(
            "The tree was fitted on two encoders. Give the joint one's folder too."
            if joint is None
            else "The tree was fitted on one encoder, so it has no use for a joint one."
        )
    for name in needed:
        scorer = joint if joint is not None and name.startswith(JOINT_PREFIX) else encoder
        if name.removeprefix(JOINT_PREFIX) not in scorer.schema.names:
            raise InputError(
                f'The tree reads "{name}", but {scorer.path} predicts '
                f"{quoted(scorer.schema.names)}.\n"
                "Give the encoder on whose scores the tree was fitted."
            )


def _score(encoder: TrainedEncoder, joint: TrainedEncoder | None, inputs: Any) -> ConceptData:
    first = encoder.score(inputs)
    if joint is None:
        return first
    second = joint.score(inputs)
    summary = first.source["summary"] + second.source["summary"]
    return replace(with_joint(first, second), source={"summary": summary})


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"The folder {path} holds no image. Name another, or a table's file.")
    return found


def _as_table(items: Any) -> Source | None:
    """A frame, a dictionary of columns, a record or a list of records. Anything else is None."""
    if isinstance(items, Mapping) and not all(np.ndim(values) for values in items.values()):
        items = [items]
    if isinstance(items, list | tuple) and isinstance(items[0], Mapping):
        return from_records(items, "The input")
    names = list(items) if isinstance(items, Mapping) else arrays.column_names(items)
    if names is None:
        return None
    table = Source("The input", "column")
    for name in names:
        values = arrays.to_numpy(items[name])
        if values.dtype == object:
            values = values.copy()
            values[[type(cell).__name__ == "NAType" for cell in values]] = None
        table.hold(str(name), values)
    return table


def _first(table: Source, names: Sequence[str]) -> Field | None:
    return next((found for found in map(table.find, names) if found and found.is_column), None)


def _is_dark(pixels: Array) -> bool:
    return bool(pixels.mean() < 128)
