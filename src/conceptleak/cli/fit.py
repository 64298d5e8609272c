"""conceptleak fit"""

from __future__ import annotations

from pathlib import Path

from conceptleak.cli.common import check_outputs, wrote
from conceptleak.cli.inputs import InputOptions
from conceptleak.cli.model_options import ModelOptions
from conceptleak.cli.rows import read_training_rows


def fit(
    *files: Path,
    out: Path,
    min_samples_leaf: int | str = "auto",
    joint: Path | None = None,
    tree: ModelOptions = ModelOptions(),
    options: InputOptions = InputOptions(),
) -> None:
    """Fit a mixed tree: hard rules, and the leakage that you admit.

    Args:
        files: Predictions: concept scores, true concepts and labels. Several files are stacked.
        out: Where to save the model, as JSON.
        min_samples_leaf: The fewest rows in a leaf. auto is a fortieth of the rows, at most 150.
        joint: A joint encoder's scores for the same rows. Sub-trees are then grown on both
            encoders.
    """
    from conceptleak.report.rendering import render

    check_outputs([out], [*options.paths(files), joint, tree.calibration_file])
    data = read_training_rows(files, options, joint)
    model = tree.classifier(data, min_samples_leaf)
    model.fit(data, calibration_data=tree.calibration_data(options))
    model.save(out)
    render(model).print()
    wrote(out)
