"""Tells the task's own outputs from concepts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.name_roles import TASK_WORDS, loose
from conceptleak.io.predictions.columns.pairing import Candidate, Pair
from conceptleak.io.tables.cells import distinct_texts
from conceptleak.io.tables.labels import LabelFields


class TaskOutputs:
    """Knows the task's own outputs, such as "p_Benign" and "y_pred", from concepts."""

    def __init__(self, label: LabelFields | None) -> None:
        self.label = label
        self.names = label.names if label else set()
        self.classes = (
            {loose(text): code for code, text in enumerate(label.coded[0])} if label else {}
        )

    def class_of(self, stem: str) -> str | None:
        """The class that a stem names; empty for the task as a whole; None for anything else."""
        key = loose(stem)
        if key in self.classes:
            return key
        for name in (*self.names, *TASK_WORDS, "is"):
            rest = key.removeprefix(name).lstrip("_")
            if key.startswith(name) and (not rest or rest in self.classes):
                return rest
        return None

    def outputs(self, candidates: Sequence[Candidate]) -> set[FieldColumn]:
        # "logit_0" to "logit_9" are no class scores if the classes are 0 and 1.
        numbered = {candidate.stem for candidate in candidates if candidate.stem.isdigit()}
        are_classes = numbered <= set(self.classes)
        return {
            candidate.column
            for candidate in candidates
            if candidate.column.index is None
            and self.class_of(candidate.stem) is not None
            and (are_classes or not candidate.stem.isdigit())
        }

    def is_repeated_by(self, pair: Pair) -> bool:
        """Whether a pair is the label again, in name and value. It would hide any leak."""
        named = self.class_of(pair.name)
        if named is None or not self.label or not pair.truth or pair.truth.column.index is not None:
            return False
        codes, field = self.label.coded[1], pair.truth.column.field
        if field.source is not self.label.first.source or field.shape != codes.shape:
            return False
        expected = codes == self.classes[named] if named else codes
        found = distinct_texts(field.load())[1]
        together = len(np.unique(expected * len(codes) + found))
        return together == len(np.unique(expected)) == len(np.unique(found)) > 1
