"""Random worlds of known leakage in which true concepts seldom repeat, and scores follow the rule.

A score is a function of the concepts, plus a signal times another such function. The signal is
noise, shifted by the label if the world leaks. Given the concepts it can be read back from the
scores, so the leakage is I(label; signal | concepts), whatever those functions are.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import entr, softmax

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.datasets.worlds import World

from .label_rules import LabelRule, make_rule

Leak: TypeAlias = Literal["own", "entangled"]

# The audit was built on the first. To keep the second unseen, never tune anything on it.
DEVELOPMENT_FAMILIES = ("checklist", "tree", "prototypes", "network")
UNSEEN_FAMILIES = ("clauses", "decision_list", "points", "subtypes", "deep_network", "exemplars")
LEAK_BITS = 0.25

_ENTANGLEMENTS = ("parts", "posterior", "diffuse", "spread")
_UNSEEN_ENTANGLEMENTS = ("gain", "steps")
_NOISES = ("normal", "shared", "student")
_UNSEEN_NOISES = ("skewed",)
_LAWS = {
    "normal": stats.norm(),
    "shared": stats.norm(),
    "student": stats.t(4, scale=np.sqrt(0.5)),
    "skewed": stats.gumbel_r(-0.45, 0.78),
}
_TRUTH_DRAWS = 30_000
_MOST_LEAKING_SCORES = 3


@dataclass(frozen=True)
class Encoder:
    """How scores follow the concepts, drawn at random for each world.

    Attributes:
        entangled: which scores follow the label's rule.
        strength: how far they follow it, in deviations of their noise.
        crosstalk: (concepts, scores) slopes on other concepts, zero in half of the worlds.
        mixing: (sources, scores), which turns independent noise into each score's.
    """

    entanglement: str
    noise: str
    entangled: Bools
    strength: float
    crosstalk: Floats
    mixing: Floats

    @classmethod
    def draw(cls, n_concepts: int, rng: np.random.Generator, *, unseen: bool) -> Encoder:
        entanglement = str(rng.choice(_ENTANGLEMENTS + _UNSEEN_ENTANGLEMENTS * unseen))
        noise = str(rng.choice(_NOISES + _UNSEEN_NOISES * unseen))
        count, strength = _log_uniform(2, n_concepts // 2, rng), rng.uniform(0.4, 1.5)
        if entanglement == "diffuse":
            count, strength = n_concepts - 1, 2 * strength / np.sqrt(n_concepts)
        shape = (n_concepts, n_concepts)
        crosstalk = rng.normal(0.0, 0.5, shape) * (rng.random(shape) < 3 / n_concepts)
        mixing = np.eye(n_concepts)
        if noise == "shared":
            mixing = np.vstack([mixing, rng.normal(0.0, 0.5, (3, n_concepts))])
            mixing /= np.linalg.norm(mixing, axis=0)
        entangled = rng.permutation(n_concepts) < count
        return cls(entanglement, noise, entangled, strength, crosstalk * rng.integers(2), mixing)

    def draw_noise(self, n_rows: int, rng: np.random.Generator) -> Floats:
        sources = _LAWS[self.noise].rvs((n_rows, len(self.mixing)), random_state=rng)
        return np.asarray(sources @ self.mixing)

    def scores(
        self,
        concepts: Floats,
        parts: Floats,
        posterior: Floats,
        signal: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """Logits. `parts` and `posterior` must be functions of the concepts alone."""
        n_concepts = concepts.shape[1]
        followed: Floats
        if self.entanglement in ("posterior", "diffuse"):
            followed = posterior @ rng.normal(size=(posterior.shape[1], n_concepts))
        else:
            followed = parts[:, rng.integers(parts.shape[1], size=n_concepts)]
        if self.entanglement == "steps":
            followed = np.sign(followed - followed.mean(axis=0))
        followed = (followed - followed.mean(axis=0)) / (followed.std(axis=0) + 1e-9)
        followed = self.strength * self.entangled * np.clip(followed, -4.0, 4.0)
        named = rng.uniform(1.0, 2.0, n_concepts) * (2 * concepts - 1)
        if self.entanglement == "spread":
            signal, followed = signal * np.exp(np.tanh(followed) / 2), 0 * followed
        elif self.entanglement == "gain":
            followed *= concepts
        crosstalk = (concepts - 0.5) @ self.crosstalk
        return np.asarray(rng.uniform(1.0, 3.0) * (named + crosstalk + followed + signal))


@dataclass(frozen=True)
class FamilyWorld(World):
    """`leaking` marks the scores that the label shifts; `posterior` is p(label | concepts)."""

    encoder: Encoder
    leaking: Bools
    posterior: Floats


def make_family_world(
    family: str, leak: Leak | None = None, *, n_rows: int | None = None, random_state: int = 0
) -> FamilyWorld:
    """Draw a world of a family, and a sample from it.

    The numbers of concepts (20 to 112), rows (1,000 to 10,000) and classes (2 to 50) are
    log-uniform, and so is the label's noise.

    Args:
        family: the label's rule, one of `DEVELOPMENT_FAMILIES` or `UNSEEN_FAMILIES`.
        leak: puts `LEAK_BITS` in one score that does not follow the rule, or in up to three that
            do. The label's noise is then raised, if need be, until twice that is left open.
        n_rows: in place of the drawn number.
        random_state: seeds the world as well as the sample.
    """
    rng = np.random.default_rng([random_state, *family.encode()])
    n_concepts, n_classes = _log_uniform(20, 112, rng), _log_uniform(2, 50, rng)
    drawn_rows = _log_uniform(1000, 10_000, rng)
    encoder = Encoder.draw(n_concepts, rng, unseen=family in UNSEEN_FAMILIES)
    noise, seed = _log_uniform(10, 50, rng) / 100, int(rng.integers(2**32))
    rule = make_rule(family, n_concepts, n_classes, noise, seed)

    # The label shifts the leaking scores to one of up to four levels.
    n_levels = min(n_classes, int(rng.integers(2, 5)))
    levels = rng.permutation(n_classes) % n_levels
    leaking = np.zeros(n_concepts, dtype=np.bool_)
    shifts: Floats = np.zeros(n_levels)
    if leak is not None:
        while _open_bits(rule, levels, 3000, rng) < 2 * LEAK_BITS:
            noise += (1 - noise) / 10
            rule = make_rule(family, n_concepts, n_classes, noise, seed)
        candidates = np.flatnonzero(encoder.entangled == (leak == "entangled"))
        leaking[rng.permutation(candidates)[: 1 if leak == "own" else _MOST_LEAKING_SCORES]] = True
        shifts = _shifts(_level_priors(rule, levels, _TRUTH_DRAWS, rng), encoder, leaking, rng)

    concepts = rule.draw(n_rows or drawn_rows, rng)
    posterior = rule.posterior(concepts)
    labels = _draw_classes(posterior, rng)
    signal = encoder.draw_noise(len(labels), rng) + np.outer(shifts[levels[labels]], leaking)
    scores = encoder.scores(concepts, rule.parts(concepts), posterior, signal, rng)
    data = ConceptData.from_arrays(
        scores, labels, concepts=concepts.astype(np.uint8), scale="logit", exact_truth=True
    )
    bits = 0.0 if leak is None else LEAK_BITS
    return FamilyWorld(family, data, bits, encoder, leaking, posterior)


def _log_uniform(low: int, high: int, rng: np.random.Generator) -> int:
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def _draw_classes(probabilities: Floats, rng: np.random.Generator) -> Ints:
    cumulative = probabilities.cumsum(axis=1)[:, :-1]
    return np.asarray((rng.random((len(probabilities), 1)) > cumulative).sum(axis=1))


def _entropy_bits(probabilities: Floats) -> float:
    return float(entr(probabilities).sum(axis=1).mean() / np.log(2))


def _level_priors(rule: LabelRule, levels: Ints, n_rows: int, rng: np.random.Generator) -> Floats:
    return np.asarray(rule.posterior(rule.draw(n_rows, rng)) @ np.eye(levels.max() + 1)[levels])


def _open_bits(rule: LabelRule, levels: Ints, n_rows: int, rng: np.random.Generator) -> float:
    return _entropy_bits(_level_priors(rule, levels, n_rows, rng))


def _shifts(priors: Floats, encoder: Encoder, leaking: Bools, rng: np.random.Generator) -> Floats:
    """Each level's shift, such that the exact posterior gains `LEAK_BITS`, to about 0.002 bits."""
    law, n_scores, scale = _LAWS[encoder.noise], int(leaking.sum()), 1.0
    if encoder.noise == "shared":
        # A normal shift along v is one of length √(vᵀΣ⁻¹v) in a single independent score.
        precision = np.linalg.inv(encoder.mixing.T @ encoder.mixing)
        n_scores, scale = 1, np.sqrt(precision[np.ix_(leaking, leaking)].sum())
    steps = np.linspace(-1.0, 1.0, priors.shape[1])
    gaps = (steps[_draw_classes(priors, rng), None] - steps)[:, :, None]
    noise = law.rvs((len(priors), 1, n_scores), random_state=rng)
    log_priors, wanted = np.log(priors + 1e-300), _entropy_bits(priors) - LEAK_BITS

    def excess(size: float) -> float:
        evidence = law.logpdf(noise + size * gaps).sum(axis=2)
        return _entropy_bits(softmax(log_priors + evidence, axis=1)) - wanted

    return np.asarray(steps * brentq(excess, 0.0, 5.0, xtol=2e-3) / scale)
