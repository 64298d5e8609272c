"""The made-up data of "Promises and Pitfalls of Black-Box Concept Learning Models"."""

from __future__ import annotations

import numpy as np

from conceptleak.data.types import Array, Floats
from conceptleak.datasets.dataset import Dataset, Split

ACIDIC_ABOVE = 3.1
SMALL_BELOW = 180.0

# Three unit Gaussians this far from their centre can be told apart 87 % of the time.
_CLUSTER_RADIUS = 1.66
_CLUSTER_ANGLES = np.radians([210.0, 330.0, 90.0])


def clusters(seed: int, rows: tuple[int, int, int] = (900, 300, 3000)) -> Dataset:
    """Appendix B: two features, three exclusive concepts, and a wavy boundary that cuts them all.

    The paper only pictures its data. This set is made to share its stated facts: about 60 % of
    the labels are positive, the features give the concept 87 % of the time, and the concepts
    give the label about 75 % of the time. `rows` is the size of each split.
    """
    random = np.random.default_rng(seed)
    cluster = np.arange(sum(rows)) % len(_CLUSTER_ANGLES)
    angle = _CLUSTER_ANGLES[cluster]
    points = _CLUSTER_RADIUS * np.column_stack([np.cos(angle), np.sin(angle)])
    points += random.normal(size=points.shape)
    return _table(
        "clusters",
        {"first feature": points[:, 0], "second feature": points[:, 1]},
        {f"cluster::{name}": cluster == j for j, name in enumerate(("left", "right", "top"))},
        points[:, 1] < cluster_boundary(points[:, 0]),
        rows,
    )


def cluster_boundary(first_feature: Floats) -> Floats:
    """In `clusters`, the label is positive where the second feature is below this."""
    return np.asarray(0.6 + 2.0 * np.sin(1.5 * first_feature))


def signs(seed: int, rows: tuple[int, int, int] = (2000, 1000, 1000)) -> Dataset:
    """Appendix D: are at least two of three independent coordinates positive?

    The features are functions of the coordinates, and are not standardised.
    """
    points = np.random.default_rng(seed).normal(scale=2.0, size=(sum(rows), 3))
    coordinates = dict(zip("xyz", points.T, strict=True))
    features = {}
    for name, values in coordinates.items():
        features[f"sin({name}) + {name}"] = np.sin(values) + values
        features[f"cos({name}) + {name}"] = np.cos(values) + values
    features["sum of squares"] = (points**2).sum(axis=1)
    concepts = {f"{name}+": values > 0 for name, values in coordinates.items()}
    return _table("signs", features, concepts, (points > 0).sum(axis=1) >= 2, rows)


def fruit(seed: int, rows: tuple[int, int, int] = (2000, 2000, 2000)) -> Dataset:
    """Appendix F: acidic grapefruit and small apples sell, which is half of each.

    The paper only pictures its data. The features keep their units, and colour is a decoy.
    """
    random = np.random.default_rng(seed)
    grapefruit = random.random(sum(rows)) < 0.5
    weight = random.normal(np.where(grapefruit, 300.0, SMALL_BELOW), 35.0)
    acidity = random.normal(np.where(grapefruit, ACIDIC_ABOVE, 1.9), 0.4)
    return _table(
        "fruit",
        {"weight": weight, "acidity": acidity, "colour": random.random(sum(rows))},
        {"fruit::apple": ~grapefruit, "fruit::grapefruit": grapefruit},
        np.where(grapefruit, acidity > ACIDIC_ABOVE, weight <= SMALL_BELOW),
        rows,
    )


def _table(
    name: str,
    features: dict[str, Floats],
    concepts: dict[str, Array],
    positive: Array,
    rows: tuple[int, int, int],
) -> Dataset:
    everything = Split(
        inputs=np.column_stack(list(features.values())).astype(np.float32),
        concepts=np.column_stack(list(concepts.values())).astype(np.uint8),
        labels=positive.astype(np.int64),
        ids=np.arange(len(positive)),
    )
    train, validation, test = map(everything.take, np.split(everything.ids, np.cumsum(rows)[:2]))
    return Dataset(
        name,
        "table",
        tuple(concepts),
        ("negative", "positive"),
        train,
        validation,
        test,
        features=tuple(features),
        exact_truth=True,
    )
