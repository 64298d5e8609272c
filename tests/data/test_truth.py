import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax

from conceptleak import ConceptData, InputError
from conceptleak.data.annotated import annotated
from conceptleak.data.conditioning import conditions_of, two_level_truth
from conceptleak.data.kinds import require_plain
from conceptleak.stats.strata import Strata

N = 120
RNG = np.random.default_rng(0)
NAMES = ["spots", "stripes", "horns"]
TRUTH = RNG.integers(2, size=(N, 3))
SCORES = 3.0 * TRUTH - 1.5 + RNG.normal(size=(N, 3))
LEVELS = RNG.integers(3, size=N)
HUES = ["hue::red", "hue::green", "hue::blue"]
make = ConceptData.from_arrays


def kinds(data):
    return [concept.kind for concept in data.schema.concepts]


def codes(data):
    return [notice.code for notice in data.notices]


def test_each_column_shows_its_kind():
    columns = [TRUTH[:, 0], 2 * TRUTH[:, 1] - 1, LEVELS, (LEVELS - 1.1) / 0.8, RNG.random(N)]
    truth = np.column_stack([*columns, RNG.integers(20, 90, N)])
    truth[:9] = np.nan
    before = truth.copy()
    data = make(RNG.normal(size=truth.shape), concepts=truth)
    assert kinds(data) == [*["binary"] * 2, *["ordinal"] * 2, *["continuous"] * 2]
    assert data.schema.concepts[2].levels == ("0", "1", "2")
    np.testing.assert_array_equal(truth, before)
    before[9:, 1] = TRUTH[9:, 1]
    np.testing.assert_array_equal(data.concepts, before)


def test_a_stated_kind_overrules_the_values():
    signed = (LEVELS - 1)[:, None]
    with pytest.raises(InputError, match="probably means uncertain"):
        make(SCORES[:, :1], concepts=signed)
    assert kinds(make(SCORES[:, :1], concepts=signed, concept_kinds="ordinal")) == ["ordinal"]
    stated = make(SCORES[:, :1], concepts=signed, concept_kinds={"c0": "continuous"})
    assert kinds(stated.with_inputs(labels=LEVELS)) == ["continuous"]


@pytest.mark.parametrize("code", [9, 255, -1, -99])
def test_a_code_for_missing_among_grades_is_pointed_out(code):
    grades = np.where(np.arange(N) < 5, code, LEVELS)[:, None]
    assert codes(make(SCORES[:, :1], concepts=grades)) == ["odd_grade"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, dict])
def test_a_frame_may_hold_only_some_concepts(frame):
    data = make(SCORES, names=NAMES, concepts=frame({"horns": TRUTH[:, 2], "note": ["x"] * N}))
    assert np.isnan(data.concepts[:, :2]).all()
    part = annotated(data)
    assert (part.data.names, part.concepts.tolist()) == (["horns"], [2])
    assert part.data.is_plain_truth
    np.testing.assert_array_equal(part.data.concepts, TRUTH[:, 2:])
    np.testing.assert_array_equal(part.data.scores, SCORES[:, 2:])


def test_swapped_scores_and_truth_are_pointed_out():
    assert codes(make(TRUTH, concepts=SCORES)) == ["truth_looks_predicted"]


def test_a_misspelt_column_is_not_taken_for_partial_truth():
    with pytest.raises(InputError, match='lacks the column "horns"'):
        make(SCORES, names=NAMES, concepts=pd.DataFrame(TRUTH, columns=[*NAMES[:2], "Horns"]))


def test_a_shorter_frame_names_its_rows_by_index():
    ids = [f"case {row}" for row in range(N)]
    sheet = pd.DataFrame(TRUTH, ids, NAMES).iloc[[40, 3, 77]]
    for data in (
        make(pd.DataFrame(SCORES, ids, NAMES), concepts=sheet),
        make(SCORES, names=NAMES, ids=ids, concepts=sheet),
    ):
        part = annotated(data)
        assert part.rows.tolist() == [3, 40, 77]
        np.testing.assert_array_equal(part.data.concepts, TRUTH[[3, 40, 77]])


@pytest.mark.parametrize("concepts", [TRUTH[:-1], pd.DataFrame(TRUTH[:50], columns=NAMES)])
def test_a_table_that_was_cut_short_is_refused(concepts):
    with pytest.raises(InputError, match="concepts has shape"):
        make(SCORES, LEVELS, names=NAMES, concepts=concepts)


MATRIX = np.array([[0, 0, 1], [0, 1, 1], [1, 1, 0]])
BIRDS = np.array(["wren", "crow", "tern"])


@pytest.mark.parametrize(
    ("labels", "matrix"),
    [
        (LEVELS, MATRIX),
        (LEVELS + 1, MATRIX),
        (LEVELS, np.vstack([MATRIX, MATRIX])),
        (LEVELS + 1, np.vstack([MATRIX, MATRIX])),
        (BIRDS[LEVELS], MATRIX[np.argsort(BIRDS)]),
        (BIRDS[LEVELS], pd.DataFrame(MATRIX, BIRDS, NAMES)),
        (BIRDS[LEVELS], pd.DataFrame(MATRIX, columns=NAMES).assign(bird=BIRDS)),
        (LEVELS * 10, pd.DataFrame(MATRIX, [0, 10, 20], NAMES).iloc[::-1]),
        (LEVELS, pd.DataFrame(MATRIX, columns=NAMES).iloc[::-1]),
    ],
)
def test_a_class_matrix_is_looked_up_by_label(labels, matrix):
    data = make(SCORES, labels, names=NAMES, concepts=matrix)
    np.testing.assert_array_equal(data.concepts, MATRIX[LEVELS])


@pytest.mark.parametrize(
    "truth",
    [
        LEVELS[:, None],
        LEVELS[:, None] + 1,
        pd.DataFrame({"hue": np.array(["red", "green", "blue"])[LEVELS]}),
    ],
)
def test_levels_stand_for_their_one_hot_columns(truth):
    data = make(SCORES, names=HUES, concepts=truth)
    assert kinds(data) == ["categorical"]
    np.testing.assert_array_equal(data.concepts, np.eye(3)[LEVELS])


def test_scores_with_an_axis_of_levels():
    levels = np.column_stack([LEVELS, LEVELS[::-1]])
    data = make(np.eye(3)[levels] - 0.5, concepts=levels, names=["hue", "size"])
    assert data.names[2:4] == ["hue::2", "size::0"]
    np.testing.assert_array_equal(data.concepts, data.scores + 0.5)


def test_a_partly_known_one_hot_row_is_completed_or_unknown():
    truth = np.eye(3)[LEVELS]
    truth[:3] = [[1, np.nan, np.nan], [0, np.nan, np.nan], [np.nan] * 3]
    data = make(SCORES, names=HUES, concepts=truth)
    assert kinds(data) == ["categorical"]
    np.testing.assert_array_equal(data.concepts[:3], [[1, 0, 0], [np.nan] * 3, [np.nan] * 3])


def test_levels_without_truth():
    assert kinds(make(SCORES, names=HUES)) == ["categorical"]
    assert codes(make(SCORES + 30, names=HUES)) == ["levels_assumed"]
    assert kinds(make(softmax(SCORES, axis=1), names=HUES)) == ["categorical"]
    assert kinds(make(RNG.random((N, 3)), names=HUES)) == ["binary"] * 3
    assert kinds(make(SCORES, names=HUES, concept_kinds="binary")) == ["binary"] * 3


def test_a_few_annotated_cells_among_many_take_little_room():
    scores = np.zeros((5000, 1000), dtype=np.float32)
    sheet = pd.DataFrame({"c7": TRUTH[:, 0], "c900": TRUTH[:, 1]}, index=np.arange(N) * 9)
    tracemalloc.start()
    part = annotated(make(scores, concepts=sheet)).data
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(part.concepts, TRUTH[:, :2])
    assert peak < scores.nbytes


def test_strata_are_the_rows_with_equal_truth_pattern_and_site():
    truth = np.column_stack([TRUTH[:, 0], LEVELS, SCORES[:, 0]])
    truth[RNG.random(truth.shape) < 0.2] = np.nan
    sites = RNG.choice(["north", "south", None], N)
    data = make(SCORES, concepts=truth, given={"site": sites, "weight": SCORES[:, 1]})
    conditions = conditions_of(data)
    keys = [f"{a} {b} {np.isnan(c)} {site}" for (a, b, c), site in zip(truth, sites, strict=True)]
    assert (Strata.of(conditions.states).ids == Strata.from_keys(np.array(keys)).ids).all()
    assert conditions.measurements.shape == (N, 2)
    for seen, score, cells in zip(conditions.scores.T, SCORES.T, truth.T, strict=True):
        assert len(set(seen[np.isnan(cells)])) == 1
        np.testing.assert_array_equal(seen[~np.isnan(cells)], score[~np.isnan(cells)])


def test_extra_carriers_are_hidden_with_the_truth_that_they_may_hold():
    truth = TRUTH.astype(float)
    truth[:30, 0] = np.nan
    extra = {"embedding": RNG.normal(size=(N, 3, 2)), "side": RNG.normal(size=N)}
    hidden = conditions_of(make(SCORES, names=NAMES, concepts=truth, extra=extra)).extra
    assert [name for name, part in hidden.items() if not np.ptp(part[:30], axis=0).any()] == [
        "spots embedding",
        "side",
    ]
    truth[:, 0] = np.nan
    part = annotated(make(SCORES, names=NAMES, concepts=truth, extra=extra))
    assert list(part.data.extra) == ["stripes embedding", "horns embedding"]
    assert codes(part) == ["partial_truth", "extra_left_out"]


def test_a_marker_of_unknown_becomes_unknown_again():
    blank = np.arange(N) < 40
    truth = np.column_stack([TRUTH[:, 0] * ~blank, TRUTH[:, 1], blank])
    data = make(SCORES * [1, 1, 0], names=["spots", "horns", "spots unknown"], concepts=truth)
    part = annotated(data).data
    assert part.names == ["spots", "horns"]
    np.testing.assert_array_equal(np.isnan(part.concepts[:, 0]), blank)


def test_paths_get_levels_that_say_what_they_hold():
    truth = np.column_stack([TRUTH[:, 0], LEVELS, np.linspace(0, 10, N)])
    truth[0, 0] = np.nan
    halves, schema = two_level_truth(make(SCORES, concepts=truth))
    assert schema.concepts[0].levels == ("absent or unknown", "present")
    for column in (1, 2):
        cut = float(schema.concepts[column].levels[1].removeprefix("over "))
        np.testing.assert_array_equal(halves[:, column], truth[:, column] > cut)


@pytest.mark.parametrize(
    ("inputs", "way_out"),
    [
        ({"labels": SCORES[:, 0]}, "Cut them into a few classes"),
        ({"labels": TRUTH}, "one of those columns at a time"),
        ({"concepts": SCORES}, "Cut each at a threshold"),
        ({"concepts": TRUTH * 2 + TRUTH[::-1]}, "concept::grade"),
        ({"concepts": TRUTH * [1, 1, np.nan]}, "only the scores that have truth"),
        ({"concepts": np.where(SCORES > 2, np.nan, TRUTH)}, "only the rows where all are known"),
    ],
)
def test_what_cannot_take_a_kind_names_the_way_out(inputs, way_out):
    require_plain(make(SCORES, LEVELS, concepts=TRUTH), "fit")
    with pytest.raises(InputError, match=f"(?s)^fit needs .*{way_out}"):
        require_plain(make(SCORES, **inputs), "fit")
