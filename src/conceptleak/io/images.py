"""Finds each row's image in a folder, and opens it safely."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from conceptleak.data.errors import InputError, require
from conceptleak.findings.examples import Example
from conceptleak.findings.head import RelyingRow
from conceptleak.io.atomic import PathLike
from conceptleak.io.name_roles import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from PIL.Image import Image

Row: TypeAlias = Example | RelyingRow

_MOST_PIXELS = 80_000_000
# Pillow hands some other formats, such as PostScript, to outside programs.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM")


class NoImageError(Exception):
    """Its text is the reason."""


def check_folder(folder: PathLike) -> Path:
    """The folder's real path. Call it before long work, to fail early."""
    require("PIL", extra="images", purpose="Reading images")
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that holds the rows' images.")
    return Path(folder).resolve()


class ImageFinder:
    """A row's image is at its path, or else is the one file named for its id.

    Rows without either match files that are numbered from 0. From 1, they could count a header.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def file_of(self, row: Row) -> Path:
        if row.image_path:
            return self._inside(row.image_path)
        if row.id is not None:
            name = str(row.id)
            if name in self._listed:
                return self._inside(f"images/{self._listed[name]}")
            if "/" in name or "\\" in name:
                return self._inside(name)
        elif "0" in self._by_name and row.file is None:
            name = str(row.index if row.row_number is None else row.row_number - 1)
        else:
            raise NoImageError("the rows have no ids or image paths, and no file is numbered 0")
        files = self._by_name.get(name, [])
        if len(files) > 1:
            raise NoImageError("the folder has several files so named")
        if not files:
            hint = (
                " (for CUB, name the folder that holds images.txt)"
                if self._folder.name == "images" and name.isdigit()
                else ""
            )
            raise NoImageError(f"the folder has no file so named{hint}")
        return self._inside(os.path.relpath(files[0], self._folder))

    def _inside(self, written: str) -> Path:
        relative = written.replace("\\", "/")
        ways = [relative, relative.removeprefix(f"{self._folder.name}/")]
        for way in [*ways, *(relative + suffix for suffix in IMAGE_SUFFIXES)]:
            try:
                file = (self._folder / way).resolve()
                if not file.is_relative_to(self._folder):
                    raise NoImageError("the path leads outside the folder")
                if file.is_file():
                    return file
            except (OSError, ValueError, RuntimeError):
                continue
        raise NoImageError("the folder has no such file")

    @cached_property
    def _listed(self) -> dict[str, str]:
        """CUB's layout: each line of images.txt has an id, and a path below images/."""
        try:
            lines = self._inside("images.txt").read_text(errors="replace").splitlines()
        except (NoImageError, OSError):
            return {}
        return dict(line.split(" ", 1) for line in lines if " " in line)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """By name with and without the suffix, and a number also without its leading zeros."""
        files = defaultdict(list)
        for parent, _, names in os.walk(self._folder):
            for name in names:
                stem, suffix = os.path.splitext(name)  # noqa: PTH122  (a Path for each is slow)
                if suffix.lower() in IMAGE_SUFFIXES:
                    for key in {name, stem, stem.lstrip("0") or "0" if stem.isdigit() else stem}:
                        files[key].append(f"{parent}/{name}")
        return files


def open_image(file: Path, side: int) -> tuple[Image, tuple[int, int]]:
    """An upright RGB copy, at most `side` pixels each way, and the original width and height."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as opened:
            longest = max(opened.size)
            opened.draft("RGB", (2 * side, 2 * side))
            if opened.width * opened.height > _MOST_PIXELS:
                raise NoImageError("the image is too large")
            image = _eight_bits(ImageOps.exif_transpose(opened))
            width, height = (round(length * longest / max(image.size)) for length in image.size)
            image.thumbnail((side, side))
    except NoImageError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many kinds
        raise NoImageError("the file is damaged, or is not an image") from error
    # A fresh image has none of the file's metadata, which can name a patient.
    fresh = Image.new("RGB", image.size, "white")
    fresh.paste(image, mask=image)
    return fresh, (width, height)


def _eight_bits(image: Image) -> Image:
    """Radiographs often have 12 or 16 bits, which a plain conversion would turn white."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        levels = 255 * (levels - levels.min()) / (np.ptp(levels) or 1)
        image = Image.fromarray(levels.astype(np.uint8))
    return image.convert("RGBA")
