"""Whole public calls, timed beside scikit-learn and XGBoost on the same data in the same run.

    python benchmarks/speed.py [--wall] [JOB ... | all]

Without a JOB it prints the first table of docs/benchmarks.md, in a few minutes. `all` adds the
trees and the other large shapes. It exits with 1 if a bar is missed. It measures CPU time with both
sides on one thread, which other work on the machine disturbs little. --wall measures wall time on
every core, and needs them idle.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import conceptleak as cl

PERMUTATIONS = 199
TIMED_PERMUTATIONS = 3
CELLS_AT_ONCE = 5_600_000
N_VECTORS = 300
N_ANNOTATED = 200
KINDS = ("varied", "repeating")
INPUT_TITLES = {"scores": "no truth", "truth": "with truth", "twins": "with truth, twins"}
# Read from the arguments here, so that worker processes, which are given them too, agree.
WALL = "--wall" in sys.argv
N_JOBS = -1 if WALL else 1


class Line(NamedTuple):
    job: str
    ours: str
    beside: str
    bar: str
    holds: bool


def make_rows(n_rows, n_concepts, n_classes, kind="varied"):
    """Concepts that tell part of the label, and float32 logits that leak some more of it.

    `varied` rows each have concepts of their own, which makes the hard tree large. `repeating`
    rows share 300 concept vectors, as Morpho-MNIST's and CUB's do, which makes the sub-trees large.
    `twins` are varied, but pairs of classes have the same concepts, which leaves a bit open.
    """
    rng = np.random.default_rng(0)
    prevalence = rng.beta(2, 2, (n_classes, n_concepts))
    if kind == "twins":
        prevalence = prevalence[np.arange(n_classes) // 2]
    leak = rng.normal(0, 0.4, (n_classes, n_concepts))
    vectors = rng.random((N_VECTORS, n_concepts)) < 0.4
    vectors_of_class = rng.integers(N_VECTORS, size=(n_classes, max(1, 4 * N_VECTORS // n_classes)))
    labels = rng.integers(n_classes, size=n_rows)
    concepts = np.empty((n_rows, n_concepts), dtype=np.uint8)
    scores = np.empty((n_rows, n_concepts), dtype=np.float32)
    step = CELLS_AT_ONCE // n_concepts
    for start in range(0, n_rows, step):
        block = slice(start, start + step)
        classes = labels[block]
        if kind != "repeating":
            concepts[block] = rng.random((len(classes), n_concepts)) < prevalence[classes]
        else:
            choices = rng.integers(vectors_of_class.shape[1], size=len(classes))
            concepts[block] = vectors[vectors_of_class[classes, choices]]
        scores[block] = 3 * rng.normal(3.0 * concepts[block] - 1.5 + leak[classes])
    return scores, labels, concepts


class ScikitLearnTrees:
    """The paper's Algorithm 1 the obvious way: one tree, then one for each of its leaves."""

    def __init__(self, leaf_size):
        self.settings = {"criterion": "entropy", "min_samples_leaf": leaf_size, "random_state": 0}

    def fit(self, scores, labels, concepts):
        self.hard = DecisionTreeClassifier(**self.settings).fit(concepts, labels)
        self.on_path = self._concepts_on_paths(concepts.shape[1])
        self.subtrees = {}
        for leaf, rows, inputs in self._by_leaf(scores, concepts):
            self.subtrees[leaf] = DecisionTreeClassifier(**self.settings).fit(inputs, labels[rows])
        return self

    def permute(self, scores, labels, concepts, n_permutations):
        rng = np.random.default_rng(0)
        for _, rows, inputs in self._by_leaf(scores, concepts):
            for _ in range(n_permutations):
                DecisionTreeClassifier(**self.settings).fit(inputs, rng.permutation(labels[rows]))

    def predict(self, scores):
        predictions = np.empty(len(scores), dtype=np.int64)
        for leaf, rows, inputs in self._by_leaf(scores, scores > 0):
            predictions[rows] = self.subtrees[leaf].predict(inputs)
        return predictions

    def _by_leaf(self, scores, concepts):
        leaves = self.hard.apply(concepts)
        order = np.argsort(leaves, kind="stable")
        distinct, starts = np.unique(leaves[order], return_index=True)
        for leaf, rows in zip(distinct, np.split(order, starts[1:]), strict=True):
            yield leaf, rows, np.where(self.on_path[leaf], scores[rows], concepts[rows])

    def _concepts_on_paths(self, n_concepts):
        tree = self.hard.tree_
        on_path = np.zeros((tree.node_count, n_concepts), dtype=bool)
        for node in np.flatnonzero(tree.children_left >= 0):
            for child in (tree.children_left[node], tree.children_right[node]):
                on_path[child] = on_path[node]
                on_path[child, tree.feature[node]] = True
        return on_path


def clock():
    return time.perf_counter() if WALL else time.process_time() + sum(os.times()[2:4])


def seconds(call, repeats):
    """The median time."""
    times = []
    for _ in range(repeats):
        with threadpool_limits(None if WALL else 1):
            started = clock()
            call()
            times.append(clock() - started)
    return median(times)


def race(job, ours, theirs, least):
    ratio = theirs / ours
    beside = f"{theirs:.3g} s, {ratio:.1f}× ours"
    return Line(job, f"{ours:.3g} s", beside, f"≥ {least}×", ratio >= least)


def size(shape):
    return " × ".join(f"{count:,}" for count in shape)


class Contest:
    """Both implementations, on one set of rows."""

    def __init__(self, shape, kind, leaf_size):
        self.rows = make_rows(*shape, kind)
        self.kind = kind
        self.title = f"{size(shape)}, leaf size {leaf_size}, {kind}"
        self.ours = cl.MixedTreeClassifier(
            min_samples_leaf=leaf_size, calibration=None, significance=None, n_jobs=N_JOBS
        )
        self.theirs = ScikitLearnTrees(leaf_size)

    def time_our_fit(self, repeats):
        scores, labels, concepts = self.rows
        self.ours.fit(scores[:20_000], labels[:20_000], concepts=concepts[:20_000])
        return seconds(lambda: self.ours.fit(scores, labels, concepts=concepts), repeats)

    def fit(self, least, repeats):
        self.their_fit = seconds(lambda: self.theirs.fit(*self.rows), repeats)
        return race(f"fit, {self.title}", self.time_our_fit(3 * repeats), self.their_fit, least)

    def predict(self, scores, labels, _concepts):
        # The two break ties differently, so they are compared by accuracy and not row by row.
        accuracies = [np.mean(one.predict(scores) == labels) for one in (self.ours, self.theirs)]
        assert np.ptp(accuracies) < 0.03, f"these are not the same kind of model: {accuracies}"
        our_time = seconds(lambda: self.ours.predict(scores), 5)
        their_time = seconds(lambda: self.theirs.predict(scores), 3)
        return race(f"predict, {size(scores.shape)}, {self.kind}", our_time, their_time, 2)

    def fit_with_significance(self):
        self.ours.set_params(significance=0.05)
        preparing = seconds(lambda: self.theirs.permute(*self.rows, 0), 1)
        permuting = seconds(lambda: self.theirs.permute(*self.rows, TIMED_PERMUTATIONS), 1)
        each = (permuting - preparing) / TIMED_PERMUTATIONS
        their_time = self.their_fit + preparing + PERMUTATIONS * each
        return race(f"fit with `significance`, {self.title}", self.time_our_fit(3), their_time, 100)


def fit():
    for kind in KINDS:
        contest = Contest((60_000, 18, 10), kind, leaf_size=30)
        yield contest.fit(least=8, repeats=3)
        yield contest.predict(*make_rows(1_000_000, 18, 10, kind))
        yield contest.fit_with_significance()


def large_fit():
    for kind in KINDS:
        contest = Contest((1_000_000, 112, 20), kind, leaf_size=150)
        yield contest.fit(least=20, repeats=1)
        yield contest.predict(*contest.rows)


def xgboost_difference(scores, labels, concepts):
    from xgboost import XGBClassifier

    def loss(inputs):
        held_out = cross_val_predict(
            XGBClassifier(n_jobs=N_JOBS), inputs, labels, cv=5, method="predict_proba"
        )
        return log_loss(labels, held_out)

    return (loss(concepts) - loss(np.hstack([concepts, scores]))) / np.log(2)


def time_audit(shape, inputs="truth", repeats=1):
    """`inputs`: `truth`, `exact` truth, `twins`, `scores` alone, or a `head` and a little truth."""
    scores, labels, concepts = make_rows(*shape, "twins" if inputs == "twins" else "varied")
    given = {} if inputs == "scores" else {"concepts": concepts}
    if inputs == "exact":
        given["exact_truth"] = True
    if inputs == "head":
        means = np.stack([scores[labels == label].mean(axis=0) for label in range(shape[2])])
        truth = np.full(concepts.shape, np.nan, dtype=np.float16)
        truth[:N_ANNOTATED] = concepts[:N_ANNOTATED]
        given = {"concepts": truth, "head": cl.LinearHead(means, -(means**2).sum(axis=1) / 2)}
    del concepts
    warm_up()
    return seconds(lambda: cl.audit(scores, labels, n_jobs=N_JOBS, **given), repeats)


@cache
def warm_up():
    """Imports are no part of a job, but for `first_audit`."""
    for world in ("on-6", "entleak-30"):
        cl.audit(cl.datasets.make_world(world, 400).data)


def at_most(job, ours, theirs, most):
    beside = f"{theirs:.3g} s; ours is {ours / theirs:.2f}× that"
    return Line(job, f"{ours:.3g} s", beside, f"≤ {most}×", ours <= most * theirs)


def metrics():
    shape = (4000, 8, 4)
    scores, labels, concepts = make_rows(*shape)
    predictions = LogisticRegression().fit(scores, labels).predict_proba(scores)
    given = {"concepts": concepts, "predictions": predictions}
    warm_up()
    quick, whole = cl.metrics(scores, labels, **given), cl.audit(scores, labels, **given)
    assert np.isclose(quick["reliance"], whole.head.leading.reliance)
    assert np.isclose(quick["named_share"], whole.meaning.named_share.estimate)
    ours = seconds(lambda: cl.metrics(scores, labels, **given), 9)
    theirs = seconds(lambda: cl.audit(scores, labels, n_jobs=N_JOBS, **given), 3)
    yield race(f"`cl.metrics`, {size(shape)}, against the audit", ours, theirs, 20)


def first_audit():
    """Whole commands. The first finds no compiled kernel, and leaves any for the second."""
    scores, labels, concepts = make_rows(*(shape := (2000, 12, 4)))
    with tempfile.TemporaryDirectory() as folder:
        file, kernels = Path(folder, "rows.npz"), str(Path(folder, "kernels"))
        np.savez(file, scores=scores, labels=labels, concepts=concepts)
        first, second = (
            seconds(lambda: command("audit", file, NUMBA_CACHE_DIR=kernels), 1) for _ in range(2)
        )
    yield at_most(
        f"a first `conceptleak audit`, {size(shape)}, against the second", first, second, 2
    )


def audit():
    shape = (10_000, 18, 10)
    rows = make_rows(*shape)
    their_time = seconds(lambda: xgboost_difference(*rows), 1)
    exact, default = (time_audit(shape, inputs, 3) for inputs in ("exact", "truth"))
    yield race(f"audit, {size(shape)}, `exact_truth`, against XGBoost", exact, their_time, 10)
    yield at_most("the same by default, against `exact_truth`", default, exact, 1.4)


def _time_and_peak(shape, inputs):
    elapsed = time_audit(shape, inputs)
    if sys.platform == "win32":
        return elapsed, psutil.Process().memory_info().peak_wset / 1e9
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return elapsed, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


@cache
def time_and_peak(shape, inputs="truth"):
    """An audit's seconds, and the peak memory in GB of a process of its own, the data included."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(_time_and_peak, shape, inputs).result()


def within(job, shape, inputs, most_gigabytes):
    elapsed, peak = time_and_peak(shape, inputs)
    holds = elapsed <= 300 and peak <= most_gigabytes
    return Line(job, f"{elapsed:.0f} s, {peak:.2f} GB", "", f"≤ 300 s, {most_gigabytes} GB", holds)


def growth(shape, inputs, axis, most):
    smaller = tuple(count // 10 if at == axis else count for at, count in enumerate(shape))
    small_time, small_peak = small = time_and_peak(smaller, inputs)
    ratios = np.divide(time_and_peak(shape, inputs), small)
    return Line(
        f"the same, against a tenth of the {('rows', 'concepts', 'classes')[axis]}",
        f"{ratios[0]:.1f}× the time, {ratios[1]:.1f}× the memory",
        f"{small_time:.3g} s, {small_peak:.1f} GB",
        f"≤ {most}×",
        ratios.max() <= most,
    )


def large_audit():
    shape = (1_000_000, 112, 20)
    yield within(f"audit, {size(shape)}", shape, "truth", 2.0)


def beside_logistic_regression(shape, inputs, most):
    scores, labels, _ = make_rows(*shape, "twins" if inputs == "twins" else "varied")
    with warnings.catch_warnings(action="ignore"):
        theirs = seconds(lambda: cross_val_predict(LogisticRegression(), scores, labels), 1)
    ours, peak = time_and_peak(shape, inputs)
    yield Line(
        f"audit, {size(shape)}, {INPUT_TITLES[inputs]}",
        f"{ours:.3g} s, {peak:.1f} GB; {ours / theirs:.1f}× its time",
        f"{theirs:.3g} s",
        f"≤ {most}×",
        ours <= most * theirs,
    )
    if inputs != "twins":
        yield from (growth(shape, inputs, axis, 15) for axis in (1, 2))


def wide_audit():
    return beside_logistic_regression((5000, 4505, 200), "scores", 6)


def many_classes():
    return beside_logistic_regression((20_000, 300, 1000), "truth", 3)


def twins():
    return beside_logistic_regression((20_000, 300, 1000), "twins", 3)


def wide_head():
    shape = (50_000, 4505, 1000)
    yield within(f"audit with a head, {size(shape)}, {N_ANNOTATED} annotated", shape, "head", 6)


def command(*arguments, **environment):
    program = Path(sys.executable).with_name("conceptleak")
    variables = {**os.environ, **environment}
    subprocess.run([program, *arguments], env=variables, capture_output=True, check=True)


def predict_to_csv():
    shape = (20_000, 300, 1000)
    scores, labels, concepts = make_rows(*shape)
    model = cl.MixedTreeClassifier().fit(scores, labels, concepts=concepts)
    table = pd.DataFrame(model.predict_proba(scores))
    with tempfile.TemporaryDirectory() as folder:
        saved, rows, out = (Path(folder, name) for name in ("model.json", "rows.npz", "out.csv"))
        model.save(saved)
        np.savez(rows, scores=scores)
        their_time = seconds(lambda: table.to_csv(Path(folder, "theirs.csv")), 1)
        our_time = seconds(lambda: command("predict", saved, rows, "--out", out), 1)
    yield race(f"`conceptleak predict` to CSV, {size(shape)}", our_time, their_time, 1)


def shell():
    with tempfile.TemporaryDirectory() as folder:
        cold = {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        jobs = [
            ("`conceptleak --help`", lambda: command("--help"), 5, 0.5),
            (
                "first `conceptleak demo`, compiling",
                lambda: command("demo", "--out", folder, **cold),
                1,
                60,
            ),
        ]
        for job, call, repeats, most in jobs:
            elapsed = seconds(call, repeats)
            yield Line(job, f"{elapsed:.2g} s", "", f"≤ {most} s", elapsed <= most)


USUAL_JOBS = (metrics, first_audit, audit, twins, large_audit)
JOBS = {
    job.__name__.replace("_", "-"): job
    for job in (
        *USUAL_JOBS,
        fit,
        large_fit,
        wide_audit,
        many_classes,
        wide_head,
        predict_to_csv,
        shell,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--wall", action="store_true")
    chosen = parser.parse_args().jobs or list(JOBS)[: len(USUAL_JOBS)]
    if chosen == ["all"]:
        chosen = list(JOBS)
    if unknown := set(chosen) - set(JOBS):
        parser.error(f"there is no job {', '.join(unknown)}")
    print("| Job | conceptleak | Beside it | Bar | |\n|---|---|---|---|---|")
    missed = False
    for name in chosen:
        for *cells, holds in JOBS[name]():
            print(f"| {' | '.join(cells)} | {'met' if holds else 'missed'} |", flush=True)
            missed |= not holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
