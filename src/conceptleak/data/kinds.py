"""The refusal of truth and targets that an audit takes, by what cannot take them."""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.known import known_extent


def require_plain(
    data: ConceptData, purpose: str, *, labels: bool = True, truth: bool = True
) -> None:
    """Refuse all but one class per row and fully known yes-or-no or one-hot concepts.

    Labels or truth that are absent pass. `purpose` is the subject of the sentence, such as "fit".
    """
    fault = _label_fault(data) if labels else None
    fault = fault or (_truth_fault(data) if truth else None)
    if fault:
        raise InputError(f"{purpose} {fault} An audit takes the data as it is.")


def _label_fault(data: ConceptData) -> str | None:
    if data.labels is None or data.label_kind == "classes":
        return None
    if data.label_kind == "multi_label":
        return (
            f"needs one class per row, but the labels are {len(data.target_names)} targets "
            f"({quoted(data.target_names)}).\nPass one of those columns at a time."
        )
    return (
        f"needs classes, but the labels are continuous, from {data.labels.min():g} to "
        f"{data.labels.max():g}.\nCut them into a few classes, as pandas.qcut does. If they number "
        'classes, pass them as text, or give label_kind="classes" (--label-kind classes).'
    )


def _truth_fault(data: ConceptData) -> str | None:
    if data.concepts is None or data.is_plain_truth:
        return None
    for kind, noun, remedy in (
        ("continuous", "measurements", "Cut each at a threshold into 0 and 1"),
        ("ordinal", "grades", "Cut each into 0 and 1, or give each grade a column concept::grade"),
    ):
        if names := [concept.name for concept in data.schema.concepts if concept.kind == kind]:
            return (
                f"needs true concepts that are 0 or 1, but those of {quoted(names)} are {noun}.\n"
                f"{remedy}. If they are predictions, pass them as the scores."
            )
    rows, columns = known_extent(data.concepts)
    if not columns.all():
        return (
            f"needs the truth of every concept, but {quoted(np.array(data.names)[~columns])} has "
            "none.\nKeep only the scores that have truth, or leave the truth out."
        )
    n_whole = int((~np.isnan(data.concepts[rows]).any(axis=1)).sum())
    return (
        f"needs true concepts in every row, but some are unknown (NaN) in {len(data) - n_whole:,} "
        f"of {len(data):,} rows.\nKeep only the rows where all are known (--unknown drop), or fill "
        "them in (--unknown absent, present or state)."
    )
