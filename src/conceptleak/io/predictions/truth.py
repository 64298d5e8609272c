"""The true concepts of the scored rows: yes or no, levels, grades, measurements, or unknown."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import JOINT_PREFIX, LEVEL_SEPARATOR
from conceptleak.data.types import Array
from conceptleak.io.name_roles import loose, match_pattern
from conceptleak.io.predictions.columns import Column
from conceptleak.io.predictions.concepts import Concepts, Truths
from conceptleak.io.predictions.masks import Mask, apply_mask
from conceptleak.io.refusals import OptionError
from conceptleak.io.tables.cells import (
    UNREADABLE,
    distinct_texts,
    is_number,
    means_unknown,
    shown,
    spelling_key,
    truth_values,
    value_of,
)
from conceptleak.io.tables.rows import Rows


def level_map(texts: Sequence[str]) -> dict[str | None, dict[str, str]]:
    """From `--levels`: by concept, or under None for all, what each spelling is read as."""
    mapping: dict[str | None, dict[str, str]] = defaultdict(dict)
    for text in texts:
        first, equals, rest = text.partition("=")
        concept, _, first = first.rpartition(":")
        for item in f"{first}{equals}{rest}".split(","):
            old, equals, new = item.partition("=")
            if not equals:
                raise InputError(
                    f'--levels "{text}" maps nothing. Write OLD=NEW, with commas between '
                    'several, as in "spots:few=present,many=present".'
                )
            mapping[loose(concept) if concept else None][spelling_key(old)] = new.strip()
    return mapping


def stated_kinds(texts: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """From `--concept-kinds`. `KIND` alone speaks for all concepts, and `NAME=KIND` for one."""
    kinds: dict[str, str] = {}
    for text in texts:
        pattern, _, kind = text.rpartition("=")
        stems = (name.partition(LEVEL_SEPARATOR)[0] for name in names)
        known = [*stems] if kind == "categorical" or pattern else names
        found = [name for name in known if match_pattern(pattern or "*", name)]
        kinds |= dict.fromkeys(found or [pattern], kind)
    return kinds


def read_truth(
    every: Sequence[Truths],
    names: Sequence[str],
    rows: Rows,
    mask: Mask | None,
    kinds: Mapping[str, str],
) -> Any:
    """The `concepts` of `from_arrays`: a table, a list with one for each annotator, or None."""
    annotated = [name for name in names if any(name in truths for truths in every)]
    if mask and not annotated:
        raise InputError("--mask was given, but no true concepts were found. See --truth.")
    files = [{name: own[name] for name in annotated if name in own} for own in every]
    for first, second in combinations(filter(None, files), 2):
        if first.keys() & second.keys() and (odd := first.keys() ^ second.keys()):
            lacking, other = (second, first) if min(odd) in first else (first, second)
            raise InputError(
                f"{next(iter(lacking.values())).field.source.name} lacks "
                f"{quoted(sorted(odd & other.keys()))}, which another annotator has.\n"
                "Give every annotator the same concepts, with blanks for what one did not read."
            )
    readings: dict[tuple[str, ...], list[Array]] = defaultdict(list)
    for own in filter(None, files):
        readings[tuple(own)] += _readings(own, rows, mask, kinds)
    tables: list[Any] = next(iter(readings.values()), [])
    if len(readings) > 1:  # Each file has some of the concepts, and maybe fewer annotators.
        order = np.argsort([annotated.index(name) for own in readings for name in own])
        depth = max(map(len, readings.values()))
        padded = [own + [own[0] * np.nan] * (depth - len(own)) for own in readings.values()]
        tables = [np.hstack(parts)[:, order] for parts in zip(*padded, strict=True)]
    if tables and len(annotated) < len(names):
        import pandas as pd

        tables = [pd.DataFrame(table, columns=annotated, copy=False) for table in tables]
    return tables[0] if len(tables) == 1 else tables or None


def _readings(
    truths: Truths, rows: Rows, mask: Mask | None, kinds: Mapping[str, str]
) -> Iterator[Array]:
    """One file's (rows, concepts) table for each annotator: uint8, or floats with NaN."""
    field = next(iter(truths.values())).field
    links, whole = rows.readings(field), _numbers(truths, rows)
    for positions in links:
        table = rows.take(field, whole) if len(links) == 1 else whole[positions]
        if (positions < 0).any():
            table = np.where(positions[:, None] < 0, np.float32(np.nan), table)
        table = apply_mask(table, mask, truths, positions, rows)
        yield table if table.dtype == np.uint8 else _checked(table, truths, positions, rows, kinds)


def _numbers(truths: Truths, rows: Rows) -> Array:
    """Every row of one file's truth."""
    columns, mapping = list(truths.values()), level_map(rows.files.options.levels)
    levels: dict[Column, list[str]] = defaultdict(list)
    for name, column in truths.items():
        stem, _, level = name.removeprefix(JOINT_PREFIX).partition(LEVEL_SEPARATOR)
        if loose(stem) == loose(column.stem) and level and level not in levels[column]:
            levels[column].append(level)
    matrix = None if columns[0].index is None else columns[0].field.load()
    if matrix is not None and not (mapping or levels):
        indices = [column.index or 0 for column in columns]
        return _compact(
            truth_values(matrix if indices == [*range(matrix.shape[1])] else matrix[:, indices])
        )
    parts = []
    for name, column in truths.items():
        cells = column.load() if matrix is None else matrix[:, column.index]
        scopes = (None, loose(name.partition(LEVEL_SEPARATOR)[0]), loose(name))
        mapped = {old: new for scope in scopes for old, new in mapping.get(scope, {}).items()}
        if not (mapped or column in levels):
            parts.append(_compact(truth_values(cells)))
            continue
        texts, codes = distinct_texts(cells)
        texts = [mapped.get(spelling_key(text).removesuffix(".0"), text) for text in texts]
        level = name.partition(LEVEL_SEPARATOR)[2]
        values = (
            _is_level(texts, level, levels[column]) if column in levels else [*map(value_of, texts)]
        )
        parts.append(_compact(np.array(values))[codes])
    return np.ascontiguousarray(np.array(parts).T)


def _compact(values: Array) -> Array:
    if values.dtype == np.bool_:
        return values.view(np.uint8)
    is_whole = values.dtype.kind != "f"
    if values.min() >= 0 and values.max() <= 1 and (is_whole or not (values % 1).any()):
        return values.astype(np.uint8, copy=False)
    return values.astype(np.result_type(values, np.float32), copy=False)


def _is_level(texts: list[str], level: str, levels: list[str]) -> list[float]:
    """Whether each text is `level`, by name or by its number from 0 or 1 among `levels`."""

    def key(text: str) -> str:
        return text.removesuffix(".0") if is_number(text) else loose(text)

    names = list(map(key, levels))
    # A level that has a score is a level, even if it is called "unknown" or "none".
    known = {
        key(own) for own in texts if key(own) in names or not (means_unknown(own) or own == "-1")
    }
    numbers = list(map(str, range(len(levels) + 1)))
    spellings = (names, numbers[:-1], numbers[1:])
    spelling = next((own for own in spellings if known <= {*own} and len(levels) > 1), names)
    other = 0.0 if len(levels) == 1 and len(known) <= 2 else UNREADABLE
    values = {own: float(place == levels.index(level)) for place, own in enumerate(spelling)}
    return [values.get(key(own), other) if key(own) in known else math.nan for own in texts]


def _checked(
    table: Array, truths: Truths, positions: Array, rows: Rows, kinds: Mapping[str, str]
) -> Array:
    """Refuse words that say nothing, and settle what -1 and a lone third value mean."""
    options, names = rows.files.options, list(truths)

    def first(faults: Array) -> tuple[str, str, Column]:
        row, at = np.argwhere(faults)[0]
        column = truths[names[at]]
        found = f"{column.place(positions[row])}: found {shown(column.load()[positions[row]])}"
        return found, names[at], column

    if (faults := np.isinf(table)).any():
        raise _unreadable(*first(faults))
    table = np.require(table, requirements="W")
    is_third = ~(np.isnan(table) | (np.abs(table) == 1) | (table == 0))
    is_free = np.array([kinds.get(name) not in ("ordinal", "continuous") for name in names])
    # Someone who names a policy means it for a lone 0.5 or 9 beside 0 and 1, which is no grade.
    thirds = np.unique(table[is_third & is_free]) if options.unknown else np.empty(0)
    if len(thirds) == 1 and not (table[:, is_third.any(axis=0)] == -1).any():
        rows.files.log.tell(f"Read {thirds[0]:g} as unknown. For a grade, see --concept-kinds.")
        table[is_third & is_free], is_third = np.nan, is_third & ~is_free
    is_binary = is_free & ~is_third.any(axis=0)
    # CheXpert's -1 means uncertain, and CelebA's means absent. Only CheXpert also has zeros.
    if (is_minus := (table == -1) & is_binary).any():
        has_zeros = ((table == 0) & is_binary).any(axis=0)
        if has_zeros.any() and not options.unknown:
            raise OptionError(
                f"{first(is_minus & has_zeros if (is_minus & has_zeros).any() else is_minus)[0]}.\n"
                'The true concepts also hold 0 and 1, so -1 probably means "uncertain". If it is a '
                "grade, give --concept-kinds ordinal.",
                "Choose what to do with it: --unknown drop | absent | present | state | hide",
                unknown="hide",
            )
        table[is_minus] = np.nan if has_zeros.any() else 0
    return table


def _unreadable(found: str, name: str, column: Column) -> InputError:
    concept, _, level = name.partition(LEVEL_SEPARATOR)
    if level and loose(concept) == loose(column.stem):
        return InputError(
            f'{found}, a level of "{concept}" that has no score column.\nMend its spelling, add '
            f'its scores, or read it as another: --levels "{concept}:OLD={level}".'
        )
    texts = distinct_texts(column.load())[0]
    words = [text for text in texts if value_of(text) == UNREADABLE]
    pairs = [f"{text}=absent" for text in texts if text.lower() == "none"]
    # "few" and "many" beside "absent" are finer levels of present.
    is_finer = (
        len(words) <= 12 and (pairs or 0 in map(value_of, texts)) and 1 not in map(value_of, texts)
    )
    pairs += [f"{word}=present" for word in words]
    return OptionError(
        f"{found}, which means neither present nor absent.",
        f"Write 1 and 0, or yes and no; or say what {quoted(words)} means with --levels.",
        levels=f"{concept}:{','.join(pairs)}" if is_finer else None,
    )


def check_no_copy(data: ConceptData, concepts: Concepts) -> None:
    """Scores would pass for measured truth, and nothing could then seem to leak."""
    for column in data.schema.columns_of_kind("continuous"):
        assert data.concepts is not None
        known = np.flatnonzero(~np.isnan(data.concepts[:, column]))[:2000]
        truth = data.concepts[known, column]
        steps = np.diff(truth[np.lexsort((truth, data.scores[known, column]))])
        if (
            (own := concepts.truth_of(data.names[column]))
            and len(steps) >= 20
            and (steps >= 0).all()
        ):
            raise OptionError(
                f"The {own.field} rises exactly with its scores, so it holds those scores again.",
                "Name the truth with --truth or --concepts, or leave this out with --ignore.",
                ignore=own.field.name,
            )
