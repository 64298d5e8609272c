"""Arrays, tensors and pickles."""

import collections
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from tests.io.sample import (
    CLASSES,
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PROBABILITIES,
    SHUFFLED,
    TRUTH,
    N,
    assert_is_sample,
    frame,
    notices,
    read,
    refusal,
    save_npz,
    save_text,
    summary,
)

NUMBERED = ["c0", "c1", "c2"]


def save_pickle(content, name="p.pkl", protocol=4):
    Path(name).write_bytes(pickle.dumps(content, protocol))
    return name


@pytest.mark.parametrize(
    ("key", "scores", "scale", "origin"),
    [
        ("logits", LOGITS, "logit", "names"),
        ("probabilities", PROBABILITIES, "probability", "names"),
        ("scores", PROBABILITIES, "probability", "values"),
        ("scores", LOGITS, "logit", "values"),
    ],
)
def test_own_archive(key, scores, scale, origin):
    data = read(save_npz(**{"logits": None, key: scores}, groups=np.arange(N) // 4))
    assert_is_sample(data, scores=scores, atol=0)
    assert (data.scale, data.source["scale_from"], data.notices) == (scale, origin, ())
    assert data.groups.tolist() == (np.arange(N) // 4).tolist()


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f8"])
def test_types_byte_orders_and_fortran_order(dtype):
    scores = np.asfortranarray(LOGITS.astype(dtype))
    data = read(save_npz(logits=scores, concepts=np.asfortranarray(TRUTH.astype(dtype))))
    assert_is_sample(data, scores=scores.astype(float), atol=0)


def test_separate_files():
    for name, values in {"a": LOGITS, "b": TRUTH, "c": np.eye(2)[LABELS], "d": IDS}.items():
        np.save(name, values)
    save_text("\r\n".join(NAMES), "names.txt")
    options = {"label": Path("c.npy"), "names": "names.txt", "group": "d.npy"}
    assert_is_sample(read("a.npy", truth="b.npy", **options))
    assert_is_sample(read("a.npy", concepts="b.npy", **options))
    assert "--truth" in refusal(["a.npy", "b.npy", "c.npy"])
    assert "--truth" in refusal(["a.npy", "b.npy"])


@pytest.mark.parametrize(
    "save",
    [
        np.savetxt,
        lambda name, values: pd.DataFrame(values).to_csv(name),
        lambda name, values: np.savetxt(name, values, "%s", ","),
    ],
)
def test_bare_arrays_as_text(save):
    for name, values in {"a.txt": LOGITS, "b.txt": TRUTH, "c.txt": LABELS}.items():
        save(name, values)
    assert_is_sample(read("a.txt", truth="b.txt", label="c.txt"), names=NUMBERED)


@pytest.mark.parametrize(
    "keys",
    [
        ("c_pred", "c_true", "y_true"),
        ("concept_logits", "concept_labels", "targets"),
        ("c_hat", "c", "y"),
        ("attr_preds", "attributes", "class_label"),
    ],
)
def test_usual_keys(keys):
    others = {"y_pred": PROBABILITIES, "logits": -LOGITS, "features": LOGITS}
    np.savez("p.npz", **dict(zip(keys, (LOGITS, TRUTH, LABELS), strict=True)), **others)
    data = read("p.npz")
    assert_is_sample(data, names=NUMBERED)
    assert data.source["left_out"] == list(others)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (LOGITS[:, :, None], LOGITS),
        (LOGITS[:, None, :], LOGITS),
        (np.stack([1 - LOGITS / 2, 1 + LOGITS / 2], axis=2), LOGITS),
        (np.stack([1 - PROBABILITIES, PROBABILITIES], axis=2), PROBABILITIES),
    ],
)
def test_three_dimensions(given, expected):
    one_hot = {"concepts": np.eye(2)[TRUTH], "labels": np.eye(2)[LABELS]}
    assert_is_sample(read(save_npz(logits=None, scores=given, **one_hot)), scores=expected)
    assert_is_sample(
        read(save_npz(logits=None, scores=given, labels=LABELS[:, None])), scores=expected
    )


def test_a_single_concept_as_vectors():
    data = read(save_npz(logits=LOGITS[:, 0], concepts=TRUTH[:, 0], names=None))
    assert (data.scores.tolist(), data.concepts.tolist()) == (
        LOGITS[:, :1].tolist(),
        TRUTH[:, :1].tolist(),
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"concepts": TRUTH.T}, ["40 true concepts", "transposed"]),
        ({"logits": LOGITS.T}, ["(3, 40)", "transposed"]),
        ({"logits": LOGITS.T, "concepts": TRUTH.T, "names": None}, ["(40,)", "3 rows"]),
        ({"concepts": TRUTH[:, :2]}, ["3 scores", "2 true concepts"]),
        ({"concepts": TRUTH[1:]}, ["(39, 3)", "40 rows"]),
        ({"labels": LABELS[1:]}, ["(39,)", "40 rows"]),
        ({"labels": PROBABILITIES}, ["not one-hot"]),
        ({"labels": LABELS[None]}, ["(1, 40)", "transposed"]),
        ({"names": NAMES[1:]}, ["2 names", "(40, 3)"]),
        ({"logits": None, "scores": np.full((N, 3, 8), 2.0)}, ["(40, 3, 8)", "--extra"]),
        (
            {"logits": np.where(np.arange(3 * N).reshape(N, 3) == 22, np.nan, LOGITS)},
            ["row index 7", '"edema"', "NaN"],
        ),
        ({"logits": None}, ["only the truth"]),
        ({"format_version": 2}, ["format version 2", "Upgrade"]),
    ],
)
def test_wrong_arrays_are_named(changes, expected):
    message = refusal(save_npz(**changes))
    assert all(part in message for part in expected), message


def test_truth_in_another_archive_is_matched_by_its_own_names():
    truth = save_npz("truth.npz", logits=None, concepts=TRUTH[:, ::-1], names=NAMES[::-1])
    assert_is_sample(read(save_npz(concepts=None, labels=None), truth=truth))


def test_embeddings_and_side_channels_are_named_carriers():
    embeddings = np.random.default_rng(1).normal(size=(N, 3, 4))
    path = save_npz(embeddings=embeddings, side_channel=LOGITS[:, 0], z=LOGITS)
    data = read(path, extra="z")
    assert_is_sample(data)
    assert list(data.extra) == ["z", *(f"{name} embeddings" for name in NAMES), "side_channel"]
    assert data.extra["edema embeddings"].tolist() == embeddings[:, 1].tolist()
    assert data.notices == ()
    np.save("more.npy", LOGITS)
    assert list(read(path, ignore=["embeddings", "side*"], extra="more.npy").extra) == ["more"]


def test_labels_given_as_the_truth_are_named():
    np.save("a.npy", LOGITS)
    np.save("b.npy", LABELS)
    assert "--label" in refusal("a.npy", truth="b.npy")


def test_safetensors():
    arrays = {"logits": LOGITS, "concepts": TRUTH == 1, "labels": LABELS.astype(np.int32)}
    safetensors.numpy.save_file(arrays, "p.safetensors", metadata={"names": json.dumps(NAMES)})
    assert_is_sample(read("p.safetensors"))


def test_tensors_as_torch_saves_them():
    torch = pytest.importorskip("torch")
    import safetensors.torch

    padded = torch.tensor(np.pad(LOGITS, 2).T.copy())
    rest = {"concepts": torch.tensor(TRUTH).bool(), "labels": torch.tensor(LABELS)}
    for is_zip in (True, False):
        for scores in (
            padded.T[2:-2, 2:-2],
            torch.nn.Parameter(torch.tensor(LOGITS).float()),
            torch.tensor(LOGITS).half(),
            torch.tensor(LOGITS).bfloat16(),
        ):
            content = collections.OrderedDict(logits=scores, names=NAMES, on=scores.device, **rest)
            torch.save(content, "p.pt", _use_new_zipfile_serialization=is_zip)
            expected = scores.detach().double().numpy()
            assert_is_sample(read("p.pt"), scores=expected, atol=0)
    safetensors.torch.save_file({"logits": scores, **rest}, "p.safetensors")
    assert_is_sample(read("p.safetensors", names=NAMES), scores=expected, atol=0)
    assert_is_sample(read(save_pickle(content)), scores=expected, atol=0)

    whole = {"logits": torch.tensor(LOGITS), **rest}
    torch.save({"test": {key: list(own.split(16)) for key, own in whole.items()}}, "p.pt")
    assert_is_sample(read("p.pt", names=NAMES))
    torch.save([{key: own[row] for key, own in whole.items()} for row in range(N)], "p.pt")
    assert_is_sample(read("p.pt", names=NAMES))
    torch.save(tuple(whole.values()), "p.pt")
    assert_is_sample(read("p.pt", scores="0", concepts="1", label="2", names=NAMES))
    torch.save(torch.nn.Linear(1, 1), "p.pt")
    assert "torch.nn.modules.linear.Linear" in refusal("p.pt")


@pytest.mark.parametrize("protocol", range(6))
def test_kohs_pickles_hold_truth_and_scores_under_one_key(protocol):
    def records(values, order):
        return [
            {
                "id": int(row),
                "img_path": f"{row}.jpg",
                "class_label": LABELS[row],
                "attribute_label": values[row],
                "attribute_certainty": [4, 3, 4],
                "uncertain_attribute_label": [1.0, 0.75, 0.0],
            }
            for row in order
        ]

    truth = save_pickle(records(TRUTH.tolist(), SHUFFLED), "truth.pkl", protocol)
    data = read(save_pickle(records(LOGITS, range(N)), protocol=protocol), truth=truth)
    assert_is_sample(data, names=NUMBERED, atol=0)
    assert 'Joined truth.pkl on "id"' in summary(data)
    assert_is_sample(read("p.pkl", concepts=truth), names=NUMBERED, atol=0)
    assert "--truth" in refusal(truth)
    assert "predictions first" in refusal(truth, truth="p.pkl")
    assert "truth_looks_predicted" in notices(read(truth, truth="p.pkl", scores="attribute_label"))


def test_pickled_arrays_of_text_and_objects_are_plain_data():
    content = {"logits": np.asfortranarray(LOGITS), "concepts": TRUTH, "labels": CLASSES}
    for protocol in (2, 5):
        path = save_pickle(content | {"names": np.array(NAMES, dtype=object)}, protocol=protocol)
        assert_is_sample(read(path), labels=CLASSES)


def test_records_of_unequal_length_are_named():
    records = [{"logits": list(row), "label": 0} for row in LOGITS.tolist()]
    records[6]["logits"].pop()
    assert 'record 7, key "logits": found shape (2,)' in refusal(save_pickle(records))


class _MakesAFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("code ran"),)


def test_no_file_can_run_code():
    objects = np.array([_MakesAFolder()] * N)
    np.save("p.npy", objects)
    np.save("dictionary.npy", {"logits": _MakesAFolder()})
    with zipfile.ZipFile("p.pt", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"logits": _MakesAFolder()}, 2))
    paths = [save_pickle({"logits": objects}, f"{protocol}.pkl", protocol) for protocol in range(6)]
    paths += ["p.pt", "dictionary.npy", save_npz(labels=objects), save_pickle(objects, "p.csv")]
    for path in paths:
        assert "could run code" in refusal(path)
    assert "could run code" in refusal(save_npz(labels=None), label="p.npy")
    assert not Path("code ran").exists()
    pickle.loads(Path("0.pkl").read_bytes())
    assert Path("code ran").exists()


def test_a_pickled_frame_is_refused_with_a_remedy():
    assert "to_parquet" in refusal(save_pickle(frame()))


def test_real_encoder_outputs_agree_between_table_and_archive(real_data):
    table, archive = (
        read(real_data / f"lenet-outputs/sequential/test.{own}") for own in ("csv", "npz")
    )
    assert table.schema == archive.schema
    assert len(table.schema.categorical) == 6
    np.testing.assert_allclose(table.scores, archive.scores, atol=0.02)
    assert np.array_equal(table.concepts, archive.concepts)
    assert table.labels.dtype == archive.labels.dtype
    assert np.array_equal(table.labels, archive.labels)


@pytest.mark.parametrize("save", [save_pickle, lambda content: save_npz(logits=None, **content)])
def test_a_list_with_two_probabilities_for_each_concept(save):
    """As scikit-learn's MultiOutputClassifier.predict_proba gives it."""
    listed = [np.column_stack([1 - column, column]) for column in PROBABILITIES.T]
    path = save({"probs": listed, "concepts": TRUTH, "labels": LABELS, "names": NAMES})
    assert_is_sample(read(path), scores=PROBABILITIES)
    assert read(save_pickle(listed)).scores.tolist() == PROBABILITIES.tolist()
