"""The spellings of truth, and values that are not known."""

import numpy as np
import pytest

from tests.io.sample import (
    LABELS,
    LOGITS,
    NAMES,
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

LEVELS = ["absent", "regular", "irregular"]
LEVEL = np.arange(N) % 3


def spelt(absent, present):
    return np.where(TRUTH == 1, present, absent)


@pytest.mark.parametrize(
    "spelling",
    [
        ("-1", "+1"),
        ("-1", "1"),
        ("False", "True"),
        ("FALSE", "TRUE"),
        ("no", "Yes"),
        (" N", "Y "),
        ("absent", "present"),
        ("0.0", "1.0"),
        ("FALSCH", "WAHR"),
    ],
)
def test_spellings_of_binary_truth(spelling):
    data = read(save(frame(**columns("*_true", spelt(*spelling)))))
    assert_is_sample(data)
    assert data.notices == ()


@pytest.mark.parametrize("truth", [spelt(-1, 1), spelt(-1.0, 1.0), TRUTH == 1, spelt("no", "yes")])
def test_spellings_in_an_array(truth):
    assert_is_sample(read(save_npz(concepts=truth)))


@pytest.fixture(params=["csv", "npz"])
def uncertain(request):
    """As in CheXpert. "streaks" has no 0, but its -1 means what that of "edema" does."""
    truth = TRUTH.astype(float)
    truth[3, 1], truth[5, 1] = -1, np.nan
    truth[:, 2] = [-1] + [1] * (N - 1)
    if request.param == "npz":
        return save_npz(concepts=truth), truth
    return save(frame(**columns("*_true", truth))), truth


def test_uncertain_truth_asks_for_a_policy(uncertain):
    message = refusal(uncertain[0])
    assert 'row 5, column "edema_true": found -1' in message or 'index 3, key "concepts"' in message
    assert "--unknown drop | absent | present | state" in message


def test_each_policy(uncertain):
    path, truth = uncertain
    known = (truth == 0) | (truth == 1)
    dropped = read(path, unknown="drop")
    assert dropped.concepts.tolist() == truth[known.all(axis=1)].tolist()
    assert dropped.scores.tolist() == np.delete(LOGITS, [0, 3, 5], axis=0).tolist()
    assert dropped.labels.tolist() == np.delete(LABELS, [0, 3, 5]).tolist()
    assert "Dropped 3 of 40 rows" in summary(dropped)
    assert read(path, unknown="absent").concepts.tolist() == np.where(known, truth, 0).tolist()
    assert read(path, unknown="present").concepts.tolist() == np.where(known, truth, 1).tolist()
    hidden = read(path, unknown="hide").concepts
    np.testing.assert_array_equal(hidden, np.where(known, truth, np.nan))
    assert "unknown_filled" in notices(read(path, unknown="absent"))
    state = read(path, unknown="state")
    assert state.names == [*NAMES, "edema unknown", "streaks unknown"]
    assert state.concepts.tolist() == np.hstack([truth == 1, ~known[:, 1:]]).tolist()
    assert state.scores[:, :3].tolist() == LOGITS.tolist()
    assert np.ptp(state.scores[:, 3:]) == 0


@pytest.mark.parametrize("cell", ["", "uncertain", "NA", "?", "not visible"])
def test_blank_truth_is_unknown_and_the_summary_says_so(cell):
    data = read(save(frame(mass_true=[*TRUTH[:-1, 0], cell])))
    assert np.argwhere(np.isnan(data.concepts)).tolist() == [[N - 1, 0]]
    assert data.concepts[:-1].tolist() == TRUTH[:-1].tolist()
    assert "1 cell unknown" in summary(data)


@pytest.mark.parametrize("cell", [0.5, 2, 9])
def test_a_third_value_is_a_grade_unless_a_policy_is_named(cell):
    path = save(frame(mass_true=[*TRUTH[:-1, 0], cell]))
    assert read(path).concepts[-1, 0] == cell
    assert_is_sample(read(path, unknown="drop"), rows=slice(-1))
    assert read(path, unknown="drop", concept_kinds={"mass": "ordinal"}).concepts[-1, 0] == cell


def test_a_blank_among_signs_does_not_make_the_signs_unknown():
    truth = spelt("-1", "1")
    truth[0, 0] = ""
    assert_is_sample(
        read(save(frame(**columns("*_true", truth))), unknown="drop"), rows=slice(1, None)
    )


def test_no_policy_hides_a_word_that_is_not_understood():
    path = save(frame(mass_true=["male", "female"] * 20))
    assert '"male", which means neither' in refusal(path, unknown="absent")


def test_dropping_every_row_is_refused():
    assert "leaves none" in refusal(save(frame(mass_true="")), unknown="drop")


def levelled(pattern="streaks_*_logit", truth="streaks_true", values=None):
    values = np.array(LEVELS)[LEVEL] if values is None else values
    more = {"streaks_true": None, "streaks_logit": None, truth: values}
    return save(frame(**more | columns(pattern, LOGITS, LEVELS)))


@pytest.mark.parametrize("truth", ["streaks_true", "streaks", "gt_streaks"])
@pytest.mark.parametrize("pattern", ["streaks_*_logit", "streaks::*_logit", "logit_streaks_*"])
def test_text_levels_make_a_categorical_concept(pattern, truth):
    data = read(levelled(pattern, truth))
    (concept,) = data.schema.categorical
    assert (concept.name, list(concept.levels)) == ("streaks", LEVELS)
    assert data.concepts[:, 2:].tolist() == np.eye(3)[LEVEL].tolist()
    assert data.scores[:, 2:].tolist() == LOGITS.tolist()
    assert data.notices == ()


def test_a_level_without_scores_is_named():
    assert '"dotted", a level of "streaks"' in refusal(levelled(values=["dotted", "regular"] * 20))


def test_an_unknown_level():
    path = levelled(values=["", *np.array(LEVELS)[LEVEL][1:]])
    assert np.isnan(read(path).concepts[0]).tolist() == [False] * 2 + [True] * 3
    assert len(read(path, unknown="drop")) == N - 1
    assert read(path, unknown="absent").concepts[0, 2:].tolist() == [1, 0, 0]
    assert "no such level" in refusal(path, unknown="present")
    state = read(path, unknown="state")
    assert [concept.name for concept in state.schema.concepts] == [*NAMES, "streaks unknown"]
    assert state.concepts[:, -1].tolist() == [1] + [0] * (N - 1)


def test_one_score_for_one_of_two_levels():
    data = read(save(frame(sex=["male", "female"] * 20, sex_female_logit=LOGITS[:, 0])))
    assert data.names[-1] == "sex::female"
    assert data.concepts[:, -1].tolist() == [0, 1] * 20


@pytest.mark.parametrize("level", ["unknown", "none", "NA"])
def test_a_level_that_has_a_score_is_a_level_whatever_it_is_called(level):
    levels = ["red", "blue", level]
    scores = columns("hue_*_logit", LOGITS, levels)
    data = read(save(frame(hue_true=np.array(levels)[LEVEL], **scores)))
    assert data.schema.categorical[0].levels == tuple(levels)
    assert data.concepts[:, 3:].tolist() == np.eye(3)[LEVEL].tolist()
    arrays = {"concepts": np.array(levels)[LEVEL, None], "names": [f"hue::{own}" for own in levels]}
    assert read(save_npz(**arrays)).concepts.tolist() == np.eye(3)[LEVEL].tolist()
