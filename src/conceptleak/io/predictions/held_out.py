"""Rows that an audit must not count: the encoder's training rows, and a sampler's repeats."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from conceptleak.data.commands import suggestion
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import quoted
from conceptleak.data.text import counted
from conceptleak.io.formats.fields import Field
from conceptleak.io.name_roles import words_of
from conceptleak.io.tables.ids import check_ids
from conceptleak.io.tables.rows import Rows

_SPLIT_WORDS = {"split", "set", "subset", "partition", "phase", "fold", "dataset", "stage", "mode"}
_WHY = "On the encoder's own training rows, scores can seem to leak when they do not."
# A sampler adds fewer rows than there are devices. More repeats are for the user to explain.
_MOST_REPEATS = 64
# One row in two batches may round differently, in half precision most of all.
_ROUNDING = 2e-3
# So many different rows in a row show that an exact repeat is no chance.
_ROWS_TO_DIFFER = 100


def check_split(rows: Rows, concepts: set[Field]) -> None:
    """Note training rows, which stop an audit. `concepts` are passed over: one may be "train"."""
    files, has_split = rows.files, False
    for field in (own for source in files.sources for own in source.fields.values()):
        words = set(words_of(field.name))
        is_flag = bool(words & {"train", "training"}) and words <= {"train", "training", "is", "in"}
        if not (is_flag or words & _SPLIT_WORDS) or field in concepts or not field.is_column:
            continue
        if files.ignores(field.name) or not rows.reaches(field):
            continue
        codes = np.unique(field.coded[1][rows.of(field)[rows.covers(field)]])
        texts = [field.coded[0][code] for code in codes]
        marks = ("1", "true", "yes") if is_flag else ("train", "trn")
        held_out = [text for text in texts if not text.lower().startswith(marks)]
        has_split |= any(text.lower().startswith(("test", "val")) for text in texts)
        if len(held_out) < len(texts):
            held_out.sort(key=lambda text: "test" not in text.lower())
            files.log.warn(
                "training_rows",
                f"The {field} marks training rows ({quoted(texts)}). {_WHY}\nPick held-out rows "
                "with --where, and give the training rows to --train."
                + suggestion(where=f"{field.name}={held_out[0]}" if held_out else None),
                refuses=True,
            )
    for name in [] if has_split else [own for own, _ in files.main.parts] or [files.main.name]:
        words = set(words_of(Path(name).name))
        if "train" in words and not words & {"test", "val", "valid", "validation", "oof"}:
            files.log.warn(
                "training_rows",
                f"{name} is named as the encoder's training rows. {_WHY}\nAudit held-out rows, "
                "and give this file to --train. If these rows were held out, rename it.",
                refuses=True,
            )


def without_repeats(data: ConceptData, rows: Rows, group: Field | None) -> ConceptData:
    """Without the few rows that a distributed sampler repeated. Other repeated ids are refused."""
    ids, scores, most = rows.ids, data.scores, min(_MOST_REPEATS, len(data) // 10)
    if ids and group and group.name == ids.name:
        return data
    is_repeat = np.zeros(len(data), dtype=np.bool_)
    if ids:
        _, first, codes = np.unique(data.ids, return_index=True, return_inverse=True)  # type: ignore[call-overload]
        again = first[codes] != np.arange(len(data))
        before = scores[first[codes][again]] if again.sum() <= most else np.nan
        is_repeat |= again & np.allclose(scores[again], before, _ROUNDING, _ROUNDING)
        is_needed = rows.files.options.id or rows.keys
        if (again & ~is_repeat).any() and (is_needed or "" not in ids.coded[0]):
            remedy = "If it names a patient, give it as --group; if nothing, --ignore it."
            check_ids(ids, rows.of(ids), remedy, **{"ignore" if group else "group": ids.name})
    elif len({row.tobytes() for row in scores[:_ROWS_TO_DIFFER]}) == _ROWS_TO_DIFFER:
        counts = (n for n in range(1, most + 1) if np.array_equal(scores[:n], scores[-n:]))
        is_repeat[len(data) - next(counts, 0) :] = True
    if not is_repeat.any():
        return data
    count = counted(int(is_repeat.sum()), "repeated row")
    rows.files.log.tell(f"Dropped {count}, such as a distributed sampler adds.")
    return data.take(~is_repeat)
