import pickle

import numpy as np
import onnxruntime
import pytest
import torch

import conceptleak as cl
from conceptleak import nn
from tests.nn.helpers import NAMES, toy_arrays

INPUTS, CONCEPTS, LABELS = toy_arrays(600)


def encoder_and_tree(*after):
    """Scores that mix in the input which no concept covers, and a tree that splits on them."""
    layer = torch.nn.Linear(4, 2, bias=False)
    layer.weight.data = torch.tensor([[4.0, 0, 0, 2], [0, 0, 4, 0]])
    encoder = torch.nn.Sequential(layer, torch.nn.Dropout(0.5), *after)
    rows = [(torch.tensor(INPUTS), CONCEPTS[:, [0, 4]], LABELS)]
    data = nn.collect_scores(encoder, rows, names=NAMES[::4])
    return encoder, cl.MixedTreeClassifier().fit(data), data


@pytest.mark.parametrize("after", [(), (torch.nn.Sigmoid(),)])
def test_a_users_module_predicts_and_ships_with_its_tree(after, tmp_path):
    encoder, tree, data = encoder_and_tree(*after)
    model, expected = pickle.loads(pickle.dumps(cl.MixedCBM(encoder, tree))), tree.predict(data)
    assert tree.n_leaky_splits_ > 0
    dataset = torch.utils.data.TensorDataset(torch.tensor(INPUTS))
    for inputs in (INPUTS, torch.tensor(INPUTS).double(), torch.utils.data.DataLoader(dataset, 99)):
        np.testing.assert_array_equal(model.predict(inputs), expected)
    assert model.encoder.module.training
    assert [model.explain(row[None])[0].prediction for row in INPUTS[:9]] == expected[:9].tolist()
    np.testing.assert_array_equal(
        model.trace(INPUTS, {"hot": 0}).paths, tree.trace(data, {"hot": 0}).paths
    )
    model.export_onnx(tmp_path / "whole.onnx", INPUTS[:2])
    session = onnxruntime.InferenceSession(tmp_path / "whole.onnx")
    np.testing.assert_array_equal(session.run(None, {"inputs": INPUTS})[0], expected)


def test_a_module_that_does_not_suit_the_tree_is_refused(tmp_path):
    encoder, tree, _ = encoder_and_tree(torch.nn.Sigmoid())
    for message, call in {
        "not the whole model": lambda: cl.MixedCBM(torch.nn.Sigmoid(), tree).predict(INPUTS),
        "probabilit": lambda: cl.MixedCBM(encoder[:-1], tree).predict(INPUTS),
        r"MixedCBM\(encoder, tree\)": lambda: cl.MixedCBM(np.tanh, tree),
        "Pass a MixedTreeClassifier": lambda: cl.MixedCBM(tree, encoder),
        "no use for a joint one": lambda: cl.MixedCBM(encoder, tree, joint_encoder=encoder),
        r"export_onnx\(path, example\)": lambda: cl.MixedCBM(encoder, tree).export_onnx(
            tmp_path / "m"
        ),
    }.items():
        with pytest.raises(cl.InputError, match=message):
            call()
