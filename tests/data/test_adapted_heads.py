import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import conceptleak as cl
from conceptleak.data.head import LinearHead, adapt_head

GENERATOR = np.random.default_rng(0)
SCORES, EMBEDDINGS = GENERATOR.normal(size=(60, 3)), GENERATOR.normal(size=(60, 3, 2))
LABELS = SCORES.argmax(axis=1)
DATA = cl.ConceptData.from_arrays(SCORES, LABELS, names=["a", "b", "c"], extra=EMBEDDINGS)
FLAT = EMBEDDINGS.reshape(60, -1)


def outputs(head):
    return adapt_head(head, DATA)(DATA)


@pytest.mark.parametrize("inputs", [SCORES, FLAT, np.hstack([SCORES, FLAT])])
def test_every_form_of_one_head_reads_the_same_columns(inputs):
    estimator = LogisticRegression().fit(inputs, LABELS)
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(inputs.shape[1], 3))
    module[1].weight.data = torch.tensor(estimator.coef_).float()
    module[1].bias.data = torch.tensor(estimator.intercept_).float()
    linear = LinearHead(module[1].weight, module[1].bias)

    expected = estimator.predict_proba(inputs)
    assert outputs(estimator) == pytest.approx(expected)
    for head in (linear, module):
        assert softmax(outputs(head), axis=1) == pytest.approx(expected, abs=1e-5)
    assert module[0].training


def test_a_linear_head_may_read_probabilities():
    head = LinearHead(np.eye(3), reads="probabilities")

    assert outputs(head) == pytest.approx(expit(SCORES))


def test_an_estimator_that_learnt_from_a_frame_gets_its_columns_by_name():
    frame = pd.DataFrame(SCORES, columns=DATA.names)[["c", "a", "b"]]
    estimator = LogisticRegression().fit(frame, LABELS)

    assert outputs(estimator) == pytest.approx(estimator.predict_proba(frame))
    assert outputs(estimator.predict_proba) == pytest.approx(estimator.predict_proba(frame))
    assert (outputs(estimator.predict) == estimator.predict(frame)).all()
    assert adapt_head(estimator, DATA).weight.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.9),
        make_pipeline(SVC(probability=True, class_weight={1: 20}, C=0.05, random_state=0)),
    ],
)
def test_an_estimator_hands_over_its_own_decisions_beside_its_probabilities(estimator):
    estimator.fit(SCORES, (LABELS == 0).astype(int))
    head = adapt_head(estimator, DATA)

    assert head(DATA) == pytest.approx(estimator.predict_proba(SCORES))
    assert (head.decisions(DATA) == estimator.predict(SCORES)).all()
    assert (head.decisions(DATA) != head(DATA).argmax(axis=1)).any()


def test_a_pair_of_probabilities_for_each_target_is_read_as_scores_or_predictions():
    targets = (SCORES > 0).astype(int)
    estimator = MultiOutputClassifier(LogisticRegression()).fit(SCORES, targets)
    pairs = estimator.predict_proba(SCORES)
    data = cl.ConceptData.from_arrays(pairs, targets, concepts=targets, predictions=pairs)

    for found in (data.scores, data.predictions):
        assert found == pytest.approx(np.stack(pairs)[:, :, 1].T)
    second = adapt_head(estimator, DATA).for_target(1, DATA.names)
    assert (second.decisions(DATA) == estimator.predict(SCORES)[:, 1]).all()


def test_a_module_with_buffers_only_runs_in_their_precision():
    class Fixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.tensor(1))
            self.register_buffer("weight", torch.eye(3).double())

        def forward(self, scores):
            return scores @ self.weight

    assert (outputs(Fixed()) == SCORES).all()


def test_a_corrected_probability_is_the_truth():
    data = cl.ConceptData.from_arrays(SCORES, LABELS, concepts=SCORES > 1)
    head = adapt_head(LinearHead(np.eye(3), reads="probabilities"), data)
    found = head(data, np.broadcast_to([True, False, False], SCORES.shape))

    assert found == pytest.approx(np.column_stack([SCORES[:, 0] > 1, expit(SCORES[:, 1:])]))


def test_a_function_may_take_the_extras_and_cannot_harm_the_data():
    def head(scores, extra):
        scores *= 0
        return extra["b embedding"]

    assert (outputs(head) == EMBEDDINGS[:, 1]).all()
    assert DATA.scores.all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LinearHead(np.ones((3, 5))), "Transpose the weight"),
        (lambda: LinearHead(np.ones((2, 12))), "as extra"),
        (lambda: LinearHead(np.ones((2, 3)), np.ones(3)), "Transpose it"),
        (lambda: LinearHead([[1, np.nan, 1]]), "finite numbers"),
        (lambda: LinearHead(np.ones(3), reads="soft"), "cannot read"),
        (lambda: np.ones((2, 3)), "LinearHead"),
        (LogisticRegression, "not fitted"),
    ],
)
def test_a_head_that_cannot_be_run_is_refused_with_the_remedy(make, message):
    with pytest.raises(cl.InputError, match=message):
        outputs(make())
