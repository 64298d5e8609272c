"""Real pytorch-concepts models: their scores, their head, and their own interventions."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as lightning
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
        "call collect_pytorch_concepts": lambda: nn.collect_scores(model, [OWN]),
        "Collect them with.*collect_pytorch_concepts": lambda: cl.audit(unnamed, head=model),
    }.items():
        with pytest.raises(cl.InputError, match=message):
            call()


SIGNS = pyc.Annotations(labels=["x+", "y+", "most"], cardinalities=[1, 1, 1])


def sign_batches(n_rows, seed):
    """The label is whether most of three signs are positive, and the third is no concept."""
    inputs = torch.randn(n_rows, 3, generator=torch.Generator().manual_seed(seed))
    truth = torch.column_stack([inputs[:, :2] > 0, (inputs > 0).sum(dim=1) >= 2]).float()
    return [
        {"inputs": {"x": x}, "concepts": {"c": pyc.AnnotatedTensor(c, SIGNS.to_concept_space())}}
        for x, c in zip(inputs.split(250), truth.split(250), strict=True)
    ]


class LogLeakage(lightning.Callback):
    def __init__(self):
        self.metric = nn.LeakageMetrics(exact_truth=True)

    def on_validation_batch_end(self, trainer, model, outputs, batch, index):
        logits = model(query=["x+", "y+", "most"], input=batch["inputs"]["x"]).logits
        truth, concepts = batch["concepts"]["c"], ["x+", "y+"]
        self.metric.update(
            logits[concepts], truth["most"], truth[concepts], logits["most"].sigmoid()
        )

    def on_validation_epoch_end(self, trainer, model):
        model.log_dict(self.metric.compute())
        self.metric.reset()


class TaskFirst(torch.nn.Module):
    def forward(self, output, target, model):
        logits, truth = (own[["x+", "y+", "most"]].tensor for own in (output.logits, target["c"]))
        weight = torch.tensor([0.1, 0.1, 1.0])
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, truth, weight)


@pytest.mark.filterwarnings("ignore::UserWarning:pytorch_lightning")
def test_a_model_trained_under_lightning_is_logged_audited_corrected_and_shipped(tmp_path):
    torch.manual_seed(0)
    model = pyc.nn.ConceptBottleneckModel(
        3,
        SIGNS,
        "most",
        lightning=True,
        loss=TaskFirst(),
        optim_class=torch.optim.Adam,
        optim_kwargs={"lr": 0.2},
    )
    train, held_out = sign_batches(2500, seed=0), sign_batches(1000, seed=1)
    logger = lightning.loggers.CSVLogger(tmp_path)
    quiet = dict.fromkeys(
        ("enable_progress_bar", "enable_model_summary", "enable_checkpointing"), False
    )
    lightning.Trainer(
        accelerator="cpu", max_epochs=6, logger=logger, callbacks=[LogLeakage()], **quiet
    ).fit(
        model,
        *(torch.utils.data.DataLoader(own, None, collate_fn=dict) for own in (train, held_out)),
    )
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv").dropna(subset="reliance")
    assert logged.epoch.tolist() == list(range(6))

    data = nn.collect_pytorch_concepts(model, held_out)
    result = cl.audit(data, head=model, exact_truth=True)
    assert result.verdict == "leak"
    assert (
        0.05
        < result.head.metrics.accuracy.reliance
        == pytest.approx(logged.reliance.iloc[-1], abs=1e-3)
    )
    # Two of the three signs tell the label in three rows of four.
    (curve,) = cl.intervention_curves(data, heads=model).accuracy.values()
    assert curve[0] > 0.8
    assert curve[-1] == pytest.approx(0.75, abs=0.04)

    tree = cl.MixedTreeClassifier().fit(data).admit(data, head=model, max_share=1.0)
    inputs = torch.cat([batch["inputs"]["x"] for batch in held_out])
    np.testing.assert_array_equal(
        cl.MixedCBM(model, tree).predict(inputs), data.predictions[:, 0] > 0.5
    )
