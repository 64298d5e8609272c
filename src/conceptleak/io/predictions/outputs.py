"""The model's own predictions of the label."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.types import Array
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import PREDICTION_PREFIX, affixes, key_role
from conceptleak.io.predictions.columns import Column, Task, choose, whole
from conceptleak.io.predictions.concepts import Concepts
from conceptleak.io.predictions.scores import read_numbers
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import has_fractions, is_number, spelling_key, text_of, to_numbers
from conceptleak.io.tables.ids import check_filled
from conceptleak.io.tables.open_files import OpenFiles
from conceptleak.io.tables.rows import Rows

# One field, or a column for each class. Each has the class that it is named after, or "".
Outputs = dict[Field, str]
_FEWEST_ROWS_TO_JUDGE = 20


def stated_outputs(files: OpenFiles, task: Task) -> Outputs:
    """Those of `--predictions`, or the columns named "prediction:CLASS"."""
    if not (reference := files.options.predictions):
        return files.prefixed(PREDICTION_PREFIX)
    found = files.claim("predictions", reference, files.sources)
    named = {
        field: name
        for field, stem in found.items()
        for own in (*(one.stem for one in affixes(stem)), stem)
        if field.is_column and (name := task.class_of(own))
    }
    # "p_*" may match the concepts' scores as well as the classes'.
    if named and not all(map(str.isdigit, found.values())):
        files.used -= found.keys() - named.keys()
        return named
    return found if len(found) > 1 else dict.fromkeys(found, "")


def named_outputs(files: OpenFiles, task: Task, concepts: Concepts) -> Outputs:
    """The key "predictions"; or else scores for every class, for one of two, or a class a row."""
    n_rows, width = concepts.first.field.shape[0], len(concepts.scores)
    groups: dict[str, list[Column]] = defaultdict(list)
    for column in concepts.of_classes:
        if not files.ignores(column.field.name):
            groups[column.pattern].append(column)
    options = {
        group[0]: {own.field: task.class_of(own.stem) or own.stem for own in group}
        for group in groups.values()
    }
    for field in files.free(files.main):
        if task.is_output(field.name) and field.shape[0] == n_rows and len(field.shape) <= 2:
            is_clear = key_role(field.name) == "task" or field.name == "predictions"
            # "probabilities" as wide as the "logits" are the concepts' too.
            signs = is_clear + (field.width == len(task.classes)) + (field.width != width)
            if not _is_confidence(field, task) if field.width == 1 else signs > 1:
                options[whole(field)] = {field: ""}
    files.used.update(field for option in options.values() for field in option)
    ranks = {
        own: (own.field.name != "predictions", len(option) == own.field.width == 1)
        for own, option in options.items()
    }
    best = [own for own in options if ranks[own] == min(ranks.values())]
    return options[choose(best, files, "predictions")] if best else {}


def _is_confidence(field: Field, task: Task) -> bool:
    """Whether a lone score is that of whichever class was predicted, and so of none."""
    numbers = to_numbers(field.load())
    if not (task.classes and has_fractions(numbers) and 0 <= numbers.min() <= numbers.max() <= 1):
        return False
    return len(task.classes) > 2 or (len(numbers) >= _FEWEST_ROWS_TO_JUDGE and numbers.min() >= 0.5)


def with_predictions(outputs: Outputs, rows: Rows, **inputs: Any) -> ConceptData:
    """The data of these arguments of `from_arrays`, with the predictions in `outputs`."""
    options, labels = rows.files.options, inputs["labels"]
    if options.is_for_model or not outputs:
        data = ConceptData.from_arrays(**inputs)
        is_wanted = outputs and options.model_classes
        return _by_the_models_classes(data, outputs, rows) if is_wanted else data
    classes = inputs["classes"] if inputs["target_names"] is None else inputs["target_names"]
    if classes is None:
        classes = np.unique([] if labels is None else labels)
    first, values = next(iter(outputs)), None
    try:
        values = _values(outputs, np.asarray(classes), rows)
        return ConceptData.from_arrays(predictions=values, **inputs)
    except InputError as error:
        if values is not None and not str(error).startswith("predictions"):
            raise
        raise OptionError(
            f"The {first} does not fit the labels: {error}",
            "Name the model's outputs with --predictions, or leave these out with --ignore.",
            ignore=None if options.predictions else first.name,
        ) from error


def _by_the_models_classes(data: ConceptData, outputs: Outputs, rows: Rows) -> ConceptData:
    """New rows may have no labels. Outputs that do not fit are another model's, and are left."""
    classes = np.array(rows.files.options.model_classes)
    try:
        values = np.asarray(_values(outputs, classes, rows)).reshape(len(data), -1)
    except InputError:
        return data
    if values.shape[1] == 1 and np.isin(values, classes).all():
        return replace(data, predictions=values[:, 0])
    if values.dtype.kind == "f" and max(values.shape[1], 2) == len(classes):
        return replace(data, predictions=values, prediction_classes=classes)
    return data


def _values(outputs: Outputs, classes: Array, rows: Rows) -> Any:
    """An array, or a frame with a column for each class, in the order and spelling of `classes`."""
    first, name = next(iter(outputs.items()))
    spelt = {spelling_key(text_of(label)): label for label in classes.tolist()}
    if first.is_column and not name and first.load().dtype.kind not in "iuf":
        texts, codes = first.coded
        if not all(is_number(text) and spelling_key(text) not in spelt for text in texts if text):
            check_filled(first, rows.of(first), "prediction")
            spelt = {"true": True, "false": False} | spelt
            cells = np.array([spelt.get(spelling_key(text), text) for text in texts], dtype=object)
            return cells[rows.take(first, codes)]
    columns = [Column(first, str(j), index=j) for j in range(first.width)]
    values = read_numbers(columns if first.is_matrix else list(map(whole, outputs)), rows)
    if values.shape[1] == 1 and name and list(spelt)[:-1] == [spelling_key(name)]:
        return 1 - values if values.min() >= 0 and values.max() <= 1 else -values
    if values.shape[1] == 1 or not name:
        return values
    names = [text_of(spelt.get(spelling_key(own), own)) for own in outputs.values()]
    ordered = list(map(text_of, classes.tolist()))
    if sorted(names) != sorted(ordered) and all(map(str.isdigit, names)):
        return values[:, np.argsort(list(map(int, names)))]  # They count the classes.
    import pandas as pd

    frame = pd.DataFrame(values, columns=names)
    return frame[ordered] if sorted(names) == sorted(ordered) else frame
