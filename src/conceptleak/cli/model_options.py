"""The flags that say how to grow a mixed tree."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Group, Parameter

from conceptleak.cli.common import Repeated, number, pairs
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.rows import read_rows
from conceptleak.data.errors import InputError, quoted

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.mixed.classifier import MixedTreeClassifier


@Parameter(name="*", group=Group.create_ordered("The tree"))
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How to grow the tree.

    Attributes:
        algorithm: For the hard tree. multiway is a CHAID that splits into all levels or stops.
        criterion: What a split maximises.
        calibration: auto is Platt for binary concepts and temperature for categorical ones. Use
            none for a joint encoder.
        calibration_file: Separate rows to calibrate on.
        significance: Keep only the leaky splits that pass a permutation test at this level. none
            keeps all, as the tree paper does.
        max_tree_gain: Keep the most useful leaky splits within this many bits.
        class_weight: balanced, or CLASS=WEIGHT, which may be repeated.
        threshold: CONCEPT=P: the probability above which a binary concept is present. May be
            repeated.
        ordinal: CONCEPT=LOW,MIDDLE,HIGH: CHAID merges only neighbouring levels. May be repeated.
        subtree_scores: Whose scores a sub-tree may read: those of its path's concepts, or all.
        subtree_rows: Fit each sub-tree on the rows whose true concepts lead to its path, or on
            those whose predicted ones do. Its splits then also read the encoder's mistakes.
        subtree_min_samples_leaf: A leaf size for the sub-trees alone.
        routing: With two encoders, whose thresholded scores choose the path.
        seed: Seeds the permutation tests.
    """

    algorithm: Literal["cart", "chaid", "multiway"] = "cart"
    criterion: Literal["entropy", "gini"] = "entropy"
    calibration: Literal["auto", "platt", "temperature", "none"] = "auto"
    calibration_file: Path | None = None
    significance: float | Literal["none"] = 0.05
    max_tree_gain: float | None = None
    class_weight: Repeated = ()
    threshold: Repeated = ()
    ordinal: Repeated = ()
    subtree_scores: Literal["path", "all"] = "path"
    subtree_rows: Literal["true", "predicted"] = "true"
    subtree_min_samples_leaf: int | None = None
    routing: Literal["sequential", "joint"] = "sequential"
    seed: int = 0

    def classifier(self, data: ConceptData, leaf_size: int | str = "auto") -> MixedTreeClassifier:
        from conceptleak.mixed.classifier import MixedTreeClassifier

        thresholds = pairs(self.threshold, "--threshold", "CONCEPT=P")
        orders = pairs(self.ordinal, "--ordinal", "CONCEPT=LOW,MIDDLE,HIGH")
        flags = {name: None if value == "none" else value for name, value in vars(self).items()}
        flags |= {
            "min_samples_leaf": leaf_size,
            "class_weight": self._class_weight(data),
            "thresholds": {name: number(p, "--threshold") for name, p in thresholds.items()}
            or None,
            "ordinal": {name: re.split(r"\s*,\s*", order) for name, order in orders.items()}
            or None,
            "random_state": self.seed,
        }
        model = MixedTreeClassifier()
        model.set_params(**{name: flags[name] for name in flags.keys() & model.get_params()})
        return model

    def calibration_data(self, options: InputOptions) -> ConceptData | None:
        if self.calibration_file is None:
            return None
        return read_rows([self.calibration_file], options, need_labels=False)

    def _class_weight(self, data: ConceptData) -> dict[object, float] | str | None:
        if self.class_weight in ((), ("balanced",)):
            return self.class_weight[0] if self.class_weight else None
        assert data.labels is not None
        classes = {str(label): label for label in dict.fromkeys(data.labels.ravel().tolist())}
        weights = pairs(self.class_weight, "--class-weight", "balanced, or as CLASS=WEIGHT")
        if unknown := [name for name in weights if name not in classes]:
            raise InputError(
                f"--class-weight names {quoted(unknown)}, but the classes are {quoted(classes)}."
            )
        return {classes[name]: number(weight, "--class-weight") for name, weight in weights.items()}
