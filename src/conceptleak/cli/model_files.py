"""How the model's commands open, save and show it."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from conceptleak.cli.common import wrote
from conceptleak.cli.results import render
from conceptleak.data.errors import ConceptLeakWarning

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.mixed.classifier import MixedTreeClassifier


def open_model(file: Path) -> MixedTreeClassifier:
    from conceptleak.loading import load_model
    from conceptleak.mixed.classifier import kept_in

    return kept_in(load_model(file), file)


def save_and_show(
    model: MixedTreeClassifier,
    out: Path,
    rows: ConceptData | None,
    *,
    verbose: bool,
    is_training: bool = False,
) -> None:
    """With the accuracy and the reliance on the `rows` that the command has just used."""
    from conceptleak.mixed.classifier import kept_in

    model.save(out)
    evaluation = None
    if rows is not None:
        with warnings.catch_warnings():
            # All that is doubtful about these rows has been said, and the answer names them.
            warnings.simplefilter("ignore", ConceptLeakWarning)
            evaluation = model.evaluate(rows)
        if is_training:
            evaluation = replace(evaluation, on_training_rows=True)
    render(kept_in(model, out), evaluation=evaluation).print(full=verbose)
    wrote(out)
