"""A model's concept scores, beside the truth about the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.errors import InputError, Notice
from conceptleak.data.scales import Scale, resolve_scale
from conceptleak.data.schema import ConceptSchema, default_names
from conceptleak.data.types import Array, Floats, Json


@dataclass(frozen=True, eq=False, repr=False)
class ConceptData:
    """Checked predictions. Make one with `conceptleak.read` or `ConceptData.from_arrays`.

    Attributes:
        scores: (rows, columns) float32 or float64, as the encoder gave them.
        concepts: the true values, (rows, columns) uint8, where they are known.
        labels: the task's classes, one per row, where they are known.
        schema: the column names, and the concepts that they form.
        scale: `probability`, `logit` or `raw`.
        groups: a value per row; rows that share it belong together (one patient).
        ids: a value per row that names it in reports.
        extra: embeddings or side channels that the label head also reads, each (rows, width).
        source: what a reader understood of its files, as plain data. It is shown, never obeyed.
        notices: what a reader guessed or was unsure of.
        is_scale_stated: whether the user or the file gave the scale, which is otherwise a guess.
        joint_columns: a second encoder's columns (`joint:NAME`) that the file also holds.
    """

    scores: Floats
    concepts: Array | None
    labels: Array | None
    schema: ConceptSchema
    scale: Scale
    groups: Array | None = None
    ids: Array | None = None
    extra: Mapping[str, Floats] = field(default_factory=dict)
    source: Json = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    is_scale_stated: bool = False
    joint_columns: tuple[str, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        scores: Any,
        labels: Any = None,
        *,
        concepts: Any = None,
        names: Sequence[str] | None = None,
        groups: Any = None,
        ids: Any = None,
        extra: Any = None,
        scale: str = "auto",
    ) -> ConceptData:
        """Check arrays, frames or tensors. Frames are matched by column name.

        `extra` is a mapping from names to (rows,) or (rows, width) arrays, one such array, or
        embeddings of shape (rows, columns, width).
        """
        matrix = arrays.as_matrix(scores, "scores")
        n_rows = len(matrix)
        score_names = arrays.column_names(scores)
        names = _choose_names(names, score_names, arrays.column_names(concepts), matrix.shape[1])
        if score_names is not None and set(names) <= set(score_names):
            matrix = arrays.select_columns(matrix, score_names, names, "scores")
        elif len(names) != matrix.shape[1]:
            raise InputError(
                f"There are {len(names)} names for the {matrix.shape[1]} columns of the scores. "
                "Give one name per column."
            )
        matrix = arrays.check_scores(matrix, names)
        truth = None if concepts is None else match_truth(concepts, names, n_rows, score_names)

        def vector(values: Any, role: str) -> Array | None:
            return None if values is None else arrays.as_vector(values, role, n_rows)

        return cls(
            scores=matrix,
            concepts=truth,
            labels=vector(labels, "labels"),
            schema=ConceptSchema.infer(names, truth),
            scale=resolve_scale(scale, matrix),
            groups=vector(groups, "groups"),
            ids=vector(ids, "ids"),
            extra=_check_extra(extra, names, n_rows),
            source={} if scale == "auto" else {"scale_stated": True},
            is_scale_stated=scale != "auto",
        )

    @property
    def names(self) -> list[str]:
        """The name of each column of `scores` and `concepts`."""
        return list(self.schema.names)

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Any) -> ConceptData:
        """The rows that an index array, mask or slice picks."""

        def pick(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        return replace(
            self,
            scores=self.scores[rows],
            concepts=pick(self.concepts),
            labels=pick(self.labels),
            groups=pick(self.groups),
            ids=pick(self.ids),
            extra={name: values[rows] for name, values in self.extra.items()},
        )

    def __repr__(self) -> str:
        truth = "with" if self.concepts is not None else "without"
        return (
            f"ConceptData({len(self):,} rows, {len(self.schema.concepts)} concepts "
            f"{truth} true values, scale={self.scale!r})"
        )


def _choose_names(
    given: Sequence[str] | None,
    of_scores: list[str] | None,
    of_truth: list[str] | None,
    n_columns: int,
) -> list[str]:
    if given is not None:
        return [str(name) for name in given]
    if of_scores is not None:
        return of_scores
    if of_truth is not None and len(of_truth) == n_columns:
        return of_truth
    return default_names(n_columns)


def match_truth(
    concepts: Any, names: Sequence[str], n_rows: int, aliases: Sequence[str] | None = None
) -> Array:
    """The true concepts as uint8, with a column for each of `names`, in that order.

    `aliases` are the scores' own column names, where the user's `names` replaced them.
    """
    truth = arrays.as_matrix(concepts, "concepts")
    truth_names = arrays.column_names(concepts)
    if truth_names is not None:
        wanted = names if aliases is None or set(names) <= set(truth_names) else aliases
        # Only when the scores are a plain array can a frame's names not be matched to theirs.
        if aliases is not None or set(names) & set(truth_names):
            truth = arrays.select_columns(truth, truth_names, wanted, "concepts")
    expected = (n_rows, len(names))
    if truth.shape != expected:
        remedy = (
            "One of them is transposed: pass one row per case."
            if truth.shape == expected[::-1]
            else "Pass the true value of each score, for the same rows."
        )
        raise InputError(
            f"concepts has shape {truth.shape}, but the scores have shape {expected}.\n{remedy}"
        )
    return arrays.check_truth(truth, names)


def _check_extra(extra: Any, names: Sequence[str], n_rows: int) -> dict[str, Floats]:
    if extra is None:
        return {}
    checked = {}
    for name, given in (extra if isinstance(extra, Mapping) else {"extra": extra}).items():
        values = arrays.to_numpy(given)
        if values.ndim not in (1, 2, 3) or len(values) != n_rows:
            raise InputError(
                f'extra "{name}" has shape {values.shape}, but the scores have {n_rows:,} rows.\n'
                "Pass (rows,), (rows, width) or (rows, concepts, width)."
            )
        parts = {str(name): values.reshape(n_rows, -1)}
        if values.ndim == 3 and values.shape[1] == len(names):
            kind = name if isinstance(extra, Mapping) else "embedding"
            parts = {f"{stem} {kind}": values[:, column] for column, stem in enumerate(names)}
        for part_name, part in parts.items():
            role = f'extra "{part_name}"'
            checked[part_name] = arrays.check_scores(arrays.as_matrix(part, role), None, role)
            if not np.isfinite(checked[part_name]).all():
                raise InputError(f"{role} holds infinite values. Clip them, or drop those rows.")
    return checked
