"""The conventions: which names of columns and keys state a role."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from conceptleak.data.scales import Scale
from conceptleak.io.tables.cells import composed

Role: TypeAlias = Literal["score", "truth", "hard"]
EXTRA_PREFIX = "extra:"
GIVEN_PREFIX = "given:"
METADATA_PREFIX = "metadata:"
PREDICTION_PREFIX = "prediction:"
TARGET_PREFIX = "label:"
ROW_NUMBER = "row"
# In an archive of ours, the numbers that its rows had in the table that they came from.
ROW_NUMBERS_KEY = "row_numbers"
NAMELESS = "Unnamed: "


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


LABEL_NAMES = _words(
    "label labels class_label class_labels true_label true_labels y_true y ys task_label "
    "task_labels label_true gt_label true_class class_true y_gt y_test target targets class lbls"
)
ID_NAMES = _words(
    "id ids image_id image_ids image_name image img_id img_path image_path sample_id case_id "
    "case_no case_num row_id uid filename file_name filenames file path paths"
)
NAMES_KEYS = _words("concept_names names attribute_names attr_names columns")
PATIENT_WORDS = _words("patient patients subject subjects participant person pid group")
TASK_WORDS = _words("y label labels class classes task target targets lbls")
_MASK_WORDS = _words("mask masks known annotated observed visible certainty certainties")
IMAGE_SUFFIXES = _words(".jpg .jpeg .png .gif .bmp .tif .tiff .webp .pgm .ppm")
# Keys of an archive that describe it, and have no value for each row.
DESCRIBING_KEYS = _words(
    "target_names prediction_classes classes class_names concept_kinds cutoffs encoder_digests"
)

_PREDICTED = _words("pred preds predicted prediction predictions hat")
# A score word's place in the order of preference, and the scale that it states.
_SCORE_WORDS: dict[str, tuple[int, Scale | None]] = {
    **dict.fromkeys(_words("logit logits logodds"), (0, "logit")),
    **dict.fromkeys(
        _words("prob probs proba probas probability probabilities"), (1, "probability")
    ),
    **dict.fromkeys(_words("raw sim sims similarity similarities cosine zscore"), (2, "raw")),
    **dict.fromkeys(_words("p score scores sigmoid soft activation activations"), (3, None)),
    **dict.fromkeys(_PREDICTED, (4, None)),
}
# These state a scale in a key. As a column's suffix, "margin" is more often anatomy.
_RAW_KEY_WORDS = _words("margin margins proj projs projections")
_TRUTH_WORDS = _words("true truth gt groundtruth target targets actual gold label labels")
_HARD_WORDS = _words("hard binary thresholded")
_CONCEPT_WORDS = _words("c cs concept concepts attr attrs attribute attributes")
_AFFIXES = {*_SCORE_WORDS, *_TRUTH_WORDS, *_HARD_WORDS, *_CONCEPT_WORDS, "ground", "input"}
_OUTPUT_WORDS = _words("output outputs yhat ypred")
_MODEL_WORDS = _words("model head final cbm classifier")
_PART_WORDS = _words("all test val valid validation train eval")
_SUFFIX = re.compile(
    r"(?:[_.:/\- ]([A-Za-z]+)|[ _]?[(\[]([A-Za-z]+)[)\]]|(?<=[a-z0-9])([A-Z][a-z]+))\Z"
)
_PREFIX = re.compile(
    r"\A([A-Za-z]+)(?:[_./\- ]|:(?!:)|(?=\d+\Z)|(?=\(.+\)\Z))|\A([A-Za-z][a-z]*)(?=[A-Z][a-z])"
)


class Affixed(NamedTuple):
    """One way to read a column's name: as the score or the truth of the concept `stem`.

    Attributes:
        rank: its place in the order of preference among those of its role. The lowest is first.
    """

    stem: str
    role: Role
    rank: int
    scale: Scale | None

    @property
    def is_clear(self) -> bool:
        """Whether the word is one like "logit" or "true". "pain_score" may be a concept's name."""
        return self.rank < {"score": 2, "truth": 1, "hard": 0}[self.role]


@lru_cache(maxsize=2**16)
def loose(name: str) -> str:
    """A name without regard to letter case, or to what separates its words."""
    folded = unicodedata.normalize("NFKC", composed(name)).casefold()
    return re.sub(r"[\s_.:=/\-]+", "_", folded).strip("_") or folded


@lru_cache(maxsize=2**16)
def words_of(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def score_word(name: str) -> tuple[int, Scale | None]:
    """The rank and the scale that a key or a pattern states, given that it holds scores."""
    words = ["raw" if word in _RAW_KEY_WORDS else word for word in words_of(name)]
    return min((_SCORE_WORDS[word] for word in words if word in _SCORE_WORDS), default=(9, None))


@lru_cache(maxsize=2**16)
def affixes(name: str) -> tuple[Affixed, ...]:
    """Each way to read a name, with one or two words at either end, the likeliest first."""
    found = []
    for end in (_SUFFIX, _PREFIX):
        for stem, words in _peel(name, end):
            # No concept is called "mass_pred", so the affix of "mass_pred_prob" has two words.
            if (meaning := _meaning(words)) and not {*words_of(stem)} & {*_PREDICTED}:
                found.append(Affixed(stem, *meaning))
        if found and found[0].is_clear:
            break
    return tuple(sorted(found, key=lambda one: (not one.is_clear, one[1:3] == ("truth", 2))))


def _meaning(words: Sequence[str]) -> tuple[Role, int, Scale | None] | None:
    scores = [_SCORE_WORDS[word] for word in words if word in _SCORE_WORDS]
    truths = [word for word in words if word in _TRUTH_WORDS]
    if {*words} & {*_HARD_WORDS} or (scores and truths == ["label"]):
        return "hard", 0, None
    if scores:
        return None if truths else ("score", *min(scores))
    if truths:
        return "truth", int(truths[0] not in _TRUTH_WORDS[:4]), None
    return ("truth", 2, None) if {*words} & {*_CONCEPT_WORDS} else None


def _peel(name: str, end: re.Pattern[str], *words: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    if len(words) < 2 and (found := end.search(name)):
        word, stem = found[found.lastindex or 0].lower(), end.sub("", name, count=1).strip()
        stem = stem[1:-1] if stem[:1] + stem[-1:] == "()" else stem
        if word in _AFFIXES and stem:
            yield stem, (*words, word)
            yield from _peel(stem, end, *words, word)


def key_role(name: str) -> Literal["score", "truth", "label", "task"] | None:
    """The role of a whole array, where every word of its key is known. `task`: class scores."""
    words = [word for word in words_of(name) if word not in _PART_WORDS]
    if "_".join(words) in LABEL_NAMES:
        return "label"
    if not words or not set(words) <= {*_AFFIXES, *_RAW_KEY_WORDS, *TASK_WORDS} - {*_HARD_WORDS}:
        return None
    of_task = not names_concepts(name) and any(word in TASK_WORDS for word in words)
    if score_word(name)[0] < 9:
        return "task" if of_task else "score"
    return None if of_task or not _meaning(words) else "truth"


def has_role(name: str) -> bool:
    """Whether a key is named as a column or an array of predictions is, and so is no row's id."""
    is_affixed = any(one.is_clear for one in affixes(name))
    return bool(is_affixed or key_role(name) or loose(name) in ID_NAMES or "weight" in name)


def names_mask(name: str) -> bool:
    return any(word in _MASK_WORDS for word in words_of(name))


def names_concepts(name: str) -> bool:
    return any(word in _CONCEPT_WORDS for word in words_of(name))


def names_task_output(name: str, label_names: Iterable[str] = ()) -> bool:
    """Whether every word of a name speaks of the model's output for the task, as in "y_pred".

    "score" and "p" alone do not: they are as often a patient's score or a test's.
    """
    words = set(words_of(name)) - {*_PART_WORDS}
    outputs = words & {*_SCORE_WORDS, *_OUTPUT_WORDS}
    if not outputs or all(_SCORE_WORDS.get(word, (0,))[0] in (2, 3) for word in words):
        return False
    of_label = {word for label in label_names for word in words_of(label)} - {*_TRUTH_WORDS}
    return words - outputs <= {*TASK_WORDS, *_MODEL_WORDS, *_HARD_WORDS, *of_label}


def names_backbone_input(name: str) -> bool:
    """Whether an array's name says that it goes into the encoder, and so not into the head."""
    words = {word.removesuffix("s") for word in words_of(name)}
    return bool(words & {"image", "img", "text", "backbone", "input", "clip", "x", "pixel"})


def names_extra(name: str) -> bool:
    """Whether an array's name says "embedding" or "side channel"."""
    words = {word.rstrip("0123456789").removesuffix("s") for word in words_of(name)}
    is_named = words & {"extra", "side", "residual", "emb", "embedding"}
    return bool(is_named) and not names_backbone_input(name)


def match_pattern(pattern: str, name: str) -> str | None:
    """What the first `*` of `pattern` stands for in `name`, or None if they do not match."""
    match = _compiled(pattern).fullmatch(name)
    return None if match is None else match[1] if match.groups() else name


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    parts = map(re.escape, re.split(r"\*+", composed(pattern.strip())))
    return re.compile("(.+?)".join(parts), re.IGNORECASE | re.DOTALL)


def naming_columns(references: Iterable[str | None]) -> Callable[[str], bool]:
    """A test of whether a column may name things, so that 007 and 1.10 must not become numbers.

    `references` are the values of the options that name such columns.
    """
    texts = filter(None, references)
    parts = (part for text in texts for part in (text, *text.split("="), text.split(":")[-1]))
    named = {*(loose(part.rstrip("!")) for part in parts), *ID_NAMES, "groups", ""}
    return lambda column: (
        loose(column) in named or words_of(column)[-1:] == ("id",) or key_role(column) == "label"
    )
