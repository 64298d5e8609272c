"""The owner's decisions about a fitted model: vetoes, a budget, and each path's sub-tree."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Literal

import numpy as np

from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.types import Bools
from conceptleak.findings.model import RemovedSplit, Revision
from conceptleak.mixed.model import ENCODERS, HARD, MixedTree
from conceptleak.mixed.pruning import within_budget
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
    for subject, target in targets.items():
        if not (struck(model.forest, *target) & model.in_use).any():
            message = f"The veto of {subject} removes nothing: it has no leaky split in use."
            warnings.warn(message, ConceptLeakWarning, stacklevel=3)
        kept = revised.cut(~struck(revised.forest, *target))
        revised = _recorded(revised, kept, "veto", subject)
    return replace(revised, vetoes=tuple(dict.fromkeys([*model.vetoes, *targets])))


def limit(model: MixedTree, budget: float | None) -> MixedTree:
    """Keep the most useful leaky splits within this many bits."""
    if budget is None or budget >= model.tree_gain:
        return model
    subject = np.format_float_positional(float(budget), trim="-")
    return _recorded(model, within_budget(model, budget), "budget", subject)


def choose(model: MixedTree, uses: str | Mapping[int, str]) -> MixedTree:
    """Set each named path, or all of them, to `hard`, `sequential` or `joint`."""
    available = {"hard": HARD, **{ENCODERS[index]: index for index in range(len(model.encoders))}}
    chosen = model.uses.copy()
    by_path = dict.fromkeys(range(len(chosen)), uses) if isinstance(uses, str) else uses
    for path, use in by_path.items():
        if use not in available:
            raise InputError(
                f'A path cannot use "{use}". This model has {quoted(available)}.'
                + ("\nFit it with a joint encoder's scores too." if use == "joint" else "")
            )
        chosen[_check_path(model, path)] = available[use]
    changed = np.flatnonzero(chosen != model.uses)
    if not len(changed):
        return model
    subjects = []
    for use, index in available.items():
        if len(paths := changed[chosen[changed] == index]):
            named = f"path{'s' * (len(paths) > 1)} {', '.join(map(str, paths))}"
            subjects.append(f"{'all paths' if (chosen == index).all() else named}: {use}")
    return _recorded(model, replace(model, uses=chosen), "use", "; ".join(subjects))


def _recorded(
    before: MixedTree, after: MixedTree, action: Literal["veto", "budget", "use"], subject: str
) -> MixedTree:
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
    )
    return replace(after, revisions=(*before.revisions, revision))


def _leaky_splits(model: MixedTree) -> dict[tuple[float, ...], int]:
    """The node of each leaky split in use, by what names it however the nodes are numbered."""
    tree = model.tree
    nodes = np.flatnonzero(tree.is_leaky)
    parts = (model.path_of_node, tree.column, tree.threshold, tree.n_rows, tree.gain_bits)
    keys = zip(*(part[nodes].tolist() for part in parts), strict=True)
    return dict(zip(keys, nodes.tolist(), strict=True))


def _check_path(model: MixedTree, path: object) -> int:
    if not isinstance(path, Integral) or not 0 <= int(path) < model.hard.n_paths:
        raise InputError(f"There is no path {path!r}. They run from 0 to {model.hard.n_paths - 1}.")
    return int(path)
