"""A model's concept scores, beside the truth about the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from conceptleak.data import arrays, pickling
from conceptleak.data.alignment import align_frames, index_of
from conceptleak.data.annotators import tables_by_annotator
from conceptleak.data.cutoffs import CutoffRule, with_cutoffs
from conceptleak.data.derived import DerivedConcept
from conceptleak.data.disputes import with_second_look
from conceptleak.data.errors import InputError, Notice
from conceptleak.data.inputs import ROW_VECTORS, read_scores, with_side_inputs
from conceptleak.data.labels import LabelKind
from conceptleak.data.predictions import with_task
from conceptleak.data.scales import Scale, resolve_scale
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.text import counted
from conceptleak.data.truth import is_by_class, with_truth
from conceptleak.data.truth_table import Layout
from conceptleak.data.types import Array, Bools, Floats, Json

# The fields whose first axis is the rows: arrays, and mappings of arrays.
_PER_ROW = ("scores", "concepts", "labels", "predictions", "decisions", "rechecked", *ROW_VECTORS)
_PER_ROW_BY_NAME = ("extra", "given", "metadata")


@dataclass(frozen=True, eq=False, repr=False)
class ConceptData:
    """Checked predictions. Make one with `conceptleak.read` or `ConceptData.from_arrays`.

    Attributes:
        scores: (rows, columns) float32 or float64, as the encoder gave them.
        concepts: the true values in the same columns: uint8 if all are known zeros and ones, and
            else floats, with NaN for unknown.
        labels: a class or a number for each row, or uint8 (rows, targets): see `label_kind`.
        schema: the column names, the concepts that they form, and their cutoffs.
        scale: `probability`, `logit` or `raw`.
        groups: a value per row; rows that share it belong together (one patient).
        ids: a value per row that names it in reports.
        extra: embeddings or side channels that the label head also reads, each (rows, width).
        source: what a reader understood of its files, as plain data. It is shown, never obeyed.
        notices: what was guessed in reading the data, or is unsure.
        is_scale_stated: whether the user or the file gave the scale, which is otherwise a guess.
        joint_columns: a second encoder's columns (`joint:NAME`) that the file also holds.
        label_kind: `classes`, `numeric` or `multi_label`.
        target_names: of the columns of `multi_label` labels.
        predictions: the model's output: a label or number for each row; (rows, classes)
            probabilities or logits; (rows, 1) for the second of two classes; or (rows, targets).
        prediction_classes: the classes, in sorted order, that such columns choose among.
        class_order: the classes in the order of the model's own outputs, if the user stated it.
        decisions: the label that the model gives each row, where that need not be its likeliest
            class, as under a tuned threshold.
        given: more to condition on, each with a value per row.
        row_numbers: each row's number in its file, as its reader's messages give it.
        image_paths: each row's image.
        encoder_digests: of the encoders that gave the scores, where known.
        derived: the rules behind columns that an accepted proposal added.
        cutoff_rule: what moved the binary concepts' cutoffs from 0 or 0.5, if anything did.
        metadata: candidates for what leaks, each with a value per row: numbers, text or dates,
            with gaps. A reader adds the columns of the user's table that have no other role.
        exact_truth: whether the concepts were computed, or measured without error.
        readings: (annotators, rows, columns) with NaN for unread, where there are several or a
            second look. `concepts` is then their majority, but for the cells that were rechecked.
        rechecked: (rows, columns), the cells of `concepts` that a second, blind look settled.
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
    label_kind: LabelKind = "classes"
    target_names: tuple[str, ...] = ()
    predictions: Array | None = None
    prediction_classes: Array | None = None
    given: Mapping[str, Array] = field(default_factory=dict)
    row_numbers: Array | None = None
    image_paths: Array | None = None
    encoder_digests: tuple[str, ...] = ()
    derived: tuple[DerivedConcept, ...] = ()
    cutoff_rule: CutoffRule | None = None
    metadata: Mapping[str, Array] = field(default_factory=dict)
    exact_truth: bool = False
    readings: Floats | None = None
    rechecked: Bools | None = None
    decisions: Array | None = None
    class_order: Array | None = None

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
        predictions: Any = None,
        given: Any = None,
        target_names: Sequence[str] | None = None,
        row_numbers: Any = None,
        image_paths: Any = None,
        label_kind: str = "auto",
        concept_kinds: str | Mapping[str, str] | None = None,
        cutoffs: Any = None,
        metadata: Any = None,
        exact_truth: bool = False,
        rechecked: Any = None,
        classes: Sequence[Any] | None = None,
    ) -> ConceptData:
        """Check arrays, frames or tensors. Frames are matched by column name, and by index.

        Args:
            scores: (rows, columns); or (rows, concepts, levels), beside level numbers as the truth.
            labels: classes, one-hot classes, numbers, or a (rows, targets) table of zeros and ones.
            concepts: zeros and ones, grades or measurements, with NaN for unknown. A frame may hold
                only some concepts or rows, and a concept's level in place of its one-hot columns.
                A (classes, concepts) matrix is looked up by label. Several annotators' tables
                come in a list, a mapping from their names, or an (annotators, rows, columns) array.
            extra: a mapping from names to (rows,) or (rows, width) arrays, one such array, or
                embeddings of shape (rows, columns, width).
            predictions: a class for each row; (rows, classes) probabilities or logits, in sorted
                class order unless the columns are named; one column for the second of two
                classes; or numbers, for a numeric target.
            given: a mapping, a frame or an array of measurements or kinds, such as a site.
            label_kind: `classes`, `numeric` or `multi_label`, where `auto` judges wrongly.
            concept_kinds: `binary`, `categorical`, `ordinal` or `continuous`, for every concept or
                in a mapping from names, where the values mislead.
            cutoffs: the score above which a concept reads as present: one, or one for each column.
            metadata: a frame or a mapping of candidates for what leaks: numbers, text or dates.
            exact_truth: whether the concepts were computed, or measured without error. Those that
                are the same for all rows of a class are exact by definition.
            rechecked: a second, blind look at some of the annotations, in a table like `concepts`.
            classes: in the order of the model's outputs, where that is not the sorted one. A single
                column of predictions is for the second.

        >>> import conceptleak as cl
        >>> cl.ConceptData.from_arrays([[2, -1], [-3, 4]], [0, 1], concepts=[[1, 0], [0, 1]])
        ConceptData(2 rows, 2 concepts with true values, scale='logit')
        """
        # `with_inputs` passes rows that have been read. A step then runs only for new inputs.
        data = scores if isinstance(scores, ConceptData) else None
        scores = arrays.collected(scores) if data is None else data.scores
        tables = tables_by_annotator(arrays.collected(concepts), _length(scores))
        inputs = {"scores": scores, **tables, "rechecked": arrays.as_frame(rechecked)}
        inputs |= {"labels": labels, "groups": groups}
        inputs |= {"ids": ids, "extra": extra, "predictions": predictions, "given": given}
        inputs |= {"row_numbers": row_numbers, "image_paths": image_paths, "metadata": metadata}
        inputs, notices = align_frames({key: arrays.collected(v) for key, v in inputs.items()})
        tables = {role: inputs[role] for role in tables}
        is_schema_new = any(one is not None for one in (concepts, names, concept_kinds))
        if data is None:
            matrix, names = read_scores(scores, names, next(iter(tables.values()), None))
            source = {} if scale == "auto" else {"scale_stated": True}
            data = cls(matrix, None, None, ConceptSchema(tuple(names), ()), "raw", source=source)
            is_schema_new = True
        elif names is not None:
            names = read_scores(scores, names, None)[1]
            data = replace(data, schema=replace(data.schema, names=tuple(names)))
        data = replace(data, notices=tuple(dict.fromkeys([*data.notices, *notices])))
        data = with_side_inputs(data, inputs)
        labels, predictions = inputs["labels"], inputs["predictions"]
        data = with_task(data, labels, predictions, label_kind, target_names, classes)

        row_ids = (_if_distinct(data.ids), index_of(scores), index_of(labels), range(len(data)))
        layout = Layout(
            data.names,
            arrays.column_names(scores),
            next(option for option in row_ids if option is not None),
            data.labels if data.label_kind == "classes" else None,
        )
        is_scale_new = scale != "auto" or (is_schema_new and not data.is_scale_stated)
        if is_scale_new:
            found = resolve_scale(scale, data.scores)
            data = replace(data, scale=found, is_scale_stated=scale != "auto")
        if is_schema_new:
            data = with_truth(data, tables, layout, concept_kinds)
        if is_schema_new or is_scale_new or cutoffs is not None:
            data = with_cutoffs(data, cutoffs, is_scale_new)
        if not exact_truth and data.readings is None:
            exact_truth = is_by_class(data.concepts, layout.labels)
        data = replace(data, exact_truth=exact_truth)
        return data if rechecked is None else with_second_look(data, inputs["rechecked"], layout)

    def with_inputs(self, **inputs: Any) -> ConceptData:
        """The same rows with some arguments of `from_arrays` given anew. None and `auto` keep.

        What was decided about the other inputs stands. Predictions go with their labels, and
        `exact_truth`, the annotators and the second look with their concepts.

        >>> import conceptleak as cl
        >>> cl.ConceptData.from_arrays([[2, -1]]).with_inputs(concepts=[[1, 0]])
        ConceptData(1 row, 2 concepts with true values, scale='logit')
        """
        new = {
            key: value
            for key, value in inputs.items()
            if value is not None and not (isinstance(value, str) and value == "auto")
        }
        if not new:
            return self
        sheet = arrays.as_frame(new.pop("rechecked", None))
        new.setdefault("exact_truth", self.exact_truth and "concepts" not in new)
        data = self.from_arrays(self, **new)
        if sheet is None:
            return data
        return with_second_look(data, sheet, Layout(data.names, None, data.row_keys, None))

    @property
    def row_keys(self) -> Array:
        """What a sheet's index holds: the ids, if they tell the rows apart, and else positions."""
        ids = _if_distinct(self.ids)
        return np.arange(len(self)) if ids is None else ids

    @property
    def is_plain_truth(self) -> bool:
        """Whether every true concept is a known 0 or 1."""
        return self.concepts is not None and self.concepts.dtype.kind != "f"

    @property
    def names(self) -> list[str]:
        """The name of each column of `scores` and `concepts`."""
        return list(self.schema.names)

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Any) -> ConceptData:
        """The rows that an index array, mask or slice picks."""
        picked: Json = {"readings": None if self.readings is None else self.readings[:, rows]}
        for name in _PER_ROW:
            picked[name] = None if (values := getattr(self, name)) is None else values[rows]
        for name in _PER_ROW_BY_NAME:
            picked[name] = {key: values[rows] for key, values in getattr(self, name).items()}
        return replace(self, **picked)

    __setstate__ = pickling.refuse_state

    def __reduce__(self) -> tuple[Any, ...]:
        typed: Json = {"schema": asdict(self.schema)}
        typed |= {name: [*map(asdict, getattr(self, name))] for name in ("notices", "derived")}
        plain = {part.name: getattr(self, part.name) for part in fields(self)}
        return pickling.reduced("data", **plain | typed)

    def __repr__(self) -> str:
        truth = "with" if self.concepts is not None else "without"
        rows, concepts = counted(len(self), "row"), counted(len(self.schema.concepts), "concept")
        return f"ConceptData({rows}, {concepts} {truth} true values, scale={self.scale!r})"


def _if_distinct(ids: Array | None) -> Array | None:
    return ids if ids is not None and len(set(ids.tolist()) - {""}) == len(ids) else None


def _length(scores: Any) -> int:
    shape = getattr(scores, "shape", ())
    return shape[0] if shape else len(scores) if isinstance(scores, list | tuple) else 0


def match_truth(concepts: Any, names: Sequence[str], n_rows: int) -> Array:
    """Truth that must be zeros and ones, as uint8, with a column for each of `names` in turn."""
    truth, truth_names = arrays.as_matrix(concepts, "concepts"), arrays.column_names(concepts)
    if truth_names is not None and set(names) & set(truth_names):
        truth = arrays.select_columns(truth, truth_names, names, "concepts")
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
