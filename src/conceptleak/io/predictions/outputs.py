"""The model's own predictions of the label, among the fields that no other role has claimed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.predictions import read_predictions
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field, FieldColumn
from conceptleak.io.name_roles import (
    PREDICTION_PREFIX,
    interpretations,
    key_role,
    loose,
    score_meaning,
    words_of,
)
from conceptleak.io.predictions.columns.pairing import Pair, has_fractions
from conceptleak.io.predictions.columns.task_outputs import TaskOutputs
from conceptleak.io.predictions.scores import read_numbers
from conceptleak.io.tables.cells import distinct_texts, number_of, spelling_key, texts_of
from conceptleak.io.tables.ids import check_filled
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import KeptRows

_OUR_KEYS = ("predictions", "prediction")


@dataclass
class OutputFields:
    """One field, or a column for each of `classes`. A matrix's columns may have `classes` too."""

    fields: list[Field]
    classes: list[str] | None = None
    is_stated: bool = False

    @property
    def has_class_columns(self) -> bool:
        return len(self.fields) > 1 or self.fields[0].width > 1


def find_stated_outputs(files: OpenFiles, task: TaskOutputs) -> OutputFields | None:
    reference = files.options.predictions
    if not reference and any(name.startswith(PREDICTION_PREFIX) for name in files.main.fields):
        reference = f"{PREDICTION_PREFIX}*"
    if not reference:
        return None
    found = files.claim(reference, files.truth_first[::-1], "--predictions")
    if len(found) == 1 and "*" not in reference:
        (field,) = found
        named = [stem for stem, *_ in interpretations(field.name) if task.class_of(stem)]
        return OutputFields([field], named[:1] if named and field.is_column else None, True)
    # "p_*" may match the concepts' scores as well as the classes'.
    of_classes = {field: stem for field, stem in found.items() if task.class_of(stem)}
    is_ours = reference == f"{PREDICTION_PREFIX}*"
    if of_classes and not is_ours and not all(stem.isdigit() for stem in found.values()):
        files.used -= found.keys() - of_classes.keys()
        found = of_classes
    return OutputFields(list(found), list(found.values()), True)


def guess_outputs(
    files: OpenFiles, task: TaskOutputs, pairs: Sequence[Pair], classes: list[str] | None
) -> list[OutputFields]:
    """What may be the predictions, the likeliest first. Scores of classes say more than a class.

    `classes` are those that an archive of ours gives for the columns of its predictions.
    """
    stored = files.main.fields.get("predictions")
    if (
        classes
        and stored
        and stored.shape[1:] == (len(classes),)
        and not files.ignores(stored.name)
    ):
        return [OutputFields([stored], classes)]
    n_rows, width = pairs[0].score.column.field.shape[0], len(pairs)
    free = [field for field in files.free(files.main) if field.shape[0] == n_rows]
    guesses = list(_class_columns(free, task))
    for field in free:
        if not task.is_output(field.name) or len(field.shape) > 2:
            continue
        if field.width > 1 and field.width != len(task.classes):
            # Only a name that speaks of the task makes an array of another width its output.
            is_clear = key_role(field.name) == "task" or field.name in _OUR_KEYS
            if field.width == width or not is_clear:
                continue
        # With as many classes as concepts, "probabilities" beside "logits" are the concepts' too.
        if (
            field.width != width
            or width == 1
            or key_role(field.name) != "score"
            or field.name in _OUR_KEYS
        ):
            guesses.append(OutputFields([field]))

    def rank(guess: OutputFields) -> tuple[bool, bool, bool, int]:
        first = guess.fields[0]
        is_soft = has_fractions(first)
        return (
            first.name != "predictions",
            not is_soft,
            not guess.has_class_columns,
            score_meaning(first.name).rank,
        )

    return sorted(guesses, key=rank)


def _class_columns(free: list[Field], task: TaskOutputs) -> Iterator[OutputFields]:
    """Columns such as "p_Benign" and "p_Malignant": one for every class, or for one of two."""
    by_affix: dict[str, dict[Field, str]] = defaultdict(dict)
    for field in free:
        for stem, meaning, _ in interpretations(field.name) if field.is_column else ():
            if meaning.role != "truth" and (task.class_of(stem) or stem.isdigit()):
                by_affix[field.name.replace(stem, "*", 1)][field] = stem
    for found in by_affix.values():
        named = {task.class_of(stem) for stem in found.values()} - {None}
        is_one_of_two = len(found) == len(named) == 1 and len(task.classes) == 2
        if is_one_of_two or len(named) == len(task.classes) >= len(found) / 2:
            yield OutputFields(list(found), list(found.values()))


def with_predictions(
    data: ConceptData,
    options: Sequence[OutputFields],
    task: TaskOutputs,
    rows: KeptRows,
    files: OpenFiles,
) -> tuple[ConceptData, OutputFields | None]:
    """`data` with the first of `options` that fits its labels. A stated one must fit."""
    refusals = []
    for option in options:
        first = option.fields[0]
        try:
            values = _values(option, data, task, rows, files)
            try:
                predictions, classes, notices = read_predictions(
                    values, data.labels, data.label_kind, data.target_names, n_rows=len(data)
                )
            except InputError as error:
                raise InputError(f"The {first} does not fit the labels: {error}") from error
        except InputError as error:
            if option.is_stated:
                raise
            is_clear = any(word.startswith("pred") for word in words_of(first.name))
            refusals += [str(error).partition("\n")[0]] * is_clear
            continue
        if not option.is_stated and _is_confidence(predictions, option, data):
            continue
        files.used.update(option.fields)
        notices = [*data.notices, *notices]
        return replace(
            data, predictions=predictions, prediction_classes=classes, notices=tuple(notices)
        ), option
    if refusals:
        message = f"No predictions were read. {refusals[0]} Name them with --predictions."
        files.log.warn("predictions_not_read", message)
    return data, None


def _is_confidence(predictions: Array, option: OutputFields, data: ConceptData) -> bool:
    """Whether a lone "probability" is that of whichever class was predicted, and so of neither."""
    is_lone = (
        predictions.shape[1:] == (1,) and option.classes is None and data.label_kind == "classes"
    )
    return is_lone and bool(predictions.min() >= 0.5 and predictions.max() <= 1)


def _values(
    option: OutputFields, data: ConceptData, task: TaskOutputs, rows: KeptRows, files: OpenFiles
) -> Any:
    first = option.fields[0]
    if option.classes is None and not option.has_class_columns:
        return _one_column(first, data, rows, files)
    if len(option.fields) == 1 and first.is_matrix:
        columns = [FieldColumn(first, index) for index in range(first.width)]
    else:
        columns = [FieldColumn(field) for field in option.fields]
    values = read_numbers(columns, rows, files.log)
    if option.classes is None or data.labels is None:
        return values
    known = list(data.target_names) or texts_of(np.unique(data.labels)).tolist()
    spelt = {loose(name): name for name in known}
    names = [spelt.get(task.class_of(stem) or loose(stem), stem) for stem in option.classes]
    if len(names) == 1:
        if data.label_kind != "classes" or names != known[:1]:
            return values
        return 1 - values if values.min() >= 0 and values.max() <= 1 else -values
    if all(name.isdigit() for name in names):
        order = np.argsort(list(map(int, names)))
        values, names = values[:, order], [names[column] for column in order]
    import pandas as pd

    return pd.DataFrame(values, columns=names, copy=False)


def _one_column(field: Field, data: ConceptData, rows: KeptRows, files: OpenFiles) -> Array:
    """Numbers; or classes, each spelt as the labels spell it."""
    values = rows.take(field, field.load().reshape(-1))
    if values.dtype.kind in "biu":
        return values
    texts, codes = ([], values) if values.dtype.kind == "f" else distinct_texts(values)
    has_text_labels = data.labels is not None and data.labels.dtype.kind in "OUb"
    known = np.unique(data.labels).tolist() if data.labels is not None and has_text_labels else []
    spelt = {spelling_key(str(label)): label for label in known}
    if all(number_of(text) is not None and spelling_key(text) not in spelt for text in texts):
        return read_numbers([FieldColumn(field, 0 if field.is_matrix else None)], rows, files.log)[
            :, 0
        ]
    check_filled(field, texts, codes, rows.of(field), "prediction")
    if not known and all(text.lower() in ("true", "false") for text in texts):
        return np.array([text.lower() == "true" for text in texts])[codes]
    classes: Array = np.array([spelt.get(spelling_key(text), text) for text in texts], dtype=object)
    return classes[codes]
