"""Check `collect_pytorch_concepts` against the real pytorch-concepts, which no extra installs.

pip install --pre pytorch-concepts tables
python benchmarks/pytorch_concepts.py
"""

import sys
import tempfile
from itertools import product
from unittest.mock import MagicMock

import numpy as np
import torch
import torch_concepts as pyc
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import conceptleak as cl

MODELS = (pyc.nn.ConceptBottleneckModel, pyc.nn.ConceptEmbeddingModel)


def build(kind, n_inputs, annotations, task, **options):
    backbone = torch.nn.Sequential(torch.nn.Linear(n_inputs, 16), torch.nn.ReLU())
    return kind(n_inputs, annotations, task, backbone=backbone, latent_size=16, **options)


def check_scores(model, data, inputs):
    """Each concept's columns are what a query for it alone gives, and what its embedding gives."""
    scorers = [
        part for part in model.modules() if isinstance(part, pyc.nn.LinearEmbeddingToConcept)
    ]
    has_embeddings = isinstance(model, pyc.nn.ConceptEmbeddingModel)
    assert len(data.extra) == has_embeddings * len(data.schema.concepts)
    for concept in data.schema.concepts:
        scores = data.scores[:, list(concept.columns)]
        with torch.no_grad():
            alone = model.eval()(query=[concept.name], input=inputs).logits[concept.name]
            np.testing.assert_allclose(scores, alone.tensor, atol=1e-5)
            if has_embeddings:
                embedding = torch.tensor(data.extra[f"{concept.name} embedding"]).float()
                states = embedding.reshape(len(inputs), -1, model.embedding_size)
                assert any(
                    np.allclose(score(states)[..., 0], scores, atol=1e-5) for score in scorers
                )


def mixed_concepts():
    """Binary and categorical concepts in turn, which the package regroups by kind."""
    annotations = pyc.Annotations(
        labels=["hot", "size", "ill", "round", "colour"], cardinalities=[1, 3, 1, 1, 3]
    )
    inputs = torch.randn(50, 4)
    truth = torch.column_stack([torch.randint(n, (50,)) for n in (2, 3, 2, 3)])
    labels = torch.randint(2, (50, 1)).float()
    loader = DataLoader(TensorDataset(inputs, truth, labels), batch_size=16)
    for kind, plate in product(MODELS, (True, False)):
        model = build(kind, 4, annotations, "ill", plate=plate)
        data = cl.nn.collect_pytorch_concepts(model, loader)
        check_scores(model, data, inputs)
        np.testing.assert_array_equal(data.concepts[:, 1:4].argmax(axis=1), truth[:, 1])
        np.testing.assert_array_equal(data.labels, labels[:, 0])
        print(f"{kind.__name__}, plate={plate}: agrees on {', '.join(data.names)}")


def packaged_data_set(folder):
    """Train on the package's own data, with an input scaler. Then audit."""
    # Its image data sets import torchvision, which this one has no use for.
    for part in ("", ".datasets", ".transforms"):
        sys.modules.setdefault(f"torchvision{part}", MagicMock())
    from torch_concepts.data import ToyDataset
    from torch_concepts.data.base.datamodule import ConceptDataModule
    from torch_concepts.data.scalers import StandardScaler

    dataset = ToyDataset("trigonometry", root=folder, n_gen=4000)
    *names, task = dataset.concept_names
    ConceptDataModule(dataset, scalers={"input": StandardScaler()}).setup("fit")
    inputs = dataset.scalers["input"].transform(dataset.input_data)
    truth = dataset.concepts.tensor.float()
    fresh = torch.utils.data.Subset(dataset, range(2000, 4000))
    loader = DataLoader(fresh, batch_size=300, collate_fn=dataset.collate)
    for kind in MODELS:
        model = build(kind, inputs.shape[1], dataset.annotations, task)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
        for _ in range(200):
            optimiser.zero_grad()
            logits = model(query=[*names, task], input=inputs[:2000]).logits.tensor
            functional.binary_cross_entropy_with_logits(logits, truth[:2000]).backward()
            optimiser.step()
        data = cl.nn.collect_pytorch_concepts(model, loader)
        check_scores(model, data, inputs[2000:])
        np.testing.assert_array_equal(np.column_stack([data.concepts, data.labels]), truth[2000:])
        result = cl.audit(data)
        right = np.mean((data.predictions[:, 0] > 0.5) == data.labels)
        print(
            f"{kind.__name__} on scaled trigonometry: {result.verdict}, "
            f"{result.leakage.bits:.2f} bits; its predictions are right in {right:.1%}"
        )


if __name__ == "__main__":
    print(f"pytorch-concepts {pyc.__version__}")
    torch.manual_seed(0)
    mixed_concepts()
    with tempfile.TemporaryDirectory() as scratch:
        packaged_data_set(scratch)
