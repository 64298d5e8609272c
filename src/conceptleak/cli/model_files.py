"""How the model's commands open, save and show it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from conceptleak.cli.common import wrote
from conceptleak.cli.results import render
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.io.outputs import check_outputs

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.mixed.classifier import MixedTreeClassifier


def open_model(file: Path) -> MixedTreeClassifier:
    from conceptleak.loading import load_model
    from conceptleak.mixed.classifier import kept_in

    return kept_in(load_model(file), file)


def check_reports(
    outputs: Sequence[Path | None], inputs: Sequence[Path | None], kinds: Sequence[str], force: bool
) -> None:
    """A model's report is of the model's own kind, but may not take a saved model's place."""
    check_outputs(outputs, inputs, kind=kinds, force=force)
    for path in filter(None, outputs):
        if not force and path.is_file() and b'"hard_tree": {' in path.read_bytes():
            raise InputError(
                f"{path} is a saved model, and would be lost.\n"
                "Choose another output, or add --force to replace it."
            )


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
