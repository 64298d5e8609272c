from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from conceptleak import InputError, nn
from conceptleak.nn import processes
from tests.nn.helpers import NAMES, toy_arrays

INPUTS, CONCEPTS, LABELS = toy_arrays(45)
CODES = (LABELS == "well").astype(np.int64)
TRIPLES = TensorDataset(*map(torch.tensor, (INPUTS, CONCEPTS, CODES)))


class Stream(IterableDataset):
    def __iter__(self):
        rows = zip(INPUTS, CONCEPTS.tolist(), CODES, strict=True)
        return ({"image": x, "concepts": c, "label": y} for x, c, y in rows)


@pytest.mark.parametrize(
    "rows", [DataLoader(TRIPLES, batch_size=11), TRIPLES, DataLoader(Stream(), batch_size=11)]
)
def test_scores_come_from_evaluation_mode_and_the_modes_are_put_back(rows):
    model = nn.MLP(4, 5, dropout=0.5)
    model.output.eval()
    data = nn.collect_scores(model, rows, names=NAMES)
    assert (model.training, model.output.training) == (True, False)
    np.testing.assert_allclose(data.scores, model.eval()(torch.tensor(INPUTS)).detach(), atol=1e-6)
    np.testing.assert_array_equal(data.concepts, CONCEPTS)
    np.testing.assert_array_equal(data.labels, CODES)
    assert (data.scale, len(data.schema.concepts)) == ("logit", 3)


def test_a_step_reads_any_other_layout():
    def model(inputs):
        return inputs.sigmoid().bfloat16(), inputs[:, :2]

    def step(model, batch):
        scores, side = model(batch[0])
        return {"scores": scores, "labels": batch[2], "groups": batch[2] + 5, "side": side}

    loader = DataLoader(TRIPLES, batch_size=11)
    with pytest.raises(InputError, match="returned a tuple"):
        nn.collect_scores(model, loader)
    data = nn.collect_scores(model, loader, step=step)
    assert data.scale == "probability"
    np.testing.assert_array_equal(data.extra["side"], INPUTS[:, :2])
    np.testing.assert_array_equal(data.groups, CODES + 5)


def test_likely_mistakes_are_named():
    with pytest.raises(InputError, match="not the whole model"):
        nn.collect_scores(nn.MLP(4, 2), TRIPLES)
    swapped = TensorDataset(*(TRIPLES.tensors[own] for own in (0, 2, 1)))
    with pytest.raises(InputError, match="in that order"):
        nn.collect_scores(nn.MLP(4, 5), swapped)
    with pytest.raises(InputError, match="no batch"):
        nn.collect_scores(nn.MLP(4, 5), [])


def annotated(parts):
    ends = np.cumsum([part.shape[1] for part in parts.values()])
    slices = dict(zip(parts, map(slice, [0, *ends], ends), strict=False))
    annotations = SimpleNamespace(concept_slices=slices, labels=list(parts))
    return SimpleNamespace(tensor=torch.cat(list(parts.values()), dim=1), annotations=annotations)


class StandIn(torch.nn.Module):
    """The interface of pytorch-concepts 1.0.0a7's concept embedding model, in both layouts."""

    intermediate_concept_names = ("hot", "size", "round")
    task_names = ("ill",)

    def __init__(self, plates):
        super().__init__()
        states = {"hot": ["0"], "size": ["large", "medium", "small"], "round": ["0"]}
        self.concept_annotations = SimpleNamespace(
            labels=["hot", "ill", "size", "round"],
            concept=lambda name: SimpleNamespace(
                name=name, type="discrete", states=states[name], cardinality=len(states[name])
            ),
        )
        held = {name: [name] for name in states}
        self.embedded = {f"{name}_embedding": [name] for name in states}
        if plates:
            held = {"concepts_binary_1": ["hot", "round"], "concepts_categorical_3": ["size"]}
            self.embedded = {key.replace("concepts", "embeddings"): held[key] for key in held}
        members = held | {name: [name] for name in ("input", "ill", *self.embedded)}
        variables = {name: SimpleNamespace(members=own) for name, own in members.items()}
        self.pgm = SimpleNamespace(variables=variables)

    def forward(self, query, input):
        logits = {"round": input[:, 2:3], "hot": input[:, :1], "size": input[:, 1:]}
        logits |= {"ill": input[:, 3:]} if "ill" in query else {}
        values = {
            name: torch.cat([logits[member].repeat(1, 2) + 7 for member in members], dim=1)
            for name, members in self.embedded.items()
            if name in query
        }
        return SimpleNamespace(logits=annotated(logits), value=annotated(values))


@pytest.mark.parametrize("plates", [True, False])
@pytest.mark.parametrize("layout", ["one-hot", "indices", "own", "scaled"])
def test_a_pytorch_concepts_model_gives_scores_and_embeddings(plates, layout):
    inputs, one_hot, labels = TRIPLES.tensors
    size = one_hot[:, 1:4].argmax(dim=1, keepdim=True)
    truth = {"hot": one_hot[:, :1], "size": size, "round": one_hot[:, 4:]}
    batch = {
        "one-hot": (inputs, one_hot, labels),
        "indices": (inputs, annotated(truth).tensor, labels),
        "own": {
            "inputs": {"x": inputs},
            "concepts": {"c": annotated({"ill": labels[:, None]} | truth), "native": None},
        },
    }
    batch["scaled"] = batch["own"] | {
        "inputs": {"x": inputs * 4},
        "scalers": {"input": SimpleNamespace(transform=lambda values: values / 4)},
    }
    batch = batch[layout]
    data = nn.collect_pytorch_concepts(StandIn(plates), [batch])
    assert data.names == NAMES
    np.testing.assert_array_equal(data.scores, INPUTS[:, [0, 1, 2, 3, 2]])
    np.testing.assert_array_equal(data.concepts, CONCEPTS)
    np.testing.assert_array_equal(data.labels, CODES)
    np.testing.assert_allclose(data.predictions, inputs[:, 3:].sigmoid(), atol=1e-6)
    assert list(data.extra) == ["hot embedding", "size embedding", "round embedding"]
    np.testing.assert_array_equal(data.extra["round embedding"], INPUTS[:, [2, 2]] + 7)


def test_other_models_and_unknown_tasks_are_refused():
    with pytest.raises(
        InputError, match=r"(?s)ConceptEmbeddingModel.*1\.0\.0a7.*Use collect_scores"
    ):
        nn.collect_pytorch_concepts(nn.MLP(4, 5), [])
    with pytest.raises(InputError, match='tasks are "ill"'):
        nn.collect_pytorch_concepts(StandIn(True), [], task="cost")


def test_a_step_may_give_the_models_predictions():
    def step(model, batch):
        x, c, y = batch
        return {"scores": model(x), "concepts": c, "labels": y, "predictions": x[:, :2]}

    data = nn.collect_scores(nn.MLP(4, 5), TRIPLES, step=step)
    np.testing.assert_array_equal(data.predictions, INPUTS[:, :2])
    assert not data.extra


def test_only_the_inputs_go_to_the_device_and_apples_gets_no_float64(monkeypatch):
    sent = []
    monkeypatch.setattr(processes, "send_to_device", lambda batch, _: sent.append(batch) or batch)
    inputs, concepts, labels = TRIPLES.tensors
    nn.collect_scores(nn.MLP(4, 5), [(inputs, concepts.double(), labels)])
    assert [batch.shape for batch in sent] == [inputs.shape]
    moved = processes.to_device({"c": concepts.double(), "y": labels}, torch.device("mps"))
    assert (moved["c"].dtype, moved["y"].dtype) == (torch.float32, labels.dtype)
