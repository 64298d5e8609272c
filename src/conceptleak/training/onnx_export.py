"""Encoders and their mixed tree as one ONNX graph, from raw features or pixels to the label."""

from __future__ import annotations

import copy
import io
import json
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from conceptleak.data.errors import InputError, quoted, require
from conceptleak.data.schema import default_names
from conceptleak.data.types import Json
from conceptleak.mixed.checks import check_encoders
from conceptleak.mixed.model import MixedTree
from conceptleak.mixed.onnx_graph import tree_model
from conceptleak.training.records import Coding, columns_of, levels_of
from conceptleak.training.trained_encoder import TrainedEncoder

# The newest that every supported release of torch writes.
_TORCH_OPSET = 17
_TREE_INPUTS = ("scores", "features")


class _Pixels(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels[:, None] if pixels.ndim == 3 else pixels.permute(0, 3, 1, 2)) / 255


class _Front(nn.Module):
    """From the raw input to the tree's: its logits, and the columns that its own rules read."""

    def __init__(
        self, stages: Sequence[nn.Module], wanted: list[list[int]], kept: list[int]
    ) -> None:
        super().__init__()
        self.stages, self.wanted, self.kept = nn.ModuleList(stages), wanted, kept

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        parts = [stage(raw)[:, at] for stage, at in zip(self.stages, self.wanted, strict=True)]
        scores = torch.cat(parts, dim=1).double()
        return (scores, raw[:, self.kept]) if self.kept else (scores,)


def whole_model(encoders: Sequence[TrainedEncoder], tree: MixedTree) -> bytes:
    """The serialised graph. Its outputs are those of the tree's own."""
    check_encoders(tree, [encoder.digest for encoder in encoders])
    if len({_input_shape(encoder) for encoder in encoders}) > 1:
        raise InputError("The two encoders read inputs of different kinds or sizes. Export each.")
    features = [feature for encoder in encoders for feature in encoder.inputs.features]
    columns, levels = columns_of(features, tree.feature_names), levels_of(features)
    shape = _input_shape(encoders[0])
    if shape and tree.feature_names:
        raise InputError(
            f"The tree's rules read {quoted(tree.feature_names)}, which pixels do not give.\n"
            "Train the encoder again with the new concept, or export the tree alone."
        )
    stages = [
        nn.Sequential(
            _Pixels() if shape else Coding(encoder.inputs.features, columns, levels),
            encoder.module,
        )
        for encoder in encoders
    ]
    wanted = [columns_for(tree, encoder.schema.names) for encoder in encoders]
    front = _Front(stages, wanted, [columns.index(name) for name in tree.feature_names])
    described: Json = {"columns": columns, "levels": levels}
    if shape:
        described = {"pixel_range": [0, 255], "crop": encoders[0].images([]).crop}
    example = torch.zeros(2, *(shape or [len(columns)]))
    second = tree_model(tree, after_encoder=True)
    return _joined(front, "pixels" if shape else "records", example, second, described)


def own_model(modules: Sequence[nn.Module], tree: MixedTree, example: Tensor) -> bytes:
    """`whole_model` for a user's modules, whose outputs are the tree's columns as they are."""
    if tree.derived:
        raise InputError("The tree computes a concept of its own. Export the tree alone.")
    front = _Front(modules, [list(range(len(tree.encoder_names)))] * len(modules), [])
    return _joined(front, "inputs", example, tree_model(tree), {})


def _joined(front: _Front, name: str, example: Tensor, second: Any, described: Json) -> bytes:
    onnx = require("onnx", extra="onnx", purpose="Exporting to ONNX")
    first = _traced(onnx, front, name, example)
    opset = next(entry.version for entry in second.opset_import if not entry.domain)
    first = onnx.version_converter.convert_version(first, opset)
    first.ir_version = second.ir_version
    first = onnx.compose.add_prefix(first, "encoder/")
    # The input gets its name back here, since older releases of onnx ignore `rename_inputs`.
    first.graph.input[0].name = name
    first.graph.node.insert(0, onnx.helper.make_node("Identity", [name], [f"encoder/{name}"]))
    links = [(f"encoder/{link}", link) for link in _TREE_INPUTS[: len(first.graph.output)]]
    merged = onnx.compose.merge_models(first, second, links, producer_name=second.producer_name)
    merged.producer_version = second.producer_version
    classes = next(entry.value for entry in second.metadata_props if entry.key == "classes")
    metadata = {key: json.dumps(value) for key, value in described.items()}
    onnx.helper.set_model_props(merged, metadata | {"classes": classes})
    return bytes(merged.SerializeToString())


def _traced(onnx: Any, front: _Front, name: str, example: Tensor) -> Any:
    outputs, stream = list(_TREE_INPUTS[: 1 + bool(front.kept)]), io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer remarks on our checks of shapes, which the graph's declared input replaces.
        warnings.simplefilter("ignore")
        # Torch's newer exporter needs another package, and is many times slower.
        torch.onnx.export(
            copy.deepcopy(front).cpu().eval(),
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=[name],
            output_names=outputs,
            dynamic_axes={axis: {0: "rows"} for axis in (name, *outputs)},
            opset_version=_TORCH_OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(stream.getvalue())


def _input_shape(encoder: TrainedEncoder) -> tuple[int, ...]:
    """One image's shape, as `TrainedEncoder.score` takes pixels. Records have none."""
    if encoder.inputs.kind == "records":
        return ()
    images = encoder.images([])
    return (images.size,) * 2 + (3,) * (images.channels == 3)


def columns_for(tree: MixedTree, names: Sequence[str]) -> list[int]:
    """An encoder's outputs in the tree's order. A tree without names takes them as they come."""
    wanted = names if tree.encoder_names == default_names(len(names)) else tree.encoder_names
    if lacking := [name for name in wanted if name not in names]:
        raise InputError(
            f"The tree reads {quoted(lacking)}, but the encoder predicts {quoted(names)}.\n"
            "Give the encoder on whose scores the tree was fitted."
        )
    return [names.index(name) for name in wanted]
