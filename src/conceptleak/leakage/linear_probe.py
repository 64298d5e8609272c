"""A ridge multinomial regression on screened features, added to the baseline's logits."""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.baseline import Terms
from conceptleak.leakage.features import Block, Features
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.screening import prior_variances
from conceptleak.stats.softmax import TOLERANCE_NATS, errors_of, fit_softmax, of_labels, softmax

# These decide only how much of a leak the probe finds.
_TERM_VARIANCE = 1.0
_STAGES = 3
# The more a probe has gained, the less its last thousandths of a bit are worth.
_RELATIVE_TOLERANCE = 5e-4
_MOST_TERMS_FOR_ONE_CARRIER = 40
_NATS_FOR_ONE_CARRIER = 1e-3


class LinearProbe:
    """Fitted on the labels of `rows`. Without evidence for any feature, it adds exactly nothing.

    Args:
        terms: functions of the true concepts, a constant first.
        offset: the baseline's logits, (classes, all rows).
    """

    def __init__(
        self, sample: Sample, features: Features, terms: Terms, offset: Floats, rows: Ints
    ) -> None:
        features = features if sample.is_exact else features.refitted_on(rows)
        self._features, self._terms, self._rows = features, terms, rows
        self._strata = sample.strata.ids
        self._offset = offset.take(rows, axis=1)
        labels, groups = sample.labels[rows], sample.groups.take(rows)
        fitted = softmax(self._offset)
        # A strong leak calls for new weights on the concepts too. They are made to match the
        # baseline's predictions and not the labels, so that they can gain nothing on their own.
        every = np.ones(len(terms), dtype=np.bool_)
        of_terms = np.vstack(terms.at(self._strata[rows], every)) @ fitted.T
        of_values = features.values.take(rows, axis=1) @ (fitted + errors_of(fitted, labels)).T
        self._moments = np.vstack([of_terms, of_values])
        self._variances = np.zeros(self._moments.shape, dtype=np.float32)
        self._weights: Floats = np.zeros(self._moments.shape, dtype=np.float32)

        feature_variances = self._variances[len(terms) :]
        first = features.blocks <= Block.UNIQUE
        without, tolerance = of_labels(fitted, labels), TOLERANCE_NATS
        for stage in range(_STAGES):
            if stage:
                fitted = softmax(self._offset + self.logits(rows))
                gain = float(np.log(of_labels(fitted, labels) / without).mean())
                tolerance = max(TOLERANCE_NATS, _RELATIVE_TOLERANCE * gain)
            found = prior_variances(features, rows, labels, fitted, groups)
            # Linear features go first. The others are judged on what those leave unexplained.
            if stage == 0 and found[first].any():
                found[~first] = 0.0
            if not (found > feature_variances).any():
                break
            np.maximum(feature_variances, found, out=feature_variances)
            self._weights = self._fit(self._chosen(), self._weights, tolerance)

    def logits(self, rows: Ints) -> Floats:
        """What the probe adds to the offset, (classes, rows)."""
        return self._apply(self._weights, rows)

    def logits_from(self, carrier: int, rows: Ints) -> Floats | None:
        """The same from one carrier's features, or None if it had none chosen."""
        chosen, n_terms = self._chosen(), len(self._terms)
        chosen[n_terms:] &= (self._features.carriers == carrier).all(axis=1)
        if not chosen[n_terms:].any():
            return None
        chosen[1:n_terms] = n_terms <= _MOST_TERMS_FOR_ONE_CARRIER
        weights = self._fit(chosen, np.zeros_like(self._weights), _NATS_FOR_ONE_CARRIER)
        return self._apply(weights, rows)

    def _chosen(self) -> Bools:
        chosen = np.asarray(self._variances.any(axis=1))
        chosen[: len(self._terms)] = True
        return chosen

    def _inputs(self, chosen: Bools, rows: Ints) -> Floats:
        n_terms = len(self._terms)
        terms = self._terms.at(self._strata[rows], chosen[:n_terms])
        return np.vstack([*terms, self._features.values[chosen[n_terms:]].take(rows, axis=1)])

    def _fit(self, chosen: Bools, start: Floats, tolerance: float) -> Floats:
        variances = self._variances[chosen]
        variances[: chosen[: len(self._terms)].sum()] = _TERM_VARIANCE * variances.any(axis=0)
        weights = np.zeros_like(start)
        weights[chosen] = fit_softmax(
            self._inputs(chosen, self._rows),
            self._moments[chosen],
            self._offset,
            variances,
            start=start[chosen],
            tolerance=tolerance,
        )
        return weights

    def _apply(self, weights: Floats, rows: Ints) -> Floats:
        chosen = np.asarray(weights.any(axis=1))
        return np.asarray(weights[chosen].T @ self._inputs(chosen, rows))
