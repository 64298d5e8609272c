"""Checks on a device that computes on the CPU, but like a GPU refuses NumPy and CPU operands.

Torch cannot forget a device, so test_devices.py runs this file in a process of its own.
"""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import conceptleak as cl
from conceptleak import nn
from conceptleak.data.head import adapt_head
from conceptleak.nn import heads, processes
from tests.nn.helpers import picture_recipe, tiny_backbone, toy_recipe, toy_rows

aten = torch.ops.aten


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    n_operations = 0

    def __new__(cls, held):
        self = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device="sim:0"
        )
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        cls.n_operations += 1
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        may_mix = operation in (aten.copy_.default, aten.index.Tensor, aten.index_put_.default)
        if not may_mix and any(one.ndim and not isinstance(one, cls) for one in tensors):
            raise RuntimeError(f"{operation} expected all tensors to be on the same device")
        plain, options = tree_map(lambda one: getattr(one, "held", one), (args, kwargs or {}))
        leaves = options.pop("device", None) == torch.device("cpu")
        result = operation(*plain, **options)
        if operation._schema.is_mutable and result is plain[0]:
            return args[0]
        return tree_map(lambda r: cls(r) if torch.is_tensor(r) and not leaves else r, result)


def register():
    _setup_privateuseone_for_python_backend("sim")
    torch.sim.get_amp_supported_dtype = lambda: [torch.bfloat16]
    library = torch.library.Library("aten", "IMPL")
    for name, kernel in {
        "empty.memory_format": lambda size, dtype=None, **_: Remote(torch.empty(size, dtype=dtype)),
        "empty_strided": lambda *layout, dtype=None, **_: Remote(
            torch.empty_strided(*layout, dtype=dtype)
        ),
        "_copy_from": lambda source, target, *_: (target.held.copy_(source), target)[1],
    }.items():
        library.impl(name, kernel, "PrivateUse1")
    return library


def places(module):
    return {tensor.device.type for tensor in module.state_dict().values()}


def check_the_device_itself():
    remote = torch.ones(2).to("sim")
    with pytest.raises(RuntimeError, match="same device"):
        remote + torch.ones(2)
    with pytest.raises((TypeError, RuntimeError)):
        remote.numpy()


def check_training(folder):
    """Each way to train gives on the device what it gives on the CPU."""
    table = toy_recipe(folder, 90)
    (folder / "images").mkdir()
    images, backbone = picture_recipe(folder / "images", 30), tiny_backbone(folder / "net")
    joint = {"mode": "joint", "head": "tree", "from_scratch": True, "strength": 1}
    for at, (recipe, settings) in enumerate(
        [
            (table, {"remedy": "leakage", **joint}),
            (table, {"remedy": "information", "extra_units": 1, **joint}),
            *(
                (table, {"family": one})
                for one in ("autoregressive", "stochastic", "embedding", "minimal")
            ),
            (images, {"backbone": backbone, "head": "tree", "dropout": 0}),
        ]
    ):
        before = Remote.n_operations
        runs = [
            cl.train(recipe, folder / f"{device}{at}", epochs=2, device=device, **settings)
            for device in ("sim", "cpu")
        ]
        assert Remote.n_operations > before
        assert places(runs[0].encoder) == {"cpu"}
        np.testing.assert_allclose(*(run.scores["test"].scores for run in runs), atol=0.02)
    mask = torch.ones(2, dtype=torch.bool)
    np.testing.assert_array_equal(runs[0].intervene(mask.to("sim")), runs[0].intervene(mask))


def check_the_users_own_tensors():
    rows, model = toy_rows(200), nn.MLP(4, 5, hidden=())
    expected = nn.collect_scores(model, rows)
    with processes.on_device("sim"):
        nn.collect_scores(model, rows)
    assert places(model) == {"cpu"}
    data = nn.collect_scores(model.to("sim"), rows)
    assert places(model) == {"sim"}
    np.testing.assert_allclose(data.scores, expected.scores, atol=1e-6)

    inputs, concepts, labels = (
        torch.as_tensor(own).to("sim") for own in (rows.inputs, rows.concepts, rows.labels == "ill")
    )
    logits = model(inputs)
    for form in (lambda tensor: tensor, list):
        given = cl.ConceptData.from_arrays(form(logits), form(labels), concepts=form(concepts))
        np.testing.assert_allclose(given.scores, expected.scores, atol=1e-6)
        np.testing.assert_array_equal(given.labels, rows.labels == "ill")
    head = nn.MLP(5, 2)
    np.testing.assert_allclose(adapt_head(head, data)(data), adapt_head(head.to("sim"), data)(data))
    tree = cl.MixedTreeClassifier().fit(logits, labels, concepts=concepts)
    assert tree.score(logits, labels) == tree.score(expected.scores, rows.labels == "ill")
    np.testing.assert_array_equal(cl.MixedCBM(model, tree).predict(inputs), tree.predict(logits))

    nn.LeakageLoss(5, 2)(logits, concepts, labels).backward()
    assert model.output.weight.grad.device.type == "sim"


if __name__ == "__main__":
    kernels = register()
    heads._STEPS = 10  # Each operation here is slow.
    check_the_device_itself()
    check_the_users_own_tensors()
    check_training(Path(sys.argv[1]))
