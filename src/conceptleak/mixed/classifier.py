"""The mixed tree as a scikit-learn estimator."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from conceptleak.data import arrays, pickling
from conceptleak.data.alignment import align_frames
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.head import LinearHead
from conceptleak.data.labels import class_codes
from conceptleak.data.schema import default_names
from conceptleak.data.types import Array, Floats, Ints, Json
from conceptleak.io.atomic import PathLike, write_bytes, write_json
from conceptleak.mixed import (
    admission,
    checks,
    description,
    evaluation,
    explanation,
    inputs,
    model_file,
    revision,
)
from conceptleak.mixed.corrections import read_corrections
from conceptleak.mixed.decisions import Decisions, decide
from conceptleak.mixed.growing import grow
from conceptleak.mixed.model import HEAD, MixedTree
from conceptleak.mixed.settings import TreeSettings, check_budget, check_settings
from conceptleak.mixed.training_rows import calibration_rows, training_rows
from conceptleak.report.results import Evaluation, ModelDescription


@dataclass(eq=False, repr=False)
class MixedTreeClassifier(ClassifierMixin, BaseEstimator, TreeSettings):  # type: ignore[misc]
    """Hard rules on concepts, and below each path the leaky splits that its owner admits.

    X holds an encoder's scores, as an array, frame, tensor or `ConceptData`. A joint encoder's
    scores may stand beside them, each in a column named `joint:NAME`.

    Args:
        min_samples_leaf: the fewest rows in a leaf. `auto` is a fortieth of the rows, at most
            150, and less where there are over ten classes.
        algorithm: for the hard tree: `cart`; `chaid`; or `multiway`, a CHAID that merges no levels
            and so splits into all or stops. Sub-trees are always binary.
        criterion: `entropy` or `gini`. The tree gain is in bits either way.
        names: the names of X's columns, if X has none. `concept::level` marks a level.
        scale: `probability`, `logit` or `raw`. `auto` reads scores in [0, 1] as probabilities.
        calibration: `auto` (Platt for binary concepts, temperature for categorical ones),
            `platt`, `temperature`, or None, which is right for a joint encoder.
        significance: keep only the leaky splits that pass a permutation test at this level.
            None keeps all, as the tree paper does. On the encoder's own training rows a test
            promises nothing about new rows.
        exact_truth: whether the concepts were computed, or measured without error. Otherwise,
            unless a `ConceptData` says so, splits are tested on the undisputed rows alone.
        max_tree_gain: keep the most useful leaky splits within this many bits of tree gain.
        class_weight: `balanced`, or a weight for each class.
        thresholds: by binary concept, the probability (or raw score) above which it is present.
        ordinal: by categorical concept, its levels in order. CHAID then merges only neighbours.
        subtree_scores: `path` lets a sub-tree read the scores of its path's concepts; `all`, any.
        subtree_rows: fit each sub-tree on the rows whose `true` concepts lead to its path, or on
            those whose `predicted` ones do. Its splits then also read the encoder's mistakes.
        subtree_min_samples_leaf: a leaf size for the sub-trees alone.
        routing: with two encoders, whose thresholded scores choose the path.
        random_state: seeds the permutation tests; nothing else is random.
        n_jobs: joblib workers for the permutation tests; -1 is one for each core. The result does
            not depend on it.

    Attributes:
        classes_: the classes, sorted.
        tree_gain_: the gain of all leaky splits in bits, each weighted by its share of rows.
        min_samples_leaf_: the leaf size that was used.
        n_paths_, n_nodes_, n_leaky_splits_: the size of the merged tree.
        admitted_paths_: the paths on which the user's own head decides.

    Example:
        >>> import conceptleak as cl
        >>> pure = cl.datasets.make_world("null", 2000).data
        >>> cl.MixedTreeClassifier().fit(pure).n_leaky_splits_
        0
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(
        ("concepts", "groups", "calibration_data"), True
    )

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        concepts: Any = None,
        groups: Any = None,
        calibration_data: Any = None,
    ) -> Self:
        """Grow the hard tree on the true `concepts`, and the sub-trees on the scores X.

        `groups` mark rows of one patient, for `significance`. `calibration_data` is a pair of
        scores and true concepts, or a `ConceptData`, to calibrate on in place of these rows.
        """
        check_settings(self)
        sources, columns = training_rows(X, y, concepts, groups, self)
        if sources[0].concepts is None:
            warnings.warn(
                "No true concepts were given, so the tree is grown on the thresholded scores, "
                "has no leaky splits, and says nothing about leakage. Pass concepts= to fit.",
                ConceptLeakWarning,
                stacklevel=2,
            )
        return self._adopt(
            grow(sources, columns, calibration_rows(calibration_data, sources[0]), self)
        )

    def _adopt(self, model: MixedTree) -> Self:
        self._model = model
        self.classes_ = model.classes
        self.schema_ = model.schema
        self.hard_tree_ = model.hard
        self.tree_gain_ = model.tree_gain
        self.min_samples_leaf_ = model.leaf_size
        self.n_paths_ = model.hard.n_paths
        self.n_nodes_ = len(model.tree)
        self.n_leaky_splits_ = int(model.tree.is_leaky.sum())
        self.admitted_paths_ = np.flatnonzero(model.uses == HEAD).tolist()
        self.n_features_in_ = len(model.columns)
        if model.columns != default_names(self.n_features_in_):
            self.feature_names_in_ = np.array(model.input_columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _read(
        self, X: Any, corrections: Any = None, *, for_head: bool = False
    ) -> tuple[Floats, Ints | None]:
        check_is_fitted(self)
        # Infinity is a saturated logit only where X is known to hold concept scores.
        known = self._model.saw_true_concepts or self.scale != "auto"
        scores = inputs.model_scores(X, self._model, allow_infinite=known, for_head=for_head)
        checks.check_ranges(self._model, scores)
        corrections = align_frames({"X": X, "corrections": corrections})[0]["corrections"]
        return scores, read_corrections(corrections, self.schema_, len(scores))

    def _decide(self, X: Any, corrections: Any) -> Decisions:
        scores, levels = self._read(X, corrections)
        return decide(self._model, X, scores, levels)

    def apply(self, X: Any, corrections: Any = None) -> Ints:
        """The node of the merged tree where each row ends. `trace` gives its path.

        `corrections` are concept values that a person gave: an array like the true concepts with
        NaN elsewhere, or a frame or dictionary such as `{"edema": 1, "width": "small"}`. A row
        stops at a leaky split on a corrected concept, since a bare 0 or 1 is not a confidence.
        On an admitted path, the head gets a changed concept's typical score.
        """
        scores, levels = self._read(X, corrections)
        return self._model.apply(scores, levels)

    def predict(self, X: Any, corrections: Any = None) -> Array:
        """Each row's class."""
        codes = self._decide(X, corrections).codes
        return np.asarray(self.classes_[codes])

    def predict_proba(self, X: Any, corrections: Any = None) -> Floats:
        """(rows, classes): the class shares (weighted if asked) where each row ends."""
        return self._decide(X, corrections).probabilities

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Tensors may be on any device."""
        weights = None if sample_weight is None else arrays.to_numpy(sample_weight)
        return float(super().score(X, arrays.to_numpy(y), weights))

    def trace(self, X: Any, corrections: Any = None) -> explanation.Trace:
        """Predictions as arrays, with each row's path, `uses_head` and `rule_agrees`."""
        decisions = self._decide(X, corrections)
        return explanation.trace(self._model, decisions)

    def explain(self, X: Any, corrections: Any = None) -> list[explanation.Explanation]:
        """Each row's rules in plain words, hard ones and leaky ones."""
        scores, levels = self._read(X, corrections)
        decisions = decide(self._model, X, scores, levels)
        return explanation.explain(self._model, decisions, scores, levels)

    def evaluate(self, X: Any, y: Any = None, concepts: Any = None) -> Evaluation:
        """Hard and mixed accuracy, overall and for each path; with true concepts, reliance too."""
        scores, _ = self._read(X)
        _, y, concepts = align_frames({"X": X, "y": y, "concepts": concepts})[0].values()
        labels = _labels(X, y, len(scores))
        truth, annotated = inputs.model_truth(concepts, X, self._model, len(scores))
        return evaluation.evaluate(
            self._model, X, scores, labels, truth, annotated, self.exact_truth
        )

    def admit(
        self,
        X: Any = None,
        y: Any = None,
        *,
        head: Any = None,
        max_share: float | None = None,
        target_accuracy: float | None = None,
        paths: int | Iterable[int] | None = None,
    ) -> Self:
        """A new model: your own head decides on the admitted paths, and hard rules on the others.

        Args:
            X, y: labelled rows, best those that the head was not fitted on. Paths are ranked by
                what it gains there for each row. Without them, an earlier ranking serves.
            head: as `audit` takes it. A linear one is saved and exported with the model. Without
                one, a `ConceptData` brings its `predictions`, now and at every prediction.
            max_share: admit paths that hold at most this share of the rows. 1 is the head itself.
            target_accuracy: or admit paths until these rows reach this accuracy.
            paths: or admit these.

        Example:
            >>> import conceptleak as cl
            >>> from sklearn.linear_model import LogisticRegression
            >>> data = cl.datasets.make_world("on", 4000).data
            >>> train, rows = data.take(slice(2000)), data.take(slice(2000, None))
            >>> head = LogisticRegression().fit(train.scores, train.labels)
            >>> shipped = cl.MixedTreeClassifier().fit(train).admit(rows, head=head, max_share=0.5)
            >>> bool(0 < shipped.trace(rows).uses_head.mean() <= 0.5)
            True
        """
        check_is_fitted(self)
        if sum(how is not None for how in (max_share, target_accuracy, paths)) != 1:
            raise InputError("Say what to admit by one of max_share, target_accuracy and paths.")
        model = self._model
        if X is not None:
            head = model.head.function if head is None and model.head else head
            scores, _ = self._read(X, for_head=head is not None)
            labels = _labels(X, align_frames({"X": X, "y": y})[0]["y"], len(scores))
            model = admission.with_head(model, X, scores, class_codes(labels, model.classes), head)
        elif head is not None or model.head is None:
            raise InputError("A head is judged on labelled rows. Pass them as X (--admit FILE).")
        if paths is not None:
            admitted = revision.by_hand(model, _listed(paths))
        elif max_share is not None:
            admitted = admission.within_share(model, max_share)
        else:
            admitted = admission.reaching(model, target_accuracy)
        return self._revised(revision.admit(self._model, model, admitted), self.max_tree_gain)

    def prune(self, max_tree_gain: float) -> Self:
        """A new model with the most useful leaky splits within these bits; 0 is the hard CBM."""
        check_is_fitted(self)
        budget = check_budget(max_tree_gain)
        if self.max_tree_gain is not None:
            budget = min(budget, self.max_tree_gain)
        is_withdrawn = self.admitted_paths_ and not budget
        return self._revised(
            revision.choose(self._model, "hard") if is_withdrawn else self._model, budget
        )

    def veto(self, *, paths: int | Iterable[int] = (), concepts: str | Iterable[str] = ()) -> Self:
        """A new model without these paths' leaky splits, nor any leaky split on these concepts.

        Such a path is no longer admitted. A head reads every concept, so the veto of one withdraws
        it from all paths; admitted again, it is judged and run without that concept's confidence.
        A veto that finds no such split in use warns. `describe()["revisions"]` lists what went.
        """
        check_is_fitted(self)
        names = [concepts] if isinstance(concepts, str) else concepts
        return self._revised(revision.veto(self._model, _listed(paths), names), self.max_tree_gain)

    def choose(self, uses: str | Mapping[int, str]) -> Self:
        """A new model whose paths, all or by id, use `hard`, `sequential`, `joint` or `head`.

        The other sub-trees are kept for later choices, and `max_tree_gain` still holds.
        """
        check_is_fitted(self)
        return self._revised(revision.choose(self._model, uses), self.max_tree_gain)

    def _revised(self, model: MixedTree, budget: float | None) -> Self:
        revised = copy.copy(self)
        revised.max_tree_gain = budget
        return revised._adopt(revision.limit(model, budget))

    def describe(self) -> Json:
        """The merged tree, its paths and its leaky splits as plain data."""
        content = description_of(self).to_dict()
        del content["format_version"]
        return content

    def save(self, path: PathLike) -> None:
        """Write the model as versioned JSON, which `conceptleak.load` opens."""
        check_is_fitted(self)
        model_file.check_name(path)
        function = self._model.head and self._model.head.function
        if self.admitted_paths_ and not isinstance(function, LinearHead | None):
            warnings.warn(
                f"A model file holds no code, so the head, a {type(function).__name__}, is left "
                "out. The loaded model needs its predictions with the rows, or to admit it again.",
                ConceptLeakWarning,
                stacklevel=2,
            )
        write_json(path, model_file.store(self._model, self.get_params()), indent=None)

    def export_onnx(self, path: PathLike) -> None:
        """Write an ONNX model from float64 `scores` to `label`, `probabilities` and `path`.

        A model with admitted paths adds its linear head, `uses_head` and `rule_agrees`.
        It needs onnxruntime 1.21 or later.
        """
        from conceptleak.mixed.onnx_graph import tree_model

        check_is_fitted(self)
        write_bytes(path, tree_model(self._model).SerializeToString())

    @classmethod
    def _from_stored(cls, stored: Json, file: str | None = None) -> Self:
        model, parameters = model_file.restore(stored, file)
        return cls(**parameters)._adopt(model)

    __setstate__ = pickling.refuse_state

    def __reduce__(self) -> tuple[Any, ...]:
        own = {key: part for key, part in vars(self).items() if key != "_model" and key[-1] != "_"}
        subclass = None if type(self) is MixedTreeClassifier else type(self)
        if not hasattr(self, "_model"):
            return pickling.reduced("estimator", attributes=own, subclass=subclass)
        # Classes, parameters and head may be more than JSON can hold, and go as they are.
        numbered = replace(self._model, classes=np.arange(len(self.classes_)))
        parameters = self.get_params() | {"class_weight": None}
        model = model_file.store(numbered, parameters)
        head = self._model.head and self._model.head.function
        parts = {"model": model, "classes": self.classes_}
        parts |= {} if isinstance(head, LinearHead | None) else {"head": head}
        return pickling.reduced("estimator", attributes=own, subclass=subclass, **parts)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Generic checks pass no concepts, and so see a tree on thresholded features.
        tags.classifier_tags.poor_score = True
        return tags


def fitted_tree(model: object) -> MixedTree:
    """The tree inside a classifier that a user passed."""
    if not isinstance(model, MixedTreeClassifier):
        raise InputError(f"The model is a {type(model).__name__}. Pass a MixedTreeClassifier.")
    check_is_fitted(model)
    return model._model


def _labels(X: Any, y: Any, n_rows: int) -> Array:
    if y is None and isinstance(X, ConceptData) and X.labels is not None:
        y = inputs.labels_of(X, "X")
    if y is None:
        raise InputError("There are no labels to score against. Pass them as y.")
    return arrays.as_vector(y, "labels", n_rows)


def _listed(paths: int | Iterable[int]) -> Iterable[int]:
    return paths if isinstance(paths, Iterable) else [paths]


def description_of(model: MixedTreeClassifier) -> ModelDescription:
    """What `describe` gives, typed."""
    return description.describe(fitted_tree(model), model, file_of(model))


def kept_in(model: MixedTreeClassifier, file: PathLike) -> MixedTreeClassifier:
    """The same model, whose reports name this file in the commands that they suggest."""
    model._file = str(file)
    return model


def file_of(model: MixedTreeClassifier) -> str | None:
    return getattr(model, "_file", None)


def remember_reading(model: MixedTreeClassifier, flags: dict[str, str]) -> None:
    """Keep in a fitted model the flags by which a command read its rows."""
    model._adopt(replace(fitted_tree(model), reading=flags or None))
