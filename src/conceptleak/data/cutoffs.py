"""The scale of scores that state none, and where to cut those that never cross 0, or 0.5.

The constants decide only what "thresholded" means. No label is used, and no test depends on them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from conceptleak.data.arrays import known_extent
from conceptleak.data.errors import InputError, Notice, without
from conceptleak.data.scales import Scale, are_probabilities, stray_probability, usual_cutoff
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.types import Array, Floats

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

CutoffRule: TypeAlias = Literal["stated", "percent", "log_probability", "learnt", "median"]

_FEWEST_ROWS = 20
_ROWS_TO_JUDGE = 200
_MOST_ROWS = 2500
# Cosine similarities dip below 0 now and then. Concepts are often rare, but never all so common.
_MOST_SHARE_PRESENT = 0.99

_EXPLANATIONS: dict[CutoffRule, str] = {
    "percent": "They look like percentages, and are cut at 50",
    "log_probability": "They look like log-probabilities, and are cut at log 0.5",
    "learnt": "Each is cut where it reads as present as often as its true concept is",
    "median": "Each is cut at its median",
}


@dataclass(frozen=True)
class Cutoffs:
    """`ConceptSchema.cutoffs`, the rule that set those of the binary concepts, and its notice."""

    values: tuple[float, ...] | None
    rule: CutoffRule | None = None
    notices: tuple[Notice, ...] = ()


def with_cutoffs(data: ConceptData, stated: Any, is_scale_new: bool) -> ConceptData:
    """With cutoffs that suit its kinds of concept, and a scale too, if that is to be guessed."""
    scale = cut_on = data.scale
    notices = without(data.notices, "cutoff_moved", *["stray_score"] * is_scale_new)
    if is_scale_new and not data.is_scale_stated:
        scale, cut_on, strays = _guess_scales(data.scores, data.schema)
        notices += tuple(strays)
    if stated is None and data.cutoff_rule == "stated":
        stated = data.schema.cutoffs
    chosen = choose_cutoffs(data.scores, cut_on, data.schema, data.concepts, stated)
    schema, notices = replace(data.schema, cutoffs=chosen.values), notices + chosen.notices
    return replace(data, scale=scale, schema=schema, cutoff_rule=chosen.rule, notices=notices)


def _guess_scales(scores: Floats, schema: ConceptSchema) -> tuple[Scale, Scale, list[Notice]]:
    """The scale of all the scores, and that of the yes-or-no and categorical ones alone.

    The score of a grade or a measurement is in units of its own, so its range shows no scale.
    """
    columns = schema.columns_of_kind("binary", "categorical")
    if not columns:
        return "raw", "raw", []
    is_all = len(columns) == len(schema.names)
    discrete, names = scores if is_all else scores[:, columns], [schema.names[j] for j in columns]
    if are_probabilities(discrete):
        return "probability" if is_all else "raw", "probability", []
    # Cosine similarities dip below 0 too, but never come near 1.
    if _has_both_ends(discrete[:: max(1, len(discrete) // _MOST_ROWS)], 0.1, 0.9) and (
        stray := stray_probability(discrete, "scores", names)
    ):
        message = f'{stray}\nMend it, or state the scale as "logit" or "raw" (--scale).'
        return "logit", "logit", [Notice("stray_score", message, refuses=True)]
    return "logit", "logit", []


def choose_cutoffs(
    scores: Floats, scale: Scale, schema: ConceptSchema, truth: Array | None, stated: Any = None
) -> Cutoffs:
    """A grade's or a measurement's score has no usual cutoff, and is always cut at its median."""
    if stated is not None:
        return Cutoffs(_checked(stated, len(schema.names)), "stated")
    usual = usual_cutoff(scale)
    cutoffs = np.full(len(schema.names), usual)
    binary = schema.columns_of_kind("binary")
    if graded := schema.columns_of_kind("ordinal", "continuous"):
        cutoffs[graded] = np.median(_sample(scores, graded, _MOST_ROWS), axis=0)
    if not _never_cross(scores, usual, binary, truth):
        return Cutoffs(tuple(cutoffs.tolist()) if graded else None)

    sample = _sample(scores, binary, _MOST_ROWS)
    rule: CutoffRule = "median"
    if sample.min() >= 0 and sample.max() <= 100 and _has_both_ends(sample, 10, 90):
        rule, cutoffs[binary] = "percent", 50.0
    elif sample.max() <= 0 and _has_both_ends(sample, np.log(0.1), np.log(0.9)):
        rule, cutoffs[binary] = "log_probability", np.log(0.5)
    else:
        cutoffs[binary] = np.median(sample, axis=0)
        if truth is not None:
            rows, has_truth = known_extent(truth)
            for index in np.flatnonzero(has_truth[binary]):
                prevalence = np.nanmean(truth[rows, binary[index]], dtype=np.float64)
                cutoffs[binary[index]] = np.quantile(sample[:, index], 1 - prevalence)
                rule = "learnt"
    message = (
        f"The scores run from {sample.min():.3g} to {sample.max():.3g}, so cut at {usual:g}, each "
        f"concept would read the same in every row. {_EXPLANATIONS[rule]} instead. For another "
        "cutoff, pass cutoffs to ConceptData.from_arrays (--cutoff)."
    )
    return Cutoffs(tuple(cutoffs.tolist()), rule, (Notice("cutoff_moved", message),))


def undisguised(scores: Floats, scale: Scale, rule: CutoffRule | None) -> tuple[Floats, Scale]:
    """Percentages and log-probabilities as the probabilities that they are; others as they come."""
    if rule == "percent" and 0 <= scores.min() <= scores.max() <= 100:
        return scores / 100, "probability"
    if rule == "log_probability" and scores.max() <= 0:
        return np.exp(scores, dtype=np.float64), "probability"
    return scores, scale


def _sample(scores: Floats, columns: list[int], n_rows: int) -> Floats:
    """From `n_rows` to twice as many evenly spaced rows, or all, with no infinite value."""
    return np.asarray(np.clip(scores[:: max(1, len(scores) // n_rows), columns], -1e30, 1e30))


def _never_cross(scores: Floats, usual: float, binary: list[int], truth: Array | None) -> bool:
    """Whether (nearly) all binary concepts' scores are on one side, though some concept is not."""
    sample = _sample(scores, binary, _ROWS_TO_JUDGE)
    if len(sample) < _FEWEST_ROWS or not binary or not np.ptp(sample, axis=0).any():
        return False
    # Rounding puts small percentages at exactly 0, which is no crossing.
    is_high = np.mean(sample >= usual if usual == 0 else sample > usual) > _MOST_SHARE_PRESENT
    if is_high and usual == 0 and np.mean(sample == 0) > 0.25 and sample.max() < 50:
        return False  # A ReLU's output is present wherever it is above 0.
    if not is_high and (sample.max() > usual or scores.max(axis=0)[binary].max() > usual):
        return False
    if truth is None:
        return True
    return bool((truth[known_extent(truth)[0]] == int(not is_high)).any(axis=0)[binary].any())


def _has_both_ends(sample: Floats, low: float, high: float) -> bool:
    """Whether some scores are sure of absence and some of presence, as probabilities are."""
    return bool(min(np.mean(sample < low), np.mean(sample > high)) > 0.005)


def _checked(stated: Any, n_columns: int) -> tuple[float, ...]:
    try:
        cutoffs = np.broadcast_to(np.asarray(stated, dtype=np.float64), n_columns)
    except (TypeError, ValueError):
        cutoffs = np.array([np.nan])
    if not np.isfinite(cutoffs).all():
        raise InputError(
            f"cutoffs must be one finite number, or one for each of {n_columns} scores."
        )
    return tuple(cutoffs.tolist())
