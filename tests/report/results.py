"""Real results to render. Each is computed once; callers must not change them."""

from functools import cache

import numpy as np

import conceptleak as cl
from conceptleak.datasets.worlds import make_world
from conceptleak.studies.frontier import frontier
from conceptleak.studies.interventions import intervention_curves

SCRIPT = "</script><script>window.ran = 1</script>"
AWKWARD_CONCEPTS = [
    SCRIPT,
    '"><img src=x onerror="window.ran = 1">',
    "[bold red]a|b[/] :smile: *c* `d`",
    "back\\N \\ &amp; {{ 7 * 7 }} $x^$",
    "bell\x07\x1b[31m\nline\u202e\uffff",
    "![x](http://example.invalid/x)",
]
AWKWARD_CLASSES = ["<b>bold</b>", "# one", "1. two", "]]><!--"]


@cache
def world(name, n_rows=None):
    return make_world(name, n_rows).data


@cache
def audit(name="local-6", n_rows=None):
    return cl.audit(world(name, n_rows), n_jobs=1).to_dict()


@cache
def audit_without_truth():
    data = world("on-6", 600)
    return cl.audit(data.scores, data.labels, scale="logit", n_jobs=1).to_dict()


@cache
def awkward_data():
    data = world("on-6")
    return cl.ConceptData.from_arrays(
        data.scores,
        np.array(AWKWARD_CLASSES)[data.labels],
        concepts=data.concepts,
        names=AWKWARD_CONCEPTS,
        ids=[f"<i>{row}</i>" for row in range(len(data))],
        scale="logit",
    )


@cache
def awkward_audit():
    return cl.audit(awkward_data(), other_scores=True, n_jobs=1).to_dict()


def fit(data, **settings):
    model = cl.MixedTreeClassifier(names=data.names, significance=None, **settings)
    return model.fit(data.scores, data.labels, concepts=data.concepts)


@cache
def model():
    return fit(world("on-6"), min_samples_leaf=60)


@cache
def awkward_model():
    return fit(awkward_data(), min_samples_leaf=20)


@cache
def fresh():
    return make_world("on-6", random_state=1).data


@cache
def evaluation():
    return model().evaluate(fresh())


@cache
def sweep():
    return cl.sweep_leaf_size(world("on-6"), fresh(), [300, 60, 150], n_jobs=1)


@cache
def model_report():
    """The model with all that can be said of it."""
    return cl.render(
        model(),
        data=fresh(),
        evaluation=evaluation(),
        frontier=frontier(model(), fresh(), train=world("on-6")),
        interventions=intervention_curves(fresh(), model=model(), train=world("on-6")),
    )


@cache
def large_audit():
    """200 classes and 112 concepts with long names, and a purity matrix."""
    data = world("twins-112", 2000)
    names = [f"has_upperparts_pattern_{index}" for index in range(112)]
    labels = np.array([f"Red_bellied_Woodpecker_{label}" for label in data.labels])
    found = cl.audit(data.scores, labels, concepts=data.concepts, names=names, n_jobs=1).to_dict()
    matrix = cl.leakage.purity_matrix(data.scores, data.concepts).tolist()
    scores = dict.fromkeys(("ctl", "icl", "ois", "nis"))
    return {**found, "other_scores": {**scores, "purity": {"names": names, "matrix": matrix}}}


@cache
def large_model():
    """The heaviest kind of 2,500 nodes: deep, with a path for every leaf and long names."""
    rng = np.random.default_rng(0)
    concepts = rng.random((10_000, 112)) < 0.2
    data = cl.ConceptData.from_arrays(
        concepts.astype(float),
        [f"Red_bellied_Woodpecker_{label}" for label in rng.integers(200, size=len(concepts))],
        concepts=concepts,
        names=[f"has_upperparts_pattern_{index}" for index in range(112)],
    )
    return fit(data, min_samples_leaf=6, calibration=None)


def frame_of(data):
    """The rows as a user's table."""
    import pandas as pd

    table = {"label": data.labels}
    for column, name in enumerate(data.names):
        table |= {f"{name}_true": data.concepts[:, column], f"{name}_logit": data.scores[:, column]}
    return pd.DataFrame(table)


@cache
def leaking(strength=2.5, n_rows=600):
    """Of three classes, `first` names one. Its score and the predictions tell the others apart."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=n_rows)
    concepts = np.column_stack(
        [(labels == 0) ^ (rng.random(n_rows) < 0.1), rng.random(n_rows) < 0.5]
    )
    scores = 6.0 * concepts - 3 + rng.normal(size=concepts.shape)
    scores[:, 0] += strength * (labels == 2)
    predictions = np.where(concepts[:, 0], 0, np.where(scores[:, 0] > strength / 2 - 3, 2, 1))
    return cl.ConceptData.from_arrays(
        scores,
        labels,
        concepts=concepts,
        names=["first", "second"],
        scale="logit",
        predictions=predictions,
        ids=[f"case-{row}" for row in range(n_rows)],
    )


@cache
def relying_audit():
    return cl.audit(leaking(), n_jobs=1)


@cache
def class_level_audit():
    """The concepts decide the label, and each score also follows the class."""
    rng = np.random.default_rng(0)
    labels = rng.integers(8, size=480)
    concepts = (labels[:, None] >> np.arange(3)) & 1
    scores = 4.0 * concepts - 2 + 2 * rng.normal(size=(8, 3))[labels] + rng.normal(size=(480, 3))
    return cl.audit(scores, labels, concepts=concepts, scale="logit", n_jobs=1)


@cache
def comparison():
    return cl.compare({"plain": leaking(), "=penalised_50% & $λ$": leaking(0.0)})
