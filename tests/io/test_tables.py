"""Which columns of a table are paired, and which are left out."""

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


@pytest.mark.parametrize(
    ("pattern", "scores", "scale"),
    [("*_logit", LOGITS, "logit"), ("*_prob", PROBABILITIES, "probability")],
)
def test_own_table_is_read_without_options_or_warnings(pattern, scores, scale):
    data = read(save(frame(score=pattern, scores=scores, id=IDS, site="A")))
    assert_is_sample(data, scores=scores, atol=0)
    assert (data.scale, data.source["scale_from"], data.notices) == (scale, "names", ())
    assert data.ids.tolist() == IDS.tolist()
    for told in ("40 rows", '"label"', '"mass", "edema", "streaks"', pattern, 'Metadata: "site"'):
        assert told in summary(data)


def wide_table():
    table = {"case_no": np.arange(N), "malignant": LABELS}
    table |= {"malignant_logit": LOGITS.sum(axis=1), "malignant_probability": PROBABILITIES[:, 0]}
    table |= columns("*_target", TRUTH) | columns("*_probability", PROBABILITIES)
    return pd.DataFrame(
        table | columns("*_logit", LOGITS) | columns("*_hard_input", 1 * (LOGITS > 0))
    )


def test_wide_table_prefers_logits_and_tells_the_labels_own_predictions_from_concepts():
    data = read(save(wide_table()), label="malignant")
    assert_is_sample(data)
    assert data.notices == ()
    assert (data.metadata, data.source["left_out"][0]) == ({}, "mass_hard_input")
    assert data.predictions[:, 0].tolist() == LOGITS.sum(axis=1).tolist()


def test_a_stated_scale_picks_its_own_columns():
    data = read(save(wide_table()), label="malignant", scale="probability")
    assert_is_sample(data, scores=PROBABILITIES)


@pytest.mark.parametrize(
    "truth", ["true_*", "gt_*", "c_*", "*_gt", "*_label", "*", "* (true)", "*.GT"]
)
@pytest.mark.parametrize(
    "score", ["pred_*", "prob_*", "p_*", "*_pred", "*_score", "*_pred_prob", "P(*)"]
)
def test_usual_affixes_are_paired(truth, score):
    data = read(save(frame(truth, score, PROBABILITIES)))
    assert_is_sample(data, scores=PROBABILITIES)
    assert (data.scale, data.notices) == ("probability", ())


@pytest.mark.parametrize(
    ("truth", "score"),
    [
        ("c_true_*", "c_pred_*"),
        ("*True", "*Logit"),
        ("concept_*", "pred_concept_*"),
        ("c_*", "c_hat_*"),
    ],
)
def test_affixes_of_several_words(truth, score):
    data = read(save(frame(truth, score)))
    assert_is_sample(data, names=None)
    assert [name.rpartition("_")[2] for name in data.names] == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["wave", "p_wave", "c_reactive_protein"],
        ["pain", "pain_score", "true_lumen"],
        ["a", "A", "b"],
        ["CD4+", "CD4-", "has_size::small_(5_-_9_in)"],
        ["c_0", "c_1", "c_2"],
        ["0", "1", "2"],
        ["hard_exudates", "soft_exudates", "target_sign"],
    ],
)
def test_concepts_whose_own_names_look_like_affixes(names):
    table = {"label": LABELS} | columns("*_true", TRUTH, names) | columns("*_logit", LOGITS, names)
    data = read(save(pd.DataFrame(table)))
    assert_is_sample(data, names=names)
    assert data.notices == ()


def test_each_concept_may_have_its_own_affixes():
    names = {"mass_true": "gt_mass", "edema_true": "Edema_label", "edema_logit": "logit_edema"}
    assert_is_sample(read(save(frame().rename(columns=names))))


def test_a_predicted_label_is_never_taken_for_the_truth():
    more = columns("*_pred_label", 1 * (LOGITS > 0)) | columns("*_pred", 1 * (LOGITS > 0))
    data = read(save(frame(score="*_pred_prob", scores=PROBABILITIES, **more)))
    assert_is_sample(data, scores=PROBABILITIES)
    assert data.notices == ()


def test_columns_in_different_orders_are_matched_by_name():
    order = ["streaks_true", "mass_logit", "edema_logit", "label", "mass_true", "streaks_logit"]
    assert_is_sample(read(save(frame()[[*order, "edema_true"]])))


def test_half_a_concept_is_warned_of():
    path = save(frame(mass_true=None, edema_logit=None))
    with pytest.warns(cl.ConceptLeakWarning) as raised:
        data = cl.read(path)
    assert data.names == ["mass", "streaks"]
    assert np.isnan(data.concepts[:, 0]).all()
    assert read(path, unknown="drop").names == ["streaks"]
    assert len(raised) == 2
    assert '"mass"' in notices(data)["unpaired_scores"]
    assert '"edema_true"' in notices(data)["unpaired_truth"]


def test_the_label_in_other_columns_is_no_concept():
    again = {"y_true": LABELS, "y_prob": PROBABILITIES[:, 0], "Malignant": LABELS}
    again |= {"p_Malignant": PROBABILITIES[:, 0], "pred_label": CLASSES}
    data = read(save(frame(label=CLASSES, **again)))
    assert_is_sample(data, labels=CLASSES)
    assert data.notices == ()


def test_the_label_is_found_by_a_usual_name():
    assert_is_sample(read(save(frame(label=None, y_true=LABELS, y_pred=LABELS))))
    assert_is_sample(read(save(frame(label=None, target=LABELS, **{"class": CLASSES}))))
    assert_is_sample(read(save(frame(label=None, y=LABELS))))
    assert 'Did you mean "label"' in refusal(save(frame()), label="lable")


def test_one_hot_label_columns():
    path = save(frame(label=None, dx_Benign=1 - LABELS, dx_Malignant=LABELS))
    assert_is_sample(read(path, label="dx_*"), labels=CLASSES)


def test_faults_in_rows_that_are_not_picked_do_not_matter():
    table = frame(split=["train"] + ["test"] * (N - 1)).astype(object)
    table.loc[0, ["label", "mass_true", "mass_logit"]] = None
    assert_is_sample(read(save(table), where="split=test"), rows=slice(1, None))


def test_a_study_arm_called_group_is_not_taken_for_patients():
    assert read(save(frame(group=["treated", "control"] * 20))).groups is None


def test_raw_scores():
    similarities = 0.2 + LOGITS / 20
    path = save(frame(score="*_score", scores=similarities))
    guessed, stated = read(path), read(path, scale="raw")
    assert (guessed.scale, guessed.source["scale_stated"]) == ("probability", False)
    assert "probabilities by their values" in summary(guessed)
    assert (stated.scale, stated.source["scale_stated"]) == ("raw", True)
    assert_is_sample(stated, scores=similarities)


def test_probabilities_beside_logits_become_logits():
    data = read(save(frame(streaks_logit=None, streaks_prob=PROBABILITIES[:, 2])))
    assert_is_sample(data)
    assert 'probabilities of "streaks" into logits' in summary(data)


@pytest.mark.parametrize("pattern", ["*_logit", "p_*"])
def test_no_true_concepts(pattern):
    outputs = {"p_Benign": PROBABILITIES[:, 0], "pred_label": CLASSES, "age": np.arange(N)}
    data = read(save(frame(None, pattern, label=CLASSES, **outputs)))
    assert (data.names, data.concepts) == (NAMES, None)
    assert data.scores.tolist() == LOGITS.tolist()
    assert "True concepts: none" in summary(data)


def test_side_channels_in_columns():
    more = {"side_0": LOGITS[:, 0], "side_1": LOGITS[:, 2], "side": "left", "z": LOGITS[:, 1]}
    data = read(save(frame(**more)), extra="z")
    assert_is_sample(data)
    assert data.extra.keys() == {"side", "z"}
    assert data.extra["side"].tolist() == LOGITS[:, [0, 2]].tolist()
    assert read("p.csv", ignore="side_*").extra == {}


def test_constants_rare_classes_and_infinite_logits_are_kept():
    table = frame(mass_true=0, label=[2, 3, 3, *LABELS[3:]])
    table.loc[4:5, "edema_logit"] = [np.inf, -np.inf]
    data = read(save(table))
    assert data.names == NAMES
    assert data.labels[:3].tolist() == [2, 3, 3]
    assert data.scores[4:6, 1].tolist() == [np.inf, -np.inf]


@pytest.mark.parametrize("cell", ["NaN", "", "#DIV/0!", "about 0.3", "1_0", "n/a"])
def test_a_score_that_is_no_number_is_named_by_row_and_column(cell):
    table = frame().astype(object)
    table.loc[10, "edema_logit"] = cell
    assert 'p.csv, row 12, column "edema_logit": found' in refusal(save(table))


@pytest.mark.parametrize("labels", [IDS, np.arange(N), np.char.add("case ", IDS)])
def test_an_id_as_the_label_is_named(labels):
    assert "look like ids" in refusal(save(frame(label=labels)))


def test_a_missing_label_is_refused_with_a_remedy_that_works():
    path = save(frame(label=[None, *CLASSES[1:]]))
    assert 'row 2, column "label": the label is missing' in refusal(path)
    assert_is_sample(read(path, where="label!="), labels=CLASSES, rows=slice(1, None))


def test_spellings_of_one_class_are_merged():
    spelt = [CLASSES[0].upper(), CLASSES[1] + ".", *CLASSES[2:]]
    data = read(save(frame(label=spelt)))
    assert_is_sample(data, labels=CLASSES)
    assert "as one class" in summary(data)
    assert set(read(save(frame(label=["a", "A"] * 20))).labels) == {"a", "A"}


def test_none_and_na_are_labels():
    labels = np.array(["None", "NA", "null", "mild"] * 10)
    assert_is_sample(read(save(frame(label=labels))), labels=labels)
    assert "label_may_be_missing" in notices(read(save(frame(label=["NA", *LABELS[1:]]))))


def test_where_picks_rows():
    split = np.array(["train", "test", "val", "Test"])[np.arange(N) % 4]
    path = save(frame(split=split, fold=np.arange(N) % 2))
    data = read(path, where="split=test")
    assert_is_sample(data, rows=slice(1, None, 2))
    assert data.notices == ()
    assert "Kept 20 of 40 rows" in summary(data)
    assert_is_sample(read(path, where=["split!=train", "fold=0"]), rows=slice(2, None, 4))
    assert_is_sample(read(path, where={"split": ["train", "val"]}), rows=slice(0, None, 2))
    assert_is_sample(read(path, where="mass_true=1"), rows=TRUTH[:, 0] == 1)
    assert '"train"' in refusal(path, where="split=holdout")
    assert "COLUMN=VALUE" in refusal(path, where="split")


def test_a_prediction_and_its_confidence_are_no_concept():
    guesses, second = 1 * (LOGITS[:, 0] > 0), PROBABILITIES[:, 0]
    pair = {"prediction_label": guesses, "prediction_score": np.maximum(second, 1 - second)}
    data = read(save(frame(label=None, target=LABELS, **pair)))
    assert_is_sample(data)
    assert data.predictions.tolist() == guesses.tolist()


def test_free_text_is_neither_a_score_nor_truth():
    reasons = np.array(["mass & ~edema", "~mass"])[LABELS]
    table = {"label": LABELS, "concept_probs": PROBABILITIES.tolist()}
    table |= {"raw_reasons": np.char.upper(reasons), "actual_reasons": reasons}
    data = read(save(pd.DataFrame(table)))
    assert (data.scores.tolist(), data.concepts) == (PROBABILITIES.tolist(), None)


def test_columns_with_no_role_are_metadata():
    more = {"site": CLASSES[::-1], "apache_score": LOGITS[::-1, 0], "day": "2024-03-01"}
    data = read(save(frame(**more, dose=["#DIV/0!", *range(1, N)]), index=True))
    assert_is_sample(data)
    assert list(data.metadata) == [*more, "dose"]
    assert data.metadata["site"].tolist() == CLASSES[::-1].tolist()
    assert data.metadata["day"][0] == np.datetime64("2024-03-01")
    np.testing.assert_array_equal(data.metadata["dose"], [np.nan, *range(1, N)])
    assert read("p.csv", ignore=["d*", "apache_score"]).metadata.keys() == {"site"}


def test_one_hot_classes_with_their_own_truth_are_no_concepts():
    both = {"Malignant_true": LABELS, "Malignant_prob": PROBABILITIES[:, 0]}
    data = read(save(frame(label=CLASSES, **both)))
    assert_is_sample(data, labels=CLASSES)
    assert data.predictions.tolist() == PROBABILITIES[:, :1].tolist()
