"""conceptleak fit"""

from __future__ import annotations

from pathlib import Path

from conceptleak.cli.common import Force
from conceptleak.cli.features import AcceptOptions
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.model_options import ModelOptions
from conceptleak.cli.results import Verbose, save_and_show
from conceptleak.cli.rows import beside_joint, flags_to_remember, read_training_rows
from conceptleak.data.errors import InputError
from conceptleak.io.outputs import SAVED_MODEL, check_outputs


def fit(
    *files: Path,
    out: Path,
    min_samples_leaf: int | str = "auto",
    joint: Path | None = None,
    verbose: Verbose = False,
    force: Force = False,
    tree: ModelOptions = ModelOptions(),
    new: AcceptOptions = AcceptOptions(),
    options: InputOptions = InputOptions(),
) -> None:
    """Fit a mixed tree: hard rules, and the leakage that you admit.

    Args:
        files: Predictions: concept scores, true concepts and labels. Several files are stacked.
        out: Where to save the model, as JSON. It remembers the flags that name columns.
        min_samples_leaf: The fewest rows in a leaf. auto is a fortieth of the rows, at most 150.
        joint: A joint encoder's scores for the same rows. Sub-trees are then grown on both
            encoders.
        verbose: Also list every path, and the whole tree.
    """
    from conceptleak.mixed.classifier import remember_reading
    from conceptleak.mixed.model_file import check_name

    check_name(out)
    inputs = options.paths(*files, joint, tree.calibration_file, new.accept, new.features)
    check_outputs([out], inputs, kind=("model", SAVED_MODEL), force=force)
    if new.accept is not None and (joint or tree.calibration_file):
        raise InputError(
            "--accept takes one encoder's rows. Leave out --joint and --calibration-file."
        )
    data = read_training_rows(files, options, with_joint=not (joint or new.accept))
    data = beside_joint(new.added_to(data, files[0], options.id), joint, options)
    model = tree.classifier(data, min_samples_leaf)
    model.fit(data, calibration_data=tree.calibration_data(options))
    remember_reading(model, flags_to_remember(options))
    save_and_show(model, out, data, verbose=verbose, is_training=True)
