"""The classifier's parameters, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.types import Array, Floats, Ints
from conceptleak.trees.leaf_size import default_leaf_size

_CHOICES = {
    "algorithm": ("cart", "chaid", "multiway"),
    "criterion": ("entropy", "gini"),
    "calibration": ("auto", "platt", "temperature", "none", None),
    "subtree_scores": ("path", "all"),
    "subtree_rows": ("true", "predicted"),
    "routing": ("sequential", "joint"),
}


@dataclass(kw_only=True, eq=False, repr=False)
class TreeSettings:
    """`MixedTreeClassifier` describes each. scikit-learn has them checked only in `fit`."""

    min_samples_leaf: int | str = "auto"
    algorithm: str = "cart"
    criterion: str = "entropy"
    names: Sequence[str] | None = None
    scale: str = "auto"
    calibration: str | None = "auto"
    significance: float | None = 0.05
    exact_truth: bool = False
    max_tree_gain: float | None = None
    class_weight: Mapping[Any, float] | str | None = None
    thresholds: Mapping[str, float] | None = None
    ordinal: Mapping[str, Sequence[str]] | None = None
    subtree_scores: str = "path"
    subtree_rows: str = "true"
    subtree_min_samples_leaf: int | None = None
    routing: str = "sequential"
    random_state: Any = 0
    n_jobs: int | None = -1


def check_settings(settings: TreeSettings) -> None:
    for name, choices in _CHOICES.items():
        value = getattr(settings, name)
        listed = quoted(choice for choice in choices if choice)
        _demand(isinstance(value, str | None) and value in choices, name, value, listed)
    size, subtree_size = settings.min_samples_leaf, settings.subtree_min_samples_leaf
    rows = "a whole number of rows, 1 or more"
    _demand(size == "auto" or _is_count(size), "min_samples_leaf", size, f'"auto" or {rows}')
    valid = subtree_size is None or _is_count(subtree_size)
    _demand(valid, "subtree_min_samples_leaf", subtree_size, rows)
    level = settings.significance
    valid = level is None or (isinstance(level, Real) and 0 < float(level) < 1)
    _demand(valid, "significance", level, "a rate between 0 and 1, such as 0.05")
    valid = isinstance(settings.exact_truth, bool | np.bool_)
    _demand(valid, "exact_truth", settings.exact_truth, "True or False")
    if settings.max_tree_gain is not None:
        check_budget(settings.max_tree_gain)
    for name in ("thresholds", "ordinal"):
        value = getattr(settings, name)
        _demand(isinstance(value, Mapping | None), name, value, "a dictionary by concept")
    valid = isinstance(settings.class_weight, Mapping | None) or settings.class_weight == "balanced"
    _demand(valid, "class_weight", settings.class_weight, '"balanced" or a dictionary by class')
    seed = settings.random_state
    valid = isinstance(seed, np.random.RandomState | None) or _is_count(seed, least=0)
    _demand(valid, "random_state", seed, "a whole number, 0 or more")


def leaf_size_of(settings: TreeSettings, n_rows: int, n_classes: int) -> int:
    if not isinstance(settings.min_samples_leaf, str):
        return int(settings.min_samples_leaf)
    return default_leaf_size(n_rows, n_classes)


def class_weights_of(settings: TreeSettings, classes: Array, codes: Ints) -> Floats | None:
    if settings.class_weight is None:
        return None
    if isinstance(settings.class_weight, str):
        return len(codes) / (len(classes) * np.bincount(codes))
    known = classes.tolist()
    unknown = [label for label in settings.class_weight if label not in known]
    # A fold can lack a rare class; only weights that leave a class out can be misspelt.
    if unknown and any(label not in settings.class_weight for label in known):
        raise InputError(
            f"class_weight names {quoted(unknown)}, but the classes are {quoted(known)}."
        )
    weights = [settings.class_weight.get(label, 1.0) for label in known]
    valid = all(isinstance(weight, Real) and 0 < float(weight) < np.inf for weight in weights)
    _demand(valid, "class_weight", settings.class_weight, "weights above 0")
    return np.array(weights, dtype=np.float64)


def seed_of(settings: TreeSettings) -> int:
    if isinstance(settings.random_state, np.random.RandomState):
        return int(settings.random_state.randint(2**31))
    return int(np.random.SeedSequence(settings.random_state).generate_state(1)[0])


def check_budget(bits: Any) -> float:
    _demand(isinstance(bits, Real) and float(bits) >= 0, "max_tree_gain", bits, "0 or more bits")
    return float(bits)


def _is_count(value: object, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _demand(holds: bool, name: str, value: object, remedy: str) -> None:
    if not holds:
        raise InputError(f"{name} cannot be {value!r}. Use {remedy}.")
