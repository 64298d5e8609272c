"""Pairs each score with its truth by name, whichever affixes the names carry."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from conceptleak.data.scales import Scale
from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.io.formats.fields import Field, FieldColumn
from conceptleak.io.name_roles import NameMeaning, interpretations, loose
from conceptleak.io.tables.cells import distinct_texts, to_numbers
from conceptleak.io.tables.levels import level_key

_SEPARATOR = re.compile(r"::|[_.=:/ \-]")
_MOST_LEVELS = 1000


@dataclass(frozen=True)
class Candidate:
    """One way to read a column: as the score or the truth of the concept `stem`.

    `penalty` is how far-fetched the reading is, in affixes stripped. The lowest is preferred.
    """

    stem: str
    column: FieldColumn
    meaning: NameMeaning
    penalty: float = 0.0

    @property
    def affix(self) -> str:
        """The pattern of the column's name, such as "*_logit"."""
        return self.column.field.name.replace(self.stem, "*", 1)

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


def has_fractions(field: Field) -> bool:
    numbers = to_numbers(field.load()[:1000])
    finite = numbers[np.isfinite(numbers)]
    return numbers.dtype.kind == "f" and 2 * finite.size > numbers.size and bool((finite % 1).any())


def best_score(candidates: Iterable[Candidate], scale: Scale | None) -> Candidate:
    """Logits before probabilities before the rest, unless the user asked for a scale.

    Where no name gives a scale, a column of whole numbers is the thresholded copy of another.
    """
    candidates = list(candidates)
    if len(candidates) > 1 and not any(candidate.meaning.scale for candidate in candidates):
        candidates = [
            candidate for candidate in candidates if has_fractions(candidate.column.field)
        ] or candidates
    return min(
        candidates,
        key=lambda candidate: (
            candidate.meaning.scale != scale and scale is not None,
            candidate.meaning.rank,
            candidate.penalty,
        ),
    )


def stem_keys(candidates: Iterable[Candidate]) -> Callable[[str], str]:
    """Stems match loosely, but for those that only case or punctuation tells apart: "a" and "A"."""
    spellings = defaultdict(set)
    for candidate in candidates:
        affix = candidate.column.field.name.replace(candidate.stem, "", 1)
        spellings[
            loose(candidate.stem), affix, candidate.meaning, candidate.column.field.source
        ].add(candidate.stem)
    close = {key[0] for key, stems in spellings.items() if len(stems) > 1}
    return lambda stem: stem if loose(stem) in close else loose(stem)


def pair_by_name(
    scores: Sequence[Candidate], truths: Sequence[Candidate], scale: Scale | None, mapped: set[str]
) -> list[Pair]:
    """The concepts that have both a score and a truth, in the order of their scores.

    `mapped` are the levels that the truth will hold once `--levels` is applied.
    """
    key = stem_keys([*scores, *truths])
    viable = {key(candidate.stem) for candidate in scores} & {
        key(candidate.stem) for candidate in truths
    }
    viable -= {
        key(candidate.stem)
        for candidate in scores
        if _is_prediction_of(candidate.stem, viable, key)
    }

    taken = {candidate.column for candidate in scores if key(candidate.stem) in viable}
    pairs = _pair_levels(
        [candidate for candidate in scores if candidate.column not in taken],
        truths,
        viable,
        key,
        scale,
        mapped,
    )
    viable -= {key(pair.truth.stem) for pair in pairs if pair.truth}
    for rivals in _settle([*scores, *truths], viable, key).values():
        score = best_score((candidate for candidate in rivals if candidate.is_score), scale)
        pairs.append(Pair(score.stem, score, _best_truth(rivals, score)))
    position = {
        column: j
        for j, column in enumerate(dict.fromkeys(candidate.column for candidate in scores))
    }
    return sorted(pairs, key=lambda pair: position[pair.score.column])


def _best_truth(rivals: Iterable[Candidate], score: Candidate) -> Candidate:
    """A file that was given as the truth comes before the scores' own file."""
    home = score.column.field.source
    return min(
        (candidate for candidate in rivals if not candidate.is_score),
        key=lambda candidate: (
            candidate.column.field.source is home,
            candidate.meaning.rank,
            candidate.penalty,
        ),
    )


def _is_prediction_of(stem: str, concepts: set[str], key: Callable[[str], str]) -> bool:
    """In "mass_pred_label" beside "mass_pred_prob", "mass_pred" is no concept of its own."""
    return any(
        meaning.is_prediction and key(inner) in concepts
        for inner, meaning, _ in interpretations(stem)
    )


def _settle(
    candidates: Sequence[Candidate], viable: set[str], key: Callable[[str], str]
) -> dict[str, list[Candidate]]:
    """Give each column to one concept, until every concept that is left has a score and a truth."""
    stated = {key(candidate.stem) for candidate in candidates if candidate.meaning.is_plain_truth}
    ranked = sorted(
        candidates,
        key=lambda candidate: (
            candidate.stem.isdigit(),
            key(candidate.stem) not in stated,
            candidate.penalty,
        ),
    )
    while True:
        chosen: dict[FieldColumn, Candidate] = {}
        for candidate in ranked:
            if key(candidate.stem) in viable:
                chosen.setdefault(candidate.column, candidate)
        concepts = defaultdict(list)
        for candidate in chosen.values():
            concepts[key(candidate.stem)].append(candidate)
        with_truth = {
            key(candidate.stem) for candidate in chosen.values() if not candidate.is_score
        }
        with_score = {key(candidate.stem) for candidate in chosen.values() if candidate.is_score}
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
    mapped: set[str],
) -> list[Pair]:
    """Pair "streaks", which holds "regular" and other levels, with "streaks_regular_prob"."""
    truths_of = defaultdict(list)
    for candidate in truths:
        truths_of[key(candidate.stem)].append(candidate)
    families: dict[str, dict[str, list[tuple[str, Candidate]]]] = defaultdict(dict)
    placed = set()
    for candidate in sorted(scores, key=lambda candidate: candidate.penalty):
        for cut in reversed(list(_SEPARATOR.finditer(candidate.stem))):
            head, level = key(candidate.stem[: cut.start()]), candidate.stem[cut.end() :].strip()
            if level and head in truths_of and candidate.column not in placed:
                placed.add(candidate.column)
                families[head].setdefault(level_key(level), []).append((level, candidate))

    pairs = []
    for head, levels in families.items():
        truth = _best_truth(truths_of[head], next(iter(levels.values()))[0][1])
        held = set(map(level_key, distinct_texts(truth.column.load())[0][:_MOST_LEVELS]))
        if not (held | mapped) & set(levels) or (
            len(levels) == 1 and (head in binary or len(held - {""}) > 2)
        ):
            continue
        for rivals in levels.values():
            level, score = rivals[0][0], best_score((rival for _, rival in rivals), scale)
            pairs.append(Pair(f"{truth.stem}{LEVEL_SEPARATOR}{level}", score, truth, level))
    return pairs
