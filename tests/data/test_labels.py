import pickle

import numpy as np
import pytest

from conceptleak import ConceptLeakWarning, InputError
from conceptleak.data.labels import class_codes, encode_classes
from conceptleak.data.schema import Concept


@pytest.mark.parametrize(
    "labels", [np.arange(400) % 200, np.arange(60) % 10 / 2, np.arange(12), np.array(["a"] * 5)]
)
def test_classes_pass(labels):
    classes, codes = encode_classes(labels)
    assert (classes[codes] == labels).all()


@pytest.mark.parametrize("labels", [np.arange(40), np.arange(900) % 30 / 4, np.arange(8) / 3])
def test_ids_and_measurements_are_refused(labels):
    with pytest.raises(InputError, match="look like ids or measurements"):
        encode_classes(labels)


def test_labels_that_a_model_never_saw():
    labels, classes = np.array(["b", "z", "a", "y"]), np.array(["a", "b"])
    assert class_codes(labels, classes, unseen=-100).tolist() == [1, -100, 0, -100]
    with pytest.warns(ConceptLeakWarning, match='no class "y", "z"'):
        assert class_codes(labels, classes).tolist() == [1, 3, 0, 2]
    with pytest.raises(InputError, match="None of the labels"):
        class_codes(np.arange(3), classes)


@pytest.mark.parametrize(("columns", "kind"), [((0,), "binary"), ((0, 1, 2), "categorical")])
def test_a_concept_pickled_before_kinds_opens(columns, kind):
    old = object.__new__(Concept)
    vars(old).update(name="slant", columns=columns, levels=tuple("abc"))
    assert pickle.loads(pickle.dumps(old)).kind == kind
