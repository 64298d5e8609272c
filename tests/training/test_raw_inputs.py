import shutil
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from scipy.special import softmax

import conceptleak as cl
from conceptleak import ConceptData, InputError, MixedTreeClassifier, datasets
from conceptleak.data.errors import ConceptLeakWarning
from conceptleak.data.scales import to_probabilities
from conceptleak.training.raw_inputs import MixedCBM, score_raw_inputs
from conceptleak.training.run import train
from conceptleak.training.trained_encoder import TrainedEncoder
from tests.nn.helpers import picture_recipe, tiny_backbone, toy_recipe, write_csv


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    run = train(toy_recipe(folder), folder / "run", epochs=10)
    frame = pd.read_csv(folder / "rows.csv").set_index("case", drop=False)
    return folder, run, frame.loc[run.scores["test"].ids]


def test_records_score_as_they_did_in_training_however_they_come(records):
    folder, run, frame = records
    expected = run.scores["test"]
    frame.iloc[:, ::-1].to_csv(folder / "new.tsv", sep="\t", index=False)
    encoder = TrainedEncoder(folder / "run")
    for inputs in (
        folder / "new.tsv",
        frame,
        frame.convert_dtypes(),
        pl.read_csv(folder / "new.tsv", separator="\t"),
        frame.to_dict("list"),
        frame.to_dict("records"),
    ):
        found = encoder.score(inputs)
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
        np.testing.assert_array_equal(found.ids, expected.ids)
        assert found.schema == expected.schema


def test_an_encoder_and_its_tree_predict_and_explain_one_record(records):
    folder, run, frame = records
    tree = MixedTreeClassifier().fit(run.scores["validation"])
    tree.save(folder / "model.json")
    model = MixedCBM(folder / "run", folder / "model.json")
    np.testing.assert_array_equal(model.predict(frame), tree.predict(run.scores["test"]))
    record = {"heat": 30, "width": 0, "curve": 1, "other": None, "ward": "north"}
    (explanation,) = model.explain(record)
    assert explanation.prediction == "well"
    assert "hot" in str(explanation)
    assert model.predict_proba(record, {"hot": 1})[0, 0] > model.predict_proba(record)[0, 0]


def test_a_second_encoders_scores_travel_as_joint_columns(records):
    folder, run, frame = records
    joint = train(folder / "recipe.toml", folder / "joint", epochs=4, mode="joint")
    frame.to_csv(folder / "new.csv", index=False)
    tree = MixedTreeClassifier().fit(cl.with_joint(run.scores["train"], joint.scores["train"]))
    both = score_raw_inputs([folder / "run", folder / "joint"], tree, [folder / "new.csv"], {})
    assert both.names[5:] == [f"joint:{name}" for name in run.scores["test"].names]
    np.testing.assert_allclose(both.scores[:, 5:], joint.scores["test"].scores, atol=1e-4)


def test_a_tree_of_another_encoder_is_refused(records):
    folder, run, _ = records
    own = run.scores["validation"]
    other = MixedTreeClassifier(names=["cold"])
    other.fit(pd.DataFrame({"cold": own.scores[:, 0]}), own.labels, concepts=own.concepts[:, :1])
    with pytest.raises(InputError, match='The tree reads "cold"'):
        MixedCBM(folder / "run", other)
    with pytest.raises(InputError, match="no use for a joint one"):
        MixedCBM(folder / "run", MixedTreeClassifier().fit(own), joint_encoder=folder / "run")


def test_a_tree_refuses_another_encoder_for_the_same_concepts(records, tmp_path):
    folder, _, frame = records
    train(folder / "recipe.toml", tmp_path, epochs=1, head="tree")
    tree = MixedTreeClassifier().fit(cl.read(folder / "run" / "validation.npz"))
    with warnings.catch_warnings(action="error", category=ConceptLeakWarning):
        MixedCBM(folder / "run", tree).predict(frame)
    with pytest.raises(InputError, match="another encoder"):
        MixedCBM(tmp_path, tree).predict(frame)


@pytest.mark.filterwarnings("error::conceptleak.ConceptLeakWarning")
def test_a_tree_fitted_on_probabilities_gives_a_row_one_class_in_any_batch(records):
    folder, run, frame = records

    def as_probabilities(data):
        values = to_probabilities(data.scores, "logit", data.schema)
        return ConceptData.from_arrays(
            values, data.labels, concepts=data.concepts, names=data.names
        )

    tree = MixedTreeClassifier(min_samples_leaf=5).fit(as_probabilities(run.scores["train"]))
    model, expected = (
        MixedCBM(folder / "run", tree),
        tree.predict(as_probabilities(run.scores["test"])),
    )
    np.testing.assert_array_equal(model.predict(frame), expected)
    assert [model.predict(frame[row : row + 1])[0] for row in range(30)] == expected[:30].tolist()


def test_a_record_in_other_units_is_pointed_out(records):
    folder, _, frame = records
    with pytest.warns(
        ConceptLeakWarning, match=r'"heat" ran from \d\d\.\d+ to 4\d.* reaches 1\d\d'
    ):
        TrainedEncoder(folder / "run").score(frame.assign(heat=frame.heat * 1.8 + 32))


def test_the_files_hold_the_predictions_and_the_head_that_made_them(records):
    folder, run, _ = records
    data = cl.read(folder / "run" / "test.npz")
    with np.load(folder / "run" / "head.npz") as head:
        logits = (
            to_probabilities(data.scores, "logit", data.schema) @ head["weight"].T + head["bias"]
        )
    np.testing.assert_allclose(softmax(logits, axis=1), data.predictions, atol=1e-5)
    right = data.prediction_classes[data.predictions.argmax(axis=1)] == data.labels
    assert right.mean() == run.metrics["test"].task_accuracy


def test_reading_flags_are_followed_or_refused(records, tmp_path):
    folder, run, frame = records
    model = [folder / "run", None], MixedTreeClassifier().fit(run.scores["train"])
    files = [tmp_path / "new.csv"]
    frame[:2].assign(stay=["007", "008"]).to_csv(files[0], index=False)
    found = score_raw_inputs(*model, files, flags={"id": "stay"})
    assert found.ids.tolist() == ["007", "008"]
    with pytest.raises(InputError, match='no column "visit" for the id'):
        score_raw_inputs(*model, files, flags={"id": "visit"})
    with pytest.raises(InputError, match="--where is for files of scores"):
        score_raw_inputs(*model, files, flags={"where": ["ward=north"]})


def test_settings_may_be_numpys_numbers(tmp_path):
    recipe = toy_recipe(tmp_path, 90, more='epochs = 1\nhead = "tree"')
    run = train(recipe, tmp_path / "run", seed=np.int64(1), hidden=np.array([8]))
    assert (run.settings.seed, run.settings.hidden) == (1, [8])


def test_unusable_records_are_refused_and_new_values_flagged(records, tmp_path):
    folder, _, frame = records
    encoder = TrainedEncoder(folder / "run")
    with pytest.raises(InputError, match='needs the columns "width"'):
        encoder.score(frame.drop(columns="width"))
    with pytest.raises(InputError, match="is an image"):
        encoder.score("scan.png")
    with pytest.warns(ConceptLeakWarning, match='"east", which no training row has'):
        encoder.score(frame.assign(ward="east"))
    with pytest.raises(InputError, match="folder that conceptleak train wrote"):
        TrainedEncoder(tmp_path)
    shutil.copy(next((folder / "run" / "checkpoints").iterdir()), tmp_path / "encoder.safetensors")
    with pytest.raises(InputError, match='of the kind "checkpoint"'):
        TrainedEncoder(tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder": "lenet", "image_size": 16, "batch_size": 12},
        {"encoder": "mlp", "image_size": 4},
        {
            "encoder": "backbone",
            "epochs": 30,
            "mode": "joint",
            "extra_units": 1,
            "from_scratch": True,
        },
        {"encoder": "backbone", "fine_tune": True, "augment": True, "epochs": 2, "black_box": True},
    ],
)
def test_images_score_as_they_did_in_training_without_the_backbones_folder(tmp_path, settings):
    if settings["encoder"] == "backbone":
        settings = settings | {"backbone": tiny_backbone(tmp_path / "net")}
    run = train(
        picture_recipe(tmp_path), tmp_path / "run", **{"epochs": 15, "head": "tree"} | settings
    )
    shutil.rmtree(tmp_path / "net", ignore_errors=True)
    assert run.metrics["test"].concept_accuracy > 0.9
    assert ("fine_tuning" in run.history) == ("fine_tune" in settings)
    expected, encoder = run.scores["test"], TrainedEncoder(tmp_path / "run")
    files = [tmp_path / "pictures" / name for name in expected.ids]
    table = write_csv(tmp_path / "new.csv", {"photo": expected.ids})
    pixels = np.stack([np.asarray(Image.open(file)) for file in files])
    for inputs in (files, table, pixels, list(map(Image.fromarray, pixels))):
        np.testing.assert_allclose(encoder.score(inputs).scores, expected.scores, atol=1e-3)
    everything = encoder.score(tmp_path / "pictures")
    assert everything.ids.tolist() == sorted(map(str, (tmp_path / "pictures").iterdir()))


def test_a_digit_scores_from_its_file(real_data, tmp_path):
    digits = datasets.load("morpho-mnist", real_data, max_rows=60)
    run = train(digits, tmp_path, epochs=1, head="tree")
    Image.fromarray(digits.test.inputs[7]).save(tmp_path / "digit.png")
    found = TrainedEncoder(tmp_path).score([tmp_path / "digit.png"])
    np.testing.assert_allclose(found.scores[0], run.scores["test"].scores[7], atol=1e-5)
    with pytest.warns(ConceptLeakWarning, match="Invert"):
        TrainedEncoder(tmp_path).score(255 - digits.test.inputs[7])
