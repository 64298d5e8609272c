"""Models whose true concepts are known, and annotators who get them wrong in different ways."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit

import conceptleak as cl

GRADES = ["subtlety", "sphericity", "margin", "lobulation", "spiculation", "texture"]
# A grade above these is "present".
GRADE_CUTS = np.array([3, 3, 3, 1, 1, 4])


class Setting(NamedTuple):
    """One model.

    Attributes:
        separation: the distance between two states, in standard deviations of a score's noise.
        leak: what the label adds to the first score, in the same unit.
        is_entangled: whether each score also follows the next concept.
        rate: about the share of the cells that the annotator gets wrong.
    """

    n_rows: int
    n_concepts: int
    separation: float
    is_entangled: bool
    rate: float
    leak: float = 0.0


class Cases(NamedTuple):
    """What an annotator's mistakes may depend on. `noise` is that of the scores."""

    truth: np.ndarray
    degrees: np.ndarray
    labels: np.ndarray
    noise: np.ndarray
    rate: float
    rng: np.random.Generator

    def some(self, rate) -> np.ndarray:
        return self.rng.random(self.truth.shape) < rate


def flipped(cases: Cases):
    return cases.truth ^ cases.some(cases.rate)


def missed(cases: Cases):
    return cases.truth & ~cases.some(2 * cases.rate)


def careless(cases: Cases):
    is_careless = cases.rng.random((len(cases.truth), 1)) < 2 * cases.rate
    return np.where(is_careless, cases.some(0.5), cases.truth)


def swayed(cases: Cases):
    return np.where(cases.some(2 * cases.rate), cases.labels[:, None], cases.truth)


def hard_cases(cases: Cases):
    """Twice as many mistakes where the score's noise points the wrong way."""
    is_hard = cases.noise * (cases.truth - 0.5) < 0
    return cases.truth ^ cases.some(cases.rate * np.where(is_hard, 4 / 3, 2 / 3))


def borderline(cases: Cases):
    """The annotator cuts the degree behind each concept, which the scores follow too, noisily."""
    errors = np.tan(np.pi * cases.rate) * cases.rng.normal(size=cases.truth.shape)
    return cases.degrees + errors > 0


def wrong_column(cases: Cases):
    return np.where(cases.some(2 * cases.rate), np.roll(cases.truth, 1, axis=1), cases.truth)


def sick_only(cases: Cases):
    """The rows of one class are read less well."""
    return cases.truth ^ cases.some(cases.rate * (0.2 + 1.6 * cases.labels[:, None]))


def with_blanks(cases: Cases):
    return np.where(cases.some(0.15), np.nan, flipped(cases))


def three_readers(cases: Cases):
    return [flipped(cases) for _ in range(3)]


def next_grade(cases: Cases):
    steps = cases.some(cases.rate) * cases.rng.choice([-1, 1], cases.truth.shape)
    return np.clip(cases.truth + steps, 0, 3)


def other_level(cases: Cases):
    return (cases.truth + cases.some(cases.rate) * cases.rng.integers(1, 3, cases.truth.shape)) % 3


def blurred(cases: Cases):
    """`rate` is the error's variance over the measurement's."""
    return cases.truth + np.sqrt(cases.rate) * cases.rng.normal(size=cases.truth.shape) / 2


def misread(cases: Cases):
    """A few measurements are those of another row."""
    return np.where(cases.some(cases.rate / 2), cases.rng.permutation(cases.truth), cases.truth)


# Each world's kind of truth, and its annotator. A radiologist's mistakes are real.
WORLDS: dict[str, tuple[str, Callable | None]] = {
    "flipped": ("binary", flipped),
    "missed": ("binary", missed),
    "careless": ("binary", careless),
    "swayed": ("binary", swayed),
    "rare": ("rare", flipped),
    "grades": ("grades", next_grade),
    "measurements": ("measurements", blurred),
    "radiologists": ("cut grades", None),
    "radiologists-grades": ("grades", None),
    "hard-cases": ("binary", hard_cases),
    "borderline": ("cut degrees", borderline),
    "wrong-column": ("binary", wrong_column),
    "sick-only": ("binary", sick_only),
    "blanks": ("binary", with_blanks),
    "three-readers": ("binary", three_readers),
    "levels": ("levels", other_level),
    "misread": ("measurements", misread),
}


@cache
def _readings(folder: Path) -> np.ndarray:
    """(nodules, 4, grades), of the LIDC's nodules that four radiologists read."""
    table = pd.read_csv(folder / "lidc" / "readings.csv")
    table = table[table.groupby("nodule").reading.transform("size") == 4]
    return table.sort_values(["nodule", "reading"])[GRADES].to_numpy().reshape(-1, 4, len(GRADES))


def _by_radiologists(folder: Path, kind: str, n_rows: int, rng) -> tuple[np.ndarray, np.ndarray]:
    """For nodules drawn with replacement, three readers' median, and what the fourth wrote."""
    every, readers = _readings(folder), rng.random((n_rows, 4)).argsort(axis=1)
    grades = every[rng.integers(len(every), size=(n_rows, 1)), readers]
    grades = grades if kind == "grades" else 1 * (grades > GRADE_CUTS)
    return np.sort(grades[:, 1:], axis=1)[:, 1], grades[:, 0]


def draw(name: str, setting: Setting, seed: int, folder=None) -> tuple[cl.ConceptData, float]:
    """Annotated rows, and their true leakage in bits. The label follows the true concepts."""
    (kind, annotator), rng = WORLDS[name], np.random.default_rng([seed, *name.encode()])
    shape = (setting.n_rows, setting.n_concepts)
    degrees = rng.normal(size=shape)
    if annotator is None:
        truth, noted = _by_radiologists(folder, kind, setting.n_rows, rng)
    elif kind in ("measurements", "cut degrees"):
        truth = degrees / 2 if kind == "measurements" else 1 * (degrees > 0)
    else:
        n_states = {"grades": 4, "levels": 3}.get(kind, 2)
        truth = rng.choice(n_states, shape, p=[0.85, 0.15] if kind == "rare" else None)
    weights = 1.2 * 0.8 ** np.arange(truth.shape[1])
    odds = (truth - truth.mean(axis=0)) / truth.std(axis=0) @ weights
    labels = 1 * (odds + rng.logistic(size=len(odds)) > 0)

    columns = np.eye(3)[truth].reshape(len(truth), -1) if kind == "levels" else truth
    if kind == "cut degrees":
        columns = 0.5 + degrees / 1.6  # The two states' means lie 1 apart.
    signal = columns + setting.is_entangled * 0.25 * np.roll(columns - columns.mean(0), -1, axis=1)
    noise = rng.normal(size=columns.shape)
    own = noise.copy()
    own[:, 0] += setting.leak * (labels - 0.5)
    # The score of a grade or a measurement is in its units, and any other is a logit.
    scores = signal + own / setting.separation
    scores = scores if kind in ("grades", "measurements") else setting.separation * (scores - 0.5)
    amounts = scores[:, 2::3] - scores[:, ::3] if kind == "levels" else scores
    predictions = expit((amounts - amounts.mean(axis=0)) / amounts.std(axis=0) @ weights)

    if annotator is not None:
        noted = annotator(Cases(truth, degrees, labels, noise, setting.rate, rng))
    names = [f"c{j // 3}::{j % 3}" for j in range(scores.shape[1])] if kind == "levels" else None
    data = cl.ConceptData.from_arrays(
        scores, labels, concepts=noted, names=names, predictions=predictions
    )
    signs = 2 * labels - 1
    gains = log_expit(signs * (odds + setting.leak * own[:, 0])) - log_expit(signs * odds)
    return data, float(gains.mean() / np.log(2))
