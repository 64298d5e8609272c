import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import conceptleak as cl
from conceptleak.training.settings import read_recipe
from conceptleak.training.trained_encoder import TrainedEncoder
from tests.nn.helpers import tiny_backbone, toy_recipe

SPLITS = ("train", "validation", "test")
EXAMPLES = Path(__file__).parents[2] / "examples"


def arrays(folder, split):
    with np.load(folder / f"{split}.npz") as stored:
        return dict(stored)


def record(folder):
    return json.loads((folder / "run.json").read_text(encoding="utf-8"))


def start(*arguments, before="", environment=None):
    code = f"import sys\n{before}\nfrom conceptleak.cli import main\nsys.exit(main(sys.argv[1:]))"
    return subprocess.Popen(
        [sys.executable, "-c", code, "train", *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1"} | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


@pytest.fixture
def one_thread():
    """Sums depend on the number of threads in their last bits, and the other runs have one."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def test_a_users_table_goes_from_training_to_audit_fit_and_raw_prediction(run, tmp_path):
    out = tmp_path / "run"
    recipe = toy_recipe(tmp_path, 1500, more='mode = "joint"\nepochs = 16\nhead = "mlp"')
    done = run("train", recipe, "--out", out, "--concept-weight", 0.05, "--head", "tree")
    assert done.status == 0, done.err
    assert "train.npz holds the encoder's own rows" in done.out
    assert "Fidelity" in done.out
    assert record(out)["settings"].items() >= {"head": "tree", "epochs": 16}.items()
    assert arrays(out, "test")["logits"].dtype == np.float32
    assert cl.read(out / "test.npz").groups is not None
    audited = run("audit", out / "validation.npz", out / "test.npz", "--json", "-")
    assert json.loads(audited.out)["verdict"] == "leak"

    model, predictions = tmp_path / "model.json", tmp_path / "predictions.csv"
    assert run("fit", out / "validation.npz", "--calibration", "none", "--out", model).status == 0
    done = run("predict", model, tmp_path / "rows.csv", "--encoder", out, "--out", predictions)
    assert done.status == 0, done.err
    assert len(predictions.read_text(encoding="utf-8").splitlines()) == 1501


def test_the_modes_share_one_encoder_and_differ_in_their_head(run, tmp_path):
    recipe, rules = toy_recipe(tmp_path, more='epochs = 2\nhead = "tree"'), set()
    for mode in ("hard", "independent", "sequential"):
        assert run("train", recipe, "--out", tmp_path / "run", "--mode", mode).status == 0
        rules.add(json.dumps(record(tmp_path / "run")["rules"]))
    assert len(rules) == 2  # hard and independent fit the same tree
    assert len(list((tmp_path / "run" / "checkpoints").iterdir())) == 1


@pytest.mark.parametrize("name", ["morpho-mnist", "cub", "physionet-2012"])
@pytest.mark.filterwarnings("ignore::conceptleak.ConceptLeakWarning")
def test_a_slice_of_each_data_set_trains_and_is_audited(run, real_data, tmp_path, name):
    flags = ["--backbone", tiny_backbone(tmp_path / "net")] if name == "cub" else []
    out = tmp_path / "run"
    flags += ["--data", real_data, "--out", out, "--max-rows", 150, "--epochs", 4, "--head", "tree"]
    done = run("train", name, *flags)
    assert done.status == 0, done.err
    losses = record(out)["history"]["concepts"]["train_loss"]
    assert losses[-1] < losses[0]
    assert json.loads(run("audit", out / "test.npz", "--json", "-").out)["n_rows"] == 150
    if name == "physionet-2012":
        measured = [one for one in TrainedEncoder(out).inputs.features if not one.is_flag]
        stay = {feature.column: feature.median for feature in measured}
        assert np.isfinite(TrainedEncoder(out).score(stay).scores).all()


def test_a_killed_run_resumes_to_the_same_result(run, tmp_path, one_thread):
    more = 'epochs = 12\npatience = 12\ndropout = 0.1\nhidden = [16]\nhead = "tree"'
    recipe, out = toy_recipe(tmp_path, more=more), tmp_path / "killed"
    # The run saves every epoch and hangs after the fifth, so that the kill cannot come too late.
    hang = (
        "import time\nfrom conceptleak.nn import checkpoints as c, loop\nloop._SAVE_SECONDS = 0\n"
        "save = c.Checkpoint.save\n"
        "def slow(self, state):\n    save(self, state)\n"
        "    if len(state.history.train_loss) == 5:\n"
        "        print('saved', flush=True)\n        time.sleep(600)\n"
        "c.Checkpoint.save = slow"
    )
    with start(recipe, "--out", out, before=hang) as victim:
        line = victim.stdout.readline()
        victim.kill()
        assert line == "saved\n", victim.stderr.read()
    assert not (out / "test.npz").exists()
    assert "resuming after 5 epochs" in run("train", recipe, "--out", out).err
    assert run("train", recipe, "--out", tmp_path / "whole").status == 0
    assert record(out) == record(tmp_path / "whole")
    for split in SPLITS:
        np.testing.assert_equal(arrays(out, split), arrays(tmp_path / "whole", split))


# Each process has half of the rows, and all must end with one adversary and the figures of all.
OWN_LOOP = """
import torch, conceptleak as cl
from conceptleak.nn import processes
own = slice(processes.current().index, None, 2)
x = torch.randn(300, 3, generator=torch.Generator().manual_seed(0))
scores, labels, concepts = x[:, :2] + x[:, 2:], (x[:, 2] > 0).long(), x[:, :2] > 0
loss, metric = cl.nn.LeakageLoss(2, 2), cl.nn.LeakageMetrics()
loss(scores[own], concepts[own], labels[own])
assert torch.equal(*processes.from_everyone(loss.adversary.output.weight))
metric.update(scores[own], labels[own], concepts[own])
expected = cl.metrics(scores, labels, concepts=concepts)["concept_accuracy"]
assert abs(metric.compute()["concept_accuracy"] - expected) < 1e-6
"""


def test_two_processes_write_each_row_once_and_in_order(run, tmp_path):
    # Odd sizes, so that neither the splits nor the batches divide by two.
    parts = {"part": ["train"] * 123 + ["validation"] * 39 + ["test"] * 51}
    more = 'split = "part"\nepochs = 3\nbatch_size = 45\nmode = "joint"\nfrom_scratch = true'
    recipe = toy_recipe(tmp_path, 213, more=more, changes=parts)
    # The workers meet as they do under torchrun, but at a store that listens on loopback alone.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, master_listen_fd=listener.detach(), use_libuv=False
    )
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "CUDA_VISIBLE_DEVICES": "",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
    }
    workers = [
        start(
            recipe,
            "--out",
            tmp_path / "two",
            before=OWN_LOOP,
            environment=shared | {"RANK": n, "LOCAL_RANK": n},
        )
        for n in "01"
    ]
    try:
        (first, progress), (second, complaints) = (own.communicate(timeout=300) for own in workers)
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], progress + complaints
    assert "on 2 processes" in progress
    assert "Task accuracy" in first
    assert "Task accuracy" not in second

    assert run("train", recipe, "--out", tmp_path / "one").status == 0
    ids = np.concatenate([arrays(tmp_path / "two", split)["ids"] for split in SPLITS])
    assert ids.tolist() == [f"c{row:04}" for row in range(213)]
    for split in SPLITS:
        one, two = arrays(tmp_path / "one", split), arrays(tmp_path / "two", split)
        for name in ("logits", "predictions"):
            np.testing.assert_allclose(two.pop(name), one.pop(name), atol=1e-3)
        del one["encoder_digests"], two["encoder_digests"]  # of weights that differ by rounding
        np.testing.assert_equal(two, one)


def test_without_torch_it_prints_the_install_line(tmp_path):
    process = start("morpho-mnist", "--out", tmp_path, before="sys.modules['torch'] = None")
    out, err = process.communicate()
    assert (process.returncode, out) == (2, "")
    assert 'pip install ".[torch]"' in err
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--concept-weight", "0.1"], 'only if mode is "joint"'),
        (["--fine-tune"], 'only if encoder is "backbone"'),
        (["--encoder", "lenet"], "reads images"),
        (["--seed", str(2**32)], "seed is 4294967296"),
        (["--epochs", "0"], "epochs is 0"),
        (["--learning-rate", "nan"], "learning_rate is nan"),
        (["--strength", "2"], "only if a remedy is given"),
        (["--family", "minimal", "--remedy", "leakage"], 'only if family is "plain"'),
        (["--family", "embedding", "--mode", "hard"], 'only if family is "plain"'),
        (["--device", "cuda:99"], 'cannot use. It has "cpu"'),
        (["--device", "gpu"], 'cannot use. It has "cpu"'),
        (["--dropout", "1"], "dropout is 1"),
        (["--hidden", "0"], "hidden layer is 0"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(run, tmp_path, flags, message):
    done = run("train", toy_recipe(tmp_path, 60), "--out", tmp_path / "run", *flags)
    assert done.status == 2
    assert message in done.err
    assert not (tmp_path / "run").exists()


def test_bad_sources_and_outputs_are_refused(run, tmp_path):
    recipe = toy_recipe(tmp_path, 60)
    for source, out, message in (
        (tmp_path / "rows.csv", tmp_path / "run", "describe it in a TOML file"),
        (tmp_path / "absent.toml", tmp_path / "run", "Cannot read"),
        (recipe, recipe, "is not a writable folder"),
    ):
        done = run("train", source, "--out", out)
        assert done.status == 2
        assert message in done.err


@pytest.mark.parametrize("name", ["train.npz", "before.npz", "run.json", "encoder.safetensors"])
def test_a_users_file_in_the_folder_is_kept(run, tmp_path, name):
    recipe, own = toy_recipe(tmp_path, 60, more='epochs = 1\nhead = "tree"'), tmp_path / name
    with own.open("wb") as file:
        np.savez(file, x=np.arange(3))
    content = own.read_bytes()
    done = run("train", recipe, "--out", tmp_path)
    assert (done.status, own.read_bytes()) == (2, content)
    assert "--force" in done.err
    assert run("train", recipe, "--out", tmp_path, "--force").status == 0
    assert run("train", recipe, "--out", tmp_path).status == 0


def test_the_example_recipes_are_valid():
    recipes = [read_recipe(path) for path in EXAMPLES.glob("*.toml")]
    assert len(recipes) >= 3
    for recipe in recipes:
        recipe.settings.check()
