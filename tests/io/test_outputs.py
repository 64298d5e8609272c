"""The model's own predictions, and the other things that files hold beside the scores."""

import json

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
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
    columns,
    frame,
    notices,
    read,
    refusal,
    save,
    save_npz,
    summary,
)

SECOND = np.linspace(0.05, 0.95, N).round(3)
BOTH = np.column_stack([1 - SECOND, SECOND])
GUESSES = 1 * (SECOND > 0.5)
GUESSED_CLASSES = np.array(["Benign", "Malignant"])[GUESSES]


@pytest.mark.parametrize("truth", ["*_true", None])
@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({"y_pred": GUESSED_CLASSES}, GUESSED_CLASSES),
        ({"pred": np.char.upper(GUESSED_CLASSES)}, GUESSED_CLASSES),
        ({"predicted_class": GUESSED_CLASSES}, GUESSED_CLASSES),
        ({"head_pred": GUESSES}, GUESSED_CLASSES),
        ({"label_prob": SECOND, "y_pred": GUESSED_CLASSES}, SECOND[:, None]),
        ({"p_Malignant": SECOND}, SECOND[:, None]),
        ({"p_Benign": 1 - SECOND}, SECOND[:, None]),
        ({"p_malignant": SECOND, "p_benign": 1 - SECOND}, BOTH),
        ({"class_probs": [json.dumps(row) for row in BOTH.tolist()]}, BOTH),
    ],
)
def test_predictions_in_a_table_are_neither_scores_nor_truth(truth, outputs, expected):
    data = read(save(frame(truth, label=CLASSES, **outputs)))
    assert data.names == NAMES
    assert data.scores.tolist() == LOGITS.tolist()
    assert (data.concepts is None) == (truth is None)
    if expected.ndim == 1:
        assert data.predictions.tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(data.predictions, expected)
    assert "Predictions: " in summary(data)


@pytest.mark.parametrize("key", ["predictions", "y_pred", "y_logits", "outputs", "probs"])
@pytest.mark.parametrize("concepts", [TRUTH, None])
def test_predictions_in_an_archive(key, concepts):
    data = read(save_npz(concepts=concepts, **{key: BOTH}))
    assert (data.scores.tolist(), data.predictions.tolist()) == (LOGITS.tolist(), BOTH.tolist())
    assert data.notices == ()


def test_the_tasks_logits_are_not_preferred_to_the_concepts_scores():
    data = read(save_npz(concepts=None, logits=BOTH, scores=LOGITS))
    assert (data.scores.tolist(), data.predictions.tolist()) == (LOGITS.tolist(), BOTH.tolist())


@pytest.mark.parametrize(
    "changes",
    [
        {"probabilities": PROBABILITIES},
        {"probabilities": PROBABILITIES, "labels": np.arange(N) % 3},
        {"predictions": PROBABILITIES},
        {"probability": np.maximum(SECOND, 1 - SECOND)},
        {"score": SECOND},
    ],
)
def test_what_only_looks_like_predictions(changes):
    assert read(save_npz(**changes)).predictions is None


def test_a_concept_called_head_stays_one():
    data = read(
        save(pd.DataFrame({"label": LABELS, **columns("*_pred", LOGITS, ["head", "a", "b"])}))
    )
    assert (data.names, data.predictions) == (["head", "a", "b"], None)


def test_stated_predictions():
    table = frame(score="p_*", scores=PROBABILITIES, label=CLASSES, id=IDS, verdict=GUESSED_CLASSES)
    path = save(table.assign(p_Malignant=SECOND, p_Benign=1 - SECOND))
    assert read(path, predictions="verdict").predictions.tolist() == GUESSED_CLASSES.tolist()
    by_pattern = read(path, predictions="p_*")
    assert_is_sample(by_pattern, scores=PROBABILITIES, labels=CLASSES)
    np.testing.assert_allclose(by_pattern.predictions, BOTH)
    np.save("out.npy", BOTH)
    assert read(path, predictions="out.npy").predictions.tolist() == BOTH.tolist()
    save(pd.DataFrame({"id": IDS, "risk": SECOND}).iloc[SHUFFLED], "out.csv")
    assert read(path, predictions="out.csv:risk").predictions[:, 0].tolist() == SECOND.tolist()


def test_predictions_that_do_not_fit_are_refused():
    path = save(frame(y_pred=[*GUESSES[:-1], None]))
    assert 'row 41, column "y_pred"' in refusal(path, predictions="y_pred")
    assert "row 41" in refusal(path)
    path = save(frame(label=CLASSES, y_pred=["cat", "dog"] * 20))
    assert "does not fit the labels" in refusal(path, predictions="y_pred")


def test_a_numeric_target_and_its_predictions():
    area = (100 + 10 * LOGITS.sum(axis=1)).round(2)
    data = read(save(frame(area=area, area_pred=area + 1)), label="area")
    assert (data.label_kind, data.labels.tolist()) == ("numeric", area.tolist())
    np.testing.assert_allclose(data.predictions, area + 1)
    assert "a number from" in summary(data)
    assert read(save(frame(label=np.arange(N) % 5)), label_kind="numeric").label_kind == "numeric"


def test_several_targets_and_their_predictions():
    targets = np.column_stack([LABELS, GUESSES])
    data = read(save_npz(labels=targets, target_names=["stop", "turn"]))
    assert (data.label_kind, data.target_names) == ("multi_label", ("stop", "turn"))
    more = {"y_stop": LABELS, "y_turn": GUESSES, "turn_prob": SECOND, "stop_prob": 1 - SECOND}
    data = read(save(frame(label=None, **more)), label="y_*")
    assert_is_sample(data, labels=targets)
    np.testing.assert_allclose(data.predictions, BOTH)
    assert read("p.csv", label=["y_turn", "y_stop"]).labels.tolist() == targets[:, ::-1].tolist()
    assert "row index 3" in refusal(save_npz(labels=np.eye(4)[np.arange(N) % 4][:, :3]))


def test_a_fold_is_never_offered_as_the_label():
    from conceptleak.io.options import ReadOptions
    from conceptleak.io.predictions.reader import read_files

    more = {"validation_fold": np.arange(N) % 4, "diagnosis_binary": LABELS, "mass_hard": GUESSES}
    with pytest.raises(cl.InputError, match=r'It could be "diagnosis_binary"\.'):
        read_files([save(frame(label=None, **more))], ReadOptions(), need_labels=True)


def test_text_and_outputs_beside_unnamed_scores_are_no_truth():
    table = {"concept_logits": [json.dumps(row) for row in LOGITS.tolist()], "head_pred": GUESSES}
    table |= {"ground_truth": LABELS, "actual_rule": ["mass", "~mass"] * 20}
    data = read(save(pd.DataFrame(table)), label="ground_truth")
    assert (data.concepts, data.predictions.tolist()) == (None, GUESSES.tolist())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_prefixes_state_the_roles_of_columns(suffix):
    more = columns("label:*", TRUTH, list("abc")) | columns("prediction:*", PROBABILITIES, "abc")
    more |= {"given:size": SECOND, "extra:z[0]": SECOND, "extra:z[1]": -SECOND}
    getattr(frame(label=None, **more), f"to_{suffix}")(f"p.{suffix}")
    data = read(f"p.{suffix}")
    assert_is_sample(data, labels=TRUTH)
    np.testing.assert_allclose(data.predictions, PROBABILITIES)
    assert (data.target_names, data.given["size"].tolist()) == (tuple("abc"), SECOND.tolist())
    assert data.extra["z"][:, 1].tolist() == (-SECOND).tolist()


def test_given():
    sites = np.array(["north", "south"])[LABELS]
    path = save(frame(site=sites, size_a=SECOND, size_b=[None, *SECOND[1:]]))
    data = read(path, given=["site", "size_*"])
    assert list(data.given) == ["site", "size_a", "size_b"]
    assert data.given["site"].tolist() == sites.tolist()
    np.testing.assert_array_equal(data.given["size_b"], [np.nan, *SECOND[1:]])
    assert 'Did you mean "site"' in refusal(path, given="sight")


def test_wide_arrays_are_audited_or_warned_of():
    wide = np.tile(LOGITS, 4)
    assert read(save_npz(c_pred=wide)).extra["c_pred"].tolist() == wide.tolist()
    assert "extra=['h']" in notices(read(save_npz(h=wide)))["extra_not_read"]
    path = save(frame(**columns("h*", wide, list("01234"))))
    assert "extra=['h*']" in notices(read(path))["extra_not_read"]
    assert read(path, extra="h*").extra["h"].shape == (N, 5)
    assert read(save_npz(image_features=wide, counts=np.tile(TRUTH, 2))).notices == ()


def test_row_numbers_are_the_files_own():
    table = frame(split=["train", "test"] * 20, mass_true=[1, None, *TRUTH[2:, 0]])
    data = read(save(table), where="split=test", unknown="drop")
    assert data.row_numbers.tolist() == list(range(4, N + 1, 2))


def test_image_paths_by_their_look_or_by_name():
    paths = [f"test/{name}.JPG" for name in IDS]
    assert read(save(frame(picture=paths))).image_paths.tolist() == paths
    assert read(save(frame(image=paths))).image_paths.tolist() == paths
    assert read(save(frame(scan=IDS))).image_paths is None
    assert read(save(frame(scan=IDS)), image_column="scan").image_paths.tolist() == IDS.tolist()


def test_python_users_are_told_the_keyword():
    assert "keyword: label=" in refusal(save(frame()), label="outcome")
    data = read(save(frame(split="a")), where={"split": "a"}, levels={-1: "unknown"})
    assert data.source["options"] == ["--where", "split=a", "--levels=-1=unknown"]


GRADES = np.array(["none", "mild", "severe"])
BY_GRADE = np.eye(3)[np.arange(N) % 3] * 0.7 + 0.1


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_the_order_of_the_classes_comes_from_names_or_is_stated(order):
    labels, stated = GRADES[np.arange(N) % 3], GRADES[order].tolist()
    outputs = BY_GRADE[:, order]
    named = save(frame(label=labels, **columns("p_*", outputs, stated)))
    numbered = save(frame(label=labels, **columns("prob_*", outputs, list("012"))), "n.csv")
    for data in (
        read(named),
        read(named, classes=GRADES[::-1]),
        read(numbered, classes=",".join(stated)),
        read(save_npz(labels=labels, predictions=outputs), classes=stated),
        read(save_npz(labels=labels, predictions=outputs, classes=stated)),
    ):
        assert data.prediction_classes[data.predictions.argmax(axis=1)].tolist() == labels.tolist()
        assert data.notices == ()


@pytest.mark.parametrize("column", ["y_prob", "p_abnormal"])
def test_a_lone_score_is_for_the_last_class_that_is_stated(column):
    path = save(frame(label=np.array(["normal", "abnormal"])[GUESSES], **{column: SECOND}))
    data = read(path, classes="normal,abnormal")
    assert data.prediction_classes.tolist() == ["abnormal", "normal"]
    np.testing.assert_allclose(data.predictions[:, 0], 1 - SECOND)
