"""Pairs each score with its truth by name, whichever affixes the names carry."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from conceptleak.data.scales import Scale
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.io.formats.source import Column, Field
from conceptleak.io.tables.cells import distinct_texts, number_of, to_numbers
from conceptleak.io.words import Meaning, interpretations, loose

_SEPARATOR = re.compile(r"::|[_.=:/ \-]")
_MOST_LEVELS = 1000


@dataclass(frozen=True)
class Candidate:
    """One way to read a column: as the score or the truth of the concept `stem`."""

    stem: str
    column: Column
    meaning: Meaning
    doubt: float = 0.0

    @property
    def is_score(self) -> bool:
        return self.meaning.role == "score"


@dataclass(frozen=True)
class Pair:
    """One column of the result. With `level`, the truth is 1 where its column holds that value."""

    name: str
    score: Candidate
    truth: Candidate | None = None
    level: str | None = None


def level_key(text: str) -> str:
    return text if number_of(text) is not None else loose(text)


def has_fractions(field: Field) -> bool:
    numbers = to_numbers(field.load()[:1000])
    finite = numbers[np.isfinite(numbers)]
    return numbers.dtype.kind == "f" and 2 * len(finite) > len(numbers) and bool((finite % 1).any())


def best_score(candidates: Iterable[Candidate], scale: Scale | None) -> Candidate:
    """Logits before probabilities before the rest, unless the user asked for a scale.

    Where no name gives a scale, a column of whole numbers is the thresholded copy of another.
    """
    candidates = list(candidates)
    if len(candidates) > 1 and not any(own.meaning.scale for own in candidates):
        candidates = [own for own in candidates if has_fractions(own.column.field)] or candidates
    return min(
        candidates,
        key=lambda own: (
            own.meaning.scale != scale and scale is not None,
            own.meaning.rank,
            own.doubt,
        ),
    )


def stem_keys(candidates: Iterable[Candidate]) -> Callable[[str], str]:
    """Stems match loosely, but for those that only case or punctuation tells apart: "a" and "A"."""
    spellings = defaultdict(set)
    for own in candidates:
        affix = own.column.field.name.replace(own.stem, "", 1)
        spellings[loose(own.stem), affix, own.meaning, own.column.field.source].add(own.stem)
    close = {key[0] for key, stems in spellings.items() if len(stems) > 1}
    return lambda stem: stem if loose(stem) in close else loose(stem)


def pair_by_name(
    scores: Sequence[Candidate], truths: Sequence[Candidate], scale: Scale | None
) -> list[Pair]:
    """The concepts that have both a score and a truth, in the order of their scores."""
    key = stem_keys([*scores, *truths])
    viable = {key(own.stem) for own in scores} & {key(own.stem) for own in truths}
    viable -= {key(own.stem) for own in scores if _is_prediction_of(own.stem, viable, key)}

    taken = {own.column for own in scores if key(own.stem) in viable}
    pairs = _pair_levels(
        [own for own in scores if own.column not in taken], truths, viable, key, scale
    )
    viable -= {key(pair.truth.stem) for pair in pairs if pair.truth}
    for rivals in _settle([*scores, *truths], viable, key).values():
        score = best_score((own for own in rivals if own.is_score), scale)
        pairs.append(Pair(score.stem, score, _best_truth(rivals, score)))
    position = {column: j for j, column in enumerate(dict.fromkeys(own.column for own in scores))}
    return sorted(pairs, key=lambda pair: position[pair.score.column])


def _best_truth(rivals: Iterable[Candidate], score: Candidate) -> Candidate:
    """A file that was given as the truth comes before the scores' own file."""
    home = score.column.field.source
    return min(
        (own for own in rivals if not own.is_score),
        key=lambda own: (own.column.field.source is home, own.meaning.rank, own.doubt),
    )


def _is_prediction_of(stem: str, concepts: set[str], key: Callable[[str], str]) -> bool:
    """In "mass_pred_label" beside "mass_pred_prob", "mass_pred" is no concept of its own."""
    return any(
        own.is_prediction and key(inner) in concepts for inner, own, _ in interpretations(stem)
    )


def _settle(
    candidates: Sequence[Candidate], viable: set[str], key: Callable[[str], str]
) -> dict[str, list[Candidate]]:
    """Give each column to one concept, until every concept that is left has a score and a truth."""
    stated = {key(own.stem) for own in candidates if own.meaning.is_plain_truth}
    ranked = sorted(
        candidates, key=lambda own: (own.stem.isdigit(), key(own.stem) not in stated, own.doubt)
    )
    while True:
        chosen: dict[Column, Candidate] = {}
        for own in ranked:
            if key(own.stem) in viable:
                chosen.setdefault(own.column, own)
        concepts = defaultdict(list)
        for own in chosen.values():
            concepts[key(own.stem)].append(own)
        with_truth = {key(own.stem) for own in chosen.values() if not own.is_score}
        with_score = {key(own.stem) for own in chosen.values() if own.is_score}
        incomplete = viable - with_truth or viable - with_score
        if not incomplete:
            return concepts
        viable = viable - incomplete


def _pair_levels(
    scores: Sequence[Candidate],
    truths: Sequence[Candidate],
    binary: set[str],
    key: Callable[[str], str],
    scale: Scale | None,
) -> list[Pair]:
    """Pair "streaks", which holds "regular" and other levels, with "streaks_regular_prob"."""
    truths_of = defaultdict(list)
    for own in truths:
        truths_of[key(own.stem)].append(own)
    families: dict[str, dict[str, list[tuple[str, Candidate]]]] = defaultdict(dict)
    placed = set()
    for own in sorted(scores, key=lambda own: own.doubt):
        for cut in reversed(list(_SEPARATOR.finditer(own.stem))):
            head, level = key(own.stem[: cut.start()]), own.stem[cut.end() :].strip()
            if level and head in truths_of and own.column not in placed:
                placed.add(own.column)
                families[head].setdefault(level_key(level), []).append((level, own))

    pairs = []
    for head, levels in families.items():
        truth = _best_truth(truths_of[head], next(iter(levels.values()))[0][1])
        held = set(map(level_key, distinct_texts(truth.column.load())[0][:_MOST_LEVELS]))
        if not held & set(levels) or (
            len(levels) == 1 and (head in binary or len(held - {""}) > 2)
        ):
            continue
        for rivals in levels.values():
            level, score = rivals[0][0], best_score((own for _, own in rivals), scale)
            pairs.append(Pair(f"{truth.stem}{LEVEL_SEPARATOR}{level}", score, truth, level))
    return pairs
