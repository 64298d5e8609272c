"""What is read with a note, and what stops an audit or keeps it from clearing a model."""

import numpy as np
import pytest

import conceptleak as cl
from tests.io.sample import (
    IDS,
    LABELS,
    LOGITS,
    NAMES,
    PROBABILITIES,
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


@pytest.mark.parametrize("truth", ["*_true", "gt_*", "c_*"])
def test_scores_under_the_concepts_bare_names(truth):
    data = read(save(frame(truth, "*", weight=LOGITS[:, 0])))
    assert_is_sample(data)
    assert data.notices == ()


@pytest.mark.parametrize(("soft", "hard"), [("*_pred", "*_score"), ("*_score", "*_pred")])
def test_a_thresholded_copy_is_never_preferred_to_the_scores(soft, hard):
    data = read(save(frame(score=soft, scores=PROBABILITIES, **columns(hard, 1 * (LOGITS > 0)))))
    assert_is_sample(data, scores=PROBABILITIES)
    assert data.notices == ()


def with_one(value):
    return np.where(np.arange(3 * N).reshape(N, 3) == 4, value, PROBABILITIES)


@pytest.mark.parametrize("scores", [100 * PROBABILITIES, np.log(PROBABILITIES)])
def test_scores_that_never_cross_zero_get_a_stated_cutoff(scores):
    path = save(frame(scores=scores))
    assert "cutoff_moved" in notices(read(path))
    assert read(path, cutoff=-0.5).schema.cutoffs == (-0.5,) * 3


def test_a_label_that_may_mean_missing_or_be_a_measurement():
    assert '"-1"' in notices(read(save(frame(label=[-1, *LABELS[1:]]))))["label_may_be_missing"]
    path = save(frame(label=[-1, *LABELS[1:]]))
    assert "--label-kind classes" in cl.audit(read(path), n_jobs=1).inconclusive_reason
    assert read(path, label_kind="classes").notices == ()
    assert read(save(frame(label=2 * LABELS - 1))).notices == ()
    assert read(save(frame(label=np.arange(N) % 5 - 2))).notices == ()


def test_where_takes_any_spelling():
    split = ["test", "Test.", "ｔｅｓｔ", "tset"] * 10
    data = read(save(frame(split=split)), where="split=test")
    assert_is_sample(data, rows=np.arange(N) % 4 < 3)
    assert "Kept 30 of 40 rows" in summary(data)


def test_a_concept_that_is_named_as_a_class_is_not_dropped_silently():
    data = read(save(frame(None, label=["mass", "other"] * 20)))
    assert data.names == NAMES[1:]
    assert 'Predictions: "mass_logit"' in summary(data)


def test_an_ignore_that_is_misspelt():
    data = read(save(frame(note=0)), ignore=["mass", "no*", "edemma"])
    assert data.names == NAMES[1:]
    assert notices(data)["nothing_ignored"].startswith('--ignore "edemma" left nothing out')


def test_an_id_under_another_usual_name():
    assert read(save(frame(site_id=LABELS, study_id=IDS))).ids.tolist() == IDS.tolist()
    assert read(save(frame(site_id=LABELS))).ids is None


def test_scores_that_are_logits_only_for_not_being_probabilities():
    stray = read(save(frame(score="*_score", scores=with_one(-999))))
    assert stray.notices[0].refuses
    path = save(frame(score="*_score", scores=np.hstack([PROBABILITIES[:, :1], LOGITS[:, 1:]])))
    assert '"mass" lie between 0 and 1' in refusal(path)
    assert read(path, scale="logit").notices == ()


@pytest.mark.parametrize(
    "saved",
    [
        lambda: save(frame(split=["train", "test"] * 20)),
        lambda: save(frame(Split="Training")),
        lambda: save(frame(is_train=[True, False] * 20)),
        lambda: save_npz("train.npz"),
        lambda: [save_npz("test.npz"), save_npz("train_outputs.npz")],
    ],
)
def test_training_rows_stop_an_audit(saved):
    (notice,) = read(saved()).notices
    assert notice.refuses
    assert "--train" in notice.message


def test_what_is_no_sign_of_training_rows():
    assert read(save(frame(split="test"), "train.csv")).notices == ()
    assert read(save(frame(train_true=TRUTH[:, 0], train_logit=LOGITS[:, 0]))).notices == ()


@pytest.mark.parametrize(
    "changes",
    [
        {"mass_logit": None, "mass_lgt": LOGITS[:, 0]},
        {"mass_true": None},
        {"hue": ["red", "blue"] * 20, "hue_logit_red": LOGITS[:, 0]},
        {f"h{j}": LOGITS[:, j % 3] for j in range(5)},
    ],
)
def test_a_score_that_is_not_measured_keeps_a_model_from_being_cleared(changes):
    (notice,) = read(save(frame(**changes))).notices
    assert "leakage" in notice.may_hide


def test_a_model_reads_scores_under_their_bare_names():
    assert "Nothing in p.csv" in refusal(save(frame("*", None)), columns=NAMES)
    path = save(frame("*", mass_logit=None))
    assert 'lacks the scores for "mass"' in refusal(path, columns=NAMES)
    one_row = read(save(frame(None, "*", np.tile([1, 0, 0.3], (N, 1)))[:1]), columns=NAMES)
    assert (one_row.scores.tolist(), one_row.notices) == ([[1, 0, 0.3]], ())


def test_patients_that_are_only_a_part_of_the_ids():
    table = frame().iloc[np.repeat(np.arange(N), 2)]
    ids = [f"scans/S_{patient}_{view}.png" for patient in range(N) for view in "ab"]
    path = save(table.assign(image=ids))
    (name,) = read(path).metadata
    assert read(path, ignore=name).metadata == {}
    for group, last in ((name, "scans/S_39"), ("image=*S_{*}_*", 39)):
        data = read(path, group=group)
        assert (len(set(data.groups)), data.groups[-1], data.notices) == (N, last, ())
    assert "does not match" in refusal(path, group="image=*-*")
    assert read(save(table.assign(image=ids, label=np.repeat(IDS, 2)))).metadata == {}
