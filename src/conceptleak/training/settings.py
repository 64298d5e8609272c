"""What a training run is told: by flags, by keywords, or by a TOML file. torch is not imported."""

from __future__ import annotations

import difflib
import os
import reprlib
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from annotated_types import Ge, Gt

from conceptleak.data.errors import InputError, quoted

_Record = TypeVar("_Record", "TrainingSettings", "Recipe")

_Option = bool | int | float | str
_Count = Annotated[int, Gt(0)]
_CountOrZero = Annotated[int, Ge(0)]
_Amount = Annotated[float, Gt(0)]
_AmountOrZero = Annotated[float, Ge(0)]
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
    strength: _Amount | None = None
    mode: Literal["hard", "independent", "sequential", "joint"] | None = None
    head: Literal["linear", "mlp", "tree", "entropy"] | None = None
    head_hidden: list[int] | None = None
    encoder: Literal["lenet", "mlp", "backbone"] | None = None
    backbone: str | None = None
    fine_tune: bool | None = None
    augment: bool | None = None
    image_size: _Count | None = None
    hidden: list[int] | None = None
    dropout: _AmountOrZero | None = None
    concept_weight: _AmountOrZero | None = None
    joint_epochs: _Count | None = None
    from_scratch: bool | None = None
    extra_units: _CountOrZero | None = None
    black_box: bool | None = None
    epochs: _Count | None = None
    batch_size: _Count | None = None
    learning_rate: _Amount | None = None
    anneal: bool | None = None
    weight_decay: _AmountOrZero | None = None
    patience: _Count | None = None
    min_samples_leaf: _Count | None = None
    max_rows: _Count | None = None
    exact_truth: bool | None = None
    workers: _CountOrZero | None = None
    device: str | None = None
    seed: _CountOrZero | None = None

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
        """Refuse settings that would have no effect."""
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
class Recipe:
    """Where the rows come from: a data set with its options, or a table and its columns' roles.

    Lists of columns may hold patterns with `*`.
    """

    dataset: str | None = None
    options: dict[str, _Option | list[_Option]] | None = None
    table: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    label: str | None = None
    concepts: list[str] | None = None
    features: list[str] | None = None
    ignore: list[str] | None = None
    image: str | None = None
    image_folder: str | None = None
    id: str | None = None
    group: str | None = None
    split: str | None = None
    unknown: Literal["drop"] | None = None


def read_recipe(path: Path) -> tuple[Recipe, TrainingSettings]:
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
    if isinstance(content.get("label"), list):
        raise InputError(
            f"{path}: label is a list, but train takes one target.\nTrain once for each. A model "
            "with several targets that you train yourself can still be audited."
        )
    _check_keys(content, [*vars(Recipe()), *vars(TrainingSettings())], f"{path}: ")
    source = {key: content.pop(key) for key in vars(Recipe()) if key in content}
    recipe = checked(Recipe, source, f"{path}: ")
    settings = checked(TrainingSettings, content, f"{path}: ")
    if settings.backbone and (path.parent / settings.backbone).is_dir():
        settings = replace(settings, backbone=str(path.parent / settings.backbone))
    if recipe.dataset is None:
        lacking = [key for key in ("table", "label", "concepts") if not source.get(key)]
        if lacking or "options" in source:
            cause = f"lacks {quoted(lacking)}" if lacking else "has [options], but no dataset"
            raise InputError(f"{path} {cause}. The least that it can say is:\n{LEAST_RECIPE}")
    elif others := [key for key in source if key not in ("dataset", "options")]:
        raise InputError(
            f"{path}: dataset names a data set. It goes with none of {quoted(others)}."
        )
    return recipe, settings


def checked(record: type[_Record], values: dict[str, Any], place: str = "") -> _Record:
    """Build a record from values whose keys, types and ranges have not been checked yet."""
    from pydantic import ConfigDict, TypeAdapter, ValidationError  # --help should not wait for it

    _check_keys(values, list(vars(record())), place)
    hints, valid = get_type_hints(record, include_extras=True), {}
    strict = ConfigDict(strict=True, allow_inf_nan=False)
    for key, value in values.items():
        plain = [_plain(x) for x in value] if isinstance(value, list | tuple) else _plain(value)
        try:
            valid[key] = TypeAdapter(hints[key], config=strict).validate_python(plain)
        except ValidationError as error:
            first = error.errors()[0]
            wanted = first["msg"].replace("Input", "Each item" if first["loc"] else "It")
            raise InputError(f"{place}{key} is {reprlib.repr(plain)}. {wanted}.") from None
    return record(**valid)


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
