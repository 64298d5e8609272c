"""Reliance: its interval, its test and its fallback.

    python benchmarks/validation_reliance.py    # resumable

A world's true reliance never comes from the estimator. Each row's label is also scored against the
prediction for a fresh case with the same true concepts, on 400,000 rows.
"""

from __future__ import annotations

import sys
import warnings
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from study import Bar, Series, collect, explained_by_chance, make_parser, mean, report
from worlds.families import UNSEEN_FAMILIES, make_family_world

import conceptleak as cl
from conceptleak.data.errors import Gap
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.reliance.measure import measure_reliance
from conceptleak.stats.metrics import auc
from conceptleak.stats.strata import Strata

TRUTH_ROWS = 400_000


@dataclass(frozen=True)
class World:
    """The label follows the concepts. The model's logits are the label's own, plus noise, plus
    `leak` for the true class. A patient's visits share their noise, and mostly their case."""

    n_rows: int
    n_concepts: int
    n_classes: int  # 1 is a numeric target
    leak: float = 1.0
    shift: float = 0.0
    patients: bool = False

    def cases(self, rng):
        """True concepts, groups, and the row whose case each row shows."""
        shape, rows = (self.n_rows, self.n_concepts), np.arange(self.n_rows)
        concepts = rng.random(shape) < np.linspace(0.5, 0.1, self.n_concepts)
        if not self.patients:
            return concepts, None, rows
        groups = np.repeat(rows, 1 + rng.poisson(3, self.n_rows))[: self.n_rows]
        sources = np.where(rng.random(self.n_rows) < 0.2, rows[::-1], groups)
        return concepts[sources], groups, sources

    def outcomes(self, concepts, groups, sources, rng):
        """Labels and predictions."""
        weights = np.random.default_rng(0).normal(size=(self.n_concepts + 1, self.n_classes))
        terms = np.column_stack([concepts - 0.3, (concepts[:, 0] - 0.5) * (concepts[:, 1] - 0.5)])
        logits = terms @ weights * 2 / np.sqrt(self.n_concepts)
        logits[:, -1] += self.shift
        noise = rng.normal(size=logits.shape)
        if groups is not None:
            noise = (noise + rng.normal(size=logits.shape)[groups]) / np.sqrt(2)
        if self.n_classes == 1:
            rest = rng.standard_t(5, len(logits))
            return logits[:, 0] + rest, logits[:, 0] + (self.leak * rest + noise[:, 0]) / 3
        labels = (logits + rng.gumbel(size=logits.shape)[sources]).argmax(axis=1)
        logits += noise + self.leak * np.eye(self.n_classes)[labels]
        return labels, softmax(logits, axis=1)


@dataclass(frozen=True)
class Unrepeated:
    """True concepts that do not repeat, and a head that was fitted on 5,000 other rows. The label
    has an interaction, and `leak` moves the first two scores with it."""

    n_rows: int
    n_concepts: int
    n_classes: int
    leak: float = 1.0
    measured: bool = False
    head: str = "linear"

    def cases(self, rng):
        shape = (self.n_rows, self.n_concepts)
        return rng.normal(size=shape) / 2 if self.measured else rng.random(shape) < 0.4, None, None

    def labelled_scores(self, concepts, rng):
        clean = World(len(concepts), self.n_concepts, self.n_classes, leak=0)
        labels = clean.outcomes(concepts, None, slice(None), rng)[0]
        scores = 3.0 * concepts - 1.5 + rng.normal(size=concepts.shape) / 2
        shifts = labels / 2 if self.n_classes == 1 else np.array([labels % 2, labels // 2])
        scores[:, :2] += self.leak * np.atleast_2d(shifts).T / 2
        return labels, scores

    def predictions(self, scores):
        head = fitted_head(self)
        is_soft = self.n_classes > 1 and self.head != "decisions"
        return head.predict_proba(scores) if is_soft else head.predict(scores)

    def outcomes(self, concepts, groups, sources, rng):
        labels, scores = self.labelled_scores(concepts, rng)
        return labels, self.predictions(scores)


@cache
def fitted_head(world):
    rng = np.random.default_rng(2**30)
    labels, scores = world.labelled_scores(replace(world, n_rows=5000).cases(rng)[0], rng)
    if world.head == "network":
        network = MLPRegressor if world.n_classes == 1 else MLPClassifier
        return network(
            hidden_layer_sizes=32, early_stopping=True, learning_rate_init=0.01, random_state=0
        ).fit(scores, labels)
    return LogisticRegression(max_iter=300).fit(scores, labels)


@dataclass(frozen=True)
class Digits:
    """Rows drawn from a real LeNet's 40,000 held-out outputs, with a linear head on its logits.
    Without a leak, a row takes the prediction of another with the same true concepts."""

    n_rows: int
    folder: Path
    leak: float = 1.0

    def cases(self, rng):
        concepts = digit_population(self.folder)[0]
        rows = rng.integers(len(concepts), size=self.n_rows)
        return concepts[rows], None, rows

    def outcomes(self, concepts, groups, sources, rng):
        _, labels, predictions, strata = digit_population(self.folder)
        ids = strata.ids[sources]
        first, second = (
            strata.order[strata.starts[ids] + rng.integers(strata.sizes[ids])] for _ in range(2)
        )
        return labels[first], predictions[first if self.leak else second]


@cache
def digit_population(folder):
    files = [folder / f"lenet-outputs/sequential/{name}.npz" for name in ("test", "validation")]
    logits, concepts, labels = (
        np.concatenate([np.load(file)[key] for file in files])
        for key in ("logits", "concepts", "labels")
    )
    head = np.load(folder / "model-outputs/lenet-heads/logits.npz")
    predictions = softmax(logits @ head["weight"].T + head["bias"], axis=1)
    return concepts, labels, predictions, Strata.of(concepts)


SWAPPED = {
    "650 rows": World(650, 7, 2),
    "2,000 rows": World(2000, 12, 4),
    "patients": World(2000, 6, 4, patients=True),
    "5 % outcome": World(2000, 7, 2, shift=-2.73),
    "5 % outcome, 650 rows": World(650, 7, 2, shift=-2.73),
    "50 classes": World(2000, 6, 50, leak=2),
    "numeric target": World(650, 7, 1),
}
REGRESSED = {
    "45 concepts": Unrepeated(2000, 45, 4),
    "45 concepts, decisions only": Unrepeated(2000, 45, 4, head="decisions"),
    "4 measurements, network head": Unrepeated(1000, 4, 2, measured=True, head="network"),
    "the same, numeric target": Unrepeated(1000, 4, 1, measured=True, head="network"),
}


def scored(labels, predictions):
    if labels.dtype.kind == "f":
        return {"r2": r2_score(labels, predictions)}
    decisions = predictions if predictions.ndim == 1 else predictions.argmax(axis=1)
    found = {
        "accuracy": accuracy_score(labels, decisions),
        "balanced_accuracy": balanced_accuracy_score(labels, decisions),
    }
    if predictions.ndim == 2:
        found["auc"] = np.mean([auc(column, labels == k) for k, column in enumerate(predictions.T)])
    return found


@cache
def true_reliance(world, is_swapped):
    """On the rows that samples of this size cover."""
    rng, parts = np.random.default_rng(2**31), []
    for _ in range(TRUTH_ROWS // world.n_rows):
        concepts, groups, _ = cases = world.cases(rng)
        covered = np.ones(world.n_rows, dtype=bool)
        if is_swapped:
            strata = Strata.of(concepts).ids
            patients = np.arange(world.n_rows) if groups is None else groups
            covered = np.bincount(np.unique([strata, patients], axis=1)[0])[strata] > 1
        drawn = (*world.outcomes(*cases, rng), world.outcomes(*cases, rng)[1])
        parts.append([values[covered] for values in drawn])
    labels, predictions, fresh = map(np.concatenate, zip(*parts, strict=True))
    swapped = scored(labels, fresh)
    return {name: value - swapped[name] for name, value in scored(labels, predictions).items()}


def judge(data, truths, seed):
    found = measure_reliance(Design.of(single_targets(data)[0], seed, n_jobs=1))
    if isinstance(found, Gap):
        return {"answered": False}
    run = {"answered": True, "basis": found.basis, "leading": found.outcomes.leading_metric}
    run["share"] = len(found.outcomes) / len(data)
    p_values = found.p_values()
    for name, estimate in found.estimates.items():
        if (truth := truths.get(name)) is not None:
            low, high = estimate.interval()
            run[name] = {"truth": truth, "error": estimate.value - truth, "width": high - low}
            run[name] |= {
                "covers": bool(low <= truth <= high),
                "rejects": p_values[name] <= 0.05,
            }
    return run


NO_RELIANCE = dict.fromkeys(("accuracy", "balanced_accuracy", "auc", "r2"), 0.0)


def run_world(world, is_swapped, seed):
    rng = np.random.default_rng(seed if is_swapped else 2000 + seed)
    concepts, groups, _ = cases = world.cases(rng)
    if is_swapped:  # where the scores play no part
        scores, (labels, predictions) = concepts, world.outcomes(*cases, rng)
    else:
        labels, scores = world.labelled_scores(concepts, rng)
        predictions = world.predictions(scores)
    data = cl.ConceptData.from_arrays(
        scores, labels, concepts=concepts, groups=groups, predictions=predictions
    )
    return judge(data, true_reliance(world, is_swapped) if world.leak else NO_RELIANCE, seed)


def run_family(leak, seed):
    """A logistic head on scores that hold an intricate function of the concepts."""
    family, n_rows = UNSEEN_FAMILIES[seed % len(UNSEEN_FAMILIES)], 2000
    world = make_family_world(family, leak, n_rows=n_rows + 24_000, random_state=2000 + seed)
    scores, labels = world.data.scores, world.data.labels
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    head = LogisticRegression(C=0.1, max_iter=50).fit(scores[-4000:], labels[-4000:])
    decisions, others = head.predict(scores), np.arange(n_rows, len(labels) - 4000)
    expected = world.posterior[others, decisions[others]]
    truth = float(np.mean(decisions[others] == labels[others]) - expected.mean()) if leak else 0.0
    data = replace(
        world.data.take(slice(n_rows)),
        predictions=head.predict_proba(scores[:n_rows]),
        prediction_classes=head.classes_,
    )
    return judge(data, {"accuracy": truth}, seed)


def summarise(name, leaky, clean, metric, is_swapped):
    with_leak, without = ([run[metric] for run in runs if metric in run] for runs in (leaky, clean))
    n_false, n_covered = (
        sum(run[key] for run in runs) for runs, key in ((without, "rejects"), (with_leak, "covers"))
    )

    def figure(runs, key, form):
        return format(mean(runs, key), form) if runs else "–"

    row = {"World": name, "Metric": metric.replace("_", " ")}
    if not is_swapped:
        row["Answers"] = f"{len(with_leak)} of {len(leaky)}; {len(without)} of {len(clean)}"
    row |= {
        "Truth": figure(with_leak, "truth", ".3f"),
        "Bias": figure(with_leak, "error", "+z.3f"),
        "Width": figure(with_leak, "width", ".3f"),
        "Covers": figure(with_leak, "covers", ".1%"),
        "Power": figure(with_leak, "rejects", ".0%"),
        "Covers 0": figure(without, "covers", ".1%"),
        "False alarms": f"{n_false} of {len(clean)}",
    }
    bars = [Bar(name, f"false alarms, {metric}", n_false, "≤", explained_by_chance(len(clean)))]
    if is_swapped:
        for relation, limit in (("≥", 0.93), ("≤", 0.98)):
            bars.append(Bar(name, f"coverage, {metric}", n_covered / len(leaky), relation, limit))
    return row, bars


def study(options):
    swapped = SWAPPED | ({"LeNet, 650 rows": Digits(650, options.data)} if options.data else {})
    series = {}
    for worlds, n_runs in ((swapped, 400), (REGRESSED, 15)):
        for name, world in worlds.items():
            for suffix, variant in (("", world), (" clean", replace(world, leak=0))):
                series[name + suffix] = Series(partial(run_world, variant, name in swapped), n_runs)
    series["families"] = Series(partial(run_family, "own"), 18)
    series["families clean"] = Series(partial(run_family, None), 18)
    chosen = {
        key: one
        for key, one in series.items()
        if {key, key.removesuffix(" clean")} & set(options.only)
    }
    runs = collect(chosen, options)

    tables, bars = {True: [], False: []}, []
    for name in filter(runs.__contains__, [*swapped, *REGRESSED, "families"]):
        leaky, clean = runs[name], runs.get(f"{name} clean", [])
        for metric in (one for one in NO_RELIANCE if any(one in run for run in leaky + clean)):
            row, its_bars = summarise(name, leaky, clean, metric, name in swapped)
            tables[name in swapped].append(row)
            bars += its_bars
    return report(list(tables.values()), bars)


if __name__ == "__main__":
    names = [*SWAPPED, "LeNet, 650 rows", *REGRESSED, "families"]
    warnings.simplefilter("ignore")
    sys.exit(study(make_parser(__doc__, "validation_reliance", names).parse_args()))
