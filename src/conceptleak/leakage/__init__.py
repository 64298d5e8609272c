"""The audit's statistics, and the leakage scores of the literature."""

from conceptleak.leakage.published_scores import (
    concepts_task_leakage,
    interconcept_leakage,
    niche_impurity_score,
    oracle_impurity_score,
    purity_matrix,
)

__all__ = [
    "concepts_task_leakage",
    "interconcept_leakage",
    "niche_impurity_score",
    "oracle_impurity_score",
    "purity_matrix",
]
