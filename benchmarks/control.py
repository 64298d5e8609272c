"""What each control buys on real models, and how often a pure model's tree has a leaky split.

    python benchmarks/control.py DATA [admit|settings|pure ...]

DATA is the folder of the tests' real data. It prints the tables of docs/control.md.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import numpy as np

import conceptleak as cl
from conceptleak.data.progress import track

SHARES = (0, 0.1, 0.25, 0.5, 0.75, 1)
SETTINGS = [
    {"max_tree_gain": 0},
    {},
    {"subtree_scores": "all", "subtree_min_samples_leaf": 20},
    {"subtree_rows": "predicted"},
]
RUNS = 200
# The test's allowance was chosen on the first two kinds of error, with other seeds.
ERRORS = ("flipped", "missed", "careless", "swayed", "hard cases")
GRID = list(itertools.product((1000, 5000, 20_000), (6, 20), (1.0, 2.0), (0.02, 0.1, 0.2)))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def read(folder, *names):
    return [cl.read(folder / f"{name}.npz") for name in names]


def linear_head(file):
    weights = np.load(file)
    return cl.LinearHead(weights["weight"], weights["bias"])


def parts(data, count):
    order = np.random.default_rng(0).permutation(len(data))
    return [data.take(rows) for rows in np.array_split(order, count)]


def admit(data):
    """Each model is fitted, judged and scored on three separate sets of rows."""
    outputs = data / "model-outputs"
    digits = read(data / "lenet-outputs/sequential", "train", "validation", "test")
    birds, unseen = read(outputs / "cub-sequential", "train", "test")
    tasks = {
        "LeNet": (*digits, linear_head(outputs / "lenet-heads/logits.npz")),
        "Birds": (birds, *parts(unseen, 2), linear_head(outputs / "cub-sequential/head.npz")),
        "ICU": (*parts(cl.read(outputs / "icu/plain.npz"), 3), None),
    }
    row("`max_share`", *SHARES)
    for name, (train, judged, test, head) in tasks.items():
        model = cl.MixedTreeClassifier().fit(train).admit(judged, head=head, max_share=1)
        scored = [model.admit(max_share=share).evaluate(test) for share in SHARES]
        row(f"{name}, rows admitted", *(f"{one.admitted_share or 0:.0%}" for one in scored))
        row(f"{name}, accuracy", *(f"{100 * one.mixed.accuracy:.1f}" for one in scored))
        row(f"{name}, AUC", *(f"{one.mixed.auc:.3f}" for one in scored))
        row(
            f"{name}, reliance",
            *(one.reliance.value and f"{one.reliance.value:.3f}" for one in scored),
        )


def settings(data):
    row("Encoder", "Setting", "Leaky splits", "Accuracy", "Reliance")
    for encoder in ("sequential", "joint"):
        train, test = read(data / "lenet-outputs" / encoder, "train", "test")
        for setting in SETTINGS:
            model = cl.MixedTreeClassifier(exact_truth=True, **setting).fit(train)
            scored = model.evaluate(test)
            figures = (f"{100 * x:.1f}" for x in (scored.mixed.accuracy, scored.reliance.value))
            row(encoder, setting, model.n_leaky_splits_, *figures)


def annotated(kind, n_rows, n_concepts, strength, rate, seed):
    """Scores that follow their own concept, and in every other run other concepts too."""
    rng = np.random.default_rng(seed)
    truth = rng.random((n_rows, n_concepts)) < rng.uniform(0.3, 0.6, n_concepts)
    centred = truth - truth.mean(axis=0)
    weights = rng.choice([-1, 1], 6) * rng.uniform(1, 2, 6)
    labels = centred[:, :6] @ weights + rng.logistic(size=n_rows) > 0
    noise, signs = rng.normal(size=truth.shape), 2.0 * truth - 1
    echoes = rng.normal(size=(n_concepts, n_concepts)) * (1 - np.eye(n_concepts))
    scores = strength * signs + noise + seed % 2 * centred @ echoes / np.sqrt(n_concepts)
    chance = {
        "flipped": rate,
        "missed": 2 * rate * truth,
        "careless": 5 * rate * (rng.random((n_rows, 1)) < 0.2) / 2,
        "swayed": 2 * rate * (truth != labels[:, None]),
        "hard cases": 2 * rate * (noise * signs < 0),
    }[kind]
    wrong = rng.random(truth.shape) < chance
    return cl.ConceptData.from_arrays(scores, labels, concepts=truth ^ wrong, scale="logit")


def has_splits(rows, **setting):
    return (
        cl.MixedTreeClassifier(calibration=None, n_jobs=1, **setting).fit(rows).n_leaky_splits_ > 0
    )


def pure(_data):
    row("World", "Runs", "Untested", "Default")
    for world in ("null", "ent", "entx", "patients"):
        runs = (cl.datasets.make_world(world, random_state=seed).data for seed in range(RUNS))
        found = [(has_splits(rows, significance=None), has_splits(rows)) for rows in runs]
        row(f"`{world}`", RUNS, *np.sum(found, axis=0))
    row("Errors", "Runs", "As if exact", "Default")
    for index, kind in enumerate(ERRORS, start=1):
        found = []
        for seed, case in enumerate(track(GRID * 2, kind)):
            rows = annotated(kind, *case, 1000 * index + seed + seed // len(GRID) * 101)
            found.append((has_splits(rows, exact_truth=True), has_splits(rows)))
        row(kind, len(found), *np.sum(found, axis=0))


def main():
    studies = {study.__name__: study for study in (admit, settings, pure)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("studies", nargs="*", default=list(studies))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cl.ConceptLeakWarning)
    for name in arguments.studies:
        studies[name](arguments.data)


if __name__ == "__main__":
    main()
