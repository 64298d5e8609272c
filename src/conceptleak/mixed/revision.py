"""The owner's decisions about a fitted model: vetoes, a budget, and each path's sub-tree."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np

from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.types import Bools
from conceptleak.findings.model import Action, RemovedSplit, Revision
from conceptleak.mixed.model import ENCODERS, HARD, HEAD, MixedTree
from conceptleak.mixed.pruning import Pruner, without_subtrees
from conceptleak.trees.tree import Tree


def veto(model: MixedTree, paths: Iterable[int], concepts: Iterable[str]) -> MixedTree:
    """Drop, from every encoder's sub-trees, these paths' splits and these concepts' leaky ones."""
    targets = {f"path {path}": ("path", _check_path(model, path)) for path in paths}
    targets |= {f"concept {name}": ("concept", model.schema.index(name)) for name in concepts}
    if not targets:
        raise InputError("There is nothing to veto. Name paths, concepts or both.")

    def struck(forest: Tree, kind: str, index: int) -> Bools:
        owners = forest.root_index % model.hard.n_paths if kind == "path" else forest.concept
        return np.asarray(forest.is_leaky & (owners == index))

    revised = model
    for subject, (kind, index) in targets.items():
        # A path can also owe its class to the head, or to the rows that mistakes send there.
        is_taken = model.uses == HEAD
        if kind == "path":
            is_taken = (is_taken | model.is_recounted) & (np.arange(len(is_taken)) == index)
        elif is_taken.any():
            warnings.warn(
                f"The head reads {subject}, so no path is admitted any more. Admit it again: it is "
                "then judged, and run, on whether that concept holds and not on its score.",
                ConceptLeakWarning,
                stacklevel=3,
            )
        if not (is_taken.any() or (struck(model.forest, kind, index) & model.in_use).any()):
            message = f"The veto of {subject} removes nothing: it has no leaky split in use."
            warnings.warn(message, ConceptLeakWarning, stacklevel=3)
        kept = replace(
            revised.cut(~struck(revised.forest, kind, index)),
            uses=np.where(is_taken, HARD, revised.uses),
            head=replace(revised.head, frontier=None) if revised.head and kind == "path" else None,
        )
        revised = _recorded(revised, kept, "veto", subject)
    return replace(revised, vetoes=tuple(dict.fromkeys([*model.vetoes, *targets])))


def limit(model: MixedTree, budget: float | None) -> MixedTree:
    """Keep the most useful leaky splits within this many bits."""
    if budget is None or (budget >= model.tree_gain and (budget or not model.is_recounted.any())):
        return model
    pruned = Pruner(model).prune(budget) if budget else without_subtrees(model)
    return _recorded(model, pruned, "budget", np.format_float_positional(float(budget), trim="-"))


def admit(model: MixedTree, judged: MixedTree, admitted: Bools) -> MixedTree:
    """Give these paths to the head that `judged` holds, and all others to their rules."""
    assert judged.head is not None
    share = judged.head.n_rows[admitted].sum() / judged.head.n_rows.sum()
    subject = f"{admitted.sum():,} of {len(admitted):,} paths ({share:.0%} of the rows)"
    return _recorded(model, replace(judged, uses=np.where(admitted, HEAD, HARD)), "admit", subject)


def by_hand(model: MixedTree, paths: Iterable[int]) -> Bools:
    return np.isin(np.arange(len(model.uses)), [_check_admissible(model, path) for path in paths])


def choose(model: MixedTree, uses: str | Mapping[int, str]) -> MixedTree:
    """Set each named path, or all of them, to `hard`, `sequential`, `joint` or `head`."""
    available = {"hard": HARD, **{ENCODERS[index]: index for index in range(len(model.encoders))}}
    available |= {"head": HEAD} if model.head else {}
    chosen = model.uses.copy()
    by_path = dict.fromkeys(range(len(chosen)), uses) if isinstance(uses, str) else uses
    for path, use in by_path.items():
        if use not in available:
            raise InputError(
                f'A path cannot use "{use}". This model has {quoted(available)}.'
                + ("\nFit it with a joint encoder's scores too." if use == "joint" else "")
            )
        chosen[(_check_admissible if use == "head" else _check_path)(model, path)] = available[use]
    changed = np.flatnonzero(chosen != model.uses)
    if not len(changed):
        return model
    subjects = []
    for use, index in available.items():
        if len(paths := changed[chosen[changed] == index]):
            named = f"path{'s' * (len(paths) > 1)} {', '.join(map(str, paths))}"
            subjects.append(f"{'all paths' if (chosen == index).all() else named}: {use}")
    return _recorded(model, replace(model, uses=chosen), "use", "; ".join(subjects))


def _recorded(before: MixedTree, after: MixedTree, action: Action, subject: str) -> MixedTree:
    """`after`, with a note of how its leaky splits differ from those of `before`."""
    old, new = _leaky_splits(before), _leaky_splits(after)
    tree, share_bits = before.tree, before.share_bits(before.tree)
    removed, end_of_removed = [], 0
    for node in (node for key, node in old.items() if key not in new):
        removed.append(
            RemovedSplit(
                path=int(before.path_of_node[node]),
                text=before.upper_condition(node).text,
                n_rows=int(tree.n_rows[node]),
                share_bits=float(share_bits[node]),
                is_below_removed=node < end_of_removed,
            )
        )
        end_of_removed = max(end_of_removed, int(tree.end[node]))
    revision = Revision(
        action=action,
        subject=subject,
        gain_before_bits=before.tree_gain,
        gain_after_bits=after.tree_gain,
        removed=removed,
        n_added=len(new.keys() - old.keys()),
        n_withdrawn=int(np.sum((before.uses == HEAD) & (after.uses != HEAD))),
    )
    return replace(after, revisions=(*before.revisions, revision))


def _leaky_splits(model: MixedTree) -> dict[tuple[float, ...], int]:
    """The node of each leaky split in use, by what names it however the nodes are numbered."""
    tree = model.tree
    nodes = np.flatnonzero(tree.is_leaky)
    parts = (model.path_of_node, tree.column, tree.threshold, tree.n_rows, tree.gain_bits)
    keys = zip(*(part[nodes].tolist() for part in parts), strict=True)
    return dict(zip(keys, nodes.tolist(), strict=True))


def _check_admissible(model: MixedTree, path: object) -> int:
    if model.is_path_vetoed[index := _check_path(model, path)]:
        raise InputError(f"Path {index} was vetoed. To admit it, start from the model before that.")
    return index


def _check_path(model: MixedTree, path: object) -> int:
    if not isinstance(path, Integral) or not 0 <= int(path) < model.hard.n_paths:
        raise InputError(f"There is no path {path!r}. They run from 0 to {model.hard.n_paths - 1}.")
    return int(path)
