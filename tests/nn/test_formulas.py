import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from conceptleak.nn.formulas import Literal, fires, simplify, spell, two_sided_f1
from conceptleak.nn.metrics import explanation_metrics

TRUTH_TABLE = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
terms = st.dictionaries(st.integers(0, 3), st.booleans(), min_size=1)


def formula(*conjunctions):
    return tuple(frozenset(Literal(*item) for item in own.items()) for own in conjunctions)


@given(st.lists(terms, max_size=8))
def test_simplifying_keeps_the_meaning_and_never_lengthens(conjunctions):
    simple = simplify(formula(*conjunctions))
    expected = [
        any(all(row[column] == sign for column, sign in own.items()) for own in conjunctions)
        for row in TRUTH_TABLE
    ]
    assert fires(simple, TRUTH_TABLE).tolist() == expected
    assert sum(map(len, simple)) <= sum(map(len, conjunctions))


def test_pairs_that_differ_in_a_sign_merge():
    both = formula({0: True, 1: True}, {0: True, 1: False}, {0: True, 2: True}, {2: False, 3: True})
    assert spell(simplify(both), "abcd") == "(not c and d) or a"
    assert spell((), "abcd") == "never"


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1))
def test_two_sided_f1_is_scikit_learns_macro_f1(pairs):
    fired, wanted = np.array(pairs).T
    assert two_sided_f1(fired, wanted) == pytest.approx(f1_score(wanted, fired, average="macro"))


def test_a_row_is_explained_only_if_one_formula_alone_fires():
    formulas = [formula({0: True}), formula({1: True}), formula({2: True}), ()]
    values = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 1], [0, 0, 0], [0, 0, 1]])
    predicted, codes = np.array([0, 1, 0, 3, 1]), np.array([0, 2, 0, 3, 1])
    found = explanation_metrics(formulas, values, predicted, codes)
    assert (found.task_accuracy, found.explanation_accuracy, found.fidelity) == (0.8, 0.2, 0.4)
    assert (found.none_fire, found.several_fire, found.n_literals) == (0.2, 0.2, 0.75)
    assert found.class_fidelity == pytest.approx((1 + 0.6 + 0.6 + 0) / 4)
