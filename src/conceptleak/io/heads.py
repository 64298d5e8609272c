"""Linear heads, from the files that projects save them in. No file can run code."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.head import LinearHead
from conceptleak.data.text import counted
from conceptleak.data.types import Array
from conceptleak.io import limits
from conceptleak.io.atomic import PathLike, replacing
from conceptleak.io.formats.fields import Field, Source
from conceptleak.io.formats.opener import FORMAT_VERSION, Opener, split_reference
from conceptleak.io.log import ReadLog
from conceptleak.io.name_roles import NAMELESS, TASK_WORDS, loose
from conceptleak.io.tables.cells import shown, text_of, texts_of, to_numbers, typed

# LaBo (Yang et al., "Language in a Bottle") keeps its weights before their softmax and scaling.
_LABO_KEY, _LABO_SCALE = "asso_mat", 100.0
# Each word for a weight, and the words for its bias. "W_g.pt" has "b_g.pt" beside it.
_BIAS_WORDS = {
    **dict.fromkeys(("weight", "weights", "kernel"), ("bias", "biases")),
    **dict.fromkeys(("coef", "coefs", "coefficients"), ("intercept", "intercepts")),
    "w": ("b",),
    _LABO_KEY: (),
}
_WEIGHT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_BIAS_WORDS)})(?![a-z])", re.IGNORECASE)
_BIAS_NAMES = {name for names in _BIAS_WORDS.values() for name in names}


def read_head(
    reference: PathLike, names: Sequence[str], n_extra: int = 0, *, reads: str | None = None
) -> tuple[LinearHead, str]:
    """The head in a file, and a line that says what was understood.

    Args:
        reference: `FILE`, or `FILE:KEY` for one layer among several.
        names: of the scores' columns, by which a table of weights is put in order.
        n_extra: how many columns of embeddings and side channels the head could read.
        reads: `scores`, `probabilities` or `logits`. By default, what the file says, or `scores`.
    """
    widths = {len(names), n_extra, len(names) + n_extra} - {0}
    name, key = split_reference(reference)
    with ExitStack() as resources:
        opener = Opener(resources, ReadLog(), keeps_text=lambda _: False)
        source = _from_table(opener.open(name), names)
        layer = _choose(_weights(source, key), source, widths)
        bias = _bias(layer, opener)
        stored = source.fields.get("reads")
        reading: Any = reads or (text_of(stored.load().flat[0]) if stored else "scores")
        weight, remark = _oriented(layer, widths)
        biases = bias and _numbers(bias)
    try:
        head = LinearHead(weight, biases, reading)
    except InputError as error:
        raise InputError(f"{layer}: {error}") from error
    with_bias = f"the bias in {bias}" if bias else "no bias"
    width = weight.shape[1]
    takes = {len(names) + n_extra: f"{reading} and extra values", n_extra: "extra values"}
    return head, (
        f"Head: {layer}{remark}, with {with_bias}; {counted(len(weight), 'output')} from "
        f"{counted(width, 'column')} of {reading if width == len(names) else takes[width]}."
    )


def write_head(path: PathLike, head: LinearHead, *, kind: str = "head") -> None:
    """Write an .npz file that `read_head` takes without options. `kind` says what wrote it."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(
            file,
            format_version=FORMAT_VERSION,
            kind=kind,
            weight=head.weight,
            bias=head.bias,
            reads=head.reads,
        )


def _weights(source: Source, key: str | None) -> list[Field]:
    """The array that `key` names, the only one, or those that are named as a layer's weight."""
    fields = [field for field in source.fields.values() if len(field.shape) in (1, 2)]
    if key is not None:
        stated = source.find(key)
        fields = [own for own in fields if own is stated or own.name.startswith(f"{key}.")]
    if len(fields) > 1:
        fields = [own for own in fields if _WEIGHT_WORD.search(own.name.rpartition(".")[2])]
    if not fields:
        under = f' under "{key}"' if key else ""
        raise InputError(
            f'{source.name} has no weight{under}. Save "weight" (classes, columns) and "bias".\n'
            f"{source.contents()}"
        )
    # A vector is a head with one output only alone: among layers it is a normalisation's.
    return [field for field in fields if field.is_matrix] or fields


def _choose(layers: list[Field], source: Source, widths: Collection[int]) -> Field:
    """The one layer that reads the scores, and whose outputs no later layer reads."""
    fitting = [layer for layer in layers if layer.shape[-1] in widths]
    feeding = [one for one, after in pairwise(layers) if after.shape[1:] == one.shape[:1]]
    final = layers if len(layers) == 1 else [layer for layer in fitting if layer not in feeding]
    if len(final) == 1:
        return final[0]
    if fitting and not final:
        raise InputError(
            f'In {source.name}, the layer that reads the scores, "{fitting[-1].name}", '
            "feeds another, so the head is not linear.\nSave the model's outputs and name them "
            "with --predictions, or pass the module itself to conceptleak.audit(head=...)."
        )
    listed = final or layers[::-1]
    shapes = ", ".join(f'"{layer.name}" {layer.shape}' for layer in listed[:8])
    raise InputError(
        f"{len(final) or 'No'} layers of {source.name} read {_either(widths)} columns: {shapes}.\n"
        f'Name the head\'s weight after the file: "{source.name}:{listed[0].name}".'
    )


def _either(widths: Collection[int]) -> str:
    return " or ".join(f"{width:,}" for width in sorted(widths))


def _from_table(source: Source, names: Sequence[str]) -> Source:
    """A table with a row for each class as "weight" and "bias". Any other source as it is."""
    columns = list(source.fields.values())
    if source.noun != "column" or len(columns) < 2 or any(own.is_matrix for own in columns):
        return source
    if lacking := [name for name in names if not source.find(name)]:
        raise InputError(
            f"{source.name} has no column of weights for {quoted(lacking)}. Save a row for each "
            f'class, a column for each concept, and "bias".\n{source.contents()}'
        )
    weights = list(filter(None, map(source.find, names)))
    arrays = {"weight": np.column_stack(list(map(_numbers, weights)))}
    order = np.arange(len(arrays["weight"]))
    for field in [own for own in reversed(columns) if own not in weights]:
        if loose(field.name) in _BIAS_NAMES:
            arrays["bias"] = _numbers(field)
        elif field.name.startswith(NAMELESS) or loose(field.name).partition("_")[0] in TASK_WORDS:
            # A head's rows follow the sorted classes.
            order = np.argsort(typed(texts_of(field.load()).tolist(), fractions=True))
    head = Source(source.name, "table")
    for key, values in arrays.items():
        head.hold(key, values[order])
    return head


def _bias(weight: Field, opener: Opener) -> Field | None:
    """The weight's namesake: a key of its file or, for a bare array, a file beside it."""
    fields, path = weight.source.fields, Path(weight.source.name)
    if len(fields) > 1 or weight.source.noun == "table":
        return next(filter(None, map(fields.get, _bias_names(weight.name))), None)
    file = next(filter(Path.is_file, map(path.with_name, _bias_names(path.name))), None)
    found = list(opener.open(str(file)).fields.values()) if file else []
    if len(found) > 1:
        raise InputError(f"{file} is named as the bias of {path}. Save only that array in it.")
    return next(iter(found), None)


def _bias_names(weight: str) -> list[str]:
    found = list(_WEIGHT_WORD.finditer(weight))[-1:]
    words = [(match, word) for match in found for word in _BIAS_WORDS[match[0].lower()]]
    return [
        weight[: match.start()] + spelt + weight[match.end() :]
        for match, word in words
        for spelt in (word, word.title())
    ]


def _oriented(layer: Field, widths: Collection[int]) -> tuple[Array, str]:
    """As (classes, columns), and what was done to make it so."""
    weight, word = np.atleast_2d(_numbers(layer)), layer.name.rpartition(".")[2]
    n_rows, width = weight.shape
    if width not in widths and (n_rows not in widths or word == _LABO_KEY):
        raise InputError(
            f"The head in {layer} reads {counted(width, 'column')}, but these rows give it "
            f"{_either(widths)}.\nGive the head of the model that made these scores, and ignore "
            "none of its concepts. If it also reads embeddings, name them with --extra."
        )
    if word == _LABO_KEY:
        return _LABO_SCALE * softmax(weight, axis=1), " (100 times its softmax, as LaBo computes)"
    is_keras = word == "kernel" and n_rows == width
    return (weight.T, " (transposed)") if is_keras or width not in widths else (weight, "")


def _numbers(field: Field) -> Array:
    limits.check_shape(field.shape, str(field), item_bytes=8)
    cells = field.load()
    values = to_numbers(cells) if cells.dtype.kind in "biufOUS" else np.full(cells.shape, np.nan)
    if not np.isfinite(values).all():
        position = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
        where = field.place(int(position[0])) if position else str(field)
        raise InputError(
            f"{where}: found {shown(cells[position])}, but a head holds finite numbers.\n"
            "Save the head again."
        )
    return values
