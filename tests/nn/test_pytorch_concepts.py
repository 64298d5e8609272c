"""Real pytorch-concepts models: their scores, their head, and their own interventions."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch_concepts as pyc
from scipy.special import softmax

import conceptleak as cl
from conceptleak import nn
from conceptleak.data.head import adapt_head

KINDS = (pyc.nn.ConceptBottleneckModel, pyc.nn.ConceptEmbeddingModel)
# Binary and categorical concepts in turn, which the package regroups by kind.
LEVELS = {"hot": 1, "size": 3, "ill": 1, "round": 1, "stage": 3}
ANNOTATIONS = pyc.Annotations(labels=list(LEVELS), cardinalities=list(LEVELS.values()))
RANDOM = torch.Generator().manual_seed(0)
INPUTS = torch.randn(50, 4, generator=RANDOM)
TRUTH = torch.column_stack(
    [torch.randint(max(n, 2), (50,), generator=RANDOM) for n in LEVELS.values()]
)
NAMED = pyc.AnnotatedTensor(TRUTH, ANNOTATIONS.to_concept_space())
OWN = {"inputs": {"x": INPUTS}, "concepts": {"c": NAMED}}


def build(kind, tasks=("ill", "stage"), **options):
    torch.manual_seed(0)
    return kind(4, ANNOTATIONS, list(tasks), **options).eval()


@torch.no_grad()
def ask(model, name, **evidence):
    return model(query=[name], input=INPUTS, evidence=evidence).logits[name].tensor.numpy()


def shares(logits):
    return softmax(np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits, axis=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("plate", [True, False])
@pytest.mark.parametrize("task", ["ill", "stage"])
def test_scores_head_and_corrections_are_the_models_own(kind, plate, task):
    model = build(kind, plate=plate)
    data = nn.collect_pytorch_concepts(model, [OWN], task=task)
    own = np.hstack([ask(model, name) for name in ("hot", "size", "round")])
    np.testing.assert_allclose(data.scores, own, atol=1e-5)
    np.testing.assert_array_equal(data.concepts[:, 1:4].argmax(axis=1), TRUTH[:, 1])
    np.testing.assert_array_equal(data.labels, TRUTH[:, list(LEVELS).index(task)])

    head = adapt_head(model, data)
    assert (head.linear is not None) == (kind is KINDS[0])
    np.testing.assert_allclose(shares(head(data)), shares(ask(model, task)), atol=1e-5)
    truth = torch.tensor(data.concepts).float()
    intervened = ask(model, task, hot=truth[:, :1], size=truth[:, 1:4])
    corrected = head(data, np.broadcast_to(np.arange(5) < 4, truth.shape))
    np.testing.assert_allclose(shares(corrected), shares(intervened), atol=1e-5)


def test_every_layout_of_a_batch_gives_the_same_rows():
    model = build(KINDS[1])
    expected = nn.collect_pytorch_concepts(model, [OWN], task="ill")
    scaler = SimpleNamespace(transform=lambda values: values / 4)
    for batch in (
        (INPUTS, torch.tensor(expected.concepts), TRUTH[:, 2]),
        (INPUTS, TRUTH[:, [0, 1, 3]], TRUTH[:, 2:3]),
        OWN | {"inputs": {"x": INPUTS * 4}, "scalers": {"input": scaler}},
    ):
        data = nn.collect_pytorch_concepts(model, [batch], task="ill")
        for role in ("scores", "concepts", "labels", "predictions"):
            np.testing.assert_array_equal(getattr(data, role), getattr(expected, role))


def test_a_wrong_argument_names_the_right_call():
    model = build(KINDS[1])
    unnamed = cl.ConceptData.from_arrays(INPUTS, TRUTH[:, 2])
    for message, call in {
        "Use collect_scores": lambda: nn.collect_pytorch_concepts(nn.MLP(4, 5), []),
        'tasks are "ill"': lambda: nn.collect_pytorch_concepts(model, [OWN]),
        "Collect them with.*collect_pytorch_concepts": lambda: cl.audit(unnamed, head=model),
    }.items():
        with pytest.raises(cl.InputError, match=message):
            call()
