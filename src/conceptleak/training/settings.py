"""What a training run is told: by flags, by keywords, or by a TOML file. torch is not imported."""

from __future__ import annotations

import difflib
import math
import os
import reprlib
import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, get_type_hints

from conceptleak.data.errors import InputError, quoted

_Record = TypeVar("_Record", "TrainingSettings", "TableLayout")

_Option = bool | int | float | str
_JOINT_STAGES = ("joint_epochs", "from_scratch", "extra_units")
_ONLY_PLAIN = (
    "mode",
    "head",
    "head_hidden",
    "min_samples_leaf",
    "remedy",
    "strength",
    *_JOINT_STAGES,
)
_MAY_BE_ZERO = ("seed", "workers", "extra_units", "dropout", "concept_weight", "weight_decay")
LEAST_RECIPE = '  table = "rows.csv"\n  label = "outcome"\n  concepts = ["fever", "rash"]'


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """How to train. What is left out is chosen to suit the data.

    Args:
        family: The kind of bottleneck; plain by default. Each of the others has a head and a way to
            train of its own.
        remedy: Then train on against a penalty: on leakage, or on the information that each unit
            holds of other concepts. The test rows are audited before and after.
        strength: The penalty's weight. By default, the largest that costs at most a point of
            concept accuracy on the validation rows.
        mode: How the label head is trained; sequential by default. Only joint changes the encoder.
        head: The label head; linear by default.
        head_hidden: The widths of an mlp head's hidden layers; one of 128 by default.
        encoder: By default lenet for digits, backbone for image files and mlp for a table.
        backbone: A pretrained image model: its name on the Hugging Face Hub, or a folder. ResNet-18
            by default.
        fine_tune: Train the backbone too. Otherwise it is frozen, and its features are cached.
        augment: Crop and mirror the images at random while a backbone is fine-tuned.
        image_size: The side of the square that image files are scaled to.
        hidden: The widths of the hidden layers of the MLP, or of those on top of the backbone.
        dropout: The share of those layers' units that each step drops.
        concept_weight: Joint mode: lambda, the weight of the concept loss beside the task loss; 1
            by default.
        joint_epochs: Joint mode: the epochs that follow training on the concepts alone.
        from_scratch: Joint mode: skip training on the concepts alone.
        extra_units: Joint mode: bottleneck units that no concept supervises.
        black_box: Also train the same network on the labels alone, as a baseline.
        epochs: The most passes over the training rows.
        batch_size: Rows per step, over all processes together.
        learning_rate: Adam's rate at the start.
        anneal: Lower that rate to 0 along a cosine. On by default.
        weight_decay: Adam's L2 penalty.
        patience: Stop after this many epochs without a better validation loss.
        min_samples_leaf: The leaf size of a tree head.
        max_rows: Use at most this many rows of each split, for a quick trial.
        exact_truth: The concepts were computed, or measured without error. The files say so to
            the audit. By default, as the data set says; a table of your own does not.
        workers: Background processes that read image files.
        device: cpu, cuda, cuda:1 or mps. By default, a GPU if there is one.
        seed: Decides the first weights and the order of the rows, but not the splits.
    """

    family: Literal["plain", "autoregressive", "stochastic", "embedding", "minimal"] | None = None
    remedy: Literal["leakage", "information"] | None = None
    strength: float | None = None
    mode: Literal["hard", "independent", "sequential", "joint"] | None = None
    head: Literal["linear", "mlp", "tree", "entropy"] | None = None
    head_hidden: list[int] | None = None
    encoder: Literal["lenet", "mlp", "backbone"] | None = None
    backbone: str | None = None
    fine_tune: bool | None = None
    augment: bool | None = None
    image_size: int | None = None
    hidden: list[int] | None = None
    dropout: float | None = None
    concept_weight: float | None = None
    joint_epochs: int | None = None
    from_scratch: bool | None = None
    extra_units: int | None = None
    black_box: bool | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    anneal: bool | None = None
    weight_decay: float | None = None
    patience: int | None = None
    min_samples_leaf: int | None = None
    max_rows: int | None = None
    exact_truth: bool | None = None
    workers: int | None = None
    device: str | None = None
    seed: int | None = None

    @property
    def has_family(self) -> bool:
        return self.family not in (None, "plain")

    @property
    def recipe_name(self) -> str:
        return str(self.family if self.has_family else self.mode)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, defaults: TrainingSettings) -> TrainingSettings:
        """These settings, and `defaults` where they are silent."""
        return replace(defaults, **self.given())

    def over_file(self, stated: TrainingSettings) -> TrainingSettings:
        """`over`, except that a family takes the place of the file's plain model."""
        if self.has_family:
            unset: dict[str, Any] = dict.fromkeys(_ONLY_PLAIN)
            stated = replace(stated, **unset)
        return self.over(stated)

    def of_family(self) -> TrainingSettings:
        """How the family trains, in the words of plain models."""
        if self.family == "autoregressive":
            return TrainingSettings(mode="hard", head="mlp", concept_weight=1.0)
        return TrainingSettings(mode="joint", head="linear", concept_weight=1.0)

    def check(self) -> None:
        """Refuse numbers out of range, and settings that would have no effect."""
        for name, value in self.given().items():
            may_be_zero = name in _MAY_BE_ZERO
            if type(value) in (int, float) and not (
                0 < value < math.inf or (may_be_zero and not value)
            ):
                raise InputError(
                    f"{name} is {value}. Give {'0 or ' * may_be_zero}a number above 0."
                )
        self.refuse_unless(self.remedy is not None, ("strength",), "a remedy is given")
        if self.has_family:
            implied = self.of_family().given()
            differing = [name for name in _ONLY_PLAIN if vars(self)[name] != implied.get(name)]
            self.refuse_unless(False, tuple(differing), 'family is "plain"')
        else:
            self.refuse_unless(
                self.mode == "joint", ("concept_weight", *_JOINT_STAGES), 'mode is "joint"'
            )
        self.refuse_unless(self.head == "tree", ("min_samples_leaf",), 'head is "tree"')
        self.refuse_unless(self.head == "mlp", ("head_hidden",), 'head is "mlp"')
        self.refuse_unless(not self.from_scratch, ("joint_epochs",), "from_scratch is off")

    def refuse_unless(self, applies: bool, names: tuple[str, ...], condition: str) -> None:
        idle = [name for name in names if self.given().get(name, False) is not False]
        if idle and not applies:
            raise InputError(
                f"The setting {idle[0]} (--{idle[0].replace('_', '-')}) has an effect only if "
                f"{condition}.\nChange that, or leave the setting out."
            )


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """Which column of a user's table is what. Lists of columns may hold patterns with `*`."""

    table: str
    sheet: str | None = None
    encoding: str | None = None
    label: str
    concepts: list[str]
    features: list[str] | None = None
    ignore: list[str] | None = None
    image: str | None = None
    image_folder: str | None = None
    id: str | None = None
    group: str | None = None
    split: str | None = None
    unknown: Literal["drop"] | None = None


@dataclass(frozen=True)
class Recipe:
    """A TOML file: a user's table, or one of the papers' data sets with its options."""

    settings: TrainingSettings
    layout: TableLayout | None = None
    dataset: str | None = None
    options: dict[str, Any] | None = None


def read_recipe(path: Path) -> Recipe:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}.\n"
            "Put text in quotes, and a path with backslashes in single quotes."
        ) from error
    except RecursionError:
        raise InputError(
            f"{path} is nested too deeply. Each setting is a value or a list."
        ) from None
    for key, value in content.items():
        if isinstance(value, dict) and key != "options":
            raise InputError(
                f"{path} has a section [{key}]. Delete that line: settings stand at the top, and "
                "the only section is [options]."
            )
    layout_keys = [key.name for key in fields(TableLayout)]
    settings_keys = [key.name for key in fields(TrainingSettings)]
    _check_keys(content, ["dataset", "options", *layout_keys, *settings_keys], f"{path}: ")

    def part(keys: list[str]) -> dict[str, Any]:
        return {key: content[key] for key in keys if key in content}

    settings = checked(TrainingSettings, part(settings_keys), f"{path}: ")
    if settings.backbone and (path.parent / settings.backbone).is_dir():
        settings = replace(settings, backbone=str(path.parent / settings.backbone))
    if "dataset" in content:
        name, options = content["dataset"], content.get("options", {})
        if part(layout_keys) or not isinstance(name, str) or not isinstance(options, dict):
            raise InputError(
                f"{path}: dataset is the name of a data set, and [options] holds its options. "
                f"It goes with none of {quoted(layout_keys, most=len(layout_keys))}."
            )
        for key, value in options.items():
            _valid(f"{path}: {key}", value, _Option | list[_Option])
        return Recipe(settings, dataset=name, options=options)
    if isinstance(content.get("label"), list):
        raise InputError(
            f"{path}: label is a list, but train takes one target.\nTrain once for each. A model "
            "with several targets that you train yourself can still be audited."
        )
    lacking = [key for key in ("table", "label", "concepts") if not content.get(key)]
    if lacking or "options" in content:
        cause = f"lacks {quoted(lacking)}" if lacking else "has [options], but no dataset"
        raise InputError(f"{path} {cause}. The least that it can say is:\n{LEAST_RECIPE}")
    return Recipe(settings, layout=checked(TableLayout, part(layout_keys), f"{path}: "))


def checked(record: type[_Record], values: dict[str, Any], place: str = "") -> _Record:
    """Build a record from values whose keys and types have not been checked yet."""
    _check_keys(values, [key.name for key in fields(record)], place)
    hints = get_type_hints(record)
    return record(**{key: _valid(place + key, value, hints[key]) for key, value in values.items()})


def _valid(name: str, value: Any, hint: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError  # which --help should not wait for

    plain = [*map(_plain, value)] if isinstance(value, list | tuple) else _plain(value)
    try:
        return TypeAdapter(hint).validate_python(plain, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        wanted = first["msg"].replace("Input", "Each item" if first["loc"] else "It")
        raise InputError(f"{name} is {reprlib.repr(plain)}. {wanted}.") from None


def _plain(value: Any) -> Any:
    """A path, or NumPy's numbers, as the value that TOML would give."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _check_keys(values: dict[str, Any], known: list[str], place: str) -> None:
    for key in values:
        if key not in known:
            close = ["concept_weight"] if key == "lambda" else difflib.get_close_matches(key, known)
            remedy = f"Use one of {quoted(known, most=len(known))}."
            raise InputError(
                f'{place}there is no setting "{key}". '
                + (f'Did you mean "{close[0]}"?' if close else remedy)
            )
