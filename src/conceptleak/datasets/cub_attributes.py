"""The 112 of CUB's 312 attributes that "Concept Bottleneck Models" (Koh et al., 2020) keeps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conceptleak.data.errors import InputError, quoted
from conceptleak.data.schema import LEVEL_SEPARATOR

N_ATTRIBUTES = 312

# A fixed list, as Koh et al.'s own vote had no seed. The keys are the ids of attributes.txt.
_KEPT = {
    "bill_shape": {2: "dagger", 5: "hooked_seabird", 7: "all-purpose", 8: "cone"},
    "wing_color": {11: "brown", 15: "grey", 16: "yellow", 21: "black", 22: "white", 24: "buff"},
    "upperparts_color": {
        26: "brown",
        30: "grey",
        31: "yellow",
        36: "black",
        37: "white",
        39: "buff",
    },
    "underparts_color": {
        41: "brown",
        45: "grey",
        46: "yellow",
        51: "black",
        52: "white",
        54: "buff",
    },
    "breast_pattern": {55: "solid", 57: "striped", 58: "multi-colored"},
    "back_color": {60: "brown", 64: "grey", 65: "yellow", 70: "black", 71: "white", 73: "buff"},
    "tail_shape": {76: "notched_tail"},
    "upper_tail_color": {81: "brown", 85: "grey", 91: "black", 92: "white", 94: "buff"},
    "head_pattern": {100: "eyebrow", 102: "plain"},
    "breast_color": {
        107: "brown",
        111: "grey",
        112: "yellow",
        117: "black",
        118: "white",
        120: "buff",
    },
    "throat_color": {126: "grey", 127: "yellow", 132: "black", 133: "white", 135: "buff"},
    "eye_color": {146: "black"},
    "bill_length": {150: "about_the_same_as_head", 152: "shorter_than_head"},
    "forehead_color": {
        153: "blue",
        154: "brown",
        158: "grey",
        159: "yellow",
        164: "black",
        165: "white",
    },
    "under_tail_color": {169: "brown", 173: "grey", 179: "black", 180: "white", 182: "buff"},
    "nape_color": {
        184: "brown",
        188: "grey",
        189: "yellow",
        194: "black",
        195: "white",
        197: "buff",
    },
    "belly_color": {
        199: "brown",
        203: "grey",
        204: "yellow",
        209: "black",
        210: "white",
        212: "buff",
    },
    "wing_shape": {213: "rounded-wings", 214: "pointed-wings"},
    "size": {219: "small_(5_-_9_in)", 221: "medium_(9_-_16_in)", 222: "very_small_(3_-_5_in)"},
    "shape": {226: "duck-like", 236: "perching-like"},
    "back_pattern": {237: "solid", 239: "striped", 240: "multi-colored"},
    "tail_pattern": {241: "solid", 243: "striped", 244: "multi-colored"},
    "belly_pattern": {245: "solid"},
    "primary_color": {
        250: "brown",
        254: "grey",
        255: "yellow",
        260: "black",
        261: "white",
        263: "buff",
    },
    "leg_color": {269: "grey", 275: "black", 278: "buff"},
    "bill_color": {284: "grey", 290: "black", 293: "buff"},
    "crown_color": {
        294: "blue",
        295: "brown",
        299: "grey",
        300: "yellow",
        305: "black",
        306: "white",
    },
    "wing_pattern": {309: "solid", 310: "spotted", 311: "striped", 312: "multi-colored"},
}
IDS = tuple(attribute for values in _KEPT.values() for attribute in values)
NAMES = tuple(
    f"has_{group}{LEVEL_SEPARATOR}{value}"
    for group, values in _KEPT.items()
    for value in values.values()
)


def choose(concepts: int | Sequence[str]) -> list[int]:
    """Positions among the 112: the first so many, or those of the named groups and concepts."""
    if isinstance(concepts, int | np.integer):
        if not 1 <= concepts <= len(NAMES):
            raise InputError(f"concepts is {concepts}. Pass 1 to {len(NAMES)}, or a list of names.")
        return list(range(concepts))
    wanted = {concepts} if isinstance(concepts, str) else set(concepts)
    groups = [name.partition(LEVEL_SEPARATOR)[0] for name in NAMES]
    unknown = sorted(wanted - {*groups, *NAMES}, key=str)
    if unknown or not wanted:
        raise InputError(
            f"CUB has no concept or group {quoted(unknown or [''])}. "
            f"Its groups are {quoted(dict.fromkeys(groups), most=len(_KEPT))}."
        )
    return [j for j, name in enumerate(NAMES) if name in wanted or groups[j] in wanted]
