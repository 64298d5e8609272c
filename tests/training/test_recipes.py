"""Families and remedies, from the call to the audit and to one ONNX file."""

import json
import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

import conceptleak as cl
from conceptleak.datasets import toys
from conceptleak.nn.families import FAMILIES
from conceptleak.training.plain import strongest_allowed
from tests.nn.helpers import picture_recipe, tiny_backbone, toy_recipe


def run_onnx(model, path, inputs):
    model.export_onnx(path)
    session = onnxruntime.InferenceSession(path)
    (name,) = (given.name for given in session.get_inputs())
    assert name in ("records", "pixels")
    return session.run(None, {name: np.asarray(inputs, np.float32)})[0], session


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gains_from_corrections_and_ships(family, tmp_path):
    clean, random = toys.signs(0, rows=(800, 200, 500)), np.random.default_rng(0)
    noisy = {
        name: replace(split, inputs=split.inputs + random.normal(0, 2, (len(split), 7)).astype("f"))
        for name, split in clean.splits.items()
    }
    run = cl.train(replace(clean, **noisy), tmp_path, family=family, epochs=15, hidden=[32])
    metrics = run.metrics["test"]
    assert 0.7 < metrics.task_accuracy < metrics.corrected_accuracy - 0.03

    data, inputs = cl.read(tmp_path / "test.npz"), noisy["test"].inputs
    assert bool(data.extra) == (family == "embedding")
    if run.head is not None:
        read = np.hstack(list(data.extra.values()) or [data.scores])
        outputs = read @ run.head.weight.T + run.head.bias
        np.testing.assert_array_equal(outputs.argmax(axis=1), data.predictions.argmax(axis=1))
    tree = cl.MixedTreeClassifier().fit(run.scores["train"])
    model, frame = cl.MixedCBM(tmp_path, tree), pd.DataFrame(inputs, columns=clean.features)
    np.testing.assert_allclose(model.scores(frame).scores, data.scores, atol=1e-4)
    np.testing.assert_array_equal(
        run_onnx(model, tmp_path / "m.onnx", inputs)[0], tree.predict(data)
    )


def test_on_trig_the_embedding_model_beats_the_concepts_and_is_flagged(tmp_path):
    # The Trig task of Espinosa Zarlenga et al. (2022): do the coordinates sum to more than 1?
    signs = toys.signs(0, rows=(1000, 200, 800))
    labels = np.random.default_rng(0).normal(scale=2.0, size=(2000, 3)).sum(axis=1) > 1
    splits = {k: replace(rows, labels=1 * labels[rows.ids]) for k, rows in signs.splits.items()}
    run = cl.train(replace(signs, **splits), tmp_path, family="embedding", epochs=15)
    assert run.metrics["test"].task_accuracy > 0.9
    result = cl.audit(run.scores["test"], head=run.head)
    assert result.verdict == "leak"
    assert result.head.metrics.accuracy.low > 0.1


def test_the_command_reports_a_remedy_by_a_paired_audit(run, tmp_path):
    recipe = toy_recipe(tmp_path, 2000, more='mode = "joint"\nepochs = 24\nhidden = [32]')
    flags = ["--concept-weight", 0.2, "--head", "mlp", "--remedy", "leakage", "--strength", 3]
    done = run("train", recipe, "--out", tmp_path / "run", *flags)
    assert done.status == 0, done.err
    comparison = json.loads((tmp_path / "run" / "remedy.json").read_bytes())
    (bits,) = (one for one in comparison["differences"] if one["measure"] == "bits")
    assert (bits["first"], bits["second"]) == ("before", "after")
    assert bits["high"] < 0


def test_a_remedy_starts_from_the_plain_model_and_keeps_to_a_point(tmp_path):
    recipe = toy_recipe(tmp_path, 400, more='epochs = 4\nhidden = [8]\nhead = "tree"')
    plain = cl.train(recipe, tmp_path / "plain")
    run = cl.train(recipe, tmp_path / "cured", remedy="information")
    np.testing.assert_array_equal(
        cl.read(tmp_path / "cured/before.npz").scores, plain.scores["test"].scores
    )
    accuracy = run.metrics["validation"].concept_accuracy
    assert accuracy >= plain.metrics["validation"].concept_accuracy - 0.01
    assert {trial.strength: trial.concept_accuracy for trial in run.trials}[
        run.settings.strength
    ] == accuracy


@pytest.mark.parametrize(("limit", "chosen"), [(100, 30), (5, 3), (1, 1), (0.5, 0.3)])
def test_the_strongest_allowed_strength_is_chosen(limit, chosen):
    assert strongest_allowed(lambda strength: strength <= limit) == chosen


def test_a_remedy_that_always_costs_too_much_says_so():
    with pytest.warns(cl.ConceptLeakWarning, match="costs more than a point"):
        assert strongest_allowed(lambda _: False) == 0.1


def test_one_file_predicts_from_records_with_gaps_and_text_through_two_encoders(tmp_path):
    recipe = toy_recipe(tmp_path, more='epochs = 6\nhead = "tree"')
    runs = [cl.train(recipe, tmp_path / mode, mode=mode) for mode in ("sequential", "joint")]
    tree = cl.MixedTreeClassifier(min_samples_leaf=5, significance=None)
    tree = tree.fit(cl.with_joint(*(run.scores["train"] for run in runs))).choose("joint")
    model = cl.MixedCBM(tmp_path / "sequential", tree, joint_encoder=tmp_path / "joint")
    frame = pd.read_csv(tmp_path / "rows.csv")
    numbers = frame[["heat", "width", "curve", "other"]].assign(ward=frame.ward == "south")
    labels, session = run_onnx(model, tmp_path / "whole.onnx", numbers)
    assert tree.n_leaky_splits_ > 0
    np.testing.assert_array_equal(labels, model.predict(frame))
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["columns"]) == list(numbers)
    assert json.loads(metadata["levels"]) == {"ward": ["north", "south"]}


@pytest.mark.parametrize(("encoder", "size"), [("lenet", 16), ("backbone", 32)])
def test_one_file_predicts_from_pixels(tmp_path, encoder, size):
    more = {"backbone": tiny_backbone(tmp_path / "net")} if encoder == "backbone" else {}
    settings = {"encoder": encoder, "image_size": size, "epochs": 15, "batch_size": 12} | more
    run = cl.train(picture_recipe(tmp_path), tmp_path, head="tree", **settings)
    model = cl.MixedCBM(tmp_path, cl.MixedTreeClassifier().fit(run.scores["train"]))
    files = sorted((tmp_path / "pictures").iterdir())
    pixels = [np.asarray(Image.open(file).resize((size, size))) for file in files]
    labels = run_onnx(model, tmp_path / "whole.onnx", pixels)[0]
    assert set(labels) == {0, 1}
    np.testing.assert_array_equal(labels, model.predict(files))


def test_a_family_takes_the_place_of_the_files_plain_model(tmp_path):
    recipe = toy_recipe(tmp_path, 90, more='epochs = 1\nmode = "hard"\nhead = "tree"')
    run = cl.train(recipe, tmp_path, family="minimal", device="cpu")
    assert (run.settings.mode, run.settings.head) == ("joint", "linear")
    run.settings.check()


@pytest.mark.parametrize("family", ["plain", "stochastic"])
def test_a_run_survives_pickling(tmp_path, family):
    head = {"head": "tree"} if family == "plain" else {}
    run = cl.train(toy_recipe(tmp_path, 90), tmp_path, epochs=1, family=family, **head)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(run)).intervene(True), run.intervene(True)
    )


def test_an_accepted_proposal_predicts_from_raw_records_and_in_one_file(tmp_path):
    fruit = toys.fruit(0, rows=(300, 1000, 300))
    # The encoder does not read the acidity, so that only the tree's own rule can.
    blind = {
        name: replace(rows, inputs=rows.inputs[:, :1] / 100) for name, rows in fruit.splits.items()
    }
    run = cl.train(replace(fruit, features=("size",), **blind), tmp_path, epochs=20, head="tree")
    known, fresh = (
        pd.DataFrame({"size": rows.inputs[:, 0] / 100, "acidity": rows.inputs[:, 1]})
        for rows in (fruit.validation, fruit.test)
    )
    data = run.scores["validation"]
    proposal = cl.refine(data, known[["acidity"]]).proposals[0]
    tree = cl.MixedTreeClassifier().fit(proposal.accept(data, known[["acidity"]]))
    model = cl.MixedCBM(tmp_path, tree)
    expected = tree.predict(proposal.accept(run.scores["test"], fresh[["acidity"]]))
    np.testing.assert_array_equal(model.predict(fresh), expected)
    np.testing.assert_array_equal(run_onnx(model, tmp_path / "whole.onnx", fresh)[0], expected)
    assert (model.predict(fresh.assign(acidity=0.0)) != expected).any()


def test_the_head_and_the_rate_can_be_a_papers_own(tmp_path):
    settings = {"mode": "joint", "from_scratch": True, "head": "mlp", "head_hidden": [7, 6]}
    recipe = toy_recipe(tmp_path, 90, more="epochs = 3")
    constant, falling = (cl.train(recipe, tmp_path, anneal=on, **settings) for on in (False, True))
    assert [layer.out_features for layer in constant.head.model.body[::2]] == [7, 6]
    first, second = (run.history["joint"].train_loss for run in (constant, falling))
    assert first[:2] == second[:2]
    assert first[2] < second[2]
