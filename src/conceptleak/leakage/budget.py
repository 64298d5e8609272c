"""The steps that are cut short on very large problems, so that time grows in step with the data.

Under `exact` each costs only power. `shortcuts` words them for the result.
"""

from __future__ import annotations

from math import comb

from conceptleak.leakage.sample import Sample

_MOST_CELLS_FOR_PAIRS = 20_000_000_000
_MOST_PAIRS = 500_000
# Rows × classes × columns.
_MOST_CELLS = 200_000_000
_MOST_SCORES_FOR_PROBES = 512


def screens_pairs(sample: Sample) -> bool:
    """Whether the baseline looks for pairs of concepts that tell more together than apart."""
    n_pairs = comb(sample.concepts.shape[1] - sample.n_curves, 2)
    cells = n_pairs * len(sample.strata) * sample.n_classes
    return n_pairs <= _MOST_PAIRS and cells <= _MOST_CELLS_FOR_PAIRS


def is_very_large(sample: Sample) -> bool:
    """Then there is no network, and no feature beyond the residuals themselves."""
    return len(sample) * sample.n_classes * len(sample.values) > _MOST_CELLS


def is_closed_form(sample: Sample) -> bool:
    """Whether the baseline and the probe are discriminant analyses alone."""
    return is_very_large(sample) and not sample.is_exact


def is_wide(sample: Sample) -> bool:
    """Whether an estimate without a test is left to `estimate_wide`."""
    return sample.n_scores > _MOST_SCORES_FOR_PROBES or is_very_large(sample)


def shortcuts(sample: Sample, has_truth: bool) -> list[str]:
    """What was cut short, as clauses for one sentence."""
    if not has_truth and is_wide(sample):
        return ["the bits beyond the signs come from linear discriminants alone"]
    steps = {
        "the baseline did not search for pairs of concepts": not screens_pairs(sample),
        "the probes and the tests were linear in the scores": is_very_large(sample),
        "each concept's own bits are rough": is_very_large(sample),
        "the baseline and the probe were discriminant analyses alone": is_closed_form(sample),
    }
    return [clause for clause, is_cut in steps.items() if is_cut]
