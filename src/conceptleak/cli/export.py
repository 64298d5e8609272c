"""conceptleak export"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from conceptleak.cli.common import Force, wrote
from conceptleak.cli.results import render
from conceptleak.data.errors import InputError, quoted
from conceptleak.io.outputs import check_outputs


def export(
    model: Path,
    /,
    *,
    out: Path,
    path: int | None = None,
    target: str | None = None,
    images: Path | None = None,
    encoder: Path | None = None,
    joint: Path | None = None,
    force: Force = False,
) -> None:
    """Write a mixed tree as ONNX, a drawing or a page.

    Args:
        model: A saved mixed tree. A saved audit, or any other saved result, can be shown too.
        out: .onnx runs without this package; .svg, .pdf, .png and .dot draw the tree; .html and
            .md are the whole report.
        path: Draw only this path, with its sub-tree.
        target: Of an audit of several targets, show only this one, in full.
        images: The folder of the rows' images, for thumbnails of a saved audit's examples.
        encoder: The folder that train wrote. The ONNX file then holds the encoder too, and takes
            raw features or pixels.
        joint: The joint encoder's folder, if the tree was fitted on two encoders.
    """
    from conceptleak.loading import load, load_model
    from conceptleak.mixed.classifier import MixedTreeClassifier, kept_in
    from conceptleak.report.rendering import check_format

    if out.suffix.lower() != ".onnx":
        _refuse({"--encoder": encoder, "--joint": joint}, "goes with an .onnx file")
        check_format(out, tables=True)
        result = load(model)
        is_model = isinstance(result, MixedTreeClassifier)
        result = kept_in(result, model) if is_model else result
        check_outputs([out], [model], kind="model" if is_model else result.kind, force=force)
        render(result if target is None else _target(result, target), images=images).save(
            out, path=path
        )
    else:
        check_outputs([out], [model], kind="onnx", force=force)
        for_reports = {"--path": path, "--target": target, "--images": images}
        _refuse(for_reports, "is for drawings and pages. An ONNX file holds the whole model")
        if encoder is None:
            _refuse({"--joint": joint}, "goes with --encoder")
            load_model(model).export_onnx(out)
        else:
            from conceptleak.training.raw_inputs import MixedCBM  # imports torch

            MixedCBM(encoder, model, joint_encoder=joint).export_onnx(out)
    wrote(out)


def _refuse(flags: Mapping[str, object], reason: str) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise InputError(f"{flag} {reason}.")


def _target(result: object, name: str) -> object:
    targets = {target.name: target for target in getattr(result, "targets", None) or ()}
    if name not in targets:
        remedy = f"Use {quoted(targets)}." if targets else "This result has no list of targets."
        raise InputError(f'There is no target "{name}". {remedy}')
    return targets[name]
