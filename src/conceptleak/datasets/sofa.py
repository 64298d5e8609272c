"""The Sequential Organ Failure Assessment (Vincent et al., 1996), from a stay's worst values."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from conceptleak.data.schema import LEVEL_SEPARATOR
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.datasets.dataset import one_hot

SYSTEMS = ("respiration", "coagulation", "liver", "cardiovascular", "nervous_system", "renal")
LEVELS = ("normal", "moderate", "severe")
CONCEPT_NAMES = tuple(f"{system}{LEVEL_SEPARATOR}{level}" for system in SYSTEMS for level in LEVELS)
DRUGS = ("dopamine", "dobutamine", "epinephrine", "norepinephrine")
INPUTS = (
    "pf_ratio",  # lowest PaO₂/FiO₂, mmHg
    "pf_ratio_ventilated",  # the same, among the samples taken on a ventilator
    "platelets",  # lowest, 10³/µL
    "bilirubin",  # highest, mg/dL
    "mean_pressure",  # lowest, mmHg
    *DRUGS,  # highest rates, µg/kg/min
    "gcs",  # lowest Glasgow Coma Scale
    "creatinine",  # highest, mg/dL
    "urine",  # lowest, mL/day
)
_LEVEL_OF_SCORE = np.array([0, 0, 1, 1, 2])


def sofa_scores(worst: Mapping[str, Array]) -> Ints:
    """Scores from 0 to 4, (stays, systems). What is NaN or absent from `worst` scores nothing."""
    unmeasured = np.full(len(next(iter(worst.values()))), np.nan)
    value: dict[str, Floats] = {name: worst.get(name, unmeasured) for name in INPUTS}
    # A quotient such as 120 / 0.6 must not slip below its threshold by rounding.
    ratio, ventilated = value["pf_ratio"].round(6), value["pf_ratio_ventilated"].round(6)
    dopamine, creatinine, urine = value["dopamine"], value["creatinine"], value["urine"]
    adrenergic = np.fmax(value["epinephrine"], value["norepinephrine"])
    return np.column_stack(
        [
            _highest(ratio < 400, ratio < 300, ventilated < 200, ventilated < 100),
            _highest(*(value["platelets"] < limit for limit in (150, 100, 50, 20))),
            _highest(*(value["bilirubin"] >= limit for limit in (1.2, 2, 6, 12))),
            _highest(
                value["mean_pressure"] < 70,
                (dopamine > 0) | (value["dobutamine"] > 0),
                (dopamine > 5) | (adrenergic > 0),
                (dopamine > 15) | (adrenergic > 0.1),
            ),
            _highest(*(value["gcs"] < limit for limit in (15, 13, 10, 6))),
            _highest(
                creatinine >= 1.2,
                creatinine >= 2,
                (creatinine >= 3.5) | (urine < 500),
                (creatinine >= 5) | (urine < 200),
            ),
        ]
    )


def _highest(*conditions: Bools) -> Ints:
    """The highest score whose condition holds, given those of 1 to 4."""
    return np.select(conditions[::-1], [4, 3, 2, 1], default=0)


def sofa_concepts(scores: Ints) -> Array:
    """The 18 one-hot columns: scores 0–1 are normal, 2–3 moderate and 4 severe."""
    return one_hot(_LEVEL_OF_SCORE[scores], len(LEVELS))
