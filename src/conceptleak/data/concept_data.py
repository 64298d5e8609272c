"""A model's concept scores, beside the truth about the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from conceptleak.data import arrays, pickling
from conceptleak.data.alignment import align_frames, index_of
from conceptleak.data.annotators import tables_by_annotator
from conceptleak.data.class_order import checked_truth_order, stated_order
from conceptleak.data.cutoffs import CutoffRule, choose_cutoffs, guess_scales
from conceptleak.data.derived import DerivedConcept
from conceptleak.data.disputes import with_second_look
from conceptleak.data.errors import InputError, Notice
from conceptleak.data.inputs import read_extra, read_given, read_metadata, read_scores
from conceptleak.data.labels import LabelKind, Labels, read_labels
from conceptleak.data.predictions import label_kind_shown_by, read_predictions
from conceptleak.data.scales import Scale, resolve_scale
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.text import counted
from conceptleak.data.truth import is_by_class, read_second_look, read_truth
from conceptleak.data.truth_table import Layout
from conceptleak.data.types import Array, Bools, Floats, Json

_VECTORS = ("groups", "ids", "row_numbers", "image_paths")
_DOUBTS_ABOUT_KINDS = {"stray_score", "levels_assumed", "odd_grade", "truth_looks_predicted"}
_DOUBTS_ABOUT_PREDICTIONS = {"class_order", "prediction_order", "stray_prediction"}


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
        scores = arrays.collected(scores)
        tables = tables_by_annotator(arrays.collected(concepts), _length(scores))
        inputs = {"scores": scores, **tables, "rechecked": arrays.as_frame(rechecked)}
        inputs |= {"labels": labels, "groups": groups}
        inputs |= {"ids": ids, "extra": extra, "predictions": predictions, "given": given}
        inputs |= {"row_numbers": row_numbers, "image_paths": image_paths, "metadata": metadata}
        inputs, notices = align_frames({key: arrays.collected(v) for key, v in inputs.items()})
        tables = {role: inputs[role] for role in tables}
        matrix, names = read_scores(scores, names, next(iter(tables.values()), None))
        n_rows = len(matrix)
        vectors = {
            role: None if inputs[role] is None else arrays.as_vector(inputs[role], role, n_rows)
            for role in _VECTORS
        }
        task = Labels(np.empty(0), "classes")
        if labels is not None:
            if label_kind == "auto" and classes is not None:
                label_kind = "classes"
            elif label_kind == "auto":
                label_kind = label_kind_shown_by(inputs["predictions"], inputs["labels"])
            task = read_labels(
                inputs["labels"], matrix, label_kind, target_names, vectors["groups"]
            )
            labels = task.values

        found_scale = resolve_scale(scale, matrix)
        row_ids = (
            _if_distinct(vectors["ids"]),
            index_of(scores),
            index_of(inputs["labels"]),
            range(n_rows),
        )
        layout = Layout(
            names,
            arrays.column_names(scores),
            next(option for option in row_ids if option is not None),
            labels if task.kind == "classes" else None,
        )
        truth = read_truth(tables, matrix, found_scale, layout, concept_kinds)
        cut_on = found_scale
        if scale == "auto":
            found_scale, cut_on, strays = guess_scales(matrix, truth.schema)
            notices += strays
        chosen = choose_cutoffs(matrix, cut_on, truth.schema, truth.values, cutoffs)
        if classes is not None and task.kind != "classes":
            raise InputError(f"classes (--classes) was given, but the labels are {task.kind}.")
        order, predicted_classes = None if classes is None else stated_order(classes, labels), None
        if predictions is not None:
            predictions, predicted_classes, guesses = read_predictions(
                inputs["predictions"], labels, task.kind, task.names, classes=order, n_rows=n_rows
            )
            notices += guesses
        data = cls(
            scores=matrix,
            concepts=truth.values,
            labels=labels,
            schema=replace(truth.schema, cutoffs=chosen.values),
            scale=found_scale,
            extra=read_extra(inputs["extra"], names, n_rows),
            source={} if scale == "auto" else {"scale_stated": True},
            notices=(*notices, *task.notices, *truth.notices, *chosen.notices),
            is_scale_stated=scale != "auto",
            label_kind=task.kind,
            target_names=task.names if task.kind == "multi_label" else (),
            predictions=predictions,
            prediction_classes=predicted_classes,
            class_order=order,
            given=read_given(inputs["given"], n_rows),
            cutoff_rule=chosen.rule,
            metadata=read_metadata(inputs["metadata"], n_rows),
            exact_truth=exact_truth
            or (len(tables) == 1 and is_by_class(truth.values, layout.labels)),
            readings=truth.readings,
            groups=vectors["groups"],
            ids=vectors["ids"],
            row_numbers=vectors["row_numbers"],
            image_paths=vectors["image_paths"],
        )
        data = checked_truth_order(data)
        return data if rechecked is None else data._rechecked(inputs["rechecked"], layout)

    def _rechecked(self, table: Any, layout: Layout) -> ConceptData:
        if self.concepts is None or self.exact_truth:
            state = "none" if self.concepts is None else "exact ones, which nothing disputes"
            raise InputError(
                f"A second look needs annotated concepts, and these rows have {state}.\n"
                "Pass the table as the true concepts (--truth), or leave it out."
            )
        return with_second_look(self, read_second_look(table, layout, self.schema, self.concepts))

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
        kept: Json = {key: getattr(self, key) for key in (*_VECTORS, "labels", "concepts", "names")}
        kept |= {"extra": self.extra, "given": self.given, "scale": self.scale}
        kept |= {"metadata": self.metadata}
        kept["exact_truth"] = self.exact_truth and "concepts" not in new
        second_look = new.pop("rechecked", None)
        if "labels" not in new:
            kept |= {"label_kind": self.label_kind, "target_names": self.target_names or None}
            kept["classes"] = self.class_order
        is_schema_kept = not new.keys() & {"concepts", "names", "concept_kinds"}
        if is_schema_kept:
            kept["concept_kinds"] = {concept.name: concept.kind for concept in self.schema.concepts}
        elif not self.is_scale_stated:
            kept["scale"] = "auto"
        if "classes" in new and "predictions" not in new and self.predictions is not None:
            raise InputError(
                "These rows' predictions have been read already, so classes comes too late.\n"
                "Give it to conceptleak.read or from_arrays, or pass the predictions too."
            )
        if self.labels is None or "label_kind" in new:
            kept["predictions"] = self.predictions
        data = ConceptData.from_arrays(self.scores, **(kept | new))

        stale = {"cutoff_moved"}
        stale |= {"numeric_labels"} if new.keys() & {"labels", "label_kind"} else set()
        stale |= {"truth_by_class"} if "concepts" in new else set()
        stale |= {"stray_score"} if "scale" in new else set()
        stale |= set() if is_schema_kept else _DOUBTS_ABOUT_KINDS
        if "cutoffs" not in new and (
            self.cutoff_rule == "stated" or (is_schema_kept and "scale" not in new)
        ):
            notices = tuple(notice for notice in data.notices if notice.code != "cutoff_moved")
            schema = replace(data.schema, cutoffs=self.schema.cutoffs)
            data = replace(data, schema=schema, cutoff_rule=self.cutoff_rule, notices=notices)
            stale.remove("cutoff_moved")
        if data.predictions is None and np.array_equal(data.labels, self.labels):  # type: ignore[arg-type]
            data = replace(
                data,
                predictions=self.predictions,
                prediction_classes=self.prediction_classes,
                decisions=self.decisions,
            )
        else:
            stale |= _DOUBTS_ABOUT_PREDICTIONS
        notices = (*(notice for notice in self.notices if notice.code not in stale), *data.notices)
        if "concepts" not in new and self.readings is not None:
            data = replace(data, readings=self.readings, rechecked=self.rechecked)
        data = replace(
            data,
            source=self.source,
            notices=tuple(dict.fromkeys(notices)),
            is_scale_stated=self.is_scale_stated or "scale" in new,
            joint_columns=self.joint_columns,
            encoder_digests=self.encoder_digests,
            derived=self.derived,
        )
        if second_look is None:
            return data
        layout = Layout(data.names, None, data.row_keys, None)
        return data._rechecked(arrays.as_frame(second_look), layout)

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
            predictions=pick(self.predictions),
            decisions=pick(self.decisions),
            given={name: values[rows] for name, values in self.given.items()},
            row_numbers=pick(self.row_numbers),
            image_paths=pick(self.image_paths),
            metadata={name: values[rows] for name, values in self.metadata.items()},
            readings=None if self.readings is None else self.readings[:, rows],
            rechecked=pick(self.rechecked),
        )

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


def match_truth(
    concepts: Any, names: Sequence[str], n_rows: int, aliases: Sequence[str] | None = None
) -> Array:
    """Truth that must be zeros and ones, as uint8, with a column for each of `names` in turn.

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
