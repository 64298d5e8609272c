"""The rows that a command fits on or predicts: from files of scores, or from raw inputs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Group, Parameter

from conceptleak.cli.common import Repeated, as_flags, pairs, tell
from conceptleak.cli.features import read_feature_columns
from conceptleak.cli.inputs import InputOptions, read_input
from conceptleak.data.commands import arguments
from conceptleak.data.errors import ConceptLeakWarning, InputError

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData
    from conceptleak.mixed.classifier import MixedTreeClassifier

# The flags that say how a file is laid out. Those that pick rows or name files hold for one file.
_LAYOUT_FLAGS = ("scores", "id", "encoding", "concepts", "label")


def read_rows(
    files: Sequence[Path], options: InputOptions, need_labels: bool = True, with_joint: bool = False
) -> ConceptData:
    """As `read_input`, with a warning of each doubt that a tree does not settle for itself."""
    data = read_input(files, options, need_labels, with_joint)
    settled = ["numeric_labels", "training_rows"]
    settled += ["cutoff_moved", "levels_assumed"] if options.is_for_model else []
    for notice in data.notices:
        if notice.code not in settled:
            warnings.warn(notice.message, ConceptLeakWarning, stacklevel=2)
    return data


def read_training_rows(
    files: Sequence[Path], options: InputOptions, *, with_joint: bool = True
) -> ConceptData:
    """Rows with true concepts. `with_joint` keeps a second encoder's columns in the same file."""
    data = read_rows(files, options, with_joint=with_joint)
    if data.concepts is None:
        raise InputError(
            "No true concepts were found, and the hard tree is grown on them.\n"
            "Add a NAME_true column for each concept, or name their file with --truth."
        )
    return data


def beside_joint(data: ConceptData, joint: Path | None, options: InputOptions) -> ConceptData:
    from conceptleak.mixed.joint import with_joint

    return data if joint is None else with_joint(data, _read_joint(joint, data, options))


def _read_joint(path: Path, data: ConceptData, options: InputOptions) -> ConceptData:
    from conceptleak.io.predictions.companions import read_second_encoder

    joint, line = read_second_encoder(path, options, data)
    tell(line)
    return joint


def flags_to_remember(options: InputOptions) -> dict[str, str]:
    """Those that will also serve for the files that the model is later given."""
    from conceptleak.io.formats.opener import names_a_file

    kept = {name: value for name in _LAYOUT_FLAGS if (value := getattr(options, name))}
    for name in kept.keys() & {"id", "concepts", "label"}:
        if names_a_file(kept[name].partition("=")[0]):
            del kept[name]
    return kept | ({"scale": "raw"} if options.scale == "raw" else {})


def read_for_model(
    files: Sequence[Path],
    options: InputOptions,
    model: MixedTreeClassifier,
    *,
    joint: Path | None,
    features: Path | None,
    need_labels: bool = True,
    shares_features: bool = False,
    for_head: bool = False,
) -> ConceptData:
    """The columns that `model` needs: its encoders' scores, and the concepts that it derives.

    With `shares_features`, that table also serves other rows, so it must be joined by id.
    """
    from conceptleak.mixed.classifier import fitted_tree
    from conceptleak.mixed.derived import with_derived
    from conceptleak.mixed.joint import with_joint

    tree = fitted_tree(model)
    if joint is not None and len(tree.encoders) == 1:
        raise InputError("The model was fitted on one encoder, so it has no use for --joint.")
    if options.cutoff is not None:
        raise InputError(
            "The model keeps the cutoffs that it was fitted with. Give --cutoff to fit."
        )
    if features is not None and not tree.feature_names:
        raise InputError("The model has no rule on a feature, so it has no use for --features.")
    read = partial(_read_as_fitted, files, options, model, need_labels)
    if features is None:
        try:
            names = list(tree.schema.names) if joint else tree.input_columns
            if (for_head or model.admitted_paths_) and tree.given_columns and not joint:
                names = list(tree.given_columns)  # A head also reads the concepts without truth.
            return beside_joint(read(names), joint, options)
        except InputError:  # The accepted concepts may be absent, and are then computed.
            if not tree.derived:
                raise
    first = read(tree.encoder_names)
    columns = None
    if tree.feature_names:
        id_column = options.id or (tree.reading or {}).get("id")
        needs_ids = shares_features and features is not None
        columns = read_feature_columns(features or files[0], first, id_column, needs_ids=needs_ids)
        if features is None and not set(tree.feature_names) <= set(columns):
            columns = None
    data = with_derived(tree, first, columns)
    if joint is None:
        return data
    return with_joint(data, with_derived(tree, _read_joint(joint, first, options), columns, 1))


def _read_as_fitted(
    files: Sequence[Path],
    options: InputOptions,
    model: MixedTreeClassifier,
    need_labels: bool,
    names: list[str],
) -> ConceptData:
    """Read with the flags that the model remembers. New rows may lack ids, truth and labels."""
    from conceptleak.mixed.classifier import fitted_tree

    remembered = fitted_tree(model).reading or {}
    used: dict[str, Any] = {
        name: remembered[name]
        for name in _LAYOUT_FLAGS
        if name in remembered and not getattr(options, name)
    }
    if used:
        tell(f"Reading as when the model was fitted: {arguments(*as_flags(**used))}")
    optional = [name for name in used if name != "scores" and not (name == "label" and need_labels)]
    used |= {"columns": names, "model_classes": model.classes_.tolist(), "optional": optional}
    data = read_rows(files, replace(options, **used), need_labels)
    is_raw = remembered.get("scale") == "raw" and options.scale == "auto" and data.scale == "logit"
    return replace(data, scale="raw") if is_raw else data


def needs_row_numbers(data: ConceptData) -> bool:
    """Whether rows without ids were filtered, so that their positions no longer find them."""
    if data.ids is not None or data.row_numbers is None:
        return False
    return bool(data.row_numbers.tolist() != list(range(1, len(data) + 1)))


@Parameter(name="*", group=Group.create_ordered("Predicting"))
@dataclass(frozen=True, kw_only=True)
class PredictionOptions:
    """What to predict from.

    Attributes:
        joint: A joint encoder's scores for the same rows, if the model was fitted on two encoders.
            With --encoder, the joint encoder's folder.
        encoder: A folder that conceptleak train wrote. The files are then raw images or records.
        features: The table of features that the model's accepted proposals read. By default, the
            file of scores itself.
        correct: CONCEPT=VALUE: a person's correction for all rows. May be repeated.
        corrections: A table of corrections: a column for each corrected concept, blank where there
            is none, and either an id column or one row for each case.
    """

    joint: Path | None = None
    encoder: Path | None = None
    features: Path | None = None
    correct: Repeated = ()
    corrections: Path | None = None

    def paths(self) -> list[Path | None]:
        in_folder = self.encoder.glob("*") if self.encoder else []
        return [self.joint, self.features, self.corrections, *in_folder]

    def read(
        self, files: Sequence[Path], options: InputOptions, model: MixedTreeClassifier
    ) -> tuple[ConceptData, dict[str, Any] | None]:
        """The rows, and any corrections of their concepts."""
        from conceptleak.io.name_roles import IMAGE_SUFFIXES

        if self.encoder is None:
            if images := [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]:
                raise InputError(
                    f"{images[0]} is a binary image file, and the tree reads concept scores.\n"
                    "To predict from raw inputs, name a trained encoder's folder with --encoder."
                )
            data = read_for_model(
                files, options, model, joint=self.joint, features=self.features, need_labels=False
            )
        else:
            from conceptleak.training.raw_inputs import score_raw_inputs

            if self.features is not None:
                raise InputError(
                    "With --encoder, the records hold the features. Leave --features out."
                )
            data = score_raw_inputs([self.encoder, self.joint], model, files, options.keywords())
            tell(*data.source["summary"])
        corrections: dict[str, Any] = {}
        if self.corrections is not None:
            from conceptleak.io.tables.features import read_corrections_table

            corrections = read_corrections_table(self.corrections, data, model.schema_, options.id)
        corrections |= pairs(self.correct, "--correct", "CONCEPT=VALUE")
        return data, corrections or None
