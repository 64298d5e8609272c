"""conceptleak revise"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from conceptleak.cli.common import Force, Repeated, pairs
from conceptleak.cli.inputs import HeadReads, InputOptions, open_model, read_head_for
from conceptleak.cli.results import Verbose, save_and_show
from conceptleak.cli.rows import read_for_model
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.io.outputs import SAVED_MODEL, check_outputs

_Paths = Annotated[tuple[int, ...], Parameter(negative="", show_default=False)]


def revise(
    model: Path,
    /,
    *,
    out: Path,
    admit: Path | None = None,
    head: str | None = None,
    head_reads: HeadReads = None,
    max_share: float | None = None,
    target_accuracy: float | None = None,
    admit_path: _Paths = (),
    use: Repeated = (),
    veto_path: _Paths = (),
    veto_concept: Repeated = (),
    max_tree_gain: float | None = None,
    joint: Path | None = None,
    features: Path | None = None,
    verbose: Verbose = False,
    force: Force = False,
    options: InputOptions = InputOptions(),
) -> None:
    """Admit your own head on some paths, veto leaky splits, or set a budget.

    Args:
        model: A saved mixed tree. It is left as it is.
        out: Where to save the revised model.
        admit: Labelled rows on which to judge your head, best those that it was not fitted on.
            Without --head, they hold its predictions, and so must all later rows.
        head: The weights of your linear head. They are saved with the model.
        max_share: Admit the paths where the head gains most, up to this share of the rows.
        target_accuracy: Or admit paths until the rows of --admit reach this accuracy.
        admit_path: Or admit this path. May be repeated.
        use: hard, sequential, joint or head for every path, or PATH=USE for one. May be repeated.
        veto_path: Drop this path's leaky splits, and never admit it. May be repeated.
        veto_concept: Let nothing read this concept's score. May be repeated.
        max_tree_gain: Then keep the most useful leaky splits within this many bits.
        joint: A joint encoder's scores for the rows of --admit, if the model has two encoders.
        features: The table of features that the model's accepted proposals read, for those rows.
        verbose: Also list every path, and the whole tree.
    """
    from conceptleak.mixed.admission import as_head_reads
    from conceptleak.mixed.classifier import fitted_tree
    from conceptleak.mixed.model_file import check_name

    n_ways = (max_share is not None) + (target_accuracy is not None) + bool(admit_path)
    if n_ways > 1 or (not n_ways and (admit or head)):
        raise InputError(
            "Say what to admit by one of --max-share, --target-accuracy and --admit-path."
        )
    if admit is None and (head or head_reads or joint or features or options != InputOptions()):
        raise InputError("A head is judged on labelled rows. Name their file with --admit.")
    if not (n_ways or use or veto_path or veto_concept) and max_tree_gain is None:
        raise InputError(
            "There is nothing to revise.\n"
            "Give --admit, --veto-path, --veto-concept, --use or --max-tree-gain."
        )
    check_name(out)
    inputs = options.paths(model, admit, head, joint, features)
    check_outputs([out], inputs, kind=("model", SAVED_MODEL), force=force)
    revised, rows, own = open_model(model), None, None
    if veto_path or veto_concept:
        revised = revised.veto(paths=veto_path, concepts=veto_concept)
    if admit is not None:
        rows = read_for_model(
            [admit], options, revised, joint=joint, features=features, for_head=True
        )
        own = read_head_for(as_head_reads(fitted_tree(revised), rows), head, head_reads)
    if n_ways:
        ways = {"max_share": max_share, "target_accuracy": target_accuracy}
        revised = revised.admit(rows, head=own, paths=admit_path or None, **ways)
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
        if max_tree_gain and max_tree_gain >= revised.tree_gain_:
            message = f"The budget removes nothing: the tree gain is {revised.tree_gain_:.4g} bits."
            warnings.warn(message, ConceptLeakWarning, stacklevel=1)
        revised = revised.prune(max_tree_gain)
    save_and_show(revised, out, rows, verbose=verbose)
