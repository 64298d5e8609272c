"""From each stored format's earlier versions to the next, as plain data.

A migration states what its release meant, so it has its own constants, and is never changed to
follow today's rules.
"""

from __future__ import annotations

import math
import statistics

from conceptleak.data.types import Json

_LEVEL = 0.05
_SMALL_BITS = 0.05
_NEARLY_PURE = 0.95
_UNMEASURED = {
    "reliance": ("This audit had no predictions.", "Audit again with the predictions or the head."),
    "leakage": ("This audit did not measure it.", "Audit again."),
    "meaning": ("This audit did not measure it.", "Audit again, with some true concepts."),
}


def with_concept_kinds(schema: Json) -> Json:
    """At first a concept was binary or categorical, as its columns showed."""
    concepts = [
        {"kind": "categorical" if concept["columns"][1:] else "binary"} | concept
        for concept in schema["concepts"]
    ]
    return schema | {"concepts": concepts}


def encoder_with_concept_kinds(encoder: Json) -> Json:
    return encoder | {"schema": with_concept_kinds(encoder["schema"])}


def model_with_its_settings(model: Json) -> Json:
    """Version 1 took annotations for exact, and fitted sub-trees on the rows of the true path."""
    fixed = {"exact_truth": True, "subtree_rows": "true"}
    return with_concept_kinds(model) | {"parameters": model["parameters"] | fixed}


def audit_with_answers(audit: Json) -> Json:
    """Version 1 took every annotation for exact, and left its answers for the pages to decide."""
    audit = _with_corrected_verdict(audit) | {"exact_truth": True}
    if "concepts_decide_label" not in audit:
        audit["concepts_decide_label"] = _do_concepts_decide(audit)
    audit["concepts"] = [_described(concept, audit["n_rows"]) for concept in audit["concepts"]]
    audit["paths"] = list(map(_with_examples, audit["paths"]))
    if not audit.get("targets"):
        decided = {"reliance": _reliance, "leakage": _leakage, "meaning": _meaning}
        return audit | {"answers": {name: decide(audit) for name, decide in decided.items()}}
    targets = [audit_with_answers(target) for target in audit["targets"]]
    order = ["found", "faint", "open", "clear"]
    answers = {
        name: min((one["answers"][name] for one in targets), key=lambda a: order.index(a["state"]))
        for name in ("reliance", "meaning")
    }
    return audit | {"targets": targets, "answers": answers | {"leakage": _leakage(audit)}}


def _described(concept: Json, n_rows: int) -> Json:
    """At first a concept was binary or categorical, and known on every row or on none."""
    kind = "categorical" if isinstance(concept["prevalence"], dict) else "binary"
    return {"kind": kind, "n_known": 0 if concept["accuracy"] is None else n_rows} | concept


def _with_examples(path: Json) -> Json:
    """At first only an example's id was kept."""
    if not (split := path.get("split")):
        return path
    sides = {
        name: {"examples": [{"id": row} for row in split[name]["example_ids"]]} | split[name]
        for name in ("above", "below")
    }
    return path | {"split": split | sides}


def description_with_examples(description: Json) -> Json:
    return description | {"paths": list(map(_with_examples, description["paths"]))}


def _with_corrected_verdict(target: Json) -> Json:
    """Only the verdict of the whole allowed for the number of targets."""
    if target["verdict"] != "leak" or (target.get("adjusted_p_value") or 0) <= _LEVEL:
        return target
    reason = "It seems to leak, but among several targets that could be chance. Audit more rows."
    unflagged = {
        name: [part | {"detected": False} for part in target[name]]
        for name in ("paths", "concepts", "extra")
    }
    return target | unflagged | {"verdict": "inconclusive", "inconclusive_reason": reason}


def _do_concepts_decide(audit: Json) -> bool:
    ceiling, n_rows = audit["leakage"]["ceiling_bits"], sum(audit["class_counts"])
    entropy = sum(n / n_rows * math.log2(n_rows / n) for n in audit["class_counts"] if n)
    is_small = ceiling is not None and ceiling < _SMALL_BITS * min(1.0, entropy)
    return is_small and audit["verdict"] == "not_detected"


def _open(audit: Json, question: str, reason: str | None = None, remedy: str | None = None) -> Json:
    stated = [gap for gap in audit.get("unanswered", ()) if gap["question"] == question]
    if stated:
        reason, remedy = stated[0]["reason"], stated[0]["remedy"]
    elif reason is None:
        reason, remedy = _UNMEASURED[question]
    return {"state": "open", "reason": reason, "remedy": remedy}


def _has_warning(audit: Json, code: str) -> bool:
    return any(warning["code"] == code for warning in audit["warnings"])


def _leakage(audit: Json) -> Json:
    if audit["verdict"] == "inconclusive":
        return _open(audit, "leakage", audit["inconclusive_reason"])
    if audit["verdict"] == "leak":
        return {"state": "faint" if _has_warning(audit, "unmeasured_leak") else "found"}
    return {"state": "clear"}


def _reliance(audit: Json) -> Json:
    head = audit.get("head")
    if _has_warning(audit, "rows_out_of_order"):
        return _leakage(audit)
    if not head:
        return _open(audit, "reliance")
    reliance = head["metrics"][head["leading_metric"]]["reliance"]
    if reliance is None:
        return _open(audit, "reliance", head["reason"], head["remedy"])
    if head["metrics"][head["leading_metric"]]["high"] < 0:
        reason = "Reliance is below zero, and this audit tested only for reliance above it."
        return _open(audit, "reliance", reason, "Audit again.")
    if reliance <= 0 or head["p_value"] is None or head["p_value"] > _LEVEL:
        return {"state": "clear"}
    if audit["verdict"] == "not_detected":
        reason = "The model seems to rely on a leak, but the test of the scores finds none."
        return _open(audit, "reliance", reason, "Audit more rows.")
    return {"state": "found"}


def _meaning(audit: Json) -> Json:
    meaning = audit.get("meaning")
    if _has_warning(audit, "rows_out_of_order"):
        return _leakage(audit)
    if not meaning:
        return _open(audit, "meaning")
    if (share := meaning["named_share"]) is None:
        return _open(audit, "meaning", "The scores follow neither their concepts nor the label.")
    if meaning["p_value"] > _LEVEL or share["high"] >= 1:
        return {"state": "clear"}
    return {"state": "faint" if share["estimate"] >= _NEARLY_PURE else "found"}


def comparison_of_chosen_columns(comparison: Json) -> Json:
    """Version 1 had fixed columns without concept accuracy, and at first no methods at all."""
    audits = comparison["audits"]
    methods = comparison.get("methods") or [
        {"name": audit["name"], "audits": [at], "measures": _figure("bits", [audit["leakage"]])}
        for at, audit in enumerate(audits)
    ]
    methods = [
        method | {"measures": method["measures"] | _figure("concept_accuracy", seeds)}
        for method in methods
        for seeds in [[audits[at] for at in method["audits"]]]
    ]
    metric = comparison.get("leading_metric")
    columns = [metric, f"reliance.{metric}", "bits", "named_share"]
    return comparison | {
        "methods": methods,
        "columns": [key for key in columns if any(key in one["measures"] for one in methods)],
        "has_same_concepts": all(all(concept["audits"]) for concept in comparison["concepts"]),
    }


def _figure(name: str, seeds: list[Json]) -> Json:
    values = [seed[name] for seed in seeds]
    if None in values:
        return {}
    spread = statistics.stdev(values) if values[1:] else None
    return {name: {"mean": statistics.fmean(values), "spread": spread}}
