"""Raw inputs beside their true concepts and labels, and the batches cut from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from conceptleak.data import arrays
from conceptleak.data.concept_data import match_truth
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.labels import class_codes, encode_classes
from conceptleak.data.progress import track
from conceptleak.data.schema import ConceptSchema, default_names
from conceptleak.data.types import Array, Ints

# The code of a label that the training rows lack. Cross-entropy skips it.
UNSEEN = -100

_SPELLINGS = (
    ("inputs", "input", "x", "image", "pixel_values"),
    ("concepts", "c"),
    ("labels", "label", "y"),
)


class Batch(NamedTuple):
    """Some rows: `concepts` are float zeros and ones, and `labels` are class indices.

    Example:
        >>> import torch, conceptleak as cl
        >>> batch = cl.nn.Batch(torch.randn(8, 3), torch.ones(8, 2), torch.arange(8) % 2)
    """

    inputs: Any
    concepts: Tensor
    labels: Tensor


class Examples:
    """Rows to train on or to score.

    Args:
        inputs: An array, frame or tensor with one entry per row, or a torch data set, of
            whose items only the input is used. To take the truth from it too, see `from_dataset`.
        labels: The task's classes, of any hashable type.
        concepts: The true values, (rows, columns).
        names: The concept columns. One-hot columns named `concept::level` form one concept.
        workers: Processes that read a torch data set in the background.

    Example:
        >>> import conceptleak as cl
        >>> cl.nn.Examples([[36.6], [39.5]], ["well", "ill"], concepts=[[0], [1]], names=["fever"])
        Examples(2 rows, 1 concept columns)
    """

    def __init__(
        self,
        inputs: Any,
        labels: Any = None,
        *,
        concepts: Any = None,
        names: Sequence[str] | None = None,
        ids: Any = None,
        groups: Any = None,
        workers: int = 0,
    ) -> None:
        is_lazy = isinstance(inputs, Dataset | DataLoader)
        self.inputs = _InputsOf(inputs) if is_lazy else _as_tensor(inputs)
        self.workers = workers
        n_rows = _count_rows(self.inputs)
        labels = arrays.collected(labels)
        truth = {"labels": labels, "ids": ids, "groups": groups, "concepts": concepts}
        for role, values in truth.items():
            if values is not None and len(values) != n_rows:
                raise InputError(
                    f"{role} has {len(values):,} rows, but the inputs have {n_rows:,}. "
                    "Pass one per input, in the same order."
                )
        if np.ndim(labels) == 2 and np.shape(labels)[1] > 1:
            raise InputError(
                f"labels has {np.shape(labels)[1]} columns, but training takes one class per row.\n"
                "Pass the arg-max of one-hot labels, or train on one target at a time. To audit "
                "a model with several targets, give collect_scores a loader."
            )
        self.labels, self.ids, self.groups = (
            None if truth[role] is None else arrays.as_vector(truth[role], role, n_rows)
            for role in ("labels", "ids", "groups")
        )
        self.names = None if names is None else [str(name) for name in names]
        self.concepts: Array | None = None
        if concepts is not None:
            width = arrays.as_matrix(concepts, "concepts").shape[1]
            self.names = self.names or arrays.column_names(concepts) or default_names(width)
            self.concepts = match_truth(concepts, self.names, n_rows)

    @classmethod
    def from_dataset(
        cls, dataset: Any, *, names: Sequence[str] | None = None, workers: int = 0
    ) -> Examples:
        """Read the truth from a torch data set, once. Its inputs are loaded batch by batch.

        An item is `(input, concepts, label)`, or a mapping with the keys `x`, `c` and `y`.
        """
        if isinstance(dataset, Tensor | np.ndarray):
            raise InputError("Inputs need their truth: Examples(inputs, labels, concepts=...).")
        concepts, labels = [], []
        for row in track(range(_count_rows(dataset)), "Reading concepts and labels"):
            _, row_concepts, label = split_item(dataset[row])
            if row_concepts is None or label is None:
                raise InputError(
                    f"Item {row} of the data set lacks its concepts or its label. Yield "
                    "(input, concepts, label), or pass them apart: Examples(dataset, labels, "
                    "concepts=...)."
                )
            concepts.append(arrays.to_numpy(row_concepts).reshape(-1))
            is_array = isinstance(label, Tensor | np.ndarray)
            labels.append(arrays.to_numpy(label).squeeze().tolist() if is_array else label)
        return cls(_InputsOf(dataset), labels, concepts=concepts, names=names, workers=workers)

    @classmethod
    def from_split(cls, split: Any, names: Sequence[str], inputs: Any = None) -> Examples:
        """A split of one of `conceptleak.datasets`, with other `inputs` if they are given."""
        return cls(
            split.inputs if inputs is None else inputs,
            split.labels,
            concepts=split.concepts,
            names=names,
            ids=split.ids,
            groups=split.groups,
        )

    def __len__(self) -> int:
        return _count_rows(self.inputs)

    def __repr__(self) -> str:
        return f"Examples({len(self):,} rows, {len(self.names or ())} concept columns)"

    @cached_property
    def schema(self) -> ConceptSchema:
        if self.concepts is None or self.names is None:
            raise InputError("These rows have no true concepts. Pass concepts= to Examples.")
        return ConceptSchema.infer(self.names, self.concepts)

    @cached_property
    def classes(self) -> Array:
        """The distinct labels, sorted."""
        if self.labels is None:
            raise InputError("These rows have no labels. Pass them to Examples after the inputs.")
        remedy = (
            "Training takes classes: cut a measurement into bins. To audit a regression model of "
            "your own, use collect_scores."
        )
        return encode_classes(self.labels, remedy=remedy)[0]

    def first_row(self) -> Examples:
        """One input, to find out what a network returns."""
        inputs = self.inputs
        return Examples(inputs[:1] if isinstance(inputs, Tensor) else Subset(inputs.dataset, [0]))

    def input_batches(self, plan: Sequence[Ints]) -> Iterator[Any]:
        """The inputs of each list of rows."""
        if isinstance(self.inputs, Tensor):
            # One gather per batch costs far less than a loader's collation of single rows.
            return (self.inputs.index_select(0, torch.from_numpy(rows)) for rows in plan)
        sampler = [rows.tolist() for rows in plan]
        return iter(DataLoader(self.inputs, batch_sampler=sampler, num_workers=self.workers))


class Feed:
    """Rows whose truth is held as tensors, with the classes and columns of the training rows."""

    def __init__(self, examples: Examples, train: Examples) -> None:
        if examples.names != train.names or (examples.labels is None) != (train.labels is None):
            raise InputError(
                f"The validation rows have the concepts {quoted(examples.names or ())}, and the "
                f"training rows {quoted(train.names or ())}; or only one of them has labels.\n"
                "Give both the same columns, in the same order."
            )
        self.examples = examples
        concepts = np.empty((len(examples), 0)) if examples.concepts is None else examples.concepts
        self.concepts = torch.from_numpy(concepts.astype(np.float32))
        self.labels = torch.full((len(examples),), UNSEEN)
        if examples.labels is not None:
            self.labels = torch.from_numpy(class_codes(examples.labels, train.classes, UNSEEN))

    def __len__(self) -> int:
        return len(self.labels)

    def batches(self, plan: Sequence[Ints]) -> Iterator[Batch]:
        for rows, inputs in zip(plan, self.examples.input_batches(plan), strict=True):
            index = torch.from_numpy(rows)
            yield Batch(inputs, self.concepts.index_select(0, index), self.labels[index])


def split_item(item: Any) -> tuple[Any, Any, Any]:
    """The inputs, concepts and labels of an item or a batch. Those that it lacks are None."""
    if isinstance(item, Mapping):
        inputs, concepts, labels = (
            next((item[key] for key in keys if key in item), None) for keys in _SPELLINGS
        )
        if inputs is None:
            raise InputError(
                f"The data set yields a mapping with the keys {quoted(item)}. Name the input "
                '"x", the concepts "c" and the label "y", or yield (input, concepts, label).'
            )
        return inputs, concepts, labels
    inputs, *truth = item if isinstance(item, tuple | list) and item else [item]
    if len(truth) > 2:
        raise InputError(
            f"The data set yields {len(item)} values at a time. Yield (input, concepts, label)."
        )
    concepts, labels = [None, None, *truth][-2:]
    return inputs, concepts, labels


class _InputsOf(Dataset[Any]):
    def __init__(self, dataset: Any) -> None:
        _count_rows(dataset)
        self.dataset: Any = dataset.dataset if isinstance(dataset, _InputsOf) else dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, row: int) -> Any:
        return split_item(self.dataset[row])[0]


def _as_tensor(inputs: Any) -> Tensor:
    if isinstance(inputs, Tensor):
        return inputs.detach().cpu()
    values = arrays.to_numpy(inputs)
    if values.dtype.kind == "O" and values.ndim == 2:
        values = arrays.as_matrix(inputs, "inputs")
    if values.dtype.kind not in "biuf" or values.ndim == 0:
        raise InputError(
            f"The inputs hold values of type {values.dtype}. Pass numbers, or a torch data set "
            "that loads them."
        )
    # Bytes are pixels, and other integers may index an embedding: both keep their type.
    kind = np.float32 if values.dtype.kind in "bf" else values.dtype
    return torch.from_numpy(np.require(values, kind, ["C", "W"]))


def _count_rows(inputs: Any) -> int:
    if isinstance(inputs, DataLoader):
        raise InputError("Training cuts its own batches. Pass the data set: loader.dataset.")
    if isinstance(inputs, IterableDataset) or not hasattr(inputs, "__len__"):
        raise InputError("The data set has no length or no index. Pass a map-style data set.")
    if len(inputs) == 0:
        raise InputError("There are no rows. Pass at least one.")
    return len(inputs)
