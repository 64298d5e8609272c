"""From raw images or records to concept scores, by an encoder that `train` saved."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from conceptleak import nn
from conceptleak.data import arrays, pickling
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.progress import say
from conceptleak.data.text import printable
from conceptleak.data.types import Array, Floats, Json
from conceptleak.datasets.dataset import Dataset
from conceptleak.io.atomic import PathLike
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.objects import from_records
from conceptleak.io.formats.opener import expand, open_table
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import ID_NAMES, IMAGE_SUFFIXES, loose
from conceptleak.io.tables.cells import text_of
from conceptleak.io.tables.ids import read_names
from conceptleak.nn.bottleneck import UNSUPERVISED
from conceptleak.nn.images import ImageFiles, is_image
from conceptleak.nn.processes import run_module
from conceptleak.training import records
from conceptleak.training.encoder_file import (
    ENCODER_FILE,
    InputFormat,
    encoder_digest,
    load_encoder,
    network_of,
    save_encoder,
)
from conceptleak.training.table import image_paths

_IMAGE_COLUMNS = ("image", "image_path", "img_path", "path", "file", "filename", "file_name")


def describe_inputs(dataset: Dataset, image_size: int | None) -> InputFormat:
    """All that `TrainedEncoder` needs to prepare new inputs as this data set's were."""
    details = dataset.details
    if dataset.kind == "table":
        features = details.get("coding") or records.features_of_dataset(dataset.features, details)
        features = records.with_ranges(features, dataset.train.inputs)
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


class _Rows(NamedTuple):
    inputs: Any
    ids: Array | None = None
    columns: Mapping[str, Floats] = MappingProxyType({})


class TrainedEncoder:
    """The encoder in a folder that `conceptleak train` wrote."""

    def __init__(self, folder: PathLike, reading: Reading = Reading()) -> None:
        self._reading = reading
        path = Path(folder)
        self.path = path if path.is_file() else path / ENCODER_FILE
        self.module, self.schema, self.inputs = load_encoder(self.path)
        self.digest = encoder_digest(self.module)

    __setstate__ = pickling.refuse_state

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            save_encoder(file := Path(folder, ENCODER_FILE), self.module, self.schema, self.inputs)
            return pickling.reduced(
                "encoder", file=file.read_bytes(), path=str(self.path), reading=vars(self._reading)
            )

    def score(self, inputs: Any) -> ConceptData:
        """The concept logits of new inputs, with an id for each row.

        Args:
            inputs: For an image encoder: files, folders of them, a table of image paths, Pillow
                images, or uint8 pixels (rows, height, width[, 3]). For a table's encoder: files,
                a frame, one record as a dictionary, or a list of them.
        """
        return self.read(inputs)[0]

    def read(
        self, inputs: Any, kept: Sequence[str] = ()
    ) -> tuple[ConceptData, Mapping[str, Floats]]:
        """`score`, and a table's numbers in those of the `kept` columns that it has."""
        items = [inputs] if isinstance(inputs, str | os.PathLike) or is_image(inputs) else inputs
        if isinstance(items, list | tuple) and not items:
            raise InputError("There is nothing to score. Give at least one image or record.")
        if isinstance(items, np.ndarray) and items.dtype.kind in "UO":
            items = items.tolist()
        if isinstance(items, list | tuple) and isinstance(items[0], str | os.PathLike):
            rows = self._from_files(items, kept)
        elif (table := _as_table(items)) is not None:
            rows = self._from_table(table, Path(), kept)
        else:
            rows = _Rows(self._from_pixels(items))
        logits = run_module(self.module, nn.Examples(rows.inputs)).numpy()
        n_rows, n_columns = len(logits), len(self.schema.names)
        noun = self.inputs.kind.removesuffix("s" if n_rows == 1 else "")
        return ConceptData(
            scores=arrays.check_scores(logits[:, :n_columns], self.schema.names),
            concepts=None,
            labels=None,
            schema=self.schema,
            scale="logit",
            is_scale_stated=True,
            ids=np.arange(n_rows) if rows.ids is None else rows.ids,
            extra={UNSUPERVISED: logits[:, n_columns:]} if logits.shape[1] > n_columns else {},
            encoder_digests=(self.digest,),
            source={"summary": [f"Scored {n_rows:,} {noun} with the encoder {self.path}."]},
        ), rows.columns

    def _from_files(self, references: Sequence[PathLike], kept: Sequence[str]) -> _Rows:
        files = [file for name in expand(references) for file in _files_in(Path(name))]
        images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        if images and self.inputs.kind == "records":
            raise InputError(f"{images[0]} is an image, but {self.path} reads a table's records.")
        if len(images) == len(files):
            return _Rows(self.images(images), np.array([str(file) for file in images]))
        if images or (len(files) > 1 and self.inputs.kind == "images"):
            raise InputError(
                f"Of {quoted(files)}, some are no images. Give images and folders of them, or one "
                "table of image paths."
            )
        words = records.levels_of(self.inputs.features)
        as_text = {loose(name) for name in (*words, *self._id_names(), *self._image_names())}
        sheet, encoding = self._reading.sheet, self._reading.encoding
        log = ReadLog()
        with open_table(files, log, lambda name: loose(name) in as_text, sheet, encoding) as table:
            found = self._from_table(table, files[0].parent, kept)
        for line in log.lines:
            say(printable(line))
        for notice in log.notices:
            warnings.warn(notice.message, ConceptLeakWarning, stacklevel=3)
        return found

    def _from_table(self, table: Source, folder: Path, kept: Sequence[str]) -> _Rows:
        columns = {name: records.numbers(table, name) for name in kept if table.find(name)}
        if self._reading.id is not None:
            records.column(table, self._reading.id, "the id")
        named = _first(table, self._id_names())
        if self.inputs.kind == "records":
            values = records.encode_records(table, self.inputs.features)
            return _Rows(values, None if named is None else read_names(named, None, "id"), columns)
        paths, skipped = _first(table, self._image_names()), 0
        first, *others = table.fields.values()
        if paths is None and first.is_column and not others:
            # One column of words has no header that a reader could tell from its cells.
            paths, skipped = first, int(text_of(first.load()[0]) in self._image_names())
        if paths is None:
            raise InputError(
                f"{self.path} reads images, but there is no column of image paths, such as "
                f"{quoted(self._image_names(), most=3)}. {table.contents()}"
            )
        rows = np.arange(skipped, paths.shape[0])
        folders = [folder / (self.inputs.image_folder or ""), folder]
        images = self.images(image_paths(paths, folders, rows))
        return _Rows(images, read_names(named or paths, rows, "id"), columns)

    def _from_pixels(self, items: Any) -> ImageFiles:
        if self.inputs.kind == "records":
            raise InputError(
                "This encoder reads records by their column names. Pass a frame or a dictionary."
            )
        if isinstance(items, list | tuple) and all(map(is_image, items)):
            return self.images(items)
        pixels = arrays.to_numpy(items)
        is_single = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] == 3)
        pixels = pixels[None] if is_single else pixels
        if pixels.dtype != np.uint8 or pixels.ndim < 3 or pixels.shape[3:] not in ((), (3,)):
            raise InputError(
                f"The pixels are {pixels.dtype} of shape {pixels.shape}. Pass uint8 from 0 to "
                "255, as (rows, height, width) or (rows, height, width, 3)."
            )
        return self.images(pixels)

    def images(self, sources: Any) -> ImageFiles:
        """The images as this encoder reads them."""
        if isinstance(network := network_of(self.module), nn.Backbone):
            return network.images(sources)
        images = ImageFiles(sources, self.inputs.size or 0, channels=self.inputs.channels)
        if self.inputs.is_dark and len(images) and not _is_dark(images[0].numpy()):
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
