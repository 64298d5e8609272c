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
