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


@dataclass(frozen=True, kw_only=True)
class TreeSettings:
    """`MixedTreeClassifier` describes each."""

    min_samples_leaf: int | str
    algorithm: str
    criterion: str
    names: Sequence[str] | None
    scale: str
    calibration: str | None
    significance: float | None
    max_tree_gain: float | None
    class_weight: Mapping[Any, float] | str | None
    thresholds: Mapping[str, float] | None
    ordinal: Mapping[str, Sequence[str]] | None
    subtree_scores: str
    subtree_min_samples_leaf: int | None
    routing: str
    random_state: Any
    n_jobs: int | None
    subtree_rows: str = "true"
    exact_truth: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            listed = quoted(choice for choice in choices if choice)
            _demand(isinstance(value, str | None) and value in choices, name, value, listed)
        size, subtree_size = self.min_samples_leaf, self.subtree_min_samples_leaf
        rows = "a whole number of rows, 1 or more"
        _demand(size == "auto" or _is_count(size), "min_samples_leaf", size, f'"auto" or {rows}')
        valid = subtree_size is None or _is_count(subtree_size)
        _demand(valid, "subtree_min_samples_leaf", subtree_size, rows)
        level = self.significance
        valid = level is None or (isinstance(level, Real) and 0 < float(level) < 1)
        _demand(valid, "significance", level, "a rate between 0 and 1, such as 0.05")
        valid = isinstance(self.exact_truth, bool | np.bool_)
        _demand(valid, "exact_truth", self.exact_truth, "True or False")
        if self.max_tree_gain is not None:
            check_budget(self.max_tree_gain)
        for name in ("thresholds", "ordinal"):
            value = getattr(self, name)
            _demand(isinstance(value, Mapping | None), name, value, "a dictionary by concept")
        valid = isinstance(self.class_weight, Mapping | None) or self.class_weight == "balanced"
        _demand(valid, "class_weight", self.class_weight, '"balanced" or a dictionary by class')
        seed = self.random_state
        valid = isinstance(seed, np.random.RandomState | None) or _is_count(seed, least=0)
        _demand(valid, "random_state", seed, "a whole number, 0 or more")

    def leaf_size(self, n_rows: int, n_classes: int) -> int:
        if not isinstance(self.min_samples_leaf, str):
            return int(self.min_samples_leaf)
        return default_leaf_size(n_rows, n_classes)

    def class_weights(self, classes: Array, codes: Ints) -> Floats | None:
        if self.class_weight is None:
            return None
        if isinstance(self.class_weight, str):
            return len(codes) / (len(classes) * np.bincount(codes))
        known = classes.tolist()
        unknown = [label for label in self.class_weight if label not in known]
        # A fold can lack a rare class; only weights that leave a class out can be misspelt.
        if unknown and any(label not in self.class_weight for label in known):
            raise InputError(
                f"class_weight names {quoted(unknown)}, but the classes are {quoted(known)}."
            )
        weights = [self.class_weight.get(label, 1.0) for label in known]
        valid = all(isinstance(weight, Real) and 0 < float(weight) < np.inf for weight in weights)
        _demand(valid, "class_weight", self.class_weight, "weights above 0")
        return np.array(weights, dtype=np.float64)

    def seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        return int(np.random.SeedSequence(self.random_state).generate_state(1)[0])


def check_budget(bits: Any) -> float:
    _demand(isinstance(bits, Real) and float(bits) >= 0, "max_tree_gain", bits, "0 or more bits")
    return float(bits)


def _is_count(value: object, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _demand(holds: bool, name: str, value: object, remedy: str) -> None:
    if not holds:
        raise InputError(f"{name} cannot be {value!r}. Use {remedy}.")
