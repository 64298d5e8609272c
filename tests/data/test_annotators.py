"""Several annotators, disputed cells and the second look."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from conceptleak import ConceptData, InputError, annotate, audit
from conceptleak.data.annotated import annotated
from conceptleak.data.disputes import disputed_cells, first_look, rechecked_sample

NAMES = ["mass", "edema", "fluid"]
NAN = np.nan


def pure_model(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=(n_rows, 3))
    return 4.0 * truth - 2 + rng.normal(size=truth.shape), truth, rng


def flipped(truth, rate, rng):
    return truth ^ (rng.random(truth.shape) < rate)


@pytest.mark.filterwarnings("ignore:The frames' indexes")
@pytest.mark.parametrize("form", ["list", "lists", "mapping", "array", "frames"])
def test_three_annotators_give_their_majority_in_every_form(form):
    scores, truth, rng = pure_model(200)
    readings = np.array([flipped(truth, 0.2, rng) for _ in range(3)])
    ids = [f"case{row}" for row in range(200)]
    frames = [pd.DataFrame(one, ids, NAMES).sample(frac=1, random_state=1) for one in readings]
    concepts = {
        "list": list(readings),
        "lists": readings.tolist(),
        "mapping": dict(zip("ABC", readings, strict=True)),
        "array": readings,
        "frames": [frames[0], frames[1][NAMES[::-1]], frames[2].sort_index()],
    }[form]
    data = ConceptData.from_arrays(scores, concepts=concepts, names=NAMES, ids=ids)
    votes = readings.sum(axis=0)
    assert data.is_plain_truth
    np.testing.assert_array_equal(data.concepts, votes >= 2)
    np.testing.assert_array_equal(disputed_cells(data), votes != 3 * (scores > 0))
    part = data.with_inputs(labels=truth[:, 0]).take(slice(50))
    np.testing.assert_array_equal(part.readings, readings[:, :50])


def test_ties_go_to_the_commoner_state_whatever_the_order_and_the_scores():
    first = pd.DataFrame(
        {"spot": [0, 0, 1, 1, NAN], "grade": [1, 2, 2, 5, NAN], "hue": [*"rrgb", None]}
    )
    second = pd.DataFrame(
        {"spot": [0, 1, 0, NAN, NAN], "grade": [4, 2, 1, 4, 3], "hue": [*"rgr", None, None]}
    )
    names = ["spot", "grade", "hue::r", "hue::g", "hue::b"]
    expected = [[0, 2, 1, 0, 0], [0, 2, 1, 0, 0], [0, 2, 1, 0, 0], [1, 4, 0, 0, 1]]
    for sign, tables in ((1, [first, second]), (-1, [second, first])):
        data = ConceptData.from_arrays(np.full((5, 5), 2.0 * sign), concepts=tables, names=names)
        np.testing.assert_array_equal(data.concepts, [*expected, [NAN, 3, NAN, NAN, NAN]])


def test_an_annotator_may_read_some_rows_but_not_other_concepts():
    scores, truth, _ = pure_model(100)
    whole = pd.DataFrame(truth, columns=NAMES).assign(fluid=NAN)
    data = ConceptData.from_arrays(scores, concepts=[whole[10:], whole[40:60]], names=NAMES)
    assert annotated(data).data.readings.shape == (2, 90, 2)
    with pytest.raises(InputError, match='annotator "B" lacks "edema"'):
        ConceptData.from_arrays(
            scores, concepts={"A": whole, "B": whole.drop(columns="edema")}, names=NAMES
        )


def test_a_level_is_disputed_in_all_its_columns_and_a_measurement_never():
    rng = np.random.default_rng(0)
    levels, size = rng.integers(3, size=300), rng.normal(size=300)
    scores = np.column_stack([2 * np.eye(3)[levels] + rng.normal(size=(300, 3)), -size])
    truth = pd.DataFrame({"hue": np.where(np.arange(300) < 20, NAN, levels), "size": size})
    names = ["hue::0", "hue::1", "hue::2", "size"]
    disputed = disputed_cells(ConceptData.from_arrays(scores, concepts=truth, names=names))
    wrong = (scores[:, :3].argmax(axis=1) != levels) & (np.arange(300) >= 20)
    np.testing.assert_array_equal(disputed, wrong[:, None] & [True, True, True, False])


@pytest.mark.parametrize("rescale", [lambda x: x, lambda x: 40 * x - 7, lambda x: expit(x - 3)])
def test_a_grade_is_disputed_where_the_nearest_differs_on_any_scale(rescale):
    rng = np.random.default_rng(0)
    grades = rng.integers(1, 6, size=(3000, 1))
    scores = grades + 0.3 * rng.normal(size=grades.shape)
    noted = np.where(rng.random(grades.shape) < 0.15, rng.integers(1, 6, grades.shape), grades)
    disputed = disputed_cells(ConceptData.from_arrays(rescale(scores), concepts=noted))
    assert (disputed == (np.clip(scores.round(), 1, 5) != noted)).mean() > 0.97


@pytest.mark.parametrize("shift", [[3, 0, -3], [20, 30, 40]])
def test_scores_off_centre_dispute_the_wrong_annotations_all_the_same(shift):
    scores, truth, rng = pure_model()
    noted = flipped(truth, 0.1, rng)
    disputed = disputed_cells(ConceptData.from_arrays(scores + shift, concepts=noted))
    assert disputed[noted != truth].mean() > 0.95
    assert disputed[noted == truth].mean() < 0.05


def test_exact_and_class_level_truth_is_never_disputed():
    scores, truth, rng = pure_model(200)
    exact = ConceptData.from_arrays(-scores, concepts=truth, exact_truth=True)
    assert not disputed_cells(exact.with_inputs(labels=truth[:, 0])).any()
    assert not exact.with_inputs(concepts=1 - truth).exact_truth
    labels = rng.integers(4, size=200)
    for concepts in (truth[:4], truth[labels]):
        assert ConceptData.from_arrays(scores, labels, concepts=concepts).exact_truth


def rechecked(second_error):
    scores, truth, rng = pure_model()
    data = ConceptData.from_arrays(scores, concepts=flipped(truth, 0.1, rng), names=NAMES)
    rows = rng.permutation(np.flatnonzero(disputed_cells(data).any(axis=1)))
    sheet = pd.DataFrame(flipped(truth, second_error, rng)[rows], rows, NAMES)
    return data, data.with_inputs(rechecked=sheet), truth, rows


def test_a_second_look_replaces_the_annotations_and_settles_them():
    before, after, truth, rows = rechecked(0.0)
    np.testing.assert_array_equal(after.concepts[rows], truth[rows])
    assert not disputed_cells(after.with_inputs(labels=truth[:, 0])).any()
    np.testing.assert_array_equal(first_look(after).concepts, before.concepts)


def test_a_fallible_second_look_leaves_no_cell_undisputed_where_the_score_knows_better():
    _, after, truth, _ = rechecked(0.1)
    wrong = after.concepts != truth
    assert wrong.mean() < 0.02
    assert not (wrong & ~disputed_cells(after) & ((after.scores > 0) == truth)).any()


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (pd.DataFrame({"mass": [1, 0]}, index=[5, 500]), '"500", which the scores\' rows lack'),
        (pd.DataFrame({"mass": [1, 2]}, index=[5, 7]), 'index 7, column "mass": found 2'),
        (pd.DataFrame({"mass": [NAN, NAN]}, index=[5, 7]), "is blank"),
        (pd.DataFrame(pure_model(90, seed=1)[1], range(1, 91), NAMES), "about other rows"),
    ],
)
def test_a_second_look_at_other_rows_or_with_other_values_is_refused(sheet, message):
    scores, truth, _ = pure_model(100)
    with pytest.raises(InputError, match=message):
        ConceptData.from_arrays(scores, concepts=truth, names=NAMES, rechecked=sheet)


@pytest.mark.parametrize("ids", [None, np.arange(2000)[::-1], np.arange(2000) // 2])
def test_the_sheet_of_disputes_is_blind_and_goes_back_in(ids):
    scores, truth, rng = pure_model()
    noted = flipped(truth, 0.1, rng)
    data = ConceptData.from_arrays(scores, concepts=noted, names=NAMES, ids=ids)
    sheet, whole = annotate(data, disputed=True), pd.DataFrame(truth, data.row_keys, NAMES)
    assert set(sheet.index) == set(whole.index[((scores > 0) != noted).any(axis=1)])
    assert list(sheet.columns) == NAMES and sheet.isna().all().all()
    assert not (sheet.index.is_monotonic_increasing or sheet.index.is_monotonic_decreasing)
    settled = data.with_inputs(rechecked=whole.loc[sheet.index])
    with pytest.raises(InputError, match="no row is disputed"):
        annotate(settled, disputed=True)
    assert rechecked_sample(settled, rng) is None


def test_part_of_a_sheet_gives_a_fair_sample_without_disputes():
    scores, truth, rng = pure_model()
    data = ConceptData.from_arrays(scores, concepts=flipped(truth, 0.1, rng), names=NAMES)
    was_disputed, rows = disputed_cells(data).any(axis=1), annotate(data, disputed=True).index
    data = data.with_inputs(rechecked=pd.DataFrame(truth, columns=NAMES).loc[rows[:200]])
    sample = rechecked_sample(data, rng)
    assert not disputed_cells(data)[sample].any()
    assert was_disputed[sample].sum() == 200
    assert was_disputed[sample].mean() == pytest.approx(was_disputed.mean(), abs=0.001)
    assert set(annotate(data, disputed=True).index) == set(rows[200:])


def test_a_few_undisputed_rows_of_a_hundred_concepts_convict_no_pure_model():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(800, 100))
    labels = (2 * truth - 1) @ (1.2 * 0.8 ** np.arange(100)) + rng.logistic(size=800) > 0
    noted = np.where(np.arange(800)[:, None] < 270, truth, flipped(truth, 0.2, rng))
    result = audit(8.0 * truth - 4 + rng.normal(size=truth.shape), labels, concepts=noted, n_jobs=1)
    assert (result.verdict, result.undisputed.hides_cells) == ("inconclusive", True)
