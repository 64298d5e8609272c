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
_MOST_CELLS_TO_ITERATE = 500_000_000
_MOST_COLUMNS_FOR_PROBES = 512
_MOST_CLASSES_TO_STACK = 250


def _cells(sample: Sample) -> int:
    return len(sample) * sample.n_classes * len(sample.values)


def screens_pairs(sample: Sample) -> bool:
    """Whether the baseline looks for pairs of concepts that tell more together than apart."""
    n_pairs = comb(sample.concepts.shape[1] - sample.n_curves, 2)
    cells = n_pairs * len(sample.strata) * sample.n_classes
    return n_pairs <= _MOST_PAIRS and cells <= _MOST_CELLS_FOR_PAIRS


def stacks_fully(sample: Sample) -> bool:
    """Whether a `model_based` baseline is stacked with a network and a forest too."""
    return sample.n_classes <= _MOST_CLASSES_TO_STACK


def fits_curves(sample: Sample) -> bool:
    """Whether there are networks, and features beyond the residuals themselves."""
    return _cells(sample) <= _MOST_CELLS


def iterates_fully(sample: Sample) -> bool:
    """Whether the linear probe and the paths' tests run to their end.

    Under `exact` they always do, since no discriminant analysis stands in for the probe.
    """
    return sample.is_exact or _cells(sample) <= _MOST_CELLS_TO_ITERATE


def refits_carriers(sample: Sample) -> bool:
    """Whether each carrier's own figure comes from a probe fitted on it alone."""
    return len(sample) * sample.n_classes * sample.n_carriers <= _MOST_CELLS


def probes_columns(sample: Sample) -> bool:
    """Whether an estimate without a test uses the audit's probes, and not those of `wide`."""
    return sample.n_scores <= _MOST_COLUMNS_FOR_PROBES and _cells(sample) <= _MOST_CELLS


def shortcuts(sample: Sample, has_truth: bool) -> list[str]:
    """What was cut short, as clauses for one sentence."""
    if not has_truth and not probes_columns(sample):
        return ["the bits beyond the signs come from linear discriminants alone"]
    steps = {
        "the baseline did not search for pairs of concepts": screens_pairs(sample),
        "the baseline had no network or forest": sample.is_exact or stacks_fully(sample),
        "the probes and the tests were linear in the scores": fits_curves(sample),
        "the linear probe took one step, and a lone leaky path can be missed": not has_truth
        or iterates_fully(sample),
        "each concept's own bits are rough, being read off the probe of all scores": not has_truth
        or refits_carriers(sample),
    }
    return [clause for clause, is_done in steps.items() if not is_done]
