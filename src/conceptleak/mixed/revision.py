"""The owner's decisions about a fitted model: vetoes, and which sub-tree each path uses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.mixed.model import ENCODERS, HARD, MixedTree


def veto(model: MixedTree, paths: Iterable[int], concepts: Iterable[str]) -> MixedTree:
    """Drop, from every encoder's sub-trees, these paths' splits and these concepts' leaky ones."""
    path_ids = [_check_path(model, path) for path in paths]
    names = list(concepts)
    if not path_ids and not names:
        raise InputError("There is nothing to veto. Name paths, concepts or both.")
    forest = model.forest
    struck = np.isin(forest.root_index % model.hard.n_paths, path_ids)
    struck |= forest.is_leaky & np.isin(forest.concept, [model.schema.index(n) for n in names])
    reasons = [*(f"path {path}" for path in path_ids), *(f"concept {name}" for name in names)]
    return replace(model.cut(~struck), vetoes=tuple(dict.fromkeys([*model.vetoes, *reasons])))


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
    return replace(model, uses=chosen)


def _check_path(model: MixedTree, path: object) -> int:
    if not isinstance(path, Integral) or not 0 <= int(path) < model.hard.n_paths:
        raise InputError(f"There is no path {path!r}. They run from 0 to {model.hard.n_paths - 1}.")
    return int(path)
