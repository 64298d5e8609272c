"""Doubts about the data, each with its outcome: it refuses, leaves open, may hide, or is a note."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
from scipy.optimize import linear_sum_assignment

from conceptleak.auditing.row_order import comparable_scores, row_order, standardised
from conceptleak.auditing.ties import tying_columns
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import EVERY_QUESTION, InputError, Notice, Question, quoted
from conceptleak.data.schema import UNKNOWN_SUFFIX
from conceptleak.data.types import Array
from conceptleak.design import Design
from conceptleak.leakage.estimate import N_FOLDS

# The share of a score's rows in one true state that may be saturated without a note, and without
# hiding a leak. The second decides verdicts.
_SATURATED_SHARE, _HIDING_SHARE = 0.1, 0.5
# Columns are out of order if other concepts' scores fit this much better than their own, in
# correlation and in standard errors. These decide validity.
_CLEAR_GAIN, _CLEAR_ERRORS, _GOOD_FIT = 0.25, 4.0, 0.6
_MOST_COLUMNS_TO_PAIR = 2000


def check(design: Design, metadata: Mapping[str, Array]) -> list[Notice]:
    """Raises `InputError` for a doubt that only the user can settle."""
    data = design.data
    notices = [*design.target.data.notices, *design.known.notices, *_rows(design)]
    notices += _saturation(data)
    if data.concepts is not None:
        notices += tying_columns(design, metadata)
        notices += [*row_order(design), *_columns(data, data.concepts), *_without_truth(design)]
    for notice in notices:
        if notice.refuses:
            raise InputError(notice.message)
    return notices


def thin_truth(names: Sequence[str], question: Question) -> Notice:
    message = f"Too few rows have the truth of {quoted(names, 2)}. Annotate it on more rows."
    return Notice("thin_truth", message, may_hide=(question,))


def _rows(design: Design) -> Iterator[Notice]:
    classes, n_rows, n_known = design.target.classes, len(design.rows), len(design.known.rows)
    counts = np.bincount(design.codes, minlength=len(classes))
    if rare := [label for label, count in zip(classes, counts, strict=True) if count < N_FOLDS]:
        yield Notice(
            "rare_classes",
            f"Fewer than {N_FOLDS} of the measured rows have the class {quoted(rare)}. "
            "A leak about such a class cannot be seen.",
        )
    if n_rows < n_known:
        yield Notice(
            "sampled_rows",
            f"The measures used a random sample of {n_rows:,} of the {n_known:,} rows. "
            "Raise --max-rows to see smaller leaks.",
        )


def _without_truth(design: Design) -> Iterator[Notice]:
    known = {concept.name for concept in design.data.schema.concepts}
    names = (concept.name for concept in design.target.data.schema.concepts)
    if lacking := [n for n in names if n not in known and not n.endswith(UNKNOWN_SUFFIX)]:
        yield Notice(
            "scores_without_truth",
            f"There is no truth for {quoted(lacking, 2)}, so those scores were not measured. "
            "Annotate them too.",
            may_hide=EVERY_QUESTION,
        )


def _saturation(data: ConceptData) -> Iterator[Notice]:
    scores, is_probability = data.scores, data.scale == "probability"
    if is_probability and data.cutoff_rule is None and scores.max() <= 0.5:
        yield Notice(
            "scores_never_cross_half",
            "No probability is above 0.5. If these are similarities or margins, give --scale raw.",
        )
    saturated = (scores <= 0) | (scores >= 1) if is_probability else np.isinf(scores)
    # Zeros and ones that nobody called probabilities are a hard model's, and hide nothing.
    if not saturated.any() or (saturated.all() and is_probability and not data.is_scale_stated):
        return
    is_high = scores > 0.5
    shares = np.maximum(
        *((saturated & side).sum(0) / np.maximum(side.sum(0), 50) for side in (is_high, ~is_high))
    )
    shares[[name.endswith(UNKNOWN_SUFFIX) for name in data.names]] = 0
    if not (shares > _SATURATED_SHARE).any():
        return
    hides = shares.max() > _HIDING_SHARE
    columns = shares > (_HIDING_SHARE if hides else _SATURATED_SHARE)
    names = quoted(compress(data.names, columns), 3)
    yield Notice(
        "saturated_scores",
        f"{saturated[:, columns].mean():.0%} of the scores of {names} are "
        f"{'exactly 0 or 1' if is_probability else 'infinite'}, which hides what else the encoder "
        "knew. Audit the logits, or give --scale raw if the head reads just these.",
        may_hide=("leakage", "meaning") if hides else (),
    )


def _columns(data: ConceptData, truth: Array) -> Iterator[Notice]:
    """Leakage and reliance hold all the concepts fixed at once, so their order touches neither."""
    is_constant = np.fmin.reduce(truth) == np.fmax.reduce(truth)
    if constant := [one.name for one in data.schema.concepts if is_constant[[*one.columns]].all()]:
        yield Notice(
            "constant_concepts",
            f"The true value of {quoted(constant, 3)} never changes. "
            "Its score is audited all the same, since it can carry leakage.",
        )
    if len(data.names) > _MOST_COLUMNS_TO_PAIR:
        return
    fits = comparable_scores(data).T @ standardised(truth) / len(truth)
    own_fit, noise = fits.diagonal(), _CLEAR_ERRORS / np.sqrt(len(truth))
    columns, rivals = linear_sum_assignment(fits, maximize=True)
    best = fits[columns, rivals]
    # A poor score may follow a related concept, but then it does not fit that one well either.
    moved = (best > np.abs(own_fit) + max(_CLEAR_GAIN, noise)) & (best > own_fit[rivals] + noise)
    moved &= moved[rivals] & ((best > _GOOD_FIT) | (np.abs(own_fit) < noise))
    if moved.any():
        first, names = int(moved.argmax()), data.schema.names
        yield Notice(
            "misaligned_scores",
            f'{moved.sum()} scores fit another concept far better than their own: "{names[first]}" '
            f'fits "{names[rivals[first]]}". Check the order of the columns.',
            leaves_open=("meaning",),
            may_hide=("reliance",),
        )
