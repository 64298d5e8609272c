"""What labelled rows add to a model's report."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import conceptleak as cl
from tests.report import results


def with_categorical_concept(data):
    """The first two concepts become one of four levels, whose scores are a softmax's logits."""
    codes = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    truth = (data.concepts[:, None, :2] == codes).all(axis=2)
    return cl.ConceptData.from_arrays(
        np.hstack([data.scores[:, :2] @ codes.T, data.scores[:, 2:]]),
        data.labels,
        concepts=np.hstack([truth, data.concepts[:, 2:]]),
        names=[*(f"pair::{level}" for level in "abcd"), *data.names[2:]],
        scale="logit",
    )


def as_probabilities(data):
    return replace(data, scores=expit(data.scores), scale="probability")


def described(model, data, folder):
    cl.render(model, data=data).save(folder / "model.json")
    return json.loads((folder / "model.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("change", [replace, as_probabilities, with_categorical_concept])
def test_examples_and_histograms_agree_with_each_rows_own_explanation(change, tmp_path):
    model = results.fit(change(results.world("on-6")), min_samples_leaf=60)
    rows = change(results.fresh())
    explanations = model.explain(rows)
    paths = [path for path in described(model, rows, tmp_path)["paths"] if path["leaky_splits"]]
    assert paths

    for path in paths:
        split = path["split"]
        first_rule = {
            row: next(rule for rule in own.rules if rule.kind == "leaky")
            for row, own in enumerate(explanations)
            if own.path == path["id"]
        }
        for side, sign in (("above", " > "), ("below", " <= ")):
            members = {row for row, rule in first_rule.items() if sign in rule.text}
            assert split[side]["n_rows"] == len(members)
            assert set(split[side]["example_ids"]) <= members

        edges = split["histogram"]["edges"]
        label, counts = split["histogram"]["classes"][0], split["histogram"]["counts"][0]
        scores = [rule.score for row, rule in first_rule.items() if rows.labels[row] == label]
        assert np.histogram(np.clip(scores, edges[0], edges[-1]), edges)[0].tolist() == counts
        assert split["threshold"] == path["leaky_splits"][0]["threshold"]


def test_a_models_page_gains_histograms_and_the_concepts_quality(tmp_path):
    rows = results.fresh()
    for phrase in (
        "<code>position ",
        "The score, class by class",
        "Reliability diagrams",
    ):
        assert phrase in results.model_report().html()
        assert phrase not in cl.render(results.model()).html()
    accuracies = [own["accuracy"] for own in described(results.model(), rows, tmp_path)["concepts"]]
    assert accuracies == pytest.approx(((rows.scores > 0) == rows.concepts).mean(axis=0))


def test_a_joint_encoders_splits_are_drawn_from_its_own_columns(tmp_path):
    first = results.world("on-6")
    both = cl.with_joint(first, replace(first, scores=first.scores + 10))
    model = cl.MixedTreeClassifier(min_samples_leaf=60, significance=None).fit(both)
    report = described(model.choose("joint"), both, tmp_path)
    splits = [path["split"] for path in report["paths"] if path["leaky_splits"]]

    assert splits
    for split in splits:
        assert split["score_name"].startswith("joint ")
        assert split["above"]["n_rows"] and split["below"]["n_rows"]


def test_one_row_without_true_concepts_and_with_infinite_scores_is_enough():
    leaky = [path["id"] for path in results.model().describe()["paths"] if path["leaky_splits"]]
    row = np.flatnonzero(np.isin(results.model().apply(results.fresh()), leaky))[:1]
    rows = replace(results.fresh().take(row), concepts=None)
    page = cl.render(results.model(), data=replace(rows, scores=rows.scores * np.inf)).html()

    assert page.count("The score, class by class") == 1
    assert "nan" not in page.partition("<body>")[2]
