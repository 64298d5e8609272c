"""Rows that come in another order, unit or kind get the right answer, or the cause."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_expit

import conceptleak as cl
from conceptleak import ConceptData, ConceptLeakWarning, InputError
from conceptleak.io.write import write_predictions
from tests.mixed import samples

pytestmark = pytest.mark.filterwarnings("error::conceptleak.ConceptLeakWarning")


@pytest.fixture(scope="module")
def train():
    return samples.binary(0, 1200, scale="logit").take(slice(600))


@pytest.fixture(scope="module")
def test():
    return samples.binary(0, 1200, scale="logit").take(slice(600, None))


@pytest.fixture(scope="module")
def model(train):
    return samples.untested().fit(train)


def frames(data):
    index = [f"case {row}" for row in np.random.default_rng(0).permutation(len(data))]
    tables = (pd.DataFrame(part, index, list("abcd")) for part in (data.scores, data.concepts))
    return *tables, pd.Series(data.labels, index)


def test_frames_are_matched_by_index(train, test):
    scores, truth, labels = frames(train)
    expected = samples.untested().fit(scores, labels, concepts=truth)
    with pytest.warns(ConceptLeakWarning, match="aligned by index"):
        found = samples.untested().fit(
            scores,
            labels.sort_index(),
            concepts=truth[::-1],
            calibration_data=(scores, truth[::-1]),
        )
    assert found.describe() == expected.describe()
    scores, truth, labels = frames(test)
    with pytest.warns(ConceptLeakWarning, match="aligned by index"):
        scored = found.evaluate(scores, labels.sort_index(), truth[::-1])
    assert scored == expected.evaluate(scores, labels, truth)
    with pytest.warns(ConceptLeakWarning, match="aligned by index"):
        corrected = found.predict(scores, truth[::-1])
    assert (corrected == found.predict(scores, truth)).all()
    with pytest.raises(InputError, match="cannot be matched"):
        samples.untested().fit(scores, labels.add_prefix("other "), concepts=truth)


@pytest.mark.parametrize("two_encoders", [False, True])
def test_a_row_of_stated_logits_has_the_same_class_in_any_batch(train, test, two_encoders):
    warnings.filterwarnings("ignore", "The model was fitted on")

    def rows(data, scores, scale):
        first = ConceptData.from_arrays(scores, data.labels, concepts=data.concepts, scale=scale)
        return cl.with_joint(first, first) if two_encoders else first

    fitted = samples.untested().fit(rows(train, expit(train.scores), "auto"))
    logits = test.scores.copy()
    logits[0], logits[1] = [0.1, 0.2, 0.3, 0.4], [3, 4, 5, 6]
    expected = fitted.predict_proba(rows(test, expit(logits), "probability"))
    batch = rows(test, logits, "logit")
    np.testing.assert_array_equal(fitted.predict_proba(batch), expected)
    for row in range(5):
        np.testing.assert_array_equal(fitted.predict_proba(batch.take([row]))[0], expected[row])


UNITS = {"percentages": lambda logits: 100 * expit(logits), "log-probabilities": log_expit}


@pytest.mark.parametrize("unit", UNITS)
def test_other_units_are_cut_where_the_probability_is_a_half(train, test, model, unit, tmp_path):
    with pytest.warns(ConceptLeakWarning, match=f"look like {unit}"):
        fitted = samples.untested(thresholds={"c0": 0.3}).fit(
            UNITS[unit](train.scores), train.labels, concepts=train.concepts
        )
    fitted.save(tmp_path / "model.json")
    fitted = cl.load(tmp_path / "model.json")
    paths = samples.untested(thresholds={"c0": 0.3}).fit(train).trace(test).paths
    np.testing.assert_array_equal(fitted.trace(UNITS[unit](test.scores)).paths, paths)
    with pytest.warns(ConceptLeakWarning, match=f"fitted on {unit}.*converted"):
        np.testing.assert_array_equal(fitted.trace(expit(test.scores)).paths, paths)
    with pytest.raises(InputError, match=f"fitted on {unit}"):
        fitted.predict(test.scores)
    with pytest.raises(InputError, match=f"look like {unit}"):
        model.predict(UNITS[unit](test.scores))


def test_positive_similarities_get_a_cutoff_that_is_stated(train, test, model):
    with pytest.warns(ConceptLeakWarning, match="as often as its true concept"):
        fitted = samples.untested().fit(
            0.25 + train.scores / 100, train.labels, concepts=train.concepts
        )
    cutoffs = fitted.describe()["encoders"][0]["cutoffs"]
    assert list(cutoffs.values()) == pytest.approx([0.25] * 4, abs=0.01)
    accuracy = fitted.score(0.25 + test.scores / 100, test.labels)
    assert accuracy == pytest.approx(model.score(test, test.labels), abs=0.03)


def test_fit_keeps_the_schema_of_its_rows():
    random = np.random.default_rng(0)
    truth = random.integers(2, size=(800, 2))
    scores = 4.0 * truth - 2 + random.normal(size=truth.shape)
    data = ConceptData.from_arrays(
        scores, truth[:, 0], concepts=truth, names=["wing::red", "wing::blue"]
    )
    exclusive = data.take(truth.sum(axis=1) == 1)
    for fitted in (
        samples.untested().fit(exclusive),
        samples.untested().fit(exclusive, exclusive.labels),
        samples.untested().fit(cl.with_joint(exclusive, exclusive)),
    ):
        assert fitted.schema_ == data.schema
    assert samples.untested().fit(exclusive).evaluate(data).true_concepts.accuracy > 0.4


def kinds_of_rows(data):
    blank, graded = data.concepts.astype(float), data.concepts.astype(float)
    blank[::3, 0], graded[::3, 0] = np.nan, 2
    return {
        "unknown.*--unknown drop": (data.labels, blank),
        "grades.*Cut each": (data.labels, graded),
        "measurements.*threshold": (data.labels, data.scores),
        "continuous.*few classes": (data.scores[:, 0], data.concepts),
        "4 targets.*one of those": (data.concepts, data.concepts),
    }


@pytest.mark.parametrize("kind", range(5))
def test_what_a_tree_cannot_take_is_refused_with_the_way_out(test, model, kind):
    message, (labels, truth) = list(kinds_of_rows(test).items())[kind]
    rows = ConceptData.from_arrays(test.scores, labels, concepts=truth)
    attempts = [
        lambda: samples.untested().fit(rows),
        lambda: samples.untested().fit(test.scores, labels, concepts=truth),
        lambda: cl.sweep_leaf_size(rows, test, [30]),
        lambda: cl.refine(rows),
        lambda: cl.random_concept_control(rows, test.scores),
    ]
    if labels is test.labels:
        with pytest.warns(ConceptLeakWarning, match="not scored on them"):
            assert (
                model.evaluate(replace(rows, scale=test.scale)).mixed == model.evaluate(test).mixed
            )
    else:
        attempts += [lambda: model.evaluate(rows), lambda: cl.frontier(model, rows)]
    for attempt in attempts:
        with pytest.raises(InputError, match=f"(?s){message}"):
            attempt()


def test_rows_and_concepts_without_any_truth_are_left_out(train):
    truth = train.concepts.astype(float)
    truth[400:], truth[:, 1] = np.nan, np.nan
    with pytest.warns(ConceptLeakWarning, match='200 of 600 rows, and "c1"'):
        fitted = samples.untested().fit(train.scores, train.labels, concepts=truth)
    kept = np.ix_(range(400), [0, 2, 3])
    expected = samples.untested().fit(
        train.scores[kept], train.labels[:400], concepts=train.concepts[kept]
    )
    assert (fitted.predict(train.scores) == expected.predict(train.scores[:, [0, 2, 3]])).all()


def test_unknown_as_a_state_of_its_own_can_be_fitted(train, tmp_path):
    write_predictions(tmp_path / "rows.csv", train)
    table = pd.read_csv(tmp_path / "rows.csv")
    table["c0_true"] = table["c0_true"].mask(table.index % 4 == 0)
    table.to_csv(tmp_path / "rows.csv", index=False)
    warnings.simplefilter("ignore", ConceptLeakWarning)
    fitted = samples.untested().fit(cl.read(tmp_path / "rows.csv", unknown="state"))
    assert (fitted.describe()["n_rows"], fitted.schema_.names[-1]) == (600, "c0 unknown")


def test_whole_numbers_on_a_scale_still_serve_as_classes(train):
    ages = np.rint(50 + 4 * train.scores[:, 0]).astype(int)
    with pytest.warns(ConceptLeakWarning, match="look like a measurement"):
        fitted = samples.untested().fit(train.scores, ages, concepts=train.concepts)
    assert fitted.classes_.tolist() == sorted(set(ages.tolist()))


def test_the_training_rows_are_known_in_any_order(train, test, model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded, shuffled = cl.load(tmp_path / "model.json"), train.take(slice(None, None, -1))
    for score in (loaded.evaluate, lambda rows: cl.frontier(loaded, rows, max_points=2)):
        with pytest.warns(ConceptLeakWarning, match="rows that the model was fitted on"):
            assert score(shuffled).on_training_rows
        assert not score(test).on_training_rows


def test_a_tree_refuses_another_encoder(train, test, model, tmp_path):
    def by(data, digest):
        return replace(data, encoder_digests=(digest,))

    samples.untested().fit(cl.with_joint(train, by(train, "abc"))).save(tmp_path / "model.json")
    marked = cl.load(tmp_path / "model.json")
    marked.predict(cl.with_joint(by(test, "any"), by(test, "abc")))
    marked.predict(cl.with_joint(test, test))
    model.predict(by(test, "xyz"))
    with pytest.raises(InputError, match=r"another joint encoder \(abc, not xyz\)"):
        marked.predict(cl.with_joint(test, by(test, "xyz")))


def test_scores_far_outside_the_fitted_ones_are_named(test, model):
    model.predict(1.5 * test.scores)
    with pytest.warns(ConceptLeakWarning, match='scores of "c2" lie far outside'):
        model.predict(test.scores * [1, 1, 20, 1])


def test_the_test_of_splits_says_when_it_is_not_exact():
    wide = samples.binary(0, 300, n_concepts=30)
    with pytest.warns(ConceptLeakWarning, match="too few for an exact test"):
        samples.untested(significance=0.2, exact_truth=True, min_samples_leaf=30).fit(wide)
    samples.untested(significance=0.2, min_samples_leaf=30, n_jobs=1).fit(samples.binary())


def test_logits_of_rows_without_any_concept_are_no_log_probabilities(model):
    logits = np.random.default_rng(0).normal(-1, 1, size=(300, 4))
    absent = (logits < 0).all(axis=1)
    with pytest.warns(ConceptLeakWarning, match="no concept present"):
        alone = model.predict_proba(logits[absent])
    np.testing.assert_array_equal(alone, model.predict_proba(logits)[absent])


@pytest.mark.parametrize("column", [0, 3])
def test_arrays_keep_their_layout_where_fit_left_a_column_out(train, test, column, tmp_path):
    truth, held_out = (data.concepts.astype(float) for data in (train, test))
    truth[:, column] = held_out[:, column] = np.nan
    with pytest.warns(ConceptLeakWarning, match="leaves out"):
        fitted = samples.untested().fit(train.scores, train.labels, concepts=truth)
    fitted.save(tmp_path / "model.json")
    scores, concepts = (np.delete(part, column, axis=1) for part in (test.scores, test.concepts))
    expected = fitted.evaluate(scores, test.labels, concepts)
    for model in (fitted, cl.load(tmp_path / "model.json")):
        assert model.evaluate(test.scores, test.labels, held_out) == expected


def test_true_concepts_are_scored_on_the_rows_that_have_them(test, model):
    truth = test.concepts.astype(float)
    truth[:50] = np.nan
    expected = model.evaluate(test.take(slice(50, None))).true_concepts
    rows = ConceptData.from_arrays(test.scores, test.labels, concepts=truth)
    for arguments in ((rows,), (test.scores, test.labels, truth)):
        with pytest.warns(ConceptLeakWarning, match="550 of 600 rows"):
            assert model.evaluate(*arguments).true_concepts == expected
