"""Task accuracy as a person corrects more and more concepts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.annotated import annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.kinds import require_plain
from conceptleak.data.progress import track
from conceptleak.data.rows import group_codes
from conceptleak.data.scales import cutoffs_of, to_logits
from conceptleak.data.schema import LEVEL_SEPARATOR, ConceptSchema
from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.mixed.classifier import MixedTreeClassifier, fitted_tree
from conceptleak.mixed.inputs import labels_of
from conceptleak.mixed.training_rows import plain_rows
from conceptleak.report.results import InterventionCurves
from conceptleak.stats.influence import Estimate
from conceptleak.studies.correctors import Corrector, head_corrector, tree_corrector


def intervention_curves(
    data: ConceptData,
    *,
    model: MixedTreeClassifier | None = None,
    heads: Any = None,
    intervene: Mapping[str, Callable[[Bools], Any]] | Callable[[Bools], Any] | None = None,
    train: ConceptData | None = None,
    by: Literal["concept", "group"] | Mapping[str, Sequence[str]] = "concept",
    order: str | Sequence[str] = "random",
    metric: Literal["accuracy", "balanced_accuracy"] = "accuracy",
    n_repeats: int = 3,
    random_state: int | None = 0,
) -> InterventionCurves:
    """Replace 0, 1, ... concepts of held-out rows by the truth, and score each predictor.

    Args:
        model: gives the curves `hard` and `mixed`, and with `train` also `soft`.
        heads: a head as `audit` takes it, or several by name. A corrected probability is 0 or 1.
            A corrected logit or raw score is a confident one among the rows with that true state,
            in `train` or else in `data`.
        intervene: for a model that corrects in its own way, a function, or several by name, from
            a (rows, columns) mask of the corrected cells to the predictions for `data`.
        by: what one step corrects: a `concept`; a `group`, whose names agree before `::`; or one
            of these lists of concepts, by name. A concept in no list is a step of its own.
        order: `random`, drawn for each row; `shared`, one random order for all rows; `uncertain`
            first; or the names of the steps to take. Random orders are drawn `n_repeats` times.

    Example:
        >>> import conceptleak as cl
        >>> train, test = (cl.datasets.make_world("on", 2000, random_state=n).data for n in (0, 1))
        >>> list(cl.intervention_curves(test, model=cl.MixedTreeClassifier().fit(train)).accuracy)
        ['hard', 'mixed']
    """
    labels_of(data, "data")
    if not isinstance(model, MixedTreeClassifier | None):
        raise InputError(
            f"model= takes a MixedTreeClassifier, not a {type(model).__name__}. Pass it as heads=."
        )
    data = replace(data, label_kind="classes")
    heads, callbacks = _by_name(heads, "head"), _by_name(intervene, "model")
    # A tree needs whole truth, and a callback answers for every row of `data`.
    if model is not None and not callbacks:
        data = plain_rows(data, "intervention_curves")[0]
    if model is not None and isinstance(train, ConceptData) and not train.is_plain_truth:
        train = annotated(train).data
    labels = labels_of(data, "data")
    _check(data, model, [*heads, *callbacks], metric, n_repeats)
    schema = data.schema if model is None else model.schema_
    correctors: list[Corrector] = []
    if model is not None:
        correctors.append(tree_corrector(model, data, train))
    if heads or callbacks:
        correctors.append(head_corrector(heads, callbacks, data, schema, train))

    names, step_of = _steps(schema, by)
    turns = _turns(data, schema, names, step_of, order, n_repeats, random_state)
    n_corrected = list(range(1 + len(names if isinstance(order, str) else order)))
    strata = arrays.encode(labels)[1] if metric == "balanced_accuracy" else np.zeros(len(data), int)
    groups = group_codes(data)
    points: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    for count in track(n_corrected, "Correcting concepts"):
        for correct in correctors:
            repeats = [correct(turn[:, step_of] < count) for turn in turns]
            for name in repeats[0]:
                is_right = np.array([repeat[name] for repeat in repeats])
                points[name].append(_band(is_right, strata, groups, order == "shared"))
    accuracy, low, high = (
        {name: [point[part] for point in curve] for name, curve in points.items()}
        for part in range(3)
    )
    return InterventionCurves(
        order=order if isinstance(order, str) else "given",
        n_corrected=n_corrected,
        accuracy=accuracy,
        low=low,
        high=high,
        metric=metric,
        unit="concepts" if by == "concept" else "groups",
        model_digest=None if model is None else fitted_tree(model).digest,
    )


def _by_name(given: Any, default: str) -> dict[str, Any]:
    return dict(given) if isinstance(given, Mapping) else {} if given is None else {default: given}


def _check(data: ConceptData, model: Any, names: list[str], metric: str, n_repeats: int) -> None:
    if data.concepts is None:
        raise InputError("Corrections need the true concepts, and these rows have none.")
    # A head's unknown cells simply stay as they are.
    is_graded = bool(data.schema.columns_of_kind("ordinal", "continuous"))
    require_plain(data, "intervention_curves", truth=is_graded or model is not None)
    if model is None and not names:
        raise InputError("There is nothing to correct. Pass model=, heads= or intervene=.")
    names = names if model is None else [*names, "hard", "mixed", "soft"]
    if taken := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two curves are named {quoted(taken)}. Rename that head.")
    if metric not in ("accuracy", "balanced_accuracy"):
        raise InputError(f'There is no metric "{metric}". Use accuracy or balanced_accuracy.')
    if not isinstance(n_repeats, Integral) or n_repeats < 1:
        raise InputError(f"n_repeats cannot be {n_repeats}. Use 1 or more.")


def _steps(schema: ConceptSchema, by: str | Mapping[str, Sequence[str]]) -> tuple[list[str], Ints]:
    """The steps' names, and each concept's step."""
    names = [concept.name for concept in schema.concepts]
    if isinstance(by, Mapping):
        members = [
            (schema.index(member), str(group))
            for group, listed in by.items()
            for member in ([listed] if isinstance(listed, str) else listed)
        ]
        if len(dict(members)) < len(set(members)):
            raise InputError("by= has a concept in two groups. List each concept once.")
        for index, group in members:
            names[index] = group
    elif by == "group":
        names = [name.partition(LEVEL_SEPARATOR)[0] for name in names]
    elif by != "concept":
        raise InputError(f"by is {by!r}. Use concept, group, or lists of concepts by name.")
    position = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return list(position), np.array([position[name] for name in names])


def _turns(
    data: ConceptData,
    schema: ConceptSchema,
    names: list[str],
    step_of: Ints,
    order: str | Sequence[str],
    n_repeats: int,
    seed: int | None,
) -> list[Ints]:
    """For each order, when each row takes each step: (rows, steps)."""
    rng, shape = np.random.default_rng(seed), (len(data), len(names))
    priorities: list[Floats]
    if not isinstance(order, str):
        if not set(order) <= set(names) or len(set(order)) < len(order):
            raise InputError(f"order must name steps, each once. They are {quoted(names, 12)}.")
        places = [list(order).index(name) if name in order else np.inf for name in names]
        priorities = [np.array([places])]
    elif order in ("random", "shared"):
        priorities = [
            rng.random(shape if order == "random" else (1, shape[1])) for _ in range(n_repeats)
        ]
    elif order == "uncertain":
        margins = _margins(data, schema)
        least = [margins[:, step_of == step].min(axis=1) for step in range(len(names))]
        priorities = [np.column_stack(least)]
    else:
        raise InputError(f'There is no order "{order}". Use random, shared, uncertain or a list.')
    turns = (draw.argsort(axis=1, kind="stable").argsort(axis=1) for draw in priorities)
    return [np.broadcast_to(turn, shape) for turn in turns]


def _band(
    is_right: Bools, strata: Ints, groups: Ints, is_shared: bool
) -> tuple[float, float, float]:
    """The mean over (orders, rows), with `strata` weighted alike, and its 95 % interval.

    An order drawn for each row varies with the row. One that all rows share adds its own variance.
    """
    sizes = np.bincount(strata)
    weights, by_row = 1 / (len(sizes) * sizes[strata]), is_right.mean(axis=0)
    means = np.bincount(strata, by_row) / sizes
    estimate = Estimate.of_rows(float(means.mean()), weights * (by_row - means[strata]), groups)
    if is_shared and len(is_right) > 1:
        estimate = estimate.with_draws(is_right @ weights)
    low, high = np.clip(estimate.interval(), 0, 1).tolist()
    return estimate.value, low, high


def _margins(data: ConceptData, schema: ConceptSchema) -> Floats:
    """(rows, concepts): the log-odds of the likeliest level against the next."""
    scores = data.scores
    if set(schema.names) <= set(data.names):
        scores = arrays.select_columns(scores, data.names, schema.names, "data")
    logits = to_logits(scores, data.scale, schema)
    if data.scale != "probability":
        binary = schema.columns_of_kind("binary")
        logits[:, binary] -= cutoffs_of(data.scale, schema)[binary]

    def margin(columns: tuple[int, ...]) -> Floats:
        ranked = np.sort(logits[:, list(columns)], axis=1)
        return np.abs(ranked[:, 0]) if len(columns) == 1 else ranked[:, -1] - ranked[:, -2]

    return np.column_stack([margin(concept.columns) for concept in schema.concepts])
