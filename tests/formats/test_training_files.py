"""What `train` stored opens in every later release. The rows are made up."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import conceptleak as cl
from conceptleak.training.trained_encoder import TrainedEncoder
from tests.formats.test_pickles import either_way, needs_numpy_2, our_modules
from tests.formats.test_stored_files import assert_holds, stored

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*/training"))
each_release = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.parent.name)


@each_release
def test_an_encoder_of_records_scores_as_it_did(folder):
    then, now = cl.read(folder / "test.npz"), TrainedEncoder(folder).score(folder / "rows.csv")
    assert now.schema == then.schema
    np.testing.assert_allclose(now.scores[np.isin(now.ids, then.ids)], then.scores, atol=1e-5)


@each_release
def test_an_encoder_of_images_scores_as_it_did(folder):
    with np.load(folder / "images.npz") as then:
        now = TrainedEncoder(folder / "image-encoder.safetensors").score(then["pixels"])
        np.testing.assert_allclose(now.scores, then["logits"], atol=1e-5)


@pytest.mark.parametrize("name", [None, "named-on-another-processor.safetensors"])
def test_a_checkpoint_resumes_to_the_run_that_was_never_stopped(name, tmp_path, run):
    folder = FOLDERS[0]
    (file,) = shutil.copytree(folder / "checkpoints", tmp_path / "checkpoints").iterdir()
    file.rename(file.with_name(name or file.name))
    other = run("train", folder / "rows.toml", "--out", tmp_path, "--learning-rate", 0.011)
    assert "Encoder: resuming" not in other.err
    assert "resuming after 3 epochs" in run("train", folder / "rows.toml", "--out", tmp_path).err
    now, then = stored(tmp_path / "run.json"), stored(folder / "run.json")
    assert_holds(now["settings"], then["settings"])
    for name, losses in then["history"]["concepts"].items():
        assert now["history"]["concepts"][name] == pytest.approx(losses, abs=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'format_version\\": 1', b'format_version\\": 9', "from a newer conceptleak"),
        (b'n_inputs\\": 5', b'n_inputs\\": 6', "Damaged file"),
        (b"records", b"rec0rds", "inputs.kind cannot be 'rec0rds'"),
        (b"encoder", b"decoder", 'of the kind "decoder"'),
    ],
)
def test_an_altered_encoder_is_refused(tmp_path, old, new, message):
    content = (FOLDERS[0] / "encoder.safetensors").read_bytes()
    (tmp_path / "encoder.safetensors").write_bytes(content.replace(old, new))
    with pytest.raises(cl.InputError, match=message):
        TrainedEncoder(tmp_path)


@each_release
@either_way
def test_a_pickled_whole_model_predicts_as_it_did(folder, trusted):
    then = cl.load(folder / "whole.joblib", trusted=trusted)
    np.testing.assert_allclose(then["model"].predict_proba(folder / "rows.csv"), then["shares"])


@either_way
def test_a_pickled_encoder_of_each_kind_scores_as_it_did(trusted):
    then = cl.load(FOLDERS[1] / "encoders.joblib", trusted=trusted)
    for kind, encoder in then["encoders"].items():
        inputs = FOLDERS[1] / "rows.csv" if kind == "family" else then["pixels"]
        np.testing.assert_allclose(encoder.score(inputs).scores, then["logits"][kind], atol=1e-5)


def test_a_whole_model_is_pickled_through_its_formats():
    then = cl.load(FOLDERS[1] / "whole.joblib")
    content = pickle.dumps(then["model"])
    assert our_modules(content) == {"conceptleak.data.pickling"}
    shares = pickle.loads(content).predict_proba(FOLDERS[1] / "rows.csv")
    np.testing.assert_allclose(shares, then["shares"])


@needs_numpy_2
@each_release
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_a_pickled_run_keeps_its_head_and_scores(folder):
    run = cl.load(folder / "run.pickle.gz", trusted=True)
    is_right = run.head.classes[run.intervene(False).argmax(axis=1)] == run.scores["test"].labels
    assert is_right.mean() == pytest.approx(run.to_dict()["metrics"]["test"]["task_accuracy"])
    assert run.to_dict().keys() >= stored(folder / "run.json").keys()
