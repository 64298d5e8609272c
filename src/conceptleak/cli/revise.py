"""conceptleak revise"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from conceptleak.cli.common import Repeated, check_outputs, pairs, wrote
from conceptleak.data.errors import ConceptLeakWarning, InputError


def revise(
    model: Path,
    /,
    *,
    out: Path,
    use: Repeated = (),
    veto_path: Annotated[tuple[int, ...], Parameter(negative="", show_default=False)] = (),
    veto_concept: Repeated = (),
    max_tree_gain: float | None = None,
) -> None:
    """Veto leaky splits, set a budget, or choose each path's encoder.

    Args:
        model: A saved mixed tree. It is left as it is.
        out: Where to save the revised model.
        use: hard, sequential or joint for every path, or PATH=USE for one. May be repeated.
        veto_path: Drop this path's leaky splits. May be repeated.
        veto_concept: Drop every leaky split on this concept. May be repeated.
        max_tree_gain: Then keep the most useful leaky splits within this many bits.
    """
    from conceptleak.cli.results import render
    from conceptleak.loading import load_model
    from conceptleak.mixed.model_file import check_name

    if not (use or veto_path or veto_concept) and max_tree_gain is None:
        raise InputError(
            "There is nothing to revise.\n"
            "Give --veto-path, --veto-concept, --use or --max-tree-gain."
        )
    check_name(out)
    check_outputs([out], [model])
    revised = load_model(model)
    if veto_path or veto_concept:
        revised = revised.veto(paths=veto_path, concepts=veto_concept)
    uses: dict[int, str] = {}
    for choice in use:
        if "=" not in choice:
            uses |= dict.fromkeys(range(revised.n_paths_), choice)
            continue
        ((path, path_use),) = pairs([choice], "--use", "PATH=USE").items()
        if not path.isdecimal():
            raise InputError(f'--use is "{choice}". Name a path by its number, as in 3=hard.')
        uses[int(path)] = path_use
    revised = revised.choose(uses)
    if max_tree_gain is not None:
        if max_tree_gain >= revised.tree_gain_:
            message = f"The budget removes nothing: the tree gain is {revised.tree_gain_:.4g} bits."
            warnings.warn(message, ConceptLeakWarning, stacklevel=1)
        revised = revised.prune(max_tree_gain)
    revised.save(out)
    render(revised).print()
    wrote(out)
