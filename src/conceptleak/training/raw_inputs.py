"""From raw images or records, through trained encoders, to a mixed tree's answer."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch.utils.data import DataLoader, Dataset

from conceptleak import nn
from conceptleak.data import arrays, modules, pickling, pytorch_concepts
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.scales import to_probabilities
from conceptleak.data.types import Array, Floats
from conceptleak.io.atomic import PathLike, write_bytes
from conceptleak.loading import load_model
from conceptleak.mixed.checks import check_encoders
from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree
from conceptleak.mixed.derived import with_derived
from conceptleak.mixed.explanation import Explanation, Trace
from conceptleak.mixed.joint import with_joint
from conceptleak.mixed.model import MixedTree
from conceptleak.nn.pytorch_concepts import ConceptLogits
from conceptleak.training.encoder_file import encoder_digest
from conceptleak.training.onnx_export import columns_for, own_model, whole_model
from conceptleak.training.trained_encoder import Reading, TrainedEncoder

_ROWS_AT_ONCE = 256


def score_raw_inputs(
    folders: Sequence[PathLike | None],
    tree: MixedTreeClassifier,
    files: Sequence[PathLike],
    flags: Mapping[str, Any],
) -> ConceptData:
    """A command's files as `tree` reads them, through the encoder's and the joint one's folder."""
    if idle := [name for name in flags if name not in vars(Reading())]:
        raise InputError(f"--{idle[0]} is for files of scores. Leave it out with --encoder.")
    first, joint = (folder and TrainedEncoder(folder, Reading(**flags)) for folder in folders)
    return MixedCBM(first, tree, joint_encoder=joint)._for_tree(list(files))


class MixedCBM:
    """A trained encoder with its mixed tree: from a raw image or record to a class and its rules.

    Each method takes what `TrainedEncoder.score` takes, or for a module of your own a batch of
    its inputs, a data set or a loader; and the tree's `corrections`.

    Args:
        encoder: The folder that `conceptleak train` wrote, a pytorch-concepts model, or any torch
            module that returns the scores as the tree was fitted on them, in their order and scale.
        tree: A `MixedTreeClassifier` that was fitted on that encoder's scores, or its file.
        joint_encoder: The second encoder, if the tree reads `joint:` columns.

    Example:
        >>> import torch, conceptleak as cl
        >>> x, encoder = torch.linspace(-3, 3, 200)[:, None], torch.nn.Identity()
        >>> tree = cl.MixedTreeClassifier().fit(encoder(x), x[:, 0] > 0, concepts=x > 0)
        >>> cl.MixedCBM(encoder, tree).predict(torch.tensor([[-2.0], [2.0]])).tolist()
        [False, True]
    """

    def __init__(
        self, encoder: Any, tree: MixedTreeClassifier | PathLike, *, joint_encoder: Any = None
    ) -> None:
        self.tree = load_model(tree) if isinstance(tree, str | os.PathLike) else tree
        model = fitted_tree(self.tree)
        if (joint_encoder is None) != (len(model.encoders) == 1):
            raise InputError(
                "The tree was fitted on two encoders. Give the joint one too."
                if joint_encoder is None
                else "The tree was fitted on one encoder, so it has no use for a joint one."
            )
        self.encoder = _open(encoder, model, 0)
        self.joint_encoder = None if joint_encoder is None else _open(joint_encoder, model, 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduced("whole", **vars(self))

    def scores(self, inputs: Any) -> ConceptData:
        """The encoders' own outputs."""
        return _side_by_side([encoder.read(inputs)[0] for encoder in self._encoders()])

    def _encoders(self) -> list[Any]:
        return [self.encoder, *filter(None, [self.joint_encoder])]

    def _for_tree(self, inputs: Any) -> ConceptData:
        """The scores on the tree's scale, and with the concepts that it computes."""
        model, parts = fitted_tree(self.tree), []
        for index, encoder in enumerate(self._encoders()):
            scores, columns = encoder.read(inputs, model.feature_names)
            if model.encoders[index].scale == "probability":
                probabilities = to_probabilities(scores.scores, scores.scale, scores.schema)
                scores = replace(scores, scores=probabilities, scale="probability")
            parts.append(with_derived(model, scores, columns or None, index))
        return _side_by_side(parts)

    def predict(self, inputs: Any, corrections: Any = None) -> Array:
        return self.tree.predict(self._for_tree(inputs), corrections)

    def predict_proba(self, inputs: Any, corrections: Any = None) -> Floats:
        return self.tree.predict_proba(self._for_tree(inputs), corrections)

    def trace(self, inputs: Any, corrections: Any = None) -> Trace:
        return self.tree.trace(self._for_tree(inputs), corrections)

    def explain(self, inputs: Any, corrections: Any = None) -> list[Explanation]:
        return self.tree.explain(self._for_tree(inputs), corrections)

    def export_onnx(self, path: PathLike, example: Any = None) -> None:
        """Write the encoder and the tree as one graph, from raw features or pixels to the label.

        Args:
            example: For a module of your own, a batch of its inputs to trace it with.
        """
        encoders = self._encoders()
        if all(isinstance(encoder, TrainedEncoder) for encoder in encoders):
            write_bytes(path, whole_model(encoders, fitted_tree(self.tree)))
        elif example is None or not all(isinstance(encoder, OwnEncoder) for encoder in encoders):
            raise InputError(
                "Give each encoder as a module, and a batch of their inputs to trace them with: "
                "export_onnx(path, example)."
            )
        else:
            self._for_tree(example)
            own, batch = [encoder.module for encoder in encoders], encoders[0].as_batch(example)
            write_bytes(path, own_model(own, fitted_tree(self.tree), batch))


class OwnEncoder:
    """Stands in for `TrainedEncoder`. A module names no columns or scale, so the tree's hold."""

    def __init__(self, module: Any, tree: MixedTree, index: int) -> None:
        if not modules.is_module(module):
            raise InputError(
                f"The encoder is a {type(module).__name__}. Call MixedCBM(encoder, tree) with a "
                "torch module, or with the folder that conceptleak train wrote."
            )
        if tree.encoders[index].digest:
            check_encoders(tree, [""] * index + [encoder_digest(module)])
        self.module = ConceptLogits(module) if pytorch_concepts.is_model(module) else module
        self.schema = tree.schema.select(tree.schema.concepts[: -len(tree.derived) or None])[0]
        self.scale = tree.encoders[index].scale

    def read(self, inputs: Any, kept: Sequence[str] = ()) -> tuple[ConceptData, dict[str, Any]]:
        """The scores, and a frame's numbers in those of the `kept` columns that it has."""
        is_loader = isinstance(inputs, DataLoader | Dataset)
        batches = inputs if is_loader else self.as_batch(inputs).split(_ROWS_AT_ONCE)
        data = nn.collect_scores(self.module, batches, names=self.schema.names, scale=self.scale)
        if data.extra:
            raise InputError(
                f"The module returns more than the tree's {len(data.names)} scores. Pass the "
                "concept encoder alone, not the whole model."
            )
        present = set(kept) & set(arrays.column_names(inputs) or ())
        columns = {name: arrays.to_numpy(inputs[name]) for name in present}
        return replace(data, source={"summary": []}), columns

    def as_batch(self, inputs: Any) -> Any:
        """An array, frame or tensor on the CPU, with its floats in the module's precision."""
        values: Any = nn.Examples(inputs).inputs
        return values.to(modules.like(self.module).dtype) if values.is_floating_point() else values


def _open(given: Any, tree: MixedTree, index: int) -> TrainedEncoder | OwnEncoder:
    """The tree's first or second encoder, checked to suit it."""
    given = TrainedEncoder(given) if isinstance(given, str | os.PathLike) else given
    encoder = given if isinstance(given, TrainedEncoder) else OwnEncoder(given, tree, index)
    columns_for(tree, encoder.schema.names)
    return encoder


def _side_by_side(parts: list[ConceptData]) -> ConceptData:
    summary = [line for part in parts for line in part.source["summary"]]
    return replace(with_joint(*parts), source={"summary": summary}) if parts[1:] else parts[0]
