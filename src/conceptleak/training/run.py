"""From raw data to a trained concept bottleneck model, and scores that are ready to audit."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from conceptleak import datasets, nn
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.text import printable
from conceptleak.datasets.dataset import SPLITS, Dataset
from conceptleak.io.atomic import PathLike, write_json
from conceptleak.io.heads import write_head
from conceptleak.io.outputs import check_outputs
from conceptleak.io.write import write_predictions
from conceptleak.nn import processes
from conceptleak.training.encoder_file import ENCODER_FILE, InputFormat, save_encoder
from conceptleak.training.families import train_family
from conceptleak.training.networks import Networks, complete
from conceptleak.training.plain import train_black_box, train_plain
from conceptleak.training.settings import (
    LEAST_RECIPE,
    Recipe,
    TrainingSettings,
    checked,
    read_recipe,
)
from conceptleak.training.table import load_table, within
from conceptleak.training.trained import RECORD_FILE, TrainingRun
from conceptleak.training.trained_encoder import describe_inputs

HEAD_FILE = "head.npz"
# With a remedy: the test rows as the model scored them before it, and the command's comparison.
BEFORE_FILE = "before.npz"
COMPARISON_FILES = ("remedy.json", "remedy.html")
_SPLIT_FILES = tuple(f"{split}.npz" for split in SPLITS)
OUTPUTS = (*_SPLIT_FILES, ENCODER_FILE, HEAD_FILE, BEFORE_FILE, *COMPARISON_FILES, RECORD_FILE)
_KINDS = ("training", "encoder", "comparison")


def train(
    source: PathLike | Dataset,
    out: PathLike,
    *,
    data: PathLike | None = None,
    force: bool = False,
    **settings: Any,
) -> TrainingRun:
    """Train a concept bottleneck model, and write its scores and its encoder to the folder `out`.

    The same call again resumes a run that was killed, and reloads one that finished.

    Args:
        source: A data set's name, a TOML file, or what `conceptleak.datasets.load` returned.
        data: The folder that holds the data set, or that the TOML file's paths start from.
        force: Replace files in `out` that have an output's name, but that `train` did not write.
        **settings: The command's flags, as keywords. They override the TOML file.

    Example:
        >>> import conceptleak as cl
        >>> from conceptleak.datasets import toys
        >>> cl.train(toys.signs(0), "run", epochs=2, head="tree").scores["test"].scores.shape
        (1000, 3)
    """
    folder, recipe = Path(out), _recipe(source)
    chosen = checked(TrainingSettings, settings).over_file(recipe.settings)
    chosen.check()
    base = Path() if isinstance(source, Dataset) else Path(source).parent
    base = base if data is None else within(Path(), os.fspath(data))
    inputs = [within(base, recipe.layout.table)] if recipe.layout else []
    check_outputs([folder / name for name in OUTPUTS], inputs, kind=_KINDS, force=force)
    with processes.on_device(chosen.device):
        with processes.main_first():  # which fills the cache for the others
            dataset = _load(source, recipe, data, chosen.max_rows, base)
        chosen = complete(chosen, dataset)
        _announce(dataset, chosen)
        networks = Networks(dataset, chosen, folder / "checkpoints")
        run = train_family(networks) if chosen.has_family else train_plain(networks)
        if chosen.black_box:
            run = replace(run, black_box=train_black_box(networks))
        with processes.main_first():
            if processes.current().is_main:
                _write(run, folder, describe_inputs(dataset, chosen.image_size))
    return run


def _recipe(source: PathLike | Dataset) -> Recipe:
    if isinstance(source, Dataset):
        return Recipe(TrainingSettings())
    name = os.fspath(source)
    if name in datasets.NAMES:
        return Recipe(TrainingSettings(), dataset=name)
    if not name.lower().endswith(".toml"):
        raise InputError(
            f'"{name}" is neither a data set ({quoted(datasets.NAMES)}) nor a .toml file.\n'
            f"To train on a table of your own, describe it in a TOML file such as:\n{LEAST_RECIPE}"
        )
    return read_recipe(Path(name))


def _load(
    source: PathLike | Dataset,
    recipe: Recipe,
    data: PathLike | None,
    max_rows: int | None,
    base: Path,
) -> Dataset:
    if isinstance(source, Dataset):
        if max_rows is not None or data is not None:
            raise InputError("This data set is loaded already. Pass data and max_rows to load.")
        return source
    if recipe.layout is not None:
        return load_table(recipe.layout, base, max_rows)
    options = (recipe.options or {}) | ({} if max_rows is None else {"max_rows": max_rows})
    return datasets.load(str(recipe.dataset), data, **options)


def _announce(dataset: Dataset, settings: TrainingSettings) -> None:
    for name, split in dataset.splits.items():
        if not len(split):
            raise InputError(f"{dataset.name} has no {name} rows. Train on a larger cohort.")
    if not processes.current().is_main:
        return
    for notice in dataset.notices:
        warnings.warn(notice.message, ConceptLeakWarning, stacklevel=3)
    concepts = [
        concept.name if concept.is_binary else f"{concept.name} ({', '.join(concept.levels)})"
        for concept in dataset.schema.concepts
    ]
    rows = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    count, device = processes.current().count, processes.device()
    where = f"{count} processes ({device})" if count > 1 else device
    lines = [
        f"{dataset.name}: {rows} rows; {len(dataset.classes):,} classes.",
        f"Concepts: {quoted(concepts, most=8)}.",
        *([f"Features: {quoted(dataset.features, most=30)}."] if dataset.features else []),
        f"Training {settings.recipe_name}: {settings.encoder} encoder, {settings.head} head, "
        f"on {where}.",
    ]
    processes.tell("\n".join(map(printable, lines)))


def _write(run: TrainingRun, folder: Path, inputs: InputFormat) -> None:
    # An earlier run's files go first, so that a kill cannot leave those of two runs side by side.
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)
    for name, scores in run.scores.items():
        write_predictions(folder / f"{name}.npz", scores, kind="training")
    if run.before is not None:
        write_predictions(folder / BEFORE_FILE, run.before.scores["test"], kind="training")
    linear = run.head.linear() if isinstance(run.head, nn.Head) else run.head
    if linear is not None:
        write_head(folder / HEAD_FILE, linear, kind="training")
    save_encoder(folder / ENCODER_FILE, run.encoder, run.scores["train"].schema, inputs)
    write_json(folder / RECORD_FILE, run.to_dict())
