"""How often `compare` finds a difference between models whose annotations may be wrong.

python benchmarks/comparing.py [RUNS]
"""

import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np

import conceptleak as cl
from conceptleak.auditing.performance import concept_accuracy, task_performance

ERRORS = ("flipped", "missed", "careless", "swayed")
# Each pair's second model. The first is pure, with a sharpness of 3.
SECOND = {"equal": {}, "pure, but blurred": {"sharpness": 1}, "leaking": {"leak": 1}}
MEASURES = ("accuracy", "auc", "concept_accuracy", "reliance.accuracy", "bits", "named_share")


@dataclass(frozen=True)
class Annotated:
    """Four concepts and a ward decide the label. About 7 % of the annotations are wrong."""

    error: str
    n_rows: int = 2000

    def model(self, rows_seed, rng, *, sharpness=3.0, leak=0.0):
        rows = np.random.default_rng(rows_seed)
        concepts, ward = rows.integers(2, size=(self.n_rows, 4)), rows.integers(2, size=self.n_rows)
        labels = concepts.sum(axis=1) + 1.5 * ward + rows.normal(0, 0.6, self.n_rows) > 2.75
        chances = {
            "flipped": 0.07,
            "missed": 0.14 * concepts,
            "careless": 0.35 * (rows.random((self.n_rows, 1)) < 0.2),
            "swayed": 0.18 * (concepts != labels[:, None]),
        }
        scores = sharpness * (2 * concepts - 1) + rng.normal(size=concepts.shape)
        scores[:, 0] += leak * (2 * ward - 1)
        return cl.ConceptData.from_arrays(
            scores,
            labels.astype(int),
            concepts=concepts ^ (rows.random(concepts.shape) < chances[self.error]),
            predictions=scores.sum(axis=1),
            scale="logit",
        )


def false_differences_in_performance():
    """These need no audit, so there can be many runs."""
    world, found = Annotated("flipped", 600), Counter()
    for seed in range(1000, 3000):
        rng = np.random.default_rng([seed, 1])
        models = [world.model(seed, rng, sharpness=1) for _ in range(2)]
        first, second = (task_performance(data) | concept_accuracy(data) for data in models)
        for key in first:
            found[key] += (first[key] - second[key]).p_value(two_sided=True) <= 0.05
    return dict(found)


def main(n_runs):
    print("Of 2,000 equal pairs, those that differ:", false_differences_in_performance())
    print(f"Of {n_runs} runs, those with p ≤ 0.05; in brackets, with an interval that excludes 0.")
    for pair, second in SECOND.items():
        found, seeming = Counter(), Counter()
        for seed in range(1, n_runs + 1):
            world, rng = Annotated(ERRORS[seed % len(ERRORS)]), np.random.default_rng([seed, 1])
            models = [world.model(seed, rng), world.model(seed, rng, **second)]
            for one in cl.compare(models, random_state=seed, n_jobs=1).differences:
                found[one.measure] += one.p_value <= 0.05
                seeming[one.measure] += one.low > 0 or one.high < 0
        cells = (f"{key} {found[key]} ({seeming[key]})" for key in MEASURES)
        print(f"{pair}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 60)
