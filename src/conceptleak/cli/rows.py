"""The rows that a command fits on or predicts: from files of scores, or from raw inputs."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Group, Parameter

from conceptleak.cli.common import Repeated, pairs
from conceptleak.cli.inputs import InputOptions, read_input, read_joint
from conceptleak.data.errors import ConceptLeakWarning, InputError
from conceptleak.data.text import printable

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.mixed.classifier import MixedTreeClassifier

_IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def read_rows(
    files: Sequence[Path],
    options: InputOptions,
    *,
    model: MixedTreeClassifier | None = None,
    joint: Path | None = None,
    need_labels: bool = True,
) -> ConceptData:
    """Read the columns that `model` needs, or all of them, with a joint encoder's beside them."""
    from conceptleak.mixed.joint import with_joint

    names = None
    if model is not None:
        names = list(model.schema_.names)
        has_joint = model.n_features_in_ > len(names)
        if joint is not None and not has_joint:
            raise InputError("The model was fitted on one encoder, so it has no use for --joint.")
        if has_joint and joint is None:
            names = model.feature_names_in_.tolist()
    data = read_input(
        files,
        options,
        need_labels=need_labels,
        names=names,
        with_joint=model is None and joint is None,
    )
    for notice in data.notices:
        warnings.warn(notice.message, ConceptLeakWarning, stacklevel=2)
    if joint is not None:
        return with_joint(data, read_joint([joint], data, options))
    return data


def read_training_rows(
    files: Sequence[Path], options: InputOptions, joint: Path | None
) -> ConceptData:
    data = read_rows(files, options, joint=joint)
    if data.concepts is None:
        raise InputError(
            "No true concepts were found, and the hard tree is grown on them.\n"
            "Add a NAME_true column for each concept, or name their file with --truth."
        )
    return data


@Parameter(name="*", group=Group.create_ordered("Predicting"))
@dataclass(frozen=True, kw_only=True)
class PredictionOptions:
    """What to predict from.

    Attributes:
        joint: A joint encoder's scores for the same rows, if the model was fitted on two encoders.
            With --encoder, the joint encoder's folder.
        encoder: A folder that conceptleak train wrote. The files are then raw images or records.
        correct: CONCEPT=VALUE: a person's correction for all rows. May be repeated.
        corrections: A table of corrections: a column for each corrected concept, blank where there
            is none, and either an id column or one row for each case.
    """

    joint: Path | None = None
    encoder: Path | None = None
    correct: Repeated = ()
    corrections: Path | None = None

    def paths(self) -> list[Path | None]:
        return [self.joint, self.corrections, *(self.encoder.glob("*") if self.encoder else [])]

    def read(
        self, files: Sequence[Path], options: InputOptions, model: MixedTreeClassifier
    ) -> tuple[ConceptData, dict[str, Any] | None]:
        """The rows, and any corrections of their concepts."""
        if self.encoder is None:
            if images := [file for file in files if file.suffix.lower() in _IMAGE_SUFFIXES]:
                raise InputError(
                    f"{images[0]} is a binary image file, and the tree reads concept scores.\n"
                    "To predict from raw inputs, name a trained encoder's folder with --encoder."
                )
            data = read_rows(files, options, model=model, joint=self.joint, need_labels=False)
        else:
            from conceptleak.training.raw_inputs import score_raw_inputs

            defaults = vars(InputOptions())
            flags = {
                name: value for name, value in vars(options).items() if value != defaults[name]
            }
            data = score_raw_inputs(self.encoder, files, self.joint, tree=model, flags=flags)
            for line in data.source["summary"]:
                print(printable(line), file=sys.stderr)
        corrections: dict[str, Any] = {}
        if self.corrections is not None:
            from conceptleak.io.tables.corrections import read_corrections_table

            corrections = read_corrections_table(self.corrections, data, model.schema_, options.id)
        corrections |= pairs(self.correct, "--correct", "CONCEPT=VALUE")
        return data, corrections or None
