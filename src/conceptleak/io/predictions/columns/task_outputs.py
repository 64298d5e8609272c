"""Tells the task's own outputs from concepts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from conceptleak.io.formats.fields import FieldColumn
from conceptleak.io.name_roles import TASK_WORDS, loose, names_task_output
from conceptleak.io.predictions.columns.pairing import Candidate, Pair
from conceptleak.io.tables.cells import distinct_texts
from conceptleak.io.tables.labels import LabelFields


class TaskOutputs:
    """Knows the task's own outputs, such as "p_Benign" and "y_pred", from concepts."""

    def __init__(self, label: LabelFields | None) -> None:
        self.label = label
        self.names = label.names if label else set()

    @cached_property
    def classes(self) -> dict[str, int]:
        """The classes, or the targets of a multi-label task, by their loose names."""
        texts = self.label.coded[0] if self.label else []
        return {loose(text): code for code, text in enumerate(texts)}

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
        are_classes = not numbered or numbered <= set(self.classes)
        affixes = Counter(candidate.affix for candidate in candidates)
        return {
            candidate.column
            for candidate in candidates
            if candidate.column.index is None
            and (are_classes or not candidate.stem.isdigit())
            and (
                self.class_of(candidate.stem) is not None
                # Beside "wing_pred", "head_pred" is a concept.
                or (
                    self.is_output(candidate.column.field.name)
                    and (loose(candidate.stem) != "head" or affixes[candidate.affix] == 1)
                )
            )
        }

    def is_output(self, name: str) -> bool:
        """Whether a field's name says that it is the model's output for the task as a whole."""
        return names_task_output(name, self.names)

    def is_repeated_by(self, pair: Pair) -> bool:
        """Whether a pair is the label again, in name and value. It would hide any leak."""
        if not self.label or not pair.truth or pair.truth.column.index is not None:
            return False
        if (named := self.class_of(pair.name)) is None or self.label.is_multi:
            return False
        codes, field = self.label.coded[1], pair.truth.column.field
        if field.source is not self.label.first.source or field.shape != codes.shape:
            return False
        expected = codes == self.classes[named] if named else codes
        found = distinct_texts(field.load())[1]
        together = len(np.unique(expected * len(codes) + found))
        return together == len(np.unique(expected)) == len(np.unique(found)) > 1
