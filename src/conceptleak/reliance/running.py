"""Running a head: its outputs as predictions, on as many rows as can be afforded."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.head import AdaptedHead, adapt_head
from conceptleak.data.predictions import read_predictions
from conceptleak.data.rows import at_most
from conceptleak.data.types import Array, Ints
from conceptleak.reliance.outcomes import Outcomes

# What one run of a head on altered scores may take. These decide only precision.
_MOST_ROWS = 50_000
_MOST_CELLS = 20_000_000


def with_outputs(data: ConceptData, outputs: Any, head: AdaptedHead | None) -> ConceptData:
    """The same rows, with a head's outputs as their predictions."""
    classes = data.class_order
    if isinstance(outputs, np.ndarray) and outputs.ndim == 2 and data.label_kind == "classes":
        if outputs.shape[1] == 1 and outputs.dtype.kind == "f" and head and head.weight is not None:
            # Alone, logits that happen to lie between 0 and 1 would pass for probabilities.
            outputs = np.hstack([np.zeros_like(outputs), outputs])
        stated = (head.classes if head else None, classes, data.prediction_classes)
        classes = next((one for one in stated if _are_its_columns(one, outputs, data)), None)
    elif isinstance(outputs, np.ndarray) and outputs.dtype.kind in "iu" and classes is None:
        classes = data.prediction_classes  # Indices count the classes that these rows lack too.
    predictions, classes, notices = read_predictions(
        outputs,
        data.labels,
        data.label_kind,
        data.target_names,
        classes=classes,
        n_rows=len(data),
        role="the head's output",
    )
    notices = list(dict.fromkeys([*data.notices, *notices]))
    return replace(
        data,
        predictions=predictions,
        prediction_classes=classes,
        decisions=None,
        notices=tuple(notices),
    )


def _are_its_columns(classes: Array | None, outputs: Array, data: ConceptData) -> bool:
    """Whether these name the outputs as the labels do. A head may have learnt class indices."""
    if data.labels is None or classes is None or len(classes) != outputs.shape[1]:
        return False
    present, known = set(encode(data.labels)[0].tolist()), set(classes.tolist())
    return present <= known or (len(present) != len(known) and bool(present & known))


def _predicted_by(head: AdaptedHead, data: ConceptData) -> ConceptData:
    """The same rows with the head's outputs, and with its own decisions if it makes any."""
    predicted = with_outputs(data, head(data), head)
    if (decided := head.decisions(data)) is None:
        return predicted
    return replace(predicted, decisions=with_outputs(data, decided, head).predictions)


def with_head(data: ConceptData, head: Any) -> tuple[ConceptData, AdaptedHead | None]:
    """Adapt the user's head, if there is one. It supplies the predictions if none are given."""
    if head is None:
        return data, None
    adapted = adapt_head(head, data)
    if data.predictions is None:
        data = _predicted_by(adapted, data)
    if data.label_kind == "classes" and data.prediction_classes is None:
        # The head is also run on some of the rows, which may lack a class.
        data = replace(data, prediction_classes=encode(np.asarray(data.labels))[0])
    return data, adapted


def run(head: AdaptedHead, data: ConceptData) -> Outcomes:
    return Outcomes.of(_predicted_by(head, data))


def affordable_rows(data: ConceptData, rows: Ints, rng: np.random.Generator) -> Ints:
    """All of `rows`, or a sample whose scores can be copied and altered quickly."""
    width = data.scores.shape[1] + sum(part.shape[1] for part in data.extra.values())
    return at_most(min(_MOST_ROWS, _MOST_CELLS // width), rows, rng)
