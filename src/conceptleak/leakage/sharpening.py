"""A steadier and a fuller estimate: more splits where rows are few, and the experts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conceptleak.data.types import Floats
from conceptleak.leakage.estimate import (
    N_FOLDS,
    Estimate,
    Fit,
    Probes,
    cross_fit_baseline,
    fit_linear,
    fit_networks,
    weigh,
)
from conceptleak.leakage.experts import Expert, members_of
from conceptleak.leakage.probe import gains_in_bits
from conceptleak.leakage.sample import Sample
from conceptleak.stats.blending import blend
from conceptleak.stats.folds import assign_folds
from conceptleak.stats.softmax import softmax

# These decide only how steady the estimate is, and its cost. Splits are added until the seed
# moves the estimate by about this share of its standard error.
_SEED_SHARE = 0.15
_LEAST_WEIGHT_TO_REPEAT = 0.02
# On a few hundred rows two splits can agree by chance, and more cost next to nothing.
_FEW_SPLITS, _FEW_ROWS = 4, 2800
_MOST_SPLITS = 8
_NARROW = 30
_MOST_ROWS_IN_ALL_SPLITS = 32_000
_MOST_CELLS_IN_ALL_SPLITS = 50_000_000


def sharpen(
    sample: Sample,
    fit: Fit,
    experts: list[Expert],
    repeats: bool,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Estimate, int]:
    """The estimate, and how many splits of the linear probe went into it.

    A row's logits are averaged over the splits. None of them learnt from that row, so the average
    is as honest as each, and it is a better probe.
    """
    features, cross_fit, plain = fit.features, fit.cross_fit, fit.estimate.probes

    def weighed(offset: Floats, probes: Probes) -> Estimate:
        controls, members = members_of(experts, offset)
        probes = replace(probes, controls=(*probes.controls, *controls))
        return weigh(sample, offset, probes, members)

    first = weighed(cross_fit.offset, plain) if experts else fit.estimate
    if not repeats:
        return first, 1
    # A network's cost for each row is that of its inputs and outputs, and of its hidden layers.
    width = max(1.0, (len(sample.values) + sample.n_classes) / _NARROW)
    most = min(_MOST_SPLITS, int(_MOST_ROWS_IN_ALL_SPLITS / len(sample) / width))
    most_linear = _MOST_CELLS_IN_ALL_SPLITS // max(1, features.values.size * sample.n_classes)
    offsets, linear = [cross_fit.offset], [plain.linear]
    networks = [] if plain.network is None else [plain.network]
    repeats_network = bool(networks) and first.weights[1] > _LEAST_WEIGHT_TO_REPEAT
    n_splits, wanted = 1, min(2, most) if repeats_network or most_linear > 1 else 1
    while n_splits < wanted:
        folds = assign_folds(sample.labels, sample.groups, N_FOLDS, rng)
        cross_fit, n_splits = replace(cross_fit, folds=folds), n_splits + 1
        if n_splits <= most_linear:
            if sample.is_exact:  # The other basis has a stacked baseline, too dear to repeat.
                cross_fit = cross_fit_baseline(sample, features.span, folds, n_jobs)
                offsets.append(cross_fit.offset)
            linear.append(fit_linear(sample, features, cross_fit, n_jobs).linear)
        if repeats_network:
            networks.append(fit_networks(sample, features, cross_fit, rng, n_jobs)[0])
        if n_splits == 2:
            needed = _splits_needed(sample, first, offsets, [linear[-1], *networks[-1:]])
            wanted = min(most, max(needed, min(_FEW_SPLITS, _FEW_ROWS // len(sample))))
    if n_splits == 1:
        return first, 1
    network = np.mean(networks, axis=0) if networks else None
    probes = replace(plain, linear=np.mean(linear, axis=0), network=network)
    return weighed(np.mean(offsets, axis=0), probes), len(linear)


def _splits_needed(
    sample: Sample, first: Estimate, offsets: list[Floats], second: list[Floats]
) -> int:
    """From how much a row's gain differs between two splits, beside how much rows differ."""
    weights = first.weights[: len(second)] if first.weights.any() else np.ones(len(second))
    firsts = first.probes.members[: len(second)]
    one, other = (
        gains_in_bits(softmax(blend(members, weights, offset)), softmax(offset), sample.labels)
        for members, offset in ((firsts, offsets[0]), (second, offsets[-1]))
    )
    between_splits = np.var(one - other) / 2
    between_rows = max(np.var(one + other) / 4, np.var(first.gains))
    return int(np.ceil(between_splits / (_SEED_SHARE**2 * between_rows + 1e-12)))
