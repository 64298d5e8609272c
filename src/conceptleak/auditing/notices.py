"""What in the data, or in how the audit went, could change how it should be read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from conceptleak.auditing.sense import comparable_scores, standardised
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.conditioning import two_level_truth
from conceptleak.data.errors import Notice, quoted
from conceptleak.data.types import Array, Ints
from conceptleak.leakage.budget import shortcuts
from conceptleak.leakage.estimate import N_FOLDS
from conceptleak.leakage.measure import Measurement
from conceptleak.leakage.sample import Sample
from conceptleak.stats.strata import AMPLE_SPARE_SHARE, Strata

# These decide only when a warning is given.
_SATURATED_SHARE = 0.05
_CLEAR_ERRORS = 4.0
_GOOD_FIT = 0.7
_MOST_COLUMNS_TO_PAIR = 2000


def data_warnings(data: ConceptData, codes: Ints) -> Iterator[Notice]:
    """`codes` are the class indices of the rows of `data`."""
    yield from _saturation(data)
    if data.concepts is not None:
        truth = two_level_truth(data)[0]
        yield from _alignment(data, data.concepts)
        yield from _constants(data, data.concepts)
        yield from _repeats(data, truth, codes)
    if data.scale == "probability" and not (data.scores > 0.5).any():
        yield Notice(
            "scores_never_cross_half",
            "No probability is above 0.5. If these are similarities or margins, say so with "
            'scale="raw" (--scale raw).',
        )


def rare_classes(codes: Ints, classes: Sequence[Any]) -> Iterator[Notice]:
    counts = np.bincount(codes, minlength=len(classes))
    if rare := [label for label, count in zip(classes, counts, strict=True) if count < N_FOLDS]:
        yield Notice(
            "rare_classes",
            f"Fewer than {N_FOLDS} of the measured rows have the class {quoted(rare)}. "
            "A leak about such a class cannot be seen.",
        )


def sampled_rows(n_sampled: int, n_rows: int) -> Iterator[Notice]:
    if n_sampled < n_rows:
        yield Notice(
            "sampled_rows",
            f"Probes and tests used a random sample of {n_sampled:,} of the {n_rows:,} rows. "
            "Raise max_rows (--max-rows) to see smaller leaks.",
        )


def shortened_steps(sample: Sample, found: Measurement | None) -> Iterator[Notice]:
    """There is nothing `found` without truth."""
    if found and not found.is_probed:
        yield Notice(
            "steps_shortened",
            "To save time on so many concepts and classes, no probe was fitted: the true concepts "
            f"leave only about {found.ceiling_bits:.3f} bits of the label open.",
        )
    elif clauses := shortcuts(sample, has_truth=found is not None):
        yield Notice(
            "steps_shortened",
            f"To save time on so many concepts and classes, {'; '.join(clauses)}. A leak of an "
            "unusual form may be missed.",
        )


def method_warnings(found: Measurement, sample: Sample, data: ConceptData) -> Iterator[Notice]:
    spare, n_units = sample.spare_units, len(sample.units)
    if found.is_unmeasured:
        yield Notice(
            "unmeasured_leak",
            "The test finds a leak, but it is too small or the rows too few to measure it. The "
            "estimate is within its own noise, and may be far too low. Audit more rows.",
        )
    if found.verdict == "leak" and sample.is_exact and spare < AMPLE_SPARE_SHARE * n_units:
        yield Notice(
            "few_shared_concepts",
            f"Only {spare:,} of {n_units:,} independent rows repeat another's true concepts, and "
            "the exact tests compare those alone. So the bound is loose and leaking paths may go "
            "unflagged. The estimates use every row.",
        )
    if found.carrier_suspect.any():
        names = [*(concept.name for concept in data.schema.concepts), *data.extra]
        message = (
            f"The scores of {quoted(compress(names, found.carrier_suspect))} follow the true "
            "concepts in ways that no model here has captured, and too few rows share their "
            "concepts to rule that out exactly."
        )
        if found.verdict == "leak" and found.allowance_bits >= 0.005:
            message += (
                f" They add up to {found.allowance_bits:.2f} bits that cannot be told from "
                "structure in the concepts, and that are not counted as evidence."
            )
        yield Notice("intricate_concepts", message)
    if found.concepts_decide_label:
        yield Notice(
            "complete_concepts",
            "The true concepts all but decide the label, so by this definition next to nothing "
            "can leak. The named share says whether the scores are pure.",
        )


def _named(data: ConceptData, columns: Array) -> str:
    return quoted(data.schema.names[column] for column in np.flatnonzero(columns))


def _saturation(data: ConceptData) -> Iterator[Notice]:
    scores = data.scores
    saturated = (scores <= 0) | (scores >= 1) if data.scale == "probability" else np.isinf(scores)
    columns = saturated.mean(axis=0) > (_SATURATED_SHARE if data.scale == "probability" else 0)
    if columns.any():
        extreme = "exactly 0 or 1" if data.scale == "probability" else "infinite"
        yield Notice(
            "saturated_scores",
            f"{saturated[:, columns].mean():.1%} of the scores of {_named(data, columns)} are "
            f"{extreme}. What the encoder knew beyond that is lost, so a head that reads its "
            "logits may leak more than is measured here. Audit the logits, unrounded.",
        )


def _alignment(data: ConceptData, truth: Array) -> Iterator[Notice]:
    if len(data.names) > _MOST_COLUMNS_TO_PAIR:
        return
    fits = comparable_scores(data).T @ standardised(truth) / len(truth)
    own_fit, noise = fits.diagonal(), _CLEAR_ERRORS / np.sqrt(len(truth))
    rivals = fits.argmax(axis=1)
    best = fits.max(axis=1)
    # A score that is merely poor may follow a related concept; a misplaced one beats that
    # concept's own score.
    misaligned = (best > np.abs(own_fit) + max(0.25, noise)) & (best > own_fit[rivals] + 0.1)
    # Columns that changed places point at each other. A lone stray must fit its rival well.
    misaligned &= misaligned[rivals] | (best > _GOOD_FIT)
    if misaligned.any():
        names = data.schema.names
        pairs = [f'"{names[i]}" fits "{names[rivals[i]]}"' for i in np.flatnonzero(misaligned)]
        more = f", and {len(pairs) - 4} more" if len(pairs) > 4 else ""
        yield Notice(
            "misaligned_scores",
            f"Some scores fit another concept far better than their own: {', '.join(pairs[:4])}"
            f"{more}. Check that scores and true concepts have their columns in the same order.",
        )
    if (inverted := (own_fit < -max(0.1, noise)) & ~misaligned).any():
        yield Notice(
            "inverted_scores",
            f"The score of {_named(data, inverted)} is lower where the concept is present. "
            "Check its sign, or which level it stands for.",
        )


def _constants(data: ConceptData, truth: Array) -> Iterator[Notice]:
    if (constant := np.fmin.reduce(truth) == np.fmax.reduce(truth)).any():
        yield Notice(
            "constant_concepts",
            f"The true value of {_named(data, constant)} never changes. "
            "Its score is audited all the same, since it can carry leakage.",
        )


def _repeats(data: ConceptData, truth: Array, codes: Ints) -> Iterator[Notice]:
    if data.groups is not None:
        return
    rows = np.ascontiguousarray(data.scores)
    copies = Strata.from_keys(rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0])
    n_repeats = len(rows) - len(copies)
    # Hard scores repeat by nature, and so do the scores of an encoder that has few inputs.
    if n_repeats < 0.02 * len(rows) or len(np.unique(rows[:, 0])) < 0.1 * len(rows):
        return
    originals = copies.first_rows[copies.ids]
    if (codes == codes[originals]).all() and (truth == truth[originals]).all():
        yield Notice(
            "repeated_rows",
            f"{n_repeats:,} rows repeat an earlier row exactly. Copies pass for evidence of a "
            "leak: drop them, or give them one group (--group).",
        )
