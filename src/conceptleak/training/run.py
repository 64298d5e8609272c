"""From raw data to a trained concept bottleneck model, and scores that are ready to audit."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from conceptleak import datasets, nn
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.text import printable
from conceptleak.data.types import Json
from conceptleak.datasets.dataset import SPLITS, Dataset
from conceptleak.findings import codec
from conceptleak.io.atomic import PathLike, check_output, write_json
from conceptleak.io.tables.cells import typed
from conceptleak.io.write import write_predictions
from conceptleak.nn import processes
from conceptleak.nn.encoders import add_units
from conceptleak.nn.heads import Form
from conceptleak.nn.metrics import TaskMetrics
from conceptleak.training.encoder_file import (
    ENCODER_FILE,
    InputFormat,
    Network,
    holds_another,
    save_encoder,
)
from conceptleak.training.networks import Networks, Stage, complete
from conceptleak.training.raw_inputs import describe_inputs
from conceptleak.training.run_record import RECORD_FILE, RunRecord
from conceptleak.training.settings import Recipe, TrainingSettings, checked, read_recipe
from conceptleak.training.table import load_table, within

CHECKPOINTS = "checkpoints"

# What the label head is fitted on, and what it reads when it predicts.
_MODES: dict[str, tuple[Form, Form]] = {
    "hard": ("true", "hard"),
    "independent": ("true", "soft"),
    "sequential": ("soft", "soft"),
    "joint": ("soft", "soft"),
}
_HELD_OUT = SPLITS[1:]
_OUTPUTS = (RECORD_FILE, ENCODER_FILE, *(f"{split}.npz" for split in SPLITS))


@dataclass(frozen=True, eq=False, repr=False)
class TrainingRun:
    """What `train` made.

    Attributes:
        settings: Every setting that applied, the defaults included.
        scores: The encoder's logits beside the truth, by split.
        metrics: The head's metrics on the validation and the test rows.
        black_box: The baseline's, if one was trained.
        history: The losses of each stage of training.
    """

    dataset: str
    settings: TrainingSettings
    encoder: Network
    head: nn.Head
    scores: dict[str, ConceptData]
    metrics: dict[str, TaskMetrics]
    black_box: dict[str, TaskMetrics]
    history: dict[str, nn.History]

    def __repr__(self) -> str:
        return f"TrainingRun({self.dataset}, {self.settings.mode}, {self.settings.encoder})"

    def to_dict(self) -> Json:
        """What run.json holds."""
        record = RunRecord(
            dataset=self.dataset,
            settings=self.settings.given(),
            n_rows={name: len(scores) for name, scores in self.scores.items()},
            metrics=self.metrics,
            black_box=self.black_box or None,
            rules={str(label): rule for label, rule in self.head.rules().items()} or None,
            history=self.history,
        )
        content: Json = codec.encode(record)
        return content


def train(
    source: PathLike | Dataset, out: PathLike, *, data: PathLike | None = None, **settings: Any
) -> TrainingRun:
    """Train a concept bottleneck model, and write its scores and its encoder to the folder `out`.

    The same call again resumes a run that was killed, and reloads one that finished.

    Args:
        source: A data set's name, a TOML file, or what `conceptleak.datasets.load` returned.
        data: The folder that holds the data set, or that the TOML file's paths start from.
        **settings: The command's flags, as keywords. They override the TOML file.
    """
    folder, recipe = Path(out), _recipe(source)
    chosen = checked(TrainingSettings, settings).over(recipe.settings)
    chosen.check()
    with processes.current().main_process_first():  # the first fills the cache for the others
        dataset = _load(source, recipe, data, chosen.max_rows, folder)
    chosen = complete(chosen, dataset)
    _announce(dataset, chosen)

    networks = Networks(dataset, chosen, typed(list(dataset.classes), fractions=True))
    checkpoints = folder / CHECKPOINTS
    encoder, stages = networks.build(dataset.train.concepts.mean(axis=0))
    history, head = _train_encoder(encoder, stages, chosen, checkpoints)
    last = stages[-1]
    scores = {name: nn.collect_scores(last.module, rows) for name, rows in last.rows.items()}
    if head is None:
        head = _fit_head(scores, chosen, checkpoints)
    metrics = {name: head.evaluate(scores[name]) for name in _HELD_OUT}
    baseline = _black_box(networks, checkpoints) if chosen.black_box else {}
    run = TrainingRun(dataset.name, chosen, encoder, head, scores, metrics, baseline, history)
    if processes.current().is_main_process:
        _write(run, folder, describe_inputs(dataset, chosen.image_size))
    processes.current().wait_for_everyone()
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
            "To train on a table of your own, describe it in a TOML file such as:\n"
            '  table = "rows.csv"\n  label = "outcome"\n  concepts = ["fever", "rash"]'
        )
    return read_recipe(Path(name))


def _load(
    source: PathLike | Dataset,
    recipe: Recipe,
    data: PathLike | None,
    max_rows: int | None,
    out: Path,
) -> Dataset:
    """Refuse a bad `out`, then read the data."""
    base = Path() if isinstance(source, Dataset) else Path(source).parent
    base = base if data is None else within(Path(), os.fspath(data))
    inputs = [within(base, recipe.layout.table)] if recipe.layout and recipe.layout.table else []
    for name in _OUTPUTS:
        check_output(out / name, inputs)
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
    if not processes.current().is_main_process:
        return
    for notice in dataset.notices:
        warnings.warn(notice.message, ConceptLeakWarning, stacklevel=3)
    concepts = [
        concept.name if concept.is_binary else f"{concept.name} ({', '.join(concept.levels)})"
        for concept in dataset.schema.concepts
    ]
    rows = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    state = processes.current()
    where = state.device.type
    if state.num_processes > 1:
        where = f"{state.num_processes} processes ({where})"
    lines = [
        f"{dataset.name}: {rows} rows; {len(dataset.classes):,} classes.",
        f"Concepts: {quoted(concepts, most=8)}.",
        *([f"Features: {quoted(dataset.features, most=30)}."] if dataset.features else []),
        f"Training {settings.mode}: {settings.encoder} encoder, {settings.head} head, on {where}.",
    ]
    processes.tell("\n".join(map(printable, lines)))


def _train_encoder(
    encoder: Network, stages: list[Stage], settings: Any, checkpoints: Path
) -> tuple[dict[str, nn.History], nn.Head | None]:
    """Returns the losses of each stage, and the head if it was trained with the encoder."""
    history = {}
    if not settings.from_scratch:
        for name, stage in zip(("concepts", "fine_tuning"), stages, strict=False):
            history[name] = nn.train_encoder(*stage.arguments, checkpoints=checkpoints)
    if settings.mode != "joint":
        return history, None
    if settings.extra_units:
        last_layers = encoder.top if isinstance(encoder, nn.Backbone) else encoder
        add_units(last_layers, settings.extra_units, seed=settings.seed)
    stage = stages[-1]
    schedule = replace(stage.schedule, epochs=settings.joint_epochs or settings.epochs)
    head = nn.train_joint(
        *replace(stage, schedule=schedule).arguments,
        concept_weight=settings.concept_weight,
        # As in the tree paper, a tree is grown on an encoder that learnt with a linear head.
        head="linear" if settings.head == "tree" else settings.head,
        fine_tune=not settings.from_scratch,
        checkpoints=checkpoints,
    )
    assert head.history is not None
    return history | {"joint": head.history}, None if settings.head == "tree" else head


def _fit_head(scores: dict[str, ConceptData], settings: Any, checkpoints: Path) -> nn.Head:
    fit_on, reads = _MODES[settings.mode]
    return nn.fit_head(
        settings.head,
        scores["train"],
        scores["validation"],
        fit_on=fit_on,
        reads=reads,
        min_samples_leaf=settings.min_samples_leaf,
        seed=settings.seed,
        checkpoints=checkpoints,
    )


def _black_box(networks: Networks, checkpoints: Path) -> dict[str, TaskMetrics]:
    _, counts = np.unique(networks.classes[networks.dataset.train.labels], return_counts=True)
    # Odds in this proportion make the softmax start at the classes' shares.
    _, stages = networks.build(counts / (counts + counts.sum()))
    for stage in stages:
        baseline = nn.train_black_box(*stage.arguments, checkpoints=checkpoints)
    return {name: baseline.evaluate(stages[-1].rows[name]) for name in _HELD_OUT}


def _write(run: TrainingRun, folder: Path, inputs: InputFormat) -> None:
    if holds_another(folder / ENCODER_FILE, run.encoder):
        warnings.warn(
            f"{folder} held another encoder, which is now replaced. A mixed tree that was fitted "
            "on its scores does not suit the new one: fit it again.",
            ConceptLeakWarning,
            stacklevel=3,
        )
    # An earlier run's files go first, so that a kill cannot leave those of two runs side by side.
    for name in _OUTPUTS:
        (folder / name).unlink(missing_ok=True)
    for name, scores in run.scores.items():
        write_predictions(folder / f"{name}.npz", scores)
    save_encoder(folder / ENCODER_FILE, run.encoder, run.scores["train"].schema, inputs)
    write_json(folder / RECORD_FILE, run.to_dict())
