"""Run any torch model over its data, and hand the scores to the audit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from operator import length_hint
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from conceptleak.data import arrays, pytorch_concepts
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.modules import evaluating, like
from conceptleak.data.progress import track
from conceptleak.data.types import Array
from conceptleak.nn.bottleneck import UNSUPERVISED
from conceptleak.nn.examples import Examples, split_item
from conceptleak.nn.processes import run_module, to_device

_Step: TypeAlias = Callable[[Any, Any], Mapping[str, Any]]
_BATCH_SIZE = 64
_TRUTH = ("concepts", "labels", "groups", "ids")
_KEPT = ("predictions", "given")


def collect_scores(
    model: Any,
    rows: Examples | Iterable[Any],
    *,
    names: Sequence[str] | None = None,
    step: _Step | None = None,
    scale: str = "auto",
) -> ConceptData:
    """A model's concept scores beside the truth, ready for `audit`.

    The model runs in evaluation mode and without gradients.

    Args:
        model: Maps a batch of inputs to (rows, columns) scores. Columns past the concepts' own
            go to `extra["unsupervised"]`.
        rows: A loader or data set of `(inputs, concepts, labels)`, or of mappings with the keys
            `x`, `c` and `y`. `Examples` are shared among the processes, and their scores are logits
            unless `scale` says otherwise.
        step: For any other layout: `step(model, batch)` returns a mapping with `scores`, and any
            of `concepts`, `labels`, `predictions`, `given`, `groups` and `ids`. Other keys, such as
            embeddings, go to `extra`. The batch is on the model's device.

    Example:
        >>> import torch, conceptleak as cl
        >>> x = torch.randn(64, 3)
        >>> cl.nn.collect_scores(torch.nn.Linear(3, 2), [(x, x[:, :2] > 0, x[:, 2] > 0)]).names
        ['c0', 'c1']
    """
    if step is None and pytorch_concepts.is_model(model):
        raise InputError(
            "For a pytorch-concepts model, call collect_pytorch_concepts(model, loader)."
        )
    if isinstance(rows, Examples):
        if step is not None:
            raise InputError("step= reads the batches of a loader. Pass one in place of Examples.")
        found = {role: getattr(rows, role) for role in _TRUTH}
        found["scores"] = run_module(model, rows).numpy()
        return _assemble(found, names or rows.names, "logit" if scale == "auto" else scale)

    def on_device(model: Any, batch: Any) -> Mapping[str, Any]:
        return step(model, to_model(batch, model)) if step else _plain_step(model, batch)

    return collect_batches(model, rows, on_device, names, scale)


def to_model(batch: Any, model: Any) -> Any:
    return to_device(batch, like(model).device)


def _plain_step(model: Any, batch: Any) -> Mapping[str, Any]:
    inputs, concepts, labels = split_item(batch)
    scores = model(to_model(inputs, model))
    if not isinstance(scores, Tensor):
        raise InputError(
            f"The model returned a {type(scores).__name__}, not one tensor of concept scores.\n"
            'Say which part they are: step=lambda model, batch: {"scores": model(batch[0])[0], '
            '"concepts": batch[1], "labels": batch[2]}. Add the model\'s own output for the label '
            'as "predictions", and the audit says how much of it rests on leakage.'
        )
    if isinstance(concepts, list) and all(isinstance(column, Tensor) for column in concepts):
        # A loader turns rows that are Python lists into a list of columns.
        concepts = torch.stack(concepts, dim=1)
    return {"scores": scores, "concepts": concepts, "labels": labels}


def collect_batches(
    model: Any, loader: Iterable[Any], step: _Step, names: Sequence[str] | None, scale: str
) -> ConceptData:
    """`collect_scores`, for a `step` that moves to the device only what the model reads."""
    if isinstance(loader, Dataset):
        loader = DataLoader(loader, batch_size=_BATCH_SIZE)
    parts: dict[str, list[Array]] = defaultdict(list)
    with evaluating(model):
        # A loader over a stream has a __len__ that raises, which `chain` hides.
        for batch in track(chain(loader), "Scoring batches", length_hint(loader) or None):
            found = step(model, batch)
            if not isinstance(found, Mapping) or found.get("scores") is None:
                raise InputError('step must return a mapping with the key "scores".')
            for role, values in found.items():
                if values is not None:
                    # A copy, as a loader or a model may use the same memory for its next batch.
                    parts[role].append(np.atleast_1d(arrays.to_numpy(values)).copy())
    if not parts:
        raise InputError("The loader gave no batch. Pass one with at least one row.")
    try:
        joined = {role: np.concatenate(batches) for role, batches in parts.items()}
    except ValueError as error:
        raise InputError(
            f"The batches of {quoted(parts)} cannot be joined ({error}). Put the rows first."
        ) from error
    return _assemble(joined, names, scale)


def _assemble(found: dict[str, Any], names: Sequence[str] | None, scale: str) -> ConceptData:
    scores = arrays.as_matrix(found.pop("scores"), "The model's output")
    concepts, labels, groups, ids = (found.pop(role, None) for role in _TRUTH)
    kept = {role: found.pop(role, None) for role in _KEPT}
    n_columns = scores.shape[1]
    if concepts is not None and concepts.ndim == 1 and n_columns == 1:
        concepts = concepts[:, None]
    elif concepts is not None and concepts.ndim == 1:
        raise InputError(
            "The concepts have one value per row, as labels do. Yield (inputs, concepts, labels) "
            "in that order, or say which is which with step=."
        )
    if names is not None or concepts is not None:
        n_columns = len(names) if names is not None else concepts.shape[1]
    if scores.shape[1] < n_columns:
        raise InputError(
            f"The model returns {scores.shape[1]} scores per row, but there are {n_columns} "
            "concept columns. Pass the concept encoder, not the whole model, or use step=."
        )
    if scores.shape[1] > n_columns:
        found[UNSUPERVISED] = scores[:, n_columns:]
    return ConceptData.from_arrays(
        np.ascontiguousarray(scores[:, :n_columns]),
        labels,
        concepts=concepts,
        names=names,
        groups=groups,
        ids=ids,
        extra=found or None,
        scale=scale,
        **kept,
    )
