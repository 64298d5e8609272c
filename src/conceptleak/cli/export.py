"""conceptleak export"""

from __future__ import annotations

from pathlib import Path

from conceptleak.cli.common import check_outputs, wrote
from conceptleak.data.errors import InputError


def export(model: Path, /, *, out: Path, path: int | None = None) -> None:
    """Write a mixed tree as ONNX, a drawing or a page.

    Args:
        model: A saved mixed tree. A saved audit can be drawn too.
        out: .onnx runs without this package; .svg, .pdf, .png and .dot draw the tree; .html and
            .md are the whole report.
        path: Draw only this path, with its sub-tree.
    """
    from conceptleak.loading import load, load_model
    from conceptleak.report.rendering import check_format, render

    check_outputs([out], [model])
    if out.suffix.lower() == ".onnx":
        if path is not None:
            raise InputError("--path is for drawings. An ONNX file holds the whole model.")
        load_model(model).export_onnx(out)
    else:
        check_format(out)
        render(load(model)).save(out, path=path)
    wrote(out)
