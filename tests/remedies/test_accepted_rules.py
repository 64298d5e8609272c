"""A tree that is fitted on an accepted proposal computes that concept itself."""

import re
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit

import conceptleak as cl
from conceptleak.mixed.classifier import fitted_tree
from conceptleak.mixed.derived import with_derived
from conceptleak.mixed.onnx_graph import tree_model
from conceptleak.report.results import Refinement
from tests.mixed import samples
from tests.remedies.test_refinement import hidden_cause


def test_a_saved_model_predicts_from_scores_and_the_feature(tmp_path):
    (train, known), (test, fresh) = hidden_cause(), hidden_cause(seed=1)
    proposal = cl.refine(train, known).proposals[0]
    refined = proposal.accept(train, known, name="high dose")
    cl.MixedTreeClassifier(max_tree_gain=0).fit(refined).save(tmp_path / "model.json")
    model = cl.load(tmp_path / "model.json")
    assert model.describe()["derived"] == [
        {"name": "high dose", "rule": proposal.name, "reads_score": False}
    ]
    frame = fresh.assign(b=test.scores[:, 1], a=test.scores[:, 0], ward="north")
    assert (
        model.predict(frame) == model.predict(proposal.accept(test, fresh, name="high dose"))
    ).all()
    assert model.score(frame, test.labels) > 0.98
    with pytest.raises(cl.InputError, match=r'(?s)computes "high dose" from "dose".*--features'):
        model.predict(test)
    with pytest.raises(cl.InputError, match=r"row index 3.*blank"):
        model.predict(frame.assign(dose=frame["dose"].mask(frame.index == 3)))


@pytest.mark.parametrize("is_used", [True, False])
def test_the_short_answer_names_an_accepted_concept_that_no_rule_uses(is_used):
    data, features = hidden_cause(1000)
    refined = samples.proposal("feature", "dose", ">", 2).accept(data, features, name="high dose")
    model = cl.MixedTreeClassifier().fit(refined, refined.concepts[:, -1 if is_used else 0])
    text = " ".join(cl.render(model).text().split())
    assert bool(re.search("No rule uses the accepted concept .?high dose", text)) != is_used


def test_a_proposal_is_shown_in_the_features_units_and_survives_json():
    data, features = hidden_cause()
    refinement = cl.refine(data, 1000 * features)
    best = refinement.proposals[0]
    assert best.histogram.edges[0] < best.threshold == 2000 < best.histogram.edges[-1]
    assert best.above.n_rows + best.below.n_rows == best.n_rows
    assert best.above.class_counts[refinement.classes.index("no")] == 0
    assert Refinement.from_dict(refinement.to_dict()) == refinement


@pytest.mark.parametrize("are_high", [False, True])
def test_blanks_go_with_the_rows_that_they_are_like(are_high):
    data, features = hidden_cause()
    is_high = features["dose"] > 2
    features["dose"] = features["dose"].mask((is_high == are_high) & (features["age"] < 0.3))
    best = cl.refine(data, features).proposals[0]
    assert (best.threshold, best.if_blank, "or blank" in best.name) == (2, are_high, are_high)
    truth = best.accept(data, features).concepts
    assert (truth[:, -1] == (is_high & (truth[:, 0] == 1))).all()


def test_features_are_matched_to_the_rows_by_id():
    data, features = hidden_cause(1000)
    expected = cl.refine(data, features)
    with pytest.warns(cl.ConceptLeakWarning, match="aligned by id"):
        assert cl.refine(data, features.set_axis(data.ids)[::-1]) == expected


def test_examples_are_named_by_their_row_in_the_file():
    data, features = hidden_cause(1000)
    by_position = cl.refine(replace(data, ids=None), features)
    numbered = cl.refine(replace(data, ids=None, row_numbers=3 * np.arange(1000) + 2), features)
    assert (by_position.examples_are, numbered.examples_are) == ("positions", "row_numbers")
    positions = by_position.proposals[0].examples_with
    assert numbered.proposals[0].examples_with == tuple(3 * row + 2 for row in positions)


@pytest.mark.filterwarnings("ignore::conceptleak.ConceptLeakWarning")
@pytest.mark.parametrize("scale", ["logit", "probability"])
@pytest.mark.parametrize("two_encoders", [False, True])
def test_onnxruntime_computes_the_rules_from_logits(scale, two_encoders):
    random = np.random.default_rng(0)
    features = pd.DataFrame(random.normal(2, 0.5, (1500, 2)).round(1), columns=["dose", "age"])
    features["age"] = features["age"].mask(random.random(1500) < 0.2)
    rules = [
        samples.proposal("feature", "dose", ">", 2.2, size=["small", "large"]),
        samples.proposal("examples", "hue::red", "<=", 0.7, edema=["absent"]),
        samples.proposal("feature", "age", "<=", 1.9, True, **{"dose > 2.2": ["absent"]}),
    ]

    def refined(data):
        for rule in rules:
            truth = expit(data.scores[:, 4]) < 0.6 if rule.kind == "examples" else None
            data = rule.accept(data, features, truth=truth)
        return data

    def joined(parts):
        return cl.with_joint(*parts) if two_encoders else parts[0]

    train = [refined(samples.mixed(0, 1500, scale))] * 2
    labels = train[0].concepts[:, -3:] @ [1, 2, 4] + 8 * (train[0].labels == "benign")
    model = cl.MixedTreeClassifier(min_samples_leaf=8).fit(joined(train), labels)
    tree, logits = fitted_tree(model), [samples.mixed(seed, 1500) for seed in (1, 2)]
    asked = {node["concept"] for node in model.describe()["nodes"]}
    assert asked >= {rule.name for rule in rules}
    logits = [replace(data, labels=None) for data in logits[: 1 + two_encoders]]
    expected = model.trace(
        joined([with_derived(tree, data, features, index) for index, data in enumerate(logits)])
    )

    graph = tree_model(tree, after_encoder=True)
    onnx.checker.check_model(graph, full_check=True)
    inputs = {
        "scores": np.hstack([data.scores for data in logits]),
        "features": features[tree.feature_names].to_numpy(np.float32),
    }
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)
    np.testing.assert_array_equal(found[0], expected.predictions)
    np.testing.assert_array_equal(found[1], expected.probabilities)
