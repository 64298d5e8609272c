"""A guess that could change the answer is never silent."""

import numpy as np
import pytest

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


@pytest.mark.parametrize(
    ("pattern", "same", "other", "option"),
    [("logit_*", LOGITS, -LOGITS, "scores"), ("*_gt", TRUTH == 1, 1 - TRUTH, "concepts")],
)
def test_two_columns_for_one_role_are_warned_of_if_they_differ(pattern, same, other, option):
    assert read(save(frame(**columns(pattern, same)))).notices == ()
    path = save(frame(**columns(pattern, other)))
    assert f'--{option} "{pattern}"' in notices(read(path))["rival_columns"]
    chosen = read(path, **{option: pattern})
    assert (getattr(chosen, option).tolist(), chosen.notices) == (other.tolist(), ())


def with_one(value):
    return np.where(np.arange(3 * N).reshape(N, 3) == 4, value, PROBABILITIES)


@pytest.mark.parametrize(
    ("scores", "evidence"),
    [
        (with_one(np.inf), '"edema" holds inf'),
        (with_one(-999), '"edema" holds -999'),
        (np.hstack([PROBABILITIES[:, :1], LOGITS[:, 1:]]), 'those of "mass" lie between 0 and 1'),
    ],
)
def test_scores_that_are_logits_only_for_not_being_probabilities(scores, evidence):
    path = save(frame(score="*_score", scores=scores))
    assert evidence in notices(read(path))["scale_guessed"]
    assert "scale_guessed" not in notices(read(path, scale="logit"))


@pytest.mark.parametrize("scores", [100 * PROBABILITIES, np.log(PROBABILITIES)])
def test_scores_that_never_cross_zero_get_a_stated_cutoff(scores):
    path = save(frame(scores=scores))
    assert "cutoff_moved" in notices(read(path))
    assert read(path, cutoff=-0.5).schema.cutoffs == (-0.5,) * 3


def test_a_label_that_may_mean_missing_or_be_a_measurement():
    assert '"-1"' in notices(read(save(frame(label=[-1, *LABELS[1:]]))))["label_may_be_missing"]
    assert read(save(frame(label=2 * LABELS - 1))).notices == ()
    assert "many_classes" in notices(read(save(frame(label=IDS[np.arange(N) % 25]))))


def test_where_takes_any_spelling_and_names_what_it_left_out():
    split = ["test", "Test.", "ｔｅｓｔ", "tset"] * 10
    data = read(save(frame(split=split)), where="split=test")
    assert_is_sample(data, rows=np.arange(N) % 4 < 3)
    assert 'the others hold "tset"' in summary(data)


def test_a_concept_that_is_named_as_a_class_is_not_dropped_silently():
    data = read(save(frame(None, label=["mass", "other"] * 20)))
    assert data.names == NAMES[1:]
    assert 'outputs, not concepts: "mass"' in summary(data)


def test_an_ignore_that_is_misspelt():
    data = read(save(frame(note=0)), ignore=["mass", "no*", "edemma"])
    assert data.names == NAMES[1:]
    assert notices(data)["nothing_ignored"].startswith('--ignore "edemma" left nothing out')


def test_an_id_under_another_usual_name():
    assert read(save(frame(site_id=LABELS, study_id=IDS))).ids.tolist() == IDS.tolist()
    assert read(save(frame(site_id=LABELS))).ids is None


def test_a_model_takes_bare_columns_of_whole_numbers_only_where_there_are_no_other_scores():
    path = save(frame("*", None))
    assert "scores_guessed" in notices(read(path, columns=NAMES))
    assert 'lacks the scores for "mass"' in refusal(
        save(frame("*", mass_logit=None)), columns=NAMES
    )
    one_row = read(save(frame(None, "*", np.tile([1, 0, 0.3], (N, 1)))[:1]), columns=NAMES)
    assert (one_row.scores.tolist(), one_row.notices) == ([[1, 0, 0.3]], ())


def test_patients_that_are_only_a_part_of_the_ids():
    table = frame().iloc[np.repeat(np.arange(N), 2)]
    ids = [f"scans/S_{patient}_{view}.png" for patient in range(N) for view in "ab"]
    path = save(table.assign(image=ids))
    assert '--group "image={*/*_*}_*"' in notices(read(path))["groups_not_used"]
    for pattern, last in (("{*/*_*}_*", "scans/S_39"), ("*S_{*}_*", 39)):
        data = read(path, group=f"image={pattern}")
        assert (len(set(data.groups)), data.groups[-1], data.notices) == (N, last, ())
    assert "does not match" in refusal(path, group="image=*-*")
    assert read(save(table.assign(image=ids, label=np.repeat(IDS, 2)))).notices == ()


def test_a_column_that_is_nearly_blank_is_not_offered_as_groups():
    assert read(save(frame(case_id=[*"abcdefgh", *[""] * (N - 8)]))).notices == ()
