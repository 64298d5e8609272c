"""New scores, put on the scale that a model was fitted on, or refused."""

from __future__ import annotations

import warnings

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.cutoffs import choose_cutoffs
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.scales import Scale, to_logits, to_probabilities
from conceptleak.data.types import Floats
from conceptleak.mixed.encoder import LEAST_PROBABILITY, Encoder

# Logits are taken for probabilities only if so many would fall within [0, 1] this seldom.
_IMPLAUSIBLE = 1e-9
_MOST_LOGITS_WITHIN_UNIT = 0.7
_ROUNDING = 1e-6
_ROWS_TO_LOOK_AT = 2_000
# It decides only between a refusal and a warning.
_CLEAR_Z = 4.0
_UNITS = {"percent": "percentages", "log_probability": "log-probabilities"}


def stated_scale(data: ConceptData) -> Scale | None:
    """The scale, unless it was only guessed from the values of these rows."""
    return data.scale if data.is_scale_stated or data.scale == "raw" else None


def conform(
    scores: Floats, stated: Scale | None, encoder: Encoder, *, for_head: bool = False
) -> Floats:
    """Convert between logits and probabilities. Raw scores convert to nothing.

    With a `stated` scale, what becomes of a row does not depend on the other rows.
    """
    scale = stated or _apparent_scale(scores, encoder)
    if scale == "logit":
        _check_units(scores, encoder)
    if scale == encoder.scale:
        return scores
    fitted_on = _UNITS.get(encoder.cutoff_rule or "", f"{encoder.scale} scores")
    finding = (
        f"The model was fitted on {fitted_on}, "
        f"but these {'are' if stated else 'look like'} {scale} scores"
    )
    if "raw" in (scale, encoder.scale):
        raise InputError(f"{finding}.\nPass scores of the same kind, or fit the model again.")
    if for_head:
        raise InputError(
            f"{finding}, and a head would read converted ones differently.\n"
            "Fit, admit and predict on scores of the one kind that your head is given."
        )
    warnings.warn(f"{finding}, and were converted.", ConceptLeakWarning, stacklevel=5)
    if encoder.cutoff_rule == "percent":
        return 100 * scores
    if encoder.cutoff_rule == "log_probability":
        return np.log(np.maximum(scores, LEAST_PROBABILITY, dtype=np.float64))
    convert = to_logits if encoder.scale == "logit" else to_probabilities
    return convert(scores, scale, encoder.schema)


def _check_units(scores: Floats, encoder: Encoder) -> None:
    """Percentages and log-probabilities pass for logits, and would be cut in the wrong place."""
    sample = scores[:: max(1, len(scores) // _ROWS_TO_LOOK_AT)]
    fitted_on = _UNITS.get(encoder.cutoff_rule or "")
    if fitted_on:
        sign = 1 if encoder.cutoff_rule == "percent" else -1
        if (sign * sample).min() < -_ROUNDING:
            raise InputError(
                f"The model was fitted on {fitted_on}, but these scores run from "
                f"{sample.min():.4g} to {sample.max():.4g}.\nPass {fitted_on} or probabilities."
            )
    elif encoder.cutoff_rule is None and encoder.scale != "raw":
        found = choose_cutoffs(sample, "logit", encoder.schema, None).rule
        if found in _UNITS:
            finding = (
                f"The model was fitted on {encoder.scale} scores, but these run from "
                f"{sample.min():.4g} to {sample.max():.4g}"
            )
            if found == "percent" or _pile_up_at_zero(sample):
                remedy = "Divide them by 100" if found == "percent" else "Take their exponential"
                raise InputError(
                    f"{finding}, and look like {_UNITS[found]}.\n"
                    f"{remedy}, or fit the model on such scores."
                )
            warnings.warn(
                f"{finding}. They were read as the logits of rows with no concept present. If "
                "they are log-probabilities, take their exponential.",
                ConceptLeakWarning,
                stacklevel=6,
            )


def _pile_up_at_zero(scores: Floats) -> bool:
    """Log-probabilities do. Logits that happen to be negative lie no thicker there than nearby."""
    n_nearest, n_near = (np.count_nonzero(scores > np.log(share)) for share in (0.9, 0.5))
    expected = n_near * np.log(0.9) / np.log(0.5)
    return bool(n_nearest > expected + _CLEAR_Z * np.sqrt(expected + 1))


def _apparent_scale(scores: Floats, encoder: Encoder) -> Scale:
    """The model's own scale, unless the values rule it out."""

    def within_unit(values: Floats) -> bool:
        return bool(values.min() >= -_ROUNDING and values.max() <= 1 + _ROUNDING)

    looks_like_probabilities = within_unit(scores[:100]) and within_unit(scores)
    if encoder.scale == "probability":
        if not looks_like_probabilities:
            _refuse_unless_logits(scores)
        return "probability" if looks_like_probabilities else "logit"
    by_chance = max(encoder.unit_share, 0.05) ** scores.size if looks_like_probabilities else 1.0
    return "probability" if by_chance < _IMPLAUSIBLE else encoder.scale


def _refuse_unless_logits(scores: Floats) -> None:
    """Percentages, and probabilities with a stray value, also leave [0, 1]."""
    n_within = np.count_nonzero((scores >= 0) & (scores <= 1))
    if scores.min() < -_ROUNDING and n_within <= _MOST_LOGITS_WITHIN_UNIT * scores.size:
        return
    raise InputError(
        f"The model was fitted on probabilities, but these scores run from {scores.min():.4g} to "
        f"{scores.max():.4g}, and do not look like logits either.\nDivide percentages by 100, and "
        "correct stray values. If they are logits, say so: --scale logit, or in Python "
        'ConceptData.from_arrays(X, scale="logit").'
    )
