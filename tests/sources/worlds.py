"""A model whose scores carry the ward, beside columns that only look as if they might leak."""

import numpy as np
from scipy.special import expit

import conceptleak as cl
from conceptleak.data.targets import single_targets
from conceptleak.design import Design
from conceptleak.sources.gathering import gather_candidates
from conceptleak.sources.naming import name_leak

WEIGHTS = np.array([0.5, 0.3, 0.2])


def ward_world(n_rows=2000, seed=0, *, leak=1.0, visits=1, error=0.0, is_broken=False, **inputs):
    """With `is_broken`, the label follows another ward than the one that the scores carry."""
    rng, patient = np.random.default_rng(seed), np.arange(n_rows) // visits
    concepts = rng.random((n_rows, 3)) < 0.5
    ward, other = rng.integers(4, size=(2, n_rows))[:, patient]
    effect = np.array([1.5, -1.5, 0.5, -0.5])
    age, scanner, noise = rng.normal(size=(3, n_rows))[:, patient]
    signs = 2 * concepts - 1
    scores = 3 * signs + (leak * effect[ward] + 0.6 * scanner)[:, None]
    scores += 0.5 * rng.normal(size=signs.shape)
    outcome = 2 * signs @ WEIGHTS + effect[other if is_broken else ward] + age
    outcome += rng.logistic(size=n_rows)[patient]
    metadata = {
        "ward": np.array(list("ABCD"))[ward],
        "age": age,
        "scanner": scanner,
        "second opinion": concepts[:, 0] + 0.3 * rng.normal(size=n_rows),
        "noise": noise,
    }
    is_numeric = inputs.get("label_kind") == "numeric"
    predicted = 0.7 * scores @ WEIGHTS
    given = {
        "concepts": concepts ^ (rng.random(concepts.shape) < error),
        "predictions": predicted if is_numeric else expit(predicted)[:, None],
        "groups": patient if visits > 1 else None,
        "metadata": metadata,
    }
    labels = outcome if is_numeric else 1 * (outcome > 0)
    return cl.ConceptData.from_arrays(scores, labels, scale="logit", **(given | inputs))


def design_of(data):
    return Design.of(single_targets(data)[0], n_jobs=1)


def named(data):
    design = design_of(data)
    return name_leak(design, gather_candidates(data, design.rows)[0])


def names(found):
    return [one.name for one in found]
