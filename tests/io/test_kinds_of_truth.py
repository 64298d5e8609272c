"""Truth that is graded, masked, given for each class, or known for only some rows and concepts."""

import numpy as np
import pandas as pd
import pytest

from tests.io.sample import (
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
    save_text,
    summary,
)

GRADES = (TRUTH + 2 * TRUTH[::-1]).astype(float)
KNOWN = (np.arange(N)[:, None] + np.arange(3)) % 3 > 0
SPECIES = np.arange(N) % 5
BY_CLASS = np.array([[0, 0, 1], [0, 1, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]])
BIRDS = np.array(["wren", "auk", "tern", "crow", "jay"])


def assert_truth(data, expected):
    assert data.scores.tolist() == LOGITS.tolist()
    np.testing.assert_array_equal(data.concepts, expected)


@pytest.mark.parametrize(
    ("truth", "kind"),
    [
        (GRADES, "ordinal"),
        (GRADES - 2, "ordinal"),
        ((GRADES - 1.5) / 1.1, "ordinal"),
        (LOGITS[::-1], "continuous"),
    ],
)
def test_grades_and_measurements_need_no_option(truth, kind):
    for path in (save(frame(**columns("*_true", truth))), save_npz(concepts=truth)):
        data = read(path)
        assert_truth(data, truth)
        assert {concept.kind for concept in data.schema.concepts} == {kind}
        assert_truth(read(path, unknown="drop"), truth)


def test_three_grades_around_zero_must_be_stated():
    truth = TRUTH - TRUTH[::-1]
    path = save_npz(concepts=truth)
    assert "--concept-kinds ordinal" in refusal(path)
    assert_truth(read(path, concept_kinds="ordinal"), truth)


def test_scores_on_another_scale_do_not_pass_for_truth():
    assert "those scores again" in refusal(save(frame(None, **columns("*", PROBABILITIES))))


def test_a_mask_in_a_file_of_its_own():
    save(frame(None, id=IDS))
    save(pd.DataFrame({"id": IDS, **columns("*", TRUTH * KNOWN)}), "truth.csv")
    save(pd.DataFrame({"id": IDS, **columns("*", KNOWN)}).iloc[SHUFFLED, ::-1], "mask.csv")
    np.save("mask.npy", KNOWN)
    np.save("missing.npy", ~KNOWN)
    for mask in ("mask.csv", "mask.npy", "missing.npy=0"):
        assert_truth(read("p.csv", truth="truth.csv", mask=mask), np.where(KNOWN, TRUTH, np.nan))
    assert "missing.npy=0" in refusal("p.csv", truth="truth.csv", mask="missing.npy")
    np.save("mask.npy", KNOWN[:, :2])
    assert "fits none" in refusal("p.csv", truth="truth.csv", mask="mask.npy")


def test_a_mask_beside_the_truth_is_found_if_the_truth_under_it_is_a_filler():
    expected, certainty = np.where(KNOWN, TRUTH, np.nan), np.where(KNOWN, 2 + 2 * TRUTH[::-1], 1)
    assert_truth(read(save_npz(concepts=TRUTH * KNOWN, certainty=certainty)), expected)
    assert_truth(read("p.npz", mask="certainty>=3"), np.where(certainty > 2, TRUTH, np.nan))
    assert_truth(read("p.npz", ignore="certainty"), TRUTH * KNOWN)
    assert_truth(read(save_npz(concepts=np.where(KNOWN, TRUTH, -1), mask=KNOWN)), expected)
    path = save(frame(**columns("*_true", TRUTH * KNOWN), **columns("*_known", KNOWN)))
    assert_truth(read(path), expected)
    unmasked = read(save_npz(mask=KNOWN))
    assert_truth(unmasked, TRUTH)
    assert "not used as a mask" in summary(unmasked)


@pytest.mark.parametrize("first", [0, 1])
def test_a_class_matrix_without_names(first):
    np.savetxt("classes.txt", BY_CLASS, fmt="%d")
    path = save_npz(concepts=None, labels=SPECIES + first)
    assert_truth(read(path, truth="classes.txt"), BY_CLASS[SPECIES])
    assert_truth(read(save_npz(concepts=BY_CLASS, labels=SPECIES + first)), BY_CLASS[SPECIES])


def test_a_class_matrix_in_an_order_that_is_guessed():
    data = read(save_npz(concepts=BY_CLASS, labels=BIRDS[SPECIES]))
    assert_truth(data, BY_CLASS[np.argsort(np.argsort(BIRDS))[SPECIES]])
    assert "truth_by_class" in notices(data)
    assert_truth(
        read(save_npz(concepts=BY_CLASS, labels=BIRDS[SPECIES], classes=BIRDS)), BY_CLASS[SPECIES]
    )


@pytest.mark.parametrize(
    ("heading", "classes"),
    [("species", BIRDS), ("label", BIRDS), ("", BIRDS), ("class", np.array([7, 3, 9, 1, 4]))],
)
@pytest.mark.parametrize("options", [{}, {"id": "id", "label": "label"}])
def test_a_class_matrix_with_names(heading, classes, options):
    table = pd.DataFrame({heading: classes, **columns("*", BY_CLASS)}).iloc[::-1, [0, 3, 1, 2]]
    path = save(frame(None, label=classes[SPECIES], id=IDS))
    data = read(path, truth=save(table, "classes.csv"), **options)
    assert_truth(data, BY_CLASS[SPECIES])
    assert data.labels.tolist() == classes[SPECIES].tolist()
    assert "but not" in refusal(path, truth=save(table[1:], "classes.csv"))


@pytest.mark.parametrize("key", ["id", "row"])
@pytest.mark.parametrize("layout", ["*_logit", "*", "named", "unnamed"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_sheet_that_is_filled_in_part(key, layout, suffix):
    ids = IDS if key == "id" else None
    names = ["c0", "c1", "c2"] if layout == "unnamed" else NAMES
    if "*" in layout:
        path = save(frame(None, layout, id=ids))
    else:
        path = save_npz(concepts=None, ids=ids, names=NAMES if layout == "named" else None)
    rows = np.array([31, 4, 17, 8, 22, 0])
    sheet = pd.DataFrame(
        {key: rows + 1 if ids is None else ids[rows], "image": [f"{row}.png" for row in rows]}
    )
    sheet[[names[2], names[0]]] = [
        ["1", ""],
        ["yes", ""],
        ["0", ""],
        ["?", ""],
        ["no", ""],
        ["", ""],
    ]
    (sheet.to_csv if suffix == "csv" else sheet.to_excel)(f"sheet.{suffix}", index=False)
    expected = np.full((N, 3), np.nan)
    expected[[31, 4, 17, 22], 2] = [1, 1, 0, 0]
    data = read(path, truth=f"sheet.{suffix}", scores="*" if layout == "*" else None)
    assert_truth(data, expected)
    assert (data.names, data.labels.tolist()) == (names, LABELS.tolist())
    assert "for 1 concept in 4 rows" in summary(data)
    assert data.notices == ()


def test_a_sheet_counts_the_files_rows_whatever_is_filtered():
    path = save(frame(None, split=["train", "test"] * 20))
    save_text("row,mass\n4,1\n40,0\n", "sheet.csv")
    data = read(path, truth="sheet.csv", where="split=test")
    assert data.row_numbers[~np.isnan(data.concepts[:, 0])].tolist() == [4, 40]
    assert "count from 1 to 40" in refusal(
        path, truth=save_text("row,mass\n0,1\n1,0\n", "sheet.csv")
    )
    empty = read(path, truth=save_text("row,mass\n4,\n5,\n", "sheet.csv"))
    assert (empty.concepts, empty.names, len(empty)) == (None, NAMES, N)
    assert "True concepts: none" in summary(empty)


def test_truth_for_some_rows_takes_the_others_labels_from_the_scores():
    path = save(frame(None, id=IDS))
    save(frame(score=None, id=IDS)[:9], "truth.csv")
    data = read(path, truth="truth.csv")
    assert_truth(data, np.where(np.arange(N)[:, None] < 9, TRUTH, np.nan))
    assert data.labels.tolist() == LABELS.tolist()
    for policy in ("drop", "absent", "state"):
        assert_is_sample(read(path, truth="truth.csv", unknown=policy), rows=slice(9))


def test_truth_and_labels_in_files_of_their_own():
    table = frame("*", None, id=IDS).iloc[SHUFFLED]
    parts = [["id", "label"], ["id", "streaks"], ["mass", "id", "edema"]]
    files = [save(table[names], f"{index}.csv") for index, names in enumerate(parts)]
    assert_is_sample(read(save(frame(None, label=None, id=IDS)), truth=files))


@pytest.mark.parametrize("first", [0, 1])
def test_truth_as_level_numbers(first):
    levels = np.column_stack([SPECIES % 3, np.arange(N) % 3])
    logits = np.stack([LOGITS, LOGITS[::-1]], axis=1)
    flat, one_hot = logits.reshape(N, 6), np.eye(3)[levels]
    names = [f"{stem}::{level}" for stem in ("hue", "size") for level in "abc"]
    for arrays in (
        {"logits": logits, "concepts": levels + first, "names": ["hue", "size"]},
        {"logits": logits, "concepts": one_hot, "names": ["hue", "size"]},
        {"logits": flat, "concepts": levels + first, "names": names},
    ):
        data = read(save_npz(**arrays))
        assert [concept.name for concept in data.schema.categorical] == ["hue", "size"]
        assert data.scores.tolist() == flat.tolist()
        assert data.concepts.tolist() == one_hot.reshape(N, 6).tolist()


def test_a_last_axis_of_samples_is_averaged():
    data = read(save_npz(logits=LOGITS[..., None] + np.array([-2.0, -1, 0, 3])))
    assert_is_sample(data)
    assert "4 samples" in summary(data)


def test_truth_with_finer_levels_than_the_model_has():
    fine = np.where(TRUTH[:, 0], np.where(LABELS, "few", "many"), "none")
    path = save(frame(mass_true=fine))
    mapped = read(path, levels="mass:none=0,few=absent,many=present")
    assert (mapped.concepts[:, 0].tolist(), mapped.notices) == ((fine == "many").tolist(), ())
    graded = read(path, levels={"mass": {"none": 0, "few": 1, "many": 2}})
    assert graded.schema.concepts[0].levels == ("0", "1", "2")

    scores = columns("hue_*_logit", LOGITS, ["red", "blue"])
    path = save(frame(hue=["red", "navy", "azure", "red"] * 10, **scores))
    assert '"navy", a level of "hue"' in refusal(path)
    data = read(path, levels="navy=blue,azure=blue")
    assert data.concepts[:4, -1].tolist() == [0, 1, 1, 0]


def test_names_in_a_list_beside_a_bare_array():
    np.save("p.npy", LOGITS)
    save_text("\n".join(NAMES), "concepts.txt")
    assert read("p.npy").names == NAMES
    save_text("mass\nedema", "concepts.txt")
    assert read("p.npy").source["files"] == ["p.npy"]


def test_measurements_under_the_same_bare_names_in_both_files():
    save(frame(None, "*", LOGITS[::-1] + 0.00005, label=None, id=IDS), "truth.csv")
    assert_truth(read(save(frame(None, "*", id=IDS)), truth="truth.csv"), LOGITS[::-1] + 0.00005)


def test_a_file_of_truth_that_gives_nothing_is_refused():
    sheet = save_text("row,lump\n1,big\n2,small\n", "sheet.csv")
    assert "sheet.csv" in refusal(save(frame(None)), truth=sheet)


@pytest.mark.parametrize("title", ["", "Annotations,,\n,,\n", "Rater,A,\nDate,today,\n"])
def test_a_sheet_whose_last_rows_hold_only_names(title):
    names = np.char.add("case", IDS)
    cells = ["1,0", "0,0", "1,1", *[","] * 27]
    rows = "".join(f"{name},{cell}\n" for name, cell in zip(names, cells, strict=False))
    data = read(
        save(frame(None, id=names)), truth=save_text(f"{title}id,mass,edema\n{rows}", "s.csv")
    )
    assert data.concepts[:3, :2].tolist() == [[1, 0], [0, 0], [1, 1]]
