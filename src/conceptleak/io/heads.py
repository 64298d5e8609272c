"""Linear heads, from the files that projects save them in. No file can run code."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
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
from conceptleak.io.name_roles import NAMELESS, TASK_WORDS, loose, words_of
from conceptleak.io.tables.cells import shown, text_of, texts_of, to_numbers, typed

# Each word for a weight, and the words for its bias. "W_g.pt" has "b_g.pt" beside it.
_BIAS_WORDS = {
    **dict.fromkeys(("weight", "weights", "kernel"), ("bias", "biases")),
    **dict.fromkeys(("coef", "coefs", "coefficients"), ("intercept", "intercepts")),
    "w": ("b",),
}
_WEIGHT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_BIAS_WORDS)})(?![a-z])", re.IGNORECASE)
_BIAS_NAMES = {name for names in _BIAS_WORDS.values() for name in names}
# LaBo (Yang et al., "Language in a Bottle") keeps its weights before their softmax and scaling.
_LABO_KEY, _LABO_SCALE = "asso_mat", 100.0
# A checkpoint keeps an optimiser's moments in the shapes of the weights.
_NO_LAYER = re.compile(r"optimi[sz]er|exp_avg|momentum|running_|hyper_parameters")


@dataclass
class _Layer:
    weight: Field
    bias: Field | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weight.shape if self.weight.is_matrix else (1, *self.weight.shape)


def read_head(
    reference: PathLike | Sequence[PathLike],
    *,
    reads: str | None = None,
    n_columns: Collection[int] | None = None,
    names: Sequence[str] = (),
) -> tuple[LinearHead, str]:
    """The head in a file, and a line that says what was understood.

    Args:
        reference: `FILE`; `FILE:KEY`, for one layer among several; or the weight's and the bias's
            files.
        reads: `scores`, `probabilities` or `logits`. By default, what the file says, or `scores`.
        n_columns: the widths that a head could read. They pick the layer of a whole model.
        names: of the scores' columns, by which a table of weights is put in order.
    """
    references = [reference] if isinstance(reference, str | os.PathLike) else list(reference)
    if len(references) not in (1, 2):
        raise InputError("A head is one file, or two: its weight's and its bias's.")
    name, key = split_reference(references[0])
    with ExitStack() as resources:
        opener = Opener(resources, ReadLog(), keeps_text=lambda _: False)
        source = opener.open(name)
        layer = _from_table(source, names) or _choose(_layers(source, key), source, n_columns)
        if len(references) == 2 or (layer.bias is None and len(source.fields) == 1):
            layer.bias = _bias_file(name, references[1:], opener)
        stored = source.fields.get("reads")
        reading: Any = reads or (
            text_of(stored.load()[()]) if stored and not stored.shape else "scores"
        )
        weight, remark = _weight(layer, n_columns)
        bias = None if layer.bias is None else _numbers(layer.bias)
    try:
        head = LinearHead(weight, bias, reading)
    except InputError as error:
        raise InputError(f"{layer.weight}: {error}") from error
    with_bias = "no bias" if layer.bias is None else f"the bias in {_short(layer.bias, source)}"
    return head, (
        f"Head: {layer.weight}{remark}, with {with_bias}; {counted(len(weight), 'output')} from "
        f"{counted(weight.shape[1], 'column')} of {reading}."
    )


def _short(field: Field, home: Source) -> str:
    return f'"{field.name}"' if field.source is home else str(field)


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


def _layers(source: Source, key: str | None) -> list[_Layer]:
    """The arrays that may be a layer's weight, in the file's order."""
    fields = [field for field in source.fields.values() if len(field.shape) in (1, 2)]
    if key is not None:
        under = [field for field in fields if field.name.startswith(f"{key}.")]
        fields = [found] if (found := source.find(key)) and found in fields else under
        if not fields:
            raise InputError(f'{source.name} has no weight under "{key}".\n{source.contents()}')
    elif len(fields) > 1:
        fields = [field for field in fields if not _NO_LAYER.search(field.name)]
    named = [field for field in fields if _WEIGHT_WORD.search(_last_part(field)) or _is_labo(field)]
    fields = named or [field for field in fields if not _is_bias(_last_part(field))]
    # A vector is a head with one output only alone: among layers it is a normalisation's.
    fields = [field for field in fields if field.is_matrix] or fields
    if len(fields) == 1 and not named and len(source.fields) == 2:  # a pair, as (W, b)
        (other,) = (field for field in source.fields.values() if field is not fields[0])
        return [
            _Layer(
                fields[0], other if other.is_column and other.shape[0] in fields[0].shape else None
            )
        ]
    return [
        _Layer(field, next(filter(None, map(source.fields.get, _bias_names(field.name))), None))
        for field in fields
    ]


def _last_part(field: Field) -> str:
    return field.name.rpartition(".")[2]


def _is_labo(field: Field) -> bool:
    return _last_part(field) == _LABO_KEY


def _is_bias(name: str) -> bool:
    return bool({*words_of(name)[:1]} & _BIAS_NAMES)


def _bias_names(weight: str) -> list[str]:
    found = list(_WEIGHT_WORD.finditer(weight))[-1:]
    words = [(match, word) for match in found for word in _BIAS_WORDS[match[0].lower()]]
    return [
        weight[: match.start()] + spelt + weight[match.end() :]
        for match, word in words
        for spelt in (word, word.title())
    ]


def _choose(layers: list[_Layer], source: Source, widths: Collection[int] | None) -> _Layer:
    """The one layer that reads the scores, and whose outputs no later layer reads."""
    if not layers:
        raise InputError(
            f'No weight was found in {source.name}. Save "weight" (classes, columns) and "bias".\n'
            f"{source.contents()}"
        )
    if len(layers) == 1:
        return layers[0]
    fitting = [layer for layer in layers if widths is None or layer.shape[1] in widths]
    following = dict(zip((layer.weight for layer in layers), layers[1:], strict=False))
    final = [
        layer
        for layer in fitting
        if not ((after := following.get(layer.weight)) and after.shape[1] == layer.shape[0])
    ]
    if len(final) == 1:
        return final[0]
    if fitting and not final:
        raise InputError(
            f'In {source.name}, the layer that reads the scores, "{fitting[-1].weight.name}", '
            "feeds another, so the head is not linear.\nSave the model's outputs and name them "
            "with --predictions, or pass the module itself to conceptleak.audit(head=...)."
        )
    listed = final or layers[::-1]
    cause = "Several layers of" if final else f"No layer reads {_either(widths)} columns in"
    shapes = ", ".join(f'"{layer.weight.name}" {layer.weight.shape}' for layer in listed[:8])
    raise InputError(
        f"{cause} {source.name}{' could be the head' if final else ''}: {shapes}.\n"
        f'Name its weight after the file: "{source.name}:{listed[0].weight.name}".'
    )


def _either(widths: Collection[int] | None) -> str:
    return " or ".join(f"{width:,}" for width in sorted(widths or ()))


def _from_table(source: Source, names: Sequence[str]) -> _Layer | None:
    """A row for each class, with a column for each concept and perhaps one for the bias."""
    columns = [field for field in source.fields.values() if field.is_column]
    if source.noun != "column" or len(columns) < len(source.fields) or len(columns) < 2:
        return None
    weights = [source.find(name) for name in names]
    if not weights or None in weights:
        lacking = quoted(name for name, found in zip(names, weights, strict=True) if not found)
        raise InputError(
            f"{source.name} has no column of weights for {lacking or 'the concepts'}. Save a row "
            f'for each class, a column for each concept, and "bias".\n{source.contents()}'
        )
    matrix = np.column_stack([_numbers(field) for field in weights if field])
    others = [field for field in columns if field not in weights]
    bias = next((field for field in others if loose(field.name) in _BIAS_NAMES), None)
    # The rows follow the sorted classes, so a column that names them puts them in that order.
    keys = [field for field in others if field is not bias and _names_classes(field)]
    order = (
        np.argsort(typed(texts_of(keys[0].load()).tolist(), fractions=True))
        if keys
        else slice(None)
    )
    weight = Field(source, f"{names[0]}, …", matrix.shape, lambda: matrix[order])
    return _Layer(
        weight, bias and Field(source, bias.name, bias.shape, lambda: _numbers(bias)[order])
    )


def _names_classes(field: Field) -> bool:
    return field.name.startswith(NAMELESS) or bool({*words_of(field.name)[:1]} & {*TASK_WORDS})


def _bias_file(name: str, stated: Sequence[PathLike], opener: Opener) -> Field | None:
    """The bias in a file of its own: the one that is given, or else the weight's namesake."""
    beside = (Path(name).with_name(bias) for bias in _bias_names(Path(name).name))
    path = next(iter(stated), None) or next(filter(Path.is_file, beside), None)
    if path is None:
        return None
    file, key = split_reference(path)
    source = opener.open(file)
    fields = list(source.fields.values())
    bias = source.find(key or "bias") or (fields[0] if len(fields) == 1 and not key else None)
    if bias is None:
        raise InputError(f'Say which array is the bias: "{file}:KEY". {source.contents()}')
    return bias


def _weight(layer: _Layer, widths: Collection[int] | None) -> tuple[Array, str]:
    """As (classes, columns), and what was done to make it so."""
    weight = _numbers(layer.weight).reshape(layer.shape)
    if _is_labo(layer.weight):
        return _LABO_SCALE * softmax(weight, axis=1), " (100 times its softmax, as LaBo computes)"
    n_rows, width = weight.shape
    is_keras = _last_part(layer.weight) == "kernel" and n_rows == width
    if is_keras or (widths is not None and width not in widths and n_rows in widths):
        return weight.T, " (transposed)"
    if widths is not None and width not in widths:
        raise InputError(
            f"The head in {layer.weight} reads {counted(width, 'column')}, but these rows give it "
            f"{_either(widths)}.\nGive the head of the model that made these scores, and ignore "
            "none of its concepts. If it also reads embeddings, name them with --extra."
        )
    return weight, ""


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
