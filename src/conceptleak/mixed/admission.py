"""Which paths the user's own head decides: those where it gains most for each row."""

from __future__ import annotations

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from conceptleak.data.arrays import column_names
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.head import adapt_head
from conceptleak.data.schema import JOINT_PREFIX
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.findings.evaluation import FrontierPoint
from conceptleak.mixed.checks import is_training
from conceptleak.mixed.decisions import Decisions, by_head, decide, head_rows
from conceptleak.mixed.evaluation import measure
from conceptleak.mixed.head import OwnHead, as_linear, form_of, order_of
from conceptleak.mixed.inputs import model_scores
from conceptleak.mixed.model import HARD, MixedTree
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.report.results import Frontier

_FRONTIER_STEPS = 20
# By this many standard errors a head must trail the rules, to be doubted. Decides only a warning.
_CLEAR_Z = 3.0


def with_head(model: MixedTree, given: Any, scores: Floats, codes: Ints, head: Any) -> MixedTree:
    """The hard rules, holding a head that was judged on these rows. No path is admitted yet."""
    model = replace(model, uses=np.full_like(model.uses, HARD))
    model = replace(model, head=_unjudged(model, given, scores, codes, head))
    assert model.head is not None
    every, n_paths = np.arange(len(codes)), model.hard.n_paths
    rules = decide(model, given, scores, None)
    own = rules.overruled(every, *by_head(model, given, scores, None, every))
    is_right = np.stack([rules.codes, own.codes]) == codes
    better = is_right[1].astype(np.float64) - is_right[0]
    if better.sum() < -_CLEAR_Z * np.sqrt(better @ better):
        warnings.warn(
            f"The head gets {is_right[1].mean():.1%} of these rows right, and the rules "
            f"{is_right[0].mean():.1%}. Check the order of its columns and classes, and whether it "
            "reads logits or probabilities.",
            ConceptLeakWarning,
            stacklevel=3,
        )
    is_rare = Outcomes(codes, codes, model.classes.tolist(), {}).leading_metric != "accuracy"
    if model.class_weights is not None:
        better *= model.class_weights.take(codes, mode="clip")
    elif is_rare and (own.probabilities % 1).any():
        # With a rare outcome, a head can tell risks far better and hardly change a class.
        better = _brier_scores(rules, codes) - _brier_scores(own, codes)
    judged = replace(
        model.head,
        n_rows=np.bincount(rules.paths, minlength=n_paths),
        gains=np.bincount(rules.paths, better, n_paths).astype(np.float64),
        hits=np.stack([np.bincount(rules.paths[right], minlength=n_paths) for right in is_right]),
    )
    frontier = head_frontier(replace(model, head=judged), given, scores, codes)
    return replace(model, head=replace(judged, frontier=frontier))


def _brier_scores(decisions: Decisions, codes: Ints) -> Floats:
    shares = decisions.probabilities
    return np.asarray(((shares - (codes[:, None] == np.arange(shares.shape[1]))) ** 2).sum(axis=1))


def _unjudged(model: MixedTree, given: Any, scores: Floats, codes: Ints, head: Any) -> OwnHead:
    rows = as_head_reads(model, given, scores)
    if head is None and rows.predictions is None:
        raise InputError(
            "There is no head to admit.\nPass head= (--head), or rows that hold its predictions."
        )
    adapted = None if head is None else adapt_head(head, rows)
    stated = given.class_order if adapted and isinstance(given, ConceptData) else None
    if adapted and adapted.classes is not None:
        stated = adapted.classes
    order = order_of(stated, model.classes)
    counts: Any = dict.fromkeys(("n_rows", "gains", "hits"), np.zeros(0, dtype=np.intp))
    own = OwnHead(
        function=head,
        columns=rows.schema.names,
        extra={name: part.shape[1] for name, part in rows.extra.items() if adapted},
        order=order,
        reads_scores=not adapted or adapted.parts != "extra",
        form=form_of(adapted(rows) if adapted else rows.predictions, model.classes, codes, order),
        typical=_typical_scores(model, scores),
        **counts,
    )
    return as_linear(own, rows, model.classes) if adapted else own


def as_head_reads(model: MixedTree, given: Any, scores: Floats | None = None) -> ConceptData:
    """As in an audit, a head reads the rows' own columns. It knows no concept that a rule added."""
    data = given if isinstance(given, ConceptData) else None
    names = model.given_columns or model.encoder_names
    if data is not None and set(model.encoder_names) <= set(data.names):
        names = data.names
    elif set(names) <= set(header := column_names(given) or ()):
        names = sorted(names, key=list(header).index)
    derived = {rule.name for rule in model.derived}
    columns = tuple(n for n in names if n not in derived and not n.startswith(JOINT_PREFIX))
    extra = {name: part.shape[1] for name, part in data.extra.items()} if data else {}
    scores = model_scores(given, model) if scores is None else scores
    return head_rows(model, given, scores, columns, extra)


def _typical_scores(model: MixedTree, scores: Floats) -> Floats:
    """A state that no row shows mirrors the other one in the cutoff."""
    encoder, schema = model.encoders[model.router], model.schema
    own = model.scores_of(scores, model.router)
    is_present = encoder.levels(own)[:, schema.concept_of_column] == schema.level_of_column
    means = np.ma.stack(
        [
            np.ma.masked_invalid(np.where(state, own, np.nan).astype(np.float64)).mean(axis=0)
            for state in (~is_present, is_present)
        ]
    )
    mirrored = (2 * encoder.cutoffs - means[::-1]).filled(0.0)
    typical: Floats = np.where(np.ma.getmaskarray(means), mirrored, means.data)
    return typical.clip(0, 1) if encoder.scale == "probability" else typical


def _ranked(model: MixedTree, gains: Array) -> Ints:
    """The paths that are not vetoed and where the head gains, most for each row first."""
    assert model.head is not None
    order = np.argsort(-gains / np.maximum(model.head.n_rows, 1), kind="stable")
    return order[((gains > 0) & ~model.is_path_vetoed)[order]]


def within_share(model: MixedTree, share: Any) -> Bools:
    """Each path in turn that still fits. A share of 1 is the head itself, gain or not."""
    assert model.head is not None
    if _checked_share("max_share", share) == 1:
        return ~model.is_path_vetoed
    n_rows, admitted = model.head.n_rows, np.zeros(model.hard.n_paths, dtype=np.bool_)
    room = share * n_rows.sum()
    for path in _ranked(model, model.head.gains):
        admitted[path] = n_rows[path] <= room
        room -= n_rows[path] * admitted[path]
    return admitted


def reaching(model: MixedTree, accuracy: Any) -> Bools:
    """The fewest paths, in turn, with which the judged rows reach this accuracy."""
    assert model.head is not None
    by_rule, by_own = model.head.hits
    order = _ranked(model, by_own - by_rule)
    reached = np.cumsum([by_rule.sum(), *(by_own - by_rule)[order]]) / model.head.n_rows.sum()
    if reached.max() < _checked_share("target_accuracy", accuracy):
        raise InputError(
            f"No choice of paths reaches an accuracy of {accuracy:g} on these rows. The most is "
            f"{np.floor(reached.max() * 1e4) / 1e4:g}.\nAsk for less, or admit a better head."
        )
    return np.isin(np.arange(len(by_rule)), order[: np.argmax(reached >= accuracy)])


def _checked_share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} cannot be {value!r}. Use a share from 0 to 1, such as 0.5.")
    return float(value)


def head_frontier(
    model: MixedTree, given: Any, scores: Floats, codes: Ints, n_steps: int = _FRONTIER_STEPS
) -> Frontier:
    """What these rows score at each `max_share`, from the hard rules to the head."""
    rules = decide(replace(model, uses=np.full_like(model.uses, HARD)), given, scores, None)
    shares, choices = by_head(model, given, scores, None, np.arange(len(codes)))
    points: dict[bytes, FrontierPoint] = {}
    for step in range(n_steps + 1):
        admitted = within_share(model, max_share := round(step / n_steps, 4))
        if admitted.tobytes() not in points:
            rows = np.flatnonzero(admitted[rules.paths])
            points[admitted.tobytes()] = FrontierPoint(
                tree_gain_bits=0.0,
                n_leaky_splits=0,
                max_share=max_share,
                admitted_share=len(rows) / len(codes),
                n_admitted_paths=int(admitted.sum()),
                **vars(measure(rules.overruled(rows, shares[rows], choices[rows]), codes)),
            )
    return Frontier(
        n_rows=len(codes),
        points=list(points.values()),
        soft=None,
        on_training_rows=is_training(model, scores),
    )
