import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier

from conceptleak import ConceptData, InputError, MixedTreeClassifier
from conceptleak.datasets import toys
from conceptleak.remedies.cuts import best_levels, best_threshold, round_between
from conceptleak.remedies.refinement import refine


def fruit(split="train"):
    data = toys.fruit(0)
    rows = data.splits[split]
    scored = ConceptData.from_arrays(
        rows.concepts.astype(float), rows.labels, concepts=rows.concepts, names=data.names
    )
    return scored, pd.DataFrame(rows.inputs, columns=data.features)


def hidden_cause(n_rows=3000, seed=0):
    """Where `a` is present the label is `dose > 2`, else `b`. The score of `b` carries the dose."""
    random = np.random.default_rng(seed)
    concepts = random.random((n_rows, 2)) < 0.5
    features = pd.DataFrame({"dose": random.normal(2, 1, n_rows), "age": random.random(n_rows)})
    high = features["dose"].to_numpy() > 2
    logits = 12.0 * concepts - 6 + 0.2 * random.normal(size=(n_rows, 2))
    logits[:, 1] += 2 * high
    labels = np.where(np.where(concepts[:, 0], high, concepts[:, 1]), "yes", "no")
    ids = [f"case {row}" for row in range(n_rows)]
    data = ConceptData.from_arrays(logits, labels, concepts=concepts, names=["a", "b"], ids=ids)
    return data, features


def test_the_fruit_get_their_two_sub_concepts_and_refit():
    (train, known), (test, fresh) = fruit(), fruit("test")
    proposals = refine(train, known).proposals
    assert {proposal.name for proposal in proposals} == {
        "fruit = grapefruit and acidity > 3.1",
        "fruit = apple and weight > 180",
    }
    unlabelled = replace(test, concepts=None)
    for proposal in proposals:
        assert proposal.label_bits == pytest.approx(0.5, abs=0.06)
        assert proposal.leakage_bits < 0.01
        train = proposal.accept(train, known)
        unlabelled = proposal.accept(unlabelled, fresh[["colour", "acidity", "weight"]])
    assert (
        np.mean(MixedTreeClassifier(calibration=None).fit(train).predict(unlabelled) == test.labels)
        == 1
    )
    assert refine(train, known).proposals == ()


def test_a_rule_leaves_out_conditions_that_the_others_imply():
    data, features = fruit()
    first, second = refine(data, features).proposals
    # The tree now splits on the accepted concept first, which the other fruit never has.
    assert refine(first.accept(data, features), features).proposals[0].name == second.name


def test_a_proposal_explains_the_leak_that_it_causes():
    data, features = hidden_cause()
    found = refine(data, features)
    best = found.proposals[0]
    assert best.name == "a = present and dose > 2"
    # The label is a fair coin in half of the rows, and the score gives it away.
    assert (best.leakage_bits, best.explained_bits) == pytest.approx((0.5, 0.5), abs=0.07)
    assert json.loads(json.dumps(found.to_dict()))["proposals"][0]["threshold"] == 2
    assert best.name in str(found)


def test_a_concept_that_the_scores_do_not_carry_explains_no_leakage():
    data, features = hidden_cause()
    noise = np.random.default_rng(1).normal(size=data.scores.shape)
    best = refine(replace(data, scores=12.0 * data.concepts - 6 + noise), features).proposals[0]
    assert best.column == "dose"
    assert best.label_bits > 0.4
    assert abs(best.explained_bits) < 0.02


@pytest.mark.parametrize("scale", ["logit", "probability", "raw"])
def test_without_a_fitting_feature_there_are_examples_to_name(scale):
    data, features = hidden_cause(1500)
    data = replace(data, scores=expit(data.scores) if scale == "probability" else data.scores)
    data = replace(data, scale=scale)
    best = refine(data, features[["age"]]).proposals[0]
    assert (best.kind, best.column) == ("examples", "b")
    dose = pd.Series(features["dose"].to_numpy(), data.ids)
    assert dose[list(best.examples_with)].min() > 2 > dose[list(best.examples_without)].max()
    with pytest.raises(InputError, match="no true values yet"):
        best.accept(data)
    refined = best.accept(data, name="high dose", truth=dose > 2)
    assert refined.names == ["a", "b", "high dose"]
    assert np.array_equal(refined.concepts[:, 2], dose > 2)


def test_a_split_on_a_score_is_matched_to_the_experts_labels():
    data, features = hidden_cause(1500)
    is_high = features["dose"].to_numpy() > 2
    data = replace(data, scores=np.column_stack([data.scores[:, 0], 6.0 * data.concepts[:, 1] - 3]))
    data.scores[:, 0] += 3 * is_high
    best = refine(data).proposals[0]
    for truth in (is_high, ~is_high):
        refined = best.accept(data, name="dose", truth=truth)
        on_path = data.concepts[:, 0] == 1
        assert np.mean((refined.scores[:, 2] > 0)[on_path] == truth[on_path]) > 0.98
        model = MixedTreeClassifier(calibration=None, max_tree_gain=0).fit(refined)
        assert model.score(data, data.labels) > 0.98
    with pytest.raises(InputError, match="a constant would"):
        best.accept(data, name="dose", truth=is_high[::-1])


def test_the_leak_comes_before_a_stronger_driver_that_the_model_never_saw():
    random = np.random.default_rng(0)
    concepts = random.random((3000, 3)) < 0.5
    table = pd.DataFrame(random.normal(size=(3000, 3)), columns=["unseen", "leaked", "noise"])
    table["near leaked"] = table["leaked"] + random.normal(size=3000)
    logits = 2 * concepts.sum(axis=1) - 3 + 3 * table["unseen"] + 1.5 * table["leaked"]
    scores = 8 * concepts - 4 + table[["leaked"]].to_numpy() + 0.3 * random.normal(size=(3000, 3))
    data = ConceptData.from_arrays(scores, random.logistic(size=3000) < logits, concepts=concepts)
    found = refine(data, table.reset_index().assign(outcome=data.labels))
    assert [one.column for one in found.proposals] == ["leaked", "unseen"]
    assert found.proposals[0].share > 0.8 and found.proposals[1].share is None
    assert found.left_out == ["index", "outcome"]


def test_a_rule_does_not_depend_on_the_names_of_the_classes():
    data, features = hidden_cause(1000)
    renamed = replace(data, labels=np.where(data.labels == "yes", "admitted", "sent home"))
    for rows in (data, renamed):
        assert refine(rows, features).proposals[0].name == "a = present and dose > 2"


def test_a_feature_with_opposite_effects_on_two_paths_is_found():
    data, features = hidden_cause(1000)
    is_high = features["dose"].to_numpy() > 2
    labels = np.where(data.concepts[:, 1], is_high, ~is_high) | (data.concepts[:, 0] == 1)
    best = refine(replace(data, labels=labels), features).proposals[0]
    assert (best.column, best.threshold, len(best.conditions)) == ("dose", 2, 2)


@pytest.mark.parametrize("kind", ["text", "dates"])
def test_text_and_dates_make_rules_that_a_tree_computes(kind):
    def cases(seed):
        data, features = hidden_cause(1000, seed)
        is_high, other = features["dose"].to_numpy() > 2, (3 * features["age"]).astype(int)
        cells = np.where(is_high, np.array(list("BDB"))[other], np.array(list("ACE"))[other])
        if kind == "dates":
            cells = np.datetime64("2021-03-01") + (100 * (features["dose"] - 2)).to_numpy(int)
        return data.with_inputs(metadata={"when or where": cells})

    train, test = cases(0), cases(1)
    best = refine(train).proposals[0]
    expected = "in {B, D}" if kind == "text" else "> 2021-0"
    assert best.name.startswith(f"a = present and when or where {expected}")
    model = MixedTreeClassifier(max_tree_gain=0).fit(best.accept(train))
    frame = pd.DataFrame(test.scores, columns=test.names).assign(**test.metadata)
    assert model.score(frame, test.labels) > 0.97


@pytest.mark.parametrize(("n_rows", "n_concepts"), [(8000, 4), (600, 14)])
def test_wrong_annotations_are_not_taken_for_a_leak(n_rows, n_concepts):
    random = np.random.default_rng(0)
    truth = random.random((n_rows, n_concepts)) < 0.5
    labels = random.logistic(size=n_rows) < 3 * truth[:, :3].sum(axis=1) - 4.5
    scores = 4 * truth - 2 + 1.5 * random.normal(size=truth.shape)
    annotated = truth ^ (random.random(truth.shape) < 0.1)
    data = ConceptData.from_arrays(scores, labels, concepts=annotated)
    found = refine(data, {"second opinion": truth[:, 0] + 0.3 * random.normal(size=n_rows)})
    assert found.is_mostly_disputed == (n_concepts == 14)
    assert all(found.is_mostly_disputed and one.kind == "feature" for one in found.proposals)
    assert all(one.share is None for one in found.proposals)


def test_a_feature_that_serves_several_paths_becomes_a_concept_of_its_own():
    data = toys.signs(0)
    rows = data.train
    known = rows.concepts[:, :2]
    scored = ConceptData.from_arrays(known.astype(float), rows.labels, concepts=known)
    best = refine(scored, rows.inputs, feature_names=data.features).proposals[0]
    assert best.conditions == ()
    agreement = np.mean(best.accept(scored, rows.inputs).concepts[:, 2] == rows.concepts[:, 2])
    assert agreement > 0.995


@pytest.mark.parametrize("rows_per_patient", [1, 3])
def test_noise_and_restated_concepts_are_seldom_proposed(rows_per_patient):
    n_proposing = 0
    for seed in range(8):
        random = np.random.default_rng(seed)
        patients = np.repeat(np.arange(400), rows_per_patient)
        features = random.normal(size=(400, 8))
        scores = 4 * features[:, :4] + random.normal(size=(400, 4))
        concepts = features[:, :4] > 0
        labels = random.random(400) < expit(2 * concepts.sum(axis=1) - 4)
        data = ConceptData.from_arrays(
            scores[patients], labels[patients], concepts=concepts[patients], groups=patients
        )
        found = refine(data, features[patients], min_samples_leaf=70 * rows_per_patient)
        n_proposing += any(proposal.kind == "feature" for proposal in found.proposals)
    assert n_proposing <= 1


def test_with_two_classes_and_no_concept_the_cut_is_ginis():
    random = np.random.default_rng(0)
    values = random.integers(0, 12, (300, 3))
    labels = (random.random(300) < expit(values[:, 1] - 7)).astype(int)
    cut = best_threshold(values[:, 1].astype(float), np.eye(2)[labels])
    stump = DecisionTreeClassifier(max_depth=1).fit(values[:, [1]], labels).tree_
    assert cut.threshold == stump.threshold[0]


def test_with_two_classes_the_levels_are_the_best_of_all_subsets():
    random = np.random.default_rng(0)
    codes = random.integers(0, 7, 600)
    labels = random.random(600) < np.array([0.2, 0.8, 0.3, 0.1, 0.9, 0.25, 0.7])[codes]

    def squares_left(levels):
        inside = np.isin(codes, levels)
        return sum(side.var() * len(side) for side in (labels[inside], labels[~inside]))

    best = min(
        (one for size in (1, 2, 3) for one in combinations(range(7), size)), key=squares_left
    )
    assert best_levels(codes.astype(float), np.eye(2)[1 * labels]).levels == best


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, unique=True))
def test_a_rounded_threshold_still_divides(values):
    low, high = sorted(values)[:2]
    assert low <= round_between(low, high) < high


def test_bad_input_is_explained():
    data, features = fruit()
    proposal = refine(data, features).proposals[0]
    cases = {
        "true concepts": lambda: refine(replace(data, concepts=None), features),
        "one value per row": lambda: refine(data, features[:9]),
        '"weight", row index 0: the value is infinite': lambda: refine(
            data, features.assign(weight=np.inf)
        ),
        "2 names for 3": lambda: refine(data, features.to_numpy(), feature_names=["a", "b"]),
        "60 or more": lambda: refine(data.take(slice(30)), features[:30]),
        "max_proposals": lambda: refine(data, features, max_proposals=0),
        "needs the features": lambda: proposal.accept(data),
        "lacks the column": lambda: proposal.accept(data, features[["colour"]]),
        "already a concept": lambda: proposal.accept(data, features, name="fruit"),
    }
    for message, call in cases.items():
        with pytest.raises(InputError, match=message):
            call()
