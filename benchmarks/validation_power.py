"""The audit's test beside two general tests of conditional independence, on 650 rows.

    pip install causal-learn hidimstat
    python benchmarks/validation_power.py [--jobs N] [--fraction F]

It prints the power table of docs/validation.md. Runs are kept, as in validation.py.
"""

from __future__ import annotations

import contextlib
import io
import sys
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import entr, expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from study import Series, collect, make_parser, report

import conceptleak as cl

N_ROWS = 650
SIZES = (7, 12)
# In standard deviations of a score's noise, which is 3 logits.
SHIFT, NOISE = 0.195, 3.0
RUNS = {"clean": 120, "entangled": 40, "one score": 60, "all scores": 60}
TITLES = {"audit": "Audit", "rcit": "RCIT", "cfi": "CFI", "cfi_cv": "CFI, five folds"}


def draw(kind: str, n_concepts: int, seed: int) -> cl.ConceptData:
    """The world `small` with a leak added; or `entx`, whose scores follow a parity of concepts."""
    world = "entx" if kind == "entangled" else "small"
    data = cl.datasets.make_world(f"{world}-{n_concepts}", N_ROWS, random_state=seed).data
    if kind in ("clean", "entangled"):
        return data
    direction = np.ones(n_concepts) if kind == "all scores" else np.eye(n_concepts)[0]
    shifts = NOISE * SHIFT * direction / np.linalg.norm(direction)
    return replace(data, scores=data.scores + np.outer(2 * data.labels - 1.0, shifts))


def true_bits(n_concepts: int) -> float:
    """By Monte Carlo. In `small`, p(label | concepts) is a logistic regression."""
    data = cl.datasets.make_world(f"small-{n_concepts}", 400_000).data
    prior = LogisticRegression().fit(data.concepts, data.labels).predict_proba(data.concepts)[:, 1]
    signal = SHIFT * (2 * data.labels - 1.0) + np.random.default_rng(0).normal(size=len(data))
    posterior = expit(logit(prior) + 2 * SHIFT * signal)
    before, after = ((entr(p) + entr(1 - p)).mean() for p in (prior, posterior))
    return float((before - after) / np.log(2))


def rcit(data: cl.ConceptData, seed: int) -> float:
    """Strobl, Zhang and Visweswaran's test, with causal-learn's defaults."""
    from causallearn.utils.RCIT.RCIT import RCIT

    np.random.seed(seed)
    labels = np.eye(data.labels.max() + 1)[data.labels][:, 1:]
    return float(RCIT().compute_pvalue(data.scores, labels, data.concepts.astype(float))[0])


def conditional_importance(data: cl.ConceptData, seed: int) -> dict[str, float]:
    """Of all the scores as one group, to a logistic regression: on one split, and on five folds."""
    from hidimstat import CFI, CFICV

    inputs, labels = np.hstack([data.scores, data.concepts]), data.labels
    model = make_pipeline(StandardScaler(), LogisticRegression())
    settings = {
        "method": "predict_proba",
        "loss": log_loss,
        "n_permutations": 10,
        "features_groups": {"scores": list(range(data.scores.shape[1]))},
        "feature_types": "continuous",
        "random_state": seed,
    }
    folded = CFICV(model, StratifiedKFold(5, shuffle=True, random_state=seed), **settings)
    with contextlib.redirect_stderr(io.StringIO()):
        folded.fit_importance(inputs, labels)
    seen, held = train_test_split(np.arange(len(data)), random_state=seed, stratify=labels)
    single = CFI(model.fit(inputs[seen], labels[seen]), **settings).fit(inputs[seen], labels[seen])
    single.importance(inputs[held], labels[held])
    return {"cfi": float(single.pvalues_[0]), "cfi_cv": float(folded.pvalues_[0])}


def p_values(kind: str, n_concepts: int, seed: int) -> dict:
    data = draw(kind, n_concepts, seed)
    ours = cl.audit(data, random_state=seed, n_jobs=1).p_value
    with warnings.catch_warnings(action="ignore"):
        return {"audit": ours, "rcit": rcit(data, seed), **conditional_importance(data, seed)}


def row(kind: str, n_concepts: int, runs: list[dict], clean: list[dict]) -> dict[str, str]:
    """The share with p ≤ 0.05; and, in brackets, with p under the clean runs' 5th percentile."""
    cells = {"Concepts": str(n_concepts), "Leak": kind, "Runs": str(len(runs))}
    for key, title in TITLES.items():
        found, null = (np.array([run[key] for run in each]) for each in (runs, clean))
        cells[title] = f"{np.mean(found <= 0.05):.0%}"
        if kind != "clean":
            cells[title] += f" ({np.mean(found < np.sort(null)[len(null) // 20]):.0%})"
    return cells


def main() -> int:
    cases = {f"{kind}, {size}": (kind, size) for size in SIZES for kind in RUNS}
    options = make_parser(__doc__, "validation_power", list(cases)).parse_args()
    series = {key: Series(partial(p_values, *case), RUNS[case[0]]) for key, case in cases.items()}
    found = collect({key: series[key] for key in options.only}, options)
    for size in SIZES:
        print(f"With {size} concepts, each leak is {true_bits(size):.3f} bits.\n")
    rows = [
        row(kind, size, found[key], found[f"clean, {size}"])
        for key, (kind, size) in cases.items()
        if key in found and f"clean, {size}" in found
    ]
    return report([rows], [])


if __name__ == "__main__":
    sys.exit(main())
