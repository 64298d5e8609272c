import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import expit, softmax

from conceptleak import ConceptData, ConceptLeakWarning, InputError
from conceptleak.data.scales import binarize

N = 400
RNG = np.random.default_rng(0)
NAMES = ["spots", "stripes", "horns"]
TRUTH = (RNG.random((N, 3)) < [0.2, 0.5, 0.7]).astype(int)
SCORES = 4.0 * TRUTH - 2 + RNG.normal(size=(N, 3))
CODES = RNG.integers(3, size=N)
BIRDS = np.array(["crow", "tern", "wren"])
OUTPUTS = softmax(3 * np.eye(3)[CODES] + RNG.normal(size=(N, 3)), axis=1)
IDS = pd.Index([f"case {row}" for row in RNG.permutation(N)])
make = ConceptData.from_arrays


def hard(data):
    return binarize(data.scores, data.scale, data.schema)


@pytest.mark.parametrize(
    "scores",
    [
        sparse.csr_matrix(SCORES),
        sparse.coo_array(SCORES),
        pl.LazyFrame(SCORES, NAMES, orient="row"),
        pa.array(SCORES.tolist()),
        pa.table(dict(zip(NAMES, SCORES.T, strict=True))),
        np.ma.masked_array(SCORES),
    ],
    ids=lambda scores: type(scores).__name__,
)
def test_containers_of_scores(scores):
    np.testing.assert_array_equal(make(scores, concepts=sparse.csr_array(TRUTH)).scores, SCORES)


@pytest.mark.parametrize(
    "labels",
    [
        pa.array(BIRDS[CODES]),
        pa.array(BIRDS[CODES]).dictionary_encode(),
        pa.chunked_array([BIRDS[CODES]]),
        pl.LazyFrame({"bird": BIRDS[CODES]}),
        pd.get_dummies(BIRDS[CODES]).iloc[:, ::-1],
        BIRDS[CODES].astype(getattr(np.dtypes, "StringDType", lambda: object)()),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_containers_of_labels(labels):
    found = make(SCORES, labels).labels
    assert found.dtype.kind in "OU"
    assert found.tolist() == BIRDS[CODES].tolist()


def test_a_mask_means_missing():
    mask = np.arange(N) == 7
    for labels in (CODES, BIRDS[CODES]):
        with pytest.raises(InputError, match="labels, row index 7: the value is missing"):
            make(SCORES, np.ma.masked_array(labels, mask))
    data = make(SCORES, concepts=np.ma.masked_array(TRUTH, SCORES > 3))
    np.testing.assert_array_equal(np.isnan(data.concepts), SCORES > 3)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"labels": np.where(CODES, CODES, np.inf)}, "labels, row index .*infinite"),
        ({"labels": OUTPUTS}, "pass them as predictions"),
        ({"labels": BIRDS[CODES], "label_kind": "numeric"}, "hold text"),
        ({"labels": CODES, "label_kind": "ranks"}, "label_kind is 'ranks'"),
        ({"concepts": "truth.csv"}, "concepts is of type str"),
        ({"concepts": np.where(TRUTH, np.inf, 0)}, "found inf"),
        ({"concept_kinds": {"tail": "ordinal"}}, 'names "tail"'),
        ({"labels": CODES, "predictions": OUTPUTS[:, :2]}, "2 columns, but the labels have 3"),
        ({"labels": BIRDS[CODES], "predictions": OUTPUTS[:, 0]}, "a column for each class"),
        ({"labels": CODES, "predictions": CODES[:-1]}, "predictions has shape"),
        ({"given": IDS.to_numpy()}, "no two rows could be compared"),
        ({"cutoffs": [0.0, 1.0]}, "one for each of 3"),
    ],
)
def test_refusals(inputs, message):
    with pytest.raises(InputError, match=message):
        make(SCORES, **inputs)


def test_frames_are_aligned_by_index():
    with pytest.warns(ConceptLeakWarning, match="labels in the order of scores"):
        data = make(
            pd.DataFrame(SCORES, IDS, NAMES),
            pd.Series(CODES, IDS).sort_index(),
            concepts=pd.DataFrame(TRUTH, IDS, NAMES).iloc[::-1],
            given={"site": pd.Series(BIRDS[CODES], IDS).sort_index()},
        )
    assert (data.labels == CODES).all()
    assert (data.concepts == TRUTH).all()
    assert (data.given["site"] == BIRDS[CODES]).all()
    assert data.notices[0].code == "aligned_by_index"


@pytest.mark.parametrize(
    ("other", "message"), [(IDS.str.upper(), 'holds "CASE'), (IDS[np.arange(N) // 2], "ids repeat")]
)
def test_frames_with_other_ids_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        make(pd.DataFrame(SCORES, IDS), pd.Series(CODES, other))


@pytest.mark.filterwarnings("error")
def test_an_index_that_only_counts_rows_goes_by_position():
    assert (make(pd.DataFrame(SCORES), pd.Series(CODES, IDS)).labels == CODES).all()


@pytest.mark.parametrize(
    ("scores", "rule"),
    [(100 * expit(SCORES), "percent"), (np.log(expit(SCORES)), "log_probability")],
)
@pytest.mark.parametrize("scale", ["auto", "logit"])
def test_probabilities_in_disguise_are_cut_at_a_half(scores, rule, scale):
    data = make(scores, scale=scale)
    assert (data.cutoff_rule, data.notices[0].code) == (rule, "cutoff_moved")
    np.testing.assert_array_equal(hard(data), SCORES > 0)


@pytest.mark.parametrize("scores", [0.2 + 0.02 * SCORES, 25 + SCORES, 0.8 + 0.02 * SCORES])
def test_similarities_get_a_learnt_or_median_cutoff(scores):
    learnt, median = make(scores, concepts=TRUTH), make(scores)
    assert (learnt.cutoff_rule, median.cutoff_rule) == ("learnt", "median")
    assert (hard(learnt) == TRUTH).mean() > 0.96
    assert hard(median).mean(axis=0).tolist() == [0.5] * 3
    np.testing.assert_array_equal(hard(learnt.take([5])), hard(learnt)[[5]])


@pytest.mark.parametrize(
    ("scores", "truth"),
    [(SCORES, TRUTH), (TRUTH, None), (np.maximum(SCORES, 0), None), (SCORES - 9, 0 * TRUTH)],
)
def test_sound_scores_keep_the_usual_cutoff(scores, truth):
    assert make(scores, concepts=truth).schema.cutoffs is None


def test_a_stated_cutoff_stands():
    data = make(25 + SCORES, cutoffs=25).with_inputs(concepts=TRUTH)
    assert (data.cutoff_rule, data.notices) == ("stated", ())
    np.testing.assert_array_equal(hard(data), SCORES > 0)


@pytest.mark.parametrize(
    ("labels", "predictions"),
    [
        (BIRDS[CODES], OUTPUTS),
        (BIRDS[CODES], pd.DataFrame(OUTPUTS, columns=BIRDS).iloc[:, ::-1]),
        (BIRDS[CODES], pd.DataFrame(OUTPUTS, columns=BIRDS).iloc[:, ::-1].add_prefix("P_")),
        (pd.get_dummies(BIRDS[CODES]).iloc[:, ::-1], OUTPUTS[:, ::-1]),
    ],
)
def test_columns_of_predictions_come_in_sorted_class_order(labels, predictions):
    data = make(SCORES, labels, predictions=predictions)
    np.testing.assert_array_equal(data.predictions, OUTPUTS)
    assert data.take([0]).prediction_classes.tolist() == BIRDS.tolist()


@pytest.mark.parametrize("classes", [BIRDS, np.arange(3), np.arange(1, 4), np.array([0.0, 5, 9])])
def test_a_class_or_its_position_for_each_row(classes):
    chosen = OUTPUTS.argmax(axis=1)
    for predictions in (classes[chosen], chosen, chosen[:, None] * 1.0):
        data = make(SCORES, classes[CODES], predictions=predictions)
        assert data.predictions.tolist() == classes[chosen].tolist()


def test_a_model_may_know_classes_that_the_rows_lack():
    labels = np.where(CODES == 1, 0, CODES)
    assert make(SCORES, labels, predictions=OUTPUTS).prediction_classes.tolist() == [0, 1, 2]
    for names in (BIRDS, [f"p_{bird}" for bird in BIRDS]):
        named = make(SCORES, BIRDS[labels], predictions=pd.DataFrame(OUTPUTS, columns=names))
        assert named.prediction_classes.tolist() == BIRDS.tolist()
        np.testing.assert_array_equal(named.predictions, OUTPUTS)
    assert (make(SCORES, labels, predictions=CODES).predictions == CODES).all()


def test_one_column_is_for_the_second_of_two_classes():
    data = make(SCORES, BIRDS[TRUTH[:, 0]], predictions=SCORES[:, 0])
    np.testing.assert_array_equal(data.predictions, SCORES[:, :1])


def test_numbers_between_a_few_labels_show_a_regression():
    assert make(SCORES, CODES, predictions=CODES + SCORES[:, 0] / 9).label_kind == "numeric"


def test_other_inputs_leave_the_rest_as_it_was():
    data = make(SCORES, CODES, concepts=TRUTH, predictions=OUTPUTS, given=SCORES, ids=IDS)
    renamed = data.with_inputs(names=NAMES, labels=None, scale="auto")
    assert (renamed.names, list(renamed.given)) == (NAMES, ["given 0", "given 1", "given 2"])
    assert renamed.predictions is data.predictions
    assert data.with_inputs(labels=SCORES[:, 0]).predictions is None
    assert make(SCORES, predictions=OUTPUTS).with_inputs(labels=CODES).prediction_classes.size == 3
