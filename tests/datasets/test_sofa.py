import numpy as np
import pytest

from conceptleak.datasets.sofa import CONCEPT_NAMES, SYSTEMS, sofa_concepts, sofa_scores

# For each input, values on both sides of every threshold, with their scores.
TABLE = {
    ("respiration", "pf_ratio"): {400: 0, 399.9: 1, 300: 1, 299.9: 2, 199.9: 2, 99.9: 2},
    ("respiration", "pf_ratio", "pf_ratio_ventilated"): {
        400: 0, 399.9: 1, 300: 1, 299.9: 2, 200: 2, 199.9: 3, 100: 3, 99.9: 4, 110 / 0.55: 2,
    },
    ("coagulation", "platelets"): {150: 0, 149: 1, 100: 1, 99: 2, 50: 2, 49: 3, 20: 3, 19: 4},
    ("liver", "bilirubin"): {1.19: 0, 1.2: 1, 1.99: 1, 2: 2, 5.99: 2, 6: 3, 11.99: 3, 12: 4},
    ("cardiovascular", "mean_pressure"): {70: 0, 69.9: 1},
    ("cardiovascular", "dopamine"): {0: 0, 0.01: 2, 5: 2, 5.01: 3, 15: 3, 15.01: 4},
    ("cardiovascular", "dobutamine"): {0: 0, 0.01: 2, 30: 2},
    ("cardiovascular", "epinephrine"): {0: 0, 0.001: 3, 0.1: 3, 0.101: 4},
    ("cardiovascular", "norepinephrine"): {0: 0, 0.001: 3, 0.1: 3, 0.101: 4},
    ("nervous_system", "gcs"): {15: 0, 14: 1, 13: 1, 12: 2, 10: 2, 9: 3, 6: 3, 5: 4},
    ("renal", "creatinine"): {1.19: 0, 1.2: 1, 1.99: 1, 2: 2, 3.49: 2, 3.5: 3, 4.99: 3, 5: 4},
    ("renal", "urine"): {500: 0, 499: 3, 200: 3, 199: 4, 0: 4},
}  # fmt: skip


@pytest.mark.parametrize("entry", TABLE, ids="-".join)
def test_each_threshold_on_both_sides(entry):
    system, *inputs = entry
    values = np.array([*TABLE[entry], np.nan])
    expected = np.zeros((len(values), len(SYSTEMS)))
    expected[:, SYSTEMS.index(system)] = [*TABLE[entry].values(), 0]
    np.testing.assert_array_equal(sofa_scores(dict.fromkeys(inputs, values)), expected)


def test_a_system_takes_its_highest_score():
    worst = {"pf_ratio": 68, "pf_ratio_ventilated": 120, "mean_pressure": 50, "dopamine": 6}
    worst |= {"epinephrine": np.nan, "norepinephrine": 0.2, "creatinine": 5, "urine": 400}
    scores = sofa_scores({name: np.array([value], float) for name, value in worst.items()})
    assert scores.tolist() == [[3, 0, 0, 4, 0, 4]]


def test_scores_become_three_levels():
    concepts = sofa_concepts(np.array([[0, 1, 2, 3, 4, 0]]))[0]
    assert np.array(CONCEPT_NAMES)[concepts == 1].tolist() == [
        "respiration::normal",
        "coagulation::normal",
        "liver::moderate",
        "cardiovascular::moderate",
        "nervous_system::severe",
        "renal::normal",
    ]
