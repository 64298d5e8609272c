"""Worlds in which a known column moves both the label and the scores, among decoys that do not."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier

import conceptleak as cl

_TRAINING_ROWS = 3000


@dataclass(frozen=True)
class SourceWorld:
    """The column `source` has the given `form`. A head is fitted to the scores of other rows.

    The decoys drive only the label, drive only the scores, repeat a concept, follow a product of
    two concepts, or are noise.
    """

    n_rows: int = 2000
    n_concepts: int = 6
    n_classes: int = 2  # 1 is a numeric target
    form: str = "normal"
    on_label: float = 1.2
    on_scores: float = 0.8
    error: float = 0.0  # the share of annotations that are flipped
    visits: int = 1  # a patient's visits share their source, their decoys and their label's noise
    is_hidden: bool = False
    has_predictions: bool = True
    rarity: float = 0.0  # how far the second class's logit is lowered
    n_candidates: int = 100

    def _source(self, concepts, rng):
        """The column as a user would hold it, and its standardised effect."""
        n_rows = len(concepts)
        normal = rng.normal(size=n_rows)
        match self.form:
            case "normal":
                return normal, normal
            case "binary":
                return (normal > 0.5).astype(int), ((normal > 0.5) - 0.31) / 0.46
            case "text":
                wards = rng.integers(8, size=n_rows)
                effects = np.array([0.3, -1.5, 1.2, 0.0, -0.6, 1.6, -1.1, 0.1])
                return np.array(list("ABCDEFGH"), dtype=object)[wards], effects[wards]
            case "skewed":
                return np.exp(1.5 * normal), normal
            case "bent":
                return normal, (np.abs(normal) - 0.8) / 0.6
            case "dates":
                days = rng.integers(730, size=n_rows)
                dates = np.datetime64("2020-01-01") + days
                dates[rng.random(n_rows) < 0.15] = np.datetime64("NaT")
                return dates, ((days > 450) - 0.38) / 0.49
            case "entangled":
                return normal + concepts[:, 0] - concepts[:, 1], normal
        raise ValueError(self.form)

    def _cases(self, n_rows, rules, rng, *, is_broken=False):
        to_label, to_scores, by_class = rules
        patient = np.arange(n_rows) // self.visits
        concepts = (rng.random((n_rows, self.n_concepts)) < 0.5).astype(np.uint8)
        (column, effect), (_, other) = (self._source(concepts, rng) for _ in range(2))
        label_only, scores_only = rng.normal(size=(2, n_rows))[:, patient]
        signs = 2.0 * concepts - 1
        scores = 2.5 * signs + rng.normal(size=concepts.shape)
        scores += np.outer(self.on_scores * effect[patient], to_scores[0])
        scores += np.outer(0.5 * scores_only, to_scores[1])
        logits = signs @ to_label + np.outer(0.5 * signs[:, 0] * signs[:, 1], by_class[2])
        logits += np.outer(self.on_label * (other if is_broken else effect)[patient], by_class[0])
        logits += np.outer(label_only, by_class[1])
        if self.n_classes == 1:
            labels = logits[:, 0] + 1.5 * rng.normal(size=n_rows)[patient]
        else:
            logits[:, 1] -= self.rarity
            labels = (logits + rng.gumbel(size=logits.shape)[patient]).argmax(axis=1)
        columns = {
            "label only": label_only,
            "scores only": scores_only,
            "repeats a concept": concepts[:, 0] + 0.2 * rng.normal(size=n_rows),
            "product": signs[:, 0] * signs[:, 1] + 0.5 * rng.normal(size=n_rows),
        }
        return scores, concepts, labels, columns | {"source": column[patient]}, patient

    def __call__(self, seed, n_shifted=0):
        """The data; and the labels and predictions of new rows in which the source is broken."""
        rng = np.random.default_rng(seed)
        width = self.n_classes
        by_class = rng.normal(size=(3, width)) if width > 2 else np.eye(width)[[-1] * 3]
        to_label = rng.normal(size=(self.n_concepts, width)) * (1.2 / self.n_concepts) ** 0.5
        # With other signs, the head's weights can cancel the source, and nothing is planted.
        toward = by_class[0] - by_class[0].mean() * (width > 1)
        to_scores = np.sign(to_label @ toward) * np.ones((2, 1))
        to_scores[1, 1::3] *= -1
        rules = to_label, to_scores * (6 / self.n_concepts) ** 0.5, by_class
        scores, _, labels, _, _ = self._cases(_TRAINING_ROWS, rules, rng)
        head = (LinearRegression() if width == 1 else LogisticRegression()).fit(scores, labels)
        predict = head.predict if width == 1 else head.predict_proba

        scores, concepts, labels, columns, patient = self._cases(self.n_rows, rules, rng)
        if self.is_hidden:
            del columns["source"]
        noise = rng.normal(size=(max(0, self.n_candidates - len(columns)), self.n_rows))
        columns |= {f"noise {at}": z[patient] if at % 2 else z for at, z in enumerate(noise)}
        data = cl.ConceptData.from_arrays(
            scores,
            labels,
            concepts=concepts ^ (rng.random(concepts.shape) < self.error),
            predictions=predict(scores) if self.has_predictions else None,
            groups=patient if self.visits > 1 else None,
            metadata=columns,
            scale="logit",
            label_kind="numeric" if width == 1 else "classes",
        )
        if not n_shifted:
            return data
        scores, _, labels, _, _ = self._cases(n_shifted, rules, rng, is_broken=True)
        return data, labels, predict(scores)


def trained_world(seed, n_shifted=0, *, n_rows=2000, is_hidden=False):
    """Like a `SourceWorld`, for a network that is really trained, and harder decoys.

    The concepts are correlated, and the label is no linear function of them. The decoys are rare,
    heavy-tailed, mostly blank, or text of many levels.
    """
    rng = np.random.default_rng(seed)
    weights, by_site = rng.normal(size=5), rng.permutation(np.linspace(-2, 2, 12))

    def cases(n_rows, *, is_broken=False):
        concepts = rng.normal(size=(n_rows, 5)) + 0.7 * rng.normal(size=(n_rows, 1)) > 0.3
        site, other = rng.choice(12, (2, n_rows), p=np.arange(3, 15) / 102)
        unseen, gain = rng.standard_t(3, size=(2, n_rows))
        logits = (concepts - 0.4) @ weights + 2.0 * (concepts[:, 0] ^ concepts[:, 1]) - 0.7
        logits += by_site[other if is_broken else site] + 0.7 * unseen
        inputs = 3.0 * concepts - 1.5 + 0.5 * rng.normal(size=concepts.shape)
        inputs = np.column_stack([inputs + 0.3 * gain[:, None], np.eye(12)[site]])
        columns = {
            "source": np.char.add("site ", site.astype(str)),
            "label only": unseen,
            "scores only": gain,
            "count of concepts": concepts.sum(axis=1),
            "either concept": (concepts[:, 0] ^ concepts[:, 1]) ^ (rng.random(n_rows) < 0.05),
            "blank with a concept": np.where(concepts[:, 2], rng.random(n_rows), np.nan),
            "spread by the label": rng.normal(size=n_rows) * (1 + np.abs(unseen)),
        }
        return inputs, concepts, rng.logistic(size=n_rows) < logits, columns

    def scores(inputs):
        hidden = np.maximum(inputs @ network.coefs_[0] + network.intercepts_[0], 0)
        return (hidden @ network.coefs_[1] + network.intercepts_[1])[:, :5]

    inputs, concepts, labels, _ = cases(_TRAINING_ROWS)
    network = MLPClassifier((16,), learning_rate_init=0.02, max_iter=15, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # One training annotation in five follows the label, which teaches the scores to.
        taught = np.where(rng.random(concepts.shape) < 0.2, labels[:, None], concepts)
        network.fit(inputs, taught)
    head = LogisticRegression().fit(scores(inputs), labels)

    inputs, concepts, labels, columns = cases(n_rows)
    if is_hidden:
        del columns["source"]
    makers = (
        lambda: rng.random(n_rows) < 0.01,
        lambda: np.char.add("n", rng.zipf(1.5, n_rows).astype(str)),
        lambda: np.where(rng.random(n_rows) < 0.8, np.nan, rng.lognormal(0, 2, n_rows)),
        lambda: rng.poisson(1 + 3 * concepts[:, 3]),
    )
    columns |= {f"noise {at}": makers[at % 4]() for at in range(100 - len(columns))}
    data = cl.ConceptData.from_arrays(
        scores(inputs),
        labels,
        concepts=concepts,
        predictions=head.predict_proba(scores(inputs)),
        metadata=columns,
        scale="logit",
    )
    if not n_shifted:
        return data
    inputs, _, labels, _ = cases(n_shifted, is_broken=True)
    return data, labels, head.predict_proba(scores(inputs))
