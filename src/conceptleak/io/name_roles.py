"""What the names of columns and keys say about their roles."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from conceptleak.data.scales import Scale
from conceptleak.io.tables.cells import composed

EXTRA_PREFIX = "extra:"
GIVEN_PREFIX = "given:"
PREDICTION_PREFIX = "prediction:"
TARGET_PREFIX = "label:"
ROW_NUMBER = "row"
# In an archive of ours, the numbers that its rows had in the table that they came from.
ROW_NUMBERS_KEY = "row_numbers"
NAMELESS = "Unnamed: "


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Each list is in order of preference.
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
SPLIT_WORDS = _words("split set subset partition phase fold folds dataset stage mode cv")
IMAGE_SUFFIXES = _words(".bmp .gif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp")
# Keys of an archive that describe it, and have no value for each row.
DESCRIBING_KEYS = _words("target_names prediction_classes concept_kinds cutoffs encoder_digests")

# A score word's place in the order of preference, and the scale that it states.
_SCORE_WORDS: dict[str, tuple[int, Scale | None]] = {
    **dict.fromkeys(_words("logit logits logodds"), (0, "logit")),
    **dict.fromkeys(
        _words("prob probs proba probas probability probabilities"), (1, "probability")
    ),
    **dict.fromkeys(_words("raw sim sims similarity similarities cosine zscore"), (2, "raw")),
    **dict.fromkeys(_words("p score scores sigmoid soft activation activations"), (3, None)),
    **dict.fromkeys(_words("pred preds predicted prediction predictions hat"), (4, None)),
}
# As a column's suffix, "margin" is more often anatomy than a score.
_RAW_KEY_WORDS = _words("margin margins proj projs projections")
_TRUTH_WORDS = _words("true truth gt groundtruth target targets actual gold label labels")
_HARD_WORDS = _words("hard binary thresholded")
_CONCEPT_WORDS = _words("c cs concept concepts attr attrs attribute attributes")
_FILLERS = _words("ground input")
_MODEL_WORDS = _words("model head final cbm classifier")
_OUTPUT_WORDS = _words("output outputs yhat ypred")
_PART_WORDS = _words("all test val valid validation train eval")
_AFFIXES = {*_SCORE_WORDS, *_TRUTH_WORDS, *_HARD_WORDS, *_CONCEPT_WORDS, *_FILLERS}

_SUFFIX = re.compile(
    r"(?:[_.:/\- ]([A-Za-z]+)|[ _]?[(\[]([A-Za-z]+)[)\]]|(?<=[a-z0-9])([A-Z][a-z]+))\Z"
)
_PREFIX = re.compile(r"([A-Za-z]+)(?:[_./\- ]|:(?!:)|(?=\d+\Z))|([A-Za-z][a-z]*)(?=[A-Z][a-z])")
_CALL = re.compile(r"([A-Za-z]+)\((.+)\)")
_PREDICTED_LABEL = re.compile(r"(^|_)(pred(icted)?_(label|class)|(label|class)_pred(icted)?)\Z")
_INFIX = re.compile(r"[_. ]([A-Za-z]{2,})(?=[_. :])")


@dataclass(frozen=True)
class NameMeaning:
    """What some words say of a column. A lower `rank` is preferred among its kind."""

    role: Literal["score", "truth", "hard"]
    rank: int
    scale: Scale | None = None

    @property
    def is_plain_truth(self) -> bool:
        """Whether a word states that this is the truth. `c_` and no affix only suggest it."""
        return self.role == "truth" and self.rank < len(_TRUTH_WORDS)

    @property
    def is_prediction(self) -> bool:
        """Whether the word is "pred" or the like, which no concept's own name holds."""
        return self.role == "hard" or (self.role, self.rank) == ("score", _SCORE_WORDS["pred"][0])


STATED_TRUTH = NameMeaning("truth", 0)
IMPLIED_TRUTH = NameMeaning("truth", len(_TRUTH_WORDS))
BARE_TRUTH = NameMeaning("truth", len(_TRUTH_WORDS) + 1)
BARE_SCORE = NameMeaning("score", 9)


@lru_cache(maxsize=2**16)
def loose(name: str) -> str:
    """A name without regard to letter case, or to what separates its words."""
    folded = unicodedata.normalize("NFKC", composed(name)).casefold()
    return re.sub(r"[\s_.:=/\-]+", "_", folded).strip("_") or folded


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def score_meaning(name: str) -> NameMeaning:
    """The scale that a key, file name or pattern states, given that it holds scores."""
    words = ["raw" if word in _RAW_KEY_WORDS else word for word in words_of(name)]
    return _meaning([word for word in words if word in _SCORE_WORDS]) or BARE_SCORE


def _meaning(words: Sequence[str]) -> NameMeaning | None:
    scores = [_SCORE_WORDS[word] for word in words if word in _SCORE_WORDS]
    truths = [word for word in words if word in _TRUTH_WORDS]
    if any(word in _HARD_WORDS for word in words) or (scores and truths == ["label"]):
        return NameMeaning("hard", 0)
    if scores:
        return None if truths else NameMeaning("score", *min(scores, key=lambda score: score[0]))
    if truths:
        return NameMeaning("truth", min(map(_TRUTH_WORDS.index, truths)))
    return IMPLIED_TRUTH if any(word in _CONCEPT_WORDS for word in words) else None


@lru_cache(maxsize=2**16)
def interpretations(name: str) -> tuple[tuple[str, NameMeaning, float], ...]:
    """Each way to read a column's name: the concept, the meaning, and how far-fetched it is.

    "p_wave_logit" could be the logit of "p_wave" or of "wave". The other columns decide.
    """
    return tuple(_interpret(name))


def _interpret(name: str) -> Iterator[tuple[str, NameMeaning, float]]:
    if predicted := _PREDICTED_LABEL.search("_".join(words_of(name))):
        yield predicted.string.replace(predicted[0], "") or "label", NameMeaning("hard", 0), 2
        return
    for rest, leading in _peel(name, _split_prefix):
        for stem, trailing in _peel(rest, _split_suffix):
            if meaning := _meaning(leading + trailing):
                penalty = 0.75 if meaning == IMPLIED_TRUTH else 0.0
                yield stem, meaning, len(leading + trailing) + penalty
    if _AFFIXES.intersection(words_of(name)[-1:]):
        return
    for match in _INFIX.finditer(name):
        meaning = _meaning([match[1].lower()])
        if meaning and meaning != IMPLIED_TRUTH and match.start():
            yield name[: match.start()] + name[match.end() :], meaning, 2.5


def names_an_output(name: str) -> bool:
    """Whether a column's name can be read as a score, or as a thresholded one."""
    return any(meaning.role != "truth" for _, meaning, _ in interpretations(name))


def _peel(
    name: str, split: Callable[[str], tuple[str, str] | None]
) -> Iterator[tuple[str, list[str]]]:
    words: list[str] = []
    yield name, words
    while len(words) < 2 and (parts := split(name)):
        word, name = parts[0].lower(), parts[1].strip()
        if word not in _AFFIXES or not name:
            return
        words = [*words, word]
        yield name, words


def _split_prefix(name: str) -> tuple[str, str] | None:
    if call := _CALL.fullmatch(name):
        return call[1], call[2]
    match = _PREFIX.match(name)
    return (match[1] or match[2], name[match.end() :]) if match else None


def _split_suffix(name: str) -> tuple[str, str] | None:
    match = _SUFFIX.search(name)
    return (match[1] or match[2] or match[3], name[: match.start()]) if match else None


def key_role(name: str) -> Literal["score", "truth", "label", "task", "extra"] | None:
    """The role of a whole array, where every word of its key is known. `task`: class scores."""
    words = [word for word in words_of(name) if word not in _PART_WORDS]
    if is_extra(name, matrix=True):
        return "extra"
    if "_".join(words) in LABEL_NAMES:
        return "label"
    if not words or not set(words) <= {*_AFFIXES, *_RAW_KEY_WORDS, *TASK_WORDS} - {*_HARD_WORDS}:
        return None
    of_task = not names_concepts(name) and any(word in TASK_WORDS for word in words)
    if score_meaning(name) != BARE_SCORE:
        return "task" if of_task else "score"
    return "label" if of_task else "truth" if _meaning(words) else None


def names_task_output(name: str, label_names: Iterable[str] = ()) -> bool:
    """Whether every word of a name speaks of the model's output for the task, as in "y_pred".

    "score" and "p" alone do not: they are as often a patient's score or a test's.
    """
    words = set(words_of(name)) - {*_PART_WORDS}
    outputs = words & {*_SCORE_WORDS, *_OUTPUT_WORDS}
    subjects = {*TASK_WORDS, *_MODEL_WORDS, *(w for label in label_names for w in words_of(label))}
    subjects -= {*_TRUTH_WORDS, *_HARD_WORDS} - {*TASK_WORDS}
    is_vague = all(_SCORE_WORDS.get(word, (0,))[0] in (2, 3) for word in words)
    return bool(outputs) and not is_vague and words - outputs <= subjects | {*_HARD_WORDS}


def is_backbone_input(name: str) -> bool:
    """Whether an array's name says that it goes into the encoder, and so not into the head."""
    words = {word.removesuffix("s") for word in words_of(name)}
    return bool(words & {"image", "img", "text", "backbone", "input", "clip", "x", "pixel"})


def names_concepts(name: str) -> bool:
    return any(word in _CONCEPT_WORDS for word in words_of(name))


def is_extra(name: str, *, matrix: bool) -> bool:
    """Whether a name says "embedding" or "side channel". A column "side" is left or right."""
    words = {word.rstrip("0123456789") for word in words_of(name)}
    if name.startswith(EXTRA_PREFIX) or {"side", "channel"} <= words:
        return True
    if is_backbone_input(name):
        return False
    named = words & {
        "extra",
        "side",
        "residual",
        "residuals",
        "emb",
        "embs",
        "embedding",
        "embeddings",
    }
    return bool(named) and (matrix or name.rstrip("]")[-1:].isdigit())


def match_pattern(pattern: str, name: str) -> str | None:
    """What the first `*` of `pattern` stands for in `name`, or None if they do not match."""
    match = _compiled(pattern).fullmatch(name)
    return None if match is None else match[1] if match.groups() else name


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    parts = map(re.escape, re.split(r"\*+", composed(pattern.strip())))
    return re.compile("(.+?)".join(parts), re.IGNORECASE | re.DOTALL)
