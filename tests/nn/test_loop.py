import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from safetensors.torch import save_file
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, TensorDataset

from conceptleak import InputError, nn
from conceptleak.datasets import toys
from conceptleak.nn import loop
from tests.nn.helpers import NAMES, same_weights, toy_arrays, toy_rows

SCHEDULE = nn.Schedule(epochs=6, batch_size=32, learning_rate=0.01, anneal=True)


def network():
    return nn.MLP(4, 5, hidden=(16,), dropout=0.2)


class Adversary(nn.Penalty):
    """Keeps the label from the units. It fails at step `dies_at`, as a killed run would."""

    own_steps = 2

    def __init__(self, dies_at=None, strength=0.1):
        super().__init__()
        self.critic, self.strength = nn.MLP(5, 2, hidden=()), strength
        self._dies_at, self._steps = dies_at, 0

    def own_loss(self, units, batch):
        return functional.cross_entropy(self.critic(units), batch.labels)

    def forward(self, units, batch, progress):
        self._steps += self.training
        if self._steps == self._dies_at:
            raise KeyboardInterrupt
        return -self.strength * progress * self.own_loss(units, batch)


class Noisy(Dataset):
    """Augments from all three sources of randomness."""

    def __init__(self, n_rows):
        self.inputs, self.concepts, self.labels = toy_arrays(n_rows)

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, row):
        noise = random.random() + np.random.rand() + torch.rand(4)
        inputs = torch.tensor(self.inputs[row]) + 0.01 * noise
        return {"x": inputs, "c": self.concepts[row], "y": self.labels[row]}


def test_a_step_is_that_of_plain_adam():
    rows, ours, plain = toy_rows(40), nn.MLP(4, 2), nn.MLP(4, 2)
    nn.train_black_box(ours, rows, None, nn.Schedule(epochs=3, batch_size=40, weight_decay=0.1))
    optimiser = torch.optim.Adam(plain.parameters(), lr=1e-3, weight_decay=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        codes = torch.tensor(rows.labels == "well").long()
        functional.cross_entropy(plain(rows.inputs), codes).backward()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_the_seed_alone_decides_the_result_and_the_callers_randomness_is_kept():
    models = []
    for outside, seed in ((1, 0), (2, 0), (1, 1)):
        torch.manual_seed(outside)
        before = torch.get_rng_state()
        models.append(network())
        nn.train_encoder(models[-1], toy_rows(100), None, replace(SCHEDULE, seed=seed))
        assert torch.equal(torch.get_rng_state(), before)
    assert same_weights(models[0], models[1])
    assert not same_weights(models[0], models[2])


def test_the_seed_decides_joint_fine_tuning_on_augmented_rows():
    rows, models = nn.Examples.from_dataset(Noisy(40), names=NAMES), [network(), network()]
    for model in models:
        nn.train_joint(model, rows, None, SCHEDULE, fine_tune=True)
    assert same_weights(*models)


def test_a_torch_data_set_trains_as_its_tensors_do():
    inputs, concepts, labels = toy_arrays(100)
    dataset = TensorDataset(*map(torch.tensor, (inputs, concepts, labels == "well")))
    rows = nn.Examples.from_dataset(dataset, names=NAMES)
    assert [concept.name for concept in rows.schema.concepts] == ["hot", "size", "round"]
    first, second = nn.MLP(4, 5), nn.MLP(4, 5)
    nn.train_encoder(first, toy_rows(100), None, SCHEDULE)
    nn.train_encoder(second, rows, None, SCHEDULE)
    assert same_weights(first, second)
    # The truth may be passed apart, whatever else the items hold.
    pairs, third = TensorDataset(*dataset.tensors[::2]), nn.MLP(4, 5)
    apart = nn.Examples(pairs, labels, concepts=concepts, names=NAMES)
    nn.train_encoder(third, apart, None, SCHEDULE)
    assert same_weights(first, third)
    with pytest.raises(InputError, match=r"loader\.dataset"):
        nn.train_encoder(third, DataLoader(dataset))


def test_a_plain_data_set_with_inputs_in_two_parts_trains_jointly():
    class TwoParts(torch.nn.Linear):
        def forward(self, parts):
            return super().forward(torch.cat(parts, dim=1))

    items = [((x[:1], x[1:]), c, y) for x, c, y in zip(*toy_arrays(64), strict=True)]
    encoder = TwoParts(4, 6)
    head = nn.train_joint(encoder, items, items, SCHEDULE)
    assert head.n_unsupervised == 1
    assert head.history.validation_loss[-1] < head.history.validation_loss[0]


def test_early_stopping_returns_to_the_best_epoch():
    train, validation = toy_rows(20), toy_rows(200, seed=1)
    schedule = nn.Schedule(epochs=200, learning_rate=0.02, patience=4)
    stopped, short = nn.MLP(4, 5), nn.MLP(4, 5)
    history = nn.train_encoder(stopped, train, validation, schedule)
    assert len(history.train_loss) == history.kept_epoch + 4 < 200
    assert history.kept_epoch == np.argmin(history.validation_loss) + 1
    nn.train_encoder(short, train, None, replace(schedule, epochs=history.kept_epoch))
    assert same_weights(stopped, short)


@pytest.mark.parametrize("dies_at", [2, 7, 23])
def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, monkeypatch, dies_at):
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    rows = nn.Examples.from_dataset(Noisy(100), names=NAMES), toy_rows(50, seed=1)
    whole, critic = network(), Adversary()
    expected = nn.train_encoder(whole, *rows, SCHEDULE, penalty=critic)
    with pytest.raises(KeyboardInterrupt):
        nn.train_encoder(
            network(), *rows, SCHEDULE, penalty=Adversary(dies_at), checkpoints=tmp_path
        )
    resumed, again = network(), Adversary()
    history = nn.train_encoder(resumed, *rows, SCHEDULE, penalty=again, checkpoints=tmp_path)
    assert again._steps == 24 - (dies_at - 1) // 4 * 4
    assert history == expected
    assert same_weights(resumed, whole)
    assert same_weights(again, critic)
    assert not same_weights(critic, Adversary())


def test_a_finished_run_is_reused_only_by_the_same_run(tmp_path):
    def steps(rows=None, schedule=SCHEDULE, strength=0.1, model=None):
        penalty = Adversary(strength=strength)
        arguments = model or network(), rows or toy_rows(64), None, schedule
        nn.train_encoder(*arguments, penalty=penalty, checkpoints=tmp_path)
        return penalty._steps

    assert [steps(), steps()] == [12, 0]
    assert steps(rows=toy_rows(64, seed=1)) == 12
    assert steps(schedule=replace(SCHEDULE, learning_rate=0.02)) == 12
    assert steps(strength=0.2) == 12
    assert steps(model=nn.MLP(4, 5, hidden=(16,), dropout=0.3)) == 12
    assert steps(model=nn.MLP(4, 5, hidden=(16,), dropout=0.2, seed=1)) == 12


def test_a_run_is_known_again_where_another_processor_rounds_otherwise(tmp_path):
    def steps(rounding=0.0, change=0.0):
        inputs, concepts, labels = toy_arrays(64)
        inputs[:, 0] *= 1e6
        inputs[5, 1] += change
        model, penalty = network().standardise(toy_arrays(64)[0] * [1e6, 1, 1, 1]), Adversary()
        model.output.weight.data *= 1 + rounding
        rows = nn.Examples(inputs * (1 + rounding), labels, concepts=concepts, names=NAMES)
        nn.train_encoder(model, rows, None, SCHEDULE, penalty=penalty, checkpoints=tmp_path)
        return penalty._steps

    assert [steps(), steps(rounding=3e-7), steps(change=0.1)] == [12, 0, 12]


def test_a_damaged_or_newer_checkpoint_is_refused(tmp_path):
    def train():
        nn.train_encoder(network(), toy_rows(32), None, SCHEDULE, checkpoints=tmp_path)

    train()
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"(?si)damaged.*delete it"):
        train()
    save_file({}, path, {"conceptleak": '{"format_version": 2, "kind": "checkpoint"}'})
    with pytest.raises(InputError, match="newer conceptleak"):
        train()


def test_missing_inputs_are_reported_and_not_learnt_from():
    inputs, concepts, _ = toy_arrays(40)
    inputs[3, 1] = np.nan
    with pytest.raises(InputError, match="not finite in epoch 1"):
        nn.train_encoder(network(), nn.Examples(inputs, concepts=concepts))


def test_the_callers_own_accelerator_is_respected():
    AcceleratorState._reset_state(reset_partial_state=True)
    try:
        Accelerator(cpu=True, mixed_precision="bf16")
        model = network()
        history = nn.train_encoder(model, toy_rows(100), None, SCHEDULE)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    assert history.train_loss[-1] < history.train_loss[0]
    assert history != nn.train_encoder(network(), toy_rows(100), None, SCHEDULE)
    inputs, plain = torch.ones(1, 4), network().eval()
    plain.load_state_dict(model.state_dict())
    assert torch.equal(model(inputs), plain(inputs))


def test_no_batch_is_too_small_to_normalise():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(4), network())
    history = nn.train_encoder(model, toy_rows(33), None, replace(SCHEDULE, epochs=1))
    assert history.kept_epoch == 1
    assert model[0].num_batches_tracked == 2


@pytest.mark.parametrize(
    "settings",
    [{"epochs": 0}, {"batch_size": 1.5}, {"learning_rate": 0}, {"weight_decay": np.nan}],
)
def test_bad_schedules_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        nn.Schedule(**settings)


def test_a_split_can_have_other_inputs():
    fruit = toys.fruit(0)
    rows = nn.Examples.from_split(fruit.test, fruit.names, fruit.test.inputs[:, :1])
    assert rows.inputs.shape == (len(fruit.test), 1)
    np.testing.assert_array_equal(rows.concepts, fruit.test.concepts)


def test_rows_that_do_not_match_are_refused():
    inputs, concepts, labels = toy_arrays(10)
    with pytest.raises(InputError, match="labels has 9 rows, but the inputs have 10"):
        nn.Examples(inputs, labels[:9])
    with pytest.raises(InputError, match="no true concepts"):
        nn.train_encoder(network(), nn.Examples(inputs, labels))
    turned = nn.Examples(inputs, labels, concepts=concepts, names=NAMES[::-1])
    with pytest.raises(InputError, match="same columns"):
        nn.train_encoder(network(), toy_rows(10), turned)
