"""Every doubt decides something: it is settled, refused, or keeps a gate from passing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import conceptleak as cl
from conceptleak.auditing.gates import gates

NAMES, WEIGHTS = ["rash", "fever", "cough", "pain"], np.array([1.8, 1.4, -1.6, 0.9])
LIMITS = {"reliance": 0.02, "leakage": 0.05, "meaning": 0.9}


def model(leak, n_rows=1500, seed=0):
    """The arguments of an audit. The first score follows the label by `leak`."""
    rng = np.random.default_rng(seed)
    concepts = rng.integers(2, size=(n_rows, 4))
    labels = 1 * (rng.random(n_rows) < expit((concepts - 0.5) @ WEIGHTS))
    scores = 4.0 * concepts - 2 + rng.normal(size=concepts.shape)
    scores[:, 0] += leak * (labels - 0.5)
    predictions = expit(scores @ WEIGHTS / 4)
    return {"scores": scores, "labels": labels, "concepts": concepts, "predictions": predictions}


def outcomes(result):
    return [ruling.outcome for ruling in gates(result, LIMITS)]


def table(inputs):
    columns = {"label": inputs["labels"], "y_prob": inputs["predictions"]}
    for name, score, truth in zip(NAMES, inputs["scores"].T, inputs["concepts"].T, strict=True):
        columns |= {f"{name}_logit": score, f"{name}_true": truth}
    return pd.DataFrame(columns)


def shuffled_rows(key):
    return lambda inputs, rng: {key: rng.permutation(inputs[key])}


def shuffled_columns(key):
    return lambda inputs, rng: {key: np.roll(inputs[key], rng.integers(1, 4), axis=1)}


def with_gaps(rows, columns):
    def spoil(inputs, rng):
        truth = inputs["concepts"].astype(float)
        truth[np.ix_(rng.random(len(truth)) < rows, columns)] = np.nan
        return {"concepts": truth}

    return spoil


def changed(key, change):
    return lambda inputs, rng: {key: change(inputs[key])}


SPOILS = {
    **{f"{key} out of order": shuffled_rows(key) for key in model(0, 10)},
    "scores' columns": shuffled_columns("scores"),
    "truth's columns": shuffled_columns("concepts"),
    "classes the other way": changed("predictions", lambda p: np.column_stack([p, 1 - p])),
    "classes renamed": changed("labels", lambda y: np.array(["well", "ill"])[y]),
    "predictions just over one": changed("predictions", lambda p: p / p.max() * 1.0000001),
    "predictions in per cent": changed("predictions", lambda p: 100 * p),
    "scores in per cent": changed("scores", lambda s: 100 * expit(s)),
    "scores tiny": changed("scores", lambda s: s * 1e-6),
    "scores shifted": changed("scores", lambda s: s + 20),
    "scores negated": changed("scores", lambda s: -s),
    "scores saturated": changed("scores", lambda s: expit(15 * s)),
    "scores to one decimal": changed("scores", lambda s: expit(s).round(1)),
    "scores to whole numbers": changed("scores", np.round),
    "half of the truth missing": with_gaps(0.5, [0, 1, 2, 3]),
    "most truth missing": with_gaps(0.97, [0, 1, 2, 3]),
    "the leaking concept hardly known": with_gaps(0.98, [0]),
    "the leaking concept unknown": with_gaps(1.0, [0]),
}


@pytest.mark.parametrize("spoil", SPOILS)
@settings(max_examples=2)
@given(seed=st.integers(0, 10**6))
def test_no_gate_passes_a_leaking_model_whose_input_is_spoilt(spoil, seed):
    inputs = model(5, 1000, seed)
    inputs |= SPOILS[spoil](inputs, np.random.default_rng(seed + 1))
    try:
        result = cl.audit(**inputs, n_jobs=1)
    except cl.InputError:
        return
    assert "passed" not in outcomes(result)
    assert result.verdict != "not_detected"


@pytest.mark.parametrize("name", ["rash_lgt", "Rash logit", "rashes_logit"])
def test_no_gate_passes_a_leaking_score_under_another_name(run, tmp_path, name):
    table(model(5)).rename(columns={"rash_logit": name}).to_csv(tmp_path / "a.csv", index=False)
    for gate in ("--fail-above=0.05", "--max-reliance=0.02", "--min-named-share=0.9"):
        assert run("audit", tmp_path / "a.csv", gate).status in (1, 2, 3)


def test_unspoilt_the_leaking_model_fails_every_gate_and_a_pure_one_passes():
    assert outcomes(cl.audit(**model(5), exact_truth=True)) == ["failed"] * 3
    # Most of the impurity lies in cells whose annotation the score disputes.
    assert outcomes(cl.audit(**model(5))) == ["failed", "failed", "unmeasured"]
    assert outcomes(cl.audit(**model(0, 4000))) == ["passed"] * 3


def test_power_is_that_of_the_least_measured_score():
    inputs = model(5)
    inputs |= with_gaps(0.98, [0])(inputs, np.random.default_rng(0))
    result = cl.audit(**inputs)
    assert result.power < 0.5
    assert 'Too few rows have the truth of "c0"' in result.inconclusive_reason


def test_a_probability_just_over_one_changes_nothing():
    inputs = model(5)
    plain = cl.audit(**inputs)
    inputs["predictions"][inputs["predictions"].argmax()] = 1.0000001
    assert cl.audit(**inputs).head.metrics.accuracy == plain.head.metrics.accuracy


def test_unrelated_labels_leave_every_question_open():
    inputs = model(5)
    result = cl.audit(**inputs | {"labels": np.random.default_rng(1).permutation(inputs["labels"])})
    assert (result.verdict, outcomes(result)) == ("inconclusive", ["unmeasured"] * 3)
    assert result.meaning is result.head.leading.reliance is None


def test_a_head_that_reads_logits_has_no_reliance_on_probabilities():
    inputs = model(5)
    head = LogisticRegression().fit(inputs["scores"], inputs["labels"])
    result = cl.audit(
        expit(inputs["scores"]), inputs["labels"], concepts=inputs["concepts"], head=head
    )
    assert outcomes(result)[0] != "passed"


def test_a_head_is_scored_by_its_own_decisions():
    inputs = model(5)
    scores, labels = inputs["scores"], inputs["labels"]
    head = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(scores, labels)
    result = cl.audit(scores, labels, concepts=inputs["concepts"], head=head)
    assert result.head.metrics.accuracy.overall == head.score(scores, labels)


def test_a_leak_that_points_away_from_the_label_misleads_and_fails():
    result = cl.audit(**model(-5))
    assert result.head.leading.high < -0.1
    assert (result.answers["reliance"].state, result.harm) == ("misleading", "misleads")
    assert outcomes(result)[0] == "failed"


@pytest.mark.parametrize("as_text", [False, True])
def test_a_column_that_ties_rows_together_stops_the_audit(run, tmp_path, as_text):
    rng, patient = np.random.default_rng(2), np.repeat(np.arange(300), 5)
    inputs = {key: values[patient] for key, values in model(0, 300).items()}
    inputs["scores"] = inputs["scores"] + rng.normal(0, 0.1, (1500, 4))
    visit = [f"v{one}" for one in patient] if as_text else rng.permutation(300)[patient]
    table(inputs).assign(visit=visit).to_csv(file := tmp_path / "a.csv", index=False)
    refused = run("audit", file)
    assert refused.status == 2
    assert "--group visit" in refused.err
    assert "--ignore visit" in refused.err
    assert cl.audit(cl.read(file, group="visit")).verdict != "leak"


def test_a_measurement_that_leaks_is_a_source_and_ties_nothing():
    inputs, rng = model(0), np.random.default_rng(3)
    age = np.round(50 + 20 * inputs["labels"] + rng.normal(0, 12, 1500))
    inputs["scores"][:, 0] += (age - 60) / 15
    inputs["predictions"] = expit(inputs["scores"] @ WEIGHTS / 4)
    assert cl.audit(**inputs, metadata={"age": age}).sources[0].name == "age"


def test_copied_rows_are_no_leak():
    copied = {key: np.repeat(values, 5, axis=0) for key, values in model(0, 300).items()}
    result = cl.audit(**copied)
    assert (result.n_groups, result.verdict == "leak") == (300, False)


def test_many_pure_targets_get_one_corrected_verdict_each():
    inputs, rng = model(0, 300), np.random.default_rng(4)
    drive = (inputs["concepts"] - 0.5) @ rng.normal(0, 2, (4, 40))
    labels = 1 * (drive + rng.logistic(size=drive.shape) > 0)
    result = cl.audit(inputs["scores"], labels, concepts=inputs["concepts"], exact_truth=True)
    assert min(target.p_value for target in result.targets) < 0.05
    assert "leak" not in {result.verdict, *(target.verdict for target in result.targets)}
    assert not any(part.detected for target in result.targets for part in target.concepts)


def test_a_rare_target_that_leaks_is_not_cleared_by_the_others_limit():
    inputs = model(0, 2000)
    rare = 1 * (np.random.default_rng(5).random(2000) < 0.006)
    scores = inputs["scores"] + np.outer(rare, [0, 0.9, 0, 0])
    labels = np.column_stack([inputs["labels"], rare])
    result = cl.audit(scores, labels, concepts=inputs["concepts"])
    assert result.verdict == result.targets[1].verdict != "not_detected"


def test_max_rows_binds_every_measure():
    result = cl.audit(**model(5), max_rows=500)
    assert result.n_rows_used == result.head.n_rows == result.meaning.n_rows == 500


def test_where_no_test_ran_there_is_no_p_value_and_no_power(real_data):
    data = cl.read(real_data / "model-outputs" / "measurements" / "test.npz", label="area")
    result = cl.audit(data.take(slice(2000)))
    assert result.verdict == "inconclusive"
    assert result.p_value is result.power is None


def test_a_few_real_rows_are_too_few_and_not_out_of_order(real_data):
    data = cl.read(real_data / "model-outputs" / "icu" / "plain.npz")
    result = cl.audit(data.take(slice(1000, 1300)))
    assert result.verdict == "inconclusive"
    assert "order" not in str(result) + str(result.warnings)

    first = cl.audit(data.take(slice(400)))
    assert first.meaning.named_share.estimate > 0.98
    assert first.answers["meaning"].state != "found"


def test_weak_scores_of_related_concepts_are_not_out_of_order(real_data):
    folder = real_data / "model-outputs" / "cub-joint"
    data = cl.read(folder / "test.npz")
    result = cl.audit(data, head=cl.LinearHead(**np.load(folder / "head.npz")))
    assert not [note for note in result.warnings if "order" in note.message]
