"""From raw images or records, through trained encoders, to a mixed tree's answer."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from conceptleak.data import pickling
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.scales import to_probabilities
from conceptleak.data.types import Array, Floats
from conceptleak.io.atomic import PathLike, write_bytes
from conceptleak.loading import load_model
from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree
from conceptleak.mixed.derived import with_derived
from conceptleak.mixed.explanation import Explanation, Trace
from conceptleak.mixed.joint import with_joint
from conceptleak.training.onnx_export import columns_for, own_model, whole_model
from conceptleak.training.own_encoder import OwnEncoder
from conceptleak.training.trained_encoder import Reading, TrainedEncoder

Encoder = TrainedEncoder | OwnEncoder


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
        _open([encoder, joint], tree)
    return _score(tree, encoder, joint, list(files))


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
        self.encoder, *joint = _open([encoder, joint_encoder], self.tree)
        self.joint_encoder = joint[0] if joint else None

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduced("whole", **vars(self))

    def scores(self, inputs: Any) -> ConceptData:
        """The encoders' own outputs."""
        return _score(None, self.encoder, self.joint_encoder, inputs)

    def _for_tree(self, inputs: Any) -> ConceptData:
        return _score(self.tree, self.encoder, self.joint_encoder, inputs)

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
        encoders: list[Any] = [self.encoder, *filter(None, [self.joint_encoder])]
        if all(isinstance(encoder, TrainedEncoder) for encoder in encoders):
            write_bytes(path, whole_model(encoders, fitted_tree(self.tree)))
        elif example is None or not all(isinstance(encoder, OwnEncoder) for encoder in encoders):
            raise InputError(
                "Give each encoder as a module, and a batch of their inputs to trace them with: "
                "export_onnx(path, example)."
            )
        else:
            self._for_tree(example)
            modules = [encoder.module for encoder in encoders]
            write_bytes(path, own_model(modules, fitted_tree(self.tree), example))


def _open(given: Sequence[Any], tree: MixedTreeClassifier) -> list[Encoder]:
    """The encoders among `given`, checked to suit the tree."""
    model, given = fitted_tree(tree), [one for one in given if one is not None]
    if len(given) != len(model.encoders):
        raise InputError(
            "The tree was fitted on two encoders. Give the joint one too."
            if len(given) < len(model.encoders)
            else "The tree was fitted on one encoder, so it has no use for a joint one."
        )
    encoders: list[Encoder] = []
    for index, one in enumerate(given):
        one = TrainedEncoder(one) if isinstance(one, str | os.PathLike) else one
        encoders.append(one if isinstance(one, TrainedEncoder) else OwnEncoder(one, model, index))
        columns_for(model, encoders[-1].schema.names)
    return encoders


def _score(
    tree: MixedTreeClassifier | None,
    encoder: Encoder,
    joint: Encoder | None,
    inputs: Any,
) -> ConceptData:
    """The scores as `tree` reads them: on its scale, and with the concepts that it computes."""
    model = None if tree is None else fitted_tree(tree)
    parts = []
    for index, scorer in enumerate(filter(None, [encoder, joint])):
        scores, columns = scorer.read(inputs, model.feature_names if model else ())
        if model is not None:
            if model.encoders[index].scale == "probability":
                probabilities = to_probabilities(scores.scores, scores.scale, scores.schema)
                scores = replace(scores, scores=probabilities, scale="probability")
            scores = with_derived(model, scores, columns or None, index)
        parts.append(scores)
    summary = [line for part in parts for line in part.source["summary"]]
    return replace(with_joint(*parts), source={"summary": summary}) if joint else parts[0]
