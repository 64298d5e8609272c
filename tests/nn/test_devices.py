"""The user's process stays as it was. No test here has a real GPU."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, PartialState
from torch.utils import backend_registration

from conceptleak import nn
from conceptleak.nn import processes
from conceptleak.nn.seeding import seeded
from tests.nn.helpers import toy_rows


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="This torch cannot simulate a device.",
)
def test_training_scoring_and_reading_work_on_a_simulated_device(tmp_path):
    command = [sys.executable, "-m", "tests.nn.simulated_device", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_accelerates_state_does_not_outlive_a_call():
    with processes.on_device("cpu"):
        nn.train_encoder(nn.MLP(4, 5), toy_rows(20), None, nn.Schedule(epochs=1))
    assert not PartialState._shared_state
    try:
        assert Accelerator(mixed_precision="bf16").mixed_precision == "bf16"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


def test_only_the_card_that_trains_is_seeded_and_it_is_put_back(monkeypatch):
    first, second = torch.device("cuda:0"), torch.device("cuda:1")
    states = {first: "the user's", second: "the user's too"}
    before = dict(states)
    generator = SimpleNamespace(manual_seed=lambda _: SimpleNamespace(get_state=lambda: "ours"))
    monkeypatch.setattr(torch, "Generator", lambda _: generator)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda _: states.clear())
    monkeypatch.setattr(torch.cuda, "get_rng_state", states.get)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, at: states.update({at: state}))
    nn.MLP(4, 5)
    assert states == before
    with seeded(0, device=second):
        assert states == before | {second: "ours"}
    assert states == before
