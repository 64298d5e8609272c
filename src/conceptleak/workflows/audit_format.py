"""The shape of a stored audit, so that a damaged file is refused before anything reads it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from conceptleak.data.errors import InputError
from conceptleak.data.types import Json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Each:
    """An object with any keys, whose values all have one shape."""

    shape: Any


# A dict is an object with at least those keys, a list is any number of its one item, and a tuple
# is any of its items. `int` is a count, `float` any finite number, and a string stands for itself.
_AMOUNT = (float, None)
_VALUE = (str, float, bool)
_CONDITION = {"kind": "hard", "concept": str, "levels": [str], "text": str}
_SIDE = {"n_rows": int, "class_counts": [int], "example_ids": [_VALUE]}
_SPLIT = {
    "concept": str,
    "column": str,
    "score_name": str,
    "threshold": float,
    "text": str,
    "above": _SIDE,
    "below": _SIDE,
    "histogram": {"edges": [float], "classes": [int], "counts": [[int]]},
}
_PATH = {
    "id": int,
    "node": int,
    "rule": str,
    "conditions": [_CONDITION],
    "n_rows": int,
    "class_counts": [int],
    "bits": _AMOUNT,
    "share_bits": float,
    "q_value": _AMOUNT,
    "detected": bool,
    "carriers": [str],
    "tree_gain_bits": _AMOUNT,
    "split": (_SPLIT, None),
}
_NODE = {
    "id": int,
    "parent": (int, None),
    "children": [int],
    "condition": (_CONDITION, None),
    "kind": ("hard", "leaf"),
    "concept": (str, None),
    "n_rows": int,
    "class_counts": [int],
    "prediction": int,
    "gain_bits": float,
    "path": (int, None),
}
_CARRIER = {"name": str, "bits": _AMOUNT, "detected": bool}
_CONCEPT = {
    **_CARRIER,
    **dict.fromkeys(("accuracy", "auc", "calibration_error"), _AMOUNT),
    "prevalence": (float, _Each(float), None),
    "reliability": [{"score": float, "frequency": float, "n_rows": int}],
}
_OTHER_SCORES = {
    **dict.fromkeys(("ctl", "icl", "ois", "nis"), _AMOUNT),
    "purity": ({"names": [str], "matrix": [[_AMOUNT]]}, None),
}
AMOUNTS = ("bits", "lower_bits", "confidence", "ceiling_bits", "thresholded_bits")
_AUDIT = {
    "kind": "audit",
    "package_version": str,
    "seed": int,
    "input": {},
    "n_rows": int,
    "n_rows_used": int,
    "n_groups": (int, None),
    "classes": [_VALUE],
    "class_counts": [int],
    "scale": ("probability", "logit", "raw"),
    "verdict": ("leak", "not_detected", "inconclusive"),
    "inconclusive_reason": (str, None),
    "basis": ("exact", "model_based", None),
    **dict.fromkeys(("p_value", "power", "beyond_signs_bits", "tree_gain_bits"), _AMOUNT),
    "leakage": dict.fromkeys(AMOUNTS, _AMOUNT),
    "paths": [_PATH],
    "concepts": [_CONCEPT],
    "extra": [_CARRIER],
    "tree": {"nodes": [_NODE]},
    "other_scores": (_OTHER_SCORES, None),
    "assumptions": [str],
    "warnings": [{"code": str, "message": str}],
}


def check_audit(content: Any) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if type(version) is int and version > FORMAT_VERSION:
        raise InputError(
            f"The audit has format version {version}, from a newer conceptleak; this one reads up "
            f"to version {FORMAT_VERSION}.\nUpgrade conceptleak to open it."
        )
    fault = (
        "it has no format version"
        if version != FORMAT_VERSION
        else _misfit(content, _AUDIT, "") or _contradiction(content)
    )
    if fault:
        raise InputError(
            f"The audit is damaged: {fault}.\nRestore it from a copy, or run the audit again."
        )


def _misfit(value: Any, shape: Any, place: str) -> str | None:
    """Where `value` first departs from `shape`."""
    if isinstance(shape, tuple):
        faults = [_misfit(value, option, place) for option in shape]
        return faults[0] if all(faults) else None
    if isinstance(shape, dict) and isinstance(value, dict):
        parts = [(value, key, part, f"{place}.{key}".lstrip(".")) for key, part in shape.items()]
        if missing := [name for _, key, _, name in parts if key not in value]:
            return f"{missing[0]} is missing"
    elif isinstance(shape, _Each) and isinstance(value, dict):
        parts = [(value, key, shape.shape, f"{place}.{key}") for key in value]
    elif isinstance(shape, list) and isinstance(value, list):
        return _first(_misfit(item, shape[0], f"{place}[{i}]") for i, item in enumerate(value))
    else:
        return None if _fits(value, shape) else f"{place} cannot be {repr(value)[:40]}"
    return _first(_misfit(whole[key], part, name) for whole, key, part, name in parts)


def _first(faults: Any) -> str | None:
    return next(filter(None, faults), None)


def _fits(value: Any, shape: Any) -> bool:
    if shape is int:
        return type(value) is int and value >= 0
    if shape is float:
        return type(value) is int or (type(value) is float and math.isfinite(value))
    if isinstance(shape, type):
        return type(value) is shape
    return (shape is None or isinstance(shape, str)) and bool(value == shape)


def _contradiction(audit: Json) -> str | None:
    """A way in which parts of the right shape fail to fit together."""
    nodes, paths, n_classes = audit["tree"]["nodes"], audit["paths"], len(audit["classes"])
    splits = [path["split"] for path in paths if path["split"]]
    counted = [audit, *nodes, *paths, *(s[side] for s in splits for side in ("above", "below"))]
    if not n_classes or any(len(each["class_counts"]) != n_classes for each in counted):
        return "its class counts do not match its classes"
    amounts = [audit["leakage"][name] for name in AMOUNTS]
    if None in amounts and (audit["verdict"] != "inconclusive" or set(amounts) != {None}):
        return "its verdict lacks the amounts of leakage"
    if not _is_tree(nodes, n_classes):
        return "its nodes do not form a tree"
    leaves = [(node["path"], node["id"]) for node in nodes if not node["children"]]
    if set(leaves) != set(enumerate(path["node"] for path in paths)) or any(
        path["id"] != index for index, path in enumerate(paths)
    ):
        return "its paths do not match its tree"
    if not all(_is_histogram(split["histogram"], n_classes) for split in splits):
        return "a histogram does not match its edges or classes"
    purity = (audit["other_scores"] or {}).get("purity")
    if purity and {len(purity["matrix"]), *map(len, purity["matrix"])} != {len(purity["names"])}:
        return "its purity matrix does not match its names"
    return None


def _is_tree(nodes: list[Json], n_classes: int) -> bool:
    children: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        if node["id"] != index or node["prediction"] >= n_classes:
            return False
        if not index:
            continue
        if node["parent"] is None or node["parent"] >= index or node["condition"] is None:
            return False
        children[node["parent"]].append(index)
    is_rooted = not nodes or nodes[0]["parent"] is None
    return is_rooted and children == [sorted(node["children"]) for node in nodes]


def _is_histogram(histogram: Json, n_classes: int) -> bool:
    classes, counts = histogram["classes"], histogram["counts"]
    return (
        len(classes) == len(counts)
        and all(label < n_classes for label in classes)
        and {len(row) for row in counts} == {len(histogram["edges"]) - 1} != {0}
    )
