"""Whether given rows suit a fitted model: the same encoder, like scores, and other rows."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from conceptleak.data.errors import ConceptLeakWarning, InputError, quoted
from conceptleak.data.types import Floats
from conceptleak.mixed.model import ENCODERS, MixedTree

# These decide only when a warning is given. Fresh rows of a heavy-tailed score pass its range now
# and then, but hardly by that range's whole width again.
_FAR_SHARE = 0.01
_ROWS_TO_LOOK_AT = 2_000
_ROWS_FOR_RANGES = 20_000
# A few columns tell two sets of rows apart. These are odd, so that no bit of a score is lost.
_MULTIPLIERS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F], dtype=np.uint32)


def check_encoders(model: MixedTree, digests: Sequence[str]) -> None:
    """Refuse an encoder that is not the model's own. Unmarked models and scores pass."""
    for name, encoder, digest in zip(ENCODERS, model.encoders, digests, strict=False):
        if encoder.digest and digest and digest != encoder.digest:
            which = f"{name} encoder" if len(model.encoders) > 1 else "encoder"
            raise InputError(
                f"The tree was fitted on the scores of another {which} ({encoder.digest}, not "
                f"{digest}), and its thresholds hold only for that one.\n"
                "Use that encoder, or fit the tree again on this one's scores."
            )


def score_ranges(scores: Floats) -> Floats:
    """(2, columns): the least and greatest finite score, to three digits."""
    scores = scores[:: max(1, len(scores) // _ROWS_FOR_RANGES)]
    ends = np.stack([scores.min(axis=0), scores.max(axis=0)]).astype(np.float64)
    for column in np.flatnonzero(np.isinf(ends).any(axis=0)):
        finite = scores[np.isfinite(scores[:, column]), column]
        ends[:, column] = (finite.min(), finite.max()) if len(finite) else 0.0
    return np.array([[float(f"{value:.3g}") for value in row] for row in ends.clip(-1e300, 1e300)])


def check_ranges(model: MixedTree, scores: Floats) -> None:
    """Warn of scores that lie past their training range by more than its width."""
    ranges = [encoder.ranges for encoder in model.encoders if encoder.ranges is not None]
    if len(ranges) < len(model.encoders) or not model.saw_true_concepts:
        return
    low, high = np.hstack(ranges)
    # A rare concept may never have been present in training: its neighbours say how far that goes.
    width = np.maximum(high - low, np.median(high - low))
    sample = scores[:: max(1, len(scores) // _ROWS_TO_LOOK_AT)]
    is_far = ((sample < low - width) | (sample > high + width)) & np.isfinite(sample)
    shares = is_far.mean(axis=0)
    if shares.max() > _FAR_SHARE:
        worst, names = int(shares.argmax()), np.array(model.columns)
        warnings.warn(
            f"The scores of {quoted(names[shares > _FAR_SHARE].tolist())} lie far outside those "
            f'that the model was fitted on: "{names[worst]}" ran from {low[worst]:g} to '
            f"{high[worst]:g}, and here is {sample[is_far[:, worst], worst][0]:.3g}. "
            "Check that they are from the same encoder, and in the same units.",
            ConceptLeakWarning,
            stacklevel=4,
        )


def rows_digest(scores: Floats) -> str:
    """Names a set of rows, in any order. Being a sum over all, it tells nothing of any one row."""
    with np.errstate(over="ignore"):
        words = scores[:, : len(_MULTIPLIERS)].astype(np.float32, order="C").view(np.uint32)
    hashes = words @ _MULTIPLIERS[: words.shape[1]]
    hashes ^= hashes >> 15
    return f"{int(hashes.sum(dtype=np.uint64)):x}"


def is_training(model: MixedTree, scores: Floats) -> bool:
    """Whether these are the very rows that the model was fitted on."""
    first = scores[:, : len(model.schema.names)]
    return len(scores) == model.n_rows and model.rows_digest == rows_digest(first)


def check_held_out(model: MixedTree, scores: Floats) -> bool:
    """`is_training`, with a warning if so."""
    if is_same := is_training(model, scores):
        warnings.warn(
            "These are the rows that the model was fitted on, so its accuracy on them is too "
            "high, most of all with leaky splits or a head. Use rows that it has not seen.",
            ConceptLeakWarning,
            stacklevel=4,
        )
    return is_same
