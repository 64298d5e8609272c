"""Small copies of the example rows' images, for a page that stays one file of bounded size."""

from __future__ import annotations

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from conceptleak.io.images import ImageFinder, NoImageError, Row, open_image
from conceptleak.report import words

MOST_BYTES = 2_000_000
_SIDE = 128


@dataclass(frozen=True)
class Gallery:
    """`images` are data URLs, by `words.row_name`. `notes` say which rows have none, and why."""

    images: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


def read_gallery(folder: Path, rows: Iterable[Row]) -> Gallery:
    """Thumbnails of `rows`, the most telling first, until the page has no more room."""
    finder, room = ImageFinder(folder), MOST_BYTES
    images: dict[str, str] = {}
    lacking: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        name = words.row_name(row)
        try:
            if room <= 0:
                raise NoImageError("the page has no room for more")
            images[name] = images.get(name) or _thumbnail(finder.file_of(row))
            room -= len(images[name])
        except NoImageError as reason:
            lacking[str(reason)][name] = None
    notes = [
        f"No image for {words.counted(len(missing), 'row')} ({words.listed(missing)}): {reason}."
        for reason, names in lacking.items()
        if (missing := [name for name in names if name not in images])
    ]
    return Gallery(images, notes if images or notes else ["This result has no example rows."])


def _thumbnail(file: Path) -> str:
    image = open_image(file, _SIDE)[0]
    buffer, kind = io.BytesIO(), "png" if max(image.size) <= _SIDE // 2 else "jpeg"
    image.save(buffer, kind, quality=80, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
