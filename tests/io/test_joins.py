"""Scores in several files, and truth in another."""

import numpy as np
import pandas as pd
import pytest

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

OPTIONS = {"truth": "truth.csv", "id": "Image_name", "label": "Pathology", "group": "Patient_ID"}
PATIENTS = np.array([f"P{row // 4}" for row in range(N)])


def score_table():
    classes = {"p_Benign": 1 - PROBABILITIES[:, 0], "p_Malignant": PROBABILITIES[:, 0]}
    return pd.DataFrame({"Image_name": IDS, **columns("p_*", PROBABILITIES), **classes})


def truth_table():
    truth = dict(reversed(columns("*", TRUTH).items()))
    table = pd.DataFrame({"Image_name": IDS, "Patient_ID": PATIENTS, **truth, "Pathology": CLASSES})
    return pd.concat([table, table[:3].assign(Image_name=["x", "y", "z"])]).iloc[
        [41, *SHUFFLED, 40, 42]
    ]


def folds(table):
    return [save(table[8 * fold : 8 * fold + 8], f"fold{fold}.csv") for fold in range(5)]


def test_folds_are_stacked_and_joined_to_the_truth_by_id():
    save(truth_table(), "truth.csv")
    files = folds(score_table())
    save(score_table()[8:16].iloc[:, ::-1], "fold1.csv")
    for given in (files, "fold*.csv"):
        data = read(given, **OPTIONS)
        assert_is_sample(data, scores=PROBABILITIES, labels=CLASSES)
        assert (data.ids.tolist(), data.groups.tolist()) == (IDS.tolist(), PATIENTS.tolist())
        assert 'Joined truth.csv on "Image_name": 40 of 40 rows' in summary(data)
        assert data.source["left_out"] == []
        np.testing.assert_allclose(data.predictions[:, 1], PROBABILITIES[:, 0])
        assert data.source["files"] == [*files, "truth.csv"]
        assert data.notices == ()


def test_scores_without_a_match_are_counted():
    save(truth_table().query("Image_name > '004'"), "truth.csv")
    data = read(folds(score_table()), **OPTIONS)
    assert_is_sample(data, scores=PROBABILITIES, labels=CLASSES, rows=slice(5, None))
    assert "5 of 40 rows" in notices(data)["unmatched_rows"]


def test_repeated_ids_are_an_error_on_either_side():
    save(truth_table(), "truth.csv")
    files = folds(score_table().replace({"Image_name": {"033": "002"}}))
    message = refusal(files, **OPTIONS)
    assert 'fold4.csv, row 3, column "Image_name": the id "002" is repeated' in message
    assert "fold0.csv, row 4" in message
    save(truth_table().replace({"Image_name": {"x": "002"}}), "truth.csv")
    assert 'the id "002" is repeated, from truth.csv' in refusal(folds(score_table()), **OPTIONS)
    assert "is repeated" in refusal(save(frame(case=np.arange(N) // 2)), id="case")
    assert "given twice" in refusal(["fold0.csv", "./fold0.csv"])


def test_rows_of_truth_without_an_id_are_no_obstacle():
    save(truth_table().replace({"Image_name": {"x": "", "y": ""}}), "truth.csv")
    assert_is_sample(read(save(score_table()), **OPTIONS), scores=PROBABILITIES, labels=CLASSES)


def test_folds_that_spell_a_boolean_label_differently():
    data = read([save(frame()[:30], "a.csv"), save(frame(label=LABELS == 1)[30:], "b.csv")])
    assert_is_sample(data)


def test_a_fault_in_a_fold_names_its_own_file_and_row():
    save(truth_table(), "truth.csv")
    table = score_table()
    table.loc[17, "p_edema"] = np.nan
    assert 'fold2.csv, row 3, column "p_edema"' in refusal(folds(table), **OPTIONS)
    save(table[:8].drop(columns="p_mass"), "fold0.csv")
    assert 'fold0.csv lacks the column "p_mass"' in refusal("fold*.csv", **OPTIONS)


def test_a_shared_column_of_ids_is_used_without_being_named():
    names = {"Image_name": "lesion code"}
    save(truth_table().rename(columns=names), "truth.csv")
    data = read(save(score_table().rename(columns=names)), truth="truth.csv", label="Pathology")
    assert_is_sample(data, scores=PROBABILITIES, labels=CLASSES)
    assert 'Joined truth.csv on "lesion code"' in summary(data)


def test_ids_under_two_names_and_without_their_zeros():
    table = truth_table().query("Image_name < 'a'").astype({"Image_name": int})
    save(table.rename(columns={"Image_name": "file no"}), "truth.csv")
    assert "id='Image_name=file no'" in refusal(save(score_table()), **OPTIONS)
    data = read("p.csv", **OPTIONS | {"id": "Image_name=file no"})
    assert_is_sample(data, scores=PROBABILITIES, labels=CLASSES)


def test_ids_that_never_match_are_shown():
    save(truth_table(), "truth.csv")
    assert '"000.png"' in refusal(
        save(score_table().assign(Image_name=np.char.add(IDS, ".png"))), **OPTIONS
    )


def test_ids_that_look_like_numbers_stay_apart():
    ids = ["1.1", "1.10", "1e1", "10", "007", "7", *IDS[10:], "a", "b", "c", "d"]
    assert read(save(frame(visit=ids)), id="visit").ids.tolist() == ids


def test_files_that_are_plainly_in_different_orders_are_refused():
    save(frame(score=None, patient=PATIENTS).iloc[SHUFFLED], "truth.csv")
    path = save(frame(None, label=None, patient=PATIENTS))
    assert "different orders" in refusal(path, truth="truth.csv")


def test_where_on_a_column_of_the_truth():
    table = truth_table()
    save(table.assign(split=np.where(table.Image_name < "010", "train", "test")), "truth.csv")
    path = save(score_table())
    assert "training_rows" in notices(read(path, **OPTIONS))
    data = read(path, **OPTIONS, where="split=test")
    assert_is_sample(data, scores=PROBABILITIES, labels=CLASSES, rows=slice(10, None))
    assert data.notices == ()


def test_truth_for_each_patient_serves_all_their_rows():
    save(frame(score=None, patient=IDS), "truth.csv")
    twice = np.repeat(np.arange(N), 2)
    path = save(frame(None, label=None, patient=IDS).iloc[twice])
    assert_is_sample(read(path, truth="truth.csv", id="patient", group="patient"), rows=twice)


def test_labels_from_a_third_file_are_joined_too():
    save(pd.DataFrame({"id": IDS, "dx": LABELS}).iloc[SHUFFLED], "meta.csv")
    assert_is_sample(read(save(frame(label=None, id=IDS)), label="meta.csv:dx"))


def test_truth_given_as_a_second_fold_is_refused():
    files = [save(frame(None, label=None, id=IDS)), save(frame(score=None, id=IDS), "truth.csv")]
    assert "--truth" in refusal(files)


def test_archives_that_order_their_columns_differently_are_stacked_by_name():
    first = save_npz("a.npz", logits=LOGITS[:10], concepts=TRUTH[:10], labels=LABELS[:10])
    flipped = {"logits": LOGITS[10:, ::-1], "concepts": TRUTH[10:, ::-1], "labels": LABELS[10:]}
    assert_is_sample(read([first, save_npz("b.npz", names=NAMES[::-1], **flipped)]))
    other = save_npz("b.npz", names=["mass", "edema", "veil"], **flipped)
    assert "different concepts" in refusal([first, other])


def test_folds_on_different_scales_are_refused():
    for score in ("*_score", "*_logit"):
        save(frame(score=score)[:20], "a.csv")
        save(frame(score=score, scores=PROBABILITIES)[20:], "b.csv")
        assert "scales differ: the scores in b.csv" in refusal(["a.csv", "b.csv"])


@pytest.mark.parametrize("names", [NAMES, None])
def test_an_array_of_scores_beside_a_table_of_truth(names):
    np.save("scores.npy", LOGITS)
    table = frame("*", None, age=np.arange(N) % 7)
    save(table.iloc[:, ::-1] if names else table, "truth.csv")
    data = read("scores.npy", truth="truth.csv", names=names)
    assert_is_sample(data)
    assert ("paired_by_position" in notices(data)) == (names is None)


def test_labels_in_both_files_check_the_join():
    save_npz("truth.npz", logits=None)
    assert_is_sample(read(save_npz(concepts=None), truth="truth.npz"))
    save_npz("truth.npz", logits=None, labels=LABELS[SHUFFLED])
    assert "could both be the label" in refusal("p.npz", truth="truth.npz")


@pytest.mark.parametrize("ids", [{}, {"id": IDS}])
def test_rows_go_by_position_only_where_a_side_has_no_ids_and_the_lengths_agree(ids):
    save(frame(score=None, **ids), "truth.csv", index=True)
    data = read(save(frame(None, label=None)), truth="truth.csv")
    assert_is_sample(data)
    assert "row by row" in summary(data)
    save(frame(score=None, **ids)[1:], "truth.csv")
    assert "--id" in refusal("p.csv", truth="truth.csv")


@pytest.mark.parametrize(
    "theirs", [np.char.add("case", IDS), np.char.add(IDS, ".png"), 1000 + np.arange(N)]
)
@pytest.mark.parametrize("option", ["truth", "label", "metadata"])
def test_ids_under_another_name_never_go_by_position(theirs, option):
    ours = theirs if theirs.dtype.kind == "i" else np.char.add("case", IDS)
    save(frame(score=None, record=theirs).iloc[SHUFFLED], "other.csv")
    path = save(frame(None, label=None, id=ours))
    value = "other.csv:label" if option == "label" else "other.csv"
    assert "both seem to be ids" in refusal(path, **{option: value})


def test_a_shuffled_index_is_not_taken_for_the_same_order():
    save(frame(score=None).iloc[SHUFFLED], "truth.csv", index=True)
    path = save(frame(None, label=None), index=True)
    assert "both seem to be ids" in refusal(path, truth="truth.csv")
    assert_is_sample(read(path, truth="truth.csv", id="Unnamed: 0"))


def test_metadata_in_a_file_of_its_own():
    save(pd.DataFrame({"id": IDS, "site": CLASSES, "age": range(N)}).iloc[SHUFFLED[1:]], "m.csv")
    data = read(save(frame(id=IDS)), metadata="m.csv")
    assert_is_sample(data)
    lacking = np.arange(N) == SHUFFLED[0]
    assert data.metadata["site"].tolist() == np.where(lacking, None, CLASSES).tolist()
    np.testing.assert_array_equal(data.metadata["age"], np.where(lacking, np.nan, range(N)))
